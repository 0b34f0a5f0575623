//! Finds the row for which a database has refused a commit. Only a deferred constraint does that.
//!
//! The transaction is applied once more, row by row. PostgreSQL can check each row at once, and the culprit is the
//! one that fails as the commit did. SQLite can list the rows that break a constraint, and the culprit is the change
//! after which one of those that remain first did.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use trail::{Error, Result};

use super::batch::Origin;
use super::session::Session;

/// Listing reads whole tables. After this long, only the transaction is named.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Examination {
    failure: Error,
    began: Instant,
    /// Whether a row has been left out, so that the transaction must not be committed.
    has_left_out: bool,
    /// Each with the change that made it. `None` for one that was there before, or when that is not known.
    violations: BTreeMap<String, Option<Origin>>,
}

impl Examination {
    pub fn begin(session: &mut Session, failure: &Error) -> Result<Self> {
        let connection = session.connection()?;
        connection.check_constraints_at_once()?;
        let violations = connection.violations()?.into_iter().map(|row| (row, None)).collect();
        Ok(Self { failure: failure.clone(), began: Instant::now(), has_left_out: false, violations })
    }

    /// `Err` for the culprit. Another row may be refused only until a later one of the transaction is there.
    pub fn refused(&mut self, session: &mut Session, origin: Origin, error: Error) -> Result<()> {
        if error.message_with_values().ends_with(self.failure.message_with_values()) {
            session.culprit = Some(origin);
            return Err(error);
        }
        self.has_left_out = true;
        Ok(())
    }

    pub fn applied(&mut self, session: &mut Session, origin: Origin) -> Result<()> {
        if self.began.elapsed() < PATIENCE {
            let mut earlier = std::mem::take(&mut self.violations);
            let with_origin = |row: String| earlier.remove_entry(&row).unwrap_or((row, Some(origin)));
            self.violations = session.connection()?.violations()?.into_iter().map(with_origin).collect();
        }
        Ok(())
    }

    /// `Ok` if the transaction may be committed: its cause has gone, or the commit will fail again.
    pub fn end(self, session: &mut Session) -> Result<()> {
        let remaining = session.connection()?.violations()?;
        session.culprit = remaining.iter().filter_map(|row| *self.violations.get(row)?).min();
        session.has_failed_late = self.has_left_out;
        if session.culprit.is_some() || self.has_left_out { Err(self.failure) } else { Ok(()) }
    }
}

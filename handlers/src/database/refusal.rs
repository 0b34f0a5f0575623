//! Why a database did not take a row.

use trail::{Error, Kind, Result};

use super::batch::Batch;
use super::connection::{Cause, Connection, Failure};
use crate::row_faults;

pub enum Refusal {
    Missing(Error),
    Duplicate(Error),
    /// A foreign key is violated.
    Reference(Error),
    /// A foreign key's action meets a row that must stay. No one change is at fault.
    Cascade(Error),
    Other(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Refusal {
    /// Runs the steps, and empties the batch.
    pub fn check(connection: &mut dyn Connection, batch: &mut Batch) -> Result<(), Self> {
        let outcome = connection.apply(batch).map_err(|failure| Self::of(batch, failure));
        batch.clear();
        outcome
    }

    pub fn of(batch: &Batch, Failure { step, cause }: Failure) -> Self {
        Self::at_key(batch.steps.get(step).map(|step| batch.key_of(step)).unwrap_or_default(), cause)
    }

    /// `key` is empty if the row is not known.
    pub fn at_key(key: String, cause: Cause) -> Self {
        let at_row = |error: Error| match error.kind() == Kind::Data && !key.is_empty() {
            true => error.at_row(&key, |key| format!("the row with {key}")),
            false => error,
        };
        match cause {
            Cause::Count(0) => Self::Missing(row_faults::missing(key)),
            Cause::Count(count) => Self::Other(
                Error::quoting(key, |key| format!("{count} rows have the key {key}"))
                    .hint("Remove the extra rows, or name a key that is unique with KEYCOLS."),
            ),
            Cause::Duplicate(error) if key.is_empty() => Self::Duplicate(error),
            Cause::Duplicate(error) => Self::Duplicate(row_faults::duplicate(key, error)),
            Cause::Reference(error) => Self::Reference(at_row(error)),
            Cause::Other(error) => Self::Other(at_row(error)),
        }
    }

    /// Whether a constraint has failed that the source may have checked only after further changes.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Duplicate(_) | Self::Reference(_) | Self::Cascade(_))
    }

    pub fn error(&self) -> &Error {
        let (Self::Missing(error)
        | Self::Duplicate(error)
        | Self::Reference(error)
        | Self::Cascade(error)
        | Self::Other(error)) = self;
        error
    }

    pub fn into_error(self) -> Error {
        self.error().clone()
    }
}

/// If the database refuses a row of the work, it leaves no trace. Any other error is the outer one.
pub fn tentatively(
    connection: &mut dyn Connection,
    work: impl FnOnce(&mut dyn Connection) -> Result<(), Refusal>,
) -> Result<Result<(), Refusal>> {
    connection.script("SAVEPOINT redotrail_rows")?;
    let outcome = work(connection);
    match &outcome {
        Ok(()) => connection.script("RELEASE redotrail_rows")?,
        Err(refusal) if refusal.error().kind() != Kind::Data => return Err(refusal.error().clone()),
        Err(_) => connection.script("ROLLBACK TO redotrail_rows; RELEASE redotrail_rows")?,
    }
    Ok(outcome)
}

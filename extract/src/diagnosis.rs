//! What a source's doctor has found, for `extract doctor` and for a group that starts.

use groups::text::plural;
use trail::{Error, Result};

/// How many findings a starting group logs one by one.
const LOGGED_FINDINGS: usize = 20;

pub struct Diagnosis {
    /// A script for the database's own client, with the findings as its comments.
    pub report: String,
    /// How many findings keep an extract from starting.
    pub fatal: usize,
}

impl Diagnosis {
    /// Fails if an extract would refuse to start.
    pub fn verdict(&self) -> Result<()> {
        if self.fatal == 0 {
            return Ok(());
        }
        Err(Error::service(format!("the database is not ready, with {}", plural(self.fatal as u64, "lack")))
            .hint("Mend what is marked as needed. --apply runs the SQL above, except for a CREATE USER."))
    }
}

/// Logs what is `advised`, and fails if anything is `needed`.
pub fn refuse_lacks(needed: Vec<String>, advised: Vec<String>) -> Result<()> {
    advised.iter().take(LOGGED_FINDINGS).for_each(|advice| tracing::warn!("{advice}"));
    if advised.len() > LOGGED_FINDINGS {
        tracing::warn!("`extract doctor` lists {} more such findings", advised.len() - LOGGED_FINDINGS);
    }
    if needed.is_empty() {
        return Ok(());
    }
    let listed: String = needed.iter().take(LOGGED_FINDINGS).map(|text| format!("\n  {text}")).collect();
    Err(Error::service(format!(
        "the database is not ready, with {}:{listed}",
        plural(needed.len() as u64, "lack")
    ))
    .hint(
        "`extract doctor` with this parameter file prints the SQL that mends them, and runs it with --apply.",
    ))
}

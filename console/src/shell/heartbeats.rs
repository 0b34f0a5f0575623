//! `ADD HEARTBEATTABLE` and its kin. Heartbeats are records of the trail, so there is no table.

use groups::text::labelled;
use trail::model::UtcTime;
use trail::{Error, Result};

use super::Shell;
use super::words::Words;
use crate::group::Group;

pub const OBJECTS: [&str; 2] = ["HEARTBEATTABLE", "HEARTBEATENTRY"];
const NO_TABLE: &str = "No table is needed: an extract of a database writes a heartbeat into its trail, by default every 10 seconds.";

/// For `ADD`, `ALTER` and `DELETE`.
pub fn change(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    if words.rest().to_uppercase().contains("FREQUENCY") {
        return Err(Error::usage("each extract has its own frequency")
            .hint("Write HEARTBEAT 60s in its parameter file."));
    }
    shell.out.line(format!("{NO_TABLE} HEARTBEAT in its parameter file sets another time."))
}

pub fn info(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    words.end()?;
    let mut text = format!("{NO_TABLE}\n\nEnd-to-end lag:\n");
    for group in Group::all(shell.home)? {
        let status = shell.observe(&group)?.status.unwrap_or_default();
        text += &labelled(&group.to_string(), &status.end_to_end_text(UtcTime::now()));
    }
    shell.out.line(text)
}

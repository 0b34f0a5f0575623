//! Log files: their headers and blocks, and the records in them.

mod batch;
mod block;
mod header;
mod read_ahead;
mod reader;

pub use batch::Batch;
pub use header::{Incarnation, LogHeader, is_redo_log};
pub use read_ahead::ReadAhead;
pub use reader::{LogReader, Progress, Shortfall};

use std::fmt::Display;
use std::path::Path;

use trail::Error;

const COPY_AGAIN: &str = "Copy the log again from the database host or from a backup, then start again.";

fn damaged(path: &Path, block: u32, cause: impl Display) -> Error {
    Error::damaged(format!("redo log {} is damaged at block {block}: {cause}", path.display()))
        .hint(COPY_AGAIN)
}

//! Log files: their headers and blocks, and the records in them.

mod batch;
mod block;
mod header;
mod read_ahead;
mod reader;

pub use batch::Batch;
pub use header::{Incarnation, LogHeader, is_redo_log};
pub use read_ahead::ReadAhead;
pub use reader::{LogReader, Progress};

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use trail::Error;

const COPY_AGAIN: &str = "Copy the log again from the database host or from a backup, then start again.";

/// A log that stops short: it is still being copied, or it was cut off.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub path: PathBuf,
    /// The first block that is missing.
    pub block: u32,
    /// How many its header promises.
    pub blocks: Option<u32>,
}

impl Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "redo log {} is cut off at block {}", self.path.display(), self.block)?;
        self.blocks.map_or(Ok(()), |blocks| write!(f, " of {blocks}"))
    }
}

impl From<Shortfall> for Error {
    fn from(shortfall: Shortfall) -> Self {
        Self::damaged(shortfall.to_string())
            .hint(format!("If it is still being copied, wait for that. {COPY_AGAIN}"))
    }
}

fn damaged(path: &Path, block: u32, cause: impl Display) -> Error {
    Error::damaged(format!("redo log {} is damaged at block {block}: {cause}", path.display()))
        .hint(COPY_AGAIN)
}

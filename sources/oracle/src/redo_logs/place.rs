//! Logs, and places in the redo of one thread.

use std::fmt::{self, Display};

use bincode::{Decode, Encode};
use redo::{Origin, Record};
use trail::model::{Scn, Thread};

#[derive(Clone, Copy, Debug)]
pub(super) struct LogName {
    pub thread: Thread,
    /// `None` for a thread of which no log has been seen.
    pub sequence: Option<u32>,
}

impl Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.sequence {
            Some(sequence) => write!(f, "log sequence {sequence} of thread {}", self.thread),
            None => write!(f, "the first log of thread {}", self.thread),
        }
    }
}

/// The start of one write of the log writer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(super) struct Place {
    pub sequence: u32,
    pub block: u32,
}

impl From<Origin> for Place {
    fn from(origin: Origin) -> Self {
        Self { sequence: origin.address.sequence, block: origin.write_block }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct ThreadMark {
    pub thread: Thread,
    pub first_sequence: u32,
    /// No later than any record of a transaction that is open.
    pub restart: Place,
    /// All before this has been read once.
    pub read_to: Place,
    /// So have that write's records below this SCN.
    pub read_below: Scn,
    /// The sequence that follows the last finished log, and the SCN at which it must begin.
    pub link: Option<(u32, Scn)>,
}

impl ThreadMark {
    pub fn has_read(&self, record: &Record<'_>) -> bool {
        (record.origin.into(), record.scn) < (self.read_to, self.read_below)
    }

    pub fn restart_log(&self) -> LogName {
        LogName { thread: self.thread, sequence: Some(self.restart.sequence) }
    }
}

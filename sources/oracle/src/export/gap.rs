//! A log sequence of which no export has a row.

use std::fmt::{self, Display};

use trail::Error;
use trail::model::Thread;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Gap {
    pub thread: Thread,
    /// The sequences before and after it.
    pub between: (u32, u32),
}

impl Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.between.0 + 1, self.between.1 - 1) {
            (first, last) if first == last => write!(f, "log sequence {first}"),
            (first, last) => write!(f, "log sequences {first} to {last}"),
        }?;
        write!(f, " of thread {}", self.thread)
    }
}

impl Gap {
    pub fn fault(self) -> Error {
        Error::data(format!("the rows of {self} are missing before this one")).hint(
            "All before it is mined. Add the missing export, or within a file its rows, and run again; those of RAC \
             need THREAD#. If rows were left out on purpose, add --filtered-export (FILTEREDEXPORT).",
        )
    }
}

//! The kinds of parameter file.

use std::fmt::{self, Display};

/// Whose parameter file it is. A pump is an extract.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Program {
    #[default]
    Extract,
    Replicat,
    Manager,
    Globals,
}

impl Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Extract => "extract",
            Self::Replicat => "replicat",
            Self::Manager => "manager",
            Self::Globals => "GLOBALS",
        })
    }
}

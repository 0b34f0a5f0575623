//! A place in the write-ahead log.

use std::fmt::{self, Display};
use std::str::FromStr;

use bincode::{Decode, Encode};
use trail::model::Scn;
use trail::{Error, Result};

/// As a position, it has all commits whose record begins before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Lsn(pub u64);

impl Lsn {
    pub const NEVER: Self = Self(u64::MAX);

    /// The highest commit SCN that this position has. A commit's SCN is where its record begins.
    pub fn last_scn(self) -> Scn {
        Scn(self.0.saturating_sub(1))
    }
}

impl Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(|Scn(number)| Self(number))
    }
}

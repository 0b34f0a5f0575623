//! A source's names for a moment, a transaction, a row and a place in its log.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::{Error, Result};

/// A number that grows along a source's history: Oracle's SCN, or PostgreSQL's LSN. Commits may share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scn(pub u64);

impl Display for Scn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// It also takes PostgreSQL's spelling, as in `16/B374D848`.
impl FromStr for Scn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let half = |digits| u32::from_str_radix(digits, 16).ok().map(u64::from);
        let lsn = || text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
        text.parse()
            .ok()
            .or_else(lsn)
            .map(Self)
            .ok_or_else(|| Error::usage(format!("`{text}` is not an SCN")))
    }
}

/// One of the logs that a source writes side by side, as the instances of a cluster do. 0 if it is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread(pub u16);

impl Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A transaction's id, in the notation of its source. It is unique only within one container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TxId {
    Number(u64),
    /// Such as `10.28.424`.
    Dotted(u16, u16, u32),
}

/// The 64 bits of a [`TxId`], which tell the transactions of one source apart.
pub type TxKey = (u16, u16, u32);

impl TxId {
    #[inline]
    pub fn key(self) -> TxKey {
        match self {
            Self::Number(number) => ((number >> 48) as u16, (number >> 32) as u16, number as u32),
            Self::Dotted(high, middle, low) => (high, middle, low),
        }
    }
}

/// That of snapshots.
impl Default for TxId {
    fn default() -> Self {
        Self::Dotted(0, 0, 0)
    }
}

impl Display for TxId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Dotted(high, middle, low) => write!(f, "{high}.{middle}.{low}"),
        }
    }
}

impl FromStr for TxId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || match text.split('.').collect::<Vec<_>>()[..] {
            [number] => number.parse().ok().map(Self::Number),
            [high, middle, low] => {
                Some(Self::Dotted(high.parse().ok()?, middle.parse().ok()?, low.parse().ok()?))
            }
            _ => None,
        };
        parse().ok_or_else(|| Error::usage(format!("`{text}` is not a transaction id such as 10.28.424")))
    }
}

/// A place in a log file. Addresses compare only within one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LogAddress {
    pub sequence: u32,
    pub block: u32,
    pub offset: u16,
}

impl Display for LogAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:06x}.{:08x}.{:04x}", self.sequence, self.block, self.offset)
    }
}

/// Where the source keeps a row, as 18 ASCII characters that mean something only to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RowId(pub(crate) [u8; 18]);

impl RowId {
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        let digits: [u8; 18] = text.as_bytes().try_into().ok()?;
        digits.is_ascii().then_some(Self(digits))
    }

    pub fn as_bytes(&self) -> &[u8; 18] {
        &self.0
    }
}

impl Display for RowId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

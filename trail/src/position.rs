//! Where a record lies: which trail, which file, which byte.

use std::fmt::{self, Display};
use std::num::NonZeroU32;
use std::str::FromStr;

use bincode::{Decode, Encode};

use crate::{Error, Result};

/// A file's first record lies after its header.
pub(crate) const HEADER_BYTES: usize = 52;

/// Tells one trail from another that has the same name. Chosen at random when a trail begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct TrailId(pub [u8; 16]);

impl Display for TrailId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// A trail file's sequence number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Seqno(pub u32);

impl Seqno {
    /// The sequence of a file that is no part of a series (`EXTFILE`). It prints as -1, as in GoldenGate.
    pub const SINGLE: Self = Self(u32::MAX);
    /// The highest that a nine-digit name can hold.
    pub const MAX: Self = Self(999_999_999);

    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The number as users see it.
    pub fn signed(self) -> i64 {
        if self == Self::SINGLE { -1 } else { self.0.into() }
    }
}

impl Display for Seqno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.signed().fmt(f)
    }
}

impl FromStr for Seqno {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse()
            .ok()
            .map(Self)
            .filter(|seqno| *seqno <= Self::MAX)
            .ok_or_else(|| Error::usage(format!("`{text}` is not a sequence number from 0 to {}", Self::MAX)))
    }
}

/// Relative byte address: an offset in one trail file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Rba(pub u64);

impl Rba {
    #[must_use]
    pub fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

impl Display for Rba {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Rba {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(|_| Error::usage(format!("`{text}` is not a byte offset")))
    }
}

/// The start of a record, or of a file when the RBA is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Position {
    pub seqno: Seqno,
    pub rba: Rba,
}

impl Position {
    /// Whether no record lies before it in its file.
    pub fn is_start_of_file(self) -> bool {
        self.rba.0 <= HEADER_BYTES as u64
    }

    pub fn start_of(seqno: Seqno) -> Self {
        Self { seqno, rba: Rba(0) }
    }

    /// Appends GoldenGate's `pos`: sequence and RBA, each padded with zeros to ten characters.
    pub fn write_pos(self, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        let mut padded = |text: &str| {
            out.extend_from_slice(b"0000000000");
            out.truncate(out.len() - text.len().min(10));
            out.extend_from_slice(text.as_bytes());
        };
        padded(digits.format(self.seqno.signed()));
        padded(digits.format(self.rba.0));
    }

    pub fn pos(self) -> String {
        let mut bytes = Vec::with_capacity(20);
        self.write_pos(&mut bytes);
        bytes.into_iter().map(char::from).collect()
    }
}

/// Sums up a file's header and the transactions that begin in it before some position. A trail that was restored
/// and written on keeps its identity, and this tells it from the one that a reader knew. No row's value goes into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Fingerprint(NonZeroU32);

impl Fingerprint {
    pub(crate) const EMPTY: Self = Self(NonZeroU32::MAX);

    #[must_use]
    #[inline]
    pub(crate) fn with(self, value: u64) -> Self {
        let mixed = (u64::from(self.0.get()).rotate_left(32) ^ value).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        Self(NonZeroU32::new(((mixed >> 32) ^ mixed) as u32).unwrap_or(NonZeroU32::MIN))
    }
}

/// A position, as a reader found it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Place {
    pub position: Position,
    /// `None` if no reader has been there, or damage before it was skipped.
    pub fingerprint: Option<Fingerprint>,
}

impl Place {
    /// Whether nothing shows that other transactions lie before the two.
    pub fn may_be(self, other: Self) -> bool {
        self.fingerprint.zip(other.fingerprint).is_none_or(|(one, other)| one == other)
    }
}

impl From<Position> for Place {
    fn from(position: Position) -> Self {
        Self { position, fingerprint: None }
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sequence {}, RBA {}", self.seqno, self.rba)
    }
}

/// Reads a `pos` as consumers see it, `SEQUENCE:RBA`, or a sequence alone.
impl FromStr for Position {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (seqno, rba) = text
            .split_once([':', '/'])
            .or_else(|| text.split_at_checked(10).filter(|_| text.len() >= 20))
            .unwrap_or((text, "0"));
        let seqno = if seqno.trim_start_matches('0') == "-1" { Ok(Seqno::SINGLE) } else { seqno.parse() };
        match (seqno, rba.parse()) {
            (Ok(seqno), Ok(rba)) => Ok(Self { seqno, rba }),
            _ => Err(Error::usage(format!("`{text}` is not a trail position"))
                .hint("Give the 20 digits of a record's `pos`, or SEQUENCE:RBA such as 41:1536.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pos_has_goldengates_form_and_reads_back() {
        for (seqno, rba, text) in
            [(Seqno(43), 43889, "00000000430000043889"), (Seqno::SINGLE, 2012, "00000000-10000002012")]
        {
            let position = Position { seqno, rba: Rba(rba) };
            assert_eq!(position.pos(), text);
            assert_eq!(text.parse::<Position>().unwrap(), position);
        }
        assert_eq!("41:7".parse::<Position>().unwrap(), Position { seqno: Seqno(41), rba: Rba(7) });
        assert_eq!("41".parse::<Position>().unwrap(), Position::start_of(Seqno(41)));
        for bad in ["", "x", "41:", "1000000000", "ééééé0000000000é"] {
            assert!(bad.parse::<Position>().is_err(), "{bad}");
        }
    }
}

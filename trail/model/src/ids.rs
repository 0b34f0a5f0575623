//! Oracle's names for a moment, a transaction, a row and a place in the redo.

use std::fmt::{self, Display};
use std::str::FromStr;

use bincode::{Decode, Encode};

use crate::{Error, Result};

/// System change number. Many changes, and even commits, share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Scn(pub u64);

impl Display for Scn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Scn {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(|_| Error::usage(format!("`{text}` is not an SCN")))
    }
}

/// A redo thread: one for each instance of a RAC database.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Thread(pub u16);

impl Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A transaction's undo segment, slot and sequence. Unique only within one container.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Xid {
    pub usn: u16,
    pub slot: u16,
    pub sequence: u32,
}

impl Xid {
    /// Of the eight bytes that a little-endian server gives as `XID`.
    pub fn from_raw(raw: [u8; 8]) -> Self {
        let raw = u64::from_le_bytes(raw);
        Self { usn: raw as u16, slot: (raw >> 16) as u16, sequence: (raw >> 32) as u32 }
    }

    /// Of the same as sixteen hex digits.
    #[inline]
    pub fn from_hex(text: &str) -> Option<Self> {
        let digits: &[u8; 16] = text.as_bytes().try_into().ok()?;
        let raw = u64::from(hex_value(&digits[..8])?) << 32 | u64::from(hex_value(&digits[8..])?);
        Some(Self::from_raw(raw.to_be_bytes()))
    }
}

impl Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.usn, self.slot, self.sequence)
    }
}

impl FromStr for Xid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (usn, rest) = text.split_once('.')?;
            let (slot, sequence) = rest.split_once('.')?;
            Some(Self { usn: usn.parse().ok()?, slot: slot.parse().ok()?, sequence: sequence.parse().ok()? })
        };
        parse().ok_or_else(|| Error::usage(format!("`{text}` is not a transaction id such as 10.28.424")))
    }
}

/// LogMiner's `RS_ID`. Addresses compare only within one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct RedoAddress {
    pub sequence: u32,
    pub block: u32,
    pub offset: u16,
}

impl RedoAddress {
    /// Reads `0x000024.00000099.0174`, with or without LogMiner's padding blanks.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_ascii().strip_prefix("0x")?.as_bytes();
        let (sequence, rest) = text.split_at(text.iter().position(|byte| *byte == b'.')?);
        let (block, offset) = match rest {
            [_, block @ .., b'.', _, _, _, _] if block.len() == 8 => {
                (hex_value(&rest[1..9]), hex_value(&rest[10..14]))
            }
            _ => {
                let mut parts = rest[1..].splitn(2, |byte| *byte == b'.');
                (hex_value(parts.next()?), hex_value(parts.next()?))
            }
        };
        Some(Self { sequence: hex_value(sequence)?, block: block?, offset: offset?.try_into().ok()? })
    }
}

/// Of one to eight digits.
#[inline(always)]
fn hex_value(digits: &[u8]) -> Option<u32> {
    // A table, since digits and letters come in no order that a processor could predict.
    const VALUES: [i8; 256] = {
        let (mut values, mut value) = ([-1; 256], 0);
        while value < 16 {
            values[b"0123456789abcdef"[value] as usize] = value as i8;
            values[b"0123456789ABCDEF"[value] as usize] = value as i8;
            value += 1;
        }
        values
    };
    let sum = digits.iter().fold(0i64, |sum, digit| sum << 4 | i64::from(VALUES[usize::from(*digit)]));
    u32::try_from(sum).ok().filter(|_| (1..=8).contains(&digits.len()))
}

impl Display for RedoAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:06x}.{:08x}.{:04x}", self.sequence, self.block, self.offset)
    }
}

/// An extended ROWID, as its 18 base-64 digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct RowId([u8; 18]);

impl RowId {
    #[inline]
    pub fn parse(text: &str) -> Option<Self> {
        let digits: [u8; 18] = text.as_bytes().try_into().ok()?;
        digits.is_ascii().then_some(Self(digits))
    }

    /// Whether it names no row. LogMiner gives such ROWIDs to statements that write LOBs.
    #[inline]
    pub fn is_placeholder(&self) -> bool {
        self.0.ends_with(b"AAAAAAAAAAAA")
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

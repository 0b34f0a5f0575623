//! Oracle's names for a transaction, a row and a place in the redo.

use std::fmt::{self, Display};

use bincode::{Decode, Encode};
use trail::model::{LogAddress, RowId, TxId};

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

    /// Reads `10.28.424`.
    pub fn from_dotted(text: &str) -> Option<Self> {
        let Ok(TxId::Dotted(usn, slot, sequence)) = text.parse() else { return None };
        Some(Self { usn, slot, sequence })
    }

    /// Of those eight bytes as sixteen hex digits.
    #[inline]
    pub fn from_hex(text: &str) -> Option<Self> {
        let digits: &[u8; 16] = text.as_bytes().try_into().ok()?;
        let raw = u64::from(hex_value(&digits[..8])?) << 32 | u64::from(hex_value(&digits[8..])?);
        Some(Self::from_raw(raw.to_be_bytes()))
    }
}

impl Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        TxId::from(*self).fmt(f)
    }
}

impl From<Xid> for TxId {
    #[inline]
    fn from(xid: Xid) -> Self {
        Self::Dotted(xid.usn, xid.slot, xid.sequence)
    }
}

/// Whether it names no row. LogMiner gives such ROWIDs to statements that write LOBs.
#[inline]
pub fn is_placeholder(row_id: RowId) -> bool {
    row_id.as_bytes().ends_with(b"AAAAAAAAAAAA")
}

/// Reads LogMiner's `RS_ID`, such as `0x000024.00000099.0174`, with or without its padding blanks.
#[inline]
pub fn parse_address(text: &str) -> Option<LogAddress> {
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
    Some(LogAddress { sequence: hex_value(sequence)?, block: block?, offset: offset?.try_into().ok()? })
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

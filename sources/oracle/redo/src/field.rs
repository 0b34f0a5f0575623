//! Bounds-checked reading of numbers in a log's byte order.

use std::fmt::{self, Display};

use crate::Xid;
use trail::model::{DateTime, Scn};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteOrder {
    Little,
    Big,
}

/// Bytes that do not have the shape that the format gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Malformed(pub &'static str);

pub(crate) type Parsed<T> = Result<T, Malformed>;

impl Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

const TOO_SHORT: Malformed = Malformed("a structure is shorter than its contents");

/// A run of bytes that knows its place in its record.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    bytes: &'a [u8],
    start: u32,
    order: ByteOrder,
}

impl<'a> Field<'a> {
    pub(crate) fn new(bytes: &'a [u8], order: ByteOrder) -> Self {
        Self { bytes, start: 0, order }
    }

    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub fn len(self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(self) -> bool {
        self.bytes.is_empty()
    }

    pub(crate) fn start(self) -> u32 {
        self.start
    }

    /// An empty field at the same place: a NULL.
    pub(crate) fn emptied(self) -> Self {
        Self { bytes: &[], ..self }
    }

    #[inline]
    pub(crate) fn part(self, at: usize, len: usize) -> Parsed<Self> {
        match self.bytes.get(at..at + len) {
            Some(bytes) => Ok(Self { bytes, start: self.start + at as u32, order: self.order }),
            None => Err(TOO_SHORT),
        }
    }

    #[inline]
    pub(crate) fn tail(self, at: usize) -> Parsed<Self> {
        self.part(at, self.len().saturating_sub(at))
    }

    #[inline]
    pub(crate) fn u8(self, at: usize) -> Parsed<u8> {
        self.bytes.get(at).copied().ok_or(TOO_SHORT)
    }

    #[inline]
    pub(crate) fn u16(self, at: usize) -> Parsed<u16> {
        let Some(&[a, b]) = self.bytes.get(at..at + 2) else { return Err(TOO_SHORT) };
        Ok(match self.order {
            ByteOrder::Little => u16::from_le_bytes([a, b]),
            ByteOrder::Big => u16::from_be_bytes([a, b]),
        })
    }

    #[inline]
    pub(crate) fn u32(self, at: usize) -> Parsed<u32> {
        let Some(&[a, b, c, d]) = self.bytes.get(at..at + 4) else { return Err(TOO_SHORT) };
        Ok(match self.order {
            ByteOrder::Little => u32::from_le_bytes([a, b, c, d]),
            ByteOrder::Big => u32::from_be_bytes([a, b, c, d]),
        })
    }

    #[inline]
    pub(crate) fn xid(self, at: usize) -> Parsed<Xid> {
        Ok(Xid { usn: self.u16(at)?, slot: self.u16(at + 2)?, sequence: self.u32(at + 4)? })
    }

    /// An SCN of eight bytes. `None` is Oracle's infinity.
    pub(crate) fn scn(self, at: usize) -> Parsed<Option<Scn>> {
        let (base, wrap, extension) = (self.u32(at)?, self.u16(at + 4)?, self.u16(at + 6)?);
        let high = match wrap {
            u16::MAX if base == u32::MAX => return Ok(None),
            0..0x8000 => u64::from(wrap),
            _ => u64::from(wrap & 0x7FFF) << 16 | u64::from(extension),
        };
        Ok(Some(Scn(high << 32 | u64::from(base))))
    }

    /// The database host's wall clock, which is stored as if every month had 31 days.
    pub(crate) fn time(self, at: usize) -> Parsed<DateTime> {
        let mut rest = self.u32(at)?;
        let [second, minute, hour, day, month] = [60, 60, 24, 31, 12].map(|radix| {
            let digit = rest % radix;
            rest /= radix;
            digit as u8
        });
        Ok(DateTime {
            year: 1988 + rest as i16,
            month: month + 1,
            day: day + 1,
            hour,
            minute,
            second,
            nanos: 0,
        })
    }
}

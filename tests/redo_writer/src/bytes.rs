//! Structures in a log's byte order.

use trail::model::{DateTime, Scn};
use workload::Xid;

/// Real padding holds stale memory. A reader that relies on zeros must fail here too.
pub const STALE: u8 = 0xA5;

#[derive(Clone, Debug)]
pub struct Bytes {
    pub bytes: Vec<u8>,
    big_endian: bool,
}

impl Bytes {
    pub fn zeros(len: usize, big_endian: bool) -> Self {
        Self { bytes: vec![0; len], big_endian }
    }

    pub fn put(mut self, at: usize, bytes: &[u8]) -> Self {
        self.bytes[at..at + bytes.len()].copy_from_slice(bytes);
        self
    }

    pub fn u8(self, at: usize, value: u8) -> Self {
        self.put(at, &[value])
    }

    pub fn u16(self, at: usize, value: u16) -> Self {
        let bytes = if self.big_endian { value.to_be_bytes() } else { value.to_le_bytes() };
        self.put(at, &bytes)
    }

    pub fn u32(self, at: usize, value: u32) -> Self {
        let bytes = if self.big_endian { value.to_be_bytes() } else { value.to_le_bytes() };
        self.put(at, &bytes)
    }

    pub fn u16s(self, at: usize, values: impl IntoIterator<Item = u16>) -> Self {
        values.into_iter().enumerate().fold(self, |bytes, (index, value)| bytes.u16(at + 2 * index, value))
    }

    pub fn xid(self, at: usize, xid: Xid) -> Self {
        self.u16(at, xid.usn).u16(at + 2, xid.slot).u32(at + 4, xid.sequence)
    }

    /// `wide` is the form of 12.2 and later.
    pub fn scn(self, at: usize, scn: Scn, wide: bool) -> Self {
        let wrap = (scn.0 >> 32) as u16;
        self.u32(at, scn.0 as u32).u16s(at + 4, if wide { [0x8000, wrap] } else { [wrap, 0] })
    }

    pub fn time(self, at: usize, time: DateTime) -> Self {
        let digits =
            [(12, time.month - 1), (31, time.day - 1), (24, time.hour), (60, time.minute), (60, time.second)];
        let years = u32::from(time.year.unsigned_abs()) - 1988;
        self.u32(at, digits.into_iter().fold(years, |sum, (radix, digit)| sum * radix + u32::from(digit)))
    }
}

pub fn append_padded(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(bytes);
    out.resize(out.len().next_multiple_of(4), STALE);
}

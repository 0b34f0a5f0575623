//! A row's stored values, by their stored column number.

use std::fmt;

/// Oracle allows no more columns, hidden ones included.
pub(crate) const MAX_COLUMNS: u16 = 4096;

/// Where a value lies in the bytes of its change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    pub const NULL: Self = Self { start: 0, len: 0 };

    #[inline]
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }
}

/// An empty value is NULL. A column with none was not logged: in an update it is unknown, and in an
/// insert or delete it lay past the row's end, which is NULL too.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub(super) spans: &'a [Option<Span>],
    pub(super) bytes: &'a [u8],
    /// The row itself was compressed. Only what supplemental logging added is known.
    pub is_of_compressed_row: bool,
}

impl<'a> Image<'a> {
    /// The value of stored column `number` (`SEGCOL#`), counted from 1.
    #[inline]
    pub fn get(&self, number: u16) -> Option<&'a [u8]> {
        let span = (*self.spans.get(usize::from(number).wrapping_sub(1))?)?;
        Some(&self.bytes[span.range()])
    }

    /// The highest column number that was logged.
    pub fn width(&self) -> u16 {
        self.spans.len() as u16
    }

    pub fn values(self) -> impl Iterator<Item = (u16, &'a [u8])> {
        (1..=self.width()).filter_map(move |number| Some((number, self.get(number)?)))
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.values().map(|(number, value)| (number, hex::encode(value)))).finish()
    }
}

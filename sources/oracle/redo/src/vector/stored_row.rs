//! Rows in the form that blocks store them, which arrays and direct loads log too.

use std::fmt::{self, Display};

use crate::field::{Field, Malformed, Parsed};

/// What part of a row a piece is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowFlags(pub u8);

impl RowFlags {
    pub const CLUSTER_KEY: u8 = 0x80;
    pub const CLUSTER_MEMBER: u8 = 0x40;
    /// The piece that the ROWID names.
    pub const HEAD: u8 = 0x20;
    pub const FIRST_COLUMN: u8 = 0x08;
    pub const LAST_COLUMN: u8 = 0x04;
    pub const WHOLE_ROW: u8 = Self::HEAD | Self::FIRST_COLUMN | Self::LAST_COLUMN;
    /// Its first value began in the previous piece.
    pub const CONTINUED: u8 = 0x02;
    /// Its last value goes on in the next piece.
    pub const CONTINUES: u8 = 0x01;

    pub fn has(self, flags: u8) -> bool {
        self.0 & flags == flags
    }
}

/// As in Oracle's dumps: `--H-FL--`.
impl Display for RowFlags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |(place, letter): (usize, char)| if self.has(0x80 >> place) { letter } else { '-' };
        f.write_str(&"KCHDFLPN".char_indices().map(shown).collect::<String>())
    }
}

/// Takes a length and that many bytes from the front of `rest`.
#[inline]
pub(super) fn next_stored_value<'a>(rest: &mut Field<'a>) -> Parsed<Field<'a>> {
    let (start, len) = match rest.u8(0)? {
        0xFF => (1, 0),
        0xFE => (3, rest.u16(1)?.into()),
        len => (1, len.into()),
    };
    let value = rest.part(start, len)?;
    *rest = rest.tail(start + len)?;
    Ok(value)
}

/// Yields the value of each stored column. An empty value is NULL.
#[derive(Clone, Debug)]
pub struct StoredRow<'a> {
    pub flags: RowFlags,
    left: u8,
    rest: Field<'a>,
}

impl<'a> StoredRow<'a> {
    pub(super) fn parse(bytes: Field<'a>, scn_bytes: usize) -> Parsed<Self> {
        Ok(Self { flags: RowFlags(bytes.u8(0)?), left: bytes.u8(2)?, rest: bytes.tail(3 + scn_bytes)? })
    }

    /// Whether its values, once read, have filled the size that was given for the row.
    pub(crate) fn is_used_up(&self) -> bool {
        self.rest.is_empty()
    }
}

impl<'a> Iterator for StoredRow<'a> {
    type Item = Result<Field<'a>, Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some(next_stored_value(&mut self.rest))
    }
}

#[derive(Clone, Debug)]
pub struct ArrayRows<'a> {
    sizes: Field<'a>,
    rows: Field<'a>,
    scn_bytes: usize,
    index: usize,
    start: usize,
}

impl<'a> ArrayRows<'a> {
    pub(super) fn new(sizes: Field<'a>, rows: Field<'a>, scn_bytes: usize) -> Self {
        Self { sizes, rows, scn_bytes, index: 0, start: 0 }
    }
}

impl<'a> Iterator for ArrayRows<'a> {
    type Item = Result<StoredRow<'a>, Malformed>;

    fn next(&mut self) -> Option<Self::Item> {
        let size = usize::from(self.sizes.u16(2 * self.index).ok()?);
        let row = self.rows.part(self.start, size);
        self.index += 1;
        self.start += size;
        Some(row.and_then(|row| StoredRow::parse(row, self.scn_bytes)))
    }
}

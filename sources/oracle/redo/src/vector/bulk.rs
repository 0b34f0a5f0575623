//! Rows in the form that blocks store them, as arrays and direct loads log them, and LOB markers.

use crate::Xid;

use super::{RowFlags, Vector};
use crate::field::{Field, Malformed, Parsed};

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
    fn parse(bytes: Field<'a>, scn_bytes: usize) -> Parsed<Self> {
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

/// 19.1: the image of a block that was written past the buffer cache, with no undo.
#[derive(Clone, Copy, Debug)]
pub struct DirectBlock<'a> {
    pub segment: u32,
    /// Otherwise it is a page of a LOB.
    pub holds_rows: bool,
    image: Field<'a>,
}

impl<'a> DirectBlock<'a> {
    /// The rows of an uncompressed table block.
    pub fn rows(&self) -> Parsed<Vec<StoredRow<'a>>> {
        let transactions = usize::from(self.image.u16(16)? & 0xFF);
        let extension = if self.image.u8(18)? & 0x20 == 0 { 0 } else { 8 };
        let data = self.image.tail(24 + 24 * transactions + extension)?;
        let directory = 14 + 4 * usize::from(data.u8(1)?);
        (0..usize::from(data.u16(2)?))
            .map(|row| StoredRow::parse(data.tail(data.u16(directory + 2 * row)?.into())?, 0))
            .collect()
    }
}

/// 11.17: a LOB is written, trimmed or erased in pieces.
#[derive(Clone, Copy, Debug)]
pub struct LobMarker<'a> {
    pub kind: u8,
    pub xid: Xid,
    pub object: u32,
    pub column: u16,
    pub lob_id: Option<&'a [u8]>,
}

impl<'a> Vector<'a> {
    pub fn as_direct_block(&self) -> Parsed<DirectBlock<'a>> {
        let image = self.field(1)?;
        let holds_rows = self.field(2).is_ok_and(|kind| kind.bytes() == [6]);
        Ok(DirectBlock { segment: image.u32(if holds_rows { 4 } else { 0 })?, holds_rows, image })
    }

    /// `None` for the kinds whose layout is not known.
    pub fn as_lob_marker(&self) -> Parsed<Option<LobMarker<'a>>> {
        let kind = self.field(2)?.u8(0)?;
        let (xid, object, column) = match kind {
            1 => (4, 36, 22),
            3 => (0, 8, 34),
            _ => return Ok(None),
        };
        let body = self.field(3)?;
        let lob_id = if kind == 1 { Some(body.part(12, 10)?.bytes()) } else { None };
        Ok(Some(LobMarker {
            kind,
            xid: body.xid(xid)?,
            object: body.u32(object)?,
            column: body.u16(column)?,
            lob_id,
        }))
    }
}

//! Direct loads and LOB markers.

use crate::Xid;

use super::{StoredRow, Vector};
use crate::field::{Field, Parsed};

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

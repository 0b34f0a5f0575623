//! The vectors that begin, end, undo and describe transactions.

use crate::Xid;
use trail::model::UtcTime;

use super::{Fields, Opcode, RowOp, Vector};
use crate::field::{Malformed, Parsed};
use crate::record::Version;

/// What an undo record belongs to. Vectors that say "undo applied" repeat it.
#[derive(Clone, Copy, Debug)]
pub struct UndoHeader {
    pub object: u32,
    pub segment: u32,
    pub undoes: Opcode,
    pub transaction_slot: u8,
    pub(crate) flags: u16,
}

impl UndoHeader {
    pub(crate) const HEAD: u16 = 0x01;
    pub(crate) const TAIL: u16 = 0x02;
    pub(crate) const MIDDLE: u16 = 0x100;
    pub(crate) const LAST_FIELD_CUT: u16 = 0x04;
    const TEMPORARY: u16 = 0x20;

    #[inline]
    fn parse(fields: &mut Fields<'_>) -> Parsed<Self> {
        let field = fields.require()?;
        Ok(Self {
            object: field.u32(0)?,
            segment: field.u32(4)?,
            undoes: Opcode::new(field.u8(16)?, field.u8(17)?),
            transaction_slot: field.u8(18)?,
            flags: field.u16(20)?,
        })
    }

    /// Whether this is one part of an undo record that did not fit its block.
    pub fn is_split(&self) -> bool {
        self.flags & (Self::HEAD | Self::TAIL | Self::MIDDLE) != 0
    }

    pub fn is_temporary(&self) -> bool {
        self.flags & Self::TEMPORARY != 0
    }
}

/// 5.1
#[derive(Clone, Debug)]
pub struct Undo<'a> {
    pub xid: Xid,
    pub header: UndoHeader,
    pub(crate) body: Fields<'a>,
}

impl<'a> Undo<'a> {
    /// The inverse of the row operation, whose values are the old ones.
    #[inline]
    pub fn row_op(&self) -> Parsed<RowOp<'a>> {
        RowOp::parse(self.body.clone())
    }
}

/// 5.4
#[derive(Clone, Copy, Debug)]
pub struct End {
    pub xid: Xid,
    pub rolled_back: bool,
    /// From release 23 on.
    pub time: Option<UtcTime>,
}

/// 24.1. A long statement comes in several.
#[derive(Clone, Copy, Debug)]
pub struct DdlChunk<'a> {
    pub xid: Xid,
    /// About a temporary object or one of Oracle's own.
    pub is_internal: bool,
    /// From 1.
    pub number: u16,
    pub count: u16,
    /// The issuing user's schema. Only the first chunk has it, and the object.
    pub schema: &'a [u8],
    pub object: Option<u32>,
    pub text: &'a [u8],
}

impl<'a> Vector<'a> {
    /// The undo segment of a layer 5 vector.
    #[inline]
    pub fn undo_segment(&self) -> Parsed<u16> {
        let above = self.class()?.checked_sub(15);
        Ok(above.ok_or(Malformed("a transaction's vector names no undo segment"))? / 2)
    }

    /// The XID of a 5.2 or 5.4. In a 5.2, sequence 0 means only that undo goes on in another block.
    #[inline]
    pub fn slot_xid(&self) -> Parsed<Xid> {
        let field = self.field(1)?;
        Ok(Xid { usn: self.undo_segment()?, slot: field.u16(0)?, sequence: field.u32(4)? })
    }

    #[inline]
    pub fn as_undo(&self) -> Parsed<Undo<'a>> {
        let mut fields = self.fields();
        Ok(Undo { xid: fields.require()?.xid(8)?, header: UndoHeader::parse(&mut fields)?, body: fields })
    }

    /// 5.6 and 5.11
    pub fn as_undo_applied(&self) -> Parsed<UndoHeader> {
        UndoHeader::parse(&mut self.fields())
    }

    pub fn as_end(&self) -> Parsed<End> {
        let time = self.fields().last().filter(|last| last.len() == 4 && self.version >= Version::V23);
        let seconds = time.map(|field| field.u32(0)).transpose()?;
        Ok(End {
            xid: self.slot_xid()?,
            rolled_back: self.field(1)?.u8(16)? & 0x04 != 0,
            time: seconds.map(|seconds| UtcTime(i64::from(seconds) * 1_000_000)),
        })
    }

    /// The login user in a 5.19 or 5.20, which may end before that field.
    pub fn login_user(&self) -> Option<&'a [u8]> {
        let number = if self.opcode == Opcode::FIRST_ORIGINATOR { 3 } else { 8 };
        self.field(number).ok().map(|field| field.bytes())
    }

    pub fn as_ddl(&self) -> Parsed<DdlChunk<'a>> {
        let head = self.field(1)?;
        let mut chunk = DdlChunk {
            xid: head.xid(4)?,
            is_internal: matches!(head.u16(16)?, 4..=6 | 8..=10),
            number: head.u16(18)?,
            count: head.u16(20)?,
            schema: &[],
            object: None,
            text: &[],
        };
        if chunk.is_internal {
            return Ok(chunk);
        }
        if chunk.number > 1 {
            chunk.text = self.field(2)?.bytes();
        } else {
            (chunk.schema, chunk.text) = (self.field(2)?.bytes(), self.field(8)?.bytes());
            chunk.object = self.field(12).and_then(|field| field.u32(0)).ok().filter(|object| *object != 0);
        }
        chunk.text = chunk.text.strip_suffix(&[0]).unwrap_or(chunk.text);
        Ok(chunk)
    }
}

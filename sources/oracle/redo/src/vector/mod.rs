//! Change vectors: each changes one database block, and is a list of fields.

mod bulk;
mod row;
mod stored_row;
mod transaction;

use std::fmt::{self, Display};

pub use bulk::{DirectBlock, LobMarker};
pub use row::{Columns, RowAddress, RowOp, RowOpKind, Statement, Supplement};
pub use stored_row::{ArrayRows, RowFlags, StoredRow};
pub use transaction::{DdlChunk, End, Undo, UndoHeader};

use crate::field::{Field, Malformed, Parsed};
use crate::record::{Container, Record, Version, header_bytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Opcode {
    pub layer: u8,
    pub code: u8,
}

impl Opcode {
    pub const UNDO: Self = Self::new(5, 1);
    pub const BEGIN: Self = Self::new(5, 2);
    pub const END: Self = Self::new(5, 4);
    pub const UNDO_APPLIED: Self = Self::new(5, 6);
    pub const UNDO_APPLIED_IN_HEADER: Self = Self::new(5, 11);
    pub const FIRST_ORIGINATOR: Self = Self::new(5, 19);
    pub const ORIGINATOR: Self = Self::new(5, 20);
    /// What an undo record of a table's row says that it undoes.
    pub const ROW_UNDO: Self = Self::new(11, 1);
    pub const LOB_MARKER: Self = Self::new(11, 17);
    pub const DIRECT_BLOCK: Self = Self::new(19, 1);
    /// Stands for a range of blocks that were written with NOLOGGING.
    pub const INVALID_BLOCKS: Self = Self::new(19, 2);
    pub const DDL: Self = Self::new(24, 1);

    pub const INDEX_LAYER: u8 = 10;
    pub const ROW_LAYER: u8 = 11;
    pub const DIRECT_LAYER: u8 = 19;

    pub const fn new(layer: u8, code: u8) -> Self {
        Self { layer, code }
    }

    /// What it does, where that is known.
    pub fn meaning(self) -> Option<&'static str> {
        Some(match (self.layer, self.code) {
            (5, 1) => "undo record",
            (5, 2) => "begin, or next undo block",
            (5, 4) => "commit or end of rollback",
            (5, 6 | 11) => "undo applied",
            (5, 19 | 20) => "who runs the transaction",
            (10, _) => "index",
            (11, 17) => "LOB marker",
            (11, code) => RowOpKind::from_code(code)?.meaning(),
            (19, 1) => "direct-path block",
            (19, 2) => "blocks written with NOLOGGING",
            (24, 1) => "DDL text",
            (26, _) => "SecureFile LOB",
            _ => return None,
        })
    }
}

impl Display for Opcode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{}", self.layer, self.code))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Vector<'a> {
    pub opcode: Opcode,
    pub container: Container,
    pub(crate) header: Field<'a>,
    pub(crate) version: Version,
    lengths: Field<'a>,
    contents: Field<'a>,
}

impl<'a> Vector<'a> {
    /// The class of the block. For undo, it tells the undo segment.
    pub fn class(&self) -> Parsed<u16> {
        self.header.u16(2)
    }

    /// The address of the block.
    pub fn dba(&self) -> Parsed<u32> {
        self.header.u32(8)
    }

    /// The `DATAOBJ#` of the block, if the header gives it.
    pub fn segment_number(&self) -> Parsed<Option<u32>> {
        let number = self.header.u32(4)? & 0xFFFF_0000 | u32::from(self.header.u16(22)?);
        Ok(Some(number).filter(|number| !matches!(*number, 0 | u32::MAX)))
    }

    /// Whether the block lies in a tablespace under TDE. The fields cannot be read then.
    #[inline]
    pub fn is_encrypted(&self) -> bool {
        self.header.u8(21).is_ok_and(|kind| kind & 0x80 != 0)
    }

    #[inline]
    pub fn fields(&self) -> Fields<'a> {
        Fields::new(self.lengths, self.contents)
    }

    /// Field `number`, counted from 1.
    #[inline]
    pub(crate) fn field(&self, number: usize) -> Parsed<Field<'a>> {
        self.fields().nth(number - 1).ok_or(MISSING_FIELD)
    }
}

const MISSING_FIELD: Malformed = Malformed("a change vector lacks a field");

#[inline]
pub(crate) fn padded(len: usize) -> usize {
    (len + 3) & !3
}

#[derive(Clone, Debug)]
pub struct Fields<'a> {
    lengths: Field<'a>,
    contents: Field<'a>,
    next_length: usize,
    next_start: usize,
}

impl<'a> Fields<'a> {
    #[inline]
    pub(crate) fn new(lengths: Field<'a>, contents: Field<'a>) -> Self {
        Self { lengths, contents, next_length: 0, next_start: 0 }
    }

    #[inline]
    fn require(&mut self) -> Parsed<Field<'a>> {
        self.next().ok_or(MISSING_FIELD)
    }

    #[inline]
    fn next_filled(&mut self) -> Option<Field<'a>> {
        self.find(|field| !field.is_empty())
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    #[inline]
    fn next(&mut self) -> Option<Field<'a>> {
        let len = usize::from(self.lengths.u16(self.next_length).ok()?);
        let field = self.contents.part(self.next_start, len).ok()?;
        self.next_length += 2;
        self.next_start += padded(len);
        Some(field)
    }
}

impl<'a> Record<'a> {
    #[inline]
    pub fn vectors(&self) -> Vectors<'a> {
        Vectors::new(self.whole, header_bytes(self.flags()), self.format.version)
    }
}

/// The vectors of a record. It ends after the first that is malformed.
#[derive(Clone, Debug)]
pub struct Vectors<'a> {
    record: Field<'a>,
    at: usize,
    version: Version,
}

impl<'a> Vectors<'a> {
    pub(crate) fn new(record: Field<'a>, at: usize, version: Version) -> Self {
        Self { record, at, version }
    }

    #[inline]
    fn parse_at(&mut self, at: usize) -> Parsed<Vector<'a>> {
        let has_containers = self.version >= Version::V12_1;
        let header = self.record.part(at, if has_containers { 32 } else { 24 })?;
        let list_start = at + header.len();
        let list_bytes = usize::from(self.record.u16(list_start)?);
        if list_bytes < 2 || list_bytes % 2 != 0 {
            return Err(Malformed("a change vector's list of fields has an impossible length"));
        }
        let lengths = self.record.part(list_start + 2, list_bytes - 2)?;
        let mut size = 0;
        for index in 0..lengths.len() / 2 {
            size += padded(lengths.u16(2 * index)?.into());
        }
        let contents_start = list_start + padded(list_bytes);
        let contents = self.record.part(contents_start, size)?;
        self.at = contents_start + size;
        Ok(Vector {
            opcode: Opcode::new(header.u8(0)?, header.u8(1)?),
            container: Container(if has_containers { header.u16(24)? } else { 0 }),
            header,
            version: self.version,
            lengths,
            contents,
        })
    }
}

impl<'a> Iterator for Vectors<'a> {
    type Item = Result<Vector<'a>, Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let at = std::mem::replace(&mut self.at, self.record.len());
        (at < self.record.len()).then(|| self.parse_at(at))
    }
}

//! Operations on one piece of a row (layer 11 and its undo), and what supplemental logging adds.

use trail::model::RowId;

use super::stored_row::next_stored_value;
use super::{ArrayRows, Fields, RowFlags, Vector};
use crate::field::{Field, Malformed, Parsed};
use crate::record::Version;

/// A block and a slot in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RowAddress {
    pub dba: u32,
    pub slot: u16,
}

impl RowAddress {
    pub fn row_id(self, segment: u32) -> RowId {
        const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        let (file, block) = (u128::from(self.dba >> 22), u128::from(self.dba & 0x3F_FFFF));
        let bits = u128::from(segment) << 72 | file << 54 | block << 18 | u128::from(self.slot);
        let digits: [u8; 18] =
            std::array::from_fn(|place| DIGITS[(bits >> (6 * (17 - place))) as usize & 63]);
        str::from_utf8(&digits).ok().and_then(RowId::parse).expect("these are 18 ASCII digits")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum RowOpKind {
    Insert = 2,
    Delete = 3,
    Lock = 4,
    Update = 5,
    Overwrite = 6,
    Forward = 8,
    InsertArray = 11,
    DeleteArray = 12,
    /// Changes nothing, and only carries supplemental data.
    Carrier = 16,
    CompressionCarrier = 22,
}

impl RowOpKind {
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        Some(match code {
            2 => Self::Insert,
            3 => Self::Delete,
            4 => Self::Lock,
            5 => Self::Update,
            6 => Self::Overwrite,
            8 => Self::Forward,
            11 => Self::InsertArray,
            12 => Self::DeleteArray,
            16 => Self::Carrier,
            22 => Self::CompressionCarrier,
            _ => return None,
        })
    }

    /// Its name in Oracle's dumps, and in words.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Insert => ("IRP", "insert row piece"),
            Self::Delete => ("DRP", "delete row piece"),
            Self::Lock => ("LKR", "lock row"),
            Self::Update => ("URP", "update row piece"),
            Self::Overwrite => ("ORP", "overwrite row piece"),
            Self::Forward => ("CFA", "change forwarding address"),
            Self::InsertArray => ("QMI", "array insert"),
            Self::DeleteArray => ("QMD", "array delete"),
            Self::Carrier => ("LMN", "supplemental data"),
            Self::CompressionCarrier => ("CMP", "compression data"),
        }
    }

    pub fn abbreviation(self) -> &'static str {
        self.names().0
    }

    pub fn meaning(self) -> &'static str {
        self.names().1
    }

    pub(crate) fn inverse(self) -> Self {
        match self {
            Self::Insert => Self::Delete,
            Self::Delete => Self::Insert,
            Self::InsertArray => Self::DeleteArray,
            Self::DeleteArray => Self::InsertArray,
            other => other,
        }
    }

    pub(crate) fn changes_columns(self) -> bool {
        !matches!(self, Self::Lock | Self::Forward | Self::Carrier | Self::CompressionCarrier)
    }

    pub(crate) fn is_array(self) -> bool {
        matches!(self, Self::InsertArray | Self::DeleteArray)
    }
}

#[derive(Clone, Debug)]
pub struct RowOp<'a> {
    /// `Err` holds the code of an operation that is not known.
    pub kind: Result<RowOpKind, u8>,
    pub dba: u32,
    head: Field<'a>,
    data: Fields<'a>,
}

impl<'a> Vector<'a> {
    #[inline]
    pub fn as_row_op(&self) -> Parsed<RowOp<'a>> {
        RowOp::parse(self.fields())
    }
}

impl<'a> RowOp<'a> {
    #[inline]
    pub(crate) fn parse(mut fields: Fields<'a>) -> Parsed<Self> {
        let _transaction_list = fields.require()?;
        let head = fields.require()?;
        let code = head.u8(10)? & 0x1F;
        Ok(Self { kind: RowOpKind::from_code(code).ok_or(code), dba: head.u32(0)?, head, data: fields })
    }

    fn has_row_scn(&self) -> Parsed<bool> {
        Ok(self.head.u8(10)? & 0x40 != 0)
    }

    /// `None` for arrays and carriers.
    #[inline]
    pub fn address(&self) -> Parsed<Option<RowAddress>> {
        let at = match self.kind {
            Ok(RowOpKind::Insert | RowOpKind::Overwrite) => 42,
            Ok(RowOpKind::Delete | RowOpKind::Lock) => 16,
            Ok(RowOpKind::Update) => 20,
            Ok(RowOpKind::Forward) => 24,
            _ => return Ok(None),
        };
        Ok(Some(RowAddress { dba: self.dba, slot: self.head.u16(at)? }))
    }

    /// The values that it carries. Operations that carry none give an empty list.
    #[inline]
    pub fn columns(&self) -> Parsed<Columns<'a>> {
        let mut columns = Columns {
            flags: RowFlags::default(),
            in_piece: 0,
            is_compressed: false,
            carried: 0,
            next: 0,
            nulls: self.head.emptied(),
            positions: None,
            packed: None,
            has_row_scn: self.has_row_scn()?,
            data: self.data.clone(),
        };
        match self.kind {
            Ok(RowOpKind::Insert | RowOpKind::Overwrite) => {
                (columns.flags, columns.in_piece) = (RowFlags(self.head.u8(16)?), self.head.u8(18)?);
                let size = usize::from(self.head.u16(40)?);
                let is_one_value =
                    self.data.clone().next().is_some_and(|first| first.len() == size && size > 0);
                if is_one_value && columns.in_piece != 1 {
                    columns.is_compressed = true;
                    columns.data.next();
                } else if columns.in_piece > 0 {
                    (columns.carried, columns.nulls) = (columns.in_piece, self.head.tail(45)?);
                }
            }
            Ok(RowOpKind::Update) => {
                (columns.flags, columns.in_piece) = (RowFlags(self.head.u8(16)?), self.head.u8(22)?);
                columns.carried = self.head.u8(23)?;
                columns.positions = Some(columns.data.require()?);
                if self.head.u8(11)? & 0x80 != 0 {
                    columns.packed = Some(columns.data.require()?);
                } else if columns.carried > 0 {
                    columns.nulls = self.head.tail(26)?;
                }
            }
            _ => {}
        }
        Ok(columns)
    }

    /// The rows that an array operation names.
    pub fn array_addresses(&self) -> Parsed<impl Iterator<Item = RowAddress> + Clone + use<'a>> {
        let (dba, slots) = (self.dba, self.head.part(20, 2 * usize::from(self.head.u8(18)?))?);
        Ok((0..).map_while(move |index| Some(RowAddress { dba, slot: slots.u16(2 * index).ok()? })))
    }

    /// The rows of an array insert, in the order of [`Self::array_addresses`].
    pub fn array_rows(&self, version: Version) -> Parsed<ArrayRows<'a>> {
        let mut data = self.data.clone();
        let sizes = data.require()?.part(0, 2 * usize::from(self.head.u8(18)?))?;
        let scn_bytes = match self.has_row_scn()? {
            false => 0,
            true if version >= Version::V12_2 => 8,
            true => 6,
        };
        Ok(ArrayRows::new(sizes, data.require()?, scn_bytes))
    }
}

/// Yields each value with its position in the piece. An empty value is NULL.
#[derive(Clone, Debug)]
pub struct Columns<'a> {
    pub flags: RowFlags,
    /// How many columns the piece has. An update carries only some.
    pub in_piece: u8,
    /// The values are tokens of the block's symbol table, so none is yielded.
    pub is_compressed: bool,
    pub(crate) carried: u8,
    next: u8,
    nulls: Field<'a>,
    positions: Option<Field<'a>>,
    packed: Option<Field<'a>>,
    has_row_scn: bool,
    data: Fields<'a>,
}

impl<'a> Columns<'a> {
    #[inline]
    fn column(&mut self, index: u8) -> Parsed<(u16, Field<'a>)> {
        let position = match self.positions {
            None => index.into(),
            Some(listed) if self.packed.is_some() => listed.u16(0)?.saturating_add(index.into()),
            Some(listed) => listed.u16(2 * usize::from(index))?,
        };
        let value = if let Some(packed) = &mut self.packed {
            next_stored_value(packed)?
        } else if self.nulls.u8(usize::from(index / 8))? >> (index % 8) & 1 != 0 {
            self.nulls.emptied()
        } else {
            // A NULL may have an empty field or none, so only the bitmap can be trusted.
            self.data.next_filled().ok_or(Malformed("a column that is not NULL has no value"))?
        };
        Ok((position, value))
    }

    /// What follows the values of an undo. `None` if supplemental logging was off.
    #[inline]
    pub fn supplement(mut self) -> Parsed<Option<Supplement<'a>>> {
        self.by_ref().try_for_each(|column| column.map(drop))?;
        let mut header = self.data.next_filled();
        if self.has_row_scn && header.is_some_and(|field| field.len() <= 8) {
            header = self.data.next_filled();
        }
        header.map(|header| Supplement::parse(header, self.data)).transpose()
    }
}

impl<'a> Iterator for Columns<'a> {
    type Item = Result<(u16, Field<'a>), Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (self.next < self.carried).then(|| {
            self.next += 1;
            self.column(self.next - 1)
        })
    }
}

/// What the SQL statement did to the row, whatever that took in pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    Update,
    Insert,
    Delete,
    ClusterKey,
    Unknown(u8),
}

/// Ties a piece to its row change, and carries the columns of the table's log groups.
#[derive(Clone, Debug)]
pub struct Supplement<'a> {
    pub statement: Statement,
    /// The stored column number (from 1) of the first value that the undo carries. 0 if it is not given.
    pub undo_start: u16,
    pub redo_start: u16,
    pub head: Option<RowAddress>,
    pub(crate) count: u16,
    flags: u8,
    numbers: Field<'a>,
    values: Fields<'a>,
}

impl<'a> Supplement<'a> {
    #[inline]
    fn parse(header: Field<'a>, mut values: Fields<'a>) -> Parsed<Self> {
        let count = header.part(0, 20)?.u16(2)?;
        let mut numbers = header.emptied();
        if count > 0 {
            numbers = values.require()?;
            let _lengths = values.require()?;
        }
        let head = match header.len() {
            28.. => Some(RowAddress { dba: header.u32(20)?, slot: header.u16(24)? }),
            _ => None,
        };
        let statement = match header.u8(0)? {
            1 => Statement::Update,
            2 => Statement::Insert,
            4 => Statement::Delete,
            8 => Statement::ClusterKey,
            other => Statement::Unknown(other),
        };
        let (flags, undo_start, redo_start) = (header.u8(1)?, header.u16(6)?, header.u16(8)?);
        Ok(Self { statement, undo_start, redo_start, head, count, flags, numbers, values })
    }

    pub fn is_first(&self) -> bool {
        self.flags & 0x08 != 0
    }

    pub fn is_last(&self) -> bool {
        self.flags & 0x04 != 0
    }

    pub(crate) fn is_partition_move(&self) -> bool {
        self.flags & 0x80 != 0
    }

    /// Whether the first and the last value are cut, as a piece's flags would say it.
    pub(crate) fn cuts(&self) -> RowFlags {
        RowFlags(self.flags & (RowFlags::CONTINUED | RowFlags::CONTINUES))
    }

    /// Each value with its stored column number.
    #[inline]
    pub fn columns(&self) -> impl Iterator<Item = Parsed<(u16, Field<'a>)>> + use<'a> {
        let (numbers, mut values) = (self.numbers, self.values.clone());
        (0..usize::from(self.count)).map(move |index| Ok((numbers.u16(2 * index)?, values.require()?)))
    }
}

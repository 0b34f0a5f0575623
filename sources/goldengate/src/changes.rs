//! Turns the records of a transaction into changes.

use std::path::Path;
use std::sync::Arc;

use trail::model::{Change, Op, RowBuf, RowId, Scn, SparseRow, TableDef};
use trail::{Position, Result};

use crate::columns::Charset;
use crate::definitions::Table;
use crate::record::{Record, io_type};
use crate::token::Bytes;
use crate::unknown;

/// A change, and where its record lies.
pub struct Found<'a> {
    pub file: &'a Path,
    pub position: Position,
    pub end: Position,
    pub table: &'a Arc<TableDef>,
    /// It has no images if its table was not asked for.
    pub change: Change<'a>,
}

/// `None` for the before image of an update that has a record of its own.
pub fn op_of(record: &Record<'_>) -> Result<Option<Op>> {
    use io_type::*;
    let op = match (record.io_type, record.before_after) {
        (INSERT, b'A') => Some(Op::Insert),
        (DELETE, b'B') => Some(Op::Delete),
        (TRUNCATE, b'A') if record.data.rest.is_empty() => Some(Op::Truncate),
        (UPDATE | FIELD_COMP, b'B') => None,
        (UPDATE | FIELD_COMP | KEY_UPDATE | UNIFIED_UPDATE | UNIFIED_KEY_UPDATE, b'A') => Some(Op::Update),
        (DDL, _) => {
            return Err(unknown("a DDL record (IOType 160)")
                .hint("Do at the targets what it did. GoldenGate writes none without its parameter DDL."));
        }
        (number, flag) => {
            return Err(unknown(format_args!("a record of IOType {number} with BeforeAfter {flag:#04x}")));
        }
    };
    record.check_flags().map(|()| op)
}

#[derive(Default)]
pub struct Images {
    before: SparseRow,
    after: SparseRow,
    old_key: SparseRow,
    /// The table and the row whose before image waits for its update.
    pub held: Option<(Arc<Table>, Option<RowId>)>,
    rows: [RowBuf; 2],
}

/// The image before the record's own, if its type has one, and its own.
fn split<'a>(record: &Record<'a>, table: &Table) -> Result<(Option<Bytes<'a>>, Bytes<'a>)> {
    let read = |order| {
        let mut own = Bytes { order, ..record.data };
        let first = match record.io_type {
            io_type::KEY_UPDATE => Some(own.counted()?),
            io_type::UNIFIED_UPDATE | io_type::UNIFIED_KEY_UPDATE => {
                let length = own.u32()?;
                Some(own.take(length as usize)?)
            }
            _ => None,
        };
        let fills = |image: Bytes<'_>| !image.rest.is_empty() && table.fills(image);
        (first.is_none_or(fills) && fills(own)).then_some((first, own))
    };
    record.data.order.then_other().into_iter().find_map(read).ok_or_else(|| {
        unknown("data that is not a list of the table's columns")
            .hint("It may be encrypted: have GoldenGate write a trail with DECRYPTTRAIL. Or the definition is stale.")
    })
}

impl Images {
    pub fn hold(&mut self, record: &Record<'_>, table: &Arc<Table>, charset: Charset) -> Result<()> {
        self.refuse_held()?;
        self.held = Some((table.clone(), record.row_id()));
        table.decode(split(record, table)?.1, charset, &mut self.before)
    }

    pub fn refuse_held(&self) -> Result<()> {
        self.held.as_ref().map_or(Ok(()), |_| Err(unknown("a before image that its update does not follow")))
    }

    pub fn change(
        &mut self,
        (op, scn): (Op, Scn),
        record: &Record<'_>,
        table: &Arc<Table>,
        charset: Charset,
    ) -> Result<Change<'_>> {
        let row_id = record.row_id();
        let is_own = |held: &mut (Arc<Table>, _)| op == Op::Update && (&held.0, held.1) == (table, row_id);
        let has_before = self.held.take_if(is_own).is_some();
        self.refuse_held()?;
        if op == Op::Truncate {
            return Ok(Change::new(op, scn));
        }
        let (first, own) = split(record, table)?;
        if !has_before {
            self.before.clear();
        }
        table.decode(own, charset, if op == Op::Delete { &mut self.before } else { &mut self.after })?;
        if op == Op::Update {
            // An update with no old key has left the key as it was.
            let old = match first {
                Some(image) => table.decode(image, charset, &mut self.old_key).map(|()| &self.old_key)?,
                None => &self.after,
            };
            for column in (0..old.width()).filter(|column| first.is_some() || table.key.contains(column)) {
                if self.before.cell(column).is_absent() && !old.cell(column).is_absent() {
                    self.before.set(column, old.cell(column).value());
                }
            }
        }
        let is_known = |column: &usize| !self.before.cell(*column).is_absent();
        if op != Op::Insert && (table.key.is_empty() || !table.key.iter().all(is_known)) {
            return Err(unknown(format_args!("this {op} without the whole key of its row"))
                .hint("Have the source log the key: ADD TRANDATA in GoldenGate."));
        }
        let [before, after] = &mut self.rows;
        before.set_overlaid(&SparseRow::default(), &self.before);
        after.set_overlaid(&self.after, &self.before);
        let (before, after) = (before.as_row(), after.as_row());
        let (before, after) = ((op != Op::Insert).then_some(before), (op != Op::Delete).then_some(after));
        Ok(Change { row_id, before, after, ..Change::new(op, scn) })
    }
}

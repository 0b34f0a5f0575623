//! Holds a transaction's latest changes back, so that the LOB values that follow can still join them.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;
use trail::Result;
use trail::model::{Cell, Change, Op, Row, RowBuf, RowId, Scn, TableDef, Value};

use super::lob_value::LobValue;
use crate::catalog::TableId;

/// How far after its row's change a LOB may be written and still join it.
const MAX_CHANGES: usize = 32 << 10;
const MAX_BYTES: usize = 32 << 20;

pub(super) struct PendingChange {
    pub table: TableId,
    pub def: Arc<TableDef>,
    pub op: Op,
    pub scn: Scn,
    pub row_id: Option<RowId>,
    pub before: Option<RowBuf>,
    pub after: Option<RowBuf>,
    /// Values that replace those of `after`, by column.
    pub lobs: Vec<(usize, LobValue)>,
}

impl PendingChange {
    fn image(&self) -> Row<'_> {
        self.after.as_ref().or(self.before.as_ref()).map(RowBuf::as_row).unwrap_or_default()
    }

    fn bytes(&self) -> usize {
        let rows = [&self.before, &self.after].into_iter().flatten().map(|row| row.as_row().as_bytes().len());
        rows.chain(self.lobs.iter().map(|(_, lob)| lob.heap_bytes())).sum()
    }

    /// The column's value under construction, which begins as what the change gives it.
    pub fn lob(&mut self, column: usize) -> &mut LobValue {
        let index = self.lobs.iter().position(|(edited, _)| *edited == column).unwrap_or_else(|| {
            let base = self.after.as_ref().map_or(Value::Absent, |row| row.as_row().get(column));
            self.lobs.push((column, LobValue::new(base, !self.def.columns[column].data_type.is_binary())));
            self.lobs.len() - 1
        });
        &mut self.lobs[index].1
    }

    /// Gives the after image each value that `new` has.
    pub fn overlay<'a>(&mut self, new: impl Fn(usize) -> Value<'a>) {
        let old = self.after.take().unwrap_or_default();
        let values = old.as_row().values().enumerate().take(self.def.columns.len());
        let overlaid =
            values.map(|(column, old)| Some(new(column)).filter(|new| *new != Value::Absent).unwrap_or(old));
        self.after = Some(overlaid.collect());
        self.lobs.retain(|(column, _)| new(*column) == Value::Absent);
    }
}

/// A held change's number within its transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct PendingId(u64);

#[derive(Default)]
pub(super) struct Window {
    /// Each with the hash of its key.
    held: VecDeque<(Option<u64>, PendingChange)>,
    released: u64,
    bytes: usize,
}

impl Window {
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    pub fn push(&mut self, held: PendingChange) -> PendingId {
        self.bytes += held.bytes();
        self.held.push_back((key_hash(&held.def, held.image()), held));
        PendingId(self.released + self.held.len() as u64 - 1)
    }

    /// `None` if the change has been released.
    pub fn edit<T>(&mut self, id: PendingId, edit: impl FnOnce(&mut PendingChange) -> T) -> Option<T> {
        let (_, held) = self.held.get_mut(id.0.checked_sub(self.released)? as usize)?;
        self.bytes -= held.bytes();
        let outcome = edit(held);
        self.bytes += held.bytes();
        Some(outcome)
    }

    /// The latest change of the row that a WHERE clause and a real ROWID name, and its operation.
    pub fn latest(
        &self,
        table: TableId,
        def: &TableDef,
        row: Row<'_>,
        row_id: Option<RowId>,
    ) -> Option<(PendingId, Op)> {
        let hash = key_hash(def, row);
        let mut of_table = self.held.iter().enumerate().rev().filter(|(_, (_, held))| held.table == table);
        let mut is_newest = true;
        let (index, (_, held)) = of_table.find(|(_, (held_hash, held))| {
            let held_row_id = held.row_id.filter(|row_id| !redo::is_placeholder(*row_id));
            // The statement that a placeholder stands for may log fewer columns than its locator names.
            let may_lack_columns = std::mem::take(&mut is_newest) && held_row_id.is_none();
            match (held_row_id.zip(row_id), held_hash.zip(hash)) {
                (Some((one, other)), _) => one == other,
                (_, Some((one, other))) => {
                    one == other && def.key.iter().all(|column| held.image().get(*column) == row.get(*column))
                }
                _ => agrees(def, held.image(), row, may_lack_columns),
            }
        })?;
        Some((PendingId(self.released + index as u64), held.op))
    }

    /// Hands on the oldest changes while there are too many, but not `in_use`. With `all`, every one.
    pub fn release(
        &mut self,
        all: bool,
        in_use: Option<PendingId>,
        mut deliver: impl FnMut(&PendingChange, &Change<'_>) -> Result<()>,
    ) -> Result<()> {
        loop {
            let is_over =
                |times: usize| self.held.len() > times * MAX_CHANGES || self.bytes > times * MAX_BYTES;
            let is_in_use = in_use == Some(PendingId(self.released));
            let is_due = all || if is_in_use { self.held.len() > 1 && is_over(8) } else { is_over(1) };
            let Some((_, mut held)) = self.held.pop_front_if(|_| is_due) else { return Ok(()) };
            self.released += 1;
            self.bytes -= held.bytes();
            if !held.lobs.is_empty() {
                let lobs = std::mem::take(&mut held.lobs);
                let built = |column| {
                    lobs.iter().find(|lob| lob.0 == column).map_or(Value::Absent, |lob| lob.1.value())
                };
                held.overlay(built);
            }
            let (before, after) =
                (held.before.as_ref().map(RowBuf::as_row), held.after.as_ref().map(RowBuf::as_row));
            let row_id = held.row_id.filter(|row_id| !redo::is_placeholder(*row_id));
            deliver(&held, &Change { row_id, before, after, ..Change::new(held.op, held.scn) })?;
        }
    }
}

/// `None` if the table has no key, or the row lacks a part of it.
fn key_hash(def: &TableDef, row: Row<'_>) -> Option<u64> {
    let mut hasher = FixedState::default().build_hasher();
    for column in &def.key {
        row.cells().nth(*column).filter(|cell| !cell.is_absent())?.hash(&mut hasher);
    }
    (!def.key.is_empty()).then(|| hasher.finish())
}

/// Whether `held` has the values that `named` has, LOBs aside.
fn agrees(def: &TableDef, held: Row<'_>, named: Row<'_>, may_lack_columns: bool) -> bool {
    let held = held.cells().chain(std::iter::repeat(Cell::ABSENT));
    let pairs = named.cells().zip(held).zip(&def.columns);
    let mut compared =
        pairs.filter(|((named, _), column)| !named.is_absent() && column.has_before_value()).peekable();
    (may_lack_columns || compared.peek().is_some())
        && compared.all(|((named, held), _)| named == held || may_lack_columns && held.is_absent())
}

//! From a change's cells to a stored key and row, and back.

use std::sync::Arc;

use trail::model::{Cell, Column, DataType, Row, RowBuf, RowId, TableDef, Value};
use trail::{Error, Result};

use super::layout::{Layout, fits};

/// A layout, bound to one definition.
pub(super) struct Shape {
    pub def: Arc<TableDef>,
    pub layout: Layout,
    /// The slot of each column, and the column of each slot.
    pub slots: Vec<usize>,
    pub columns: Vec<Option<usize>>,
}

pub(super) fn is_stored(column: &Column, keeps_lobs: bool) -> bool {
    column.has_before_value() || keeps_lobs && !matches!(column.data_type, DataType::Unsupported(_))
}

impl Shape {
    /// False if the table has no key and the row no ROWID.
    pub fn write_key(&self, cells: &[Cell<'_>], row_id: Option<RowId>, key: &mut Vec<u8>) -> Result<bool> {
        key.clear();
        key.extend(self.layout.prefix.to_be_bytes());
        if self.def.key.is_empty() {
            key.extend(row_id.iter().flat_map(RowId::as_bytes));
            return Ok(row_id.is_some());
        }
        for column in &self.def.key {
            if matches!(cells[*column].value(), Value::Absent | Value::Unavailable) {
                let (table, name) = (&self.def.name, &self.def.columns[*column].name);
                return Err(Error::data(format!(
                    "FULLROWS needs the key column {name} of {table}, which the redo did not log"
                ))
                .hint(format!(
                    "Have the key logged: ALTER TABLE {}.{} ADD SUPPLEMENTAL LOG DATA (PRIMARY KEY) COLUMNS; \
                     run without FULLROWS until the extract has passed that statement.",
                    table.owner, table.name
                )));
            }
            key.extend_from_slice(cells[*column].as_bytes());
        }
        Ok(true)
    }

    pub fn pack<'a>(&self, cells: &[Cell<'_>], keeps_lobs: bool, packed: &'a mut RowBuf) -> Row<'a> {
        packed.clear();
        for column in &self.columns {
            let stored = column.filter(|column| is_stored(&self.def.columns[*column], keeps_lobs));
            packed.push_cell(stored.map_or(Cell::ABSENT, |column| cells[column]));
        }
        packed.as_row()
    }

    pub fn unpack<'a>(&self, packed: Row<'a>, keeps_lobs: bool, arena: &'a bumpalo::Bump) -> &'a [Cell<'a>] {
        let mut stored = packed.cells();
        let by_slot =
            arena.alloc_slice_fill_iter(self.layout.slots.iter().map(|slot| {
                stored.next().unwrap_or(if slot.began_null { Cell::NULL } else { Cell::ABSENT })
            }));
        arena.alloc_slice_fill_iter(self.slots.iter().zip(&self.def.columns).map(|(slot, column)| {
            let cell = by_slot[*slot];
            if is_stored(column, keeps_lobs) && fits(cell.value(), column) { cell } else { Cell::ABSENT }
        }))
    }
}

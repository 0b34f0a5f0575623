//! A change with all that a format or a template may say of it.

use trail::model::{Change, Row, TableDef, Transaction, Value};
use trail::{Error, Position};

#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub transaction: &'a Transaction,
    /// The target's definition.
    pub table: &'a TableDef,
    pub change: &'a Change<'a>,
    pub position: Position,
    /// Counts the transaction's changes from 0.
    pub index: u64,
    /// Whether it is the last change of its transaction.
    pub is_last: bool,
    /// Set where the records of each transaction are counted.
    pub order: Option<EventOrder>,
}

/// A record's number in its transaction, from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventOrder {
    pub total: u64,
    pub in_table: u64,
}

impl<'a> Operation<'a> {
    /// Another change in the same place.
    #[must_use]
    pub fn with(&self, change: &'a Change<'a>) -> Self {
        Self { change, ..*self }
    }

    /// The one image that a flat record shows: the row as it is now, or as it was before a delete.
    pub fn row(&self) -> Option<Row<'a>> {
        self.change.after.or(self.change.before)
    }

    /// The source's pluggable database, or the database itself if it has none.
    pub fn database(&self) -> &'a str {
        let names = [&self.transaction.container, &self.transaction.source.database];
        let known = names.into_iter().chain(&self.table.name.catalog).find(|name| !name.is_empty());
        known.map_or("", String::as_str)
    }

    /// Empty if the change has none.
    pub fn row_id(&self) -> &'a str {
        self.change
            .row_id
            .as_ref()
            .and_then(|row_id| str::from_utf8(row_id.as_bytes()).ok())
            .unwrap_or_default()
    }

    /// Whether it is an update that is known to change one of these columns.
    pub fn moves_row(&self, key: &[usize]) -> bool {
        let (Some(before), Some(after), Some(last)) =
            (self.change.before, self.change.after, key.iter().max())
        else {
            return false;
        };
        let mut pairs = before.cells().zip(after.cells()).take(last + 1).enumerate();
        pairs.any(|(index, (old, new))| {
            old != new && !old.is_absent() && !new.is_absent() && key.contains(&index)
        })
    }

    /// The columns that its new row lacks.
    pub fn unlogged_columns(&self) -> impl Iterator<Item = usize> + use<'a> {
        let values = self.change.after.into_iter().flat_map(Row::values).take(self.table.columns.len());
        values.enumerate().filter(|(_, value)| *value == Value::Absent).map(|(column, _)| column)
    }

    /// Puts the column's name in front of a fault in its value.
    pub(crate) fn in_column(&self, column: usize, error: Error) -> Error {
        error.at(format_args!("column {}.{}", self.table.name, self.table.columns[column].name))
    }
}

impl<'a> From<&crate::Operation<'a>> for Operation<'a> {
    fn from(operation: &crate::Operation<'a>) -> Self {
        let crate::Operation { transaction, table, change, position, index, is_last, .. } = *operation;
        Self { transaction, table, change, position, index, is_last, order: None }
    }
}

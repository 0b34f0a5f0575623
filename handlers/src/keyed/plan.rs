//! Turns one table's changes into keys and fields.

use std::sync::Arc;

use trail::model::{Op, Row, RowBuf, RowId, TableDef, Value};
use trail::{Error, Position, Result};

use super::field::{Field, Fields, KeyShape};
use super::store::{Layout, Name};
use crate::{Operation, TableId, TablePolicy, row_faults};

pub struct Plan {
    pub table: Arc<TableDef>,
    pub name: Name,
    pub shape: Option<KeyShape>,
    pub policy: TablePolicy,
    pub pager: super::Pager,
    /// Whether the target's rows have been found to have such keys.
    pub is_checked: bool,
}

/// An insert, an update or a delete.
pub struct Step {
    pub table: TableId,
    pub op: Op,
    pub position: Position,
    pub is_last: bool,
    pub row_id: Option<RowId>,
    /// The key that finds its row, and what it knows of that row.
    pub old: Option<(String, RowBuf)>,
    pub new: Option<NewRow>,
}

pub struct NewRow {
    pub key: String,
    pub fields: Fields,
    /// The columns that it sets to a NULL for which the store keeps no field.
    pub blanks: Vec<String>,
    pub is_whole: bool,
}

impl Plan {
    pub fn new(layout: &dyn Layout, table: &Arc<TableDef>) -> Self {
        let (name, shape) = (Name::of(&table.name), KeyShape::of(table, layout.separator()));
        Self {
            table: table.clone(),
            name,
            shape,
            policy: TablePolicy::default(),
            pager: Default::default(),
            is_checked: false,
        }
    }

    /// Whether it only gets inserts, each of which has its position for a key.
    pub fn is_log(&self) -> bool {
        self.policy.is_log || self.policy.holds_exceptions
    }

    /// `ordinal` counts the steps at its position, and `group` tells groups apart. An insert that lacks a column needs the property `partial_key`, if one is given.
    pub fn step(
        &self,
        layout: &dyn Layout,
        operation: &Operation<'_>,
        (ordinal, group): (u32, &str),
        partial_key: Option<&str>,
    ) -> Result<Step> {
        let Operation { table_id: table, change, position, is_last, .. } = *operation;
        layout.check_name(&self.name)?;
        let step =
            Step { table, op: change.op, position, is_last, row_id: change.row_id, old: None, new: None };
        if self.is_log() {
            // Another trail has the same positions.
            let scn = format!("{:020}", operation.transaction.commit_scn.0);
            let key = [&scn, &position.pos(), &ordinal.to_string(), group].join(layout.separator());
            let row = change.after.or(change.before).unwrap_or_default();
            return Ok(Step {
                op: Op::Insert,
                new: Some(self.new_row(layout, operation, key, row)?),
                ..step
            });
        }
        let is_new = matches!(change.op, Op::Insert | Op::Read);
        let before = change.before.or(change.after).filter(|_| !is_new);
        let old = before.map(|row| self.key(layout, row).map(|key| (key, row.into()))).transpose()?;
        let Some(after) = change.after else { return Ok(Step { old, ..step }) };
        let lacking = after.values().take(self.table.columns.len()).position(|value| value == Value::Absent);
        if let Some((column, key)) = lacking.zip(partial_key).filter(|_| is_new) {
            return Err(row_faults::partial_insert(&self.table, column, key));
        }
        Ok(Step { old, new: Some(self.new_row(layout, operation, self.key(layout, after)?, after)?), ..step })
    }

    fn key(&self, layout: &dyn Layout, row: Row<'_>) -> Result<String> {
        let shape = self.shape.as_ref().ok_or_else(|| {
            Error::data("the table has no key, and this target holds rows by key")
                .hint("Name the columns that identify a row with KEYCOLS, or keep each change as a row with INSERTALLRECORDS.")
        })?;
        let mut fields = Fields::new();
        for index in self.table.key.iter().copied() {
            if matches!(row.get(index), Value::Absent | Value::Unavailable) {
                return Err(row_faults::unidentified(&self.table, index, true));
            }
            fields.extend(
                self.field(layout, index, row.get(index))?
                    .map(|field| (self.table.columns[index].name.clone(), field)),
            );
        }
        Ok(shape.key(&fields))
    }

    fn new_row(
        &self,
        layout: &dyn Layout,
        operation: &Operation<'_>,
        key: String,
        row: Row<'_>,
    ) -> Result<NewRow> {
        let mut new = NewRow { key, fields: Fields::new(), blanks: Vec::new(), is_whole: true };
        for (index, (column, value)) in self.table.columns.iter().zip(row.values()).enumerate() {
            if value == Value::Absent {
                new.is_whole = false;
                continue;
            }
            match self.field(layout, index, value)? {
                Some(field) => _ = new.fields.insert(column.name.clone(), field),
                None => new.blanks.push(column.name.clone()),
            }
        }
        if let Some((name, field)) = layout.extra(operation.change) {
            if self.table.column_index(&name).is_some() {
                return Err(Error::data(format!("the column {name} would be overwritten"))
                    .hint("Rename it with COLMAP."));
            }
            new.fields.insert(name, field);
        }
        Ok(new)
    }

    fn field(&self, layout: &dyn Layout, index: usize, value: Value<'_>) -> Result<Option<Field>> {
        let column = &self.table.columns[index];
        let field = match value {
            Value::Unavailable => Err(Error::data("the source could not decode its value")
                .hint("Leave the column out with COLSEXCEPT.")),
            _ => layout.field(column, value),
        };
        field.map_err(|error| error.at(format_args!("column {}.{}", self.table.name, column.name)))
    }

    /// Whether the row differs from what a change says of the one that it means.
    pub fn contradicts(&self, layout: &dyn Layout, row: &Fields, before: Row<'_>) -> bool {
        self.table.columns.iter().zip(before.values()).any(|(column, value)| {
            // A query and the redo spell a zone differently.
            let tells = !matches!(value, Value::Absent | Value::Unavailable | Value::TimestampTz(..));
            let own = row.get(&column.name).unwrap_or(&Field::Null);
            let logged = tells.then(|| layout.field(column, value).ok()).flatten();
            !matches!(own, Field::Foreign(_))
                && logged.is_some_and(|logged| logged.unwrap_or(Field::Null) != *own)
        })
    }
}

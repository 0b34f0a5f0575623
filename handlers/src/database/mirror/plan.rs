//! The statements of one table. Which one a change needs depends on which columns it has.

use std::sync::Arc;

use foldhash::HashMap;
use trail::model::{Change, Row, TableDef, Value};
use trail::sql::quoted;
use trail::{Error, Result};

use crate::Operation;
use crate::database::batch::{Batch, Statement, quoted_list};
use crate::database::catalog::TargetTable;
use crate::database::dialect::Dialect;
use crate::database::handler::{cells, misfit};
use crate::database::relation::TargetColumn;
use crate::partial_rows::WHOLE_ROWS;

/// Partial images could need a statement for each subset of the columns.
const KEPT_STATEMENTS: usize = 500;

/// A column's parts in a statement.
const WRITTEN: u8 = 1;
const EQUALS: u8 = 2;
const IS_NULL: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Insert,
    /// Inserts the after image, or puts it in place of the row that has its key.
    Upsert,
    Update,
    Delete,
    /// Deletes the row that has the after image's key, if an update changes the key and there is one.
    DeleteAtNewKey,
    Truncate,
}

pub struct Plan {
    pub table: Arc<TableDef>,
    dialect: &'static dyn Dialect,
    relation: String,
    columns: Vec<TargetColumn>,
    /// For each column, whether it helps to find a row.
    identifies: Vec<bool>,
    has_key: bool,
    partial_insert_key: Option<String>,
    /// By shape: each column's parts, then the action.
    statements: HashMap<Vec<u8>, Arc<Statement>>,
    shape: Vec<u8>,
}

impl Plan {
    pub fn new(
        dialect: &'static dyn Dialect,
        table: &Arc<TableDef>,
        target: &TargetTable,
        partial_insert_key: Option<String>,
    ) -> Result<Self> {
        let key = target.key_for(table);
        let identifying = if key.is_empty() { table.identifying_columns() } else { key.clone() };
        Ok(Self {
            table: Arc::clone(table),
            dialect,
            relation: target.sql(),
            columns: target.columns_for(table.columns.iter().map(|column| &*column.name))?,
            identifies: (0..table.columns.len()).map(|index| identifying.contains(&index)).collect(),
            has_key: !key.is_empty(),
            partial_insert_key,
            statements: HashMap::default(),
            shape: Vec::new(),
        })
    }

    pub fn has_whole_row(&self, change: &Change<'_>) -> bool {
        self.has_key && cells(change.after).take(self.columns.len()).all(|cell| !cell.is_absent())
    }

    /// On an error the batch is as it was.
    pub fn queue(&mut self, action: Action, operation: &Operation<'_>, batch: &mut Batch) -> Result<()> {
        let Change { before, after, .. } = *operation.change;
        let (written, sought) = match action {
            Action::Insert | Action::Upsert => (after, None),
            Action::Update => (after, Some(before.or(after).unwrap_or_default())),
            Action::Delete => (None, Some(before.unwrap_or_default())),
            Action::DeleteAtNewKey if self.keeps_key(before, after) => return Ok(()),
            Action::DeleteAtNewKey => (None, after),
            Action::Truncate => (None, None),
        };
        self.find_shape(action, written, sought)?;
        if !self.statements.contains_key(&self.shape) {
            self.check_whole_insert(action)?;
            if self.statements.len() >= KEPT_STATEMENTS {
                self.statements.clear();
            }
            self.statements.insert(self.shape.clone(), Arc::new(self.statement(action)));
        }
        batch.push(&self.statements[&self.shape], (operation.position, operation.table_id), |values| {
            for (part, row) in
                [(WRITTEN, written), (EQUALS, sought)].into_iter().filter(|(_, row)| row.is_some())
            {
                for ((index, column), cell) in self.columns.iter().enumerate().zip(cells(row)) {
                    if self.shape[index] & part != 0 {
                        let bound = column.storage.bind_cell(cell, values);
                        bound.map_err(|cause| misfit(&self.table.columns[index].name, cause))?;
                    }
                }
            }
            Ok(())
        })
    }

    fn keeps_key(&self, before: Option<Row<'_>>, after: Option<Row<'_>>) -> bool {
        let pairs = self.identifies.iter().zip(cells(before).zip(cells(after)));
        !self.has_key || pairs.filter(|(identifies, _)| **identifies).all(|(_, (old, new))| old == new)
    }

    fn find_shape(
        &mut self,
        action: Action,
        written: Option<Row<'_>>,
        sought: Option<Row<'_>>,
    ) -> Result<()> {
        self.shape.clear();
        for (index, (new, old)) in cells(written).zip(cells(sought)).take(self.columns.len()).enumerate() {
            let is_sought = sought.is_some() && self.identifies[index];
            if is_sought && old.is_absent() {
                return Err(self.unlogged(index));
            }
            let is_same_key = is_sought && self.has_key && new == old;
            let is_written = !new.is_absent() && !is_same_key;
            let test = if !is_sought {
                0
            } else if old.value() == Value::Null {
                IS_NULL
            } else {
                EQUALS
            };
            self.shape.push(test | if is_written { WRITTEN } else { 0 });
        }
        self.shape.push(action as u8);
        Ok(())
    }

    /// An insert lacks columns when it was made of an update or a delete, as by `INSERTALLRECORDS`.
    fn check_whole_insert(&self, action: Action) -> Result<()> {
        let lacking = self.shape[..self.columns.len()].iter().position(|parts| parts & WRITTEN == 0);
        match (action, lacking, &self.partial_insert_key) {
            (Action::Insert | Action::Upsert, Some(column), Some(key)) => Err(Error::data(format!(
                "this insert lacks the column {}, which would be NULL or have the target's default",
                self.table.columns[column].name
            ))
            .hint(format!("{WHOLE_ROWS} To accept that, set {key}=null."))),
            _ => Ok(()),
        }
    }

    fn unlogged(&self, column: usize) -> Error {
        let (name, table) = (&self.table.columns[column].name, &self.table.name);
        let error =
            Error::data(format!("the row cannot be found, as the redo did not log its column {name}"));
        error.hint(if self.has_key {
            format!("Turn on supplemental logging of the key of {table}.")
        } else {
            format!("{table} has no key. Name one with KEYCOLS, or turn on supplemental logging of all its columns.")
        })
    }

    fn statement(&self, action: Action) -> Statement {
        let having = |parts: u8| (0..self.columns.len()).filter(move |index| self.shape[*index] & parts != 0);
        let name = |index: usize| self.columns[index].name.as_str();
        let (relation, written) = (&self.relation, having(WRITTEN).count());
        let key_among = |part, offset| {
            let places = having(part).zip(offset..).filter(|(index, _)| self.identifies[*index]);
            places.map(|(index, place)| (self.table.columns[index].name.clone(), place)).collect::<Vec<_>>()
        };
        let equalities = |part, offset: usize| {
            let each = having(part)
                .zip(offset + 1..)
                .map(|(index, place)| format!("{} = ${place}", quoted(name(index))));
            each.collect::<Vec<_>>()
        };
        let mut tests = equalities(EQUALS, written);
        tests.extend(having(IS_NULL).map(|index| format!("{} IS NULL", quoted(name(index)))));
        let mut condition = if tests.is_empty() { "1 = 1".to_owned() } else { tests.join(" AND ") };
        if !self.has_key {
            let place = self.dialect.row_id();
            condition = format!("{place} = (SELECT {place} FROM {relation} WHERE {condition} LIMIT 1)");
        }
        let sql = match action {
            Action::Insert | Action::Upsert => {
                let mut insert = Statement::insert(relation, having(WRITTEN).map(name));
                if action == Action::Upsert && self.has_key && written > 0 {
                    let key = (0..self.columns.len()).filter(|index| self.identifies[*index]).map(name);
                    let each =
                        having(WRITTEN).map(|index| format!("{0} = excluded.{0}", quoted(name(index))));
                    let assignments = each.collect::<Vec<_>>().join(", ");
                    insert.sql += &format!(" ON CONFLICT ({}) DO UPDATE SET {assignments}", quoted_list(key));
                }
                return Statement { key: key_among(WRITTEN, 0), ..insert };
            }
            // It changes nothing, but the row must be there.
            Action::Update if written == 0 => {
                format!("UPDATE {relation} SET {0} = {0} WHERE {condition}", quoted(name(0)))
            }
            Action::Update => {
                format!("UPDATE {relation} SET {} WHERE {condition}", equalities(WRITTEN, 0).join(", "))
            }
            Action::Delete | Action::DeleteAtNewKey => format!("DELETE FROM {relation} WHERE {condition}"),
            // Unlike TRUNCATE, this leaves readers their snapshots.
            Action::Truncate => format!("DELETE FROM {relation}"),
        };
        let mut key = key_among(EQUALS, written);
        if self.has_key {
            key.extend(
                key_among(WRITTEN, 0).into_iter().map(|(column, place)| (format!("new {column}"), place)),
            );
        }
        Statement {
            sql,
            copy_into: None,
            changes_one_row: matches!(action, Action::Update | Action::Delete),
            key,
        }
    }
}

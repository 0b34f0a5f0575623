//! The statements of one table. Which one a change needs depends on which columns it has.

use std::sync::Arc;

use foldhash::HashMap;
use trail::model::{Row, TableDef, Value};
use trail::{Error, Position, Result};

use super::finding::{self, Finder};
use super::statement::{self, Action, EQUALS, IS_NULL, WRITTEN};
use crate::database::batch::{Batch, Datum, Statement};
use crate::database::catalog::TargetTable;
use crate::database::connection::{Cause, Connection};
use crate::database::dialect::Dialect;
use crate::database::handler::{cells, misfit};
use crate::database::refusal::Refusal;
use crate::database::relation::{Features, Relation, TargetColumn};
use crate::database::storage::Storage;
use crate::net_effect::Identity;
use crate::row_faults;
use crate::{TableId, TablePolicy};

/// Partial images could need a statement for each subset of the columns.
const KEPT_STATEMENTS: usize = 500;

/// The values of one step.
#[derive(Clone, Copy, Default)]
pub struct Work<'a> {
    /// Finds the row.
    pub sought: Option<Row<'a>>,
    pub written: Option<Row<'a>>,
    /// In a table with no key, how many equal rows it concerns. For a staged row, its number.
    pub number: u64,
    pub position: Position,
}

pub struct Plan {
    pub id: TableId,
    pub table: Arc<TableDef>,
    pub policy: TablePolicy,
    pub identity: Identity,
    pub dialect: &'static dyn Dialect,
    pub relation: Relation,
    /// Its name for [`super::links::Links`].
    pub name: String,
    /// For each of the source's columns.
    pub columns: Vec<TargetColumn>,
    /// What each of those does to the source's values.
    bindings: Vec<Storage>,
    /// Those that a row can be copied with, the target's own too.
    pub stored_columns: Vec<TargetColumn>,
    pub features: Features,
    pub finder: Finder,
    /// Whether the target refuses a second row of a key at once.
    pub enforces_key: bool,
    pub has_nullable_key: bool,
    /// The property that an insert which lacks a column needs, if it is not set.
    partial_insert_key: Option<String>,
    /// By shape: each column's parts, then the action.
    statements: HashMap<Vec<u8>, Arc<Statement>>,
    shape: Vec<u8>,
}

impl Plan {
    pub fn new(
        connection: &mut dyn Connection,
        (id, table, policy): (TableId, &Arc<TableDef>, TablePolicy),
        target: &TargetTable,
        partial_insert_key: Option<String>,
    ) -> Result<Self> {
        let (dialect, key, features) =
            (connection.dialect(), target.key_for(table), connection.features(&target.relation)?);
        let columns = target.columns_for(table.columns.iter().map(|column| &*column.name))?;
        let is_key = |name: &String| key.iter().any(|index| columns[*index].name == *name);
        let has_nullable_key =
            key.iter().any(|index| table.columns[*index].nullable && !columns[*index].is_key);
        Ok(Self {
            id,
            table: Arc::clone(table),
            policy,
            identity: Identity::new(table, &key),
            dialect,
            relation: target.relation.clone(),
            name: dialect.identity(&target.relation),
            has_nullable_key,
            enforces_key: !has_nullable_key
                && features
                    .indexes
                    .iter()
                    .any(|index| index.is_unique && index.is_plain && index.columns.iter().all(is_key)),
            bindings: columns
                .iter()
                .zip(&table.columns)
                .map(|(column, source)| column.storage_for(source))
                .collect(),
            columns,
            stored_columns: target.columns.iter().filter(|column| !column.is_generated).cloned().collect(),
            features,
            finder: Finder::Undecided,
            partial_insert_key: partial_insert_key.filter(|_| !policy.holds_exceptions),
            statements: HashMap::default(),
            shape: Vec::new(),
        })
    }

    /// The columns that find a row, with their places in the source's table.
    pub fn identifying(&self) -> impl Iterator<Item = (usize, &TargetColumn)> {
        self.columns.iter().enumerate().filter(|(index, _)| self.identity.identifies(*index))
    }

    pub fn prepare_to_find(&mut self, connection: &mut dyn Connection) -> Result<()> {
        let sought: Vec<_> = self.identifying().collect();
        self.finder =
            finding::choose(connection, (&self.relation, &self.features), &sought, self.identity.has_key())?;
        self.statements.clear();
        Ok(())
    }

    /// Whether rows can clash in anything but their key.
    pub fn has_other_unique_keys(&self) -> bool {
        self.features.indexes.iter().filter(|index| index.is_unique).count() > usize::from(self.enforces_key)
    }

    pub fn is_whole(&self, image: Option<Row<'_>>) -> bool {
        self.identity.has_key() && cells(image).take(self.columns.len()).all(|cell| !cell.is_absent())
    }

    /// Whether the target has such a row.
    pub fn probe(&mut self, connection: &mut dyn Connection, sought: Row<'_>) -> Result<bool> {
        let mut batch = Batch::default();
        self.queue(Action::ExpectNone, Work { sought: Some(sought), ..Work::default() }, &mut batch)?;
        match connection.apply(&batch).map_err(|failure| failure.cause) {
            Ok(()) => Ok(false),
            Err(Cause::Count(_)) => Ok(true),
            Err(cause) => Err(cause.into_error()),
        }
    }

    /// What the database would have said of the row with this key.
    pub fn refusal(&mut self, key: Row<'_>, cause: Cause) -> Refusal {
        let mut batch = Batch::default();
        match self.queue(Action::ExpectNone, Work { sought: Some(key), ..Work::default() }, &mut batch) {
            Ok(()) => Refusal::at_key(batch.key_of(&batch.steps[0]), cause),
            Err(error) => Refusal::Other(error),
        }
    }

    /// On an error the batch is as it was.
    #[inline]
    pub fn queue(&mut self, action: Action, work: Work<'_>, batch: &mut Batch) -> Result<()> {
        self.find_shape(action, work)?;
        let statement = match self.statements.get(&self.shape) {
            Some(known) => known,
            None => self.add_statement(action, work)?,
        };
        let (statement, takes_number) = (Arc::clone(statement), action.takes_number(&self.identity));
        batch.push(&statement, (work.position, self.id), |values| {
            for (part, row) in
                [(WRITTEN, work.written), (EQUALS, work.sought)].into_iter().filter(|(_, row)| row.is_some())
            {
                let columns = self.bindings.iter().zip(&self.table.columns).zip(&self.shape).zip(cells(row));
                for (((storage, source), _), cell) in columns.filter(|((_, parts), _)| **parts & part != 0) {
                    let bound = storage.bind_as(cell.value(), &source.data_type, values);
                    bound.map_err(|cause| misfit(&source.name, cause))?;
                }
            }
            if takes_number {
                values.push(Datum::Integer(work.number.cast_signed()));
            }
            Ok(())
        })?;
        if let Some(step) = batch.steps.last_mut().filter(|_| takes_number && !self.identity.has_key()) {
            step.expected_rows = Some(work.number);
        }
        Ok(())
    }

    #[cold]
    fn add_statement(&mut self, action: Action, work: Work<'_>) -> Result<&Arc<Statement>> {
        if matches!(action, Action::Insert | Action::Upsert | Action::StageNew) {
            self.check_whole_insert(work.written)?;
        }
        if self.statements.len() >= KEPT_STATEMENTS {
            self.statements.clear();
        }
        let statement = Arc::new(statement::build(self, action, &self.shape));
        Ok(self.statements.entry(self.shape.clone()).or_insert(statement))
    }

    fn find_shape(&mut self, action: Action, Work { sought, written, .. }: Work<'_>) -> Result<()> {
        let has_key = self.identity.has_key();
        self.shape.clear();
        for (index, (new, old)) in cells(written).zip(cells(sought)).take(self.columns.len()).enumerate() {
            let identifies = sought.is_some() && self.identity.identifies(index);
            if identifies && old.is_absent() {
                return Err(self.unlogged(index));
            }
            // With no key, a LOB helps to find the row where `FULLROWS` has given it.
            let is_sought = identifies
                || !has_key
                    && !matches!(old.value(), Value::Absent | Value::Unavailable)
                    && self.columns[index].is_comparable;
            let is_same_key = is_sought && has_key && new == old;
            let test = match is_sought {
                false => 0,
                true if old.value() == Value::Null => IS_NULL,
                true => EQUALS,
            };
            self.shape.push(test | if new.is_absent() || is_same_key { 0 } else { WRITTEN });
        }
        self.shape.push(action as u8);
        Ok(())
    }

    /// An insert lacks columns when it was made of an update or a delete, as by `INSERTALLRECORDS`.
    pub fn check_whole_insert(&self, image: Option<Row<'_>>) -> Result<()> {
        let lacking = cells(image).take(self.columns.len()).position(|cell| cell.is_absent());
        let Some((column, key)) = lacking.zip(self.partial_insert_key.as_ref()) else { return Ok(()) };
        Err(row_faults::partial_insert(&self.table, column, key))
    }

    fn unlogged(&self, column: usize) -> Error {
        row_faults::unidentified(&self.table, column, self.identity.has_key())
    }
}

//! Checks a mirror against the state that its trail implies.
//!
//! The trail is replayed into a scratch file. Each table's rows then go into a temporary table of the
//! target, with the target's own types, and the target's SQL finds those that differ. Nothing is held in
//! memory, and all is read in one snapshot, so the replicat may go on running.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use params::Properties;
use tempfile::TempDir;
use trail::model::{Op, Row, TableDef, TableName, Value};
use trail::sql::quoted;
use trail::{Error, IoContext, Kind, Position, Record, Result};

use super::{Mirror, find_table};
use crate::database::address::Target;
use crate::database::batch::{Batch, Statement, quoted_list};
use crate::database::catalog::TargetTable;
use crate::database::connection::{Connection, texts, whole_number};
use crate::database::dialect::Dialect;
use crate::database::handler::{Applier, misfit};
use crate::database::relation::TargetColumn;
use crate::database::session::{PositionRow, Session};
use crate::database::sqlite::Sqlite;
use crate::database::{find_handler, unreadable};
use crate::{Host, Operation, StoredPosition, TableId, TablePolicy, Written};

const EXPECTED: &str = "redotrail_expected";

/// A row is named by its key, as in `ID=7`. Values are SQL literals.
#[derive(Debug)]
pub enum Difference {
    /// The trail has the row, and the target lacks it.
    Missing(String),
    /// The target has the row, and the trail does not.
    Extra(String),
    /// With each column that differs, the trail's value and the target's.
    Altered(String, Vec<(String, String, String)>),
}

#[derive(Debug, Default)]
pub struct TableVerdict {
    pub name: TableName,
    /// How many rows the trail implies.
    pub rows: u64,
    pub differences: u64,
    /// Whether the trail lacks the table's beginning, so that it cannot know all its rows.
    pub is_partial: bool,
    /// The target's rows that a partial trail says nothing of.
    pub unchecked: u64,
}

pub struct Comparison {
    target: Box<dyn Connection>,
    schema: Option<String>,
    position: StoredPosition,
    scratch: Session,
    mirror: Mirror,
    /// By the address of the mapper's definition, which is kept alive, with the key that the mirror uses.
    ids: HashMap<usize, (TableId, Arc<TableDef>, Arc<TableDef>)>,
    tables: BTreeMap<TableName, Replayed>,
    _folder: TempDir,
}

struct Replayed {
    newest: Arc<TableDef>,
    was_truncated: bool,
    has_unknown_rows: bool,
}

impl Comparison {
    /// Takes the snapshot. The scratch file goes under `folder`.
    pub fn open(properties: &Properties, host: &Host, handler: Option<&str>, folder: &Path) -> Result<Self> {
        let (handler, scope) = find_handler(properties, "mirror", handler)?;
        let Target { address, schema } =
            Target::read(&scope, handler, host).ok_or_else(|| unreadable(properties))?;
        let group = host.group.as_deref().unwrap_or_default();
        let nothing = || {
            Error::data(format!("{group} has delivered nothing to {address}")).hint("Run the group first.")
        };
        if address.is_missing() {
            return Err(nothing());
        }
        let mut target = address.connect(host)?;
        target.begin_snapshot()?;
        let position = PositionRow::new(group, handler).load(&mut *target)?.ok_or_else(nothing)?;
        let folder =
            tempfile::Builder::new().prefix("compare").tempdir_in(folder).doing("write in", folder)?;
        let scratch = Session::open(Box::new(Sqlite::open_scratch(&folder.path().join("scratch.db"))?))?;
        let (mirror, ids, tables) = Default::default();
        Ok(Self { target, schema, position, scratch, mirror, ids, tables, _folder: folder })
    }

    /// What the target holds. Replay the changes before it.
    pub fn position(&self) -> &StoredPosition {
        &self.position
    }

    /// Takes a change after `MAP`.
    pub fn replay(&mut self, record: Record<'_>) -> Result<()> {
        let (table_id, table) = self.identify(record.table)?;
        let Record { transaction, change, position, .. } = record;
        let position = position.unwrap_or_default();
        let operation =
            Operation { transaction, table_id, table: &table, change, position, index: 0, is_last: false };
        let upserted = self.mirror.upserted;
        if self.scratch.batch.is_full() {
            self.scratch.flush()?;
        }
        let is_applied = match self.mirror.write(&mut self.scratch, &operation, false) {
            Ok(written) => matches!(written, Written::Taken),
            // The default of a new column is unknown.
            Err(error) if error.kind() == Kind::Data && change.op == Op::Ddl => false,
            Err(error) => return Err(error),
        };
        if !self.tables.contains_key(&table.name) {
            let new = Replayed { newest: Arc::clone(&table), was_truncated: false, has_unknown_rows: false };
            self.tables.insert(table.name.clone(), new);
        }
        let replayed = self.tables.get_mut(&table.name).expect("it was just added");
        let meets_unknown_row = !is_applied || self.mirror.upserted > upserted;
        replayed.has_unknown_rows =
            change.op != Op::Truncate && (replayed.has_unknown_rows || meets_unknown_row);
        replayed.was_truncated |= change.op == Op::Truncate;
        replayed.newest = table;
        Ok(())
    }

    fn identify(&mut self, table: &Arc<TableDef>) -> Result<(TableId, Arc<TableDef>)> {
        let address = Arc::as_ptr(table).addr();
        if !self.ids.contains_key(&address) {
            let key = find_table(&mut *self.target, self.schema.as_deref(), &table.name)?.key_for(table);
            let id = TableId(self.ids.len());
            self.mirror.set_policy(id, TablePolicy { handles_collisions: true, ..TablePolicy::default() });
            self.ids
                .insert(address, (id, Arc::clone(table), Arc::new(TableDef { key, ..(**table).clone() })));
        }
        let (id, _, keyed) = &self.ids[&address];
        Ok((*id, Arc::clone(keyed)))
    }

    /// `from_the_start` says that the replay began with the trail's very first file.
    pub fn finish(
        mut self,
        from_the_start: bool,
        report: &mut dyn FnMut(&TableName, Difference) -> Result<()>,
    ) -> Result<Vec<TableVerdict>> {
        let mut verdicts = Vec::new();
        for (name, Replayed { newest, was_truncated, has_unknown_rows }) in std::mem::take(&mut self.tables) {
            let is_partial = has_unknown_rows || !(from_the_start || was_truncated);
            let mut verdict = TableVerdict { name: name.clone(), is_partial, ..TableVerdict::default() };
            let rows = self.compare(&newest, &mut |difference| {
                if is_partial && matches!(difference, Difference::Extra(_)) {
                    verdict.unchecked += 1;
                    return Ok(());
                }
                verdict.differences += 1;
                report(&name, difference)
            });
            verdicts.push(TableVerdict { rows: rows.map_err(|error| error.at(&name))?, ..verdict });
        }
        Ok(verdicts)
    }

    /// Returns how many rows the trail implies.
    fn compare(&mut self, table: &TableDef, report: &mut dyn FnMut(Difference) -> Result<()>) -> Result<u64> {
        let target = find_table(&mut *self.target, self.schema.as_deref(), &table.name)?;
        if !target.exists() {
            return Err(Error::data(format!("the target has no table {}", target.sql())).hint(
                "If it was dropped, or mapped after the group had passed its changes, load it again.",
            ));
        }
        let columns = target.columns_for(table.columns.iter().map(|column| &*column.name))?;
        let lines: Vec<_> =
            columns.iter().map(|column| format!("{} {}", quoted(&column.name), column.declared)).collect();
        self.target.script(&format!("CREATE TEMPORARY TABLE {EXPECTED} ({})", lines.join(", ")))?;
        let rows = self.load_expected(table, &columns)?;

        let mut pairing = Pairing { table, waiting: None, report };
        let query = difference_query(self.target.dialect(), table, &target, &columns);
        self.target.each_row(&query, &[], &mut |fields| pairing.take(texts(fields)))?;
        pairing.flush()?;
        self.target.forget_statements();
        self.target.script(&format!("DROP TABLE {EXPECTED}"))?;
        Ok(rows)
    }

    fn load_expected(&mut self, table: &TableDef, columns: &[TargetColumn]) -> Result<u64> {
        let scratch = self.scratch.connection()?;
        let replayed = find_table(scratch, None, &table.name)?;
        let names = replayed.columns_for(table.columns.iter().map(|column| &*column.name))?;
        let query = format!(
            "SELECT {} FROM {}",
            quoted_list(names.iter().map(|column| &*column.name)),
            replayed.sql()
        );
        let insert = Arc::new(Statement::insert(EXPECTED, columns.iter().map(|column| &*column.name)));
        let (mut batch, mut rows) = (Batch::default(), 0);
        let mut send = |batch: &mut Batch| {
            let sent = self.target.apply(batch).map_err(|failure| failure.cause.into_error());
            batch.clear();
            sent
        };
        scratch.each_row(&query, &[], &mut |cells| {
            rows += 1;
            batch.push(&insert, (Position::default(), TableId(0)), |values| {
                columns.iter().zip(&cells).try_for_each(|(column, cell)| {
                    let value = cell.as_deref().and_then(Row::parse).map_or(Value::Null, |row| row.get(0));
                    column.storage.bind(value, values).map_err(|cause| misfit(&column.name, cause))
                })
            })?;
            if batch.is_full() { send(&mut batch) } else { Ok(()) }
        })?;
        send(&mut batch).map(|()| rows)
    }
}

/// Gives each distinct row that the two sides have unequally often: its literals, then how many more the
/// trail has. Rows of one key are neighbours, the trail's first.
fn difference_query(
    dialect: &dyn Dialect,
    table: &TableDef,
    target: &TargetTable,
    columns: &[TargetColumn],
) -> String {
    let literal = dialect.quote_function();
    let list = |item: &dyn Fn(usize) -> String| (0..columns.len()).map(item).collect::<Vec<_>>().join(", ");
    let literals = list(&|index| format!("{literal}({}) AS c{index}", quoted(&columns[index].name)));
    let aliases = list(&|index| format!("c{index}"));
    let order: String = table.key.iter().map(|index| format!("c{index}, ")).collect();
    format!(
        "SELECT {aliases}, sum(side) FROM (SELECT {literals}, 1 AS side FROM {EXPECTED} \
         UNION ALL SELECT {literals}, -1 FROM {}) AS both_sides \
         GROUP BY {aliases} HAVING sum(side) <> 0 ORDER BY {order}sum(side) DESC",
        target.sql()
    )
}

/// Joins the trail's and the target's row of one key into one difference.
struct Pairing<'a> {
    table: &'a TableDef,
    /// A row of the trail that the target does not have as it stands.
    waiting: Option<Vec<String>>,
    report: &'a mut dyn FnMut(Difference) -> Result<()>,
}

impl Pairing<'_> {
    fn take(&mut self, mut row: Vec<String>) -> Result<()> {
        let (surplus, table) = (whole_number(&row.pop().unwrap_or_default())?, self.table);
        for _ in 0..surplus.abs() {
            let has_its_key = |expected: &mut Vec<String>| {
                surplus < 0
                    && !table.key.is_empty()
                    && table.key.iter().all(|index| expected[*index] == row[*index])
            };
            if let Some(expected) = self.waiting.take_if(has_its_key) {
                let cells = table.columns.iter().zip(expected).zip(&row);
                let differing = cells.filter(|((_, expected), found)| expected != *found);
                let columns = differing
                    .map(|((column, expected), found)| (column.name.clone(), expected, found.clone()));
                (self.report)(Difference::Altered(key_text(table, &row), columns.collect()))?;
                continue;
            }
            self.flush()?;
            if surplus > 0 {
                self.waiting = Some(row.clone());
            } else {
                (self.report)(Difference::Extra(key_text(table, &row)))?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.waiting
            .take()
            .map_or(Ok(()), |row| (self.report)(Difference::Missing(key_text(self.table, &row))))
    }
}

fn key_text(table: &TableDef, row: &[String]) -> String {
    let part = |index: usize| format!("{}={}", table.columns[index].name, row[index]);
    table.identifying_columns().into_iter().map(part).collect::<Vec<_>>().join(", ")
}

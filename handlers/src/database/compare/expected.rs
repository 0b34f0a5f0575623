//! The tables that a series of changes leaves, kept in a scratch file. Each change is applied by itself, and rows
//! may share a key until their transaction ends.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use trail::model::{
    Cell, Change, DataType, Fill, Op, Row, RowBuf, SchemaChange, Scn, TableDef, TableName, Value,
};
use trail::{Error, Kind, Result};

const TABLES: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32000;
    CREATE TABLE rows (id INTEGER PRIMARY KEY AUTOINCREMENT, tab INTEGER, key BLOB, row_id BLOB, moved_in INTEGER, cells BLOB);
    CREATE INDEX by_age ON rows (tab, key);
    CREATE INDEX by_row_id ON rows (tab, key, row_id);
    CREATE TABLE shared_keys (tab INTEGER, key BLOB);
    BEGIN";
const KEEP_NEWEST: &str =
    "DELETE FROM rows WHERE id IN (SELECT r.id FROM shared_keys s JOIN rows r USING (tab, key)
    WHERE r.id < (SELECT max(id) FROM rows WHERE tab = s.tab AND key = s.key)); DELETE FROM shared_keys";

#[derive(Clone)]
pub struct Table {
    number: i64,
    pub def: Arc<TableDef>,
    /// The columns that find a row. Empty if all do that the redo can log.
    pub key: Vec<usize>,
    /// Every column that it has had, in the order of a stored row's cells: its present name, and its value in the
    /// rows that are older than it.
    slots: Vec<(Option<String>, RowBuf)>,
    /// The slot of each of the definition's columns, and of those that find a row.
    places: Vec<usize>,
    finding: Vec<usize>,
    pub knowledge: Knowledge,
}

/// How many of a table's rows the changes have shown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Knowledge {
    /// All, if it was empty before the first change.
    SinceFirstChange,
    All,
    /// A change has met a row that no earlier one gave.
    Some,
    /// This statement has changed rows unseen.
    Broken(String),
}

pub struct Expected {
    pub file: Connection,
    pub tables: BTreeMap<TableName, Table>,
    /// Those that were dropped or renamed, with their last definitions.
    pub gone: BTreeMap<TableName, Arc<TableDef>>,
    recycled: BTreeMap<(TableName, Scn), Table>,
    numbers: i64,
    transaction: i64,
    has_shared_keys: bool,
}

pub fn failure(cause: rusqlite::Error) -> Error {
    Error::new(Kind::Io, format!("the scratch file in dirtmp cannot be used: {cause}"))
        .hint("Make room there.")
}

fn one_cell(value: Value<'_>) -> RowBuf {
    RowBuf::from_iter([value])
}

impl Table {
    fn slot(&self, name: &str) -> Option<usize> {
        self.slots.iter().position(|(own, _)| own.as_deref() == Some(name))
    }

    /// A cell for each slot.
    fn cells<'a>(&'a self, stored: &'a [u8]) -> Vec<Cell<'a>> {
        let mut cells = Row::parse(stored).unwrap_or_default().cells();
        self.slots
            .iter()
            .map(|(_, fill)| cells.next().or(fill.as_row().cells().next()).unwrap_or(Cell::NULL))
            .collect()
    }

    fn lay_over<'a>(&self, image: Option<Row<'a>>, cells: &mut [Cell<'a>]) {
        let logged =
            self.places.iter().zip(image.unwrap_or_default().cells()).filter(|(_, cell)| !cell.is_absent());
        logged.for_each(|(slot, cell)| cells[*slot] = cell);
    }

    fn key_of(&self, cells: &[Cell<'_>]) -> Vec<u8> {
        self.finding.iter().flat_map(|slot| cells[*slot].as_bytes()).copied().collect()
    }
}

fn packed(cells: &[Cell<'_>]) -> Vec<u8> {
    cells.iter().flat_map(|cell| cell.as_bytes()).copied().collect()
}

impl Expected {
    pub fn open(path: &Path) -> Result<Self> {
        let file = Connection::open(path).map_err(failure)?;
        file.execute_batch(TABLES).map_err(failure)?;
        let (tables, gone, recycled, numbers, transaction, has_shared_keys) = Default::default();
        Ok(Self { file, tables, gone, recycled, numbers, transaction, has_shared_keys })
    }

    /// Of rows that still share a key the last is kept, as when a load overlaps the changes.
    pub fn end_transaction(&mut self) -> Result<()> {
        self.transaction += 1;
        if std::mem::take(&mut self.has_shared_keys) {
            self.file.execute_batch(KEEP_NEWEST).map_err(failure)
        } else {
            Ok(())
        }
    }

    /// `key_of` gives the target's key, for a table that has none and whose changes lack columns.
    pub fn apply(
        &mut self,
        (def, commit): (&Arc<TableDef>, Scn),
        change: &Change<'_>,
        key_of: &mut dyn FnMut(&TableDef) -> Result<Vec<usize>>,
    ) -> Result<()> {
        if change.schema.contains(&SchemaChange::Drop) {
            self.recycled
                .extend(self.tables.remove(&def.name).map(|table| ((def.name.clone(), commit), table)));
            self.gone.insert(def.name.clone(), def.clone());
            return Ok(());
        }
        let is_defined = self.tables.get(&def.name).is_some_and(|table| Arc::ptr_eq(&table.def, def));
        let lacks_columns = def.key.is_empty()
            && change.before.is_some_and(|before| {
                let mut values = before.values().zip(&def.columns);
                values.any(|(value, column)| value == Value::Absent && column.has_before_value())
            });
        let needs_key = lacks_columns && (!is_defined || self.tables[&def.name].key.is_empty());
        if !is_defined || needs_key || matches!(change.op, Op::Ddl | Op::Truncate) {
            let (mut table, key) =
                (self.take_table(def, change), if needs_key { key_of(def)? } else { def.key.clone() });
            self.define(&mut table, def, change, key).map_err(failure)?;
            self.gone.remove(&def.name);
            self.tables.insert(def.name.clone(), table);
        }
        match change.op {
            Op::Ddl | Op::Truncate => Ok(()),
            _ => self.change_row(&def.name, change).map_err(failure),
        }
    }

    /// The table that has the name after the change.
    fn take_table(&mut self, def: &Arc<TableDef>, change: &Change<'_>) -> Table {
        let (own, name) = (self.tables.remove(&def.name), &def.name);
        let (found, knowledge) = match change.schema.first() {
            _ if change.op == Op::Truncate => (None, Knowledge::All),
            Some(SchemaChange::Create) => (None, Knowledge::All),
            Some(SchemaChange::RenameTable { from, .. }) => {
                let old = self.tables.remove(&from.beside(name));
                self.gone.extend(old.as_ref().map(|old| (from.beside(name), old.def.clone())));
                (old, Knowledge::SinceFirstChange)
            }
            Some(SchemaChange::Restore { from, dropped_at }) => {
                (self.recycled.remove(&(from.beside(name), *dropped_at)), Knowledge::SinceFirstChange)
            }
            _ => (own, Knowledge::SinceFirstChange),
        };
        found.unwrap_or_else(|| {
            self.numbers += 1;
            let (key, slots, places, finding) = Default::default();
            Table { number: self.numbers, def: def.clone(), key, slots, places, finding, knowledge }
        })
    }

    fn define(
        &mut self,
        table: &mut Table,
        def: &Arc<TableDef>,
        change: &Change<'_>,
        key: Vec<usize>,
    ) -> rusqlite::Result<()> {
        let mut pads = Vec::new();
        for schema_change in &change.schema {
            // A history is not told that a column is dropped, so another may take its name.
            let taken = match schema_change {
                SchemaChange::RenameColumn { from, to } if from != to => table.slot(from).and(table.slot(to)),
                SchemaChange::AddColumn { name, .. } if !change.has_shared_target() => table.slot(name),
                _ => None,
            };
            taken.into_iter().for_each(|slot| table.slots[slot].0 = None);
            let is_unseen = match schema_change {
                SchemaChange::RenameColumn { from, to } if let Some(slot) = table.slot(from) => {
                    table.slots[slot].0 = Some(to.clone());
                    false
                }
                SchemaChange::DropColumn(name) if let Some(slot) = table.slot(name) => {
                    table.slots[slot].0 = None;
                    false
                }
                SchemaChange::AddColumn { name, fill } if table.slot(name).is_none() => {
                    let value =
                        if let Fill::Value(cell) = fill { cell.clone() } else { one_cell(Value::Null) };
                    table.slots.push((
                        Some(name.clone()),
                        if *fill == Fill::Unknown { one_cell(Value::Absent) } else { value },
                    ));
                    *fill == Fill::Unknown
                        && self.file.prepare("SELECT 1 FROM rows WHERE tab = ?")?.exists([table.number])?
                }
                SchemaChange::Pad { name, blanks } => {
                    let length = def.column_index(name).map(|index| &def.columns[index].data_type);
                    if let (Some(slot), Some(DataType::Char { length, .. })) = (table.slot(name), length) {
                        pads.push((slot, *length as usize, *blanks));
                    }
                    false
                }
                SchemaChange::RowsChangedWithoutRedo { .. }
                | SchemaChange::CascadingTruncate
                | SchemaChange::SharedTarget { withholds: true }
                | SchemaChange::Unknown => true,
                _ => false,
            };
            if is_unseen {
                table.knowledge = Knowledge::Broken(change.statement.unwrap_or_default().to_owned());
            }
        }
        table.places.clear();
        for column in &def.columns {
            table.places.push(table.slot(&column.name).unwrap_or(table.slots.len()));
            if table.places.last() == Some(&table.slots.len()) {
                table.slots.push((Some(column.name.clone()), one_cell(Value::Null)));
            }
        }
        let columns = if key.is_empty() { def.identifying_columns() } else { key.clone() };
        let earlier = std::mem::replace(
            &mut table.finding,
            columns.iter().map(|column| table.places[*column]).collect(),
        );
        (table.def, table.key) = (def.clone(), key);
        if earlier == table.finding && pads.is_empty() { Ok(()) } else { self.rewrite(table, &pads) }
    }

    /// Pads these slots to a length or by a number of blanks, and files each row under its key anew.
    fn rewrite(&mut self, table: &Table, pads: &[(usize, usize, Option<u32>)]) -> rusqlite::Result<()> {
        self.file.execute("CREATE TABLE rewritten AS SELECT id FROM rows WHERE tab = ?", [table.number])?;
        let mut query =
            self.file.prepare("SELECT id, (SELECT cells FROM rows WHERE id = w.id) FROM rewritten w")?;
        let mut update = self.file.prepare("UPDATE rows SET key = ?, cells = ? WHERE id = ?")?;
        for row in query.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, Vec<u8>>(1)?)))? {
            let (id, stored) = row?;
            let mut cells = table.cells(&stored);
            let padded = |(slot, length, blanks): &(usize, usize, Option<u32>)| {
                let Value::Text(text) = cells[*slot].value() else { return None };
                let blanks =
                    blanks.map_or(length.saturating_sub(text.chars().count()), |blanks| blanks as usize);
                Some((*slot, one_cell(Value::Text(&format!("{text}{}", " ".repeat(blanks))))))
            };
            let padded: Vec<_> = pads.iter().filter_map(padded).collect();
            padded
                .iter()
                .for_each(|(slot, row)| cells[*slot] = row.as_row().cells().next().unwrap_or(Cell::NULL));
            update.execute((table.key_of(&cells), packed(&cells), id))?;
        }
        drop(query);
        self.file.execute_batch("DROP TABLE rewritten")
    }

    fn change_row(&mut self, name: &TableName, change: &Change<'_>) -> rusqlite::Result<()> {
        let table = &self.tables[name];
        let (mut cells, is_new) =
            (vec![Cell::ABSENT; table.slots.len()], matches!(change.op, Op::Insert | Op::Read));
        table.lay_over(change.before.or(change.after), &mut cells);
        let (old_key, mut row_id) =
            (table.key_of(&cells), change.row_id.map(|row_id| row_id.as_bytes().to_vec()));
        let found = if is_new { None } else { self.find(table, &cells, row_id.as_deref())? };
        let mut moved_in = None;
        if let Some(found) = &found {
            self.file.prepare_cached("DELETE FROM rows WHERE id = ?")?.execute([found.id])?;
            (cells, row_id, moved_in) =
                (table.cells(&found.cells), row_id.or(found.row_id.clone()), found.moved_in);
        }
        if change.after.is_some() {
            table.lay_over(change.after, &mut cells);
            let key = table.key_of(&cells);
            let has_null = table.finding.iter().any(|slot| cells[*slot] == Cell::NULL);
            let is_taken = "SELECT 1 FROM rows WHERE tab = ? AND key = ?";
            if !table.key.is_empty()
                && !has_null
                && self.file.prepare_cached(is_taken)?.exists((table.number, &key))?
            {
                self.file
                    .prepare_cached("INSERT INTO shared_keys VALUES (?, ?)")?
                    .execute((table.number, &key))?;
                self.has_shared_keys = true;
            }
            // A row that keeps its key keeps its age.
            let (id, moved_in) = if key == old_key {
                (found.as_ref().map(|found| found.id), moved_in)
            } else {
                (None, Some(self.transaction))
            };
            let mut insert = self.file.prepare_cached("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)")?;
            insert.execute((id, table.number, key, row_id, moved_in, packed(&cells)))?;
        }
        if let Some(table) = self
            .tables
            .get_mut(name)
            .filter(|table| !is_new && found.is_none() && !matches!(table.knowledge, Knowledge::Broken(_)))
        {
            table.knowledge = Knowledge::Some;
        }
        Ok(())
    }

    /// Of the rows with the key: the one with the ROWID, else the oldest with the values, else the oldest.
    fn find(
        &self,
        table: &Table,
        sought: &[Cell<'_>],
        row_id: Option<&[u8]>,
    ) -> rusqlite::Result<Option<Found>> {
        let read = |row: &rusqlite::Row<'_>| {
            Ok(Found { id: row.get(0)?, row_id: row.get(1)?, moved_in: row.get(2)?, cells: row.get(3)? })
        };
        let agrees = |found: &Found| {
            let mut pairs = table.cells(&found.cells).into_iter().zip(sought);
            pairs.all(|(own, logged)| own == *logged || own.is_absent() || logged.is_absent())
        };
        let (key, select) =
            (table.key_of(sought), "SELECT id, row_id, moved_in, cells FROM rows WHERE tab = ? AND key = ?");
        let mut by_row_id = self.file.prepare_cached(&format!("{select} AND row_id = ?"))?;
        if let Some(found) =
            by_row_id.query_map((table.number, &key, row_id), read)?.next().transpose()?.filter(agrees)
        {
            return Ok(Some(found));
        }
        let (mut by_age, mut oldest) = (self.file.prepare_cached(&format!("{select} ORDER BY id"))?, None);
        for found in by_age.query_map((table.number, &key), read)? {
            let found = found?;
            let has_other_row_id =
                found.row_id.as_deref().zip(row_id).is_some_and(|(own, logged)| own != logged);
            // It has just come to the key of a row that no change has shown.
            let is_newcomer = table.knowledge == Knowledge::Some && found.moved_in == Some(self.transaction);
            match agrees(&found) {
                true if !(is_newcomer && has_other_row_id) => return Ok(Some(found)),
                false if !is_newcomer => oldest = oldest.or(Some(found)),
                _ => {}
            }
        }
        Ok(oldest)
    }

    /// Gives each row's values in the order of the table's columns.
    pub fn each_row(&self, table: &Table, mut take: impl FnMut(&[Value<'_>]) -> Result<()>) -> Result<()> {
        let mut query = self.file.prepare("SELECT cells FROM rows WHERE tab = ?").map_err(failure)?;
        for stored in query.query_map([table.number], |row| row.get::<_, Vec<u8>>(0)).map_err(failure)? {
            let stored = stored.map_err(failure)?;
            let cells = table.cells(&stored);
            take(&table.places.iter().map(|slot| cells[*slot].value()).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

struct Found {
    id: i64,
    row_id: Option<Vec<u8>>,
    /// The transaction that gave it its key by an update.
    moved_in: Option<i64>,
    cells: Vec<u8>,
}

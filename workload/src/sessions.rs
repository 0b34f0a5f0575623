//! Sessions that change the tables side by side.

use std::io::{self, Write};
use std::sync::Arc;

use crate::record::Xid;
use fastrand::Rng;
use trail::model::{Cell, Op, Row, RowBuf, RowId, TableDef, Thread, Transaction};

use crate::export::{Record, Redo, USER, row_id};
use crate::schema::{Table, tables};
use crate::{Committed, Options, RowChange, Shape, Step};

const SESSIONS: usize = 4;
const FIRST_OBJECT: usize = 74_001;

pub struct Workload {
    options: Options,
    random: Rng,
    tables: Vec<Table>,
    /// For each table, the committed rows that no session has locked.
    unlocked: Vec<Vec<(RowId, RowBuf)>>,
    /// For each table, how many keys have been used.
    keys: Vec<u64>,
    transactions: u32,
    redo: Redo,
}

/// A part of a workload, in memory.
pub struct Export {
    /// JSON Lines.
    pub rows: String,
    pub committed: Vec<Committed>,
}

impl Export {
    /// See [`Committed::expected`].
    pub fn expected(&self) -> Vec<serde_json::Value> {
        self.committed.iter().flat_map(Committed::expected).collect()
    }
}

struct Session {
    xid: Xid,
    /// How many changes it will have when it ends.
    size: usize,
    locked: Vec<Locked>,
    done: Vec<Done>,
}

struct Locked {
    table: usize,
    row_id: RowId,
    /// `None` while it does not exist.
    row: Option<RowBuf>,
}

/// A change, with what is needed to undo it.
struct Done {
    change: RowChange,
    set: Vec<usize>,
    locked: usize,
    previous: Option<RowBuf>,
}

impl Workload {
    pub fn new(options: Options) -> Self {
        let tables = tables(options.shape);
        Self {
            options,
            random: Rng::with_seed(options.seed),
            unlocked: vec![Vec::new(); tables.len()],
            keys: vec![0; tables.len()],
            tables,
            transactions: 0,
            redo: Redo::default(),
        }
    }

    pub fn shop(seed: u64) -> Self {
        Self::new(Options { seed, ..Options::default() })
    }

    /// For the benchmark's shape: how many changes the next transactions have.
    pub fn set_transaction_rows(&mut self, rows: u32) {
        if let Shape::Bench { transaction_rows } = &mut self.options.shape {
            *transaction_rows = rows;
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<TableDef>> {
        self.tables.iter().map(|table| &table.definition)
    }

    /// From now on, keeps each record for [`Workload::take_steps`].
    pub fn keep_steps(&mut self) {
        self.redo.steps.get_or_insert_default();
    }

    pub fn take_steps(&mut self) -> Vec<Step> {
        self.redo.steps.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The script for `--tables`.
    pub fn create_tables(&self) -> String {
        self.tables.iter().map(Table::create_statement).collect::<Vec<_>>().join("\n")
    }

    /// What the table holds now, in no order.
    pub fn rows(&self, table: &TableDef) -> impl Iterator<Item = Row<'_>> {
        let index = self.tables().position(|known| known.name == table.name);
        index.into_iter().flat_map(|index| &self.unlocked[index]).map(|(_, row)| row.as_row())
    }

    /// Like [`Workload::run`], into memory.
    pub fn export(&mut self, changes: usize) -> Export {
        let (mut rows, mut committed) = (Vec::new(), Vec::new());
        self.run(changes, &mut rows, &mut |commit| committed.push(commit)).expect("writing into memory");
        Export { rows: String::from_utf8(rows).expect("JSON is UTF-8"), committed }
    }

    /// Goes on until exactly `changes` more changes are committed and no transaction is open.
    pub fn run(
        &mut self,
        changes: usize,
        rows: &mut dyn Write,
        on_commit: &mut dyn FnMut(Committed),
    ) -> io::Result<()> {
        let (mut sessions, mut unplanned) = (Vec::new(), changes);
        while unplanned > 0 || !sessions.is_empty() {
            let turn = self.random.usize(..SESSIONS);
            let Some(session) = sessions.get_mut(turn) else {
                if unplanned > 0 {
                    let session = self.begin(unplanned, rows)?;
                    unplanned -= session.size;
                    sessions.push(session);
                }
                continue;
            };
            if session.done.len() < session.size {
                self.change(session, rows)?;
                if self.has_second_thoughts() {
                    let savepoint = self.random.usize(..session.done.len());
                    self.undo_to(savepoint, session, rows)?;
                }
                continue;
            }
            let mut session = sessions.swap_remove(turn);
            if self.has_second_thoughts() {
                self.undo_to(0, &mut session, rows)?;
                self.redo.write(session.xid, Record::Rollback, rows)?;
                unplanned += session.size;
            } else {
                on_commit(self.commit(&mut session, rows)?);
            }
            for Locked { table, row_id, row } in session.locked {
                self.unlocked[table].extend(row.map(|row| (row_id, row)));
            }
        }
        Ok(())
    }

    fn has_second_thoughts(&mut self) -> bool {
        self.options.shape == Shape::Shop && self.random.u8(..100) < 6
    }

    fn begin(&mut self, at_most: usize, rows: &mut dyn Write) -> io::Result<Session> {
        let size = match self.options.shape {
            Shape::Bench { transaction_rows } => transaction_rows.max(1) as usize,
            Shape::Production if self.random.u16(..500) == 0 => 1000,
            _ if self.random.u8(..25) == 0 => self.random.usize(10..30),
            _ => self.random.usize(1..=6),
        };
        // No two open transactions may share an undo slot.
        let number = self.transactions;
        let xid =
            Xid { usn: 1 + (number / 48 % 1000) as u16, slot: (number % 48) as u16, sequence: 900 + number };
        self.transactions += 1;
        self.redo.write(xid, Record::Start, rows)?;
        Ok(Session { xid, size: size.min(at_most), locked: Vec::new(), done: Vec::new() })
    }

    fn change(&mut self, session: &mut Session, rows: &mut dyn Write) -> io::Result<()> {
        let wanted = match self.random.u8(..10) {
            0..3 => Op::Insert,
            3..9 => Op::Update,
            _ => Op::Delete,
        };
        let table = match self.options.shape {
            Shape::Production => skewed(self.tables.len(), &mut self.random),
            _ => self.random.usize(..self.tables.len()),
        };
        let existing = if wanted == Op::Insert { None } else { self.lock_a_row(table, session) };
        let locked = existing.unwrap_or_else(|| {
            let row_id = row_id(FIRST_OBJECT + table, self.keys[table]);
            session.locked.push(Locked { table, row_id, row: None });
            session.locked.len() - 1
        });
        let Locked { table, row_id, row } = &mut session.locked[locked];
        let previous = row.take();
        let op = if previous.is_some() { wanted } else { Op::Insert };
        let set = self.columns_to_set(*table, op);
        if op != Op::Delete {
            *row =
                Some(self.new_row(*table, previous.as_ref().map(RowBuf::as_row).unwrap_or_default(), &set));
        }
        let is_partial = self.options.key_logging && op == Op::Update;
        let columns = &self.tables[*table].definition.columns;
        // A LOB is logged only where it gets a value.
        let logged = |row: &RowBuf, is_new: bool| {
            only(row.as_row(), |column| match columns[column].data_type.is_lob() {
                true => is_new && set.contains(&column),
                false => !is_partial || column == 0 || set.contains(&column),
            })
        };
        let change = RowChange {
            table: Arc::clone(&self.tables[*table].definition),
            op,
            scn: self.redo.scn(),
            row_id: *row_id,
            before: previous.as_ref().map(|row| logged(row, false)),
            after: row.as_ref().map(|row| logged(row, true)),
        };
        let record = Record::Change { object: FIRST_OBJECT + *table, change: &change, set: &set };
        self.redo.write(session.xid, record, rows)?;
        session.done.push(Done { change, set, locked, previous });
        Ok(())
    }

    /// A row to change: now and then one that the session has changed already.
    fn lock_a_row(&mut self, table: usize, session: &mut Session) -> Option<usize> {
        let unlocked = &mut self.unlocked[table];
        if !session.locked.is_empty() && (unlocked.is_empty() || self.random.u8(..5) == 0) {
            let own = self.random.usize(..session.locked.len());
            if session.locked[own].row.is_some() {
                return Some(own);
            }
        }
        let index = match self.options.shape {
            Shape::Production => unlocked.len().checked_sub(1 + skewed(unlocked.len(), &mut self.random)),
            _ => self.random.choice(0..unlocked.len()),
        };
        let (row_id, row) = unlocked.swap_remove(index?);
        session.locked.push(Locked { table, row_id, row: Some(row) });
        Some(session.locked.len() - 1)
    }

    fn columns_to_set(&mut self, table: usize, op: Op) -> Vec<usize> {
        let width = self.tables[table].definition.columns.len();
        if op != Op::Update {
            return (0..width).collect();
        }
        let mut set = vec![self.random.usize(1..width), self.random.usize(1..width)];
        set.extend((self.options.key_changes && self.random.u8(..10) == 0).then_some(0));
        // An update that changes only a LOB would join the row's insert, if that is of the same transaction.
        // So it sets the timestamp after the LOB too.
        let is_lob = |column: &usize| self.tables[table].definition.columns[*column].data_type.is_lob();
        set.extend(set.iter().copied().find(is_lob).map(|lob| lob + 1));
        set.sort_unstable();
        set.dedup();
        set
    }

    fn new_row(&mut self, table: usize, old: Row<'_>, set: &[usize]) -> RowBuf {
        self.keys[table] += u64::from(set.contains(&0));
        let (mut row, mut old) = (RowBuf::default(), old.cells());
        for column in 0..self.tables[table].definition.columns.len() {
            match old.next().filter(|_| !set.contains(&column)) {
                Some(kept) => row.push_cell(kept),
                None => self.tables[table].push_value(column, self.keys[table], &mut self.random, &mut row),
            }
        }
        row
    }

    fn undo_to(&mut self, savepoint: usize, session: &mut Session, rows: &mut dyn Write) -> io::Result<()> {
        for Done { change, set, locked, previous } in session.done.drain(savepoint..).rev() {
            let locked = &mut session.locked[locked];
            locked.row = previous;
            let record = Record::Undo { object: FIRST_OBJECT + locked.table, change: &change, set: &set };
            self.redo.write(session.xid, record, rows)?;
        }
        Ok(())
    }

    fn commit(&mut self, session: &mut Session, rows: &mut dyn Write) -> io::Result<Committed> {
        let transaction = Transaction {
            xid: session.xid.into(),
            thread: Thread(1),
            commit_scn: self.redo.scn(),
            address: Some(self.redo.address()),
            user: USER.to_owned(),
            commit_time: self.redo.time(),
            ..Transaction::default()
        };
        self.redo.write(session.xid, Record::Commit, rows)?;
        let changes = session.done.drain(..).map(|done| done.change).collect();
        Ok(Committed { transaction, changes, exported_bytes: self.redo.bytes })
    }
}

/// A number below `count`. Nearly half are in its first tenth.
fn skewed(count: usize, random: &mut Rng) -> usize {
    (count as f64 * random.f64().powi(3)) as usize
}

fn only(row: Row<'_>, is_logged: impl Fn(usize) -> bool) -> RowBuf {
    let mut logged = RowBuf::default();
    for (column, cell) in row.cells().enumerate() {
        logged.push_cell(if is_logged(column) { cell } else { Cell::ABSENT });
    }
    logged
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_seed_fixes_every_byte() {
        assert_eq!(Workload::shop(7).export(200).rows, Workload::shop(7).export(200).rows);
        assert_ne!(Workload::shop(7).export(200).rows, Workload::shop(8).export(200).rows);
    }

    #[test]
    fn the_committed_changes_replay_to_the_tables() {
        let mut workload = Workload::new(Options { seed: 1, key_changes: true, ..Options::default() });
        let export = workload.export(3000);
        let changes: Vec<_> = export.committed.iter().flat_map(|commit| &commit.changes).collect();
        assert_eq!(changes.len(), 3000);
        let key = |table: &TableDef, row: Row<'_>| (table.name.clone(), row.get(0).to_string());
        let mut replayed = BTreeMap::new();
        for change in changes {
            if let Some(before) = change.before.as_ref().map(RowBuf::as_row) {
                assert_eq!(replayed.remove(&key(&change.table, before)), Some(before));
            }
            if let Some(after) = change.after.as_ref().map(RowBuf::as_row) {
                assert_eq!(replayed.insert(key(&change.table, after), after), None);
            }
        }
        let rows = workload.tables().flat_map(|table| workload.rows(table).map(|row| (key(table, row), row)));
        assert_eq!(replayed, rows.collect());
        for sign in [r#""ROLLBACK":1"#, r#""OPERATION":"ROLLBACK""#, r#""CSF":1"#, "IS NULL"] {
            assert!(export.rows.contains(sign), "{sign}");
        }
    }

    #[test]
    fn production_has_wide_tables_lobs_and_skew() {
        let mut workload = Workload::new(Options { shape: Shape::Production, ..Options::default() });
        let count = |is_such: fn(&TableDef) -> bool| workload.tables().filter(|table| is_such(table)).count();
        assert_eq!(count(|_| true), 200);
        assert_eq!(count(|table| table.columns.len() == 200), 10);
        assert_eq!(count(|table| table.columns.iter().any(|column| column.data_type.is_lob())), 10);
        let export = workload.export(3000);
        let changes = export.committed.iter().flat_map(|commit| &commit.changes);
        let of_first_tenth =
            changes.filter(|change| change.table.name.name[1..].parse::<u32>().unwrap() < 20);
        assert!((1200..1800).contains(&of_first_tenth.count()));
        assert!(export.rows.contains("EMPTY_CLOB()") && export.rows.contains(r#""CSF":1"#));
    }

    #[test]
    fn the_benchmark_has_its_stated_shape() {
        let shape = Shape::Bench { transaction_rows: 1 };
        let (mut workload, mut committed) =
            (Workload::new(Options { shape, ..Options::default() }), Vec::new());
        for rows in [1, 10, 500] {
            workload.set_transaction_rows(rows);
            let phase = workload.export(2000).committed;
            assert!(phase.iter().all(|commit| commit.changes.len() == rows as usize));
            committed.extend(phase);
        }
        let changes = || committed.iter().flat_map(|commit| &commit.changes);
        for (op, percent) in [(Op::Insert, 30), (Op::Update, 60), (Op::Delete, 10)] {
            assert!((changes().filter(|change| change.op == op).count() / 60).abs_diff(percent) <= 2, "{op}");
        }
        let sizes: Vec<_> =
            changes().filter_map(|change| Some(change.after.as_ref()?.as_row().as_bytes().len())).collect();
        assert!((185..215).contains(&(sizes.iter().sum::<usize>() / sizes.len())));
    }
}

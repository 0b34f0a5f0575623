//! Applies a trail to empty tables, as strictly as a database would.

use std::path::Path;

use trail::model::{Op, Row, Scn, TableDef, TransactionKind, UtcTime, Value};
use trail::{Event, Reader, Start, TrailPath, disk};

pub use super::simulated::tables::{Contents, Values};

#[derive(Default)]
pub struct Replay {
    pub tables: Contents,
    /// Each record, as `insert ITEMS 7`.
    pub records: Vec<String>,
    /// Of the transactions that have changes.
    pub commits: Vec<(Scn, UtcTime)>,
    pub heartbeats: Vec<Scn>,
    pub containers: Vec<String>,
}

impl Replay {
    pub fn of(prefix: &Path) -> Self {
        let trail = if prefix.is_file() {
            TrailPath::Single(prefix.to_owned())
        } else {
            TrailPath::Series(prefix.to_owned())
        };
        let (mut replay, mut reader, mut last_commit) =
            (Self::default(), Reader::new(disk::os(), trail, None, Start::First), Scn(0));
        loop {
            match reader.read().unwrap() {
                Event::Begin { transaction, .. } => {
                    if transaction.kind != TransactionKind::Snapshot {
                        assert!(transaction.commit_scn >= last_commit, "{transaction} is out of order");
                        last_commit = transaction.commit_scn;
                    }
                    replay
                        .heartbeats
                        .extend((transaction.kind == TransactionKind::Heartbeat).then_some(last_commit));
                    if transaction.kind != TransactionKind::Heartbeat {
                        replay.commits.push((transaction.commit_scn, transaction.commit_time));
                    }
                    replay.containers.push(transaction.container.clone());
                }
                Event::Change(entry) => replay.apply(entry.table, &entry.change),
                Event::Commit { .. } => {}
                Event::Wait(_) => break,
            }
        }
        replay.tables.retain(|_, rows| !rows.is_empty());
        replay
    }

    pub fn count(&self, start: &str) -> usize {
        self.records.iter().filter(|record| record.starts_with(start)).count()
    }

    fn apply(&mut self, def: &TableDef, change: &trail::model::Change<'_>) {
        let name = &def.name.name;
        let id = change.before.or(change.after).map(|row| row.get(0).to_string().parse::<u32>().unwrap());
        let record = format!("{} {name} {}", change.op, id.map(|id| id.to_string()).unwrap_or_default());
        let rows = self.tables.entry(name.clone()).or_default();
        let mut row = id.and_then(|id| rows.remove(&id));
        assert_eq!(row.is_some(), matches!(change.op, Op::Update | Op::Delete), "{record} meets {row:?}");
        for (column, old) in change.before.into_iter().flat_map(|before| logged(def, before)) {
            assert_eq!(row.as_ref().unwrap().get(column), old.as_ref(), "{record}: the old {column}");
        }
        if let Some(after) = change.after {
            let row = row.get_or_insert_default();
            for (column, new) in logged(def, after) {
                _ = match new {
                    Some(new) => row.insert(column.clone(), new),
                    None => row.remove(column),
                };
            }
            rows.insert(id.unwrap(), std::mem::take(row));
        }
        match change.statement.unwrap_or("").replace("RT.", "").split(' ').collect::<Vec<_>>()[..] {
            _ if change.op == Op::Truncate => rows.clear(),
            ["drop", "table", ..] => rows.clear(),
            [.., "drop", "column", column] => rows.values_mut().for_each(|row| _ = row.remove(column)),
            [.., "rename", "column", from, "to", to] => {
                rows.values_mut()
                    .for_each(|row| _ = row.remove(from).map(|value| row.insert(to.to_owned(), value)));
            }
            [_, _, from, "rename", "to", to] => {
                let rows = self.tables.remove(from).unwrap_or_default();
                self.tables.entry(to.to_owned()).or_default().extend(rows);
            }
            _ => {}
        }
        self.records.push(record.trim_end().to_owned());
    }
}

fn logged<'a>(def: &'a TableDef, row: Row<'a>) -> impl Iterator<Item = (&'a String, Option<String>)> {
    let cells = def.columns.iter().zip(row.values()).filter(|(_, value)| *value != Value::Absent);
    cells.map(|(column, value)| (&column.name, (value != Value::Null).then(|| value.to_string())))
}

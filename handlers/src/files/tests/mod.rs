//! The rolling writer on a simulated disk.

mod faults;
#[cfg(all(feature = "parquet", feature = "s3"))]
mod power_loss;
mod rolling;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use params::Properties;
use tempfile::TempDir;
use testkit::{SimDisk, TestChange};
use trail::model::{Scn, TableDef};
use trail::{Position, Rba, Result, Seqno, TrailId};

use super::{LocalStore, Store, file_handler};
use crate::{Epoch, Handler, Host, Occasion, Operation, Recovered, StoredPosition, TableId, Written};

/// Records that are only the columns, with commas between them.
const PLAIN: &str = "format.release=21c format.fieldDelimiter=,";

/// The point before transaction `number`.
fn point(number: usize) -> StoredPosition {
    StoredPosition::new(TrailId([7; 16]), Epoch(1), Position { seqno: Seqno(0), rba: Rba(number as u64) })
}

struct Site {
    disk: SimDisk,
    home: TempDir,
    /// The handler's, parted by blanks.
    properties: String,
}

impl Site {
    fn new(seed: u64, properties: &str) -> Self {
        Self { disk: SimDisk::new(seed), home: TempDir::new().unwrap(), properties: properties.to_owned() }
    }

    fn local_store(&self) -> LocalStore {
        LocalStore { disk: self.disk.shared(), home: self.home.path().into() }
    }

    fn build(&self, store: Box<dyn Store>) -> Result<Box<dyn Handler>> {
        let text: String = self.properties.split(' ').map(|line| format!("gg.handler.h.{line}\n")).collect();
        let properties = Properties::parse(Path::new("h.props"), &text);
        let host = Host { group: Some("REP".into()), home: self.home.path().into(), ..Host::default() };
        file_handler(&properties, "h", &host, self.disk.shared(), store)
    }

    fn start_with(&self, store: Box<dyn Store>) -> Result<Run> {
        let mut handler = self.build(store)?;
        let next = match handler.recover()? {
            Recovered::At(kept) => kept.next().rba.0 as usize,
            _ => 0,
        };
        handler.resume(&point(next))?;
        Ok(Run { handler, next, tables: Vec::new() })
    }

    fn start(&self) -> Run {
        self.start_with(Box::new(self.local_store())).unwrap()
    }

    /// By their paths from the home.
    fn all_files(&self) -> BTreeMap<String, Vec<u8>> {
        let relative =
            |path: &Path| path.strip_prefix(self.home.path()).unwrap_or(path).display().to_string();
        self.disk.files().into_iter().map(|(path, bytes)| (relative(&path), bytes)).collect()
    }

    /// What a reader sees.
    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let mut files = self.all_files();
        files.retain(|path, _| !path.starts_with("dirchk") && !path.contains("/."));
        files
    }

    /// `path: line line` for each file.
    fn listing(&self) -> Vec<String> {
        let lines = |bytes| String::from_utf8(bytes).unwrap().trim_end().replace('\n', " ");
        self.files().into_iter().map(|(path, bytes)| format!("{path}: {}", lines(bytes))).collect()
    }
}

struct Run {
    handler: Box<dyn Handler>,
    /// The number of the next transaction.
    next: usize,
    tables: Vec<Arc<TableDef>>,
}

impl Run {
    /// Gives what became of the last change.
    fn transaction(&mut self, changes: &[TestChange]) -> Result<Written> {
        let (transaction, mut written) = (&testkit::transaction(self.next as u32), Written::Passed);
        self.handler.begin(transaction)?;
        for (index, change) in changes.iter().enumerate() {
            if !self.tables.contains(&change.table) {
                self.handler.define(TableId(self.tables.len()), &change.table)?;
                self.tables.push(change.table.clone());
            }
            written = self.handler.write(&Operation {
                transaction,
                table_id: TableId(self.tables.iter().position(|table| *table == change.table).unwrap()),
                table: &change.table,
                change: &change.at(Scn(1)),
                source_op: change.at(Scn(1)).op,
                position: point(self.next).next(),
                index: index as u64,
                is_last: index + 1 == changes.len(),
            })?;
        }
        self.next += 1;
        self.handler.end(transaction).map(|()| written)
    }

    #[track_caller]
    fn send(&mut self, changes: &[TestChange]) {
        assert!(matches!(self.transaction(changes), Ok(Written::Taken)));
    }

    /// Gives the number of transactions that are durable.
    fn commit(&mut self, occasion: Occasion) -> Result<usize> {
        Ok(self.handler.commit(&point(self.next), occasion)?.next().rba.0 as usize)
    }
}

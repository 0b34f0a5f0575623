//! Binary redo logs as the source: two real ones, and those of our own writer.

mod arrival;
mod losses;
mod real;
mod rows;
mod schema;
mod workloads;

use std::path::PathBuf;
use std::sync::Arc;

use redo_writer::{Database, Options, Style};
use serde_json::Value as Json;
use testkit::{Output, Sandbox, TestChange, table};
use trail::model::{RowId, Scn, TableDef};
use workload::RowChange;
use workload::Xid;

const MINE: &str = "extract mine dirlog --tables dictionary.json --trail dirdat/or";

fn xid(slot: u16) -> Xid {
    Xid { usn: 3, slot, sequence: 700 }
}

/// A home whose `dirlog` a database archives to. The database has one table.
struct Site {
    home: Sandbox,
    database: Database,
    table: Arc<TableDef>,
    object: u32,
}

impl Site {
    fn new() -> Self {
        Self::with("APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))", Options::default())
    }

    fn with(definition: &str, options: Options) -> Self {
        let (home, table) = (Sandbox::default(), table(definition));
        let mut database = Database::new(&home.path("dirlog"), options);
        let object = database.add_table(&table);
        home.write("dictionary.json", database.dictionary().to_string());
        Self { home, database, table, object }
    }

    fn edit_dictionary(&self, edit: impl FnOnce(&mut Json)) {
        let mut dictionary = serde_json::from_str(&self.home.read("dictionary.json")).unwrap();
        edit(&mut dictionary);
        self.home.write("dictionary.json", dictionary.to_string());
    }

    /// Logs a change of the row in `slot`. An update sets the columns that differ.
    fn log(&mut self, transaction: u16, slot: u8, change: &TestChange, style: Style) {
        self.log_in((self.object, self.object), transaction, slot, change, style);
    }

    fn log_in(
        &mut self,
        (object, segment): (u32, u32),
        transaction: u16,
        slot: u8,
        change: &TestChange,
        style: Style,
    ) {
        let change = row_change(segment, slot, change);
        let [before, after] = [&change.before, &change.after].map(|row| row.clone().unwrap_or_default());
        let set: Vec<_> = (0..change.table.columns.len())
            .filter(|at| before.as_row().get(*at) != after.as_row().get(*at))
            .collect();
        self.database.change(xid(transaction), object, &change, &set, style);
    }

    /// Inserts a row, in a transaction that stays open.
    fn insert(&mut self, transaction: u16, row: &str) {
        self.log(transaction, 0, &testkit::insert(&self.table, row), Style::default());
    }

    fn commit(&mut self, transaction: u16) -> Scn {
        self.database.commit(xid(transaction))
    }

    fn commit_row(&mut self, row: &str) -> Scn {
        self.insert(40, row);
        self.commit(40)
    }

    fn commit_ddl(&mut self, object: u32, text: &str) -> Scn {
        self.database.ddl(xid(41), "APP", object, text);
        self.commit(41)
    }

    fn switch(&mut self) -> Vec<PathBuf> {
        self.database.switch().unwrap()
    }

    /// Archives the current log and mines all.
    fn mine(&mut self) -> Output {
        self.switch();
        self.home.run(MINE)
    }

    /// Each change of the trail as its operation and images, such as `update 1|a>1|b`.
    fn changes(&self) -> Vec<String> {
        let cell = |value: &Json| {
            value.as_str().map_or_else(|| value.to_string().replace("null", "NULL"), str::to_owned)
        };
        let image = |image: &Json| Some(image.as_object()?.values().map(cell).collect::<Vec<_>>().join("|"));
        let change = |change: &Json| {
            let images: Vec<_> =
                [&change["before"], &change["after"]].into_iter().filter_map(image).collect();
            format!("{} {}", change["op"].as_str().unwrap(), images.join(">")).trim_end().to_owned()
        };
        self.home.dump("dirdat/or").iter().map(change).collect()
    }
}

fn row_change(segment: u32, slot: u8, change: &TestChange) -> RowChange {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let digits = |value: u32, count: u32| -> String {
        (0..count).rev().map(|place| char::from(DIGITS[(value >> (6 * place)) as usize % 64])).collect()
    };
    let row_id = RowId::parse(&format!("{}AAHAAAACA{}", digits(segment, 6), digits(slot.into(), 3))).unwrap();
    let TestChange { table, op, before, after, .. } = change.clone();
    RowChange { table, op, scn: Scn(0), row_id, before, after }
}

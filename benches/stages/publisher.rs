//! A PostgreSQL database that has run the workload as SQL, and whose log can be read again and again.

use std::fs::File;
use std::io::{BufWriter, Write};

use trail::model::{Change, Op, Row, TableDef};
use trail::{Event, Reader, Start, disk};

use crate::home::output_of;
use crate::inputs::trail_in;
use crate::postgres::{Postgres, copy_text};
use crate::{Bench, Result};

pub const PUBLICATION: &str = "everything";

/// The changes of `items` lie between two inserts into `marks`.
pub struct Publisher<'a> {
    pub database: Postgres<'a>,
    /// The statement that made `items`.
    pub table: String,
    pub digest: String,
}

impl<'a> Publisher<'a> {
    /// Runs `changes.sql`.
    pub fn fill(postgres: &Postgres<'a>, columns: &str) -> Result<Self> {
        let table = format!("CREATE TABLE items ({columns}, PRIMARY KEY (id))");
        postgres.ask("CREATE DATABASE publisher")?;
        let database = postgres.database("publisher");
        database.ask(&format!(
            "{table}; CREATE TABLE marks (id serial PRIMARY KEY); CREATE PUBLICATION {PUBLICATION} FOR TABLE items, marks"
        ))?;
        database.ask("SELECT pg_create_logical_replication_slot('base', 'pgoutput')")?;
        output_of(database.psql(r"\i changes.sql").args(["--quiet", "--set", "ON_ERROR_STOP=1"]))?;
        // Else it would begin in the middle of a run.
        database.ask("VACUUM ANALYZE")?;
        Ok(Self { digest: database.digest("items")?, database, table })
    }

    /// Makes a slot that stands before the first mark.
    pub fn copy_slot(&self, name: &str) -> Result {
        self.database.ask(&format!("SELECT pg_copy_logical_replication_slot('base', '{name}')")).map(drop)
    }
}

/// Writes the trail as `changes.sql`, and a row with a key of its own for each change into `changes.tsv`.
pub fn write_statements_and_rows(bench: &Bench) -> Result {
    let home = &bench.home;
    let mut trail = Reader::new(disk::os(), trail_in(home, "dirdat"), None, Start::First);
    let create = |name| File::create(home.path(name)).map(BufWriter::new);
    let (mut sql, mut rows, mut ids) = (create("changes.sql")?, create("changes.tsv")?, 1..);
    writeln!(sql, "SET synchronous_commit = off; INSERT INTO marks DEFAULT VALUES;")?;
    loop {
        match trail.read()? {
            Event::Begin { .. } => writeln!(sql, r"BEGIN \;")?,
            Event::Commit(_) => writeln!(sql, "COMMIT;")?,
            Event::Change(entry) => {
                writeln!(sql, r"{} \;", statement(entry.table, &entry.change))?;
                let image = entry.change.after.or(entry.change.before).unwrap_or_default();
                let values: Vec<_> = image.cells().skip(1).map(|cell| copy_text(cell.value())).collect();
                writeln!(rows, "{}\t{}", ids.next().unwrap_or(0), values.join("\t"))?;
            }
            Event::Wait(_) => break,
        }
    }
    writeln!(sql, "SET synchronous_commit = on; INSERT INTO marks DEFAULT VALUES;")?;
    [sql, rows].into_iter().try_for_each(|file| Ok(file.into_inner()?.sync_all()?))
}

/// The workload's key is its first column, and never changes.
fn statement(table: &TableDef, change: &Change<'_>) -> String {
    let literals = |image: Option<Row<'_>>| -> Vec<_> {
        image.unwrap_or_default().cells().map(|cell| format!("$${}$$", copy_text(cell.value()))).collect()
    };
    let (old, new) = (literals(change.before), literals(change.after));
    match change.op {
        Op::Update => {
            let changed = (1..new.len()).filter(|index| old[*index] != new[*index]).chain([0]);
            let assignments: Vec<_> =
                changed.map(|index| format!("{} = {}", table.columns[index].name, new[index])).collect();
            format!("UPDATE items SET {} WHERE id = {}", assignments.join(", "), old[0])
        }
        Op::Delete => format!("DELETE FROM items WHERE id = {}", old[0]),
        _ => format!("INSERT INTO items VALUES ({})", new.join(", ")),
    }
}

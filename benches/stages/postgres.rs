//! Snapshot rows into a PostgreSQL mirror, beside `psql`'s `\copy`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::rc::Rc;

use trail::model::{Change, Op, Row, Scn, Transaction, TransactionKind, Value};
use trail::{Event, Reader, Start, disk};

use crate::home::{Home, Server, output_of};
use crate::inputs::{open_trail, trail_in};
use crate::measure::{self, in_turn};
use crate::results::{Comparison, Target};
use crate::{Bench, Result};

/// The rows of one transaction of a snapshot.
const BATCH_ROWS: usize = 10_000;

/// A database of a server that runs for as long as one of them is in use.
pub struct Postgres<'a> {
    home: &'a Home,
    server: Rc<Server>,
    database: &'static str,
}

impl<'a> Postgres<'a> {
    pub fn start(home: &'a Home) -> Result<Self> {
        Ok(Self { home, server: Rc::new(Server::start("postgres")?), database: "postgres" })
    }

    pub fn database(&self, database: &'static str) -> Self {
        Self { home: self.home, server: self.server.clone(), database }
    }

    pub fn url(&self) -> String {
        let server = self.server.get("POSTGRES_URL").trim_end_matches("postgres");
        format!("{server}{}?sslmode=disable", self.database)
    }

    pub fn psql(&self, sql: &str) -> Command {
        let mut psql = self.home.tool(self.server.get("PSQL"));
        psql.args(["--no-psqlrc", "--tuples-only", "--no-align", "--dbname", &self.url(), "--command", sql]);
        psql
    }

    pub fn ask(&self, sql: &str) -> Result<String> {
        output_of(&mut self.psql(sql))
    }

    /// The number of rows, a bar, and a sum of their hashes.
    pub fn digest(&self, table: &str) -> Result<String> {
        self.ask(&format!("SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {table} t"))
    }
}

pub fn snapshot(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, rows) = (&bench.home, write_snapshot(bench)?);
    let postgres = Postgres::start(home)?;
    let ours = |run| {
        home.add_replicat(
            &format!("load{run}"),
            "snapshot",
            &["type=mirror", &format!("url={}", postgres.url())],
        )?;
        postgres.ask("CHECKPOINT")?;
        measure::replicat(home, &format!("load{run}"))
    };
    let theirs = |run| {
        postgres.ask(&format!("CREATE TABLE copied (LIKE load{run}.items INCLUDING ALL); CHECKPOINT"))?;
        let sample = measure::program(home, &postgres.psql(r"\copy copied from snapshot.tsv"))?;
        let (mirrored, copied) = (postgres.digest(&format!("load{run}.items"))?, postgres.digest("copied")?);
        if mirrored != copied || !copied.starts_with(&format!("{rows}|")) {
            return Err(format!("of {rows} rows the mirror has {mirrored}, and the copy {copied}").into());
        }
        postgres.ask(&format!("DROP TABLE copied, load{run}.items")).map(|_| sample)
    };
    let names = [
        &format!("replicat to a PostgreSQL mirror, {}k snapshot rows", rows / 1000),
        r"psql \copy of the same rows",
    ];
    Ok(vec![Comparison::new("s", Target::AtMost(1.5), names, in_turn(bench.runs, ours, theirs)?)])
}

/// Writes each row that the workload inserts into the trail `snapshot/or` and into `snapshot.tsv`, and counts them.
fn write_snapshot(bench: &Bench) -> Result<usize> {
    let home = &bench.home;
    let mut source = Reader::new(disk::os(), trail_in(home, "dirdat"), None, Start::First);
    let (mut trail, mut text) =
        (open_trail(home, "snapshot")?, BufWriter::new(File::create(home.path("snapshot.tsv"))?));
    let batch = Transaction { kind: TransactionKind::Snapshot, commit_scn: Scn(1), ..Transaction::default() };
    let mut rows = 0;
    trail.begin(&batch)?;
    loop {
        let entry = match source.read()? {
            Event::Change(entry) if entry.change.op == Op::Insert => entry,
            Event::Wait(_) => break,
            _ => continue,
        };
        trail.change(entry.table, &Change { after: entry.change.after, ..Change::new(Op::Read, Scn(1)) })?;
        let values: Vec<_> =
            entry.change.after.into_iter().flat_map(Row::cells).map(|cell| copy_text(cell.value())).collect();
        writeln!(text, "{}", values.join("\t"))?;
        rows += 1;
        if rows % BATCH_ROWS == 0 {
            trail.commit()?;
            trail.begin(&batch)?;
        }
    }
    trail.commit()?;
    trail.close()?;
    text.into_inner()?.sync_all()?;
    Ok(rows)
}

/// No value of the workload needs an escape.
pub fn copy_text(value: Value<'_>) -> String {
    match value {
        Value::Date(_) | Value::Timestamp(_) => value.to_string().replace('T', " "),
        _ => value.to_string(),
    }
}

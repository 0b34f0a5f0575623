//! `SQL_REDO` parsing on one thread, beside Debezium's parser.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader, Read};

use oracle_source::sql_redo::{Literal, Parser, Side, Visitor, is_same_name};
use trail::model::{Op, SparseRow, TableDef, Value};

use crate::java::Peer;
use crate::measure::{self, in_turn};
use crate::results::{Comparison, Target};
use crate::{Bench, Result};

pub const DEBEZIUM: &str = "Debezium's LogMinerDmlParser";
/// So that our round lasts long enough to be timed.
const OUR_PASSES: usize = 5;

pub fn parse(bench: &Bench) -> Result<Vec<Comparison>> {
    // In one buffer, as the rows of an export are, and as the peer's collector leaves its own.
    let (text, mut peer) = (statements(bench)?.join("\n"), debezium(bench)?);
    let statements: Vec<_> = text.lines().collect();
    let (mut parser, mut images) = (Parser::default(), Images::new(&bench.inputs.table));
    let mut check = 0;
    for statement in &statements {
        let op = images.parse(&mut parser, statement)?;
        check += images.sum_of_texts(op);
    }
    if check != sum_of_texts(bench) {
        return Err("the parser's values are not the workload's".into());
    }
    let ours = |_| {
        let sample = measure::work(|| {
            for statement in std::iter::repeat_n(&statements, OUR_PASSES).flatten() {
                images.parse(&mut parser, statement)?;
                black_box(&mut images);
            }
            Ok(())
        });
        Ok(sample?.rate_of(OUR_PASSES * statements.len()))
    };
    let samples = in_turn(bench.runs, ours, |_| Ok(peer.round()?.rate_of(statements.len())))?;
    let names = ["SQL_REDO parsing, one thread", DEBEZIUM];
    Ok(vec![Comparison::new("statements/s", Target::AtLeast(15.0), names, samples)])
}

/// Each of its rounds parses the sample's statements once.
pub fn debezium(bench: &Bench) -> Result<Peer> {
    bench.home.write("statements.sql", statements(bench)?.join("\n"))?;
    let columns = bench.inputs.table.columns.iter().map(|column| column.name.as_str());
    let arguments: Vec<_> = std::iter::once("statements.sql").chain(columns).collect();
    Peer::start(&bench.home, "ParseDml", &arguments, sum_of_texts(bench))
}

fn statements(bench: &Bench) -> Result<Vec<String>> {
    let sample = File::open(bench.home.path("rows.jsonl"))?.take(bench.inputs.sample_bytes);
    let mut statements = Vec::new();
    for line in BufReader::new(sample).lines() {
        let row: serde_json::Value = serde_json::from_str(&line?)?;
        statements
            .extend(row["SQL_REDO"].as_str().filter(|_| row["TABLE_NAME"].is_string()).map(str::to_owned));
    }
    Ok(statements)
}

/// Of the checksums of all numbers and texts in the sample's images.
fn sum_of_texts(bench: &Bench) -> u64 {
    let changes = bench.inputs.sample.iter().flat_map(|committed| &committed.changes);
    let rows = changes.flat_map(|change| change.before.iter().chain(&change.after));
    rows.flat_map(|row| row.as_row().cells()).map(|cell| checksum(cell.value())).sum()
}

fn checksum(value: Value<'_>) -> u64 {
    let text = match value {
        Value::Text(text) => text,
        // Oracle writes no zero before the point.
        Value::Number(number) if number.as_str().starts_with("0.") => &number.as_str()[1..],
        Value::Number(number) => number.as_str(),
        _ => "",
    };
    crc32fast::hash(text.as_bytes()).into()
}

/// Does with a statement what Debezium's parser does: finds each column by its name, and keeps a copy of its value.
struct Images<'a> {
    table: &'a TableDef,
    /// Columns mostly come in the table's order.
    next: usize,
    before: SparseRow,
    after: SparseRow,
}

impl<'a> Images<'a> {
    fn new(table: &'a TableDef) -> Self {
        Self { table, next: 0, before: SparseRow::default(), after: SparseRow::default() }
    }

    fn parse(&mut self, parser: &mut Parser, statement: &str) -> Result<Op> {
        self.next = 0;
        self.before.clear();
        self.after.clear();
        Ok(parser.parse(statement, self)?.op)
    }

    fn sum_of_texts(&self, op: Op) -> u64 {
        let both = |column| {
            let (old, new) = (self.before.cell(column), self.after.cell(column));
            let new = if op == Op::Update && new.is_absent() { old } else { new };
            checksum(old.value()) + checksum(new.value())
        };
        (0..self.table.columns.len()).map(both).sum()
    }
}

impl Visitor for Images<'_> {
    #[inline(always)]
    fn column(&mut self, name: &str) -> trail::Result<usize> {
        let columns = &self.table.columns;
        let index = match columns.get(self.next) {
            Some(next) if is_same_name(&next.name, name) => Some(self.next),
            _ => columns.iter().position(|column| column.name == name),
        };
        let index = index.ok_or_else(|| trail::Error::data(format!("there is no column {name}")))?;
        self.next = index + 1;
        Ok(index)
    }

    #[inline(always)]
    fn value(&mut self, side: Side, column: usize, literal: Literal<'_>) -> trail::Result<()> {
        let Literal::Plain(value) = literal else {
            return Err(trail::Error::data("the workload has no LOB"));
        };
        match side {
            Side::Before => self.before.set(column, value),
            Side::After => self.after.set(column, value),
        }
        Ok(())
    }
}

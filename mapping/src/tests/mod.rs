//! Tests of statements as their users write them.

mod expressions;
mod mapping;
mod masking;
mod moves;
mod protection;
mod switches;

use std::path::Path;
use std::sync::Arc;

use params::{Params, Program, Selection, Verdict};
use testkit::{TestChange, ddl, delete, insert, read, table, truncate, update};
use trail::model::{Change, Op, Row, Scn, TableDef};
use trail::{Position, Rba, Record, Seqno};

use crate::{Mapper, Planning};

const NO_HOME: &str = "/no-home";

fn parse(program: Program, text: &str) -> Params {
    Params::parse(Path::new(NO_HOME), Path::new("t.prm"), text, program).unwrap()
}

#[track_caller]
fn load(program: Program, text: &str) -> Params {
    let params = parse(program, text);
    params.findings.check().unwrap_or_else(|error| panic!("{error}"));
    params
}

/// What the file refuses, as it is printed.
#[track_caller]
fn refusal(program: Program, text: &str) -> String {
    parse(program, text).findings.check().expect_err("the file is accepted").message().to_owned()
}

/// The selection of an extract with these lines below its trail.
#[track_caller]
fn extract(lines: &str) -> Selection {
    load(Program::Extract, &format!("EXTTRAIL aa\n{lines}")).extract.outputs.remove(0).selection
}

#[track_caller]
fn replicat(lines: &str) -> Selection {
    load(Program::Replicat, &format!("TARGETDB LIBFILE libggjava.so\n{lines}")).replicat.selection
}

/// What comes out, such as `update APP.T 1|a > 1|b [NAME=value]`, and what is discarded.
fn try_map(selection: &Selection, changes: &[TestChange]) -> trail::Result<Vec<String>> {
    let (mut mapper, mut lines) = (Mapper::new(selection.clone(), "GROUP1"), Vec::new());
    let transaction = testkit::transaction(1);
    for given in changes {
        let change = given.at(Scn(1005));
        let position = Some(Position { seqno: Seqno(41), rba: Rba(520) });
        let record = Record { transaction: &transaction, table: &given.table, change: &change, position };
        let mapped = mapper.map(record, |table, change| {
            lines.push(describe(table, change));
            Ok(())
        })?;
        lines.extend(mapped.discarded.iter().map(|discarded| format!("discarded: {}", discarded.cause)));
    }
    Ok(lines)
}

fn describe(table: &TableDef, change: &Change<'_>) -> String {
    let image = |row: Row<'_>| {
        row.values().take(table.columns.len()).map(|value| value.to_string()).collect::<Vec<_>>().join("|")
    };
    let images: Vec<_> = [change.before, change.after].into_iter().flatten().map(image).collect();
    let tokens: String = change.tokens.iter().map(|(name, value)| format!(" [{name}={value}]")).collect();
    format!("{} {} {}{tokens}", change.op, table.name, images.join(" > ")).trim_end().to_owned()
}

#[track_caller]
fn map(selection: &Selection, changes: &[TestChange]) -> Vec<String> {
    try_map(selection, changes).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn failure(selection: &Selection, change: TestChange) -> String {
    try_map(selection, &[change]).expect_err("the change is mapped").to_string()
}

/// The definition under which a table goes on.
#[track_caller]
fn target(selection: &Selection, table: &Arc<TableDef>) -> Arc<TableDef> {
    let (transaction, change, mut found) = (testkit::transaction(1), Change::new(Op::Ddl, Scn(1)), None);
    let record = Record { transaction: &transaction, table, change: &change, position: None };
    let keep = |target: &Arc<TableDef>, _: &Change<'_>| {
        found = Some(target.clone());
        Ok(())
    };
    assert_eq!(Mapper::new(selection.clone(), "GROUP1").map(record, keep).unwrap().delivered, 1);
    found.unwrap()
}

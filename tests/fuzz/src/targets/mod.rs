//! The table of targets.

#[cfg(feature = "handlers")]
mod delivery;
mod goldengate;
mod mining;
mod parameters;
mod postgres;
mod redo_parts;
mod shipping;
mod sql;
mod trail_files;

use trail::model::{Row, RowBuf, Value};

use crate::Target;

type Seeds = fn() -> Vec<Vec<u8>>;

const fn text(name: &'static str, rounds: usize, seeds: Seeds, run: fn(&[u8]) -> bool) -> Target {
    Target { name, is_text: true, rounds, seeds, run }
}

const fn binary(name: &'static str, rounds: usize, seeds: Seeds, run: fn(&[u8]) -> bool) -> Target {
    Target { name, is_text: false, rounds, seeds, run }
}

pub const TARGETS: &[Target] = &[
    text("parameters", 400, parameters::files, parameters::read),
    text("expressions", 600, parameters::expressions, parameters::evaluate),
    #[cfg(feature = "handlers")]
    text("properties", 200, delivery::property_files, delivery::build_handlers),
    text("sql_redo", 5000, sql::statements, sql::parse_statement),
    text("ddl", 1000, sql::scripts, sql::read_script),
    text("exports", 100, mining::exports, mining::mine_export),
    binary("redo_logs", 60, mining::redo_logs, mining::mine_redo_log),
    binary("redo_records", 2000, redo_parts::records, redo_parts::decode_records),
    binary("redo_values", 3000, redo_parts::values, redo_parts::decode_value),
    text("redo_dictionary", 200, redo_parts::dictionaries, redo_parts::read_dictionary),
    text("postgres_values", 3000, postgres::values, postgres::read_value),
    binary("trail", 200, trail_files::trails, trail_files::read),
    binary("goldengate", 2000, goldengate::trails, goldengate::read),
    binary("receiver", 100, shipping::requests, shipping::receive),
    binary("sender", 40, shipping::replies, shipping::send),
];

/// A value that the trail would store and then refuse to read is a fault of whoever made it.
#[track_caller]
fn assert_storable(value: Value<'_>) {
    assert_readable(RowBuf::from_iter([value]).as_row());
}

#[track_caller]
fn assert_readable(row: Row<'_>) {
    assert!(Row::parse(row.as_bytes()).is_some(), "{row:?} cannot be read back");
}

//! What targets that hold rows say of a change that does not fit them.

use std::fmt::Display;

use trail::model::TableDef;
use trail::{Collision, Error};

use crate::partial_rows::WHOLE_ROWS;

const HINT: &str = "The target differs from the source. Mend that row, or load its table again with `extract reload`, \
    and start again; for a mirror, `replicat compare` lists the differences. HANDLECOLLISIONS or REPERROR (DEFAULT, DISCARD) goes \
    on without mending.";

pub fn missing(key: impl Display) -> Error {
    Error::quoting(key, |key| format!("the row with {key} is missing"))
        .caused_by(Collision::MissingRow)
        .hint(HINT)
}

pub fn duplicate(key: impl Display, cause: Error) -> Error {
    cause
        .at_row(key, |key| format!("the row with {key} is a duplicate"))
        .caused_by(Collision::DuplicateRow)
        .hint(HINT)
}

/// `key` is the property that accepts it.
pub fn partial_insert(table: &TableDef, column: usize, key: &str) -> Error {
    let name = &table.columns[column].name;
    Error::data(format!(
        "this insert lacks the column {name}, which would be NULL or have the target's default"
    ))
    .hint(format!("{WHOLE_ROWS} To accept that, set {key}=null."))
}

pub fn unidentified(table: &TableDef, column: usize, has_key: bool) -> Error {
    let (name, table) = (&table.columns[column].name, &table.name);
    Error::data(format!("the row cannot be found, as the source did not log its column {name}")).hint(match has_key {
        true => format!("Turn on supplemental logging of the key of {table}."),
        false => format!("{table} has no key. Name one with KEYCOLS, or turn on supplemental logging of all its columns."),
    })
}

/// For a change that may mean any of several rows.
pub fn ambiguity(table: &TableDef) -> Error {
    let opaque = table.columns.iter().filter(|column| !column.has_before_value());
    let (table, names) = (&table.name, opaque.map(|column| &*column.name).collect::<Vec<_>>().join(", "));
    Error::data(format!("{table} has no key, and this change may mean any of several rows that differ only in {names}"))
        .hint("Give this group the old values, with FULLROWS (LOBS) in an extract or pump before it. Or name a key with KEYCOLS.")
}

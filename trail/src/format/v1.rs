//! What a trail of format version 1 does not say, and how it is made up for. All else reads as version 2 does.
//!
//! Only Oracle was a source then.

use std::collections::BTreeMap;

use crate::model::{SchemaChange, SourceId, TableDef};

/// The source's kind, database id and incarnation, and whether the XID is one number.
pub(super) const BEGIN_TAIL: (&str, Option<u64>, Option<u64>, bool) = ("oracle", None, None, false);

/// A position named only the database.
pub fn source(database: String) -> SourceId {
    SourceId { kind: BEGIN_TAIL.0.to_owned(), database, ..SourceId::default() }
}

/// DDL was only text. `table` is the definition after it.
pub fn schema_changes(statement: &str, table: &TableDef) -> Vec<SchemaChange> {
    match ddl::parse(statement) {
        Ok(Some(statement)) => statement.schema_changes(table),
        Ok(None) | Err(_) => vec![SchemaChange::Unknown],
    }
}

/// No note named the way in which a trail was captured, but each way kept its position under its own name.
/// Gives that name, and the words for it.
pub fn capture_method(notes: &BTreeMap<String, Vec<u8>>) -> Option<(&'static str, &'static str)> {
    [
        ("exports", "exported rows"),
        ("logminer", "a database"),
        ("redo", "redo logs"),
        ("pump", "another trail"),
    ]
    .into_iter()
    .find(|(name, _)| notes.contains_key(*name))
}

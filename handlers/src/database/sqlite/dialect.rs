//! SQLite's names and types, and those of the scratch database, which is a SQLite file too.

use trail::Result;
use trail::model::{DataType, TableName};

use crate::database::dialect::{Dialect, Retyping};
use crate::database::relation::{Relation, TargetColumn};
use crate::database::storage::Storage;

pub struct SqliteDialect;

impl Dialect for SqliteDialect {
    fn identity(&self, relation: &Relation) -> String {
        relation.sql().to_ascii_lowercase()
    }

    fn column_type(&self, data_type: &DataType) -> String {
        let is_integer =
            matches!(data_type, DataType::Number { precision: Some(..=18), scale: None | Some(0) });
        if is_integer { "INTEGER" } else { self.unbounded_type(data_type) }.to_owned()
    }

    fn unbounded_type(&self, data_type: &DataType) -> &'static str {
        use DataType::*;
        match data_type {
            // With no type, SQLite keeps integers as integers and leaves the digits of text alone.
            Number { .. } | Float { .. } | Unknown => "",
            BinaryFloat | BinaryDouble => "REAL",
            Raw { .. } | Blob | LongRaw => "BLOB",
            Boolean => "INTEGER",
            _ => "TEXT",
        }
    }

    /// The rules of type affinity, in their order.
    fn storage(&self, declared: &str) -> Storage {
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        let approximate =
            |keeps_integers| Storage::Approximate { digits: f64::DIGITS as usize, keeps_integers };
        match declared {
            _ if has(&["int"]) => approximate(true),
            _ if has(&["char", "clob", "text"]) => Storage::Text,
            _ if declared.is_empty() || has(&["blob"]) => Storage::Plain,
            _ => approximate(!has(&["real", "floa", "doub"])),
        }
    }

    /// SQLite changes no type in place, and drops no key. A key's values are still checked one by one.
    fn retyping(&self, column: &TargetColumn, _: &DataType) -> Option<Retyping> {
        (matches!(column.storage, Storage::Approximate { .. }) && !column.is_key).then_some(Retyping::ByCopy)
    }

    fn row_id(&self) -> &'static str {
        "_rowid_"
    }

    fn quote_function(&self) -> &'static str {
        "quote"
    }
}

/// For `replicat compare`: its columns hold the trail's own cells, under names that cannot clash.
pub struct ScratchDialect;

impl Dialect for ScratchDialect {
    fn name(&self, source: &str) -> Result<String> {
        Ok(hex::encode(source))
    }

    fn mirror_relations(&self, _: Option<&str>, table: &TableName) -> Result<Vec<Relation>> {
        Ok(vec![Relation::bare(self.name(&table.to_string())?)])
    }

    fn unbounded_type(&self, _: &DataType) -> &'static str {
        ""
    }

    fn storage(&self, _: &str) -> Storage {
        Storage::Cells
    }

    fn retyping(&self, _: &TargetColumn, _: &DataType) -> Option<Retyping> {
        None
    }

    fn row_id(&self) -> &'static str {
        SqliteDialect.row_id()
    }

    fn quote_function(&self) -> &'static str {
        SqliteDialect.quote_function()
    }

    fn is_scratch(&self) -> bool {
        true
    }
}

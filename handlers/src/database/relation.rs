//! The target's names for tables and columns.

use trail::sql::quoted;

use super::storage::Storage;

/// Where a table lies in the target, or would, as the target spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct TargetColumn {
    pub name: String,
    pub declared: String,
    pub storage: Storage,
    pub is_key: bool,
}

impl Relation {
    pub fn bare(name: impl Into<String>) -> Self {
        Self { schema: None, name: name.into() }
    }

    pub fn sql(&self) -> String {
        self.schema.iter().chain([&self.name]).map(|part| quoted(part)).collect::<Vec<_>>().join(".")
    }
}

//! One table as the catalog has it, and the definition that the trail gets for it.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use serde::Deserialize;
use trail::model::{Column, TableDef, TableName};
use trail::sql::quoted;
use trail::{Error, Result};

use super::{Type, Types, table_name};
use crate::pgoutput::Oid;

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub struct Description {
    pub oid: Oid,
    pub schema: String,
    pub name: String,
    pub is_partitioned: bool,
    /// The numbers of the columns of its replica identity's index, or else of its primary key.
    pub key: Vec<i16>,
    /// The schemas and names of the tables that it inherits from, whose queries show its rows.
    pub ancestors: Vec<(String, String)>,
    pub columns: Vec<Attribute>,
    /// All that its columns are made of.
    pub types: Vec<Type>,
    /// Where its rows lie: its partitions, or itself.
    pub leaves: Vec<Leaf>,
    /// Each that has all its rows and columns, with a number that changes if the table leaves it and comes back.
    pub publications: BTreeMap<String, Oid>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub struct Attribute {
    /// It stays through a renaming, and is never used again.
    pub number: i16,
    pub name: String,
    pub type_oid: Oid,
    pub modifier: i32,
    pub is_nullable: bool,
    /// `s` if it is computed and stored, `v` if it is computed when it is read.
    pub generated: String,
    /// The transaction that last altered it.
    pub version: u32,
    /// A hash. The trigger does not report a grant, which changes the version too.
    pub grants: Option<i32>,
    pub has_default: bool,
    /// `ALTER COLUMN … TYPE` makes its default anew.
    pub default_oid: Option<Oid>,
    /// What it is in the rows that are older than it, as an array of one element. A rewrite of the table ends this.
    pub missing: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub struct Leaf {
    pub oid: Oid,
    pub schema: String,
    pub name: String,
    /// It changes when the rows are rewritten or truncated.
    pub file: Oid,
    /// It changes when a partition is detached and attached again.
    pub attachment: u64,
    /// `false` for an unlogged or a foreign table.
    pub is_logged: bool,
    pub logs_whole_rows: bool,
    /// Without one, its updates and deletes fail while it is published.
    pub has_identity: bool,
}

impl Leaf {
    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.name))
    }
}

impl Description {
    pub fn table_name(&self) -> TableName {
        table_name(&self.schema, &self.name)
    }

    pub fn sql(&self) -> String {
        format!("{}.{}", quoted(&self.schema), quoted(&self.name))
    }

    pub fn column(&self, number: i16) -> Option<&Attribute> {
        self.columns
            .binary_search_by_key(&number, |column| column.number)
            .ok()
            .map(|index| &self.columns[index])
    }

    pub fn leaf(&self, oid: Oid) -> Option<&Leaf> {
        self.leaves.binary_search_by_key(&oid, |leaf| leaf.oid).ok().map(|index| &self.leaves[index])
    }

    /// Whether it can be published with no harm to its application, and then gives all its changes.
    pub fn is_publishable(&self) -> bool {
        self.leaves.iter().all(|leaf| leaf.is_logged && leaf.has_identity)
    }

    /// Whether a leaf that both have lies in another file now.
    pub fn was_rewritten_since(&self, earlier: &Self) -> bool {
        self.leaves.iter().any(|leaf| earlier.leaf(leaf.oid).is_some_and(|old| old.file != leaf.file))
    }

    /// Without the generated columns that the stream does not have.
    #[must_use]
    pub fn into_published(mut self, has_stored: bool) -> Self {
        self.columns.retain(|column| column.generated.is_empty() || has_stored && column.generated == "s");
        if self.key.iter().any(|number| self.column(*number).is_none()) {
            self.key.clear();
        }
        self
    }

    pub fn definition(&self, money_scale: i8) -> Result<TableDef> {
        let (name, types) = (self.table_name(), Types(&self.types));
        let column = |attribute: &Attribute| {
            let native = types.native(attribute.type_oid, attribute.modifier).ok_or_else(|| {
                Error::data(format!("the type of {name}.{} is not in the catalog any more", attribute.name))
                    .hint(format!("Run `extract reload NAME {name}`, and start again."))
            })?;
            let data_type = pg::text::data_type(&native.base, money_scale);
            Ok(Column {
                name: attribute.name.clone(),
                data_type,
                nullable: attribute.is_nullable,
                native: Some(native.into()),
            })
        };
        let columns = self.columns.iter().map(column).collect::<Result<_>>()?;
        let key = self
            .key
            .iter()
            .filter_map(|number| self.columns.iter().position(|column| column.number == *number));
        Ok(TableDef { columns, key: key.collect(), name })
    }
}

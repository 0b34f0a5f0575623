//! Where a table's name leads to its metadata, and where a commit takes effect or does not.

mod rest;
mod sqlite;

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use bincode::{Decode, Encode};
use iceberg::spec::{FormatVersion, Schema, TableMetadata, UnboundPartitionSpec};
use iceberg::{TableRequirement, TableUpdate};
pub use rest::RestSettings;
use serde::{Deserialize, Serialize};
use trail::Result;

use super::settings::{CatalogSettings, Settings};
use super::warehouse::Warehouse;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Ident {
    pub namespace: String,
    pub name: String,
}

impl Display for Ident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.name)
    }
}

/// What a new table is like.
#[derive(Clone, Serialize, Deserialize)]
pub struct Creation {
    pub schema: Schema,
    pub spec: UnboundPartitionSpec,
    pub version: FormatVersion,
    pub properties: HashMap<String, String>,
}

pub trait Catalog: Send {
    fn load(&mut self, table: &Ident) -> Result<Option<TableMetadata>>;

    /// With its namespace, if need be. If another has made the table meanwhile, it gives that one.
    fn create(&mut self, table: &Ident, creation: &Creation) -> Result<TableMetadata>;

    /// `None` if a requirement does not hold. After an error the commit may have taken effect, or may still do so.
    fn commit(
        &mut self,
        table: &Ident,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Option<TableMetadata>>;

    fn rename(&mut self, from: &Ident, to: &Ident) -> Result<()>;

    /// Brings up to date what lets readers find the table, or the lack of one, without the catalog.
    fn advertise(&mut self, _table: &Ident) -> Result<()> {
        Ok(())
    }
}

pub fn connect(settings: &Settings, warehouse: &Arc<Warehouse>) -> Result<Box<dyn Catalog>> {
    Ok(match &settings.catalog {
        CatalogSettings::Sqlite { file, name, warehouse: root } => {
            let catalog = sqlite::Sqlite::open(file, name, (root, warehouse))?;
            let own = settings.writer.as_ref().map(|writer| settings.progress_table(writer));
            catalog.refuse_copy(&settings.progress_namespace, own.as_ref())?;
            Box::new(catalog)
        }
        CatalogSettings::Rest(settings) => Box::new(rest::Rest::connect(settings)?),
    })
}

/// A name as one step of a location, which readers take for a URL.
pub fn plain(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let plain: String = name.chars().take(100).map(|c| if is_plain(c) { c } else { '_' }).collect();
    if plain == name { plain } else { format!("{plain}_{:08x}", crc32fast::hash(name.as_bytes())) }
}

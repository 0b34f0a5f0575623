//! One Iceberg table as its files and snapshots, with the changes that are staged for its next commit.
//!
//! The `iceberg` crate gives the metadata's types and writes manifests. It cannot commit deletes, so this does.

mod contents;
mod deletes;
mod expiry;
mod manifests;
mod parquet_file;
mod snapshot;

use std::fmt::Display;
use std::sync::Arc;

pub use contents::{Contents, DataState, FileNo, Partition, Place};
use iceberg::spec::{FormatVersion, MAIN_BRANCH, TableMetadata, TableMetadataBuilder};
use iceberg::{TableRequirement, TableUpdate};
pub use parquet_file::{Reading, Writer};
use trail::{Error, Result};
use uuid::Uuid;

use super::catalog::Ident;
use super::warehouse::{NewFile, Warehouse};

pub fn unreadable(what: &str, cause: impl Display) -> Error {
    Error::data(format!("{what} cannot be read: {cause}"))
        .hint("If it is damaged, restore it. Else have an engine rewrite the table.")
}

/// Iceberg's rules allow no such metadata.
pub fn invalid(cause: impl Display) -> Error {
    Error::data(format!("Iceberg does not allow that: {cause}"))
        .hint("Alter the table, or map the source to another.")
}

pub struct Storage {
    pub name: Ident,
    /// With the staged updates.
    pub metadata: TableMetadata,
    pub contents: Contents,
    /// What was true of the table before those.
    requirements: Vec<TableRequirement>,
    updates: Vec<TableUpdate>,
    /// The files that no commit has been asked to take yet.
    uncommitted: Vec<String>,
    warehouse: Arc<Warehouse>,
}

fn requirements_of(metadata: &TableMetadata) -> Vec<TableRequirement> {
    vec![
        TableRequirement::UuidMatch { uuid: metadata.uuid() },
        TableRequirement::RefSnapshotIdMatch {
            r#ref: MAIN_BRANCH.to_owned(),
            snapshot_id: metadata.current_snapshot_id(),
        },
        TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
        TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: metadata.last_column_id() },
        TableRequirement::DefaultSpecIdMatch { default_spec_id: metadata.default_partition_spec_id() },
    ]
}

impl Storage {
    /// `number` gives each data file's, by its location.
    pub fn open(
        name: Ident,
        metadata: TableMetadata,
        warehouse: &Arc<Warehouse>,
        number: &mut dyn FnMut(&str) -> FileNo,
    ) -> Result<Self> {
        if metadata.format_version() == FormatVersion::V1 {
            return Err(Error::data("it has Iceberg's format 1, which has no deletes")
                .hint("Set its property format-version to 2."));
        }
        Ok(Self {
            contents: Contents::load(&metadata, warehouse, number)?,
            requirements: requirements_of(&metadata),
            updates: Vec::new(),
            uncommitted: Vec::new(),
            warehouse: warehouse.clone(),
            name,
            metadata,
        })
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.metadata.properties().get(key).map(String::as_str)
    }

    /// With nothing staged: takes the catalog's newer metadata, unless that has other rows, columns or partitions.
    pub fn keep_up_with(&mut self, metadata: TableMetadata) -> Result<(), Box<TableMetadata>> {
        if requirements_of(&metadata) != self.requirements
            || metadata.format_version() != self.metadata.format_version()
        {
            return Err(metadata.into());
        }
        self.metadata = metadata;
        Ok(())
    }

    pub fn is_staged(&self) -> bool {
        !self.updates.is_empty() || !self.uncommitted.is_empty()
    }

    pub fn stage(
        &mut self,
        change: impl FnOnce(TableMetadataBuilder) -> iceberg::Result<TableMetadataBuilder>,
    ) -> Result<()> {
        let built = change(self.metadata.clone().into_builder(None))
            .and_then(TableMetadataBuilder::build)
            .map_err(invalid)?;
        let (old, new) = (std::mem::replace(&mut self.metadata, built.metadata), &self.metadata);
        let (schema_id, spec_id) = (new.current_schema_id(), new.default_partition_spec_id());
        let (had_schema, had_spec) =
            (old.schema_by_id(schema_id).is_some(), old.partition_spec_by_id(spec_id).is_some());
        // To go back to an earlier schema or spec the crate adds it again, which Iceberg for Java refuses.
        self.updates.extend(built.changes.into_iter().filter_map(|update| match update {
            TableUpdate::AddSchema { .. } if had_schema => None,
            TableUpdate::AddSpec { .. } if had_spec => None,
            TableUpdate::SetCurrentSchema { .. } if had_schema => {
                Some(TableUpdate::SetCurrentSchema { schema_id })
            }
            TableUpdate::SetDefaultSpec { .. } if had_spec => Some(TableUpdate::SetDefaultSpec { spec_id }),
            update => Some(update),
        }));
        Ok(())
    }

    /// Whether its present rows come from that snapshot's. `None` if the snapshots that would tell have expired.
    pub fn descends_from(&self, snapshot_id: i64, sequence: i64) -> Option<bool> {
        let Some(mut snapshot) = self.metadata.current_snapshot() else { return Some(false) };
        loop {
            let parent = snapshot.parent_snapshot_id();
            if snapshot.snapshot_id() == snapshot_id || parent == Some(snapshot_id) {
                return Some(true);
            }
            if snapshot.sequence_number() <= sequence {
                return Some(false);
            }
            // pyiceberg removes the id of a parent that it expires.
            let Some(parent) = parent else {
                return self.metadata.snapshot_by_id(snapshot_id).map(|_| false);
            };
            snapshot = self
                .metadata
                .snapshot_by_id(parent)
                .filter(|parent| parent.sequence_number() < snapshot.sequence_number())?;
        }
    }

    /// `folder` is `data` or `metadata`.
    fn new_location(&mut self, folder: &str, ending: &str) -> String {
        let usual = || format!("{}/{folder}", self.metadata.location().trim_end_matches('/'));
        let folder = self
            .property(&format!("write.{folder}.path"))
            .map_or_else(usual, |path| path.trim_end_matches('/').to_owned());
        let location = format!("{folder}/{}{ending}", Uuid::new_v4());
        self.uncommitted.push(location.clone());
        location
    }

    pub fn new_data_file(&mut self, ending: &str) -> Result<NewFile> {
        let location = self.new_location("data", ending);
        self.warehouse.create(location)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.warehouse.remove_unused(&self.uncommitted);
    }
}

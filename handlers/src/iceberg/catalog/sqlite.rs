//! A catalog in a SQLite file, with the tables that Iceberg's JDBC catalog and pyiceberg's SQL catalog have.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use iceberg::spec::{SortOrder, TableMetadata, TableMetadataBuilder};
use iceberg::{TableRequirement, TableUpdate};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params};
use trail::disk::{self, folder_of};
use trail::{Error, IoContext, Kind, Result};
use uuid::Uuid;

use super::{Catalog, Creation, Ident, plain};
use crate::iceberg::storage::{invalid, unreadable};
use crate::iceberg::warehouse::{Warehouse, local_path};

const SETUP: &str = "PRAGMA synchronous = EXTRA; \
    CREATE TABLE IF NOT EXISTS iceberg_tables (catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, \
    table_name VARCHAR(255) NOT NULL, metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), \
    iceberg_type VARCHAR(5), PRIMARY KEY (catalog_name, table_namespace, table_name)); \
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, \
    property_key VARCHAR(255), property_value VARCHAR(1000), PRIMARY KEY (catalog_name, namespace, property_key))";
const THIS_TABLE: &str = "catalog_name = ?1 AND table_namespace = ?2 AND table_name = ?3";
/// The stem of the copy of a table's metadata that `version-hint.text` leads to.
const CURRENT: &str = "current";

pub struct Sqlite {
    connection: Connection,
    file: PathBuf,
    name: String,
    root: String,
    warehouse: Arc<Warehouse>,
}

fn failure(file: &Path, cause: &rusqlite::Error) -> Error {
    let message = format!("the catalog {} cannot be used: {cause}", file.display());
    match cause.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::unreachable(message).hint("End the transaction that holds it.")
        }
        _ => Error::new(Kind::Io, message).hint("Check the file, its folder's room and its permissions."),
    }
}

impl Sqlite {
    pub fn open(file: &Path, name: &str, (root, warehouse): (&str, &Arc<Warehouse>)) -> Result<Self> {
        // A bucket that is not there must not leave a catalog behind.
        warehouse.has_files_under(root)?;
        disk::os().create_dir(folder_of(file)).doing("create", folder_of(file))?;
        let open = || {
            let connection = Connection::open(file)?;
            connection.busy_timeout(Duration::from_secs(5))?;
            connection.execute_batch(SETUP).map(|()| connection)
        };
        let connection = open().map_err(|cause| failure(file, &cause))?;
        Ok(Self {
            connection,
            file: file.to_owned(),
            name: name.to_owned(),
            root: root.to_owned(),
            warehouse: warehouse.clone(),
        })
    }

    /// The catalog holds full paths. So in a copy of the home it leads to the original's files, which our commits would
    /// remove. The tables with groups' positions tell where it belongs.
    pub fn refuse_copy(&self, progress_namespace: &str, own: Option<&Ident>) -> Result<()> {
        let real = |url: &str| match local_path(url) {
            Some(path) => Path::new(path).ancestors().find_map(|above| {
                Some(above.canonicalize().ok()?.join(Path::new(path).strip_prefix(above).ok()?))
            }),
            None => Some(PathBuf::from(url)),
        };
        let root = real(&self.root).unwrap_or_default();
        // A catalog that lies elsewhere may serve other groups' warehouses too.
        let is_inside = self.file.canonicalize().is_ok_and(|file| file.starts_with(&root));
        let query = "SELECT metadata_location FROM iceberg_tables \
            WHERE catalog_name = ?1 AND table_namespace = ?2 AND (table_name = ?3 OR ?4)";
        let values = (&self.name, progress_namespace, own.map(|own| &own.name), is_inside);
        let locations: Vec<String> = self
            .connection
            .prepare(query)
            .and_then(|mut query| query.query_map(values, |row| row.get(0))?.collect())
            .map_err(|cause| failure(&self.file, &cause))?;
        let is_foreign = |location: &&String| real(location).is_none_or(|path| !path.starts_with(&root));
        let Some(location) = locations.iter().find(is_foreign) else { return Ok(()) };
        let original = location.rsplitn(5, '/').last().unwrap_or(location);
        Err(Error::usage(format!(
            "the catalog {} has its tables in {original}, and the warehouse is {}",
            self.file.display(),
            self.root
        ))
        .hint(
            "If the warehouse was moved, move it back or link its old path to it. A copy would write into the \
             original's files: give it a new, empty warehouse and catalog, and load its tables anew.",
        ))
    }

    fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        self.connection.execute(sql, values).map_err(|cause| failure(&self.file, &cause))
    }

    fn location(&self, table: &Ident) -> Result<Option<String>> {
        let query = format!("SELECT metadata_location FROM iceberg_tables WHERE {THIS_TABLE}");
        let found =
            self.connection.query_row(&query, (&self.name, &table.namespace, &table.name), |row| row.get(0));
        found.optional().map_err(|cause| failure(&self.file, &cause))
    }

    fn current(&self, table: &Ident) -> Result<Option<(String, TableMetadata)>> {
        let Some(location) = self.location(table)? else { return Ok(None) };
        let metadata = serde_json::from_slice(&self.warehouse.read(&location)?)
            .map_err(|cause| unreadable(&location, cause))?;
        Ok(Some((location, metadata)))
    }

    fn folder(&self, table: &Ident) -> String {
        format!("{}/{}/{}", self.root, plain(&table.namespace), plain(&table.name))
    }

    /// Durably, under the number after that of the `earlier` file.
    fn write(&self, metadata: &TableMetadata, earlier: Option<&str>) -> Result<(String, Bytes)> {
        let number =
            earlier.and_then(|location| location.rsplit('/').next()?.split('-').next()?.parse::<u32>().ok());
        let location = format!(
            "{}/metadata/{:05}-{}.metadata.json",
            metadata.location(),
            number.map_or(0, |number| number + 1),
            Uuid::new_v4()
        );
        let bytes = Bytes::from(serde_json::to_vec(metadata).map_err(invalid)?);
        self.warehouse.write(&location, bytes.clone())?;
        self.warehouse.sync().map(|()| (location, bytes))
    }

    fn ensure_namespace(&self, table: &Ident) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO iceberg_namespace_properties VALUES (?1, ?2, 'exists', 'true')";
        self.execute(sql, (&self.name, &table.namespace)).map(drop)
    }

    /// The copy of the metadata, and the hint. They lie in the folder with the table's name, wherever its files do.
    fn signposts(&self, table: &Ident) -> [String; 2] {
        let folder = self.folder(table);
        [format!("{folder}/metadata/{CURRENT}.metadata.json"), format!("{folder}/metadata/version-hint.text")]
    }
}

impl Catalog for Sqlite {
    fn load(&mut self, table: &Ident) -> Result<Option<TableMetadata>> {
        Ok(self.current(table)?.map(|(_, metadata)| metadata))
    }

    fn create(&mut self, table: &Ident, creation: &Creation) -> Result<TableMetadata> {
        let Creation { schema, spec, version, properties } = creation.clone();
        let mut folder = self.folder(table);
        // Who removes one table's orphan files would take another's in the same folder.
        if self.warehouse.has_files_under(&folder)? {
            folder = format!("{folder}-{:08x}", Uuid::new_v4().as_fields().0);
        }
        let builder =
            TableMetadataBuilder::new(schema, spec, SortOrder::unsorted_order(), folder, version, properties);
        let (location, _) =
            self.write(&builder.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata, None)?;
        self.ensure_namespace(table)?;
        let sql = "INSERT OR IGNORE INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES (?1, ?2, ?3, ?4)";
        self.execute(sql, (&self.name, &table.namespace, &table.name, &location))?;
        self.advertise(table)?;
        self.load(table)?
            .ok_or_else(|| Error::unreachable(format!("{table} was dropped as soon as it was made")))
    }

    fn commit(
        &mut self,
        table: &Ident,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Option<TableMetadata>> {
        loop {
            let holds = |(_, metadata): &(_, TableMetadata)| {
                requirements.iter().all(|required| required.check(Some(metadata)).is_ok())
            };
            let Some((earlier, metadata)) = self.current(table)?.filter(holds) else { return Ok(None) };
            let builder = updates
                .iter()
                .cloned()
                .try_fold(metadata.into_builder(Some(earlier.clone())), |builder, update| {
                    update.apply(builder)
                });
            let built = builder.and_then(TableMetadataBuilder::build).map_err(invalid)?;
            let (location, bytes) = self.write(&built.metadata, Some(&earlier))?;
            let sql = format!(
                "UPDATE iceberg_tables SET metadata_location = ?4, previous_metadata_location = ?5 WHERE {THIS_TABLE} AND metadata_location = ?5"
            );
            if self.execute(&sql, (&self.name, &table.namespace, &table.name, &location, &earlier))? == 0 {
                self.warehouse.remove_unused([location]);
                continue;
            }
            let [copy, _] = self.signposts(table);
            self.warehouse.replace(&copy, bytes)?;
            if built
                .metadata
                .properties()
                .get("write.metadata.delete-after-commit.enabled")
                .is_some_and(|is_on| is_on == "true")
            {
                self.warehouse
                    .remove_unused(built.expired_metadata_logs.iter().map(|log| &log.metadata_file));
            }
            return Ok(Some(built.metadata));
        }
    }

    fn rename(&mut self, from: &Ident, to: &Ident) -> Result<()> {
        self.ensure_namespace(to)?;
        let sql =
            format!("UPDATE iceberg_tables SET table_namespace = ?4, table_name = ?5 WHERE {THIS_TABLE}");
        self.execute(&sql, (&self.name, &from.namespace, &from.name, &to.namespace, &to.name)).map(drop)
    }

    fn advertise(&mut self, table: &Ident) -> Result<()> {
        let signposts = self.signposts(table);
        let Some(location) = self.location(table)? else {
            return signposts.iter().rev().try_for_each(|signpost| self.warehouse.remove(signpost));
        };
        for (signpost, content) in signposts.iter().zip([self.warehouse.read(&location)?, CURRENT.into()]) {
            if self.warehouse.read_if_present(signpost)?.as_ref() != Some(&content) {
                self.warehouse.replace(signpost, content)?;
            }
        }
        Ok(())
    }
}

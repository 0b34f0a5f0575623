//! The handler's properties.

use std::path::PathBuf;
use std::time::Duration;

use params::Scope;
use trail::model::{Dbms, TableName};
use trail::{Error, Result, disk};

use super::catalog::{Ident, RestSettings, plain};
use super::partitions::Partitioning;
use crate::forget::INDEX_FOLDER;
use crate::lake::{ParquetOptions, TypeRules};
use crate::objects::{Access, BucketName};
use crate::partial_rows::{self, MISSING};
use crate::template::path_safe;
use crate::{Context, Host};

const WAREHOUSE: &str = "warehouseLocation";
const CATALOG: &str = "catalogUri";
pub const TAKES_OVER: &str = "takesOverFrom";

pub enum CatalogSettings {
    Sqlite { file: PathBuf, name: String, warehouse: String },
    Rest(RestSettings),
}

pub struct Settings {
    pub catalog: CatalogSettings,
    /// For people.
    pub place: String,
    pub access: Access,
    /// `GROUP.handler`. `None` in a `SPECIALRUN`.
    pub writer: Option<String>,
    pub takes_over_from: Option<String>,
    pub namespace: Option<String>,
    pub progress_namespace: String,
    pub types: TypeRules,
    pub partitioning: Partitioning,
    pub parquet: ParquetOptions,
    pub wants_vectors: bool,
    pub accepts_partial_rows: bool,
    pub commit_interval: Duration,
    pub compacts: bool,
    pub target_file_bytes: u64,
    pub snapshot_retention: Duration,
    pub index_folder: PathBuf,
    pub index_cache_bytes: u64,
    prefix: String,
}

impl Settings {
    pub fn read(scope: &Scope, context: &Context) -> Option<Self> {
        let host = context.host;
        let catalog = read_catalog(scope, host);
        let service = scope.text(WAREHOUSE).and_then(BucketName::split).map(|(bucket, _)| bucket.service);
        let is_local = matches!(catalog, Some(CatalogSettings::Sqlite { .. })) && service.is_none();
        let size = |key, default: u64| {
            let size = scope.size(key).unwrap_or(default);
            if !(64 << 10..=64 << 30).contains(&size) {
                scope.reject(key, "it must lie between 64k and 64g");
            }
            size
        };
        let name = |key| scope.text(key).filter(|name| !name.is_empty()).map(str::to_owned);
        scope.choice("fileFormat", &[("parquet", ())]);
        let interval = scope
            .duration("commitInterval")
            .or_else(|| context.root.duration("gg.aggregate.operations.flush.interval"));
        let index_folder = scope.parsed(INDEX_FOLDER.1, |path| disk::refuse_url(path).map(|()| path));
        Some(Self {
            access: if is_local { Access::default() } else { Access::read(scope, &context.root, service) },
            writer: host.group.as_ref().map(|group| format!("{group}.{}", context.name.to_lowercase())),
            takes_over_from: name(TAKES_OVER),
            namespace: name("namespace"),
            progress_namespace: name("progressNamespace").unwrap_or_else(|| "redotrail".to_owned()),
            types: TypeRules::read(scope),
            partitioning: Partitioning::read(scope),
            parquet: ParquetOptions::read(scope, "compression").with_half_the_memory(),
            wants_vectors: scope.flag("deletionVectors").unwrap_or(false),
            accepts_partial_rows: partial_rows::are_accepted(scope),
            commit_interval: interval.unwrap_or(Duration::from_secs(30)),
            compacts: scope.flag("compaction").unwrap_or(true),
            target_file_bytes: size("targetFileSize", 128 << 20),
            snapshot_retention: scope.duration("snapshotRetention").unwrap_or(Duration::from_secs(3600)),
            index_folder: host.path(index_folder.unwrap_or(INDEX_FOLDER.0)),
            index_cache_bytes: size("indexCacheSize", 32 << 20),
            prefix: scope.full_key(""),
            place: match catalog.as_ref()? {
                CatalogSettings::Sqlite { .. } => scope.text(WAREHOUSE)?.to_owned(),
                CatalogSettings::Rest(rest) => rest.url.clone(),
            },
            catalog: catalog?,
        })
    }

    pub fn key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    pub fn missing_key(&self) -> String {
        self.key(MISSING)
    }

    pub fn table_of(&self, table: &TableName) -> Ident {
        let namespace = self.namespace.clone().unwrap_or_else(|| folded(&table.owner, table.dbms));
        Ident { namespace, name: folded(&table.name, table.dbms) }
    }

    pub fn progress_table(&self, writer: &str) -> Ident {
        let name = plain(&writer.to_lowercase().replace('.', "_"));
        Ident { namespace: self.progress_namespace.clone(), name }
    }

    pub fn index_file(&self) -> Option<PathBuf> {
        self.writer.as_ref().map(|writer| self.index_folder.join(format!("{}.index", path_safe(writer))))
    }
}

/// Engines and catalogs want small letters where Oracle keeps capitals.
pub fn folded(name: &str, dbms: Dbms) -> String {
    if dbms == Dbms::Oracle && dbms.fold(name) == name { name.to_lowercase() } else { name.to_owned() }
}

fn read_catalog(scope: &Scope, host: &Host) -> Option<CatalogSettings> {
    let uri = scope.text(CATALOG).filter(|uri| !uri.is_empty());
    let is_rest = uri.is_some_and(|uri| uri.starts_with("http://") || uri.starts_with("https://"));
    let kinds = [("rest", true), ("polaris", true), ("nessie", true), ("jdbc", false), ("sqlite", false)];
    match scope.text("catalogType").map(|kind| kinds.iter().find(|known| known.0.eq_ignore_ascii_case(kind)))
    {
        Some(None) => scope.refuse(
            "catalogType",
            "the catalog is a REST one, at catalogUri, or with neither key a SQLite file",
        ),
        Some(Some((_, wants_rest))) if *wants_rest != is_rest => {
            scope.reject("catalogType", "catalogUri names another kind of catalog")
        }
        _ => {}
    }
    if is_rest {
        scope.no_effect(
            "catalogName",
            "a REST catalog has no name of its own; warehouseLocation chooses among its warehouses",
        );
        return RestSettings::read(scope, CATALOG, scope.text(WAREHOUSE)).map(CatalogSettings::Rest);
    }
    scope.required(WAREHOUSE)?;
    let (warehouse, folder) = scope.parsed(WAREHOUSE, |text| read_warehouse(text, host))?;
    let file = match (uri, folder) {
        (None, Some(folder)) => folder.join("catalog.db"),
        (None, None) => {
            scope.reject(
                CATALOG,
                "a warehouse in a bucket needs a catalog: https://HOST, or sqlite:FILE on this host",
            );
            return None;
        }
        _ => scope.parsed(CATALOG, |uri| {
            let file =
                uri.trim_start_matches("jdbc:").strip_prefix("sqlite:").filter(|file| !file.is_empty());
            let file = file.ok_or_else(|| {
                Error::usage("it must be the https:// address of a REST catalog, or sqlite:FILE")
            })?;
            disk::refuse_url(file).map(|()| host.path(file))
        })?,
    };
    Some(CatalogSettings::Sqlite {
        file,
        name: scope.text("catalogName").unwrap_or("default").to_owned(),
        warehouse,
    })
}

/// Its URL, and its folder if it is on this host.
fn read_warehouse(text: &str, host: &Host) -> Result<(String, Option<PathBuf>)> {
    if let Some((bucket, key)) = BucketName::split(text) {
        bucket.check()?;
        return Ok((format!("{bucket}/{key}").trim_end_matches('/').to_owned(), None));
    }
    let path = super::warehouse::local_path(text).unwrap_or(text);
    disk::refuse_url(path)
        .map_err(|error| error.hint("Give a folder on this host, or s3://BUCKET/FOLDER."))?;
    let folder: PathBuf = std::path::absolute(host.path(path))
        .map_err(|cause| Error::usage(cause.to_string()))?
        .components()
        .collect();
    match folder.to_str().filter(|folder| !folder.contains(['#', '?'])) {
        Some(path) => Ok((format!("file://{path}"), Some(folder))),
        None => Err(Error::usage(format!(
            "readers take {} for a URL, so it must be UTF-8 with no # or ?",
            folder.display()
        ))),
    }
}

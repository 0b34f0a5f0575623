//! The JSON dictionary. Redo names only numbers; this says which tables and columns they are.

mod check;
mod column;

use std::collections::BTreeMap;
use std::path::Path;

pub use column::Column;
use serde::{Deserialize, Serialize};
use trail::model::{TableDef, TableName, parse_time_zone};
use trail::{Error, IoContext, Result};

use crate::layout::{Encodings, Storage, StoredColumn};
use crate::record::Container;
use crate::value::{Charset, Regions};

pub const VERSION: u16 = 1;
const MAX_BYTES: u64 = 256 << 20;

fn first_version() -> u16 {
    1
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dictionary {
    #[serde(default = "first_version")]
    pub version: u16,
    /// The tables are described as of this SCN.
    pub scn: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dbid: Option<u32>,
    /// The enabled redo threads. Without them, those whose logs are found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<u16>,
    #[serde(default)]
    pub container: Option<ContainerEntry>,
    pub charset: String,
    pub national_charset: String,
    /// The zone that TIMESTAMP WITH LOCAL TIME ZONE values are stored in.
    #[serde(default)]
    pub db_timezone: Option<String>,
    /// Oracle's numbers for the time zone regions in use, beyond the few that are built in.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub regions: BTreeMap<u16, String>,
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ContainerEntry {
    pub con_id: Container,
    #[serde(default)]
    pub name: Option<String>,
    #[serde(default)]
    pub con_uid: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    #[serde(default)]
    pub con_id: Container,
    pub owner: String,
    /// `USER#`. With it, new partitions are followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_id: Option<u32>,
    pub table: String,
    pub obj: u32,
    /// A partitioned table has none.
    #[serde(default)]
    pub dataobj: Option<u32>,
    /// Its partitions and subpartitions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub partitions: Vec<Partition>,
    #[serde(default)]
    pub cluster_key_columns: u16,
    #[serde(default)]
    pub all_columns_logged: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub index_organized: bool,
    pub columns: Vec<Column>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    pub obj: u32,
    #[serde(default)]
    pub dataobj: Option<u32>,
}

impl Dictionary {
    pub fn load(path: &Path) -> Result<Self> {
        if std::fs::metadata(path).doing("read", path)?.len() > MAX_BYTES {
            return Err(Error::usage(format!(
                "{} is larger than the limit of {} MiB",
                path.display(),
                MAX_BYTES >> 20
            ))
            .hint("Write a dictionary of only the tables that are captured."));
        }
        Self::parse(&std::fs::read(path).doing("read", path)?).map_err(|error| error.at(path.display()))
    }

    /// Reads and checks it. Windows tools may have saved it with a byte order mark, or as UTF-16.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        const HINT: &str = "Redo logs need a JSON dictionary, which `extract dictionary` writes. See docs/tasks/redo-logs.md.";
        let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
        if is_garbled {
            return Err(Error::usage("the dictionary is not UTF-8").hint("Save it as UTF-8."));
        }
        #[derive(Deserialize)]
        struct Versioned {
            version: u16,
        }
        if let Ok(Versioned { version }) = serde_json::from_str(&text)
            && version != VERSION
        {
            return Err(Error::usage(format!(
                "the dictionary has version {version}, and this release reads {VERSION}"
            ))
            .hint("Write it again with this release's `extract dictionary`."));
        }
        let dictionary: Self = serde_json::from_str(&text)
            .map_err(|cause| Error::usage(format!("this is not a redo dictionary: {cause}")).hint(HINT))?;
        dictionary
            .check()
            .map_err(|error| if error.next_step().is_some() { error } else { error.hint(HINT) })?;
        Ok(dictionary)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("plain data always serializes") + "\n"
    }

    pub fn encodings(&self) -> Result<Encodings> {
        let find = |name: &str| {
            Charset::named(name).ok_or_else(|| {
                let known: Vec<_> = Charset::all().map(|charset| charset.name).collect();
                Error::usage(format!("character set `{name}` cannot be read from redo logs")).hint(format!(
                    "Capture this database with LogMiner. The sets that can be read are {}.",
                    known.join(", ")
                ))
            })
        };
        let regions = Regions::with(&self.regions)?;
        Ok(Encodings {
            charset: find(&self.charset)?,
            national_charset: find(&self.national_charset)?,
            regions,
            database_zone: self
                .db_timezone
                .as_deref()
                .map(parse_time_zone)
                .transpose()
                .map_err(|error| error.at("db_timezone"))?,
        })
    }

    /// The name of a pluggable database, if it is the one that is described.
    pub fn container_name(&self, container: Container) -> Option<&str> {
        self.container.as_ref().filter(|entry| entry.con_id == container && container.0 > 1)?.name.as_deref()
    }
}

impl Table {
    /// `OBJ#` and `DATAOBJ#` of the table and of each partition.
    pub fn objects(&self) -> impl Iterator<Item = Partition> {
        [Partition { obj: self.obj, dataobj: self.dataobj }]
            .into_iter()
            .chain(self.partitions.iter().copied())
    }

    /// The columns that users see, in their order. Virtual columns have no redo and are left out.
    pub fn definition(&self, catalog: Option<&str>) -> TableDef {
        let mut shown: Vec<_> = self.columns.iter().filter(|column| column.is_shown()).collect();
        shown.sort_by_key(|column| column.col.unwrap_or(u16::MAX));
        TableDef {
            name: TableName {
                catalog: catalog.map(str::to_owned),
                ..TableName::new(&self.owner, &self.table)
            },
            columns: shown.iter().map(|column| column.definition()).collect(),
            key: (0..shown.len()).filter(|index| shown[*index].key).collect(),
        }
    }

    pub fn storage(&self) -> Storage {
        let width = self.columns.iter().filter_map(|column| column.segcol).max().unwrap_or(0);
        let mut columns = vec![StoredColumn::default(); width.into()];
        for column in self.columns.iter().filter(|column| column.is_shown()) {
            if let Some(number @ 1..) = column.segcol {
                columns[usize::from(number) - 1] = column.stored();
            }
        }
        Storage { columns }
    }
}

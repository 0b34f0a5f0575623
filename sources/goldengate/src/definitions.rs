//! Tables, as the metadata records of a file describe them.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use trail::model::{Column, TableDef, TableName};
use trail::{Error, Result};

use crate::columns::{Attributes, Charset, Encoding};
use crate::defgen::Defgen;
use crate::record::Record;
use crate::token::Bytes;
use crate::unknown;

/// Partition flags.
const COLUMN_LIST: u8 = 0x04;
const INDEXED_COLUMN_LIST: u8 = 0x0C;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    pub definition: Arc<TableDef>,
    pub encodings: Vec<Encoding>,
    /// The columns by which GoldenGate finds a row.
    pub key: Vec<usize>,
}

impl Table {
    pub fn new(name: TableName, columns: Vec<(String, Attributes)>) -> Result<Self> {
        let mut names = HashSet::default();
        if columns.is_empty() || !columns.iter().all(|(name, _)| !name.is_empty() && names.insert(name)) {
            return Err(unknown(format_args!(
                "a definition of {name} whose columns lack names of their own"
            )));
        }
        let key: Vec<_> = (0..columns.len()).filter(|index| columns[*index].1.is_key).collect();
        let encodings: Vec<_> = columns.iter().map(|(_, attributes)| attributes.encoding()).collect();
        // For a table with no key, GoldenGate marks every column that it can compare. Its rows may be equal.
        let has_own_key = columns.len() == 1
            || columns.iter().zip(&encodings).any(|((_, column), how)| !column.is_key && how.is_known());
        let columns =
            columns.into_iter().zip(&encodings).map(|((name, _), how)| Column::new(name, how.data_type()));
        let own_key = if has_own_key { key.clone() } else { Vec::new() };
        let definition = Arc::new(TableDef { name, columns: columns.collect(), key: own_key });
        Ok(Self { definition, encodings, key })
    }

    fn named(&self, name: TableName) -> Self {
        Self { definition: Arc::new(TableDef { name, ..(*self.definition).clone() }), ..self.clone() }
    }
}

pub fn table_name(text: &str) -> Result<TableName> {
    let parts: Vec<_> = text.split('.').collect();
    let is_plain = !text.contains('"') && !parts.contains(&"");
    match parts[..] {
        [owner, name] if is_plain => Ok(TableName::new(owner, name)),
        [catalog, owner, name] if is_plain => {
            Ok(TableName { catalog: Some(catalog.to_owned()), ..TableName::new(owner, name) })
        }
        _ => Err(unknown(format_args!("the table name `{}`", groups::text::printable(text)))),
    }
}

/// A definition that cannot be read matters only when a change needs it.
type Definition = std::result::Result<Arc<Table>, (Option<TableName>, Error)>;

pub struct Definitions {
    defgen: Defgen,
    /// These three hold within one file.
    by_index: HashMap<u16, Definition>,
    by_name: HashMap<TableName, u16>,
    database: Option<Vec<u8>>,
    /// So that equal definitions are one `Arc`, by whose address others keep what they have made of it.
    all: HashSet<Arc<Table>>,
}

impl Definitions {
    pub fn new(defgen: Defgen) -> Self {
        let (by_index, by_name, database, all) = Default::default();
        Self { defgen, by_index, by_name, database, all }
    }

    pub fn begin_file(&mut self) {
        (self.by_index, self.by_name, self.database) = Default::default();
    }

    pub fn take_in(&mut self, record: &Record<'_>, charset: Charset) -> Result<()> {
        record.check_flags()?;
        let mut indexes = record.audit_rba;
        let index = indexes.u16().and(indexes.u16()).unwrap_or_default();
        let name = name_in(record, charset);
        let (index, table) = match record.orig_node {
            1 => return self.take_in_database(record),
            2 => (index, name.clone().and_then(|name| read_table(name, record.data, charset))),
            // It has the columns of the table with that index, and takes the next one itself.
            3 => {
                let next = self.by_index.keys().max().map_or(1, |last| last.saturating_add(1));
                let other = self.indexed(index).map_err(|(_, error)| error);
                (next, name.clone().and_then(|name| Ok(other?.named(name))))
            }
            kind => return Err(unknown(format_args!("a metadata record of kind {kind}"))),
        };
        let shared = table.map(Arc::new).map(|table| {
            self.all.insert(table.clone());
            self.all.get(&table).cloned().unwrap_or(table)
        });
        self.by_name.extend(name.clone().ok().map(|name| (name, index)));
        self.by_index.insert(index, shared.map_err(|error| (name.ok(), error)));
        Ok(())
    }

    /// How a second database's name joins its tables' is not known, and without it they might be merged.
    fn take_in_database(&mut self, record: &Record<'_>) -> Result<()> {
        let name = |order| Some(Bytes { order, ..record.data }.find(0x30)?.find(3)?.counted()?.rest);
        let name = record.data.order.then_other().into_iter().find_map(name);
        let name = name.ok_or_else(|| unknown("a database definition without a name"))?;
        if self.database.get_or_insert_with(|| name.to_vec()) != name {
            return Err(unknown("the definition of a second database")
                .hint("Have GoldenGate write a trail for each pluggable database."));
        }
        Ok(())
    }

    fn indexed(&self, index: u16) -> Definition {
        let missing = || (None, crate::damaged(format!("no definition before it has the index {index}")));
        self.by_index.get(&index).cloned().unwrap_or_else(|| Err(missing()))
    }

    /// With an error comes the table's name, if that much is known.
    pub fn of(&self, record: &Record<'_>, charset: Charset) -> Definition {
        match record.partition {
            INDEXED_COLUMN_LIST if record.table.rest.len() == 2 => {
                self.indexed({ record.table }.u16().unwrap_or_default())
            }
            COLUMN_LIST => {
                let name = name_in(record, charset).map_err(|error| (None, error))?;
                if let Some(index) = self.by_name.get(&name) {
                    return self.indexed(*index);
                }
                self.defgen.table(&name).ok_or_else(|| {
                    let error = Error::usage(format!("the trail does not define {name}"))
                        .hint("Write its definition with GoldenGate's DEFGEN. Give that file with --tables or TABLEDEFS.");
                    (Some(name), error)
                })
            }
            flags => Err((None, unknown(format_args!("a change with the Partition flags {flags:#04x}")))),
        }
    }
}

fn name_in(record: &Record<'_>, charset: Charset) -> Result<TableName> {
    let name = record.table.rest.strip_suffix(&[0]).ok_or_else(|| unknown("a table name with no end"))?;
    table_name(&charset.decode(name)?)
}

fn read_table(name: TableName, data: Bytes<'_>, charset: Charset) -> Result<Table> {
    let columns = data.order.then_other().into_iter().find_map(|order| read_columns(Bytes { order, ..data }));
    let columns = columns.ok_or_else(|| {
        unknown(format_args!("a definition of {name} that is not laid out as in release 12.2"))
            .hint("Have GoldenGate write a trail for this reader: EXTTRAIL dirdat/rt, FORMAT RELEASE 12.2")
    })?;
    let named = columns.into_iter().map(|(name, column)| Ok((charset.decode(name)?.into_owned(), column)));
    Table::new(name, named.collect::<Result<_>>()?)
}

fn read_columns(data: Bytes<'_>) -> Option<Vec<(&[u8], Attributes)>> {
    const KEY: u16 = 0x01;
    let table = data.find(0x30).filter(|table| data.holds_tokens() && table.holds_tokens())?;
    table.find(1)?.u16().filter(|version| *version == 1)?;
    let (keys, mut list) = (table.find(2)?.find(1)?.find(1)?.u16()?, table.find(3)?);
    let column = |mut entry: Bytes<'_>| {
        let (gg_type, _internal_length, length) = (entry.u16()?, entry.u32()?, entry.u32()?);
        entry.take(16)?;
        let (charset, native_type, sub_type) = (Charset(entry.u32()?), entry.u16()?, entry.u16()?);
        let (_date_parts, scale, _, flags) = (entry.u32()?, entry.u16()?, entry.u16()?, entry.u16()?);
        let is_key = flags & KEY != 0;
        entry.rest.is_empty().then_some(Attributes {
            gg_type,
            sub_type,
            native_type,
            length,
            scale,
            charset,
            is_key,
        })
    };
    let columns = (0..list.u16()?).map(|_| {
        let mut entry = list.counted()?.counted()?;
        Some((entry.counted()?.rest, column(entry)?))
    });
    let columns: Vec<_> = columns.collect::<Option<_>>()?;
    let marked = columns.iter().filter(|(_, column)| column.is_key).count();
    (list.rest.is_empty() && marked == usize::from(keys)).then_some(columns)
}

//! What a DDL statement does to the way in which a table's rows are stored and numbered.
//!
//! The text alone must settle that. Where it does not, the group stops until it is given a new dictionary.

use ddl::{Alteration, ColumnSpec, Ddl};
use redo::{Storage, StoredColumn};
use trail::model::{DataType, Scn, TableName};
use trail::{Error, Result};

use super::tables::{Described, Tables};
use crate::assembly::DdlStatement;
use crate::catalog::Table;

const PARTITIONS: [&str; 4] = ["PARTITION", "PARTITIONS", "SUBPARTITION", "SUBPARTITIONS"];

/// A statement about a table.
pub(super) struct Statement {
    pub ddl: DdlStatement,
    pub table: TableName,
    pub object: Option<u32>,
    /// In upper case, without literals and quoted names.
    words: Vec<String>,
}

impl Statement {
    /// `None` if it bears on no table.
    pub fn read(logged: &redo::Ddl, tables: &Tables) -> Option<Self> {
        let decode = |bytes: &[u8]| match tables.encodings.charset.decode(bytes, &mut String::new()) {
            Ok(text) => text.to_owned(),
            Err(_) => String::from_utf8_lossy(bytes).into_owned(),
        };
        let (text, object) = (decode(&logged.text), logged.object);
        let by_number = object.and_then(|object| {
            tables.of_object(object).filter(|entry| entry.described.objects.contains(&object))
        });
        let (table, parsed) = match (ddl::parse(&text), by_number) {
            (Ok(None), _) | (Err(_), None) => return None,
            (Err(error), Some(entry)) => (entry.name().clone(), Err(error)),
            // The session's current schema need not be its user's, so the number says more.
            (Ok(Some(parsed)), Some(entry)) if entry.name().name == parsed.table.name => {
                (entry.name().clone(), Ok(parsed))
            }
            (Ok(Some(parsed)), _) => {
                let owner = parsed.table.owner.clone().unwrap_or_else(|| decode(&logged.schema));
                (
                    TableName {
                        catalog: tables.container_name.clone(),
                        ..TableName::new(owner, &parsed.table.name)
                    },
                    Ok(parsed),
                )
            }
        };
        let bare = text.split('\'').step_by(2).flat_map(|text| text.split('"').step_by(2));
        let words = bare.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"_$#".contains(c)));
        let words = words.filter(|word| !word.is_empty()).map(str::to_uppercase).collect();
        let statement = Self { ddl: DdlStatement { text, parsed }, table, object, words };
        // The recycle bin's own renaming and purging.
        let is_recycled = |name: &TableName| name.name.starts_with("BIN$");
        Some(statement).filter(|statement| {
            !is_recycled(&statement.table) && !statement.new_name().is_some_and(|name| is_recycled(&name))
        })
    }

    fn effect(&self) -> Result<&Ddl, &Error> {
        self.ddl.parsed.as_ref()?.ddl.as_ref()
    }

    pub fn new_name(&self) -> Option<TableName> {
        let Ok(Ddl::Rename(name)) = self.effect() else { return None };
        Some(TableName { name: name.clone(), ..self.table.clone() })
    }

    /// Whether it changes the rows of other tables than its own, of which `is_captured` says that they matter.
    pub fn reaches(&self, is_captured: impl Fn(&TableName) -> bool) -> bool {
        match self.effect() {
            Ok(Ddl::PartitionRows(Some(other))) => is_captured(&other.beside(&self.table)),
            Ok(Ddl::Truncate { cascades }) => *cascades,
            _ => false,
        }
    }

    pub fn creates(&self) -> bool {
        matches!(self.effect(), Ok(Ddl::Create(_)))
    }

    fn has(&self, words: &[&str]) -> bool {
        self.words.iter().any(|word| words.contains(&word.as_str()))
    }

    fn has_pair(&self, first: &[&str], second: &[&str]) -> bool {
        self.words
            .array_windows()
            .any(|[one, other]| first.contains(&one.as_str()) && second.contains(&other.as_str()))
    }

    fn replaces_partitions(&self) -> bool {
        self.has_pair(&["SPLIT", "MERGE", "COALESCE"], &PARTITIONS)
            || self.has_pair(&PARTITIONS, &["BY"])
            || self.has(&["NONPARTITIONED"])
    }

    fn drops_stored_columns(&self, alterations: &[Alteration]) -> bool {
        let drops = alterations.iter().any(|alteration| matches!(alteration, Alteration::DropColumn(_)));
        (drops && self.has(&["DROP"])) || self.has_pair(&["DROP"], &["UNUSED", "COLUMNS"])
    }

    /// Whether rows from before it cannot be found or read with a dictionary from after it.
    pub fn outdates_rows(&self) -> bool {
        let retypes = |alteration: &Alteration| matches!(alteration, Alteration::ModifyColumn(spec) if spec.data_type.is_some());
        match self.effect() {
            Ok(Ddl::Create(_) | Ddl::Truncate { .. }) => false,
            Ok(Ddl::Alter(alterations)) => {
                self.replaces_partitions()
                    || self.drops_stored_columns(alterations)
                    || alterations.iter().any(retypes)
            }
            Ok(Ddl::Rename(_) | Ddl::Drop(_) | Ddl::Restore(_) | Ddl::PartitionRows(_)) | Err(_) => true,
        }
    }

    /// The table after the statement, which committed at `scn`. `before` is `None` if it is not known.
    pub fn apply(&self, before: Option<&Described>, scn: Scn, tables: &Tables) -> Result<Described> {
        let outcome = match (self.effect(), before) {
            (Err(error), _) => Err(error.message().to_owned()),
            (Ok(Ddl::Create(elements)), _) => self.create(elements.as_deref(), tables),
            (Ok(_), None) => Err("the dictionary lacks the table that it names".into()),
            (Ok(ddl), Some(before)) => self.alter(ddl, before.clone()),
        };
        outcome.map(|after| Described { as_of: scn, has_system_rows: false, ..after }).map_err(|cause| {
            Error::data(format!("a DDL statement cannot be followed in the redo: {cause}")).hint(format!(
                "Write the dictionary again with `extract dictionary`, as of SCN {scn} or later, and start again. \
                 Or capture the table with LogMiner."
            ))
        })
    }

    fn create(&self, elements: Option<&[Alteration]>, tables: &Tables) -> Result<Described, String> {
        let elements =
            elements.filter(|_| !self.has(&["SELECT"])).ok_or("it fills a new table from a query")?;
        if self.has(&PARTITIONS)
            || self.has(&["CLUSTER", "ENCRYPT"])
            || self.has_pair(&["ORGANIZATION"], &["INDEX"])
        {
            return Err("the new table is partitioned, clustered, encrypted or index-organized".into());
        }
        let object = self.object.ok_or("the redo does not give the new table's number")?;
        let table = Table::empty(self.table.clone(), false)
            .altered(elements)
            .map_err(|error| error.message().to_owned())?;
        let mut storage = Storage::default();
        for element in elements {
            if let Alteration::AddColumn(spec) = element {
                append(spec, &mut storage)?;
            }
        }
        let owner_id = tables.of_owner(&self.table.owner).find_map(|entry| entry.described.owner_id);
        Ok(Described { owner_id, ..tables.new_table(object, table, storage) })
    }

    fn alter(&self, ddl: &Ddl, mut described: Described) -> Result<Described, String> {
        let gets_segment = self.has(&["TRUNCATE", "EXCHANGE", "MOVE"]);
        described.has_unknown_segment |= gets_segment && !described.has_system_rows;
        match ddl {
            Ddl::Alter(_) if self.has(&["ENCRYPT", "DECRYPT"]) => {
                return Err("it changes what is encrypted".into());
            }
            Ddl::Alter(alterations) => {
                if (self.replaces_partitions() || self.has_pair(&["ADD"], &PARTITIONS))
                    && !described.has_system_rows
                {
                    return Err("it makes new partitions, whose object numbers the redo has not shown".into());
                }
                if self.drops_stored_columns(alterations) {
                    return Err("dropping a column moves the others within the rows".into());
                }
                alterations
                    .iter()
                    .try_for_each(|alteration| self.alter_storage(alteration, &mut described))?;
                described.table =
                    described.table.altered(alterations).map_err(|error| error.message().to_owned())?;
            }
            Ddl::Rename(name) => {
                described.table =
                    described.table.renamed(TableName { name: name.clone(), ..self.table.clone() })
            }
            Ddl::Drop(_) => described.is_dropped = true,
            Ddl::Restore(_) => return Err("it brings a dropped table back".into()),
            Ddl::Create(_) | Ddl::Truncate { .. } | Ddl::PartitionRows(_) => {}
        }
        Ok(described)
    }

    fn alter_storage(
        &self,
        alteration: &Alteration,
        Described { table, storage, .. }: &mut Described,
    ) -> Result<(), String> {
        let has_long = table.def.columns.iter().any(|column| is_long(&column.data_type));
        let mut rename = |from: &str, to: Option<&String>| {
            let stored = storage.columns.iter_mut().filter(|stored| stored.name.as_deref() == Some(from));
            stored.for_each(|stored| stored.name = to.cloned());
        };
        match alteration {
            Alteration::RenameColumn { from, to } => rename(from, Some(to)),
            // An unused column keeps its place.
            Alteration::DropColumn(name) => rename(name, None),
            Alteration::AddColumn(spec) if spec.is_virtual => {}
            Alteration::AddColumn(_) if self.has(&["DEFAULT", "IDENTITY"]) => {
                return Err("a column is added with a default, which older rows do not store".into());
            }
            Alteration::AddColumn(_) | Alteration::ModifyColumn(ColumnSpec { data_type: Some(_), .. })
                if has_long =>
            {
                return Err("the table has a LONG column, which is stored last".into());
            }
            Alteration::AddColumn(spec) => append(spec, storage)?,
            _ => {}
        }
        Ok(())
    }
}

fn is_long(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Long | DataType::LongRaw)
}

fn append(spec: &ColumnSpec, storage: &mut Storage) -> Result<(), String> {
    match &spec.data_type {
        _ if spec.is_virtual => {}
        Some(data_type) if crate::catalog::takes_next_place(data_type) => {
            storage.columns.push(StoredColumn { name: Some(spec.name.clone()), ..StoredColumn::default() });
        }
        _ => return Err(format!("the text does not say where a row stores column {}", spec.name)),
    }
    Ok(())
}

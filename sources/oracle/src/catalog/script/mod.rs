//! Table definitions from scripts of `CREATE TABLE` statements.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ddl::{Ddl, Statement};
use trail::model::{TableDef, TableName};
use trail::{Error, Kind, Result, Stored};

use super::Table;

const MAX_SCRIPT_BYTES: u64 = 256 << 20;
const HOW_TO_MEND: &str = "Mend the statement. Only names, types, NOT NULL and keys matter, so the rest may go. \
                           If SQL*Plus wrapped it or cut it short, spool it again after \
                           SET LONG 100000000 LONGCHUNKSIZE 32767 LINESIZE 32767.";

#[derive(Default)]
pub struct Script {
    /// By name and then owner. One that was created with no owner has an empty one, and stands for any.
    tables: BTreeMap<String, BTreeMap<String, Table>>,
    owners: BTreeSet<String>,
}

impl Script {
    pub(crate) fn read(files: &[PathBuf]) -> Result<Self> {
        let mut script = Self::default();
        for file in files {
            script.add(&file.display().to_string(), &params::read_text_up_to(file, MAX_SCRIPT_BYTES)?)?;
        }
        Ok(script)
    }

    /// `file` is for messages.
    pub fn add(&mut self, file: &str, text: &str) -> Result<()> {
        let (mut schema, mut created) = (String::new(), 0);
        for (line, sql) in ddl::split_script(&ddl::sql_of(file, text)?) {
            if let Some(named) = ddl::current_schema(sql) {
                schema = named;
                continue;
            }
            let applied = ddl::parse(sql)
                .and_then(|statement| statement.map(|statement| self.apply(statement, &schema)).transpose());
            created += applied
                .map_err(|error| {
                    error.at(format_args!("{file}:{line}")).hint(HOW_TO_MEND).into_kind(Kind::Usage)
                })?
                .unwrap_or(0);
        }
        if created == 0 {
            return Err(Error::usage(format!("{file} holds no CREATE TABLE statement with columns")).hint(
                "SELECT DBMS_METADATA.GET_DDL('TABLE', name, owner) FROM dual prints one for a table.",
            ));
        }
        Ok(())
    }

    /// Returns how many tables it created.
    fn apply(&mut self, statement: Statement, schema: &str) -> Result<usize> {
        let name = TableName::new(statement.table.owner.as_deref().unwrap_or(schema), statement.table.name);
        let known = self.meant_by(&name);
        let shown = if name.owner.is_empty() { name.name.clone() } else { name.to_string() };
        let in_table = |error: Error| error.at(format_args!("table {shown}"));
        let (table, created) = match (statement.ddl.map_err(in_table)?, known) {
            (Ddl::Create(Some(elements)), _) => (Table::empty(name, false).altered(&elements), 1),
            (Ddl::Alter(alterations), Some(known)) => (known.altered(&alterations), 0),
            (Ddl::Rename(to), Some(known)) => {
                (Ok(known.renamed(TableName::new(known.def.name.owner.clone(), to))), 0)
            }
            _ => return Ok(0),
        };
        let table = table.map_err(in_table)?;
        let TableName { owner, name, .. } = table.def.name.clone();
        self.owners.insert(owner.clone());
        self.tables.entry(name).or_default().insert(owner, table);
        Ok(created)
    }

    /// A name with no owner means the only table of that name.
    fn meant_by(&self, name: &TableName) -> Option<&Table> {
        let owners = self.tables.get(&name.name)?;
        let only_one = || owners.values().next().filter(|_| name.owner.is_empty() && owners.len() == 1);
        owners.get(&name.owner).or_else(|| owners.get("")).or_else(only_one)
    }

    pub fn definitions(&self) -> impl Iterator<Item = &TableDef> {
        self.tables.values().flat_map(BTreeMap::values).map(|table| &*table.def)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub(crate) fn has_owner(&self, owner: &str) -> bool {
        self.owners.contains(owner) || self.owners.contains("")
    }

    pub(crate) fn find(&self, name: &TableName) -> Option<Table> {
        let owners = self.tables.get(&name.name)?;
        let table = owners.get(&name.owner).or_else(|| owners.get(""))?;
        Some(Table {
            script_hash: Some(xxhash_rust::xxh3::xxh3_64(&table.to_bytes())),
            ..table.renamed(name.clone())
        })
    }
}

#[cfg(test)]
mod tests;

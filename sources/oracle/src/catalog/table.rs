//! One table's definition, and what DDL does to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use bincode::{Decode, Encode};
use trail::model::{Column, DataType, Scn, TableDef, TableName};
use trail::{Error, Result, Stored};

use ddl::{Alteration, ColumnSpec, Key, KeyName, MAX_COLUMNS};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Table {
    pub def: Arc<TableDef>,
    pub keys: Vec<Key>,
    /// They have no redo and no place in `def`, though a statement may name them.
    pub virtual_columns: Vec<String>,
    /// Its columns are those that statements have named so far.
    pub learnt: bool,
    /// Of the script's definition that this one grew from. A changed script overrides what is stored.
    pub script_hash: Option<u64>,
    /// The SCN of its snapshot, which already holds all that was committed up to there.
    pub loaded_at: Option<Scn>,
}

impl Stored for Table {
    const NAME: &'static str = "stored table definition";
    const TAG: [u8; 4] = *b"XTAB";
    const VERSION: u16 = 1;
}

impl Table {
    pub fn empty(name: TableName, learnt: bool) -> Self {
        let def = Arc::new(TableDef { name, ..TableDef::default() });
        Self {
            def,
            keys: Vec::new(),
            virtual_columns: Vec::new(),
            learnt,
            script_hash: None,
            loaded_at: None,
        }
    }

    pub fn renamed(&self, name: TableName) -> Self {
        Self { def: Arc::new(TableDef { name, ..(*self.def).clone() }), ..self.clone() }
    }

    /// What is already so is no error: a definition may have been taken after the DDL that is replayed.
    pub fn altered(&self, alterations: &[Alteration]) -> Result<Self> {
        let (mut table, mut def) = (self.clone(), (*self.def).clone());
        for alteration in alterations {
            table.apply(alteration, &mut def.columns)?;
        }
        if def.columns.len() > MAX_COLUMNS {
            return Err(Error::data(format!("the table has more than {MAX_COLUMNS} columns")));
        }
        def.key = table.choose_key(&mut def)?;
        if def != *self.def {
            table.def = Arc::new(def);
        }
        Ok(table)
    }

    /// Whether it has each column that they change, and none that they bring.
    pub fn admits(&self, alterations: &[Alteration]) -> bool {
        let stored = self.def.columns.iter().map(|column| &column.name);
        let mut names: BTreeSet<_> = stored.chain(&self.virtual_columns).collect();
        alterations.iter().all(|alteration| match alteration {
            Alteration::AddColumn(spec) => names.insert(&spec.name),
            Alteration::ModifyColumn(spec) => names.contains(&spec.name),
            Alteration::DropColumn(name) => names.remove(name),
            Alteration::RenameColumn { from, to } => names.remove(from) && names.insert(to),
            _ => true,
        })
    }

    fn apply(&mut self, alteration: &Alteration, columns: &mut Vec<Column>) -> Result<()> {
        let has = |columns: &[Column], name: &str| columns.iter().any(|column| column.name == name);
        match alteration {
            Alteration::AddColumn(spec) | Alteration::ModifyColumn(spec)
                if spec.is_virtual || self.virtual_columns.contains(&spec.name) =>
            {
                self.virtual_columns.retain(|name| *name != spec.name);
                self.virtual_columns.push(spec.name.clone());
            }
            Alteration::ModifyColumn(spec) if !self.learnt && !has(columns, &spec.name) => {
                return Err(no_such_column(&spec.name));
            }
            Alteration::AddColumn(ColumnSpec {
                name, data_type: None, type_from: Some((parent, _)), ..
            }) if !self.learnt => {
                return Err(Error::data(format!(
                    "column {name} takes its type from {}, whose definition is not at hand",
                    parent.name
                )));
            }
            Alteration::AddColumn(spec) | Alteration::ModifyColumn(spec) => set_column(columns, spec),
            Alteration::DropColumn(name) => {
                columns.retain(|column| column.name != *name);
                self.virtual_columns.retain(|column| column != name);
                self.keys.retain(|key| !key.columns.contains(name));
            }
            Alteration::RenameColumn { from, to } => {
                if !self.learnt
                    && !has(columns, from)
                    && !has(columns, to)
                    && !self.virtual_columns.contains(from)
                {
                    return Err(no_such_column(from));
                }
                if !has(columns, to) {
                    let in_keys = self.keys.iter_mut().flat_map(|key| &mut key.columns);
                    let names =
                        columns.iter_mut().map(|column| &mut column.name).chain(&mut self.virtual_columns);
                    names.chain(in_keys).filter(|name| *name == from).for_each(|name| name.clone_from(to));
                }
            }
            Alteration::AddKey(key) => {
                self.keys.retain(|old| !(key.primary && old.primary) && old != key);
                self.keys.push(key.clone());
            }
            Alteration::DropKey(dropped) => self.keys.retain(|key| match dropped {
                KeyName::Primary => !key.primary,
                KeyName::Named(name) => key.name.as_ref() != Some(name),
                KeyName::Unique(columns) => key.primary || key.columns != *columns,
            }),
            Alteration::RenameKey { from, to } => {
                self.keys
                    .iter_mut()
                    .flat_map(|key| &mut key.name)
                    .filter(|name| *name == from)
                    .for_each(|name| name.clone_from(to));
            }
        }
        Ok(())
    }

    /// The primary key, else the first unique key of NOT NULL columns.
    fn choose_key(&self, def: &mut TableDef) -> Result<Vec<usize>> {
        let mut chosen = Vec::new();
        for key in &self.keys {
            let indexes: Option<Vec<usize>> = key.columns.iter().map(|name| def.column_index(name)).collect();
            let Some(indexes) = indexes else {
                let is_unknown =
                    |name: &&String| def.column_index(name).is_none() && !self.virtual_columns.contains(name);
                match key.columns.iter().find(is_unknown) {
                    Some(name) if !self.learnt => return Err(no_such_column(name)),
                    _ => continue,
                }
            };
            if key.primary {
                indexes.iter().for_each(|index| def.columns[*index].nullable = false);
                return Ok(indexes);
            }
            if chosen.is_empty() && indexes.iter().all(|index| !def.columns[*index].nullable) {
                chosen = indexes;
            }
        }
        Ok(chosen)
    }
}

fn set_column(columns: &mut Vec<Column>, spec: &ColumnSpec) {
    let index = columns.iter().position(|column| column.name == spec.name).unwrap_or_else(|| {
        columns.push(Column::new(&spec.name, DataType::Unknown));
        columns.len() - 1
    });
    let column = &mut columns[index];
    column.data_type = spec.data_type.clone().unwrap_or_else(|| column.data_type.clone());
    column.nullable = spec.nullable.unwrap_or(column.nullable);
}

fn no_such_column(name: &str) -> Error {
    Error::data(format!("the table's definition has no column {name}"))
}

//! Applies a committed DDL statement to the catalog.

use std::sync::Arc;

use ddl::{Ddl, Statement};
use trail::model::{Op, SchemaChange, TableDef, TableName};
use trail::{Error, Result};

use crate::catalog::{Catalog, Dictionary, Table, TableId};

/// Returns what tells consumers of it: the operation, the definition after it, and its changes.
pub(super) fn apply(
    statement: &Statement,
    id: TableId,
    catalog: &mut Catalog,
    dictionary: &mut dyn Dictionary,
) -> Result<(Op, Arc<TableDef>, Vec<SchemaChange>)> {
    let ddl = statement.ddl.as_ref().map_err(not_understood)?;
    let before = last_definition(id, catalog, dictionary)?;
    let after = follow(ddl, id, catalog, dictionary)?;
    let mut changes = statement.schema_changes(&after);
    // Only the catalog knows which of a table's constraints is its key.
    changes.retain(|change| *change != SchemaChange::Rekey);
    let is_rename = matches!(changes[..], [SchemaChange::RenameColumn { .. }]);
    if matches!(ddl, Ddl::Alter(_)) && !is_rename && !key_names(&before).eq(key_names(&after)) {
        changes.push(SchemaChange::Rekey);
    }
    Ok((if *ddl == Ddl::Truncate { Op::Truncate } else { Op::Ddl }, after, changes))
}

fn key_names(table: &TableDef) -> impl Iterator<Item = &str> {
    table.key.iter().map(|index| &*table.columns[*index].name)
}

fn follow(
    ddl: &Ddl,
    id: TableId,
    catalog: &mut Catalog,
    dictionary: &mut dyn Dictionary,
) -> Result<Arc<TableDef>> {
    let name = catalog.name(id).clone();
    let after = match ddl {
        Ddl::Create(Some(elements)) => {
            Some(Table::empty(name, false).altered(elements).map_err(|error| not_understood(&error))?)
        }
        Ddl::Create(None) => {
            catalog.set(id, None);
            Some(catalog.get(id, dictionary)?.table.clone())
        }
        Ddl::Alter(alterations) => {
            Some(catalog.get(id, dictionary)?.table.altered(alterations).map_err(|error| {
                error.hint(
                    "Give the table's definition as it was before the first row, with --tables or TABLEDEFS.",
                )
            })?)
        }
        Ddl::Rename(to) => return rename(id, &TableName { name: to.clone(), ..name }, catalog, dictionary),
        Ddl::Drop => None,
        Ddl::Truncate => return Ok(catalog.get(id, dictionary)?.table.def.clone()),
        Ddl::PartitionRows(_) => {
            tracing::warn!(
                "a partition of {name} was dropped, truncated or exchanged. The redo has no record of its rows, \
                 so consumers get only the statement. Load the table again if they must match it."
            );
            Some(catalog.get(id, dictionary)?.table.clone())
        }
    };
    let def = match &after {
        Some(table) => table.def.clone(),
        None => last_definition(id, catalog, dictionary)?,
    };
    catalog.set(id, after);
    Ok(def)
}

fn rename(
    from: TableId,
    name: &TableName,
    catalog: &mut Catalog,
    dictionary: &mut dyn Dictionary,
) -> Result<Arc<TableDef>> {
    let to = catalog.id(name.catalog.as_deref(), &name.owner, &name.name);
    let old = last_definition(from, catalog, dictionary)?;
    let moved = catalog.find(from, dictionary)?.map(|known| known.table.renamed(name.clone()));
    catalog.set(from, None);
    if !catalog.is_selected(to) {
        return Ok(old);
    }
    if !catalog.is_selected(from) {
        tracing::warn!(
            "{} was renamed to {name}, which is captured from here on, without its rows so far",
            old.name
        );
    }
    catalog.set(to, moved);
    Ok(catalog.get(to, dictionary)?.table.def.clone())
}

/// With no columns if none is known.
fn last_definition(
    id: TableId,
    catalog: &mut Catalog,
    dictionary: &mut dyn Dictionary,
) -> Result<Arc<TableDef>> {
    let known = catalog.find(id, dictionary)?.map(|known| known.table.def.clone());
    Ok(known.unwrap_or_else(|| Table::empty(catalog.name(id).clone(), true).def))
}

pub(super) fn not_understood(error: &Error) -> Error {
    error.clone().at("a DDL statement cannot be understood").hint(
        "Rows after it might be read wrongly. Exclude the table, or position the group after this SCN \
         and load the table again.",
    )
}

//! Applies a committed DDL statement to the catalog.

use std::sync::Arc;

use trail::model::{Op, TableDef, TableName};
use trail::{Error, Result};

use crate::catalog::{Catalog, Dictionary, Table, TableId};
use crate::ddl::{self, Ddl};
use crate::output::Outputs;

/// Returns the record that tells consumers of it, if any is due.
pub(super) fn apply(
    sql: &str,
    id: TableId,
    catalog: &mut Catalog,
    dictionary: &mut dyn Dictionary,
    outputs: &Outputs,
) -> Result<Option<(Op, Arc<TableDef>)>> {
    let Some(statement) = ddl::parse(sql).map_err(not_understood)? else { return Ok(None) };
    let name = catalog.name(id).clone();
    let after = match statement.ddl.map_err(not_understood)? {
        Ddl::Create(Some(elements)) => {
            Some(Table::empty(name, false).altered(&elements).map_err(not_understood)?)
        }
        Ddl::Create(None) => {
            catalog.set(id, None);
            Some(catalog.get(id, dictionary)?.table.clone())
        }
        Ddl::Alter(alterations) => {
            Some(catalog.get(id, dictionary)?.table.altered(&alterations).map_err(|error| {
                error.hint(
                    "Give the table's definition as it was before the first row, with --tables or TABLEDEFS.",
                )
            })?)
        }
        Ddl::Rename(to) => return rename(id, &TableName { name: to, ..name }, catalog, dictionary, outputs),
        Ddl::Drop => None,
        Ddl::Truncate => return Ok(Some((Op::Truncate, catalog.get(id, dictionary)?.table.def.clone()))),
        Ddl::PartitionRows => {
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
    Ok(Some((Op::Ddl, def)))
}

fn rename(
    from: TableId,
    name: &TableName,
    catalog: &mut Catalog,
    dictionary: &mut dyn Dictionary,
    outputs: &Outputs,
) -> Result<Option<(Op, Arc<TableDef>)>> {
    let to = catalog.id(name.catalog.as_deref(), &name.owner, &name.name, outputs);
    let old = last_definition(from, catalog, dictionary)?;
    let moved = catalog.find(from, dictionary)?.map(|known| known.table.renamed(name.clone()));
    catalog.set(from, None);
    if !catalog.is_selected(to) {
        return Ok(Some((Op::Ddl, old)));
    }
    if !catalog.is_selected(from) {
        tracing::warn!(
            "{} was renamed to {name}, which is captured from here on, without its rows so far",
            old.name
        );
    }
    catalog.set(to, moved);
    Ok(Some((Op::Ddl, catalog.get(to, dictionary)?.table.def.clone())))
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

fn not_understood(error: Error) -> Error {
    error.at("a DDL statement cannot be understood").hint(
        "Rows after it might be read wrongly. Exclude the table, or position the group after this SCN \
         and load the table again.",
    )
}

//! What DDL does to the values and the type of a column.

use std::sync::Arc;

use trail::model::{Column, DataType, Fill};
use trail::sql::quoted;
use trail::{Error, Position, Result};

use crate::database::batch::{Batch, Statement};
use crate::database::catalog::TargetTable;
use crate::database::connection::Connection;
use crate::database::handler::misfit;
use crate::database::relation::TargetColumn;
use crate::database::storage::Storage;
use crate::stale_values::{self, Question};
use crate::{Operation, TableId};

/// Why the table's rows could not be made what the DDL has made of the source's, if so.
pub fn stale_values(
    connection: &mut dyn Connection,
    target: &TargetTable,
    operation: &Operation<'_>,
) -> Result<Option<String>> {
    stale_values::stale_values(operation, |question| match question {
        Question::IsUnfilled(name) => {
            let is_blank =
                target.column(name).map(|column| is_empty(connection, target, column)).transpose()?;
            Ok(target.exists() && is_blank != Some(false) && target.has_rows(connection)?)
        }
        Question::HasWideText(name) => {
            target.column(name).filter(|column| is_text(column)).map_or(Ok(false), |column| {
                target.has_row_with(
                    connection,
                    &format!("length({0}) <> octet_length({0})", quoted(&column.name)),
                )
            })
        }
    })
}

fn is_text(column: &TargetColumn) -> bool {
    // A `character(n)` pads by itself.
    matches!(column.storage, Storage::Text | Storage::Varchar { .. }) && column.cast != "bpchar"
        || column.declared.is_empty()
}

/// The source gives a new column's default to the rows that exist, and logs no change to them.
pub fn fill(
    connection: &mut dyn Connection,
    target: &TargetTable,
    column: &Column,
    fill: &Fill,
) -> Result<()> {
    let Fill::Value(default) = fill else { return Ok(()) };
    let added = target.columns_for([&*column.name])?.remove(0);
    let sql = format!("UPDATE {} SET {} = $1", target.sql(), quoted(&added.name));
    let mut batch = Batch::default();
    let bound = batch.push(
        &Arc::new(Statement { sql, ..Statement::default() }),
        (Position::default(), TableId(0)),
        |values| added.storage_for(column).bind_as(default.as_row().get(0), &column.data_type, values),
    );
    bound.map_err(|cause| misfit(&column.name, cause))?;
    connection.apply(&batch).map_err(|failure| failure.cause.into_error())
}

pub fn pad(
    connection: &mut dyn Connection,
    target: &TargetTable,
    column: &Column,
    blanks: Option<u32>,
) -> Result<()> {
    let (present, DataType::Char { length, .. }) =
        (target.columns_for([&*column.name])?.remove(0), &column.data_type)
    else {
        return Ok(());
    };
    if !is_text(&present) {
        return Ok(());
    }
    let (name, padding) =
        (quoted(&present.name), " ".repeat(blanks.unwrap_or(*length).min(u16::MAX.into()) as usize));
    let table = target.sql();
    connection.script(&format!("UPDATE {table} SET {name} = substr({name} || '{padding}', 1, {length}) WHERE length({name}) < {length}"))
}

pub fn is_empty(
    connection: &mut dyn Connection,
    target: &TargetTable,
    column: &TargetColumn,
) -> Result<bool> {
    target
        .has_row_with(connection, &format!("{} IS NOT NULL", quoted(&column.name)))
        .map(|has_value| !has_value)
}

/// Gives the column the `wanted` type. Its values are read as the one that it goes `through`.
pub fn retype(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    column: &TargetColumn,
    (wanted, through): (&str, &str),
) -> Result<()> {
    if let Some(action) = connection.dialect().retyping(column, wanted, through) {
        return target.alter(connection, &action);
    }
    let mut columns = target.columns.clone();
    columns
        .iter_mut()
        .filter(|other| other.name == column.name)
        .for_each(|column| wanted.clone_into(&mut column.declared));
    let indexes = connection.features(&target.relation)?.indexes;
    let is_key = |name: &String| columns.iter().any(|column| column.is_key && column.name == *name);
    let key_columns = columns.iter().filter(|column| column.is_key).count();
    let key = indexes.iter().find(|index| {
        index.is_unique && index.columns.len() == key_columns && index.columns.iter().all(is_key)
    });
    let key: Vec<_> = key.iter().flat_map(|index| &index.columns).map(String::as_str).collect();
    let name = quoted(&column.name);
    if connection.redefine(&target.relation, &columns, &key)? {
        tracing::info!("gave the column {name} of {} the type `{wanted}`", target.sql());
        return target.refresh(connection);
    }
    // A key's values are still checked one by one.
    if column.is_key {
        return Ok(());
    }
    target.alter(connection, &format!("ADD COLUMN redotrail_retyped {wanted}"))?;
    connection.script(&format!("UPDATE {} SET redotrail_retyped = {name}", target.sql()))?;
    target.alter(connection, &format!("DROP COLUMN {name}"))?;
    target.alter(connection, &format!("RENAME COLUMN redotrail_retyped TO {name}"))
}

/// For a column that has values of another type too. Only text holds two kinds.
pub fn widen(connection: &mut dyn Connection, target: &mut TargetTable, source: &Column) -> Result<()> {
    let (dialect, Some(column)) = (connection.dialect(), target.column(&source.name).cloned()) else {
        return Ok(());
    };
    let wanted = &*connection.unbounded_type(source)?;
    if column.declared.eq_ignore_ascii_case(wanted)
        || column.storage == Storage::Text
        || column.declared.is_empty()
    {
        return Ok(());
    }
    let wanted = if is_empty(connection, target, &column)? {
        wanted
    } else {
        dialect.unbounded_type(&DataType::Unknown)
    };
    retype(connection, target, &column, (wanted, wanted))
}

pub fn rename(connection: &mut dyn Connection, target: &mut TargetTable, from: &str, to: &str) -> Result<()> {
    let (Some(old), None) = (target.column(from), target.column(to)) else { return Ok(()) };
    let action = format!("RENAME COLUMN {} TO {}", quoted(&old.name), quoted(&target.column_name(to)?));
    target.alter(connection, &action)
}

/// Frees the column's name, and keeps its values.
pub fn set_aside(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    column: &TargetColumn,
    operation: &Operation<'_>,
) -> Result<()> {
    let stem = &column.name[..column.name.floor_char_boundary(30)];
    let aside = format!("{stem}_dropped_{}", operation.transaction.commit_scn);
    target.alter(connection, &format!("RENAME COLUMN {} TO {}", quoted(&column.name), quoted(&aside)))
}

pub fn not_understood(target: &TargetTable, operation: &Operation<'_>) -> Error {
    let statement = operation.change.statement.unwrap_or_default();
    Error::data(format!("it is not known what this statement does: {statement}"))
        .hint(format!("Do the same to {} by hand, then skip its transaction.", target.sql()))
}

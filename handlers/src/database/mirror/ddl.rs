//! Keeps a target table's columns in step with the source's. Each step bears repeating.

use std::sync::Arc;

use trail::model::{Column, DataType, Decimal, RowBuf, TableDef, Value};
use trail::sql::quoted;
use trail::{Error, Position, Result};

use super::ddl_text::{DdlText, Filling};
use crate::TableId;
use crate::database::batch::{Batch, Statement, quoted_list};
use crate::database::catalog::TargetTable;
use crate::database::connection::Connection;
use crate::database::dialect::Retyping;
use crate::database::handler::misfit;

pub fn create(connection: &mut dyn Connection, target: &mut TargetTable, table: &TableDef) -> Result<()> {
    let dialect = connection.dialect();
    let names = table.columns.iter().map(|column| dialect.name(&column.name)).collect::<Result<Vec<_>>>()?;
    let line = |(name, column): (&String, &Column)| {
        format!("{} {}", quoted(name), dialect.column_type(&column.data_type))
    };
    let mut lines: Vec<_> = names.iter().zip(&table.columns).map(line).collect();
    if !table.key.is_empty() {
        // KEYCOLS may name columns that can be NULL.
        let kind = if table.key.iter().any(|index| table.columns[*index].nullable) {
            "UNIQUE"
        } else {
            "PRIMARY KEY"
        };
        lines.push(format!("{kind} ({})", quoted_list(table.key.iter().map(|index| &*names[*index]))));
    }
    target.create(connection, &lines)
}

/// `table` is the definition after the statement. A column goes only if the statement names it, so that
/// the target's own columns stay.
pub fn apply(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    table: &TableDef,
    statement: &str,
) -> Result<()> {
    let (text, dialect) = (DdlText::new(statement), connection.dialect());
    let present = |target: &TargetTable, name: &str| target.column(name).map(|column| quoted(&column.name));
    if text.moves_rows() && dialect.is_reported() {
        tracing::warn!("{} keeps its rows, though the source ran: {statement}", target.sql());
    }
    if let Some((old, new)) = text.renamed_column()
        && let (Some(old), None, Some(_)) =
            (present(target, old), present(target, new), table.column_index(new))
    {
        target.alter(connection, &format!("RENAME COLUMN {old} TO {}", quoted(&dialect.name(new)?)))?;
    }
    for name in text.dropped_columns().into_iter().filter(|name| table.column_index(name).is_none()) {
        if let Some(column) = present(target, name) {
            target.alter(connection, &format!("DROP COLUMN {column}"))?;
        }
    }
    for column in &table.columns {
        if target.column(&column.name).is_none() {
            add(connection, target, column, &text.filling(&column.name))?;
        } else if text.modifies(&column.name) {
            retype(connection, target, column)?;
        }
    }
    Ok(())
}

/// For a definition that has grown without a DDL record, as one that is learnt from statements does.
pub fn add_unannounced_columns(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    table: &TableDef,
) -> Result<()> {
    for column in &table.columns {
        if target.column(&column.name).is_none() {
            if connection.dialect().is_reported() {
                tracing::warn!(
                    "{} lacks a column for {}; the rows that it has get NULL",
                    target.sql(),
                    column.name
                );
            }
            add(connection, target, column, &Filling::Null)?;
        }
    }
    Ok(())
}

fn add(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    column: &Column,
    filling: &Filling,
) -> Result<()> {
    let declared = connection.dialect().column_type(&column.data_type);
    target.add_column(connection, &column.name, &declared)?;
    // Oracle gives the default to the rows that exist, and logs no change to them.
    if *filling == Filling::Null
        || connection.first(&format!("SELECT 1 FROM {} LIMIT 1", target.sql()), &[])?.is_none()
    {
        return Ok(());
    }
    let default = default_cell(column, filling).ok_or_else(|| {
        Error::data(format!("the new column {} has a default that only the source can compute", column.name))
            .hint(format!("Add the column to {} and fill it by hand, then start again.", target.sql()))
    })?;
    let added = target.columns_for([&*column.name])?.remove(0);
    let sql = format!("UPDATE {} SET {} = $1", target.sql(), quoted(&added.name));
    let mut batch = Batch::default();
    let bound = batch.push(
        &Arc::new(Statement { sql, ..Statement::default() }),
        (Position::default(), TableId(0)),
        |values| default.as_row().cells().try_for_each(|cell| added.storage.bind_cell(cell, values)),
    );
    bound.map_err(|cause| misfit(&column.name, cause))?;
    connection.apply(&batch).map_err(|failure| failure.cause.into_error())
}

fn default_cell(column: &Column, filling: &Filling) -> Option<RowBuf> {
    let Filling::Literal(text) = filling else { return None };
    let row = |value: Value<'_>| RowBuf::from_iter([value]);
    match column.data_type {
        DataType::Number { precision, scale } => {
            let mut scratch = String::new();
            let number = Decimal::parse(text, &mut scratch)?;
            let decimals = number.as_str().split_once('.').map_or(0, |(_, fraction)| fraction.len());
            let is_rounded =
                scale.or(precision.map(|_| 0)).is_some_and(|scale| decimals as i64 > scale.into());
            (!is_rounded).then(|| row(Value::Number(number)))
        }
        DataType::Char { length, .. } if text.is_ascii() => {
            Some(row(Value::Text(&format!("{text:0$}", length as usize))))
        }
        DataType::Varchar { .. } | DataType::Clob { .. } => Some(row(Value::Text(text))),
        _ => None,
    }
}

/// Follows a `MODIFY`, if the target's column has one of the bounded types that the source's could outgrow.
fn retype(connection: &mut dyn Connection, target: &mut TargetTable, column: &Column) -> Result<()> {
    let (dialect, present) = (connection.dialect(), target.columns_for([&*column.name])?.remove(0));
    let (name, wanted) = (quoted(&present.name), dialect.column_type(&column.data_type));
    if present.declared.eq_ignore_ascii_case(&wanted) {
        return Ok(());
    }
    match dialect.retyping(&present, &column.data_type) {
        Some(Retyping::InPlace(action)) => target.alter(connection, &action),
        Some(Retyping::ByCopy) => {
            target.alter(connection, &format!("ADD COLUMN redotrail_retyped {wanted}"))?;
            connection.script(&format!("UPDATE {} SET redotrail_retyped = {name}", target.sql()))?;
            target.alter(connection, &format!("DROP COLUMN {name}"))?;
            target.alter(connection, &format!("RENAME COLUMN redotrail_retyped TO {name}"))
        }
        None => Ok(()),
    }
}

//! Keeps a target table's columns in step with the source's. Each step bears repeating.

use std::sync::Arc;

use trail::model::{Change, Column, DataType, Fill, SchemaChange, TableDef};
use trail::sql::quoted;
use trail::{Error, Position, Result};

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
    change: &Change<'_>,
) -> Result<()> {
    let dialect = connection.dialect();
    let present = |target: &TargetTable, name: &str| target.column(name).map(|column| quoted(&column.name));
    // `MAP` may have left out a column that the statement names.
    let defined = |name: &str| table.columns.iter().find(|column| column.name == name);
    for schema_change in &change.schema {
        match schema_change {
            SchemaChange::Drop
            | SchemaChange::RenameTable { .. }
            | SchemaChange::RowsChangedWithoutRedo { .. }
                if !dialect.is_scratch() =>
            {
                let statement = change.statement.unwrap_or_default();
                tracing::warn!("{} keeps its rows, though the source ran: {statement}", target.sql());
            }
            SchemaChange::RenameColumn { from, to }
                if let (Some(old), None, Some(_)) =
                    (present(target, from), present(target, to), defined(to)) =>
            {
                target
                    .alter(connection, &format!("RENAME COLUMN {old} TO {}", quoted(&dialect.name(to)?)))?;
            }
            SchemaChange::DropColumn(name)
                if let (Some(column), None) = (present(target, name), defined(name)) =>
            {
                target.alter(connection, &format!("DROP COLUMN {column}"))?;
            }
            SchemaChange::AddColumn { name, fill }
                if let (None, Some(column)) = (present(target, name), defined(name)) =>
            {
                add(connection, target, column, fill)?;
            }
            SchemaChange::Retype(name)
                if let (Some(_), Some(column)) = (present(target, name), defined(name)) =>
            {
                retype(connection, target, column)?;
            }
            SchemaChange::Unknown => {
                let statement = change.statement.unwrap_or_default();
                return Err(Error::data(format!("it is not known what this statement does: {statement}"))
                    .hint(format!("Do the same to {} by hand, then skip its transaction.", target.sql())));
            }
            _ => {}
        }
    }
    Ok(())
}

/// For a definition that has grown without a DDL record. The rows that the table has get NULL, which is right if
/// the definition is learnt from statements, or with `may_be_null`.
pub fn add_unannounced_columns(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    table: &TableDef,
    may_be_null: bool,
) -> Result<()> {
    for column in &table.columns {
        if target.column(&column.name).is_some() {
            continue;
        }
        let lack = format!("{} lacks a column for {}", target.sql(), column.name);
        if !may_be_null && target.has_rows(connection)? {
            if column.data_type != DataType::Unknown {
                let declared = connection.dialect().column_type(&column.data_type);
                return Err(Error::data(format!("{lack}, and no DDL in the trail has added one")).hint(format!(
                    "Add it as {declared}, and fill it if the source's rows have values there. Or leave it out with \
                     COLSEXCEPT."
                )));
            }
            tracing::warn!("{lack}; the rows that it has get NULL");
        }
        add(connection, target, column, &Fill::Null)?;
    }
    Ok(())
}

fn add(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    column: &Column,
    fill: &Fill,
) -> Result<()> {
    let declared = connection.dialect().column_type(&column.data_type);
    target.add_column(connection, &column.name, &declared)?;
    // The source gives the default to the rows that exist, and logs no change to them.
    if *fill == Fill::Null || !target.has_rows(connection)? {
        return Ok(());
    }
    let Fill::Value(default) = fill else {
        let cause = format!("the new column {} has a default that only the source can compute", column.name);
        return Err(Error::data(cause)
            .hint(format!("Add the column to {} and fill it by hand, then start again.", target.sql())));
    };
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

/// Follows a change of type, if the target's column has one of the bounded types that the source's could outgrow.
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

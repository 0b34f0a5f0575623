//! Keeps a change table in step with its source, so that its rows, applied in order, give the source's.

use trail::model::{Column, Fill, SchemaChange, TableName};
use trail::{Error, Kind, Result};

use super::settings::Settings;
use crate::Operation;
use crate::database::catalog::TargetTable;
use crate::database::connection::Connection;
use crate::database::schema::tables::Places;
use crate::database::schema::{columns, tables};

fn is_subscribed(connection: &mut dyn Connection, target: &TargetTable) -> Result<bool> {
    let dialect = connection.dialect();
    let query = format!("SELECT 1 FROM {} WHERE relation = $1", dialect.own("subscriber_views"));
    Ok(connection.first(&query, &[&dialect.identity(&target.relation)])?.is_some())
}

/// The names of the tables that the DDL takes away, or puts others in place of.
fn moved_tables(operation: &Operation<'_>) -> Vec<TableName> {
    let name = &operation.table.name;
    let moved = |change: &SchemaChange| match change {
        SchemaChange::RenameTable { from, .. } => vec![from.beside(name), name.clone()],
        SchemaChange::Create | SchemaChange::Drop | SchemaChange::Restore { .. } => vec![name.clone()],
        _ => Vec::new(),
    };
    operation.change.schema.iter().flat_map(moved).collect()
}

/// A subscriber's view would go with the table, and show no later change. So such a table stays where it is.
fn is_pinned(
    connection: &mut dyn Connection,
    settings: &Settings,
    operation: &Operation<'_>,
) -> Result<bool> {
    for name in moved_tables(operation) {
        let target = settings.find(connection, &name)?;
        if is_subscribed(connection, &target)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn stale_rows(
    connection: &mut dyn Connection,
    settings: &Settings,
    operation: &Operation<'_>,
) -> Result<Option<String>> {
    let schema = &operation.change.schema;
    // Its subscribers may hold rows that it has purged.
    if let Some(effect) =
        schema.iter().find_map(SchemaChange::unlogged_effect).filter(|_| is_captured(settings, operation))
    {
        return Ok(Some(effect));
    }
    if !is_pinned(connection, settings, operation)? {
        return tables::lost_rows(connection, settings, operation);
    }
    let takes_rows = schema.contains(&SchemaChange::Replace) && !schema.contains(&SchemaChange::Create)
        || schema.iter().any(|change| matches!(change, SchemaChange::RenameTable { .. }))
            && !schema.contains(&SchemaChange::Drop);
    Ok(takes_rows.then(|| {
        "its subscribers would keep the rows of another table than the one that has its name".to_owned()
    }))
}

/// Whether the source has made a table anew whose change table stays.
pub fn needs_truncate(
    connection: &mut dyn Connection,
    settings: &Settings,
    operation: &Operation<'_>,
) -> Result<bool> {
    Ok(operation.change.starts_anew() && is_pinned(connection, settings, operation)?)
}

/// `false` if all that the DDL does to rows is to fill columns that the handler leaves out.
fn is_captured(settings: &Settings, operation: &Operation<'_>) -> bool {
    let matters = |change: &SchemaChange| match change {
        SchemaChange::AddColumn { name, fill: Fill::Unknown } => takes(settings, operation, name),
        other => other.unlogged_effect().is_some(),
    };
    operation.change.schema.iter().any(matters)
}

fn takes(settings: &Settings, operation: &Operation<'_>, column: &str) -> bool {
    let listed = &settings.layout(&operation.table.name).columns;
    listed.as_ref().is_none_or(|listed| {
        listed.iter().any(|(name, _)| name == column || operation.table.name.dbms.fold(name) == column)
    })
}

pub fn follow(connection: &mut dyn Connection, settings: &Settings, operation: &Operation<'_>) -> Result<()> {
    let moves_tables = !moved_tables(operation).is_empty() && !is_pinned(connection, settings, operation)?;
    if moves_tables && !tables::follow(connection, settings, operation)? {
        return Ok(());
    }
    let (table, mut target) = (operation.table, settings.find(connection, &operation.table.name)?);
    if !target.exists() {
        return Ok(());
    }
    target.claim(connection, &table.name, &settings.change_set)?;
    let defined = |name: &str| {
        table.columns.iter().find(|column| column.name == name && takes(settings, operation, name))
    };
    for change in &operation.change.schema {
        match change {
            SchemaChange::RenameColumn { from, to }
                if target.column(from).is_some() && defined(to).is_some() =>
            {
                set_column_aside(connection, &mut target, to, operation)?;
                columns::rename(connection, &mut target, from, to)?;
            }
            SchemaChange::AddColumn { name, fill } if let Some(column) = defined(name) => {
                if !operation.change.has_shared_target() {
                    set_column_aside(connection, &mut target, name, operation)?;
                }
                if target.column(name).is_none() {
                    let declared = connection.unbounded_type(column)?;
                    target.add_column(connection, name, &declared)?;
                }
                widen(connection, &mut target, column)?;
                columns::fill(connection, &target, column, fill)?;
            }
            SchemaChange::Retype(name) if let Some(column) = defined(name) => {
                widen(connection, &mut target, column)?
            }
            SchemaChange::Pad { name, blanks }
                if let (Some(_), Some(column)) = (target.column(name), defined(name)) =>
            {
                columns::pad(connection, &target, column, *blanks)?;
            }
            // Under a subscription, the successor's columns meet those of the table that it replaces.
            SchemaChange::Replace => {
                table.columns.iter().try_for_each(|column| widen(connection, &mut target, column))?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// A dropped column stays, so one that takes its name must not take its values too.
fn set_column_aside(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    name: &str,
    operation: &Operation<'_>,
) -> Result<()> {
    let Some(column) = target.column(name).cloned() else { return Ok(()) };
    let is_taken_by_renaming = !matches!(operation.change.schema[0], SchemaChange::AddColumn { .. });
    if !is_taken_by_renaming && columns::is_empty(connection, target, &column)? {
        return Ok(());
    }
    if is_subscribed(connection, target)? {
        return Err(Error::data(format!("{name} is now another column, and a subscriber's view would go on showing the old one"))
            .hint("Let the subscribers read their windows, drop their subscriptions, start again, and make them anew."));
    }
    columns::set_aside(connection, target, &column, operation)
}

fn widen(connection: &mut dyn Connection, target: &mut TargetTable, column: &Column) -> Result<()> {
    let name = &column.name;
    columns::widen(connection, target, column).map_err(|error| match error.kind() {
        Kind::Service => error.hint(format!(
            "Let the subscribers of {name} read their windows, drop their subscriptions, start again, and make them anew."
        )),
        _ => error,
    })
}

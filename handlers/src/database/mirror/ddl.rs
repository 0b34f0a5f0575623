//! Keeps a mirrored table's columns and key in step with the source's.

use trail::model::{Column, DataType, Fill, SchemaChange, TableDef};
use trail::sql::quoted;
use trail::{Error, Result};

use super::finding::drop_own_indexes;
use crate::Operation;
use crate::database::batch::quoted_list;
use crate::database::catalog::TargetTable;
use crate::database::connection::Connection;
use crate::database::relation::{Index, TargetColumn};
use crate::database::schema::columns;

pub fn create(connection: &mut dyn Connection, target: &mut TargetTable, table: &TableDef) -> Result<()> {
    let names =
        table.columns.iter().map(|column| target.column_name(&column.name)).collect::<Result<Vec<_>>>()?;
    let line = |(name, column): (&String, &Column)| {
        Ok(format!("{} {}", quoted(name), connection.column_type(column)?))
    };
    let mut lines = names.iter().zip(&table.columns).map(line).collect::<Result<Vec<_>>>()?;
    if !table.key.is_empty() {
        let kind = if has_nullable_key(table) { "UNIQUE" } else { "PRIMARY KEY" };
        lines.push(format!("{kind} ({})", quoted_list(table.key.iter().map(|index| &*names[*index]))));
    }
    target.create(connection, &lines)
}

/// `KEYCOLS` may name columns that can be NULL.
fn has_nullable_key(table: &TableDef) -> bool {
    table.key.iter().any(|index| table.columns[*index].nullable)
}

/// A column goes only if the statement names it, so that the target's own columns stay.
fn dropped_columns(target: &TargetTable, operation: &Operation<'_>) -> Vec<String> {
    let dropped = |change: &SchemaChange| match change {
        SchemaChange::DropColumn(name) if operation.table.column_index(name).is_none() => {
            target.column(name).map(|column| column.name.clone())
        }
        _ => None,
    };
    operation.change.schema.iter().filter_map(dropped).collect()
}

pub fn apply(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    operation: &Operation<'_>,
) -> Result<()> {
    let (table, changes) = (operation.table, &operation.change.schema);
    let keeps_rows = changes.contains(&SchemaChange::KeepRows);
    // `MAP` may have left out a column that the statement names.
    let defined = |name: &str| table.columns.iter().find(|column| column.name == name);
    let dropped = dropped_columns(target, operation);
    if !dropped.is_empty()
        || changes.iter().any(|change| matches!(change, SchemaChange::Retype(_) | SchemaChange::Rekey))
    {
        drop_own_indexes(connection, &target.relation)?;
    }
    for change in changes {
        match change {
            SchemaChange::RenameColumn { from, to } if defined(to).is_some() => {
                if let (Some(old), Some(present)) = (target.column(from), target.column(to).cloned())
                    && old.name != present.name
                {
                    if !keeps_rows && !columns::is_empty(connection, target, &present)? {
                        return Err(Error::data(format!(
                            "{from} is renamed to {to}, and {} has values in both",
                            target.sql()
                        ))
                        .hint(
                            "Drop or rename the one that does not hold the source's values, and start again.",
                        ));
                    }
                    columns::set_aside(connection, target, &present, operation)?;
                }
                columns::rename(connection, target, from, to)?
            }
            SchemaChange::AddColumn { name, fill } if let Some(column) = defined(name) => {
                // Its user may have added it ahead. A history may have the values of an earlier one of that name.
                if let Some(present) = target.column(name).cloned()
                    && (keeps_rows || *fill == Fill::Null)
                    && !columns::is_empty(connection, target, &present)?
                {
                    if *fill == Fill::Unknown || operation.change.has_shared_target() {
                        continue;
                    }
                    columns::set_aside(connection, target, &present, operation)?;
                }
                if target.column(name).is_none() {
                    let declared = connection.column_type(column)?;
                    target.add_column(connection, name, &declared)?;
                }
                columns::fill(connection, target, column, fill)?;
            }
            SchemaChange::Retype(name)
                if let (Some(present), Some(column)) = (target.column(name).cloned(), defined(name)) =>
            {
                retype(connection, target, (&present, column), operation)?;
            }
            SchemaChange::Pad { name, blanks }
                if let (Some(_), Some(column)) = (target.column(name), defined(name)) =>
            {
                columns::pad(connection, target, column, *blanks)?;
            }
            SchemaChange::Unknown => return Err(columns::not_understood(target, operation)),
            _ => {}
        }
    }
    // SQLite drops no column of a key.
    if changes.contains(&SchemaChange::Rekey) {
        rekey(connection, target, table, &dropped)?;
    }
    // PostgreSQL drops a column's indexes by itself, as the source does.
    if !dropped.is_empty() && target.relation.schema.is_none() {
        let indexes = connection.features(&target.relation)?.indexes.into_iter();
        let is_made = |index: &Index| !index.name.starts_with("sqlite_autoindex");
        for index in
            indexes.filter(|index| is_made(index) && index.columns.iter().any(|name| dropped.contains(name)))
        {
            connection.script(&format!("DROP INDEX {}", quoted(&index.name)))?;
        }
    }
    dropped.iter().try_for_each(|name| target.alter(connection, &format!("DROP COLUMN {}", quoted(name))))
}

fn retype(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    (present, column): (&TargetColumn, &Column),
    operation: &Operation<'_>,
) -> Result<()> {
    let (dialect, changes, wanted) =
        (connection.dialect(), &operation.change.schema, connection.column_type(column)?);
    if present.declared.eq_ignore_ascii_case(&wanted) {
        return Ok(());
    }
    let (is_empty, is_native) =
        (columns::is_empty(connection, target, present)?, present.base.is_some() && column.native.is_some());
    if !is_native && !dialect.must_retype(present, &column.data_type, is_empty) {
        return Ok(());
    }
    let through = &*connection.unbounded_type(column)?;
    // Rows that the source does not have may need the old type.
    if !is_empty && (changes.contains(&SchemaChange::KeepRows) || operation.change.has_shared_target()) {
        return match dialect.storage(through).is_like(present.storage) {
            true => columns::retype(connection, target, present, (through, through)),
            false => columns::widen(connection, target, column),
        };
    }
    columns::retype(connection, target, present, (&wanted, through))
}

/// Whether the target's primary key must become `key`. One of the target's own columns is its user's.
fn needs_key(target: &TargetTable, table: &TableDef, key: &[TargetColumn], dropped: &[String]) -> bool {
    let own: Vec<_> = target.columns.iter().filter(|column| column.is_key).collect();
    let sources = table.columns.iter().filter_map(|column| target.column(&column.name));
    let of_source = sources.filter(|column| column.is_key).count()
        + own.iter().filter(|column| dropped.contains(&column.name)).count();
    let is_same = own.len() == key.len() && key.iter().all(|column| column.is_key);
    !is_same && of_source >= own.len() && !has_nullable_key(table)
}

/// Why the table's rows cannot take the key that the source's have taken, if so.
pub fn rows_against_key(
    connection: &mut dyn Connection,
    target: &TargetTable,
    operation: &Operation<'_>,
) -> Result<Option<String>> {
    let (table, changes) = (operation.table, &operation.change.schema);
    if !changes.contains(&SchemaChange::Rekey)
        || changes.contains(&SchemaChange::KeepRows)
        || table.key.is_empty()
    {
        return Ok(None);
    }
    // The values of such a column come with the statement.
    let is_to_come = |name: &String| {
        changes.iter().any(|change| {
            matches!(change, SchemaChange::AddColumn { name: new, .. } | SchemaChange::RenameColumn { to: new, .. } if new == name)
        })
    };
    let present = |index: &usize| {
        let name = &table.columns[*index].name;
        target.column(name).filter(|_| !is_to_come(name)).cloned()
    };
    let key = table.key.iter().map(present).collect::<Option<Vec<_>>>();
    let Some(key) = key.filter(|key| needs_key(target, table, key, &dropped_columns(target, operation)))
    else {
        return Ok(None);
    };
    let (names, name) = (quoted_list(key.iter().map(|column| &*column.name)), target.sql());
    let nulls: String = key.iter().map(|column| format!(" OR {} IS NULL", quoted(&column.name))).collect();
    let found = connection
        .first(&format!("SELECT 1 FROM {name} GROUP BY {names} HAVING count(*) > 1{nulls} LIMIT 1"), &[])?;
    Ok(found.map(|_| format!("{name} has rows that repeat or lack the new key ({names})")))
}

fn rekey(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    table: &TableDef,
    dropped: &[String],
) -> Result<()> {
    let key = target.columns_for(table.key.iter().map(|index| &*table.columns[*index].name))?;
    if !needs_key(target, table, &key, dropped) {
        return Ok(());
    }
    let key: Vec<_> = key.iter().map(|column| &*column.name).collect();
    let wanted = if key.is_empty() {
        "no primary key".to_owned()
    } else {
        format!("the primary key ({})", quoted_list(key.clone()))
    };
    let by_hand = format!("Alter {} so that it has {wanted}, and start again.", target.sql());
    match connection.redefine(&target.relation, &target.columns, &key) {
        Ok(true) => tracing::info!("{} now has {wanted}", target.sql()),
        Ok(false) if is_unique_by(connection, target, &key)? => {}
        Ok(false) => {
            let cause =
                "the key has changed, and the target's table cannot be made anew without losing a constraint";
            return Err(Error::data(cause).hint(by_hand));
        }
        Err(error) if error.kind() == trail::Kind::Unreachable => return Err(error),
        Err(error) => {
            return Err(error
                .at("the key has changed")
                .hint(format!("Mend any rows that repeat or lack the key. {by_hand}")));
        }
    }
    target.refresh(connection)
}

/// Whether a unique constraint stands in for the primary key, as one does where the key's columns could be NULL.
fn is_unique_by(connection: &mut dyn Connection, target: &TargetTable, key: &[&str]) -> Result<bool> {
    let indexes = connection.features(&target.relation)?.indexes;
    Ok(target.columns.iter().all(|column| !column.is_key)
        && indexes.iter().any(|index| index.is_unique && index.is_plain && index.columns == key))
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
        let declared = connection.column_type(column)?;
        if !may_be_null && target.has_rows(connection)? {
            if column.data_type != DataType::Unknown {
                return Err(Error::data(format!("{lack}, and no DDL in the trail has added one")).hint(format!(
                    "Add it as {declared}, and fill it if the source's rows have values there. Or leave it out with \
                     COLSEXCEPT."
                )));
            }
            tracing::warn!("{lack}; the rows that it has get NULL");
        }
        target.add_column(connection, &column.name, &declared)?;
    }
    Ok(())
}

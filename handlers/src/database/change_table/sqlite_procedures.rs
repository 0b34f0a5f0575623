//! What `postgres/procedures.sql` does, for SQLite, which has no procedures.

use trail::sql::quoted;
use trail::{Error, Result};

use super::Request;
use super::control::Control;
use crate::database::batch::quoted_list;
use crate::database::catalog::TargetTable;
use crate::database::connection::Connection;
use crate::database::relation::Relation;

pub fn call(
    connection: &mut dyn Connection,
    change_set: &str,
    name: &str,
    request: Request<'_>,
) -> Result<()> {
    let status = connection.first("SELECT status FROM redotrail_subscriptions WHERE name = $1", &[name])?;
    let refuse = |cause: &str| Err(Error::data(format!("the subscription {name} {cause}")));
    let set = |assignment: &str| format!("UPDATE redotrail_subscriptions SET {assignment} WHERE name = $1");
    let views = "SELECT subscriber_view, relation FROM redotrail_subscriber_views WHERE subscription = $1";
    let views = connection.rows(views, &[name])?;
    match (request, status.map(|row| row[0] == "A")) {
        (Request::Create { description }, None) => connection.run(
            "INSERT INTO redotrail_subscriptions (name, change_set, description) VALUES ($1, $2, $3)",
            &[name, change_set, description],
        ),
        (Request::Create { .. }, Some(_)) => refuse("already exists"),
        (_, None) => Err(Error::data(format!("there is no subscription {name}"))),
        (Request::Subscribe { .. } | Request::Activate, Some(true)) => refuse("is already active"),
        (Request::ExtendWindow | Request::PurgeWindow, Some(false)) => {
            refuse("is not active; activate it first")
        }
        (Request::Activate, _) if views.is_empty() => refuse("has no table; subscribe to one first"),
        (Request::Activate, _) => connection.run(&set("status = 'A'"), &[name]),
        (Request::Subscribe { owner, table, columns, view }, _) => {
            let relation = change_table_of(connection, change_set, owner, table)?;
            create_view(connection, name, &relation, columns, &quoted(view))
        }
        (Request::ExtendWindow, _) => connection.run(
            &set(
                "window_high = (SELECT complete_rsid FROM redotrail_change_sets c WHERE c.name = change_set)",
            ),
            &[name],
        ),
        (Request::PurgeWindow, _) => {
            connection.run(&set("window_low = window_high"), &[name])?;
            views.iter().try_for_each(|view| purge(connection, &view[1]))
        }
        (Request::Drop, _) => {
            connection.run("DELETE FROM redotrail_subscriptions WHERE name = $1", &[name])?;
            connection.run("DELETE FROM redotrail_subscriber_views WHERE subscription = $1", &[name])?;
            views.iter().try_for_each(|view| {
                connection.script(&format!("DROP VIEW IF EXISTS {}", unquoted(&view[0]).sql()))?;
                purge(connection, &view[1])
            })
        }
    }
}

fn change_table_of(
    connection: &mut dyn Connection,
    change_set: &str,
    owner: &str,
    table: &str,
) -> Result<String> {
    let sql = "SELECT relation FROM redotrail_tables \
        WHERE change_set = $1 AND upper(owner) = upper($2) AND upper(name) = upper($3) \
        ORDER BY owner = $2 AND name = $3 DESC, relation";
    connection.first(sql, &[change_set, owner, table])?.map(|row| row.concat()).ok_or_else(|| {
        Error::data(format!("the change set {change_set} has no change table for {owner}.{table}"))
            .hint("It is made with the first change, or at once if table.OWNER.NAME.columns gives the types.")
    })
}

fn create_view(
    connection: &mut dyn Connection,
    name: &str,
    relation: &str,
    wanted: &str,
    view: &str,
) -> Result<()> {
    let table = TargetTable::look_up(connection, unquoted(relation))?;
    let is_shown =
        |column: &&str| wanted.is_empty() || Control::all().any(|control| control.name() == *column);
    let mut columns: Vec<_> =
        table.columns.iter().map(|column| column.name.as_str()).filter(is_shown).collect();
    for wanted in wanted.split_terminator(',').map(|column| column.trim().trim_matches('"')) {
        let column =
            table.column(wanted).ok_or_else(|| Error::data(format!("{relation} has no column {wanted}")))?;
        if !columns.contains(&column.name.as_str()) {
            columns.push(&column.name);
        }
    }
    // A view can have no bound values.
    let bound = |side| {
        format!(
            "(SELECT {side} FROM redotrail_subscriptions s WHERE s.name = '{}')",
            name.replace('\'', "''")
        )
    };
    connection.script(&format!(
        "CREATE VIEW {view} AS SELECT {} FROM {} WHERE rsid$ > {} AND rsid$ <= {}",
        quoted_list(columns),
        table.sql(),
        bound("window_low"),
        bound("window_high")
    ))?;
    connection.run("INSERT INTO redotrail_subscriber_views VALUES ($1, $2, $3)", &[view, name, relation])
}

/// With no subscriber left, nothing goes.
fn purge(connection: &mut dyn Connection, relation: &str) -> Result<()> {
    let table = TargetTable::look_up(connection, unquoted(relation))?;
    let sql = format!(
        "DELETE FROM {} WHERE rsid$ <= (SELECT min(s.window_low) FROM redotrail_subscriber_views v \
         JOIN redotrail_subscriptions s ON s.name = v.subscription WHERE v.relation = $1)",
        table.sql()
    );
    if table.exists() { connection.run(&sql, &[relation]) } else { Ok(()) }
}

/// The inverse of [`Relation::sql`].
fn unquoted(sql: &str) -> Relation {
    let name = sql.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(sql);
    Relation::bare(name.replace("\"\"", "\""))
}

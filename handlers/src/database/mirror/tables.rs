//! Finds, makes and moves a mirror's tables.

use trail::model::{Op, SchemaChange, TableName};
use trail::{Error, Result};

use super::links::Links;
use super::plan::Plan;
use super::{Mirror, ddl};
use crate::Operation;
use crate::database::catalog::{TargetTable, refuse_if_vanished};
use crate::database::connection::Connection;
use crate::database::relation::Relation;
use crate::database::schema::tables::Places;
use crate::database::schema::{columns, tables};
use crate::database::session::Session;

/// The handler's `schema`.
pub struct Schema(pub Option<String>);

impl Places for Schema {
    fn find(&self, connection: &mut dyn Connection, name: &TableName) -> Result<TargetTable> {
        let mut usual = None;
        for relation in connection.dialect().mirror_relations(self.0.as_deref(), name)? {
            let table = TargetTable::look_up(connection, relation)?.holding(name);
            if table.exists() {
                return Ok(table);
            }
            usual.get_or_insert(table);
        }
        Ok(usual.expect("a dialect gives at least one place"))
    }

    fn change_set(&self) -> &str {
        ""
    }
}

impl Schema {
    pub fn stale_rows(
        &self,
        connection: &mut dyn Connection,
        operation: &Operation<'_>,
    ) -> Result<Option<String>> {
        let target = self.find(connection, &operation.table.name)?;
        if let stale @ Some(_) = columns::stale_values(connection, &target, operation)? {
            return Ok(stale);
        }
        match ddl::rows_against_key(connection, &target, operation)? {
            None => tables::lost_rows(connection, self, operation),
            stale => Ok(stale),
        }
    }
}

/// Stale rows need not fit a new key or type. If they do not, they make way for the reload.
fn apply_before_reload(
    connection: &mut dyn Connection,
    target: &mut TargetTable,
    operation: &Operation<'_>,
) -> Result<()> {
    connection.script("SAVEPOINT redotrail_stale")?;
    match ddl::apply(connection, target, operation) {
        Err(error) if error.kind() == trail::Kind::Data => {
            connection.script("ROLLBACK TO redotrail_stale; RELEASE redotrail_stale")?;
            target.refresh(connection)?;
            check_emptying(connection, &target.relation, true)?;
            connection.script(&format!("DELETE FROM {}", target.sql()))?;
            ddl::apply(connection, target, operation)?;
            tracing::warn!(
                "{} is empty until it is loaded again, since its stale rows do not fit the new definition",
                target.sql()
            );
            Ok(())
        }
        other => other.and_then(|()| connection.script("RELEASE redotrail_stale")),
    }
}

/// The source's truncate touches no other table: its foreign keys are off, or it is a reload's reset.
pub fn check_emptying(connection: &mut dyn Connection, relation: &Relation, is_reset: bool) -> Result<()> {
    let dialect = connection.dialect();
    let name = dialect.identity(relation);
    for link in connection.links()?.into_iter().filter(|link| is_reset || link.has_action()) {
        let is_child = dialect.identity(&link.parent) == name && dialect.identity(&link.child) != name;
        if is_child && TargetTable::look_up(connection, link.child.clone())?.has_rows(connection)? {
            let (table, child) = (relation.sql(), link.child.sql());
            let cause = if is_reset { "loaded again" } else { "truncated" };
            return Err(Error::data(format!(
                "the table is {cause}, which empties {table}, and {child} refers to it"
            ))
            .hint("Drop that foreign key, start again, and add it once the group has caught up."));
        }
    }
    Ok(())
}

impl Mirror {
    pub(super) fn follow_ddl(&mut self, session: &mut Session, operation: &Operation<'_>) -> Result<()> {
        use SchemaChange::{Create, Drop, RenameColumn, RenameTable, Restore};
        let (schema, connection) = (&operation.change.schema, session.connection()?);
        let (name, former) = (&operation.table.name, operation.former_name());
        self.plans.retain(|_, plan| plan.table.name != *name && Some(&plan.table.name) != former.as_ref());
        if schema.iter().any(|change| matches!(change, Create | Drop | RenameTable { .. } | Restore { .. })) {
            let is_there = tables::follow(connection, &self.schema, operation)?;
            self.links = Links::read(connection)?;
            if !is_there {
                return Ok(());
            }
        }
        self.plan(session, operation)?;
        if schema.iter().any(|change| matches!(change, RenameColumn { .. })) {
            self.links = Links::read(session.connection()?)?;
        }
        Ok(())
    }

    /// Makes the target fit the operation's definition, and plans for it. `false` if there is no table yet.
    pub(super) fn plan(&mut self, session: &mut Session, operation: &Operation<'_>) -> Result<bool> {
        let (connection, Operation { table_id: id, table, change, .. }) = (session.catalog()?, *operation);
        let mut target = self.schema.find(connection, &table.name)?;
        let (is_new, policy) = (!target.exists(), self.policies.get(&id).copied().unwrap_or_default());
        // The columns of a table that a query has made may be known only from its first row.
        if is_new && table.columns.is_empty() {
            return Ok(false);
        }
        let leaves_no_rows = change.op == Op::Truncate || change.schema.contains(&SchemaChange::Create);
        if is_new && !leaves_no_rows {
            let relations = connection.dialect().mirror_relations(self.schema.0.as_deref(), &table.name)?;
            refuse_if_vanished(connection, &relations, &table.name)?;
        }
        target.claim(connection, &table.name, "")?;
        if is_new {
            ddl::create(connection, &mut target, table)?;
        } else if operation.awaits_reload() {
            apply_before_reload(connection, &mut target, operation)?;
        } else if change.op == Op::Ddl {
            ddl::apply(connection, &mut target, operation)?;
        }
        let lacks_column = table.columns.iter().any(|column| target.column(&column.name).is_none());
        if lacks_column {
            // Whether the table has rows decides what may be done.
            self.settle(session, true)?;
            ddl::add_unannounced_columns(
                session.connection()?,
                &mut target,
                table,
                policy.holds_exceptions || leaves_no_rows,
            )?;
        }
        let plan =
            Plan::new(session.catalog()?, (id, table, policy), &target, self.partial_insert_key.clone())?;
        self.keeps_order |= plan.features.sees_each_change;
        self.plans.insert(id, plan);
        if is_new { session.count_new_table().map(|()| true) } else { Ok(true) }
    }
}

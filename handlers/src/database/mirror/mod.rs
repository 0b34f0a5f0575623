//! `type=mirror`: target tables that hold what the source's hold.

mod compare;
mod ddl;
mod plan;

pub use compare::{Comparison, Difference, TableVerdict};
use foldhash::HashMap;
use params::{Findings, Scope};
use plan::{Action, Plan};
use trail::Result;
use trail::model::{Op, SchemaChange, TableName};

use super::address::Target;
use super::catalog::{TargetTable, refuse_if_vanished};
use super::connection::Connection;
use super::handler::{Applier, DatabaseHandler};
use super::session::{Refusal, Session};
use crate::partial_rows::{self, MISSING};
use crate::{Context, Handler, Operation, TableId, TablePolicy, Written};

pub fn build(scope: &Scope<'_>, context: &Context<'_>, _: &mut Findings) -> Option<Box<dyn Handler>> {
    let target = Target::read(scope, context.name, context.host)?;
    let partial_insert_key = (!partial_rows::are_accepted(scope)).then(|| scope.full_key(MISSING));
    Some(DatabaseHandler::boxed(
        Mirror { schema: target.schema.clone(), partial_insert_key, ..Mirror::default() },
        target,
        context,
    ))
}

#[derive(Default)]
struct Mirror {
    schema: Option<String>,
    /// The property that an insert which lacks a column needs, if it is not set.
    partial_insert_key: Option<String>,
    plans: HashMap<TableId, Plan>,
    policies: HashMap<TableId, TablePolicy>,
    /// How many updates of a missing row have become inserts.
    upserted: u64,
}

/// The table that mirrors `name`, or where it would lie.
fn find_table(
    connection: &mut dyn Connection,
    schema: Option<&str>,
    name: &TableName,
) -> Result<TargetTable> {
    let mut usual = None;
    for relation in connection.dialect().mirror_relations(schema, name)? {
        let table = TargetTable::look_up(connection, relation)?;
        if table.exists() {
            return Ok(table);
        }
        usual.get_or_insert(table);
    }
    Ok(usual.expect("a dialect gives at least one place"))
}

impl Mirror {
    fn policy(&self, table: TableId) -> TablePolicy {
        self.policies.get(&table).copied().unwrap_or_default()
    }

    /// Makes the target fit the operation's definition, and plans for it.
    fn plan(&mut self, session: &mut Session, operation: &Operation<'_>) -> Result<()> {
        let (connection, table) = (session.connection()?, operation.table);
        let mut target = find_table(connection, self.schema.as_deref(), &table.name)?;
        let holds_exceptions = self.policy(operation.table_id).holds_exceptions;
        let leaves_no_rows = operation.change.op == Op::Truncate
            || operation
                .change
                .schema
                .iter()
                .any(|change| matches!(change, SchemaChange::Create | SchemaChange::Drop));
        if !target.exists() && !leaves_no_rows {
            let relations = connection.dialect().mirror_relations(self.schema.as_deref(), &table.name)?;
            refuse_if_vanished(connection, &relations, &table.name)?;
        }
        target.claim(connection, &table.name, "")?;
        if !target.exists() {
            ddl::create(connection, &mut target, table)?;
        } else if operation.change.op == Op::Ddl {
            ddl::apply(connection, &mut target, table, operation.change)?;
            self.plans.retain(|_, plan| plan.table.name != table.name);
        }
        let may_be_null = holds_exceptions || leaves_no_rows || connection.dialect().is_scratch();
        ddl::add_unannounced_columns(connection, &mut target, table, may_be_null)?;
        let partial_insert_key = self.partial_insert_key.clone().filter(|_| !holds_exceptions);
        let plan = Plan::new(connection.dialect(), table, &target, partial_insert_key)?;
        self.plans.insert(operation.table_id, plan);
        Ok(())
    }

    /// `HANDLECOLLISIONS` for an update or delete: the source's row wins wherever the change gives all of it.
    fn resolve_collision(
        &mut self,
        session: &mut Session,
        operation: &Operation<'_>,
        refusal: Refusal,
    ) -> Result<Written> {
        let plan = self.plans.get_mut(&operation.table_id).expect("it was just used");
        let actions: &[Action] = match refusal {
            Refusal::Missing(_) if plan.has_whole_row(operation.change) => &[Action::Upsert],
            Refusal::Missing(error) => return Ok(Written::Discarded(error.at("HANDLECOLLISIONS"))),
            Refusal::Duplicate(_) if operation.change.op == Op::Update => {
                &[Action::DeleteAtNewKey, Action::Update]
            }
            other => return Ok(Written::Rejected(other.into_error())),
        };
        self.upserted += u64::from(actions == [Action::Upsert]);
        if let Err(error) =
            actions.iter().try_for_each(|action| plan.queue(*action, operation, &mut session.batch))
        {
            session.batch.clear();
            return Ok(Written::Rejected(error));
        }
        Ok(session.attempt()?.map_or(Written::Taken, |refusal| Written::Rejected(refusal.into_error())))
    }
}

impl Applier for Mirror {
    fn describe(&self) -> String {
        "mirrored tables".to_owned()
    }

    fn set_policy(&mut self, table: TableId, policy: TablePolicy) {
        self.policies.insert(table, policy);
    }

    fn write(&mut self, session: &mut Session, operation: &Operation<'_>, singly: bool) -> Result<Written> {
        let (id, op) = (operation.table_id, operation.change.op);
        // The columns of a table that a query has made may be known only from its first row.
        if operation.table.columns.is_empty()
            && !find_table(session.connection()?, self.schema.as_deref(), &operation.table.name)?.exists()
        {
            return Ok(Written::Taken);
        }
        if op == Op::Ddl || !self.plans.contains_key(&id) {
            self.plan(session, operation)?;
        }
        let handles_collisions = self.policy(id).handles_collisions;
        let action = match op {
            Op::Ddl => return Ok(Written::Taken),
            Op::Insert | Op::Read if handles_collisions => Action::Upsert,
            Op::Insert | Op::Read => Action::Insert,
            Op::Update => Action::Update,
            Op::Delete => Action::Delete,
            Op::Truncate => Action::Truncate,
        };
        // What a collision sets aside must be known before the next operation.
        let singly = singly || handles_collisions && matches!(action, Action::Update | Action::Delete);
        if singly {
            session.flush()?;
        }
        let plan = self.plans.get_mut(&id).expect("it was just made");
        if let Err(error) = plan.queue(action, operation, &mut session.batch) {
            return Ok(Written::Rejected(error));
        }
        match if singly { session.attempt()? } else { None } {
            None => Ok(Written::Taken),
            Some(refusal) if handles_collisions => self.resolve_collision(session, operation, refusal),
            Some(refusal) => Ok(Written::Rejected(refusal.into_error())),
        }
    }
}

//! `type=mirror`: target tables that hold what the source's hold.
//!
//! Changes gather in a [`Run`], whose net effect is applied in sets. If the target refuses that, the loop delivers
//! them again and `singly` takes them one by one, so that each refusal has its change.

mod cascades;
mod courier;
mod ddl;
mod finding;
mod links;
mod making_way;
mod plan;
mod run;
mod settle;
mod singly;
mod stage;
mod statement;
mod tables;
mod untangle;

use cascades::Cascades;
use finding::Finder;
use foldhash::HashMap;
use links::Links;
use params::{Findings, Scope};
use plan::Work;
use run::Run;
use settle::Plans;
use statement::Action;
use tables::Schema;
use trail::model::{Op, Row, TransactionKind};
use trail::{Error, Result};

use super::address::Target;
use super::connection::Cause;
use super::handler::{Applier, DatabaseHandler};
use super::session::Session;
use crate::net_effect::{Added, Doubts, Input};
use crate::partial_rows::{self, MISSING};
use crate::{Blame, Context, Handler, Operation, TableId, TablePolicy, Written};

/// Definitions that share a table cannot share a run. After so many runs have ended for that, it is cheaper to have none.
const MOST_TURNS: u32 = 100;

pub fn build(scope: &Scope<'_>, context: &Context<'_>, _: &mut Findings) -> Option<Box<dyn Handler>> {
    let target = Target::read(scope, context.name, context.host)?;
    let (plans, policies, links, cascades, doubts, keeps_order, turns, is_in_transaction) =
        Default::default();
    let mirror = Mirror {
        schema: Schema(target.schema.clone()),
        partial_insert_key: (!partial_rows::are_accepted(scope)).then(|| scope.full_key(MISSING)),
        run: Run::new(context.host.path("dirtmp")),
        plans,
        policies,
        links,
        cascades,
        doubts,
        keeps_order,
        turns,
        is_in_transaction,
    };
    Some(DatabaseHandler::boxed(mirror, target, context))
}

struct Mirror {
    schema: Schema,
    /// The property that an insert which lacks a column needs, if it is not set.
    partial_insert_key: Option<String>,
    plans: Plans,
    policies: HashMap<TableId, TablePolicy>,
    links: Links,
    cascades: Cascades,
    run: Run,
    doubts: Doubts,
    /// Whether each change is applied in its turn, as a trigger needs.
    keeps_order: bool,
    turns: u32,
    is_in_transaction: bool,
}

/// What a change of a row does when it is applied by itself.
fn own_step<'a>(operation: &Operation<'a>) -> (Action, Work<'a>) {
    let (change, work) =
        (operation.change, Work { number: 1, position: operation.position, ..Work::default() });
    let sought = Some(change.before.or(change.after).unwrap_or_default());
    match change.op {
        Op::Update => (Action::Update, Work { sought, written: change.after, ..work }),
        Op::Delete => (Action::Delete, Work { sought, ..work }),
        Op::Truncate | Op::Ddl => (Action::Truncate, work),
        Op::Insert | Op::Read => (Action::Insert, Work { written: change.after, ..work }),
    }
}

impl Mirror {
    fn settle(&mut self, session: &mut Session, is_final: bool) -> Result<bool> {
        // A cascade's own changes may be still to come.
        if !is_final && !self.cascades.is_empty() {
            return Ok(self.run.net.is_empty());
        }
        self.run.settle(session, &mut self.plans, &mut self.links, is_final)
    }

    /// Fails at an update that was excused for a delete which has not come.
    fn check_excused(&mut self, session: &mut Session) -> Result<()> {
        let Some((position, table, key)) = self.cascades.first_owed() else { return Ok(()) };
        let plan = self.plans.get_mut(&table).expect("it has had a change since the last DDL");
        session.blame = Some(Blame::Operation(position, table));
        Err(plan.refusal(Row::parse(key).unwrap_or_default(), Cause::Count(0)).into_error())
    }

    /// Ends the run if it has the operation's table under another definition.
    fn admit(&mut self, session: &mut Session, id: TableId) -> Result<()> {
        if !self.run.net.has_table(id) {
            if self.run.tables.get(&self.plans[&id].name).is_some_and(|other| *other != id) {
                self.settle(session, true)?;
                self.turns += 1;
                self.keeps_order |= self.turns > MOST_TURNS;
            }
            self.run.tables.insert(self.plans[&id].name.clone(), id);
        }
        Ok(())
    }

    /// Adds the change to the run without asking the target anything.
    fn gather(&mut self, session: &mut Session, operation: &Operation<'_>) -> Result<Written> {
        let Operation { table_id: table, change, position, .. } = *operation;
        if self.run.is_due(false) && (!session.is_making_tables() || self.run.net.is_full()) {
            self.settle(session, false)?;
        }
        loop {
            self.admit(session, table)?;
            let plan = &self.plans[&table];
            let input = Input {
                table,
                identity: &plan.identity,
                change,
                position,
                expects_duplicates: plan.policy.handles_collisions,
            };
            self.run.note(position, false);
            match self.run.net.add(input, (), None)? {
                Added::Plainly | Added::ByGuess(()) => return Ok(Written::Taken),
                Added::Unsure if self.settle(session, false)? => {}
                Added::Unsure | Added::Unidentified | Added::Missing | Added::AgainstGuess => {
                    session.blame = self.run.blame();
                    return Err(Error::data("the row of this change is not known"));
                }
            }
        }
    }

    /// Queues the change's own step, after all that came before it.
    fn in_turn(&mut self, session: &mut Session, operation: &Operation<'_>) -> Written {
        let (plan, (action, work)) =
            (self.plans.get_mut(&operation.table_id).expect("it is planned"), own_step(operation));
        let action =
            if action == Action::Insert && plan.policy.handles_collisions { Action::Upsert } else { action };
        plan.queue(action, work, &mut session.batch).map_or_else(Written::Rejected, |()| Written::Taken)
    }
}

impl Applier for Mirror {
    fn describe(&self) -> String {
        "mirrored tables".to_owned()
    }

    fn start(&mut self, session: &mut Session) -> Result<()> {
        Links::read(session.connection()?).map(|links| self.links = links)
    }

    fn set_policy(&mut self, table: TableId, policy: TablePolicy) {
        self.policies.insert(table, policy);
        self.plans.get_mut(&table).into_iter().for_each(|plan| plan.policy = policy);
    }

    fn stale_rows(&mut self, session: &mut Session, operation: &Operation<'_>) -> Result<Option<String>> {
        self.settle(session, true)?;
        self.schema.stale_rows(session.connection()?, operation)
    }

    fn write(&mut self, session: &mut Session, operation: &Operation<'_>, singly: bool) -> Result<Written> {
        let (id, op) = (operation.table_id, operation.change.op);
        self.is_in_transaction = true;
        if matches!(op, Op::Ddl | Op::Truncate | Op::Read) {
            self.settle(session, true)?;
        }
        if op == Op::Ddl {
            self.check_excused(session)?;
            if !self.links.is_empty() {
                session.connection()?.run_deferred_checks()?;
            }
            return self.follow_ddl(session, operation).map(|()| Written::Taken);
        }
        if !self.plans.contains_key(&id) && !self.plan(session, operation)? {
            return Ok(Written::Taken);
        }
        let plan = self.plans.get_mut(&id).expect("it was just made");
        match op {
            Op::Update | Op::Delete if plan.finder == Finder::Undecided => {
                plan.prepare_to_find(session.connection()?)?
            }
            Op::Truncate => {
                let is_reset = operation.transaction.kind == TransactionKind::Snapshot;
                tables::check_emptying(session.connection()?, &plan.relation, is_reset)?
            }
            _ => {}
        }
        let is_row = matches!(op, Op::Insert | Op::Update | Op::Delete);
        self.cascades.follow(&self.links, plan, operation.change);
        let may_miss_row =
            || plan.policy.handles_collisions || op != Op::Insert && self.cascades.reaches(plan);
        if singly || is_row && (self.run.is_careful || self.keeps_order && may_miss_row()) {
            return Ok(match self.write_singly(session, operation)? {
                Written::Rejected(refusal) if self.keeps_order => {
                    self.cascades.excuse(&self.plans[&id], operation, refusal)
                }
                other => other,
            });
        }
        let may_hide_duplicate = || !plan.enforces_key && plan.identity.moves(operation.change);
        if is_row && (!self.keeps_order || may_hide_duplicate() || !self.settle(session, false)?) {
            return self.gather(session, operation);
        }
        Ok(self.in_turn(session, operation))
    }

    fn end_transaction(&mut self, session: &mut Session) -> Result<()> {
        self.check_excused(session)?;
        (self.is_in_transaction, self.cascades, self.doubts) = Default::default();
        self.run.net.end_transaction();
        if self.run.is_due(true) { self.settle(session, true).map(drop) } else { Ok(()) }
    }

    fn before_commit(&mut self, session: &mut Session) -> Result<bool> {
        self.turns = 0;
        let is_part = self.is_in_transaction;
        // After a new start inside the transaction, its cascades would not be known.
        Ok(self.cascades.is_empty()
            && self.settle(session, !is_part)?
            && (!is_part || session.connection()?.may_commit()?))
    }
}

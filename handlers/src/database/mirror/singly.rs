//! Applies changes one by one, so that each refusal is the change's own.
//!
//! A constraint may fail only because the source checked it later than the target does. Such a change, and the rest
//! of its transaction, go to the run. The target is then asked for each key, so that nothing is guessed.

use trail::model::Op;
use trail::{Error, Result};

use super::statement::Action;
use super::{Mirror, own_step};
use crate::database::batch::Batch;
use crate::database::connection::Cause;
use crate::database::refusal::Refusal;
use crate::database::session::Session;
use crate::net_effect::{Added, Input};
use crate::row_faults;
use crate::{Operation, Written};

impl Mirror {
    pub(super) fn write_singly(
        &mut self,
        session: &mut Session,
        operation: &Operation<'_>,
    ) -> Result<Written> {
        let (id, op) = (operation.table_id, operation.change.op);
        // The rows that an action will meet are looked for before it runs, unless a trigger must see each change.
        let awaits_action = !self.cascades.is_empty() && !self.keeps_order && !operation.is_last;
        if awaits_action && matches!(op, Op::Insert | Op::Update | Op::Delete)
            || !self.run.net.is_empty() && (self.run.is_careful || !self.settle(session, false)?)
        {
            return self.hold(session, operation);
        }
        session.flush()?;
        let (plan, (action, work)) = (self.plans.get_mut(&id).expect("it is planned"), own_step(operation));
        let policy = plan.policy;
        if plan.identity.moves(operation.change) && (policy.handles_collisions || !plan.enforces_key) {
            return self.hold(session, operation);
        }
        let action = if op == Op::Read && policy.handles_collisions { Action::Upsert } else { action };
        if let Err(error) = plan.queue(action, work, &mut session.batch) {
            return Ok(Written::Rejected(error));
        }
        let Some(refusal) = session.attempt()? else { return Ok(Written::Taken) };
        let has_rivals = matches!(refusal, Refusal::Missing(_))
            && plan.identity.has_opaque_columns()
            && plan.probe(session.connection()?, work.sought.unwrap_or_default())?;
        let may_wait = match refusal {
            _ if matches!(op, Op::Read | Op::Truncate) => false,
            Refusal::Duplicate(_) if policy.handles_collisions => true,
            _ if operation.is_last => false,
            // What waits is refused only at the cost of a new start, which `REPERROR` would pay for each row.
            _ if policy.gives_up_rows => {
                has_rivals || op == Op::Update && matches!(refusal, Refusal::Duplicate(_))
            }
            _ => has_rivals || refusal.may_pass(),
        };
        match refusal {
            _ if may_wait => self.hold(session, operation),
            _ if has_rivals => Ok(Written::Rejected(row_faults::ambiguity(&plan.table))),
            Refusal::Missing(_)
                if policy.handles_collisions && op == Op::Update && plan.is_whole(work.written) =>
            {
                self.hold(session, operation)
            }
            Refusal::Missing(error) if policy.handles_collisions => {
                Ok(Written::Discarded(error.at("HANDLECOLLISIONS")))
            }
            refusal => Ok(Written::Rejected(refusal.into_error())),
        }
    }

    /// Adds the change to the run, unless it can be refused at once.
    fn hold(&mut self, session: &mut Session, operation: &Operation<'_>) -> Result<Written> {
        let Operation { table_id: table, change, position, .. } = *operation;
        if self.run.net.is_full() {
            self.settle(session, false)?;
        }
        self.admit(session, table)?;
        let (plan, (action, work)) =
            (self.plans.get_mut(&table).expect("it is planned"), own_step(operation));
        if let Err(error) = plan.queue(action, work, &mut Batch::default()) {
            return Ok(Written::Rejected(error));
        }
        let (identity, handles_collisions) = (plan.identity.clone(), plan.policy.handles_collisions);
        let is_whole = change.op == Op::Update && plan.is_whole(change.after);
        let missing = |plan: &mut super::plan::Plan| {
            plan.refusal(work.sought.unwrap_or_default(), Cause::Count(0)).into_error()
        };
        let input =
            Input { table, identity: &identity, change, position, expects_duplicates: handles_collisions };
        let connection = session.connection()?;
        let added =
            self.doubts.add(&mut self.run.net, (input, is_whole), &mut |key| plan.probe(connection, key))?;
        Ok(match added {
            Ok(Added::Plainly | Added::ByGuess(())) => {
                self.run.note(position, true);
                Written::Taken
            }
            Ok(Added::AgainstGuess) => {
                session.blame = self.run.blame();
                return Err(Error::data("the row of this change is not known"));
            }
            Ok(Added::Unsure) => Written::Rejected(row_faults::ambiguity(&plan.table)),
            Ok(Added::Missing) if handles_collisions => {
                Written::Discarded(missing(plan).at("HANDLECOLLISIONS"))
            }
            Ok(Added::Missing | Added::Unidentified) => Written::Rejected(missing(plan)),
            Err(doubt) => Written::Rejected(doubt),
        })
    }
}

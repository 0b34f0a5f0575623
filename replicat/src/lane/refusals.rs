//! What a lane does with a change that is not delivered: discard it, send it to an exceptions table, or stop at it.

use std::collections::{BTreeMap, BTreeSet};

use groups::{Discard, Secrecy};
use handlers::{Blame, Stretch, TableId, Written};
use params::Response;
use trail::model::Change;
use trail::{Batch, Error, Kind, Position, Record, Result};

use super::Lane;
use super::narrowing::{Narrowing, Verdict};
use super::reloads::Outlook;
use crate::checkpoint::Span;
use crate::step::{Interruption, LeftOut, Mapped, Step};

/// Bounds memory between two commits. A discard that is forgotten may be written twice.
const REMEMBERED_DISCARDS: usize = 100_000;

/// What is known of one handler's refusals. It outlasts the handler.
#[derive(Default)]
pub struct Refusals {
    /// The operations that it refused after taking them.
    pub culprits: BTreeMap<(Position, TableId), Error>,
    /// Where it has failed for many operations at once.
    pub stretches: Vec<Stretch>,
    pub(super) narrowing: Narrowing,
    /// The DDL that has failed on a table which the trail loads again.
    pub(super) before_reload: BTreeSet<Position>,
    /// Those that are in the discard file, by position and ordinal.
    discarded: BTreeSet<(Position, u32)>,
}

impl Refusals {
    pub fn forget_before(&mut self, durable: Position) {
        self.culprits.retain(|(position, _), _| *position >= durable);
        self.stretches.retain(|stretch| *stretch.end() >= durable);
        self.before_reload.retain(|position| *position >= durable);
        self.discarded.retain(|(position, _)| *position >= durable);
    }

    pub(super) fn is_new_discard(&mut self, operation: &Mapped) -> bool {
        if self.discarded.len() >= REMEMBERED_DISCARDS {
            self.discarded.pop_first();
        }
        self.discarded.insert((operation.place.position, operation.ordinal))
    }
}

impl Lane {
    /// What the handler's error means for the run.
    pub(super) fn blame(&mut self, error: Error) -> Interruption {
        let Refusals { culprits, stretches, narrowing, .. } = &mut self.refusals;
        let verdict = match self.handler.blame().filter(|_| error.kind() != Kind::Unreachable) {
            Some(Blame::Operation(position, table)) => Some(Verdict::Operation(position, table)),
            Some(Blame::Stretch(stretch)) if !stretches.contains(&stretch) => {
                stretches.push(stretch);
                Some(Verdict::Open)
            }
            Some(Blame::Stretch(_) | Blame::Uncommitted) => narrowing.narrow(&self.uncommitted, &error),
            None => None,
        };
        match verdict {
            Some(Verdict::Operation(position, table)) if !culprits.contains_key(&(position, table)) => {
                culprits.insert((position, table), error);
                narrowing.acquit();
                Interruption::Culprit
            }
            Some(Verdict::Open) => Interruption::Culprit,
            Some(Verdict::Transaction(span, table)) => {
                let hint = format!(
                    "{} To go on without the transaction: replicat run {} --skip-transaction",
                    error.next_step().unwrap_or("Mend the cause and start again."),
                    self.shared.group()
                );
                let error =
                    self.in_handler(error).at("this change or an earlier one of its transaction").hint(hint);
                self.shared.fault(&self.open.transaction, span, &self.tables[table.0].source.name, error)
            }
            Some(Verdict::Operation(..)) | None => Interruption::Failed(self.in_handler(error)),
        }
    }

    pub(super) fn in_handler(&self, error: Error) -> Error {
        error.at(format_args!("handler {}", self.name))
    }

    /// Deals with an operation that the handler did not take.
    #[cold]
    pub(super) fn refuse(
        &mut self,
        (operation, is_last): (&Mapped, bool),
        batch: &Batch<Step>,
        written: Result<Written>,
    ) -> Result<(), Interruption> {
        let table = self.tables[operation.table.0].clone();
        let cause = match written {
            Ok(Written::Taken | Written::Passed) => return Ok(()),
            Ok(Written::Discarded(error)) => error,
            Ok(Written::Rejected(error)) => match table.response_to(&error) {
                Response::Exception if self.write_exception((operation, is_last), batch, &error)? => {
                    return Ok(());
                }
                Response::Exception | Response::Discard => error,
                Response::Abend
                    if error.collision().is_some()
                        && matches!(self.outlook(operation), Outlook::Reloaded | Outlook::Overwritten) =>
                {
                    error.at("the table is loaded again further on")
                }
                Response::Abend => return Err(self.fault(operation, self.in_handler(error))),
            },
            Err(error) => return Err(self.failure(operation, error)),
        };
        if self.refusals.is_new_discard(operation) {
            let (cause, change, shared) =
                (self.in_handler(cause), batch.unpack(&operation.change), &self.shared);
            let is_secret = table.is_protected || shared.run.has_handled(Secrecy::Encrypted);
            let (cause, change) = if is_secret {
                (cause.message(), None)
            } else {
                (cause.message_with_values(), Some(&change))
            };
            let place = &shared.place(&self.open.transaction, operation.place.position);
            shared.run.discard(&table.counter, &Discard { place, cause, table: &table.target, change })?;
        }
        Ok(())
    }

    /// Says whether an exceptions table has taken the record. Its statement's filters may let none.
    fn write_exception(
        &mut self,
        (operation, is_last): (&Mapped, bool),
        batch: &Batch<Step>,
        cause: &Error,
    ) -> Result<bool, Interruption> {
        let (Some(mapper), Some(source)) = (&mut self.exceptions, &operation.source) else {
            return Ok(false);
        };
        let (table, transaction, change) =
            (&self.tables[operation.table.0], &self.open.transaction, &batch.unpack(source));
        let (mut rows, mut changes) = (Vec::new(), Batch::<Step>::default());
        mapper.set_refusal(cause.clone());
        let record =
            Record { transaction, table: &table.source, change, position: Some(operation.place.position) };
        let mapped = mapper.map(record, |target, change| {
            let id = table.exceptions.iter().find(|id| self.tables[id.0].target == *target);
            rows.extend(id.map(|id| (*id, changes.pack(change))));
            Ok(())
        });
        drop(mapped.map_err(|error| self.fault(operation, error))?);
        for (at, (id, change)) in rows.iter().enumerate() {
            match self.offer(operation, *id, &changes.unpack(change), is_last && at + 1 == rows.len()) {
                Ok(Written::Taken | Written::Passed) => {}
                Ok(Written::Rejected(error) | Written::Discarded(error)) => {
                    let place = format!("the exceptions table {}", self.tables[id.0].target.name);
                    let error = error
                        .at(place)
                        .hint("Mend that table or its statement, which mostly needs INSERTALLRECORDS.");
                    return Err(self.fault(operation, self.in_handler(error)));
                }
                Err(error) => return Err(self.failure(operation, error)),
            }
        }
        Ok(!rows.is_empty())
    }

    /// For a handler that has failed while it was given this operation.
    pub(super) fn failure(&mut self, operation: &Mapped, error: Error) -> Interruption {
        match self.blame(error) {
            Interruption::Failed(error)
                if matches!(error.kind(), Kind::Data | Kind::Usage | Kind::Service) =>
            {
                self.fault(operation, error)
            }
            other => other,
        }
    }

    pub(super) fn fault(&self, operation: &Mapped, error: Error) -> Interruption {
        let span = Span { first: self.open.start, last: operation.place.position };
        self.shared.fault(&self.open.transaction, span, &self.tables[operation.table.0].source.name, error)
    }

    #[cold]
    pub(super) fn discard_left_out(&self, left_out: &LeftOut, change: Option<&Change<'_>>) -> Result<()> {
        let (LeftOut { position, ordinal, table, target, cause, .. }, run) = (left_out, &self.shared.run);
        // Held while it is written, so that no other lane commits past it before that.
        let mut board = self.shared.board();
        if board.last_left_out < Some((*position, *ordinal)) {
            let place = &self.shared.place(&self.open.transaction, *position);
            run.discard(&run.counter(&table.name, target), &Discard { place, cause, table, change })?;
            board.last_left_out = Some((*position, *ordinal));
        }
        Ok(())
    }
}

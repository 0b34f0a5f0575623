//! What a lane does with a change that is not delivered: discard it, or stop at it.

use std::collections::{BTreeMap, BTreeSet};

use groups::{Discard, Secrecy};
use handlers::{TableId, Written};
use trail::model::Change;
use trail::{Error, Kind, Position, Result};

use super::Lane;
use crate::checkpoint::Span;
use crate::step::{Interruption, LeftOut, Mapped};

/// Bounds memory between two commits. A discard that is forgotten may be written twice.
const REMEMBERED_DISCARDS: usize = 100_000;

/// What is known of one handler's refusals. It outlasts the handler.
#[derive(Default)]
pub struct Refusals {
    /// The operations that it refused after taking them.
    pub culprits: BTreeMap<(Position, TableId), Error>,
    /// Those that are in the discard file, by position and ordinal.
    discarded: BTreeSet<(Position, u32)>,
}

impl Refusals {
    pub fn forget_before(&mut self, durable: Position) {
        self.culprits.retain(|(position, _), _| *position >= durable);
        self.discarded.retain(|(position, _)| *position >= durable);
    }

    fn is_new_discard(&mut self, operation: &Mapped) -> bool {
        if self.discarded.len() >= REMEMBERED_DISCARDS {
            self.discarded.pop_first();
        }
        self.discarded.insert((operation.position, operation.ordinal))
    }
}

impl Lane {
    /// What the handler's error means for the run.
    pub(super) fn blame(&mut self, error: Error) -> Interruption {
        match self.handler.culprit().filter(|_| error.kind() != Kind::Unreachable) {
            Some(culprit) if !self.refusals.culprits.contains_key(&culprit) => {
                self.refusals.culprits.insert(culprit, error);
                Interruption::Culprit
            }
            _ => Interruption::Failed(self.in_handler(error)),
        }
    }

    fn in_handler(&self, error: Error) -> Error {
        error.at(format_args!("handler {}", self.name))
    }

    /// Deals with an operation that the handler did not take.
    #[cold]
    pub(super) fn refuse(
        &mut self,
        operation: &Mapped,
        change: &Change<'_>,
        written: Result<Written>,
    ) -> Result<(), Interruption> {
        let (table, shared) = (self.tables[operation.table.0].clone(), self.shared.clone());
        let (transaction, span) =
            (self.open.transaction.clone(), Span { first: self.open.start, last: operation.position });
        let fault = |error| shared.fault(&transaction, span, &table.source.name, error);
        let cause = match written {
            Ok(Written::Taken | Written::Passed) => return Ok(()),
            Ok(Written::Discarded(error)) => self.in_handler(error),
            Ok(Written::Rejected(error)) if table.discards_errors => self.in_handler(error),
            Ok(Written::Rejected(error)) => return Err(fault(self.in_handler(error))),
            Err(error) => {
                return Err(match self.blame(error) {
                    Interruption::Failed(error)
                        if matches!(error.kind(), Kind::Data | Kind::Usage | Kind::Service) =>
                    {
                        fault(error)
                    }
                    other => other,
                });
            }
        };
        if self.refusals.is_new_discard(operation) {
            let is_secret = table.is_protected || shared.run.has_handled(Secrecy::Encrypted);
            let (cause, change) =
                if is_secret { (cause.message(), None) } else { (cause.message_with_values(), Some(change)) };
            let place = &shared.place(&transaction, operation.position);
            shared.run.discard(&table.counter, &Discard { place, cause, table: &table.target, change })?;
        }
        Ok(())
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

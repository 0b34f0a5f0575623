//! The changes that a session does not map: skipped transactions, and those before the group's start.

use groups::text::plural;
use trail::model::{TableName, Transaction, TransactionKind};
use trail::{Bookmark, CapturedFrom, Entry, Error, Position, Result};

use super::Session;
use crate::checkpoint::Span;
use crate::origin::Gate;
use crate::resume::begins_too_late;
use crate::step::{LeftOut, Step};

impl Session<'_, '_> {
    /// Whether an operator has skipped this change's transaction.
    #[inline]
    pub(super) fn skips(&mut self, entry: &Entry<'_>) -> Result<bool> {
        let (delivery, position) = (&mut *self.delivery, entry.position);
        if delivery.skips_next && delivery.settings.selection.selects(&entry.table.name) {
            let span = Span { first: position, last: position };
            delivery.skips_next = false;
            self.skipped.push(span);
            delivery.shared.board().ledger.amend(|placement| placement.skipped.push(span))?;
        }
        let open = self.open.get_or_insert_default();
        if !open.is_skipped && self.skipped.iter().any(|span| (span.first..=span.last).contains(&position)) {
            open.is_skipped = true;
            tracing::warn!("skipping {} at {position}, as SKIPTRANSACTION asked", entry.transaction);
            for (name, _) in self.lanes.iter().filter(|(_, lane)| !lane.lacks(entry.into(), None)) {
                tracing::warn!("handler {name} has had that transaction already, and its target keeps it");
            }
        }
        Ok(open.is_skipped)
    }

    /// `entry` is the first change that is read of a transaction that began before the group's start.
    #[cold]
    pub(super) fn check_start_inside(&self, entry: &Entry<'_>) -> Result<()> {
        let (&Entry { transaction, index, position, .. }, start) = (entry, self.boundary.position);
        let has_beginning = |at: &Bookmark| {
            at.next > start
                || at.part_of(transaction) >= index
                || at.newest_scn() >= Some(transaction.commit_scn)
        };
        let cause = format!("the start lies inside {transaction}, after {}", plural(index, "change"));
        // Naming a record is a choice. A file's start only happens to lie here.
        if !start.is_start_of_file() {
            if self.lanes.iter().any(|(_, lane)| {
                lane.reached.at.part_of(transaction) < index && lane.reached.at.next == start
            }) {
                tracing::warn!("{cause}: they are left out");
            }
            return Ok(());
        }
        if self.lanes.iter().all(|(_, lane)| has_beginning(&lane.reached.at)) {
            return Ok(());
        }
        let (group, scn) = (self.delivery.shared.group(), transaction.commit_scn);
        let error = Error::data(format!("{cause}, so only a part of it would arrive")).hint(format!(
            "For all of it, `replicat alter {group}` to an earlier file, restoring that if need be. To leave it out: \
             replicat alter {group} --after-scn {scn}. To accept the part: replicat alter {group} --pos {}",
            position.pos()
        ));
        Err(error.at(format!("{start} of {}", self.delivery.shared.trail)))
    }

    #[cold]
    pub(super) fn leave_out(&mut self, entry: &Entry<'_>, ordinal: usize, target: &TableName, cause: &str) {
        let (position, table, target, cause) =
            (entry.position, entry.table.clone(), target.clone(), cause.to_owned());
        let is_shown = !self.delivery.settings.selection.protects(&table.name);
        let change = is_shown.then(|| self.outbox.batch().pack(&entry.change));
        self.outbox.push(Step::Discard(Box::new(LeftOut {
            position,
            ordinal,
            table,
            target,
            cause,
            change,
        })));
    }

    /// Whether the transaction that begins at `start` lies before the time or SCN at which the group was to begin.
    #[inline]
    pub(super) fn is_gated(&mut self, transaction: &Transaction, start: Position) -> Result<bool> {
        // Where a transaction starts depends on where the reader last paused, so the gate is asked again.
        let is_before = |gate: Gate| !gate.admits(transaction);
        if self.was_gated.is_some_and(|(span, gate)| {
            (span.first..span.last).contains(&start) && gate.is_none_or(is_before)
        }) {
            return Ok(true);
        }
        if transaction.refilled.is_some() && self.loaded_at.is_some_and(is_before) {
            return Ok(true);
        }
        let Some((gate, first)) = self.gate.filter(|(_, from)| start >= *from) else { return Ok(false) };
        let is_first = std::mem::take(&mut self.is_trail_unproven);
        if !gate.admits(transaction) {
            return Ok(true);
        }
        if is_first {
            self.check_trail_reaches_back(gate, transaction, start)?;
        }
        self.report_gated();
        self.gate = None;
        self.delivery.shared.board().ledger.amend(|placement| {
            placement.gated = Some((Span { first, last: start }, placement.origin.gate.take()));
        })?;
        Ok(false)
    }

    /// `first` is the first transaction that the group has ever read. A snapshot holds all before it.
    fn check_trail_reaches_back(&self, gate: Gate, first: &Transaction, start: Position) -> Result<()> {
        if first.kind == TransactionKind::Snapshot || !gate.admits_below(first.commit_scn) {
            return Ok(());
        }
        let shared = &*self.delivery.shared;
        match CapturedFrom::at_first_commit(&**shared.run.disk(), &shared.trail, start.seqno)? {
            Some(CapturedFrom(scn)) if !gate.admits_below(scn) => Ok(()),
            _ => Err(begins_too_late(shared, gate, first)),
        }
    }

    pub(super) fn report_gated(&mut self) {
        let gated = std::mem::take(&mut self.gated);
        if let Some(gate) = self.gate.map(|(gate, _)| gate).or(self.loaded_at).filter(|_| gated.changes > 0) {
            tracing::info!("passed over {gated}, as the group begins at {gate}");
        }
    }
}

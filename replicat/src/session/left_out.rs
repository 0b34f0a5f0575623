//! The changes that a session does not map: duplicates, skipped transactions, and those before the group's start.

use groups::text::plural;
use handlers::StoredPosition;
use trail::model::TableName;
use trail::{Entry, Error, Position, Result};

use super::Session;
use crate::checkpoint::Span;
use crate::progress::Progress;
use crate::step::{LeftOut, Step};
use crate::survey::Tally;

/// The session's view of one lane.
pub struct Follower {
    pub name: String,
    pub progress: Progress,
    /// What duplicate suppression has kept from it, and is not yet reported.
    pub suppressed: Tally,
    /// Whether that includes a change of the open transaction.
    pub has_duplicates: bool,
}

impl Follower {
    /// Like [`Progress::lacks`], and counts a duplicate. Call it once for each trail record.
    #[inline]
    pub fn meet(&mut self, position: Position, index: u64) -> bool {
        let lacks = self.progress.lacks(position, index);
        if !lacks && position >= self.progress.reached.next {
            self.suppressed.changes += 1;
            self.suppressed.transactions += u64::from(!std::mem::replace(&mut self.has_duplicates, true));
        }
        lacks
    }
}

impl Session<'_, '_> {
    /// Whether an operator has skipped this change's transaction.
    #[inline]
    pub(super) fn skips(&mut self, entry: &Entry<'_>) -> Result<bool> {
        let (delivery, position) = (&mut *self.delivery, entry.position);
        if delivery.skips_next && delivery.settings.selection.selects(&entry.table.name) {
            let span = Span { first: position, last: position };
            delivery.skips_next = false;
            self.skipped.push(span);
            delivery.shared.board().ledger.amend(|placement| {
                placement.skipped.push(span);
                Ok(())
            })?;
        }
        let open = self.open.get_or_insert_default();
        if !open.is_skipped && self.skipped.iter().any(|span| (span.first..=span.last).contains(&position)) {
            open.is_skipped = true;
            tracing::warn!("skipping {} at {position}, as SKIPTRANSACTION asked", entry.transaction);
        }
        Ok(open.is_skipped)
    }

    /// `entry` is the first change that is read of a transaction that began before the group's start.
    #[cold]
    pub(super) fn check_start_inside(&self, entry: &Entry<'_>) -> Result<()> {
        let (&Entry { transaction, index, position, .. }, start) = (entry, self.boundary);
        let has_beginning = |lane: &Follower| {
            let StoredPosition { history, trail, .. } = &lane.progress.reached;
            history.changes_delivered(transaction) >= index || history.furthest_in(*trail) >= Some(start)
        };
        let cause = format!("the start lies inside {transaction}, after {}", plural(index, "change"));
        // Naming a record is a choice. A file's start only happens to lie here.
        if !start.is_start_of_file() {
            tracing::warn!("{cause}: they are left out");
            return Ok(());
        }
        if self.lanes.iter().all(has_beginning) {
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

    pub(super) fn report_left_out(&mut self) {
        let gated = std::mem::take(&mut self.gated);
        if let Some(gate) = self.gate.filter(|_| gated.changes > 0) {
            tracing::info!("passed over {gated}, as the group begins at {gate}");
        }
        for lane in self.lanes.iter_mut().filter(|lane| lane.suppressed.changes > 0) {
            let (suppressed, group) = (std::mem::take(&mut lane.suppressed), self.delivery.shared.group());
            tracing::info!(
                "duplicate suppression skipped {suppressed} that handler {} has had. To deliver them again, \
                 `replicat alter` the group once more and start it with NOFILTERDUPTRANSACTIONS: \
                 replicat run {group} --no-filter-duplicates",
                lane.name
            );
        }
    }
}

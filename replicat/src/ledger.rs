//! Keeps a running group's checkpoint and status in step with its handlers.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use groups::{Checkpointed, Run};
use handlers::StoredPosition;
use params::{Pattern, PatternId, Selection};
use trail::model::UtcTime;
use trail::{CheckpointFile, Result};

use crate::checkpoint::{Checkpoint, Placement};

/// How far the file may trail positions that the targets keep themselves.
const STORE_EVERY: Duration = Duration::from_secs(1);

pub struct Ledger {
    run: Run,
    /// `None` in a `SPECIALRUN`.
    file: Option<CheckpointFile<Checkpoint>>,
    checkpoint: Checkpoint,
    stored: Instant,
    is_stored: bool,
}

impl Ledger {
    pub fn new(run: &Run, file: Option<CheckpointFile<Checkpoint>>, checkpoint: Checkpoint) -> Self {
        Self { run: run.clone(), file, checkpoint, stored: run.disk().now(), is_stored: true }
    }

    pub fn placement(&self) -> &Placement {
        &self.checkpoint.placement
    }

    pub fn added(&self) -> UtcTime {
        self.checkpoint.added
    }

    /// The statements that have selected a change. One that has been out of the file must do so again.
    pub fn active_in(&mut self, selection: &Selection) -> &BTreeSet<PatternId> {
        let present: BTreeSet<_> = selection.patterns().map(Pattern::id).collect();
        self.is_stored &= self.checkpoint.active.is_subset(&present);
        self.checkpoint.active.retain(|id| present.contains(id));
        &self.checkpoint.active
    }

    /// A crash may lose this. The statements are then taken for idle until their next change.
    pub fn activate(&mut self, statements: &[PatternId]) {
        self.checkpoint.active.extend(statements);
        self.is_stored = false;
    }

    /// The change is durable when this returns.
    pub fn amend(&mut self, change: impl FnOnce(&mut Placement)) -> Result<()> {
        let mut placement = self.placement().clone();
        change(&mut placement);
        self.is_stored &= placement == *self.placement();
        self.checkpoint.placement = placement;
        self.publish();
        self.store()
    }

    /// Notes what a handler has called durable. `keeps_position` is whether its target remembers that too.
    pub fn advance(&mut self, lane: usize, durable: StoredPosition, keeps_position: bool) -> Result<()> {
        let placement = &mut self.checkpoint.placement;
        let mark = &mut placement.marks[lane];
        if !durable.is_comparable(&mark.position) || durable.next() < mark.position.next() {
            return Ok(());
        }
        let was = (mark.is_kept, mark.has_entered);
        if durable == mark.position && was == (keeps_position, true) {
            return Ok(());
        }
        (mark.position, mark.is_kept, mark.has_entered, self.is_stored) =
            (durable, keeps_position, true, false);
        let lowest = placement.reading();
        placement.skipped.retain(|span| Some(span.last) >= lowest);
        placement.stuck.take_if(|span| Some(span.last) < lowest);
        self.publish();
        if keeps_position && was == (true, true) { self.store_if_due() } else { self.store() }
    }

    /// Two syncs after each commit of a target that keeps its own position would only delay the next.
    pub fn store_if_due(&mut self) -> Result<()> {
        if self.run.disk().now() - self.stored < STORE_EVERY { Ok(()) } else { self.store() }
    }

    pub fn store(&mut self) -> Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| !self.is_stored) {
            file.store(&self.checkpoint)?;
            (self.stored, self.is_stored) = (self.run.disk().now(), true);
        }
        Ok(())
    }

    fn publish(&self) {
        let last = self.placement().slowest().and_then(|position| position.last_commit);
        self.run.checkpointed(Checkpointed {
            position: self.placement().reading(),
            scn: last.map(|(scn, _)| scn),
            commit_time: last.map(|(_, time)| time),
            address: None,
        });
    }
}

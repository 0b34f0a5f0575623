//! When a handler is due for a commit.

use std::time::{Duration, Instant};

use handlers::Urgency;
use params::ReplicatSettings;
use trail::disk::SharedDisk;

/// A commit comes this often even if few changes are selected, and an idle handler's timers tick as often.
const COMMIT_EVERY: Duration = Duration::from_secs(1);

/// Unless `GROUPTRANSOPS` is set, a group has at least this many operations, and takes at least that many
/// times as long as the last commit did. A slow commit then does not set the speed of a backlog.
const USUAL_GROUP: (u64, u32) = (1000, 40);

pub struct Grouping {
    clock: SharedDisk,
    /// `GROUPTRANSOPS` and `MAXTRANSOPS`
    group_ops: Option<u64>,
    max_ops: Option<u64>,
    committed_at: Instant,
    commit_cost: Duration,
    uncommitted_ops: u64,
    /// Since the transaction's start, or the last commit inside it.
    transaction_ops: u64,
}

impl Grouping {
    pub fn new(settings: &ReplicatSettings, clock: SharedDisk) -> Self {
        let (group_ops, max_ops, committed_at) = (settings.group_ops, settings.max_ops, clock.now());
        let (commit_cost, uncommitted_ops, transaction_ops) = Default::default();
        Self { clock, group_ops, max_ops, committed_at, commit_cost, uncommitted_ops, transaction_ops }
    }

    pub fn begin_transaction(&mut self) {
        self.transaction_ops = 0;
    }

    #[inline]
    pub fn count_operation(&mut self) {
        self.transaction_ops += 1;
        self.uncommitted_ops += 1;
    }

    /// Inside a transaction. One that `is_examined` is split only if its handler must.
    #[inline]
    pub fn must_split(&self, is_examined: bool, urgency: impl FnOnce() -> Urgency) -> bool {
        self.max_ops.is_some_and(|max| self.transaction_ops >= max && !is_examined)
            || (self.uncommitted_ops > 0 && urgency() == Urgency::Now)
    }

    /// Between transactions.
    pub fn is_due(&self, urgency: Urgency) -> bool {
        match urgency {
            Urgency::Hold => false,
            Urgency::Soon | Urgency::Now => true,
            Urgency::Normal => {
                let age = self.age();
                let is_usual =
                    || self.uncommitted_ops >= USUAL_GROUP.0 && age >= USUAL_GROUP.1 * self.commit_cost;
                age >= COMMIT_EVERY || self.group_ops.map_or_else(is_usual, |ops| self.uncommitted_ops >= ops)
            }
        }
    }

    pub fn has_waited(&self) -> bool {
        self.age() >= COMMIT_EVERY
    }

    fn age(&self) -> Duration {
        self.clock.now() - self.committed_at
    }

    /// Times the commit, and starts the next group.
    pub fn commit<T>(&mut self, commit: impl FnOnce() -> T) -> T {
        let (began, outcome) = (self.clock.now(), commit());
        self.committed_at = self.clock.now();
        (self.commit_cost, self.uncommitted_ops, self.transaction_ops) = (self.committed_at - began, 0, 0);
        outcome
    }
}

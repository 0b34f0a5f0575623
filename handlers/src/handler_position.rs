//! What a target remembers of a replicat's progress.

use std::fmt::{self, Display};

use bincode::{Decode, Encode};
use trail::model::{CommitMark, Scn, Transaction, TransactionKind, TxKey, UtcTime};
use trail::{Position, Stored, TrailId};

/// Counts a group's repositionings. Of two positions the one with the higher epoch wins, so a rewind
/// overrides what a target remembers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct Epoch(pub u64);

impl Epoch {
    /// It follows the clock, so that it also rises when the checkpoint with the last one is lost.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1).max(UtcTime::now().0.try_into().unwrap_or(0)))
    }
}

impl Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A point in a group's delivery. The loop makes them; a handler keeps one whole
/// ([`Stored::to_bytes`], or inside a record of its own) and gives it back.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct StoredPosition {
    pub trail: TrailId,
    pub epoch: Epoch,
    /// Where reading goes on: every change that starts before it is delivered. It may lie inside a transaction.
    pub next: Position,
    pub history: History,
}

impl Stored for StoredPosition {
    const NAME: &'static str = "stored position";
    const TAG: [u8; 4] = *b"SPOS";
    const VERSION: u16 = 1;
}

impl StoredPosition {
    /// A point with nothing delivered before it.
    pub fn new(trail: TrailId, epoch: Epoch, next: Position) -> Self {
        Self { trail, epoch, next, history: History::default() }
    }

    /// Whether the sequences and RBAs of the two can be compared.
    pub fn is_comparable(&self, other: &Self) -> bool {
        (self.trail, self.epoch) == (other.trail, other.epoch)
    }
}

/// The most that was ever delivered, in any epoch. Duplicate suppression goes by it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct History {
    /// The source whose SCNs these are.
    database: String,
    commits: CommitMark,
    /// A transaction of which only the first changes are delivered.
    partial: Option<Partial>,
    /// The furthest point reached, by which snapshot rows are suppressed.
    furthest: Option<(TrailId, Position)>,
    /// Set by a repositioning, until the first commit that is new.
    pub is_suppressing: bool,
    /// When the source committed the last transaction or heartbeat that was read.
    pub last_commit: Option<(Scn, UtcTime)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
struct Partial {
    commit_scn: Scn,
    container: String,
    xid: TxKey,
    changes: u64,
}

impl History {
    /// The newest commit that was delivered whole.
    pub fn delivered_scn(&self) -> Option<Scn> {
        self.commits.scn()
    }

    /// How far this trail has ever been delivered.
    pub fn furthest_in(&self, trail: TrailId) -> Option<Position> {
        self.furthest.filter(|(id, _)| *id == trail).map(|(_, position)| position)
    }

    /// How many of a committed transaction's first changes were delivered before. `u64::MAX` stands for all.
    pub fn changes_delivered(&self, transaction: &Transaction) -> u64 {
        let is_it = |partial: &&Partial| {
            (partial.commit_scn, partial.xid, &partial.container)
                == (transaction.commit_scn, transaction.xid.key(), &transaction.container)
        };
        if self.database != transaction.source.database {
            0
        } else if self.commits.covers(transaction) {
            u64::MAX
        } else {
            self.partial.as_ref().filter(is_it).map_or(0, |partial| partial.changes)
        }
    }

    /// Records that the transaction was read to its end. Only a committed one moves the mark.
    pub fn pass(&mut self, transaction: &Transaction) {
        self.last_commit = Some((transaction.commit_scn, transaction.commit_time));
        if transaction.kind == TransactionKind::Committed {
            self.follow_source(transaction);
            if !self.commits.covers(transaction) {
                self.commits.advance(transaction);
                (self.partial, self.is_suppressing) = (None, false);
            }
        }
    }

    /// Records that the transaction's first `changes` are delivered.
    pub fn pass_part(&mut self, transaction: &Transaction, changes: u64) {
        if transaction.kind == TransactionKind::Committed && changes > self.changes_delivered(transaction) {
            self.follow_source(transaction);
            let Transaction { commit_scn, container, xid, .. } = transaction.clone();
            self.partial = Some(Partial { commit_scn, container, xid: xid.key(), changes });
        }
    }

    pub fn reach(&mut self, trail: TrailId, position: Position) {
        self.furthest = Some((trail, self.furthest_in(trail).map_or(position, |known| known.max(position))));
    }

    /// Another database's SCNs say nothing of this one's.
    fn follow_source(&mut self, transaction: &Transaction) {
        if self.database != transaction.source.database {
            self.database.clone_from(&transaction.source.database);
            (self.commits, self.partial) = (CommitMark::default(), None);
        }
    }
}

#[cfg(test)]
mod tests {
    use testkit::{repository, transaction};

    use super::*;

    #[test]
    fn the_first_format_is_still_read() {
        let bytes = std::fs::read(repository().join("tests/data/formats/stored-position-1")).unwrap();
        let position = StoredPosition::from_bytes(&bytes).unwrap();
        assert_eq!(position.next.pos(), "00000000420000000607");
        assert_eq!(position.history.delivered_scn(), Some(Scn(1020)));
    }

    #[test]
    fn a_part_of_a_transaction_counts_until_its_end_or_a_later_commit() {
        let mut history = History::default();
        history.pass(&transaction(1));
        history.pass_part(&transaction(2), 7);
        // A rewind reads both again.
        history.pass(&transaction(1));
        history.pass_part(&transaction(2), 3);
        assert_eq!([1, 2, 3].map(|number| history.changes_delivered(&transaction(number))), [u64::MAX, 7, 0]);
        history.pass(&transaction(2));
        assert_eq!(history.changes_delivered(&transaction(2)), u64::MAX);
    }
}

//! What one handler holds or was given, and so which changes it lacks.

use handlers::StoredPosition;
use trail::Position;
use trail::model::{Transaction, TransactionKind};

/// The session and the lane each follow the transactions with a copy.
#[derive(Clone)]
pub struct Progress {
    /// The end of all that it has or was given, but for the open transaction.
    pub reached: StoredPosition,
    /// The open transaction's changes before this index, or before this position, were delivered in an earlier epoch.
    duplicates: (u64, Position),
}

impl Progress {
    pub fn new(reached: StoredPosition) -> Self {
        Self { reached, duplicates: Default::default() }
    }

    pub fn begin(&mut self, transaction: &Transaction) {
        let history = &self.reached.history;
        self.duplicates = match transaction.kind {
            _ if !history.is_suppressing => Default::default(),
            TransactionKind::Committed => (history.changes_delivered(transaction), Position::default()),
            TransactionKind::Snapshot => (0, history.furthest_in(self.reached.trail).unwrap_or_default()),
            TransactionKind::Heartbeat => {
                let is_old = history.delivered_scn() > Some(transaction.commit_scn);
                (if is_old { u64::MAX } else { 0 }, Position::default())
            }
        };
    }

    #[inline]
    pub fn lacks(&self, position: Position, index: u64) -> bool {
        position >= self.reached.next && index >= self.duplicates.0 && position >= self.duplicates.1
    }

    /// Whether the transaction that ends there is new to it, even if none of its changes is.
    pub fn lacks_end(&self, end: Position) -> bool {
        end > self.reached.next && self.duplicates.0 < u64::MAX && end > self.duplicates.1
    }

    /// `end` lies after the transaction.
    pub fn end(&mut self, transaction: &Transaction, end: Position) {
        if end > self.reached.next {
            self.reached.history.pass(transaction);
            self.reach(end);
        }
    }

    /// It has all of the open transaction before the change at `position`.
    pub fn split(&mut self, transaction: &Transaction, position: Position, index: u64) {
        self.reached.history.pass_part(transaction, index);
        self.reach(position);
    }

    fn reach(&mut self, position: Position) {
        self.reached.history.reach(self.reached.trail, position);
        self.reached.next = position;
    }

    /// Moves on over records that are not for delivery.
    pub fn pass_to(&mut self, position: Position) {
        self.reached.next = self.reached.next.max(position);
    }
}

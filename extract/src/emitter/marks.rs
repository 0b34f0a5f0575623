//! How far a stream of transactions has got, so that what a restart reads again is not written again.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use trail::Stored;
use trail::model::{CommitMark, LogAddress, Thread, Transaction};

/// What gives a transaction its place in its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Its thread, address in the log and commit SCN.
    Log,
    /// A number that grows with each transaction, and is the same when the source is read again.
    Counted(u128),
    /// It holds a table's snapshot from row `first` on. `stream` is the same for one table at one SCN.
    Rows { stream: u64, first: u64 },
    /// It has none, and may be repeated.
    Unordered,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Marks {
    threads: BTreeMap<Thread, (Option<LogAddress>, CommitMark)>,
    counted: Option<u128>,
    /// How many rows each unfinished snapshot has.
    rows: BTreeMap<u64, u64>,
}

impl Stored for Marks {
    const NAME: &'static str = "extract's mark of published commits";
    const TAG: [u8; 4] = *b"XPUB";
    const VERSION: u16 = 1;
}

impl Marks {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn covers(&self, transaction: &Transaction, order: Order) -> bool {
        match order {
            // Both tests are needed, since a log may come in the order of addresses or in that of SCNs.
            Order::Log => self.threads.get(&transaction.thread).is_some_and(|(address, commits)| {
                transaction.address <= *address && commits.covers(transaction)
            }),
            Order::Counted(count) => Some(count) <= self.counted,
            Order::Rows { .. } | Order::Unordered => false,
        }
    }

    /// Whether it covers every commit that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        let has_reached = |(thread, (address, commits)): (&Thread, &(Option<LogAddress>, CommitMark))| {
            self.threads.get(thread).is_some_and(|own| own.0 >= *address && own.1.scn() >= commits.scn())
        };
        self.counted >= other.counted && other.threads.iter().all(has_reached)
    }

    /// How many of a snapshot batch's first rows are covered.
    pub fn covered_rows(&self, order: Order) -> u64 {
        let Order::Rows { stream, first } = order else { return 0 };
        self.rows.get(&stream).map_or(0, |rows| rows.saturating_sub(first))
    }

    pub fn advance(&mut self, transaction: &Transaction, order: Order, changes: u64) {
        match order {
            Order::Log => {
                let (address, commits) = self.threads.entry(transaction.thread).or_default();
                *address = transaction.address.max(*address);
                commits.advance(transaction);
            }
            Order::Counted(count) => self.counted = Some(count).max(self.counted),
            Order::Rows { stream, first } => {
                let rows = self.rows.entry(stream).or_default();
                *rows = (first + changes).max(*rows);
            }
            Order::Unordered => {}
        }
    }

    pub fn forget_snapshots(&mut self) {
        self.rows.clear();
    }
}

//! A reader's place in a trail, with what it takes to recognise that place, and to find it in another copy.

mod search;

use std::fmt::{self, Display};
use std::sync::Arc;

use bincode::{Decode, Encode};
pub use search::{Located, Locator, Missing};

use crate::model::{
    Change, CommitMark, Op, Scn, SourceId, TableDef, Transaction, TransactionKind, TxId, UtcTime,
};
use crate::{Fingerprint, Place, Position, TrailId};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Bookmark {
    pub trail: TrailId,
    /// Where reading goes on. It may lie inside a transaction.
    pub next: Position,
    fingerprint: Option<Fingerprint>,
    /// It is `next`, unless an operator has had the transactions from here on passed over.
    read_to: Position,
    last: Option<Witness>,
    commits: CommitMark,
    /// The latest [`Transaction::refilled`] that was read.
    refilled: Option<UtcTime>,
}

/// The last transaction before a bookmark. Heartbeats do not count, since mining again gives others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Witness {
    pub source: Arc<SourceId>,
    pub kind: TransactionKind,
    pub container: String,
    pub xid: TxId,
    pub scn: Scn,
    pub time: Option<UtcTime>,
    pub refilled: Option<UtcTime>,
    pub first_change: Option<ChangeHash>,
    /// How many batches of its snapshot came right before it, as they all have one SCN and no id.
    pub batch: u32,
    /// How many of its changes were read, if not all.
    pub part: Option<u64>,
}

/// Tells two transactions apart that have the same id and SCN, as on a database and its clone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct ChangeHash(u32);

impl ChangeHash {
    /// Of an update or a delete only the key counts, since `FULLROWS` and the source's logging decide the rest.
    #[inline]
    pub fn of(table: &TableDef, change: &Change<'_>) -> Self {
        let mut hash = u32::from(change.op as u8);
        let mut add = |bytes: &[u8]| hash = hash.rotate_left(5) ^ crc32fast::hash(bytes);
        match (change.op, change.before.or(change.after)) {
            (Op::Insert, Some(row)) => add(row.as_bytes()),
            (_, Some(row)) => {
                let cells = row.cells().take(table.key.iter().max().map_or(0, |last| last + 1)).enumerate();
                cells
                    .filter(|(column, _)| table.key.contains(column))
                    .for_each(|(_, cell)| add(cell.as_bytes()));
            }
            (_, None) => {}
        }
        Self(hash)
    }
}

impl Witness {
    fn is(&self, transaction: &Transaction) -> bool {
        (self.kind, self.scn, self.xid.key(), &self.container)
            == (transaction.kind, transaction.commit_scn, transaction.xid.key(), &transaction.container)
            && self.refilled == transaction.refilled
            && self.source.may_be(&transaction.source)
    }
}

impl Display for Witness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Transaction { kind: self.kind, xid: self.xid, commit_scn: self.scn, ..Transaction::default() }.fmt(f)
    }
}

impl Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.last {
            Some(last) => write!(f, "{last}, at {}", self.next),
            None => self.next.fmt(f),
        }
    }
}

impl Bookmark {
    /// With nothing read before it.
    pub fn new(trail: TrailId, Place { position, fingerprint }: Place) -> Self {
        Self {
            trail,
            next: position,
            fingerprint,
            read_to: position,
            last: None,
            commits: CommitMark::default(),
            refilled: None,
        }
    }

    /// For a position that an earlier release stored.
    #[must_use]
    pub fn after(self, last: Option<Witness>, commits: CommitMark, read_to: Position) -> Self {
        Self { last, commits, read_to, ..self }
    }

    pub fn place(&self) -> Place {
        Place { position: self.next, fingerprint: self.fingerprint }
    }

    pub fn last(&self) -> Option<&Witness> {
        self.last.as_ref()
    }

    /// Where the last transaction that was not passed over ends.
    pub fn read_to(&self) -> Position {
        self.read_to
    }

    /// The newest commit that was read whole.
    pub fn newest_scn(&self) -> Option<Scn> {
        self.commits.scn()
    }

    /// How many of its changes lie before the bookmark, if that lies inside this transaction. Else 0.
    pub fn part_of(&self, transaction: &Transaction) -> u64 {
        self.last.as_ref().filter(|last| last.is(transaction)).and_then(|last| last.part).unwrap_or(0)
    }

    /// Moves to the `end` of a transaction.
    #[inline]
    pub fn pass(&mut self, transaction: &Transaction, first_change: Option<ChangeHash>, end: Place) {
        if transaction.kind == TransactionKind::Heartbeat {
            return self.pass_to(end);
        }
        self.note(transaction, first_change, None, end);
        if transaction.kind == TransactionKind::Committed {
            self.commits.advance(transaction);
        }
    }

    /// Moves to the transaction's change with this index.
    pub fn pass_part(
        &mut self,
        transaction: &Transaction,
        first_change: Option<ChangeHash>,
        index: u64,
        to: Place,
    ) {
        self.note(transaction, first_change, Some(index), to);
    }

    /// Moves over records that hold no change.
    pub fn pass_to(&mut self, place: Place) {
        if self.read_to == self.next {
            self.read_to = self.read_to.max(place.position);
        }
        self.skip_to(place);
    }

    /// Moves over transactions that an operator has had passed over.
    pub fn skip_to(&mut self, place: Place) {
        if place.position > self.next {
            (self.next, self.fingerprint) = (place.position, place.fingerprint);
        }
    }

    /// For reading again from `place` on. Only the newest commit is remembered.
    #[must_use]
    pub fn rewound_to(self, place: Place) -> Self {
        Self { commits: self.commits, ..Self::new(self.trail, place) }
    }

    /// Goes back to before what was passed over. `place` lies at [`Bookmark::read_to`] or later.
    pub fn return_to(&mut self, place: Place) {
        (self.next, self.fingerprint) = (place.position, place.fingerprint);
    }

    #[inline]
    fn note(
        &mut self,
        transaction: &Transaction,
        first_change: Option<ChangeHash>,
        part: Option<u64>,
        to: Place,
    ) {
        // A reader that started inside the transaction has not seen its first change.
        let earlier = self.last.as_ref().filter(|last| last.part.is_some() && last.is(transaction));
        let first_change = first_change.or(earlier.and_then(|last| last.first_change));
        let batch = match self
            .last
            .as_ref()
            .filter(|last| last.kind == TransactionKind::Snapshot && last.is(transaction))
        {
            Some(last) => last.batch.wrapping_add(last.part.is_none().into()),
            None => 0,
        };
        let last = self.last.get_or_insert_default();
        (last.batch, last.refilled) = (batch, transaction.refilled);
        self.refilled = self.refilled.max(transaction.refilled);
        if !Arc::ptr_eq(&last.source, &transaction.source) {
            if !last.source.may_be(&transaction.source) {
                self.commits = CommitMark::default();
            }
            last.source = transaction.source.clone();
        }
        last.container.clone_from(&transaction.container);
        (last.kind, last.xid, last.scn) = (transaction.kind, transaction.xid, transaction.commit_scn);
        (last.time, last.first_change, last.part) = (Some(transaction.commit_time), first_change, part);
        (self.next, self.fingerprint, self.read_to) = (to.position, to.fingerprint, to.position);
    }
}

//! Positions as version 1 stored them, alone and inside other records.

use bincode::Decode;
use trail::model::{CommitMark, Scn, TxId, TxKey, UtcTime};
use trail::{Bookmark, Position, TrailId, Witness};

use crate::Epoch;

#[derive(Decode)]
pub struct StoredPosition {
    trail: TrailId,
    epoch: Epoch,
    next: Position,
    database: String,
    commits: CommitMark,
    /// The commit SCN, container and XID of a transaction, and how many of its changes were delivered.
    partial: Option<(Scn, String, TxKey, u64)>,
    /// The furthest point that was delivered, in any epoch.
    furthest: Option<(TrailId, Position)>,
    /// From a repositioning until the first commit that was new.
    is_suppressing: bool,
    last_commit: Option<(Scn, UtcTime)>,
}

impl From<StoredPosition> for crate::StoredPosition {
    fn from(old: StoredPosition) -> Self {
        let whole = old.commits.last().map(|(scn, container, xid)| (scn, container.to_owned(), xid, None));
        let partial = old.partial.map(|(scn, container, xid, changes)| (scn, container, xid, Some(changes)));
        let last = partial.or(whole).map(|(scn, container, (high, middle, low), part)| Witness {
            source: trail::v1::source(old.database).into(),
            container,
            xid: TxId::Dotted(high, middle, low),
            scn,
            part,
            ..Witness::default()
        });
        // A group that was still passing over duplicates holds all that it held before it was repositioned.
        let (trail, next) = match old.furthest.filter(|_| old.is_suppressing) {
            Some((trail, furthest)) if trail == old.trail => (trail, furthest.max(old.next)),
            Some(elsewhere) => elsewhere,
            None => (old.trail, old.next),
        };
        let read_to = old.furthest.filter(|_| old.is_suppressing).map_or(next, |(_, furthest)| furthest);
        let at = Bookmark::new(trail, next.into()).after(last, old.commits, read_to);
        Self { last_commit: old.last_commit, ..Self::at(old.epoch, at) }
    }
}

//! What a target remembers of a replicat's progress.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::Arc;

use bincode::{Decode, Encode};
use params::PatternId;
use trail::model::{Scn, TableName, TxKey, UtcTime};
use trail::{Bookmark, Position, Result, Stored, TrailId, codec};

use crate::v1;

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
    pub epoch: Epoch,
    /// Every selected change before it is delivered, but for those of `catching_up`.
    pub at: Bookmark,
    /// When the source committed the last transaction or heartbeat that was read.
    pub last_commit: Option<(Scn, UtcTime)>,
    /// `None` if an earlier release stored it.
    pub owner: Option<Arc<Owner>>,
    pub unselected: Option<Box<Unselected>>,
    pub catching_up: Vec<Backlog>,
}

/// Tells a group from one of the same name at another site.
#[derive(Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Owner {
    pub added: UtcTime,
    /// `host:/folder`
    pub home: String,
    /// A checksum of its `MAP` statements' names and of [`crate::Handler::destination`].
    pub purpose: u32,
}

/// Changes that lie before a position, and that the target has not had.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Backlog {
    pub from: Bookmark,
    pub tables: BTreeMap<TableName, PassedTable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PassedTable {
    /// The commit SCN, the XID and the index of its first change that was passed over.
    pub first: (Scn, TxKey, u64),
    /// The idle statement that looks like a misspelling of its name.
    pub meant_by: Option<PatternId>,
}

/// What no statement has selected while some had never selected anything. If one of those is mended, it is due.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Unselected {
    pub backlog: Backlog,
    pub since: UtcTime,
    pub idle: BTreeSet<PatternId>,
    pub are_all_idle: bool,
}

impl Unselected {
    /// Whether a typo is likely enough to keep the backlog's files from being purged.
    pub fn holds_trail(&self) -> bool {
        let is_meant = |table: &PassedTable| table.meant_by.is_some_and(|id| self.idle.contains(&id));
        self.are_all_idle || self.backlog.tables.values().any(is_meant)
    }
}

impl Stored for StoredPosition {
    const NAME: &'static str = "stored position";
    const TAG: [u8; 4] = *b"SPOS";
    const VERSION: u16 = 2;

    fn upgrade(version: u16, body: &[u8]) -> Result<Self> {
        match version {
            1 => codec::decode::<v1::StoredPosition>(body).map(Self::from),
            _ => Err(Self::unknown_version(version)),
        }
    }
}

impl StoredPosition {
    /// A point with nothing delivered before it.
    pub fn new(trail: TrailId, epoch: Epoch, next: Position) -> Self {
        Self::at(epoch, Bookmark::new(trail, next.into()))
    }

    pub fn at(epoch: Epoch, at: Bookmark) -> Self {
        Self { epoch, at, last_commit: None, owner: None, unselected: None, catching_up: Vec::new() }
    }

    /// Where reading goes on. It may lie inside a transaction.
    #[inline]
    pub fn next(&self) -> Position {
        self.catching_up.iter().fold(self.at.next, |lowest, backlog| lowest.min(backlog.from.next))
    }

    /// Whether the sequences and RBAs of the two can be compared.
    pub fn is_comparable(&self, other: &Self) -> bool {
        (self.at.trail, self.epoch) == (other.at.trail, other.epoch)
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
        assert_eq!(position.next().pos(), "00000000420000000607");
        assert_eq!(position.at.newest_scn(), Some(Scn(1020)));
        assert_eq!(position.at.last().unwrap().to_string(), "transaction 1.1.2 (commit SCN 1020)");
    }

    #[test]
    fn the_sample_of_version_2_is_read() {
        let mut position = StoredPosition::new(TrailId([7; 16]), Epoch(3), "41:52".parse().unwrap());
        let idle = params::Selection::from_patterns(&["APX.*"]).unwrap().rules[0].source.id();
        let table = TableName { catalog: None, owner: "APP".into(), name: "T".into() };
        let tables =
            [(table, PassedTable { first: (Scn(1010), transaction(1).xid.key(), 2), meant_by: Some(idle) })]
                .into();
        let backlog = Backlog { from: position.at.clone(), tables };
        position.at.pass_part(&transaction(2), None, 7, "42:607".parse::<Position>().unwrap().into());
        position.owner = Some(Owner { added: UtcTime(5), home: "host:/ogg".into(), purpose: 9 }.into());
        position.catching_up.push(backlog.clone());
        position.unselected =
            Some(Unselected { backlog, since: UtcTime(6), idle: [idle].into(), are_all_idle: true }.into());
        testkit::assert_sample("stored-position-2", &[position]);
    }
}

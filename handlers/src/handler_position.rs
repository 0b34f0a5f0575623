//! What a target remembers of a replicat's progress.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use bincode::{Decode, Encode};
use params::Backlogs;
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
    /// What is due if a statement that has selected nothing is mended.
    pub backlogs: Backlogs<Missed>,
    pub catching_up: Vec<CatchUp>,
}

/// Tells a group from one of the same name at another site.
#[derive(Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Owner {
    pub added: UtcTime,
    /// `host:/folder`
    pub home: String,
    /// A checksum of its `MAP` statements and of [`crate::Handler::destination`].
    pub purpose: u32,
}

/// Changes that lie before a position, and that mended statements are being given.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct CatchUp {
    pub from: Bookmark,
    pub tables: BTreeMap<TableName, Missed>,
}

/// A table's first change that was passed over.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Missed {
    pub scn: Scn,
    pub xid: TxKey,
    pub index: u64,
    /// At or before the start of its transaction.
    pub position: Position,
    /// The targets that did get it.
    pub delivered_to: Vec<TableName>,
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
        Self {
            epoch,
            at,
            last_commit: None,
            owner: None,
            backlogs: Backlogs::default(),
            catching_up: Vec::new(),
        }
    }

    /// Where reading goes on. It may lie inside a transaction.
    #[inline]
    pub fn next(&self) -> Position {
        self.catching_up.iter().fold(self.at.next, |lowest, catch_up| lowest.min(catch_up.from.next))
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
        let selection = params::Selection::from_patterns(&["APX.*"]).unwrap();
        let (idle, table) = (params::IdleStatements::new(&selection, &[].into()), TableName::new("APP", "T"));
        let delivered_to = vec![TableName::new("DW", "T")];
        let missed =
            Missed { scn: Scn(1010), xid: (1, 1, 1), index: 2, position: position.next(), delivered_to };
        position.backlogs.pass_over(&idle.sight(Some(&table)).unwrap(), &missed, UtcTime(6));
        position.catching_up.push(CatchUp { from: position.at.clone(), tables: [(table, missed)].into() });
        position.at.pass_part(&transaction(2), None, 7, "42:607".parse::<Position>().unwrap().into());
        position.owner = Some(Owner { added: UtcTime(5), home: "host:/ogg".into(), purpose: 9 }.into());
        testkit::assert_sample("stored-position-2", &[position]);
    }
}

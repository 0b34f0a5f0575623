//! What a [`super::Decoder`] yields, and what it asks of its user.

use std::fmt::{self, Display};

use crate::Xid;
use bincode::{Decode, Encode};
use trail::Result;
use trail::model::{LogAddress, Op, RowId, Scn, UtcTime};

use super::Image;
use crate::field::Malformed;
use crate::record::{Container, ObjectId, Origin, Record, SegmentId};

/// Each container has undo segments of its own, so an XID alone names no transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct TransactionId {
    pub container: Container,
    pub xid: Xid,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenTransaction {
    pub id: TransactionId,
    /// The first of its records that may bear on a wanted object. A restart must read from there.
    pub needed_from: Option<Origin>,
    /// If not, it began before the first record that was read, and changes of it may be missing.
    pub begin_seen: bool,
}

/// One row's change, as stored bytes.
#[derive(Clone, Copy, Debug)]
pub struct RowChange<'a> {
    /// Insert, update or delete.
    pub op: Op,
    pub object: ObjectId,
    pub segment: SegmentId,
    pub row_id: RowId,
    /// Of its first piece.
    pub scn: Scn,
    pub address: LogAddress,
    pub before: Option<Image<'a>>,
    pub after: Option<Image<'a>>,
    /// An update rewrote or moved a whole piece, so its images list columns that it did not set.
    pub rewrites_piece: bool,
}

/// The texts are in the database's character set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ddl {
    pub schema: Vec<u8>,
    pub object: Option<u32>,
    pub text: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Commit<'a> {
    /// In the database's character set. Empty if the redo does not name one.
    pub user: &'a [u8],
    /// From release 23 on. Before that, there is only the time of the record.
    pub time: Option<UtcTime>,
    pub has_ddl: bool,
}

/// A transaction with no other event yields no end either, unless it commits and its begin was not seen.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Change(&'a RowChange<'a>),
    /// The newest change that has not been undone is taken back. `op` is that change's.
    Undo {
        object: ObjectId,
        op: Op,
        row_id: RowId,
    },
    Ddl(&'a Ddl),
    /// The transaction must not be delivered if it commits.
    Undecodable {
        object: ObjectId,
        obstacle: Obstacle,
    },
    Commit(Commit<'a>),
    Rollback,
}

pub trait Sink {
    /// Whether the object's rows are to be decoded. It is asked for every row operation.
    fn wants(&self, object: ObjectId) -> bool;

    fn event(&mut self, transaction: &OpenTransaction, record: &Record<'_>, event: Event<'_>) -> Result<()>;

    /// A change that cannot be decoded and names no transaction.
    fn stray(&mut self, stray: Stray, obstacle: Obstacle, record: &Record<'_>) -> Result<()>;
}

/// What is known of the rows that a stray change is to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stray {
    /// It is wanted.
    Object(ObjectId),
    /// It may be of any object.
    Segment(SegmentId),
    Unknown,
}

/// Why a change cannot be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoSupplementalLogging,
    Compressed,
    Encrypted,
    DirectLoad,
    Unlogged,
    LobInPieces,
    IndexOrganized,
    PartitionMove,
    UnknownOperation(u8),
    IncompleteRow,
    UnmatchedUndo,
    Malformed(Malformed),
}

impl From<Malformed> for Obstacle {
    fn from(cause: Malformed) -> Self {
        Self::Malformed(cause)
    }
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoSupplementalLogging => "the change was logged with supplemental logging off",
            Self::Compressed => "the row is compressed",
            Self::Encrypted => "the change is encrypted (TDE)",
            Self::DirectLoad => "a direct-path load wrote whole blocks",
            Self::Unlogged => "a NOLOGGING load wrote blocks whose rows are not in the redo",
            Self::LobInPieces => "a LOB is written in pieces, outside its row",
            Self::IndexOrganized => "the table is index-organized",
            Self::PartitionMove => "partition maintenance moved the row",
            Self::UnknownOperation(code) => return write!(f, "row operation 11.{code} is not known"),
            Self::IncompleteRow => "a piece of the row is missing",
            Self::UnmatchedUndo => "a rollback does not match the transaction's latest change",
            Self::Malformed(cause) => cause.0,
        })
    }
}

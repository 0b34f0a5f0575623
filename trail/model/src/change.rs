//! Transactions and their changes.

use std::fmt::{self, Display};

use bincode::{BorrowDecode, Decode, Encode};

use super::{RedoAddress, Row, RowId, Scn, Thread, UtcTime, Xid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Op {
    Insert,
    Update,
    Delete,
    Truncate,
    /// Its table definition is the one in force after the statement.
    Ddl,
    /// A row of a snapshot.
    Read,
}

impl Op {
    pub const ALL: [Self; 6] =
        [Self::Insert, Self::Update, Self::Delete, Self::Truncate, Self::Ddl, Self::Read];

    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Truncate => "truncate",
            Self::Ddl => "ddl",
            Self::Read => "read",
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One operation on one table.
#[derive(Clone, Debug, PartialEq, Encode, BorrowDecode)]
pub struct Change<'a> {
    pub op: Op,
    pub scn: Scn,
    pub row_id: Option<RowId>,
    /// Updates and deletes have one.
    pub before: Option<Row<'a>>,
    /// Inserts, updates and snapshot rows have one. An update's is its before image with the new values over it.
    pub after: Option<Row<'a>>,
    /// The statement of a DDL or truncate, as its user typed it.
    pub statement: Option<&'a str>,
    pub tokens: Vec<(&'a str, &'a str)>,
}

impl Change<'_> {
    pub fn new(op: Op, scn: Scn) -> Self {
        Self { op, scn, row_id: None, before: None, after: None, statement: None, tokens: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum TransactionKind {
    /// Committed at the source.
    #[default]
    Committed,
    /// A batch of a snapshot. Its commit SCN is the snapshot's.
    Snapshot,
    /// No changes: the source had nothing more to give up to this SCN and time.
    Heartbeat,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Transaction {
    pub kind: TransactionKind,
    /// The source database's name. Empty if the source did not give it.
    pub database: String,
    /// The pluggable database. Empty if the source has no containers.
    pub container: String,
    pub xid: Xid,
    pub thread: Thread,
    pub commit_scn: Scn,
    /// Of the commit record.
    pub address: Option<RedoAddress>,
    pub user: String,
    pub commit_time: UtcTime,
    /// The zone in which the source's clock was read. Empty for UTC.
    pub source_zone: String,
}

impl Display for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            TransactionKind::Committed => {
                write!(f, "transaction {} (commit SCN {})", self.xid, self.commit_scn)
            }
            TransactionKind::Snapshot => write!(f, "a snapshot batch (SCN {})", self.commit_scn),
            TransactionKind::Heartbeat => write!(f, "a heartbeat (SCN {})", self.commit_scn),
        }
    }
}

/// The newest commit of a stream. Commits share SCNs, so it also lists the transactions seen at that SCN.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct CommitMark {
    scn: Scn,
    /// Container and XID.
    at_scn: Vec<(String, Xid)>,
}

impl CommitMark {
    /// `None` before the first commit.
    pub fn scn(&self) -> Option<Scn> {
        (!self.at_scn.is_empty()).then_some(self.scn)
    }

    /// Whether the commit is the marked one or came before it.
    pub fn covers(&self, transaction: &Transaction) -> bool {
        let is_listed =
            || self.at_scn.iter().any(|seen| seen.1 == transaction.xid && seen.0 == transaction.container);
        transaction.commit_scn < self.scn || (transaction.commit_scn == self.scn && is_listed())
    }

    /// Moves the mark forward to this commit. It never moves back.
    pub fn advance(&mut self, transaction: &Transaction) {
        if self.covers(transaction) {
            return;
        }
        if transaction.commit_scn > self.scn {
            self.scn = transaction.commit_scn;
            self.at_scn.clear();
        }
        self.at_scn.push((transaction.container.clone(), transaction.xid));
    }
}

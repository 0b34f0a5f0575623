//! Committed transactions, and the databases that they come from.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use super::{LogAddress, Scn, Thread, TxId, TxKey, UtcTime};

/// One history of one database. A source gives what it knows of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceId {
    /// The kind of database, such as `oracle`.
    pub kind: String,
    /// Empty if the source did not give it.
    pub database: String,
    /// The number that a database gets when it is created.
    pub database_id: Option<u64>,
    /// Changes when a recovery or a failover begins another history, in which SCNs may repeat.
    pub incarnation: Option<u64>,
}

impl SourceId {
    /// Whether nothing that is known of both tells them apart.
    pub fn may_be(&self, other: &Self) -> bool {
        let agree =
            |one: Option<u64>, other: Option<u64>| one.zip(other).is_none_or(|(one, other)| one == other);
        // A database can be renamed, so its name counts only for want of its number.
        let is_named_alike = self.database_id.and(other.database_id).is_some()
            || self.database.is_empty()
            || other.database.is_empty()
            || self.database.eq_ignore_ascii_case(&other.database);
        self.kind == other.kind
            && is_named_alike
            && agree(self.database_id, other.database_id)
            && agree(self.incarnation, other.incarnation)
    }
}

impl Display for SourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} database", self.kind)?;
        if !self.database.is_empty() {
            write!(f, " {}", self.database)?;
        }
        self.database_id.map_or(Ok(()), |id| write!(f, ", id {id}"))?;
        self.incarnation.map_or(Ok(()), |number| write!(f, ", incarnation {number}"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TransactionKind {
    /// Committed at the source.
    #[default]
    Committed,
    /// A batch of a snapshot. Its commit SCN is the snapshot's.
    Snapshot,
    /// No changes: the source had nothing more to give up to this SCN and time.
    Heartbeat,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Transaction {
    pub kind: TransactionKind,
    pub source: Arc<SourceId>,
    /// The part of the source that it ran in, such as a pluggable database. Empty if the source has none.
    pub container: String,
    pub xid: TxId,
    pub commit_scn: Scn,
    /// The log that holds its commit, and the place in it, where the source has such things.
    pub thread: Thread,
    pub address: Option<LogAddress>,
    pub user: String,
    pub commit_time: UtcTime,
    /// The zone in which the source's clock was read. Empty for UTC.
    pub source_zone: String,
    /// Set if it holds only what a mended `TABLE` statement had missed: when that was mended. The trail may have
    /// the transaction's other changes further up, and later commits before it.
    pub refilled: Option<UtcTime>,
}

impl Transaction {
    /// A heartbeat has no id, so its place says how many seconds lie between two.
    #[must_use]
    pub fn beating_every(self, interval: Duration) -> Self {
        let seconds = u32::try_from(interval.as_millis().div_ceil(1000)).unwrap_or(u32::MAX);
        Self { kind: TransactionKind::Heartbeat, xid: TxId::Dotted(0, 0, seconds.max(1)), ..self }
    }

    /// `None` unless it is a heartbeat. One that does not say has the default of its time.
    #[inline]
    pub fn heartbeat_interval(&self) -> Option<Duration> {
        let seconds = Some(self.xid.key().2).filter(|seconds| *seconds > 0).unwrap_or(10);
        (self.kind == TransactionKind::Heartbeat).then(|| Duration::from_secs(seconds.into()))
    }
}

impl Clone for Transaction {
    fn clone(&self) -> Self {
        let (container, user, source_zone) =
            (self.container.clone(), self.user.clone(), self.source_zone.clone());
        Self { source: self.source.clone(), container, user, source_zone, ..*self }
    }

    /// It reuses the strings, which the derived one does not. Each stage copies every transaction.
    #[inline]
    fn clone_from(&mut self, other: &Self) {
        let Self {
            kind,
            source,
            container,
            xid,
            commit_scn,
            thread,
            address,
            user,
            commit_time,
            source_zone,
            refilled,
        } = other;
        (self.kind, self.xid, self.commit_scn, self.refilled) = (*kind, *xid, *commit_scn, *refilled);
        (self.thread, self.address, self.commit_time) = (*thread, *address, *commit_time);
        if !Arc::ptr_eq(&self.source, source) {
            self.source = source.clone();
        }
        self.container.clone_from(container);
        self.user.clone_from(user);
        self.source_zone.clone_from(source_zone);
    }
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
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommitMark {
    pub(crate) scn: Scn,
    /// Container and XID.
    pub(crate) at_scn: Vec<(String, TxKey)>,
}

impl CommitMark {
    /// `None` before the first commit.
    pub fn scn(&self) -> Option<Scn> {
        (!self.at_scn.is_empty()).then_some(self.scn)
    }

    /// The SCN, container and XID of the marked commit.
    pub fn last(&self) -> Option<(Scn, &str, TxKey)> {
        self.at_scn.last().map(|(container, xid)| (self.scn, &**container, *xid))
    }

    /// Whether the commit is the marked one or came before it.
    pub fn covers(&self, transaction: &Transaction) -> bool {
        let is_listed = || {
            self.at_scn.iter().any(|seen| seen.1 == transaction.xid.key() && seen.0 == transaction.container)
        };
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
        self.at_scn.push((transaction.container.clone(), transaction.xid.key()));
    }
}

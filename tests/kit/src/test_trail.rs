//! Writes trails for tests.

use std::path::Path;

use trail::model::{Scn, SourceId, Thread, Transaction, TransactionKind, TxId, UtcTime};
use trail::{Position, TrailPath, Writer, WriterOptions, disk};

use crate::TestChange;

/// 2024-05-01 10:00:00 UTC
pub(crate) const FIRST_COMMIT_TIME: UtcTime = UtcTime(1_714_557_600_000_000);

/// Transaction `number` has XID `1.1.number` and commit SCN `1000 + 10 * number`, and commits
/// `number` seconds after 2024-05-01 10:00:00 UTC.
pub fn transaction(number: u32) -> Transaction {
    Transaction {
        source: SourceId { kind: "oracle".to_owned(), database: "ORCL".to_owned(), ..SourceId::default() }
            .into(),
        xid: TxId::Dotted(1, 1, number),
        thread: Thread(1),
        commit_scn: Scn(1000 + 10 * u64::from(number)),
        user: "APP".to_owned(),
        commit_time: UtcTime(FIRST_COMMIT_TIME.0 + i64::from(number) * 1_000_000),
        ..Transaction::default()
    }
}

/// A trail whose transactions are numbered from 1, as by [`transaction`].
pub struct TestTrail {
    pub writer: Writer,
    /// The number of the last transaction. Set it after opening a trail again.
    pub last: u32,
}

impl TestTrail {
    /// A series of files with this prefix, from sequence 0.
    pub fn open(prefix: impl AsRef<Path>) -> Self {
        Self::with(TrailPath::Series(prefix.as_ref().to_owned()), WriterOptions::default())
    }

    pub fn with(path: TrailPath, options: WriterOptions) -> Self {
        Self { writer: Writer::open(disk::os(), path, options).expect("opening a test trail"), last: 0 }
    }

    /// Writes one transaction and syncs. Returns the durable end.
    pub fn commit(&mut self, changes: &[TestChange]) -> Position {
        self.commit_kind(TransactionKind::Committed, changes)
    }

    pub fn snapshot(&mut self, rows: &[TestChange]) -> Position {
        self.commit_kind(TransactionKind::Snapshot, rows)
    }

    pub fn heartbeat(&mut self) -> Position {
        self.commit_kind(TransactionKind::Heartbeat, &[])
    }

    pub fn next_transaction(&mut self) -> Transaction {
        self.last += 1;
        transaction(self.last)
    }

    /// Writes a transaction that readers will see after the next sync.
    pub fn write(&mut self, transaction: &Transaction, changes: &[TestChange]) {
        write_transaction(&mut self.writer, transaction, changes).expect("writing a test trail");
    }

    pub fn sync(&mut self) -> Position {
        self.writer.sync().expect("syncing a test trail")
    }

    pub fn roll(&mut self) {
        self.writer.roll().expect("rolling a test trail");
    }

    /// A single file is whole only after this.
    pub fn close(self) -> Position {
        self.writer.close().expect("closing a test trail")
    }

    fn commit_kind(&mut self, kind: TransactionKind, changes: &[TestChange]) -> Position {
        let transaction = Transaction { kind, ..self.next_transaction() };
        self.write(&transaction, changes);
        self.sync()
    }
}

pub fn write_transaction(
    writer: &mut Writer,
    transaction: &Transaction,
    changes: &[TestChange],
) -> trail::Result<()> {
    writer.begin(transaction)?;
    for change in changes {
        writer.change(&change.table, &change.at(transaction.commit_scn))?;
    }
    writer.commit()
}

//! Knows which exported transactions were read from their beginning.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use redo::Xid;
use trail::Stored;
use trail::model::Scn;

use super::{Code, Row};
use crate::assembly::{TransactionId, UNKNOWN_SEQUENCE};

/// A slot holds one transaction at a time, so older ones have ended, though the export may not show it.
const KEPT_FOR_A_SLOT: usize = 64;

#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct Starts {
    /// Those whose START row was read, and whose end was not.
    open: BTreeSet<TransactionId>,
    has_start_rows: bool,
    first_scn: Option<Scn>,
    first_commit: Option<Scn>,
}

impl Stored for Starts {
    const NAME: &'static str = "extract's list of transactions that have begun";
    const TAG: [u8; 4] = *b"XBEG";
    const VERSION: u16 = 1;
}

impl Starts {
    /// For a trail that began before this list was kept. Its exports reach back to an unknown SCN.
    pub fn midway() -> Self {
        Self { first_scn: Some(Scn(0)), first_commit: Some(Scn(0)), ..Self::default() }
    }

    /// Takes a transaction for begun, though its START row is not read.
    pub fn adopt(&mut self, id: TransactionId) {
        self.open.insert(id);
    }

    pub(super) fn has_start_rows(&self) -> bool {
        self.has_start_rows
    }

    /// Takes each row once it has been dealt with, so that a commit which stops the group is judged alike again.
    #[inline]
    pub fn follow(&mut self, row: &Row<'_>) {
        self.first_scn.get_or_insert(row.scn);
        match row.code {
            Code::Start => {
                self.has_start_rows = true;
                let oldest = self.in_slot(row.id).nth_back(KEPT_FOR_A_SLOT);
                oldest.iter().for_each(|id| _ = self.open.remove(id));
                self.open.insert(row.id);
            }
            Code::Commit | Code::Rollback => {
                self.first_commit = self.first_commit.or((row.code == Code::Commit).then_some(row.scn));
                let ended = match row.id.xid.sequence {
                    UNKNOWN_SEQUENCE => self.in_slot(row.id).next_back(),
                    _ => Some(row.id),
                };
                ended.iter().for_each(|id| _ = self.open.remove(id));
            }
            _ => {}
        }
    }

    /// `first_change` is the SCN of the transaction's first row.
    pub(super) fn has_beginning(&self, id: TransactionId, commit: &Row<'_>, first_change: Scn) -> bool {
        match commit.start_scn.filter(|_| !self.has_start_rows) {
            // Confluent's connector mines in windows, and gives 0 for a transaction that began in an earlier one.
            Some(Scn(0)) => commit.is_of_topic && self.first_commit.is_some_and(|first| first < first_change),
            Some(start) => self.first_scn.is_some_and(|first| first <= start),
            // `format=redo_log` gives none, and writes each transaction in one piece.
            None => commit.is_of_topic || self.open.contains(&id),
        }
    }

    fn in_slot(&self, id: TransactionId) -> impl DoubleEndedIterator<Item = TransactionId> {
        let with = |sequence| TransactionId { xid: Xid { sequence, ..id.xid }, ..id };
        self.open.range(with(0)..=with(u32::MAX)).copied()
    }
}

//! Knows which exported transactions were read from their beginning.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use trail::Stored;
use trail::model::Scn;

use super::{Code, Row};
use crate::assembly::TransactionId;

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

    /// Whether no row has been read yet.
    pub fn is_unstarted(&self) -> bool {
        self.first_scn.is_none()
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
        let slot = *row.id.slot().end();
        match row.code {
            Code::Start => {
                self.has_start_rows = true;
                let ended = if self.open.remove(&slot) { 0 } else { KEPT_FOR_A_SLOT };
                let ended = self.open.range(row.id.slot()).nth_back(ended).copied();
                ended.iter().for_each(|id| _ = self.open.remove(id));
                self.open.insert(row.id);
            }
            // The transaction may go on, so the slot is only marked for its next start.
            Code::Rollback if row.id == slot => _ = self.open.insert(slot),
            Code::Commit | Code::Rollback => {
                self.first_commit = self.first_commit.or((row.code == Code::Commit).then_some(row.scn));
                self.open.remove(&slot);
                let newest = || self.open.range(row.id.slot()).next_back().copied();
                let ended = if row.id == slot { newest() } else { Some(row.id) };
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
            None => commit.is_of_topic || id != *id.slot().end() && self.open.contains(&id),
        }
    }
}

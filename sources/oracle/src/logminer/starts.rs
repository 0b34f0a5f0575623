//! Knows which exported transactions were read from their beginning.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use redo::Xid;
use trail::model::Scn;
use trail::{Result, Stored, codec};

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
    /// Only if the list began midway: for each container and undo segment, a bit for each slot that has been seen to
    /// begin or end a transaction since. In any other slot, one may have begun in the rows that were read before.
    used_slots: Option<BTreeMap<(u32, u16), u64>>,
}

fn slot_bit(TransactionId { container, xid }: TransactionId) -> ((u32, u16), u64) {
    ((container, xid.usn), 1 << (xid.slot % 64))
}

impl Stored for Starts {
    const NAME: &'static str = "extract's list of transactions that have begun";
    const TAG: [u8; 4] = *b"XBEG";
    const VERSION: u16 = 2;

    /// Version 1 ends before `used_slots`.
    fn upgrade(version: u16, body: &[u8]) -> Result<Self> {
        if version == 1 { codec::decode(&[body, &[0]].concat()) } else { Err(Self::unknown_version(version)) }
    }
}

impl Starts {
    /// For a trail that began before this list was kept. Its exports reach back to an unknown SCN.
    pub fn midway() -> Self {
        Self {
            first_scn: Some(Scn(0)),
            first_commit: Some(Scn(0)),
            used_slots: Some(BTreeMap::new()),
            ..Self::default()
        }
    }

    pub(super) fn has_start_rows(&self) -> bool {
        self.has_start_rows
    }

    /// Takes each row once it has been dealt with, so that a commit which stops the group is judged alike again.
    #[inline]
    pub(super) fn follow(&mut self, row: &Row<'_>) {
        self.first_scn.get_or_insert(row.scn);
        if let (Some(used), Code::Start | Code::Commit | Code::Rollback) = (&mut self.used_slots, row.code) {
            let (segment, bit) = slot_bit(row.id);
            *used.entry(segment).or_default() |= bit;
        }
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
            None => commit.is_of_topic || self.open.contains(&id) || self.may_have_begun_earlier(id),
        }
    }

    fn may_have_begun_earlier(&self, id: TransactionId) -> bool {
        let (segment, bit) = slot_bit(id);
        self.used_slots.as_ref().is_some_and(|used| used.get(&segment).is_none_or(|slots| slots & bit == 0))
    }

    fn in_slot(&self, id: TransactionId) -> impl DoubleEndedIterator<Item = TransactionId> {
        let with = |sequence| TransactionId { xid: Xid { sequence, ..id.xid }, ..id };
        self.open.range(with(0)..=with(u32::MAX)).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_2_is_read() {
        let open = [TransactionId { container: 3, xid: Xid { usn: 1, slot: 2, sequence: 7 } }].into();
        let used_slots = Some([((3, 1), 0b100)].into());
        testkit::assert_sample(
            "extract-starts-2",
            &[Starts { open, has_start_rows: true, used_slots, ..Starts::midway() }],
        );
    }
}

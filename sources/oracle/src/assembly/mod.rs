//! Holds open transactions until they end, within a memory budget. None is ever given up.

mod arena;
mod buffer;
mod item;
mod listing;
mod spill;
mod undo;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use buffer::{Buffer, Spares};
use groups::text::{clock, plural};
pub(crate) use item::{Body, ExportPlace, Item, Line, Origin, Pretyped, PretypedOf, TransactionId};
use redo::Xid;
use spill::Spill;
use trail::model::{Scn, UtcTime};
use trail::{Error, Result};
pub(crate) use undo::Undo;
use undo::{Outcome, Search};

use crate::catalog::TableId;

/// LogMiner's sequence for a transaction that it knows only by its undo segment and slot.
pub(crate) const UNKNOWN_SEQUENCE: u32 = u32::MAX;

impl TransactionId {
    /// All that its undo slot may hold, one at a time. The last is the one by which LogMiner names only the slot.
    pub fn slot(self) -> RangeInclusive<Self> {
        let with = |sequence| Self { xid: Xid { sequence, ..self.xid }, ..self };
        with(0)..=with(UNKNOWN_SEQUENCE)
    }

    /// The same for all transactions of its undo slot.
    pub fn any_in_slot(self) -> Self {
        *self.slot().end()
    }
}

/// DDL on a captured table. It is parsed when it is read, and a fault in it counts only at the commit.
#[derive(Clone)]
pub(crate) struct DdlStatement {
    pub text: String,
    pub parsed: Result<ddl::Statement>,
}

pub(crate) struct Open {
    /// Of its first captured record, but with the lowest SCN of any. Reading again from here finds all of it.
    pub first: Origin,
    /// Empty if unknown.
    pub user: String,
    pub began: Option<UtcTime>,
    pub has_lob_pieces: bool,
    /// Whether it has such pieces, or a change that they may follow.
    pub writes_lobs: bool,
    /// The first table whose rows it changes. DDL alone is whole without its beginning.
    pub changed_table: Option<TableId>,
    /// Whether it has rows that do not say if they are undo rows.
    pub lacks_undo_marks: bool,
    /// Its DDL, which [`Body::Ddl`] counts.
    pub statements: Vec<DdlStatement>,
    buffer: Buffer,
}

impl Open {
    pub fn items(&self) -> u64 {
        self.buffer.items
    }

    pub fn bytes(&self) -> u64 {
        self.buffer.held_bytes as u64 + self.buffer.spilled_bytes()
    }
}

pub(crate) struct Assembler {
    open: BTreeMap<TransactionId, Open>,
    /// The open transactions that may have been rolled back, each with the SCN at which that was said.
    doubted: BTreeMap<TransactionId, Scn>,
    /// For each slot, the last of those that was given up.
    given_up: BTreeSet<TransactionId>,
    spill: Spill,
    budget: usize,
    held_bytes: usize,
    spares: Spares,
}

impl Assembler {
    pub fn new(budget: usize, spill_folder: PathBuf) -> Self {
        Self {
            open: BTreeMap::new(),
            doubted: BTreeMap::new(),
            given_up: BTreeSet::new(),
            spill: Spill::new(spill_folder),
            budget,
            held_bytes: 0,
            spares: Spares::default(),
        }
    }

    /// The open transaction that a record with this id belongs to. A slot holds one transaction at a time.
    pub fn resolve(&self, id: TransactionId) -> Option<TransactionId> {
        if id.xid.sequence != UNKNOWN_SEQUENCE {
            return self.open.contains_key(&id).then_some(id);
        }
        self.open.range(id.slot()).next_back().map(|(id, _)| *id)
    }

    pub fn get(&self, id: TransactionId) -> Option<&Open> {
        self.open.get(&id)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&TransactionId, &Open)> {
        self.open.iter()
    }

    /// Opens the transaction if this is its first item. The caller may fill in its user and time.
    pub fn push(&mut self, id: TransactionId, origin: &Origin, item: &Item<'_>) -> Result<&mut Open> {
        self.keep_budget()?;
        let id = if id.xid.sequence == UNKNOWN_SEQUENCE { self.resolve(id).unwrap_or(id) } else { id };
        let open = self.open.entry(id).or_insert_with(|| Open {
            first: *origin,
            user: String::new(),
            began: None,
            has_lob_pieces: false,
            writes_lobs: false,
            changed_table: None,
            lacks_undo_marks: false,
            statements: Vec::new(),
            buffer: Buffer::default(),
        });
        open.first.scn = open.first.scn.min(origin.scn);
        if open.changed_table.is_none() && !matches!(item.body, Body::Ddl(_)) {
            open.changed_table = Some(item.table);
        }
        open.has_lob_pieces |= item.is_lob_piece();
        open.writes_lobs |= item.is_lob_piece() || item.op.is_some() && item.real_row_id().is_none();
        self.held_bytes -= open.buffer.held_bytes;
        open.buffer.push(item, &mut self.spares);
        self.held_bytes += open.buffer.held_bytes;
        Ok(open)
    }

    pub fn push_ddl(
        &mut self,
        id: TransactionId,
        origin: &Origin,
        table: TableId,
        ddl: DdlStatement,
    ) -> Result<&mut Open> {
        let index = self.resolve(id).and_then(|id| self.get(id)).map_or(0, |open| open.statements.len());
        let line = origin.in_export.map(|place| place.line);
        let item = Item { table, op: None, scn: origin.scn, row_id: None, line, body: Body::Ddl(index) };
        let open = self.push(id, origin, &item)?;
        open.statements.push(ddl);
        Ok(open)
    }

    /// Takes back what the undo row stands for, and says whether that was found. One that names only a slot with
    /// no open transaction is harmless: nothing that it could take back will be written.
    pub fn undo(
        &mut self,
        id: TransactionId,
        origin: &Origin,
        undo: &Undo<'_>,
        restores_plain_column: impl FnOnce() -> bool,
    ) -> Result<bool> {
        let Some((id, open)) = self.resolve(id).and_then(|id| Some((id, self.open.get_mut(&id)?))) else {
            return Ok(id.xid.sequence == UNKNOWN_SEQUENCE);
        };
        let search = Search::new(undo, open.has_lob_pieces && restores_plain_column());
        match open.buffer.search(&self.spill, search)? {
            Outcome::Remove(spots) => {
                self.held_bytes -= open.buffer.held_bytes;
                open.buffer.remove(&mut self.spill, spots)?;
                self.held_bytes += open.buffer.held_bytes;
                self.keep_budget()?;
            }
            Outcome::SpoilsLob => {
                let Undo { table, row_id, sql, .. } = *undo;
                let line = origin.in_export.map(|place| place.line);
                let item =
                    Item { table, op: None, scn: origin.scn, row_id, line, body: Body::LobUndone(sql) };
                self.push(id, origin, &item)?;
            }
            Outcome::NoMatch => return Ok(false),
        }
        Ok(true)
    }

    pub fn for_each(&self, open: &Open, visit: impl FnMut(Item<'_>) -> Result<()>) -> Result<()> {
        open.buffer.for_each(&self.spill, visit)
    }

    /// Describes the transactions that have been open for `limit` or longer at `now`, if there are any.
    pub fn long_open(&self, now: UtcTime, limit: Duration) -> Option<String> {
        let aged = self.open.iter().filter_map(|(id, open)| Some((now.since(open.began?), id.xid, open)));
        let long: Vec<_> = aged.filter(|(age, ..)| *age >= limit).collect();
        let (age, xid, Open { first, .. }) = long.iter().max_by_key(|(age, ..)| *age)?;
        Some(format!(
            "{} open for too long; the oldest is {xid}, open for {}, for which a restart needs the logs from SCN {} on",
            plural(long.len() as u64, "transaction"),
            clock(*age),
            first.scn
        ))
    }

    /// LogMiner may give a rollback that names only its slot after a rollback to a savepoint too. A transaction that
    /// has something left then stays open, until it ends under its own name or its slot is used again.
    pub fn roll_back(&mut self, named: TransactionId, scn: Scn) {
        let Some((id, open)) = self.resolve(named).and_then(|id| Some((id, self.get(id)?))) else { return };
        match named.xid.sequence {
            // Read a second time, it must not hit the slot's next transaction.
            UNKNOWN_SEQUENCE if open.first.scn > scn => {}
            UNKNOWN_SEQUENCE if open.items() > 0 => _ = self.doubted.insert(id, scn),
            _ => self.close(id),
        }
    }

    /// Takes each record, since one of a slot's next transaction proves that the last has ended.
    #[inline]
    pub fn see(&mut self, id: TransactionId, scn: Scn) {
        if self.doubted.is_empty() || id.xid.sequence == UNKNOWN_SEQUENCE {
            return;
        }
        let mut in_slot = self.doubted.range(id.slot());
        if let Some((&ended, _)) =
            in_slot.find(|(other, since)| other.xid.sequence < id.xid.sequence && **since <= scn)
        {
            self.given_up.extract_if(id.slot(), |_| true).for_each(drop);
            self.given_up.insert(ended);
            self.doubted.remove(&ended);
            self.open.remove(&ended).into_iter().for_each(|open| self.free(open));
        }
    }

    /// Fails for the commit of a transaction that [`Self::see`] took to have been rolled back.
    pub fn check_not_given_up(&self, id: TransactionId) -> Result<()> {
        if !self.given_up.contains(&id) {
            return Ok(());
        }
        Err(Error::data(format!(
            "transaction {} commits after its rollback and the next use of its undo slot",
            id.xid
        ))
        .hint("If the rows are of several containers, export SRC_CON_ID, and mine them into a new trail."))
    }

    fn free(&mut self, open: Open) {
        self.held_bytes -= open.buffer.held_bytes;
        open.buffer.free(&mut self.spill, &mut self.spares);
    }

    /// Forgets a transaction that was published or rolled back.
    pub fn close(&mut self, id: TransactionId) {
        if let Some((id, open)) = self.resolve(id).and_then(|id| self.open.remove_entry(&id)) {
            self.doubted.remove(&id);
            self.free(open);
        }
    }

    pub fn clear(&mut self) {
        self.given_up.clear();
        while let Some(id) = self.open.keys().next_back().copied() {
            self.close(id);
        }
    }

    /// Spills the largest first, and well below the budget so that it is seldom needed.
    #[inline]
    fn keep_budget(&mut self) -> Result<()> {
        if self.held_bytes <= self.budget { Ok(()) } else { self.spill_largest() }
    }

    fn spill_largest(&mut self) -> Result<()> {
        let mut buffers: Vec<_> = self.open.values_mut().map(|open| &mut open.buffer).collect();
        buffers.sort_unstable_by_key(|buffer| buffer.held_bytes);
        while let Some(largest) = buffers.pop().filter(|_| self.held_bytes > self.budget / 2) {
            self.held_bytes -= largest.held_bytes;
            largest.spill(&mut self.spill)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_transactions_past_the_limit_are_called_long() {
        let (mut assembler, hour) = (Assembler::new(1 << 20, PathBuf::new()), 3_600_000_000);
        for slot in 1..=3 {
            let (id, scn) =
                (TransactionId { container: 0, xid: Xid { usn: 1, slot, sequence: 9 } }, Scn(slot.into()));
            let item = Item {
                table: TableId::default(),
                op: None,
                scn,
                row_id: None,
                line: None,
                body: Body::Unnamed,
            };
            assembler.push(id, &Origin { scn, ..Origin::default() }, &item).unwrap().began =
                Some(UtcTime(i64::from(slot) * hour));
        }
        assert_eq!(assembler.long_open(UtcTime(3 * hour), Duration::from_hours(3)), None);
        let warning = assembler.long_open(UtcTime(3 * hour), Duration::from_hours(1)).unwrap();
        assert!(
            warning.starts_with("2 transactions open for too long; the oldest is 1.1.9, open for 02:00:00"),
            "{warning}"
        );
    }
}

//! The rest of a transaction's changes to a table, once one of them has brought a row to a key that another has.
//! They are applied by their net effect when the transaction ends.

use std::path::PathBuf;

use foldhash::HashMap;
use trail::model::{Cell, Change, Row, RowBuf};
use trail::{Error, Result};

use super::lake::Lake;
use super::plan::Plan;
use super::storage::Place;
use super::table::{NewRow, Table};
use super::tables::{PENDING_BYTES, Tables, fault};
use crate::net_effect::{Added, Doubts, Effect, Input, Kind, MEMORY_BYTES, NetEffect, SpillMap, collision};
use crate::{Blame, Operation, TableId, TablePolicy, row_faults};

pub struct Knot {
    /// Its tables are numbered by their slots.
    net: NetEffect<()>,
    doubts: Doubts,
    /// The definition and the policy of each slot's last change.
    tables: HashMap<usize, (TableId, bool)>,
    /// The rows that have left their keys and not yet come to the next, each with its base.
    lifted: SpillMap<(RowBuf, Option<Place>)>,
    pub blame: Option<Blame>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// The transaction has ended.
    Ended,
    /// The table in this slot is about to change. Other tables may be in the middle of a deferred check.
    Altered(usize),
    /// A commit must fall inside the transaction.
    Parted,
}

/// For an update that becomes an insert: the table's own columns are empty.
pub fn with_nulls(row: Row<'_>, out: &mut RowBuf) {
    out.clear();
    row.cells().for_each(|cell| out.push_cell(if cell.is_absent() { Cell::NULL } else { cell }));
}

impl Knot {
    pub fn new(folder: PathBuf) -> Self {
        let (net, lifted) =
            (NetEffect::new(folder.clone(), MEMORY_BYTES), SpillMap::new(folder, MEMORY_BYTES));
        Self { net, doubts: Doubts::default(), tables: HashMap::default(), lifted, blame: None }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    #[inline]
    pub fn has_table(&self, slot: usize) -> bool {
        !self.is_empty() && self.tables.contains_key(&slot)
    }

    /// The images are in the table's types. Gives `false` if the row is missing. The inner error is a refusal.
    pub fn add(
        &mut self,
        lake: &Lake,
        (table, plan, policy): (&Table, &Plan, TablePolicy),
        operation: &Operation<'_>,
        (before, after): (Option<Row<'_>>, Option<Row<'_>>),
    ) -> Result<Result<bool>> {
        let keying = plan.keying.as_ref().expect("a log has no keys to tangle");
        self.tables.insert(plan.slot, (operation.table_id, policy.handles_collisions));
        let input = Input {
            table: TableId(plan.slot),
            identity: &plan.identity,
            change: &Change { before, after, ..operation.change.clone() },
            position: operation.position,
            expects_duplicates: policy.handles_collisions,
        };
        let is_whole = before.and(after).is_some_and(|after| plan.has_all_columns(after));
        let added = self.doubts.add(&mut self.net, (input, is_whole), &mut |key| {
            Ok(table.find(lake, &keying.key(key))?.is_some())
        })?;
        Ok(added.map(|added| matches!(added, Added::Plainly | Added::ByGuess(()) | Added::AgainstGuess)))
    }

    pub fn untangle(
        &mut self,
        lake: &mut Lake,
        (tables, plans): (&mut Tables, &[Option<Plan>]),
        when: When,
    ) -> Result<()> {
        let slots: Vec<_> = match when {
            When::Altered(slot) => vec![slot],
            When::Ended | When::Parted => self.tables.keys().copied().collect(),
        };
        for slot in slots {
            let Some((id, handles_collisions)) = self.tables.remove(&slot) else { continue };
            let plan = plans[id.0].as_ref().expect("no plan goes while its table is tangled");
            tables.with_rows(lake, slot, |table, lake| {
                self.untangle_table(lake, table, (id, plan), (handles_collisions, when))
            })?;
            if !self.is_empty() {
                self.net.forget(TableId(slot))?;
                self.doubts.forget(TableId(slot));
            }
        }
        if self.is_empty() {
            self.net.clear();
            self.doubts = Doubts::default();
        }
        Ok(())
    }

    /// All rows leave their keys before any comes to one.
    fn untangle_table(
        &mut self,
        lake: &mut Lake,
        table: &mut Table,
        (id, plan): (TableId, &Plan),
        (handles_collisions, when): (bool, When),
    ) -> Result<()> {
        let keying = plan.keying.as_ref().expect("a log has no keys to tangle");
        let (Self { net, lifted, blame, .. }, mut count) = (self, 0u64);
        let make_room = |table: &mut Table, lake: &mut Lake| {
            if table.pending_bytes() > PENDING_BYTES { table.flush(lake) } else { Ok(()) }
        };
        let mut lift = |effect: &Effect<'_>| {
            let mut refuse = |error: Error| {
                *blame = Some(Blame::Operation(effect.blame.arrival, id));
                Err(error)
            };
            if effect.kind == Kind::Clash && when == When::Parted {
                let cause = format!(
                    "two rows of {} have the key {} for a moment, just when their transaction reuses the name of a \
                     table that it has dropped or renamed, and Iceberg must commit",
                    table.storage.name,
                    table.shown_key(effect.after.unwrap_or_default())
                );
                return refuse(fault(cause, "To go on,"));
            }
            if effect.kind == Kind::Clash {
                let cause = Error::data("another row has that key when its transaction ends");
                let error = row_faults::duplicate(table.shown_key(effect.after.unwrap_or_default()), cause);
                return refuse(if handles_collisions { collision(error) } else { error });
            }
            let (mut row, mut base) = (RowBuf::default(), None);
            effect.after.into_iter().for_each(|after| with_nulls(after, &mut row));
            if let Some(before) = effect.before.filter(|_| effect.kind != Kind::Vacant) {
                let key = keying.key(before);
                let Some(found) = table.find(lake, &key)? else {
                    return refuse(row_faults::missing(table.shown_key(before)));
                };
                if let Some(after) = effect.after.filter(|_| effect.kind != Kind::Replace) {
                    base = table.complete(after, found, &mut row);
                }
                table.delete(lake, (&key, found), false)?;
            }
            if effect.after.is_some() {
                lifted.grow(row.as_row().as_bytes().len());
                *lifted.entry(0, &count.to_be_bytes())? = (row, base);
                count += 1;
            }
            make_room(table, lake)
        };
        let overwrites = |image: Row<'_>| handles_collisions && plan.has_all_columns(image);
        net.effects(TableId(plan.slot), &overwrites, |effects| effects.iter().try_for_each(&mut lift))?;
        lifted.each_chunk(0, |rows| {
            for (_, (row, base)) in rows {
                table.add(
                    Some(keying.key(row.as_row())),
                    NewRow { cells: row.as_row(), base: *base, row_id: None },
                );
                make_room(table, lake)?;
            }
            Ok(())
        })?;
        lifted.clear();
        Ok(())
    }
}

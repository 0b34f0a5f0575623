//! Reduces a run of changes to its effect on each key.
//!
//! Oracle checks keys when a statement ends, so after `SET id = id + 1` has moved row 1, two rows have the key 2.
//! Each row is therefore followed by itself, and told from another of its key by its ROWID and its values.

mod collisions;
mod slot;
mod spill;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

pub use collisions::{Doubts, collision};
use foldhash::HashMap;
use slot::{Base, Choice, Slot, Sought};
pub use slot::{Blame, Tracked};
pub use spill::{SpillMap, Spillable};
use trail::model::{Cell, Change, Op, Row, RowBuf, TableDef, Value};
use trail::{Position, Result};

use crate::TableId;

pub const MEMORY_BYTES: usize = 32 << 20;
/// What a row costs beside its values.
const ROW_BYTES: usize = 192;
/// Finding one of this many equal rows is still cheap.
const MANY_EQUALS: usize = 1000;

/// How a table's rows are found.
#[derive(Clone, Debug)]
pub struct Identity {
    /// For each column up to the last that helps to find a row, whether it does.
    identifies: Vec<bool>,
    has_key: bool,
    /// With no key: the columns in which rows that are found alike may differ.
    opaque: Vec<usize>,
    columns: usize,
}

impl Identity {
    /// With an empty `key`, all columns that the redo can log stand for one.
    pub fn new(table: &TableDef, key: &[usize]) -> Self {
        let (has_key, all) = (!key.is_empty(), 0..table.columns.len());
        let identifies = |index: &usize| {
            if has_key { key.contains(index) } else { table.columns[*index].has_before_value() }
        };
        let width = all.clone().rfind(identifies).map_or(0, |last| last + 1);
        let opaque = all.filter(|index| !has_key && !identifies(index)).collect();
        Self {
            identifies: (0..width).map(|index| identifies(&index)).collect(),
            has_key,
            opaque,
            columns: table.columns.len(),
        }
    }

    /// For rows of so many columns that have a key.
    pub fn by_key(columns: usize, key: &[usize]) -> Self {
        let width = key.iter().max().map_or(0, |last| last + 1);
        Self {
            identifies: (0..width).map(|index| key.contains(&index)).collect(),
            has_key: true,
            opaque: Vec::new(),
            columns,
        }
    }

    pub fn has_key(&self) -> bool {
        self.has_key
    }

    /// Whether rows that are found alike may still differ.
    pub fn has_opaque_columns(&self) -> bool {
        !self.opaque.is_empty()
    }

    pub fn identifies(&self, column: usize) -> bool {
        self.identifies.get(column) == Some(&true)
    }

    fn is_whole(&self, image: Row<'_>) -> bool {
        image.cells().filter(|cell| !matches!(cell.value(), Value::Absent | Value::Unavailable)).count()
            == self.columns
    }

    /// Makes a row of the identifying cells alone, and says whether the image has them all.
    #[inline]
    pub fn write_key(&self, image: Row<'_>, key: &mut RowBuf) -> bool {
        let (mut cells, mut is_whole) = (image.cells(), true);
        key.clear();
        for identifies in &self.identifies {
            let cell = cells.next().filter(|_| *identifies).unwrap_or(Cell::ABSENT);
            is_whole &= !identifies || !cell.is_absent();
            key.push_cell(cell);
        }
        is_whole
    }

    /// Whether it is an update that gives a row another key.
    #[inline]
    pub fn moves(&self, change: &Change<'_>) -> bool {
        let Some((before, after)) = change.before.zip(change.after).filter(|_| self.has_key) else {
            return false;
        };
        let mut cells = self.identifies.iter().zip(before.cells().zip(after.cells()));
        cells.any(|(identifies, (old, new))| *identifies && old != new && !new.is_absent())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Insert,
    Update,
    /// A row has another key. It is tangled if a row had that one before the run.
    Move {
        is_tangled: bool,
    },
    /// A row is gone, and a new one has its key.
    Replace,
    Delete,
    /// Rows have passed through this key, which holds only if no row had it before.
    Vacant,
    /// This row has come to a key that another keeps.
    Clash,
}

#[derive(Clone, Copy, Debug)]
pub struct Effect<'a> {
    pub kind: Kind,
    /// Finds the row as it was before the run.
    pub before: Option<Row<'a>>,
    pub after: Option<Row<'a>>,
    pub blame: Blame,
    /// Of equal rows in a table with no key.
    pub count: u64,
}

/// One change of a run.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub table: TableId,
    pub identity: &'a Identity,
    pub change: &'a Change<'a>,
    pub position: Position,
    /// Whether the target may hold rows that are still to be inserted, as under `HANDLECOLLISIONS`.
    pub expects_duplicates: bool,
}

/// Says whether the target has a row with this key.
pub type Probe<'a> = &'a mut dyn FnMut(Row<'_>) -> Result<bool>;

/// How a change was added. After the last three the run is as it was.
#[derive(Debug, PartialEq, Eq)]
pub enum Added<M> {
    Plainly,
    /// It has taken the row that the last change with this mark had brought to its key, though nothing shows
    /// that it did not mean one that was there before.
    ByGuess(M),
    /// It has taken a row whose existence shows that such a guess may have been wrong.
    AgainstGuess,
    /// It does not give the columns that find its row.
    Unidentified,
    /// There is no such row.
    Missing,
    /// It may mean one of the run's rows or another. Settle the run, and add it again.
    Unsure,
}

/// `M` is whatever the caller wants to know of each row's last change.
pub struct NetEffect<M> {
    slots: SpillMap<Slot<M>>,
    /// Whether the table has a key, and whether one has been changed.
    tables: HashMap<TableId, (bool, bool)>,
    transaction: u64,
    changes: u64,
    /// How many rows share their key with an earlier one.
    crowded: usize,
    has_many_equals: bool,
    old_key: RowBuf,
    new_key: RowBuf,
    overlaid: RowBuf,
}

impl<M: Spillable + Clone + bincode::Decode<()>> NetEffect<M> {
    /// What passes `memory` bytes goes to a file in `folder`.
    pub fn new(folder: PathBuf, memory: usize) -> Self {
        let (tables, transaction, changes, crowded, has_many_equals, old_key, new_key, overlaid) =
            Default::default();
        let slots = SpillMap::new(folder, memory);
        Self { slots, tables, transaction, changes, crowded, has_many_equals, old_key, new_key, overlaid }
    }

    pub fn is_empty(&self) -> bool {
        self.changes == 0
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Whether it would be cheaper to settle the run than to add to it.
    pub fn is_full(&self) -> bool {
        self.has_many_equals || self.slots.is_filling()
    }

    /// Whether two of its rows have one key. Between transactions that is a fault, which a later change could hide.
    pub fn is_crowded(&self) -> bool {
        self.crowded > 0
    }

    pub fn tables(&self) -> impl ExactSizeIterator<Item = TableId> {
        self.slots.parts().map(TableId)
    }

    pub fn has_table(&self, table: TableId) -> bool {
        self.tables.contains_key(&table)
    }

    pub fn has_moves(&self, table: TableId) -> bool {
        self.tables.get(&table).is_some_and(|(_, has_moves)| *has_moves)
    }

    pub fn end_transaction(&mut self) {
        self.transaction += 1;
    }

    pub fn clear(&mut self) {
        self.slots.clear();
        self.tables.clear();
        (self.changes, self.crowded, self.has_many_equals) = (0, 0, false);
    }

    /// Drops one table's changes. They still count in how full and crowded it is.
    #[cfg(feature = "iceberg")]
    pub fn forget(&mut self, table: TableId) -> Result<()> {
        self.tables.remove(&table);
        self.slots.remove_part(table.0)
    }

    /// Takes an insert, an update or a delete. With a `probe` it makes no guesses, and finds each missing row.
    pub fn add(&mut self, input: Input<'_>, mark: M, mut probe: Option<Probe<'_>>) -> Result<Added<M>> {
        let Input { table, identity, change, position, expects_duplicates } = input;
        let (mut added, blame) = (Added::Plainly, Blame { arrival: position, is_only_change: true });
        let mut row =
            Tracked { origin: None, image: RowBuf::default(), row_id: None, arrival: None, blame, mark };
        let is_new = matches!(change.op, Op::Insert | Op::Read);
        if !is_new {
            let before = change.before.or(change.after).unwrap_or_default();
            if !identity.write_key(before, &mut self.old_key) {
                return Ok(Added::Unidentified);
            }
            let sought =
                Sought { before, row_id: change.row_id, transaction: self.transaction, expects_duplicates };
            let slot = self.slots.entry(table.0, self.old_key.as_row().as_bytes())?;
            if identity.has_key {
                ask(slot, self.old_key.as_row(), &mut probe)?;
            }
            let choice = match identity.has_key {
                true => slot.choose(sought),
                false => slot.choose_among_equals(sought, &identity.opaque),
            };
            let choice = match choice {
                // If the base has all these values too, it makes no difference.
                Choice::Either(index)
                    if slot.base == Base::Present
                        && slot.holders[index].image.as_row() == before
                        && identity.is_whole(before) =>
                {
                    Choice::Holder(index)
                }
                other => other,
            };
            match choice {
                Choice::Nothing => return Ok(Added::Missing),
                Choice::Unsure => return Ok(Added::Unsure),
                Choice::Holder(index) | Choice::Either(index)
                    if choice == Choice::Holder(index) || slot.base != Base::Present =>
                {
                    self.crowded -= usize::from(identity.has_key && slot.holders.len() > 1);
                    let held = slot.holders.remove(index);
                    if choice != Choice::Holder(index) && held.has_moved_in(self.transaction) {
                        added = Added::ByGuess(held.mark);
                        slot.base = Base::GuessedAbsent;
                    }
                    row = Tracked {
                        blame: Blame { is_only_change: false, ..held.blame },
                        mark: row.mark,
                        ..held
                    };
                }
                _ if !identity.has_key
                    && probe.as_mut().map(|probe| probe(before)).transpose()? == Some(false) =>
                {
                    return Ok(Added::Missing);
                }
                _ => {
                    if slot.base == Base::GuessedAbsent {
                        added = Added::AgainstGuess;
                    }
                    slot.base = Base::Taken;
                    row.origin = Some(if identity.has_key { self.old_key.clone() } else { before.into() });
                    self.slots.grow(ROW_BYTES + self.old_key.as_row().as_bytes().len());
                }
            }
        }
        self.changes += 1;
        let has_moves = &mut self.tables.entry(table).or_insert((identity.has_key, false)).1;
        let Some(after) = change.after else {
            let Some(origin) = row.origin else { return Ok(added) };
            identity.write_key(origin.as_row(), &mut self.new_key);
            let slot = self.slots.entry(table.0, self.new_key.as_row().as_bytes())?;
            slot.deleted.push((origin, row.blame));
            self.has_many_equals |= slot.deleted.len() > MANY_EQUALS;
            return Ok(added);
        };
        let old_bytes = row.image.as_row().as_bytes().len();
        if is_new {
            row.image.set(after);
        } else {
            let known = if old_bytes == 0 { self.old_key.as_row() } else { row.image.as_row() };
            overlay(after, known, &mut self.overlaid);
            row.image.set(self.overlaid.as_row());
        }
        self.slots.grow(
            row.image.as_row().as_bytes().len().saturating_sub(old_bytes) + usize::from(is_new) * ROW_BYTES,
        );
        row.row_id = change.row_id.or(row.row_id);
        identity.write_key(row.image.as_row(), &mut self.new_key);
        let slot = self.slots.entry(table.0, self.new_key.as_row().as_bytes())?;
        if identity.has_key && (is_new || self.new_key != self.old_key) {
            ask(slot, self.new_key.as_row(), &mut probe)?;
            (row.arrival, row.blame.arrival) = (Some((self.transaction, !is_new)), position);
            *has_moves |= !is_new;
        }
        self.crowded += usize::from(identity.has_key && !slot.holders.is_empty());
        self.has_many_equals |= slot.holders.len() > MANY_EQUALS;
        // Most keys have one row, and the usual growth would reserve room for four.
        slot.holders.reserve_exact(usize::from(slot.holders.is_empty()));
        slot.holders.push(row);
        Ok(added)
    }

    /// Counts what a mark holds.
    pub fn grow(&mut self, bytes: usize) {
        self.slots.grow(bytes);
    }

    /// The row that has the key which the last change's row had before, if there is just one.
    pub fn left_at_old_key(&mut self, table: TableId) -> Result<Option<&mut Tracked<M>>> {
        let slot = self.slots.entry(table.0, self.old_key.as_row().as_bytes())?;
        Ok(if let [only] = &mut slot.holders[..] { Some(only) } else { None })
    }

    /// Gives a table's effects, some at a time. Of rows that are left on one key, the last to come takes the others'
    /// place if `overwrites` says so of its image, and is a [`Kind::Clash`] if not.
    pub fn effects(
        &mut self,
        table: TableId,
        overwrites: &dyn Fn(Row<'_>) -> bool,
        mut take: impl FnMut(&mut Vec<Effect<'_>>) -> Result<()>,
    ) -> Result<()> {
        let Some(&(has_key, _)) = self.tables.get(&table) else { return Ok(()) };
        self.slots.each_chunk(table.0, |slots| {
            let mut effects = Vec::new();
            for (key, slot) in slots {
                slot.effects((Row::parse(key).unwrap_or_default(), has_key), overwrites, &mut effects);
            }
            if !has_key {
                count_equals(&mut effects);
            }
            take(&mut effects)
        })
    }
}

fn ask<M>(slot: &mut Slot<M>, key: Row<'_>, probe: &mut Option<Probe<'_>>) -> Result<()> {
    if let Some(probe) = probe.as_mut().filter(|_| slot.base == Base::Unknown) {
        slot.base = if probe(key)? { Base::Present } else { Base::Absent };
    }
    Ok(())
}

/// Makes `out` the row `top`, with the cells of `base` where it has none.
#[inline]
pub fn overlay(top: Row<'_>, base: Row<'_>, out: &mut RowBuf) {
    let (mut top, mut base) = (top.cells(), base.cells());
    out.clear();
    loop {
        match (top.next(), base.next()) {
            (Some(cell), Some(known)) if cell.is_absent() => out.push_cell(known),
            (Some(cell), _) | (None, Some(cell)) => out.push_cell(cell),
            (None, None) => return,
        }
    }
}

/// Makes one effect of all updates or deletes that are alike.
fn count_equals(effects: &mut Vec<Effect<'_>>) {
    let mut first = HashMap::default();
    for effect in std::mem::take(effects) {
        let images = effect.before.map(|before| (before.as_bytes(), effect.after.map(Row::as_bytes)));
        match images
            .map(|images| *first.entry(images).or_insert(effects.len()))
            .and_then(|at| effects.get_mut(at))
        {
            Some(alike) => (alike.count, alike.blame.is_only_change) = (alike.count + 1, false),
            None => effects.push(effect),
        }
    }
}

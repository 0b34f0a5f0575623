//! The latest image of each row, and what one change does to it.
//!
//! The store's keys are a prefix of eight bytes and a rest. Prefix 0 holds the [`Totals`] and, by the table's
//! id, each [`Layout`]. Every other prefix holds the rows of one table, by their key's cells or their ROWID.

use std::sync::Arc;

use bincode::{Decode, Encode};
use foldhash::HashMap;
use trail::model::{
    Cell, Change, DataType, Dbms, Fill, Op, Row, RowBuf, SchemaChange, TableDef, TableName, TxKey, Value,
};
use trail::{Position, Result, Stored};

use super::cache::Cache;
use super::entry::{Entry, Version, meant, read_versions, write_versions};
use super::layout::Layout;
use super::policy::MissPolicy;
use super::shape::{Shape, is_stored};
use super::totals::Totals;

const TOTALS_KEY: [u8; 8] = [0; 8];

/// One spell during which a table is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(super) struct TableId(pub u64);

/// A table as it is followed.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub id: TableId,
    pub def: &'a Arc<TableDef>,
    pub keeps_lobs: bool,
    pub xid: TxKey,
}

pub(super) struct View {
    pub store: Cache,
    pub totals: Totals,
    shapes: HashMap<TableId, Shape>,
    /// The completed images of the last update or delete.
    pub before: RowBuf,
    pub after: RowBuf,
    key: Vec<u8>,
    new_key: Vec<u8>,
    value: Vec<u8>,
    new_value: Vec<u8>,
    packed: RowBuf,
    arena: bumpalo::Bump,
}

fn layout_key(id: TableId) -> Vec<u8> {
    [TOTALS_KEY, id.0.to_be_bytes()].concat()
}

/// The cells of a row, then absent ones up to `width`.
fn spread<'a>(row: Option<Row<'a>>, width: usize, arena: &'a bumpalo::Bump) -> &'a [Cell<'a>] {
    let mut cells = row.unwrap_or_default().cells();
    arena.alloc_slice_fill_with(width, |_| cells.next().unwrap_or(Cell::ABSENT))
}

impl View {
    pub fn open(store: Cache) -> Result<Self> {
        let (totals, shapes, before, after, key, new_key, value, new_value, packed, arena) =
            Default::default();
        let mut view =
            Self { store, totals, shapes, before, after, key, new_key, value, new_value, packed, arena };
        view.totals = view.load(&TOTALS_KEY)?.unwrap_or_default();
        Ok(view)
    }

    fn load<T: Stored>(&mut self, key: &[u8]) -> Result<Option<T>> {
        let is_there = self.store.get(key, &mut self.value)?;
        is_there.then(|| T::from_bytes(&self.value).map_err(|error| self.store.damaged(&error))).transpose()
    }

    pub fn commit(&mut self, position: Position) -> Result<()> {
        self.totals.position = Some(position);
        self.store.put(&TOTALS_KEY, &self.totals.to_bytes())?;
        self.store.commit()
    }

    /// Takes back all since [`Cache::begin`], when the totals were these.
    pub fn take_back(&mut self, totals: Totals) -> Result<()> {
        self.totals = totals;
        self.shapes.clear();
        self.store.end(false)
    }

    /// Forgets each table but these.
    pub fn retain(&mut self, is_kept: impl Fn(TableId) -> bool) -> Result<()> {
        for key in self.store.keys(&layout_key(TableId(0)), &1u64.to_be_bytes())? {
            let id = TableId(u64::from_be_bytes(*key.last_chunk().expect("it is above a key of 16 bytes")));
            if !is_kept(id) {
                self.forget(id)?;
            }
        }
        Ok(())
    }

    /// Returns how many rows the table had.
    fn forget(&mut self, id: TableId) -> Result<u64> {
        self.shapes.remove(&id);
        let Some(Layout { prefix, .. }) = self.load(&layout_key(id))? else { return Ok(0) };
        let rows = self.store.delete_range(&prefix.to_be_bytes(), &(prefix + 1).to_be_bytes())?;
        self.totals.rows = self.totals.rows.saturating_sub(rows);
        self.store.delete(&layout_key(id)).map(|()| rows)
    }

    fn give_up(&mut self, subject: Subject<'_>, cause: &str) -> Result<()> {
        if self.forget(subject.id)? > 0 {
            tracing::warn!(
                "FULLROWS has forgotten the rows of {}, because {cause}. A new snapshot fills them in.",
                subject.def.name
            );
        }
        Ok(())
    }

    /// Binds the table's layout to its definition. `changes` are those that led to it, if they are known.
    fn reshape(&mut self, subject: Subject<'_>, changes: &[SchemaChange]) -> Result<()> {
        let Subject { id, def, .. } = subject;
        let stored: Option<Layout> = self.load(&layout_key(id))?;
        let (mut layout, mut added_as_null) = (stored.clone().unwrap_or_default(), Vec::new());
        for change in changes {
            match change {
                SchemaChange::RenameColumn { from, to } => layout.rename_column(from, to),
                SchemaChange::DropColumn(name) => layout.drop_column(name),
                SchemaChange::AddColumn { name, fill: Fill::Null } => added_as_null.push(name),
                _ => {}
            }
        }
        let slots = layout.follow(def, |column| {
            added_as_null.contains(&&column.name) && !matches!(column.data_type, DataType::Unsupported(_))
        });
        let key = def.key.iter().map(|column| slots[*column]).collect();
        if stored.is_none() || layout.key != key {
            self.give_up(subject, "its key has changed")?;
            self.totals.last_prefix += 1;
            (layout.prefix, layout.key) = (self.totals.last_prefix, key);
        }
        if stored.as_ref() != Some(&layout) {
            self.store.put(&layout_key(id), &layout.to_bytes())?;
        }
        let columns = (0..layout.slots.len()).map(|slot| slots.iter().position(|own| *own == slot)).collect();
        self.shapes.insert(id, Shape { def: def.clone(), layout, slots, columns });
        Ok(())
    }

    /// Follows a truncate or DDL.
    pub fn follow_statement(
        &mut self,
        subject: Subject<'_>,
        change: &Change<'_>,
        id_of: impl Fn(&TableName) -> Option<TableId>,
    ) -> Result<()> {
        match &change.schema[..] {
            _ if change.op == Op::Truncate => self.forget(subject.id).map(drop),
            [SchemaChange::Create | SchemaChange::Drop | SchemaChange::Restore { .. }, ..] => {
                self.forget(subject.id).map(drop)
            }
            [SchemaChange::RowsChangedWithoutRedo { exchanged: Some(_) }, ..] => {
                self.give_up(subject, "a partition was exchanged")
            }
            // The rows of a dropped partition do no harm: an insert replaces one.
            [SchemaChange::RowsChangedWithoutRedo { exchanged: None }, ..] => Ok(()),
            [SchemaChange::RenameTable { from, .. }, ..] => {
                self.forget(subject.id)?;
                let Some(old) = id_of(&from.beside(&subject.def.name)) else { return Ok(()) };
                self.shapes.remove(&old);
                let layout: Option<Layout> = self.load(&layout_key(old))?;
                layout
                    .iter()
                    .try_for_each(|layout| self.store.put(&layout_key(subject.id), &layout.to_bytes()))?;
                self.store.delete(&layout_key(old))
            }
            [SchemaChange::Unknown] => self.give_up(subject, "a DDL statement was not understood"),
            changes if subject.def.key.is_empty() && changes.contains(&SchemaChange::RowsMoved) => {
                self.give_up(subject, "they have new ROWIDs")
            }
            changes => self.reshape(subject, changes),
        }
    }

    /// Follows a change of a row. For an update or a delete it sets [`View::before`] and [`View::after`], and
    /// says whether they are whole.
    pub fn follow_row(
        &mut self,
        subject: Subject<'_>,
        change: &Change<'_>,
        policy: &mut impl MissPolicy,
    ) -> Result<bool> {
        let Subject { id, def, keeps_lobs, xid } = subject;
        let is_new = matches!(change.op, Op::Insert | Op::Read);
        if def.key.is_empty() && change.row_id.is_none() && !is_new {
            self.give_up(subject, "a change came with neither a key nor a ROWID")?;
        }
        if !self.shapes.get(&id).is_some_and(|shape| Arc::ptr_eq(&shape.def, def)) {
            self.reshape(subject, &[])?;
        }
        let Self { store, totals, shapes, before, after, key, new_key, value, new_value, packed, arena } =
            self;
        arena.reset();
        let (shape, width, row_id) = (&shapes[&id], def.columns.len(), change.row_id);
        let logged = spread(if is_new { change.after } else { change.before }, width, arena);
        let has_key = shape.write_key(logged, row_id, key)?;
        let mut entry = Entry { store, totals, value, new_value };
        if is_new {
            let version = Version { row_id, moved_by: None, cells: shape.pack(logged, keeps_lobs, packed) };
            // A key that is checked only at the commit may be another row's for now.
            let is_another = |old: &Version| {
                change.op == Op::Insert && old.row_id.zip(row_id).is_some_and(|(old, new)| old != new)
            };
            return if has_key { entry.add(key, version, xid, is_another).map(|()| true) } else { Ok(true) };
        }

        let mut versions = if has_key { read_versions(entry.store, key, entry.value)? } else { Vec::new() };
        let was_there = !versions.is_empty();
        let old = meant(&versions, row_id, xid).map(|index| versions.remove(index));
        let lacks = |cells: &[Cell]| {
            cells
                .iter()
                .zip(&def.columns)
                .any(|(cell, column)| cell.is_absent() && is_stored(column, keeps_lobs))
        };
        let fetched = if old.is_none() && lacks(logged) { policy.unknown_row()? } else { None };
        let known = match old {
            Some(old) => shape.unpack(old.cells, keeps_lobs, arena),
            None => spread(fetched.as_ref().map(RowBuf::as_row), width, arena),
        };
        // PostgreSQL logs a whole row where its key may repeat for a while, and gives no id that tells the two apart.
        let is_checked = def.name.dbms != Dbms::Postgres || lacks(logged);
        let old_row = arena.alloc_slice_copy(logged);
        for ((cell, known), column) in old_row.iter_mut().zip(known).zip(&def.columns) {
            if cell.is_absent() && is_stored(column, keeps_lobs) {
                *cell = *known;
            } else if is_checked
                && cell != known
                && column.has_before_value()
                && contradict(cell.value(), known.value())
            {
                policy.contradiction(column)?;
            }
        }
        let is_whole = !lacks(old_row);
        entry.totals.misses += u64::from(!is_whole);
        set_row(before, old_row);
        let mut moved = None;
        if change.op == Op::Update {
            let new_row = arena.alloc_slice_copy(spread(change.after, width, arena));
            new_row
                .iter_mut()
                .zip(&*old_row)
                .filter(|(cell, _)| cell.is_absent())
                .for_each(|(cell, old)| *cell = *old);
            set_row(after, new_row);
            shape.write_key(new_row, row_id, new_key)?;
            let cells = shape.pack(new_row, keeps_lobs, packed);
            let version = Version {
                row_id: row_id.or(old.and_then(|old| old.row_id)),
                moved_by: old.and_then(|old| old.moved_by),
                cells,
            };
            if new_key == key {
                versions.push(version)
            } else {
                moved = Some(Version { moved_by: Some(xid), ..version })
            }
        }
        if has_key {
            write_versions(entry.store, entry.totals, key, &versions, was_there, entry.new_value)?;
        }
        moved.map_or(Ok(()), |version| entry.add(new_key, version, xid, |_| true))?;
        Ok(is_whole)
    }
}

fn set_row(row: &mut RowBuf, cells: &[Cell<'_>]) {
    row.clear();
    cells.iter().for_each(|cell| row.push_cell(*cell));
}

fn contradict(logged: Value<'_>, stored: Value<'_>) -> bool {
    match (logged, stored) {
        (Value::Absent | Value::Unavailable, _) | (_, Value::Absent | Value::Unavailable) => false,
        // A query and the redo spell a zone differently.
        (Value::TimestampTz(logged, _), Value::TimestampTz(stored, _)) => logged != stored,
        _ => logged != stored,
    }
}

//! One table's rows. A row that changes is deleted where it lies, and gathered in memory until it is written anew.

mod compaction;
mod indexing;
mod pending;
mod writing;

use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::HashMap;
use iceberg::spec::TableMetadata;
use pending::Pending;
use trail::model::{Row, RowBuf, RowId};
use trail::{Error, Result};

use super::catalog::Ident;
use super::cells::{self, Field};
use super::index::{Coverage, Key, Keying};
use super::lake::Lake;
use super::progress::{self, MARK, Mark, Taken, WRITER};
use super::storage::{FileNo, Place, Storage, Writer};
use crate::net_effect::overlay;

pub struct Table {
    pub storage: Storage,
    /// Of its schema with the staged changes. Each row has a cell for each.
    pub fields: Arc<[Field]>,
    /// As of its last commit.
    pub mark: Option<Mark>,
    /// What it has beyond the group's position.
    pub ahead: Option<Taken>,
    /// Since its last commit.
    pub taken: Option<Taken>,
    /// Why its rows are not the source's, until it is loaded again.
    pub fault: Option<Error>,
    /// `None` while no row is sought. New files are then indexed later.
    keying: Option<Arc<Keying>>,
    /// In the index.
    number: u32,
    signature: String,
    next_file: FileNo,
    /// No key in the index lies after it, so rising keys need no lookup.
    highest: Vec<u8>,
    has_stale_entries: bool,
    pending: Pending,
    open: Option<(FileNo, Writer)>,
}

#[derive(Clone, Copy)]
pub enum Found {
    Pending(u32),
    Stored(Place),
}

/// A row that is to be written.
#[derive(Clone, Copy)]
pub struct NewRow<'a> {
    pub cells: Row<'a>,
    /// The deleted row that has the cells which it lacks.
    pub base: Option<Place>,
    pub row_id: Option<RowId>,
}

impl Table {
    pub fn open(lake: &mut Lake, name: Ident, metadata: TableMetadata) -> Result<Self> {
        let (number, Coverage { mut signature, snapshot, files, mut next_file }) =
            lake.index.table(metadata.uuid())?;
        let (fields, mark) =
            (cells::fields_of(metadata.current_schema())?, progress::from_property(&metadata, MARK)?);
        let (mut indexed, first_new) = (files.into_iter().collect::<HashMap<_, _>>(), next_file);
        let mut number_of = |location: &str| {
            indexed.remove(location).unwrap_or_else(|| {
                next_file += 1;
                next_file - 1
            })
        };
        let mut storage = Storage::open(name, metadata, &lake.warehouse, &mut number_of)?;
        // An index that is ahead of the table, or beside it, lacks rows that are live again.
        if snapshot.is_some_and(|(id, sequence)| storage.descends_from(id, sequence) != Some(true)) {
            signature.clear();
        }
        storage.contents.data.iter_mut().for_each(|(file, data)| data.is_indexed = *file < first_new);
        let (ahead, taken, fault, keying, highest, pending, open) = Default::default();
        let has_stale_entries = !indexed.is_empty();
        Ok(Self {
            storage,
            fields,
            mark,
            ahead,
            taken,
            fault,
            keying,
            number,
            signature,
            next_file,
            highest,
            has_stale_entries,
            pending,
            open,
        })
    }

    pub fn has_rows(&self) -> bool {
        self.pending.has_rows()
            || self.open.is_some()
            || self.storage.contents.data.values().any(|data| data.live_count() > 0)
    }

    /// What its rows in memory take.
    #[inline]
    pub fn pending_bytes(&self) -> usize {
        self.pending.bytes()
    }

    /// Gives the rows with this key, the newest first, until `take` has enough.
    #[inline]
    pub fn each_with_key(
        &self,
        lake: &Lake,
        key: &Key,
        mut take: impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<()> {
        if self.pending.with_key(key).try_for_each(|row| take(Found::Pending(row))).is_break()
            || key.as_bytes() > &*self.highest
        {
            return Ok(());
        }
        let live = |place| {
            if self.storage.contents.is_live(place) {
                take(Found::Stored(place))
            } else {
                ControlFlow::Continue(())
            }
        };
        lake.index.each_place(key, live)
    }

    #[inline]
    pub fn find(&self, lake: &Lake, key: &Key) -> Result<Option<Found>> {
        let mut first = None;
        self.each_with_key(lake, key, |found| {
            first = Some(found);
            ControlFlow::Break(())
        })?;
        Ok(first)
    }

    pub fn row_id(&self, found: Found) -> Option<RowId> {
        if let Found::Pending(row) = found { self.pending.get(row).row_id } else { None }
    }

    /// Makes `out` the `image` with the cells of the found row where it has none, as far as those are in memory.
    /// Gives the place of the others.
    pub fn complete(&self, image: Row<'_>, found: Found, out: &mut RowBuf) -> Option<Place> {
        let (known, base) = match found {
            Found::Stored(place) => (Row::default(), Some(place)),
            Found::Pending(row) => (self.pending.get(row).cells, self.pending.get(row).base),
        };
        overlay(image, known, out);
        base.filter(|_| out.as_row().cells().any(|cell| cell.is_absent()))
    }

    /// With `stays`, a row with this key is added next.
    #[inline]
    pub fn delete(&mut self, lake: &mut Lake, (key, found): (&Key, Found), stays: bool) -> Result<()> {
        match found {
            Found::Pending(row) => self.pending.remove(key, row),
            Found::Stored(place) => self.storage.contents.delete(place),
        }
        match found {
            // Else each of many equal rows would be found only after all that are gone.
            Found::Stored(place) if !key.is_unique => lake.index.remove(key, Some(place))?,
            _ if key.is_unique && !stays && key.as_bytes() <= &*self.highest => {
                self.pending.vacated.push(*key)
            }
            _ => {}
        }
        Ok(())
    }

    /// A log's rows have no key.
    #[inline]
    pub fn add(&mut self, key: Option<Key>, row: NewRow<'_>) {
        self.pending.push(key, row);
    }

    pub fn truncate(&mut self, lake: &mut Lake) -> Result<()> {
        self.pending = Pending::default();
        self.finish_file(&lake.warehouse)?;
        let files: Vec<_> = self.storage.contents.data.keys().copied().collect();
        files.into_iter().for_each(|file| self.storage.contents.remove(file));
        (self.fault, self.highest) = (None, Vec::new());
        lake.index.clear(self.number)
    }

    /// Gives `false` if another has committed to it meanwhile.
    pub fn commit(&mut self, lake: &mut Lake, is_rewrite: bool) -> Result<bool> {
        self.settle(lake)?;
        let mut commit = self.storage.next_commit();
        commit.is_rewrite = is_rewrite;
        if let Some(mut taken) = self.taken.take() {
            commit.summary.insert("redotrail.commit-scn".to_owned(), taken.change.0.to_string());
            commit.summary.insert("redotrail.trail-position".to_owned(), taken.last.pos());
            // Until the group's position has passed them, the earlier changes must be known too.
            if let Some(ahead) = self.ahead.take().filter(|ahead| ahead.trail == taken.trail) {
                let first = if ahead.epoch == taken.epoch {
                    ahead.first.min(taken.first)
                } else {
                    trail::Position::default()
                };
                taken = Taken {
                    first,
                    epoch: taken.epoch,
                    ..if ahead.last > taken.last { ahead } else { taken }
                };
            }
            self.ahead = Some(Taken { sequence: commit.sequence, ..taken });
        }
        let taken = self.ahead.clone().or(self.mark.take().map(|mark| mark.taken));
        if let Some((writer, taken)) = lake.settings.writer.as_ref().zip(taken) {
            let mark = self.mark.insert(Mark { snapshot: (commit.snapshot_id, commit.sequence), taken });
            commit.properties.extend([
                (MARK.to_owned(), progress::to_property(mark)),
                (WRITER.to_owned(), writer.clone()),
            ]);
        }
        self.storage.commit(&mut *lake.catalog, &lake.settings, commit)
    }
}

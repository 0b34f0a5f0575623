//! The tables that a handler has open: whose they are, whether they are as we left them, and their memory.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;
use iceberg::spec::TableMetadata;
use trail::model::TableName;
use trail::{Collision, Error, Result};

use super::catalog::{Creation, Ident};
use super::lake::Lake;
use super::progress::{Known, Progress, WRITER};
use super::table::Table;
use super::takeover::Takeover;
use crate::StoredPosition;

/// For the rows in memory of all tables together.
pub const PENDING_BYTES: usize = 32 << 20;
/// Each data file that stays open holds a row group in memory.
const OPEN_FILES: usize = 2;

const RELOAD: &str = "load it again with `extract reload`, and start again once the trail has its rows";

#[derive(Default)]
pub struct Tables {
    pub progress: Progress,
    takeover: Takeover,
    /// A slot is never used again.
    slots: Vec<Option<Table>>,
    /// `None` for one that the catalog has lacked since the last commit.
    by_name: HashMap<Ident, Option<usize>>,
    /// The slots of those that have been compared with the catalog since the last commit.
    pub touched: BTreeSet<usize>,
    is_touched: Vec<bool>,
    pending_bytes: usize,
    /// Those with an open file, the oldest first.
    writing: VecDeque<usize>,
}

impl Tables {
    pub fn new(progress: Progress) -> Self {
        Self { progress, ..Self::default() }
    }

    pub fn resume(&mut self, lake: &mut Lake, from: &StoredPosition) -> Result<()> {
        self.takeover.resume(lake, &mut self.progress, from)
    }

    #[inline]
    pub fn get(&mut self, slot: usize) -> &mut Table {
        self.slots[slot].as_mut().expect("a slot is used only while its table is open")
    }

    /// The table, if it is open and has been compared with the catalog.
    #[inline]
    pub fn current(&self, slot: usize) -> Option<&Table> {
        self.slots[slot].as_ref().filter(|_| self.is_touched[slot])
    }

    pub fn names(&self) -> Vec<Ident> {
        self.slots.iter().flatten().map(|table| table.storage.name.clone()).collect()
    }

    /// The first call after a commit finds out what others have done to it.
    pub fn find(&mut self, lake: &mut Lake, name: &Ident) -> Result<Option<usize>> {
        let known = self.by_name.get(name).copied();
        if let Some(slot) = known.filter(|slot| slot.is_none_or(|slot| self.is_touched[slot])) {
            return Ok(slot);
        }
        let changed = match (lake.catalog.load(name)?, known.flatten()) {
            (Some(metadata), Some(slot)) => match self.get(slot).storage.keep_up_with(metadata) {
                Ok(()) => return Ok(Some(self.touch(slot))),
                Err(metadata) => Some(*metadata),
            },
            (metadata, _) => metadata,
        };
        self.close(name);
        self.by_name.insert(name.clone(), None);
        changed.map(|metadata| self.open(lake, name, metadata)).transpose()
    }

    pub fn create(&mut self, lake: &mut Lake, name: &Ident, creation: &Creation) -> Result<usize> {
        let metadata = lake.catalog.create(name, creation)?;
        tracing::info!("created the table {name} in {}", metadata.location());
        self.progress.tables.remove(name);
        self.open(lake, name, metadata)
    }

    /// It must have nothing staged.
    pub fn close(&mut self, name: &Ident) {
        if let Some(slot) = self.by_name.remove(name).flatten() {
            self.slots[slot] = None;
            self.touched.remove(&slot);
        }
    }

    fn touch(&mut self, slot: usize) -> usize {
        self.is_touched[slot] = true;
        self.touched.insert(slot);
        slot
    }

    /// After a commit.
    pub fn forget_touches(&mut self) {
        std::mem::take(&mut self.touched).into_iter().for_each(|slot| self.is_touched[slot] = false);
        self.by_name.retain(|_, slot| slot.is_some());
        (self.pending_bytes, self.writing) = Default::default();
    }

    fn open(&mut self, lake: &mut Lake, name: &Ident, metadata: TableMetadata) -> Result<usize> {
        let (own, writer) = (lake.settings.writer.clone(), metadata.properties().get(WRITER));
        let is_ours = writer.is_some() && writer == own.as_ref();
        if let Some(other) = writer.filter(|_| !is_ours && own.is_some()) {
            self.takeover.admit(lake, &mut self.progress, name, other)?;
        }
        let mut table = Table::open(lake, name.clone(), metadata)
            .map_err(|error| error.at(format_args!("the table {name}")))?;
        lake.catalog.advertise(name)?;
        let others = table.mark.take_if(|_| !is_ours).filter(|_| own.is_some());
        let inherited = others.and_then(|mark| self.takeover.inherited(mark));
        if self
            .progress
            .tables
            .get(name)
            .is_some_and(|known| known.uuid != table.storage.metadata.uuid().into_bytes())
        {
            tracing::warn!(
                "{name} is not the table that this group has written before; it is taken to have the source's rows"
            );
            self.progress.tables.remove(name);
        }
        let passed = self.progress.tables.get(name).map_or(0, |known| known.sequence);
        let cause = match &table.mark {
            Some(mark) if table.storage.descends_from(mark.snapshot.0, mark.snapshot.1) == Some(false) => {
                Some((
                    format!("has been rolled back past the snapshot {}", mark.snapshot.0),
                    "Make that snapshot the current one again",
                ))
            }
            mark if mark.as_ref().map_or(0, |mark| mark.taken.sequence) < passed && is_ours => {
                Some(("is older than the group's position".to_owned(), "Restore its newest metadata"))
            }
            _ => None,
        };
        match cause {
            Some((cause, remedy)) => {
                table.fault = Some(fault(
                    format!("the table {name} {cause}, so it lacks changes"),
                    &format!("{remedy}, or"),
                ))
            }
            None => {
                let taken = table.mark.as_ref().map(|mark| mark.taken.clone()).or(inherited);
                table.ahead = taken.filter(|taken| taken.sequence > passed)
            }
        }
        self.by_name.insert(name.clone(), Some(self.slots.len()));
        self.slots.push(Some(table));
        self.is_touched.push(false);
        Ok(self.touch(self.slots.len() - 1))
    }

    /// Two of the source's names may be one in small letters, or without their database or owner.
    pub fn claim(&mut self, slot: usize, source: &TableName) -> Result<()> {
        let table = self.slots[slot].as_ref().expect("it has just been found");
        let (name, source) = (&table.storage.name, source.to_string());
        let known =
            Known { uuid: table.storage.metadata.uuid().into_bytes(), source: source.clone(), sequence: 0 };
        match &self.progress.tables.entry(name.clone()).or_insert(known).source {
            other if *other != source => Err(Error::data(format!(
                "{source} would go to the table {name}, which holds {other}"
            ))
            .hint(format!(
                "Give it another name with TARGET. If it is to share that table, its TARGET must be {other}."
            ))),
            _ => Ok(()),
        }
    }

    /// Notes the tables whose changes all lie before the position that is about to be stored.
    pub fn confirm(&mut self, reached: &StoredPosition) {
        self.takeover.reach(reached);
        for table in self.slots.iter_mut().flatten() {
            let passed =
                table.ahead.take_if(|ahead| ahead.trail == reached.at.trail && ahead.last < reached.next());
            if let Some((passed, known)) = passed.zip(self.progress.tables.get_mut(&table.storage.name)) {
                known.sequence = passed.sequence;
            }
        }
    }

    /// For a name that the catalog lacks.
    pub fn vanished(&self, name: &Ident) -> Option<Error> {
        let known = self.progress.tables.get(name)?;
        Some(fault(
            format!("the table {name}, which held {}, is gone", known.source),
            "Restore it, make an empty one to go on with, or",
        ))
    }

    /// For a name that the catalog lacks, as after `namespace` was changed.
    pub fn elsewhere(&self, name: &Ident, source: &TableName) -> Option<Error> {
        let source = source.to_string();
        let (other, _) = self.progress.tables.iter().find(|(_, known)| known.source == source)?;
        Some(fault(
            format!("{source} would go to a new table {name}, and its earlier rows are in {other}"),
            "Set namespace as it was, rename that table in the catalog, or",
        ))
    }

    /// Lets `change` add to the table's rows in memory, and writes those of the largest tables if they are too many.
    #[inline]
    pub fn with_rows<T>(
        &mut self,
        lake: &mut Lake,
        slot: usize,
        change: impl FnOnce(&mut Table, &mut Lake) -> Result<T>,
    ) -> Result<T> {
        let table = self.get(slot);
        let (before, outcome, after) = (table.pending_bytes(), change(table, lake)?, table.pending_bytes());
        self.pending_bytes = (self.pending_bytes + after).saturating_sub(before);
        if self.pending_bytes > PENDING_BYTES { self.make_room(lake).map(|()| outcome) } else { Ok(outcome) }
    }

    #[cold]
    fn make_room(&mut self, lake: &mut Lake) -> Result<()> {
        let mut sizes: Vec<_> = self
            .touched
            .iter()
            .filter_map(|slot| Some((self.slots[*slot].as_ref()?.pending_bytes(), *slot)))
            .collect();
        sizes.sort_unstable();
        self.pending_bytes = sizes.iter().map(|(bytes, _)| bytes).sum();
        while let Some((bytes, slot)) = sizes.pop().filter(|_| self.pending_bytes > PENDING_BYTES / 2) {
            self.pending_bytes -= bytes;
            self.get(slot).flush(lake)?;
            self.writing.retain(|other| *other != slot);
            // A table that gets few rows would only end another's file.
            let ended = if bytes < PENDING_BYTES / 8 {
                Some(slot)
            } else {
                self.writing.push_back(slot);
                (self.writing.len() > OPEN_FILES).then(|| self.writing.pop_front()).flatten()
            };
            ended.into_iter().try_for_each(|slot| self.get(slot).finish_file(&lake.warehouse))?;
        }
        Ok(())
    }
}

/// It counts as a missing row, so that a reload further on in the trail takes the group past it.
pub fn fault(cause: String, remedies: &str) -> Error {
    Error::data(cause).caused_by(Collision::MissingRow).hint(format!("{remedies} {RELOAD}."))
}

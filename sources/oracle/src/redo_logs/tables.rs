//! The dictionary's tables as they are now, and which of them an object or segment belongs to.
//!
//! As with the catalog, one state is enough: no DDL falls between a row and its commit. A table that has
//! changed since the dictionary was written is kept in the trail, until a newer dictionary is given.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bincode::{Decode, Encode};
use ddl::Key;
use extract::Emitter;
use foldhash::HashMap;
use redo::{Container, Dictionary, Encodings, Layout, Obstacle, SegmentId, Storage};
use trail::model::{DataType, Scn, TableDef, TableName};
use trail::{Error, Result, Stored};

use crate::capture::Capture;
use crate::catalog::{Catalog, Table, TableId};
use crate::logminer::is_captured;

const NOTE_PREFIX: &str = "redo table:";

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Described {
    /// Its own `OBJ#`, which outlives a renaming.
    pub object: u32,
    pub table: Table,
    pub storage: Storage,
    pub owner_id: Option<u32>,
    /// Its own number and its partitions'.
    pub objects: BTreeSet<u32>,
    pub segments: BTreeSet<u32>,
    /// New objects with its name, of which it is not known whether they are its own, and since when.
    pub doubtful: BTreeMap<u32, Scn>,
    /// It was given a new segment whose number the redo has not shown.
    pub has_unknown_segment: bool,
    /// `SYS.OBJ$` or `SYS.TAB$` has spoken of it since its last DDL.
    pub has_system_rows: bool,
    pub is_dropped: bool,
    /// DDL that committed up to here is part of the description.
    pub as_of: Scn,
    /// Of the dictionary that it grew from.
    pub dictionary_scn: Scn,
}

impl Stored for Described {
    const NAME: &'static str = "extract's description of a table in the redo";
    const TAG: [u8; 4] = *b"XRTB";
    const VERSION: u16 = 1;
}

pub(super) struct Entry {
    pub described: Described,
    pub id: TableId,
    pub is_selected: bool,
    /// Planned at its first change, when the catalog is told of it too.
    layout: Option<Layout>,
}

pub(super) struct Tables {
    pub container: Container,
    pub container_name: Option<String>,
    pub encodings: Encodings,
    pub dictionary_scn: Scn,
    entries: BTreeMap<u32, Entry>,
    /// Of the selected tables only: each object and segment, to its table's own number.
    by_object: HashMap<u32, u32>,
    by_segment: HashMap<u32, u32>,
    /// The tables that are not dropped.
    by_name: HashMap<String, Vec<u32>>,
    highest_segment: u32,
    with_unknown_segment: BTreeSet<u32>,
    changed: BTreeSet<u32>,
    /// Objects that have entered or left `by_object` since the decoder was last told.
    unannounced: Vec<u32>,
}

impl Tables {
    pub fn new(dictionary: &Dictionary, capture: &mut Capture, out: &mut Emitter) -> Result<Self> {
        let listed = dictionary.tables.first().map(|table| table.con_id);
        let container =
            listed.or(dictionary.container.as_ref().map(|entry| entry.con_id)).unwrap_or_default();
        let mut tables = Self {
            container,
            container_name: dictionary.container_name(container).map(str::to_owned),
            encodings: dictionary.encodings()?,
            dictionary_scn: Scn(dictionary.scn),
            entries: BTreeMap::new(),
            by_object: HashMap::default(),
            by_segment: HashMap::default(),
            by_name: HashMap::default(),
            highest_segment: 0,
            with_unknown_segment: BTreeSet::new(),
            changed: BTreeSet::new(),
            unannounced: Vec::new(),
        };
        for listed in &dictionary.tables {
            let described = tables.describe(listed);
            let name = &described.table.def.name;
            if listed.index_organized && capture.catalog.selects(name) {
                return Err(Obstacle::IndexOrganized.to_error().at(format_args!("table {name}")));
            }
            tables.enter(described, capture);
        }
        for stored in out.notes::<Described>(NOTE_PREFIX)? {
            if stored.dictionary_scn == tables.dictionary_scn || stored.as_of > tables.dictionary_scn {
                tables.enter(stored, capture);
            } else {
                out.set_note::<Described>(&note_of(stored.object), None);
                tables.take_over(stored, capture);
            }
        }
        let listed: Vec<_> =
            dictionary.tables.iter().map(|table| TableName::new(&table.owner, &table.table)).collect();
        capture.check_protection(out, listed.iter().chain(tables.entries.values().map(Entry::name)), true)?;
        tables.check_selection(&capture.catalog).map(|()| tables)
    }

    /// A newer dictionary replaces a description, but may still be older than the numbers that were learnt.
    fn take_over(&mut self, mut old: Described, capture: &mut Capture) {
        old.doubtful.retain(|_, since| *since > self.dictionary_scn);
        if self.entries.contains_key(&old.object) {
            self.amend(old.object, capture, |described| {
                described.objects.extend(old.objects);
                described.segments.extend(old.segments);
                described.doubtful = old.doubtful;
            });
        }
    }

    fn describe(&self, listed: &redo::dictionary::Table) -> Described {
        let def = listed.definition(self.container_name.as_deref());
        let columns: Vec<_> = def.key.iter().map(|index| def.columns[*index].name.clone()).collect();
        let is_virtual =
            |column: &&redo::dictionary::Column| !column.hidden && def.column_index(&column.name).is_none();
        let table = Table {
            keys: Vec::from_iter((!columns.is_empty()).then_some(Key { name: None, primary: true, columns })),
            virtual_columns: listed
                .columns
                .iter()
                .filter(is_virtual)
                .map(|column| column.name.clone())
                .collect(),
            def: Arc::new(def),
            ..Table::empty(TableName::default(), false)
        };
        Described {
            owner_id: listed.owner_id,
            objects: listed.objects().map(|object| object.obj).collect(),
            segments: listed.objects().filter_map(|object| object.dataobj).collect(),
            ..self.new_table(listed.obj, table, listed.storage())
        }
    }

    /// A table of one segment.
    pub fn new_table(&self, object: u32, table: Table, storage: Storage) -> Described {
        Described {
            object,
            table,
            storage,
            owner_id: None,
            objects: BTreeSet::from([object]),
            segments: BTreeSet::from([object]),
            doubtful: BTreeMap::new(),
            has_unknown_segment: false,
            has_system_rows: false,
            is_dropped: false,
            as_of: self.dictionary_scn,
            dictionary_scn: self.dictionary_scn,
        }
    }

    /// The rows of a table that the dictionary lacks would pass unseen.
    fn check_selection(&self, catalog: &Catalog) -> Result<()> {
        let hint = "Check the name, or write the dictionary again with `extract dictionary`.";
        for pattern in catalog.selections().flat_map(params::Selection::expected_patterns) {
            // Namesakes come first, so that thousands of named tables do not each cost a search.
            let namesakes = pattern.owner_and_table().into_iter().flat_map(|(_, table)| self.called(&table));
            if namesakes.chain(self.entries.values()).any(|entry| pattern.matches(entry.name())) {
                continue;
            }
            // It may have been renamed since, and may come back.
            if pattern.is_exact()
                && self.entries.values().all(|entry| entry.described.as_of == self.dictionary_scn)
            {
                return Err(Error::usage(format!("table {pattern} is not in the dictionary")).hint(hint));
            }
            tracing::warn!(
                "{pattern} matches no table of the dictionary, so only tables that are created later. {hint}"
            );
        }
        Ok(())
    }

    fn enter(&mut self, described: Described, capture: &mut Capture) {
        let (object, name) = (described.object, &described.table.def.name);
        if let Some(Entry { described: old, .. }) = self.entries.get(&object) {
            for number in old.objects.iter().chain(old.doubtful.keys()) {
                self.by_object.remove(number);
                self.unannounced.push(*number);
            }
            for number in &old.segments {
                self.by_segment.remove(number);
            }
            self.by_name.entry(old.table.def.name.name.clone()).or_default().retain(|other| *other != object);
        }
        let id = capture.table(name.catalog.as_deref(), &name.owner, &name.name);
        let is_selected = capture.catalog.is_selected(id) && !described.is_dropped;
        if is_selected {
            self.unannounced.extend(described.objects.iter().chain(described.doubtful.keys()));
            self.by_object.extend(described.objects.iter().map(|number| (*number, object)));
            for number in described.doubtful.keys() {
                self.by_object.entry(*number).or_insert(object);
            }
            self.by_segment.extend(described.segments.iter().map(|number| (*number, object)));
        }
        if !described.is_dropped {
            self.by_name.entry(name.name.clone()).or_default().push(object);
        }
        self.with_unknown_segment.remove(&object);
        self.with_unknown_segment.extend((is_selected && described.has_unknown_segment).then_some(object));
        self.highest_segment = self.highest_segment.max(described.segments.last().copied().unwrap_or(0));
        self.entries.insert(object, Entry { described, id, is_selected, layout: None });
    }

    pub fn set(&mut self, described: Described, capture: &mut Capture) {
        self.changed.insert(described.object);
        self.enter(described, capture);
    }

    /// Changes the description of the table whose own number is `object`.
    pub fn amend(&mut self, object: u32, capture: &mut Capture, change: impl FnOnce(&mut Described)) {
        let mut described = self.entries[&object].described.clone();
        change(&mut described);
        if described != self.entries[&object].described {
            self.set(described, capture);
        }
    }

    /// Says whether any has changed.
    pub fn store(&mut self, out: &mut Emitter) -> bool {
        let changed = std::mem::take(&mut self.changed);
        for object in &changed {
            out.set_note(&note_of(*object), Some(&self.entries[object].described));
        }
        !changed.is_empty()
    }

    pub fn selected(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(|entry| entry.is_selected)
    }

    /// Says of each object that may have changed since the last call whether it is wanted now.
    pub fn news_of_wanted(&mut self) -> Vec<(u32, bool)> {
        self.unannounced.drain(..).map(|object| (object, self.by_object.contains_key(&object))).collect()
    }

    /// The selected table that an object belongs to, or may.
    #[inline]
    pub fn of_object(&self, object: u32) -> Option<&Entry> {
        self.entries.get(self.by_object.get(&object)?)
    }

    pub fn of_segment(&self, segment: u32) -> Option<&Entry> {
        self.entries.get(self.by_segment.get(&segment)?)
    }

    /// Segments are numbered upwards, so a new one may be that of a table which lacks its number.
    pub fn possible_owner(&self, SegmentId { container, number }: SegmentId) -> Option<&Entry> {
        let unknown = || self.with_unknown_segment.first().filter(|_| number > self.highest_segment);
        self.of_object(
            *self.by_segment.get(&number).or_else(unknown).filter(|_| container == self.container)?,
        )
    }

    /// The tables of this name, whatever their owner.
    pub fn called(&self, name: &str) -> impl Iterator<Item = &Entry> + use<'_> {
        self.by_name.get(name).into_iter().flatten().map(|object| &self.entries[object])
    }

    pub fn named(&self, name: &TableName) -> Option<&Entry> {
        self.called(&name.name).find(|entry| entry.name() == name)
    }

    /// Also a table that has been dropped.
    pub fn with_number(&self, object: u32) -> Option<&Entry> {
        self.entries.get(&object)
    }

    pub fn of_owner(&self, owner: &str) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(move |entry| entry.name().owner == owner)
    }

    /// Whether a table that the dictionary lacks is to be captured. A wildcard in the owner's place
    /// reaches only the dictionary's schemas.
    pub fn would_capture(&self, name: &TableName, catalog: &Catalog) -> bool {
        let mut patterns = catalog.selections().flat_map(params::Selection::patterns);
        let names_owner = patterns.any(|pattern| {
            pattern.matches(name) && pattern.like().is_some_and(|(owner, _)| !owner.contains('%'))
        });
        is_captured(name, catalog.selections())
            && (names_owner || self.of_owner(&name.owner).next().is_some())
    }

    /// For an object that is wanted.
    #[inline]
    pub fn planned(&mut self, object: u32, capture: &mut Capture) -> Option<(&Described, TableId, &Layout)> {
        let Entry { described, id, layout, .. } = self.entries.get_mut(self.by_object.get(&object)?)?;
        let layout = layout.get_or_insert_with(|| {
            capture.catalog.set(*id, Some(described.table.clone()));
            let mut def = TableDef::clone(&described.table.def);
            for column in def
                .columns
                .iter_mut()
                .filter(|column| column.data_type.is_lob() && !capture.rules.captures_lobs)
            {
                column.data_type = DataType::Unsupported(column.data_type.to_string());
            }
            Layout::plan(&def, &described.storage, &self.encodings)
        });
        Some((described, *id, layout))
    }
}

impl Entry {
    pub fn name(&self) -> &TableName {
        &self.described.table.def.name
    }
}

fn note_of(object: u32) -> String {
    format!("{NOTE_PREFIX}{object}")
}

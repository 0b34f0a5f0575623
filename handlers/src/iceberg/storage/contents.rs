//! The files of a table's present snapshot, and the rows that are deleted from each.

use std::collections::BTreeMap;

use foldhash::HashMap;
use iceberg::spec::{DataContentType, DataFile, DataFileFormat, ManifestFile, Struct, TableMetadata};
use roaring::RoaringBitmap;
use trail::{Error, Result};

use super::{deletes, manifests};
use crate::iceberg::warehouse::Warehouse;

/// Stands for a data file in the index. No other file of the table ever has it there.
pub type FileNo = u32;

/// Where a row lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, bincode::Encode, bincode::Decode)]
pub struct Place {
    pub file: FileNo,
    pub row: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Partition {
    pub spec_id: i32,
    pub values: Struct,
}

pub struct Entry {
    pub file: DataFile,
    pub spec_id: i32,
    /// `None` until it is committed.
    pub origin: Option<Origin>,
}

#[derive(Clone)]
pub struct Origin {
    pub manifest: std::sync::Arc<str>,
    pub snapshot_id: i64,
    pub sequence: i64,
    pub file_sequence: i64,
    pub first_row_id: Option<i64>,
}

impl Entry {
    pub fn partition(&self) -> Partition {
        Partition { spec_id: self.spec_id, values: self.file.partition().clone() }
    }
}

#[derive(Default)]
pub struct DataState {
    /// `None` while it is being written.
    pub(super) entry: Option<Entry>,
    pub deleted: RoaringBitmap,
    /// Those of them that no delete file has yet.
    pub(super) newly_deleted: RoaringBitmap,
    pub is_indexed: bool,
}

impl DataState {
    pub fn new(is_indexed: bool) -> Self {
        Self { is_indexed, ..Self::default() }
    }

    pub fn file(&self) -> &DataFile {
        &self.entry.as_ref().expect("a file is finished before it is read").file
    }

    pub fn partition(&self) -> Option<Partition> {
        self.entry.as_ref().map(Entry::partition)
    }

    pub fn live_rows(&self) -> RoaringBitmap {
        let mut all = RoaringBitmap::new();
        all.insert_range(0..self.file().record_count() as u32);
        all - &self.deleted
    }

    pub fn live_count(&self) -> u64 {
        self.file().record_count() - self.deleted.len()
    }
}

/// A position delete file or a deletion vector.
pub struct Deletes {
    pub entry: Entry,
    pub positions: BTreeMap<FileNo, RoaringBitmap>,
}

#[derive(Default)]
pub struct Contents {
    pub data: BTreeMap<FileNo, DataState>,
    pub(super) deletes: Vec<Deletes>,
    pub(super) manifests: Vec<ManifestFile>,
    /// Since the last commit.
    pub(super) removed: Vec<Entry>,
}

impl Contents {
    pub(super) fn load(
        metadata: &TableMetadata,
        warehouse: &Warehouse,
        number: &mut dyn FnMut(&str) -> FileNo,
    ) -> Result<Self> {
        let Some(snapshot) = metadata.current_snapshot() else { return Ok(Self::default()) };
        let mut contents =
            Self { manifests: manifests::read_list(warehouse, snapshot, metadata)?, ..Self::default() };
        let (mut numbers, mut delete_files) = (HashMap::default(), Vec::new());
        for manifest in &contents.manifests {
            for entry in manifests::read(warehouse, manifest)? {
                let file = &entry.file;
                match (file.content_type(), file.file_format()) {
                    (DataContentType::Data, DataFileFormat::Parquet)
                        if u32::try_from(file.record_count()).is_ok() =>
                    {
                        let number = *numbers
                            .entry(file.file_path().to_owned())
                            .insert_entry(number(file.file_path()))
                            .get();
                        contents
                            .data
                            .insert(number, DataState { entry: Some(entry), ..DataState::default() });
                    }
                    (DataContentType::PositionDeletes, DataFileFormat::Parquet | DataFileFormat::Puffin) => {
                        delete_files.push(entry)
                    }
                    _ => {
                        return Err(Error::data(format!("another writer has added {}, which has equality deletes or is not Parquet", file.file_path()))
                            .hint("Have an engine rewrite the table's data files as Parquet, without their deletes, and start again."));
                    }
                }
            }
        }
        for entry in delete_files {
            let mut positions = deletes::read(warehouse, &entry.file, &numbers)?;
            for (number, rows) in &mut positions {
                let data = contents.data.get_mut(number).expect("only live files have numbers");
                rows.remove_range(data.file().record_count() as u32..);
                data.deleted |= &*rows;
            }
            contents.deletes.push(Deletes { entry, positions });
        }
        Ok(contents)
    }

    #[inline]
    pub fn is_live(&self, place: Place) -> bool {
        self.data.get(&place.file).is_some_and(|data| !data.deleted.contains(place.row))
    }

    #[inline]
    pub fn delete(&mut self, place: Place) {
        if let Some(data) = self.data.get_mut(&place.file) {
            data.deleted.insert(place.row);
            data.newly_deleted.insert(place.row);
        }
    }

    /// Gives a file that was being written its entry.
    pub fn finish(&mut self, number: FileNo, file: DataFile, spec_id: i32) {
        self.data.entry(number).or_default().entry = Some(Entry { file, spec_id, origin: None });
    }

    pub fn remove(&mut self, number: FileNo) {
        self.removed.extend(self.data.remove(&number).and_then(|data| data.entry));
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.data
            .values()
            .filter_map(|data| data.entry.as_ref())
            .chain(self.deletes.iter().map(|deletes| &deletes.entry))
    }
}

//! Deleted rows as Iceberg stores them: position delete files in format 2, and deletion vectors in format 3.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH, RESERVED_FIELD_ID_DELETE_FILE_POS, RESERVED_FIELD_ID_POS,
};
use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, FormatVersion};
use roaring::{RoaringBitmap, RoaringTreemap};
use serde_json::json;
use trail::Result;
use trail::model::{RowBuf, RowList, Value};

use super::contents::{Deletes, Entry};
use super::{FileNo, Partition, Reading, Storage, Writer, invalid, unreadable};
use crate::iceberg::cells::{self, Field};
use crate::iceberg::warehouse::Warehouse;
use crate::lake::{ColumnType, ParquetOptions};

/// A delete file of fewer positions is always merged into the next, so most partitions have one.
const FEW_POSITIONS: u64 = 20_000;
const BATCH_ROWS: usize = 4096;
const PUFFIN_MAGIC: &[u8; 4] = b"PFA1";
const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

static FIELDS: LazyLock<Arc<[Field]>> = LazyLock::new(|| {
    let field = |id, name: &str, kind| Field { id, name: name.to_owned(), kind, is_required: true };
    [
        field(RESERVED_FIELD_ID_DELETE_FILE_PATH, "file_path", ColumnType::String),
        field(RESERVED_FIELD_ID_DELETE_FILE_POS, "pos", ColumnType::Long),
    ]
    .into()
});

type Positions = BTreeMap<FileNo, RoaringBitmap>;

/// Those in the data files that have `numbers`.
pub fn read(warehouse: &Warehouse, file: &DataFile, numbers: &HashMap<String, FileNo>) -> Result<Positions> {
    let mut positions = Positions::new();
    if file.file_format() == DataFileFormat::Puffin {
        if let Some(number) = file.referenced_data_file().and_then(|location| numbers.get(&location)) {
            positions.insert(*number, read_vector(warehouse, file)?);
        }
        return Ok(positions);
    }
    let mut rows = RoaringBitmap::new();
    rows.insert_range(
        0..u32::try_from(file.record_count()).map_err(|cause| unreadable(file.file_path(), cause))?,
    );
    Reading { file, fields: &FIELDS, is_wanted: &|_| true, rows: &rows }.each_row(warehouse, |_, row| {
        let (Value::Text(location), Some(position)) = (row.get(0), cells::long(row.get(1))) else {
            return Err(unreadable(file.file_path(), "a row names no file or no position"));
        };
        if let (Some(number), Ok(position)) = (numbers.get(location), position.try_into()) {
            positions.entry(*number).or_default().insert(position);
        }
        Ok(())
    })?;
    Ok(positions)
}

/// Its length, a magic number, a portable bitmap of 64 bits, and a checksum of those two.
fn vector_blob(rows: &RoaringBitmap) -> Vec<u8> {
    let (mut body, mut rows) = (VECTOR_MAGIC.to_vec(), rows.clone());
    rows.optimize();
    RoaringTreemap::from_bitmaps([(0, rows)])
        .serialize_into(&mut body)
        .expect("a vector takes all that is written");
    [&(body.len() as u32).to_be_bytes()[..], &body, &crc32fast::hash(&body).to_be_bytes()].concat()
}

fn read_vector(warehouse: &Warehouse, file: &DataFile) -> Result<RoaringBitmap> {
    let damaged = || unreadable(file.file_path(), "a deletion vector is damaged");
    let [start, size] =
        [file.content_offset(), file.content_size_in_bytes()].map(|number| u64::try_from(number?).ok());
    let range = start.zip(size).map(|(start, size)| start..start + size).ok_or_else(damaged)?;
    let blob = warehouse.read_ranges(file.file_path(), &[range])?.concat();
    let (body, crc) = blob.get(4..).and_then(<[u8]>::split_last_chunk).ok_or_else(damaged)?;
    let bitmap =
        body.strip_prefix(&VECTOR_MAGIC).filter(|_| crc32fast::hash(body) == u32::from_be_bytes(*crc));
    let rows = bitmap.and_then(|bitmap| RoaringTreemap::deserialize_from(bitmap).ok()).ok_or_else(damaged)?;
    Ok(rows.bitmaps().find(|(high, _)| *high == 0).map(|(_, rows)| rows.clone()).unwrap_or_default())
}

impl Storage {
    /// Writes what has been deleted since the last commit, and drops the files that no longer matter.
    pub(super) fn write_deletes(&mut self, options: &ParquetOptions) -> Result<()> {
        let contents = &mut self.contents;
        let emptied: Vec<_> = contents
            .data
            .iter()
            .filter(|(_, data)| data.live_count() == 0)
            .map(|(number, _)| *number)
            .collect();
        emptied.into_iter().for_each(|number| contents.remove(number));
        let (has_vectors, mut new) =
            (self.metadata.format_version() >= FormatVersion::V3, HashMap::<Partition, Positions>::default());
        for deletes in &mut contents.deletes {
            // A file's vector has all its deletes, and takes the place of what had some.
            deletes.positions.retain(|number, _| {
                contents.data.get(number).is_some_and(|data| !has_vectors || data.newly_deleted.is_empty())
            });
        }
        contents.removed.extend(
            contents
                .deletes
                .extract_if(.., |deletes| deletes.positions.is_empty())
                .map(|deletes| deletes.entry),
        );
        for (number, data) in contents.data.iter_mut().filter(|(_, data)| !data.newly_deleted.is_empty()) {
            let rows = std::mem::take(&mut data.newly_deleted);
            new.entry(data.partition().expect("all files are finished")).or_default().insert(*number, rows);
        }
        if has_vectors {
            return self.write_vectors(new.into_values().flat_map(Positions::into_keys).collect());
        }
        // Those that are mostly for files that are gone are written anew too.
        for deletes in contents.deletes.iter().filter(|deletes| is_mostly_stale(deletes)) {
            new.entry(deletes.entry.partition()).or_default();
        }
        let mut earlier = HashMap::<_, Vec<_>>::default();
        for deletes in std::mem::take(&mut contents.deletes) {
            earlier.entry(deletes.entry.partition()).or_default().push(deletes);
        }
        for (partition, mut positions) in new {
            let mut files = earlier.remove(&partition).unwrap_or_default();
            files.sort_by_cached_key(|deletes| count(&deletes.positions));
            // Each file that stays has more than twice the positions of the new one, so they are few.
            for deletes in files {
                if count(&deletes.positions) > FEW_POSITIONS.max(2 * count(&positions))
                    && !is_mostly_stale(&deletes)
                {
                    self.contents.deletes.push(deletes);
                    continue;
                }
                deletes
                    .positions
                    .into_iter()
                    .for_each(|(number, rows)| *positions.entry(number).or_default() |= rows);
                self.contents.removed.push(deletes.entry);
            }
            self.write_positions(partition, positions, options)?;
        }
        self.contents.deletes.extend(earlier.into_values().flatten());
        Ok(())
    }

    fn write_positions(
        &mut self,
        partition: Partition,
        positions: Positions,
        options: &ParquetOptions,
    ) -> Result<()> {
        let spec_id = partition.spec_id;
        let mut writer =
            Writer::new(self.new_data_file("-deletes.parquet")?, FIELDS.clone(), partition, options)?;
        let by_location: BTreeMap<_, _> = positions
            .iter()
            .map(|(number, rows)| (self.contents.data[number].file().file_path(), rows))
            .collect();
        let mut all = by_location
            .iter()
            .flat_map(|(location, rows)| rows.iter().map(move |row| (location, row)))
            .peekable();
        let (mut batch, mut row) = (RowList::default(), RowBuf::default());
        while all.peek().is_some() {
            batch.clear();
            for (location, position) in all.by_ref().take(BATCH_ROWS) {
                row.clear();
                row.push(Value::Text(location));
                cells::push_long(position.into(), &mut row);
                batch.push(row.as_row());
            }
            writer.write(&batch.iter().collect::<Vec<_>>())?;
        }
        let mut file = writer.finish(&self.warehouse, DataContentType::PositionDeletes)?;
        // Parquet cuts long bounds short, and readers match delete files to data files by whole ones.
        let bound = |location: Option<&&str>| {
            location
                .map(|location| (RESERVED_FIELD_ID_DELETE_FILE_PATH, Datum::string(location)))
                .into_iter()
                .collect()
        };
        file.lower_bounds(bound(by_location.keys().next()))
            .upper_bounds(bound(by_location.keys().next_back()));
        self.contents.deletes.push(Deletes {
            entry: Entry { file: file.build().map_err(invalid)?, spec_id, origin: None },
            positions,
        });
        Ok(())
    }

    /// One Puffin file for them all. The crate's writer does not tell where it has put each blob.
    fn write_vectors(&mut self, files: Vec<FileNo>) -> Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let (location, mut bytes, mut blobs) =
            (self.new_location("data", "-deletes.puffin"), PUFFIN_MAGIC.to_vec(), Vec::new());
        let mut vectors = Vec::new();
        for number in files {
            let data = &self.contents.data[&number];
            let (blob, target, partition) = (
                vector_blob(&data.deleted),
                data.file().file_path(),
                data.partition().expect("all files are finished"),
            );
            blobs.push(json!({
                "type": "deletion-vector-v1", "fields": [RESERVED_FIELD_ID_POS], "snapshot-id": -1, "sequence-number": -1,
                "offset": bytes.len(), "length": blob.len(),
                "properties": {"referenced-data-file": target, "cardinality": data.deleted.len().to_string()},
            }));
            let mut file = DataFileBuilder::default();
            file.content(DataContentType::PositionDeletes)
                .file_path(location.clone())
                .file_format(DataFileFormat::Puffin)
                .partition(partition.values)
                .partition_spec_id(partition.spec_id)
                .record_count(data.deleted.len())
                .referenced_data_file(Some(target.to_owned()))
                .content_offset(Some(bytes.len() as i64))
                .content_size_in_bytes(Some(blob.len() as i64));
            vectors.push((file, partition.spec_id, Positions::from([(number, data.deleted.clone())])));
            bytes.extend(blob);
        }
        let (footer, no_flags) = (json!({"blobs": blobs}).to_string(), [0; 4]);
        bytes.extend(
            [PUFFIN_MAGIC, footer.as_bytes(), &(footer.len() as u32).to_le_bytes(), &no_flags, PUFFIN_MAGIC]
                .concat(),
        );
        for (mut file, spec_id, positions) in vectors {
            let file = file.file_size_in_bytes(bytes.len() as u64).build().map_err(invalid)?;
            self.contents.deletes.push(Deletes { entry: Entry { file, spec_id, origin: None }, positions });
        }
        self.warehouse.write(&location, bytes.into())
    }
}

fn count(positions: &Positions) -> u64 {
    positions.values().map(RoaringBitmap::len).sum()
}

fn is_mostly_stale(deletes: &Deletes) -> bool {
    2 * count(&deletes.positions) < deletes.entry.file.record_count()
}

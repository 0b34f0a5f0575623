//! Manifests and manifest lists, through the `iceberg` crate.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_executor::block_on;
use iceberg::io::{FileIO, OutputFile};
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, FormatVersion, Manifest, ManifestContentType, ManifestFile,
    ManifestList, ManifestListWriter, ManifestStatus, ManifestWriterBuilder, Snapshot, TableMetadata,
};
use trail::Result;

use super::contents::{Entry, Origin};
use super::{Storage, invalid, unreadable};
use crate::iceberg::warehouse::Warehouse;

/// A manifest is written anew when one of its files goes, so none is large.
const MOST_ENTRIES: usize = 1000;
/// When so many of one kind are less than half full, they are merged.
const MOST_SMALL: usize = 5;

pub fn read_list(
    warehouse: &Warehouse,
    snapshot: &Snapshot,
    metadata: &TableMetadata,
) -> Result<Vec<ManifestFile>> {
    parse_list(
        snapshot.manifest_list(),
        &warehouse.read(snapshot.manifest_list())?,
        metadata.format_version(),
    )
}

fn parse_list(location: &str, bytes: &[u8], version: FormatVersion) -> Result<Vec<ManifestFile>> {
    Ok(ManifestList::parse_with_version(bytes, version)
        .map_err(|cause| unreadable(location, cause))?
        .consume_entries()
        .into_iter()
        .collect())
}

/// Its live entries.
pub fn read(warehouse: &Warehouse, manifest: &ManifestFile) -> Result<Vec<Entry>> {
    let location = &manifest.manifest_path;
    let (entries, _) = Manifest::parse_avro(&warehouse.read(location)?)
        .map_err(|cause| unreadable(location, cause))?
        .into_parts();
    let mut inheritance = Inheritance::of(manifest);
    let live =
        entries.into_iter().filter(|entry| entry.status != ManifestStatus::Deleted).map(Arc::unwrap_or_clone);
    let entry = |entry: iceberg::spec::ManifestEntry| {
        let own = [
            entry.snapshot_id,
            entry.sequence_number,
            entry.file_sequence_number,
            entry.data_file.first_row_id(),
        ];
        Entry {
            origin: Some(inheritance.origin(own, &entry.data_file)),
            file: entry.data_file,
            spec_id: manifest.partition_spec_id,
        }
    };
    Ok(live.map(entry).collect())
}

/// What a manifest's entries take from it where they have none of their own.
struct Inheritance<'a> {
    manifest: &'a ManifestFile,
    location: Arc<str>,
    next_row_id: Option<i64>,
}

impl<'a> Inheritance<'a> {
    fn of(manifest: &'a ManifestFile) -> Self {
        Self {
            manifest,
            location: manifest.manifest_path.as_str().into(),
            next_row_id: manifest.first_row_id.map(u64::cast_signed),
        }
    }

    fn origin(
        &mut self,
        [snapshot_id, sequence, file_sequence, first_row_id]: [Option<i64>; 4],
        file: &DataFile,
    ) -> Origin {
        let next_row_id = self.next_row_id.as_mut().filter(|_| first_row_id.is_none());
        Origin {
            manifest: self.location.clone(),
            snapshot_id: snapshot_id.unwrap_or(self.manifest.added_snapshot_id),
            sequence: sequence.unwrap_or(self.manifest.sequence_number),
            file_sequence: file_sequence.unwrap_or(self.manifest.sequence_number),
            first_row_id: first_row_id
                .or(next_row_id.map(|next| std::mem::replace(next, *next + file.record_count() as i64))),
        }
    }
}

/// A file keeps its rows' ids in a new manifest only if its entry states them. The crate has no way to set them.
fn with_row_ids(entry: &Entry) -> Result<DataFile> {
    let (file, first_row_id) = (&entry.file, entry.origin.as_ref().and_then(|origin| origin.first_row_id));
    if first_row_id == file.first_row_id() {
        return Ok(file.clone());
    }
    let mut copy = DataFileBuilder::default();
    copy.content(file.content_type())
        .file_path(file.file_path().to_owned())
        .file_format(file.file_format())
        .partition(file.partition().clone())
        .partition_spec_id(entry.spec_id)
        .record_count(file.record_count())
        .file_size_in_bytes(file.file_size_in_bytes())
        .column_sizes(file.column_sizes().clone())
        .value_counts(file.value_counts().clone())
        .null_value_counts(file.null_value_counts().clone())
        .nan_value_counts(file.nan_value_counts().clone())
        .lower_bounds(file.lower_bounds().clone())
        .upper_bounds(file.upper_bounds().clone())
        .split_offsets(file.split_offsets().map(<[i64]>::to_vec))
        .first_row_id(first_row_id);
    if let Some(order) = file.sort_order_id() {
        copy.sort_order_id(order);
    }
    copy.build().map_err(invalid)
}

/// The crate writes through its own storage layer, which here is memory.
fn in_memory<T>(
    location: &str,
    write: impl AsyncFnOnce(OutputFile) -> iceberg::Result<T>,
) -> Result<(T, bytes::Bytes)> {
    let memory = FileIO::new_with_memory();
    block_on(async {
        Ok((write(memory.new_output(location)?).await?, memory.new_input(location)?.read().await?))
    })
    .map_err(|cause: iceberg::Error| invalid(cause))
}

/// All files in one manifest are alike in this.
fn kind_of(entry: &Entry) -> (ManifestContentType, i32) {
    let is_data = entry.file.content_type() == DataContentType::Data;
    (if is_data { ManifestContentType::Data } else { ManifestContentType::Deletes }, entry.spec_id)
}

impl Storage {
    /// Writes the manifests and the list of the next snapshot, and gives all files their origins in it. Returns
    /// the list's location, and in format 3 the row id after the snapshot's.
    pub(super) fn write_manifests(
        &mut self,
        snapshot_id: i64,
        sequence: i64,
    ) -> Result<(String, Option<u64>)> {
        let outdated = self.outdated_manifests();
        let mut contents = std::mem::take(&mut self.contents);
        let removed = std::mem::take(&mut contents.removed);
        let live = contents
            .data
            .values_mut()
            .filter_map(|data| data.entry.as_mut())
            .chain(contents.deletes.iter_mut().map(|deletes| &mut deletes.entry));
        let mut by_kind = HashMap::<_, (Vec<&mut Entry>, Vec<&Entry>)>::default();
        for entry in live
            .filter(|entry| entry.origin.as_ref().is_none_or(|origin| outdated.contains(&*origin.manifest)))
        {
            by_kind.entry(kind_of(entry)).or_default().0.push(entry);
        }
        for entry in removed.iter().filter(|entry| entry.origin.is_some()) {
            by_kind.entry(kind_of(entry)).or_default().1.push(entry);
        }
        let (mut list, mut members) = (Vec::new(), Vec::new());
        for (kind, (live, removed)) in &mut by_kind {
            let (mut live, mut removed) = (live.chunks_mut(MOST_ENTRIES), removed.chunks(MOST_ENTRIES));
            while let (live, removed) = (live.next(), removed.next())
                && (live.is_some() || removed.is_some())
            {
                let live = live.unwrap_or_default();
                list.push(self.write_manifest(*kind, snapshot_id, live, removed.unwrap_or_default())?);
                members.push(live);
            }
        }
        list.extend(
            contents.manifests.drain(..).filter(|manifest| !outdated.contains(&manifest.manifest_path)),
        );

        let (location, parent) = (
            self.new_location("metadata", &format!("-snap-{snapshot_id}.avro")),
            self.metadata.current_snapshot_id(),
        );
        let (version, first_row_id) = (self.metadata.format_version(), self.metadata.next_row_id());
        let (next_row_id, bytes) = in_memory(&location, async |output| {
            let mut writer = match version {
                FormatVersion::V3 => ManifestListWriter::v3(
                    output.writer().await?,
                    snapshot_id,
                    parent,
                    sequence,
                    Some(first_row_id),
                ),
                _ => ManifestListWriter::v2(output.writer().await?, snapshot_id, parent, sequence),
            };
            writer.add_manifests(list.into_iter())?;
            let next_row_id = writer.next_row_id();
            writer.close().await.map(|_| next_row_id)
        })?;
        // The writer has filled in the sequence numbers and row ids.
        let list = parse_list(&location, &bytes, version)?;
        self.warehouse.write(&location, bytes)?;
        for (manifest, entries) in list.iter().zip(members) {
            let mut inheritance = Inheritance::of(manifest);
            for entry in entries {
                let own = entry.origin.as_ref().map(|own| {
                    [Some(own.snapshot_id), Some(own.sequence), Some(own.file_sequence), own.first_row_id]
                });
                entry.origin = Some(inheritance.origin(own.unwrap_or_default(), &entry.file));
            }
        }
        contents.manifests = list;
        self.contents = contents;
        Ok((location, next_row_id))
    }

    /// Those that lose a file, those that have none left, and small ones that have become many.
    fn outdated_manifests(&self) -> HashSet<String> {
        let losing = self
            .contents
            .removed
            .iter()
            .filter_map(|entry| Some(entry.origin.as_ref()?.manifest.to_string()));
        let (mut outdated, mut small): (HashSet<_>, _) = (losing.collect(), HashMap::<_, Vec<_>>::default());
        for manifest in &self.contents.manifests {
            match manifest
                .added_files_count
                .zip(manifest.existing_files_count)
                .map(|(added, existing)| (added + existing) as usize)
            {
                Some(0) => _ = outdated.insert(manifest.manifest_path.clone()),
                Some(live) if live < MOST_ENTRIES / 2 => small
                    .entry((manifest.content, manifest.partition_spec_id))
                    .or_default()
                    .push(manifest.manifest_path.clone()),
                _ => {}
            }
        }
        outdated.extend(small.into_values().filter(|manifests| manifests.len() >= MOST_SMALL).flatten());
        outdated
    }

    fn write_manifest(
        &mut self,
        (content, spec_id): (ManifestContentType, i32),
        snapshot_id: i64,
        live: &[&mut Entry],
        removed: &[&Entry],
    ) -> Result<ManifestFile> {
        let (location, metadata) = (self.new_location("metadata", "-m.avro"), &self.metadata);
        let spec = metadata
            .partition_spec_by_id(spec_id)
            .ok_or_else(|| invalid(format_args!("the partition spec {spec_id} is gone")))?;
        // Someone may have dropped a column by which older files are partitioned.
        let mut schemas = [metadata.current_schema()].into_iter().chain(metadata.schemas_iter());
        let schema =
            schemas.find(|schema| spec.partition_type(schema).is_ok()).unwrap_or(metadata.current_schema());
        let live =
            live.iter().map(|entry| Ok((with_row_ids(entry)?, &entry.origin))).collect::<Result<Vec<_>>>()?;
        let (manifest, bytes) = in_memory(&location, async |output| {
            let builder =
                ManifestWriterBuilder::new(output, Some(snapshot_id), schema.clone(), (**spec).clone());
            let mut writer = match (metadata.format_version(), content) {
                (FormatVersion::V3, ManifestContentType::Data) => builder.build_v3_data(),
                (FormatVersion::V3, ManifestContentType::Deletes) => builder.build_v3_deletes(),
                (_, ManifestContentType::Data) => builder.build_v2_data(),
                (_, ManifestContentType::Deletes) => builder.build_v2_deletes(),
            };
            for (file, origin) in live {
                match origin {
                    Some(origin) => writer.add_existing_file(
                        file,
                        origin.snapshot_id,
                        origin.sequence,
                        Some(origin.file_sequence),
                    )?,
                    // It inherits the snapshot's sequence number.
                    None => writer.add_file(file, -1)?,
                }
            }
            for (file, origin) in
                removed.iter().filter_map(|entry| Some((&entry.file, entry.origin.as_ref()?)))
            {
                // Despite its name, this marks a file of any kind as removed.
                writer.add_delete_file(file.clone(), origin.sequence, Some(origin.file_sequence))?;
            }
            writer.write_manifest_file().await
        })?;
        self.warehouse.write(&location, bytes).map(|()| manifest)
    }
}

//! Commits all that is staged as one snapshot.

use std::collections::HashMap;

use iceberg::spec::{DataContentType, MAIN_BRANCH, Operation, Snapshot, SnapshotSummaryCollector, Summary};
use trail::Result;
use trail::model::UtcTime;
use uuid::Uuid;

use super::contents::Entry;
use super::{Storage, requirements_of};
use crate::iceberg::catalog::Catalog;
use crate::iceberg::settings::Settings;

/// Snapshots that have this in their summary are ours to expire.
pub(super) const ENGINE: (&str, &str) = ("engine-name", "redotrail");

pub struct Commit {
    pub snapshot_id: i64,
    pub sequence: i64,
    /// It only moves rows between files.
    pub is_rewrite: bool,
    /// The table's.
    pub properties: HashMap<String, String>,
    pub summary: HashMap<String, String>,
}

impl Storage {
    pub fn next_commit(&self) -> Commit {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        Commit {
            snapshot_id: ((high ^ low) >> 1).cast_signed(),
            sequence: self.metadata.next_sequence_number(),
            is_rewrite: false,
            properties: HashMap::new(),
            summary: HashMap::new(),
        }
    }

    /// All data files must be finished. Gives `false` if another has committed first; this is then of no more use.
    ///
    /// Even new properties alone get a snapshot, since a catalog can be asked to compare only that.
    pub fn commit(&mut self, catalog: &mut dyn Catalog, settings: &Settings, commit: Commit) -> Result<bool> {
        let Commit { snapshot_id, sequence, is_rewrite, properties, summary } = commit;
        self.write_deletes(&settings.parquet)?;
        let mut summary = self.summary(is_rewrite, summary);
        summary.additional_properties.insert(ENGINE.0.to_owned(), ENGINE.1.to_owned());
        let unused: Vec<_> = self
            .contents
            .removed
            .iter()
            .filter(|entry| entry.origin.is_none())
            .map(|entry| entry.file.file_path().to_owned())
            .collect();
        self.warehouse.remove_unused(unused);
        let (list, next_row_id) = self.write_manifests(snapshot_id, sequence)?;
        let snapshot = Snapshot::builder()
            .with_snapshot_id(snapshot_id)
            .with_parent_snapshot_id(self.metadata.current_snapshot_id())
            .with_sequence_number(sequence)
            // The catalog's clock may be ahead of ours.
            .with_timestamp_ms((UtcTime::now().0 / 1000).max(self.metadata.last_updated_ms()))
            .with_manifest_list(list)
            .with_summary(summary)
            .with_schema_id(self.metadata.current_schema_id());
        let first_row_id = self.metadata.next_row_id();
        let snapshot = match next_row_id {
            Some(next) => snapshot.with_row_range(first_row_id, next - first_row_id).build(),
            None => snapshot.build(),
        };
        self.stage(|builder| builder.set_branch_snapshot(snapshot, MAIN_BRANCH)?.set_properties(properties))?;
        let expired = self.stage_expiry(settings.snapshot_retention)?;
        self.warehouse.sync()?;

        // From here on the table may need these files, whatever we hear.
        let files = std::mem::take(&mut self.uncommitted);
        let committed =
            match catalog.commit(&self.name, &self.requirements, &std::mem::take(&mut self.updates))? {
                Some(metadata) => metadata,
                // A proxy may have sent the request twice, and given us the second answer.
                None if let Some(now) =
                    catalog.load(&self.name)?.filter(|now| now.snapshot_by_id(snapshot_id).is_some()) =>
                {
                    now
                }
                None => {
                    self.uncommitted = files;
                    return Ok(false);
                }
            };
        self.requirements = requirements_of(&self.metadata);
        self.remove_expired(&expired, &committed);
        // If another has committed since, the next look at the table shows it.
        _ = self.keep_up_with(committed);
        Ok(true)
    }

    fn summary(&self, is_rewrite: bool, mut properties: HashMap<String, String>) -> Summary {
        let (mut collector, schema) = (SnapshotSummaryCollector::default(), self.metadata.current_schema());
        // A summary for each partition is of little use, and fails for a spec whose column is gone.
        let spec = std::sync::Arc::new(iceberg::spec::PartitionSpec::unpartition_spec());
        let added: Vec<_> = self.contents.entries().filter(|entry| entry.origin.is_none()).collect();
        let removed: Vec<_> = self.contents.removed.iter().filter(|entry| entry.origin.is_some()).collect();
        added.iter().for_each(|entry| collector.add_file(&entry.file, schema.clone(), spec.clone()));
        removed.iter().for_each(|entry| collector.remove_file(&entry.file, schema.clone(), spec.clone()));
        properties.extend(collector.build());
        let is_data = |entry: &Entry| entry.file.content_type() == DataContentType::Data;
        let (data, deletes): (Vec<_>, Vec<_>) = self.contents.entries().partition(|entry| is_data(entry));
        let records = |entries: &[&Entry]| entries.iter().map(|entry| entry.file.record_count()).sum();
        let size = |entry: &Entry| {
            entry.file.content_size_in_bytes().map_or(entry.file.file_size_in_bytes(), i64::cast_unsigned)
        };
        let totals: [(_, u64); 6] = [
            ("total-data-files", data.len() as u64),
            ("total-delete-files", deletes.len() as u64),
            ("total-records", records(&data)),
            ("total-position-deletes", records(&deletes)),
            ("total-equality-deletes", 0),
            ("total-files-size", self.contents.entries().map(size).sum()),
        ];
        properties.extend(totals.map(|(key, total)| (key.to_owned(), total.to_string())));
        let deletes_rows = !removed.is_empty() || added.iter().any(|entry| !is_data(entry));
        let operation = match (deletes_rows, added.iter().any(|entry| is_data(entry))) {
            _ if is_rewrite => Operation::Replace,
            (false, _) => Operation::Append,
            (true, false) => Operation::Delete,
            (true, true) => Operation::Overwrite,
        };
        Summary { operation, additional_properties: properties }
    }
}

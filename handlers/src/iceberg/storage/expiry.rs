//! Expires our own old snapshots, and removes the files that only they needed. Others' snapshots stay.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use iceberg::spec::{ManifestFile, SnapshotRef, TableMetadata};
use trail::Result;
use trail::model::UtcTime;

use super::snapshot::ENGINE;
use super::{Storage, invalid, manifests};

/// Finding unused files costs about as much for one snapshot as for these.
const AT_ONCE: usize = 10;

fn is_ours(snapshot: &SnapshotRef) -> bool {
    snapshot.summary().additional_properties.get(ENGINE.0).is_some_and(|engine| engine == ENGINE.1)
}

impl Storage {
    /// The snapshots that tags and branches lead to, with a branch's history but for that of `main`.
    fn pinned(&self) -> Result<HashSet<i64>> {
        // The crate does not list the references.
        let metadata = serde_json::to_value(&self.metadata).map_err(invalid)?;
        let mut pinned = HashSet::from_iter(self.metadata.current_snapshot_id());
        for (_, reference) in
            metadata["refs"].as_object().into_iter().flatten().filter(|(name, _)| *name != "main")
        {
            let parent = |id: &i64| {
                self.metadata
                    .snapshot_by_id(*id)?
                    .parent_snapshot_id()
                    .filter(|_| reference["type"] == "branch")
            };
            pinned.extend(
                std::iter::successors(reference["snapshot-id"].as_i64(), parent)
                    .take(self.metadata.snapshots().len()),
            );
        }
        Ok(pinned)
    }

    /// Those that have not been the present one for so long, if that is worth the work.
    pub fn expirable(&self, retention: Duration) -> Result<Vec<SnapshotRef>> {
        let own_retention =
            self.property("history.expire.max-snapshot-age-ms").and_then(|millis| millis.parse().ok());
        let retention = own_retention.unwrap_or(retention.as_millis().try_into().unwrap_or(i64::MAX));
        let kept = self
            .property("history.expire.min-snapshots-to-keep")
            .and_then(|count| count.parse().ok())
            .unwrap_or(1);
        let (now, mut snapshots) = (UtcTime::now().0 / 1000, self.metadata.snapshots().collect::<Vec<_>>());
        snapshots.sort_by_key(|snapshot| snapshot.sequence_number());
        // A query may have begun just before the next snapshot came.
        let pairs =
            snapshots.windows(2).take(snapshots.len().saturating_sub(kept)).filter(|pair| is_ours(pair[0]));
        let mut due: Vec<_> = pairs
            .map(|pair| (pair[0], now - pair[1].timestamp_ms()))
            .filter(|(_, age)| *age >= retention)
            .collect();
        let is_worth = |due: &[(_, i64)]| {
            due.len() >= AT_ONCE || due.first().is_some_and(|(_, age)| *age / 2 >= retention)
        };
        if !is_worth(&due)
            || self.property("gc.enabled").is_some_and(|is_on| is_on.eq_ignore_ascii_case("false"))
        {
            return Ok(Vec::new());
        }
        let pinned = self.pinned()?;
        due.retain(|(snapshot, _)| !pinned.contains(&snapshot.snapshot_id()));
        Ok(if is_worth(&due) {
            due.into_iter().map(|(snapshot, _)| snapshot.clone()).collect()
        } else {
            Vec::new()
        })
    }

    pub(super) fn stage_expiry(&mut self, retention: Duration) -> Result<Vec<SnapshotRef>> {
        let due = self.expirable(retention)?;
        if !due.is_empty() {
            let ids: Vec<_> = due.iter().map(|snapshot| snapshot.snapshot_id()).collect();
            self.stage(|builder| Ok(builder.remove_snapshots(&ids)))?;
        }
        Ok(due)
    }

    /// `now` is the catalog's metadata after the commit that has expired them.
    pub(super) fn remove_expired(&self, expired: &[SnapshotRef], now: &TableMetadata) {
        if expired.is_empty() {
            return;
        }
        match self.unused_files(expired, now) {
            Ok(unused) => self.warehouse.remove_unused(unused),
            Err(error) => tracing::warn!(
                "{}: {}; the files of its expired snapshots stay until orphan files are removed",
                self.name,
                error.message()
            ),
        }
    }

    fn unused_files(&self, expired: &[SnapshotRef], now: &TableMetadata) -> Result<Vec<String>> {
        let manifests_of = |snapshots: &mut dyn Iterator<Item = &SnapshotRef>| {
            let mut all = HashMap::<String, ManifestFile>::default();
            for snapshot in snapshots {
                let list = manifests::read_list(&self.warehouse, snapshot, now)?;
                all.extend(list.into_iter().map(|manifest| (manifest.manifest_path.clone(), manifest)));
            }
            Ok(all)
        };
        // A snapshot of ours has only its parent's files and new ones, so a parent that stays speaks for it.
        let is_covered = |snapshot: &SnapshotRef| {
            is_ours(snapshot)
                && snapshot.parent_snapshot_id().is_some_and(|parent| now.snapshot_by_id(parent).is_some())
                && expired.iter().all(|gone| gone.sequence_number() < snapshot.sequence_number())
        };
        let kept = manifests_of(&mut now.snapshots().filter(|snapshot| !is_covered(snapshot)))?;
        let mut unused = manifests_of(&mut expired.iter())?;
        unused.retain(|location, _| !kept.contains_key(location));
        let mut files = HashSet::default();
        for manifest in unused.values() {
            files.extend(
                manifests::read(&self.warehouse, manifest)?
                    .iter()
                    .map(|entry| entry.file.file_path().to_owned()),
            );
        }
        self.contents.entries().for_each(|entry| _ = files.remove(entry.file.file_path()));
        for manifest in kept.values().filter(|manifest| !self.contents.manifests.contains(manifest)) {
            if !files.is_empty() {
                manifests::read(&self.warehouse, manifest)?
                    .iter()
                    .for_each(|entry| _ = files.remove(entry.file.file_path()));
            }
        }
        let lists = expired.iter().map(|snapshot| snapshot.manifest_list().to_owned());
        Ok(files.into_iter().chain(unused.into_keys()).chain(lists).collect())
    }
}

//! How far the group has come, and how far each table has.
//!
//! Tables commit one by one, each with a [`Mark`] among its properties. Then [`Progress`] commits, in a table of its
//! own that has no rows. A start goes on from that position, and gives each table only what lies beyond its mark.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bincode::{Decode, Encode};
use iceberg::spec::{FormatVersion, NestedField, PrimitiveType, Schema, TableMetadata, UnboundPartitionSpec};
use trail::model::{Scn, TxKey};
use trail::{Error, Position, Result, Stored, TrailId};

use super::catalog::{Creation, Ident};
use super::lake::Lake;
use super::moves::Move;
use super::storage::{Storage, invalid};
use crate::{Epoch, Operation, StoredPosition};

const PROGRESS: &str = "redotrail.progress";
pub const MARK: &str = "redotrail.position";
/// The group and handler whose table it is.
pub const WRITER: &str = "redotrail.writer";

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Progress {
    /// Rises with each start. An instance that finds another's stops.
    pub fence: Epoch,
    pub position: Option<StoredPosition>,
    pub tables: BTreeMap<Ident, Known>,
    /// Where tables would have been set aside, had they been made before their source was dropped.
    pub never_made: BTreeSet<Ident>,
    /// What the DDL just before the position does to tables' names. A start does it again.
    pub moves: Vec<Move>,
    /// The position after the last DDL that has moved a table. No table's mark shows that it was done.
    pub last_move: Option<StoredPosition>,
}

impl Stored for Progress {
    const NAME: &'static str = "Iceberg handler's progress";
    const TAG: [u8; 4] = *b"ICEP";
    const VERSION: u16 = 1;
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Known {
    pub uuid: [u8; 16],
    /// The name that it has in the trail.
    pub source: String,
    /// Of the last [`Taken`] that the group's position has passed.
    pub sequence: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Mark {
    /// The id and the sequence number of our last snapshot, which the table's history must have.
    pub snapshot: (i64, i64),
    pub taken: Taken,
}

impl Stored for Mark {
    const NAME: &'static str = "Iceberg table's position";
    const TAG: [u8; 4] = *b"ICET";
    const VERSION: u16 = 1;
}

/// A table's changes from one position to another.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Taken {
    /// Of the snapshot that has the last of them.
    pub sequence: i64,
    pub trail: TrailId,
    pub epoch: Epoch,
    pub first: Position,
    pub last: Position,
    /// The last one's commit, and its index there.
    pub change: (Scn, TxKey, u64),
}

fn identity(operation: &Operation<'_>) -> (Scn, TxKey, u64) {
    (operation.transaction.commit_scn, operation.transaction.xid.key(), operation.index)
}

impl Taken {
    /// `from` is where the handler has resumed.
    #[inline]
    pub fn add(taken: &mut Option<Self>, from: &StoredPosition, operation: &Operation<'_>) {
        let (first, change) = (operation.position, identity(operation));
        let taken = taken.get_or_insert(Self {
            sequence: 0,
            trail: from.at.trail,
            epoch: from.epoch,
            first,
            last: first,
            change,
        });
        (taken.last, taken.change) = (operation.position, change);
    }

    /// For changes that the group's position has not passed. `None` if the trail is not the one that they came from.
    pub fn holds(&self, from: &StoredPosition, operation: &Operation<'_>) -> Option<bool> {
        let (position, change) = (operation.position, identity(operation));
        if (self.trail, self.epoch) == (from.at.trail, from.epoch) {
            return Some((self.first..=self.last).contains(&position));
        }
        // The group has been moved, so the trail may have been written anew.
        let is_same = match position.cmp(&self.last) {
            std::cmp::Ordering::Less => change.0 <= self.change.0,
            std::cmp::Ordering::Equal => change == self.change,
            std::cmp::Ordering::Greater => change.0 >= self.change.0,
        };
        (self.trail == from.at.trail && is_same).then_some(position <= self.last)
    }
}

pub fn to_property(record: &impl Stored) -> String {
    BASE64_STANDARD.encode(record.to_bytes())
}

pub fn from_property<T: Stored>(metadata: &TableMetadata, key: &str) -> Result<Option<T>> {
    let record = metadata
        .properties()
        .get(key)
        .map(|text| T::from_bytes(&BASE64_STANDARD.decode(text).unwrap_or_default()));
    record.transpose().map_err(|error| error.at(format_args!("the property {key}")))
}

/// For all tables that we make. Without them the metadata of each commit would stay for ever.
pub fn usual_properties() -> std::collections::HashMap<String, String> {
    let properties = [
        ("write.metadata.delete-after-commit.enabled", "true"),
        ("write.metadata.previous-versions-max", "20"),
    ];
    properties.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
}

/// The table that holds a group's [`Progress`].
pub struct ProgressTable {
    storage: Storage,
    fence: Epoch,
}

impl ProgressTable {
    fn read(name: &Ident, metadata: &TableMetadata) -> Result<Progress> {
        Ok(from_property(metadata, PROGRESS).map_err(|error| error.at(name))?.unwrap_or_default())
    }

    pub fn peek(lake: &mut Lake, writer: &str) -> Result<Progress> {
        let name = lake.settings.progress_table(writer);
        Ok(lake
            .catalog
            .load(&name)?
            .map(|metadata| Self::read(&name, &metadata))
            .transpose()?
            .unwrap_or_default())
    }

    /// No earlier instance can store a position after this.
    pub fn take(lake: &mut Lake, writer: &str) -> Result<(Self, Progress)> {
        let name = lake.settings.progress_table(writer);
        let metadata = match lake.catalog.load(&name)? {
            Some(metadata) => metadata,
            None => {
                let column = NestedField::optional(1, "unused", PrimitiveType::Int.into());
                let schema = Schema::builder().with_fields([column.into()]).build().map_err(invalid)?;
                let mut properties = usual_properties();
                properties.insert(
                    "comment".to_owned(),
                    format!("Its properties say how far the replicat {writer} has come."),
                );
                lake.catalog.create(
                    &name,
                    &Creation {
                        schema,
                        spec: UnboundPartitionSpec::default(),
                        version: FormatVersion::V2,
                        properties,
                    },
                )?
            }
        };
        let mut progress = Self::read(&name, &metadata)?;
        progress.fence = progress.fence.next();
        let mut table = Self {
            storage: Storage::open(name, metadata, &lake.warehouse, &mut |_| 0)?,
            fence: progress.fence,
        };
        match table.try_to_store(lake, &progress)? {
            true => Ok((table, progress)),
            false => {
                Err(Error::unreachable(format!("another has committed to {} just now", table.storage.name)))
            }
        }
    }

    fn try_to_store(&mut self, lake: &mut Lake, progress: &Progress) -> Result<bool> {
        let mut commit = self.storage.next_commit();
        commit.properties.insert(PROGRESS.to_owned(), to_property(progress));
        self.storage.commit(&mut *lake.catalog, &lake.settings, commit)
    }

    pub fn store(&mut self, lake: &mut Lake, progress: &Progress) -> Result<()> {
        if self.try_to_store(lake, progress)? {
            return Ok(());
        }
        self.check_fence(lake)?;
        Err(Error::unreachable(format!(
            "another has committed to {}, so the group goes on from its last position",
            self.storage.name
        )))
    }

    pub fn check_fence(&self, lake: &mut Lake) -> Result<()> {
        let name = &self.storage.name;
        let Some(metadata) = lake.catalog.load(name)? else {
            return Err(Error::service(format!("{name}, which held the group's position, is gone"))
                .hint("Restore it. Else the next start says how to go on."));
        };
        if Self::read(name, &metadata)?.fence > self.fence {
            return Err(Error::service(format!("another instance of this group has taken over {name}"))
                .hint("Run the group in one place only."));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_of_version_1_are_read() {
        let (trail, epoch, last) = (TrailId([7; 16]), Epoch(3), "41:607".parse().unwrap());
        let taken = Taken {
            sequence: 4,
            trail,
            epoch,
            first: "41:52".parse().unwrap(),
            last,
            change: (Scn(1020), (1, 1, 2), 3),
        };
        testkit::assert_sample("iceberg-position-1", &[Mark { snapshot: (99, 5), taken }]);
        let name = |name: &str| Ident { namespace: "app".into(), name: name.into() };
        let progress = Progress {
            fence: Epoch(8),
            position: Some(StoredPosition::new(trail, epoch, last)),
            tables: [(name("t"), Known { uuid: [1; 16], source: "APP.T".into(), sequence: 4 })].into(),
            last_move: Some(StoredPosition::new(trail, epoch, last)),
            never_made: [name("u_dropped_7")].into(),
            moves: vec![
                Move::Rename { uuid: [1; 16], from: name("s"), to: name("t") },
                Move::Create { table: name("s"), creation: "{}".into() },
            ],
        };
        testkit::assert_sample("iceberg-progress-1", &[progress]);
    }
}

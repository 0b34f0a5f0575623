//! What a compacted topic would lose: it keeps only the last message of each key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use bincode::{Decode, Encode};
use params::Scope;
use trail::model::{Op, TableDef};
use trail::{CheckpointFile, Error, IoContext, Result, Stored, disk};

use super::topics::Topic;
use crate::Context;
use crate::format::{Encoder, Mode, Operation, WholeRow};
use crate::template::{KeyContent, KeyForm};

const KEY: &str = "compactionLoss";

/// For each compacted topic, its tables with the form of their keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct KeyOwners(BTreeMap<String, BTreeMap<String, KeyForm>>);

impl Stored for KeyOwners {
    const NAME: &'static str = "record of the tables on compacted topics";
    const TAG: [u8; 4] = *b"KOWN";
    const VERSION: u16 = 1;
}

pub struct Compaction {
    pub is_loss_accepted: bool,
    full_key: String,
    mode: Mode,
    /// `None` in a `SPECIALRUN`.
    file: Option<PathBuf>,
    /// Those in the file, and those of this run.
    stored: KeyOwners,
    owners: KeyOwners,
}

impl Compaction {
    pub fn read(scope: &Scope, context: &Context, mode: Mode) -> Self {
        let name = crate::template::path_safe(&context.name.to_lowercase());
        Self {
            is_loss_accepted: scope.choice(KEY, &[("abend", false), ("accept", true)]) == Some(true),
            full_key: scope.full_key(KEY),
            mode,
            file: context
                .host
                .group
                .as_ref()
                .map(|group| context.host.path(format!("dirchk/{group}.{name}.keys"))),
            stored: KeyOwners::default(),
            owners: KeyOwners::default(),
        }
    }

    pub fn load(&mut self) -> Result<()> {
        let stored =
            self.file.clone().map(|path| CheckpointFile::new(disk::os(), path).load()).transpose()?;
        self.stored = stored.flatten().unwrap_or_default();
        self.owners = self.stored.clone();
        Ok(())
    }

    /// Fails if the topic would lose one of the table's rows to another's key. Call it before the table's first message there.
    pub fn admit(
        &mut self,
        definition: &TableDef,
        key_content: Option<&KeyContent>,
        topic: &Topic,
    ) -> Result<()> {
        let table = definition.name.to_string();
        let key = match key_content {
            _ if self.mode == Mode::Tx => {
                return Err(self.loss(
                    topic,
                    "a transaction's message holds many rows",
                    "Set mode=op, with keyMappingTemplate=${primaryKeys}",
                ));
            }
            Some(key) if key.identifies_change => return Ok(()),
            Some(key) if key.identifies_row && !key.varies_by_change => key,
            _ if definition.key.is_empty() => {
                return Err(self.loss(
                    topic,
                    &format!("{table} has no key, so its rows cannot be told apart"),
                    "Name a key with KEYCOLS, or set keyMappingTemplate=${rowId}",
                ));
            }
            _ => {
                return Err(self.loss(
                    topic,
                    &format!(
                        "the messages' key is not one and the same for each row of {table}, and for no other"
                    ),
                    "Set keyMappingTemplate=${primaryKeys}",
                ));
            }
        };
        let owners = self.owners.0.entry(topic.name.clone()).or_default();
        let rival = owners.iter().find(|(owner, form)| **owner != table && form.may_meet(&key.form));
        if let Some(owner) = rival.map(|(owner, _)| owner.clone()) {
            let renamed =
                self.file.iter().map(|file| format!(" (if it is the same table, remove {})", file.display()));
            return Err(self.loss(
                topic,
                &format!("a row of {table} could have the key of a row of {owner}"),
                &format!(
                    "Give each table its own topic, or begin the key with `${{fullyQualifiedTableName}}:`{}",
                    renamed.collect::<String>()
                ),
            ));
        }
        owners.insert(table.clone(), key.form.clone());
        // A topic with the table's full name is its own, unless a `_` there could stand for another's `$` or `#`.
        // Leaving those out spares a sync for each of thousands.
        let is_its_own = !table.contains('_') && topic.name.to_lowercase().ends_with(&table.to_lowercase());
        if let Some(path) = self.file.as_ref().filter(|_| !is_its_own)
            && self.stored.0.entry(topic.name.clone()).or_default().insert(table, key.form.clone()).as_ref()
                != Some(&key.form)
        {
            disk::os().create_dir(disk::folder_of(path)).doing("create", path)?;
            CheckpointFile::new(disk::os(), path.clone()).store(&self.stored)?;
        }
        Ok(())
    }

    /// Fails if the topic, once compacted, would not show what this change has done.
    pub fn check(
        &self,
        key_content: Option<&KeyContent>,
        encoder: &dyn Encoder,
        operation: &Operation,
        topic: &Topic,
    ) -> Result<()> {
        let Some(key) = key_content.filter(|key| !key.identifies_change) else { return Ok(()) };
        if let Some(column) = key.unescaped_separator(operation) {
            let (cause, remedy) = (
                "this value holds the key's separator",
                "Use ${primaryKeys} with its escapes, or another separator",
            );
            return Err(operation.in_column(column, self.loss(topic, cause, remedy)));
        }
        match operation.change.op {
            Op::Update => encoder
                .check_whole_row(operation, WholeRow::ForCompaction)
                .map_err(|error| error.at(compacted(topic))),
            Op::Truncate => Err(Error::data(format!(
                "{}, and would keep the rows that this truncate removes",
                compacted(topic)
            ))
            .hint(format!(
                "Send the table to a new, empty topic from here on. To accept that the rows stay, put \
                 IGNORETRUNCATES above the MAP, or set {}=accept.",
                self.full_key
            ))),
            _ => Ok(()),
        }
    }

    fn loss(&self, topic: &Topic, cause: &str, remedy: &str) -> Error {
        Error::data(format!("{}, and would lose rows: {cause}", compacted(topic)))
            .hint(format!("{remedy}. To accept the loss, set {}=accept.", self.full_key))
    }
}

fn compacted(Topic { name, is_compacted, .. }: &Topic) -> String {
    match is_compacted {
        Some(_) => format!("the topic {name} is compacted"),
        None => format!(
            "the topic {name} may be compacted (grant this user DescribeConfigs on it to show that it is not)"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let form = KeyForm { prefix: "EU_".into(), starts_with_number: true, ..KeyForm::default() };
        let expected = KeyOwners([("orders".into(), [("APP.ORDERS".into(), form)].into())].into());
        testkit::assert_sample("key-owners-1", &[expected]);
    }
}

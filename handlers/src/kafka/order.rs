//! The partition of each message. Kafka keeps order only within one, so a row's changes must share it.

use params::Scope;
use trail::model::{Op, TableDef};
use trail::{Error, Result};

use super::topics::Topic;
use crate::format::Mode;
use crate::template::KeyContent;

const KEY: &str = "partitioning";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Choice {
    /// By the key where all of a row's changes have the same, and else as `Table`.
    Row,
    /// A table's messages share a partition, and in `tx` mode all do.
    Table,
    /// As the Java client would, whatever that does to the order.
    Key,
}

#[derive(Clone)]
pub struct Partitioning {
    choice: Choice,
    full_key: String,
    /// Whether a message belongs to no single table.
    is_one_stream: bool,
}

impl Partitioning {
    pub fn read(scope: &Scope, mode: Mode, is_one_stream: bool) -> Self {
        let choice =
            scope.choice(KEY, &[("row", Choice::Row), ("table", Choice::Table), ("key", Choice::Key)]);
        if is_one_stream {
            scope.no_effect(
                KEY,
                "this format's records only make sense in one order, so all go to partition 0",
            );
        }
        Self {
            choice: if is_one_stream { Choice::Table } else { choice.unwrap_or(Choice::Row) },
            full_key: scope.full_key(KEY),
            is_one_stream: is_one_stream || mode == Mode::Tx,
        }
    }

    /// `key` is `None` for a null one.
    pub fn plan(&self, table: &TableDef, key: Option<&KeyContent>) -> Order {
        let is_steady = key.is_some_and(|key| !key.varies_by_change);
        let is_pinned = self.choice == Choice::Table || self.choice == Choice::Row && !is_steady;
        let hash = if self.is_one_stream { 0 } else { crc32fast::hash(table.name.to_string().as_bytes()) };
        let is_spread = self.choice == Choice::Row && !is_pinned && key.is_some_and(|key| key.varies_by_row);
        Order { pinned: is_pinned.then_some(hash), truncate_key: is_spread.then(|| self.full_key.clone()) }
    }
}

/// Where one table's messages go within a topic.
pub struct Order {
    /// Chooses the partition of them all. With `None` each key does.
    pinned: Option<u32>,
    /// If no partition can hold a truncate in its order with all rows: the property that decides.
    truncate_key: Option<String>,
}

impl Order {
    pub fn has_one_partition(&self, topic: &Topic) -> bool {
        self.pinned.is_some() || topic.partitions == 1
    }

    pub fn partition(&self, topic: &Topic) -> Option<i32> {
        self.pinned.map(|hash| (hash as usize % topic.partitions) as i32)
    }

    pub fn check(&self, op: Op, topic: &Topic) -> Result<()> {
        match &self.truncate_key {
            Some(key) if op == Op::Truncate && topic.partitions > 1 => Err(Error::data(format!(
                "the table's rows are spread over the {} partitions of the topic {}, so a consumer could meet this \
                 truncate before rows that it removes, or after rows that follow it",
                topic.partitions, topic.name
            ))
            .hint(format!(
                "To keep the order, let the consumers catch up, then set {key}=table. To accept the disorder, set \
                 {key}=key; IGNORETRUNCATES leaves truncates out."
            ))),
            _ => Ok(()),
        }
    }
}

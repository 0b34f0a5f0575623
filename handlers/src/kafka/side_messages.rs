//! Sends what a format has to say beside the changes: DDL, the bounds of transactions, and heartbeats.

use std::collections::BTreeMap;
use std::time::Instant;

use bincode::{Decode, Encode};
use trail::model::{Transaction, TransactionKind};
use trail::{Result, Stored};

use super::link::Message;
use super::plan::Draft;
use super::registry::PREFIX_BYTES;
use super::{Kafka, connected};
use crate::Written;
use crate::format::{EventOrder, Extra, Operation, SideTopics};

/// For each table, the events of the open transaction that were sent. A commit inside it stores them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct EventCounts(BTreeMap<String, u64>);

impl Stored for EventCounts {
    const NAME: &'static str = "count of a transaction's events";
    const TAG: [u8; 4] = *b"EVNT";
    const VERSION: u16 = 1;
}

#[derive(Default)]
pub struct SideMessages {
    counts: EventCounts,
    total: u64,
    last_heartbeat: Option<Instant>,
}

impl SideMessages {
    pub fn resume(&mut self, counts: EventCounts) {
        (self.total, self.counts) = (counts.0.values().sum(), counts);
    }

    /// `None` between transactions.
    pub fn counts(&self) -> Option<&EventCounts> {
        (self.total > 0).then_some(&self.counts)
    }
}

impl Kafka {
    /// Where the operation's first record stands in its transaction, if that is counted.
    #[inline]
    pub(super) fn event_order(&self, operation: &Operation) -> Option<EventOrder> {
        self.settings.format.side_topics().filter(|topics| topics.counts_events())?;
        let in_table = self.side.counts.0.get(&SideTopics::data_collection(operation)).unwrap_or(&0) + 1;
        (operation.transaction.kind == TransactionKind::Committed)
            .then_some(EventOrder { total: self.side.total + 1, in_table })
    }

    /// Counts the drafts, which are about to be sent.
    pub(super) fn count_events(&mut self, operation: &Operation) -> Result<()> {
        let Some(order) = self.event_order(operation) else { return Ok(()) };
        if order.total == 1 {
            self.send_side_message(None, |topics| topics.boundary(operation.transaction, None))?;
        }
        let events = self.drafts.as_mut().iter().filter(|draft| draft.is_event()).count() as u64;
        *self.side.counts.0.entry(SideTopics::data_collection(operation)).or_default() += events;
        self.side.total += events;
        Ok(())
    }

    /// The lane takes a statement that has `Passed` for one that consumers do not follow, and so it is.
    pub(super) fn announce_ddl(&mut self, ddl: &Operation) -> Result<Written> {
        self.send_side_message(Some(0), |topics| topics.schema_change(ddl)).map(|_| Written::Passed)
    }

    /// A heartbeat follows what the trail brings, so none comes while the extract is dead.
    pub(super) fn end_side_messages(&mut self, transaction: &Transaction) -> Result<()> {
        if std::mem::take(&mut self.side.total) > 0 {
            let counts = std::mem::take(&mut self.side.counts.0);
            self.send_side_message(None, |topics| topics.boundary(transaction, Some(&counts)))?;
        }
        let last = self.side.last_heartbeat;
        if self.send_side_message(Some(0), |topics| topics.heartbeat(last.map(|last| last.elapsed())))? {
            self.side.last_heartbeat = Some(Instant::now());
        }
        Ok(())
    }

    /// Says whether there was one.
    fn send_side_message(
        &mut self,
        partition: Option<i32>,
        make: impl FnOnce(&SideTopics) -> Result<Option<Extra>>,
    ) -> Result<bool> {
        let Some(extra) = self.settings.format.side_topics().map(make).transpose()?.flatten() else {
            return Ok(false);
        };
        let (cluster, mut draft) = (connected(&mut self.cluster), Draft::default());
        draft.fill(extra, if self.registered.is_some() { PREFIX_BYTES } else { 0 })?;
        let topic = cluster.find(&String::from_utf8_lossy(&draft.topic))?;
        if let Some(registered) = &mut self.registered {
            registered.frame(cluster, [None, None], topic, &mut draft)?;
        }
        self.group.get_or_insert_with(|| (Default::default(), Instant::now()));
        cluster.send(topic, Message { partition, ..draft.take_message() }).map(|()| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        testkit::assert_sample("event-counts-1", &[EventCounts([("ORCL.APP.ITEMS".to_owned(), 3)].into())]);
    }
}

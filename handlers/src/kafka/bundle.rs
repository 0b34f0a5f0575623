//! The message of `mode=tx`: a transaction's records one after another, in parts if they do not fit one.

use trail::Result;
use trail::model::Transaction;

use super::link::{Message, headers};
use super::plan::Draft;
use super::topics::{Cluster, TopicId};

/// Room for the headers that mark a part.
pub const MARK_BYTES: usize = 96;

#[derive(Default)]
pub struct Bundle {
    /// With the key of the transaction's first operation. `None` before that one.
    address: Option<(TopicId, Option<Vec<u8>>)>,
    value: Vec<u8>,
    xid: String,
    /// `None` if the key decides.
    partition: Option<i32>,
    /// Chooses the partition for parts that have neither, so that they stay in order.
    spread: usize,
    follows_a_part: bool,
}

impl Bundle {
    pub fn is_open(&self) -> bool {
        self.address.is_some()
    }

    /// `follows_a_part` if an earlier run has sent the transaction's beginning.
    pub fn open(
        &mut self,
        transaction: &Transaction,
        (topic, partition): (TopicId, Option<i32>),
        first: &Draft,
        follows_a_part: bool,
    ) {
        self.partition = partition;
        self.address = Some((topic, first.has_key.then(|| first.key.clone())));
        (self.xid, self.spread) = (transaction.xid.to_string(), transaction.xid.key().2 as usize);
        self.follows_a_part = follows_a_part;
    }

    /// Adds one operation's records, after sending what is there if they would take it past `limit`.
    pub fn add(&mut self, cluster: &mut Cluster, drafts: &[Draft], limit: usize) -> Result<()> {
        let key = self.address.as_ref().and_then(|(_, key)| key.as_deref());
        let present = Message { key, value: Some(&self.value), ..Message::default() }.bytes();
        if present + MARK_BYTES + drafts.iter().map(|draft| draft.value.len()).sum::<usize>() > limit {
            self.send_part(cluster)?;
        }
        drafts.iter().for_each(|draft| self.value.extend_from_slice(&draft.value));
        Ok(())
    }

    pub fn send_part(&mut self, cluster: &mut Cluster) -> Result<()> {
        if self.value.is_empty() {
            return Ok(());
        }
        let part = if std::mem::replace(&mut self.follows_a_part, true) { "middle" } else { "first" };
        self.send(cluster, Some(part))
    }

    pub fn close(&mut self, cluster: &mut Cluster) -> Result<()> {
        self.send(cluster, self.follows_a_part.then_some("last"))?;
        self.address = None;
        Ok(())
    }

    fn send(&mut self, cluster: &mut Cluster, part: Option<&str>) -> Result<()> {
        let Some((topic, key)) = &self.address else { return Ok(()) };
        let marks = |part: &str| {
            headers([("redotrail.part", part.as_bytes()), ("redotrail.xid", self.xid.as_bytes())])
        };
        let of_parts =
            || part.filter(|_| key.is_none()).map(|_| (self.spread % cluster.get(*topic).partitions) as i32);
        let partition = self.partition.or_else(of_parts);
        let message =
            Message { partition, key: key.as_deref(), value: Some(&self.value), headers: part.map(marks) };
        cluster.send(*topic, message)?;
        self.value.clear();
        Ok(())
    }
}

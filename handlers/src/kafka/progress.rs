//! The progress topic: each Kafka transaction ends with a record of the trail position that it reaches.

use std::ops::Range;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedHeaders, Headers};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use trail::{Error, Result, Stored};

use super::link::{Events, Link, Message, POLL_INTERVAL, REQUEST_TIMEOUT, headers};
use super::side_messages::EventCounts;
use super::topics::Cluster;
use crate::StoredPosition;

/// How many offsets before the topic's end are read first. The last record is nearly always among them.
const FIRST_WINDOW: i64 = 256;

impl ConsumerContext for Events {}

/// Before the group's name, unless `progressTopic` is set.
pub const USUAL_PREFIX: &str = "redotrail-progress-";

pub struct Progress<'a> {
    pub topic: &'a str,
    /// The transactional id, which keys the records.
    pub id: &'a str,
    /// For when the topic is made.
    pub replicas: Option<i32>,
}

/// The header that holds [`Record::counts`].
const COUNTS: &str = "counts";

pub struct Record {
    pub position: StoredPosition,
    pub counts: EventCounts,
}

/// The last record before an offset.
pub struct Found {
    pub record: Option<Record>,
    end: i64,
}

impl Progress<'_> {
    pub fn write(
        &self,
        link: &mut Link,
        position: &StoredPosition,
        counts: Option<&EventCounts>,
    ) -> Result<()> {
        // `pos` is for operators, who cannot read the value.
        let (value, pos) = (position.to_bytes(), position.at.next.pos());
        let counts = counts.map(EventCounts::to_bytes);
        let pairs =
            [("pos", pos.as_bytes())].into_iter().chain(counts.as_deref().map(|counts| (COUNTS, counts)));
        let (key, headers) = (Some(self.id.as_bytes()), Some(headers(pairs)));
        link.send(self.topic, Message { partition: Some(0), key, value: Some(&value), headers })
    }

    /// The last position before any transaction that is open. It disturbs no running instance.
    pub fn peek(&self, cluster: &Cluster, advice: &str) -> Result<Found> {
        self.ensure_topic(cluster, advice)?;
        let (low, _) = cluster.ends(self.topic, 0)?;
        let end = cluster.stable_end(self.topic, 0)?;
        Ok(Found { record: self.last_in(cluster, low..end, advice)?, end })
    }

    /// The last committed position. Older instances must already be fenced. Only a finished scan gives `None`.
    pub fn read(&self, cluster: &Cluster, peeked: Option<Found>, advice: &str) -> Result<Option<Record>> {
        if peeked.is_none() {
            self.ensure_topic(cluster, advice)?;
        }
        let (low, high) = cluster.ends(self.topic, 0)?;
        // A topic that a user has named may be shared with groups whose transactions take longer.
        cluster.await_open_transactions(self.topic, 1).map_err(|error| {
            match self.topic.starts_with(USUAL_PREFIX) {
                true => error,
                false => error.into_kind(trail::Kind::Unreachable),
            }
        })?;
        match peeked {
            Some(Found { record, end }) if end == high => Ok(record),
            _ => self.last_in(cluster, low..high, advice),
        }
    }

    fn last_in(&self, cluster: &Cluster, offsets: Range<i64>, advice: &str) -> Result<Option<Record>> {
        let (link, Range { start: low, end: high }) = (&cluster.link, offsets);
        if low >= high {
            return Ok(None);
        }
        let mut config = link.config.clone();
        config.remove("enable.idempotence").set("group.id", self.id).set("enable.auto.commit", "false");
        config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
        config.set("auto.offset.reset", "earliest").set("fetch.wait.max.ms", "10");
        let consumer =
            config.create_with_context(Events::default()).map_err(|cause| self.unreadable(&cause))?;
        let mut window = FIRST_WINDOW;
        loop {
            let start = high.saturating_sub(window).max(low);
            match self.scan(link, &consumer, start..high, advice)? {
                Some(last) => return Ok(last),
                None if start == low => return Ok(None),
                None => window = window.saturating_mul(64),
            }
        }
    }

    fn ensure_topic(&self, cluster: &Cluster, advice: &str) -> Result<()> {
        let topic = self.topic;
        let by_hand = format!("Create {topic} with one partition and cleanup.policy=compact.");
        let refusal = cluster.create_compacted(topic, self.replicas)?;
        cluster.partitions(topic).map_err(|error| match (error.kind(), refusal) {
            (trail::Kind::Service, Some(refusal)) => {
                error.hint(format!("Creating it failed: {refusal}. {by_hand} {advice}"))
            }
            _ => error,
        })?;
        match cluster.settings(topic, ["cleanup.policy"])? {
            [Some(policy)] if policy != "compact" => Err(Error::service(format!(
                "the progress topic {topic} has cleanup.policy={policy}, which would expire an idle group's position"
            ))
            .hint("Set its cleanup.policy to compact.")),
            _ => Ok(()),
        }
    }

    /// What our last record in the range holds, if there is one. An operator's tombstone holds nothing.
    fn scan(
        &self,
        link: &Link,
        consumer: &BaseConsumer<Events>,
        offsets: Range<i64>,
        advice: &str,
    ) -> Result<Option<Option<Record>>> {
        let mut partition = TopicPartitionList::new();
        let assigned = partition.add_partition_offset(self.topic, 0, Offset::Offset(offsets.start));
        assigned.and_then(|()| consumer.assign(&partition)).map_err(|cause| self.unreadable(&cause))?;
        // Markers and aborted records take offsets too, so only the consumer's own position shows the end.
        let is_at_end = || {
            let position = consumer.position().ok().and_then(|all| Some(all.elements().first()?.offset()));
            matches!(position, Some(Offset::Offset(next)) if next >= offsets.end)
        };
        let (mut last, mut trouble): (Option<Option<Record>>, _) = (None, None);
        let what = format!("the last record of the topic {}", self.topic);
        let scanned = link.wait(&what, Some(REQUEST_TIMEOUT), || {
            while let Some(event) = consumer.poll(POLL_INTERVAL / 5) {
                match event {
                    Ok(record) if record.key() == Some(self.id.as_bytes()) => {
                        let place = format!("offset {} of the topic {}", record.offset(), self.topic);
                        let previous = last.take().flatten().map(|record| record.position);
                        let decoded = record.payload().map(|value| decode(value, record.headers(), previous));
                        last = Some(decoded.transpose().map_err(|error| self.mend(error.at(place)))?);
                    }
                    Ok(record) if record.offset() >= offsets.end => return Ok(Some(())),
                    Err(KafkaError::PartitionEOF(_)) => break,
                    Err(error) if error.rdkafka_error_code() == Some(Code::TopicAuthorizationFailed) => {
                        return Err(self.unreadable(&error).hint(advice));
                    }
                    // librdkafka gets over other errors by itself, or the wait times out.
                    Err(error) => trouble = Some(error),
                    Ok(_) => {}
                }
            }
            Ok(is_at_end().then_some(()))
        });
        scanned.map(|()| last).map_err(|error| match trouble {
            Some(cause) if error.kind() == trail::Kind::Unreachable => {
                Error::unreachable(format!("{}: {cause}", error.message()))
            }
            _ => error,
        })
    }

    fn unreadable(&self, cause: &KafkaError) -> Error {
        Error::service(format!("cannot read the progress topic {}: {cause}", self.topic))
    }

    fn mend(&self, error: Error) -> Error {
        if error.kind() != trail::Kind::Damaged {
            return error;
        }
        error.hint("Name a new progressTopic in the handler's properties, and position the group with `replicat alter`.")
    }
}

fn decode(
    value: &[u8],
    headers: Option<&BorrowedHeaders>,
    previous: Option<StoredPosition>,
) -> Result<Record> {
    let position = StoredPosition::from_bytes(value)?;
    let counts = headers.and_then(|headers| headers.iter().find(|header| header.key == COUNTS)?.value);
    let counts = counts.map(EventCounts::from_bytes).transpose()?.unwrap_or_default();
    match previous.filter(|previous| previous.is_comparable(&position) && previous.at.next > position.at.next)
    {
        Some(previous) => Err(Error::damaged(format!(
            "the position goes back from {} to {}",
            previous.at.next, position.at.next
        ))),
        None => Ok(Record { position, counts }),
    }
}

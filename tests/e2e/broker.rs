//! A real Kafka broker, and a `read_committed` consumer of its topics.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::Headers;
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use testkit::{services, wait_for, wait_until};

pub struct Broker {
    /// What `tests/services start kafka` prints.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: BTreeMap<String, String>,
}

impl Message {
    pub fn key_text(&self) -> Option<&str> {
        self.key.as_deref().map(|key| str::from_utf8(key).unwrap())
    }

    pub fn value_text(&self) -> &str {
        str::from_utf8(self.value.as_deref().unwrap_or_default()).unwrap()
    }

    /// The JSON objects in its value, of which a transaction's message has several.
    pub fn records(&self) -> Vec<serde_json::Value> {
        let records = serde_json::Deserializer::from_slice(self.value.as_deref().unwrap_or_default());
        records.into_iter().map(Result::unwrap).collect()
    }
}

/// A name that no other test, and no earlier run on the same broker, has used.
pub fn unique(stem: &str) -> String {
    static COUNT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);
    let count = COUNT.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    let number = count.wrapping_add((std::process::id() as u16).wrapping_mul(4099));
    format!("{stem}{:x}{number:04x}", SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs())
}

impl Broker {
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Broker> = OnceLock::new();
        SHARED.get_or_init(|| Self { settings: services("start kafka") })
    }

    pub fn address(&self) -> &str {
        &self.settings["KAFKA_BOOTSTRAP"]
    }

    pub fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", self.address()).clone()
    }

    pub fn create(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        self.create_replicated(topic, partitions, 1, settings);
    }

    pub fn create_replicated(&self, topic: &str, partitions: i32, replicas: i32, settings: &[(&str, &str)]) {
        let admin: AdminClient<DefaultClientContext> = self.config().create().unwrap();
        let topic = NewTopic {
            config: settings.to_vec(),
            ..NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas))
        };
        let options = AdminOptions::new().operation_timeout(Some(Duration::from_secs(60)));
        block_on(admin.create_topics([&topic], &options)).unwrap().remove(0).unwrap();
    }

    /// Those that do not exist are passed over.
    pub fn delete(&self, topics: &[&str]) {
        let admin: AdminClient<DefaultClientContext> = self.config().create().unwrap();
        block_on(admin.delete_topics(topics, &AdminOptions::new())).unwrap();
    }

    /// All that is committed, partition by partition. It waits for open transactions to end.
    pub fn messages(&self, topic: &str) -> Vec<Message> {
        let mut messages = Vec::new();
        self.consume(topic, |message| messages.push(message));
        messages.sort_by_key(|message| message.partition);
        messages
    }

    pub fn consume(&self, topic: &str, mut take: impl FnMut(Message)) {
        let timeout = Duration::from_secs(5);
        let client = |isolation| -> BaseConsumer {
            let mut config = self.config();
            config
                .set("group.id", "tests")
                .set("enable.auto.commit", "false")
                .set("isolation.level", isolation);
            config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").create().unwrap()
        };
        let (all, committed) = (client("read_uncommitted"), client("read_committed"));
        let metadata = wait_for("metadata", || all.fetch_metadata(Some(topic), timeout).ok());
        let mut partitions = TopicPartitionList::new();
        for partition in 0..metadata.topics()[0].partitions().len() as i32 {
            let end = |client: &BaseConsumer| client.fetch_watermarks(topic, partition, timeout).ok();
            wait_until("transactions to end", || {
                end(&all).is_some_and(|marks| Some(marks) == end(&committed))
            });
            partitions.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        }
        committed.assign(&partitions).unwrap();
        let mut ended = std::collections::BTreeSet::new();
        while ended.len() < partitions.count() {
            match wait_for("a message", || committed.poll(Duration::from_millis(100))) {
                Err(KafkaError::PartitionEOF(partition)) => drop(ended.insert(partition)),
                Err(error) => panic!("reading {topic}: {error}"),
                Ok(message) => {
                    let headers = message.headers().into_iter().flat_map(Headers::iter);
                    let text = |value: Option<&[u8]>| {
                        String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
                    };
                    take(Message {
                        partition: message.partition(),
                        key: message.key().map(<[u8]>::to_vec),
                        value: message.payload().map(<[u8]>::to_vec),
                        headers: headers.map(|header| (header.key.to_owned(), text(header.value))).collect(),
                    });
                }
            }
        }
    }
}

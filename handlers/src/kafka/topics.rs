//! What the cluster says of each topic: that it exists, its partitions, whether it is compacted, and the largest batch it takes.

use foldhash::HashMap;
use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use trail::{Error, Result};

use super::link::{Events, FRAMING_BYTES, Link, Message, POLL_INTERVAL, REQUEST_TIMEOUT};
use super::producer_file::ProducerFile;

/// The broker's own default, for a topic whose settings this user may not read.
const USUAL_LIMIT: usize = 1_048_588;
const USUAL_REPLICAS: i32 = 3;
const BAD_NAME: &str = "cannot be the name of a topic";

pub fn check_name(name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=249).contains(&name.len()) && name.chars().all(is_allowed) && name != "." && name != ".." {
        return Ok(());
    }
    Err(Error::data(format!("`{}` {BAD_NAME}", name.escape_debug()))
        .hint("Kafka takes up to 249 letters, digits and . _ -. Give the table another TARGET, or use ${staticMap}."))
}

/// For a name that a row's values may have gone into.
pub fn check_rendered_name(name: &str) -> Result<()> {
    check_name(name).map_err(|error| {
        Error::quoting(format_args!("`{}`", name.escape_debug()), |name| format!("{name} {BAD_NAME}"))
            .hint(error.next_step().unwrap_or_default())
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TopicId(usize);

pub struct Topic {
    pub name: String,
    pub partitions: usize,
    /// `max.message.bytes`, if this user may read it.
    pub limit: Option<usize>,
    /// `None` if this user may not read its settings.
    pub is_compacted: Option<bool>,
    /// Bytes sent since the link's drain with this number.
    queued: (u64, usize),
    /// The drain after which its partitions were last counted for the link's pace.
    paced_since: Option<u64>,
}

impl Topic {
    pub fn assumed_limit(&self) -> usize {
        self.limit.unwrap_or(USUAL_LIMIT)
    }
}

/// The link, with the topics that it has met.
pub struct Cluster {
    pub link: Link,
    /// It reads committed offsets, and the link uncommitted ones.
    pub admin: AdminClient<Events>,
    topics: Vec<Topic>,
    by_name: HashMap<String, TopicId>,
    batch_bytes: usize,
}

impl Cluster {
    pub fn new(link: Link, file: &ProducerFile) -> Result<Self> {
        let mut config = link.config.clone();
        let admin = config
            .remove("enable.idempotence")
            .set("isolation.level", "read_committed")
            .create_with_context(Events::default());
        let admin = admin.map_err(|cause| Error::service(format!("cannot make a Kafka client: {cause}")))?;
        Ok(Self {
            link,
            admin,
            topics: Vec::new(),
            by_name: HashMap::default(),
            batch_bytes: file.batch_bytes,
        })
    }

    pub fn get(&self, id: TopicId) -> &Topic {
        &self.topics[id.0]
    }

    pub fn has_sent_to(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Asking for a topic creates it, where the brokers allow that.
    pub fn find(&mut self, name: &str) -> Result<TopicId> {
        if let Some(id) = self.by_name.get(name) {
            return Ok(*id);
        }
        let partitions = self.partitions(name)?;
        self.await_open_transactions(name, partitions)?;
        let [limit, policy] = self.settings(name, ["max.message.bytes", "cleanup.policy"])?;
        let limit = limit.and_then(|limit| limit.parse().ok());
        let is_compacted = policy.map(|policy| policy.contains("compact"));
        let id = TopicId(self.topics.len());
        self.topics.push(Topic {
            name: name.to_owned(),
            partitions,
            limit,
            is_compacted,
            queued: (0, 0),
            paced_since: None,
        });
        self.by_name.insert(name.to_owned(), id);
        Ok(id)
    }

    pub fn send(&mut self, id: TopicId, message: Message<'_>) -> Result<()> {
        let (topic, bytes) = (&mut self.topics[id.0], message.bytes());
        // The limit applies to whole batches, and librdkafka has one batch size for all topics.
        if topic.assumed_limit() < self.batch_bytes + FRAMING_BYTES {
            if topic.queued.0 == self.link.drains && topic.queued.1 + bytes > topic.assumed_limit() {
                self.link.drain()?;
            }
            let queued = if topic.queued.0 == self.link.drains { topic.queued.1 } else { 0 };
            topic.queued = (self.link.drains, queued + bytes);
        }
        if topic.paced_since.replace(self.link.drains) != Some(self.link.drains) {
            self.link.pace.partitions += topic.partitions;
        }
        self.link.send(&topic.name, message)
    }

    pub fn partitions(&self, name: &str) -> Result<usize> {
        let began = std::time::Instant::now();
        self.link.wait(&format!("the topic {name}"), Some(2 * REQUEST_TIMEOUT), || {
            let Ok(metadata) = self.link.client().fetch_metadata(Some(name), 4 * POLL_INTERVAL) else {
                return Ok(None);
            };
            let Some(topic) = metadata.topics().first() else { return Ok(None) };
            let refusal =
                |cause: &str| Error::service(format!("Kafka at {} {cause} {name}", self.link.servers));
            match topic.error().map(Code::from) {
                None if !topic.partitions().is_empty() => {
                    let has_one_replica =
                        topic.partitions().iter().any(|partition| partition.replicas().len() == 1);
                    if has_one_replica
                        && metadata.brokers().len() > 1
                        && self.link.transaction_timeout().is_some()
                    {
                        warn_of_one_replica(name);
                    }
                    Ok(Some(topic.partitions().len()))
                }
                Some(Code::TopicAuthorizationFailed) => {
                    Err(refusal("denies this user the topic")
                        .hint("Grant it Write and Describe on the topic."))
                }
                Some(Code::InvalidTopic) => Err(refusal("cannot have a topic named")
                    .hint("Another topic's name may differ from it only in . and _. Choose another name.")),
                Some(Code::UnknownTopicOrPartition) if began.elapsed() > REQUEST_TIMEOUT => {
                    Err(refusal("has not got, and does not create, the topic")
                        .hint("Create it, and start again."))
                }
                _ => Ok(None),
            }
        })
    }

    /// Each is `None` if this user may not read the topic's settings.
    pub fn settings<const N: usize>(&self, topic: &str, names: [&str; N]) -> Result<[Option<String>; N]> {
        let options = AdminOptions::new().request_timeout(Some(4 * POLL_INTERVAL));
        let mut blanks = 0;
        self.link.wait(&format!("the settings of the topic {topic}"), Some(REQUEST_TIMEOUT), || {
            let answer = block_on(self.admin.describe_configs(&[ResourceSpecifier::Topic(topic)], &options));
            let resources = match answer {
                Ok(resources) => resources,
                Err(KafkaError::AdminOp(Code::UnsupportedFeature)) => {
                    return Err(Error::service(format!("Kafka at {} is older than 0.11", self.link.servers))
                        .hint("It has neither transactions nor headers. Deliver to a newer cluster."));
                }
                Err(_) => return Ok(None),
            };
            let values =
                names.map(|name| resources.iter().flatten().find_map(|all| all.get(name)?.value.clone()));
            let is_blank = values.iter().all(Option::is_none);
            // A broker that has not yet heard of a new topic gives the same blank answer as one that denies it.
            blanks += 1;
            if is_blank {
                std::thread::sleep(POLL_INTERVAL / 10);
            }
            Ok((!is_blank || blanks > 3).then_some(values))
        })
    }

    /// Gives the cluster's refusal, if any. A user who may not create the topic is not told whether it exists.
    pub fn create_compacted(&self, name: &str, replicas: Option<i32>) -> Result<Option<String>> {
        // The broker's own default is one replica, and before Kafka 2.4 it cannot be asked for.
        let replicas =
            replicas.map_or_else(|| self.brokers().map(|brokers| brokers.min(USUAL_REPLICAS)), Ok)?;
        let topic = NewTopic::new(name, 1, TopicReplication::Fixed(replicas));
        let topic = topic.set("cleanup.policy", "compact").set("segment.bytes", "67108864");
        let options = AdminOptions::new()
            .request_timeout(Some(10 * POLL_INTERVAL))
            .operation_timeout(Some(8 * POLL_INTERVAL));
        self.link.wait(&format!("the creation of the topic {name}"), Some(REQUEST_TIMEOUT), || {
            let code = match block_on(self.admin.create_topics([&topic], &options)).map(|mut all| all.pop()) {
                Ok(Some(Ok(_) | Err((_, Code::TopicAlreadyExists)))) => return Ok(Some(None)),
                Ok(Some(Err((_, code)))) | Err(KafkaError::AdminOp(code)) => code,
                Ok(None) => return Ok(None),
                Err(error) => return Ok(Some(Some(error.to_string()))),
            };
            let is_transient = matches!(
                code,
                Code::RequestTimedOut
                    | Code::NotController
                    | Code::OperationTimedOut
                    | Code::BrokerTransportFailure
            );
            Ok((!is_transient).then(|| Some(format!("{code}, for {replicas} replicas"))))
        })
    }

    /// How many are alive.
    fn brokers(&self) -> Result<i32> {
        self.link.wait("the list of brokers", Some(REQUEST_TIMEOUT), || {
            // Any topic would do, and with none the answer would describe all of them.
            let metadata =
                self.link.client().fetch_metadata(Some("__transaction_state"), 4 * POLL_INTERVAL).ok();
            Ok(metadata.map(|metadata| metadata.brokers().len() as i32).filter(|count| *count > 0))
        })
    }
}

fn warn_of_one_replica(topic: &str) {
    tracing::warn!(
        "the topic {topic} has one replica, so delivery halts while its broker is away, and Kafka 4.3 and 4.4 can then \
         lose a transaction's marker; give it more with kafka-reassign-partitions.sh"
    );
}

//! The producer: sending, waiting for acknowledgements, transactions, and what each failure means.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, Headers, Message as _, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig};
use rdkafka::{ClientConfig, ClientContext};
use trail::{Error, Kind, Result};

use super::pace::Pace;
use super::producer_file::ProducerFile;
use crate::{Host, Occasion};

/// How long one blocking call lasts, between checks of the clock and of a stop request.
pub const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A wait this long is shown to operators, and ends if they have asked for a stop.
const REPORT_WAIT_AFTER: Duration = Duration::from_secs(3);
/// After this long without an answer to a request, the handler starts afresh.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_WAIT_FOR_MARKERS: Duration = Duration::from_millis(10);
const FLUSH_MS: i32 = 20;
/// What a batch and one record in it add to a key, a value and headers, at most.
pub const FRAMING_BYTES: usize = 100;

/// What librdkafka's threads have reported.
#[derive(Default)]
pub struct Events(Mutex<Reported>);

#[derive(Default)]
struct Reported {
    /// The first message that failed for good, and its topic.
    failure: Option<(Code, String)>,
    trouble: Option<String>,
    /// A single failed handshake may be a broker going down, so refusals are counted.
    refusals: u32,
}

impl Events {
    fn lock(&self) -> MutexGuard<'_, Reported> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // These come only with librdkafka's `debug` setting. Faults arrive through `error`.
        if matches!(level, RDKafkaLogLevel::Debug) {
            tracing::info!("librdkafka {facility}: {message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let (mut reported, code) = (self.lock(), error.rdkafka_error_code());
        let is_refusal = matches!(code, Some(Code::Authentication | Code::SSL));
        if is_refusal || (reported.refusals == 0 && code != Some(Code::AllBrokersDown)) {
            reported.trouble = Some(reason.to_owned());
        }
        reported.refusals += u32::from(is_refusal);
    }
}

impl ProducerContext for Events {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = result {
            let code = error.rdkafka_error_code().unwrap_or(Code::Unknown);
            let failure = &mut self.lock().failure;
            // Messages that were dropped because another failed may be reported before it.
            if failure.as_ref().is_none_or(|first| matches!(first.0, Code::PurgeQueue | Code::PurgeInflight))
            {
                *failure = Some((code, message.topic().to_owned()));
            }
        }
    }
}

#[derive(Default)]
pub struct Message<'a> {
    pub partition: Option<i32>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: Option<OwnedHeaders>,
}

impl Message<'_> {
    /// What counts against a limit, before compression.
    pub fn bytes(&self) -> usize {
        let headers = self.headers.iter().flat_map(Headers::iter);
        let headers = headers.map(|header| header.key.len() + header.value.map_or(0, <[u8]>::len) + 6);
        FRAMING_BYTES
            + [self.key, self.value].into_iter().flatten().map(<[u8]>::len).chain(headers).sum::<usize>()
    }
}

pub fn headers<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> OwnedHeaders {
    pairs
        .into_iter()
        .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }))
}

pub struct Link {
    producer: BaseProducer<Events>,
    /// For the other clients that go to the same cluster.
    pub config: ClientConfig,
    pub servers: String,
    host: Host,
    /// `None` without transactions.
    transactions: Option<Transactions>,
    /// Counts the times that nothing was left in flight.
    pub drains: u64,
    pub pace: Pace,
    /// The coordinator answers a commit before it has written the markers, and refuses the next transaction
    /// until it has. After such a refusal librdkafka rests for 20 ms, so a shorter wait before it pays.
    markers_due: Instant,
}

pub struct Transactions {
    pub id: String,
    pub timeout: Duration,
    /// What to do if the cluster refuses transactions.
    pub advice: String,
    pub began: Option<Instant>,
}

impl Link {
    pub fn open(file: &ProducerFile, transactions: Option<Transactions>, host: &Host) -> Result<Self> {
        let mut config = file.config.clone();
        file.security.complete(&mut config)?;
        config.set_log_level(RDKafkaLogLevel::Debug);
        let mut own = config.clone();
        // The handler checks sizes itself, and a dead letter may be larger than other messages.
        own.set("message.max.bytes", "1000000000").set("delivery.report.only.error", "true");
        // The progress topic's true end, whatever transactions are open.
        own.set("isolation.level", "read_uncommitted");
        match &transactions {
            Some(Transactions { id, timeout, .. }) => {
                own.set("transactional.id", id).set("transaction.timeout.ms", timeout.as_millis().to_string())
            }
            None => own.set("message.timeout.ms", "0"),
        };
        let producer = own.create_with_context(Events::default()).map_err(|cause| {
            let cause =
                if let KafkaError::ClientConfig(_, cause, ..) = cause { cause } else { cause.to_string() };
            Error::usage(format!("{}: {cause}", file.path.display())).hint("Mend the producer file.")
        })?;
        let link = Self {
            producer,
            config,
            servers: file.servers.clone(),
            host: host.clone(),
            transactions,
            drains: 0,
            pace: Pace::new(file.batch_bytes),
            markers_due: Instant::now(),
        };
        link.wait("an answer", Some(REPORT_WAIT_AFTER), || {
            let is_up = link.client().fetch_cluster_id(POLL_INTERVAL).is_some();
            link.serve();
            let reported = link.producer.context().lock();
            match &reported.trouble {
                Some(cause) if !is_up && reported.refusals > 1 => Err(Error::service(format!(
                    "Kafka at {} and this client refuse each other: {cause}",
                    link.servers
                ))
                .hint(format!(
                    "Check security.protocol, the credentials and the stores in {}.",
                    file.path.display()
                ))),
                _ => Ok(is_up.then_some(())),
            }
        })?;
        *link.producer.context().lock() = Reported::default();
        Ok(link)
    }

    /// Fences older instances, and settles what they left open.
    pub fn begin_transactions(&self) -> Result<()> {
        let what = "a transaction coordinator (a cluster of under three brokers has one only with a lower \
                    transaction.state.log.replication.factor; delivery=at-least-once needs none)";
        self.repeat(what, || self.producer.init_transactions(POLL_INTERVAL))
    }

    pub fn client(&self) -> &rdkafka::client::Client<Events> {
        self.producer.client()
    }

    pub fn send(&mut self, topic: &str, message: Message<'_>) -> Result<()> {
        if let Some(transactions) = self.transactions.as_mut().filter(|all| all.began.is_none()) {
            std::thread::sleep(self.markers_due.saturating_duration_since(Instant::now()));
            transactions.began = Some(Instant::now());
            self.producer.begin_transaction().map_err(|error| self.failed(&error))?;
        }
        let bytes = message.key.map_or(0, <[u8]>::len) + message.value.map_or(0, <[u8]>::len);
        self.enqueue(topic, message)?;
        if self.pace.count(bytes) {
            let mut pace = std::mem::take(&mut self.pace);
            let waited = self.wait("acknowledgements", None, || {
                let in_flight = usize::try_from(self.producer.in_flight_count()).unwrap_or(0);
                if pace.is_ahead(in_flight) { self.check().map(|()| None) } else { Ok(Some(())) }
            });
            self.pace = pace;
            waited?;
        }
        Ok(())
    }

    fn enqueue(&self, topic: &str, message: Message<'_>) -> Result<()> {
        let Message { partition, key, value: payload, headers } = message;
        let record =
            BaseRecord { topic, partition, key, payload, headers, timestamp: None, delivery_opaque: () };
        let Err((_, record)) = self.producer.send(record) else { return Ok(()) };
        let mut unsent = Some(record);
        self.wait("room in the producer's queue", None, || {
            self.check()?;
            let was_empty = self.producer.in_flight_count() == 0;
            match unsent.take().and_then(|record| self.producer.send(record).err()) {
                Some((KafkaError::MessageProduction(Code::QueueFull), _)) if was_empty => {
                    Err(Error::usage("a message is larger than the producer's whole queue")
                        .hint("Raise buffer.memory."))
                }
                Some((KafkaError::MessageProduction(Code::QueueFull), record)) => {
                    unsent = Some(record);
                    self.flush();
                    Ok(None)
                }
                Some((error, _)) => Err(self.failed(&error)),
                None => Ok(Some(())),
            }
        })
    }

    /// Returns when the brokers have acknowledged all that was sent.
    pub fn drain(&mut self) -> Result<()> {
        self.wait("acknowledgements", None, || {
            self.flush();
            // A failed message counts as in flight until its report is served, so this order misses none.
            let is_empty = self.producer.in_flight_count() == 0;
            self.check().map(|()| is_empty.then_some(()))
        })?;
        self.drains += 1;
        self.pace.reset();
        Ok(())
    }

    /// Sends what `linger.ms` holds back, and waits briefly. Failures are handled afterwards.
    #[expect(unsafe_code, reason = "`Producer::flush` ends no linger, and waits in steps of 100 ms")]
    fn flush(&self) {
        // SAFETY: the handle lives as long as the producer, and any thread may flush it.
        let _timed_out = unsafe { rdkafka::bindings::rd_kafka_flush(self.client().native_ptr(), FLUSH_MS) };
    }

    pub fn commit(&mut self, occasion: Occasion) -> Result<()> {
        self.drain()?;
        if self.transaction_age().is_some() {
            let asked = Instant::now();
            self.repeat("the commit", || self.producer.commit_transaction(POLL_INTERVAL))?;
            // With a backlog, the time is better spent on filling the queue.
            if occasion == Occasion::Idle {
                self.markers_due = Instant::now() + (2 * asked.elapsed()).min(LONGEST_WAIT_FOR_MARKERS);
            }
            self.transactions.iter_mut().for_each(|transactions| transactions.began = None);
        }
        self.producer.context().lock().trouble = None;
        Ok(())
    }

    pub fn transaction_timeout(&self) -> Option<Duration> {
        self.transactions.as_ref().map(|all| all.timeout)
    }

    /// Of the open transaction, and the age at which the broker aborts it.
    fn transaction_age(&self) -> Option<(Duration, Duration)> {
        self.transactions.as_ref().and_then(|all| Some((all.began?.elapsed(), all.timeout)))
    }

    pub fn was_too_large(&self) -> bool {
        matches!(
            self.producer.context().lock().failure,
            Some((Code::MessageSizeTooLarge | Code::MessageBatchTooLarge, _))
        )
    }

    /// Whether a broker has refused a message for what it holds, so that others may well pass.
    pub fn has_refused_message(&self) -> bool {
        self.was_too_large()
            || matches!(self.producer.context().lock().failure, Some((Code::InvalidRecord, _)))
    }

    /// Asks `probe` until it gives a value, visibly if that takes long.
    pub fn wait<T>(
        &self,
        what: &str,
        limit: Option<Duration>,
        mut probe: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let (began, mut is_shown) = (Instant::now(), false);
        loop {
            if let Some(value) = probe()? {
                if is_shown {
                    tracing::info!("Kafka at {} answers again", self.servers);
                    self.host.working();
                }
                return Ok(value);
            }
            let waited = began.elapsed();
            if waited >= REPORT_WAIT_AFTER {
                self.serve();
                let trouble = self.producer.context().lock().trouble.clone();
                let trouble = trouble.map(|trouble| format!(": {trouble}")).unwrap_or_default();
                let reason = format!("waiting for {what} from Kafka at {}{trouble}", self.servers);
                if self.host.should_stop()
                    || self.has_timed_out()
                    || limit.is_some_and(|limit| waited >= limit)
                {
                    return Err(Error::unreachable(reason));
                }
                if !std::mem::replace(&mut is_shown, true) {
                    tracing::warn!("{reason}");
                }
                self.host.waiting(reason);
            }
            std::thread::sleep((waited / 16).clamp(Duration::from_micros(100), Duration::from_millis(50)));
        }
    }

    /// A call that timed out may yet succeed, so it is repeated, and nothing is sent again.
    fn repeat(&self, what: &str, call: impl Fn() -> KafkaResult<()>) -> Result<()> {
        self.wait(what, Some(REQUEST_TIMEOUT), || match call() {
            Ok(()) => Ok(Some(())),
            Err(KafkaError::Transaction(error)) if error.is_retriable() => Ok(None),
            Err(KafkaError::Flush(_)) => Ok(None),
            Err(error) => Err(self.failed(&error)),
        })
    }

    fn has_timed_out(&self) -> bool {
        self.transaction_age().is_some_and(|(age, timeout)| age >= timeout)
    }

    /// Takes in the events that are waiting.
    pub fn serve(&self) {
        loop {
            let before = self.producer.in_flight_count();
            self.producer.poll(Duration::ZERO);
            if self.producer.in_flight_count() >= before {
                return;
            }
        }
    }

    fn check(&self) -> Result<()> {
        self.serve();
        let failure = self.producer.context().lock().failure.clone();
        failure.map_or(Ok(()), |(code, _)| Err(self.failed(&KafkaError::MessageProduction(code))))
    }

    #[cold]
    fn failed(&self, error: &KafkaError) -> Error {
        self.serve();
        let failure = self.producer.context().lock().failure.clone();
        let (code, mut cause) = match (&failure, error) {
            (Some((code, topic)), _) => (*code, format!("a message for the topic {topic} failed: {code}")),
            (None, KafkaError::Transaction(error)) => (error.code(), error.string()),
            (None, error) => (error.rdkafka_error_code().unwrap_or(Code::Unknown), error.to_string()),
        };
        // Only its answer to an abort shows whether the coordinator has given this producer's place to another.
        self.abort();
        let fatal = self.client().fatal_error();
        let fatal_code = fatal.as_ref().map(|(code, _)| *code);
        cause.extend(fatal.filter(|_| failure.is_some()).map(|(_, reason)| format!("; {reason}")));
        let error = |kind| Error::new(kind, format!("Kafka at {}: {cause}", self.servers));
        let refusal = [Some(code), fatal_code].into_iter().flatten().find_map(|code| self.advice(code));
        match (refusal, &self.transactions) {
            (Some(advice), _) => error(Kind::Service).hint(advice),
            // The broker also fences the producer of a transaction that it has timed out.
            (None, Some(Transactions { id, .. })) if is_fenced(fatal_code) && !self.has_timed_out() => {
                Error::service(format!("this replicat is fenced: another instance has taken over {id} at {}", self.servers))
                    .hint("Run a group in one place only. For two groups that share a name and topics, give one its own transactional.id.")
            }
            _ => error(Kind::Unreachable),
        }
    }

    /// The next step, for a failure that would only happen again.
    fn advice(&self, code: Code) -> Option<String> {
        let without_transactions = self.transactions.as_ref().map(|all| all.advice.clone());
        let advice = match code {
            Code::TransactionalIdAuthorizationFailed
            | Code::UnsupportedFeature
            | Code::UnsupportedVersion => {
                return without_transactions.or(Some("Brokers must be of Kafka 0.11 or later.".to_owned()));
            }
            Code::ClusterAuthorizationFailed => {
                "Grant this user Write on its topics, and IdempotentWrite on the cluster."
            }
            Code::TopicAuthorizationFailed => "Grant this user Write and Describe on the topic.",
            Code::InvalidTransactionTimeout => {
                "Lower transaction.timeout.ms to the broker's transaction.max.timeout.ms."
            }
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => {
                "Raise the topic's max.message.bytes, or lower max.request.size and batch.size to it."
            }
            Code::InvalidRecord => {
                "A compacted topic takes no message without a key: set keyMappingTemplate, or IGNORETRUNCATES for a truncate."
            }
            Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::InvalidTopic => {
                "Create the topic again."
            }
            Code::UnsupportedCompressionType | Code::UnsupportedForMessageFormat => {
                "Choose another compression.type."
            }
            Code::InvalidTimestamp => "Set this host's clock.",
            Code::PolicyViolation | Code::InvalidRequest => "Ask the cluster's operators what it forbids.",
            _ => return None,
        };
        Some(advice.to_owned())
    }

    /// Frees `read_committed` consumers at once. If it fails, the next start or the broker's timeout does that.
    fn abort(&self) {
        if self.transaction_age().is_none() {
            return;
        }
        self.producer.purge(PurgeConfig::default().queue());
        if self
            .producer
            .flush(POLL_INTERVAL)
            .and_then(|()| self.producer.abort_transaction(2 * POLL_INTERVAL))
            .is_err()
        {
            self.serve();
        }
    }
}

fn is_fenced(code: Option<Code>) -> bool {
    matches!(code, Some(Code::Fenced | Code::ProducerFenced | Code::InvalidProducerEpoch))
}

impl Drop for Link {
    fn drop(&mut self) {
        self.abort();
    }
}

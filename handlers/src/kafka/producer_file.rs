//! Translates a Java producer's property file for librdkafka.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use params::Properties;
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;

use super::converters;
use super::registry::{Registries, RegistrySettings};
use super::security::Security;
use super::translation::Translation;
use crate::format::Converters;

/// Also the default: with less, librdkafka's thread spins while a batch is due and the last is not acknowledged.
/// A commit and a full queue do not wait for it.
const LONGEST_LINGER_MS: u64 = 50;

/// Java's name, and librdkafka's.
const RENAMED: [(&str, &str); 5] = [
    ("send.buffer.bytes", "socket.send.buffer.bytes"),
    ("receive.buffer.bytes", "socket.receive.buffer.bytes"),
    ("compression.gzip.level", "compression.level"),
    ("compression.lz4.level", "compression.level"),
    ("compression.zstd.level", "compression.level"),
];

const WAITED_OUT: &str = "an outage is waited out, however long it lasts";
const JAVA_ONLY: &str = "it tunes only the Java client";
const NO_EFFECT: [(&[&str], &str); 4] = [
    (
        &[
            "retries",
            "message.send.max.retries",
            "max.block.ms",
            "delivery.timeout.ms",
            "message.timeout.ms",
            "block.on.buffer.full",
            "metadata.fetch.timeout.ms",
            "timeout.ms",
        ],
        WAITED_OUT,
    ),
    (
        &[
            "metric.reporters",
            "metrics.num.samples",
            "metrics.recording.level",
            "metrics.sample.window.ms",
            "auto.include.jmx.reporter",
            "metadata.max.idle.ms",
            "partitioner.adaptive.partitioning.enable",
            "partitioner.availability.timeout.ms",
            "socket.connection.setup.timeout.max.ms",
            "ssl.keymanager.algorithm",
            "ssl.trustmanager.algorithm",
            "ssl.secure.random.implementation",
            "ssl.provider",
            "enable.metrics.push",
            "metadata.recovery.rebootstrap.trigger.ms",
            "sasl.kerberos.ticket.renew.jitter",
            "sasl.kerberos.ticket.renew.window.factor",
            "sasl.login.connect.timeout.ms",
            "sasl.login.read.timeout.ms",
            "sasl.login.refresh.buffer.seconds",
            "sasl.login.refresh.min.period.seconds",
            "sasl.login.refresh.window.factor",
            "sasl.login.refresh.window.jitter",
            "sasl.login.retry.backoff.max.ms",
            "sasl.login.retry.backoff.ms",
        ],
        JAVA_ONLY,
    ),
    (&["delivery.report.only.error", "isolation.level"], "the handler sets it to keep its guarantee"),
    (&["zookeeper.connect", "producer.type", "serializer.class"], "it belongs to Kafka's oldest producer"),
];

pub struct ProducerFile {
    pub path: PathBuf,
    pub servers: String,
    /// Without the keys and certificates.
    pub config: ClientConfig,
    pub security: Security,
    pub registries: Registries,
    pub converters: Converters,
    pub transactional_id: Option<String>,
    pub transaction_timeout: Duration,
    /// Of one message, before compression.
    pub max_request_bytes: usize,
    pub batch_bytes: usize,
    pub is_compressed: bool,
}

impl ProducerFile {
    /// With no word on whether it `is_for_connect`, its keys tell.
    pub fn read(properties: &Properties, is_for_connect: Option<bool>, home: &Path) -> Self {
        let mut file =
            Translation { scope: properties.scope(""), config: ClientConfig::new(), taken: Vec::new() };
        let servers = file.take(&["bootstrap.servers"]).required("bootstrap.servers").unwrap_or_default();
        // Java takes a listener's name in front of an address, and ignores it.
        let addresses: Vec<_> =
            servers.split(',').filter_map(|server| server.trim().rsplit("://").next()).collect();
        let servers = addresses.join(",");
        file.set("bootstrap.servers", "bootstrap.servers", &servers);
        file.config.set("client.id", "redotrail");
        keep_order_and_durability(&mut file);
        let batch_bytes = batching(&mut file);
        let max_request_bytes =
            file.number(&["max.request.size", "message.max.bytes"]).map_or(1 << 20, |set| set.1);
        let timeout = file.number(&["transaction.timeout.ms"]).map_or(60_000, |set| set.1);
        if !(1000..=i32::MAX as u64).contains(&timeout) {
            file.scope.reject("transaction.timeout.ms", "it must be from 1000 to 2147483647");
        }
        let transactional_id = file.text("transactional.id").filter(|id| !id.is_empty()).map(str::to_owned);
        let security = Security::read(&mut file, home);
        let (converters, registries) = if is_for_connect.unwrap_or_else(|| converters::are_named(&file)) {
            converters::read(&mut file, home)
        } else {
            converters::ignore(&mut file);
            let registry = RegistrySettings::read(&mut file, "", home).map(Arc::new);
            (Converters::default(), [registry.clone(), registry])
        };
        refuse_java_classes(&mut file, registries[1].is_some());
        pass_on_the_rest(&mut file);
        let codec = file.config.get("compression.type").or(file.config.get("compression.codec"));
        Self {
            path: properties.file().to_owned(),
            is_compressed: codec.is_some_and(|codec| !codec.eq_ignore_ascii_case("none")),
            config: file.config,
            transaction_timeout: Duration::from_millis(timeout),
            max_request_bytes: max_request_bytes.min(999_000_000) as usize,
            servers,
            security,
            registries,
            converters,
            transactional_id,
            batch_bytes,
        }
    }
}

fn keep_order_and_durability(file: &mut Translation) {
    for key in ["acks", "request.required.acks"] {
        let scope = file.take(&[key]);
        if scope.choice(key, &[("all", false), ("-1", false), ("0", true), ("1", true)]) == Some(true) {
            scope.no_effect(
                key,
                "it is raised to `all`, so that no checkpoint passes a message that could be lost",
            );
        }
    }
    let scope = file.take(&["enable.idempotence"]);
    if scope.flag("enable.idempotence") == Some(false) {
        scope.no_effect("enable.idempotence", "it stays on, so that a retry neither repeats nor reorders");
    }
    if let Some((key, requests)) = file.number(&["max.in.flight.requests.per.connection", "max.in.flight"]) {
        if requests > 5 {
            scope.note(key, "it is lowered to 5, the most that keeps messages in order");
        }
        file.set(key, "max.in.flight", &requests.min(5).to_string());
    }
    file.config.set("acks", "all").set("enable.idempotence", "true").set("partitioner", "murmur2_random");
}

/// Gives the size of a batch.
fn batching(file: &mut Translation) -> usize {
    let linger = file.number(&["linger.ms", "queue.buffering.max.ms"]);
    if let Some((key, _)) = linger.filter(|(_, millis)| *millis > LONGEST_LINGER_MS) {
        file.scope.note(
            key,
            &format!("it is lowered to {LONGEST_LINGER_MS}, since a longer wait would only hold up delivery"),
        );
    }
    let linger = linger.map_or(LONGEST_LINGER_MS, |set| set.1.min(LONGEST_LINGER_MS));
    file.config.set("linger.ms", linger.to_string());
    let memory = file.number(&["buffer.memory"]).map_or(32 << 20, |set| set.1);
    file.set("buffer.memory", "queue.buffering.max.kbytes", &memory.div_ceil(1024).to_string());
    let batch = file.number(&["batch.size"]).map_or(1_000_000, |set| set.1.max(1));
    file.set("batch.size", "batch.size", &batch.to_string());
    batch as usize
}

fn refuse_java_classes(file: &mut Translation, has_registry: bool) {
    let scope =
        file.take(&["key.serializer", "value.serializer", "partitioner.class", "interceptor.classes"]);
    let refuse_unless = |key: &str, known: &[&str], reason: &str| {
        let class = scope.text(key).and_then(|class| class.rsplit('.').next()).unwrap_or_default();
        if !class.is_empty() && !known.contains(&class) {
            scope.refuse(key, reason);
        }
    };
    let serializers =
        ["ByteArraySerializer", "StringSerializer", "KafkaAvroSerializer", "KafkaJsonSchemaSerializer"];
    let reason =
        "no Java class is loaded: the handler's format makes the bytes, and schema.registry.url frames them";
    refuse_unless("key.serializer", &serializers[..2], reason);
    refuse_unless("value.serializer", &serializers[..if has_registry { 4 } else { 2 }], reason);
    let reason = "no Java class is loaded; keys go where Java's default partitioner puts them";
    refuse_unless("partitioner.class", &["DefaultPartitioner"], reason);
    refuse_unless(
        "interceptor.classes",
        &[],
        "no Java class is loaded, and one could have changed the messages",
    );
    let classes = [
        "security.providers",
        "ssl.engine.factory.class",
        "sasl.login.class",
        "sasl.login.callback.handler.class",
        "sasl.client.callback.handler.class",
    ];
    for key in classes {
        if file.text(key).is_some_and(|class| !class.is_empty()) {
            scope.refuse(key, "no Java class is loaded; give the stores and sasl.jaas.config in this file");
        }
    }
    for key in scope.keys().into_iter().filter(|key| key.starts_with("config.providers")) {
        let is_built_in = |item: &str| {
            ["env", "file"].contains(&item.trim())
                || item.starts_with("org.apache.kafka.common.config.provider.")
        };
        match file.text(key).is_none_or(|value| value.split(',').all(is_built_in)) {
            true => scope.no_effect(key, "${env:NAME} and ${file:PATH:KEY} always work"),
            false => scope.refuse(key, "no Java class is loaded; write ${env:NAME} or ${file:PATH:KEY}"),
        }
    }
    const TWO_PHASE: &str = "transaction.two.phase.commit.enable";
    if file.take(&[TWO_PHASE]).flag(TWO_PHASE) == Some(true) {
        scope.refuse(TWO_PHASE, "the handler commits its transactions by itself; remove it");
    }
    if file.take(&["partitioner.ignore.keys"]).flag("partitioner.ignore.keys") == Some(true) {
        file.config.set("partitioner", "random");
    }
}

/// What neither client knows stays unread, and so is refused.
fn pass_on_the_rest(file: &mut Translation) {
    for (keys, reason) in NO_EFFECT {
        let scope = file.take(keys);
        keys.iter().for_each(|key| scope.no_effect(key, reason));
    }
    for (key, name) in RENAMED {
        // Java writes -1 for the default.
        if let Some(value) = file.text(key).filter(|value| *value != "-1") {
            file.set(key, name, value);
        }
    }
    for key in ["compression.type", "reconnect.backoff.ms", "request.timeout.ms", "client.id"] {
        // So that a misspelt key is matched with these.
        file.scope.has(key);
    }
    for key in file.scope.keys() {
        let name = key.to_ascii_lowercase();
        if !file.taken.contains(&name) && is_native(&name) {
            let value = file.scope.text(key).unwrap_or_default();
            file.set(key, &name, value);
        }
    }
}

fn is_native(name: &str) -> bool {
    use rdkafka::types::RDKafkaConfRes::RD_KAFKA_CONF_UNKNOWN;
    // librdkafka takes a topic's settings under this prefix too, which would get round the checks above.
    let is_disguised = name.starts_with("topic.") && !name.starts_with("topic.metadata.");
    let outcome = ClientConfig::new().set(name, "").create_native_config();
    !is_disguised
        && !matches!(outcome, Err(KafkaError::ClientConfig(RD_KAFKA_CONF_UNKNOWN, ..) | KafkaError::Nul(_)))
}

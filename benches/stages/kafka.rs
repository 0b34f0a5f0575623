//! A replicat's delivery to Kafka, beside `kafka-producer-perf-test`.

use std::time::Duration;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use crate::fingerprint::Fingerprint;
use crate::home::{Home, Server};
use crate::java::{JVM_OPTIONS, class_path};
use crate::measure::{self, Sample, in_turn};
use crate::results::{Comparison, Target};
use crate::{Bench, Result, avro};

pub const PATIENCE: Duration = Duration::from_secs(60);
/// The fastest that were found for the peer. With Java's default batches of 16 KiB it is much slower.
const PEER_PROPERTIES: [&str; 3] = ["batch.size=1000000", "linger.ms=5", "compression.type=none"];

pub struct Kafka<'a> {
    home: &'a Home,
    admin: AdminClient<DefaultClientContext>,
    server: Server,
}

impl<'a> Kafka<'a> {
    pub fn start(home: &'a Home) -> Result<Self> {
        let server = Server::start("kafka")?;
        let servers = server.get("KAFKA_BOOTSTRAP");
        home.write("dirprm/producer.properties", format!("bootstrap.servers={servers}\n"))?;
        Ok(Self { home, admin: ClientConfig::new().set("bootstrap.servers", servers).create()?, server })
    }

    pub fn address(&self) -> &str {
        self.server.get("KAFKA_BOOTSTRAP")
    }

    pub fn config(&self, settings: &[(&str, &str)]) -> ClientConfig {
        let settings = settings.iter().copied().chain([("bootstrap.servers", self.address())]);
        settings.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }

    pub fn create_topic(&self, topic: &str) -> Result {
        let topic = NewTopic::new(topic, 1, TopicReplication::Fixed(1));
        let outcomes = block_on(self.admin.create_topics([&topic], &AdminOptions::new()))?;
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop).map_err(|(_, code)| code.into()))
    }

    pub fn delete_topic(&self, topic: &str) -> Result {
        let outcomes = block_on(self.admin.delete_topics(&[topic], &AdminOptions::new()))?;
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop).map_err(|(_, code)| code.into()))
    }

    /// Adds a replicat that sends `avro_op` messages, exactly once, to a new topic of the group's name.
    pub fn add_replicat(&self, group: &str, folder: &str) -> Result {
        self.create_topic(group)?;
        let topic = format!("topicMappingTemplate={group}");
        let properties = [
            "type=kafka",
            "kafkaProducerConfigFile=producer.properties",
            "format=avro_op",
            "mode=op",
            &topic,
        ];
        self.home.add_replicat(group, folder, &properties)
    }

    /// It reads committed messages only, from the topic's start.
    pub fn consumer(&self, topic: &str, settings: &[(&str, &str)]) -> Result<BaseConsumer> {
        let usual =
            [("group.id", "bench"), ("enable.auto.commit", "false"), ("isolation.level", "read_committed")];
        let (consumer, mut partitions) =
            (self.config(&[&usual, settings].concat()).create::<BaseConsumer>()?, TopicPartitionList::new());
        partitions.add_partition_offset(topic, 0, Offset::Beginning)?;
        consumer.assign(&partitions)?;
        Ok(consumer)
    }

    pub fn each_message(&self, topic: &str, mut take: impl FnMut(&BorrowedMessage<'_>) -> Result) -> Result {
        let consumer =
            self.consumer(topic, &[("enable.partition.eof", "true"), ("fetch.queue.backoff.ms", "10")])?;
        loop {
            match consumer.poll(PATIENCE).ok_or("the broker does not answer")? {
                Err(KafkaError::PartitionEOF(_)) => return Ok(()),
                message => take(&message?)?,
            }
        }
    }

    /// Decodes a group's messages by the schema that it has stored.
    pub fn fingerprint(&self, group: &str) -> Result<Fingerprint> {
        let schema =
            Schema::parse_str(&self.home.read(&format!("dirdef/{}.ITEMS.avsc", group.to_uppercase()))?)?;
        let (reader, mut found) = (GenericDatumReader::builder(&schema).build()?, Fingerprint::default());
        self.each_message(group, |message| {
            Ok(reader
                .read_value(&mut message.payload().unwrap_or_default())
                .map(|record| found.add_avro(record))?)
        })?;
        Ok(found)
    }

    pub fn expect_messages(&self, topic: &str, expected: usize) -> Result {
        let mut found = 0;
        self.each_message(topic, |_| {
            found += 1;
            Ok(())
        })?;
        if found == expected {
            Ok(())
        } else {
            Err(format!("{topic} has {found} messages, not {expected}").into())
        }
    }

    /// Sends `rows` records after as many for its warm-up, and gives the rate that it reports for the later ones.
    fn perf_test(&self, topic: &str, rows: usize) -> Result<Sample> {
        self.create_topic(topic)?;
        let mut java = self.home.tool("java");
        java.args(JVM_OPTIONS).args([
            "-cp",
            &class_path("kafka"),
            "org.apache.kafka.tools.ProducerPerformance",
        ]);
        java.args(["--bootstrap-server", self.address(), "--topic", topic, "--throughput", "-1"]);
        java.args(["--num-records", &(2 * rows).to_string(), "--warmup-records", &rows.to_string()]);
        java.args([
            "--payload-file",
            "payloads.txt",
            "--transactional-id",
            topic,
            "--transaction-duration-ms",
            "1000",
        ]);
        java.arg("--command-property").args(PEER_PROPERTIES);
        self.home.settle()?;
        let (sample, printed) = (measure::program(self.home, &java)?, self.home.read("stdout")?);
        let summary = printed.lines().find_map(|line| line.split_once(" steady state records sent, "));
        let rate = summary.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
        Ok(Sample { value: rate.ok_or_else(|| format!("no rate in: {printed}"))?, ..sample })
    }
}

pub fn deliver(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, rows) = (&bench.home, bench.inputs.rows);
    write_payloads(bench)?;
    let kafka = Kafka::start(home)?;
    // The broker's warm-up.
    kafka.perf_test("warm", rows)?;
    let ours = |run| {
        let group = format!("kafka{run}");
        kafka.add_replicat(&group, "dirdat")?;
        home.settle()?;
        let sample = measure::replicat(home, &group)?;
        match run {
            0 => kafka.fingerprint(&group)?.expect(bench.inputs.values)?,
            _ => kafka.expect_messages(&group, rows)?,
        }
        Ok(sample.rate_of(rows))
    };
    let samples = in_turn(bench.runs, ours, |run| kafka.perf_test(&format!("peer{run}"), rows))?;
    kafka.expect_messages("peer0", 2 * rows)?;
    let names = ["replicat to Kafka, avro_op, exactly once", "kafka-producer-perf-test, with transactions"];
    Ok(vec![Comparison::new("records/s", Target::AtLeast(1.2), names, samples)])
}

/// Lines of the same sizes as our messages. The tool takes only text.
fn write_payloads(bench: &Bench) -> Result {
    let printable = |byte: u8| if byte.is_ascii_graphic() { byte } else { b' ' };
    let lines =
        avro::datums(bench)?.into_iter().flat_map(|datum| datum.into_iter().map(printable).chain([b'\n']));
    bench.home.write("payloads.txt", lines.collect::<Vec<_>>())
}

//! From PostgreSQL's log to Kafka, exactly once, beside Debezium on Kafka Connect. Both read copies of one slot.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::BaseConsumer;
use rdkafka::message::BorrowedMessage;
use serde_json::Value as Json;
use testkit::Running;
use trail::model::UtcTime;

use crate::connect::Worker;
use crate::home::{Home, output_of};
use crate::kafka::Kafka;
use crate::measure::{self, Sample, Usage, in_turn, quantile};
use crate::postgres::Postgres;
use crate::publisher::{PUBLICATION, Publisher, write_statements_and_rows};
use crate::results::{Comparison, Side, Target};
use crate::{Bench, Result};

const COLUMNS: &str = "id bigint, account_id bigint, quantity bigint, amount numeric(12, 2), status varchar(40), \
    buyer varchar(40), title varchar(50), description varchar(160), created timestamp(0), changed timestamp";
const PATIENCE: Duration = Duration::from_secs(400);
/// Transactions of one row each second, and how many there are. The first half is a warm-up.
const LIVE_RATE: usize = 500;
const LIVE_TRANSACTIONS: usize = 5000;

pub fn race(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, rows, runs) = (&bench.home, bench.inputs.rows, bench.few_runs());
    write_statements_and_rows(bench)?;
    let (source, kafka) = (Publisher::fill(&Postgres::start(home)?, COLUMNS)?, Kafka::start(home)?);
    let race = Race { home, worker: Worker::start(home, &kafka)?, source, kafka };
    // The warm-up of the worker and the broker, and the check.
    race.theirs("theirs")?;
    race.ours("ours")?;
    let [ours, theirs] = ["ours", "theirs"].map(|name| race.digest(name));
    let (ours, theirs) = (ours?, theirs?);
    if ours != theirs || ours.messages < rows {
        return Err(format!("of {rows} changes we have sent {ours:?}, and Debezium {theirs:?}").into());
    }
    let counted = |name: &str, sample: Sample| {
        race.kafka.expect_messages(&topic(name, "items"), ours.messages)?;
        race.kafka.delete_topic(&topic(name, "items")).map(|()| sample.rate_of(rows))
    };
    let rates = in_turn(
        runs,
        |run| counted(&format!("ours{run}"), race.ours(&format!("ours{run}"))?),
        |run| counted(&format!("theirs{run}"), race.theirs(&format!("theirs{run}"))?),
    )?;
    let ceiling =
        (0..runs).map(|run| Ok(race.receive(&format!("bare{run}"))?.rate_of(rows))).collect::<Result<_>>()?;
    let delays = in_turn(
        runs,
        |run| race.our_delay(&format!("oursl{run}")),
        |run| race.their_delay(&format!("theirsl{run}")),
    )?;

    let peaks =
        |samples: &[Sample]| samples.iter().filter_map(|sample| sample.peak_mib).map(Sample::of).collect();
    let memory = (peaks(&rates.0), peaks(&rates.1));
    let names = ["PostgreSQL to Kafka, debezium layout, exactly once", "Debezium on Kafka Connect"];
    let mut rate = Comparison::new("changes/s", Target::AtLeast(5.0), names, rates);
    rate.sides.push(Side::new("pg_recvlogical alone, the server's ceiling", ceiling));
    let delay = format!("PostgreSQL's commit to consumer, p99 at {LIVE_RATE} transactions/s");
    Ok(vec![
        rate,
        Comparison::new(
            "MiB",
            Target::AtMost(0.2),
            ["memory of that extract and replicat", "the Connect worker's"],
            memory,
        ),
        Comparison::new("ms", Target::None, [&delay, "the same with Debezium"], delays),
    ])
}

fn topic(prefix: &str, table: &str) -> String {
    format!("{prefix}.public.{table}")
}

/// A run's slot, groups or connector, and topics all have its name.
struct Race<'a> {
    home: &'a Home,
    worker: Worker,
    source: Publisher<'a>,
    kafka: Kafka<'a>,
}

#[derive(Debug, PartialEq)]
struct Digest {
    messages: usize,
    hash: u64,
}

impl Race<'_> {
    /// Gives a consumer of the marks. One that has arrived shows that all before it is committed.
    fn prepare(&self, name: &str) -> Result<BaseConsumer> {
        self.kafka.create_topic(&topic(name, "items"))?;
        self.kafka.create_topic(&topic(name, "marks"))?;
        self.home.settle()?;
        self.kafka.consumer(&topic(name, "marks"), &[])
    }

    fn start_groups(&self, name: &str) -> Result<[Running; 2]> {
        let (home, url) = (self.home, self.source.database.url());
        home.write(
            &format!("dirprm/e{name}.prm"),
            format!(
                "EXTRACT e{name}\nSOURCEDB {url}\nPGOUTPUT SLOT {name}, PUBLICATION {PUBLICATION}\nEXTTRAIL {name}/or\nTABLE public.*;\n"
            ),
        )?;
        let properties = [
            "type=kafka",
            "kafkaProducerConfigFile=producer.properties",
            "format=debezium",
            "format.schemasEnable=false",
            &format!("format.topicPrefix={name}"),
        ];
        home.empty(name)?;
        home.add_mapping_replicat(name, name, &properties, "public.*, TARGET public.*")?;
        let lines = [format!("extract paramfile dirprm/e{name}.prm"), format!("replicat run {name}")];
        Ok(lines.map(|line| Running::start(home.command(&line))))
    }

    /// From the programs' start.
    fn ours(&self, name: &str) -> Result<Sample> {
        self.source.copy_slot(name)?;
        let (marks, began) = (self.prepare(name)?, Instant::now());
        let groups = self.start_groups(name)?;
        next(&marks).and_then(|_| next(&marks))?;
        let sample = end_groups(groups, Sample::of(began.elapsed().as_secs_f64()))?;
        self.home.empty(name).map(|()| sample)
    }

    /// From the sending of its first message, so the connector's start does not count.
    fn theirs(&self, name: &str) -> Result<Sample> {
        self.source.copy_slot(name)?;
        let (marks, before) = (self.prepare(name)?, self.worker.usage()?);
        self.worker.add_connector(name, &self.source.database)?;
        let began = next(&marks)?.timestamp().to_millis().ok_or("a message has no time")?;
        next(&marks)?;
        let (seconds, after) = ((UtcTime::now().0 - began * 1000) as f64 / 1e6, self.worker.usage()?);
        self.worker.delete_connector(name)?;
        Ok(Sample::of(seconds).with(Usage { cpu_seconds: after.cpu_seconds - before.cpu_seconds, ..after }))
    }

    /// The server's own client, which decodes nothing and keeps nothing.
    fn receive(&self, name: &str) -> Result<Sample> {
        let database = &self.source.database;
        self.source.copy_slot(name)?;
        let end = database.ask("SELECT pg_current_wal_lsn()")?;
        let mut receive = self.client("pg_recvlogical");
        receive.args([
            "--dbname",
            &database.url(),
            "--slot",
            name,
            "--start",
            "--endpos",
            end.trim(),
            "--file",
            "/dev/null",
        ]);
        receive.args([
            "--fsync-interval=0",
            "--option=proto_version=1",
            &format!("--option=publication_names={PUBLICATION}"),
        ]);
        measure::program(self.home, &receive)
    }

    fn client(&self, program: &str) -> std::process::Command {
        self.home.tool(Path::new(self.source.database.psql("").get_program()).with_file_name(program))
    }

    /// Of each message's key, operation and rows, in their order.
    fn digest(&self, name: &str) -> Result<Digest> {
        let (mut messages, mut hasher) = (0, DefaultHasher::new());
        self.kafka.each_message(&topic(name, "items"), |message| {
            let [key, value] = [message.key(), message.payload()]
                .map(|json| serde_json::from_slice::<Json>(json.unwrap_or(b"null")));
            let (key, value) = (key?, value?);
            [&key, &value["op"], &value["before"], &value["after"], &value["source"]["lsn"]]
                .hash(&mut hasher);
            messages += 1;
            Ok(())
        })?;
        self.kafka.delete_topic(&topic(name, "items"))?;
        Ok(Digest { messages, hash: hasher.finish() })
    }

    fn our_delay(&self, name: &str) -> Result<Sample> {
        let (marks, groups) = (self.prepare_live(name)?, self.start_groups(name)?);
        end_groups(groups, self.delay(&marks)?)
    }

    fn their_delay(&self, name: &str) -> Result<Sample> {
        let marks = self.prepare_live(name)?;
        self.worker.add_connector(name, &self.source.database)?;
        let sample = self.delay(&marks)?;
        self.worker.delete_connector(name).map(|()| sample)
    }

    fn prepare_live(&self, name: &str) -> Result<BaseConsumer> {
        self.source
            .database
            .ask(&format!("SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"))?;
        self.prepare(name)
    }

    /// The p99 in milliseconds, from the commit's time as the server has logged it.
    fn delay(&self, marks: &BaseConsumer) -> Result<Sample> {
        const INSERT: &str = "INSERT INTO marks DEFAULT VALUES";
        self.source.database.ask(INSERT)?;
        next(marks)?;
        self.home.write("mark.sql", INSERT)?;
        let mut pgbench = self.client("pgbench");
        pgbench.args(["--no-vacuum", "--file=mark.sql", "--client=4", &format!("--rate={LIVE_RATE}")]);
        pgbench.args([format!("--transactions={}", LIVE_TRANSACTIONS / 4), self.source.database.url()]);
        let writer = std::thread::spawn(move || output_of(&mut pgbench));
        let delay = |_| {
            let (message, arrived) = (next(marks)?, UtcTime::now());
            let value: Json = serde_json::from_slice(message.payload().unwrap_or_default())?;
            Ok((arrived.0 - value["source"]["ts_us"].as_i64().ok_or("a message has no commit time")?) as f64
                / 1e3)
        };
        let delays = (0..LIVE_TRANSACTIONS).map(delay).collect::<Result<Vec<_>>>()?;
        writer.join().map_err(|_| "pgbench's thread has panicked")??;
        Ok(Sample::of(quantile(delays.into_iter().skip(LIVE_TRANSACTIONS / 2), 0.99).unwrap_or(f64::NAN)))
    }
}

fn next(marks: &BaseConsumer) -> Result<BorrowedMessage<'_>> {
    Ok(marks.poll(PATIENCE).ok_or("a mark has not arrived")??)
}

/// Adds what they have used to the sample.
fn end_groups(groups: [Running; 2], mut sample: Sample) -> Result<Sample> {
    for group in groups {
        sample = sample.with(Usage::of(group.id())?);
        group.terminate().expect(0);
    }
    Ok(sample)
}

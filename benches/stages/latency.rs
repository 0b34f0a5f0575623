//! From a commit's row in a followed export to a `read_committed` consumer, beside one sync and one Kafka transaction.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use rdkafka::consumer::BaseConsumer;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use testkit::Running;
use workload::{Export, Options};

use crate::fingerprint::Fingerprint;
use crate::home::Home;
use crate::kafka::{Kafka, PATIENCE};
use crate::measure::{Sample, Usage, in_turn, quantile};
use crate::results::{Comparison, Target};
use crate::trails::PlainFile;
use crate::{Bench, Result, avro, inputs};

/// Transactions of one row, each second.
const RATES: [usize; 2] = [225, 20_000];
const RUN_SECONDS: usize = 4;
/// The rows that are due are appended this often.
const TICK: Duration = Duration::from_millis(1);
/// The baseline's transactions, each of the records that this long brings.
const BASELINE_TRANSACTIONS: usize = 300;
const BASELINE_SPAN: Duration = Duration::from_millis(5);

pub fn commit_to_consumer(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, datums) = (&bench.home, avro::datums(bench)?);
    let kafka = Kafka::start(home)?;
    let baseline = Baseline::new(&kafka)?;
    // The broker's warm-up.
    for _ in 0..10 {
        baseline.transaction_p99(&datums[..10], Duration::ZERO)?;
    }
    let compare = |rate: usize| {
        let records = &datums[..((rate as f64 * BASELINE_SPAN.as_secs_f64()) as usize).min(datums.len())];
        let samples = in_turn(
            bench.runs,
            |run| follow(home, &kafka, &format!("l{}r{run}", rate / 100), rate),
            |_| Ok(Sample::of(sync_p99(home, records)? + baseline.transaction_p99(records, BASELINE_SPAN)?)),
        )?;
        let name = format!("commit to consumer, p99 at {rate} transactions/s");
        Ok(Comparison::new(
            "ms",
            Target::AtMost(2.0),
            [&name, "p99 of one sync plus p99 of one Kafka transaction"],
            samples,
        ))
    };
    RATES.into_iter().map(compare).collect()
}

/// An extract that follows `GROUP/rows.jsonl`, and a replicat that sends its trail to the topic `GROUP`.
pub struct Pipeline {
    pub extract: Running,
    pub replicat: Running,
    export: File,
    consumer: BaseConsumer,
}

impl Pipeline {
    /// Returns when all of `first` has reached the consumer.
    pub fn start(home: &Home, kafka: &Kafka<'_>, group: &str, first: &Export) -> Result<Self> {
        home.write(&format!("{group}/rows.jsonl"), &first.rows)?;
        kafka.add_replicat(group, &format!("{group}/dirdat"))?;
        let mine =
            format!("extract mine {group}/rows.jsonl --tables tables.sql --trail {group}/dirdat/or --follow");
        let pipeline = Self {
            export: File::options().append(true).open(home.path(&format!("{group}/rows.jsonl")))?,
            consumer: kafka.consumer(group, &[])?,
            extract: Running::start(home.command(&mine)),
            replicat: Running::start(home.command(&format!("replicat run {group}"))),
        };
        arrivals(&pipeline.consumer, first.committed.len()).map(|_| pipeline)
    }

    pub fn stop(self) {
        self.extract.terminate().expect(0);
        self.replicat.terminate().expect(0);
    }
}

fn follow(home: &Home, kafka: &Kafka<'_>, group: &str, rate: usize) -> Result<Sample> {
    let mut workload = inputs::workload(Options::default());
    let (first, export) = (workload.export(100), workload.export(rate * RUN_SECONDS));
    let pipeline = Pipeline::start(home, kafka, group, &first)?;
    let (appended, arrived) = std::thread::scope(|scope| {
        let (file, export, offset) = (&pipeline.export, &export, first.rows.len());
        let appender = scope.spawn(move || append_at(rate, export, offset, file));
        let arrived = arrivals(&pipeline.consumer, export.committed.len());
        (appender.join(), arrived)
    });
    let (appended, arrived) = (appended.map_err(|_| "the appender has panicked")??, arrived?);
    let sample = Sample::of(p99_in_ms(arrived.iter().zip(appended).map(|(end, start)| *end - start)));
    let sample = sample.with(Usage::of(pipeline.extract.id())?).with(Usage::of(pipeline.replicat.id())?);
    pipeline.stop();
    let mut expected = Fingerprint::default();
    first.committed.iter().chain(&export.committed).for_each(|committed| expected.add_values(committed));
    kafka.fingerprint(group)?.expect(expected).map(|()| sample)
}

/// Keeps to the rate whatever the pipeline does, and returns when each commit was appended.
/// `offset` is how many bytes the workload had exported before.
fn append_at(rate: usize, export: &Export, offset: usize, mut file: &File) -> Result<Vec<Instant>> {
    let (began, mut appended, mut written) = (Instant::now(), Vec::new(), 0);
    while appended.len() < export.committed.len() {
        std::thread::sleep(TICK);
        let due = ((began.elapsed().as_secs_f64() * rate as f64) as usize).min(export.committed.len());
        if due > appended.len() {
            let end = export.committed[due - 1].exported_bytes as usize - offset;
            appended.resize(due, Instant::now());
            file.write_all(&export.rows.as_bytes()[written..end])?;
            written = end;
        }
    }
    Ok(appended)
}

fn arrivals(consumer: &BaseConsumer, count: usize) -> Result<Vec<Instant>> {
    let arrival =
        |_| Ok(consumer.poll(PATIENCE).ok_or("a message has not arrived")?.map(|_| Instant::now())?);
    (0..count).map(arrival).collect()
}

fn p99_in_ms(delays: impl Iterator<Item = Duration>) -> f64 {
    quantile(delays.map(|delay| delay.as_secs_f64() * 1000.0), 0.99).unwrap_or(f64::NAN)
}

/// The trail's is the only sync on the path.
fn sync_p99(home: &Home, records: &[Vec<u8>]) -> Result<f64> {
    let (mut file, bytes, mut delays) = (PlainFile::create(home)?, records.concat(), Vec::new());
    for _ in 0..BASELINE_TRANSACTIONS {
        let began = Instant::now();
        file.write_and_sync_every(0, &bytes)?;
        delays.push(began.elapsed());
    }
    Ok(p99_in_ms(delays.into_iter()))
}

/// Kafka transactions of ready-made records, one at a time, by the same client library as a replicat's.
struct Baseline {
    producer: BaseProducer,
    consumer: BaseConsumer,
}

impl Baseline {
    const TOPIC: &str = "baseline";

    fn new(kafka: &Kafka<'_>) -> Result<Self> {
        kafka.create_topic(Self::TOPIC)?;
        let settings = [
            ("transactional.id", Self::TOPIC),
            ("linger.ms", "0"),
            ("retry.backoff.ms", "1"),
            ("delivery.report.only.error", "true"),
        ];
        let producer: BaseProducer = kafka.config(&settings).create()?;
        producer.init_transactions(PATIENCE)?;
        Ok(Self { producer, consumer: kafka.consumer(Self::TOPIC, &[])? })
    }

    /// From a transaction's beginning until the consumer has its records. After `rest`, the next finds the broker idle.
    fn transaction_p99(&self, records: &[Vec<u8>], rest: Duration) -> Result<f64> {
        let mut delays = Vec::new();
        for _ in 0..BASELINE_TRANSACTIONS {
            let began = Instant::now();
            self.producer.begin_transaction()?;
            for record in records {
                self.producer
                    .send(BaseRecord::<(), _>::to(Self::TOPIC).payload(record))
                    .map_err(|(cause, _)| cause)?;
            }
            // A commit that finds messages in flight waits in steps of 100 ms.
            while self.producer.in_flight_count() > 0 {
                self.producer.poll(Duration::ZERO);
                std::thread::sleep(Duration::from_micros(50));
            }
            self.producer.commit_transaction(PATIENCE)?;
            arrivals(&self.consumer, records.len())?;
            delays.push(began.elapsed());
            std::thread::sleep(rest);
        }
        Ok(p99_in_ms(delays.into_iter()))
    }
}

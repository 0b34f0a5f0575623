//! `avro_op` encoding on one thread, beside Apache Avro's writers for Java and for Rust.

use std::hint::black_box;
use std::path::Path;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use handlers::format::{self, Context, Destination, Encoder, Mode, Operation};
use params::Properties;
use trail::model::{Change, Row, RowList, Transaction};
use trail::{Position, Rba, Seqno};
use workload::Committed;

use crate::fingerprint::Fingerprint;
use crate::inputs::Packed;
use crate::java::Peer;
use crate::measure::{self, Sample};
use crate::results::{Comparison, Side, Target};
use crate::{Bench, Result};

/// Few enough that the peers' records, which are many objects each, stay in the processor's cache.
const RECORDS: usize = 1000;
/// Over those records, in one round. Each side's round then lasts about a second.
const OUR_PASSES: usize = 2500;
const JAVA_PASSES: usize = 750;
const RUST_PASSES: usize = 100;

pub fn encode(bench: &Bench) -> Result<Vec<Comparison>> {
    let (transactions, mut encoder) = (chosen_transactions(bench), encoder(bench)?);
    let mut rows = RowList::default();
    let changes = changes_of(&Packed::new(&transactions, &mut rows));
    let (schema_text, datums) = (schema_of(&*encoder)?, datums(bench)?.concat());
    let schema = Schema::parse_str(&schema_text)?;
    let records = decoded(&schema, &datums, &transactions)?;
    bench.home.write("items.avsc", &schema_text)?;
    bench.home.write("items.datums", &datums)?;
    let arguments = ["items.avsc", "items.datums", &JAVA_PASSES.to_string()];
    let mut java = Peer::start(&bench.home, "WriteAvro", &arguments, crc32fast::hash(&datums).into())?;
    let writer = GenericDatumWriter::builder(&schema).validate(false).build()?;

    let mut samples = [const { Vec::new() }; 3];
    for _ in 0..bench.runs {
        samples[0].push(passes(OUR_PASSES, &changes, |change, out| {
            Ok(encoder.encode(&operation(bench, change), out)?)
        })?);
        samples[1].push(java.round()?.rate_of(JAVA_PASSES * changes.len()));
        samples[2].push(passes(RUST_PASSES, &records, |record, out| {
            Ok(writer.write_value_ref(out, record).map(drop)?)
        })?);
    }
    let names = [
        "avro_op encoding, one thread",
        "Apache Avro for Java, GenericDatumWriter",
        "apache-avro's Value path",
    ];
    let mut sides: Vec<_> =
        names.into_iter().zip(samples).map(|(name, samples)| Side::new(name, samples)).collect();
    sides[1..].sort_by(|one, other| other.median().total_cmp(&one.median()));
    Ok(vec![Comparison { unit: "records/s", target: Target::AtLeast(4.0), sides }])
}

fn passes<T>(
    count: usize,
    records: &[T],
    mut encode: impl FnMut(&T, &mut Vec<u8>) -> Result,
) -> Result<Sample> {
    let mut out = Vec::new();
    let sample = measure::work(|| {
        for record in std::iter::repeat_n(records, count).flatten() {
            out.clear();
            encode(record, &mut out)?;
            black_box(&mut out);
        }
        Ok(())
    });
    Ok(sample?.rate_of(count * records.len()))
}

/// Some of the workload's changes, as the Kafka handler sends them.
pub fn datums(bench: &Bench) -> Result<Vec<Vec<u8>>> {
    let mut encoder = encoder(bench)?;
    let encode = |change: &Placed<'_>| {
        let mut datum = Vec::new();
        encoder.encode(&operation(bench, change), &mut datum)?;
        Ok(datum)
    };
    changes_of(&Packed::new(&chosen_transactions(bench), &mut RowList::default()))
        .iter()
        .map(encode)
        .collect()
}

fn encoder(bench: &Bench) -> Result<Box<dyn Encoder>> {
    let properties = Properties::parse(Path::new("bench.properties"), "gg.handler.out.format=avro_op");
    let (root, home) = (properties.scope(""), &bench.home.path(""));
    let handler = root.scope("gg.handler.out.");
    let context = Context {
        root,
        home,
        group: "BENCH",
        destination: Destination::Messages,
        mode: Mode::Op,
        subjects_need_names: false,
    };
    Ok(format::read(&handler, &context).ok_or("avro_op is unknown")?.plan(&bench.inputs.table)?)
}

fn schema_of(encoder: &dyn Encoder) -> Result<String> {
    Ok(encoder.schema().ok_or("avro_op has a schema")?.text.clone())
}

/// The records that `datums` hold, if they are the transactions' changes.
fn decoded(schema: &Schema, mut datums: &[u8], transactions: &[Committed]) -> Result<Vec<Value>> {
    let (reader, mut records) = (GenericDatumReader::builder(schema).build()?, Vec::new());
    while !datums.is_empty() {
        records.push(reader.read_value(&mut datums)?);
    }
    let (mut expected, mut found) = (Fingerprint::default(), Fingerprint::default());
    transactions.iter().for_each(|committed| expected.add_values(committed));
    records.iter().for_each(|record| found.add_avro(record.clone()));
    found.expect(expected).map(|()| records)
}

/// An even choice of the sample's transactions, cut down to about [`RECORDS`] changes in all.
fn chosen_transactions(bench: &Bench) -> Vec<Committed> {
    let (step, mut seen) = (bench.inputs.sample_rows().div_ceil(RECORDS), 0);
    let thinned = |committed: &Committed| {
        let chosen = committed.changes.iter().filter(|_| {
            seen += 1;
            seen % step == 0
        });
        Committed {
            changes: chosen.cloned().collect(),
            transaction: committed.transaction.clone(),
            exported_bytes: 0,
        }
    };
    bench.inputs.sample.iter().map(thinned).filter(|committed| !committed.changes.is_empty()).collect()
}

type Placed<'a> = (&'a Transaction, Change<'a>, Position);

fn changes_of<'a>(transactions: &Packed<'a>) -> Vec<Placed<'a>> {
    let (mut changes, mut rba) = (Vec::new(), Rba(100_000_000));
    for (transaction, own) in transactions.iter() {
        for change in own.iter().cloned() {
            rba = rba.plus(
                [change.before, change.after].into_iter().flatten().map(Row::as_bytes).map(<[u8]>::len).sum(),
            );
            changes.push((transaction, change, Position { seqno: Seqno(41), rba }));
        }
    }
    changes
}

fn operation<'a>(bench: &'a Bench, (transaction, change, position): &'a Placed<'a>) -> Operation<'a> {
    Operation {
        transaction,
        table: &bench.inputs.table,
        change,
        position: *position,
        index: 0,
        is_last: false,
        order: None,
    }
}

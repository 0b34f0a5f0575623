//! Stages that have no peer, for sizing. They take the first part of the workload.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use trail::model::RowList;

use crate::fingerprint::Fingerprint;
use crate::home::output_of;
use crate::inputs::{Packed, open_trail};
use crate::measure::{self, Sample};
use crate::results::Comparison;
use crate::{Bench, Result};

/// A stage's name, and what measures the run with that number.
pub type Named<'a> = (&'a str, &'a dyn Fn(usize) -> Result<Sample>);

pub fn without_peers(bench: &Bench) -> Result<Vec<Comparison>> {
    let Bench { home, inputs, .. } = bench;
    let mut trail = open_trail(home, "sample")?;
    Packed::new(&inputs.sample, &mut RowList::default()).write(&inputs.table, &mut trail)?;
    trail.close()?;
    let mut values = Fingerprint::default();
    inputs.sample.iter().for_each(|committed| values.add_values(committed));
    let stages: [Named; 4] = [
        ("trail dump --json", &|_| {
            let (sample, mut found) = (
                measure::program(home, &home.command("trail dump sample/or --json"))?,
                Fingerprint::default(),
            );
            read_json(&home.path("stdout"), &mut found).and_then(|()| found.expect(values)).map(|()| sample)
        }),
        ("replicat to files, json", &|run| files(bench, &format!("json{run}"), "json", read_json, values)),
        ("replicat to files, avro_op_ocf", &|run| {
            files(bench, &format!("avro{run}"), "avro_op_ocf", read_avro, values)
        }),
        ("replicat to a SQLite mirror", &|run| {
            mirror(bench, &format!("lite{run}"), &format!("sqlite:mirror{run}.db"))
        }),
    ];
    stages.into_iter().map(|stage| rate(bench, inputs.sample_rows(), stage)).collect()
}

pub fn rate(bench: &Bench, changes: usize, (name, stage): Named) -> Result<Comparison> {
    let rates = (0..bench.few_runs()).map(|run| Ok(stage(run)?.rate_of(changes)));
    Ok(Comparison::alone("changes/s", name, rates.collect::<Result<_>>()?))
}

fn deliver(bench: &Bench, group: &str, properties: &[&str]) -> Result<Sample> {
    bench.home.add_replicat(group, "sample", properties)?;
    measure::replicat(&bench.home, group)
}

type ReadFile = fn(&Path, &mut Fingerprint) -> Result;

fn files(bench: &Bench, group: &str, format: &str, read: ReadFile, expected: Fingerprint) -> Result<Sample> {
    bench.home.empty("files")?;
    let sample = deliver(
        bench,
        group,
        &["type=filewriter", &format!("format={format}"), "pathMappingTemplate=files"],
    )?;
    let mut found = Fingerprint::default();
    bench.home.files("files")?.iter().try_for_each(|file| read(file, &mut found))?;
    found.expect(expected).map(|()| sample)
}

pub fn read_json(path: &Path, found: &mut Fingerprint) -> Result {
    BufReader::new(File::open(path)?).lines().try_for_each(|line| found.add_json(&line?))
}

fn read_avro(path: &Path, found: &mut Fingerprint) -> Result {
    for record in apache_avro::Reader::new(BufReader::new(File::open(path)?))? {
        found.add_avro(record?);
    }
    Ok(())
}

fn mirror(bench: &Bench, group: &str, url: &str) -> Result<Sample> {
    let sample = deliver(bench, group, &["type=mirror", &format!("url={url}")])?;
    let changes = bench.inputs.sample.iter().flat_map(|committed| &committed.changes);
    let rows: i64 =
        changes.map(|change| i64::from(change.after.is_some()) - i64::from(change.before.is_some())).sum();
    let verdict = output_of(&mut bench.home.command(&format!("replicat compare {group}")))?.replace(',', "");
    if verdict.contains(&format!(" {rows} rows")) { Ok(sample) } else { Err(verdict.into()) }
}

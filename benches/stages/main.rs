//! `make bench`: each stage beside its peer or its limit, with every output checked.
//! `docs/performance.md` gives the method. Arguments choose stages by name.

mod avro;
mod connect;
mod debezium;
mod fingerprint;
mod full_rows;
mod growth;
mod home;
mod idle;
mod inputs;
mod java;
mod kafka;
mod lake;
mod latency;
mod live;
mod measure;
mod mining;
mod mirror;
mod others;
mod parsing;
mod postgres;
mod production;
mod publisher;
mod results;
mod scaling;
mod shipping;
mod site;
mod trails;

use home::Home;
use inputs::Inputs;
use results::{Comparison, Results};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What every stage is given.
struct Bench {
    home: Home,
    inputs: Inputs,
    /// How often each side is measured.
    runs: usize,
}

impl Bench {
    /// For stages that take long, or have no peer.
    fn few_runs(&self) -> usize {
        self.runs.min(3)
    }
}

type Stage = fn(&Bench) -> Result<Vec<Comparison>>;

const STAGES: [(&str, Stage); 21] = [
    ("parse", parsing::parse),
    ("live", live::logminer),
    ("jsonl", mining::json_lines),
    ("redo", mining::redo_logs),
    ("fullrows", full_rows::complete),
    ("write", trails::write),
    ("verify", trails::verify),
    ("ship", shipping::ship),
    ("avro", avro::encode),
    ("postgres", postgres::snapshot),
    ("mirror", mirror::mixed_changes),
    ("lake", lake::parquet_and_iceberg),
    ("kafka", kafka::deliver),
    ("latency", latency::commit_to_consumer),
    ("debezium", debezium::race),
    ("production", production::each_stage),
    ("scaling", scaling::over_cores),
    ("growth", growth::tenfold),
    ("idle", idle::groups),
    ("scanner", mining::scanner),
    ("others", others::without_peers),
];

fn main() -> Result {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names = STAGES.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|name| !names.contains(&name.as_str())) {
        return Err(format!("there is no stage `{unknown}`; choose from {}", names.join(" ")).into());
    }
    let home = Home::create()?;
    let inputs = Inputs::generate(
        &home,
        setting("BENCH_ROWS")?.unwrap_or(1_200_000),
        setting("BENCH_TRANSACTION_ROWS")?,
    )?;
    let bench = Bench { home, inputs, runs: setting("BENCH_RUNS")?.unwrap_or(5).max(1) };
    let mut results = Results::begin(&bench)?;
    for (name, stage) in STAGES {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            let comparisons = stage(&bench).map_err(|cause| format!("stage {name}: {cause}"))?;
            results.add(name, &comparisons)?;
        }
    }
    if chosen.is_empty() { results.mark_as_whole() } else { Ok(()) }
}

fn setting<T: std::str::FromStr>(name: &str) -> Result<Option<T>> {
    let parse =
        |text: String| text.parse().map_err(|_| format!("{name} must be a whole number, not `{text}`"));
    Ok(std::env::var(name).ok().filter(|text| !text.is_empty()).map(parse).transpose()?)
}

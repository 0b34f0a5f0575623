//! Mining with `FULLROWS`, beside the same mining without it.

use std::fs::File;
use std::io::BufWriter;

use workload::Options;

use crate::fingerprint::Fingerprint;
use crate::inputs::{self, PHASE_ROWS};
use crate::measure::in_turn;
use crate::mining::mine;
use crate::results::{Comparison, Target};
use crate::{Bench, Result};

/// The rows of so many changes fit the store's default memory.
const FITTING_ROWS: usize = 12 * PHASE_ROWS;

pub fn complete(bench: &Bench) -> Result<Vec<Comparison>> {
    let compare = |(rows, what): (usize, &str)| {
        let (logged, whole) = write_export(bench, rows)?;
        let samples = in_turn(
            bench.runs,
            |_| mine(bench, "lean.jsonl --tables tables.sql --full-rows", whole),
            |_| mine(bench, "lean.jsonl --tables tables.sql", logged),
        )?;
        let name = format!("FULLROWS, {}k changes, {what}", rows / 1000);
        Ok(Comparison::new("s", Target::AtMost(2.0), [&name, "the same mining without it"], samples))
    };
    let mut sizes = vec![(FITTING_ROWS.min(bench.inputs.rows), "rows within its memory")];
    sizes.extend(
        (bench.inputs.rows > 2 * FITTING_ROWS).then_some((bench.inputs.rows, "rows beyond its memory")),
    );
    sizes.into_iter().map(compare).collect()
}

/// From a database that logs only the key and what an update sets. Gives what it logs, and the whole rows.
fn write_export(bench: &Bench, rows: usize) -> Result<(Fingerprint, Fingerprint)> {
    let mut export = BufWriter::new(File::create(bench.home.path("lean.jsonl"))?);
    let run = |key_logging, out: &mut dyn std::io::Write| -> Result<Fingerprint> {
        let mut workload = inputs::workload(Options { key_logging, ..Options::default() });
        let mut sum = Fingerprint::default();
        for (changes, transaction_rows) in bench.inputs.phases(rows) {
            workload.set_transaction_rows(transaction_rows);
            workload.run(changes, out, &mut |committed| sum.add_exactly(&committed))?;
        }
        Ok(sum)
    };
    let logged = run(true, &mut export)?;
    export.into_inner()?.sync_all()?;
    Ok((
        logged,
        if rows == bench.inputs.rows { bench.inputs.exact } else { run(false, &mut std::io::sink())? },
    ))
}

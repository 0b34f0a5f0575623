//! `extract mine`, from its input to a synced trail.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};

use crate::fingerprint::Fingerprint;
use crate::inputs::{SYNC_BYTES, trail_in};
use crate::measure::{self, Sample, in_turn};
use crate::parsing::{self, DEBEZIUM};
use crate::results::{Comparison, Target};
use crate::trails::{PlainFile, read_files};
use crate::{Bench, Result};

const REDO_BLOCK_BYTES: usize = 512;

pub fn json_lines(bench: &Bench) -> Result<Vec<Comparison>> {
    let (inputs, mut peer) = (&bench.inputs, parsing::debezium(bench)?);
    let samples = in_turn(
        bench.runs,
        |_| Ok(mine(bench, "rows.jsonl --tables tables.sql", inputs.exact)?.rate_of(inputs.rows)),
        |_| Ok(peer.round()?.rate_of(inputs.sample_rows())),
    )?;
    let names = ["extract mine, JSON Lines to a synced trail", &format!("{DEBEZIUM} alone")];
    Ok(vec![Comparison::new("changes/s", Target::AtLeast(3.0), names, samples)])
}

pub fn redo_logs(bench: &Bench) -> Result<Vec<Comparison>> {
    let ours = |_| mine(bench, "logs --tables dictionary.json", bench.inputs.exact);
    let samples = in_turn(bench.runs, ours, |_| read_check_and_write(bench))?;
    let names =
        ["extract mine, redo logs to a synced trail", "reading and checking the logs, writing as many bytes"];
    Ok(vec![Comparison::new("s", Target::AtMost(2.0), names, samples)])
}

/// What the hand-written scanner of JSON lines gains. It leaves a line that has a float to `serde_json`.
pub fn scanner(bench: &Bench) -> Result<Vec<Comparison>> {
    let Bench { home, inputs, .. } = bench;
    for (name, start) in [("scanned.jsonl", r#"{"X":500,"#), ("declined.jsonl", r#"{"X":0.5,"#)] {
        let mut out = BufWriter::new(File::create(home.path(name))?);
        for line in BufReader::new(File::open(home.path("rows.jsonl"))?.take(inputs.sample_bytes)).lines() {
            writeln!(out, "{start}{}", &line?[1..])?;
        }
        out.into_inner()?.sync_all()?;
    }
    let mut expected = Fingerprint::default();
    inputs.sample.iter().for_each(|committed| expected.add_exactly(committed));
    let rate = |file| {
        Ok(mine(bench, &format!("{file} --tables tables.sql"), expected)?.rate_of(inputs.sample_rows()))
    };
    let samples = in_turn(bench.runs, |_| rate("scanned.jsonl"), |_| rate("declined.jsonl"))?;
    let names = ["extract mine, with its own JSON scanner", "the same, with serde_json for each line"];
    Ok(vec![Comparison::new("changes/s", Target::None, names, samples)])
}

pub fn mine(bench: &Bench, input: &str, expected: Fingerprint) -> Result<Sample> {
    let home = &bench.home;
    home.empty("mined")?;
    let sample = measure::program(home, &home.command(&format!("extract mine {input} --trail mined/or")))?;
    Fingerprint::of_trail(trail_in(home, "mined"))?.expect(expected).map(|()| sample)
}

/// The least that any miner must do.
fn read_check_and_write(bench: &Bench) -> Result<Sample> {
    let (home, trail_bytes) = (&bench.home, bench.home.bytes_in("mined")? as usize);
    let (logs, mut out) = (home.files("logs")?, PlainFile::create(home)?);
    let share = trail_bytes as f64 / home.bytes_in("logs")? as f64;
    let (mut read, mut written, mut wrong_blocks) = (0, 0, 0);
    let sample = measure::work(|| {
        read_files(&logs, |bytes| {
            wrong_blocks +=
                bytes.as_chunks::<REDO_BLOCK_BYTES>().0.iter().filter(|block| !adds_up(*block)).count();
            read += bytes.len();
            while written < (read as f64 * share) as usize {
                let due = ((read as f64 * share) as usize - written).min(bytes.len());
                out.write_and_sync_every(SYNC_BYTES, &bytes[..due])?;
                written += due;
            }
            Ok(())
        })?;
        out.sync()
    })?;
    // The first block of a log has no checksum.
    if wrong_blocks > logs.len() {
        return Err(format!("{wrong_blocks} blocks of the logs have a wrong checksum").into());
    }
    Ok(sample)
}

/// Whether the XOR of all 16-bit words is zero.
fn adds_up(block: &[u8]) -> bool {
    let sum = block.as_chunks().0.iter().fold(0, |sum, word| sum ^ u64::from_ne_bytes(*word));
    (sum ^ sum >> 16 ^ sum >> 32 ^ sum >> 48) as u16 == 0
}

//! The real driver, writer, row store, both ends of shipping, delivery loop and file handler, on two
//! simulated hosts and one thread. `docs/internals/contributing.md` says what is injected and what is checked.
//!
//! `REDOTRAIL_SEEDS=0..100000` chooses the seeds. A failure prints its seed and all that happened to it.

#![allow(clippy::unwrap_used, reason = "a helper of a test may panic too")]

mod audit;
mod extract_process;
mod plan;
mod program;
mod purge_process;
mod replicat_process;
mod shipping_process;
mod sqlite;
mod targets;
mod weather;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use testkit::{repository, seeds};

use crate::weather::{Aim, Strikes};
use crate::world::{Outcome, simulate};

/// Where every sync must be shown to be needed.
const SIMULATED_CODE: [&str; 2] = ["trail/src", "handlers/src/files"];
/// These lines reach the operating system itself, or write keys, which the simulation does not.
/// Parquet's conversion has a thread of its own, so the file handler's tests cut its power.
const UNSIMULATED: [&str; 4] = [
    "self.sync_dir(folder_of(made))",
    "disk::os().sync_dir(",
    "output.file.sync()",
    "sync_dir(folder_of(local))",
];

#[track_caller]
fn assert_kept(seed: u64, outcome: &Outcome) {
    if let Some(broken) = &outcome.broken {
        let replay = format!("REDOTRAIL_SEEDS={seed}..{}", seed + 1);
        panic!("{}\nbroken: {broken}\nreplay it with {replay}", outcome.log.join("\n"));
    }
}

#[test]
fn no_seed_breaks_a_promise() {
    let (seeds, began) = (seeds(0..300), Instant::now());
    let threads = cores();
    let share = |first| {
        let (mut strikes, mut broken) = (Strikes::default(), Vec::new());
        for seed in seeds.clone().skip(first).step_by(threads) {
            let outcome = simulate(seed, None);
            broken.extend(outcome.broken.map(|promise| (seed, promise)));
            strikes += outcome.strikes;
        }
        (strikes, broken)
    };
    let (mut strikes, mut broken) = (Strikes::default(), BTreeMap::new());
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
        for (more, seeds) in workers.into_iter().map(|worker| worker.join().unwrap()) {
            strikes += more;
            broken.extend(seeds);
        }
    });
    println!("seeds {seeds:?} in {:.0?} on {threads} threads: {strikes:?}", began.elapsed());
    broken.iter().take(100).for_each(|(seed, promise)| println!("seed {seed}: {promise}"));
    if let Some((&seed, _)) = broken.first_key_value() {
        assert_kept(seed, &simulate(seed, None));
    }
    assert!(broken.is_empty(), "a seed broke a promise, and its replay did not");
}

#[test]
fn a_seed_replays_exactly() {
    let outcomes: Vec<_> = (0..12).map(|seed| simulate(seed, None)).collect();
    for (seed, outcome) in (0..).zip(&outcomes) {
        // Another thread has other hash seeds and other addresses.
        let again = std::thread::spawn(move || simulate(seed, None)).join().unwrap();
        assert_eq!(again.log, outcome.log);
        assert!(again == *outcome, "seed {seed} left other bytes");
    }
    assert_eq!(outcomes.iter().map(|outcome| &outcome.log).collect::<BTreeSet<_>>().len(), outcomes.len());
}

/// The lines under `folder` that ask the disk for a sync, as `file:line`.
fn syncs_in_source(folder: &Path, found: &mut BTreeSet<String>) {
    for path in std::fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().file_name())
    {
        let path = folder.join(path);
        if path.extension().is_none() {
            if !path.ends_with("tests") {
                syncs_in_source(&path, found);
            }
            continue;
        }
        let text = std::fs::read_to_string(repository().join(&path)).unwrap();
        // A function that tracks its caller only passes a sync on.
        let mut passes_on = false;
        for (line, number) in text.lines().zip(1..) {
            passes_on = line.contains("#[track_caller]") || (passes_on && line != "    }" && line != "}");
            let is_sync = line.contains(".sync()") || line.contains(".sync_dir(");
            if is_sync && !passes_on && !UNSIMULATED.iter().any(|known| line.contains(known)) {
                found.insert(format!("{}:{number}", path.display()));
            }
        }
    }
}

/// Tries the seeds on all cores, until one gives something.
fn search(seeds: Range<u64>, attempt: impl Fn(u64) -> Option<String> + Sync) -> Option<(u64, String)> {
    let (seeds, found) = (Mutex::new(seeds), OnceLock::new());
    let next = || seeds.lock().unwrap().next().filter(|_| found.get().is_none());
    let work = || {
        std::iter::from_fn(next)
            .filter_map(|seed| Some((seed, attempt(seed)?)))
            .for_each(|it| _ = found.set(it))
    };
    std::thread::scope(|scope| (0..cores()).for_each(|_| _ = scope.spawn(work)));
    found.into_inner()
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[test]
fn leaving_out_any_one_sync_breaks_a_promise() {
    const SEEDS: u64 = 20_000;
    let mut in_source = BTreeSet::from([sqlite::sync_line()]);
    SIMULATED_CODE.iter().for_each(|folder| syncs_in_source(Path::new(folder), &mut in_source));
    let mut reached = BTreeMap::new();
    for seed in 0..300 {
        let syncs = simulate(seed, None).syncs.into_iter();
        let named = syncs.map(|(site, role)| (format!("{}:{}", site.file(), site.line()), (site, role)));
        reached.extend(named.filter(|(line, _)| in_source.contains(line)));
        if reached.len() == in_source.len() {
            break;
        }
    }
    assert_eq!(reached.keys().cloned().collect::<BTreeSet<_>>(), in_source, "no seed reaches some sync");

    let mut needless = Vec::new();
    for (line, (site, role)) in reached {
        let aim = |is_left_out| Some(Aim { site, role, is_left_out });
        let Some((seed, broken)) = search(0..SEEDS, |seed| simulate(seed, aim(true)).broken) else {
            needless.push(line);
            continue;
        };
        println!("without {line}, seed {seed}: {broken}");
        // The aimed faults alone do no harm.
        assert_kept(seed, &simulate(seed, aim(false)));
    }
    assert!(needless.is_empty(), "no seed needs {needless:?}");
}

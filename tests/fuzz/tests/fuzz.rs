//! Runs each target on its findings, its seeds, and seeded mutations of those.
//!
//! `REDOTRAIL_FUZZ_ROUNDS=100` runs a hundred times as many, and `REDOTRAIL_FUZZ_SEED=7` others.

#![allow(clippy::unwrap_used, reason = "a helper of a test may panic too")]

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::channel;
use std::sync::{Mutex, Once, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use peak_alloc::PeakAlloc;
use redotrail_fuzz::{TARGETS, Target, mutate};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;
/// Set by a panic on any thread, even one that its runtime catches.
static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

/// No input is longer than a megabyte or so.
const MAX_HEAP_BYTES: usize = 128 << 20;
/// An input takes milliseconds, so only a hang reaches this.
const PATIENCE: Duration = Duration::from_secs(120);

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |text| text.parse().unwrap())
}

/// Runs each input on a thread with the default stack. It lies in `kept` meanwhile, since a stack overflow
/// ends the process. Says of each whether it was accepted.
fn run_all(
    run: fn(&[u8]) -> bool,
    inputs: impl Iterator<Item = Vec<u8>>,
    kept: &Path,
) -> Result<Vec<bool>, String> {
    // The heap and the panics are the whole process's.
    static TURN: Mutex<()> = Mutex::new(());
    static HOOK: Once = Once::new();
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            let is_a_test = std::thread::current().name().is_some_and(|name| name.starts_with("target::"));
            HAS_PANICKED.fetch_or(!is_a_test, Ordering::Relaxed);
            report(info);
        }));
    });
    let ((give, given), (answer, answered)) = (channel::<Vec<u8>>(), channel());
    std::thread::spawn(move || given.iter().try_for_each(|input| answer.send(run(&input))));
    let file = File::create(kept).unwrap();
    let judge = |input: Vec<u8>| {
        // A file that is emptied and closed each time would make ext4 write it out each time.
        file.write_all_at(&input, 0).and_then(|()| file.set_len(input.len() as u64)).unwrap();
        HEAP.reset_peak_usage();
        let before = HEAP.current_usage();
        give.send(input).unwrap();
        let (outcome, bytes) = (answered.recv_timeout(PATIENCE), HEAP.peak_usage().saturating_sub(before));
        let fault = match outcome {
            _ if HAS_PANICKED.swap(false, Ordering::Relaxed) => "a panic".to_owned(),
            Err(_) => "a hang".to_owned(),
            Ok(_) if bytes > MAX_HEAP_BYTES => format!("{} MiB of memory", bytes >> 20),
            Ok(is_accepted) => return Ok(is_accepted),
        };
        Err(format!("{fault}, for the input in {}", kept.display()))
    };
    inputs.map(judge).collect()
}

fn fuzz(name: &str) {
    let (target, kept) =
        (Target::named(name), Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}")));
    let run = |inputs: &mut dyn Iterator<Item = Vec<u8>>| {
        let mend = format!("Mend it, and keep that file in tests/fuzz/findings/{name}/");
        run_all(target.run, inputs, &kept).unwrap_or_else(|fault| panic!("{fault}. {mend}"))
    };
    let (seeds, mut random) = ((target.seeds)(), Rng::with_seed(setting("REDOTRAIL_FUZZ_SEED")));
    run(&mut target.findings().into_iter());
    assert!(run(&mut seeds.iter().cloned()).contains(&true), "no seed is accepted");
    let rounds = target.rounds * setting("REDOTRAIL_FUZZ_ROUNDS") as usize;
    let outcomes = run(&mut (0..rounds).map(|_| {
        let mut input = random.choice(&seeds).unwrap().clone();
        mutate(&mut input, target.is_text, &seeds, &mut random);
        input
    }));
    // With either extreme, the mutations would be testing little.
    let accepted = outcomes.into_iter().filter(|is_accepted| *is_accepted).count();
    println!("{name}: {accepted} of {rounds} inputs were accepted");
    assert!((rounds / 50..rounds - rounds / 50).contains(&accepted));
}

macro_rules! targets {
    ($($name:ident),*) => {
        mod target {
            $(#[test] fn $name() { super::fuzz(stringify!($name)); })*

            #[test]
            fn each_has_a_test() {
                assert_eq!(super::TARGETS.len(), [$(stringify!($name)),*].len());
            }
        }
    };
}

targets!(
    parameters,
    expressions,
    properties,
    sql_redo,
    ddl,
    exports,
    redo_logs,
    redo_records,
    redo_values,
    redo_dictionary,
    postgres_values,
    trail,
    goldengate,
    receiver,
    sender
);

#[test]
fn a_hidden_panic_and_a_large_allocation_are_noticed() {
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fuzz-itself");
    let fault = |run| run_all(run, [Vec::new()].into_iter(), &kept).unwrap_err();
    assert!(fault(|_| std::thread::spawn(|| panic!("on purpose")).join().is_err()).starts_with("a panic"));
    assert!(
        fault(|_| std::hint::black_box(Vec::<u8>::with_capacity(200 << 20)).is_empty())
            .contains("MiB of memory")
    );
}

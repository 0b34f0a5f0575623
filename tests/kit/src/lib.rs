//! What the tests share: a home folder to run the real binaries in, waiting, and simulators.
//!
//! What this crate guarantees:
//! - A process that a test starts through it ends with the test.
//! - A wait is on a condition, and fails after a deadline.
//! - A test that lacks its outside data says that it was skipped.

mod goldengate;
mod grammar;
mod literals;
mod proxy;
mod sandbox;
mod services;
mod sim_disk;
mod test_trail;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

pub use goldengate::{OggColumn, OggFile, OggRecord};
pub use grammar::refused_as_pl_sql;
pub use literals::{TestChange, ddl, delete, insert, read, row, table, truncate, update};
pub use proxy::{Faults, Proxy};
pub use sandbox::{Output, Running, Sandbox};
pub use services::{has_conda, java, jvm, services};
pub use sim_disk::{Fault, SimDisk, SyncSite};
pub use test_trail::{TestTrail, transaction, write_transaction};
use trail::Stored;

/// Long enough for a loaded machine. Only a failing test ever waits this long.
const DEADLINE: Duration = Duration::from_secs(300);

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate lies in tests/kit")
}

/// A file or folder of the outside data that lies beside the checkout. If it is absent the test must
/// return, and this says so.
pub fn outside_data(path: &str) -> Option<PathBuf> {
    let path = repository().join("../shared").join(path);
    if !path.exists() {
        say_skipped(path.display());
        return None;
    }
    Some(path)
}

/// It passes the test runner's capture.
pub fn say_skipped(absent: impl std::fmt::Display) {
    use std::io::Write;
    let line = format!("SKIPPED {}: {absent} is absent\n", std::thread::current().name().unwrap_or("a test"));
    std::io::stderr().write_all(line.as_bytes()).expect("stderr is open");
}

/// Asserts that `tests/data/formats/NAME` holds these records one after another, each behind its length, and that
/// each reads as the record given. `REDOTRAIL_WRITE_SAMPLE` writes the file if it is missing.
#[track_caller]
pub fn assert_sample<T: Stored>(name: &str, records: &[T]) {
    let path = repository().join("tests/data/formats").join(name);
    let expected: Vec<_> = records.iter().map(T::to_bytes).collect();
    if std::env::var_os("REDOTRAIL_WRITE_SAMPLE").is_some() && !path.exists() {
        let framed =
            expected.iter().flat_map(|bytes| [&(bytes.len() as u32).to_be_bytes()[..], bytes].concat());
        std::fs::write(&path, framed.collect::<Vec<_>>()).expect("writing a sample");
    }
    let sample = std::fs::read(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
    let (mut rest, mut found) = (&sample[..], Vec::new());
    while let Some((length, after)) = rest.split_first_chunk() {
        let record;
        (record, rest) = after.split_at(u32::from_be_bytes(*length) as usize);
        found.push(T::from_bytes(record).unwrap_or_else(|error| panic!("{name}: {error}")).to_bytes());
    }
    assert_eq!(found, expected, "{name}");
}

/// Whether tests take their full sizes, as in `make soak`.
pub fn is_long() -> bool {
    std::env::var_os("REDOTRAIL_LONG").is_some()
}

/// Those that `REDOTRAIL_SEEDS` names, or else the `usual` ones.
pub fn seeds(usual: std::ops::Range<u64>) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("REDOTRAIL_SEEDS") else { return usual };
    let range = text.split_once("..").and_then(|(first, end)| Some(first.parse().ok()?..end.parse().ok()?));
    range.expect("REDOTRAIL_SEEDS is FIRST..END")
}

/// Runs `job` with each seed and the number of one of that many threads. After a failure no further seed begins.
pub fn for_each_seed(
    seeds: impl Iterator<Item = u64> + Send,
    threads: usize,
    job: impl Fn(u64, usize) + Sync,
) {
    let left = Mutex::new(Some(seeds));
    let next = || left.lock().expect("no job runs under the lock").as_mut()?.next();
    let work = &|thread| {
        while let Some(seed) = next() {
            if let Err(failure) = catch_unwind(AssertUnwindSafe(|| job(seed, thread))) {
                *left.lock().expect("no job runs under the lock") = None;
                eprintln!("seed {seed} has failed");
                resume_unwind(failure);
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|thread| drop(scope.spawn(move || work(thread)))));
}

/// Asks `probe` until it gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(what, Duration::from_millis(100), probe)
}

#[track_caller]
fn poll<T>(what: &str, longest_pause: Duration, mut probe: impl FnMut() -> Option<T>) -> T {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(1));
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(pause);
        pause = (pause * 2).min(longest_pause);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// One of loopback on which nothing listens.
pub fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
    listener.local_addr().expect("the listener's address").port()
}

pub fn json_lines(text: &str) -> Vec<serde_json::Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{cause}: {line}")))
        .collect()
}

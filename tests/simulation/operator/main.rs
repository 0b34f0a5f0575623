//! A seeded operator, who restores folders and targets, purges, deletes, adds, alters, makes typos and starts a second
//! site. The real extract and replicat run on real files, and deliver to SQLite and to JSON files.
//!
//! After any of that, each target is exact, or the group has stopped with advice that makes it so when followed.

#![allow(clippy::unwrap_used, reason = "a helper of a test may panic too")]

mod advice;
mod operator;
mod site;
mod source;
mod targets;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use operator::Operator;

/// A run mostly waits, for its threads and for the kernel to close its watches.
const THREADS: usize = 8;

#[test]
fn no_operator_loses_or_repeats_a_change() {
    let (seeds, began) = (testkit::seeds(0..120), Instant::now());
    let (next, followed, broken) =
        (AtomicU64::new(seeds.start), Mutex::new(BTreeMap::new()), Mutex::new(BTreeMap::new()));
    let work = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|seed| *seed < seeds.end)
        {
            let mut operator = Operator::new(seed);
            if catch_unwind(AssertUnwindSafe(|| operator.work())).is_err() {
                broken.lock().unwrap().insert(seed, operator.log.join("\n"));
            }
            operator
                .followed
                .iter()
                .for_each(|advice| *followed.lock().unwrap().entry(*advice).or_insert(0) += 1);
        }
    };
    std::thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
    let (followed, broken) = (followed.into_inner().unwrap(), broken.into_inner().unwrap());
    println!("seeds {seeds:?} in {:.0?}; advice followed: {followed:?}", began.elapsed());
    if let Some((seed, log)) = broken.iter().min_by_key(|(_, log)| log.len()) {
        let all: Vec<_> = broken.keys().collect();
        panic!("{log}\nreplay it with REDOTRAIL_SEEDS={seed}..{}; all that fail: {all:?}", seed + 1);
    }
    if seeds.count() >= 100 {
        assert_eq!(followed.keys().copied().collect::<Vec<_>>(), advice::ALL, "some advice was never needed");
    }
}

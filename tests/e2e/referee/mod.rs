//! The referee: random histories of rows and DDL go through the real programs, with kills, to every target that
//! holds rows by key. Each must end with the source's tables, or stop just before a statement that it cannot follow.
//!
//! Its judgement uses none of the product's crates. `REDOTRAIL_SEEDS=7..8` runs one seed.

mod cascades;
mod history;
mod oracle;
mod postgres;
mod source;
mod targets;

use std::time::Duration;

use history::{History, MAILS, Site};
use targets::{Catalog, Delivery, Target, instance};
use testkit::{Sandbox, services, wait_until};

use crate::stores::Store;

const KILLS: usize = 2;

/// The first target that is wrong, and how.
fn judge(history: &History, targets: &[Target], kills: usize) -> Option<(Target, String)> {
    let ((tables, source), home) = (history.run(), Sandbox::default());
    let mut random = fastrand::Rng::with_seed(source.export.len() as u64);
    home.write("tables.sql", tables);
    home.write(
        "ext.prm",
        format!("EXTRACT ext\nSOURCEFILE rows.jsonl\nTABLEDEFS tables.sql\nEXTTRAIL dirdat/or, SIZE 8KB\nTABLE APP.{MAILS}, FULLROWS (LOBS);\nTABLE APP.*;\n"),
    );
    let deliveries: Vec<_> =
        targets.iter().map(|target| Delivery::set_up(&home, *target, history.site)).collect();
    let pieces = source.export.chunks(source.export.len().div_ceil(kills + 1));
    for (number, piece) in pieces.enumerate() {
        home.append("rows.jsonl", piece.concat());
        let mined = home.run("extract paramfile ext.prm --until-end");
        if mined.code != Some(0) {
            return Some((targets[0], mined.stderr));
        }
        for (delivery, target) in deliveries.iter().zip(targets).filter(|_| number < kills) {
            let command = format!("replicat run {} --until-end", delivery.name);
            // Any instant is as good as another. Some targets' commits take longer.
            let mut start = || {
                let mut replicat = home.spawn(&command);
                wait_until("a start", || replicat.has_ended() || replicat.stderr().contains("starts at"));
                let longest = match target {
                    Target::Store(Store::HBase) => 3_000_000,
                    Target::Iceberg(_) | Target::Store(Store::MongoDb) => 400_000,
                    _ => 40_000,
                };
                std::thread::sleep(Duration::from_micros(random.u64(..longest)));
                replicat
            };
            start().kill();
            if let (Target::Iceberg(Catalog::Rest(thread)), 0) = (*target, number) {
                let mut replicat = start();
                services(&format!("kill s3 {}", instance(thread)));
                wait_until("a word of the outage", || {
                    replicat.has_ended() || replicat.stderr().contains("warning")
                });
                services(&format!("start s3 {}", instance(thread)));
                replicat.wait();
            }
            assert_eq!(delivery.compact(&source.tables), matches!(target, Target::Iceberg(_)));
        }
    }
    let verdict = |delivery: &Delivery<'_>, target: Target| {
        let ended = home.run(&format!("replicat run {} --until-end", delivery.name));
        let scn = ended
            .stderr
            .rsplit_once("commit SCN ")
            .and_then(|(_, rest)| rest.split(')').next()?.parse().ok());
        let tables = match (ended.code, scn.and_then(|scn| source.obstacles.get(&scn))) {
            (Some(0), _) => &source.tables,
            (Some(1), Some((stops, before))) if target.may_stop(*stops) => before,
            _ => return Some(ended.stderr),
        };
        let compared = matches!(target, Target::Mirror(_))
            .then(|| home.run(&format!("replicat compare {}", delivery.name)));
        match (delivery.difference(tables), compared) {
            (Some(difference), Some(compared)) if compared.code == Some(0) => {
                Some(format!("{difference}\nand compare is content"))
            }
            (None, Some(compared)) if compared.code != Some(0) => Some(compared.stdout + &compared.stderr),
            (difference, _) => difference,
        }
    };
    deliveries.iter().zip(targets).find_map(|(delivery, target)| Some((*target, verdict(delivery, *target)?)))
}

/// Leaves out ever shorter stretches of steps, for as long as it still `fails`.
fn shrink(mut history: History, mut fails: impl FnMut(&History) -> bool) -> History {
    let mut length = history.steps.len();
    while length > 1 {
        length = length.div_ceil(2);
        for start in (0..history.steps.len()).step_by(length).rev() {
            let mut shorter = history.clone();
            shorter.steps.drain(start..history.steps.len().min(start + length));
            if fails(&shorter) {
                history = shorter;
            }
        }
    }
    history
}

/// A history mostly waits for servers, so the long form runs more of them at once than there are cores.
fn threads(usual: usize, long: usize) -> usize {
    if testkit::is_long() { long } else { usual }
}

fn every(nth: u64) -> Vec<u64> {
    testkit::seeds(0..36).filter(|seed| seed % nth == 1 % nth).collect()
}

/// `targets` is given the number of its thread.
fn run(seeds: &[u64], threads: usize, targets: fn(Site, usize) -> Vec<Target>) {
    testkit::for_each_seed(seeds.iter().copied(), threads, |seed, thread| {
        let mut history = History::of(seed);
        history.site.keeps_keys = matches!(targets(history.site, thread)[..], [Target::Store(_)]);
        let Some((target, mut fault)) = judge(&history, &targets(history.site, thread), KILLS) else {
            return;
        };
        let shortest =
            shrink(history, |shorter| judge(shorter, &[target], 0).map(|(_, found)| fault = found).is_some());
        panic!(
            "seed {seed}, {target:?}, {:?}:\n{}\n\n{fault}",
            shortest.site,
            shortest.run().1.script.join("\n")
        );
    });
}

#[test]
fn kills_leave_databases_topics_and_lakes_equal_to_the_source() {
    run(&every(1), threads(2, 4), |site, _| Target::all_for(site));
}

#[test]
fn kills_an_outage_and_a_compaction_leave_iceberg_tables_on_s3_equal_to_the_source() {
    if !testkit::has_conda() {
        return;
    }
    let threads = threads(1, 4);
    let stop = || {
        for instance in (0..threads).map(instance) {
            services(&format!("stop iceberg {instance}"));
            services(&format!("stop s3 {instance}"));
        }
    };
    stop();
    run(&every(13), threads, |_, thread| vec![Target::Iceberg(Catalog::Rest(thread))]);
    stop();
}

#[test]
fn kills_leave_mongodb_equal_to_the_source() {
    if testkit::has_conda() {
        run(&every(3), threads(1, 2), |_, _| vec![Target::Store(Store::MongoDb)]);
    }
}

/// Each table takes HBase a second to make, and as long to drop. A thousand fill its heap, so the long form starts afresh.
#[test]
fn kills_leave_hbase_equal_to_the_source() {
    for (number, seeds) in every(25).chunks(50).enumerate() {
        if number > 0 {
            services("stop hbase");
        }
        run(seeds, threads(1, 2), |_, _| vec![Target::Store(Store::HBase)]);
    }
}

#[test]
fn a_failing_history_shrinks_to_the_steps_that_matter() {
    let history = History::of(1);
    let needed = [history.steps[3].1, history.steps[40].1];
    let has_both =
        |history: &History| needed.iter().all(|seed| history.steps.iter().any(|step| step.1 == *seed));
    assert_eq!(shrink(history, has_both).steps.iter().map(|step| step.1).collect::<Vec<_>>(), needed);
}

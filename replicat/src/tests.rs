//! The real loop with handlers that a test controls.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use groups::{Activity, Home, Program, Run, RunSpec, Stop};
use handlers::{
    Epoch, Handler, Host, Named, Occasion, Operation, Recovered, StoredPosition, TableId, Urgency, Written,
};
use params::Params;
use testkit::{TestChange, TestTrail, insert, table, wait_for};
use trail::model::{TableDef, UtcTime};
use trail::{Result, TrailPath, disk};

use crate::{Checkpoint, RunOptions, Targets, checkpoint, deliver_to};

#[derive(Default)]
struct Target {
    /// The index of each operation that was committed, and whether it was its transaction's last.
    commits: Mutex<Vec<Vec<(u64, bool)>>>,
    is_blocked: AtomicBool,
    is_impatient: bool,
}

impl Target {
    fn commits(&self) -> Vec<Vec<(u64, bool)>> {
        self.commits.lock().unwrap().iter().filter(|commit| !commit.is_empty()).cloned().collect()
    }

    fn wait_for(&self, count: usize) {
        wait_for("the commits", || (self.commits().concat().len() >= count).then_some(()));
    }
}

struct Recorder(Arc<Target>, Host, Vec<(u64, bool)>);

impl Handler for Recorder {
    fn describe(&self) -> String {
        "a test".to_owned()
    }

    fn recover(&mut self) -> Result<Recovered> {
        Ok(Recovered::NotKept)
    }

    fn define(&mut self, _: TableId, _: &Arc<TableDef>) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        self.2.push((operation.index, operation.is_last));
        Ok(Written::Taken)
    }

    fn urgency(&self) -> Urgency {
        if self.0.is_impatient { Urgency::Now } else { Urgency::Normal }
    }

    fn commit(&mut self, reached: &StoredPosition, _: Occasion) -> Result<StoredPosition> {
        if self.0.is_blocked.load(Ordering::SeqCst) {
            self.1.waiting("waiting for the test");
            wait_for("the test", || (!self.0.is_blocked.load(Ordering::SeqCst)).then_some(()));
            self.1.working();
        }
        self.0.commits.lock().unwrap().push(std::mem::take(&mut self.2));
        Ok(reached.clone())
    }
}

impl Targets for Vec<Arc<Target>> {
    fn handlers(&mut self, host: &Host) -> Result<Vec<Named>> {
        let named = |(index, target): (usize, &Arc<Target>)| Named {
            name: format!("h{index}"),
            handler: Box::new(Recorder(target.clone(), host.clone(), Vec::new())),
        };
        Ok(self.iter().enumerate().map(named).collect())
    }
}

/// Runs a group that maps `S.T` while `test` does.
fn with_group(mut targets: Vec<Arc<Target>>, test: impl FnOnce(&mut TestTrail, &Run)) {
    let (folder, name) = (tempfile::tempdir().unwrap(), "rep".parse().unwrap());
    let (home, path) = (Home::at(folder.path()), folder.path().join("or"));
    let added = Checkpoint::at_start_of(&TrailPath::Series(path.clone()), Epoch(1), UtcTime::now()).unwrap();
    checkpoint::file(disk::os(), &home, &name).store(&added).unwrap();
    let text = "REPLICAT rep\nTARGETDB LIBFILE libggjava.so SET property=p\nMAP S.T, TARGET S.T;\n";
    let params = Params::parse(folder.path(), Path::new("rep.prm"), text, params::Program::Replicat).unwrap();
    let spec = RunSpec { program: Program::Replicat, name: Some(&name), report_file: None };
    let (run, mut trail) =
        (Run::unreported(&home, &spec, Stop::default(), disk::os()), TestTrail::open(path));
    let running = run.clone();
    let group =
        std::thread::spawn(move || deliver_to(&running, &params, &RunOptions::default(), &mut targets));
    test(&mut trail, &run);
    run.stop().request();
    group.join().unwrap().unwrap();
}

fn row(name: &str) -> TestChange {
    insert(&table(&format!("S.{name}(ID NUMBER KEY)")), "1")
}

#[test]
fn a_blocked_handler_holds_up_no_other_and_catches_up_in_few_commits() {
    let (slow, quick) =
        (Arc::new(Target { is_blocked: true.into(), ..Target::default() }), Arc::new(Target::default()));
    with_group(vec![slow.clone(), quick.clone()], |trail, run| {
        for count in 1..=20 {
            trail.commit(&[row("T")]);
            quick.wait_for(count);
        }
        let is_waiting = Activity::Waiting("waiting for the test".to_owned());
        wait_for("the status", || (run.status().activity == is_waiting).then_some(()));
        assert!(slow.commits().is_empty());
        slow.is_blocked.store(false, Ordering::SeqCst);
        wait_for("the status", || (run.status().activity == Activity::CaughtUp).then_some(()));
        assert_eq!(slow.commits().concat().len(), 20);
        assert!(slow.commits().len() <= 4, "{:?}", slow.commits());
        assert_eq!(run.status().statistics.total().operations(), 20);
    });
}

#[test]
fn the_last_operation_is_known_across_batches_and_unselected_records() {
    let target = Arc::new(Target::default());
    with_group(vec![target.clone()], |trail, _| {
        trail.commit(&[vec![row("T"); 5000], vec![row("OTHER"); 140_000]].concat());
        target.wait_for(5000);
    });
    assert!(target.commits().concat().into_iter().eq((0..5000).map(|index| (index, index == 4999))));
}

#[test]
fn an_urgent_commit_falls_between_two_records_also_among_unselected_ones() {
    let target = Arc::new(Target { is_impatient: true, ..Target::default() });
    with_group(vec![target.clone()], |trail, _| {
        trail.commit(&[vec![row("T"); 2], vec![row("OTHER"); 70_000], vec![row("T")]].concat());
        target.wait_for(3);
    });
    assert_eq!(target.commits(), [[(0, false)], [(1, false)], [(70_002, true)]]);
}

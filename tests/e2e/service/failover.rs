//! Each stage of a pipeline dies in turn, and its standby takes over.

use std::sync::atomic::{AtomicBool, Ordering};

use testkit::{Running, Sandbox, TestTrail, json_lines, wait_until};

use super::{Served, signal};
use crate::postgres_source::{Pipeline, contents};
use crate::sites::{Site, commit_rows, ids};

fn await_standby(process: &Running) {
    wait_until("a standby", || process.stderr().contains("standing by"));
}

fn await_run(process: &Running) {
    wait_until("a process to take the group", || process.stderr().contains("taking "));
}

/// Ends the load also when the test fails.
struct Load<'a>(&'a AtomicBool);

impl Drop for Load<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

#[test]
fn the_targets_health_names_each_stage_that_dies_and_its_standby_leaves_the_target_exact() {
    let pipeline = Pipeline::with(
        "CREATE TABLE t (id serial PRIMARY KEY, n int); CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL",
    );
    let (source, target, name) = (Sandbox::default(), pipeline.home(), &pipeline.name);
    pipeline.configure("SNAPSHOT\nHEARTBEAT 1s", "TABLE *.*;");
    source.write(&pipeline.file(), target.read(&pipeline.file()));
    let port = testkit::free_port();
    source.write(
        "dirprm/pmp.prm",
        format!("EXTRACT pmp\nRMTHOST 127.0.0.1, MGRPORT {port}\nRMTTRAIL dirdat/or\nPASSTHRU\n"),
    );
    source.ok(&format!("extract add {name}"));
    source.ok("extract add pmp --source-trail dirdat/or");
    target.write("dirprm/mgr.prm", format!("PORT {port}\nSTATUSPAGE OFF\n"));

    let stages = [
        (&source, format!("extract run {name} --standby"), "the extract writes nothing"),
        (
            &source,
            "extract run pmp --standby".to_owned(),
            "the pump or other sender of dirdat/or at 127.0.0.1 is not connected",
        ),
        (target, "trail manager --standby".to_owned(), "the manager, which receives dirdat/or, does not run"),
    ];
    let mut active = stages.each_ref().map(|(home, line, _)| home.spawn(line));
    let replicat = || Served::start(target, "replicat run rep --standby --lag-critical 2s");
    let first = replicat();
    let has_lag = |served: &Served| served.get("/metrics").1.contains("redotrail_end_to_end_lag_seconds{");
    wait_until("a heartbeat at the target", || has_lag(&first));

    let is_loaded = AtomicBool::new(true);
    let last = std::thread::scope(|scope| {
        let _load = Load(&is_loaded);
        scope.spawn(|| {
            while is_loaded.load(Ordering::Relaxed) {
                pipeline.source.sql("INSERT INTO t (n) VALUES (0); UPDATE t SET n = n + 1 WHERE id % 9 = 0; INSERT INTO log VALUES (1); SELECT pg_sleep(0.05)");
            }
        });
        for ((home, line, blame), active) in stages.iter().zip(&mut active) {
            first.await_health(200, "ok");
            let standby = home.spawn(line);
            await_standby(&standby);
            // It is held back until the fault has been seen.
            signal(standby.id(), "STOP");
            std::mem::replace(active, standby).kill();
            first.await_health(503, blame);
            signal(active.id(), "CONT");
            await_run(active);
        }
        first.await_health(200, "ok");

        let second = replicat();
        await_standby(&second.process);
        let third = replicat();
        await_standby(&third.process);
        assert_eq!(
            json_lines(&target.ok("replicat info rep --json").stdout)[0]["standbys"]
                .as_array()
                .unwrap()
                .len(),
            2
        );
        signal(third.process.id(), "STOP");
        // A frozen process is ended, so that it can write nothing when it would wake.
        let frozen = [first.process.id(), active[0].id()];
        let extract = source.spawn(&stages[0].1);
        await_standby(&extract);
        frozen.into_iter().for_each(|process| signal(process, "STOP"));
        second.await_health(503, "REPLICAT REP is");
        await_run(&second.process);
        await_run(&extract);
        assert_eq!(
            [first.process.wait().code, std::mem::replace(&mut active[0], extract).wait().code],
            [None; 2]
        );

        second.await_health(200, "ok");
        second.process.kill();
        signal(third.process.id(), "CONT");
        await_run(&third.process);
        third
    });
    last.await_health(200, "ok");
    wait_until("the target to equal the source", || contents(&pipeline.target) == contents(&pipeline.source));
    assert!(pipeline.source.sql("SELECT count(*) > 50 FROM log") == ["t"]);

    // A stopped extract is a dead source too, in either home.
    let [extract, ..] = active;
    extract.terminate().expect(0);
    last.await_health(503, "behind the source");
    assert!(
        source.ok("trail shell -c 'info heartbeattable'").stdout.contains("a heartbeat is due every 1 s")
    );
    source.ok(&format!("extract delete {name}"));
}

#[test]
fn a_standby_respects_an_operators_stop_and_takes_over_after_sigterm() {
    let site = Site::default();
    let mut trail = TestTrail::open(site.path("dirdat/or"));
    commit_rows(&mut trail, 0..3);
    site.file_replicat("r1", "APP.*, TARGET BD.*");
    site.ggsci("add replicat r1, exttrail dirdat/or\nstart r1");
    let standby = Served::start(&site, "replicat run r1 --standby");
    await_standby(&standby.process);
    site.await_reply("info r1", "Standbys             process");
    // Its commits are years old, and with no heartbeats that says nothing.
    site.await_reply("lag r1", "End-to-end lag: unknown");
    standby.await_health(200, "ok");

    site.ggsci("stop r1");
    wait_until("the standby to hold back", || {
        standby.process.stderr().contains("an operator has stopped R1")
    });
    site.ggsci("alter r1, extseqno 0");
    site.ok("replicat run r1 --until-end");
    let late = site.spawn("replicat run r1 --standby");
    wait_until("a later standby to hold back", || late.stderr().contains("an operator has stopped R1"));
    late.terminate().expect(0);
    commit_rows(&mut trail, 3..6);
    let started = site.spawn("replicat run r1");
    site.await_reply("info r1", &format!("Process ID           {}", started.id()));
    started.terminate().expect(0);
    await_run(&standby.process);
    commit_rows(&mut trail, 6..9);
    site.await_reply("info r1 showch", "caught up");
    standby.process.terminate().expect(0);
    site.ok("replicat run r1 --until-end");
    let mut delivered = ids(&site.delivered("r1"));
    delivered.sort_unstable();
    assert_eq!(delivered, Vec::from_iter(0..9));
}

#[test]
fn retries_fail_the_health_check_once_they_have_lasted() {
    let home = Sandbox::default();
    commit_rows(&mut TestTrail::open(home.path("dirdat/or")), 0..1);
    let closed = testkit::free_port();
    crate::file_targets::add_replicat(
        &home,
        &[("db", format!("type=mirror url=postgres://me@127.0.0.1:{closed}/db"))],
    );
    let served = Served::start(&home, "replicat run rep --lag-critical 1s");
    served.await_health(503, "REPLICAT REP has been stuck for");
    assert_eq!(served.get("/live").0, 200);
}

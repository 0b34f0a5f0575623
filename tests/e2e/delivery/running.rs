//! A group while it runs: following, stopping, dying, and runs that have no group.

use std::time::Duration;

use testkit::{Sandbox, TestTrail, read, repository, wait_until};
use trail::{TrailPath, WriterOptions};

use super::{Site, assert_holds, inserts, items, trail_from};

#[test]
fn a_running_group_says_what_it_waits_for_and_follows_the_trail() {
    let site = Site::new();
    assert_holds(&site.ok("replicat add rep --trail dirdat/or").stdout, &["waiting for the first file"]);
    site.deliver("").expect(1).says(&["has no files"]);
    let running = site.spawn("replicat run rep");
    let await_reason =
        |reason: &str| wait_until(reason, || site.info()["reason"].as_str().unwrap().contains(reason));
    await_reason("waiting for the first file of dirdat/or");
    site.run("replicat alter rep --begin now").expect(1).says(&["already running"]);
    let mut trail = trail_from(&site, 41);
    trail.commit(&inserts(1..=2));
    trail.roll();
    trail.commit(&inserts(3..=3));
    wait_until("the second commit", || site.info()["delivered_scn"] == 1020);
    await_reason("caught up");
    running.terminate().expect(0);
    site.delivers("", 1..=3);
}

#[test]
fn kills_at_any_moment_leave_two_handlers_with_each_change_once() {
    let site = Site::new();
    site.handlers(&["a", "b"]);
    site.parameters("GROUPTRANSOPS 20\nMAXTRANSOPS 7");
    let (mut trail, mut random, mut last) = (trail_from(&site, 0), fastrand::Rng::with_seed(3), 0);
    site.ok("replicat add rep --trail dirdat/or");
    for round in 0..25 {
        for _ in 0..20 {
            let (transaction, first) = (trail.next_transaction(), last + 1);
            last += random.i64(1..60);
            trail.write(&transaction, &inserts(first..=last));
        }
        trail.sync();
        let running = site.spawn("replicat run rep");
        wait_until("the start", || running.stderr().contains("handler b starts"));
        std::thread::sleep(Duration::from_millis(random.u64(0..40)));
        assert_eq!(running.kill().code, None);
        if round % 5 == 4 {
            // Also when it stopped inside a transaction, suppression knows how much of that was delivered.
            site.ok("replicat alter rep --extseqno 0");
        }
    }
    site.delivers("", 1..=last);
    assert_eq!(site.take("b"), Vec::from_iter(1..=last));
}

#[test]
fn maxtransops_commits_inside_a_transaction_and_says_so() {
    let (site, mut trail) = Site::with_trail();
    site.parameters("MAXTRANSOPS 2");
    assert!(!site.delivers("", 1..=12).stderr.contains("in parts"));
    trail.commit(&inserts(13..=17));
    let third = site.pos_of(15).parse::<trail::Position>().unwrap();
    site.delivers("", 13..=17)
        .says(&[&format!("transaction 1.1.7 (commit SCN 1070) in parts, the first ending at {third}")]);
}

#[test]
fn a_specialrun_keeps_no_position_and_obeys_begin_and_end() {
    let (site, _trail) = Site::with_trail();
    let mut load = TestTrail::with(TrailPath::Single(site.path("dirdat/initld")), WriterOptions::default());
    load.snapshot(&[read(&items(), "1|a"), read(&items(), "2|b")]);
    load.close();
    let special = |lines: &str| {
        site.write(
            "dirprm/once.prm",
            site.read("dirprm/rep.prm").replace("REPLICAT rep", &format!("SPECIALRUN\n{lines}")),
        );
        let output = site.ok("replicat paramfile dirprm/once.prm reportfile dirrpt/once.rpt");
        assert_eq!(output.stdout + &output.stderr, "");
        site.take("a")
    };
    for _ in 0..2 {
        assert_eq!(special("END RUNTIME\nEXTFILE dirdat/initld"), [1, 2]);
    }
    assert_holds(&site.read("dirrpt/once.rpt"), &["SPECIALRUN", "2 operations"]);
    assert_eq!(
        special("EXTTRAIL dirdat/or\nBEGIN 2024-05-01 10:00:02\nEND 2024-05-01 10:00:03"),
        [3, 4, 5, 6]
    );
    assert_eq!(site.list("dirchk"), ["REP.cpr"]);
}

#[test]
fn the_sample_for_files_runs() {
    let home = Sandbox::default();
    for name in ["dirprm/rfiles.prm", "dirprm/files.props"] {
        home.write(name, std::fs::read(repository().join(name)).unwrap());
    }
    trail_from(&home, 0).commit(&inserts(1..=3));
    home.ok("replicat add rfiles --trail dirdat/or");
    home.ok("replicat paramfile dirprm/rfiles.prm --until-end");
    let [json, avro] =
        ["json", "avro"].map(|kind| format!("dirout/{kind}/{}", home.list(&format!("dirout/{kind}"))[0]));
    assert_eq!(testkit::json_lines(&home.read(&json)).len(), 3);
    assert!(std::fs::read(home.path(&avro)).unwrap().starts_with(b"Obj\x01"));
}

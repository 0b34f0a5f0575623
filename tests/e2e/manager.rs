//! `trail manager` and `trail purge`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use testkit::{Sandbox, wait_for, wait_until};

use crate::sites::{Site, assert_has, commit_rows, receiver, small_files};

/// Ten rows in each of the files 0 to 4, and an empty file 5.
fn site() -> Site {
    let site = Site::default();
    let mut trail = small_files(&site, "dirdat/or", 1 << 20);
    for file in 0..5 {
        commit_rows(&mut trail, file * 10..file * 10 + 10);
        trail.roll();
    }
    site.file_replicat("r1", "APP.*, TARGET BD.*");
    site
}

fn oldest(site: &Site) -> String {
    site.list("dirdat").remove(0)
}

fn pid(site: &Site) -> Option<u64> {
    serde_json::from_str::<serde_json::Value>(&site.ok("replicat info r1 --json").stdout).expect("JSON")["pid"]
        .as_u64()
}

#[test]
fn purging_keeps_what_a_stopped_replicat_or_a_sender_needs_and_says_who() {
    let site = site();
    assert_has(&site.ok("trail purge dirdat/or").stdout, &["removed 0 files", "no group or sender"]);
    std::os::unix::fs::symlink("dirdat", site.path("link")).unwrap();
    site.ok("replicat add r1 --trail link/or --extseqno 2");
    let plan = site.ok("trail purge dirdat/or --dry-run").stdout;
    assert_has(
        &plan,
        &[
            "would remove dirdat/or000001\n",
            "from dirdat/or000002 on",
            "REPLICAT R1 (STOPPED) is at sequence 2",
        ],
    );
    assert_eq!(oldest(&site), "or000000");
    site.ok("trail purge ./dirdat/or");
    assert_eq!(oldest(&site), "or000002");

    let target = Sandbox::default();
    let (_receiver, port) = receiver(&target, "");
    site.ok(&format!("trail ship dirdat/or --to {port} --until-end"));
    let mut trail = small_files(&site, "dirdat/or", 1 << 20);
    trail.last = 5;
    (0..3).for_each(|_| trail.roll());
    site.ok("replicat run r1 --until-end");
    assert_has(
        &site.ok("trail purge dirdat/or").stdout,
        &[&format!("`trail ship` to 127.0.0.1:{port}/or"), "is at sequence 5"],
    );
    assert_eq!(oldest(&site), "or000005");

    site.ok(&format!("trail ship dirdat/or --to {port} --forget"));
    site.ok("replicat delete r1");
    assert_has(&site.ok("trail purge dirdat/or --keep-for 1h").stdout, &["removed 0 files", "written only"]);
    site.ok("trail purge dirdat/or --keep-for 0 --keep-files 3");
    assert_eq!(oldest(&site), "or000006");
}

#[test]
fn purging_spares_the_file_that_the_writer_resumes_from_and_stops_at_a_damaged_checkpoint() {
    let site = site();
    let mut trail = small_files(&site, "dirdat/or", 1000);
    trail.writer.begin(&testkit::transaction(6)).unwrap();
    let change = testkit::insert(&testkit::table("APP.T(ID NUMBER KEY)"), "1");
    (0..100).for_each(|_| trail.writer.change(&change.table, &change.at(trail::model::Scn(1))).unwrap());
    drop(trail);
    assert!(site.list("dirdat").len() > 7);

    site.write("dirchk/R9.cpr", "torn");
    site.run("trail purge dirdat/or --keep-for 0")
        .expect(1)
        .says(&["cannot tell who needs dirdat/or", "R9.cpr"]);
    assert_eq!(oldest(&site), "or000000");
    fs::remove_file(site.path("dirchk/R9.cpr")).unwrap();
    assert_has(
        &site.ok("trail purge dirdat/or --keep-for 0").stdout,
        &["from dirdat/or000005 on", "writer resumes from it"],
    );
    commit_rows(&mut small_files(&site, "dirdat/or", 1000), 50..51);
    assert_eq!(site.dump("dirdat/or").len(), 1);
}

#[test]
fn the_manager_purges_by_checkpoints_and_age() {
    let site = site();
    site.ok("replicat add r1 --trail dirdat/or --extseqno 1");
    site.write("dirdat/zz000001", "one of GoldenGate's files");
    for name in ["or000000", "or000001", "or000002", "zz000001"] {
        let file = File::options().write(true).open(site.path("dirdat").join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3 * 3600)).unwrap();
    }
    let _manager = site.manager("PURGEOLDEXTRACTS ./dirdat/*, USECHECKPOINTS, MINKEEPHOURS 2\nPURGEOLDEXTRACTS dirdat/or\nCHECKSECONDS 1");
    site.await_reply(
        "view report mgr",
        "keeping dirdat/or000001 and the files after it: REPLICAT R1 (STOPPED)",
    );
    assert_eq!(oldest(&site), "or000001");
    site.ok("replicat run r1 --until-end");
    site.await_reply("view ggsevt", "keeping dirdat/or000003 and the files after it: it was written only");
    assert_eq!(site.list("dirdat"), ["or000003", "or000004", "or000005", "zz000001"]);
}

#[test]
fn the_manager_starts_groups_and_restarts_abended_ones_up_to_a_limit() {
    let site = site();
    site.file_replicat("other", "APP.*, TARGET BD.*");
    site.ggsci("add replicat r1 exttrail dirdat/or\nadd replicat other exttrail dirdat/or");
    let manager = site.manager("AUTOSTART REPLICAT R*\nAUTORESTART ER *, RETRIES 1, WAITSECONDS 0");
    let crash = |pid: u64| {
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &format!("kill -9 {pid}")])
                .status()
                .unwrap()
                .success()
        )
    };
    let first = wait_for("the start", || pid(&site));
    crash(first);
    let second = wait_for("the restart", || pid(&site).filter(|pid| *pid != first));
    crash(second);
    site.await_reply("view report mgr", "REPLICAT R1 has abended after 1 restart");
    wait_until("the health check", || manager.get("/health") == (503, "REPLICAT R1 has abended\n".into()));
    assert_eq!(site.ggsci("status *"), "REPLICAT OTHER: STOPPED\nREPLICAT R1: ABENDED\n");

    site.ggsci("stop r1\nstart other");
    wait_until("the health check", || manager.get("/health") == (200, "ok\n".into()));
    manager.process.terminate().expect(0);
    assert_eq!(site.ggsci("status other"), "REPLICAT OTHER: RUNNING\n");
}

#[test]
fn a_lag_that_grows_is_a_warning_and_fails_the_health_check() {
    let site = site();
    fs::remove_file(site.path("dirdat/or000002")).unwrap();
    site.ggsci("add replicat r1 exttrail dirdat/or\nstart r1");
    let manager = site.manager("LAGCRITICALSECONDS 1");
    let log = site.await_reply("view ggsevt", "WARNING Redotrail MANAGER:  lag for REPLICAT R1 is ");
    wait_until("the health check", || manager.get("/health").1.starts_with("REPLICAT R1 has been stuck for"));
    assert!(!log.contains("ERROR"), "{log}");
}

#[test]
fn the_shell_starts_and_stops_the_manager_and_access_rules_guard_it() {
    let site = site();
    site.write("dirprm/MGR.prm", "PORT 0\nSTATUSPAGE OFF\nLISTEN 0.0.0.0\n");
    site.shell("start mgr").expect(1).says(&["MANAGER did not start", "needs credentials"]);
    site.write("dirprm/MGR.prm", "PORT 0\nSTATUSPAGE OFF\nACCESSRULE, PROG *, IPADDR *, ALLOW\nACCESSRULE, IPADDR 127.*, PRI 1, DENY\n");
    let reply = site.ggsci("start manager\ninfo mgr");
    assert_has(&reply, &["Manager started.\n\nManager is running (IP port "]);
    let port = crate::sites::port_in(&reply, "listening on 127.0.0.1:").unwrap();
    let sender = site.spawn(&format!("trail ship dirdat/or --to {port} --as copy"));
    site.await_reply("view report mgr", "127.0.0.1 is turned away by ACCESSRULE");
    sender.terminate().expect(0);
    assert!(!site.path("dirdat/copy000000").exists());
    assert_has(&site.ggsci("stop mgr\ny\ninfo mgr"), &["Manager stopped.\n\nManager is DOWN!\n"]);
}

#[test]
fn the_manager_receives_trails_and_shows_them() {
    let (source, target) = (site(), Site::default());
    crate::sites::share_a_secret(&source, &target);
    let manager = target.manager("TRAILFOLDER incoming");
    source.ok(&format!("trail ship dirdat/or --to {} --until-end", manager.port));
    assert_eq!(target.dump("incoming/or"), source.dump("dirdat/or"));
    wait_until("the metrics", || {
        manager.get("/metrics").1.contains("redotrail_received_seqno{trail=\"incoming/or\"} 5")
    });
    assert_has(&manager.get("/").1, &["<title>incoming/or</title>"]);
}

#[test]
fn the_command_of_each_systemd_unit_runs_and_stops_cleanly_on_sigterm() {
    let site = site();
    site.write("dirprm/mgr.prm", "PORT 0\nSTATUSPAGE OFF\n");
    site.write("dirprm/e1.prm", "EXTRACT e1\nSOURCEFILE dirlog/*\nEXTTRAIL dirdat/ex\nTABLE APP.*;\n");
    site.ggsci("add extract e1 tranlog\nadd replicat r1 exttrail dirdat/or");
    for (unit, instance, row) in [
        ("manager", "", "MANAGER     "),
        ("extract@", "e1", "EXTRACT     "),
        ("replicat@", "r1", "REPLICAT    "),
    ] {
        let unit =
            fs::read_to_string(testkit::repository().join(format!("systemd/redotrail-{unit}.service")))
                .unwrap();
        let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/")).unwrap();
        let service = site.spawn(&command.replace("%i", instance));
        site.await_reply("info all", &format!("{row}RUNNING"));
        service.terminate().expect(0);
        assert_has(&site.ggsci("info all"), &[&format!("{row}STOPPED")]);
    }
}

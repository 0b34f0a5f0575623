//! The recoveries of docs/tasks/runbook.md, on a source home and a target home.

use std::fs;
use std::process::Command;

use testkit::{Proxy, Running, wait_for};
use workload::Workload;

use crate::sites::{Site, assert_has, port_in, receiver};

struct Pair {
    source: Site,
    target: Site,
    workload: Workload,
    proxy: Proxy,
    committed: usize,
    _receiver: Running,
}

impl Pair {
    /// With 200 changes delivered.
    fn new() -> Self {
        let (source, target, workload) = (Site::default(), Site::default(), Workload::shop(9));
        let (proxy, (_receiver, port)) = (Proxy::start(Default::default()), receiver(&target, ""));
        proxy.lead_to(Some(port));
        source.write("tables.sql", workload.create_tables());
        let mut pair = Self { source, target, workload, proxy, committed: 0, _receiver };
        pair.name_the_trail("or");
        pair.source.ggsci("add extract ggext, tranlog, begin now\nadd extract pmp, exttrailsource dirdat/or");
        pair.target.file_replicat("r1", "*.*, TARGET *.*");
        pair.target.ggsci("add replicat r1, exttrail dirdat/or");
        pair.mine_more();
        pair.assert_all_arrives_once();
        pair
    }

    fn name_the_trail(&self, prefix: &str) {
        let (trail, port) = (format!("dirdat/{prefix}"), self.proxy.port);
        let extract = format!(
            "EXTRACT ggext\nSOURCEFILE rows.jsonl\nTABLEDEFS tables.sql\nEXTTRAIL {trail}, SIZE 16KB\nTABLE *.*;\n"
        );
        self.source.write("dirprm/ggext.prm", extract);
        self.source.write(
            "dirprm/pmp.prm",
            format!("EXTRACT pmp\nRMTHOST localhost, MGRPORT {port}\nRMTTRAIL {trail}\nPASSTHRU\n"),
        );
    }

    fn mine_more(&mut self) {
        self.source.append("rows.jsonl", self.workload.export(200).rows);
        self.committed += 200;
        self.source.ok("extract run ggext --until-end");
    }

    #[track_caller]
    fn assert_all_arrives_once(&self) {
        self.source.ok("extract run pmp --until-end");
        self.target.ok("replicat run r1 --until-end");
        assert_eq!(self.target.delivered("r1").len(), self.committed);
    }
}

#[test]
fn lost_checkpoints_are_added_again() {
    let mut pair = Pair::new();
    fs::remove_dir_all(pair.source.path("dirchk")).unwrap();
    pair.source.ggsci("add extract ggext, tranlog\nadd extract pmp, exttrailsource dirdat/or");
    pair.target.write("dirchk/R1.cpr", "torn");
    assert_has(&pair.target.shell("info all").expect(1).says(&["R1.cpr"]).stdout, &["R1          unknown"]);
    pair.target.ggsci("delete r1\nadd replicat r1, exttrail dirdat/or");
    pair.mine_more();
    pair.assert_all_arrives_once();
}

#[test]
fn a_file_that_is_lost_everywhere_is_mined_again_into_a_new_trail() {
    let mut pair = Pair::new();
    pair.mine_more();
    fs::remove_dir_all(pair.source.path("dirdat")).unwrap();
    let checkpoints = pair.target.ggsci("info r1, showch");
    let scn =
        checkpoints.lines().find_map(|line| line.trim().strip_prefix("Latest CSN delivered: ")).unwrap();
    pair.name_the_trail("o2");
    pair.source.ggsci(&format!("alter ggext, scn {scn}\nalter pmp, exttrailsource dirdat/o2"));
    pair.source.ok("extract run ggext --until-end");
    pair.target.ggsci("alter r1, exttrail dirdat/o2");
    pair.assert_all_arrives_once();
}

#[test]
fn a_receiver_that_cannot_write_stays_up_and_its_sender_says_why() {
    let mut pair = Pair::new();
    pair.mine_more();
    let mut full = Running::start(pair.target.command_on_full_disk("trail receive --listen 0"));
    pair.proxy.lead_to(Some(wait_for("the receiver", || port_in(&full.stdout(), "127.0.0.1:"))));
    pair.source.ggsci("start pmp");
    pair.source.await_reply("info pmp", "cannot write dirdat/or0000");
    assert!(!full.has_ended());

    let (_roomy, port) = receiver(&pair.target, "");
    pair.proxy.lead_to(Some(port));
    pair.source.await_reply("lag pmp", "At EOF");
    pair.source.ggsci("stop pmp");
    pair.assert_all_arrives_once();
}

#[test]
fn a_restored_source_trail_is_shipped_under_a_new_name() {
    let mut pair = Pair::new();
    let copied =
        Command::new("cp").args(["-a", "dirdat", "backup"]).current_dir(pair.source.path("")).status();
    assert!(copied.unwrap().success());
    for _ in 0..2 {
        pair.mine_more();
    }
    pair.assert_all_arrives_once();
    fs::remove_dir_all(pair.source.path("dirdat")).unwrap();
    fs::rename(pair.source.path("backup"), pair.source.path("dirdat")).unwrap();
    pair.mine_more();
    pair.source.run("extract run pmp --until-end").expect(1).says(&["another trail"]);
    pair.source.write("dirprm/pmp.prm", pair.source.read("dirprm/pmp.prm").replace("dirdat/or", "dirdat/o2"));
    pair.target.ggsci("alter r1, exttrail dirdat/o2");
    pair.assert_all_arrives_once();
}

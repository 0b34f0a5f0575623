//! Folders that are restored, groups that are added again, and trails that have taken another course.

use std::fs;
use std::process::Command;

use testkit::{TestTrail, transaction, wait_until};
use trail::model::{Scn, Transaction};

use super::{Site, assert_holds, inserts, trail_from};

impl Site {
    fn back_up(&self, folder: &str) {
        let copied = Command::new("cp")
            .arg("-a")
            .arg(self.path(folder))
            .arg(self.path(&format!("{folder}.bak")))
            .status();
        assert!(copied.unwrap().success());
    }

    fn restore(&self, folder: &str) {
        fs::remove_dir_all(self.path(folder)).unwrap();
        fs::rename(self.path(&format!("{folder}.bak")), self.path(folder)).unwrap();
    }

    /// With a backup of `dirdat` from before the transactions 7 and 8, which hold the rows 13 to 16.
    fn with_backup() -> Self {
        let (site, mut trail) = Self::with_trail();
        site.back_up("dirdat");
        trail.commit(&inserts(13..=14));
        trail.commit(&inserts(15..=16));
        site
    }

    fn restore_trail(&self) -> TestTrail {
        self.restore("dirdat");
        TestTrail { last: 6, ..trail_from(self, 41) }
    }

    fn ids(&self, folder: &str) -> Vec<i64> {
        let text: String =
            self.list(folder).iter().map(|name| self.read(&format!("{folder}/{name}"))).collect();
        testkit::json_lines(&text).iter().map(|record| record["after"]["ID"].as_i64().unwrap()).collect()
    }
}

/// The same two transactions at other RBAs, and one more.
fn mine_again(trail: &mut TestTrail) {
    trail.write(&transaction(7), &inserts(13..=14));
    trail.write(&transaction(8), &inserts(15..=16));
    trail.write(&transaction(9), &inserts(17..=17));
    trail.sync();
}

#[test]
fn a_restored_trail_is_waited_for_and_the_place_in_it_is_found_by_the_last_commit() {
    let site = Site::with_backup();
    site.delivers("", 1..=16);
    let mut trail = site.restore_trail();
    site.deliver("").expect(1).says(&["transaction 1.1.8", "it ends before that", "let it be mined"]);
    let running = site.spawn("replicat run rep");
    wait_until("the reason", || {
        site.info()["reason"].as_str().is_some_and(|reason| reason.contains("to reach transaction 1.1.8"))
    });
    mine_again(&mut trail);
    wait_until("the delivery", || site.info()["delivered_scn"] == 1090);
    running.terminate().expect(0).says(&["has been written anew"]);
    assert_eq!(site.take("a"), [17]);
    site.delivers("", []);
}

#[test]
fn a_trail_that_is_restored_under_a_running_group_is_noticed() {
    let site = Site::with_backup();
    let running = site.spawn("replicat run rep");
    wait_until("the delivery", || site.info()["delivered_scn"] == 1080);
    let mut trail = site.restore_trail();
    mine_again(&mut trail);
    trail.last = 9;
    trail.commit(&inserts(18..=30));
    wait_until("the delivery", || site.info()["delivered_scn"] == 1100);
    running.terminate().expect(0);
    assert_eq!(site.take("a"), Vec::from_iter(1..=30));
}

#[test]
fn other_commits_at_the_very_same_position_stop_the_group_until_it_is_loaded_afresh() {
    let site = Site::with_backup();
    site.delivers("", 1..=16);
    let before = site.dump("dirdat/or").pop().unwrap()["pos"].clone();
    let mut trail = site.restore_trail();
    trail.commit(&inserts(13..=14));
    trail.write(&Transaction { commit_scn: Scn(1081), ..transaction(8) }, &inserts(25..=26));
    trail.sync();
    assert_eq!(site.dump("dirdat/or").pop().unwrap()["pos"], before);
    trail.last = 8;
    trail.commit(&inserts(27..=27));
    let advice =
        "replicat alter rep --after-scn SCN --accept-gap, then replicat run rep --no-filter-duplicates";
    site.deliver("").expect(1).says(&["goes another way with transaction 1.1.8 (commit SCN 1081)", advice]);
    site.ok("trail shell -c 'ALTER rep, SCN 1082, ACCEPTGAP'");
    site.delivers("--no-filter-duplicates", [27]);
}

#[test]
fn lower_scns_in_a_new_trail_are_not_taken_for_duplicates() {
    let (site, _trail) = Site::with_trail();
    site.delivers("", 1..=12);
    let mut other = TestTrail::open(site.path("dirdat/o2"));
    other.write(&Transaction { commit_scn: Scn(1045), ..transaction(20) }, &inserts(20..=20));
    other.sync();
    site.ok("replicat alter rep --trail dirdat/o2");
    site.deliver("").expect(1).says(&["does not lead there", "as after a failover"]);
    other.write(&Transaction { commit_scn: Scn(1065), ..transaction(21) }, &inserts(21..=21));
    other.sync();
    site.deliver("").expect(1).says(&["goes another way"]);
    site.delivers("--no-filter-duplicates", 20..=21);
}

#[test]
fn a_restored_dirchk_repeats_nothing_and_restored_files_get_what_they_lack() {
    let (site, mut trail) = Site::with_trail();
    site.deliver("").expect(0);
    site.back_up("dirchk");
    site.back_up("a");
    trail.commit(&inserts(13..=14));
    site.deliver("").expect(0);
    site.restore("dirchk");
    site.deliver("").expect(0).says(&["receipt counts"]);
    assert_eq!(site.ids("a"), Vec::from_iter(1..=14));
    site.restore("a");
    site.deliver("").expect(0).says(&["behind the checkpoint"]);
    assert_eq!(site.ids("a"), Vec::from_iter(1..=14));
}

#[test]
fn files_that_are_restored_from_before_the_first_receipt_stop_the_group() {
    let (site, _trail) = Site::with_trail();
    site.deliver("").expect(0);
    fs::remove_dir_all(site.path("a")).unwrap();
    site.deliver("").expect(0).says(&["unless a consumer has taken the files"]);
    site.write("a/older.json", "");
    site.deliver("").expect(1).says(&["receipt is gone", "empty it and remove dirchk/REP.a.files"]);
    for path in ["a/older.json", "dirchk/REP.a.files"] {
        fs::remove_file(site.path(path)).unwrap();
    }
    site.deliver("").expect(1).says(&["replicat alter rep --extseqno 41"]);
    site.ok("replicat alter rep --extseqno 41");
    site.delivers("", 1..=12);
}

#[test]
fn a_group_goes_from_one_initial_load_to_the_next_and_to_a_trail() {
    let site = Site::new();
    for (file, row) in [("one", "21|a"), ("two", "22|b")] {
        let mut load = TestTrail::with(trail::TrailPath::Single(site.path(file)), Default::default());
        load.snapshot(&[testkit::read(&super::items(), row)]);
        load.close();
    }
    trail_from(&site, 0).commit(&inserts(1..=1));
    for (command, id) in
        [("add rep --file one", 21), ("alter rep --file two", 22), ("alter rep --trail dirdat/or", 1)]
    {
        site.ok(&format!("replicat {command}"));
        site.delivers("", [id]);
    }
}

#[test]
fn a_group_that_is_added_again_jumps_no_gap_unless_it_is_told_to() {
    let (site, mut trail) = Site::with_trail();
    site.deliver("").expect(0);
    let reached = site.info()["position"]["pos"].as_str().unwrap().to_owned();
    trail.commit(&inserts(13..=13));
    trail.roll();
    trail.commit(&inserts(14..=14));
    let add_again = |place: &str| {
        site.ok("replicat delete rep");
        site.ok(&format!("replicat add rep --trail dirdat/or {place}"));
    };
    for place in ["--extseqno 44", "--after-scn 1070", "--begin now"] {
        add_again(place);
        site.deliver("")
            .expect(1)
            .says(&["would leave out the changes between", &format!("alter rep --pos {reached}")]);
    }

    site.back_up("dirdat");
    (41..44).for_each(|seqno| fs::remove_file(site.path(&format!("dirdat/or0000{seqno}"))).unwrap());
    add_again("");
    site.deliver("").expect(1).says(&["it begins after that, with sequence 44", "--accept-gap"]);
    site.ok("replicat alter rep --extseqno 44");
    site.deliver("--no-filter-duplicates").expect(1).says(&["it begins after that"]);
    assert_eq!(site.ids("a"), Vec::from_iter(1..=12));
    assert_holds(&site.ok("trail shell -c 'ALTER REPLICAT rep, ACCEPTGAP'").stdout, &["is given up"]);
    site.deliver("").expect(0).says(&["starts afresh as told"]);
    assert_eq!(site.ids("a"), Vec::from_iter((1..=12).chain([14])));
}

#[test]
fn a_pump_finds_its_place_in_a_restored_trail_and_in_another() {
    let site = Site::with_backup();
    site.write("dirprm/pmp.prm", "EXTRACT pmp\nEXTTRAIL pumped/p2\nTABLE app.*, WHERE (id > 0);");
    site.ok("extract add pmp --source-trail dirdat/or");
    let pumped = || {
        site.dump("pumped/p2")
            .iter()
            .map(|change| change["after"]["ID"].to_string().replace('"', ""))
            .collect::<Vec<_>>()
    };
    let up_to = |last: i64| (1..=last).map(|id| id.to_string()).collect::<Vec<_>>();
    site.ok("extract run pmp --until-end");
    let mut trail = site.restore_trail();
    site.run("extract run pmp --until-end").expect(1).says(&["transaction 1.1.8", "it ends before that"]);
    mine_again(&mut trail);
    site.ok("extract run pmp --until-end").says(&["its place is now"]);
    assert_eq!(pumped(), up_to(17));

    let mut late = TestTrail { last: 10, ..TestTrail::open(site.path("dirdat/o2")) };
    late.commit(&inserts(19..=19));
    site.ok("extract alter pmp --source-trail dirdat/o2");
    site.run("extract run pmp --until-end").expect(1).says(&["it begins after that"]);
    let mut whole = TestTrail { last: 8, ..TestTrail::open(site.path("dirdat/o3")) };
    (17..=19).for_each(|id| _ = whole.commit(&inserts(id..=id)));
    site.ok("extract alter pmp --source-trail dirdat/o3");
    site.ok("extract run pmp --until-end");
    assert_eq!(pumped(), up_to(19));
}

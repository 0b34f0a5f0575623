//! Records that cannot be delivered, and damaged trails.

use testkit::{TestTrail, insert, update};

use super::{Site, assert_holds, inserts, items, trail_from};

/// Rows 1 to 5, with an update of a key beside the third, which `json_row` refuses by default.
fn with_bad_record() -> (Site, TestTrail) {
    let site = Site::new();
    site.write("dirprm/rep.props", site.read("dirprm/rep.props").replace("format=json", "format=json_row"));
    let mut trail = trail_from(&site, 0);
    trail.commit(&inserts(1..=2));
    trail.commit(&[insert(&items(), "3|c"), update(&items(), "1|old", "100|secret")]);
    trail.commit(&inserts(4..=5));
    site.ok("replicat add rep --trail dirdat/or");
    (site, trail)
}

fn rows(site: &Site) -> Vec<i64> {
    let text: String = site.list("a").iter().map(|name| site.read(&format!("a/{name}"))).collect();
    testkit::json_lines(&text).iter().map(|record| record["ID"].as_i64().unwrap()).collect()
}

#[test]
fn a_bad_record_stops_the_group_after_what_precedes_its_transaction() {
    let (site, _trail) = with_bad_record();
    let rba: u64 = site.pos_of(4)[10..].parse().unwrap();
    for _ in 0..2 {
        let place = format!("APP.ITEMS at sequence 0, RBA {rba} of dirdat/or");
        site.deliver("").expect(1).says(&[&place, "transaction 1.1.2 (commit SCN 1020)", "hint:"]);
        let info = site.info();
        assert_eq!((&info["state"], &info["delivered_scn"]), (&"ABENDED".into(), &1010.into()));
    }
    site.deliver("--skip-transaction").expect(0).says(&["skipping transaction 1.1.2"]);
    assert_eq!(rows(&site), [1, 2, 4, 5]);
    assert_holds(&site.read("dirrpt/REP.dsc"), &["SKIPTRANSACTION", "ID=3", "ID=100"]);
    assert_eq!(site.info()["discards"], 2);
}

#[test]
fn with_no_abend_skiptransaction_takes_the_next_one_alone() {
    let (site, mut trail) = Site::with_trail();
    site.delivers("--skip-transaction", 3..=12);
    trail.heartbeat();
    trail.commit(&inserts(13..=14));
    trail.commit(&inserts(15..=15));
    site.delivers("--skip-transaction", [15]);
}

#[test]
fn reperror_writes_the_record_to_the_discard_file_and_goes_on() {
    let (site, _trail) = with_bad_record();
    site.parameters("REPERROR (DEFAULT, DISCARD)\nDISCARDFILE dirrpt/bad.dsc, MAXBYTES 10");
    site.deliver("").expect(1).says(&["dirrpt/bad.dsc", "MEGABYTES"]);
    site.parameters("REPERROR (DEFAULT, DISCARD)\nDISCARDFILE dirrpt/bad.dsc, PURGE");
    site.deliver("").expect(0);
    assert_eq!(rows(&site), [1, 2, 3, 4, 5]);
    let discards = site.read("dirrpt/bad.dsc");
    assert_holds(
        &discards,
        &["Discarded update of APP.ITEMS at sequence 0", "handler a", "ID=100, NOTE='secret'"],
    );
    assert_eq!((discards.matches("Discarded").count(), &site.info()["discards"]), (1, &1.into()));
}

#[test]
fn damage_stops_the_group_and_a_good_copy_lets_it_go_on() {
    let (site, _trail) = Site::with_trail();
    let rba: usize = site.pos_of(8)[10..].parse().unwrap();
    let good = std::fs::read(site.path("dirdat/or000042")).unwrap();
    let mut bad = good.clone();
    bad[rba + 20] ^= 1;
    site.write("dirdat/or000042", bad);
    site.deliver("").expect(1).says(&["or000042", &rba.to_string()]);
    assert_eq!(site.info()["delivered_scn"], 1030);
    std::fs::remove_file(site.path("dirdat/or000042")).unwrap();
    site.deliver("").expect(1).says(&["or000042"]);
    site.write("dirdat/or000042", good);
    site.delivers("", 1..=12);

    std::fs::remove_file(site.path("dirdat/or000043")).unwrap();
    site.deliver("").expect(1).says(&["or000043"]);
}

#[test]
fn wrong_parameters_are_wrong_usage_and_show_in_info() {
    let (site, _trail) = Site::with_trail();
    site.append("dirprm/rep.props", "gg.handler.a.maxFileSise=1m\n");
    site.deliver("").expect(2).says(&["rep.props:5", "maxFileSize"]);
    assert_holds(&site.ok("replicat info rep").stdout, &["ABENDED", "maxFileSise"]);
    site.write("dirprm/rep.props", "gg.handlerlist=a\ngg.handler.a.type=cassandra\n");
    site.deliver("").expect(2).says(&["a handler that Redotrail does not have"]);
    site.write("dirprm/rep.prm", site.read("dirprm/rep.prm").replace("REPLICAT rep", "REPLICAT other"));
    site.deliver("").expect(2).says(&["is for REPLICAT OTHER"]);
    site.run("replicat paramfile dirprm/rep.prm").expect(2).says(&["replicat add other"]);
}

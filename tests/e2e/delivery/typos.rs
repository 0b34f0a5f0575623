//! `MAP` statements and a pump's `TABLE` statements that select nothing.

use testkit::{TestTrail, insert, table, wait_until};

use super::{Site, assert_holds, inserts, trail_from};

impl Site {
    fn maps(&self, patterns: &[&str]) {
        let maps: String = patterns.iter().map(|pattern| format!("MAP {pattern}, TARGET *.*;\n")).collect();
        self.write(
            "dirprm/rep.prm",
            format!("REPLICAT rep\nTARGETDB LIBFILE libggjava.so SET property=dirprm/rep.props\n{maps}"),
        );
    }

    /// Three files, each with a transaction that has a row of `APP.ITEMS` (1 to 3) and one of `APP.ORDERS` (101 to 103).
    fn with_two_tables() -> (Self, TestTrail) {
        let site = Self::new();
        let mut trail = trail_from(&site, 0);
        (1..=3).for_each(|id| commit_both(&mut trail, id));
        (site, trail)
    }

    fn files_after_a_purge(&self) -> usize {
        self.ok("trail purge dirdat/or");
        self.list("dirdat").iter().filter(|name| name.starts_with("or")).count()
    }
}

fn commit_both(trail: &mut TestTrail, id: i64) {
    if id > 1 {
        trail.roll();
    }
    trail.commit(&[
        inserts(id..=id).remove(0),
        insert(&table("APP.ORDERS(ID NUMBER(10) KEY)"), &(100 + id).to_string()),
    ]);
}

#[test]
fn a_mended_statement_gets_all_that_it_has_missed_and_the_others_nothing_twice() {
    for (typo, delivered, missed) in [
        (&["APX.*"][..], &[][..], &[1, 2, 3, 4, 101, 102, 103, 104][..]),
        (&["APP.ITEMS", "APP.ORDER"], &[1, 2, 3], &[4, 101, 102, 103, 104]),
    ] {
        let (site, mut trail) = Site::with_two_tables();
        site.ok("replicat add rep --trail dirdat/or");
        site.maps(typo);
        site.delivers("", delivered.to_vec()).says(&[
            "nothing was selected by",
            "3 changes of APP.",
            "rep.prm:",
        ]);
        assert_holds(
            &site.ok("replicat info rep").stdout,
            &["Holds Trail From     sequence 0", "Not Selected", "Selected Nothing"],
        );
        assert_eq!(site.info()["not_selected"]["APP.ORDERS"], 3);
        assert_eq!(site.files_after_a_purge(), 3);

        commit_both(&mut trail, 4);
        site.maps(&["APP.ITEMS", "APP.ORDERS"]);
        site.delivers("", missed.to_vec());
        site.delivers("", []);
        assert_eq!(site.files_after_a_purge(), 1);
    }
}

#[test]
fn a_quiet_table_holds_nothing_back_and_an_added_one_starts_where_the_group_is() {
    let (site, mut trail) = Site::with_two_tables();
    site.ok("replicat add rep --trail dirdat/or");
    site.maps(&["APP.ITEMS", "APP.HOLIDAYS"]);
    let running = site.spawn("replicat run rep");
    wait_until("the delivery", || site.info()["delivered_scn"] == 1030);
    let stats = site.ok("trail shell -c 'STATS rep, TOTAL'").stdout;
    assert_holds(&stats, &["Passing over APP.ORDERS, which no statement selects"]);
    assert!(!running.terminate().expect(0).stderr.contains("typo"));
    assert_eq!((site.take("a"), site.files_after_a_purge()), (vec![1, 2, 3], 1));

    commit_both(&mut trail, 4);
    site.maps(&["APP.ITEMS", "APP.HOLIDAYS", "APP.ORDERS"]);
    site.delivers("", [4, 104]);
}

#[test]
fn a_statement_that_is_mended_after_a_purge_stops_the_group() {
    let (site, mut trail) = Site::with_two_tables();
    site.ok("replicat add rep --trail dirdat/or");
    site.maps(&["APP.ITEMS", "APP.PURCHASES"]);
    site.delivers("", 1..=3);
    assert_eq!(site.files_after_a_purge(), 1);
    commit_both(&mut trail, 4);
    site.maps(&["APP.ITEMS", "APP.ORDERS"]);
    site.deliver("").expect(1).says(&[
        "has missed APP.ORDERS from SCN 1010 on",
        "as of SCN 1030, and then: replicat alter rep --accept-gap",
    ]);
    site.ok("replicat alter rep --accept-gap");
    site.delivers("", [4, 104]);
}

#[test]
fn a_pump_holds_its_source_for_a_typo_and_fills_in_what_it_has_missed() {
    let (site, mut trail) = Site::with_two_tables();
    let pump = |second: &str| {
        site.write(
            "dirprm/pmp.prm",
            format!("EXTRACT pmp\nEXTTRAIL dirdat/p2\nTABLE app.items;\nTABLE {second};"),
        );
        site.ok("extract run pmp --until-end")
    };
    site.ok("extract add pmp --source-trail dirdat/or");
    site.ok("replicat add rep --trail dirdat/p2");
    pump("app.order").says(&["nothing was selected by APP.ORDER", "3 changes of APP.ORDERS"]);
    site.delivers("", 1..=3);
    assert_eq!(site.files_after_a_purge(), 3);
    commit_both(&mut trail, 4);
    pump("app.orders").says(&["has been mended"]);
    site.delivers("", [4, 101, 102, 103, 104]);
    assert_eq!(site.files_after_a_purge(), 1);
}

#[test]
fn a_typo_beside_a_quiet_statement_goes_back_only_to_where_it_was_written() {
    let (site, mut trail) = Site::with_two_tables();
    site.ok("replicat add rep --trail dirdat/or");
    site.maps(&["APP.ITEMS", "APP.HOLIDAYS"]);
    site.delivers("", 1..=3);
    assert_eq!(site.files_after_a_purge(), 1);
    commit_both(&mut trail, 4);
    site.maps(&["APP.ITEMS", "APP.HOLIDAYS", "APP.PURCHASES"]);
    site.delivers("", [4]);
    site.maps(&["APP.ITEMS", "APP.HOLIDAYS", "APP.ORDERS"]);
    site.delivers("", [104]);
}

#[test]
fn a_second_target_of_a_table_that_a_wildcard_selects_gets_what_its_typo_has_missed() {
    let (site, _trail) = Site::with_two_tables();
    site.ok("replicat add rep --trail dirdat/or");
    site.parameters("MAP APP.ORDRES, TARGET AUDIT.ORDERS;");
    site.delivers("", [1, 2, 3, 101, 102, 103]);
    site.parameters("MAP APP.ORDERS, TARGET AUDIT.ORDERS;");
    site.deliver("").expect(0);
    assert!(site.list("a").iter().all(|file| file.starts_with("AUDIT.ORDERS")));
    assert_eq!(site.take("a"), [101, 102, 103]);
}

#[test]
fn a_new_trail_that_lacks_what_a_typo_has_missed_stops_the_mended_group() {
    let (site, _trail) = Site::with_two_tables();
    site.ok("replicat add rep --trail dirdat/or");
    site.maps(&["APP.ITEMS", "APP.ORDER"]);
    site.delivers("", 1..=3);
    let mut other = TestTrail { last: 2, ..TestTrail::open(site.path("dirdat/o2")) };
    (3..=4).for_each(|id| commit_both(&mut other, id));
    site.ok("replicat alter rep --trail dirdat/o2");
    site.delivers("", [4]);
    site.maps(&["APP.ITEMS", "APP.ORDERS"]);
    site.deliver("").expect(1).says(&["has missed APP.ORDERS from SCN 1010 on"]);
}

#[test]
fn what_a_mended_pump_fills_in_is_told_from_the_rest_of_its_transaction_and_from_what_a_load_had() {
    let (site, _trail) = Site::with_two_tables();
    site.write("dirprm/copy.prm", "EXTRACT copy\nEXTTRAIL dirdat/p3\nTABLE app.*, WHERE (id > 0);");
    site.ok("extract add pmp --source-trail dirdat/or");
    site.ok("extract add copy --source-trail dirdat/p2");
    site.ok("replicat add rep --trail dirdat/p2 --after-scn 1010");
    for (second, ids) in [("app.order", [2, 3]), ("app.orders", [102, 103])] {
        site.write(
            "dirprm/pmp.prm",
            format!("EXTRACT pmp\nEXTTRAIL dirdat/p2\nTABLE app.items;\nTABLE {second};"),
        );
        site.ok("extract run pmp --until-end");
        site.delivers("", ids);
    }
    site.ok("extract run copy --until-end");
    site.ok("replicat alter rep --trail dirdat/p3");
    site.delivers("", []);
}

#[test]
fn a_replay_keeps_the_way_back() {
    let (site, _trail) = Site::with_two_tables();
    site.ok("replicat add rep --trail dirdat/or");
    site.maps(&["APP.ITEMS", "APP.ORDER"]);
    site.delivers("", 1..=3);
    site.ok("replicat alter rep --extseqno 2");
    site.delivers("--no-filter-duplicates", [3]);
    site.maps(&["APP.ITEMS", "APP.ORDERS"]);
    site.delivers("", 101..=103);
}

//! `add`, `alter`, the options of a start, and duplicate suppression.

use testkit::{read, repository, transaction};
use trail::model::{Scn, Transaction};

use super::{Site, assert_holds, inserts, items, trail_from};

#[test]
fn a_group_starts_at_the_first_file_that_exists_and_goes_on_from_its_checkpoint() {
    let (site, mut trail) = Site::with_trail();
    let info = site.ok("replicat info rep").stdout;
    assert_holds(
        &info,
        &["REPLICAT   REP       Initialized", "File dirdat/or000041\n", "First Record  RBA 0"],
    );
    site.delivers("", 1..=12);
    site.delivers("", []);
    trail.commit(&inserts(13..=13));
    site.delivers("", [13]);
    let info = site.ok("replicat info rep --showch").stdout;
    assert_holds(
        &info,
        &["Status STOPPED", "or000043\n", "2024-05-01 10:00:07.000000  RBA", "CSN delivered: 1070"],
    );
    site.run("replicat add rep --trail dirdat/or").expect(2).says(&["already exists"]);
    assert_eq!(site.ok("replicat delete rep").stdout, "Deleted REPLICAT REP.\n");
    for command in ["info rep", "run rep", "delete rep", "alter rep --extseqno 41"] {
        site.run(&format!("replicat {command}")).expect(2).says(&["does not exist", "replicat add rep"]);
    }
}

#[test]
fn a_position_that_cannot_be_reached_is_refused() {
    let (site, _trail) = Site::with_trail();
    let rba: u64 = site.pos_of(5)[10..].parse().unwrap();
    site.run("replicat alter rep --extseqno 7").expect(1).says(&["sequence 7", "gone", "dirdat/or000041"]);
    let inside = site.run(&format!("replicat alter rep --extseqno 42 --extrba {}", rba + 1));
    inside.expect(1).says(&["inside a record", &format!("sequence 42, RBA {rba}.")]);
    site.run("replicat alter rep --extseqno 43 --extrba 99999").expect(1).says(&["past the end", "ends at"]);
    site.run("replicat add other --trail dirdat/or --extseqno 40")
        .expect(1)
        .says(&["Restore the missing files"]);
    site.run("replicat add other --trail dirdat/or000041").expect(2).says(&["prefix"]);
    site.run("replicat alter rep").expect(2);
    site.run("replicat alter rep --begin now --extseqno 41").expect(2);
    site.delivers("", 1..=12);
}

#[test]
fn a_rewind_repeats_nothing_unless_duplicates_are_asked_for() {
    let (site, mut trail) = Site::with_trail();
    site.delivers("", 1..=12);
    trail.commit(&inserts(13..=13));
    let reply = site.ok("replicat alter rep --extseqno 42").stdout;
    assert_holds(&reply, &["REPLICAT altered.\n", "8 changes in 4 transactions again", "SCN 1060", "--undo"]);
    site.delivers("", [13]).says(&["skipped 8 changes in 4 transactions", "--no-filter-duplicates"]);
    site.ok("replicat alter rep --extseqno 43");
    site.delivers("--no-filter-duplicates", 9..=13);
    let reply = site.ok(&format!("replicat alter rep --pos {}", site.pos_of(12))).stdout;
    assert_holds(&reply, &["inside transaction 1.1.6 (commit SCN 1060), after 1 change"]);
    site.delivers("--no-filter-duplicates", 12..=13).says(&["the start lies inside transaction 1.1.6"]);
    site.ok("replicat delete rep");
    site.ok("replicat add rep --trail dirdat/or");
    site.delivers("", 1..=13);
}

#[test]
fn alter_says_what_it_skips_and_can_be_undone() {
    let (site, mut trail) = Site::with_trail();
    site.run("replicat alter rep --undo").expect(2).says(&["nothing to undo"]);
    assert_holds(&site.ok("replicat alter rep --extseqno 43").stdout, &["skips 8 changes in 4 transactions"]);
    site.ok("replicat alter rep --undo");
    site.delivers("", 1..=12);

    trail.commit(&inserts(13..=14));
    assert_holds(&site.ok("replicat alter rep --begin now").stdout, &["skips 2 changes in 1 transaction"]);
    site.delivers("", []).says(&["passed over 2 changes"]);
    site.ok("replicat alter rep --undo");
    site.delivers("", 13..=14);
}

#[test]
fn a_time_or_scn_picks_the_first_commit_and_a_sequence_clears_it() {
    let (site, mut trail) = Site::with_trail();
    site.ok("replicat alter rep --begin now");
    site.delivers("", []);
    site.ok("replicat alter rep --extseqno 43");
    site.delivers("", 9..=12);

    // A source's clock may go back, and only the first commit is judged.
    trail
        .write(&Transaction { commit_time: transaction(0).commit_time, ..transaction(7) }, &inserts(13..=13));
    trail.sync();
    for (place, first) in
        [("--begin '2024-05-01 10:00:04'", 7), ("--at-scn 1020", 3), ("--after-scn 1020", 5)]
    {
        site.ok(&format!("replicat alter rep {place}"));
        site.delivers("--no-filter-duplicates", first..=13);
    }
    for (option, first) in [("--at-csn 1030", 5), ("--after-csn 1030", 7)] {
        site.ok("replicat alter rep --extseqno 41");
        site.delivers(&format!("--no-filter-duplicates {option}"), first..=13);
    }
}

#[test]
fn progress_goes_by_position_alone_until_the_group_is_altered() {
    let (site, mut trail) = Site::with_trail();
    site.delivers("", 1..=12);
    trail.write(&transaction(1), &inserts(1..=2));
    trail.sync();
    site.delivers("", 1..=2);
}

#[test]
fn a_trail_that_was_mined_again_stops_the_group_and_then_adds_only_what_is_new() {
    let (site, trail) = Site::with_trail();
    site.delivers("", 1..=12);
    drop(trail);
    std::fs::remove_dir_all(site.path("dirdat")).unwrap();
    let mut trail = trail_from(&site, 0);
    trail.write(&transaction(5), &inserts(9..=10));
    trail.write(&transaction(6), &inserts(11..=12));
    // Another transaction committed at the SCN of the last one delivered.
    trail.write(&Transaction { commit_scn: Scn(1060), ..transaction(7) }, &inserts(13..=13));
    trail.sync();
    site.deliver("").expect(1).says(&["another trail", "replicat alter rep"]);
    assert_holds(&site.ok("replicat alter rep --extseqno 0").stdout, &["another trail"]);
    site.delivers("", [13]);

    let other = trail::model::SourceId { database: "OTHER".into(), ..Default::default() };
    trail.write(&Transaction { source: other.into(), ..transaction(1) }, &inserts(14..=14));
    trail.sync();
    site.ok(&format!("replicat alter rep --pos {}", site.pos_of(6)));
    site.delivers("", [14]);
}

#[test]
fn snapshot_rows_and_heartbeats_leave_the_mark_alone() {
    let site = Site::new();
    let mut trail = trail_from(&site, 0);
    trail.last = 50;
    trail.snapshot(&[read(&items(), "1|a"), read(&items(), "2|b")]);
    trail.heartbeat();
    site.ok("replicat add rep --trail dirdat/or");
    site.delivers("", 1..=2);
    trail.snapshot(&[read(&items(), "3|c")]);
    trail.write(&transaction(1), &inserts(4..=4));
    trail.sync();
    site.ok("replicat alter rep --extseqno 0");
    site.delivers("", 3..=4).says(&["skipped 2 changes"]);
}

#[test]
fn a_new_handler_must_be_positioned_and_then_alone_gets_the_past() {
    let (site, mut trail) = Site::with_trail();
    site.delivers("", 1..=12);
    site.handlers(&["a", "b"]);
    site.deliver("").expect(1).says(&["handler b is new", "replicat alter rep --extseqno 41"]);
    site.ok("replicat alter rep --extseqno 42");
    site.delivers("", []);
    assert_eq!(site.take("b"), Vec::from_iter(5..=12));

    site.handlers(&["a"]);
    trail.commit(&inserts(13..=14));
    site.delivers("", 13..=14);
    site.handlers(&["a", "b"]);
    trail.commit(&inserts(15..=15));
    site.delivers("", [15]);
    assert_eq!(site.take("b"), [13, 14, 15]);
}

#[test]
fn a_checkpoint_that_is_old_lost_or_damaged_repeats_nothing() {
    let (site, mut trail) = Site::with_trail();
    site.delivers("", 1..=12);
    let old = std::fs::read(site.path("dirchk/REP.cpr")).unwrap();
    trail.commit(&inserts(13..=13));
    site.ok("replicat alter rep --extseqno 43");
    site.delivers("", [13]);
    site.write("dirchk/REP.cpr", &old);
    site.delivers("", []).says(&["the checkpoint is older"]);

    site.write("dirchk/REP.cpr", &old[..old.len() - 1]);
    site.deliver("").expect(1).says(&["damaged", "replicat alter rep"]);
    site.ok("replicat alter rep --trail dirdat/or --extseqno 41");
    site.delivers("", []);
    std::fs::remove_file(site.path("dirchk/REP.cpr")).unwrap();
    site.ok("replicat alter rep --extseqno 43");
    site.delivers("--no-filter-duplicates", 9..=13);
}

#[test]
fn each_format_of_the_checkpoint_is_read() {
    for (version, handler, scn, pos) in
        [(1, "kafka", 1020, "00000000420000000607"), (2, "a", 1060, "00000000430000000575")]
    {
        let (site, sample) = (Site::new(), format!("tests/data/formats/replicat-checkpoint-{version}"));
        site.write("dirchk/REP.cpr", std::fs::read(repository().join(sample)).unwrap());
        let info = site.info();
        assert_eq!((&info["trail"], &info["delivered_scn"]), (&"dirdat/or".into(), &scn.into()));
        assert_eq!(info["handlers"][handler]["pos"], pos);
    }
}

#[test]
fn a_file_that_begins_inside_a_transaction_gives_its_part_only_to_those_who_ask_or_have_the_rest() {
    let site = Site::new();
    let options = trail::WriterOptions { roll_size: 700, ..Default::default() };
    let mut trail = testkit::TestTrail::with(trail::TrailPath::Series(site.path("dirdat/or")), options);
    trail.commit(&inserts(1..=20));
    trail.commit(&inserts(21..=21));
    let first =
        site.dump("dirdat/or").iter().position(|change| change["pos"].as_str() > Some("0000000001")).unwrap();
    site.ok("replicat add rep --trail dirdat/or --extseqno 1");
    let (pos, last) = (format!("--pos {}", site.pos_of(first + 1)), "--after-scn 1010");
    site.deliver("").expect(1).says(&["only a part of it would arrive", &pos, last]);
    assert_eq!(site.take("a"), [0; 0]);
    for (place, ids) in [(&*pos, first as i64 + 1..=21), (last, 21..=21), ("--extseqno 0", 1..=21)] {
        site.ok("replicat delete rep");
        site.ok("replicat add rep --trail dirdat/or --extseqno 1");
        site.ok(&format!("replicat alter rep {place}"));
        site.delivers("", ids);
    }
    site.ok("replicat alter rep --extseqno 1");
    site.delivers("", []);

    site.write("dirprm/pmp.prm", "EXTRACT pmp\nEXTTRAIL dirdat/p2\nTABLE app.*, WHERE (id > 0);");
    site.ok("extract add pmp --source-trail dirdat/or --extseqno 1");
    let error = site.run("extract run pmp --until-end").expect(1).says(&["only a part of it", last]).stderr;
    let part = error.rsplit_once("alter it with ").unwrap().1.trim().trim_end_matches('.');
    site.ok(&format!("extract alter pmp {part}"));
    site.ok("extract run pmp --until-end");
    assert_eq!(site.dump("dirdat/p2").len(), 21 - first);
}

#[test]
fn an_scn_before_the_trails_beginning_is_a_gap() {
    for (start, is_gap) in [
        ("--after-scn 1008", true),
        ("--after-scn 1009", false),
        ("--at-scn 1009", true),
        ("--at-scn 1010", false),
    ] {
        let (site, _trail) = Site::with_trail();
        site.ok("replicat delete rep");
        site.ok(&format!("replicat add rep --trail dirdat/or {start}"));
        if is_gap {
            for _ in 0..2 {
                site.deliver("").expect(1).says(&["only at SCN 1010", "replicat alter rep --accept-gap"]);
            }
            site.ok("replicat alter rep --accept-gap");
        }
        site.delivers("", 1..=12);
    }
}

#[test]
fn what_was_passed_over_shows_that_the_trail_began_in_time_even_once_it_is_purged() {
    let (site, mut trail) = Site::with_trail();
    site.ok("replicat alter rep --after-scn 1065");
    site.delivers("", []);
    assert!(!site.ok("replicat info rep").stdout.contains("Selected Nothing"));
    std::fs::remove_file(site.path("dirdat/or000041")).unwrap();
    trail.commit(&inserts(13..=13));
    site.delivers("", [13]);
}

#[test]
fn showch_says_when_its_scn_is_no_place_for_another_product_to_go_on() {
    let (site, mut trail) = Site::with_trail();
    let showch = || site.ok("replicat info rep --showch").stdout;
    site.delivers("", 1..=12);
    let clean = showch();
    assert!(!clean.contains("Not yet delivered") && !clean.contains("may be further"), "{clean}");
    trail.write(&Transaction { commit_scn: Scn(1060), ..transaction(7) }, &inserts(13..=13));
    trail.sync();
    assert_holds(&showch(), &["CSN delivered: 1060", "Not yet delivered whole: transaction 1.1.7"]);
    let running = site.spawn("replicat run rep");
    testkit::wait_until("a start", || running.stderr().contains("starts at"));
    running.kill();
    assert_holds(&showch(), &["The targets may be further"]);
}

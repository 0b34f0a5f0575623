//! A new replicat passes an SCN before its trail's first commit only if the extract has made sure of that stretch.

use trail::CapturedFrom;
use trail::model::Scn;

use super::Site;
use crate::mining::rows::{MINE, NOTES, Rows};

/// Rows 1, 2 and 3 commit at the SCNs 1003, 1006 and 1009. The export has the first `count` of its lines.
fn export(site: &Site, count: usize) {
    let mut rows = Rows::default();
    (1..=3).for_each(|id| _ = rows.start().insert(id, "a").commit());
    site.write("rows.jsonl", rows.text(..count));
    site.write("tables.sql", NOTES);
}

fn extract(site: &Site, trails: &[&str]) {
    let trails: String =
        trails.iter().map(|trail| format!("EXTTRAIL dirdat/{trail}\nTABLE APP.*;\n")).collect();
    site.write(
        "dirprm/ext.prm",
        format!("EXTRACT ext\nSOURCEFILE rows.jsonl\nTABLEDEFS tables.sql\n{trails}"),
    );
    site.ok("extract run ext --until-end");
}

/// The extract begins after SCN 1000, is given that new `place`, and then mines all the rows.
fn altered_before_its_first_commit(place: &str) -> Site {
    let site = Site::new();
    export(&site, 2);
    site.ok("extract add ext --after-scn 1000");
    extract(&site, &["or"]);
    site.ok(&format!("extract alter ext {place}"));
    export(&site, 9);
    extract(&site, &["or"]);
    site
}

/// A replicat may begin after `scn`, and then delivers `ids`, but no earlier.
#[track_caller]
fn assert_reaches_back(site: &Site, trail: &str, scn: u64, ids: &[i64]) {
    site.ok(&format!("replicat add rep --trail dirdat/{trail} --after-scn {}", scn - 1));
    site.deliver("")
        .expect(1)
        .says(&["may be missing", &format!("back to the first commit after SCN {}", scn - 1)]);
    site.ok("replicat delete rep");
    site.ok(&format!("replicat add rep --trail dirdat/{trail} --after-scn {scn}"));
    site.deliver("").expect(0);
    assert_eq!(site.take("a"), ids);
}

#[test]
fn the_sample_of_version_1_is_read() {
    testkit::assert_sample("captured-from-1", &[CapturedFrom(Scn(901))]);
}

#[test]
fn a_trail_reaches_back_to_the_scn_that_it_was_mined_from() {
    let site = Site::new();
    export(&site, 9);
    site.ok(&format!("{MINE} --after-scn 1003"));
    assert_reaches_back(&site, "or", 1003, &[2, 3]);
}

#[test]
fn it_reaches_no_further_back_than_its_exports() {
    let site = Site::new();
    export(&site, 9);
    site.ok(&format!("{MINE} --after-scn 900")).says(&["the exports begin only at SCN 1001"]);
    assert_reaches_back(&site, "or", 1000, &[1, 2, 3]);
}

#[test]
fn a_later_start_before_the_first_commit_replaces_the_earlier() {
    for options in ["", "--etrollover"] {
        let site = altered_before_its_first_commit(&format!("--after-scn 1004 {options}"));
        assert_reaches_back(&site, "or", 1004, &[2, 3]);
    }
}

/// The extract begins after `scn`, mines the first row, and goes on to a second file.
fn rolled_over(scn: u64) -> Site {
    let site = Site::new();
    export(&site, 3);
    for command in [format!("add ext --after-scn {scn}"), "alter ext --etrollover".to_owned()] {
        site.ok(&format!("extract {command}"));
        extract(&site, &["or"]);
    }
    site
}

#[test]
fn a_replicat_that_has_waited_through_empty_files_still_finds_the_scn() {
    let site = rolled_over(1003);
    site.ok("replicat add rep --trail dirdat/or --after-scn 1003");
    site.deliver("").expect(0);
    export(&site, 9);
    extract(&site, &["or"]);
    site.delivers("", [2, 3]);
}

#[test]
fn the_scn_does_not_count_for_a_replicat_that_begins_in_a_file_after_the_first_commit() {
    let site = rolled_over(1000);
    export(&site, 9);
    extract(&site, &["or"]);
    site.ok("replicat add rep --trail dirdat/or --extseqno 1");
    site.deliver("--after-scn 1000").expect(1).says(&["may be missing"]);
}

#[test]
fn a_start_by_time_leaves_no_earlier_scn_in_force() {
    let site = altered_before_its_first_commit("--begin 2024-01-01");
    assert_reaches_back(&site, "or", 1002, &[1, 2, 3]);
}

#[test]
fn an_earlier_start_after_the_first_commit_does_not_count() {
    let site = Site::new();
    export(&site, 9);
    site.ok("extract add ext --after-scn 1007");
    extract(&site, &["or"]);
    site.ok("extract alter ext --after-scn 1000");
    extract(&site, &["or"]);
    site.ok("replicat add rep --trail dirdat/or --after-scn 1006");
    site.deliver("").expect(1).says(&["may be missing"]);
}

#[test]
fn a_trail_that_is_added_later_begins_at_its_first_commit() {
    let site = Site::new();
    export(&site, 3);
    site.ok("extract add ext --after-scn 1000");
    extract(&site, &["or"]);
    export(&site, 9);
    extract(&site, &["or", "o2"]);
    assert_reaches_back(&site, "o2", 1005, &[2, 3]);
}

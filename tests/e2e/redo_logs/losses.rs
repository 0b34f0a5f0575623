//! What the redo does not give exactly: zones, the repeated hour, and rows that were not logged.

use jiff::tz::TimeZone;
use redo_writer::Options;
use serde_json::Value as Json;
use trail::model::{Scn, UtcTime};

use super::{MINE, Site, xid};

#[test]
fn a_local_time_arrives_in_utc_whatever_the_databases_zone() {
    for (zone, option, expected) in [
        (Json::from("+05:30"), "", Ok("2024-10-26T21:00:00.5")),
        ("America/New_York".into(), "", Ok("2024-10-27T06:30:00.5")),
        ("Europe/Berlin".into(), "", Err("--accept-loss times")),
        ("Europe/Berlin".into(), "--accept-loss times", Ok("2024-10-27T00:30:00.5")),
        (Json::Null, "", Err("db_timezone")),
        (Json::Null, "--db-timezone -01:00", Ok("2024-10-27T03:30:00.5")),
    ] {
        let mut site =
            Site::with("APP.T(ID NUMBER(10) KEY, AT TIMESTAMP(6) WITH LOCAL TIME ZONE)", Options::default());
        site.edit_dictionary(|dictionary| dictionary["db_timezone"] = zone);
        site.commit_row("1|2024-10-27 02:30:00.5");
        site.switch();
        let output = site.home.run(&format!("{MINE} {option}"));
        match expected {
            Ok(value) => assert_eq!(site.changes(), [format!("insert 1|{value}")], "{}", output.stderr),
            Err(advice) => _ = output.expect(1).says(&["table APP.T", "column AT", advice]),
        }
    }
}

#[test]
fn commit_times_are_right_through_the_repeated_hour_with_a_restart_at_each() {
    let (mut site, mine) = (Site::new(), format!("{MINE} --source-timezone Europe/Berlin"));
    let start = UtcTime::parse("2024-10-26 23:45:00", &TimeZone::UTC).unwrap();
    let times: Vec<_> = (0..17).map(|step| UtcTime(start.0 + step * 540_000_000)).collect();
    site.database.zone = TimeZone::get("Europe/Berlin").unwrap();
    for (id, time) in (1..).zip(&times) {
        site.database.advance(Scn(site.database.scn().0 + 1), *time).unwrap();
        // Each restart reads again from this open transaction.
        if id == 3 {
            site.insert(1, "99|open");
        }
        site.commit_row(&format!("{id}|a"));
        site.switch();
        site.home.ok(&mine);
    }
    let time =
        |change: &Json| UtcTime::parse(change["commit_time"].as_str().unwrap(), &TimeZone::UTC).unwrap();
    assert_eq!(site.home.dump("dirdat/or").iter().map(time).collect::<Vec<_>>(), times);
}

#[test]
fn what_was_decoded_beyond_a_fault_is_read_again() {
    let mut site = Site::new();
    site.insert(1, "0|open across the fault");
    for id in 1..6000 {
        if id == 1000 {
            site.database.unlogged_load(xid(2), site.object);
        }
        site.commit_row(&format!("{id}|a"));
        if id % 1500 == 0 {
            site.switch();
        }
    }
    site.commit(1);
    site.mine()
        .expect(1)
        .says(&["NOLOGGING load", "a later run needs the logs from log sequence 42 of thread 1"]);
    assert_eq!(site.changes().len(), 999);
    site.home.ok(&format!("{MINE} --accept-loss nologging"));
    let inserts = (1..6000).map(|id| format!("insert {id}|a"));
    assert_eq!(site.changes(), Vec::from_iter(inserts.chain(["insert 0|open across the fault".into()])));
}

#[test]
fn a_nologging_load_stops_the_group_unless_it_is_accepted() {
    let mut site = Site::new();
    site.database.unlogged_load(xid(1), 100);
    site.commit_row("1|before");
    site.database.unlogged_load(xid(1), site.object);
    site.commit(1);
    site.commit_row("2|after");
    for _ in 0..2 {
        site.mine().expect(1).says(&[
            "table APP.T",
            "NOLOGGING load",
            "FORCE LOGGING",
            "--accept-loss nologging",
        ]);
        assert_eq!(site.changes(), ["insert 1|before"]);
    }
    site.home.ok(&format!("{MINE} --accept-loss nologging")).says(&["occurred 1 time"]);
    assert_eq!(site.changes(), ["insert 1|before", "insert 2|after"]);
}

#[test]
fn no_row_is_read_with_a_newer_dictionary_until_the_logs_reach_it() {
    let mut site = Site::new();
    let scn = Scn(site.commit_row("1|a").0 + 100);
    site.edit_dictionary(|dictionary| dictionary["scn"] = scn.0.into());
    site.mine().expect(1).says(&[
        "before the dictionary's SCN",
        "ARCHIVE LOG CURRENT",
        "--accept-loss dictionary",
    ]);
    assert_eq!(site.changes(), [""; 0]);
    site.home.ok(&format!("{MINE}2 --accept-loss dictionary")).says(&["wrote 1 change"]);
    site.database.advance(scn, UtcTime::now()).unwrap();
    site.mine().expect(0);
    assert_eq!(site.changes(), ["insert 1|a"]);
}

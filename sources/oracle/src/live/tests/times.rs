//! Commit times, zones and eras of a live database.

use jiff::tz::TimeZone;
use trail::model::UtcTime;

use super::Site;
use super::replay::Values;
use super::scenarios::database;
use super::simulated::Simulated;
use super::simulated::tables::{Table, Type};

const ALL: &str = "TABLE RT.*;";
const CHANGES: [&str; 2] = ["2024-03-31T01:00:00Z", "2024-10-27T01:00:00Z"];

/// A server in Berlin whose clocks change at SCN 15,000.
fn in_berlin(change: &str) -> Simulated {
    let (database, change) = (database(), change.parse::<jiff::Timestamp>().unwrap());
    database.state().clock = (TimeZone::get("Europe/Berlin").unwrap(), change.as_second() - 15_000);
    database
}

fn commit_after(database: &Simulated, seconds: u64, id: u32) {
    let engine = &mut database.state().engine;
    engine.scn += seconds;
    engine.put(1, "A", id).commit(1);
}

#[track_caller]
fn assert_times_are_right(site: &Site, database: &Simulated, count: usize) {
    let (commits, first) = (site.replay("dirdat/or").commits, database.state().clock.1);
    assert_eq!(commits.len(), count);
    for (scn, time) in commits {
        assert_eq!(time, UtcTime((first + scn.0 as i64) * 1_000_000), "SCN {scn}");
    }
}

#[test]
fn commit_times_are_right_across_a_change_of_the_clocks_however_far_the_group_is_behind() {
    for (change, zone) in
        CHANGES.into_iter().flat_map(|change| [(change, ""), (change, "SOURCETIMEZONE Europe/Berlin")])
    {
        for commits_a_run in [3, 16, 40] {
            let (database, site) = (in_berlin(change), Site::new(&format!("{zone}\n{ALL}")));
            site.run(&database);
            for number in 1..=40 {
                commit_after(&database, 500, 1 + number);
                if number % commits_a_run == 0 || number == 40 {
                    site.run(&database);
                }
            }
            assert_times_are_right(&site, &database, 40);
        }
    }
}

#[test]
fn a_group_that_keeps_up_knows_the_pass_of_a_lone_commit_in_the_repeated_hour() {
    for (zone, wait) in [("", 8000), ("", 11_000), ("SOURCETIMEZONE Europe/Berlin", 11_000)] {
        let (database, site) = (in_berlin(CHANGES[1]), Site::new(&format!("HEARTBEAT 0\n{zone}\n{ALL}")));
        site.run(&database);
        database.state().engine.scn += wait;
        site.run(&database);
        commit_after(&database, 5, 2);
        site.run(&database);
        assert_times_are_right(&site, &database, 1);
    }
}

#[test]
fn a_beginning_before_a_change_of_the_clocks_needs_the_servers_zone() {
    for change in CHANGES {
        let database = in_berlin(change);
        let scn = database.state().engine.scn + 1;
        (2..42).for_each(|id| commit_after(&database, 500, id));
        let mut site = Site::new(&format!("BEGIN SCN {scn}\n{ALL}"));
        site.stops(&database, &["offset of the server's clock", "SOURCETIMEZONE", "ACCEPTLOSS TIMES"]);
        site.parameters += "\nSOURCETIMEZONE Europe/Berlin";
        site.run(&database);
        assert_times_are_right(&site, &database, 40);
    }
}

#[test]
fn years_bc_keep_their_sign_and_local_times_arrive_in_utc() {
    let (database, site) = (Simulated::new(1), Site::new(ALL));
    database.state().zone = "-07:00";
    database.state().engine.create(Table::new("T", &[("DAY", Type::Date), ("AT", Type::LocalTime)], &["ID"]));
    site.run(&database);
    let row = |at: &str| {
        Values::from(
            [("ID", "1"), ("DAY", "-0044-03-15T12:00:00"), ("AT", at)]
                .map(|(name, value)| (name.into(), value.into())),
        )
    };
    database.state().engine.change(1, 0, 1, Some(row("2024-12-31T20:00:00.5")));
    database.state().engine.commit(1);
    site.run(&database);
    assert_eq!(site.replay("dirdat/or").tables["T"][&1], row("2025-01-01T03:00:00.5"));
    assert!(database.state().statements.contains(&"ALTER SESSION SET TIME_ZONE = '-07:00'".to_owned()));
}

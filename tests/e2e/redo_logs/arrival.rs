//! Logs that come late, in part, twice or from elsewhere.

use std::fs;

use serde_json::json;
use testkit::wait_until;

use super::*;

/// Takes the logs out of the folder, and returns their names and bytes.
fn withhold(logs: Vec<PathBuf>) -> Vec<(String, Vec<u8>)> {
    let take = |path: PathBuf| {
        let bytes = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        (format!("dirlog/{}", path.file_name().unwrap().display()), bytes)
    };
    logs.into_iter().map(take).collect()
}

fn logs_of_one_row_each(site: &mut Site, count: usize) -> Vec<(String, Vec<u8>)> {
    let log = |id| {
        site.commit_row(&format!("{id}|{}", "x".repeat(2000)));
        withhold(site.switch())
    };
    (0..count).flat_map(log).collect()
}

#[test]
fn a_follower_waits_for_logs_that_are_late_or_still_being_copied() {
    let mut site = Site::new();
    let logs = logs_of_one_row_each(&mut site, 4);
    let home = &site.home;
    home.write("dirprm/e.prm", "EXTRACT e\nTRANLOGOPTIONS ALTARCHIVELOGDEST dirlog\nTABLEDEFS dictionary.json\nEXTTRAIL dirdat/or\nTABLE APP.*;\n");
    let extract = home.spawn("extract paramfile dirprm/e.prm");
    let waits_for = |what: &str| wait_until(what, || home.run("extract info e").stdout.contains(what));
    waits_for("a redo log in dirlog");

    home.write(&logs[0].0, &logs[0].1[..1536]);
    waits_for("arch1_42_1167000000.dbf from block 3 on");
    home.append(&logs[0].0, &logs[0].1[1536..]);
    home.write(&logs[2].0, &logs[2].1);
    waits_for("log sequence 43 of thread 1, though later logs have arrived");
    assert_eq!(site.changes().len(), 1);

    // This copy reserves its space first.
    home.write(&logs[1].0, [&logs[1].1[..2048], &vec![0; logs[1].1.len() - 2048]].concat());
    waits_for("arch1_43_1167000000.dbf from block 4 on");
    home.write("dirlog/second copy", &logs[2].1);
    home.write(&logs[1].0, &logs[1].1);
    home.write(&logs[3].0, &logs[3].1);
    wait_until("all four rows", || site.changes().len() == 4);
    home.write("dirlog/next", &logs[0].1[..100]);
    waits_for("dirlog/next is cut off at block 0");
    extract.terminate().expect(0);
}

#[test]
fn a_gap_stops_the_group_after_all_before_it() {
    let mut site = Site::new();
    let logs = logs_of_one_row_each(&mut site, 3);
    [0, 2].into_iter().for_each(|index| site.home.write(&logs[index].0, &logs[index].1));
    for command in [MINE, &format!("{MINE} --follow")] {
        site.home.run(command).expect(1).says(&["gap: log sequence 43 of thread 1 is missing"]);
    }
    assert_eq!(site.changes().len(), 1);

    let mut damaged = logs[1].1.clone();
    damaged[700] ^= 1;
    site.home.write(&logs[1].0, damaged);
    site.home.run(MINE).expect(1).says(&["gap", "arch1_43_1167000000.dbf is damaged at block 1"]);
    site.home.write(&logs[1].0, &logs[1].1);
    site.home.ok(MINE);
    assert_eq!(site.changes().len(), 3);
}

#[test]
fn logs_of_another_database_incarnation_or_clone_stop_the_group() {
    let other_options = [
        (Options { dbid: 5, ..Options::default() }, "another database"),
        (Options { resetlogs_id: 5, ..Options::default() }, "another incarnation"),
        (Options::default(), "but the log before it ends at SCN"),
    ];
    for (options, cause) in other_options {
        let (mut site, mut other) =
            (Site::new(), Site::with("APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(4000))", options));
        site.edit_dictionary(|dictionary| dictionary["dbid"] = Json::Null);
        site.commit_row("1|a");
        site.mine().expect(0);
        other.commit_row("1|a");
        site.home.write("dirlog/next", &logs_of_one_row_each(&mut other, 2)[1].1);
        site.home.run(MINE).expect(1).says(&["dirlog/next", cause]);
        assert_eq!(site.changes(), ["insert 1|a"]);
    }
    let mut site = Site::new();
    site.edit_dictionary(|dictionary| dictionary["dbid"] = json!(5));
    site.mine().expect(1).says(&["another database", "than the dictionary (DBID 5)"]);
}

#[test]
fn only_open_changes_to_captured_tables_hold_logs_back() {
    let mut site = Site::new();
    site.database.direct_load(xid(1), 100);
    let first = site.switch();
    site.insert(2, "2|open");
    let second = site.switch();
    site.home.ok(MINE).says(&["1 transaction still open", "keep log sequence 43 of thread 1"]);
    withhold(first);
    let second = withhold(second);
    site.insert(1, "1|began in a log that is gone");
    site.commit(1);
    site.commit(2);
    site.mine().expect(1).says(&["log sequence 43 of thread 1 must be read again"]);

    site.home.write(&second[0].0, &second[0].1);
    site.home.ok(MINE);
    assert_eq!(site.changes(), ["insert 1|began in a log that is gone", "insert 2|open"]);
    assert_eq!(site.home.dump("dirdat/or")[0]["user"], "APP");
}

#[test]
fn a_transaction_that_began_before_the_first_log_does_not_pass_in_silence() {
    let mut site = Site::new();
    site.insert(1, "1|lost");
    site.insert(2, "2|lost");
    withhold(site.switch());
    site.commit(1);
    site.insert(2, "3|half");
    let scn = site.commit(2);
    site.commit_row("4|whole");
    let after = format!("--after-scn {scn}");
    site.mine().expect(1).says(&[
        "transaction 3.1.700",
        "transaction 3.2.700",
        "began before the first log",
        &after,
    ]);
    assert_eq!(site.changes(), [""; 0]);

    fs::remove_dir_all(site.home.path("dirdat")).unwrap();
    site.home.ok(&format!("{MINE} {after}"));
    assert_eq!(site.changes(), ["insert 4|whole"]);
    let early = site.home.run(&format!("{MINE}2 --after-scn 9")).expect(1);
    let advice = early.says(&["begin at SCN 10, but the logs begin at"]).stderr;
    let later = advice.rsplit_once("begin with ").unwrap().1.trim().trim_end_matches('.');
    site.home.run(&format!("{MINE}2 {later}")).expect(1).says(&["began before the first log", &after]);
    site.home.ok(&format!("{MINE}2 {after}"));
    assert_eq!(site.home.dump("dirdat/or2").len(), 1);
    assert_eq!(site.home.captured_from("dirdat/or2"), Some(scn.0 + 1));
}

#[test]
fn a_commit_waits_until_every_thread_has_been_read_past_it() {
    let mut site = Site::with("APP.T(ID NUMBER(10) KEY)", Options { threads: 2, ..Options::default() });
    let round = |site: &mut Site, rows: [&str; 3]| {
        for (transaction, row) in (1..).zip(rows) {
            site.insert(transaction, row);
            site.commit(transaction);
        }
        withhold(site.switch())
    };
    let (first, second) = (round(&mut site, ["1", "2", "3"]), round(&mut site, ["4", "5", "6"]));
    let give = |(name, bytes): &(String, Vec<u8>)| site.home.write(name, bytes);
    give(&first[0]);
    site.home.run(MINE).expect(1).says(&["the first log of thread 2 is missing"]);
    [&first[1], &second[0]].into_iter().for_each(give);
    site.home.ok(MINE).says(&["held back until log sequence 43 of thread 2"]);
    assert_eq!(site.changes().len(), 3);
    give(&second[1]);
    site.home.ok(MINE);
    assert_eq!(site.changes(), (1..=6).map(|id| format!("insert {id}")).collect::<Vec<_>>());
}

#[test]
fn a_thread_that_shows_up_too_late_stops_the_group() {
    let mut site = Site::with("APP.T(ID NUMBER(10) KEY)", Options { threads: 2, ..Options::default() });
    site.edit_dictionary(|dictionary| dictionary["threads"] = json!([]));
    site.insert(1, "1");
    site.commit(1);
    site.commit_row("2");
    let late = withhold(site.switch().split_off(1));
    site.home.ok(MINE);
    site.home.write(&late[0].0, &late[0].1);
    site.home.run(MINE).expect(1).says(&["of thread 2 comes after a commit at SCN", "`threads`"]);
}

#[test]
fn a_mended_wildcard_gets_the_logs_that_were_mined_without_it() {
    let mut site = Site::new();
    for row in ["1|a", "2|b"] {
        site.commit_row(row);
        site.switch();
        site.home.ok(&format!("{} --table APX.*", super::MINE)).says(&["nothing was selected by APX.*"]);
    }
    site.commit_row("3|c");
    site.mine().expect(0);
    site.home.ok(super::MINE);
    assert_eq!(site.changes(), ["insert 1|a", "insert 2|b", "insert 3|c"]);
}

#[test]
fn an_added_table_gets_all_of_each_transaction_that_was_open() {
    let mut site = Site::new();
    let other = table("APP.U(ID NUMBER(10) KEY)");
    let object = site.database.add_table(&other);
    site.home.write("dictionary.json", site.database.dictionary().to_string());
    let insert_other = |site: &mut Site, transaction, row| {
        site.log_in((object, object), transaction, 0, &testkit::insert(&other, row), Style::default());
    };
    insert_other(&mut site, 3, "30");
    site.switch();
    insert_other(&mut site, 1, "10");
    let begins = site.switch();
    site.commit_row("1|a");
    insert_other(&mut site, 3, "31");
    site.commit(3);
    site.switch();
    let narrow = format!("{MINE} --table APP.T");
    site.home.ok(&narrow);

    let begins = withhold(begins);
    insert_other(&mut site, 1, "11");
    site.commit(1);
    site.mine().expect(1).says(&["APP.U is newly selected", "transaction 3.1.700", "log sequence 43"]);
    site.home.write(&begins[0].0, &begins[0].1);
    site.home.ok(MINE);
    site.home.ok(MINE);
    assert_eq!(site.changes(), ["insert 1|a", "insert 10", "insert 11"]);
}

#[test]
fn a_table_can_be_added_before_the_next_log_is_archived() {
    let mut site = Site::new();
    let other = table("APP.U(ID NUMBER(10) KEY)");
    let object = site.database.add_table(&other);
    site.home.write("dictionary.json", site.database.dictionary().to_string());
    site.log_in((object, object), 1, 0, &testkit::insert(&other, "10"), Style::default());
    site.commit_row("1|a");
    site.switch();
    site.home.ok(&format!("{MINE} --table APP.T"));
    site.home.ok(MINE);
    site.commit(1);
    site.mine().expect(0);
    assert_eq!(site.changes(), ["insert 1|a", "insert 10"]);
}

#[test]
fn a_table_can_be_added_after_a_fault_in_another_thread() {
    let mut site = Site::with("APP.T(ID NUMBER(10) KEY)", Options { threads: 2, ..Options::default() });
    let other = table("APP.U(ID NUMBER(10) KEY)");
    let object = site.database.add_table(&other);
    site.home.write("dictionary.json", site.database.dictionary().to_string());
    for id in 1..=40 {
        site.log_in((object, object), id, 0, &testkit::insert(&other, &id.to_string()), Style::default());
        site.commit(id);
        if id % 7 == 0 {
            site.insert(id, &format!("{}", 100 + id));
            site.commit(id);
        }
    }
    site.switch();
    let run = |site: &Site, tables: &str| {
        site.home.write(
            "e.prm",
            format!(
                "EXTRACT e\nSOURCEFILE dirlog\nTABLEDEFS dictionary.json\nEXTTRAIL dirdat/or\n{tables}\n"
            ),
        );
        site.home.run("extract paramfile e.prm --until-end")
    };
    run(&site, "TABLE APP.T, FILTER (1 / (ID - 135) <> 7);").expect(1);
    run(&site, "TABLE APP.T;\nTABLE APP.U;").expect(0);
    let ids = [107, 114, 121, 128, 135, 36, 37, 38, 39, 40];
    assert_eq!(site.changes(), ids.map(|id| format!("insert {id}")));
}

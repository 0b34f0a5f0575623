//! Exports that lack files, rows or columns: the group stops, unless the user says that it is meant.

use serde_json::Value;
use testkit::{Sandbox, wait_until};

use super::rows::{MINE, NOTES, PLACEHOLDER, Rows, changes, row_id};

const MINE_FOLDER: &str = "extract mine in --tables tables.sql --trail dirdat/or";
const ALL: [&str; 5] = ["insert 1|a", "insert 2|a", "insert 3|b", "insert 4|b", "insert 5|c"];

/// The exports of log sequences 1 to 3. The second transaction spans all three.
fn three_logs() -> [String; 3] {
    let mut rows = Rows::default();
    rows.start().insert(1, "a").insert(2, "a").commit().transaction(1).start();
    rows.insert(3, "b");
    rows.insert(4, "b").commit().transaction(2).start().insert(5, "c").commit();
    let in_log = |text: String, log: u32| text.replace(" 0x000001.", &format!(" 0x{log:06x}."));
    [rows.text(..5), in_log(rows.text(5..6), 2), in_log(rows.text(6..), 3)]
}

fn home_with(files: &[(&str, &str)]) -> Sandbox {
    let home = Rows::default().home(NOTES);
    files.iter().for_each(|(name, text)| home.write(name, text));
    home
}

#[test]
fn a_missing_export_stops_the_group_until_it_is_there() {
    let [first, second, third] = three_logs();
    let home = home_with(&[("in/1", &first)]);
    home.ok(MINE_FOLDER);
    home.write("in/3", third);
    for _ in 0..2 {
        let ways = ["--filtered-export", "--accept-loss gaps"];
        home.run(MINE_FOLDER).expect(1).says(&["in/3:1", "log sequence 2 of thread 1"]).says(&ways);
        assert_eq!(changes(&home), ALL[..2]);
    }
    home.write("in/late", second);
    home.ok(MINE_FOLDER);
    assert_eq!(changes(&home), ALL);
}

#[test]
fn a_gap_within_a_file_is_passed_only_on_request() {
    let [first, _, third] = three_logs();
    for (option, is_a_loss) in [("--filtered-export", false), ("--accept-loss gaps", true)] {
        let home = home_with(&[("in/all", &(first.clone() + &third))]);
        home.run(MINE_FOLDER).expect(1).says(&["in/all:6", "log sequence 2"]);
        let output = home.ok(&format!("{MINE_FOLDER} {option}"));
        assert_eq!(output.stderr.contains("occurred 1 time"), is_a_loss, "{}", output.stderr);
        assert_eq!(changes(&home), [&ALL[..2], &ALL[3..]].concat());
    }
}

#[test]
fn each_thread_has_its_own_sequences() {
    let mut rows = Rows::default();
    for (id, (thread, sequence)) in (1..).zip([(1, 7), (2, 90), (1, 8), (2, 92)]) {
        let address = |block: u32| format!(" 0x{sequence:06x}.{block:08x}.0010 ");
        rows.insert(id, "a").with("THREAD#", thread).with("RS_ID", address(2));
        rows.commit().with("THREAD#", thread).with("RS_ID", address(3));
    }
    let home = rows.home(NOTES);
    home.run(MINE).expect(1).says(&["rows.jsonl:7", "log sequence 91 of thread 2"]);
    assert_eq!(changes(&home).len(), 3);
}

#[test]
fn following_waits_for_an_export_that_is_late() {
    let [first, second, third] = three_logs();
    let home = home_with(&[("in/1", &first), ("in/3", &third)]);
    home.write(
        "ext.prm",
        "EXTRACT ext\nSOURCEFILE in/*\nTABLEDEFS tables.sql\nEXTTRAIL dirdat/or\nTABLE APP.*;\n",
    );
    let extract = home.spawn("extract paramfile ext.prm");
    let says = |text: &str| wait_until(text, || home.run("extract info ext").stdout.contains(text));
    says("waiting for the export of log sequence 2 of thread 1");
    assert_eq!(changes(&home), ALL[..2]);
    home.write("in/2", &second);
    says("waiting for the rest of in/2:2");
    assert_eq!(changes(&home), ALL[..2]);
    // A copy that was made long ago is whole.
    let late = std::fs::File::open(home.path("in/2")).unwrap();
    late.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    says("SCN 0.1011 (1011)");
    extract.terminate().expect(0);
    assert_eq!(changes(&home), ALL);
}

#[test]
fn a_transaction_whose_beginning_is_missing_stops_the_group() {
    let mut rows = Rows::default();
    rows.start().insert(1, "lost").transaction(1).start().insert(2, "whole").commit();
    rows.transaction(0).insert(3, "half").commit().start().insert(4, "whole").commit();
    let no_starts: String =
        rows.text(2..).split_inclusive('\n').filter(|row| !row.contains("set transaction")).collect();
    let no_starts = no_starts.replace(r#""START_SCN":1003"#, r#""START_SCN":1004"#);
    for (text, has_starts) in [(no_starts, false), (rows.without("START_SCN").text(2..), true)] {
        for (option, rest) in [
            ("--accept-loss partial", &["insert 3|half", "insert 4|whole"][..]),
            ("--filtered-export", &["insert 3|half", "insert 4|whole"]),
        ] {
            let home = home_with(&[("rows.jsonl", &text)]);
            for _ in 0..2 {
                home.run(MINE).expect(1).says(&["rows.jsonl:", "1.0.7", "APP.T", "--after-scn 1007", option]);
                assert_eq!(changes(&home), ["insert 2|whole"]);
            }
            // An export that has START rows has not left them out on purpose.
            let goes_on = !has_starts || option != "--filtered-export";
            home.run(&format!("{MINE} {option}")).expect(i32::from(!goes_on));
            assert_eq!(changes(&home)[1..], *if goes_on { rest } else { &[] });
        }
        let home = home_with(&[("rows.jsonl", &text)]);
        home.ok(&format!("{MINE} --after-scn 1007"));
        assert_eq!(changes(&home), ["insert 4|whole"]);
    }
}

#[test]
fn a_start_row_is_remembered_when_its_file_is_gone() {
    let mut rows = Rows::default();
    rows.start().insert(1, "a").commit().without("START_SCN");
    let home = home_with(&[("in/1", &rows.text(..1))]);
    home.ok(MINE_FOLDER);
    std::fs::remove_file(home.path("in/1")).unwrap();
    home.write("in/2", rows.text(1..));
    home.ok(MINE_FOLDER);
    assert_eq!(changes(&home), ["insert 1|a"]);
}

#[test]
fn with_no_rollback_column_an_undone_insert_is_taken_back_and_other_undo_rows_stop_the_group() {
    let delete = |rows: &mut Rows, id: u32| {
        rows.row(2, &row_id(id), &format!(r#"delete from "APP"."T" where "ID" = '{id}';"#));
    };
    let mut rows = Rows::default();
    rows.insert(1, "a").insert(2, "undone").undo_insert(2).update(1, r#""NOTE" = 'b'"#);
    delete(&mut rows, 1);
    rows.insert(3, "c").with("ROW_ID", row_id(1)).commit();
    let written = ["insert 1|a", "update 1|b", "delete 1", "insert 3|c"];
    assert_eq!(rows.clone().without("ROLLBACK").mined(NOTES), written);

    let (mut updated, mut deleted) = (rows.clone(), rows);
    updated.update(3, r#""NOTE" = 'd'"#).undo_update(3, r#""NOTE" = 'c'"#);
    delete(&mut deleted, 3);
    deleted.insert(3, "c");
    for mut rows in [updated, deleted] {
        let home = rows.commit().without("ROLLBACK").home(NOTES);
        home.run(MINE).expect(1).says(&["rows.jsonl:9", "no ROLLBACK column", "--accept-loss undo"]);
        assert_eq!(changes(&home), written);
    }
}

#[test]
fn each_loss_stops_at_its_commit_and_is_counted_once_it_is_accepted() {
    type Case = (fn(&mut Rows) -> &mut Rows, &'static str, &'static str);
    fn nameless(rows: &mut Rows) -> &mut Rows {
        rows.row(255, PLACEHOLDER, "Unsupported")
            .with("SEG_OWNER", Value::Null)
            .with("TABLE_NAME", Value::Null)
    }
    let cases: [Case; 6] = [
        (|rows| rows.insert(7, "b").undo_insert(7).undo_insert(9), "an undo matches none", "ACCEPTLOSS UNDO"),
        (|rows| rows.undo_insert(9), "an undo matches none", "ACCEPTLOSS UNDO"),
        (nameless, "no table name", "UNSUPPORTEDROWS DISCARD"),
        (
            |rows| nameless(rows).without("SEG_OWNER").without("TABLE_NAME"),
            "no table name",
            "UNSUPPORTEDROWS DISCARD",
        ),
        (|rows| rows.insert(7, "b").in_table("UNKNOWN", "OBJ# 5"), "dropped table", "ACCEPTLOSS DROPPED"),
        (
            |rows| rows.row(5, PLACEHOLDER, "create table u nologging as select * from t"),
            "NOLOGGING",
            "ACCEPTLOSS NOLOGGING",
        ),
    ];
    for (add, cause, setting) in cases {
        let mut rows = Rows::default();
        add(rows.insert(1, "a").commit()).insert(2, "b").commit();
        let (output, written) = rows.mined_with(NOTES, "");
        output.expect(1).says(&[cause, setting]);
        assert_eq!(written, ["insert 1|a"], "{cause}");
        let (output, written) = rows.mined_with(NOTES, setting);
        output.expect(0).says(&["EXT.dsc"]);
        assert_eq!(written.last().unwrap(), "insert 2|b", "{cause}");
    }
}

#[test]
fn what_cannot_bear_on_a_captured_table_does_not_stop_the_group() {
    let mut rows = Rows::default();
    rows.insert(7, "b").in_table("HR", "BIN$abc==$0");
    rows.row(255, PLACEHOLDER, "Unsupported").with("SEG_OWNER", "SYS").with("TABLE_NAME", Value::Null);
    rows.insert(1, "a").commit().transaction(1).undo_insert(9).row(36, PLACEHOLDER, "rollback;");
    rows.transaction(2).ddl("create table u (id number) nologging");
    let (output, written) = rows.mined_with(NOTES, "");
    output.expect(0);
    assert_eq!(written, ["insert 1|a", "ddl"]);
}

/// The sample is a trail that ends after the START row of the second transaction, and after the clocks were set back.
#[test]
fn the_stored_start_rows_and_clock_of_format_1_go_on() {
    let mut rows = Rows::default();
    rows.start().insert(1, "a").commit().with("TIMESTAMP", "2024-10-27 02:50:00");
    rows.start().commit().with("TIMESTAMP", "2024-10-27 02:10:00").start();
    rows.insert(2, "b").commit().with("TIMESTAMP", "2024-10-27 02:55:00").without("START_SCN");
    let (sample, mine) = (
        testkit::repository().join("tests/data/formats/extract-starts-1"),
        format!("{MINE_FOLDER} --source-timezone Europe/Berlin"),
    );
    if std::env::var_os("REDOTRAIL_WRITE_SAMPLE").is_some() && !sample.exists() {
        let home = home_with(&[("in/1", &rows.text(..6))]);
        home.ok(&mine);
        std::fs::copy(home.path("dirdat/or000000"), &sample).unwrap();
    }
    let home = home_with(&[("in/2", &rows.text(6..))]);
    home.write("dirdat/or000000", std::fs::read(sample).unwrap());
    home.ok(&mine);
    assert_eq!(changes(&home), ["insert 1|a", "insert 2|b"]);
    assert!(home.dump("dirdat/or")[1]["commit_time"].as_str().unwrap().starts_with("2024-10-27T01:55:00"));
}

#[test]
fn a_rollback_column_that_is_empty_counts_as_missing() {
    for empty in [Value::Null, "".into()] {
        let mut rows = Rows::default();
        rows.insert(1, "a").with("ROLLBACK", empty.clone()).undo_insert(1).with("ROLLBACK", empty).commit();
        assert_eq!(rows.mined(NOTES), [""; 0]);
    }
}

//! Exported DDL that no trail gets must still reach the definitions: before a start, on tables that are not selected,
//! and in files that are gone when the group is positioned anew.

use std::collections::BTreeMap;

use serde_json::Value;
use testkit::{Output, Sandbox, TestTrail, json_lines};

use super::rows::{MINE, Rows, changes, row_id};
use crate::file_targets::add_replicat;

const CODES: &str = "CREATE TABLE APP.T (ID NUMBER(10) PRIMARY KEY, CODE NUMBER);";
const TO_TEXT: &str = "alter table APP.T modify (CODE varchar2(9));";

fn with_ddl(statements: &[&str]) -> Rows {
    let mut rows = Rows::default();
    statements.iter().for_each(|sql| _ = rows.ddl(sql));
    rows
}

/// As a number, its code loses the zeros.
fn insert<'a>(rows: &'a mut Rows, table: &str, column: &str) -> &'a mut Rows {
    let sql = format!(r#"insert into "APP"."T"("ID","{column}") values ('1','007');"#);
    rows.row(1, &row_id(1), &sql).in_table("APP", table).commit()
}

fn last_scn(rows: &Rows) -> usize {
    1000 + rows.rows.len()
}

/// A group that mines the folder `in`.
fn group(script: &str, options: &str) -> Sandbox {
    let home = Sandbox::default();
    home.write("tables.sql", script);
    select(&home, "TABLE APP.*;");
    home.ok(&format!("extract add ext {options}"));
    home
}

fn select(home: &Sandbox, tables: &str) {
    let head = "EXTRACT ext\nSOURCEFILE in/*\nTABLEDEFS tables.sql\nEXTTRAIL dirdat/or";
    home.write("dirprm/ext.prm", format!("{head}\n{tables}\n"));
}

fn run(home: &Sandbox) -> Output {
    home.run("extract run ext --until-end")
}

fn inserts(home: &Sandbox) -> Vec<String> {
    changes(home).into_iter().filter(|change| change.starts_with("insert")).collect()
}

/// Begins after the statements, and restarts before the row. Gives what the first run has said.
#[track_caller]
fn assert_text_after(script: &str, statements: &[&str], table: &str) -> Output {
    let mut rows = with_ddl(statements);
    let (home, start) = (rows.home(script), last_scn(&rows));
    let said = home.ok(&format!("{MINE} --table APP.{table} --after-scn {start}"));
    home.write("rows.jsonl", insert(&mut rows, table, "CODE").text(..));
    home.ok(&format!("{MINE} --table APP.{table}"));
    assert_eq!(changes(&home), ["insert 1|007"], "{statements:?}");
    said
}

#[test]
fn ddl_before_the_start_is_followed() {
    let (add, drop) = ("alter table APP.T add (X date);", "alter table APP.T drop column X;");
    let new = "create table APP.T_NEW (ID number(10) primary key, CODE varchar2(9));";
    for statements in [
        &[TO_TEXT][..],
        &[TO_TEXT, add, add, drop],
        &[TO_TEXT, r#"drop table APP.T AS "BIN$a==$0";"#, "flashback table APP.T to before drop;"],
        &[TO_TEXT, "alter table APP.T rename to X;", "alter table APP.X rename to T;"],
        &[new, "drop table APP.T purge;", "alter table APP.T_NEW rename to T;"],
    ] {
        assert!(!assert_text_after(CODES, statements, "T").stderr.contains("script"), "{statements:?}");
    }
    assert_text_after(CODES, &[TO_TEXT, "flashback table APP.T to scn 1002;"], "T")
        .says(&["APP.T keeps its definition at SCN 1004"]);
}

#[test]
fn text_that_has_become_a_number_before_the_start_is_a_number() {
    let mut rows = with_ddl(&["alter table APP.T modify (CODE number);"]);
    let start = last_scn(&rows);
    let home = insert(&mut rows, "T", "CODE").home(&CODES.replace("CODE NUMBER", "CODE VARCHAR2(9)"));
    home.ok(&format!("{MINE} --table APP.T --after-scn {start}"));
    assert_eq!(changes(&home), ["insert 1|7"]);
}

#[test]
fn a_script_that_has_the_ddl_already_stays_as_it_is() {
    let texts = CODES.replace("CODE NUMBER", "CODE VARCHAR2(9)");
    let archived = format!("{CODES}{}", texts.replace("APP.T", "APP.T_OLD"));
    let rename = "alter table APP.T rename column TMP to CODE;";
    for (script, statements, table) in [
        (&texts, &["alter table APP.T add (TMP varchar2(9));", rename][..], "T"),
        (&texts, &["alter table APP.T modify (TMP varchar2(9));", rename], "T"),
        (&archived, &["alter table APP.T rename to T_OLD;", CODES], "T_OLD"),
    ] {
        assert_text_after(script, statements, table).says(&["the script is taken to include it"]);
    }
}

#[test]
fn a_table_that_is_added_has_had_its_ddl() {
    let mut rows = with_ddl(&[TO_TEXT]);
    let home = group(CODES, "");
    select(&home, "TABLE OTHER.*, IFEXISTS;");
    // One run ends between the statement and its commit.
    for count in [1, 2] {
        home.write("in/1", rows.text(..count));
        run(&home).expect(0);
    }
    select(&home, "TABLE APP.*;");
    home.write("in/2", insert(&mut rows, "T", "CODE").text(2..));
    run(&home).expect(0);
    assert_eq!(changes(&home), ["insert 1|007"]);
}

#[test]
fn ddl_that_is_rolled_back_does_not_count() {
    let mut rows = Rows::default();
    rows.row(5, &row_id(0), TO_TEXT).row(36, &row_id(0), "rollback;").start();
    let home = insert(&mut rows, "T", "CODE").home(CODES);
    home.ok(&format!("{MINE} --after-scn 1002"));
    assert_eq!(changes(&home), ["insert 1|7"]);
}

#[test]
fn a_new_position_keeps_the_ddl_of_files_that_are_gone_or_says_that_it_cannot() {
    let mut rows = with_ddl(&[TO_TEXT]);
    insert(insert(&mut rows, "T", "CODE").ddl("alter table APP.T rename column CODE to REF;"), "T", "REF")
        .with("TIMESTAMP", "2024-05-01 11:00:00");
    let home = group(CODES, "");
    home.write("in/1", rows.text(..2));
    home.write("in/2", rows.text(2..));
    run(&home).expect(0);
    std::fs::remove_file(home.path("in/1")).unwrap();
    home.ok("extract alter ext --after-scn 1006");
    run(&home).expect(0);
    assert_eq!(inserts(&home), ["insert 1|007"; 3]);

    home.ok("extract alter ext --begin 2024-05-01T11:00:00Z");
    run(&home).expect(0);
    assert_eq!(inserts(&home), ["insert 1|007"; 4]);

    let refuse = || {
        home.ok("extract alter ext --after-scn 1002");
        run(&home).expect(1).says(&[
            "definition of APP.T",
            "between SCN 1001 and 1006",
            "ACCEPTLOSS DICTIONARY",
        ]);
    };
    refuse();
    home.write("in/1", rows.text(..2));
    run(&home).expect(0);
    std::fs::remove_file(home.path("in/1")).unwrap();
    refuse();
    home.write("tables.sql", CODES.replace("CODE NUMBER", "CODE VARCHAR2(9)"));
    run(&home).expect(0);
    assert_eq!(inserts(&home), ["insert 1|007"; 8]);
}

#[test]
fn a_script_that_was_right_all_along_can_be_vouched_for() {
    let mut rows =
        with_ddl(&["alter table APP.T add (X date);", "alter table APP.T drop column X;", TO_TEXT]);
    let home = group(CODES, "");
    home.write("in/1", rows.text(..4));
    home.write("in/2", insert(&mut rows, "T", "CODE").text(4..));
    run(&home).expect(0);
    std::fs::remove_file(home.path("in/1")).unwrap();
    home.ok("extract alter ext --after-scn 1004");
    run(&home).expect(1).says(&["the script has APP.T as of SCN 1005"]);
    select(&home, "ACCEPTLOSS DICTIONARY\nTABLE APP.*;");
    run(&home).expect(0);
    assert_eq!(inserts(&home), ["insert 1|007"; 2]);
}

#[test]
fn going_back_for_a_typo_keeps_what_a_new_position_has_kept() {
    let mut rows = with_ddl(&[TO_TEXT]);
    let home = group(&[CODES, &CODES.replace("APP.T", "APP.ORDERS")].concat(), "");
    home.write("in/1", rows.text(..));
    run(&home).expect(0);
    std::fs::remove_file(home.path("in/1")).unwrap();
    home.write("in/2", insert(&mut rows, "ORDERS", "CODE").text(2..));
    select(&home, "TABLE APP.T;\nTABLE APP.ORDRES;");
    home.ok("extract alter ext --after-scn 1002");
    run(&home).expect(0);
    select(&home, "TABLE APP.T;\nTABLE APP.ORDERS;");
    home.append("in/2", insert(&mut rows, "T", "CODE").text(4..));
    run(&home).expect(0).says(&["has been mended"]);
    assert_eq!(inserts(&home), ["insert 1|7", "insert 1|007"]);
}

#[test]
fn the_same_start_finds_the_same_newer_script_again() {
    let mut rows = with_ddl(&["alter table APP.T rename to T_OLD;", CODES]);
    insert(&mut rows, "T_OLD", "CODE").ddl("drop table APP.T_OLD purge;");
    let old = "CREATE TABLE APP.T_OLD (ID NUMBER(10) PRIMARY KEY, CODE VARCHAR2(9));";
    let home = group(&[CODES, old].concat(), "");
    home.write("in/1", rows.text(..));
    for _ in 0..2 {
        home.ok("extract alter ext --after-scn 1004");
        run(&home).expect(0);
    }
    assert_eq!(inserts(&home), ["insert 1|007"; 2]);
}

#[test]
fn in_a_filtered_export_ddl_on_another_table_holds_no_file() {
    let (mut rows, home) = (Rows::default(), group(CODES, ""));
    select(&home, "FILTEREDEXPORT\nTABLE APP.T;");
    rows.transaction(9).row(5, &row_id(0), "alter table APP.U add (X date);").transaction(1);
    home.write("in/1", insert(&mut rows, "T", "CODE").text(..));
    run(&home).expect(0);
    std::fs::remove_file(home.path("in/1")).unwrap();
    home.write("in/2", insert(&mut rows, "T", "CODE").text(3..));
    run(&home).expect(0);
    assert_eq!(inserts(&home), ["insert 1|7"; 2]);
}

#[test]
fn a_trail_of_the_first_release_keeps_its_ddl_too() {
    let (mut rows, home) = (with_ddl(&[TO_TEXT, "alter table APP.T rename to V;"]), group(CODES, ""));
    home.write("in/1", rows.text(..2));
    home.write("in/2", rows.text(2..));
    run(&home).expect(0);
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    let spans: Vec<_> = trail.writer.notes().keys().filter(|key| key.starts_with("ddl:")).cloned().collect();
    assert_eq!(spans.len(), 2);
    spans.iter().for_each(|span| trail.writer.note(span, None));
    trail.close();
    std::fs::remove_file(home.path("in/1")).unwrap();
    home.write("in/3", insert(&mut rows, "V", "CODE").text(4..));
    home.ok("extract alter ext --after-scn 1004");
    run(&home).expect(0);
    assert_eq!(inserts(&home), ["insert 1|007"]);
}

#[test]
fn a_table_that_is_created_again_after_a_new_position_replaces_the_old() {
    let (rows, home) = (with_ddl(&["drop table APP.T purge;", CODES]), group(CODES, ""));
    home.write("in/1", rows.text(..2));
    run(&home).expect(0);
    std::fs::remove_file(home.path("in/1")).unwrap();
    home.write("in/2", rows.text(2..));
    home.ok("extract alter ext --after-scn 1002");
    run(&home).expect(0);
    add_replicat(&home, &[("h", "type=filewriter format=json pathMappingTemplate=out".to_owned())]);
    home.ok("replicat run rep --until-end");
    let delivered = json_lines(&home.read(&format!("out/{}", home.list("out")[0])));
    assert_eq!(Vec::from_iter(delivered.iter().map(|record| &record["op_type"])), ["T"]);
}

#[test]
fn a_renaming_before_the_start_does_not_take_a_column_out_of_its_protection() {
    for (rename, table, column, protected) in
        [("column CODE to PAN", "T", "PAN", "*"), ("to U", "U", "CODE", "T")]
    {
        let home = group(CODES, "--after-scn 1002");
        select(&home, &format!("TABLE APP.{protected}, COLSEXCEPT (CODE);\nTABLE APP.U*, IFEXISTS;"));
        let mut rows = with_ddl(&[&format!("alter table APP.T rename {rename};")]);
        home.write("in/1", insert(&mut rows, table, column).text(..));
        run(&home).expect(2).says(&["in the clear"]);
        assert_eq!(changes(&home), [""; 0]);
    }
}

/// Three names, of which the script has two. Each table has one column beside its key.
#[derive(Default)]
struct Schema {
    /// By table, that column's name and whether it is text.
    tables: BTreeMap<&'static str, (&'static str, bool)>,
    rows: Rows,
    /// Each insert's commit SCN, table and row.
    expected: Vec<(usize, String)>,
}

impl Schema {
    const NAMES: [&str; 3] = ["T", "U", "V"];

    fn step(&mut self, random: &mut fastrand::Rng) {
        let [name, other] = [(); 2].map(|()| Self::NAMES[random.usize(..3)]);
        let (column, is_text) = (["CODE", "REF"][random.usize(..2)], random.bool());
        let kind = if is_text { "varchar2(9)" } else { "number" };
        let Some((old, was_text)) = self.tables.insert(name, (column, is_text)) else {
            self.rows.ddl(&format!("create table APP.{name} (ID number(10) primary key, {column} {kind});"));
            return;
        };
        if old != column {
            self.rows.ddl(&format!("alter table APP.{name} rename column {old} to {column};"));
        }
        if was_text != is_text {
            self.rows.ddl(&format!("alter table APP.{name} modify ({column} {kind});"));
        }
        let scn = last_scn(insert(&mut self.rows, name, column));
        self.expected.push((scn, format!("APP.{name} {column}={}", if is_text { "007" } else { "7" })));
        if !self.tables.contains_key(other) {
            self.rows.ddl(&format!("alter table APP.{name} rename to {other};"));
            self.tables.insert(other, (column, is_text));
            self.tables.remove(name);
        } else if random.u8(..4) == 0 {
            self.rows.ddl(&format!("drop table APP.{name} purge;"));
            self.tables.remove(name);
        }
    }
}

#[test]
fn whatever_was_selected_and_removed_a_new_position_gives_right_rows_or_stops() {
    let (mut whole, mut stopped) = (0, 0);
    for seed in testkit::seeds(180..220) {
        let (mut random, mut schema) = (fastrand::Rng::with_seed(seed), Schema::default());
        schema.tables.extend(["T", "U"].map(|name| (name, ("CODE", false))));
        (0..8).for_each(|_| schema.step(&mut random));
        let Schema { rows, expected, .. } = schema;
        let mut cuts = [(); 2].map(|()| random.usize(1..rows.rows.len()));
        cuts.sort();
        let [gone, read] = cuts;
        let home = group(&[CODES, &CODES.replace("APP.T", "APP.U")].concat(), "");
        select(
            &home,
            ["TABLE APP.*;", "TABLE APP.T, IFEXISTS;", "TABLE APP.V, IFEXISTS;"][random.usize(..3)],
        );
        let (gone, read) = (gone / 2 * 2 * random.usize(..2), read.next_multiple_of(2));
        home.write("in/1", rows.text(..gone));
        home.write("in/2", rows.text(gone..read));
        run(&home).expect(0);
        let before = home.dump("dirdat/or").len();
        std::fs::remove_file(home.path("in/1")).unwrap();
        home.append("in/2", rows.text(read..));
        let start = 1000 + random.usize(gone..rows.rows.len());
        select(&home, "TABLE APP.*;");
        home.ok(&format!("extract alter ext --after-scn {start}"));
        let ended = run(&home);
        if ended.code != Some(0) {
            assert!(gone > 0 && start < 1000 + read, "seed {seed}: {}", ended.stderr);
            ended.says(&["at the start is not known"]);
            stopped += 1;
            continue;
        }
        let shown = |change: &Value| {
            let (column, value) = change["after"].as_object()?.iter().next_back()?;
            Some(format!("{} {column}={}", change["table"].as_str()?, value.to_string().trim_matches('"')))
        };
        let found: Vec<_> = home.dump("dirdat/or")[before..].iter().filter_map(shown).collect();
        let wanted = expected.into_iter().filter(|(scn, _)| *scn > start).map(|(_, row)| row);
        assert_eq!(found, Vec::from_iter(wanted), "seed {seed}: {}", ended.stderr);
        whole += 1;
    }
    assert!(whole > stopped, "{whole} of the runs went through, and {stopped} stopped");
}

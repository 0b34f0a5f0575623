//! `FULLROWS`

use serde_json::Value;
use testkit::{Output, Sandbox, TestTrail, read, table, update, wait_until};
use workload::{Options, Workload, essence};

use super::rows::{PLACEHOLDER, Rows, row_id};

const KEYED: &str = "CREATE TABLE APP.T (ID NUMBER(10) PRIMARY KEY, NOTE VARCHAR2(4000), N NUMBER);";
const RUN: &str = "extract paramfile ext.prm --until-end";

impl Rows {
    fn add(&mut self, id: u32, note: &str) -> &mut Self {
        self.row(
            1,
            &row_id(id),
            &format!(r#"insert into "APP"."T"("ID","NOTE","N") values ('{id}','{note}','0');"#),
        )
    }

    /// An update of the row that was inserted as `row`, with only these columns logged.
    fn set(&mut self, row: u32, set: &str, logged: &str) -> &mut Self {
        self.row(3, &row_id(row), &format!(r#"update "APP"."T" set {set} where {logged};"#))
    }

    fn touch(&mut self, id: u32) -> &mut Self {
        self.update(id, r#""N" = '1'"#)
    }

    fn remove(&mut self, id: u32) -> &mut Self {
        self.row(2, &row_id(id), &format!(r#"delete from "APP"."T" where "ID" = '{id}';"#))
    }
}

fn configure(home: &Sandbox, lines: &str) {
    home.write("ext.prm", format!("EXTRACT ext\nSOURCEFILE rows.jsonl\nTABLEDEFS tables.sql\nEXTTRAIL dirdat/or, SIZE 64KB\n{lines}\n"));
}

/// Mines all the rows so far.
fn run(home: &Sandbox, rows: &Rows, lines: &str) -> Output {
    home.write("rows.jsonl.new", rows.text(..));
    home.append("rows.jsonl", &home.read("rows.jsonl.new")[home.read("rows.jsonl").len()..]);
    configure(home, lines);
    home.run(RUN)
}

/// The updates and deletes, such as `ID=1 N=0 > ID=1 N=1`.
fn completed(home: &Sandbox) -> Vec<String> {
    let image = |image: &Value| {
        let cells = image
            .as_object()?
            .iter()
            .map(|(name, value)| format!("{name}={}", value.as_str().unwrap_or("NULL")));
        Some(cells.collect::<Vec<_>>().join(" "))
    };
    let changes = home
        .dump("dirdat/or")
        .into_iter()
        .filter(|change| change["op"] == "update" || change["op"] == "delete");
    changes
        .map(|change| {
            [&change["before"], &change["after"]]
                .into_iter()
                .filter_map(image)
                .collect::<Vec<_>>()
                .join(" > ")
        })
        .collect()
}

#[track_caller]
fn afters(rows: &Rows, tables: &str, clause: &str) -> Vec<String> {
    let home = rows.home(tables);
    run(&home, rows, &format!("TABLE app.*, {clause};")).expect(0);
    completed(&home).iter().map(|change| change.rsplit(" > ").next().unwrap().to_owned()).collect()
}

#[test]
fn a_workload_logged_with_keys_gives_the_changes_of_one_logged_with_all_columns_through_kills() {
    let options = Options { seed: 8, key_changes: true, ..Options::default() };
    let (mut lean, mut full) =
        (Workload::new(Options { key_logging: true, ..options }), Workload::new(options));
    let (home, mut expected, mut lean_changes) = (Sandbox::default(), Vec::new(), Vec::new());
    home.write("tables.sql", lean.create_tables());
    configure(&home, "ROWSTORE CACHESIZE 32KB\nTABLE shop.*, FULLROWS (MISSING STOP);");
    let written = || {
        home.list("dirdat")
            .iter()
            .map(|file| home.path("dirdat").join(file).metadata().unwrap().len())
            .sum::<u64>()
    };
    for round in 0..8 {
        let (export, before) = (lean.export(400), written());
        home.append("rows.jsonl", &export.rows);
        lean_changes.extend(export.expected());
        expected.extend(full.export(400).expected());
        if round % 3 == 1 {
            home.ok(RUN);
        } else {
            let extract = home.spawn("extract paramfile ext.prm");
            wait_until("the trail to grow", || written() > before + 10_000);
            extract.kill();
        }
        if round == 4 {
            std::fs::remove_file(home.path("dirdat/.or.rows")).unwrap();
        }
    }
    home.ok(RUN);
    assert!(lean_changes != expected, "the workload logs fewer columns");
    assert!(home.dump("dirdat/or").iter().map(essence).eq(expected));
}

#[test]
fn rows_are_followed_through_key_updates_and_several_changes_in_one_transaction() {
    let mut rows = Rows::default();
    rows.add(1, "a").add(2, "b").touch(1);
    rows.set(1, r#""ID" = '2'"#, r#""ID" = '1'"#).set(2, r#""ID" = '3'"#, r#""ID" = '2'"#).commit();
    rows.transaction(1).set(1, r#""N" = '5'"#, r#""ID" = '2' and "N" = '1'"#).remove(3).commit();
    let expected =
        ["ID=1 NOTE=a N=1", "ID=2 NOTE=a N=1", "ID=3 NOTE=b N=0", "ID=2 NOTE=a N=5", "ID=3 NOTE=b N=0"];
    assert_eq!(afters(&rows, KEYED, "FULLROWS (MISSING STOP)"), expected);
    rows.rows.iter_mut().for_each(|row| row["ROW_ID"] = PLACEHOLDER.into());
    assert_eq!(afters(&rows, KEYED, "FULLROWS (MISSING STOP)"), expected);
}

#[test]
fn a_table_with_no_key_goes_by_rowid() {
    let mut rows = Rows::default();
    rows.add(1, "a").add(2, "b").set(2, r#""N" = '1'"#, r#""N" = '0'"#).commit();
    let home = rows.home(&KEYED.replace(" PRIMARY KEY", ""));
    home.ok("extract mine rows.jsonl --tables tables.sql --trail dirdat/or --full-rows");
    assert_eq!(completed(&home), ["ID=2 NOTE=b N=0 > ID=2 NOTE=b N=1"]);
}

#[test]
fn unchanged_lobs_are_filled_in_on_request() {
    let (mut rows, tables) = (Rows::default(), KEYED.replace("VARCHAR2(4000)", "CLOB"));
    rows.add(1, "long").commit().transaction(1).touch(1).commit();
    assert_eq!(afters(&rows, &tables, "FULLROWS (MISSING STOP)"), ["ID=1 N=1"]);
    assert_eq!(afters(&rows, &tables, "FULLROWS (LOBS)"), ["ID=1 NOTE=long N=1"]);
}

#[test]
fn column_ddl_truncates_and_renames_are_followed_and_a_default_is_never_guessed() {
    let mut rows = Rows::default();
    for id in 1..=4 {
        rows.add(id, "a");
    }
    rows.commit();
    rows.transaction(1)
        .ddl("alter table app.t add (plain date)")
        .transaction(2)
        .ddl("alter table app.t add (filled number default 7 not null)");
    rows.transaction(3).ddl("alter table app.t rename column note to text").transaction(4).touch(1).commit();
    rows.transaction(5)
        .ddl("alter table app.t drop column text")
        .transaction(6)
        .ddl("alter table app.t add (text varchar2(9))");
    rows.transaction(7).touch(2).commit();
    rows.transaction(8).ddl("alter table app.t rename to u");
    rows.transaction(9)
        .row(3, &row_id(3), r#"update "APP"."U" set "N" = '1' where "ID" = '3';"#)
        .with("TABLE_NAME", "U")
        .commit();
    rows.transaction(10).row(5, PLACEHOLDER, "truncate table app.u").with("TABLE_NAME", "U").commit();
    rows.transaction(11)
        .row(3, &row_id(4), r#"update "APP"."U" set "N" = '1' where "ID" = '4';"#)
        .with("TABLE_NAME", "U")
        .commit();
    assert_eq!(
        afters(&rows, KEYED, "FULLROWS"),
        [
            "ID=1 TEXT=a N=1 PLAIN=NULL",
            "ID=2 N=1 PLAIN=NULL TEXT=NULL",
            "ID=3 N=1 PLAIN=NULL TEXT=NULL",
            "ID=4 N=1"
        ]
    );
}

#[test]
fn a_row_that_was_never_seen_stays_partial_and_is_counted_or_stops_the_group() {
    let mut rows = Rows::default();
    rows.add(1, "a").commit().transaction(1).touch(1).touch(2).commit();
    let home = rows.home(KEYED);
    let error = run(&home, &rows, "TABLE app.*, FULLROWS (MISSING STOP);").expect(1).stderr;
    assert!(
        error.contains(&format!("has never seen the row of this update of APP.T (ROWID {})", row_id(2))),
        "{error}"
    );
    assert_eq!(completed(&home), [""; 0]);

    assert!(
        run(&home, &rows, "TABLE app.*, FULLROWS;")
            .expect(0)
            .stderr
            .contains("1 change(s) of APP.T stayed partial")
    );
    assert_eq!(completed(&home), ["ID=1 NOTE=a N=0 > ID=1 NOTE=a N=1", "ID=2 > ID=2 N=1"]);
    let info = home.ok("extract info ext").stdout;
    assert!(info.contains("Row Store") && info.contains("2 rows") && info.contains("1 miss"), "{info}");
    let info: Value = home.ok("extract info ext --json").stdout.parse().unwrap();
    assert_eq!((&info["row_stores"][0]["rows"], &info["row_stores"][0]["misses"]), (&2.into(), &1.into()));
}

#[test]
fn a_logged_value_that_contradicts_the_store_stops_the_group_until_the_rows_are_forgotten() {
    let mut rows = Rows::default();
    rows.add(1, "mine")
        .commit()
        .transaction(1)
        .set(1, r#""NOTE" = 'x'"#, r#""ID" = '1' and "NOTE" = 'theirs'"#)
        .commit();
    let home = rows.home(KEYED);
    let error = run(&home, &rows, "TABLE app.*, FULLROWS;").expect(1).stderr;
    assert!(error.contains("old value of NOTE contradicts") && !error.contains("theirs"), "{error}");
    run(&home, &rows, "TABLE app.*;").expect(0);
    assert!(!home.path("dirdat/.or.rows").exists());
    run(&home, rows.transaction(2).touch(1).commit(), "TABLE app.*, FULLROWS;").expect(0);
    assert_eq!(completed(&home)[1], "ID=1 > ID=1 N=1");
}

#[test]
fn a_stretch_of_the_trail_that_lacks_changes_is_never_drawn_on() {
    let (mut rows, other) = (Rows::default(), "TABLE app.other, FULLROWS, IFEXISTS;");
    let home = rows.home(KEYED);
    run(&home, rows.add(1, "old").commit(), "TABLE app.t, FULLROWS;").expect(0);
    run(&home, rows.transaction(1).update(1, r#""NOTE" = 'new'"#).commit(), other).expect(0);
    run(&home, rows.transaction(2).add(2, "b").commit(), "TABLE app.t, FULLROWS;").expect(0);
    home.write("dirdat/.or.rows", "not a store, but long enough to be read as one's header");
    assert!(home.run(RUN).expect(1).stderr.contains("Remove it and start again"));
    std::fs::remove_file(home.path("dirdat/.or.rows")).unwrap();
    run(&home, rows.transaction(3).touch(1).touch(2).commit(), "TABLE app.t, FULLROWS;").expect(0);
    assert_eq!(completed(&home), ["ID=1 > ID=1 N=1", "ID=2 NOTE=b N=0 > ID=2 NOTE=b N=1"]);
}

#[test]
fn a_store_that_a_crash_left_half_made_is_made_again() {
    let mut rows = Rows::default();
    let home = rows.home(KEYED);
    home.write("dirdat/.or.rows", [0; 4096]);
    run(&home, rows.add(1, "a").commit().transaction(1).touch(1).commit(), "TABLE app.t, FULLROWS;")
        .expect(0);
    assert_eq!(completed(&home), ["ID=1 NOTE=a N=0 > ID=1 NOTE=a N=1"]);
}

#[test]
fn a_transaction_many_times_the_cache_works_and_the_store_holds_back_purging() {
    let (mut rows, note, lines) =
        (Rows::default(), "x".repeat(400), "ROWSTORE CACHESIZE 64KB\nTABLE app.*, FULLROWS (MISSING STOP);");
    let home = rows.home(KEYED);
    run(&home, rows.add(0, "a").commit(), lines).expect(0);
    let early = ["dirdat/.or.rows", "dirdat/.or.rows-position"]
        .map(|file| (file, std::fs::read(home.path(file)).unwrap()));
    for id in 1..2000 {
        rows.transaction(1).add(id, &note);
    }
    run(&home, rows.commit(), lines).expect(0);
    assert!(home.path("dirdat/.or.rows").metadata().unwrap().len() > 10 * 64 * 1024);

    // As if the extract had been killed before the store's commit.
    early.into_iter().for_each(|(file, bytes)| home.write(file, bytes));
    let purge = || home.ok("trail purge dirdat/or --keep-for 0").stdout;
    let purged = purge();
    assert!(purged.contains("removed 0 files") && purged.contains("the row store"), "{purged}");
    for id in 1..2000 {
        rows.transaction(2).touch(id);
    }
    run(&home, rows.commit(), lines).expect(0);
    assert_eq!(
        completed(&home).iter().filter(|change| change.ends_with(&format!("NOTE={note} N=1"))).count(),
        1999
    );
    assert!(!purge().contains("removed 0 files"));
}

#[test]
fn what_would_withhold_a_change_is_refused_with_advice() {
    let home = Rows::default().home(KEYED);
    for (lines, advice) in [
        ("TABLE app.t, FULLROWS, WHERE (n = 1);", "later pump or replicat"),
        ("TABLE app.t, COLMAP (USEDEFAULTS, note = @REDACT ()), FULLROWS;", "later pump or replicat"),
        ("IGNOREDELETES\nTABLE app.t, FULLROWS;", "later pump or replicat"),
        ("TABLE app.t, FULLROWS;\nTRANLOGOPTIONS EXCLUDEUSER gg", "later pump or replicat"),
        ("TABLE app.*, FULLROWS;\nTABLE app.t, COLSEXCEPT (n);", "APP.T has FULLROWS at ext.prm:5"),
        ("TABLE app.t, FULLROWS (MISSING FETCH);", "needs a live database"),
    ] {
        configure(&home, lines);
        let error = home.run(RUN).expect(2).stderr;
        assert!(error.contains("TABLE is refused") && error.contains(advice), "{error}");
    }
}

#[test]
fn a_pump_completes_rows_from_a_snapshot_and_forgets_them_when_it_is_positioned() {
    let (home, t) = (Sandbox::default(), table("APP.T(ID NUMBER KEY, NOTE VARCHAR2(9), N NUMBER)"));
    let mut source = TestTrail::open(home.path("dirdat/in"));
    source.snapshot(&[read(&t, "1|a|0")]);
    source.commit(&[update(&t, "1", "1|<absent>|1")]);
    home.write(
        "dirprm/pmp.prm",
        "EXTRACT pmp\nPASSTHRU\nEXTTRAIL dirdat/or\nTABLE app.t, TARGET dw.t, FULLROWS;",
    );
    home.ok("extract add pmp --source-trail dirdat/in");
    home.ok("extract run pmp --until-end");

    source.commit(&[update(&t, "1", "1|skipped")]);
    source.roll();
    source.commit(&[update(&t, "1", "1|<absent>|2")]);
    home.ok("extract alter pmp --extseqno 1");
    assert!(home.ok("extract run pmp --until-end").stderr.contains("FULLROWS forgets the rows of DW.T"));
    assert_eq!(completed(&home), ["ID=1 NOTE=a N=0 > ID=1 NOTE=a N=1", "ID=1 > ID=1 N=2"]);
}

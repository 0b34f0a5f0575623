//! Killed, run twice, or given files that grow, move and overlap, it writes each transaction once.

use testkit::{Sandbox, wait_until};
use workload::{Workload, essence};

use super::rows::{MINE, NOTES, Rows, changes, changes_of};

const MINE_FOLDER: &str = "extract mine in --tables tables.sql --trail dirdat/or";

/// Transaction 1 spans the first two thirds, and the other two a third each.
fn three_transactions() -> Rows {
    let mut rows = Rows::default();
    rows.transaction(1).insert(1, "a").transaction(2).insert(2, "b").commit();
    rows.transaction(1).insert(3, "c").insert(4, "d").commit();
    rows.transaction(3).insert(5, "e").insert(6, "f").commit();
    rows
}

const ALL: [&str; 6] = ["insert 2|b", "insert 1|a", "insert 3|c", "insert 4|d", "insert 5|e", "insert 6|f"];

#[test]
fn killed_at_random_moments_it_leaves_each_change_once_in_each_trail() {
    let (home, mut workload, mut random) =
        (Sandbox::default(), Workload::shop(11), fastrand::Rng::with_seed(11));
    home.write("tables.sql", workload.create_tables());
    home.write(
        "ext.prm",
        "EXTRACT ext\nSOURCEFILE in/*.jsonl\nTABLEDEFS tables.sql\nCACHEMGR CACHESIZE 16KB\n\
        EXTTRAIL dirdat/aa, SIZE 48KB\nTABLE *.*;\nEXTTRAIL dirdat/bb, SIZE 200KB\nTABLE *.*;\n",
    );
    let export = workload.export(12_000);
    let bytes = |folder: &str| {
        home.list(folder)
            .iter()
            .filter_map(|name| home.path(folder).join(name).metadata().ok())
            .map(|found| found.len())
            .sum::<u64>()
    };
    let lines: Vec<_> = export.rows.split_inclusive('\n').collect();
    for (number, lines) in lines.chunks(lines.len() / 24).enumerate() {
        home.append(&format!("in/{}.jsonl", number / 2), lines.concat());
        let (goal, mut extract) =
            (bytes("dirdat") + random.u64(1..100_000), home.spawn("extract paramfile ext.prm --until-end"));
        wait_until("the trails to grow", || bytes("dirdat") >= goal || extract.has_ended());
        let output = extract.kill();
        assert!(matches!(output.code, None | Some(0)), "{}", output.stderr);
    }
    home.ok("extract paramfile ext.prm --until-end");
    for trail in ["dirdat/aa", "dirdat/bb"] {
        assert!(home.dump(trail).iter().map(essence).eq(export.expected()), "{trail} differs");
    }
}

#[test]
fn open_transactions_are_reported_and_completed_from_files_that_are_not_named_again() {
    let (rows, home) = (three_transactions(), Rows::default().home(NOTES));
    let mine = |file: &str| home.run(&MINE.replace("rows.jsonl", file));
    home.write("one", rows.text(..3));
    home.write("two", rows.text(3..));
    mine("one").expect(0).says(&["1 transaction still open", "1.1.7", "one:1"]);
    std::fs::rename(home.path("one"), home.path("moved")).unwrap();
    mine("two").expect(1).says(&["these files are gone: one", "1.1.7"]);
    mine("moved").expect(0);
    mine("two").expect(0);
    std::fs::remove_file(home.path("moved")).unwrap();
    mine("two").expect(0).says(&["wrote 0 changes"]);
    assert_eq!(changes(&home), ALL);
}

#[test]
fn a_file_that_was_replaced_while_a_transaction_is_open_is_refused() {
    let rows = three_transactions();
    let home = Rows::default().home(NOTES);
    home.write("rows.jsonl", rows.text(..3));
    home.ok(MINE);
    home.write("rows.jsonl", rows.text(3..));
    home.run(MINE).expect(1).says(&["rows.jsonl:", "no longer holds the rows"]);
    assert_eq!(changes(&home), ALL[..1]);
}

#[test]
fn overlaps_copies_and_odd_names_repeat_nothing_with_addresses_or_without() {
    for has_addresses in [true, false] {
        let mut rows = three_transactions();
        if !has_addresses {
            rows.rows.iter_mut().for_each(|row| row["RS_ID"] = "".into());
        }
        let home = Rows::default().home(NOTES);
        home.write("in/z", rows.text(..4));
        home.write("in/b", rows.text(1..7));
        home.write("in/c", rows.text(1..7));
        home.ok(MINE_FOLDER).says(&["in/b: passed over 3 rows"]);
        home.write("in/a", rows.text(..));
        home.ok(MINE_FOLDER);
        home.ok(MINE_FOLDER);
        assert_eq!(changes(&home), ALL);
    }
}

#[test]
fn rows_from_before_the_trails_end_that_were_never_mined_are_refused() {
    let (rows, home) = (three_transactions(), Rows::default().home(NOTES));
    home.write("in/2", rows.text(6..));
    home.ok(MINE_FOLDER);
    let other_table = rows.text(6..).replace("'f'", "'g'");
    for text in [rows.text(..6), other_table] {
        home.write("in/1", text);
        home.run(MINE_FOLDER).expect(1).says(&["in/1:1", "has reached SCN 1009"]);
    }
    std::fs::remove_file(home.path("in/1")).unwrap();
    home.ok(MINE_FOLDER);
    assert_eq!(changes(&home), ALL[4..]);
}

#[test]
fn a_cut_last_row_is_named_and_mined_once_it_is_whole() {
    let (text, home) = (three_transactions().text(..), Rows::default().home(NOTES));
    let (head, tail) = text.split_at(text.len() - 20);
    home.write("rows.jsonl", head);
    home.run(MINE).expect(1).says(&["rows.jsonl:9: the file ends within a row"]);
    home.append("rows.jsonl", tail);
    home.ok(MINE);
    assert_eq!(changes(&home), ALL);
}

#[test]
fn following_takes_in_growing_and_new_files_and_says_what_it_waits_for() {
    let (rows, home) = (three_transactions(), Rows::default().home(NOTES));
    home.write(
        "dirprm/ext.prm",
        "EXTRACT ext\nSOURCEFILE in/*.jsonl\nTABLEDEFS tables.sql\nEXTTRAIL dirdat/or\nTABLE APP.*;\n",
    );
    home.ok("extract add ext");
    let extract = home.spawn("extract run ext");
    let says = |text: &str| wait_until(text, || home.ok("extract info ext").stdout.contains(text));
    says("waiting for a file in/*.jsonl");
    let text = rows.text(..4);
    home.write("in/9.jsonl", &text[..text.len() - 9]);
    says("waiting for the rest of in/9.jsonl:4");
    assert_eq!(changes(&home), ALL[..1]);
    let open = home.ok("trail shell -c 'send extract ext, showtrans'").stdout;
    assert!(open.contains("1 open transactions") && open.contains("1.1.7"), "{open}");
    home.append("in/9.jsonl", &text[text.len() - 9..]);
    home.write("in/10.jsonl", rows.text(4..));
    says("SCN 0.1009 (1009)");
    home.run("extract mine in --trail dirdat/or").expect(1).says(&["another process is writing"]);
    extract.terminate().expect(0);
    assert_eq!(changes(&home), ALL);
}

#[test]
fn a_group_can_be_positioned_rolled_and_added_again() {
    let home = three_transactions().home(NOTES);
    home.write("dirprm/ext.prm", "EXTRACT ext\nSOURCEFILE rows.jsonl\nEXTTRAIL dirdat/or\nTABLE APP.*;\n");
    home.run("extract run ext").expect(2).says(&["extract add ext"]);
    home.ok("extract add ext --scn 1009 --trail dirdat/or --first-seqno 41");
    home.ok("extract run ext --until-end");
    assert_eq!(changes(&home), ALL[4..]);
    assert!(
        home.ok("extract alter ext --after-scn 1003 --etrollover").stdout.contains("It had reached SCN 1009")
    );
    home.ok("extract run ext --until-end");
    assert_eq!(changes_of(&home, "dirdat/or000042"), ALL[1..]);
    home.ok("extract mine rows.jsonl --trail dirdat/or --after-scn 5").says(&["has a position already"]);
    home.run("extract alter ext --begin now").expect(2).says(&["reads files"]);
    home.ok("extract delete ext");
    home.ok("extract add ext");
    home.ok("extract run ext --until-end").says(&["wrote 0 changes"]);
    let info = home.ok("extract info ext --detail").stdout;
    assert!(["Status STOPPED", "dirdat/or", " 42 "].iter().all(|part| info.contains(part)), "{info}");
}

#[test]
fn an_old_start_does_not_count_again_once_the_trail_has_commits() {
    let home = three_transactions().home(NOTES);
    home.write("dirprm/ext.prm", "EXTRACT ext\nSOURCEFILE rows.jsonl\nEXTTRAIL dirdat/or\nTABLE APP.*;\n");
    let mine = format!("{MINE} --after-scn 1000");
    home.ok(&mine);
    home.ok("extract add ext --after-scn 1009");
    home.ok("extract run ext --until-end");
    home.ok(&mine).says(&["has a position already"]);
    assert_eq!(changes(&home), ALL);
}

#[test]
fn a_start_that_is_replaced_does_not_move_the_group_again() {
    let (rows, home) = (three_transactions(), Sandbox::default());
    home.write("tables.sql", NOTES);
    home.write("rows.jsonl", rows.text(..1));
    home.write("dirprm/ext.prm", "EXTRACT ext\nSOURCEFILE rows.jsonl\nEXTTRAIL dirdat/or\nTABLE APP.*;\n");
    home.ok("extract add ext --after-scn 1003");
    home.ok("extract run ext --until-end");
    home.append("rows.jsonl", rows.text(1..));
    home.ok(&format!("{MINE} --after-scn 1000")).says(&["begins anew"]);
    home.ok("extract run ext --until-end");
    assert_eq!(changes(&home), ALL);
}

#[test]
fn after_a_start_by_time_a_clock_that_steps_back_loses_nothing() {
    let mut rows = Rows::default();
    for (id, time) in (1..).zip(["09:59:59", "10:00:00", "09:59:59", "09:59:58", "10:00:01"]) {
        rows.insert(id, "a").commit().with("TIMESTAMP", format!("2024-05-01 {time}"));
    }
    let home = rows.home(NOTES);
    home.write("dirprm/ext.prm", "EXTRACT ext\nSOURCEFILE rows.jsonl\nEXTTRAIL dirdat/or\nTABLE APP.*;\n");
    home.ok("extract add ext --begin 2024-05-01T10:00:00Z");
    for count in [6, 10] {
        home.write("rows.jsonl", rows.text(..count));
        home.ok("extract run ext --until-end");
    }
    assert_eq!(changes(&home), [2, 3, 4, 5].map(|id| format!("insert {id}|a")));
    home.ok("extract alter ext --begin 2024-04-01T10:00:00Z");
    home.ok("extract run ext --until-end").says(&["the exports begin only at 2024-05-01"]);
}

#[test]
fn a_single_file_is_written_once() {
    let home = three_transactions().home(NOTES);
    for _ in 0..2 {
        home.ok("extract mine rows.jsonl --tables tables.sql --file dirdat/initld");
        assert_eq!(changes_of(&home, "dirdat/initld"), ALL);
    }
}

/// The sample is a group that was stopped with transaction 1 open.
#[test]
fn a_stored_group_of_format_1_goes_on() {
    let (sample, home) = (testkit::repository().join("tests/data/formats/extract-1"), Sandbox::default());
    for file in ["dirchk/EXT.cpe", "dirdat/or000000", "dirprm/ext.prm", "rows.jsonl"] {
        home.write(file, std::fs::read(sample.join(file)).unwrap());
    }
    home.append("rows.jsonl", three_transactions().text(3..));
    home.ok("extract run ext --until-end");
    assert_eq!(changes(&home), ALL);
    // The script is gone, so only the trail can have known the types.
    assert!(!home.read("dirrpt/EXT.rpt").contains("no definition"));
}

#[test]
fn an_added_table_gets_all_of_each_transaction_that_was_open() {
    let (mut workload, whole) = (Workload::new(workload::Options::default()), Sandbox::default());
    let (tables, export) = (workload.create_tables(), workload.export(400).rows);
    let rows: Vec<_> = export.split_inclusive('\n').collect();
    let mine = |home: &Sandbox, file: &str, rows: &[&str], selection: &str| {
        home.write("tables.sql", &tables);
        home.write(file, rows.concat());
        home.ok(&format!("{MINE_FOLDER} {selection}"));
        Vec::from_iter(home.dump("dirdat/or").iter().map(essence))
    };
    let all = mine(&whole, "in/1", &rows, "");
    for stop in (40..rows.len()).step_by(rows.len() / 12) {
        let committed = mine(&Sandbox::default(), "in/1", &rows[..stop], "").len();
        let home = Sandbox::default();
        let narrow = mine(&home, "in/1", &rows[..stop], "--table SHOP.CUSTOMERS").len();
        let wide = mine(&home, "in/2", &rows[stop..], "--table SHOP.CUSTOMERS --table SHOP.*");
        assert_eq!(wide[narrow..], all[committed..], "after {stop} rows");
    }
}

#[test]
fn a_table_that_is_left_out_and_put_back_gets_all_of_an_open_transaction() {
    let mut rows = Rows::default();
    rows.start().insert(1, "a").insert(2, "b").in_table("APP", "KEPT").commit();
    rows.start().delete(1).insert(3, "c").in_table("APP", "NEVER").insert(4, "d").commit();
    let home = rows
        .home(&["T", "KEPT", "NEVER"].map(|name| NOTES.replace("APP.T", &format!("APP.{name}"))).concat());
    home.write("rows.jsonl", rows.text(..7));
    home.ok(&format!("{MINE} --table APP.KEPT --table APP.T"));
    home.ok(&format!("{MINE} --table APP.KEPT"));
    home.append("rows.jsonl", rows.text(7..));
    home.ok(&format!("{MINE} --table APP.KEPT --table APP.T"));
    assert_eq!(changes(&home)[2..], ["delete 1", "insert 4|d"]);
}

#[test]
fn a_first_sequence_is_refused_for_a_trail_that_has_begun_lower() {
    let home = three_transactions().home(NOTES);
    for _ in 0..2 {
        home.ok(&format!("{MINE} --first-seqno 41"));
    }
    for command in [MINE, "extract add ext --trail dirdat/or"] {
        home.run(&format!("{command} --first-seqno 500"))
            .expect(2)
            .says(&["up to sequence 41", "another prefix"]);
    }
    home.run("extract info ext").expect(2).says(&["does not exist"]);
}

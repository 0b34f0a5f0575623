//! `trail dump` and `trail verify`.

use std::fs;

use testkit::{Sandbox, TestTrail, delete, insert, json_lines, table, update, wait_until};

use crate::sites::assert_has;

/// Transactions 1 and 2 in file 0, and 3 in file 1.
fn home() -> (Sandbox, TestTrail) {
    let home = Sandbox::default();
    let (orders, items) =
        (table("APP.ORDERS(ID NUMBER KEY, NOTE VARCHAR2(9))"), table("HR.ITEMS(ID NUMBER KEY)"));
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    trail.commit(&[insert(&orders, "1|first"), insert(&items, "2")]);
    trail.commit(&[update(&orders, "1|first", "1|\u{1b}[2J")]);
    trail.roll();
    trail.commit(&[delete(&items, "2"), insert(&orders, "3|NULL")]);
    (home, trail)
}

#[test]
fn a_value_is_found_by_what_it_means_and_a_mistyped_column_is_named() {
    let home = Sandbox::default();
    let all = table("APP.T(C CHAR(4), D DATE, R RAW(2), F BINARY_DOUBLE, V VARCHAR2(9))");
    let rows = ["ab  |2024-05-01 00:00:00|00ff|0.1|a=b", "abc |2024-05-01 10:00:00|00|1|007"];
    TestTrail::open(home.path("dirdat/or")).commit(&rows.map(|row| insert(&all, row)));
    let found = |condition: &str| {
        Vec::from_iter(
            home.dump(&format!("dirdat/or --where '{condition}'")).iter().map(|it| it["index"].clone()),
        )
    };
    for condition in ["C=ab", "D=2024-05-01", "R=00ff", "F=1e-1", "V=a=b"] {
        assert_eq!(found(condition), [0], "{condition}");
    }
    assert_eq!((found("d = 2024-05-01 10:00:00"), found("V=7")), (vec![1.into()], vec![]));
    let quoted = home.command("trail dump dirdat/or --json --where").arg("V='007'").output().unwrap();
    assert_eq!(json_lines(str::from_utf8(&quoted.stdout).unwrap()).len(), 1);
    assert_eq!(found("D=2024-05-01 10:00"), [1]);
    home.run("trail dump dirdat/or --where D=01-MAY-24")
        .expect(2)
        .says(&["D is a DATE, and the value is none"]);
    home.run("trail dump dirdat/or --where X=1").expect(2).says(&["has a column X"]);
    home.run("trail dump dirdat/or --where 'F>=1'").expect(2).says(&["COLUMN=VALUE"]);
}

#[test]
fn each_filter_finds_its_records() {
    let (home, _) = home();
    let all = home.dump("dirdat/or");
    let pos = all[2]["pos"].as_str().unwrap();
    for (options, expected) in [
        (format!("--pos {pos}").as_str(), &[2][..]),
        (&format!("--from {pos} --limit 2"), &[2, 3]),
        ("--from 1", &[3, 4]),
        ("--table hr.*", &[1, 3]),
        ("--table ORDERS --op insert,delete", &[0, 4]),
        ("--xid 1.1.1", &[0, 1]),
        ("--where id=2.0", &[1, 3]),
        ("--where NOTE=first", &[0, 2]),
        ("--where ID=1 --where NOTE=NULL", &[]),
        ("--where NOTE=null --table ORDERS", &[4]),
        ("--contains irs --op update", &[2]),
        ("--scn 1020", &[2]),
        ("--scn 1020..", &[2, 3, 4]),
        ("--since '2024-05-01 10:00:02' --until 2024-05-01T10:00:03Z", &[2]),
    ] {
        let expected: Vec<_> = expected.iter().map(|index| all[*index].clone()).collect();
        assert_eq!(home.dump(&format!("dirdat/or {options}")), expected, "{options}");
    }
    assert_eq!(home.dump("dirdat/or000001 dirdat/or000000"), all);
    home.run("trail dump dirdat/or --pos 0:60")
        .expect(1)
        .says(&["inside a record", "The record before it begins"]);
    home.run("trail dump dirdat/zz").expect(1).says(&["has no files"]);
}

#[test]
fn counts_headers_and_hex_show_what_is_there() {
    let (home, _) = home();
    let counts = json_lines(&home.ok("trail dump dirdat/or --count --json").stdout);
    let totals: Vec<_> = counts
        .iter()
        .map(|table| format!("{} {} {}", table["table"], table["insert"], table["total"]))
        .collect();
    assert_eq!(totals, ["\"APP.ORDERS\" 2 3", "\"HR.ITEMS\" 1 2"]);
    let lines = home.ok("trail dump dirdat/or").stdout;
    assert_has(&lines, &["ID=1, NOTE='first' -> '\\u{1b}[2J'", "ID=3, NOTE=NULL"]);
    assert_has(
        &home.ok("trail dump dirdat/or --headers").stdout,
        &["File dirdat/or000001: trail ", "user APP", "key ID"],
    );

    let hex = home.ok("trail dump dirdat/or --hex --limit 1").stdout;
    let (rba, row) = hex.lines().nth(2).unwrap().trim().split_once("  ").unwrap();
    let stored = &fs::read(home.path("dirdat/or000000")).unwrap()[rba.parse::<usize>().unwrap()..][..16];
    assert!(row.starts_with(&stored.iter().map(|byte| format!("{byte:02x} ")).collect::<String>()), "{hex}");
}

#[test]
fn following_shows_new_records_until_it_is_stopped() {
    let (home, mut trail) = home();
    let follower = home.spawn("trail dump dirdat/or --json --follow");
    wait_until("the old records", || follower.stdout().lines().count() == 5);
    trail.roll();
    trail.commit(&[insert(&table("HR.ITEMS(ID NUMBER KEY)"), "9")]);
    wait_until("the new record", || follower.stdout().lines().count() == 6);
    assert_eq!(json_lines(&follower.terminate().expect(0).stdout), home.dump("dirdat/or"));
}

#[test]
fn verify_names_the_damaged_range_and_the_last_good_transaction() {
    let (home, _) = home();
    assert_has(&home.ok("trail verify dirdat/or").stdout, &["OK: 2 files", "3 transactions, 5 changes"]);
    let rba = |record: &serde_json::Value| record["pos"].as_str().unwrap()[10..].parse::<usize>().unwrap();
    let all = home.dump("dirdat/or");
    let mut bytes = fs::read(home.path("dirdat/or000000")).unwrap();
    bytes[rba(&all[2]) + 12] ^= 1;
    home.write("dirdat/or000000", bytes);
    let damaged = home.run("trail verify dirdat/or").expect(1);
    assert_has(&damaged.stdout, &["last good transaction: transaction 1.1.1"]);
    damaged.says(&[&format!("dirdat/or000000 is damaged from RBA {} to RBA ", rba(&all[2]))]);
    assert_eq!(json_lines(&home.run("trail dump dirdat/or --json").expect(1).stdout), all[..2]);
    home.ok("trail verify dirdat/or000001");
}

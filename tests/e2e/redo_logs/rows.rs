//! The ways in which Oracle logs a row, and those that cannot be decoded.

use serde_json::json;
use testkit::{delete, insert, update};

use super::*;

#[test]
fn every_scalar_type_and_inline_lobs_keep_their_values() {
    let columns = [
        ("NUMBER", "-0.000123"),
        ("FLOAT(126)", "123456789012345678901234567890.5"),
        ("BINARY_FLOAT", "-1.5"),
        ("BINARY_DOUBLE", "0.1"),
        ("CHAR(4)", "é  "),
        ("NVARCHAR2(9)", "花😀"),
        ("RAW(4)", "00FF"),
        ("DATE", "-0044-03-15T12:00:00"),
        ("TIMESTAMP(9)", "2024-02-29T23:59:59.000000001"),
        ("TIMESTAMP(6) WITH TIME ZONE", "2024-01-01T00:15:00-03:30"),
        ("TIMESTAMP(6) WITH LOCAL TIME ZONE", "2024-01-01T00:00:00"),
        ("INTERVAL YEAR TO MONTH", "-1-11"),
        ("INTERVAL DAY TO SECOND", "-2 03:04:05.600000000"),
        ("BOOLEAN", "true"),
        ("CLOB", &"Grüße 😀".repeat(40)),
        ("NCLOB", "花"),
        ("BLOB", "CAFE"),
        ("LONG", "long"),
    ];
    let definition: Vec<_> =
        columns.iter().enumerate().map(|(index, (kind, _))| format!("C{index} {kind}")).collect();
    let mut site = Site::with(&format!("APP.T({})", definition.join(", ")), Options::default());
    let row = columns.map(|(_, value)| value).join("|");
    site.commit_row(&row);
    site.mine().expect(0);
    assert_eq!(site.changes(), [format!("insert {row}")]);
}

#[test]
fn rows_of_over_255_columns_are_one_change_each() {
    let definition: Vec<_> = (0..600).map(|index| format!("C{index} NUMBER")).collect();
    let mut site = Site::with(&format!("APP.T({})", definition.join(", ")), Options::default());
    let row = |step: usize| {
        (0..600)
            .map(|index| (index + usize::from(index % step == 0)).to_string())
            .collect::<Vec<_>>()
            .join("|")
    };
    let (old, new, table) = (row(1000), row(130), site.table.clone());
    site.log(1, 0, &insert(&table, &old), Style::default());
    site.log(1, 0, &delete(&table, &old), Style::default());
    site.database.undo(xid(1));
    site.log(
        1,
        0,
        &update(&table, &old, &new),
        Style { carrier: true, undo_bytes: Some(900), ..Style::default() },
    );
    site.log(1, 0, &delete(&table, &new), Style::default());
    site.commit(1);
    site.mine().expect(0);
    assert_eq!(
        site.changes(),
        [format!("insert {old}"), format!("update {old}>{new}"), format!("delete {new}")]
    );
}

#[test]
fn arrays_give_a_change_for_each_row_and_are_rolled_back_whole() {
    let mut site = Site::new();
    let (table, object) = (site.table.clone(), site.object);
    let long = "x".repeat(300);
    let rows = ["1|a", "2|NULL", &format!("3|{long}")];
    let array = |make: fn(&_, &str) -> TestChange| {
        (0..).zip(rows).map(|(slot, row)| row_change(object, slot, &make(&table, row))).collect::<Vec<_>>()
    };
    site.database.array(xid(1), object, &array(insert), Style::default());
    site.database.array(xid(1), object, &array(delete), Style::default());
    site.database.undo(xid(1));
    site.database.array(xid(1), object, &array(delete)[1..], Style::default());
    site.commit(1);
    site.mine().expect(0);
    let expected = [
        "insert 1|a",
        "insert 2|NULL",
        &format!("insert 3|{long}"),
        "delete 2|NULL",
        &format!("delete 3|{long}"),
    ];
    assert_eq!(site.changes(), expected);
}

#[test]
fn a_savepoint_reaches_back_through_a_transaction_that_has_spilled() {
    let mut site = Site::new();
    site.insert(1, "0|kept");
    (1..5000).for_each(|id| site.insert(1, &format!("{id}|gone")));
    (1..5000).for_each(|_| site.database.undo(xid(1)));
    site.commit(1);
    site.switch();
    site.home.ok(&format!("{MINE} --cache-size 64KiB"));
    assert_eq!(site.changes(), ["insert 0|kept"]);
}

#[test]
fn an_insert_and_the_update_that_fills_its_lob_are_one_insert() {
    let mut site = Site::with("APP.T(ID NUMBER(10) KEY, BODY CLOB)", Options::default());
    let table = site.table.clone();
    site.log(1, 0, &insert(&table, "1|"), Style::default());
    site.log(1, 0, &update(&table, "1|", "1|text"), Style::default());
    site.commit(1);
    site.log(2, 0, &update(&table, "1|text", "1|more"), Style::default());
    site.log(2, 0, &delete(&table, "1|<unavailable>"), Style::default());
    site.commit(2);
    site.mine().expect(0);
    assert_eq!(site.changes(), ["insert 1|text", "update 1>1|more", "delete 1"]);
}

#[test]
fn what_cannot_be_decoded_stops_only_a_captured_table_and_names_it() {
    type Case = (&'static str, fn(&mut Site, u32));
    fn styled(site: &mut Site, object: u32, row: &str, style: Style) {
        site.log_in((object, object), 2, 0, &insert(&site.table, row), style);
    }
    let cases: [Case; 5] = [
        ("compressed", |site, object| {
            styled(site, object, "2|b|AA", Style { compressed: true, ..Style::default() })
        }),
        ("encrypted", |site, object| {
            styled(site, object, "2|b|AA", Style { encrypted: true, ..Style::default() })
        }),
        ("supplemental logging", |site, object| {
            styled(site, object, "2|b|AA", Style { no_supplemental_logging: true, ..Style::default() })
        }),
        ("column BODY: the LOB is stored out of line", |site, object| {
            styled(site, object, "2|b|<unavailable>", Style::default())
        }),
        ("direct-path load", |site, object| site.database.direct_load(xid(2), object)),
    ];
    for (cause, log) in cases {
        let mut site =
            Site::with("APP.T(ID NUMBER(10) KEY, NOTE VARCHAR2(9), BODY BLOB)", Options::default());
        for object in [90_000, site.object] {
            log(&mut site, object);
            site.commit(2);
            site.commit_row("1|a|NULL");
        }
        site.mine().expect(1).says(&["table APP.T", "redo address 0x00002a.", cause, "LogMiner"]);
        site.home.run(MINE).expect(1).says(&[cause]);
        assert_eq!(site.changes(), ["insert 1|a|NULL"], "{cause}");
    }
}

#[test]
fn a_change_that_cannot_be_decoded_is_harmless_once_rolled_back() {
    let mut site = Site::with("APP.T(ID NUMBER(10) KEY, BODY BLOB)", Options::default());
    site.insert(1, "1|<unavailable>");
    site.database.roll_back(xid(1));
    site.insert(2, "2|<unavailable>");
    site.database.undo(xid(2));
    site.insert(2, "3|AB");
    site.commit(2);
    site.mine().expect(0);
    assert_eq!(site.changes(), ["insert 3|AB"]);
}

#[test]
fn lobs_can_be_ignored() {
    let mut site = Site::with("APP.T(ID NUMBER(10) KEY, BODY BLOB)", Options::default());
    site.commit_row("1|<unavailable>");
    site.switch();
    site.home.write("e.prm", "EXTRACT e\nSOURCEFILE dirlog\nTABLEDEFS dictionary.json\nLOBS IGNORE\nEXTTRAIL dirdat/or\nTABLE APP.T;\n");
    site.home.ok("extract paramfile e.prm --until-end");
    assert_eq!(site.changes(), ["insert 1|<unavailable>"]);
}

#[test]
fn the_dictionary_places_values_and_says_how_to_read_them() {
    let mut site =
        Site::with("APP.T(ID NUMBER(10) KEY, UNUSED DATE, NOTE RAW(9), STATE CHAR(1))", Options::default());
    site.edit_dictionary(|dictionary| {
        dictionary["charset"] = json!("WE8MSWIN1252");
        let columns = &mut dictionary["tables"][0]["columns"];
        columns[1]["hidden"] = json!(true);
        (columns[2]["type"], columns[2]["type_code"], columns[2]["col"]) =
            (json!("VARCHAR2"), json!(1), json!(9));
        (columns[3]["default_hex"], columns[3]["nullable"], columns[3]["charset_id"]) =
            (json!("4e"), json!(false), json!(178));
    });
    site.log(1, 0, &delete(&site.table, "1|2024-05-01 10:00:00|80E9|NULL"), Style::default());
    site.commit(1);
    site.mine().expect(0);
    site.edit_dictionary(|dictionary| dictionary["tables"][0]["columns"][3]["default_hex"] = json!(""));
    site.log(1, 0, &delete(&site.table, "2|NULL|NULL|NULL"), Style::default());
    site.commit(1);
    site.mine().expect(0);
    assert_eq!(site.changes(), ["delete 1|N|€é", "delete 2|<unavailable>|NULL"]);

    site.edit_dictionary(|dictionary| drop(dictionary["tables"][0]["columns"].as_array_mut().unwrap().pop()));
    site.commit_row("2|NULL|41|Y");
    site.mine().expect(1).says(&["table APP.T", "the row has a column 4", "stale"]);
}

#[test]
fn a_full_disk_is_not_blamed_on_the_row_at_hand() {
    let mut site = Site::new();
    (0..3000).for_each(|id| site.insert(1, &format!("{id}|{}", "x".repeat(3000))));
    site.commit(1);
    site.switch();
    let full = testkit::Running::start(site.home.command_on_full_disk(MINE)).wait().expect(1);
    full.says(&["error: cannot write dirdat/or000000: File too large"]);
    site.home.ok(MINE);
    assert_eq!(site.changes().len(), 3000);
}

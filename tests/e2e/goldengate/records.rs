//! What each kind of record gives, and what stops the group.

use serde_json::json;
use testkit::{OggFile, OggRecord};

use super::{ITEMS, Site, insert, items_file, record, scaled};

#[test]
fn each_kind_of_update_gives_its_images_in_either_byte_order() {
    for is_little_endian in [false, true] {
        let (site, mut file) = (Site::new(), OggFile::with(0, 5, 1003, is_little_endian));
        let columns = [ITEMS[0], ITEMS[1], ("PRICE", 134, 3, 2, 10, 2), ("CODE", 0, 0, 96, 2, 0)];
        file.define(1, "APP.ITEMS", &columns);
        file.metadata(3, 1, "APP.TWIN", Vec::new());
        let key = |id| file.image(&[(0, scaled(id))]);
        let row = |id, note: &[u8]| file.image(&[(0, scaled(id)), (1, Some(file.text(note)))]);
        let whole = file.image(&[(0, scaled(1)), (1, None), (2, scaled(-5)), (3, Some(b"A ".into()))]);
        let records = [
            record(5, 1, whole.clone()),
            record(15, 2, row(1, b"\x80\xe9")),
            record(115, 3, [file.text(key(1)), key(2)].concat()),
            record(135, 4, file.unified(&whole, &row(3, b"c"))),
            OggRecord { is_before: true, trans_ind: 0, ..record(15, 5, row(3, b"c")) },
            OggRecord { trans_ind: 2, ..record(15, 5, row(3, b"d")) },
            record(3, 6, key(3)),
            OggRecord { table: (2, ""), ..record(100, 7, Vec::new()) },
        ];
        records.iter().for_each(|record| _ = file.push(record));
        site.put(0, &file);
        site.select("GETTRUNCATES\nTABLE APP.*;");
        site.mine(0);
        let whole = json!({"ID": "1", "NOTE": null, "PRICE": "-0.05", "CODE": "A "});
        let expected = [
            json!(["insert", null, whole]),
            json!(["update", {"ID": "1"}, {"ID": "1", "NOTE": "€é"}]),
            json!(["update", {"ID": "1"}, {"ID": "2"}]),
            json!(["update", whole, {"ID": "3", "NOTE": "c", "PRICE": "-0.05", "CODE": "A "}]),
            json!(["update", {"ID": "3", "NOTE": "c"}, {"ID": "3", "NOTE": "d"}]),
            json!(["delete", {"ID": "3"}, null]),
            json!(["truncate", null, null]),
        ];
        assert_eq!(site.changes(), expected);
        assert_eq!(site.dump("dirdat/or")[6]["table"], "APP.TWIN");
    }
}

#[test]
fn what_is_not_known_stops_at_its_rba_and_the_advice_leads_past_it() {
    let file = items_file(0);
    let with_note = |note| record(5, 2, file.image(&[(0, scaled(2)), (1, Some(note))]));
    let plain = with_note(file.text("a"));
    for (odd, what) in [
        (OggRecord { io_type: 116, ..plain.clone() }, "IOType 116"),
        (OggRecord { io_type: 160, ..plain.clone() }, "a DDL record"),
        (OggRecord { io_type: 150, ..plain.clone() }, "IOType 150"),
        (OggRecord { is_continued: true, ..plain.clone() }, "a segment of a LOB"),
        (OggRecord { user_tokens: b"A\0b\0", ..plain.clone() }, "user tokens"),
        (OggRecord { data: vec![0x9c; 32], ..plain.clone() }, "may be encrypted"),
        (
            OggRecord { io_type: 15, is_before: true, ..plain.clone() },
            "a before image that its update does not follow",
        ),
        (with_note(file.text(b"\xff")), "column NOTE: met text that is not UTF-8"),
        (with_note(b"\0\x05abc".into()), "not written as a VARCHAR2(20)"),
        (record(5, 2, file.image(&[(0, scaled(1_000_000_000))])), "not written as a NUMBER(9)"),
        (record(15, 2, file.image(&[(1, None)])), "without the whole key"),
    ] {
        let (site, mut file) = (Site::new(), items_file(0));
        insert(&mut file, 1, 3, 1);
        insert(&mut file, 2, 0, 2);
        let rba = file.push(&OggRecord { trans_ind: 2, ..odd });
        insert(&mut file, 3, 3, 3);
        site.put(0, &file);
        site.mine(1).says(&[&format!("tr000000000, RBA {rba}"), what, "extract alter ogg --after-scn 2"]);
        assert_eq!(site.ids(), [1], "{what}");
        let shown = site.run("trail dump gg/tr").expect(1).says(&[&format!("RBA {rba}")]).stdout;
        assert!(shown.contains("ID=3"), "{shown}");
        site.ok("extract alter ogg --after-scn 2");
        site.mine(0);
        assert_eq!(site.ids(), [1, 3], "{what}");
    }
}

#[test]
fn a_table_that_cannot_be_read_matters_only_if_it_is_selected() {
    let (site, mut file) = (Site::new(), items_file(0));
    file.define(2, "APP.RAWS", &[ITEMS[0], ("R", 64, 4, 23, 8, 0)]);
    file.metadata(2, 3, "APP.NEWER", vec![0x30, 0, 0, 6, 1, 0, 0, 2, 0, 11]);
    for (scn, index) in [(1, 2), (2, 3), (3, 1)] {
        let data = file.image(&[(0, scaled(scn)), (1, Some(file.text("a")))]);
        file.push(&OggRecord { table: (index, ""), ..record(5, scn as u64, data) });
    }
    site.put(0, &file);
    site.mine(1).says(&["APP.RAWS: column R", "type 64 (sub type 4, native type 23)", "TABLEEXCLUDE"]);
    site.select("TABLEEXCLUDE APP.RAWS\nTABLE APP.*;");
    site.mine(1).says(&["APP.NEWER", "FORMAT RELEASE 12.2"]);
    file.push(&OggRecord { table: (2, ""), trans_ind: 0, is_continued: true, ..record(116, 4, vec![1]) });
    insert(&mut file, 4, 2, 4);
    site.put(0, &file);
    site.select("TABLE APP.ITEMS;");
    site.mine(0);
    assert_eq!(site.ids(), [3, 4]);
}

#[test]
fn an_added_column_passes_and_one_that_is_gone_stops_the_group() {
    let (site, mut file) = (Site::new(), items_file(0));
    insert(&mut file, 1, 3, 1);
    file.define(1, "APP.ITEMS", &[ITEMS[0], ITEMS[1], ("MORE", 64, 0, 1, 9, 0)]);
    file.define(2, "APP.OTHER", &ITEMS);
    let other =
        |file: &OggFile, scn| OggRecord { table: (2, ""), ..record(5, scn, file.image(&[(0, scaled(2))])) };
    insert(&mut file, 2, 3, 2);
    file.push(&other(&file, 3));
    site.put(0, &file);
    site.mine(0);
    file.define(1, "APP.ITEMS", &ITEMS);
    insert(&mut file, 5, 3, 3);
    file.define(2, "APP.OTHER", &ITEMS[..1]);
    file.push(&other(&file, 7));
    site.put(0, &file);
    site.mine(1).says(&["APP.ITEMS: the column MORE is gone", "--after-scn 4"]);
    site.ok("extract alter ogg --after-scn 4");
    site.mine(1).says(&["APP.OTHER: the column NOTE is gone"]);
    assert_eq!(site.ids(), [1, 2, 2, 3]);
}

#[test]
fn equal_rows_of_a_table_with_no_key_stay_apart() {
    let (site, mut file) = (Site::new(), OggFile::new(0));
    file.define(1, "APP.ITEMS", &[ITEMS[0], ("NOTE*", 64, 0, 1, 20, 0)]);
    (1..=2).for_each(|scn| _ = insert(&mut file, scn, 3, 7));
    site.put(0, &file);
    site.mine(0);
    crate::file_targets::add_replicat(&site, &[("db", "type=mirror".to_owned())]);
    site.ok("replicat run rep --until-end");
    assert!(
        site.ok("replicat compare rep").stdout.starts_with("APP.ITEMS: 2 rows in the trail, 0 differences")
    );
}

#[test]
fn other_formats_files_and_settings_are_refused_by_name() {
    let site = Site::new();
    site.put(0, &OggFile::with(0, 9, 0, false));
    site.mine(1).says(&["RBA 0", "trail format 9", "FORMAT RELEASE 12.2"]);
    site.put(0, &items_file(4));
    site.mine(1).says(&["tr000000000 has the header of sequence 4"]);
    site.put(0, &items_file(0));
    site.write("gg/xy000000001", items_file(1).bytes);
    site.run("extract mine gg --trail dirdat/xy").expect(2).says(&["are not of one trail"]);
    site.run("extract mine gg/tr --trail dirdat/xy --accept-loss gaps").expect(2).says(&["does not apply"]);
    site.run("trail verify gg/tr").expect(1).says(&["extract mine"]);
    let mut damaged = items_file(0);
    let rba = insert(&mut damaged, 1, 3, 1);
    *damaged.bytes.last_mut().unwrap() ^= 1;
    site.put(0, &damaged);
    site.mine(1).says(&[&format!("RBA {rba}: the lengths in the record do not add up")]);
}

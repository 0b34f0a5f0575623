//! Iceberg tables: values, keys, partial updates, partitions and logs.

use serde_json::json;
use testkit::{delete, insert, read, table, truncate, update};

use super::{Site, all_types};
use crate::postgres_source::Pipeline;

const T: &str = "APP.T(ID NUMBER(9) KEY, A VARCHAR2(9), B VARCHAR2(9))";

fn each_type_is_exact_and_finds_its_row(site: &Site) {
    let ((t, row, expected), mut trail) = (all_types(), site.trail());
    let keyless = std::sync::Arc::new(trail::model::TableDef {
        name: trail::model::TableName::new("APP", "HEAP"),
        key: Vec::new(),
        ..(*t).clone()
    });
    let nulls = format!("0{}", "|NULL".repeat(t.columns.len() - 1));
    trail.commit(&[
        insert(&t, &row),
        insert(&t, &nulls),
        insert(&keyless, &row),
        insert(&keyless, &row),
        insert(&keyless, &nulls),
    ]);
    let values = expected.iter().map(|(_, value)| *value).collect::<Vec<_>>().join("|");
    assert_eq!(site.delivered()[1..], [&*values, &nulls]);
    // The rows are now found by what Java has written of them.
    ["t", "heap"].iter().for_each(|table| site.lake.java("compact", table));
    trail.commit(&[update(&t, "-999999999", "5"), delete(&keyless, &row), delete(&keyless, &nulls)]);
    assert_eq!(site.delivered()[1..], [nulls, values.replacen("-999999999", "5", 1)]);
    assert_eq!(site.lake.read("heap")[1..], [values]);
}

#[test]
fn each_type_is_exact_with_position_deletes() {
    let site = Site::local("", "");
    each_type_is_exact_and_finds_its_row(&site);
    let facts = "[table.format_version, table.schema().identifier_field_ids, [str(field.field_type) for field in table.schema().fields[:4]]]";
    assert_eq!(
        site.lake.pyiceberg("t", facts),
        json!([2, [1], ["int", "long", "decimal(5, 2)", "decimal(15, 3)"]])
    );
}

#[test]
fn each_type_is_exact_in_partitions_with_deletion_vectors_on_s3() {
    if !testkit::has_conda() {
        return;
    }
    let partitions =
        "partitionBy.APP.*=PRICE,NOTE,FLAG,BIG,WIDE,day(AT),month(DAY),hour(ZONED),year(BORN),BORN,AT";
    let site = Site::rest("", &format!("deletionVectors=true {partitions}"));
    each_type_is_exact_and_finds_its_row(&site);
    assert_eq!(site.lake.pyiceberg("t", "[table.format_version, len(table.spec().fields)]"), json!([3, 11]));
}

#[test]
fn a_partial_update_is_completed_from_the_table_and_may_change_the_partition() {
    let (site, t) = (Site::local("", "partitionBy.app.t=A"), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|a|one"), insert(&t, "2|a|two"), insert(&t, "3|a|three")]);
    trail.commit(&[update(&t, "3", "3|c")]);
    site.deliver(0);
    trail.commit(&[update(&t, "1", "1|b"), update(&t, "1", "7"), update(&t, "2", "2|<absent>|NULL")]);
    assert_eq!(site.delivered(), ["id|a|b", "2|a|NULL", "3|c|three", "7|b|one"]);
    assert_eq!(site.lake.pyiceberg("t", "len(list(table.scan(\"a = 'b'\").plan_files()))"), 1);
}

#[test]
fn rows_that_take_one_anothers_keys_keep_their_values() {
    let (site, t) = (Site::local("MAXTRANSOPS 2", "commitInterval=0s"), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|a|x"), insert(&t, "2|b|y"), insert(&t, "3|c|z")]);
    trail.commit(&[update(&t, "1", "2"), update(&t, "2", "3"), update(&t, "3", "4"), insert(&t, "1|d|w")]);
    trail.commit(&[update(&t, "4", "1"), update(&t, "1", "4|e")]);
    assert_eq!(site.delivered(), ["id|a|b", "1|c|z", "2|a|x", "3|b|y", "4|e|w"]);
}

#[test]
fn a_change_that_does_not_fit_the_table_stops_the_group_or_is_discarded_as_the_user_says() {
    let t = table(T);
    let cases = [
        (vec![insert(&t, "1|b|b")], "the row with id=1 is a duplicate", &["1|b|b"][..]),
        (
            vec![insert(&t, "1|b|b"), insert(&t, "2|c|c")],
            "the row with id=1 is a duplicate",
            &["1|b|b", "2|c|c"],
        ),
        (vec![delete(&t, "2")], "the row with id=2 is missing", &["1|a|a"]),
        (vec![update(&t, "2", "2|b")], "the row with id=2 is missing", &["1|a|a"]),
        (vec![update(&t, "2", "2|b|b")], "the row with id=2 is missing", &["1|a|a", "2|b|b"]),
    ];
    for (changes, words, handled) in cases {
        let [stopping, discarding] =
            ["", "REPERROR (DEFAULT, DISCARD)"].map(|parameters| Site::local(parameters, ""));
        for site in [&stopping, &discarding] {
            let mut trail = site.trail();
            trail.commit(&[insert(&t, "1|a|a")]);
            trail.commit(&changes);
        }
        stopping.deliver(1).says(&[words, "commit SCN 1020"]);
        assert_eq!(stopping.lake.read("t")[1..], ["1|a|a"]);
        stopping.configure("HANDLECOLLISIONS", "");
        assert_eq!(stopping.delivered()[1..], *handled);
        assert_eq!(discarding.delivered()[1..], ["1|a|a", "2|c|c"][..changes.len()]);
        assert!(discarding.home.read("dirrpt/REP.dsc").contains(words));
    }
}

#[test]
fn a_row_that_lacks_a_value_or_has_one_that_does_not_fit_stops_with_advice_that_works() {
    let (site, t) = (Site::local("", ""), table("APP.T(ID NUMBER(9) KEY, DAY DATE)"));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|2024-02-29 10:00:00")]);
    trail.commit(&[insert(&t, "2|1500-02-29 00:00:00")]);
    trail.commit(&[insert(&t, "3")]);
    site.deliver(1).says(&["column APP.T.DAY", "add APP.T.DAY to gg.handler.h.columnsAsText"]);
    site.configure("", "columnsAsText=APP.T.DAY");
    site.deliver(1).says(&["lacks the column DAY", "FULLROWS", "gg.handler.h.missingValueHandling=null"]);
    site.configure("", "columnsAsText=APP.T.DAY missingValueHandling=null");
    assert_eq!(site.delivered(), ["id|day", "1|2024-02-29 10:00:00", "2|1500-02-29 00:00:00", "3|NULL"]);
}

#[test]
fn with_no_key_rows_that_differ_only_in_a_lob_are_told_apart_or_the_group_stops() {
    let (site, t) = (Site::local("", ""), table("APP.T(BOX NUMBER(9), BODY CLOB)"));
    let mut trail = site.trail();
    trail.commit(&["1|a", "1|b", "1|c", "2|x", "2|x"].map(|row| insert(&t, row)));
    site.deliver(0);
    trail.commit(&[delete(&t, "1|b"), update(&t, "2", "3")]);
    trail.commit(&[delete(&t, "1")]);
    site.deliver(1).says(&["differ only in BODY", "FULLROWS (LOBS)"]);
    assert_eq!(site.lake.read("t")[1..], ["1|a", "1|c", "2|x", "3|x"]);
}

#[test]
fn a_reload_replaces_the_rows_in_one_snapshot() {
    let (site, t) = (Site::local("MAXTRANSOPS 1000", ""), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|a|a"), insert(&t, "2|b|b")]);
    site.deliver(0);
    trail.snapshot(&[truncate(&t), read(&t, "2|c|c"), read(&t, "3|d|d")]);
    assert_eq!(site.delivered()[1..], ["2|c|c", "3|d|d"]);
    assert_eq!(
        site.lake.pyiceberg(
            "t",
            "[s.summary['total-records'] for s in sorted(table.snapshots(), key=lambda s: s.sequence_number)]"
        ),
        json!(["2", "2"])
    );
}

#[test]
fn insertallrecords_keeps_a_log_that_says_what_each_change_was() {
    let (site, t) =
        (Site::local("INSERTALLRECORDS\nGETUPDATEBEFORES", "partitionBy.APP.T=day(cdc_time)"), table(T));
    let mut trail = site.trail();
    trail.commit(&[insert(&t, "1|a|a"), update(&t, "1|a", "1|b|a"), delete(&t, "1"), truncate(&t)]);
    let found = site.delivered();
    assert_eq!(found[0], "cdc_op|cdc_time|cdc_scn|cdc_position|id|a|b");
    let brief = |line: &String| {
        line.split('|')
            .enumerate()
            .filter(|(at, _)| *at != 3)
            .map(|(_, field)| field)
            .collect::<Vec<_>>()
            .join("|")
    };
    let expected = ["B|@|1|a|NULL", "D|@|1|NULL|NULL", "I|@|1|a|a", "T|@|NULL|NULL|NULL", "U|@|1|b|a"];
    assert_eq!(
        found[1..].iter().map(brief).collect::<Vec<_>>(),
        expected.map(|line| line.replace('@', "2024-05-01 10:00:01.000000Z|1010"))
    );
    trail.commit(&[update(&t, "1", "1|c")]);
    site.deliver(1).says(&["lacks the column B", "FULLROWS"]);
    site.configure("", "");
    site.deliver(2).says(&["was made with INSERTALLRECORDS"]);
}

#[test]
fn postgresql_reaches_a_table_with_its_unchanged_large_values() {
    let pipeline = Pipeline::started(
        "CREATE SCHEMA app; CREATE TABLE app.t (id uuid PRIMARY KEY, n int, big bigint, price numeric(6,2), day date, at timestamptz, tags text[], body text);
         ALTER TABLE app.t ALTER body SET STORAGE EXTERNAL",
    );
    pipeline.configure("SNAPSHOT", "TABLE app.*;");
    pipeline.capture(0);
    let home = pipeline.home();
    let lake = super::Lake::local(home, "lake");
    home.write("dirprm/lake.prm", "REPLICAT lake\nTARGETDB LIBFILE libggjava.so\nMAP app.*, TARGET app.*;");
    home.write(
        "dirprm/lake.properties",
        "gg.handlerlist=h\ngg.handler.h.type=iceberg\ngg.handler.h.warehouseLocation=lake",
    );
    home.ok("replicat add lake --trail dirdat/or");
    let id = "00000000-0000-0000-0000-000000000001";
    let row = format!(
        "'{id}', -2147483648, -9223372036854775808, 1.5, '2024-02-29', '2024-01-01 00:30+01', '{{a,NULL}}', repeat('x', 9000)"
    );
    for statement in
        [format!("INSERT INTO app.t VALUES ({row})"), "UPDATE app.t SET n = 2147483647".to_owned()]
    {
        pipeline.run(&[&statement]);
        pipeline.capture(0);
        home.ok("replicat run lake --until-end");
    }
    let expected = format!(
        "{id}|2147483647|-9223372036854775808|1.50|2024-02-29|2023-12-31 23:30:00.000000Z|[\"a\",null]|{}",
        "x".repeat(9000)
    );
    assert_eq!(lake.read("t")[1..], [expected]);
}

//! `format=parquet`, `parquet_op`, and GoldenGate's Parquet event handler.

use serde_json::{Value as Json, json};
use testkit::{Sandbox, TestTrail, delete, insert, table, truncate, update};

use super::all_types;
use crate::file_targets::{add_replicat, assert_once_and_in_order, kill_under_load, set_handlers};
use crate::readers::{PYTHON, lines};

const BRIEF: &str = "format.metaColumnsTemplate=${optype[op]}";

fn start(properties: &str) -> (Sandbox, TestTrail) {
    let home = Sandbox::default();
    add_replicat(&home, &[("h", format!("type=filewriter {properties}"))]);
    let trail = TestTrail::open(home.path("dirdat/or"));
    (home, trail)
}

fn read(home: &Sandbox, path: &str) -> Json {
    PYTHON.ask(&json!({"action": "parquet", "path": home.path(path)}))
}

/// Delivers, and reads the one file.
#[track_caller]
fn delivered(home: &Sandbox) -> Json {
    home.ok("replicat run rep --until-end");
    let [name] = &home.list("dirout")[..] else { panic!("{:?}", home.list("dirout")) };
    assert!(name.ends_with(".parquet"), "{name}");
    read(home, &format!("dirout/{name}"))
}

pub fn duckdb(home: &Sandbox, sql: &str) -> Vec<String> {
    lines(&PYTHON.ask(&json!({"action": "query", "sql": sql, "folder": home.path("")})))
}

/// The changes in these files, as `assert_once_and_in_order` takes them.
pub fn changes_in(home: &Sandbox, files: &str) -> Vec<Json> {
    let sql = format!(
        "SELECT \"table\", pos FROM read_parquet('{files}', union_by_name = true, filename = true, file_row_number = true) ORDER BY filename, file_row_number"
    );
    let change =
        |line: &String| line.split_once('|').map(|(table, pos)| json!({"table": table, "pos": pos})).unwrap();
    duckdb(home, &sql)[1..].iter().map(change).collect()
}

#[test]
fn each_type_is_exact_in_a_file_with_zstd_and_statistics() {
    let ((home, mut trail), (t, row, expected)) = (start("format=parquet"), all_types());
    trail.commit(&[insert(&t, &row)]);
    let file = delivered(&home);
    let (types, values): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
    let (time, text) = ("timestamp[us, tz=UTC]", "string");
    assert_eq!(file["types"], json!([&[text, text, time, time, text], &types[..]].concat()));
    let found = lines(&file);
    assert!(found[0].starts_with("table|op_type|op_ts|current_ts|pos|ID|BIG|"), "{}", found[0]);
    assert!(
        found[1].starts_with("APP.T|I|2024-05-01 10:00:01.000000Z|") && found[1].ends_with(&values.join("|")),
        "{}",
        found[1]
    );
    assert_eq!(duckdb(&home, "FROM 'dirout/*.parquet'"), found);
    assert_eq!((&file["codecs"], &file["has_statistics"]), (&json!(["ZSTD"]), &json!(true)));
}

#[test]
fn columns_keep_their_own_names_and_the_metadata_gives_way() {
    let (home, mut trail) = start(
        "format=parquet format.includeOpTimestamp=false format.includeCurrentTimestamp=false format.includePrimaryKeys=true",
    );
    trail.commit(&[insert(
        &table("APP.T(POS NUMBER(9) KEY, A$B#\"\\ VARCHAR2(9), Größe NUMBER(9), f0 NUMBER(9))"),
        "1|x|2|3",
    )]);
    let found = lines(&delivered(&home));
    assert_eq!(found[0], "table|op_type|_pos|primary_keys|POS|A$B#\"\\|Größe|f0");
    assert!(found[1].ends_with("|[POS]|1|x|2|3"), "{}", found[1]);
}

#[test]
fn the_operation_layout_has_both_images_and_tells_a_missing_column_from_null() {
    let ((home, mut trail), t) = (
        start(&format!("format=parquet_op {BRIEF} compression=snappy")),
        table("APP.T(ID NUMBER(9) KEY, A VARCHAR2(9))"),
    );
    trail.commit(&[insert(&t, "1|NULL"), update(&t, "1", "2"), delete(&t, "2|x"), truncate(&t)]);
    let image = |id, a, is_missing| format!("{{ID={id},ID_isMissing=false,A={a},A_isMissing={is_missing}}}");
    let file = delivered(&home);
    let expected = [
        "op|before|after".to_owned(),
        format!("I|NULL|{}", image(1, "None", false)),
        format!("U|{}|{}", image(1, "None", true), image(2, "None", true)),
        format!("D|{}|NULL", image(2, "x", false)),
        "T|NULL|NULL".to_owned(),
    ];
    assert_eq!((lines(&file), &file["codecs"]), (expected.to_vec(), &json!(["SNAPPY"])));
}

#[test]
fn the_last_row_of_each_key_is_the_table_also_after_a_shift() {
    let ((home, mut trail), t) = (start("format=parquet"), table("APP.T(ID NUMBER(9) KEY, A VARCHAR2(9))"));
    trail.commit(&[insert(&t, "1|a"), insert(&t, "2|b"), insert(&t, "3|c"), insert(&t, "9|z")]);
    trail.commit(&[
        update(&t, "1|a", "2|a"),
        update(&t, "2|b", "3|b"),
        update(&t, "3|c", "4|c"),
        delete(&t, "9"),
    ]);
    delivered(&home);
    let sql = "SELECT id, a FROM 'dirout/*.parquet' \
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY pos DESC, current_ts DESC) = 1 AND op_type <> 'D' ORDER BY id";
    assert_eq!(duckdb(&home, sql), ["ID|A", "2|a", "3|b", "4|c"]);
}

#[test]
fn an_update_of_a_row_with_no_key_shows_the_old_row_and_names_are_replaced_on_request() {
    let ((home, mut trail), t) =
        (start(&format!("format=parquet {BRIEF}")), table("APP.T(A$ NUMBER(9), A_ NUMBER(9))"));
    let replacement = "gg.schemareplaceregex=[$]\ngg.schemareplacestring=_";
    home.write("dirprm/rep.props", home.read("dirprm/rep.props") + replacement);
    trail.commit(&[insert(&t, "1|1"), update(&t, "1|1", "1|2")]);
    delivered(&home);
    assert_eq!(duckdb(&home, "FROM 'dirout/*.parquet'"), ["op|A__2|A_", "I|1|1", "D|1|1", "I|1|2"]);
}

#[test]
fn what_a_row_cannot_show_stops_the_group_and_its_advice_works() {
    let ((home, mut trail), t) =
        (start(&format!("format=parquet {BRIEF}")), table("APP.T(ID NUMBER(9) KEY, DAY DATE)"));
    trail.commit(&[insert(&t, "1|1500-02-29 00:00:00")]);
    trail.commit(&[update(&t, "1", "1")]);
    home.run("replicat run rep --until-end")
        .expect(1)
        .says(&["column APP.T.DAY", "add APP.T.DAY to gg.handler.h.format.columnsAsText"]);
    set_handlers(
        &home,
        &[("h", format!("type=filewriter format=parquet {BRIEF} format.columnsAsText=app.*.day"))],
    );
    home.run("replicat run rep --until-end").expect(1).says(&["did not log it for this update", "FULLROWS"]);
    assert_eq!(duckdb(&home, "FROM 'dirout/*.parquet'"), ["op|ID|DAY", "I|1|1500-02-29 00:00:00"]);
}

#[test]
fn many_small_commits_and_large_values_make_row_groups_of_the_chosen_size() {
    let ((home, mut trail), t) = (
        start(&format!("format=parquet {BRIEF} compression=none rowGroupSize=4m")),
        table("APP.T(ID NUMBER(9) KEY, A CLOB)"),
    );
    let mut random = fastrand::Rng::with_seed(1);
    for id in 0..300 {
        let text: String = std::iter::repeat_with(|| random.alphanumeric())
            .take(if id == 150 { 5 << 20 } else { 20_000 })
            .collect();
        trail.commit(&[insert(&t, &format!("{id}|{text}"))]);
    }
    let groups = delivered(&home)["groups"].as_array().unwrap().len();
    assert!((2..=4).contains(&groups), "{groups}");
    assert_eq!(
        duckdb(&home, "SELECT count(DISTINCT id), sum(length(a))::bigint FROM 'dirout/*.parquet'")[1],
        format!("300|{}", 299 * 20_000 + (5 << 20))
    );
}

#[test]
fn tables_that_change_in_turn_get_a_file_each() {
    let (home, mut trail) = start("format=parquet maxOpenFiles=1000");
    let tables: Vec<_> = (0..1100).map(|number| table(&format!("APP.T{number}(ID NUMBER(9) KEY)"))).collect();
    for id in 1..=4 {
        for table in &tables {
            let transaction = trail.next_transaction();
            trail.write(&transaction, &[insert(table, &id.to_string())]);
        }
    }
    trail.sync();
    home.ok("replicat run rep --until-end");
    assert_eq!(home.list("dirout").len(), 1100);
    assert_eq!(duckdb(&home, "SELECT count(*) FROM 'dirout/*.parquet'")[1], "4400");
}

#[test]
fn kills_lose_and_repeat_nothing() {
    let names = "pathMappingTemplate=out/${tableName} fileNameMappingTemplate=${position}.parquet";
    let (home, mut trail) = start(&format!("format=parquet_op mode=op maxFileSize=8k {names}"));
    kill_under_load(&home, &mut trail, 8, drop);
    assert_once_and_in_order(&home, &changes_in(&home, "out/*/*.parquet"));
    assert!(std::fs::read_dir(home.path("dirchk/REP.h.spool")).unwrap().next().is_none());
}

#[test]
fn the_event_handler_gives_the_avro_files_fields_and_refuses_what_parquet_cannot_hold() {
    let (home, mut trail) = start("format=json");
    let chain = |options: &str| {
        set_handlers(
            &home,
            &[(
                "h",
                format!(
                    "type=filewriter format=avro_row_ocf eventHandler=p pathMappingTemplate=avro {options}"
                ),
            )],
        );
        home.append(
            "dirprm/rep.props",
            "gg.eventHandler.p.type=parquet\ngg.eventhandler.p.compressionCodec=GZIP\n",
        );
    };
    trail.commit(&[
        insert(&table("APP.T(ID NUMBER KEY, DAY DATE)"), "1.5|2024-02-29 10:00:00").token("A", "b")
    ]);
    chain("format.enableDecimalLogicalType=true finalizeAction=none");
    home.run("replicat run rep --until-end")
        .expect(1)
        .says(&["handler h.p", "format.maxDecimalPrecision=38"]);
    chain("format.includeTokens=true");
    let file = delivered(&home);
    assert_eq!(lines(&file)[0], "table|op_type|op_ts|current_ts|pos|primary_keys|tokens|ID|DAY");
    assert!(lines(&file)[1].ends_with("|[ID]|[[A,b]]|1.5|2024-02-29 10:00:00"), "{file}");
    assert_eq!((&file["codecs"], home.list("avro").len()), (&json!(["GZIP"]), 1));
}

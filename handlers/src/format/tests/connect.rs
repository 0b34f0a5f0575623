//! The layouts of Debezium and of Confluent.

use serde_json::{Value as Json, json};
use testkit::{TestChange, delete, insert, read, table, truncate, update};

use super::{Bench, ROW_ID};
use crate::format::Destination;

const LOBS: &str = "format=confluent format.numeric.mapping=best_fit \
                    format.lob.topic.name.template=${databaseName}.${tableName}.${columnName}";

fn parse(bytes: &[u8]) -> Json {
    serde_json::from_slice(bytes).unwrap()
}

fn value(bench: &Bench, change: &TestChange) -> Json {
    parse(&bench.encode(change).unwrap())
}

fn key(bench: &Bench, change: &TestChange) -> Option<Json> {
    let mut out = Vec::new();
    bench
        .with_encoder(change, |encoder, operation| encoder.encode_key(operation, &mut out).unwrap())
        .then(|| parse(&out))
}

/// The topic, key and value of each.
fn extras(bench: &Bench, change: &TestChange) -> Vec<Json> {
    let mut extras = Vec::new();
    bench.with_encoder(change, |encoder, operation| encoder.extras(operation, &mut extras).unwrap());
    extras
        .iter()
        .map(|it| json!([it.topic, it.key.as_deref().map(parse), it.value.as_deref().map(parse)]))
        .collect()
}

#[test]
fn debezium_has_its_envelope_and_key() {
    let bench = Bench::of("format=debezium format.schemasEnable=false format.topicPrefix=shop");
    let table = table("S.T(ID NUMBER(9) KEY, N VARCHAR2(5), C CLOB)");
    let change = update(&table, "1|a", "1|NULL");
    let mut envelope = value(&bench, &change);
    envelope["source"]["version"].take();
    let lob = "__debezium_unavailable_value";
    let expected = json!({
        "before": {"ID": 1, "N": "a", "C": lob},
        "after": {"ID": 1, "N": null, "C": lob},
        "source": {
            "version": null, "connector": "oracle", "name": "shop", "ts_ms": 1_714_557_601_000_i64,
            "snapshot": "false", "db": "ORCL", "sequence": null, "ts_us": 1_714_557_601_000_000_i64,
            "ts_ns": 1_714_557_601_000_000_000_i64, "schema": "S", "table": "T", "txId": "0100010001000000",
            "scn": "1009", "commit_scn": "1010", "lcr_position": null, "rs_id": null, "ssn": null,
            "redo_thread": 1, "user_name": "APP", "redo_sql": null, "row_id": ROW_ID,
            "commit_ts_ms": 1_714_557_601_000_i64, "start_scn": null, "start_ts_ms": null, "txSeq": 1,
        },
        "transaction": null, "op": "u",
        "ts_ms": 1_714_557_605_123_i64, "ts_us": 1_714_557_605_123_456_i64, "ts_ns": 1_714_557_605_123_456_000_i64,
    });
    assert_eq!(envelope, expected);
    assert_eq!([key(&bench, &change), key(&bench, &truncate(&table))], [Some(json!({"ID": 1})), None]);
    let ops = [read(&table, "1|a"), insert(&table, "1|a"), delete(&table, "1|a"), truncate(&table)];
    assert_eq!(ops.map(|change| value(&bench, &change)["op"].clone()), ["r", "c", "d", "t"]);
    assert!(bench.with_encoder(&update(&table, "1|a|c", "2|a|c"), |encoder, operation| {
        encoder.must_split(operation).unwrap()
    }));
    assert_eq!(bench.format().about().topic.as_deref(), Some("shop.${schemaName}.${tableName}"));
}

#[test]
fn debezium_calls_a_lob_unchanged_only_if_it_is_and_shows_no_old_row_that_it_lacks() {
    let (bench, table) =
        (Bench::of("format=debezium"), table("S.T(ID NUMBER(9) KEY, N VARCHAR2(5), C CLOB)"));
    assert!(bench.fault(&update(&table, "1|a", "1|a|<unavailable>")).contains("unavailableValueHandling"));
    assert!(bench.fault(&update(&table, "1|a", "2|a")).contains("column S.T.C"));
    assert_eq!(value(&bench, &update(&table, "1", "1|b"))["payload"]["before"], Json::Null);
}

#[test]
fn each_loss_of_confluents_layout_names_a_setting_that_keeps_the_value_and_one_that_gives_it_up() {
    let (as_text, round) = ("oracle.timestamp.mapping=string", "inexactValueHandling=round");
    for (kind, text, [keeps, accepts], exact) in [
        ("DATE", "1970-01-01 00:00:01", ["oracle.date.mapping=timestamp", round], json!(1000)),
        (
            "TIMESTAMP(6)",
            "2024-05-01 10:00:00.0001",
            [as_text, round],
            json!("2024-05-01 10:00:00.000100000"),
        ),
        (
            "TIMESTAMP(0) WITH TIME ZONE",
            "2024-05-01 10:00:00 +02:00",
            [as_text, round],
            json!("2024-05-01 10:00:00.000000000 +02:00"),
        ),
        ("NUMBER(20,2)", "123456789012345678.12", ["numeric.mapping=none", round], json!("AKtUqYzrHwqE")),
        ("CLOB", "text", ["lobHandling=inline", "lobHandling=omit"], json!("text")),
    ] {
        let with =
            |more: &str| Bench::of(format!("format=confluent format.numeric.mapping=best_fit {more}").trim());
        let change = insert(&table(&format!("S.T(C {kind})")), text);
        let fault = with("").fault(&change);
        assert!(fault.contains(keeps) && fault.contains(accepts), "{fault}");
        assert_eq!(value(&with(&format!("format.{keeps}")), &change)["C"], exact);
        assert_ne!(value(&with(&format!("format.{accepts}")), &change)["C"], exact);
    }
    let by_name = Bench::of("format=confluent format.oracle.date.mapping=date");
    assert_eq!(value(&by_name, &insert(&table("S.T(C DATE)"), "1970-01-02 00:00:01"))["C"], 1);
}

#[test]
fn the_redo_log_has_a_snapshots_rows_or_lacks_them_only_on_request() {
    let row = read(&table("S.T(C DATE)"), "-0044-03-15 00:00:00");
    assert!(Bench::of("format=redo_log").fault(&row).contains("snapshotRows=skip"));
    assert!(!Bench::of("format=redo_log format.snapshotRows=skip").format().carries(trail::model::Op::Read));
    let sql = &value(&Bench::of("format=redo_log format.snapshotRows=insert"), &row)["SQL_REDO"];
    assert_eq!(
        sql,
        r#"insert into "S"."T"("C") values (TO_DATE('-0044-03-15 00:00:00', 'SYYYY-MM-DD HH24:MI:SS'));"#
    );
}

#[test]
fn debezium_has_its_types() {
    for (options, kind, text, expected) in [
        ("", "NUMBER(10,2)", "-1.28", json!("gA==")),
        ("", "NUMBER", "12.345", json!({"scale": 3, "value": "MDk="})),
        ("format.decimalHandlingMode=string", "NUMBER", "12.345", json!("12.345")),
        ("format.decimalHandlingMode=double", "NUMBER(30)", "12", json!(12.0)),
        ("", "DATE", "1970-01-02 00:00:01", json!(86_401_000)),
        ("", "TIMESTAMP(6)", "1969-12-31 23:59:59.999999", json!(-1)),
        ("format.timePrecisionMode=string", "DATE", "1500-02-29 00:00:00", json!("1500-02-29 00:00:00")),
        (
            "",
            "TIMESTAMP(6) WITH TIME ZONE",
            "2024-01-02 03:04:05.5 -03:30",
            json!("2024-01-02T03:04:05.500000-03:30"),
        ),
        (
            "",
            "TIMESTAMP(0) WITH TIME ZONE",
            "2024-10-27 02:30:00 Europe/Berlin CEST",
            json!("2024-10-27T02:30:00+02:00"),
        ),
        (
            "",
            "TIMESTAMP(0) WITH TIME ZONE",
            "2024-10-27 02:30:00 EUROPE/BERLIN CET",
            json!("2024-10-27T02:30:00+01:00"),
        ),
        (
            "format.zonedTimeMode=string",
            "TIMESTAMP(0) WITH TIME ZONE",
            "2024-10-27 02:30:00 Europe/Berlin",
            json!("2024-10-27 02:30:00.000000000 Europe/Berlin"),
        ),
        ("", "INTERVAL DAY TO SECOND", "-0 00:00:01.5", json!(-1_500_000)),
        (
            "format.intervalHandlingMode=string",
            "INTERVAL DAY TO SECOND",
            "-3 04:05:00.5",
            json!("P0Y0M-3DT-4H-5M-0.5S"),
        ),
        ("format.intervalHandlingMode=string", "INTERVAL YEAR TO MONTH", "+1-02", json!("P1Y2M0DT0H0M0S")),
    ] {
        let bench = Bench::of(format!("format=debezium {options}").trim());
        let envelope = value(&bench, &insert(&table(&format!("S.T(C {kind})")), text));
        assert_eq!(envelope["payload"]["after"]["C"], expected, "{kind} {text}");
    }
}

#[test]
fn confluent_maps_numbers_by_each_rule() {
    let table = table(
        "S.T(A NUMBER(2), B NUMBER(4), C NUMBER(9), D NUMBER(18), E NUMBER(3,-2), F NUMBER(19), G NUMBER(5,2), H NUMBER)",
    );
    for (mapping, expected) in [
        ("none", "d0 d0 d0 d0 d0 d0 d2 d127"),
        ("precision_only", "int8 int16 int32 int64 d0 d0 d2 d127"),
        ("best_fit_or_decimal", "int8 int16 int32 int64 int32 d0 double double"),
        ("best_fit_or_double", "int8 int16 int32 int64 int32 double double double"),
        ("best_fit_or_string", "int8 int16 int32 int64 int32 string double double"),
    ] {
        let bench = Bench::of(&format!(
            "format=confluent format.schemasEnable=true format.numeric.mapping={mapping}"
        ));
        let message = value(&bench, &insert(&table, "1|1|1|1|100|1|1|1e22"));
        let kind = |field: &Json| match field["parameters"]["scale"].as_str() {
            Some(scale) => format!("d{scale}"),
            None => field["type"].as_str().unwrap().to_owned(),
        };
        let kinds: Vec<_> = message["schema"]["fields"].as_array().unwrap()[..8].iter().map(kind).collect();
        assert_eq!(kinds.join(" "), expected, "{mapping}");
    }
}

#[test]
fn confluent_has_the_flat_row_and_its_key() {
    let bench = Bench::of(
        "format=confluent format.numeric.mapping=best_fit format.inexactValueHandling=round format.lobHandling=omit",
    );
    let keyed =
        table("S.T(ID NUMBER(10) KEY, C CLOB, D DATE, Z TIMESTAMP(6) WITH TIME ZONE, scn CHAR(1) NOT NULL)");
    let row = "1|x|2022-06-22 11:10:47|2022-06-22 11:10:47.2399 -07:00|y";
    let expected = json!({
        "ID": 1, "D": 19165, "Z": 1_655_921_447_239_i64, "scn_2": "y", "table": "ORCL.S.T", "scn": "1009",
        "op_type": "D", "op_ts": "1714557601000", "current_ts": "1714557605123", "row_id": ROW_ID, "username": "APP",
    });
    assert_eq!(value(&bench, &delete(&keyed, row)), expected);
    let snapshot = value(&bench, &read(&keyed, row));
    assert_eq!(
        json!(["op_type", "op_ts", "row_id", "username"].map(|name| &snapshot[name])),
        json!(["R", null, null, null])
    );
    assert!(bench.fault(&update(&keyed, "1", "1")).contains("FULLROWS"));
    let emptied = value(&bench, &truncate(&keyed));
    assert_eq!(json!(["op_type", "ID", "D", "scn_2"].map(|name| &emptied[name])), json!(["T", 0, null, ""]));
    assert_eq!(key(&bench, &truncate(&keyed)), None);

    let (pair, keyless) = (table("S.T(A CHAR(1) KEY, B CHAR(1) KEY)"), table("S.T(A CHAR(1))"));
    let keys =
        [insert(&keyed, row), insert(&pair, "a|b"), insert(&keyless, "a")].map(|change| key(&bench, &change));
    assert_eq!(keys, [Some(json!(1)), Some(json!({"A": "a", "B": "b"})), None]);
    assert_eq!(
        key(&Bench::of("format=confluent format.keylessKey=rowid"), &insert(&keyless, "a")),
        Some(json!(ROW_ID))
    );
}

#[test]
fn each_lob_column_has_its_topic() {
    let (bench, keyed) = (Bench::of(LOBS), table("S.T(ID NUMBER(5) KEY, C CLOB, N NCLOB)"));
    let message = |column: &str, value: Json| json!([format!("ORCL.T.{column}"), {"table": "ORCL.S.T", "column": column, "primary_key": 1}, value]);
    for (change, expected) in [
        (insert(&keyed, "1|é|é"), vec![message("C", json!("w6k=")), message("N", json!("AOk="))]),
        (insert(&keyed, "1||NULL"), vec![message("C", json!(""))]),
        (read(&keyed, "1||NULL"), vec![]),
        (update(&keyed, "1", "1|<absent>|NULL"), vec![message("N", Json::Null)]),
        (update(&keyed, "1|same", "1|same"), vec![]),
        (delete(&keyed, "1"), vec![message("C", Json::Null), message("N", Json::Null)]),
    ] {
        assert_eq!(extras(&bench, &change), expected, "{change:?}");
    }
    assert_eq!(extras(&bench, &insert(&table("S.T(B BLOB)"), "00"))[0][1]["primary_key"], ROW_ID);

    let mut raw = Vec::new();
    let registered = Bench::to(Destination::Registry, LOBS);
    registered.with_encoder(&insert(&keyed, "1|text"), |encoder, operation| {
        encoder.extras(operation, &mut raw).unwrap()
    });
    assert_eq!(
        (raw[0].value.as_deref(), &*raw[0].schema.as_ref().unwrap().text),
        (Some(&b"text"[..]), "\"bytes\"")
    );
}

#[test]
fn the_redo_log_has_logminers_statements_and_a_commit() {
    let (bench, table) = (Bench::of("format=redo_log"), table("S.T(ID NUMBER KEY, N CLOB, D DATE)"));
    for (change, sql) in [
        (
            insert(&table, "1|it's|2024-01-02 03:04:05"),
            r#"insert into "S"."T"("ID","N","D") values ('1','it''s',TO_DATE('2024-01-02 03:04:05', 'YYYY-MM-DD HH24:MI:SS'));"#,
        ),
        (
            update(&table, "1|<absent>|NULL", "2||NULL"),
            r#"update "S"."T" set "ID" = '2', "N" = EMPTY_CLOB() where "ID" = '1' and "D" IS NULL and ROWID = 'AAAF3OAAAAAAAMLAAG';"#,
        ),
        (
            update(&table, "1", "1"),
            r#"update "S"."T" set "ID" = '1' where "ID" = '1' and ROWID = 'AAAF3OAAAAAAAMLAAG';"#,
        ),
        (delete(&table, "<absent>"), r#"delete from "S"."T" where ROWID = 'AAAF3OAAAAAAAMLAAG';"#),
    ] {
        let (row, commit) = (value(&bench, &change), &extras(&bench, &change)[0]);
        assert_eq!((&row["SQL_REDO"], row.as_object().unwrap().len()), (&json!(sql), 67));
        assert_eq!(key(&bench, &change), Some(json!("T")));
        assert_eq!(
            json!([commit[1], commit[2]["OPERATION"], commit[2]["SCN"]]),
            json!([null, "COMMIT", 1010])
        );
    }
}

//! Other people's readers decode each format: fastavro, Python's own modules, and Connect's `JsonConverter`.

use std::process::Command;

use serde_json::{Value as Json, json};
use testkit::{Sandbox, TestTrail, insert, json_lines, repository, services, table, update};

use crate::file_targets::{add_replicat, output_of};

const AWKWARD: &str = "\"a,b\"\r\n]]> <é😀> \\";
const WIDE: &str = "-123456789012345678901234567890.12345678";
/// Enough for several blocks.
const FILLER_ROWS: usize = 300;

/// Delivers an insert, an update with a NULL and a missing column, and filler, to a folder for each handler.
fn deliver(handlers: &[(&str, &str)]) -> Sandbox {
    let home = Sandbox::default();
    let table =
        table("S.T(ID NUMBER(9) KEY, A$ VARCHAR2(999), N NUMBER(38,8), V NUMBER, AT TIMESTAMP(3), R RAW(2))");
    let mut changes = vec![
        insert(&table, &format!("1|{AWKWARD}|{WIDE}|0.5|1969-12-31 23:59:59.25|00FF")),
        update(&table, "1|x", "1|NULL"),
    ];
    changes.extend((0..FILLER_ROWS).map(|row| insert(&table, &format!("{}|{}", row + 2, "f".repeat(999)))));
    TestTrail::open(home.path("dirdat/or")).commit(&changes);
    let handler = |(name, more): &(_, &str)| {
        (
            *name,
            format!("type=filewriter pathMappingTemplate=out/{name} format.missingValueHandling=null {more}"),
        )
    };
    add_replicat(&home, &handlers.iter().map(handler).collect::<Vec<_>>());
    home.ok("replicat run rep --until-end");
    home
}

/// The members of `record` that `expected` has must be equal to those.
#[track_caller]
fn assert_has(record: &Json, expected: &Json) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(record.get(name), Some(value), "{name} of {record}");
    }
}

#[test]
fn python_reads_every_format() {
    let exact = "format.enableDecimalLogicalType=true format.enableTimestampLogicalType=true";
    let wrapped = format!("format=avro_op format.wrapMessageInGenericAvroMessage=true {exact}");
    let [plain, deflate, snappy, zstd] = ["none", "deflate", "snappy", "zstd"]
        .map(|codec| format!("format=avro_op_ocf compression={codec} {exact}"));
    let (bare, row) = (format!("format=avro_op {exact}"), format!("format=avro_row_ocf {exact}"));
    let home = deliver(&[
        ("ocf-plain", &plain),
        ("ocf-deflate", &deflate),
        ("ocf-snappy", &snappy),
        ("ocf-zstd", &zstd),
        ("bare", &bare),
        ("wrapped", &wrapped),
        ("ocf-row", &row),
        ("bare-old", "format=avro_row format.release=12.2"),
        ("ocf-debezium", "format=debezium format.converter=avro"),
        ("ocf-confluent", "format=confluent format.converter=avro"),
        ("ocf-redo", "format=redo_log format.converter=avro"),
        ("json", "format=json schemaBesideData=true compression=gzip"),
        ("json-row", "format=json_row schemaBesideData=true compression=zstd"),
        ("csv", "format=delimitedtext format.fieldDelimiter=,"),
        ("xml", "format=xml format.includeProlog=true"),
    ]);
    let mut python = Command::new(&services("install python")["PYTHON"]);
    python.arg(repository().join("tests/support/read_files.py")).arg(home.path("out"));
    let found: Json = serde_json::from_str(&output_of(&mut python)).unwrap();
    assert_eq!(found.as_object().unwrap().len(), 15);
    for (name, records) in found.as_object().unwrap() {
        assert_eq!(
            records.as_array().unwrap().len(),
            FILLER_ROWS + 2 + usize::from(name == "ocf-redo"),
            "{name}"
        );
    }

    let typed = json!({"ID": 1, "A_": AWKWARD, "N": WIDE, "V": "0.5", "AT": "1969-12-31T23:59:59.250000+00:00", "R": "00ff"});
    for name in ["ocf-plain", "ocf-deflate", "ocf-snappy", "ocf-zstd", "bare", "wrapped"] {
        assert_has(&found[name][0]["after"], &typed);
        assert_has(
            &found[name][1]["after"],
            &json!({"A_": null, "A__isMissing": false, "N": null, "N_isMissing": true}),
        );
    }
    assert_has(&found["ocf-row"][0], &typed);
    assert_has(&found["ocf-confluent"][0], &json!({"ID": "1", "N": WIDE, "V": "0.5", "AT": typed["AT"]}));
    assert_has(&found["bare-old"][0], &json!({"ID": "1", "N": WIDE, "AT": "1969-12-31:23:59:59.250000000"}));
    let debezium =
        json!({"ID": 1, "A_": AWKWARD, "N": WIDE, "V": {"scale": 1, "value": "05"}, "AT": -750, "R": "00ff"});
    assert_eq!(found["ocf-debezium"][0]["after"], debezium);
    assert_has(
        &found["ocf-redo"][FILLER_ROWS + 2],
        &json!({"OPERATION": "COMMIT", "XID": "0100010001000000"}),
    );

    let at = "1969-12-31 23:59:59.250000000";
    let spelt = json!({"ID": 1, "A$": AWKWARD, "N": WIDE, "V": "0.5", "AT": at, "R": "AP8="});
    assert_eq!(
        [&found["json"][0]["after"], &found["json"][1]["after"]],
        [&spelt, &json!({"ID": 1, "A$": null})]
    );
    assert_has(&found["json-row"][0], &spelt);
    assert_eq!(found["csv"][0].as_array().unwrap()[5..], ["1", AWKWARD, WIDE, "0.5", at, "AP8="]);
    assert_eq!(found["csv"][1].as_array().unwrap()[5..], ["1", "NULL", "", "", "", ""]);
    assert_has(
        &found["xml"][0],
        &json!({"type": "I", "A$": {"before": {"missing": "true"}, "after": AWKWARD}}),
    );
    assert_has(
        &found["xml"][1],
        &json!({"A$": {"before": "x", "after": {"isNull": "true"}}, "N": {"missing": null}}),
    );
}

#[test]
fn connects_json_converter_reads_the_connect_layouts() {
    let names = ["debezium", "confluent", "redo_log"];
    let properties =
        names.map(|name| format!("format={name} format.schemasEnable=true fileNameMappingTemplate=all"));
    let home = deliver(&names.into_iter().zip(properties.iter().map(String::as_str)).collect::<Vec<_>>());
    let mut reader = testkit::jvm(&services("install kafka")["CLASSPATH"]);
    reader.arg(repository().join("tests/support/ReadWithConnect.java"));
    let records =
        json_lines(&output_of(reader.args(names.map(|name| home.path(&format!("out/{name}/all"))))));
    let [debezium, confluent, redo_log] = [0, 1, 2].map(|index| &records[index * (FILLER_ROWS + 2)..]);

    let row =
        json!({"ID": 1, "A$": AWKWARD, "N": WIDE, "V": {"scale": 1, "value": "05"}, "AT": -750, "R": "00ff"});
    assert_has(&debezium[0], &json!({"op": "c", "before": null, "after": row}));
    assert_has(&debezium[1]["before"], &json!({"A$": "x", "N": null}));
    assert_has(
        &confluent[0],
        &json!({"ID": "1", "N": WIDE, "V": "0.5", "AT": "1969-12-31T23:59:59.250Z", "op_type": "I"}),
    );
    let sql = r#"update "S"."T" set "A$" = NULL where "ID" = '1' and "A$" = 'x';"#;
    assert_has(&redo_log[1], &json!({"SQL_REDO": sql, "TIMESTAMP": "2024-05-01T10:00:01Z"}));
    assert_eq!(redo_log.len(), FILLER_ROWS + 3);
}

//! Extreme values of every type go through every format with default settings. Each arrives exactly, as
//! Python's readers judge it, or stops the group.

use serde_json::{Value as Json, json};
use testkit::{Sandbox, TestTrail, insert, table};

use crate::file_targets::{add_replicat, output_of};
use crate::kafka::python;

/// A type, a value, and the initials of the families that must stop at it: Avro, Debezium, Confluent and XML.
const CASES: &[(&str, &str, &str)] = &[
    ("NUMBER", "0", ""),
    ("NUMBER", "-0.1", ""),
    ("NUMBER", "9007199254740992", ""),
    ("NUMBER", "9007199254740993", "A"),
    ("NUMBER", "0.30000000000000004", ""),
    ("NUMBER", "0.30000000000000001", "A"),
    ("NUMBER", "9.999999999999999999999999999999999999e125", "A"),
    ("NUMBER", "-1e125", "A"),
    ("NUMBER", "1e22", ""),
    ("NUMBER", "1e-130", "C"),
    ("NUMBER(2)", "-99", ""),
    ("NUMBER(18)", "-999999999999999999", ""),
    ("NUMBER(19)", "9223372036854775809", "A"),
    ("NUMBER(38)", "-99999999999999999999999999999999999999", "A"),
    ("NUMBER(15,2)", "9999999999999.99", ""),
    ("NUMBER(38,37)", "1.0000000000000000000000000000000000001", "A"),
    ("NUMBER(5,-84)", "12345e84", "A"),
    ("NUMBER(19)", "1714557600123000000", "A"),
    ("NUMBER(5,127)", "12345e-127", ""),
    ("FLOAT(126)", "3.1415926535897932384626433832795028842", "A"),
    ("BINARY_FLOAT", "3.4028235e38", ""),
    ("BINARY_FLOAT", "1e-45", ""),
    ("BINARY_FLOAT", "NaN", ""),
    ("BINARY_DOUBLE", "-1.7976931348623157e308", ""),
    ("BINARY_DOUBLE", "5e-324", ""),
    ("BINARY_DOUBLE", "-0", ""),
    ("BINARY_DOUBLE", "-Infinity", ""),
    ("DATE", "2024-05-01 00:00:00", ""),
    ("DATE", "1969-12-31 23:59:59", "C"),
    ("DATE", "9999-12-31 00:00:00", ""),
    ("DATE", "-4712-01-01 00:00:00", ""),
    ("DATE", "-0001-12-31 00:00:00", ""),
    ("DATE", "1500-02-29 00:00:00", "DC"),
    ("TIMESTAMP(3)", "0001-01-01 00:00:00.001", ""),
    ("TIMESTAMP(6)", "9999-12-31 23:59:59.999999", "C"),
    ("TIMESTAMP(9)", "1969-12-31 23:59:59.999999999", "C"),
    ("TIMESTAMP(9)", "9999-12-31 23:59:59.999999999", "DC"),
    ("TIMESTAMP(3) WITH TIME ZONE", "9999-12-31 23:59:59.999 +00:00", ""),
    ("TIMESTAMP(9) WITH TIME ZONE", "2024-05-01 10:00:00.000000001 -00:30", "C"),
    ("TIMESTAMP(0) WITH TIME ZONE", "-0044-03-15 12:00:00 +14:00", "C"),
    ("TIMESTAMP(0) WITH TIME ZONE", "1900-01-01 00:00:00 Asia/Kolkata", "C"),
    ("TIMESTAMP(0) WITH TIME ZONE", "2024-10-27 02:30:00 Europe/Berlin CEST", "C"),
    ("TIMESTAMP(0) WITH TIME ZONE", "2024-10-27 02:30:00 Europe/Berlin CET", "C"),
    ("TIMESTAMP(0) WITH TIME ZONE", "2024-10-27 02:30:00 Europe/Berlin", "DC"),
    ("TIMESTAMP(3) WITH LOCAL TIME ZONE", "2024-05-01 10:00:00.125", ""),
    ("INTERVAL YEAR TO MONTH", "-1-11", ""),
    ("INTERVAL YEAR TO MONTH", "+999999999-11", "D"),
    ("INTERVAL DAY TO SECOND", "-0 00:00:00.000001", ""),
    ("INTERVAL DAY TO SECOND", "+999999999 23:59:59.999999999", "D"),
    ("VARCHAR2(99)", "\"a,b\"\r\n]]> <é😀>\t' \\\u{2028}", ""),
    ("VARCHAR2(99)", "=1+1\u{1}\u{1b}", "X"),
    ("CHAR(4)", " a  ", ""),
    ("LONG", "long", ""),
    ("ROWID", "AAAF3OAAAAAAAMLAAG", ""),
    ("CLOB", "", "C"),
    ("NCLOB", "😀", "C"),
    ("XMLTYPE", "<a b='c'/>", "C"),
    ("RAW(4)", "00FF0A01", ""),
    ("LONG RAW", "FF", ""),
    ("BLOB", "0001", "C"),
    ("BOOLEAN", "false", ""),
    // What Oracle lacks.
    ("VARCHAR2(9)", "", ""),
    ("NUMBER", "NaN", "ADC"),
    ("NUMBER(9,2)", "-Infinity", "ADC"),
    ("TIMESTAMP(6)", "Infinity", "C"),
    ("CALENDAR DATE", "2024-02-29", ""),
    ("TIME(6) WITH TIME ZONE", "23:59:58.5+01:00", ""),
    ("UUID", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", ""),
    ("JSON", "{\"a\": [1.10, null]}", ""),
    ("NUMBER ARRAY", "[[\"1.5\",null]]", ""),
];

/// A name, the handler's properties, and the family. The further options change only what lies round a value.
const FORMATS: [(&str, &str, char); 14] = [
    ("avro_op", "format=avro_op", 'A'),
    ("avro_op_ocf", "format=avro_op_ocf", 'A'),
    ("avro_row", "format=avro_row", 'A'),
    ("avro_row_ocf", "format=avro_row_ocf", 'A'),
    ("json", "format=json", '-'),
    ("json_row", "format=json_row", '-'),
    ("delimitedtext", "", '-'),
    ("delimitedtext_op", "format=delimitedtext_op", '-'),
    ("xml", "format=xml", 'X'),
    ("debezium", "format=debezium", 'D'),
    ("debezium_avro", "format=debezium format.converter=avro", 'D'),
    ("confluent", "format=confluent format.schemasEnable=true", 'C'),
    ("confluent_avro", "format=confluent format.converter=avro", 'C'),
    ("redo_log", "format=redo_log", '-'),
];

/// Delivers all cases, skipping each at which the group stops. Gives those.
fn deliver(out: &Sandbox, name: &str, properties: &str) -> Vec<usize> {
    let home = Sandbox::default();
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    for (case, (kind, value, _)) in CASES.iter().enumerate() {
        let change = insert(&table(&format!("S.T{case}(ID NUMBER(1) KEY, C {kind})")), &format!("1|{value}"));
        let transaction = trail.next_transaction();
        trail.write(&transaction, &[change]);
    }
    trail.sync();
    let folder = out.path(&format!("out/{name}"));
    add_replicat(
        &home,
        &[("h", format!("type=filewriter pathMappingTemplate={} {properties}", folder.display()))],
    );
    let (mut stopped, mut run) = (Vec::new(), home.run("replicat run rep --until-end"));
    while run.code != Some(0) {
        let error = run.expect(1).says(&["\nhint: "]).stderr;
        let column = error.rsplit_once("column S.T").and_then(|(_, rest)| rest.split_once(".C: "));
        stopped.push(column.unwrap_or_else(|| panic!("{error}")).0.parse().unwrap());
        run = home.run("replicat run rep --until-end --skip-transaction");
    }
    stopped
}

#[test]
fn each_value_arrives_exactly_or_stops_the_group() {
    let out = Sandbox::default();
    let stops = FORMATS.map(|(name, properties, _)| deliver(&out, name, properties));
    out.write("cases.json", json!(CASES.iter().map(|case| [case.0, case.1]).collect::<Vec<_>>()).to_string());
    let mut judge = python("judge_values.py");
    judge.args([out.path("cases.json"), out.path("out")]).env("PYTHONDONTWRITEBYTECODE", "1");
    let exact: Json = serde_json::from_str(&output_of(&mut judge)).unwrap();
    for ((name, _, family), stopped) in FORMATS.into_iter().zip(stops) {
        let (must_stop, must_arrive): (Vec<_>, Vec<_>) =
            (0..CASES.len()).partition(|case| CASES[*case].2.contains(family));
        assert_eq!((stopped, &exact[name]), (must_stop, &json!(must_arrive)), "{name}");
    }
}

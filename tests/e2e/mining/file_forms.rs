//! The same rows, as different tools save them.

use std::io::Write;

use serde_json::Value;

use super::rows::{MINE, NOTES, Rows, changes};

fn rows() -> Rows {
    let mut rows = Rows::default();
    rows.insert(1, "a,\"b\";\nc|é").commit().insert(2, " ").commit();
    rows
}

fn csv(rows: &Rows, delimiter: &str) -> Vec<String> {
    let cell = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => format!("\"{}\"", text.replace('"', "\"\"")),
        number => number.to_string(),
    };
    let header = rows.rows[0].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let lines = rows.rows.iter().map(|row| row.as_object().unwrap().values().map(cell).collect::<Vec<_>>());
    [header].into_iter().chain(lines).map(|cells| cells.join(delimiter)).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_form_gives_the_same_changes_and_is_known_again() {
    let (rows, comma) = (rows(), csv(&rows(), ","));
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let array = serde_json::to_string_pretty(&rows.rows).unwrap();
    let sql_plus = format!(
        "SQL> select scn, xid, operation, sql_redo from v$logmnr_contents;\nMined rows\n\n{}\n\n{}\n{}\n\n4 rows selected.\n\nSQL> spool off\n",
        comma[..3].join("\n"),
        comma[0],
        comma[3..].join("\n")
    );
    let reversed = |row: &Value| Value::Object(row.as_object().unwrap().clone().into_iter().rev().collect());
    let mut reordered = rows.clone();
    reordered.rows = rows.rows.iter().map(reversed).collect();
    let spreadsheet = csv(&rows, ";").iter().map(|line| format!("{line};;\r\n;;;;;\r\n")).collect::<String>();
    let forms: [(&str, Vec<u8>); 19] = [
        (
            "JSON behind prompts",
            rows.text(..).lines().map(|row| format!("SQL> SQL>   2  {row}\n")).collect::<String>().into(),
        ),
        (
            "an echoed query",
            format!(
                "SQL> set echo on\n{}SQL> select '{{\"SCN\":' from t;\nSQL>{}",
                rows.text(..2),
                rows.text(2..)
            )
            .into(),
        ),
        (
            "a row behind a message",
            format!("{}Elapsed: 00:00:01.02 {}", rows.text(..2), rows.text(2..)).into(),
        ),
        (
            "CSV behind prompts",
            format!("SQL> {}\nSQL> select a,\"b\nSQL>   2    3\n", comma.join("\nSQL> ")).into(),
        ),
        ("columns in another order", csv(&reordered, ",").join("\n").into()),
        (
            "a spreadsheet's empty rows and columns",
            format!("sep=;\r\nMined rows;;;;\r\n{spreadsheet}").into(),
        ),
        ("DBeaver's JSON", format!("{{\n\"select *\\nfrom v$logmnr_contents\": {array}}}\n").into()),
        ("gzipped CSV in UTF-16", gzip(&utf16(&comma.join("\r\n")))),
        ("csv with no last line break", comma.join("\n").into()),
        ("semicolons, a BOM and CRLF", format!("\u{feff}{}\r\n", csv(&rows, ";").join("\r\n")).into()),
        ("tabs in UTF-16", utf16(&csv(&rows, "\t").join("\r\n"))),
        (
            "bars and a lower-case header",
            csv(&rows, "|").join("\n").replacen("SCN|TIMESTAMP", "scn|timestamp", 1).into(),
        ),
        ("a spool file", sql_plus.into()),
        ("an array", array.clone().into()),
        ("items", format!(r#"{{"results":[{{"columns":[{{"name":"SCN"}}],"items":{array}}}]}}"#).into()),
        ("lower-case keys", rows.text(..).replace("\"SQL_REDO\"", "\"sql_redo\"").into()),
        ("one line", rows.text(..).replace("}\n", "}").into()),
        ("gzip", gzip(rows.text(..).as_bytes())),
        ("JSON in UTF-16", utf16(&rows.text(..))),
    ];
    for (form, bytes) in forms {
        let home = rows.home(NOTES);
        home.write("rows.jsonl", bytes);
        for _ in 0..2 {
            let output = home.run(MINE);
            assert_eq!(output.code, Some(0), "{form}: {}", output.stderr);
            assert_eq!(changes(&home), ["insert 1|a,\"b\";\nc|é", "insert 2|"], "{form}");
        }
    }
}

#[test]
fn an_unquoted_statement_in_the_last_column_may_hold_the_separator() {
    let home = rows().home(NOTES);
    let spool = r#"
       SCN,XID             ,OPERATION_CODE,SQL_REDO
----------,----------------,--------------,----------------
      1001,0A001C00A8010000,             1,insert into "APP"."T"("ID","NOTE") values ('1','a, "b"');      
      1002,0A001C00A8010000,             7,commit;
"#;
    home.write("rows.jsonl", spool);
    home.ok(&format!("{MINE} --filtered-export --accept-loss times"));
    assert_eq!(changes(&home), [r#"insert 1|a, "b""#]);
}

#[test]
fn a_damaged_or_ambiguous_file_is_refused_with_its_line_and_the_way_out() {
    let (json, comma) = (rows().text(..), csv(&rows(), ",").join("\n"));
    let gzipped = gzip(json.as_bytes());
    let cases: [(Vec<u8>, &[&str]); 14] = [
        (json.encode_utf16().flat_map(u16::to_le_bytes).collect(), &["rows.jsonl:1", "byte order mark"]),
        (comma.encode_utf16().flat_map(u16::to_be_bytes).collect(), &["rows.jsonl:1", "byte order mark"]),
        (format!("{}\n{comma}", csv(&rows(), ",")[2]).into(), &["line 1 is a row", "above the first header"]),
        (comma.replace("\n1003", "\nElapsed: 00:00:01 1003").into(), &["rows.jsonl:5", "SCN"]),
        (
            "   SCN XID    OPERATION SQL_REDO\n------ ------ --------- --------\n".into(),
            &["SET MARKUP CSV ON"],
        ),
        (comma.replace("1003", "1.003E+03").into(), &["rows.jsonl:5", "SCN", "rounded"]),
        (
            comma.replace("2024-05-01 10:00:00", "01-MAY-24").into(),
            &["rows.jsonl:4", "TIMESTAMP", "--first-year", "NLS_DATE_FORMAT"],
        ),
        (format!("{comma}\nORA-01291: missing log file\n").into(), &["rows.jsonl:7", "incomplete"]),
        (comma.replace("SQL_REDO", "SQL_UNDO").into(), &["rows.jsonl:2", "no SQL_REDO"]),
        (comma.chars().map(|character| character as u8).collect(), &["rows.jsonl:2", "not UTF-8"]),
        (json.replacen("\"SCN\":1003,", "\"SCN\":1003", 1).into(), &["rows.jsonl:3", "not valid JSON"]),
        (json[1..].into(), &["rows.jsonl:1", "no export"]),
        ("Dear reader,\nthis is a letter.\n".into(), &["rows.jsonl:1", "no export"]),
        (gzipped[..gzipped.len() - 30].into(), &["ends within a row"]),
    ];
    for (bytes, phrases) in cases {
        let home = rows().home(NOTES);
        home.write("rows.jsonl", bytes);
        home.run(MINE).expect(1).says(phrases).says(&["hint:"]);
    }
    let home = rows().home(NOTES);
    home.run("extract mine nothing.jsonl --trail dirdat/or")
        .expect(2)
        .says(&["there is no file nothing.jsonl"]);
    assert_eq!(home.list("dirdat"), [""; 0]);
}

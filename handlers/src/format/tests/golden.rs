//! The bytes of GoldenGate 12.2, from `tests/data/avro-op-12.2`.

use std::sync::{Arc, Mutex};

use jiff::tz::{TimeZone, offset};
use serde_json::Value as Json;
use testkit::{row, table};
use trail::model::{Change, Op, RowBuf, Scn, TableDef, Transaction, UtcTime};

use super::Bench;
use crate::format::avro::binary;
use crate::format::{Clock, Destination, Operation};

fn data(name: &str) -> String {
    std::fs::read_to_string(testkit::repository().join("tests/data/avro-op-12.2").join(name)).unwrap()
}

fn cases(kind: &str) -> Vec<Json> {
    serde_json::from_str::<Json>(&data("cases.json")).unwrap()[kind].as_array().unwrap().clone()
}

fn definition(schema: &Json) -> Arc<TableDef> {
    table(match schema.as_str().unwrap() {
        "TEST_TAB_1.avsc" => {
            "BDTEST.TEST_TAB_1(PK_ID NUMBER KEY, RND_STR VARCHAR2(10), USE_DATE DATE, RND_STR_1 VARCHAR2(10), \
             ACC_DATE DATE)"
        }
        "TEST_TAB_2.avsc" => "BDTEST.TEST_TAB_2(PK_ID NUMBER, RND_STR_1 VARCHAR2(10), ACC_DATE DATE)",
        _ => "BDTEST.TEST_TAB_2(PK_ID NUMBER, RND_STR_1 VARCHAR2(10), ACC_DATE DATE, TEST_COL VARCHAR2(10))",
    })
}

fn image(table: &TableDef, image: &Json) -> Option<RowBuf> {
    let cells = table.columns.iter().map(|column| Some(image[&column.name].as_str()?.replacen(':', " ", 1)));
    Some(row(table, &cells.collect::<Option<Vec<_>>>()?.join("|")))
}

#[test]
fn every_message_of_the_walk_through_matches_byte_for_byte() {
    let (records, zone) = (cases("records"), TimeZone::fixed(offset(-4)));
    assert_eq!(cases("messages").len(), 6);
    for message in cases("messages") {
        let now = Arc::new(Mutex::new(UtcTime(0)));
        let reading = now.clone();
        let clock = Clock::new(zone.clone(), move || *reading.lock().unwrap());
        let properties =
            "format=avro_op topicName=oggtopic includeTokens=false goldengate.userexit.timestamp=utc";
        let (bench, mut out) = (Bench::new(properties, Destination::Messages, clock), Vec::new());
        for name in message["records"].as_array().unwrap() {
            let case = records.iter().find(|case| case["name"] == *name).unwrap();
            let (table, record) = (definition(&case["schema"]), &case["record"]);
            let text = |field: &str| record[field].as_str().unwrap();
            // The clock gives milliseconds; the last three digits must come from the counter.
            *now.lock().unwrap() = UtcTime::parse(&text("current_ts")[..23], &zone).unwrap();
            let op = match text("op_type") {
                "I" if case["trail_seqno"] == -1 => Op::Read,
                "I" => Op::Insert,
                "U" => Op::Update,
                _ => Op::Delete,
            };
            let images = [image(&table, &record["before"]), image(&table, &record["after"])];
            let [before, after] = images.each_ref().map(|image| image.as_ref().map(RowBuf::as_row));
            let commit_time = UtcTime::parse(text("op_ts"), &TimeZone::UTC).unwrap();
            let operation = Operation {
                transaction: &Transaction { commit_time, ..Transaction::default() },
                table: &table,
                change: &Change {
                    before,
                    after,
                    tokens: vec![("not", "asked for")],
                    ..Change::new(op, Scn(1))
                },
                position: text("pos").parse().unwrap(),
                index: 0,
                is_last: true,
                order: None,
            };
            bench.format().plan(&table).unwrap().encode(&operation, &mut out).unwrap();
        }
        assert_eq!(hex::encode(out), message["hex"].as_str().unwrap(), "{}", message["name"]);
    }
}

#[test]
fn schemas_and_the_wrappers_ids_match() {
    for case in cases("schemas") {
        let change = testkit::insert(&definition(&case["file"]), "1");
        let bare = || Bench::of("format=avro_op topicName=t");
        let text = bare().with_encoder(&change, |encoder, _| encoder.schema().unwrap().text.clone());
        assert_eq!(text, data(case["file"].as_str().unwrap()));

        let fingerprint = case["parsing_fingerprint64"].as_str().unwrap().parse().unwrap();
        let hash = case["java_hash_code"].as_i64().unwrap();
        for (option, id) in [("mode=tx", hash), ("format.genericWrapperUseFingerprint=true", fingerprint)] {
            let mut expected = Vec::new();
            binary::bytes(case["table"].as_str().unwrap().as_bytes(), &mut expected);
            binary::long(id, &mut expected);
            binary::bytes(&bare().encode(&change).unwrap(), &mut expected);
            let wrapped =
                format!("format=avro_op topicName=t format.wrapMessageInGenericAvroMessage=true {option}");
            assert_eq!(Bench::of(&wrapped).encode(&change).unwrap(), expected);
        }
    }
}

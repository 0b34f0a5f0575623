use std::collections::BTreeMap;

use super::*;
use crate::vector::Opcode;

#[test]
fn headers_and_counts_are_as_stated() {
    let Some(folder) = real_data() else { return };
    let logs: Vec<Json> = serde_json::from_slice(&std::fs::read(folder.join("logs.json")).unwrap()).unwrap();
    assert_eq!(logs.len(), 2);
    for mut expected in logs {
        let mut reader = LogReader::open(&folder.join(expected["file"].as_str().unwrap())).unwrap();
        let (mut batch, mut opcodes) = (Batch::default(), BTreeMap::<String, usize>::new());
        let (mut writes, mut records, mut with_changes) = (0, 0, 0);
        while reader.read(&mut batch).unwrap() == Progress::Read {
            (writes, records) = (writes + batch.writes(), records + batch.len());
            for record in batch.records().filter(Record::holds_changes) {
                with_changes += 1;
                record
                    .vectors()
                    .for_each(|vector| *opcodes.entry(vector.unwrap().opcode.to_string()).or_default() += 1);
            }
        }
        let (log, time) = (reader.header(), |time| Value::Date(time).to_string());
        expected.as_object_mut().unwrap().retain(|key, _| key != "file" && key != "sha256");
        let found = json!({
            "big_endian": log.format.order == ByteOrder::Big, "block_size": log.block_size, "blocks": log.blocks,
            "version": format!("{:#010x}", log.format.version.0), "dbid": log.incarnation.dbid, "db_name": log.database,
            "activation": log.activation, "resetlogs": log.incarnation.resetlogs_id, "resetlogs_scn": log.resetlogs_scn.0,
            "thread": log.thread.0, "sequence": log.sequence, "first_scn": log.first_scn.0, "next_scn": log.next_scn.0,
            "first_time": time(log.first_time), "next_time": time(log.next_time),
            "lwns": writes, "records": records, "records_with_changes": with_changes, "opcodes": opcodes,
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn the_logs_give_exactly_the_expected_changes() {
    let Some(folder) = real_data() else { return };
    let mut collector = Collector::with(&Dictionary::load(&folder.join("dictionary.json")).unwrap());
    let mut decoder = decoder();
    LOGS.iter().for_each(|log| collector.read_log(&mut decoder, &folder.join(log)).unwrap());

    assert_changes(&collector.committed, &json_lines(&folder.join("expected-changes.jsonl")), "logs");
    assert_eq!((collector.unseen_begins, decoder.open_transactions().count()), (0, 0));
    // Wanting every object includes the indexes.
    assert!(collector.obstacles.iter().all(|(_, obstacle)| *obstacle == Obstacle::IndexOrganized));
    let insert = collector.committed.iter().find(|change| change["table"] == "TEST_CDC").unwrap();
    assert_eq!(insert["user"], "OLR_TEST");
    assert_eq!(insert["commit_time_utc"], "2026-03-07T01:44:40Z");
}

#[test]
fn a_commit_whose_begin_was_not_read_says_so() {
    let Some(folder) = real_data() else { return };
    let mut reader = LogReader::open(&folder.join(LOGS[0])).unwrap();
    reader.seek(567);
    let (mut batch, mut decoder, mut collector) = (Batch::default(), decoder(), Collector::default());
    assert_eq!(reader.read(&mut batch).unwrap(), Progress::Read);
    batch.records().for_each(|record| decoder.decode(&record, &mut collector).unwrap());
    assert_eq!(collector.unseen_begins, 1);
}

/// Encrypted changes can be told apart by nothing else.
#[test]
fn a_row_vector_names_its_segment_in_its_header() {
    let Some(folder) = real_data() else { return };
    let mut pairs = 0;
    for sample in Sample::all(&folder) {
        let vectors: Vec<_> = sample.record().vectors().map(Result::unwrap).collect();
        for [undo, row] in vectors.array_windows().filter(|[undo, _]| undo.opcode == Opcode::UNDO) {
            if matches!((row.opcode.layer, row.opcode.code), (11, 2..=8)) {
                assert_eq!(
                    row.segment_number().unwrap(),
                    Some(undo.as_undo().unwrap().header.segment),
                    "{}",
                    sample.name
                );
                pairs += 1;
            }
        }
    }
    assert!(pairs > 80, "{pairs}");
}

use super::*;
use crate::record::WritePart;
use crate::vector::{Opcode, RowOp, RowOpKind, Vector};

fn row_facts(op: &RowOp<'_>, with_supplement: bool) -> Json {
    let (kind, columns) = (op.kind.unwrap(), op.columns().unwrap());
    let mut facts = json!({"op": kind.abbreviation(), "dba": op.dba});
    if let Some(address) = op.address().unwrap() {
        facts["slot"] = address.slot.into();
    }
    if matches!(kind, RowOpKind::Insert | RowOpKind::Overwrite | RowOpKind::Update) {
        let (positions, values): (Vec<_>, Vec<_>) = columns
            .clone()
            .map(Result::unwrap)
            .map(|(position, value)| (position, hex_or_null(value.bytes())))
            .unzip();
        facts["flags"] = columns.flags.0.into();
        match kind {
            RowOpKind::Update => facts["positions"] = positions.into(),
            _ => facts["column_count"] = columns.in_piece.into(),
        }
        match columns.is_compressed {
            true => facts["compressed"] = true.into(),
            false => facts["values"] = values.into(),
        }
    }
    if let Some(supplement) = with_supplement.then(|| columns.supplement().unwrap()).flatten() {
        let values = supplement
            .columns()
            .map(Result::unwrap)
            .map(|(n, value)| (n.to_string(), hex_or_null(value.bytes())));
        facts["supplemental"] = json!({
            "kind": format!("{:?}", supplement.statement).to_lowercase(), "first": supplement.is_first(),
            "last": supplement.is_last(), "undo_start": supplement.undo_start, "redo_start": supplement.redo_start,
            "columns": Json::from_iter(values),
        });
        if let Some(head) = supplement.head {
            (facts["supplemental"]["head_dba"], facts["supplemental"]["head_slot"]) =
                (head.dba.into(), head.slot.into());
        }
    }
    facts
}

fn vector_facts(vector: &Vector<'_>, is_rollback: bool) -> Json {
    let mut facts = match vector.opcode {
        Opcode::BEGIN => json!({"xid": vector.slot_xid().unwrap().to_string()}),
        Opcode::UNDO => {
            let undo = vector.as_undo().unwrap();
            let (xid, header) = (undo.xid.to_string(), undo.header);
            let mut facts = json!({"xid": xid, "obj": header.object, "dataobj": header.segment, "undo_of": header.undoes.to_string()});
            if header.undoes == Opcode::ROW_UNDO {
                facts["row"] = row_facts(&undo.row_op().unwrap(), true);
            }
            facts
        }
        Opcode::UNDO_APPLIED | Opcode::UNDO_APPLIED_IN_HEADER => {
            let (header, usn) = (vector.as_undo_applied().unwrap(), vector.undo_segment().unwrap());
            json!({"usn": usn, "slot": header.transaction_slot, "obj": header.object, "dataobj": header.segment})
        }
        Opcode::FIRST_ORIGINATOR | Opcode::ORIGINATOR => {
            json!({"login_user": str::from_utf8(vector.login_user().unwrap()).unwrap()})
        }
        Opcode::LOB_MARKER => {
            let marker = vector.as_lob_marker().unwrap().unwrap();
            json!({
                "type": marker.kind, "xid": marker.xid.to_string(), "obj": marker.object, "column": marker.column,
                "lob_id": marker.lob_id.map(hex::encode),
            })
        }
        Opcode::DIRECT_BLOCK => {
            let block = vector.as_direct_block().unwrap();
            let values = |row: vector::StoredRow<'_>| {
                Json::from_iter(row.map(|value| hex_or_null(value.unwrap().bytes())))
            };
            json!({"dataobj": block.segment, "rows": Json::from_iter(block.rows().unwrap().into_iter().map(values))})
        }
        Opcode { layer: Opcode::ROW_LAYER, .. } => {
            json!({"row": row_facts(&vector.as_row_op().unwrap(), is_rollback)})
        }
        _ => json!({}),
    };
    facts["opcode"] = vector.opcode.to_string().into();
    (facts["class"], facts["dba"]) = (vector.class().unwrap().into(), vector.dba().unwrap().into());
    facts["field_lengths"] = vector.fields().map(Field::len).collect();
    if vector.version >= Version::V12_1 {
        facts["con_id"] = vector.container.0.into();
    }
    facts
}

#[test]
fn every_record_decodes_to_its_stated_facts() {
    let Some(folder) = real_data() else { return };
    let samples = Sample::all(&folder);
    assert_eq!(samples.len(), 160);
    for sample in &samples {
        let record = sample.record();
        let is_rollback = record.vectors().all(|vector| vector.unwrap().opcode != Opcode::UNDO);
        let vectors: Json =
            record.vectors().map(|vector| vector_facts(&vector.unwrap(), is_rollback)).collect();
        let mut facts = json!({
            "length": record.bytes().len(), "vld": record.flags(), "scn": record.scn.0, "sub_scn": record.sub_scn,
            "vectors": vectors,
        });
        if let Some(uid) = record.container_uid() {
            facts["con_uid"] = uid.into();
        }
        if let Ok(part) = WritePart::parse(record.whole) {
            facts["lwn"] = json!({
                "parts": record.whole.u16(26).unwrap(), "blocks": part.blocks,
                "scn": record.whole.scn(40).unwrap().unwrap().0, "time": Value::Date(part.time).to_string(),
            });
        }
        assert_eq!(facts, sample.expected, "{}", sample.name);
    }
}

fn decode(samples: &[Sample]) -> Collector {
    let (mut decoder, mut collector) = (decoder(), Collector::default());
    samples.iter().for_each(|sample| decoder.decode(&sample.record(), &mut collector).unwrap());
    collector
}

#[test]
fn every_set_of_records_gives_its_changes() {
    let Some(folder) = real_data() else { return };
    let (mut changes, mut confirmed) = (0, 0);
    for (samples, set) in Sample::sets(&folder) {
        let (collector, name) = (decode(&samples), set["name"].as_str().unwrap());
        assert_eq!(collector.obstacles, [], "{name}");
        let (found, expected) =
            (collector.open.into_values().flatten().collect::<Vec<_>>(), set["changes"].as_array().unwrap());
        assert_changes(&found, expected, name);
        changes += found.len();
        for (found, logminer) in
            found.iter().zip(expected).filter_map(|(found, change)| Some((found, change.get("logminer")?)))
        {
            confirmed += 1;
            for (clause, image) in [("set", "after_hex"), ("where", "before_hex")] {
                for (column, value) in logminer[clause].as_object().into_iter().flatten() {
                    assert_eq!(
                        found[image][column], *value,
                        "{name}: column {column} in LogMiner's {clause}"
                    );
                }
            }
        }
    }
    assert_eq!((changes, confirmed), (32, 11));
}

#[test]
fn what_cannot_be_decoded_is_reported_with_its_object() {
    let Some(folder) = real_data() else { return };
    let all = Sample::all(&folder);
    let named = |names: &[&str]| -> Vec<Sample> {
        names.iter().map(|name| all.iter().find(|sample| sample.name == *name).unwrap().clone()).collect()
    };
    for (records, object, obstacle) in [
        (&["iot-update/1"][..], 80707, Obstacle::IndexOrganized),
        (&["lob-write/1"], 193_768, Obstacle::LobInPieces),
        (&["lob-write-big-endian/1"], 2_308_585, Obstacle::LobInPieces),
        (&["direct-load-block/1"], 75656, Obstacle::DirectLoad),
        (&["insert-wide/2"], 170_783, Obstacle::IncompleteRow),
        (&["insert-wide/1", "insert-wide/1"], 170_783, Obstacle::IncompleteRow),
        (
            &["rollback-migration/1", "rollback-migration/2", "rollback-migration/4"],
            173_272,
            Obstacle::UnmatchedUndo,
        ),
    ] {
        assert_eq!(decode(&named(records)).obstacles, [(Some(object), obstacle)], "{records:?}");
    }
    let lock = decode(&named(&["lock-11g/1"]));
    assert!(lock.obstacles.is_empty() && lock.open.values().all(Vec::is_empty));
}

//! `type=kafkaconnect`, read by Connect's own converter and by Confluent's client.

use serde_json::{Value as Json, json};
use testkit::{TestTrail, delete, insert, java, json_lines, table, truncate, update};

use super::registry::registry_url;
use super::{Site, decode_avro};
use crate::broker::Message;
use crate::delivery::items;

const AVRO: &str = "io.confluent.connect.avro.AvroConverter";
const ORDERS: &str =
    "APP.ORDERS(ID NUMBER(9) KEY, NOTE VARCHAR2(9), PRICE NUMBER(9,2), AT DATE, SEAL RAW(2))";
const ROWS: [&str; 2] = ["1|é|1.5|2024-05-01 10:00:00|00ff", "1|NULL|-2|2024-05-01 10:00:00|00ff"];

fn site(keys: &str) -> (Site<'static>, TestTrail) {
    let (site, trail) = Site::new("");
    site.set_only(&format!(
        "type=kafkaconnect topicMappingTemplate={} keyMappingTemplate=${{primaryKeys}} {keys}",
        site.name
    ));
    (site, trail)
}

/// The keys and the values, as `JsonConverter` reads and checks them.
pub fn read_with_connect(site: &testkit::Sandbox, messages: &[Message]) -> Vec<(Json, Json)> {
    let lines: String = messages
        .iter()
        .map(|each| format!("{}\n{}\n", each.key_text().unwrap(), each.value_text()))
        .collect();
    site.write("messages", lines);
    let found = json_lines(&java("kafka", "ReadWithConnect", [site.path("messages")]));
    found.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect()
}

#[test]
fn rows_and_operations_are_what_connects_converter_reads() {
    let orders = table(ORDERS);
    let changes = [
        insert(&orders, ROWS[0]).token("SITE", "a\"b"),
        update(&orders, ROWS[0], ROWS[1]),
        delete(&orders, ROWS[1]),
        truncate(&orders),
    ];
    let deliver = |keys: &str| {
        let (site, mut trail) = site(&format!("includeCurrentTimestamp=false includePosition=false {keys}"));
        trail.commit(&changes);
        site.deliver().expect(0).says(&["exactly once"]);
        (site.messages(), site)
    };
    let (rows, site) = deliver("mode=tx");
    let logical = "enableDecimalLogicalType=true enableTimestampLogicalType=true";
    let (operations, _) =
        deliver(&format!("messageFormatting=op includePrimaryKeys=true includeTokens=true {logical}"));
    let found = read_with_connect(&site, &[rows, operations.clone()].concat());

    let with = |op: &str, more: Json| {
        let mut record = json!({"table": "APP.ORDERS", "op_type": op, "op_ts": "2024-05-01 10:00:01.000000"});
        record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        (json!(if op == "T" { "" } else { "1" }), record)
    };
    let row = |note: Json, price: Json, at: &str| json!({"ID": 1, "NOTE": note, "PRICE": price, "AT": at, "SEAL": "00ff"});
    let [old, new] = [(json!("é"), 1.5), (Json::Null, -2.0)]
        .map(|(note, price)| row(note, json!(price), "2024-05-01 10:00:00"));
    let blank = json!({"ID": null, "NOTE": null, "PRICE": null, "AT": null, "SEAL": null});
    assert_eq!(found[..4], [with("I", old), with("U", new.clone()), with("D", new), with("T", blank)]);

    let [old, new] = [(json!("é"), "1.5"), (Json::Null, "-2")]
        .map(|(note, price)| row(note, json!(price), "2024-05-01T10:00:00Z"));
    let images = |op, tokens: Json, before: &Json, after: &Json| {
        with(op, json!({"primary_keys": ["ID"], "tokens": tokens, "before": before, "after": after}))
    };
    let (none, null) = (|| json!({}), &Json::Null);
    let expected = [
        images("I", json!({"SITE": "a\"b"}), null, &old),
        images("U", none(), &old, &new),
        images("D", none(), &new, null),
        images("T", none(), null, null),
    ];
    assert_eq!(found[4..], expected);
    let schema = &operations[0].records()[0]["schema"];
    assert_eq!(
        json!([schema["name"], schema["fields"][5]["name"], schema["fields"][6]["name"]]),
        json!(["APP.ORDERS", "row", "row"])
    );
    assert_eq!(
        operations[0].key_text(),
        Some(r#"{"schema":{"type":"string","optional":false},"payload":"1"}"#)
    );
}

#[test]
fn the_producers_file_chooses_a_converter_for_keys_and_one_for_values() {
    let url = registry_url();
    let avro = |part: &str| format!("{part}.converter={AVRO}\n{part}.converter.schema.registry.url={url}\n");
    let deliver = |lines: String| {
        let (site, mut trail) = site("messageFormatting=op includePrimaryKeys=true includeTokens=true");
        site.producer(&format!("{lines}converter.type=value"));
        trail.commit(&[insert(&table(ORDERS), &ROWS[0].replace("00ff", "41")).token("SITE", "a")]);
        site.deliver().expect(0);
        site
    };
    for key in [avro("key"), "key.converter=org.apache.kafka.connect.storage.StringConverter\n".to_owned()] {
        let site = deliver(avro("value") + &key);
        let record = decode_avro(site.broker, &site.name, &url).remove(0);
        let found = json!([
            record["key"],
            record["value"]["after"]["NOTE"],
            record["value"]["primary_keys"],
            record["value"]["tokens"]
        ]);
        assert_eq!(
            (found, site.messages()[0].key_text() == Some("1")),
            (json!(["1", "é", ["ID"], {"SITE": "a"}]), !key.contains(AVRO))
        );
    }
    let message = deliver(avro("key") + "value.converter.schemas.enable=false\n").messages().remove(0);
    assert_eq!(
        (&message.key.as_ref().unwrap()[5..], &message.records()[0]["after"]["PRICE"]),
        (&b"\x021"[..], &json!(1.5))
    );

    let (site, _) = site("");
    site.producer(&format!(
        "value.converter=io.confluent.connect.protobuf.ProtobufConverter\nkey.converter={AVRO}"
    ));
    site.deliver()
        .expect(2)
        .says(&["ProtobufConverter is not here", "it needs key.converter.schema.registry.url"]);
}

#[test]
fn what_a_row_cannot_show_stops_the_group_with_advice_that_works() {
    let (site, mut trail) = site("pkUpdateHandling=abend");
    site.producer("value.converter.schemas.enable=false");
    let wide = table("APP.WIDE(ID NUMBER KEY)");
    trail.commit(&[insert(&wide, "12345678901234567891")]);
    trail.commit(&[update(&items(), "1|a", "2|a")]);
    trail.commit(&[update(&items(), "2", "2")]);
    for (cause, remedy) in [
        ("mapLargeNumbersAsStrings=true", "mapLargeNumbersAsStrings=true"),
        ("gg.handler.k.pkUpdateHandling", "pkUpdateHandling=delete-insert"),
    ] {
        site.deliver().expect(1).says(&[cause]);
        site.set(remedy);
    }
    site.deliver().expect(1).says(&["column APP.ITEMS.NOTE", "FULLROWS"]);
    site.set("includeIsMissingFields=true");
    site.deliver().expect(0);
    let brief = |record: Json| json!([record["op_type"], record["ID"], record["NOTE_isMissing"]]);
    let found: Json = site.messages().iter().flat_map(Message::records).map(brief).collect();
    assert_eq!(
        found,
        json!([["I", "12345678901234567891", null], ["D", 1, null], ["I", 2, null], ["U", 2, true]])
    );
}

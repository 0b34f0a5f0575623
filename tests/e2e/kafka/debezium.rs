//! The `debezium` layout for Oracle, beside what the classes of Debezium's own connector make.

use serde_json::{Value as Json, json};
use testkit::{TestTrail, ddl, delete, insert, java, json_lines, table, update, wait_until};

use super::registry::registry_url;
use super::{Site, decode_avro};
use crate::broker::Message;
use crate::delivery::{inserts, items};

/// A type, and a value as LogMiner spells it and as we do.
const COLUMNS: [[&str; 3]; 17] = [
    ["NUMBER", "12.5", "12.5"],
    ["NUMBER(2)", "7", "7"],
    ["NUMBER(10)", "7", "7"],
    ["NUMBER(38)", "7", "7"],
    ["NUMBER(10,2)", "-1.25", "-1.25"],
    ["NUMBER(5,-2)", "700", "700"],
    ["NUMBER(20,-2)", "700", "700"],
    ["FLOAT(126)", "0.5", "0.5"],
    ["VARCHAR2(9)", "a\"é", "a\"é"],
    ["CHAR(2)", "a ", "a "],
    ["RAW(4)", "HEXTORAW('00ff')", "00ff"],
    ["DATE", "TO_DATE('2024-05-01 10:00:01', 'YYYY-MM-DD HH24:MI:SS')", "2024-05-01 10:00:01"],
    ["TIMESTAMP(3)", "TO_TIMESTAMP('2024-05-01 10:00:01.12')", "2024-05-01 10:00:01.12"],
    ["TIMESTAMP(9)", "TO_TIMESTAMP('2024-05-01 10:00:01.123')", "2024-05-01 10:00:01.123"],
    [
        "TIMESTAMP(0) WITH TIME ZONE",
        "TO_TIMESTAMP_TZ('2024-05-01 10:00:01 +02:00')",
        "2024-05-01 10:00:01 +02:00",
    ],
    [
        "TIMESTAMP(3) WITH TIME ZONE",
        "TO_TIMESTAMP_TZ('2024-05-01 10:00:01.5 -03:30')",
        "2024-05-01 10:00:01.5 -03:30",
    ],
    [
        "TIMESTAMP(9) WITH TIME ZONE",
        "TO_TIMESTAMP_TZ('2024-05-01 10:00:01.5 +00:00')",
        "2024-05-01 10:00:01.5 +00:00",
    ],
];

/// Our options, and Debezium's.
const MODES: [(&str, &[(&str, &str)]); 4] = [
    ("", &[]),
    ("format.decimalHandlingMode=string", &[("decimal.handling.mode", "string")]),
    (
        "format.decimalHandlingMode=double format.legacyDecimalHandling=true",
        &[("decimal.handling.mode", "double"), ("legacy.decimal.handling.strategy", "true")],
    ),
    ("format.timePrecisionMode=connect", &[("time.precision.mode", "connect")]),
];

/// Its topics are Debezium's, with its name for a prefix.
fn site(keys: &str) -> (Site<'static>, TestTrail) {
    let (site, trail) = Site::new("");
    site.set_only(&format!(
        "type=kafka format=debezium format.topicPrefix={} format.includeSchemaChanges=true {keys}",
        site.name
    ));
    (site, trail)
}

fn payloads(site: &Site, topic: &str) -> Vec<Json> {
    site.broker
        .messages(topic)
        .iter()
        .flat_map(Message::records)
        .map(|record| record["payload"].clone())
        .collect()
}

#[test]
fn keys_rows_schemas_and_topics_are_those_that_debeziums_classes_make() {
    let part = |part: usize| COLUMNS.iter().map(move |column| column[part]);
    let columns = |suffix: &str| {
        part(0).enumerate().map(|(at, kind)| format!("C{at} {kind}{suffix}")).collect::<Vec<_>>().join(", ")
    };
    let names = (0..COLUMNS.len()).map(|at| format!("C{at}")).collect::<Vec<_>>().join(", ");
    let sql = format!("create table T$1 ({}, N VARCHAR2(5), primary key ({names}))", columns(" not null"));
    let ours = table(&format!("APP.T$1({}, N VARCHAR2(5))", columns(" KEY")));
    let row = part(2).chain(["n"]).collect::<Vec<_>>().join("|");

    let deliver = |(options, settings): (&str, &[(&str, &str)])| {
        let (site, mut trail) =
            site(&format!("{options} format.provideTransactionMetadata=true format.heartbeatInterval=1h"));
        trail.commit(&[ddl(&ours, &sql)]);
        trail.commit(&[update(&ours, &row.replacen("12.5", "1", 1), &row)]);
        site.deliver().expect(0);
        let settings = settings.iter().copied().chain([("topic.prefix", &*site.name)]);
        let settings: Json = settings.map(|(name, value)| (name, json!(value))).collect();
        (
            json!({"settings": settings, "table": format!("{sql};"), "row": part(1).chain(["n"]).collect::<Vec<_>>()}),
            site,
        )
    };
    let (cases, sites): (Vec<_>, Vec<_>) = MODES.into_iter().map(deliver).unzip();
    sites[0].write("cases.json", json!(cases).to_string());
    let verdicts = json_lines(&java("layouts", "AsDebezium", [sites[0].path("cases.json")]));
    assert_eq!(verdicts.len(), MODES.len());
    for (site, theirs) in sites.iter().zip(verdicts) {
        let [delete, tombstone, insert] = &site.broker.messages(theirs["topic"].as_str().unwrap())[..] else {
            panic!("{theirs}")
        };
        let record = insert.records().remove(0);
        assert_eq!(insert.key_text(), theirs["key"].as_str());
        assert_eq!(record["payload"]["after"], theirs["row"]);
        assert_eq!(record["schema"].to_string(), theirs["envelope"].to_string());
        assert_eq!(
            [delete, tombstone].map(|half| &*half.headers["__debezium.newkey"]),
            [&*theirs["header"].as_str().unwrap().replace("7E+2", "700"); 2]
        );
        assert_ne!(insert.headers["__debezium.oldkey"], delete.headers["__debezium.newkey"]);

        let name = &site.name;
        for topic in [name.clone(), format!("{name}.transaction"), format!("__debezium-heartbeat.{name}")] {
            let message = site.broker.messages(&topic).remove(0);
            let schema = |text: &str| serde_json::from_str::<Json>(text).unwrap()["schema"].clone();
            let schemas = json!([message.key_text().unwrap(), message.value_text()].map(schema));
            assert_eq!(schemas.to_string(), theirs[&topic].to_string());
        }
        let change = payloads(site, name).remove(0);
        assert_eq!((&change["ddl"], &change["tableChanges"]), (&json!(sql), &json!([theirs["change"]])));
    }
}

#[test]
fn a_transactions_events_are_counted_from_its_beginning_whenever_the_group_stops() {
    let other = table("APP.OTHER(ID NUMBER(10) KEY, N NUMBER)");
    for (delivery, repeats) in [("exactly-once", false), ("at-least-once", true)] {
        let (site, mut trail) = site(&format!("delivery={delivery} format.provideTransactionMetadata=true"));
        site.parameters("MAXTRANSOPS 1");
        let mut changes = inserts(1..=2);
        changes.extend([
            update(&other, "1|1", "2|1"),
            insert(&other, "3|<unavailable>"),
            delete(&items(), "7|a"),
        ]);
        trail.commit(&changes);
        trail.snapshot(&[testkit::read(&other, "9|9")]);
        site.deliver().expect(1).says(&["unavailableValueHandling"]);
        site.set("format.unavailableValueHandling=missing");
        site.deliver().expect(0);

        let bounds = payloads(&site, &format!("{}.transaction", site.name));
        let counts = json!([{"data_collection": "ORCL.APP.ITEMS", "event_count": 3}, {"data_collection": "ORCL.APP.OTHER", "event_count": 3}]);
        let (id, time) = ("0100010001000000", 1_714_557_601_000_i64);
        let begin = json!({"status": "BEGIN", "id": id, "event_count": null, "data_collections": null, "ts_ms": time});
        let end =
            json!({"status": "END", "id": id, "event_count": 6, "data_collections": counts, "ts_ms": time});
        assert_eq!((bounds.first(), bounds.last(), bounds.len() > 2), (Some(&begin), Some(&end), repeats));
        let order = |payload: &Json| {
            json!(["total_order", "data_collection_order"].map(|name| &payload["transaction"][name]))
        };
        let orders: Vec<_> = payloads(&site, &format!("{}.APP.OTHER", site.name)).iter().map(order).collect();
        assert_eq!(json!(orders[orders.len() - 4..]), json!([[3, 1], [4, 2], [5, 3], [null, null]]));
        assert_eq!(orders.len() > 4, repeats);
    }
}

#[test]
fn the_side_topics_are_avro_with_a_registry_and_a_heartbeat_follows_the_trails() {
    let (site, mut trail) = site("format.provideTransactionMetadata=true format.heartbeatInterval=1ms");
    let (name, url) = (&site.name, registry_url());
    site.producer(&format!("schema.registry.url={url}"));
    trail.commit(&[ddl(&items(), "alter table items add note varchar2(4000)")]);
    trail.commit(&inserts(1..=2));
    trail.commit(&[ddl(&items(), "drop table items purge")]);
    site.deliver().expect(0);
    let values = |topic: String| {
        decode_avro(site.broker, &topic, &url).into_iter().map(|record| record["value"].clone())
    };
    let change = |value: Json| {
        json!([value["tableChanges"][0]["type"], value["tableChanges"][0]["table"]["primaryKeyColumnNames"]])
    };
    assert_eq!(
        values(name.clone()).map(change).collect::<Json>(),
        json!([["ALTER", ["ID"]], ["DROP", null]])
    );
    let counts = values(format!("{name}.transaction"))
        .map(|value| value["data_collections"][0]["event_count"].clone());
    assert_eq!(counts.collect::<Json>(), json!([null, 2]));
    let row = values(format!("{name}.APP.ITEMS")).next_back().unwrap();
    assert_eq!(
        json!([row["source"]["snapshot"], row["source"]["txSeq"], row["transaction"]["total_order"]]),
        json!(["false", 2, 2])
    );

    let beats = || site.broker.messages(&format!("__debezium-heartbeat.{name}")).len();
    let (before, _running) = (beats(), site.start());
    trail.heartbeat();
    wait_until("a heartbeat", || beats() == before + 1);
}

#[test]
fn tables_whose_names_become_one_topics_cannot_share_its_keys_even_after_a_restart() {
    for keys in ["", "format.schemasEnable=false"] {
        let (site, mut trail) = site(keys);
        site.broker.create(&format!("{}.APP.A_B", site.name), 3, &[("cleanup.policy", "compact")]);
        trail.commit(&[insert(&table("APP.A_B(ID NUMBER(5) KEY)"), "1")]);
        site.deliver().expect(0);
        trail.commit(&[insert(&table("APP.A$B(ID NUMBER(5) KEY)"), "1")]);
        site.deliver().expect(1).says(&["could have the key of a row of APP.A_B"]);
    }
}

#[test]
fn a_key_keeps_its_nulls_and_every_digit_of_its_time() {
    let times = table("APP.T(AT TIMESTAMP(6) KEY, K NUMBER(5))");
    let (site, mut trail) = site("format.schemasEnable=false format.timePrecisionMode=connect");
    let target = "TARGETDB LIBFILE libggjava.so SET property=dirprm/k.props";
    site.write(
        &format!("dirprm/{}.prm", site.name),
        format!("REPLICAT {}\n{target}\nMAP APP.T, TARGET APP.T, KEYCOLS (AT, K);", site.name),
    );
    trail.commit(&[insert(&times, "2024-05-01 10:00:00.1002|NULL")]);
    site.deliver().expect(1).says(&["Rows could share a key"]);
    site.set("format.timePrecisionMode=string");
    site.append("dirprm/k.props", "gg.format.timestamp=yyyy\n");
    site.deliver().expect(0);
    let message = site.broker.messages(&format!("{}.APP.T", site.name)).remove(0);
    assert_eq!(message.key_text(), Some(r#"{"AT":"2024-05-01 10:00:00.100200000","K":null}"#));
    assert!(message.value_text().contains(r#""AT":"2024","#));
}

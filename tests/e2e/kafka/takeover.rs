//! What a site that has run Debezium, Confluent's connector or GoldenGate brings along: subjects, readers and settings.

use serde_json::{Value as Json, json};
use testkit::{Sandbox, delete, insert, java, json_lines, table, update};

use super::Site;
use super::registry::{http, registry_url};
use crate::delivery::items;

fn register(subject: &str, schema: &Json) -> u32 {
    let request = http()
        .post(format!("{}/subjects/{subject}/versions", registry_url()))
        .content_type("application/json");
    let mut answer = request.send(json!({"schema": schema.to_string()}).to_string()).unwrap();
    json_lines(&answer.body_mut().read_to_string().unwrap())[0]["id"].as_u64().unwrap() as u32
}

fn latest(subject: &str) -> Json {
    let mut answer =
        http().get(format!("{}/subjects/{subject}/versions/latest", registry_url())).call().unwrap();
    let version: Json = serde_json::from_str(&answer.body_mut().read_to_string().unwrap()).unwrap();
    serde_json::from_str(version["schema"].as_str().unwrap()).unwrap()
}

#[test]
fn avro_lets_our_schema_follow_that_of_confluents_connector() {
    let optional = |name: &str| json!({"name": name, "type": ["null", "string"], "default": null});
    let others =
        ["NOTE", "table", "scn", "op_type", "op_ts", "current_ts", "row_id", "username"].map(optional);
    let fields: Json = [json!({"name": "ID", "type": "long"})].into_iter().chain(others).collect();
    let theirs = json!({"type": "record", "name": "ConnectDefault", "namespace": "io.confluent.connect.avro", "fields": fields});
    let home = Sandbox::default();
    home.write("theirs", theirs.to_string());
    for (file, strategy) in [("by-topic", "TopicNameStrategy"), ("by-record", "TopicRecordNameStrategy")] {
        let (site, mut trail) = Site::new("format=confluent format.numeric.mapping=best_fit");
        site.producer(&format!(
            "schema.registry.url={}\nvalue.subject.name.strategy={strategy}",
            registry_url()
        ));
        trail.commit(&[insert(&items(), "1|a")]);
        site.deliver().expect(0);
        let ours =
            latest(&format!("{}-{}", site.name, if file == "by-topic" { "value" } else { "APP.ITEMS" }));
        assert_eq!(ours == theirs, file == "by-topic", "{ours}");
        home.write(file, ours.to_string());
    }
    let pairs =
        ["by-topic", "theirs", "theirs", "by-topic", "by-record", "theirs"].map(|file| home.path(file));
    assert_eq!(java("layouts", "AvroCompatibility", pairs), "[]\n[]\n[NAME_MISMATCH]\n");
}

#[test]
fn a_key_keeps_the_id_of_its_subjects_schema_and_so_its_partition() {
    let (site, mut trail) = Site::new("format=debezium format.topicPrefix=shop");
    site.producer(&format!("schema.registry.url={}", registry_url()));
    let field = json!({"name": "ID", "type": {"type": "long", "connect.default": 0}, "default": 0});
    let key = json!({"type": "record", "name": "Key", "namespace": "shop.APP.ITEMS", "fields": [field], "connect.name": "shop.APP.ITEMS.Key"});
    let id = register(&format!("{}-key", site.name), &key);
    trail.commit(&[insert(&items(), "1|a")]);
    site.deliver().expect(0);
    assert_eq!(site.messages()[0].key, Some([&[0], &id.to_be_bytes()[..], &[2]].concat()));
}

#[test]
fn a_registered_json_schema_keeps_a_dropped_column() {
    let (site, mut trail) = Site::new("");
    site.producer(&format!("schema.registry.url={}", registry_url()));
    for (columns, row) in
        [("A CHAR(1), B CHAR(1)", "a|b"), ("A CHAR(1)", "a"), ("A CHAR(1), C CHAR(1)", "a|c")]
    {
        trail.commit(&[insert(&table(&format!("APP.T({columns})")), row)]);
        site.deliver().expect(0);
    }
    let schema = latest(&format!("{}-value", site.name));
    let columns = schema["properties"]["after"]["properties"].as_object().unwrap().keys();
    assert_eq!(columns.collect::<Vec<_>>(), ["A", "C", "B"]);
}

#[test]
fn flink_reads_debeziums_layout_and_goldengates() {
    let orders = table("APP.ORDERS(ID NUMBER(9) KEY, NOTE VARCHAR2(9), PRICE NUMBER(9,2), AT TIMESTAMP(3))");
    let [first, second] = ["1|é|1.5|2024-05-01 10:00:00.25", "1|NULL|-2|2024-05-01 10:00:00.25"];
    let (home, mut arguments) = (Sandbox::default(), Vec::new());
    for (keys, format, columns) in [
        ("format=debezium", "debezium-json", "PRICE BYTES, `AT` BIGINT"),
        ("format=debezium format.decimalHandlingMode=string", "debezium-json", "PRICE DECIMAL(9,2)"),
        ("format=json", "ogg-json", "PRICE DECIMAL(9,2), `AT` TIMESTAMP(3)"),
    ] {
        let (site, mut trail) = Site::new(keys);
        trail.commit(&[insert(&orders, first), update(&orders, first, second), delete(&orders, second)]);
        site.deliver().expect(0);
        site.messages()
            .iter()
            .for_each(|message| home.append(&site.name, format!("{}\n", message.value_text())));
        let file = home.path(&site.name).display().to_string();
        arguments.extend([format.to_owned(), format!("ROW<ID INT, NOTE STRING, {columns}>"), file]);
    }
    let changes =
        |old: &str, new: &str| format!("[+I(1,é,{old}), -U(1,é,{old}), +U(1,null,{new}), -D(1,null,{new})]");
    let expected = [
        changes("[0, -106],1714557600250", "[-1, 56],1714557600250"),
        changes("1.50", "-2.00"),
        changes("1.50,2024-05-01T10:00:00.250", "-2.00,2024-05-01T10:00:00.250"),
    ];
    assert_eq!(java("layouts", "ReadWithFlink", arguments).lines().collect::<Vec<_>>(), expected);
}

#[test]
fn no_key_of_javas_producer_is_unknown() {
    let (home, keys) = (Sandbox::default(), java("layouts", "ProducerKeys", [""; 0]));
    let lines: String = keys.lines().map(|key| format!("{key}=\n")).collect();
    home.write("p.properties", format!("{lines}security.protocol=SASL_SSL\nsasl.mechanism=PLAIN"));
    let verdicts = json_lines(&home.run("trail checkprm p.properties --json").stdout);
    let unknown =
        verdicts.iter().filter(|found| found["reason"].as_str().unwrap().starts_with("no such property"));
    assert_eq!(
        (unknown.map(|found| &found["name"]).collect::<Vec<_>>(), verdicts.len() > 100),
        (Vec::new(), true)
    );
}

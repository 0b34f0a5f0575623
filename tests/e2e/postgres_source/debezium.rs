//! Our `debezium` layout beside that of Debezium's own connector, which reads a copy of the same slot.

use serde_json::{Value as Json, json};
use testkit::{Running, json_lines, repository, services, wait_until};

use super::Pipeline;
use super::values::script;
use crate::broker::{Broker, Message};

const MORE_TABLES: &str = "CREATE TABLE large (id int PRIMARY KEY, t text, ints int[], texts text[], b bytea, n int NOT NULL, d date NOT NULL, \
        ts timestamp(3) NOT NULL, tz timestamptz NOT NULL, nu numeric NOT NULL, u uuid NOT NULL, j jsonb NOT NULL, e mood NOT NULL, \
        bo bool NOT NULL, aa text[] NOT NULL, iv interval NOT NULL, tm time NOT NULL, by bytea NOT NULL, f real NOT NULL); \
    ALTER TABLE large ALTER t SET STORAGE EXTERNAL, ALTER ints SET STORAGE EXTERNAL, ALTER texts SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL; \
    CREATE TABLE heap (a int, b text); ALTER TABLE heap REPLICA IDENTITY FULL; CREATE TABLE pair (a int, b text, c int, PRIMARY KEY (b, a))";
const CHANGES: [&str; 12] = [
    "UPDATE common SET t = 'new', d = '-infinity' WHERE id = 1",
    "UPDATE common SET id = 7 WHERE id = 3",
    "DELETE FROM common WHERE id = 2",
    "INSERT INTO large VALUES (1, repeat('x', 3000), ARRAY(SELECT generate_series(1, 900)), ARRAY[repeat('y', 3000)], repeat('z', 3000)::bytea, \
     1, '2024-05-01', 'infinity', now(), 1, gen_random_uuid(), '1', 'sad', true, '{}', '1 day', '10:00', 'a', 1)",
    "UPDATE large SET ts = '-infinity'",
    "DELETE FROM large",
    "INSERT INTO heap VALUES (1, 'a'), (2, NULL); UPDATE heap SET b = 'b'; DELETE FROM heap WHERE a = 1",
    "INSERT INTO pair VALUES (1, 'a', 1)",
    "ALTER TABLE pair ADD d date, ADD z0 timestamptz(0), ADD z3 timestamptz(3)",
    "UPDATE pair SET d = '2024-02-29', z0 = '2024-02-29 10:00Z', z3 = '2024-02-29 10:00:00.5Z'",
    "TRUNCATE pair",
    "INSERT INTO heap VALUES (0, 'the end')",
];

/// A message's payload and its row's schema, without what must differ: the time of writing, and each reader's own marks.
fn essence(message: &Json) -> Json {
    fn strip(json: &mut Json) {
        match json {
            Json::Object(members) => {
                // Debezium declares that an array of an enum has no NULL, though it may.
                members.get_mut("items").into_iter().for_each(|items| items["optional"] = json!(true));
                members.values_mut().for_each(strip);
            }
            Json::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let (mut payload, mut schema) = (message["payload"].clone(), message["schema"].clone());
    if payload.get("op").is_some() {
        ["ts_ms", "ts_us", "ts_ns"].iter().for_each(|name| payload[name] = json!(payload[name].is_i64()));
        ["version", "sequence"]
            .iter()
            .for_each(|name| payload["source"][name] = json!(payload["source"][name].is_string()));
        schema = json!([
            schema["name"],
            schema["version"],
            schema["fields"][1],
            schema["fields"][2],
            schema["fields"][3]
        ]);
    }
    strip(&mut schema);
    json!([payload, schema])
}

#[test]
fn keys_and_values_are_those_of_debeziums_connector_on_the_same_log() {
    let (tables, rows) = script("common");
    let pipeline = Pipeline::with(&format!("{tables}; {MORE_TABLES}"));
    let (home, name, slot) = (pipeline.home(), &pipeline.name, pipeline.slot());
    pipeline.install_trigger();
    pipeline.capture(0);
    pipeline.run(&[&format!("SELECT pg_copy_logical_replication_slot('{slot}', 'copy_{name}')"), &rows]);
    pipeline.run(&CHANGES);
    pipeline.capture(0);

    let (place, database) = pipeline.source.url.rsplit('@').next().unwrap().split_once('/').unwrap();
    let settings = format!(
        "name=peer connector.class=io.debezium.connector.postgresql.PostgresConnector plugin.name=pgoutput snapshot.mode=no_data \
         offset.storage=org.apache.kafka.connect.storage.MemoryOffsetBackingStore database.hostname={} database.user=redotrail \
         database.password=test-secret database.dbname={database} topic.prefix={name} slot.name=copy_{name} publication.name={slot} \
         publication.autocreate.mode=disabled skipped.operations=none message.prefix.exclude.list=redotrail.*",
        place.replace(':', " database.port=")
    );
    home.write("debezium.properties", settings.replace(' ', "\n"));
    let mut java = testkit::jvm(&services("install debezium")["CLASSPATH"]);
    java.arg(repository().join("tests/support/RunDebezium.java")).arg(home.path("debezium.properties"));
    let mut peer = Running::start(java);

    home.write("dirprm/producer.properties", format!("bootstrap.servers={}", Broker::shared().address()));
    let keys = "gg.handlerlist=h\ngg.handler.h.type=kafka\ngg.handler.h.kafkaProducerConfigFile=producer.properties\ngg.handler.h.format=debezium";
    let group = format!("r{name}");
    home.write(
        &format!("dirprm/{group}.properties"),
        format!("{keys}\ngg.handler.h.format.topicPrefix={name}"),
    );
    home.write(
        &format!("dirprm/{group}.prm"),
        format!("REPLICAT {group}\nTARGETDB LIBFILE libggjava.so\nMAP public.*, TARGET public.*;"),
    );
    home.ok(&format!("replicat add {group} --trail dirdat/or"));
    home.ok(&format!("replicat run {group} --until-end"));

    wait_until("Debezium's last record", || {
        peer.has_ended() || peer.stdout().contains("the end") && peer.stdout().ends_with('\n')
    });
    assert!(!peer.has_ended(), "{}", peer.stderr());
    let (mut theirs, mut compared) = (json_lines(&peer.stdout()), 0);
    // We leave out the tombstone of a table with no key, which has neither a key nor a value.
    theirs.retain(|record| !record["key"].is_null() || !record["value"].is_null());
    for topic in ["common", "large", "heap", "pair"].map(|table| format!("{name}.public.{table}")) {
        let parse = |bytes: &Option<Vec<u8>>| {
            bytes.as_ref().map_or(Json::Null, |bytes| serde_json::from_slice(bytes).unwrap())
        };
        let ours: Vec<_> = Broker::shared()
            .messages(&topic)
            .iter()
            .map(|Message { key, value, .. }| [parse(key), parse(value)])
            .collect();
        let theirs: Vec<_> = theirs
            .iter()
            .filter(|record| record["topic"] == topic)
            .map(|record| [&record["key"], &record["value"]])
            .collect();
        assert_eq!(ours.len(), theirs.len(), "{topic}");
        for (our, their) in ours.iter().flatten().zip(theirs.into_iter().flatten()) {
            assert_same(&essence(our), &essence(their), &format!("{topic}, part {compared}"));
            compared += 1;
        }
    }
    assert_eq!(compared, 2 * theirs.len());
}

/// Names the first place that differs. Numbers are compared by their value.
fn assert_same(ours: &Json, theirs: &Json, place: &str) {
    match (ours, theirs) {
        (Json::Object(our), Json::Object(their)) if our.len() == their.len() => {
            their.iter().for_each(|(name, value)| {
                assert_same(our.get(name).unwrap_or(&json!("missing")), value, &format!("{place}.{name}"))
            });
        }
        (Json::Array(our), Json::Array(their)) if our.len() == their.len() => {
            our.iter()
                .zip(their)
                .enumerate()
                .for_each(|(index, (our, their))| assert_same(our, their, &format!("{place}[{index}]")));
        }
        _ if theirs.is_f64() => assert_eq!(ours.as_f64(), theirs.as_f64(), "{place}"),
        _ => assert_eq!(ours, theirs, "{place}"),
    }
}

//! The schema registry's client, against Apicurio Registry, with Confluent's deserializer as the judge.

use testkit::{Running, insert, services, table, wait_for, wait_until};

use super::{Site, decode_avro, python};
use crate::delivery::inserts;

pub fn registry_url() -> String {
    services("start registry")["REGISTRY_URL"].clone()
}

pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

#[test]
fn confluents_deserializer_reads_what_is_registered_and_an_incompatible_schema_stops_the_group() {
    let url = registry_url();
    let config = http().put(format!("{url}/config")).content_type("application/json");
    config.send(r#"{"compatibility": "BACKWARD"}"#).unwrap();
    let (site, mut trail) = Site::new("format=avro_row keyMappingTemplate=${primaryKeys}");
    site.producer(&format!("schema.registry.url={url}\nauto.register.schemas=false"));
    trail.commit(&inserts(1..=1));
    site.deliver().expect(1).says(&["does not have the schema", "auto.register.schemas=true"]);

    site.producer(&format!(
        "schema.registry.url={url}\nvalue.serializer=io.confluent.kafka.serializers.KafkaAvroSerializer"
    ));
    site.parameters("REPERROR (DEFAULT, DISCARD)");
    trail.commit(&[insert(
        &table("APP.ITEMS(ID NUMBER(10) KEY, NOTE VARCHAR2(4000), MORE CHAR(1))"),
        "2|b|x",
    )]);
    trail.commit(&[insert(&table("APP.OTHER(ID NUMBER(10) KEY, NOTE NUMBER(5))"), "3|1")]);
    let subject = format!("subject {}-value, table APP.OTHER", site.name);
    site.deliver().expect(1).says(&[
        "incompatible",
        &subject,
        "transaction 1.1.3",
        "TopicRecordNameStrategy",
    ]);
    assert_eq!(site.info()["delivered_scn"], 1020);

    for (id, strategy) in (4..).zip(["TopicRecordNameStrategy", "RecordNameStrategy"]) {
        site.producer(&format!("schema.registry.url={url}\nvalue.subject.name.strategy=a.b.{strategy}"));
        trail.commit(&inserts(id..=id));
        site.deliver().expect(0);
    }
    let subjects = http().get(format!("{url}/subjects")).call().unwrap().body_mut().read_to_string().unwrap();
    crate::delivery::assert_holds(&subjects, &[&format!(r#""{}-APP.OTHER""#, site.name), r#""APP.ITEMS""#]);
    let records = decode_avro(site.broker, &site.name, &url);
    assert_eq!(
        records.iter().map(|record| record["value"]["ID"].as_i64().unwrap()).collect::<Vec<_>>(),
        [1, 2, 3, 4, 5]
    );
    assert_eq!((&records[1]["key"], &records[1]["value"]["MORE"]), (&"2".into(), &"x".into()));
}

#[test]
fn a_format_with_its_own_keys_registers_those_too() {
    let url = registry_url();
    let (site, mut trail) = Site::new("format=debezium");
    site.producer(&format!("schema.registry.url={url}"));
    let items = crate::delivery::items();
    trail.commit(&[insert(&items, "1|a"), testkit::update(&items, "1|a", "2|a")]);
    site.deliver().expect(0);
    let records = decode_avro(site.broker, &site.name, &url);
    let summary = records.iter().map(|record| format!("{} {}", record["key"]["ID"], record["value"]["op"]));
    assert_eq!(summary.collect::<Vec<_>>(), [r#"1 "c""#, r#"1 "d""#, "1 null", r#"2 "c""#]);
}

#[test]
fn credentials_and_tls_reach_the_registry_and_its_outage_is_waited_out() {
    let (site, mut trail) = Site::new("format=avro_row delivery=at-least-once");
    let tls = &site.broker.settings["KAFKA_TLS_DIR"];
    let mut command = python("guarded_registry.py");
    command.args(["ann:p@ss", &format!("{tls}/broker.pem"), &format!("{tls}/broker.key")]);
    let registry = Running::start(command);
    let url = wait_for("the stand-in", || registry.stdout().strip_suffix('\n').map(str::to_owned));
    let trust = format!("schema.registry.ssl.truststore.location={tls}/ca.pem");
    let mut deliver = |url: &str, lines: &str| {
        site.producer(&format!("schema.registry.url={url}\n{lines}"));
        trail.commit(&inserts(1..=1));
        let output = site.deliver();
        assert!(!output.stderr.contains("p@ss") && !output.stderr.contains("p%40ss"));
        output
    };
    deliver(&url, "").expect(1).says(&["cannot talk to the schema registry", "truststore"]);
    deliver(&url, &trust).expect(1).says(&["denies access", "basic.auth.user.info"]);
    deliver(
        &url,
        &format!("{trust}\nbasic.auth.credentials.source=USER_INFO\nbasic.auth.user.info=ann:p@ss"),
    )
    .expect(0);
    deliver(&url.replace("://", "://ann:p%40ss@"), &trust).expect(0);
    deliver(&url, &format!("{trust}\nbearer.auth.token=ann:p@ss")).expect(0);
    assert_eq!(
        site.messages().iter().map(|each| &each.value.as_ref().unwrap()[..5]).collect::<Vec<_>>(),
        [[0, 0, 0, 0, 7]; 5]
    );

    drop(registry);
    let hanging_up = testkit::Proxy::start(Default::default());
    site.producer(&format!("schema.registry.url=http://127.0.0.1:{}", hanging_up.port));
    trail.commit(&inserts(1..=1));
    let _running = site.start();
    wait_until("the reason", || {
        site.info()["reason"].as_str().unwrap().contains("cannot reach the schema registry")
    });
}

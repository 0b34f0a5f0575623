//! Real users' property files deliver to real servers, with only addresses added.

use std::fs;

use serde_json::{Value as Json, json};
use testkit::{Sandbox, TestTrail, delete, insert, json_lines, outside_data, services, table, update};

use crate::broker::{Broker, unique};
use crate::flume::{Agent, unwrapped};
use crate::kafka::connect::read_with_connect;
use crate::readers::PYTHON;
use crate::stores::Store;

/// A home whose group has that file, and a trail with a table `T` of an owner that is also the group's name.
fn site(file: &str) -> Option<(Sandbox, String)> {
    let text = fs::read(outside_data("data/dirprm")?.join(file)).unwrap();
    let (home, name) = (Sandbox::default(), unique("u").to_uppercase());
    home.write("dirprm/user.props", text);
    let target = "TARGETDB LIBFILE libggjava.so SET property=dirprm/user.props";
    home.write(
        &format!("dirprm/{}.prm", name.to_lowercase()),
        format!("REPLICAT {name}\n{target}\nMAP *.*, TARGET *.*;\n"),
    );
    home.ok(&format!("replicat add {name} --trail dirdat/or"));
    let rows = table(&format!("{name}.T(ID NUMBER(9) KEY, NOTE VARCHAR2(9))"));
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    trail.commit(&[insert(&rows, "1|a"), insert(&rows, "2|b")]);
    trail.commit(&[update(&rows, "1|a", "1|é"), delete(&rows, "2|b")]);
    Some((home, name))
}

#[track_caller]
fn deliver(home: &Sandbox, name: &str) {
    home.ok(&format!("replicat run {name} --until-end"));
}

#[track_caller]
fn assert_operations(records: &[Json], image: &str) {
    let kinds: String = records.iter().map(|record| record["op_type"].as_str().unwrap()).collect();
    assert_eq!((&*kinds, records[2].pointer(&format!("{image}/NOTE"))), ("IIUD", Some(&json!("é"))));
}

#[test]
fn the_kafka_connect_file_delivers() {
    let Some((home, name)) = site("kafkaconnect-01.props") else { return };
    let broker = Broker::shared();
    home.write("dirprm/kafkaconnect.properties", format!("bootstrap.servers={}\n", broker.address()));
    deliver(&home, &name);
    let read = read_with_connect(&home, &broker.messages(&format!("{name}.T")));
    let (keys, values): (Vec<_>, Vec<_>) = read.into_iter().unzip();
    assert_eq!(keys, ["1", "2", "1", "2"]);
    assert_operations(&values, "");
}

#[test]
fn the_hbase_file_delivers() {
    let Some((home, name)) = site("hbase-01.props") else { return };
    home.append("dirprm/user.props", format!("\ngg.handler.hbase.url={}\n", Store::HBase.url()));
    deliver(&home, &name);
    assert_eq!(Store::HBase.tables(&name), json!({"T": [{"_id": "1", "ID": "1", "NOTE": "é"}]}));
}

#[test]
fn the_flume_file_delivers() {
    let Some((home, name)) = site("flume-01.props") else { return };
    let agent = Agent::start();
    home.write(
        "dirprm/custom-flume-rpc.properties",
        format!("hosts=h1\nhosts.h1=127.0.0.1:{}\n", agent.port),
    );
    deliver(&home, &name);
    let events = agent.events(|events| events.len() == 4);
    assert_eq!(events[0].headers, json!({"SCHEMA_EVENT": "TRUE", "GENERIC_WRAPPER": "TRUE"}));
    assert_operations(unwrapped(&events).as_array().unwrap(), "/after");
}

#[test]
fn the_file_writers_file_delivers() {
    let Some((home, name)) = site("filewriter-01.props").filter(|_| testkit::has_conda()) else { return };
    let mut server = services("start s3 shared");
    let bucket = name.to_lowercase();
    server.insert("S3_BUCKET".to_owned(), bucket.clone());
    PYTHON.ask(&json!({"action": "create_bucket", "s3": server}));
    let text = home.read("dirprm/user.props").replace("example-bucket", &bucket);
    home.write("dirprm/user.props", format!("{text}\ngg.eventhandler.s3.url={}\n", server["S3_ENDPOINT"]));
    let mut replicat = home.command(&format!("replicat run {name} --until-end"));
    replicat
        .env("AWS_ACCESS_KEY_ID", &server["S3_ACCESS_KEY"])
        .env("AWS_SECRET_ACCESS_KEY", &server["S3_SECRET_KEY"]);
    testkit::Running::start(replicat).wait().expect(0);
    let found =
        PYTHON.ask(&json!({"action": "download", "prefix": "T_", "folder": home.path("copy"), "s3": server}));
    let text: String =
        found.as_object().unwrap().keys().map(|key| home.read(&format!("copy/{key}"))).collect();
    assert_operations(&json_lines(&text), "/after");
}

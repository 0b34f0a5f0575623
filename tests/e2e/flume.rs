//! The flume handler against a real agent. Flume's own sink stores the events, and fastavro reads them.

use std::net::TcpStream;

use serde_json::{Value as Json, json};
use testkit::{Running, Sandbox, TestTrail, delete, insert, services, table, wait_for, wait_until};

use crate::delivery::items;
use crate::file_targets::{add_replicat, output_of, set_handlers};
use crate::kafka::python;

/// Runs the agent `agent`, with these jars beside its own.
pub fn run_agent(home: &Sandbox, configuration: &str, jars: &str) -> Running {
    home.write("flume.conf", configuration);
    let mut agent = testkit::jvm(&format!("{}:{jars}", services("install flume")["CLASSPATH"]));
    agent.args(["org.apache.flume.node.Application", "--no-reload-conf", "-n", "agent", "-f"]);
    agent.arg(home.path("flume.conf"));
    Running::start(agent)
}

/// An Avro source whose channel takes 10 events at a time, and a sink of files.
pub struct Agent {
    home: Sandbox,
    pub port: u16,
    running: Option<Running>,
}

pub struct Event {
    pub headers: Json,
    pub body: Vec<u8>,
}

impl Agent {
    pub fn start() -> Self {
        let port = testkit::free_port();
        let mut agent = Self { home: Sandbox::default(), port, running: None };
        agent.home.write("sink/ocf-events/.keep", "");
        agent.restart();
        agent
    }

    fn restart(&mut self) {
        let (port, folder) = (self.port, self.home.path("sink/ocf-events"));
        let lines = format!(
            "sources=r channels=c sinks=k sources.r.type=avro sources.r.bind=127.0.0.1 sources.r.port={port} \
             sources.r.channels=c channels.c.type=memory channels.c.capacity=10000 channels.c.transactionCapacity=10 \
             sinks.k.type=file_roll sinks.k.channel=c sinks.k.sink.serializer=avro_event sinks.k.sink.rollInterval=0 \
             sinks.k.sink.batchSize=10 sinks.k.sink.directory={}",
            folder.display()
        );
        let configuration: String = lines.split(' ').map(|line| format!("agent.{line}\n")).collect();
        self.running = Some(run_agent(&self.home, &configuration, ""));
        wait_until("the agent", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    }

    /// All that it has stored, once `is_whole` says so.
    pub fn events(&self, is_whole: impl Fn(&[Event]) -> bool) -> Vec<Event> {
        wait_for("the sink's files", || {
            // A file that is being written may not be readable yet.
            let found = python("read_files.py").arg(self.home.path("sink")).output().unwrap();
            let found: Json = serde_json::from_slice(&found.stdout).ok()?;
            let event = |event: &Json| Event {
                headers: event["headers"].clone(),
                body: hex::decode(event["body"].as_str().unwrap()).unwrap(),
            };
            Some(found["ocf-events"].as_array()?.iter().map(event).collect::<Vec<_>>())
                .filter(|all| is_whole(all))
        })
    }
}

/// The records of wrapped Avro events. The first two events are the wrapper's schema and the table's.
pub fn unwrapped(events: &[Event]) -> Json {
    let home = Sandbox::default();
    home.write("wrapped/_all.generic_wrapper.avsc", &events[0].body);
    home.write("wrapped/_all.avsc", &events[1].body);
    home.write("wrapped/all", events[2..].iter().flat_map(|event| event.body.clone()).collect::<Vec<_>>());
    serde_json::from_str::<Json>(&output_of(python("read_files.py").arg(home.path("")))).unwrap()["wrapped"]
        .take()
}

/// One test, since an agent is slow to start.
#[test]
fn events_arrive_in_order_with_their_headers_through_an_outage() {
    let (home, mut agent) = (Sandbox::default(), Agent::start());
    let mut trail = TestTrail::open(home.path("dirdat/or"));
    add_replicat(&home, &[("f", "type=flume format=json".to_owned())]);
    home.run("replicat run rep --until-end")
        .expect(2)
        .says(&["default-flume-rpc.properties", "hosts.h1=HOST:PORT"]);
    let hosts = format!(
        "client.type=default_failover\nhosts=a b\nhosts.a=127.0.0.1:1\nhosts.b=127.0.0.1:{}",
        agent.port
    );
    home.write("dirprm/default-flume-rpc.properties", hosts);

    // More than the channel takes at a time.
    trail.commit(&Vec::from_iter((0..45).map(|id| insert(&items(), &format!("{id}|é")))));
    home.ok("replicat run rep --until-end").says(&["at least once"]);
    agent.events(|events| events.len() == 45);

    agent.running.take().unwrap().terminate();
    trail.commit(&[delete(&items(), "7|é")]);
    let replicat = home.spawn("replicat run rep --until-end");
    wait_until("the outage to be reported", || replicat.stderr().contains("cannot reach Flume"));
    agent.restart();
    replicat.wait().expect(0);
    let events = agent.events(|events| events.len() == 46);
    for (event, change) in events.iter().zip(home.dump("dirdat/or")) {
        assert_eq!(
            event.headers,
            json!({"SCHEMA_NAME": "APP", "TABLE_NAME": "ITEMS", "pos": change["pos"], "index": "0"})
        );
        let body: Json = serde_json::from_slice(&event.body).unwrap();
        let image = if change["op"] == "insert" { "after" } else { "before" };
        assert_eq!((&body["pos"], &body[image]["NOTE"]), (&change["pos"], &json!("é")));
    }

    set_handlers(&home, &[("f", "type=flume format=json EventMapsTo=tx".to_owned())]);
    trail.commit(&[insert(&items(), "50|a"), insert(&table("HR.T(ID NUMBER KEY)"), "51")]);
    home.ok("replicat run rep --until-end");
    let event = agent.events(|events| events.len() == 47).remove(46);
    let records = serde_json::Deserializer::from_slice(&event.body).into_iter::<Json>();
    assert_eq!(Vec::from_iter(records.map(|record| record.unwrap()["table"].take())), ["APP.ITEMS", "HR.T"]);

    set_handlers(
        &home,
        &[("f", "type=flume format=json_row format.pkUpdateHandling=delete-insert".to_owned())],
    );
    trail.commit(&[testkit::update(&items(), "50|a", "52|a")]);
    home.ok("replicat run rep --until-end");
    let halves = agent.events(|events| events.len() == 49).split_off(47);
    assert_eq!([&halves[0].headers["index"], &halves[1].headers["index"]], ["0", "1"]);
}

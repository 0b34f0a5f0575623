//! The Kafka handler, against a real broker.

mod clusters;
mod confluent;
pub mod connect;
mod debezium;
mod exactly_once;
mod from_oracle;
mod messages;
mod order;
pub mod registry;
mod security;
mod sizes;
mod takeover;
pub mod walkthrough;

use std::ops::Deref;
use std::process::Command;

use testkit::{Output, Running, Sandbox, TestTrail, json_lines, repository, services};

use crate::broker::{Broker, Message, unique};
use crate::delivery::trail_from;

/// A home with a group that delivers `dirdat/or` to a topic. Both have the name `name`.
pub struct Site<'a> {
    home: Sandbox,
    pub broker: &'a Broker,
    pub name: String,
}

impl Deref for Site<'_> {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.home
    }
}

impl<'a> Site<'a> {
    /// `keys` are the handler's, separated by blanks. They override `mode=op format=json`.
    pub fn new(keys: &str) -> (Self, TestTrail) {
        let site = Self::named(Broker::shared(), &unique("t"), keys);
        let trail = trail_from(&site, 0);
        (site, trail)
    }

    pub fn named(broker: &'a Broker, name: &str, keys: &str) -> Self {
        let site = Self { home: Sandbox::default(), broker, name: name.to_owned() };
        site.parameters("");
        site.write("dirprm/k.props", "gg.handlerlist=k\n");
        site.set(&format!(
            "type=kafka kafkaProducerConfigFile=p.props topicMappingTemplate={name} mode=op format=json"
        ));
        site.set(keys);
        site.producer("");
        site.replicat("add", "--trail dirdat/or").expect(0);
        site
    }

    pub fn parameters(&self, lines: &str) {
        let (name, target) = (&self.name, "TARGETDB LIBFILE libggjava.so SET property=dirprm/k.props");
        self.write(
            &format!("dirprm/{name}.prm"),
            format!("REPLICAT {name}\n{target}\n{lines}\nMAP *.*, TARGET *.*;\n"),
        );
    }

    pub fn set(&self, keys: &str) {
        keys.split_whitespace()
            .for_each(|key| self.append("dirprm/k.props", format!("gg.handler.k.{key}\n")));
    }

    /// Leaves the handler with these keys alone.
    pub fn set_only(&self, keys: &str) {
        self.write("dirprm/k.props", "gg.handlerlist=k\n");
        self.set(&format!("kafkaProducerConfigFile=p.props {keys}"));
    }

    pub fn producer(&self, lines: &str) {
        self.write("dirprm/p.props", format!("bootstrap.servers={}\n{lines}\n", self.broker.address()));
    }

    #[track_caller]
    pub fn replicat(&self, command: &str, options: &str) -> Output {
        self.run(&format!("replicat {command} {} {options}", self.name))
    }

    #[track_caller]
    pub fn deliver(&self) -> Output {
        self.replicat("run", "--until-end")
    }

    pub fn start(&self) -> Running {
        self.spawn(&format!("replicat run {}", self.name))
    }

    pub fn info(&self) -> serde_json::Value {
        json_lines(&self.replicat("info", "--json").expect(0).stdout).remove(0)
    }

    pub fn messages(&self) -> Vec<Message> {
        self.broker.messages(&self.name)
    }

    /// Of the inserts on the topic.
    pub fn ids(&self) -> Vec<i64> {
        ids(&self.messages())
    }
}

fn ids(messages: &[Message]) -> Vec<i64> {
    messages.iter().flat_map(Message::records).map(|record| record["after"]["ID"].as_i64().unwrap()).collect()
}

/// A script of `tests/support`, in the Python that has other people's readers.
pub fn python(script: &str) -> Command {
    let mut command = Command::new(&services("install python")["PYTHON"]);
    command.arg(repository().join("tests/support").join(script));
    command
}

/// What Confluent's client and fastavro make of a topic. `schemas` is a schema topic or a registry's address.
pub fn decode_avro(broker: &Broker, topic: &str, schemas: &str) -> Vec<serde_json::Value> {
    let mut command = python("consume_avro.py");
    command.args([broker.address(), topic, schemas]);
    json_lines(&Running::start(command).wait().expect(0).stdout)
}

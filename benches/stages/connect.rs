//! A Kafka Connect worker with Debezium's PostgreSQL connector, exactly once.

use std::net::TcpListener;

use serde_json::{Value as Json, json};
use testkit::Running;

use crate::Result;
use crate::home::Home;
use crate::java::class_path;
use crate::kafka::Kafka;
use crate::measure::Usage;
use crate::postgres::Postgres;
use crate::publisher::PUBLICATION;

/// A heap that is not filled for its own sake, as its memory is compared too.
const JVM_OPTIONS: [&str; 3] =
    ["-XX:+UseParallelGC", "-Xmx512m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"];
const WORKER: &str = "group.id=connect
exactly.once.source.support=enabled
plugin.discovery=service_load
key.converter=org.apache.kafka.connect.json.JsonConverter
key.converter.schemas.enable=false
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
config.storage.topic=connect-configs
config.storage.replication.factor=1
offset.storage.topic=connect-offsets
offset.storage.replication.factor=1
offset.storage.partitions=1
status.storage.topic=connect-status
status.storage.replication.factor=1
status.storage.partitions=1";

pub struct Worker {
    process: Running,
    connectors: String,
    http: ureq::Agent,
}

impl Worker {
    pub fn start(home: &Home, kafka: &Kafka<'_>) -> Result<Self> {
        let url = format!("http://{}", TcpListener::bind("127.0.0.1:0")?.local_addr()?);
        home.write(
            "connect.properties",
            format!("{WORKER}\nlisteners={url}\nbootstrap.servers={}\n", kafka.address()),
        )?;
        let mut java = home.tool("java");
        java.args(JVM_OPTIONS).args(["-cp", &class_path("debezium")]);
        java.args(["org.apache.kafka.connect.cli.ConnectDistributed", "connect.properties"]);
        let http: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let mut process = Running::start(java);
        testkit::wait_until("Kafka Connect", || {
            process.has_ended() || http.get(format!("{url}/health")).call().is_ok()
        });
        if process.has_ended() {
            return Err(format!("Kafka Connect has ended:\n{}", process.stderr()).into());
        }
        Ok(Self { process, connectors: format!("{url}/connectors"), http })
    }

    /// Starts a connector whose slot and whose topics' prefix have its name.
    pub fn add_connector(&self, name: &str, source: &Postgres<'_>) -> Result {
        let url = source.url();
        let parts: Vec<_> = url.split([':', '/', '@', '?']).filter(|part| !part.is_empty()).collect();
        let [_, user, password, host, port, database, _] = parts[..] else {
            return Err("an unforeseen URL".into());
        };
        let config: Json = json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": host, "database.port": port, "database.user": user, "database.password": password,
            "database.dbname": database, "database.sslmode": "disable",
            "plugin.name": "pgoutput", "slot.name": name, "topic.prefix": name, "snapshot.mode": "no_data",
            "publication.name": PUBLICATION, "publication.autocreate.mode": "disabled",
            "exactly.once.support": "required",
            // Larger batches and a shorter pause than its defaults.
            "poll.interval.ms": "5", "max.batch.size": "8192", "max.queue.size": "32768",
            "producer.override.batch.size": "524288",
        });
        let request =
            self.http.put(format!("{}/{name}/config", self.connectors)).content_type("application/json");
        Ok(request.send(config.to_string()).map(drop)?)
    }

    pub fn delete_connector(&self, name: &str) -> Result {
        Ok(self.http.delete(format!("{}/{name}", self.connectors)).call().map(drop)?)
    }

    pub fn usage(&self) -> Result<Usage> {
        Usage::of(self.process.id())
    }
}

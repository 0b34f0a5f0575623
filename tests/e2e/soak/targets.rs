//! The servers, the replicats that feed them, and other people's readers: librdkafka, gzip, Hadoop's shell, psql.

use std::collections::BTreeMap;
use std::process::Command;
use std::thread::JoinHandle;

use serde_json::Value as Json;
use testkit::{Sandbox, json_lines, services};

use super::load::{Load, cells_of_target, image};
use crate::broker::{Broker, unique};
use crate::databases;
use crate::file_targets::output_of;

const SERVERS: [&str; 3] = ["kafka", "hdfs", "postgres"];
const OWN_INSTANCE: &str = "soak";
const JSON: &str = "format=json mode=op format.metaColumnsTemplate=${objectname[table]},${csn}";
/// In the order of their names, the files hold all changes in order.
const FILES: &str =
    "partitionByTable=false compression=gzip maxFileSize=256k fileNameMappingTemplate=${position}.json";

pub struct Targets {
    instance: &'static str,
    /// Of the Kafka group, its topic, and the folder in HDFS.
    name: String,
    broker: Broker,
    hdfs: BTreeMap<String, String>,
    postgres: databases::Site,
}

impl Targets {
    /// Adds the replicats to `home`. Servers that may be crashed are the soak's own.
    pub fn start(home: &Sandbox, may_crash: bool) -> Self {
        let (instance, name) = (if may_crash { OWN_INSTANCE } else { "shared" }, unique("s"));
        let (broker, hdfs, postgres) = std::thread::scope(|scope| {
            let [kafka, hdfs] = ["kafka", "hdfs"]
                .map(|server| scope.spawn(move || services(&format!("start {server} {instance}"))));
            let postgres = databases::Site::postgres(instance);
            (Broker { settings: kafka.join().unwrap() }, hdfs.join().unwrap(), postgres)
        });
        broker.create(&name, 1, &[]);
        let producer = format!("bootstrap.servers={}\nreconnect.backoff.max.ms=500\n", broker.address());
        home.write("dirprm/producer.props", producer);
        let (cluster, url) = (&hdfs["HDFS_URL"], &postgres.url);
        let handlers = [
            vec![format!(
                "type=kafka kafkaProducerConfigFile=producer.props topicMappingTemplate={name} {JSON}"
            )],
            vec![format!("type=filewriter pathMappingTemplate=out {FILES} {JSON}")],
            vec![format!("type=hdfs pathMappingTemplate={cluster}/{name} {FILES} {JSON}")],
            vec![format!("type=changetable url={url}"), format!("type=mirror url={url}")],
        ];
        let targets = Self { instance, name, broker, hdfs, postgres };
        for (group, handlers) in targets.groups().zip(handlers) {
            let names: Vec<_> = (0..handlers.len()).map(|index| format!("h{index}")).collect();
            let mut text = format!("gg.handlerlist={}\n", names.join(","));
            for (name, keys) in names.iter().zip(handlers) {
                text.extend(keys.split(' ').map(|key| format!("gg.handler.{name}.{key}\n")));
            }
            home.write(&format!("dirprm/{group}.properties"), text);
            // MAXTRANSOPS puts positions inside the larger transactions.
            let lines =
                "TARGETDB LIBFILE libggjava.so\nGROUPTRANSOPS 40\nMAXTRANSOPS 20\nMAP *.*, TARGET *.*;";
            home.write(&format!("dirprm/{group}.prm"), format!("REPLICAT {group}\n{lines}\n"));
            home.ok(&format!("replicat add {group} --trail dirdat/or"));
        }
        targets
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        [&self.name, "rfiles", "rhdfs", "rpg"].into_iter()
    }

    /// Kills each server in its turn, and starts it again.
    pub fn crash_server(&self, turn: usize) -> JoinHandle<()> {
        let server = SERVERS[turn % SERVERS.len()];
        std::thread::spawn(move || drop(services(&format!("restart {server} {OWN_INSTANCE}"))))
    }

    /// Call it once the replicats have stopped.
    pub fn assert_hold(&self, home: &Sandbox, load: &Load) {
        let mut messages = Vec::new();
        self.broker.consume(&self.name, |message| messages.extend(images_of_json(load, message.records())));
        assert_same("Kafka", &messages, &load.images);

        // Hidden names too, here and in Hadoop's glob, so that an unfinished file would show.
        let mut files: Vec<_> =
            std::fs::read_dir(home.path("out")).unwrap().map(|file| file.unwrap().path()).collect();
        files.retain(|file| file.extension().is_none_or(|extension| extension != "receipt"));
        files.sort();
        let text = output_of(Command::new("gzip").arg("-dc").args(files));
        assert_same("the files", &images_of_json(load, json_lines(&text)), &load.images);

        let mut shell = testkit::jvm(&format!(
            "{}:{}",
            self.hdfs["HADOOP_CONF_DIR"],
            services("install hdfs")["CLASSPATH"]
        ));
        let text = output_of(shell.args([
            "org.apache.hadoop.fs.FsShell",
            "-text",
            &format!("/{}/{{[^.]*,*.open}}", self.name),
        ]));
        assert_same("HDFS", &images_of_json(load, json_lines(&text)), &load.images);

        let mut changes = Vec::new();
        for table in load.tables() {
            let mut rows: Vec<_> =
                self.select(&table.name.name).map(|row| cells_of_target(table, &row)).collect();
            rows.sort();
            assert_same(&format!("the mirror of {}", table.name), &rows, &load.rows(table));
            changes.extend(self.select(&format!("{}_ct", table.name.name)).map(|row| {
                let kind = row["operation$"].as_str().unwrap().trim();
                let order = (row["rsid$"].as_u64().unwrap(), kind == "UN");
                (order, image(table, kind, &row["cscn$"], &cells_of_target(table, &row)))
            }));
        }
        changes.sort();
        let changes: Vec<_> = changes.into_iter().map(|(_, image)| image).collect();
        assert_same("the change tables", &changes, &load.images);
    }

    fn select(&self, table: &str) -> impl Iterator<Item = Json> + use<> {
        let rows = self.postgres.sql(&format!("SELECT row_to_json(t) FROM {table} t"));
        rows.into_iter().map(|row| serde_json::from_str(&row).unwrap())
    }
}

impl Drop for Targets {
    fn drop(&mut self) {
        for server in SERVERS.into_iter().filter(|server| self.instance == OWN_INSTANCE || *server == "hdfs")
        {
            services(&format!("stop {server} {}", self.instance));
        }
    }
}

fn images_of_json(load: &Load, records: Vec<Json>) -> Vec<String> {
    let tables: Vec<_> = load.tables().map(|table| (table.name.to_string(), table)).collect();
    let mut images = Vec::new();
    for record in records {
        let (_, table) = tables.iter().find(|(name, _)| record["table"] == *name).unwrap();
        let rows = ["before", "after"].map(|field| record.get(field).filter(|row| !row.is_null()));
        let kinds = if rows.iter().all(Option::is_some) { ["UO", "UN"] } else { ["D", "I"] };
        for (kind, row) in kinds.into_iter().zip(rows) {
            let scn = record["csn"].as_str().unwrap();
            images.extend(row.map(|row| image(table, kind, scn, &cells_of_target(table, row))));
        }
    }
    images
}

#[track_caller]
fn assert_same(target: &str, held: &[String], committed: &[String]) {
    assert!(!committed.is_empty());
    if let Some(at) = (0..held.len().max(committed.len())).find(|at| held.get(*at) != committed.get(*at)) {
        let (count, expected) = (held.len(), committed.len());
        panic!(
            "{target}: {count} rows for {expected}; row {at} is\n{:?}, not\n{:?}",
            held.get(at),
            committed.get(at)
        );
    }
}

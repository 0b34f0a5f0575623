//! Each kind of target: how it is set up, and the tables that its own client shows in it.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value as Json;
use testkit::{Running, Sandbox, services};

use super::history::{CHILDREN, PARENTS, Site};
use super::source::{Stops, Table, Tables, Type, Values};
use crate::broker::{Broker, unique};
use crate::lake::Lake;
use crate::stores::{self, Store};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Mirror(Database),
    ChangeTables(Database),
    Topic(&'static str),
    Iceberg(Catalog),
    Store(Store),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Catalog {
    Sqlite,
    /// On S3, which goes down in the middle. So each thread has its own, by its number.
    Rest(usize),
}

/// The name of the servers that only that thread uses.
pub fn instance(thread: usize) -> String {
    format!("referee{thread}")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Database {
    Sqlite,
    Postgres,
}

/// Confluent's keys do not name their table, so its topic has one.
const CONFLUENT_TABLE: &str = "K_STEPS";

impl Target {
    pub fn all_for(site: Site) -> Vec<Self> {
        let databases = [Database::Sqlite, Database::Postgres];
        let logs = databases.map(Self::ChangeTables).into_iter().filter(|_| site.logs_all_columns);
        let topics = ["debezium", "confluent"].map(Self::Topic).into_iter().filter(|_| site.has_topics);
        databases
            .map(Self::Mirror)
            .into_iter()
            .chain(logs)
            .chain(topics)
            .chain([Self::Iceberg(Catalog::Sqlite)])
            .collect()
    }

    pub fn may_stop(self, stops: Stops) -> bool {
        stops >= if matches!(self, Self::Topic(_)) { Stops::Topics } else { Stops::Everybody }
    }

    fn takes(self, table: &str) -> bool {
        match self {
            Self::Topic("confluent") => table == CONFLUENT_TABLE,
            Self::Topic(_) | Self::Store(_) => table.starts_with("K_"),
            _ => true,
        }
    }
}

/// A target with its replicat. The two, and a database or a topic, have one name.
pub struct Delivery<'a> {
    home: &'a Sandbox,
    target: Target,
    pub name: String,
    lake: Option<Lake>,
}

fn postgres() -> &'static BTreeMap<String, String> {
    static SERVER: std::sync::OnceLock<BTreeMap<String, String>> = std::sync::OnceLock::new();
    SERVER.get_or_init(|| services("start postgres shared"))
}

fn postgres_url(database: &str) -> String {
    format!("{}{database}", postgres()["POSTGRES_URL"].trim_end_matches("postgres"))
}

impl<'a> Delivery<'a> {
    pub fn set_up(home: &'a Sandbox, target: Target, site: Site) -> Self {
        let name = unique("r");
        let lake = match target {
            Target::Iceberg(Catalog::Sqlite) => Some(Lake::local(home, &name)),
            Target::Iceberg(Catalog::Rest(thread)) => Some(Lake::rest(&instance(thread))),
            _ => None,
        };
        let this = Self { home, target, name, lake };
        let (name, mut map) = (&this.name, "MAP APP.*, TARGET APP.*;");
        let own_namespace = format!("MAP APP.K_*, TARGET {name}.*;");
        let keys = match target {
            Target::Store(store) => {
                map = &own_namespace;
                store.keys()
            }
            Target::Mirror(database) | Target::ChangeTables(database) => {
                let kind = if matches!(target, Target::Mirror(_)) {
                    "mirror"
                } else {
                    "changetable truncateHandling=row"
                };
                if database == Database::Postgres {
                    this.client("postgres", &format!("CREATE DATABASE {name};"));
                }
                let url = if database == Database::Sqlite {
                    format!("sqlite:{name}.db")
                } else {
                    postgres_url(name)
                };
                format!("type={kind} url={url}")
            }
            Target::Iceberg(_) => {
                let partitions = match (site.cascades, site.loads_tables) {
                    (false, _) => "",
                    (true, true) => "partitionBy.APP.K_ITEMS=N partitionBy.APP.HEAP=N",
                    (true, false) => "partitionBy.APP.K_ITEMS=N partitionBy.APP.HEAP=N,NOTE",
                };
                let (own, vectors) = (
                    &this.lake.as_ref().unwrap().properties,
                    site.max_operations.is_some_and(|most| most % 2 == 0),
                );
                format!(
                    "{own} {partitions} deletionVectors={vectors} commitInterval=20ms snapshotRetention=100ms"
                )
            }
            Target::Topic(format) => {
                Broker::shared().create(name, 3, &[("cleanup.policy", "compact")]);
                home.write(
                    "dirprm/producer.properties",
                    format!("bootstrap.servers={}", Broker::shared().address()),
                );
                map = if format == "confluent" {
                    "MAP APP.K_STEPS, TARGET APP.*;"
                } else {
                    "MAP APP.K_*, TARGET APP.*;"
                };
                let numbers = if format == "confluent" { "format.numeric.mapping=best_fit" } else { "" };
                format!(
                    "type=kafka kafkaProducerConfigFile=producer.properties topicMappingTemplate={name} format={format} {numbers}"
                )
            }
        };
        let keys: String = keys.split_whitespace().map(|key| format!("gg.handler.h.{key}\n")).collect();
        home.write(&format!("dirprm/{name}.properties"), format!("gg.handlerlist=h\n{keys}"));
        let grouping = site
            .max_operations
            .map(|most| format!("GROUPTRANSOPS {}\nMAXTRANSOPS {most}\n", most * most))
            .unwrap_or_default();
        let collisions = if site.handles_collisions { "HANDLECOLLISIONS\n" } else { "" };
        home.write(
            &format!("dirprm/{name}.prm"),
            format!("REPLICAT {name}\nTARGETDB LIBFILE libggjava.so\n{grouping}{collisions}{map}\n"),
        );
        if let Target::Mirror(database) = target {
            let (schema, action) =
                (this.schema(), if site.cascades { "ON DELETE CASCADE DEFERRABLE" } else { "" });
            let first = if database == Database::Postgres { "CREATE SCHEMA app;" } else { "" };
            let tables = format!(
                "{first} CREATE TABLE {schema}{PARENTS} (id integer PRIMARY KEY, code integer NOT NULL UNIQUE);
                 CREATE TABLE {schema}{CHILDREN} (id integer PRIMARY KEY, parent integer NOT NULL REFERENCES {schema}{PARENTS} {action});"
            );
            this.client(name, &tables);
        }
        home.ok(&format!("replicat add {name} --trail dirdat/or"));
        this
    }

    fn is_in_postgres(&self) -> bool {
        matches!(self.target, Target::Mirror(Database::Postgres) | Target::ChangeTables(Database::Postgres))
    }

    fn schema(&self) -> &'static str {
        if self.target == Target::Mirror(Database::Postgres) { "app." } else { "" }
    }

    /// It goes on after a query that fails, whose table then shows no rows.
    fn client(&self, database: &str, script: &str) -> String {
        self.home.write("query.sql", script);
        let mut client = Command::new(if self.is_in_postgres() { &postgres()["PSQL"] } else { "sqlite3" });
        match self.is_in_postgres() {
            true => client.args(["-XAtq", "-P", "null=NULL", "-f", "query.sql", &postgres_url(database)]),
            false => client.args(["-nullvalue", "NULL", &format!("{database}.db"), ".read query.sql"]),
        };
        client.current_dir(self.home.path(""));
        Running::start(client).wait().stdout
    }

    /// How the target differs from these tables, if it does.
    pub fn difference(&self, tables: &Tables) -> Option<String> {
        let tables = || tables.iter().filter(|(name, _)| self.target.takes(name));
        let mut found = match self.target {
            Target::Topic(_) => self.compacted(),
            Target::Store(store) => self.stored(store),
            Target::Iceberg(_) => match self.lake_rows(tables()) {
                Ok(rows) => rows,
                Err(fault) => return Some(fault),
            },
            _ => self.rows(tables()),
        };
        tables().find_map(|(name, table)| {
            let (lines, mut expected) =
                (found.remove(name).unwrap_or_default(), Vec::from_iter(table.rows.values().cloned()));
            expected.sort();
            let readings = match self.target {
                Target::Mirror(_) | Target::Iceberg(_) | Target::Store(_) => {
                    vec![Ok(lines.into_iter().map(|(_, row)| row).collect())]
                }
                Target::ChangeTables(_) => {
                    [false, true].map(|is_by_key| replay(table, &lines, is_by_key)).to_vec()
                }
                Target::Topic(_) => {
                    vec![Ok(lines.into_iter().map(|(_, row)| with_defaults(table, row)).collect())]
                }
            };
            readings.into_iter().find_map(|rows: Result<Vec<Values>, String>| match rows {
                Ok(mut rows) => {
                    rows.sort();
                    (rows != expected).then(|| format!("{name} has\n  {rows:?}\nand not\n  {expected:?}"))
                }
                Err(cause) => Some(format!("{name}: {cause}")),
            })
        })
    }

    /// By table, each row with its `operation$`.
    fn rows<'t>(
        &self,
        tables: impl Iterator<Item = (&'t String, &'t Table)> + Clone,
    ) -> BTreeMap<String, Vec<(String, Values)>> {
        let query = |(name, table): (&String, &Table)| {
            let spelt = |(column, _): &(String, Type)| {
                if column == "XMIN" { "t.\"XMIN\"".to_owned() } else { format!("t.{column}") }
            };
            let columns = table.columns.iter().map(spelt).collect::<Vec<_>>().join(", ");
            match self.target {
                Target::Mirror(_) => {
                    format!("SELECT '{name}', '', {columns} FROM {}{name} t;\n", self.schema())
                }
                _ => format!(
                    "SELECT '{name}', operation$, {columns} FROM {name}_ct t ORDER BY rsid$, operation$ DESC;\n"
                ),
            }
        };
        let (mut found, shapes) = (
            BTreeMap::<_, Vec<_>>::new(),
            BTreeMap::from_iter(tables.clone().map(|(name, table)| (name.as_str(), table))),
        );
        for line in self.client(&self.name, &tables.map(query).collect::<String>()).lines() {
            let fields: Vec<_> = line.split('|').collect();
            let values = values_of(shapes[fields[0]], fields[2..].iter().copied());
            found.entry(fields[0].to_owned()).or_default().push((fields[1].trim().to_owned(), values));
        }
        found
    }

    /// As pyiceberg, DuckDB and Iceberg for Java all read them.
    fn lake_rows<'t>(
        &self,
        tables: impl Iterator<Item = (&'t String, &'t Table)> + Clone,
    ) -> Result<BTreeMap<String, Vec<(String, Values)>>, String> {
        let names: Vec<_> = tables.clone().map(|(name, _)| name.to_lowercase()).collect();
        let read =
            self.lake.as_ref().unwrap().try_read(&names.iter().map(String::as_str).collect::<Vec<_>>())?;
        let mut found = BTreeMap::new();
        for (name, table, lines) in
            tables.filter_map(|(name, table)| Some((name, table, read.get(&name.to_lowercase())?)))
        {
            // A column by which files are partitioned stays under another name.
            let is_kept: Vec<_> = lines[0].split('|').map(|column| !column.contains("_dropped_")).collect();
            let kept = |line: &'_ str| {
                line.split('|')
                    .zip(&is_kept)
                    .filter(|(_, is_kept)| **is_kept)
                    .map(|(field, _)| field.to_owned())
                    .collect::<Vec<_>>()
            };
            if !kept(&lines[0]).into_iter().eq(table.columns.iter().map(|(column, _)| column.to_lowercase()))
            {
                return Err(format!("{name} has the columns {}", lines[0]));
            }
            let row = |line: &String| {
                (
                    String::new(),
                    values_of(table, kept(line).iter().map(|field| field.trim_end_matches(".000000"))),
                )
            };
            found.insert(name.clone(), lines[1..].iter().map(row).collect());
        }
        Ok(found)
    }

    /// Has Iceberg for Java write all rows of these tables anew. It loses if the replicat commits meanwhile.
    pub fn compact(&self, tables: &Tables) -> bool {
        let names: Vec<_> = tables.keys().map(|name| name.to_lowercase()).collect();
        self.lake.as_ref().is_some_and(|lake| {
            lake.try_java("compact", &names.iter().map(String::as_str).collect::<Vec<_>>()).is_ok()
        })
    }

    /// Each row must lie under a key that is made of its own values.
    fn stored(&self, store: Store) -> BTreeMap<String, Vec<(String, Values)>> {
        let row = |row: &Json| {
            let fields = row
                .as_object()
                .unwrap()
                .iter()
                .filter_map(|(name, field)| Some((name.clone(), stores::text(field)?)));
            let mut values: Values = fields.collect();
            let key = values.remove("_id").unwrap().replace('|', ":");
            assert!(key == values["ID"] || key == format!("{}:{}", values["ID"], values["N"]), "{row}");
            (String::new(), values)
        };
        let tables = store.tables(&self.name.to_uppercase());
        tables
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, rows)| (name.clone(), rows.as_array().unwrap().iter().map(row).collect()))
            .collect()
    }

    /// The last message of each key. A NULL is empty text, so that it is told from a field that is missing.
    fn compacted(&self) -> BTreeMap<String, Vec<(String, Values)>> {
        let mut last = BTreeMap::new();
        Broker::shared().consume(&self.name, |message| {
            _ = last.insert(message.key.clone().unwrap(), message.records().pop())
        });
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for record in last.into_values().flatten() {
            let (table, row) = match &record["payload"] {
                Json::Null => (CONFLUENT_TABLE, if record["op_type"] == "D" { &Json::Null } else { &record }),
                payload => (payload["source"]["table"].as_str().unwrap(), &payload["after"]),
            };
            let text = |value: &Json| {
                if value.is_null() {
                    String::new()
                } else {
                    value.as_str().map_or(value.to_string(), str::to_owned)
                }
            };
            let values = |row: &serde_json::Map<_, _>| {
                (
                    String::new(),
                    row.iter().map(|(name, value)| (str::to_uppercase(name), text(value))).collect(),
                )
            };
            found.entry(table.to_uppercase()).or_default().extend(row.as_object().map(values));
        }
        found
    }
}

impl Drop for Delivery<'_> {
    fn drop(&mut self) {
        match self.target {
            Target::Topic(_) => Broker::shared()
                .delete(&[&self.name, &format!("redotrail-progress-{}", self.name.to_uppercase())]),
            Target::Store(store @ Store::MongoDb) => {
                drop(stores::ask_mongodb(
                    &store.url(),
                    &format!("client.drop_database('{}')", self.name.to_uppercase()),
                ));
            }
            _ if self.is_in_postgres() => {
                drop(self.client("postgres", &format!("DROP DATABASE {} WITH (FORCE);", self.name)))
            }
            _ => {}
        }
    }
}

fn values_of<'a>(table: &Table, fields: impl Iterator<Item = &'a str>) -> Values {
    let value = |((column, kind), text): (&(String, Type), &str)| {
        let has_fraction = matches!(kind, Type::Number(_)) && text.contains('.');
        (
            column.clone(),
            if has_fraction { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned(),
        )
    };
    table.columns.iter().zip(fields).filter(|(_, text)| *text != "NULL").map(value).collect()
}

/// A message that is older than a column stands for that column's default.
fn with_defaults(table: &Table, message: Values) -> Values {
    let value =
        |column: &String| message.get(column).cloned().or_else(|| table.defaults.get(column)?.clone());
    table
        .columns
        .iter()
        .filter_map(|(column, _)| Some((column.clone(), value(column).filter(|text| !text.is_empty())?)))
        .collect()
}

/// An old image takes away an equal row. By key it takes whatever has its key, and a new image overwrites that.
fn replay(table: &Table, changes: &[(String, Values)], is_by_key: bool) -> Result<Vec<Values>, String> {
    let (mut rows, is_by_key) =
        (Vec::<Values>::new(), is_by_key && !table.key.is_empty() && !table.was_rekeyed);
    for (operation, image) in changes {
        let is_new = matches!(operation.as_str(), "I" | "UN");
        match rows.iter().position(|row| row == image) {
            _ if operation == "T" => rows.clear(),
            _ if is_by_key => {
                rows.retain(|row| table.key.iter().any(|column| row.get(column) != image.get(column)))
            }
            _ if is_new => {}
            Some(index) => _ = rows.remove(index),
            None => return Err(format!("no row is {image:?}, which a {operation} has")),
        }
        rows.extend(is_new.then(|| image.clone()));
    }
    Ok(rows)
}

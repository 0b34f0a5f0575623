//! MongoDB and HBase, each read by its own client.

/// Makes two tests of a function that takes a [`Store`].
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod in_mongodb {
            $(#[test] fn $test() { if testkit::has_conda() { super::$test(super::Store::MongoDb) } })*
        }
        mod in_hbase {
            $(#[test] fn $test() { super::$test(super::Store::HBase); })*
        }
    };
}

mod hbase;
mod mongodb;
mod rows;

use std::ops::Deref;

use serde_json::{Value as Json, json};
use testkit::{Output, Running, Sandbox, TestTrail, json_lines, services};

use crate::broker::unique;
use crate::readers::{HBASE, MONGODB};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    MongoDb,
    HBase,
}

impl Store {
    pub fn url(self) -> String {
        match self {
            Self::MongoDb => services("start mongodb")["MONGODB_URL"].clone(),
            Self::HBase => services("start hbase")["HBASE_URL"].clone(),
        }
    }

    /// The handler's keys.
    pub fn keys(self) -> String {
        format!(
            "{}={}",
            if self == Self::MongoDb { "type=mongodb clientURI" } else { "type=hbase url" },
            self.url()
        )
    }

    /// By table, its rows with their keys as `_id`.
    pub fn tables(self, namespace: &str) -> Json {
        match self {
            Self::MongoDb => ask_mongodb(&self.url(), &format!("tables('{namespace}')")),
            Self::HBase => HBASE
                .ask(&json!({"settings": services("start hbase")["HBASE_CONF_DIR"], "namespace": namespace})),
        }
    }
}

#[track_caller]
pub fn ask_mongodb(url: &str, expression: &str) -> Json {
    MONGODB.ask(&json!({"url": url, "expression": expression}))
}

/// A field of either store as text. `None` for NULL.
pub fn text(field: &Json) -> Option<String> {
    Some(field.as_str().map_or_else(|| field.to_string(), str::to_owned))
        .filter(|text| !field.is_null() && text != "NULL")
}

/// A home with a group that delivers `dirdat/or` to a namespace. Both have the name `name`.
pub struct Site {
    home: Sandbox,
    store: Store,
    name: String,
}

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.home
    }
}

impl Site {
    fn new(store: Store, keys: &str) -> (Self, TestTrail) {
        let site = Self { home: Sandbox::default(), store, name: unique("s").to_uppercase() };
        site.parameters("");
        site.write("dirprm/s.props", "gg.handlerlist=s\n");
        site.set(&format!("{} {keys}", store.keys()));
        site.ok(&format!("replicat add {} --trail dirdat/or", site.name));
        let trail = TestTrail::open(site.path("dirdat/or"));
        (site, trail)
    }

    fn parameters(&self, lines: &str) {
        let (name, target) = (&self.name, "TARGETDB LIBFILE libggjava.so SET property=dirprm/s.props");
        self.write(
            &format!("dirprm/{}.prm", name.to_lowercase()),
            format!("REPLICAT {name}\n{target}\n{lines}\nMAP APP.*, TARGET {name}.*;\n"),
        );
    }

    fn set(&self, keys: &str) {
        keys.split_whitespace()
            .for_each(|key| self.append("dirprm/s.props", format!("gg.handler.s.{key}\n")));
    }

    #[track_caller]
    fn deliver(&self, status: i32) -> Output {
        self.run(&format!("replicat run {} --until-end", self.name)).expect(status)
    }

    fn start(&self) -> Running {
        self.spawn(&format!("replicat run {}", self.name))
    }

    fn has_delivered(&self, transactions: u64) -> bool {
        json_lines(&self.ok(&format!("replicat info {} --json", self.name)).stdout)[0]["delivered_scn"]
            == 1000 + 10 * transactions
    }

    /// Each as `TABLE key=value|value`, with the values of these columns.
    fn rows(&self, columns: &[&str]) -> Vec<String> {
        let line = |table: &String, row: &Json| {
            let values: Vec<_> =
                columns.iter().map(|column| text(&row[column]).unwrap_or("NULL".to_owned())).collect();
            format!("{table} {}={}", row["_id"].as_str().unwrap(), values.join("|"))
        };
        let tables = self.store.tables(&self.name);
        let tables = tables.as_object().unwrap().iter();
        tables.flat_map(|(table, rows)| rows.as_array().unwrap().iter().map(|row| line(table, row))).collect()
    }
}

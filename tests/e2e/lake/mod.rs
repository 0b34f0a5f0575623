//! Parquet files, object stores and Iceberg tables, judged by pyarrow, boto3, pyiceberg, DuckDB and Iceberg for Java.

mod catalogs;
mod changed_settings;
mod maintenance;
mod objects;
pub mod parquet;
mod recovery;
mod rows;
mod samples;
mod schema_changes;
mod transactions;

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use testkit::{Output, Sandbox, TestTrail, services};

use crate::broker::unique;
use crate::file_targets::set_handlers;
use crate::mining::rows::{MINE, Rows};
use crate::readers::{JAVA, PYTHON, lines};

/// What `tests/services` has printed for a server.
type Server = BTreeMap<String, String>;

/// Always with keys, so that nothing asks a metadata service.
fn s3_properties(server: &Server) -> String {
    format!(
        "endpoint={} accessKeyId={} secretKey={}",
        server["S3_ENDPOINT"], server["S3_ACCESS_KEY"], server["S3_SECRET_KEY"]
    )
}

/// A catalog with its warehouse, and one namespace in it.
pub struct Lake {
    /// The handler's.
    pub properties: String,
    namespace: String,
    python: Json,
    java: Json,
    folder: Option<String>,
    server: Option<Server>,
}

impl Lake {
    pub fn local(home: &Sandbox, folder: &str) -> Self {
        let (path, catalog) = (home.path(folder).display().to_string(), home.path(folder).join("catalog.db"));
        Self {
            properties: format!("type=iceberg warehouseLocation={folder}"),
            namespace: "app".to_owned(),
            python: json!({"type": "sql", "uri": format!("sqlite:///{}", catalog.display())}),
            java: json!({"type": "jdbc", "uri": format!("jdbc:sqlite:{}", catalog.display()), "warehouse": path}),
            folder: Some(path),
            server: None,
        }
    }

    /// Iceberg's REST catalog, on S3.
    pub fn rest(instance: &str) -> Self {
        let (server, namespace) = (services(&format!("start iceberg {instance}")), unique("n"));
        let (url, token) = (&server["ICEBERG_URL"], &server["ICEBERG_TOKEN"]);
        let properties = format!(
            "type=iceberg catalogUri={url} catalogToken={token} namespace={namespace} progressNamespace={namespace}"
        );
        let catalog = json!({"type": "rest", "uri": url, "token": token});
        Self { properties, namespace, python: catalog.clone(), java: catalog, folder: None, server: None }
            .on_s3(server)
    }

    fn on_s3(mut self, server: Server) -> Self {
        let access = [
            ("s3.endpoint", &*server["S3_ENDPOINT"]),
            ("s3.access-key-id", &server["S3_ACCESS_KEY"]),
            ("s3.secret-access-key", &server["S3_SECRET_KEY"]),
            ("s3.path-style-access", "true"),
            ("s3.region", "us-east-1"),
            ("client.region", "us-east-1"),
        ];
        for (key, value) in access {
            (self.python[key], self.java[key]) = (value.into(), value.into());
        }
        self.java["io-impl"] = "org.apache.iceberg.aws.s3.S3FileIO".into();
        Self {
            properties: format!("{} {}", self.properties, s3_properties(&server)),
            folder: None,
            server: Some(server),
            ..self
        }
    }

    fn full_names(&self, tables: &[&str]) -> Vec<String> {
        tables.iter().map(|table| format!("{}.{table}", self.namespace)).collect()
    }

    /// The columns and the sorted rows of each that exists, if the three readers agree on them.
    pub fn try_read(&self, tables: &[&str]) -> Result<BTreeMap<String, Vec<String>>, String> {
        let request = json!({"action": "read", "catalog": self.python, "tables": self.full_names(tables), "warehouse": self.folder, "s3": self.server});
        let (python, java) = (PYTHON.try_ask(&request)?, self.try_java("read", tables)?);
        let mut found = BTreeMap::new();
        for (table, name) in
            tables.iter().zip(self.full_names(tables)).filter(|(_, name)| !java[name].is_null())
        {
            let readings =
                [&java[&name], &python[&name]["pyiceberg"], &python[&name]["DuckDB"]].map(|reading| {
                    let mut lines = lines(reading);
                    lines[1..].sort();
                    lines
                });
            let [java, pyiceberg, duckdb] = readings;
            if java != pyiceberg || java != duckdb {
                return Err(format!(
                    "in {name} Java reads\n  {java:?}\npyiceberg\n  {pyiceberg:?}\nand DuckDB\n  {duckdb:?}"
                ));
            }
            found.insert((*table).to_owned(), java);
        }
        Ok(found)
    }

    /// Empty if there is no such table.
    #[track_caller]
    pub fn read(&self, table: &str) -> Vec<String> {
        self.try_read(&[table]).unwrap_or_else(|error| panic!("{error}")).remove(table).unwrap_or_default()
    }

    /// `compact`, `expire` or `roll back`
    pub fn try_java(&self, action: &str, tables: &[&str]) -> Result<Json, String> {
        JAVA.try_ask(&json!({"action": action, "catalog": self.java, "tables": self.full_names(tables)}))
    }

    #[track_caller]
    fn java(&self, action: &str, table: &str) {
        assert_eq!(self.try_java(action, &[table]).unwrap()[&self.full_names(&[table])[0]], true);
    }

    /// An expression about pyiceberg's `table` and `catalog`.
    #[track_caller]
    fn pyiceberg(&self, table: &str, code: &str) -> Json {
        PYTHON.ask(&json!({"action": "evaluate", "catalog": self.python, "table": self.full_names(&[table])[0], "code": code}))
    }
}

/// A home with a replicat named `rep`, whose handler `h` writes to a lake.
struct Site {
    home: Sandbox,
    lake: Lake,
}

impl Site {
    fn local(parameters: &str, properties: &str) -> Self {
        let home = Sandbox::default();
        Self { lake: Lake::local(&home, "lake"), home }.added(parameters, properties)
    }

    fn rest(parameters: &str, properties: &str) -> Self {
        Self { home: Sandbox::default(), lake: Lake::rest("shared") }.added(parameters, properties)
    }

    fn added(self, parameters: &str, properties: &str) -> Self {
        self.configure(parameters, properties);
        self.home.ok("replicat add rep --trail dirdat/or");
        self
    }

    fn configure(&self, parameters: &str, properties: &str) {
        let map = if parameters.contains("MAP ") { "" } else { "MAP *.*, TARGET *.*;" };
        let library = "TARGETDB LIBFILE libggjava.so SET property=dirprm/rep.props";
        self.home.write("dirprm/rep.prm", format!("REPLICAT rep\n{library}\n{parameters}\n{map}\n"));
        set_handlers(&self.home, &[("h", format!("{} {properties}", self.lake.properties))]);
    }

    fn trail(&self) -> TestTrail {
        TestTrail::open(self.home.path("dirdat/or"))
    }

    #[track_caller]
    fn mine(&self, tables: &str, rows: &Rows) {
        self.home.write("tables.sql", tables);
        self.home.write("rows.jsonl", rows.text(..));
        self.home.ok(MINE);
    }

    #[track_caller]
    fn deliver(&self, status: i32) -> Output {
        self.home.run("replicat run rep --until-end").expect(status)
    }

    /// Delivers, and reads the table `t`.
    #[track_caller]
    fn delivered(&self) -> Vec<String> {
        self.deliver(0);
        self.lake.read("t")
    }
}

/// A table with a column of each type that a trail can have, a row of extremes, and how readers show that.
fn all_types() -> (std::sync::Arc<trail::model::TableDef>, String, Vec<(&'static str, &'static str)>) {
    let columns = [
        ("ID NUMBER(9) KEY", "-999999999", "int32", "-999999999"),
        ("BIG NUMBER(18)", "999999999999999999", "int64", "999999999999999999"),
        ("PRICE NUMBER(5,2)", "-0.5", "decimal128(5, 2)", "-0.50"),
        ("MIDDLE NUMBER(15,3)", "-123456789012.345", "decimal128(15, 3)", "-123456789012.345"),
        (
            "WIDE NUMBER(38,10)",
            "-9999999999999999999999999999.9999999999",
            "decimal128(38, 10)",
            "-9999999999999999999999999999.9999999999",
        ),
        ("TENS NUMBER(3,-2)", "12300", "decimal128(5, 0)", "12300"),
        ("SMALL NUMBER(2,5)", "0.00012", "decimal128(5, 5)", "0.00012"),
        (
            "ANY NUMBER",
            "12345678901234567890123456789012345678900000.5",
            "string",
            "12345678901234567890123456789012345678900000.5",
        ),
        ("F BINARY_FLOAT", "0.5", "float", "0.5"),
        ("D BINARY_DOUBLE", "-2.25", "double", "-2.25"),
        ("NOTE VARCHAR2(99)", "Größe 日本 \"x\"", "string", "Größe 日本 \"x\""),
        ("BYTES RAW(9)", "00FF", "binary", "00ff"),
        ("DAY DATE", "9999-12-31 23:59:59", "timestamp[us]", "9999-12-31 23:59:59.000000"),
        ("AT TIMESTAMP(6)", "1969-12-30 23:59:59.5", "timestamp[us]", "1969-12-30 23:59:59.500000"),
        ("NANO TIMESTAMP(9)", "9999-12-31 23:59:59.123456789", "string", "9999-12-31 23:59:59.123456789"),
        (
            "ZONED TIMESTAMP(6) WITH TIME ZONE",
            "2024-01-01 00:30:00+01:00",
            "timestamp[us, tz=UTC]",
            "2023-12-31 23:30:00.000000Z",
        ),
        ("FLAG BOOLEAN", "true", "bool", "true"),
        ("BORN CALENDAR DATE", "0001-01-01", "date32[day]", "0001-01-01"),
    ];
    let table = testkit::table(&format!("APP.T({})", columns.map(|column| column.0).join(", ")));
    (table, columns.map(|column| column.1).join("|"), columns.map(|column| (column.2, column.3)).to_vec())
}

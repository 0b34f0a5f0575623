//! Other people's readers. They are slow to start, so each runs once for all tests, and takes a request a line.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

use serde_json::Value as Json;
use testkit::{repository, services};

use crate::kafka::python;

/// It ends with the tests, as its input does.
pub struct Reader(Mutex<Child>);

/// pyarrow, boto3, pyiceberg and DuckDB.
pub static PYTHON: LazyLock<Reader> = LazyLock::new(|| Reader::start(python("read_lake.py")));

/// Iceberg for Java.
pub static JAVA: LazyLock<Reader> = LazyLock::new(|| Reader::in_java("iceberg", "IcebergForJava"));

/// PyMongo.
pub static MONGODB: LazyLock<Reader> = LazyLock::new(|| Reader::start(python("ask_mongodb.py")));

/// HBase's client for Java.
pub static HBASE: LazyLock<Reader> = LazyLock::new(|| Reader::in_java("hbase", "ReadHBase"));

impl Reader {
    fn in_java(installed: &str, class: &str) -> Self {
        let mut java = testkit::jvm(&services(&format!("install {installed}"))["CLASSPATH"]);
        java.arg("-Xmx512m").arg(repository().join(format!("tests/support/{class}.java")));
        Self::start(java)
    }

    fn start(mut command: Command) -> Self {
        command
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        Self(Mutex::new(command.spawn().unwrap()))
    }

    pub fn try_ask(&self, request: &Json) -> Result<Json, String> {
        let (mut child, mut line) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), String::new());
        writeln!(child.stdin.as_mut().unwrap(), "{request}").unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let mut answer: Json =
            serde_json::from_str(&line).unwrap_or_else(|_| panic!("the reader has ended at {request}"));
        answer["error"].take().as_str().map_or(Ok(answer["result"].take()), |error| Err(error.to_owned()))
    }

    #[track_caller]
    pub fn ask(&self, request: &Json) -> Json {
        self.try_ask(request).unwrap_or_else(|error| panic!("{request}\n{error}"))
    }
}

/// The columns' names, then each row, with `|` between the fields.
pub fn lines(table: &Json) -> Vec<String> {
    let line = |fields: &Json| {
        fields
            .as_array()
            .unwrap()
            .iter()
            .map(|field| field.as_str().unwrap_or("NULL"))
            .collect::<Vec<_>>()
            .join("|")
    };
    [&table["columns"]].into_iter().chain(table["rows"].as_array().unwrap()).map(line).collect()
}

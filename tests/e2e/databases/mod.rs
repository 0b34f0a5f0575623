//! The database handlers. Each test runs on SQLite and on PostgreSQL, and reads with rusqlite and psql.

/// Makes two tests of a function that takes a [`Site`].
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(&super::Site::sqlite()); })*
        }
        mod postgres {
            $(#[test] fn $test() { super::$test(&super::Site::postgres("shared")); })*
        }
    };
}

mod cascades;
mod change_tables;
mod compare;
mod connecting;
mod field_cases;
mod keys;
mod mirror;
mod mirror_checks;
mod refusals;
mod schema_changes;
mod shapes;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use rusqlite::types::ValueRef;
use testkit::{Output, Sandbox, TestTrail, services};

use crate::mining::rows::{MINE, Rows};

const MIRROR: &[&str] = &["type=mirror"];

/// A home with a database of its own, and a replicat named `rep`.
pub struct Site {
    pub home: Sandbox,
    pub url: String,
    /// What `tests/services` printed. Empty for SQLite.
    pub server: BTreeMap<String, String>,
}

impl Site {
    pub fn sqlite() -> Self {
        Self { home: Sandbox::default(), url: "sqlite:target.db".to_owned(), server: BTreeMap::new() }
    }

    pub fn postgres(instance: &str) -> Self {
        static DATABASES: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}_{}", std::process::id(), DATABASES.fetch_add(1, Ordering::Relaxed));
        let server = services(&format!("start postgres {instance}"));
        let mut site = Self { home: Sandbox::default(), url: server["POSTGRES_URL"].clone(), server };
        site.sql(&format!("CREATE DATABASE {name}"));
        site.url = format!("{}{name}", site.url.trim_end_matches("postgres"));
        site
    }

    /// An empty one of the same kind.
    pub fn another(&self) -> Self {
        if self.is_postgres() { Self::postgres("shared") } else { Self::sqlite() }
    }

    pub fn is_postgres(&self) -> bool {
        !self.server.is_empty()
    }

    pub fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_postgres() { postgres } else { sqlite }
    }

    /// One that does nothing but have a mirror apply each change in its turn.
    pub fn add_trigger(&self, table: &str) {
        self.sql(&self.pick(
            format!("CREATE TRIGGER see AFTER INSERT ON {table} BEGIN SELECT 1; END"),
            format!(
                "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                 CREATE TRIGGER see AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION see()"
            ),
        ));
    }

    pub fn trail(&self) -> TestTrail {
        TestTrail::open(self.home.path("dirdat/or"))
    }

    /// Writes the group's files, and adds it the first time. `properties` are the handler's, without their prefix.
    pub fn configure(&self, parameters: &str, properties: &[&str]) {
        let map = if parameters.contains("MAP ") { "" } else { "MAP *.*, TARGET *.*;" };
        self.home.write(
            "dirprm/rep.prm",
            format!("REPLICAT rep\nTARGETDB LIBFILE libggjava.so\n{parameters}\n{map}\n"),
        );
        let lines: String = properties.iter().map(|line| format!("gg.handler.db.{line}\n")).collect();
        self.home.write(
            "dirprm/rep.properties",
            format!("gg.handlerlist=db\ngg.handler.db.url={}\n{lines}", self.url),
        );
        if self.home.list("dirchk").is_empty() {
            self.home.ok("replicat add rep --trail dirdat/or");
        }
    }

    /// Fills the trail from exported rows, of which it may have had the first.
    #[track_caller]
    pub fn mine(&self, tables: &str, rows: &Rows) {
        self.home.write("tables.sql", tables);
        self.home.write("rows.jsonl", rows.text(..));
        self.home.ok(MINE);
    }

    #[track_caller]
    pub fn deliver(&self, status: i32) -> Output {
        self.home.run("replicat run rep --until-end").expect(status)
    }

    /// Rows as lines, with `|` between their fields. In PostgreSQL the schemas `app` and `shop` are searched too.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        self.try_sql(sql).unwrap_or_else(|error| panic!("{sql}\n{error}"))
    }

    pub fn try_sql(&self, sql: &str) -> Result<Vec<String>, String> {
        if !self.is_postgres() {
            return self.query_sqlite(sql).map_err(|error| error.to_string());
        }
        let mut psql = Command::new(&self.server["PSQL"]);
        psql.args(["-XAtq0", "-P", "null=NULL", "-v", "ON_ERROR_STOP=1", "-c", sql, &self.url]);
        psql.env("PGOPTIONS", "-c search_path=public,app,shop")
            .env("PGTZ", "UTC")
            .env("PGCLIENTENCODING", "UTF8");
        let output = psql.output().map_err(|error| error.to_string())?;
        let rows =
            String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(str::to_owned).collect();
        if output.status.success() {
            Ok(rows)
        } else {
            Err(String::from_utf8_lossy(&output.stderr).into_owned())
        }
    }

    fn query_sqlite(&self, sql: &str) -> rusqlite::Result<Vec<String>> {
        let connection = rusqlite::Connection::open(self.home.path("target.db"))?;
        if !sql.starts_with("SELECT") {
            return connection.execute_batch(sql).map(|()| Vec::new());
        }
        connection.execute("ATTACH ?1 AS changes", [self.home.path("changes.db").to_string_lossy()])?;
        let mut statement = connection.prepare(sql)?;
        let width = statement.column_count();
        let field = |value: ValueRef<'_>| match value {
            ValueRef::Null => "NULL".to_owned(),
            ValueRef::Integer(integer) => integer.to_string(),
            ValueRef::Real(real) => real.to_string(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into_owned(),
            ValueRef::Blob(bytes) => {
                bytes.iter().fold("\\x".to_owned(), |text, byte| format!("{text}{byte:02x}"))
            }
        };
        let line = |row: &rusqlite::Row<'_>| {
            Ok((0..width)
                .map(|index| row.get_ref(index).map(field))
                .collect::<Result<Vec<_>, _>>()?
                .join("|"))
        };
        statement.query_map([], line)?.collect()
    }
}

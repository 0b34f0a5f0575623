//! PostgreSQL as the source. What arrives is judged by psql against the source database itself.

mod ddl;
mod debezium;
mod doctor;
mod failover;
mod guards;
mod masks;
mod pgbench;
mod sharing;
mod snapshots;
mod unreported_ddl;
mod values;

use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::Value as Json;
use testkit::{Output, Running, Sandbox, wait_until};

use crate::databases::Site;

/// Each table's name, its columns with their types, and a query for its rows.
const TABLES: &str = "SELECT format('SELECT %L || coalesce(CASE WHEN sum(length(r)) < 2000 THEN string_agg(r, '' '' ORDER BY r) \
    ELSE count(*) || '' rows, '' || md5(string_agg(r, '' '' ORDER BY r)) END, '''') FROM (SELECT ROW(t.*)::text AS r FROM %s t) x', \
    format('%I.%I(%s): ', nspname, relname, (SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) \
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)), \
    CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || c.oid::regclass) \
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p') AND NOT relispartition \
    AND nspname !~ '^(pg_|information_schema|redotrail_|other)' AND relname !~ '_(dropped|replaced)_' ORDER BY nspname, relname";

/// A source database, an extract, and a mirror of it in another database.
pub struct Pipeline {
    pub source: Site,
    /// Its home is that of both groups.
    pub target: Site,
    /// Of the extract. Slots are named after it, and all databases of a server share those.
    pub name: String,
}

/// A line for each table, with its columns and rows.
pub fn contents(site: &Site) -> Vec<String> {
    let queries = site.sql(TABLES);
    if queries.is_empty() { queries } else { site.sql(&queries.join(" UNION ALL ")) }
}

impl Pipeline {
    /// With the event trigger, after the first snapshot.
    pub fn started(tables: &str) -> Self {
        let pipeline = Self::with(tables);
        pipeline.install_trigger();
        pipeline.capture(0);
        pipeline
    }

    pub fn with(tables: &str) -> Self {
        Self::on("source", tables)
    }

    /// A test that holds a transaction open needs an instance of its own: no slot can be made meanwhile.
    pub fn on(instance: &str, tables: &str) -> Self {
        let this = Self {
            source: Site::postgres(instance),
            target: Site::postgres("shared"),
            name: crate::broker::unique("e"),
        };
        this.source.sql(tables);
        this.configure("SNAPSHOT", "TABLE *.*;");
        this.target.configure("", &["type=mirror"]);
        this
    }

    pub fn home(&self) -> &Sandbox {
        &self.target.home
    }

    pub fn file(&self) -> String {
        format!("dirprm/{}.prm", self.name)
    }

    pub fn slot(&self) -> String {
        format!("redotrail_{}", self.name)
    }

    /// A `SOURCEDB` among the settings takes the place of the usual one.
    pub fn configure(&self, settings: &str, tables: &str) {
        let Self { name, source: Site { url, .. }, .. } = self;
        self.home().write(
            &self.file(),
            format!("EXTRACT {name}\nSOURCEDB {url}\n{settings}\nEXTTRAIL dirdat/or\n{tables}\n"),
        );
    }

    #[track_caller]
    pub fn install_trigger(&self) {
        self.home().ok(&format!("extract doctor {} --apply", self.file()));
    }

    #[track_caller]
    pub fn capture(&self, status: i32) -> Output {
        self.home().run(&format!("extract paramfile {} --until-end", self.file())).expect(status)
    }

    pub fn follow(&self) -> Running {
        self.home().spawn(&format!("extract paramfile {}", self.file()))
    }

    pub fn info(&self) -> String {
        self.home().run(&format!("extract info {}", self.name)).stdout
    }

    pub fn reload(&self, table: &str) {
        self.home().ok(&format!("extract reload {} {table}", self.name));
    }

    /// Each in a transaction of its own.
    #[track_caller]
    pub fn run(&self, statements: &[&str]) {
        statements.iter().for_each(|sql| drop(self.source.sql(sql)));
    }

    /// Captures and delivers what is there.
    #[track_caller]
    pub fn assert_mirrored(&self) {
        self.capture(0);
        self.target.deliver(0);
        assert_eq!(contents(&self.target), contents(&self.source));
    }

    pub fn changes(&self) -> Vec<Json> {
        self.home().dump("dirdat/or")
    }

    /// Each change as `op table`.
    pub fn outline(&self) -> Vec<String> {
        self.changes()
            .iter()
            .map(|change| format!("{} {}", change["op"].as_str().unwrap(), change["table"].as_str().unwrap()))
            .collect()
    }

    /// Until a running extract has written such a line of the outline.
    #[track_caller]
    pub fn await_change(&self, extract: &mut Running, line: &str) {
        wait_until(line, || {
            assert!(!extract.has_ended(), "{}", extract.stderr());
            !self.home().list("dirdat").is_empty() && self.outline().iter().any(|found| found == line)
        });
    }

    /// A session that has run these statements in a transaction, and stays in it.
    pub fn begin(&self, statements: &str) -> Session {
        let mut psql = Command::new(&self.source.server["PSQL"]);
        psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", &self.source.url])
            .stdin(Stdio::piped())
            .stdout(Stdio::null());
        let (mut session, mark) = (Session(psql.spawn().unwrap()), crate::broker::unique("s"));
        writeln!(session.0.stdin.as_mut().unwrap(), "BEGIN; {statements}; SET application_name = '{mark}';")
            .unwrap();
        let query = format!("SELECT 1 FROM pg_stat_activity WHERE application_name = '{mark}'");
        wait_until("the session's statements", || !self.source.sql(&query).is_empty());
        session
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // A test may have ended the server, or dropped the slot itself.
        let _ = self.source.try_sql(
            "SELECT pg_terminate_backend(active_pid, 5000) FROM pg_replication_slots WHERE database = current_database(); \
             SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database()",
        );
    }
}

pub struct Session(Child);

impl Session {
    pub fn run(&mut self, statement: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{statement};").unwrap();
    }

    pub fn commit(mut self) {
        writeln!(self.0.stdin.take().unwrap(), "COMMIT;").unwrap();
        assert!(self.0.wait().unwrap().success());
    }
}

//! The event trigger that puts each table's new definition into the log, in the transaction that alters it.

use openssl::sha::Sha256;
use serde::Deserialize;
use trail::Result;
use trail::sql::quoted;

use crate::catalog::{self, Description};
use crate::pgoutput::Oid;
use crate::publication;
use crate::wire::Connection;

/// Of its messages. The number is the version of their content.
pub const PREFIX: &str = "redotrail-ddl-1";
const EVENTS: [&str; 3] = ["ddl_command_end", "sql_drop", "table_rewrite"];

#[derive(Debug, Deserialize)]
pub struct Report {
    /// With its epoch.
    pub xid: u64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    /// Tables and partitions.
    Dropped(Vec<Oid>),
    Altered(Box<Altered>),
}

#[derive(Debug, Deserialize)]
pub struct Altered {
    pub table: Description,
    /// Whether the statement has made it, with no rows.
    pub is_new: bool,
    pub is_rewritten: bool,
    /// Whether the statement may have said how a rewrite computes its values, as `USING` does.
    pub may_compute: bool,
    /// Whether it may have taken a new column's default away again.
    pub may_hide_default: bool,
    /// Of those that were attached just now.
    pub filled_partitions: Vec<Oid>,
    /// In which the table was described, as `xmin:xmax:open,open`.
    snapshot: String,
}

impl Altered {
    /// Whether the description has what that transaction has done. It need not, if the statement has not locked the
    /// table or its own transaction has an old snapshot.
    pub fn has_seen(&self, xid: u64) -> bool {
        let mut numbers =
            self.snapshot.split([':', ',']).skip(1).filter_map(|number| number.parse::<u64>().ok());
        numbers.next().is_some_and(|first_unseen| xid < first_unseen) && numbers.all(|open| open != xid)
    }
}

#[derive(Clone, Default)]
pub struct SigningKey(Vec<u8>);

impl SigningKey {
    /// `None` unless the trigger has sent this message in that transaction.
    pub fn open(&self, content: &[u8], xid: u32) -> Option<Report> {
        let (signature, body) = content.split_first_chunk::<32>()?;
        let hash = |parts: &[&[u8]]| {
            let mut hash = Sha256::new();
            [&[&self.0[..]], parts].concat().into_iter().for_each(|part| hash.update(part));
            hash.finish()
        };
        let is_signed =
            !self.0.is_empty() && hash(&[&hash(&[xid.to_string().as_bytes(), body])]) == *signature;
        is_signed.then(|| serde_json::from_slice(body).ok())?
    }
}

/// What a database has of it.
pub struct Trigger {
    /// Whether it fires, and is this release's.
    pub is_current: bool,
    pub has_key: bool,
    /// Empty if this login may not read it.
    pub key: SigningKey,
}

fn bodies(version: u32) -> [String; 2] {
    let report = include_str!("trigger.sql")
        .replace("{is_users_schema}", catalog::IS_USERS_SCHEMA)
        .replace("{mark}", publication::MARK)
        .replace("{prefix}", PREFIX);
    [format!("BEGIN RETURN QUERY\n{};\nEND\n", catalog::describing_sql(version, "tables")), report]
}

impl Trigger {
    pub fn find(connection: &mut Connection) -> Result<Self> {
        let own = "JOIN pg_namespace n ON nspname = 'redotrail_capture' AND n.oid =";
        let found =
            connection.rows(&format!("SELECT prosrc FROM pg_proc {own} pronamespace ORDER BY proname"))?;
        let found = found.iter().map(|row| row.get(0)).collect::<Result<Vec<String>>>()?;
        let query = format!(
            "SELECT count(*) FROM pg_event_trigger JOIN pg_proc p ON p.oid = evtfoid {own} pronamespace WHERE evtenabled = 'A'"
        );
        let fires = connection.one(&query)?.get::<usize>(0)? == EVENTS.len();
        let query = format!(
            "SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') FROM pg_class c {own} relnamespace \
             WHERE relname = 'signing_key'"
        );
        let may_read = connection.rows(&query)?.pop().map(|row| row.is_true(0));
        let mut key = SigningKey::default();
        if may_read == Some(true) {
            let digits =
                connection.rows("SELECT encode(key, 'hex') FROM redotrail_capture.signing_key")?.pop();
            key.0 = digits
                .map(|row| row.get::<String>(0))
                .transpose()?
                .and_then(|digits| hex::decode(digits).ok())
                .unwrap_or_default();
        }
        Ok(Self {
            is_current: fires && found == bodies(connection.version),
            has_key: may_read.is_some(),
            key,
        })
    }

    /// Whether all DDL reaches this login.
    pub fn reports(&self) -> bool {
        self.is_current && !self.key.0.is_empty()
    }
}

/// One transaction that makes or renews it.
pub fn installation(version: u32) -> String {
    let [describe, report] = bodies(version);
    let settings: String = pg::text::SETTINGS
        .iter()
        .filter(|(name, _)| *name != "search_path")
        .map(|(name, value)| format!(" SET {name} = '{value}'"))
        .collect();
    let settings = format!(
        "SET search_path = pg_catalog, pg_temp SET jit = off SET standard_conforming_strings = on{settings}"
    );
    let triggers: String = EVENTS
        .map(|event| {
            format!(
                "DROP EVENT TRIGGER IF EXISTS redotrail_{event};\n\
                 CREATE EVENT TRIGGER redotrail_{event} ON {event} EXECUTE FUNCTION redotrail_capture.report();\n\
                 ALTER EVENT TRIGGER redotrail_{event} ENABLE ALWAYS;\n"
            )
        })
        .concat();
    // Whoever owned the schema could put code of their own into the trigger.
    format!(
        "BEGIN;\nCREATE SCHEMA IF NOT EXISTS redotrail_capture;\n\
         DO $$ BEGIN IF NOT (SELECT pg_has_role(nspowner, current_user, 'MEMBER') FROM pg_namespace WHERE nspname = 'redotrail_capture') \
         THEN RAISE 'the schema redotrail_capture belongs to another role'; END IF; END $$;\n\
         CREATE TABLE IF NOT EXISTS redotrail_capture.signing_key AS SELECT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) AS key;\n\
         CREATE OR REPLACE FUNCTION redotrail_capture.describe(tables oid[]) RETURNS SETOF jsonb LANGUAGE plpgsql AS $redotrail${describe}$redotrail$;\n\
         CREATE OR REPLACE FUNCTION redotrail_capture.report() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER\n\
         {settings} AS $redotrail${report}$redotrail$;\n{triggers}COMMIT"
    )
}

pub fn grant(user: &str) -> String {
    format!(
        "GRANT USAGE ON SCHEMA redotrail_capture TO {0}; GRANT SELECT ON redotrail_capture.signing_key TO {0}",
        quoted(user)
    )
}

//! PostgreSQL: statements are pipelined, and runs of inserts go by `COPY`.

mod dialect;
mod server;

use std::error::Error as _;
use std::fmt::Write;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use dialect::{OWN_SCHEMA, PostgresDialect};
use foldhash::HashMap;
use futures_util::future::maybe_done;
use futures_util::{FutureExt, SinkExt, TryStreamExt};
pub use server::Server;
use tokio::runtime::Runtime;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{Format, FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Statement};
use trail::sql::quoted;
use trail::{Error, Kind, Result};

use super::batch::{Batch, Datum, Step};
use super::connection::{Cause, Connection, Failure, Fields, Violations};
use super::dialect::Dialect;
use super::relation::Relation;
use crate::Host;

/// Fewer inserts than this do not repay the round trips of a `COPY`.
const COPY_FROM_ROWS: usize = 32;
const KEPT_STATEMENTS: usize = 500;
/// The states of foreign keys, unique keys and exclusion constraints, which may wait for the commit.
const DEFERRABLE: [&str; 3] = ["23503", "23505", "23P01"];
/// How long a call may still take once the group is told to stop.
const STOP_GRACE_SECONDS: u32 = 5;
/// The type that decides what a column keeps is a domain's base type, and for `money` a decimal. That takes a
/// fraction only where the locale is known to read a point.
const COLUMNS: &str = "SELECT attname, format_type(atttypid, atttypmod), \
    (SELECT count(*) FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY(indkey)), \
    (WITH RECURSIVE base(type, modifier, depth) AS (SELECT atttypid, atttypmod, 0 UNION ALL \
        SELECT typbasetype, typtypmod, depth + 1 FROM base JOIN pg_type ON oid = type AND typtype = 'd') \
      SELECT CASE WHEN type <> 'money'::regtype THEN format_type(type, modifier) \
        WHEN current_setting('lc_monetary') ~ '^(C|POSIX|en_US|en_GB)\\M' THEN 'numeric(19,2)' ELSE 'numeric(19,0)' END \
      FROM base ORDER BY depth DESC LIMIT 1) \
    FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub struct Postgres {
    client: Client,
    statements: HashMap<String, Statement>,
    waiter: Waiter,
}

/// Blocks on the driver's futures, reports a long wait, and gives up after a stop request.
struct Waiter {
    runtime: Runtime,
    host: Host,
    server: String,
}

impl Waiter {
    fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.runtime.block_on(async {
            let (mut work, mut seconds) = (pin!(work), 0);
            loop {
                if let Ok(done) = tokio::time::timeout(Duration::from_secs(1), &mut work).await {
                    if seconds > 0 {
                        self.host.working();
                    }
                    return Ok(done);
                }
                seconds += 1;
                self.host.waiting(format!("waiting for {}, which is slow or holds a lock", self.server));
                if seconds >= STOP_GRACE_SECONDS && self.host.should_stop() {
                    return Err(Error::unreachable(format!("{} has not answered", self.server)));
                }
            }
        })
    }

    fn call<T>(&self, work: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        self.wait(work)?.map_err(|cause| self.explain(&cause))
    }

    fn explain(&self, cause: &tokio_postgres::Error) -> Error {
        let server = &self.server;
        let Some(refusal) = cause.as_db_error() else {
            let detail = cause.source().map(|detail| format!(": {detail}")).unwrap_or_default();
            let error = Error::unreachable(format!("{server}: {cause}{detail}"));
            let is_network = cause.is_closed()
                || cause.source().is_some_and(|detail| {
                    detail.is::<std::io::Error>()
                        || detail
                            .downcast_ref::<openssl::ssl::Error>()
                            .is_some_and(|tls| tls.ssl_error().is_none())
                });
            return match is_network {
                true => error.hint("Check that the server runs, and its address."),
                false => {
                    error.into_kind(Kind::Service).hint("Check the url, the password and the certificates.")
                }
            };
        };
        let code = refusal.code().code();
        let column = refusal.column().map(|column| format!(" in column {column}")).unwrap_or_default();
        let word = |cause: &dyn std::fmt::Display| format!("{server}: {cause}{column} (SQLSTATE {code})");
        // The server quotes a value that it cannot read, and a trigger may raise any text.
        let may_quote = ["22", "P0"].contains(&&code[..2]);
        let error = if may_quote {
            Error::quoting(refusal.message(), word)
        } else if let Some(detail) = refusal.detail().filter(|_| DEFERRABLE.contains(&code)) {
            // At a commit, only the detail tells which row it is.
            Error::quoting(detail, |detail| format!("{}: {detail}", word(&refusal.message())))
        } else {
            Error::service(word(&refusal.message()))
        };
        match (&code[..2], code) {
            ("08" | "40" | "57", _) | (_, "53300" | "55P03" | "25006") => error.into_kind(Kind::Unreachable),
            ("22" | "23" | "54" | "P0", _) => error.into_kind(Kind::Data),
            ("28" | "3D", _) => error.hint("Check the user, the password and the database in the url."),
            _ => error.hint(refusal.hint().unwrap_or("Mend that in the target, then try again.")),
        }
    }
}

impl Postgres {
    /// Keeps two groups from making the same thing at once. The lock lasts until the transaction ends.
    fn lock(&mut self, name: &str) -> Result<()> {
        self.run("SELECT 1 FROM pg_advisory_xact_lock(hashtext('redotrail'), hashtext($1))", &[name])
    }

    fn prepared(&mut self, sql: &str) -> Result<Statement> {
        if let Some(known) = self.statements.get(sql) {
            return Ok(known.clone());
        }
        if self.statements.len() >= KEPT_STATEMENTS {
            self.statements.clear();
        }
        let statement = self.waiter.call(self.client.prepare(sql))?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    /// Sends all steps before it reads the first answer. `first` is the index of the first.
    fn pipeline(&mut self, batch: &Batch, first: usize, steps: &[Step]) -> Result<(), Failure> {
        let failed = |index, error| Failure { step: first + index, cause: Cause::Other(error) };
        let statements = (steps.iter().enumerate())
            .map(|(index, step)| self.prepared(&step.statement.sql).map_err(|error| failed(index, error)))
            .collect::<Result<Vec<_>, _>>()?;
        let answers = async {
            let mut calls = Vec::with_capacity(steps.len());
            for (step, statement) in steps.iter().zip(&statements) {
                let mut call =
                    Box::pin(maybe_done(self.client.execute_raw(statement, batch.values_of(step))));
                // The first poll queues the request, so this fixes their order.
                call.as_mut().now_or_never();
                calls.push(call);
            }
            for (index, mut call) in calls.into_iter().enumerate() {
                call.as_mut().await;
                let cause = match call.as_mut().take_output().expect("it was awaited") {
                    Ok(count) if count == 1 || !steps[index].statement.changes_one_row => continue,
                    Ok(count) => Cause::Count(count),
                    Err(cause) if cause.code() == Some(&SqlState::UNIQUE_VIOLATION) => {
                        Cause::Duplicate(self.waiter.explain(&cause))
                    }
                    Err(cause) => Cause::Other(self.waiter.explain(&cause)),
                };
                return Err(Failure { step: first + index, cause });
            }
            Ok(())
        };
        self.waiter.wait(answers).map_err(|error| failed(0, error))?
    }

    /// `false` if the server refused it, and nothing was inserted.
    fn copy(&mut self, batch: &Batch, steps: &[Step], into: &str) -> Result<bool> {
        let mut text = BytesMut::new();
        for step in steps {
            batch.values_of(step).for_each(|datum| write_copy_field(datum, &mut text));
            text.truncate(text.len() - 1);
            text.put_u8(b'\n');
        }
        self.script("SAVEPOINT redotrail_copy")?;
        let copied = self.prepared(&format!("COPY {into} FROM STDIN")).and_then(|statement| {
            self.waiter.call(async {
                let mut sink = pin!(self.client.copy_in::<_, Bytes>(&statement).await?);
                sink.send(text.freeze()).await?;
                sink.finish().await
            })
        });
        match copied {
            Ok(_) => self.script("RELEASE redotrail_copy").map(|()| true),
            Err(error) if error.kind() == Kind::Unreachable => Err(error),
            Err(_) => self.script("ROLLBACK TO redotrail_copy; RELEASE redotrail_copy").map(|()| false),
        }
    }
}

impl Connection for Postgres {
    fn dialect(&self) -> &'static dyn Dialect {
        &PostgresDialect
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.waiter.call(self.client.batch_execute(sql))
    }

    fn each_row(
        &mut self,
        sql: &str,
        values: &[&str],
        take: &mut dyn FnMut(Fields) -> Result<()>,
    ) -> Result<()> {
        let statement = self.prepared(sql)?;
        let values = values.iter().map(|text| Datum::Text(text.as_bytes()));
        self.waiter.call(async {
            let mut rows = pin!(self.client.query_raw(&statement, values).await?);
            while let Some(row) = rows.try_next().await? {
                let field = |index| Ok(row.try_get::<usize, Option<Field>>(index)?.map(|field| field.0));
                if let Err(error) =
                    take((0..row.len()).map(field).collect::<Result<_, tokio_postgres::Error>>()?)
                {
                    return Ok(Err(error));
                }
            }
            Ok(Ok(()))
        })?
    }

    fn apply(&mut self, batch: &Batch) -> Result<(), Failure> {
        let (mut done, mut start) = (0, 0);
        for run in batch.steps.chunk_by(|one, next| Arc::ptr_eq(&one.statement, &next.statement)) {
            if let Some(into) = run[0].statement.copy_into.as_ref().filter(|_| run.len() >= COPY_FROM_ROWS) {
                self.pipeline(batch, done, &batch.steps[done..start])?;
                let copied = self.copy(batch, run, into);
                // Rows that `COPY` refuses go one by one, which finds the one at fault.
                let is_done = copied.map_err(|error| Failure { step: start, cause: Cause::Other(error) })?;
                done = if is_done { start + run.len() } else { start };
            }
            start += run.len();
        }
        self.pipeline(batch, done, &batch.steps[done..])
    }

    fn forget_statements(&mut self) {
        self.statements.clear();
    }

    fn begin(&mut self) -> Result<()> {
        self.script("BEGIN")
    }

    fn begin_snapshot(&mut self) -> Result<()> {
        self.script("BEGIN ISOLATION LEVEL REPEATABLE READ")
    }

    fn columns(&mut self, relation: &Relation) -> Result<Vec<Vec<String>>> {
        self.rows(COLUMNS, &[&relation.sql()])
    }

    fn violations(&mut self) -> Result<Violations> {
        let first = match self.script("SAVEPOINT examination; SET CONSTRAINTS ALL IMMEDIATE") {
            Ok(()) => None,
            Err(error) if error.kind() == trail::Kind::Data => Some(error.message_with_values().to_owned()),
            Err(error) => return Err(error),
        };
        self.script("ROLLBACK TO examination; RELEASE examination").map(|()| Violations::First(first))
    }

    fn current_schema(&mut self) -> Result<Option<String>> {
        Ok(self.first("SELECT coalesce(current_schema(), 'public')", &[])?.map(|row| row.concat()))
    }

    fn create_schema(&mut self, schema: &str) -> Result<()> {
        // Even `IF NOT EXISTS` would need the right to make one.
        if self.first("SELECT 1 FROM pg_namespace WHERE nspname = $1", &[schema])?.is_none() {
            self.lock(schema)?;
            self.script(&format!("CREATE SCHEMA IF NOT EXISTS {}", quoted(schema)))?;
        }
        Ok(())
    }

    fn lock_own_tables(&mut self) -> Result<()> {
        self.lock(OWN_SCHEMA)?;
        self.create_schema(OWN_SCHEMA)
    }
}

/// Appends the field and a tab.
fn write_copy_field(datum: Datum<&[u8]>, out: &mut BytesMut) {
    match datum {
        Datum::Null => out.put_slice(b"\\N"),
        Datum::Text(mut text) => {
            while let Some(at) = text.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
                out.put_slice(&text[..at]);
                out.put_slice(match text[at] {
                    b'\t' => b"\\t",
                    b'\n' => b"\\n",
                    b'\r' => b"\\r",
                    _ => b"\\\\",
                });
                text = &text[at + 1..];
            }
            out.put_slice(text);
        }
        Datum::Bytes(_) => {
            out.put_u8(b'\\');
            write_text(datum, out);
        }
        Datum::Integer(_) | Datum::Real(_) => write_text(datum, out),
    }
    out.put_u8(b'\t');
}

fn write_text(datum: Datum<&[u8]>, out: &mut BytesMut) {
    match datum {
        Datum::Null => {}
        Datum::Integer(integer) => out.put_slice(itoa::Buffer::new().format(integer).as_bytes()),
        Datum::Real(real) => write!(out, "{real:e}").expect("writing into memory"),
        Datum::Text(text) => out.put_slice(text),
        Datum::Bytes(bytes) => {
            out.put_slice(b"\\x");
            let start = out.len();
            out.resize(start + 2 * bytes.len(), 0);
            hex::encode_to_slice(bytes, &mut out[start..]).expect("the room is exact");
        }
    }
}

/// Values go as text, which the server reads as whatever type the column has.
impl ToSql for Datum<&[u8]> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, BoxError> {
        write_text(*self, out);
        Ok(if matches!(self, Datum::Null) { IsNull::Yes } else { IsNull::No })
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

struct Field(Vec<u8>);

impl FromSql<'_> for Field {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, BoxError> {
        Ok(Self(match *kind {
            Type::INT4 => i32::from_sql(kind, raw)?.to_string().into_bytes(),
            Type::INT8 => i64::from_sql(kind, raw)?.to_string().into_bytes(),
            _ => raw.to_vec(),
        }))
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT4 | Type::INT8 | Type::TEXT | Type::NAME)
    }
}

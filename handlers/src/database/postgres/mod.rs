//! PostgreSQL: inserts go by `COPY`, other changes in arrays, and the rest is pipelined.

mod catalog;
mod dialect;
mod server;
mod types;
mod values;
mod waiter;

use std::pin::pin;
use std::sync::Arc;

use bytes::{BufMut, Bytes, BytesMut};
use dialect::{OWN_SCHEMA, PostgresDialect};
use foldhash::HashMap;
use futures_util::future::maybe_done;
use futures_util::{FutureExt, SinkExt, TryStreamExt};
pub use server::parse_url;
use tokio_postgres::{Client, SimpleQueryMessage, Statement};
use trail::model::NativeType;
use trail::sql::quoted;
use trail::{Kind, Result};
use values::{Field, TextArray, write_copy_field};
use waiter::Waiter;

use super::batch::{Batch, Datum, Step};
use super::connection::{Cause, Connection, Failure, Fields, Violations, whole_number};
use super::dialect::Dialect;
use super::relation::{Features, Link, Relation, TargetColumn};

/// Fewer rows than this do not repay the round trips of a `COPY` or of arrays.
const SET_FROM_ROWS: usize = 32;
const KEPT_STATEMENTS: usize = 500;
/// Each transaction has its own, since a pooler may give it any session. A commit must be on disk before the group's
/// checkpoint may follow it.
const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; SET LOCAL IntervalStyle = 'postgres'; \
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'; SET LOCAL standard_conforming_strings = on; \
    SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";
/// The planner would read a whole table for each array, as long as that is a few hundred times the array's size.
const BY_INDEX: &str = "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; \
    SET LOCAL enable_seqscan = off; SET LOCAL jit = off";
const AS_PLANNED: &str = "SET LOCAL enable_hashjoin TO DEFAULT; SET LOCAL enable_mergejoin TO DEFAULT; \
    SET LOCAL enable_seqscan TO DEFAULT";

pub struct Postgres {
    client: Client,
    statements: HashMap<String, Statement>,
    waiter: Waiter,
    /// What this client last wrote into its session.
    token: Option<u64>,
    server: pg::Server,
}

impl Postgres {
    /// Keeps two groups from making the same thing at once. The lock lasts until the transaction ends.
    fn lock(&mut self, name: &str) -> Result<()> {
        self.run("SELECT 1 FROM pg_advisory_xact_lock(hashtext('redotrail'), hashtext($1))", &[name])
    }

    /// Behind a pooler the session may be another than last time, or have had another client. Its prepared statements
    /// then have our names and other texts.
    fn begin_as(&mut self, isolation: &str) -> Result<()> {
        let token = self.token.map_or_else(super::session::random, |token| Ok(token.wrapping_add(1)))?;
        let sql = format!(
            "BEGIN ISOLATION LEVEL {isolation}; {SETTINGS}; SELECT current_setting('redotrail.token', true); \
             SET redotrail.token = '{token}'"
        );
        let answers = self.waiter.call(self.client.simple_query(&sql))?;
        let mut rows = answers.iter().filter_map(|answer| match answer {
            SimpleQueryMessage::Row(row) => Some(row.get(0)),
            _ => None,
        });
        let found = rows.next_back().flatten().and_then(|text| text.parse().ok());
        if found.is_none() || found != self.token {
            self.statements.clear();
            self.script("DEALLOCATE ALL")?;
        }
        self.token = Some(token);
        Ok(())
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
                    Ok(count) if steps[index].expected_rows.is_none_or(|expected| expected == count) => {
                        continue;
                    }
                    Ok(count) => Cause::Count(count),
                    Err(cause) => self.waiter.cause(&cause),
                };
                return Err(Failure { step: first + index, cause });
            }
            Ok(())
        };
        self.waiter.wait(answers).map_err(|error| failed(0, error))?
    }

    fn in_arrays(&mut self, batch: &Batch, steps: &[Step], sql: &str) -> Result<(), Cause> {
        let mut arrays: Vec<_> =
            batch.values_of(&steps[0]).map(|_| TextArray::of_length(steps.len())).collect();
        for step in steps {
            batch.values_of(step).zip(&mut arrays).for_each(|(datum, array)| array.push(datum));
        }
        let (statement, client) = (self.prepared(sql).map_err(Cause::Other)?, &self.client);
        let calls = futures_util::future::join3(
            client.batch_execute(BY_INDEX),
            client.execute_raw(&statement, &arrays),
            client.batch_execute(AS_PLANNED),
        );
        let (before, count, after) = self.waiter.wait(calls).map_err(Cause::Other)?;
        let count = before
            .and(count)
            .and_then(|count| after.map(|()| count))
            .map_err(|cause| self.waiter.cause(&cause))?;
        let expected: Option<u64> = steps.iter().map(|step| step.expected_rows).sum();
        if expected.is_none_or(|expected| expected == count) { Ok(()) } else { Err(Cause::Count(count)) }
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
            let statement = &run[0].statement;
            let for_arrays = statement.for_arrays.as_ref().filter(|_| batch.has_distinct_rows);
            if run.len() >= SET_FROM_ROWS && (statement.copy_into.is_some() || for_arrays.is_some()) {
                self.pipeline(batch, done, &batch.steps[done..start])?;
                let copied =
                    statement.copy_into.as_ref().map_or(Ok(false), |into| self.copy(batch, run, into));
                // Rows that `COPY` refuses go another way, which may take them or find the one at fault.
                let is_done = match (copied.map_err(Cause::Other), for_arrays) {
                    (Ok(false), Some(sql)) => self.in_arrays(batch, run, sql).map(|()| true),
                    (other, _) => other,
                };
                done = if is_done.map_err(|cause| Failure { step: start, cause })? {
                    start + run.len()
                } else {
                    start
                };
            }
            start += run.len();
        }
        self.pipeline(batch, done, &batch.steps[done..])
    }

    /// As one statement, at whose end foreign keys are checked. Each part runs when its count is asked for.
    fn apply_together(&mut self, statements: &[String], _: bool) -> Result<Vec<u64>, Cause> {
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        let part = |(at, sql)| {
            (
                format!("redotrail_{at} AS ({sql} RETURNING 1)"),
                format!("(SELECT count(*) FROM redotrail_{at})"),
            )
        };
        let (parts, counts): (Vec<_>, Vec<_>) = statements.iter().enumerate().map(part).unzip();
        let sql = format!(
            "{BY_INDEX}; WITH {} SELECT unnest(ARRAY[{}]); {AS_PLANNED}",
            parts.join(", "),
            counts.join(", ")
        );
        let answers = self.waiter.wait(self.client.simple_query(&sql)).map_err(Cause::Other)?;
        let count = |answer: &SimpleQueryMessage| match answer {
            SimpleQueryMessage::Row(row) => {
                Some(whole_number(row.get(0)?).map(i64::unsigned_abs).map_err(Cause::Other))
            }
            _ => None,
        };
        answers.map_err(|cause| self.waiter.cause(&cause))?.iter().filter_map(count).collect()
    }

    fn defer_references(&mut self) -> Result<()> {
        self.script("SET CONSTRAINTS ALL DEFERRED")
    }

    fn run_deferred_checks(&mut self) -> Result<()> {
        let checks =
            "SAVEPOINT checks; SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED; RELEASE checks";
        match self.script(checks) {
            // The commit runs them again.
            Err(error) if error.kind() == trail::Kind::Data => {
                self.script("ROLLBACK TO checks; RELEASE checks")
            }
            other => other,
        }
    }

    fn may_commit(&mut self) -> Result<bool> {
        Ok(matches!(self.violations()?, Violations::First(None)))
    }

    fn forget_statements(&mut self) {
        self.statements.clear();
    }

    fn begin(&mut self) -> Result<()> {
        self.begin_as("READ COMMITTED")
    }

    fn begin_snapshot(&mut self) -> Result<()> {
        self.begin_as("REPEATABLE READ")
    }

    fn columns(&mut self, relation: &Relation) -> Result<Vec<Vec<String>>> {
        catalog::columns(self, relation)
    }

    fn native_type(&mut self, native: &NativeType) -> Result<Option<String>> {
        self.declare_native(native).map(Some)
    }

    fn features(&mut self, relation: &Relation) -> Result<Features> {
        catalog::features(self, relation)
    }

    fn links(&mut self) -> Result<Vec<Link>> {
        catalog::links(self)
    }

    fn drop_links(&mut self, relation: &Relation) -> Result<()> {
        catalog::drop_links(self, relation)
    }

    fn views_bound_to(&mut self, relation: &Relation) -> Result<Vec<String>> {
        catalog::views(self, relation)
    }

    fn redefine(&mut self, relation: &Relation, columns: &[TargetColumn], key: &[&str]) -> Result<bool> {
        catalog::set_key(self, relation, columns, key).map(|()| true)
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

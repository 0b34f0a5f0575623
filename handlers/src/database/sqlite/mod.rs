//! The embedded database.

mod dialect;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, ffi};
use trail::disk::{self, folder_of};
use trail::{Error, IoContext, Kind, Result};

use super::batch::{Batch, Datum, Step};
use super::connection::{Cause, Connection, Failure, Fields, Violations};
use super::dialect::Dialect;
use super::relation::Relation;

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const KEPT_STATEMENTS: usize = 500;

pub struct Sqlite {
    connection: rusqlite::Connection,
    file: PathBuf,
    dialect: &'static dyn Dialect,
}

impl Sqlite {
    pub fn open(file: &Path) -> Result<Self> {
        // With a write-ahead log, readers and the replicat do not block each other.
        Self::open_as(file, &dialect::SqliteDialect, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    }

    pub fn open_scratch(file: &Path) -> Result<Self> {
        Self::open_as(file, &dialect::ScratchDialect, "PRAGMA synchronous = OFF")
    }

    fn open_as(file: &Path, dialect: &'static dyn Dialect, pragmas: &str) -> Result<Self> {
        disk::os().create_dir(folder_of(file)).doing("create", folder_of(file))?;
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        let connection =
            rusqlite::Connection::open_with_flags(file, flags).map_err(|cause| explain(file, &cause))?;
        connection.busy_timeout(LOCK_TIMEOUT).map_err(|cause| explain(file, &cause))?;
        connection.set_prepared_statement_cache_capacity(KEPT_STATEMENTS);
        let mut this = Self { connection, file: file.to_owned(), dialect };
        this.script(&format!("{pragmas}; PRAGMA cache_size = -32000"))?;
        Ok(this)
    }

    fn step(&self, batch: &Batch, step: &Step) -> rusqlite::Result<usize> {
        let mut statement = self.connection.prepare_cached(&step.statement.sql)?;
        for (number, datum) in (1..).zip(batch.values_of(step)) {
            let value = match datum {
                Datum::Null => ValueRef::Null,
                Datum::Integer(integer) => ValueRef::Integer(integer),
                // SQLite would store NULL.
                Datum::Real(real) if real.is_nan() => ValueRef::Text(b"NaN"),
                Datum::Real(real) => ValueRef::Real(real),
                Datum::Text(text) => ValueRef::Text(text),
                Datum::Bytes(bytes) => ValueRef::Blob(bytes),
            };
            statement.raw_bind_parameter::<usize, _>(number, value)?;
        }
        statement.raw_execute()
    }
}

impl Connection for Sqlite {
    fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|cause| explain(&self.file, &cause))
    }

    fn each_row(
        &mut self,
        sql: &str,
        values: &[&str],
        take: &mut dyn FnMut(Fields) -> Result<()>,
    ) -> Result<()> {
        let explain = |cause| explain(&self.file, &cause);
        let mut statement = self.connection.prepare_cached(sql).map_err(explain)?;
        let width = statement.column_count();
        let mut rows = statement.query(rusqlite::params_from_iter(values)).map_err(explain)?;
        while let Some(row) = rows.next().map_err(explain)? {
            let field = |index| {
                row.get_ref::<usize>(index).map(|value| match value {
                    ValueRef::Null => None,
                    ValueRef::Integer(integer) => Some(integer.to_string().into_bytes()),
                    ValueRef::Real(real) => Some(real.to_string().into_bytes()),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(bytes.to_vec()),
                })
            };
            take((0..width).map(field).collect::<Result<_, _>>().map_err(explain)?)?;
        }
        Ok(())
    }

    fn apply(&mut self, batch: &Batch) -> Result<(), Failure> {
        for (index, step) in batch.steps.iter().enumerate() {
            let cause = match self.step(batch, step) {
                Ok(count) if count == 1 || !step.statement.changes_one_row => continue,
                Ok(count) => Cause::Count(count as u64),
                Err(cause) => match cause.sqlite_error().map(|error| error.extended_code.get()) {
                    Some(ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_UNIQUE) => {
                        Cause::Duplicate(explain(&self.file, &cause))
                    }
                    _ => Cause::Other(explain(&self.file, &cause)),
                },
            };
            return Err(Failure { step: index, cause });
        }
        Ok(())
    }

    fn forget_statements(&mut self) {
        self.connection.flush_prepared_statement_cache();
    }

    fn begin(&mut self) -> Result<()> {
        self.script("BEGIN IMMEDIATE")
    }

    fn begin_snapshot(&mut self) -> Result<()> {
        self.script("BEGIN")
    }

    fn columns(&mut self, relation: &Relation) -> Result<Vec<Vec<String>>> {
        self.rows("SELECT name, type, pk, type FROM pragma_table_info($1)", &[&relation.name])
    }

    fn violations(&mut self) -> Result<Violations> {
        Ok(Violations::All(
            self.rows("PRAGMA foreign_key_check", &[])?.into_iter().map(|row| row.join("\0")).collect(),
        ))
    }
}

fn explain(file: &Path, cause: &rusqlite::Error) -> Error {
    let error = Error::service(format!("SQLite file {}: {cause}", file.display()));
    match cause.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
            error.into_kind(Kind::Data)
        }
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            error.into_kind(Kind::Unreachable).hint("Another program is writing to it. End its transaction.")
        }
        Some(ErrorCode::Unknown) | None => error.hint("Mend the table in the target, then try again."),
        Some(_) => {
            error.into_kind(Kind::Io).hint("Check the file, its permissions and its disk, then try again.")
        }
    }
}

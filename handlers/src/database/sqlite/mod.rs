//! The embedded database.

mod dialect;
mod rebuild;

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, ffi};
use trail::disk::{self, folder_of};
use trail::{Error, IoContext, Kind, Result};

use super::batch::{Batch, Datum, Step};
use super::connection::{Cause, Connection, Failure, Fields, Violations};
use super::dialect::Dialect;
use super::relation::{Features, Index, Link, Relation, TargetColumn};

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const KEPT_STATEMENTS: usize = 500;
/// A key of one INTEGER column is the table itself, and has no index.
const INDEXES: &str = "SELECT i.name, i.\"unique\", NOT i.partial, c.name \
    FROM pragma_index_list($1) i, pragma_index_info(i.name) c UNION ALL \
    SELECT '', 1, 1, name FROM pragma_table_info($1) \
    WHERE pk > 0 AND NOT EXISTS (SELECT 1 FROM pragma_index_list($1) WHERE origin = 'pk')";
const REFERENCE_FAILED: &str = "FOREIGN KEY constraint failed";
/// A key that names no columns refers to the primary key.
const LINKS: &str = "SELECT '', t.name, '', k.\"table\", substr(k.on_update, 1, 1), substr(k.on_delete, 1, 1), k.id, k.\"from\", \
    (SELECT name FROM pragma_table_info(k.\"table\") WHERE coalesce(name = k.\"to\" COLLATE NOCASE, pk = k.seq + 1)) \
    FROM (SELECT name FROM sqlite_master WHERE type = 'table' AND sql LIKE '%REFERENCES%') t, \
    pragma_foreign_key_list(t.name) k ORDER BY t.name, k.id";

pub struct Sqlite {
    connection: rusqlite::Connection,
    file: PathBuf,
    /// Between the calls of [`Connection::apply_together`] that belong together: how many foreign keys were violated before.
    earlier_violations: Option<usize>,
}

impl Sqlite {
    pub fn open(file: &Path) -> Result<Self> {
        disk::os().create_dir(folder_of(file)).doing("create", folder_of(file))?;
        let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_URI;
        let connection =
            rusqlite::Connection::open_with_flags(file, flags).map_err(|cause| explain(file, &cause))?;
        connection.busy_timeout(LOCK_TIMEOUT).map_err(|cause| explain(file, &cause))?;
        connection.set_prepared_statement_cache_capacity(KEPT_STATEMENTS);
        let mut this = Self { connection, file: file.to_owned(), earlier_violations: None };
        // With a write-ahead log, readers and the replicat do not block each other.
        this.script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000")?;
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
        if statement.column_count() == 0 {
            return statement.raw_execute();
        }
        statement.raw_query().mapped(|_| Ok(())).try_fold(0, |count, row| row.map(|()| count + 1))
    }

    fn cause(&self, cause: &rusqlite::Error) -> Cause {
        let error = explain(&self.file, cause);
        match cause.sqlite_error().map(|error| error.extended_code.get()) {
            Some(ffi::SQLITE_CONSTRAINT_PRIMARYKEY | ffi::SQLITE_CONSTRAINT_UNIQUE) => {
                Cause::Duplicate(error)
            }
            Some(ffi::SQLITE_CONSTRAINT_FOREIGNKEY) => Cause::Reference(error),
            // RESTRICT is a trigger of SQLite's own.
            Some(ffi::SQLITE_CONSTRAINT_TRIGGER) if cause.to_string() == REFERENCE_FAILED => {
                Cause::Reference(error)
            }
            _ => Cause::Other(error),
        }
    }

    fn violated(&mut self) -> Result<usize> {
        Ok(self.violations()?.names().len())
    }
}

impl Connection for Sqlite {
    fn dialect(&self) -> &'static dyn Dialect {
        &dialect::SqliteDialect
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
                Ok(count) if step.expected_rows.is_none_or(|expected| expected == count as u64) => continue,
                Ok(count) => Cause::Count(count as u64),
                Err(cause) => self.cause(&cause),
            };
            return Err(Failure { step: index, cause });
        }
        Ok(())
    }

    fn apply_together(&mut self, statements: &[String], is_last: bool) -> Result<Vec<u64>, Cause> {
        let earlier =
            self.earlier_violations.take().map_or_else(|| self.violated(), Ok).map_err(Cause::Other)?;
        self.script("PRAGMA defer_foreign_keys = ON").map_err(Cause::Other)?;
        let run = |sql: &String| {
            self.connection.execute(sql, []).map(|count| count as u64).map_err(|cause| self.cause(&cause))
        };
        let counts = statements.iter().map(run).collect::<Result<Vec<_>, _>>();
        // This also forgets what was violated meanwhile.
        self.script("PRAGMA defer_foreign_keys = OFF").map_err(Cause::Other)?;
        let counts = counts?;
        if !is_last {
            self.earlier_violations = Some(earlier);
        } else if self.violated().map_err(Cause::Other)? > earlier {
            let cause = format!("SQLite file {}: {REFERENCE_FAILED}", self.file.display());
            return Err(Cause::Reference(Error::data(cause)));
        }
        Ok(counts)
    }

    fn may_commit(&mut self) -> Result<bool> {
        let (mut unresolved, mut most) = (0, 0);
        // SAFETY: the handle is open while `self` lives, and the call only writes the two numbers.
        #[expect(unsafe_code, reason = "rusqlite has no `db_status`, and a check of all rows is too slow")]
        let status = unsafe {
            let handle = self.connection.handle();
            ffi::sqlite3_db_status(
                handle,
                ffi::SQLITE_DBSTATUS_DEFERRED_FKS,
                &raw mut unresolved,
                &raw mut most,
                0,
            )
        };
        Ok(status == ffi::SQLITE_OK && unresolved == 0)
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
        self.rows("SELECT name, type, pk, type, '', 0 FROM pragma_table_info($1)", &[&relation.name])
    }

    fn features(&mut self, relation: &Relation) -> Result<Features> {
        let triggers = "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = $1 COLLATE NOCASE";
        Ok(Features {
            sees_each_change: self.first(triggers, &[&relation.name])?.is_some(),
            has_partitions: false,
            indexes: Index::from_rows(&self.rows(INDEXES, &[&relation.name])?),
        })
    }

    fn links(&mut self) -> Result<Vec<Link>> {
        Ok(Link::from_rows(&self.rows(LINKS, &[])?))
    }

    /// It alters no constraint, so a table that has one becomes a plain copy.
    fn drop_links(&mut self, relation: &Relation) -> Result<()> {
        let links = self.links()?;
        let is_own = |name: &Relation| name.name.eq_ignore_ascii_case(&relation.name);
        if let Some(Link { child, .. }) =
            links.iter().find(|link| is_own(&link.parent) && !is_own(&link.child))
        {
            return Err(Error::data(format!(
                "the table is set aside, and a foreign key of {} would go with it",
                child.sql()
            ))
            .hint(format!(
                "Make {} anew without that foreign key, with its rows, and start again.",
                child.sql()
            )));
        }
        if !links.iter().any(|link| is_own(&link.child) && !is_own(&link.parent)) {
            return Ok(());
        }
        self.script(&format!(
            "CREATE TABLE redotrail_rebuilt AS SELECT * FROM {0}; DROP TABLE {0}",
            relation.sql()
        ))?;
        self.rename(&Relation::bare("redotrail_rebuilt"), &relation.name)
    }

    /// In the older way, a view goes on naming what it did.
    fn rename(&mut self, relation: &Relation, name: &str) -> Result<()> {
        let statement = format!("ALTER TABLE {} RENAME TO {}", relation.sql(), trail::sql::quoted(name));
        self.script(&format!("PRAGMA legacy_alter_table = ON; {statement}; PRAGMA legacy_alter_table = OFF"))
    }

    fn redefine(&mut self, relation: &Relation, columns: &[TargetColumn], key: &[&str]) -> Result<bool> {
        rebuild::rebuild(self, relation, columns, key)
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
        _ if error.message().contains("error in view") => {
            error.hint("Drop or mend that view, then try again.")
        }
        Some(ErrorCode::Unknown) | None => error.hint("Mend the table in the target, then try again."),
        Some(_) => {
            error.into_kind(Kind::Io).hint("Check the file, its permissions and its disk, then try again.")
        }
    }
}

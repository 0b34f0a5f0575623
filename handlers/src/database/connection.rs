//! What the handlers need of a database.

use trail::model::{Column, NativeType};
use trail::sql::quoted;
use trail::{Error, Result};

use super::batch::Batch;
use super::dialect::Dialect;
use super::relation::{Features, Link, Relation, TargetColumn};

/// Why a batch stopped, and at which step. The transaction is then of no use but to be rolled back.
pub struct Failure {
    pub step: usize,
    pub cause: Cause,
}

pub enum Cause {
    /// A statement met this many rows, and not as many as expected.
    Count(u64),
    Duplicate(Error),
    /// A foreign key is violated.
    Reference(Error),
    Other(Error),
}

impl Cause {
    pub fn into_error(self) -> Error {
        match self {
            Self::Count(count) => {
                Error::data(format!("a statement met {count} rows, and not as many as expected"))
            }
            Self::Duplicate(error) | Self::Reference(error) | Self::Other(error) => error,
        }
    }
}

/// `None` is NULL. A query gives only text, bytes and whole numbers, and those as digits.
pub type Fields = Vec<Option<Vec<u8>>>;

/// Errors of the kind `Data` are a row's fault, and those of the kind `Unreachable` are transient.
pub trait Connection: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    /// Runs statements that have no values.
    fn script(&mut self, sql: &str) -> Result<()>;

    /// Streams the rows of one statement.
    fn each_row(
        &mut self,
        sql: &str,
        values: &[&str],
        take: &mut dyn FnMut(Fields) -> Result<()>,
    ) -> Result<()>;

    /// Runs the steps in their order, inside a transaction.
    fn apply(&mut self, batch: &Batch) -> Result<(), Failure>;

    /// Runs statements that change rows, in their order, and counts each one's. Foreign keys are checked at the end,
    /// or where the database can wait that long, at the end of the next call that `is_last`.
    fn apply_together(&mut self, statements: &[String], is_last: bool) -> Result<Vec<u64>, Cause>;

    /// Has the constraints that were declared deferrable wait for the commit.
    fn defer_references(&mut self) -> Result<()> {
        Ok(())
    }

    /// Runs the checks that were put off, if they pass. PostgreSQL alters and indexes no table that has some waiting.
    fn run_deferred_checks(&mut self) -> Result<()> {
        Ok(())
    }

    /// `false` if a deferred constraint is known to fail a commit now.
    fn may_commit(&mut self) -> Result<bool>;

    /// For after a table has been altered.
    fn forget_statements(&mut self);

    /// Begins a transaction that will write.
    fn begin(&mut self) -> Result<()>;

    /// Begins a transaction whose queries all see the same state.
    fn begin_snapshot(&mut self) -> Result<()>;

    /// Each column's name, declared type, place in the key or 0, the type that decides what it keeps, that type
    /// with no size, and 1 if the database computes it. PostgreSQL adds the parts of a [`trail::model::TypeName`].
    fn columns(&mut self, relation: &Relation) -> Result<Vec<Vec<String>>>;

    /// The source's own type, if this database has such types. It makes what that needs.
    fn native_type(&mut self, _native: &NativeType) -> Result<Option<String>> {
        Ok(None)
    }

    /// The type of a mirror's column.
    fn column_type(&mut self, column: &Column) -> Result<String> {
        let native = column.native.as_ref().map(|native| self.native_type(native)).transpose()?;
        Ok(native.flatten().unwrap_or_else(|| self.dialect().column_type(&column.data_type)))
    }

    /// A type that also holds the column's values after the source has widened it.
    fn unbounded_type(&mut self, column: &Column) -> Result<String> {
        let native =
            column.native.as_ref().map(|native| self.native_type(&native.unbounded())).transpose()?;
        Ok(native.flatten().unwrap_or_else(|| self.dialect().unbounded_type(&column.data_type).to_owned()))
    }

    fn features(&mut self, relation: &Relation) -> Result<Features>;

    /// All foreign keys.
    fn links(&mut self) -> Result<Vec<Link>>;

    /// Removes the foreign keys that the table has, and where the database can, those that refer to it.
    fn drop_links(&mut self, relation: &Relation) -> Result<()>;

    /// The views that would show this table under any name, and not the one that takes its present name.
    fn views_bound_to(&mut self, _relation: &Relation) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn rename(&mut self, relation: &Relation, name: &str) -> Result<()> {
        self.script(&format!("ALTER TABLE {} RENAME TO {}", relation.sql(), quoted(name)))
    }

    /// Gives the table these types, where it cannot alter them, and this primary key. `false` if that would lose something of it.
    fn redefine(&mut self, relation: &Relation, columns: &[TargetColumn], key: &[&str]) -> Result<bool>;

    /// Of deferred constraints, by the open transaction.
    fn violations(&mut self) -> Result<Violations>;

    /// Where a table with no schema would be made. `None` if the database has no schemas.
    fn current_schema(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Makes it unless it exists.
    fn create_schema(&mut self, _schema: &str) -> Result<()> {
        Ok(())
    }

    /// Prepares for making the handlers' own tables. Other groups that would do so wait for this transaction.
    fn lock_own_tables(&mut self) -> Result<()> {
        Ok(())
    }

    /// All rows of a small result. NULL becomes empty text.
    fn rows(&mut self, sql: &str, values: &[&str]) -> Result<Vec<Vec<String>>> {
        let mut rows = Vec::new();
        self.each_row(sql, values, &mut |fields| {
            rows.push(texts(fields));
            Ok(())
        })?;
        Ok(rows)
    }

    fn first(&mut self, sql: &str, values: &[&str]) -> Result<Option<Vec<String>>> {
        Ok(self.rows(sql, values)?.into_iter().next())
    }

    fn run(&mut self, sql: &str, values: &[&str]) -> Result<()> {
        self.rows(sql, values).map(drop)
    }
}

pub fn texts(fields: Fields) -> Vec<String> {
    fields.into_iter().map(|field| String::from_utf8_lossy(&field.unwrap_or_default()).into_owned()).collect()
}

/// A whole number that one of our own queries gave.
pub fn whole_number(text: &str) -> Result<i64> {
    text.parse().map_err(|_| Error::service(format!("the database gave `{text}` for a whole number")))
}

/// Each has a name that stays the same while it lasts.
pub enum Violations {
    All(Vec<String>),
    /// The one at which a commit would fail. There may be more.
    First(Option<String>),
}

impl Violations {
    pub fn names(self) -> Vec<String> {
        match self {
            Self::All(all) => all,
            Self::First(first) => first.into_iter().collect(),
        }
    }
}

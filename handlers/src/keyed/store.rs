//! What the handler needs of a store.

use std::fmt::{self, Display};

use bincode::{Decode, Encode};
use trail::Result;
use trail::model::{Change, Column, TableName, Value};

use super::field::{Field, Fields};

/// A table in the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Name {
    pub namespace: String,
    pub table: String,
}

impl Name {
    pub fn of(table: &TableName) -> Self {
        let parts: Vec<_> = table.catalog.iter().chain([&table.owner]).map(String::as_str).collect();
        Self { namespace: parts.join("_"), table: table.name.clone() }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.table)
    }
}

/// What a commit does to one row. No two have the same row.
pub struct Write {
    pub table: Name,
    pub key: String,
    /// As it was read since the last commit.
    pub old: Option<Fields>,
    pub new: Option<Fields>,
}

pub type Row = (String, Fields);

/// How the source's names and values look in a store. An error is the change's own.
pub trait Layout: Send {
    /// Between the values of a key.
    fn separator(&self) -> &str;

    fn check_name(&self, name: &Name) -> Result<()>;

    /// For a value or NULL. `None` if the store keeps no field for it.
    fn field(&self, column: &Column, value: Value<'_>) -> Result<Option<Field>>;

    /// Fails if the store cannot hold the row.
    fn check_row(&self, key: &str, fields: &Fields) -> Result<()>;

    /// A field that is no column's.
    fn extra(&self, _change: &Change<'_>) -> Option<(String, Field)> {
        None
    }
}

/// Tables of rows by key, and one record of progress for each owner. A table that does not exist has no rows, and
/// a write makes it.
pub trait Store: Send {
    /// The owner's record. It disturbs no running instance.
    fn peek(&mut self, owner: &str) -> Result<Option<Vec<u8>>>;

    /// Fences older instances, completes or undoes their last commit, and gives the record. With no owner, none is kept.
    fn take_over(&mut self, owner: Option<&str>) -> Result<Option<Vec<u8>>>;

    /// The rows that have these keys.
    fn read(&mut self, table: &Name, keys: &[&str]) -> Result<Vec<Row>>;

    /// At most so many rows, in the order of their keys. None means that there are no more.
    fn scan(&mut self, table: &Name, after: Option<&str>, limit: usize) -> Result<Vec<Row>>;

    /// After a crash the next [`Store::take_over`] finds all of it or nothing. `pos` is for operators.
    fn commit(&mut self, writes: &[Write], record: &[u8], pos: &str) -> Result<()>;

    /// No commit is due for now.
    fn rest(&mut self) -> Result<()>;

    /// Gives a table a name that has no rows, if the store can do that by itself. It may be asked again after a crash.
    fn rename(&mut self, _from: &Name, _to: &Name) -> Result<bool> {
        Ok(false)
    }
}

pub fn fenced(store: impl Display) -> trail::Error {
    trail::Error::service(format!("another instance of this group has taken over {store}"))
        .hint("Run one instance at a time, and give the groups of different sites different names.")
}

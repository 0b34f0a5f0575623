//! What extract needs of a database driver. `client` gives it for Oracle, and the tests for a simulation.

use std::ops::ControlFlow;

use trail::Result;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Bind<'a> {
    Number(u64),
    Text(&'a str),
}

/// A fetched value. Numbers are exact decimal text.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Datum {
    Null,
    Text(String),
    Bytes(Vec<u8>),
}

pub(crate) type Binds<'a> = &'a [(&'a str, Bind<'a>)];
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Vec<Datum>) -> ControlFlow<()>;

/// A database's errors are of kind `Service`, and their message is Oracle's own.
pub(crate) trait Connection {
    fn execute(&mut self, sql: &str, binds: Binds<'_>) -> Result<()>;
    fn query(&mut self, sql: &str, binds: Binds<'_>, fetch_rows: u32, visit: Visit<'_>) -> Result<()>;
}

pub(crate) trait Connector: Sync {
    fn connect(&self) -> Result<Box<dyn Connection>>;
    /// The login, without its password.
    fn describe(&self) -> String;
}

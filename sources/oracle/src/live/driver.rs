//! What extract needs of a database driver. `client` gives it for Oracle, and the tests for a simulation.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::time::Duration;

use trail::Result;

#[derive(Clone, Copy, Debug)]
pub enum Bind<'a> {
    Number(u64),
    Text(&'a str),
}

/// A fetched value. Numbers are exact decimal text.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum<'a> {
    Null,
    Text(Cow<'a, str>),
    Bytes(Vec<u8>),
}

impl Datum<'_> {
    pub fn text(text: String) -> Self {
        Self::Text(text.into())
    }

    pub(super) fn take(&mut self) -> Datum<'static> {
        match std::mem::replace(self, Self::Null) {
            Self::Null => Datum::Null,
            Self::Text(text) => Datum::text(text.into_owned()),
            Self::Bytes(bytes) => Datum::Bytes(bytes),
        }
    }
}

pub type Binds<'a> = &'a [(&'a str, Bind<'a>)];
/// It may take the row's values.
pub type Visit<'a> = &'a mut dyn FnMut(&mut [Datum<'_>]) -> ControlFlow<()>;

/// A database's errors are of kind `Service`, and their message is Oracle's own.
pub trait Connection {
    /// A call that gets no answer for so long then fails. Zero is no limit.
    fn limit_calls(&mut self, limit: Duration) -> Result<()>;
    fn execute(&mut self, sql: &str, binds: Binds<'_>) -> Result<()>;
    fn query(&mut self, sql: &str, binds: Binds<'_>, fetch_rows: u32, visit: Visit<'_>) -> Result<()>;
}

pub trait Connector: Send + Sync {
    fn connect(&self) -> Result<Box<dyn Connection>>;
    /// The login, without its password.
    fn describe(&self) -> String;
}

/// Gives each connection a limit for its calls, since one that a firewall has forgotten gives no error.
pub(super) struct Limited<'a>(pub std::sync::Arc<dyn Connector + 'a>, pub Duration);

impl Connector for Limited<'_> {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        let mut connection = self.0.connect()?;
        connection.limit_calls(self.1).map(|()| connection)
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}

//! A connection with pinned formats, and its rows.

use std::ops::ControlFlow;
use std::str::FromStr;
use std::time::Instant;

use trail::model::TableName;
pub(crate) use trail::sql::quoted;
use trail::{Error, Result};

use super::driver::{Binds, Connection, Connector, Datum};
use super::errors::{Class, class, explain};

pub(super) const DATE_FORMAT: &str = "'YYYY-MM-DD HH24:MI:SS'";
const ROOT: &str = "CDB$ROOT";

/// The literals in SQL_REDO follow these. The defaults would drop the era, the century and the time of day.
const SETTINGS: [&str; 2] = [
    "ALTER SESSION SET NLS_CALENDAR = 'GREGORIAN' NLS_COMP = 'BINARY' NLS_SORT = 'BINARY' \
     NLS_DATE_FORMAT = 'SYYYY-MM-DD HH24:MI:SS' NLS_TIMESTAMP_FORMAT = 'SYYYY-MM-DD HH24:MI:SS.FF9' \
     NLS_TIMESTAMP_TZ_FORMAT = 'SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM' NLS_NUMERIC_CHARACTERS = '.,'",
    "ALTER SESSION SET TIME_ZONE = '+00:00'",
];

pub(crate) struct Session {
    connection: Box<dyn Connection>,
    pub opened: Instant,
    /// The container that the login reached, and the one that the session is in now.
    login_container: String,
    container: String,
}

impl Session {
    pub fn open(connector: &dyn Connector) -> Result<Self> {
        let at_login = |error| explain(error).at(format_args!("cannot log in as {}", connector.describe()));
        let (login_container, container) = Default::default();
        let mut session = Self {
            connection: connector.connect().map_err(at_login)?,
            opened: Instant::now(),
            login_container,
            container,
        };
        session.pin_settings()?;
        session.container =
            session.one("SELECT SYS_CONTEXT('USERENV', 'CON_NAME') FROM DUAL", &[])?.text(0).to_owned();
        session.login_container.clone_from(&session.container);
        Ok(session)
    }

    pub fn is_in_root(&self) -> bool {
        self.login_container == ROOT
    }

    pub fn login_container(&self) -> &str {
        &self.login_container
    }

    /// Moves to a pluggable database, or with `None` back to where the login led.
    pub fn enter(&mut self, container: Option<&str>) -> Result<()> {
        let container = container.unwrap_or(&self.login_container).to_owned();
        if container != self.container {
            self.execute(&format!("ALTER SESSION SET CONTAINER = {}", quoted(&container)), &[])?;
            self.container = container;
            self.pin_settings()?;
        }
        Ok(())
    }

    fn pin_settings(&mut self) -> Result<()> {
        SETTINGS.iter().try_for_each(|sql| self.execute(sql, &[]))
    }

    pub fn execute(&mut self, sql: &str, binds: Binds<'_>) -> Result<()> {
        self.connection.execute(sql, binds).map_err(explain)
    }

    /// Streams the rows. Says whether `visit` took them all.
    pub fn each(
        &mut self,
        sql: &str,
        binds: Binds<'_>,
        fetch_rows: u32,
        mut visit: impl FnMut(Record) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        self.scan(sql, binds, fetch_rows, |data| visit(Record(data.iter_mut().map(Datum::take).collect())))
    }

    /// Like [`Session::each`], for rows that are not kept.
    pub fn scan(
        &mut self,
        sql: &str,
        binds: Binds<'_>,
        fetch_rows: u32,
        mut visit: impl FnMut(&mut [Datum<'_>]) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        let mut outcome = Ok(ControlFlow::Continue(()));
        let mut each = |data: &mut [Datum<'_>]| {
            outcome = visit(data);
            *outcome.as_ref().unwrap_or(&ControlFlow::Break(()))
        };
        self.connection.query(sql, binds, fetch_rows, &mut each).map_err(explain)?;
        outcome.map(|flow| flow.is_continue())
    }

    pub fn rows(&mut self, sql: &str, binds: Binds<'_>) -> Result<Vec<Record>> {
        let mut rows = Vec::new();
        let keep = |row| {
            rows.push(row);
            Ok(ControlFlow::Continue(()))
        };
        self.each(sql, binds, 500, keep).map(|_| rows)
    }

    /// `None` if the view does not exist, or the user may not read it.
    pub fn rows_if_allowed(&mut self, sql: &str, binds: Binds<'_>) -> Result<Option<Vec<Record>>> {
        match self.rows(sql, binds) {
            Err(error) if class(&error) == Class::Denied => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    pub fn one(&mut self, sql: &str, binds: Binds<'_>) -> Result<Record> {
        self.rows(sql, binds)?
            .pop()
            .ok_or_else(|| Error::service(format!("the database has no row for: {sql}")))
    }
}

pub(crate) struct Record(pub Vec<Datum<'static>>);

impl Record {
    /// Empty for NULL.
    pub fn text(&self, column: usize) -> &str {
        if let Datum::Text(text) = &self.0[column] { text } else { "" }
    }

    pub fn is(&self, column: usize, text: &str) -> bool {
        self.text(column) == text
    }

    pub fn optional<T: FromStr>(&self, column: usize) -> Result<Option<T>> {
        (!self.is(column, "")).then(|| self.number(column)).transpose()
    }

    pub fn number<T: FromStr>(&self, column: usize) -> Result<T> {
        let text = self.text(column);
        text.parse().map_err(|_| {
            Error::service(format!("the database's dictionary gives `{text}` where a number is expected"))
        })
    }
}

pub(crate) fn quoted_table(name: &TableName) -> String {
    format!("{}.{}", quoted(&name.owner), quoted(&name.name))
}

pub(super) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

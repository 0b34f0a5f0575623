//! Oracle's client library, through the `oracle` crate.

use std::time::Duration;

use oracle::sql_type::{OracleType, ToSql};
use oracle::{Privilege, SqlValue};
use params::{Credentials, Secret};
use trail::{Error, Result};

use crate::live::driver::{Bind, Binds, Connection, Datum, Visit};

/// `None` if it is not installed. One that is there and cannot be used says why at the login.
pub(super) fn version() -> Option<String> {
    match oracle::Version::client().map_err(failed) {
        Ok(version) => Some(version.to_string()),
        Err(error) if error.message().contains("DPI-1047") => None,
        Err(_) => Some("of an unknown version".to_owned()),
    }
}

pub(super) fn connect(login: &Credentials) -> Result<Box<dyn Connection>> {
    let password = login.password.as_ref().map_or("", Secret::expose);
    let mut connector = oracle::Connector::new(&login.user, password, &login.service);
    connector.external_auth(login.user.is_empty());
    if login.is_sysdba {
        connector.privilege(Privilege::Sysdba);
    }
    Ok(Box::new(connector.connect().map_err(failed)?))
}

impl Connection for oracle::Connection {
    fn limit_calls(&mut self, limit: Duration) -> Result<()> {
        match self.set_call_timeout(Some(limit).filter(|limit| !limit.is_zero())).map_err(failed) {
            Err(error) if error.message().contains("DPI-1050") => {
                tracing::warn!(
                    "this Oracle client is older than 18, so a silent connection can hang the group"
                );
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn execute(&mut self, sql: &str, binds: Binds<'_>) -> Result<()> {
        self.execute_named(sql, &named(binds)).map(drop).map_err(failed)
    }

    fn query(&mut self, sql: &str, binds: Binds<'_>, fetch_rows: u32, visit: Visit<'_>) -> Result<()> {
        let mut statement = self.statement(sql).fetch_array_size(fetch_rows).build().map_err(failed)?;
        let mut data = Vec::new();
        for row in statement.query_named(&named(binds)).map_err(failed)? {
            data.clear();
            for value in row.map_err(failed)?.sql_values() {
                data.push(datum(value).map_err(failed)?);
            }
            if visit(&mut data).is_break() {
                break;
            }
        }
        Ok(())
    }
}

fn named<'a>(binds: Binds<'a>) -> Vec<(&'a str, &'a dyn ToSql)> {
    binds.iter().map(|(name, bind)| (*name, bind as &dyn ToSql)).collect()
}

impl ToSql for Bind<'_> {
    /// The crate would bind text as NVARCHAR2, which compares in another order than an index sorts.
    fn oratype(&self, _: &oracle::Connection) -> oracle::Result<OracleType> {
        Ok(match self {
            Self::Number(_) => OracleType::Number(0, 0),
            Self::Text(text) => OracleType::Varchar2(text.len().max(1) as u32),
        })
    }

    fn to_sql(&self, value: &mut SqlValue<'_>) -> oracle::Result<()> {
        match self {
            Self::Number(number) => number.to_sql(value),
            Self::Text(text) => text.to_sql(value),
        }
    }
}

fn datum(value: &SqlValue<'_>) -> oracle::Result<Datum<'static>> {
    match value.oracle_type()? {
        _ if value.is_null()? => Ok(Datum::Null),
        OracleType::Raw(_) | OracleType::LongRaw | OracleType::BLOB => value.get().map(Datum::Bytes),
        _ => value.get().map(Datum::text),
    }
}

fn failed(cause: oracle::Error) -> Error {
    Error::service(cause.db_error().map_or_else(|| cause.to_string(), |error| error.message().to_owned()))
}

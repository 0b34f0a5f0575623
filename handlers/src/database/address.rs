//! Which database a handler writes to.

#![cfg_attr(
    not(feature = "postgres"),
    allow(irrefutable_let_patterns, unused_variables, reason = "SQLite is then the only kind")
)]

use std::fmt::{self, Display};
use std::path::{PathBuf, absolute};

use params::Scope;
use trail::{Error, Result};

use super::connection::Connection;
#[cfg(feature = "postgres")]
use super::postgres;
use super::sqlite;
use crate::{Context, Host};

#[derive(Clone)]
pub enum Address {
    Sqlite(PathBuf),
    #[cfg(feature = "postgres")]
    Postgres(Box<pg::Server>),
}

/// Where the rows go.
#[derive(Clone)]
pub struct Target {
    pub address: Address,
    /// In place of the default, for PostgreSQL.
    pub schema: Option<String>,
}

impl Target {
    pub fn read(scope: &Scope<'_>, handler: &str, host: &Host) -> Option<Self> {
        let (password, schema) = (scope.secret("password"), scope.text("schema"));
        let mut address = if scope.has("url") {
            scope.parsed("url", |url| Address::parse(url, host))?
        } else {
            Address::Sqlite(host.path(format!("dirout/{}.db", handler.to_lowercase().replace('/', "_"))))
        };
        match (&mut address, password) {
            #[cfg(feature = "postgres")]
            (Address::Postgres(server), Some(password)) => _ = server.config.password(password.expose()),
            #[cfg(feature = "postgres")]
            (Address::Postgres(_), None) => {}
            (Address::Sqlite(_), _) => {
                scope.refuse("password", "a SQLite file has no password; protect it by its permissions");
                scope.refuse("schema", "SQLite has no schemas; rename tables with MAP and TARGET");
            }
        }
        Some(Self { address, schema: schema.filter(|name| !name.is_empty()).map(str::to_owned) })
    }
}

impl Address {
    fn parse(url: &str, host: &Host) -> Result<Self> {
        let url = url.trim();
        match url.strip_prefix("jdbc:").unwrap_or(url).split_once(':') {
            Some(("sqlite", "" | ":memory:")) => {
                Err(Error::usage("it must name a file, as in sqlite:dirout/shop.db"))
            }
            Some(("sqlite", file)) => {
                trail::disk::refuse_url(file)?;
                Ok(Self::Sqlite(host.path(file.strip_prefix("//").unwrap_or(file))))
            }
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => Err(Error::not_built("postgres")),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", rest)) => {
                postgres::parse_url(&format!("postgres:{rest}"), host).map(Box::new).map(Self::Postgres)
            }
            Some(("oracle", _)) => Err(Error::usage("Oracle is not a target; use SQLite or PostgreSQL")),
            _ => Err(Error::usage("it must be sqlite:FILE or postgres://USER@HOST:PORT/DATABASE")),
        }
    }

    /// One thread runs a group's handlers, so the second would wait for the first one's lock for ever.
    pub fn refuse_if_shared(&self, context: &Context<'_>) {
        let Self::Sqlite(file) = self else { return };
        let url_of = |name: &str| format!("gg.handler.{name}.url");
        let is_same =
            |name: &&str| match context.root.text(&url_of(name)).map(|url| Self::parse(url, context.host)) {
                Some(Ok(Self::Sqlite(other))) => absolute(other).ok() == absolute(file).ok(),
                _ => false,
            };
        let listed = context.root.list("gg.handlerlist").unwrap_or_default();
        if let Some(other) = listed.into_iter().take_while(|name| *name != context.name).find(is_same) {
            let reason =
                format!("SQLite takes one writer at a time, and handler {other} has this file; name another");
            context.root.reject(&url_of(context.name), &reason);
        }
    }

    /// Whether connecting would make a new, empty database.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Sqlite(file) if !file.exists())
    }

    pub fn connect(&self, host: &Host) -> Result<Box<dyn Connection>> {
        Ok(match self {
            Self::Sqlite(file) => Box::new(sqlite::Sqlite::open(file)?),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => Box::new(postgres::Postgres::connect(server, host)?),
        })
    }
}

/// Without the password.
impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(file) => write!(f, "SQLite file {}", file.display()),
            #[cfg(feature = "postgres")]
            Self::Postgres(server) => server.fmt(f),
        }
    }
}

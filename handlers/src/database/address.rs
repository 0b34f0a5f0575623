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

/// Ours, and that of GoldenGate's JDBC handler.
const URL_KEYS: [&str; 2] = ["url", "connectionURL"];

/// By their schemes in JDBC.
const OTHER_DATABASES: [(&str, &str); 11] = [
    ("oracle", "Oracle"),
    ("mysql", "MySQL"),
    ("mariadb", "MariaDB"),
    ("sqlserver", "SQL Server"),
    ("db2", "Db2"),
    ("redshift", "Redshift"),
    ("snowflake", "Snowflake"),
    ("netezza", "Netezza"),
    ("teradata", "Teradata"),
    ("hive2", "Hive"),
    ("sap", "SAP HANA"),
];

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
        let (user, is_jdbc) = (
            scope.text("userName"),
            scope.text("type").is_some_and(|kind| kind.eq_ignore_ascii_case("jdbc")),
        );
        scope.no_effect("driverClass", "the url chooses a built-in driver");
        scope.no_effect("maxActiveStatements", "there is no such limit");
        scope.no_effect("mode", "changes are always applied in whole transactions");
        let mut address = if let Some(key) = URL_KEYS.into_iter().find(|key| scope.has(key)) {
            URL_KEYS
                .iter()
                .filter(|other| **other != key)
                .for_each(|other| scope.refuse(other, "url names the database too"));
            let address = scope.parsed(key, |url| Address::parse(url, host))?;
            if scope.text(key).is_some_and(|url| url.contains("currentSchema=")) {
                scope
                    .note(key, "currentSchema does not place the tables; TARGET or the property schema does");
            }
            address
        } else if is_jdbc {
            scope.reject(
                "connectionURL",
                "it must name the database, as in jdbc:postgresql://HOST:5432/DATABASE",
            );
            return None;
        } else {
            Address::Sqlite(host.path(format!("dirout/{}.db", handler.to_lowercase().replace('/', "_"))))
        };
        match &mut address {
            #[cfg(feature = "postgres")]
            Address::Postgres(server) => {
                user.into_iter().for_each(|user| _ = server.config.user(user));
                let inherited = || {
                    scope.environment().get("PGPASSWORD").filter(|_| server.config.get_password().is_none())
                };
                let password = password.map(|password| password.expose().to_owned()).or_else(inherited);
                password.into_iter().for_each(|password| _ = server.config.password(password));
            }
            Address::Sqlite(_) => {
                scope.no_effect("userName", "a SQLite file has no users");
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
            Some(("sqlite", file)) => {
                let file = file.strip_prefix("file:").unwrap_or(file);
                if ["", ":memory:"].contains(&file) || file.contains('?') {
                    return Err(Error::usage(
                        "it must name a file, with no options, as in sqlite:dirout/shop.db",
                    ));
                }
                trail::disk::refuse_url(file)?;
                Ok(Self::Sqlite(host.path(file.strip_prefix("//").unwrap_or(file))))
            }
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => Err(Error::not_built("postgres")),
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", rest)) => {
                let rest = if url.starts_with("jdbc:") { from_jdbc(rest)? } else { rest.to_owned() };
                postgres::parse_url(&format!("postgres:{rest}"), host).map(Box::new).map(Self::Postgres)
            }
            Some((scheme, _))
                if let Some((_, name)) = OTHER_DATABASES.iter().find(|other| other.0 == scheme) =>
            {
                Err(Error::usage(format!("it needs a database that is no target here, {name}"))
                    .hint("Use PostgreSQL or SQLite, or load it from Kafka, Iceberg or files."))
            }
            _ => Err(Error::usage("it must be sqlite:FILE or postgres://USER@HOST:PORT/DATABASE")),
        }
    }

    /// One thread runs a group's handlers, so the second would wait for the first one's lock for ever.
    pub fn refuse_if_shared(&self, context: &Context<'_>) {
        let Self::Sqlite(file) = self else { return };
        let url_of = |name: &str| {
            let [own, other] = URL_KEYS.map(|key| format!("gg.handler.{name}.{key}"));
            if context.root.has(&other) { other } else { own }
        };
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

/// What follows a url's scheme, with the options of PostgreSQL's JDBC driver as libpq has them.
#[cfg(feature = "postgres")]
fn from_jdbc(url: &str) -> Result<String> {
    // They tune that driver, and tables are always named with their schemas.
    const IDLE: [&str; 7] = [
        "currentSchema",
        "reWriteBatchedInserts",
        "prepareThreshold",
        "stringtype",
        "tcpKeepAlive",
        "defaultRowFetchSize",
        "socketTimeout",
    ];
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    let option = |option: &str| {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        Ok(match (name, &*value.to_ascii_lowercase()) {
            ("ssl", "" | "true") => (!query.contains("sslmode=")).then(|| "sslmode=verify-full".to_owned()),
            ("ssl", "false") | ("targetServerType", "any") => None,
            ("ssl", _) => return Err(Error::usage("its option ssl must be true or false")),
            ("targetServerType", "primary" | "master") => Some("target_session_attrs=read-write".to_owned()),
            ("ApplicationName", _) => Some(format!("application_name={value}")),
            ("connectTimeout" | "loginTimeout", _) => Some(format!("connect_timeout={value}")),
            _ => (!IDLE.contains(&name)).then(|| option.to_owned()),
        })
    };
    let options: Vec<_> =
        query.split('&').map(option).filter_map(Result::transpose).collect::<Result<_>>()?;
    Ok(format!("{place}?{}", options.join("&")))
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

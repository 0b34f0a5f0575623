//! Which PostgreSQL server a parameter file names, and as whom it logs in.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use trail::{Error, Result};

use crate::{CredentialStore, Credentials, Login, Params, Secret};

/// What `SOURCEDB` or `TARGETDB` names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Database {
    Url(Credentials),
    /// The login, or else `PGHOST` and `PGPORT`, says where its server is.
    Name(String),
}

impl Params {
    pub(crate) fn resolve(&self, login: &Login) -> Result<Credentials> {
        CredentialStore::of(&self.home).resolve(login, &self.environment)
    }

    /// With a whole url for its service. `keyword` has named the database, and `login` takes the place of the file's own.
    pub fn postgres_login(
        &self,
        keyword: &str,
        database: &Database,
        login: Option<&Login>,
    ) -> Result<Credentials> {
        let environment = &self.environment;
        let resolve = |login: Option<&Login>| login.map(|login| self.resolve(login)).transpose();
        let (own, other) = (resolve(self.source.login.as_ref())?, resolve(login)?);
        let (mut url, in_url) = match database {
            Database::Url(url) => (url.service.clone(), Some(url.clone())),
            Database::Name(name) => (with_database(&self.server_url(keyword, own.as_ref())?, name), None),
        };
        for (option, variable) in [("sslmode=", "PGSSLMODE"), ("sslrootcert=", "PGSSLROOTCERT")] {
            if let Some(value) = environment.get(variable).filter(|_| !url.contains(option)) {
                let value = value.replace('%', "%25").replace('&', "%26");
                url = format!("{url}{}{option}{value}", if url.contains('?') { '&' } else { '?' });
            }
        }
        let Credentials { user, password, .. } = other.or(own).or(in_url).unwrap_or_default();
        let user = Some(user)
            .filter(|user| !user.is_empty())
            .or_else(|| environment.get("PGUSER"))
            .ok_or_else(|| {
                Error::usage(format!("{keyword} names no user"))
                    .hint("Write postgres://USER@HOST/DATABASE, or add USERIDALIAS.")
            })?;
        let password = password.or_else(|| environment.get("PGPASSWORD").map(Secret::new));
        Ok(Credentials { user, password, service: url, is_sysdba: false })
    }

    /// For a database that has only a name.
    fn server_url(&self, keyword: &str, login: Option<&Credentials>) -> Result<String> {
        match login.filter(|login| !login.service.is_empty()) {
            Some(login) if login.is_for_postgres() => Ok(login.service.clone()),
            Some(login) => Ok(format!("postgres://{}", login.service.trim_start_matches('/'))),
            None => {
                let host = self.environment.get("PGHOST").ok_or_else(|| {
                    let cause = "nor the login says where the server is, and ODBC's files are not read";
                    Error::usage(format!("neither {keyword} {cause}")).hint(format!(
                        "Write {keyword} postgres://HOST:PORT/DATABASE, or store the login as user@host:port, or set PGHOST."
                    ))
                })?;
                let port = self.environment.get("PGPORT").map(|port| format!(":{port}")).unwrap_or_default();
                Ok(format!("postgres://{}{port}", host.replace('/', "%2F")))
            }
        }
    }
}

/// In GoldenGate the name is that of an ODBC source, so a database in the url goes first.
fn with_database(url: &str, name: &str) -> String {
    let (place, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let server = place.trim_end_matches('/');
    if server.matches('/').count() > 2 || query.contains("dbname=") {
        return url.to_owned();
    }
    format!("{server}/{}{query}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

//! Which server a parameter file names, and as whom it logs in.

use extract::CredentialStore;
use groups::Home;
use params::{Credentials, Login, Params, SourceDb};
use pg::Server;
use trail::{Error, Result};

/// `login` takes the place of the file's own.
pub fn server(home: &Home, params: &Params, login: Option<&Login>) -> Result<Server> {
    let (environment, store) = (&params.environment, CredentialStore::of(home));
    let resolve = |login: Option<&Login>| login.map(|login| store.resolve(login, environment)).transpose();
    let (own, other) = (resolve(params.source.login.as_ref())?, resolve(login)?);
    let application = format!("extract {}", params.name.as_deref().unwrap_or("SOURCEISTABLE"));
    let parse = |url: &str| {
        let mut url = url.to_owned();
        for (option, variable) in [("sslmode=", "PGSSLMODE"), ("sslrootcert=", "PGSSLROOTCERT")] {
            if let Some(value) = environment.get(variable).filter(|_| !url.contains(option)) {
                let value = value.replace('%', "%25").replace('&', "%26");
                url = format!("{url}{}{option}{value}", if url.contains('?') { '&' } else { '?' });
            }
        }
        Server::parse(&url, &home.path(""), &application).map_err(|error| error.at("SOURCEDB"))
    };
    let (mut server, in_url) = match &params.source.postgres.database {
        Some(SourceDb::Url(url)) => (parse(&url.service)?, Some(url.clone())),
        Some(SourceDb::Name(name)) => {
            let mut server = parse(&url_of(own.as_ref(), params)?)?;
            // In GoldenGate the name is that of an ODBC source, so a database in the login goes first.
            if server.config.get_dbname().is_none() {
                server.config.dbname(name);
            }
            (server, None)
        }
        None => return Err(Error::usage("the parameter file has no SOURCEDB")),
    };
    let Credentials { user, password, .. } = other.or(own).or(in_url).unwrap_or_default();
    let user = Some(user).filter(|user| !user.is_empty()).or_else(|| environment.get("PGUSER")).ok_or_else(
        || {
            Error::usage("SOURCEDB names no user")
                .hint("Write postgres://USER@HOST/DATABASE, or add USERIDALIAS.")
        },
    )?;
    server.config.user(user);
    let password =
        password.map(|password| password.expose().to_owned()).or_else(|| environment.get("PGPASSWORD"));
    password.into_iter().for_each(|password| _ = server.config.password(password));
    Ok(server)
}

/// For a `SOURCEDB` that has only a name.
fn url_of(login: Option<&Credentials>, params: &Params) -> Result<String> {
    match login.filter(|login| !login.service.is_empty()) {
        Some(login) if login.is_for_postgres() => Ok(login.service.clone()),
        Some(login) => Ok(format!("postgres://{}", login.service.trim_start_matches('/'))),
        None => {
            let host = params.environment.get("PGHOST").ok_or_else(|| {
                Error::usage("neither SOURCEDB nor the login says where the server is, and ODBC's files are not read").hint(
                    "Write SOURCEDB postgres://HOST:PORT/DATABASE, or store the login as user@host:port, or set PGHOST.",
                )
            })?;
            let port = params.environment.get("PGPORT").map(|port| format!(":{port}")).unwrap_or_default();
            Ok(format!("postgres://{}{port}", host.replace('/', "%2F")))
        }
    }
}

/// What an extract keeps on the server.
#[derive(Clone, Debug, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Names {
    pub slot: String,
    pub publication: String,
}

impl Names {
    pub fn of(params: &Params) -> Result<Self> {
        let usual = params.name.as_ref().map(|group| {
            let spelt =
                group.to_ascii_lowercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            format!("redotrail_{spelt}")
        });
        let usual = usual.or(params.source.is_table.then(String::new)).ok_or_else(|| {
            Error::usage("an extract that follows PostgreSQL needs a name")
                .hint("Add a line such as EXTRACT epg.")
        })?;
        let settings = &params.source.postgres;
        let given = |name: &Option<String>| name.clone().unwrap_or_else(|| usual.clone());
        Ok(Self { slot: given(&settings.slot), publication: given(&settings.publication) })
    }
}

//! The server that a parameter file names, and what an extract keeps on it.

use groups::Home;
use params::{Credentials, Login, Params};
use pg::Server;
use trail::{Error, Result};

/// `login` takes the place of the file's own.
pub fn server(home: &Home, params: &Params, login: Option<&Login>) -> Result<Server> {
    let database = params.source.postgres.database.as_ref();
    let database = database.ok_or_else(|| Error::usage("the parameter file has no SOURCEDB"))?;
    let Credentials { user, password, service, .. } = params.postgres_login("SOURCEDB", database, login)?;
    let application = format!("extract {}", params.name.as_deref().unwrap_or("SOURCEISTABLE"));
    let mut server =
        Server::parse(&service, &home.path(""), &application).map_err(|error| error.at("SOURCEDB"))?;
    server.config.user(user);
    password.into_iter().for_each(|password| _ = server.config.password(password.expose()));
    Ok(server)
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

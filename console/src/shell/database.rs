//! The credential store, `DBLOGIN`, and the commands that need one.

use std::io::IsTerminal;

use oracle_source::live::{DbLogin, LoggedColumns};
use params::CredentialStore;
use params::{Credentials, Login, Secret};
use trail::{Error, IoContext, Result};

use super::Shell;
use super::words::Words;

/// What `ADD` and `INFO` take beside groups and trails.
pub const OBJECTS: [&str; 3] = ["CREDENTIALSTORE", "TRANDATA", "SCHEMATRANDATA"];

pub struct LoggedIn {
    session: DbLogin,
    /// For the prompt.
    pub who: String,
}

impl Shell<'_> {
    fn database(&mut self) -> Result<&mut DbLogin> {
        let session = self.login.as_mut().map(|login| &mut login.session);
        session.ok_or_else(|| Error::usage("not logged into a database").hint("Run DBLOGIN first."))
    }
}

pub fn login(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    // Later commands must not reach the database of an earlier login.
    shell.login = None;
    let is_alias = words.one_of(&["USERID", "USERIDALIAS"])? == "USERIDALIAS";
    let (name, mut password, mut domain, mut is_sysdba) =
        (words.value("a user or an alias")?, None, None, false);
    while let Some(option) = words.option(&[if is_alias { "DOMAIN" } else { "PASSWORD" }, "SYSDBA"])? {
        match option {
            "DOMAIN" => domain = Some(words.value("a domain")?),
            "PASSWORD" => password = Some(Secret::new(words.value("a password")?)),
            _ => is_sysdba = true,
        }
    }
    let (who, login) = if is_alias {
        (name.clone(), Login::Alias { alias: name, domain, is_sysdba })
    } else {
        let credentials = Credentials { is_sysdba, ..with_password(&name, password)? };
        (credentials.to_string(), Login::Given(credentials))
    };
    shell.login = Some(LoggedIn { session: DbLogin::new(shell.home, &login)?, who });
    shell.out.line("Successfully logged into database.")
}

/// At a terminal, asks for a password that was not given.
fn with_password(user: &str, password: Option<Secret>) -> Result<Credentials> {
    let mut credentials: Credentials = user.parse()?;
    credentials.password = password.or(credentials.password);
    if credentials.password.is_none() && !credentials.user.is_empty() {
        let screen = terminal::Term::stderr();
        if !std::io::stdin().is_terminal() || !screen.is_term() {
            return Err(Error::usage("a script must give the PASSWORD"));
        }
        let typed = screen.write_str("Password: ").and_then(|()| screen.read_secure_line());
        credentials.password = Some(Secret::new(typed.doing("read", "the terminal".as_ref())?));
    }
    Ok(credentials)
}

pub fn register(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    words.one_of(&["EXTRACT"])?;
    let name: groups::GroupName = words.parsed("an extract's name")?;
    words.keyword(&["DATABASE", "LOGRETENTION"]);
    if words.keyword(&["CONTAINER"]).is_some() {
        words.list("the containers")?;
        tracing::info!("CONTAINER has no effect: the TABLE statements say which containers are mined");
    }
    words.end()?;
    let reply = shell.database()?.register(name.as_str())?;
    shell.out.line(reply)
}

pub fn add(shell: &mut Shell<'_>, object: &str, words: &mut Words) -> Result<()> {
    if object == "CREDENTIALSTORE" {
        words.end()?;
        shell.record();
        return shell.out.line(CredentialStore::of(&shell.home.path("")).create()?);
    }
    let tables = tables(object, words)?;
    let choices = if object == "TRANDATA" { &["ALLCOLS", "COLS"][..] } else { &["ALLCOLS"] };
    let columns = match words.option(choices)? {
        None => LoggedColumns::KeysOnly,
        Some("ALLCOLS") => LoggedColumns::All,
        Some(_) => LoggedColumns::Named(words.list("the columns")?),
    };
    words.end()?;
    shell.record();
    let reply = shell.database()?.add_trandata(&tables, &columns)?;
    if object == "SCHEMATRANDATA" {
        tracing::warn!("this covers the tables that the schema has now; run it again after creating one");
    }
    shell.out.line(reply)
}

pub fn info(shell: &mut Shell<'_>, object: &str, words: &mut Words) -> Result<()> {
    let tables = (object != "CREDENTIALSTORE").then(|| tables(object, words)).transpose()?;
    words.end()?;
    let reply = match tables {
        Some(tables) => shell.database()?.info_trandata(&tables)?,
        None => CredentialStore::of(&shell.home.path("")).list()?,
    };
    shell.out.line(format!("\n{reply}"))
}

fn tables(object: &str, words: &mut Words) -> Result<String> {
    if object == "TRANDATA" {
        words.name("a table, as owner.name")
    } else {
        Ok(words.name("a schema")? + ".*")
    }
}

/// `ALTER CREDENTIALSTORE`
pub fn alter(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let action = words.one_of(&["ADD", "REPLACE", "DELETE"])?;
    words.one_of(&["USER"])?;
    let (user, mut password, mut alias, mut domain) = (words.value("a user")?, None, None, None);
    while let Some(option) =
        words.option(&["ALIAS", "DOMAIN", "PASSWORD"][..if action == "DELETE" { 2 } else { 3 }])?
    {
        let value = Some(words.value("a value")?);
        match option {
            "ALIAS" => alias = value,
            "DOMAIN" => domain = value,
            _ => password = value.map(Secret::new),
        }
    }
    let alias = alias.unwrap_or(user.parse::<Credentials>()?.to_string());
    let (store, domain) = (CredentialStore::of(&shell.home.path("")), domain.as_deref());
    shell.record();
    shell.out.line(match action {
        "DELETE" => store.delete(&alias, domain)?,
        _ => store.add(&alias, domain, &with_password(&user, password)?, action == "REPLACE")?,
    })
}

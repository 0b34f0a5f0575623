//! Logins by alias: from the environment, or from a file that only its owner may read.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trail::disk::{self, folder_of};
use trail::{Error, IoContext, Result};

use crate::{Credentials, Environment, Login, Secret, read_private_text};

const DEFAULT_DOMAIN: &str = "OracleGoldenGate";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Content {
    version: u32,
    logins: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    domain: String,
    alias: String,
    user: String,
    service: String,
    password: Option<String>,
}

impl Entry {
    fn is(&self, alias: &str, domain: Option<&str>) -> bool {
        self.alias.eq_ignore_ascii_case(alias)
            && self.domain.eq_ignore_ascii_case(domain.unwrap_or(DEFAULT_DOMAIN))
    }

    fn credentials(&self) -> Credentials {
        let password = self.password.clone().map(Secret::new);
        Credentials { user: self.user.clone(), password, service: self.service.clone(), is_sysdba: false }
    }
}

/// `dircrd/credentials.json`. Its methods return the text for the operator.
pub struct CredentialStore(PathBuf);

impl CredentialStore {
    pub fn of(home: &Path) -> Self {
        Self(home.join("dircrd/credentials.json"))
    }

    pub fn create(&self) -> Result<String> {
        self.write(&self.read()?).map(|()| "Credential store created.".to_owned())
    }

    /// With `replaces`, the alias must exist; without, it must not.
    pub fn add(
        &self,
        alias: &str,
        domain: Option<&str>,
        credentials: &Credentials,
        replaces: bool,
    ) -> Result<String> {
        let mut content = self.read()?;
        if !replaces && content.logins.iter().any(|entry| entry.is(alias, domain)) {
            return Err(Error::usage(format!("the alias {alias} is taken"))
                .hint("Use REPLACE USER to change its login."));
        }
        if replaces {
            self.take(&mut content, alias, domain)?;
        }
        content.logins.push(Entry {
            domain: domain.unwrap_or(DEFAULT_DOMAIN).to_owned(),
            alias: alias.to_owned(),
            user: credentials.user.clone(),
            service: credentials.service.clone(),
            password: credentials.password.as_ref().map(|password| password.expose().to_owned()),
        });
        self.write(&content).map(|()| "Credential store altered.".to_owned())
    }

    pub fn delete(&self, alias: &str, domain: Option<&str>) -> Result<String> {
        let mut content = self.read()?;
        self.take(&mut content, alias, domain)?;
        self.write(&content).map(|()| "Credential store altered.".to_owned())
    }

    pub fn list(&self) -> Result<String> {
        let line = |entry: &Entry| {
            format!(
                "\nDomain: {}\n  Alias: {}\n  Userid: {}\n",
                entry.domain,
                entry.alias,
                entry.credentials()
            )
        };
        Ok(format!(
            "Reading from {}:\n{}",
            self.0.display(),
            self.read()?.logins.iter().map(line).collect::<String>()
        ))
    }

    /// It may lack a password.
    pub fn resolve(&self, login: &Login, environment: &Environment) -> Result<Credentials> {
        Ok(match login {
            Login::Given(credentials) => credentials.clone(),
            Login::Alias { alias, domain, is_sysdba } => {
                let credentials = match environment.get(&variable(alias)) {
                    Some(text) => text.parse().map_err(|error: Error| error.at(variable(alias)))?,
                    None => self.take(&mut self.read()?, alias, domain.as_deref())?.credentials(),
                };
                Credentials { is_sysdba: *is_sysdba, ..credentials }
            }
        })
    }

    fn take(&self, content: &mut Content, alias: &str, domain: Option<&str>) -> Result<Entry> {
        let index = content.logins.iter().position(|entry| entry.is(alias, domain)).ok_or_else(|| {
            let in_domain = domain.map(|domain| format!(" DOMAIN {domain}")).unwrap_or_default();
            Error::usage(format!("{} has no alias {alias} in domain {}", self.0.display(), domain.unwrap_or(DEFAULT_DOMAIN))).hint(format!(
                "In `trail shell`: ALTER CREDENTIALSTORE ADD USER user@service PASSWORD password ALIAS {alias}{in_domain}. \
                 Or set {} to user/password@service.",
                variable(alias)
            ))
        })?;
        Ok(content.logins.remove(index))
    }

    fn read(&self) -> Result<Content> {
        if !self.0.exists() {
            return Ok(Content { version: VERSION, logins: Vec::new() });
        }
        // The parser's own words could quote a password.
        let content: Content = serde_json::from_str(&read_private_text(&self.0)?).map_err(|cause| {
            Error::usage(format!("{}:{}: it is no credential store", self.0.display(), cause.line()))
                .hint("Remove it, and add the logins again.")
        })?;
        if content.version != VERSION {
            return Err(Error::usage(format!(
                "{} has format version {}; this release reads {VERSION}",
                self.0.display(),
                content.version
            ))
            .hint("Use the release that wrote it, or a later one."));
        }
        Ok(content)
    }

    fn write(&self, content: &Content) -> Result<()> {
        let folder = folder_of(&self.0);
        let replace = || {
            std::fs::create_dir_all(folder)?;
            // A temporary file is its owner's alone from the start.
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(content)?)?;
            file.as_file().sync_all()?;
            file.persist(&self.0)?;
            disk::os().sync_dir(folder)
        };
        replace().doing("write", &self.0)
    }
}

fn variable(alias: &str) -> String {
    format!(
        "REDOTRAIL_LOGIN_{}",
        alias.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_")
    )
}

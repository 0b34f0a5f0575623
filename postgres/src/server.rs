//! A server's url, and what it says of TLS.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use openssl::error::ErrorStack;
use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use openssl::x509::store::X509StoreBuilder;
use percent_encoding::percent_decode_str;
use tokio_postgres::config::{Config, Host, SslMode};
use trail::{Error, Result};

/// How much of the server's certificate is checked, as by libpq's `sslmode`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

#[derive(Clone)]
pub struct Server {
    /// It has at least one host.
    pub config: Config,
    check: Check,
    authority: Option<PathBuf>,
}

impl Server {
    /// `application` is the name that the server shows, unless the url has one. Files are found from `home`.
    pub fn parse(url: &str, home: &Path, application: &str) -> Result<Self> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut check, mut authority, mut others) = (Check::Nothing, None, Vec::new());
        let mut trusts_system = false;
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", "verify-ca")) => check = Check::Authority,
                Some(("sslmode", "verify-full")) => check = Check::AuthorityAndName,
                Some(("sslrootcert", "system")) => trusts_system = true,
                Some(("sslrootcert", file)) => {
                    authority = Some(home.join(&*percent_decode_str(file).decode_utf8_lossy()));
                }
                _ => others.push(option),
            }
        }
        // Any public authority certifies anyone's own name, so it proves something only together with the name.
        let has_other_mode = others.iter().any(|option| option.starts_with("sslmode="));
        if check == Check::Authority && authority.is_none() || trusts_system && has_other_mode {
            return Err(Error::usage("without the server's name, a certificate proves something only if your own authority issued it")
                .hint("Add sslrootcert=FILE with that authority's certificate, or use sslmode=verify-full."));
        }
        if trusts_system {
            check = Check::AuthorityAndName;
        }
        // The driver's own message could quote a part of a password.
        let config = format!("{base}?{}", others.join("&")).parse().ok();
        let mut config = config.filter(|config: &Config| !config.get_hosts().is_empty()).ok_or_else(|| {
            Error::usage("it must be postgres://USER@HOST:PORT/DATABASE, with options that libpq and this driver share")
                .hint("Give the password apart from the url, where it needs no escapes.")
        })?;
        if check != Check::Nothing {
            config.ssl_mode(SslMode::Require);
        } else if authority.is_some() {
            check = Check::Authority;
        }
        if config.get_application_name().is_none() {
            config.application_name(application);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(10));
        }
        // The default of two hours would leave a group waiting that long on a host that has vanished.
        config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(60)));
        Ok(Self { config, check, authority })
    }

    /// Each connection must also be told whether it [`Server::checks_name`].
    pub fn tls(&self) -> Result<SslConnector> {
        let build = || {
            let mut builder = SslConnector::builder(SslMethod::tls_client())?;
            if self.check == Check::Nothing {
                builder.set_verify(SslVerifyMode::NONE);
            }
            if let Some(file) = &self.authority {
                builder.set_cert_store(X509StoreBuilder::new()?.build());
                builder.set_ca_file(file)?;
            }
            Ok(builder.build())
        };
        build().map_err(|cause: ErrorStack| {
            let file = self.authority.clone().unwrap_or_default();
            Error::usage(format!("cannot set up TLS with sslrootcert {}: {cause}", file.display()))
                .hint("It must name a PEM file of certificates.")
        })
    }

    pub fn checks_name(&self) -> bool {
        self.check == Check::AuthorityAndName
    }

    /// Of the host with that index.
    pub fn port(&self, host: usize) -> u16 {
        let ports = self.config.get_ports();
        *ports.get(host).or(ports.first()).unwrap_or(&5432)
    }
}

impl Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |(index, host): (usize, &Host)| match host {
            Host::Tcp(name) => format!("{name}:{}", self.port(index)),
            Host::Unix(folder) => format!("{}:{}", folder.display(), self.port(index)),
        };
        let places: Vec<_> = self.config.get_hosts().iter().enumerate().map(place).collect();
        write!(f, "PostgreSQL at {}/{}", places.join(","), self.config.get_dbname().unwrap_or(""))
    }
}

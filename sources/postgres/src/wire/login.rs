//! Opens a session: the choice of the host, the login, and the settings.

use groups::Stop;
use pg::Server;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;
use tokio_postgres::config::ChannelBinding as Binding;
use trail::{Error, Kind, Result};

use super::socket::Socket;
use super::{Connection, Failure, malformed};

const OLDEST_VERSION: u32 = 14;
/// A role's or a database's own would end a snapshot, hide its rows, or slow the catalog's queries. `pg_settings` has
/// only those that the version knows. We check the text of SQL_ASCII ourselves, since the server would not say whose it is.
const SETTINGS: &str = "SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES ('statement_timeout', '0'), \
    ('transaction_timeout', '0'), ('idle_in_transaction_session_timeout', '0'), ('idle_session_timeout', '0'), \
    ('lock_timeout', '2s'), ('row_security', 'off'), ('jit', 'off'), ('default_transaction_isolation', 'read committed'), \
    ('default_transaction_read_only', 'off'), ('standard_conforming_strings', 'on'), ('client_min_messages', 'warning'), \
    ('quote_all_identifiers', 'off'), ('array_nulls', 'on'), \
    ('client_encoding', CASE current_setting('server_encoding') WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END)) AS wanted(name, value) USING (name)";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Queries,
    Replication,
}

impl Connection {
    /// To the first of the url's hosts that is no standby. Also gives the digits that its currency has after the point.
    pub fn open_with_currency(server: &Server, purpose: Purpose, stop: &Stop) -> Result<(Self, i8), Failure> {
        let mut outcome = Self::log_in(server, 0, purpose, stop);
        for host in 1..server.config.get_hosts().len() {
            if outcome.as_ref().is_err_and(|error| error.kind() == Kind::Unreachable) {
                outcome = Self::log_in(server, host, purpose, stop);
            }
        }
        let mut connection = outcome?;
        let money_scale =
            connection.one("SELECT pg_catalog.scale(0::pg_catalog.money::pg_catalog.numeric)")?.get(0)?;
        let for_values: String =
            pg::text::SETTINGS.iter().map(|(name, value)| format!("SET {name} = '{value}'; ")).collect();
        connection.run(&format!("{for_values}{SETTINGS}"))?;
        Ok((connection, money_scale))
    }

    pub fn open(server: &Server, purpose: Purpose, stop: &Stop) -> Result<Self, Failure> {
        Self::open_with_currency(server, purpose, stop).map(|(connection, _)| connection)
    }

    fn log_in(server: &Server, host: usize, purpose: Purpose, stop: &Stop) -> Result<Self> {
        let (config, socket) = (&server.config, Socket::open(server, host)?);
        let mut this = Self {
            socket,
            buffer: Vec::new(),
            unread: 0..0,
            stop: stop.clone(),
            server: server.to_string(),
            version: 0,
        };
        let parameters = [
            ("user", config.get_user()),
            ("database", config.get_dbname()),
            ("options", config.get_options()),
            ("application_name", config.get_application_name()),
            ("client_encoding", Some("UTF8")),
            ("replication", Some("database").filter(|_| purpose == Purpose::Replication)),
        ];
        this.send(|message| {
            frontend::startup_message(
                parameters.into_iter().filter_map(|(name, value)| Some((name, value?))),
                message,
            )
        })?;
        let patience = config.get_connect_timeout().copied().unwrap_or_default();
        if !this.poll(patience)? {
            return Err(Failure::of_network(&this.server, &"it does not answer").into());
        }
        this.authenticate(server)?;
        let mut is_standby = false;
        loop {
            match this.receive()? {
                (b'Z', _) => break,
                (b'S', b"in_hot_standby\0on\0") => is_standby = true,
                (b'S', body) if let Some(version) = body.strip_prefix(b"server_version\0") => {
                    let digits = version.iter().take(3).take_while(|byte| byte.is_ascii_digit());
                    this.version = digits.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
                }
                _ => {}
            }
        }
        if this.version < OLDEST_VERSION {
            return Err(Error::service(format!("{server} has version {}", this.version))
                .hint(format!("Capturing needs PostgreSQL {OLDEST_VERSION} or later.")));
        }
        if is_standby {
            return Err(Error::unreachable(format!(
                "{server} is a standby, and capturing needs the primary"
            ))
            .hint("Name the primary in SOURCEDB, or both hosts with a comma between them."));
        }
        Ok(this)
    }

    /// The code of the server's next request, and what follows that.
    fn request(&mut self) -> Result<(u32, Vec<u8>)> {
        match self.receive()? {
            (b'R', body) if let Some((code, rest)) = body.split_first_chunk() => {
                Ok((u32::from_be_bytes(*code), rest.to_vec()))
            }
            _ => Err(malformed("an answer to the login")),
        }
    }

    fn authenticate(&mut self, server: &Server) -> Result<()> {
        const DONE: u32 = 0;
        const CLEARTEXT: u32 = 3;
        const MD5: u32 = 5;
        const SASL: u32 = 10;
        let (config, (code, data)) = (&server.config, self.request()?);
        let user = config.get_user().unwrap_or_default();
        let password = || {
            config.get_password().ok_or_else(|| {
                Error::usage(format!("{server} asks for the password of {user}"))
                    .hint("Store the login and name it with USERIDALIAS, or set PGPASSWORD.")
            })
        };
        let offers = |mechanism: &str| {
            code == SASL && data.split(|byte| *byte == 0).any(|name| name == mechanism.as_bytes())
        };
        let own = self.socket.channel_binding().filter(|_| config.get_channel_binding() != Binding::Disable);
        let (mechanism, binding) = match own {
            Some(hash) if offers(SCRAM_SHA_256_PLUS) => {
                (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
            }
            _ if config.get_channel_binding() == Binding::Require => {
                return Err(Error::service(format!("{server} offers no channel binding"))
                    .hint("It needs TLS and scram-sha-256."));
            }
            Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
            None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
        };
        match (code, data.first_chunk()) {
            (DONE, _) => return Ok(()),
            (CLEARTEXT, _) => password()
                .map(|password| self.send(|message| frontend::password_message(password, message)))??,
            (MD5, Some(salt)) => {
                let hash = md5_hash(user.as_bytes(), password()?, *salt);
                self.send(|message| frontend::password_message(hash.as_bytes(), message))?;
            }
            _ if offers(mechanism) => {
                let forged = |cause| {
                    Error::service(format!("{server} has not proved that it knows the password: {cause}"))
                };
                let mut scram = ScramSha256::new(password()?, binding);
                self.send(|message| frontend::sasl_initial_response(mechanism, scram.message(), message))?;
                scram.update(&self.request()?.1).map_err(forged)?;
                self.send(|message| frontend::sasl_response(scram.message(), message))?;
                scram.finish(&self.request()?.1).map_err(forged)?;
            }
            _ => {
                return Err(Error::service(format!(
                    "{server} asks for a kind of login that is not supported"
                ))
                .hint("Allow scram-sha-256 for this user in pg_hba.conf."));
            }
        }
        if self.request()?.0 == DONE { Ok(()) } else { Err(malformed("an answer to the login")) }
    }
}

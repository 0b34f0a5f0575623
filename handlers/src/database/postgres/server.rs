//! Connecting to a PostgreSQL server.

use pg::Server;
use postgres_openssl::MakeTlsConnector;
use trail::{Error, Kind, Result};

use super::{Postgres, Waiter};
use crate::Host;

pub fn parse_url(url: &str, host: &Host) -> Result<Server> {
    Server::parse(url, &host.home, &format!("replicat {}", host.group.as_deref().unwrap_or("SPECIALRUN")))
}

impl Postgres {
    pub fn connect(server: &Server, host: &Host) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|cause| Error::new(Kind::Io, format!("cannot start a runtime: {cause}")))?;
        let waiter = Waiter { runtime, host: host.clone(), server: server.to_string() };
        let (mut tls, checks_name) = (MakeTlsConnector::new(server.tls()?), server.checks_name());
        tls.set_callback(move |connection, _| {
            connection.set_verify_hostname(checks_name);
            Ok(())
        });
        let (client, connection) = waiter.call(server.config.connect(tls))?;
        // Its failure reaches us as the failure of the next call.
        waiter.runtime.spawn(connection);
        Ok(Self { client, statements: Default::default(), waiter, token: None, server: server.clone() })
    }
}

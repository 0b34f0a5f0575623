//! `type=mongodb`: a database for each schema, a collection for each table, and a document for each row.

mod documents;
mod store;

use std::time::Duration;

use documents::Documents;
use mongodb::options::{AuthMechanism, ConnectionString, Credential, HostInfo};
use params::{Findings, Scope};
use store::Mongo;
use trail::{Error, Result};

use crate::keyed::{self, Keyed};
use crate::{Context, Handler};

const URI: &str = "clientURI";
const NO_EFFECT: [(&[&str], &str); 4] = [
    (&["enableTransactions", "bulkWrite"], "changes are always written in bulk, in transactions"),
    (&["writeConcern"], "each commit waits for a majority, so that no failover takes it back"),
    (&["readConcern", "readPreference"], "all is read from the primary"),
    (&["checkMaxRowSizeLimit"], "the size of each document is always checked"),
];

pub(crate) fn build(scope: &Scope<'_>, context: &Context<'_>, _: &mut Findings) -> Option<Box<dyn Handler>> {
    NO_EFFECT.iter().for_each(|(keys, reason)| keys.iter().for_each(|key| scope.no_effect(key, reason)));
    let settings = keyed::Settings::read(scope);
    if scope.flag("upsert") == Some(true) {
        scope.refuse("upsert", "write HANDLECOLLISIONS in the replicat's parameter file");
    }
    let (layout, database) = (Documents::read(scope), scope.text("progressDatabase").unwrap_or("redotrail"));
    let server = read_server(scope, context)?;
    let hosts = match &server.host_info {
        HostInfo::HostIdentifiers(hosts) => {
            hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
        }
        HostInfo::DnsRecord(name) => name.clone(),
        _ => String::new(),
    };
    let description = format!("MongoDB {hosts}");
    let store = Mongo::new(server, description.clone(), database);
    Some(Keyed::boxed(settings, context, (description, database), Box::new(store), Box::new(layout)))
}

fn read_server(scope: &Scope<'_>, context: &Context<'_>) -> Option<ConnectionString> {
    let (host, port) = (scope.text("host"), scope.number::<u16>("port"));
    let (list, password) = (scope.text("serverAddressList"), scope.secret("password"));
    let (user, source) = (scope.text("userName"), scope.text("source"));
    let mechanism = scope.parsed("authenticationMechanism", |name| {
        let unknown = |_| Error::usage("it must be SCRAM_SHA_1, SCRAM_SHA_256, PLAIN or MONGODB_X509");
        name.to_ascii_uppercase().replace('_', "-").parse::<AuthMechanism>().map_err(unknown)
    });
    let outranked: &[&str] =
        if scope.has(URI) { &["host", "port", "serverAddressList"] } else { &["host", "port"] };
    if scope.has(URI) || list.is_some() {
        outranked.iter().for_each(|key| scope.no_effect(key, "another property names the servers"));
    }
    let mut server = if scope.has(URI) {
        scope.parsed(URI, parse)?
    } else {
        let hosts = list.map_or_else(
            || format!("{}:{}", host.unwrap_or("localhost"), port.unwrap_or(27017)),
            |list| list.replace(' ', ""),
        );
        let key = if list.is_some() { "serverAddressList" } else { "host" };
        parse(&format!("mongodb://{hosts}"))
            .inspect_err(|_| scope.reject(key, "it must be HOST or HOST:PORT"))
            .ok()?
    };
    if user.is_some() || password.is_some() || source.is_some() || mechanism.is_some() {
        let login = server.credential.get_or_insert_with(Credential::default);
        login.username = user.map(str::to_owned).or(login.username.take());
        login.password = password.map(|password| password.expose().to_owned()).or(login.password.take());
        login.source = source.map(str::to_owned).or(login.source.take());
        login.mechanism = mechanism.or(login.mechanism.take());
    }
    server
        .app_name
        .get_or_insert_with(|| format!("replicat {}", context.host.group.as_deref().unwrap_or("SPECIALRUN")));
    server.server_selection_timeout.get_or_insert(Duration::from_secs(5));
    server.read_preference = None;
    Some(server)
}

/// The driver's own message could quote a part of a password.
fn parse(uri: &str) -> Result<ConnectionString> {
    ConnectionString::parse(uri).map_err(|_| {
        Error::usage("it must be mongodb://HOST:PORT/?OPTIONS or mongodb+srv://NAME, with the options of MongoDB's drivers")
            .hint("Give the password apart from it, where it needs no escapes, and certificates with tlsCAFile and tlsCertificateKeyFile.")
    })
}

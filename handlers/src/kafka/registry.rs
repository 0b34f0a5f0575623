//! A client of Confluent's schema registry, set up with the Java serializer's keys in the producer file.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use params::Secret;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};
use trail::{Error, Result};
use ureq::Agent;
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, TlsProvider, parse_pem};

use super::evolution;
use super::stores::Stores;
use super::translation::Translation;
use crate::format::{Schema, SchemaKind};

pub const PREFIX_BYTES: usize = 5;
/// The wire format: a zero byte, then the schema's id, big-endian.
pub type Prefix = [u8; PREFIX_BYTES];

pub const URL: &str = "schema.registry.url";
const USER_INFO: [&str; 2] = ["basic.auth.user.info", "schema.registry.basic.auth.user.info"];
const SOURCE: &str = "basic.auth.credentials.source";
const TOKEN: &str = "bearer.auth.token";
const TOKEN_SOURCE: &str = "bearer.auth.credentials.source";
const STRATEGIES: [&str; 2] = ["key.subject.name.strategy", "value.subject.name.strategy"];
const AUTO_REGISTER: &str = "auto.register.schemas";
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Part {
    Key,
    Value,
}

/// What a subject is named after.
#[derive(Clone, Copy)]
enum Strategy {
    Topic,
    Record,
    TopicAndRecord,
}

/// For keys and for values.
pub type Registries = [Option<Arc<RegistrySettings>>; 2];

pub struct RegistrySettings {
    access: Access,
    stores: Stores,
}

#[derive(Clone)]
struct Access {
    /// Without credentials.
    urls: Vec<String>,
    authorization: Option<Secret>,
    strategies: [Strategy; 2],
    registers: bool,
}

impl RegistrySettings {
    /// Reads the keys that follow `prefix`.
    pub fn read(file: &mut Translation, prefix: &str, home: &Path) -> Option<Self> {
        let keys = [&[URL, SOURCE, TOKEN, TOKEN_SOURCE, AUTO_REGISTER][..], &USER_INFO, &STRATEGIES].concat();
        let scope = file.scope.scope(prefix);
        keys.iter().for_each(|key| drop(file.take(&[&scope.full_key(key)])));
        if !scope.has(URL) {
            let reason = format!("{prefix}{URL} is not set");
            match file.scope.has(URL) {
                // The shared settings would be used, with other credentials or rights.
                true => keys.iter().for_each(|key| scope.refuse(key, &format!("{reason}; add it"))),
                false => keys.iter().for_each(|key| scope.no_effect(key, &reason)),
            }
            return None;
        }
        let (urls, in_url) = scope.parsed(URL, split_urls).unwrap_or_default();
        let [given, prefixed] =
            USER_INFO.map(|key| scope.secret(key).map(|secret| secret.expose().to_owned()));
        let [user, password] = ["sasl.username", "sasl.password"]
            .map(|key| file.config.get(key).or_else(|| file.scope.text(key)));
        let inherited = user.zip(password).map(|(user, password)| format!("{user}:{password}"));
        let given = given.or(prefixed);
        let sources = [("USER_INFO", given.clone()), ("URL", in_url.clone()), ("SASL_INHERIT", inherited)];
        let chosen = scope.choice(SOURCE, &sources);
        if chosen == Some(None)
            && !scope.text(SOURCE).is_some_and(|source| source.eq_ignore_ascii_case("URL"))
        {
            scope.reject(SOURCE, "that source gives no user and password");
        }
        let basic = chosen
            .unwrap_or(given.or(in_url))
            .map(|login| format!("Basic {}", BASE64_STANDARD.encode(login)));
        scope.choice(TOKEN_SOURCE, &[("STATIC_TOKEN", ())]);
        let bearer = scope.secret(TOKEN).map(|token| format!("Bearer {}", token.expose()));
        if basic.is_some() && bearer.is_some() {
            scope.reject(TOKEN, "a user and password are given too; keep one of the two");
        }
        let strategy = |class: &str| match class.rsplit('.').next() {
            Some("TopicNameStrategy") => Ok(Strategy::Topic),
            Some("RecordNameStrategy") => Ok(Strategy::Record),
            Some("TopicRecordNameStrategy") => Ok(Strategy::TopicAndRecord),
            _ => Err(Error::usage(
                "it must be TopicNameStrategy, RecordNameStrategy or TopicRecordNameStrategy",
            )),
        };
        let access = Access {
            urls,
            authorization: basic.or(bearer).map(Secret::new),
            strategies: STRATEGIES.map(|key| scope.parsed(key, strategy).unwrap_or(Strategy::Topic)),
            registers: scope.flag(AUTO_REGISTER).unwrap_or(true),
        };
        Some(Self { access, stores: Stores::read(file, &scope.full_key("schema.registry."), home) })
    }

    pub fn names_subjects_after_records(&self) -> bool {
        !matches!(self.access.strategies[Part::Value as usize], Strategy::Topic)
    }
}

/// The addresses without their logins, and the first login.
fn split_urls(text: &str) -> Result<(Vec<String>, Option<String>)> {
    let (mut urls, mut first_login) = (Vec::new(), None);
    for url in text.split(',').map(str::trim) {
        let wrong = || Error::usage("it must be addresses such as https://HOST:8081, separated by commas");
        let (scheme, rest) =
            url.split_once("://").filter(|url| ["http", "https"].contains(&url.0)).ok_or_else(wrong)?;
        let (login, address) =
            rest.rsplit_once('@').map_or((None, rest), |(login, address)| (Some(login), address));
        let url = format!("{scheme}://{}", address.trim_end_matches('/'));
        url.parse::<ureq::http::Uri>().map_err(|_| wrong())?;
        first_login =
            first_login.or(login.map(|login| percent_decode_str(login).decode_utf8_lossy().into_owned()));
        urls.push(url);
    }
    Ok((urls, first_login))
}

pub struct Registry {
    agent: Agent,
    access: Access,
}

impl Registry {
    pub fn new(settings: &RegistrySettings) -> Result<Self> {
        let unusable = |cause| Error::usage(format!("the schema registry's stores cannot be used: {cause}"));
        let certificates = |pem: &str| -> Vec<Certificate<'static>> {
            let certificate =
                |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
            parse_pem(pem.as_bytes()).filter_map(certificate).collect()
        };
        let roots = settings
            .stores
            .authorities()?
            .map_or(RootCerts::PlatformVerifier, |pem| certificates(&pem).into());
        let identity = settings.stores.identity()?.map(|identity| {
            let key = PrivateKey::from_pem(identity.key.expose().as_bytes()).map_err(unusable)?;
            Ok(ClientCert::new_with_certs(&certificates(&identity.chain), key))
        });
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(roots)
            .client_cert(identity.transpose()?);
        // Credentials go to the named hosts alone.
        let config = crate::https::client(TIMEOUT).tls_config(tls.build()).proxy(None);
        Ok(Self { agent: config.build().into(), access: settings.access.clone() })
    }

    /// Registers the schema, or only looks it up if the user has said so.
    pub fn prefix(&self, topic: &str, part: Part, schema: &Schema) -> Result<Prefix> {
        let subject = match self.access.strategies[part as usize] {
            Strategy::Topic => format!("{topic}-{}", ["key", "value"][part as usize]),
            Strategy::Record => schema.name.clone(),
            Strategy::TopicAndRecord => format!("{topic}-{}", schema.name),
        };
        let subject_path = format!("subjects/{}", utf8_percent_encode(&subject, IN_PATH));
        let mut body = json!({"schema": schema.text});
        if matches!(part, Part::Key) || schema.kind == SchemaKind::Json && self.access.registers {
            // Whatever is wrong with the subject, registering will say.
            let (_, _, latest) = self.ask(&format!("{subject_path}/versions/latest"), None)?;
            let text = latest["schema"].as_str().unwrap_or_default();
            match (part, prefix_of(&latest)) {
                (Part::Key, Some(prefix)) if evolution::are_written_alike(text, &schema.text) => {
                    return Ok(prefix);
                }
                (Part::Key, Some(_)) => tracing::warn!(
                    "the keys' schema is not the latest of the subject {subject}, so a row may now go to another partition than before"
                ),
                (Part::Key, None) => {}
                (Part::Value, _) => {
                    body["schema"] = evolution::with_dropped_properties(&schema.text, text).into()
                }
            }
        }
        if schema.kind == SchemaKind::Json {
            body["schemaType"] = "JSON".into();
        }
        let last = if self.access.registers { "/versions" } else { "" };
        let (url, status, answer) = self.ask(&format!("{subject_path}{last}"), Some(&body.to_string()))?;
        if let (200, Some(prefix)) = (status, prefix_of(&answer)) {
            return Ok(prefix);
        }
        let (cause, hint) = match status {
            409 => (
                "finds the schema incompatible with the subject's earlier ones",
                "Change the subject's compatibility level, or send the table to another topic. Tables that share a \
                 topic need value.subject.name.strategy=TopicRecordNameStrategy. Then start again.",
            ),
            401 | 403 => {
                ("denies access", "Check basic.auth.user.info or bearer.auth.token, and that user's rights.")
            }
            404 if !self.access.registers => {
                ("does not have the schema", "Register it, or set auto.register.schemas=true.")
            }
            422 => ("does not take the schema", "Check the subject's mode, and the format's options."),
            _ => ("gives no schema id", "Check that schema.registry.url names a schema registry."),
        };
        let said = answer["message"].as_str().unwrap_or("no explanation").escape_debug().to_string();
        let what = format!("subject {subject}, table {}, status {status}", schema.table);
        Err(Error::service(format!("the schema registry at {url} {cause} ({what}): {said:.600}")).hint(hint))
    }

    /// The answer of the first address that gives one. With a `body` it is a POST.
    fn ask(&self, path: &str, body: Option<&str>) -> Result<(&str, u16, Value)> {
        let mut troubles = Vec::new();
        for url in &self.access.urls {
            let mut request = ureq::http::Request::builder()
                .method(if body.is_some() { "POST" } else { "GET" })
                .uri(format!("{url}/{path}"))
                .header("Content-Type", "application/vnd.schemaregistry.v1+json");
            if let Some(authorization) = &self.access.authorization {
                request = request.header("Authorization", authorization.expose());
            }
            let answer = request
                .body(body.unwrap_or_default())
                .map_err(ureq::Error::Http)
                .and_then(|request| match body {
                    Some(_) => self.agent.run(request),
                    None => self.agent.run(request.map(drop)),
                })
                .and_then(|mut answer| Ok((answer.status().as_u16(), answer.body_mut().read_to_vec()?)));
            match answer {
                Ok((status @ (408 | 429 | 500..), _)) => {
                    troubles.push(format!("{url} answers with status {status}"))
                }
                Ok((status, text)) => {
                    return Ok((url, status, serde_json::from_slice(&text).unwrap_or_default()));
                }
                Err(cause @ (ureq::Error::NativeTls(_) | ureq::Error::Tls(_) | ureq::Error::Http(_)))
                    if self.access.urls.len() == 1 =>
                {
                    return Err(Error::service(format!(
                        "cannot talk to the schema registry at {url}: {cause}"
                    ))
                    .hint(
                        "Check the address, the credentials and schema.registry.ssl.truststore.location.",
                    ));
                }
                Err(cause) => troubles.push(format!("{url}: {cause}")),
            }
        }
        Err(Error::unreachable(format!("cannot reach the schema registry: {}", troubles.join("; "))))
    }
}

fn prefix_of(answer: &Value) -> Option<Prefix> {
    let [a, b, c, d] = u32::try_from(answer["id"].as_u64()?).ok()?.to_be_bytes();
    Some([0, a, b, c, d])
}

//! A client of Iceberg's REST catalog, with a token or an OAuth2 client's login.

use std::time::{Duration, Instant};

use iceberg::spec::TableMetadata;
use iceberg::{TableRequirement, TableUpdate};
use params::{Scope, Secret};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};
use trail::{Error, Kind, Result};
use ureq::Agent;
use ureq::http::{Response, Uri};

use super::{Catalog, Creation, Ident};
use crate::iceberg::storage::unreadable;

const TIMEOUT: Duration = Duration::from_secs(30);
/// An answer holds a table's whole metadata.
const ANSWER_BYTES: u64 = 256 << 20;
const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Clone)]
enum Login {
    None,
    Token(Secret),
    Client { id: String, secret: Secret, url: String, scope: String },
}

#[derive(Clone)]
pub struct RestSettings {
    pub url: String,
    warehouse: Option<String>,
    login: Login,
}

impl RestSettings {
    pub fn read(scope: &Scope, url_key: &str, warehouse: Option<&str>) -> Option<Self> {
        let address = |text: &str| {
            let is_plain = |uri: &Uri| {
                matches!(uri.scheme_str(), Some("http" | "https"))
                    && uri.query().is_none()
                    && !text.contains('@')
            };
            let uri = text.parse::<Uri>().ok().filter(is_plain);
            uri.map(|_| text.trim_end_matches('/').to_owned()).ok_or_else(|| {
                Error::usage("it must be an address such as https://HOST:8181, with no login in it")
            })
        };
        let url = scope.parsed(url_key, address).map(|url| url.trim_end_matches("/v1").to_owned());
        let token = scope.secret("catalogToken");
        if token.as_ref().is_some_and(|token| !token.expose().bytes().all(|byte| byte.is_ascii_graphic())) {
            scope.reject(
                "catalogToken",
                "a token has only ASCII letters, digits and signs, with no blank or line break",
            );
        }
        let login = if scope.has("catalogClientId") || scope.has("catalogClientSecret") {
            if token.is_some() {
                scope.reject("catalogToken", "a client's login is given too; keep one of the two");
            }
            scope.required("catalogClientSecret");
            Login::Client {
                id: scope.required("catalogClientId").unwrap_or_default().to_owned(),
                secret: scope.secret("catalogClientSecret").unwrap_or_default(),
                scope: scope.text("catalogOAuthScope").unwrap_or("catalog").to_owned(),
                url: scope
                    .parsed("catalogOAuthUri", address)
                    .unwrap_or_else(|| format!("{}/v1/oauth/tokens", url.as_deref().unwrap_or_default())),
            }
        } else {
            token.map_or(Login::None, Login::Token)
        };
        Some(Self { url: url?, warehouse: warehouse.map(str::to_owned), login })
    }
}

pub struct Rest {
    agent: Agent,
    settings: RestSettings,
    /// With the prefix that the server asks for.
    base: String,
    /// And when to ask for the next.
    token: Option<(Secret, Option<Instant>)>,
}

struct Answer {
    status: u16,
    body: Json,
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, IN_URL).to_string()
}

fn path_of(table: &Ident) -> String {
    format!("namespaces/{}/tables/{}", escaped(&table.namespace), escaped(&table.name))
}

impl Rest {
    pub fn connect(settings: &RestSettings) -> Result<Self> {
        let mut rest = Self {
            agent: crate::https::client(TIMEOUT).build().into(),
            settings: settings.clone(),
            base: format!("{}/v1", settings.url),
            token: None,
        };
        let query =
            settings.warehouse.as_deref().map(|warehouse| format!("?warehouse={}", escaped(warehouse)));
        let answer = rest.call(&format!("config{}", query.unwrap_or_default()), None)?;
        let config = rest.granted("give its settings", answer)?;
        if let Some(prefix) = ["overrides", "defaults"]
            .iter()
            .find_map(|part| config[part]["prefix"].as_str())
            .filter(|prefix| !prefix.is_empty())
        {
            rest.base = format!("{}/{}", rest.base, prefix.trim_matches('/'));
        }
        Ok(rest)
    }

    fn answer(url: &str, response: Result<Response<ureq::Body>, ureq::Error>) -> Result<Answer> {
        let read = |mut response: Response<ureq::Body>| {
            let body = response.body_mut().with_config().limit(ANSWER_BYTES).read_to_vec()?;
            // A proxy's page of refusal is no JSON, and its status says enough.
            Ok(Answer {
                status: response.status().as_u16(),
                body: serde_json::from_slice(&body).unwrap_or_default(),
            })
        };
        response.and_then(read).map_err(|cause: ureq::Error| {
            let kind = if matches!(cause, ureq::Error::Http(_) | ureq::Error::BadUri(_)) {
                Kind::Usage
            } else {
                Kind::Unreachable
            };
            Error::new(kind, format!("cannot reach {url}: {cause}"))
                .hint("Check catalogUri, the login, and that the catalog runs.")
        })
    }

    fn token(&mut self) -> Result<Option<Secret>> {
        let (id, secret, url, scope) = match &self.settings.login {
            Login::None => return Ok(None),
            Login::Token(token) => return Ok(Some(token.clone())),
            Login::Client { id, secret, url, scope } => (id, secret, url, scope),
        };
        if let Some((token, _)) =
            self.token.as_ref().filter(|(_, due)| due.is_none_or(|due| Instant::now() < due))
        {
            return Ok(Some(token.clone()));
        }
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", id),
            ("client_secret", secret.expose()),
            ("scope", scope),
        ];
        let Answer { status, body } = Self::answer(url, self.agent.post(url).send_form(form))?;
        let Some(token) = body["access_token"].as_str().filter(|_| status == 200).map(Secret::new) else {
            // Its description may repeat the request.
            let code = body["error"]
                .as_str()
                .filter(|code| code.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'));
            let cause =
                format!("{url} gives no token to the client {id}: {status} {}", code.unwrap_or_default());
            return Err(Error::new(kind_of(status), cause)
                .hint("Check catalogClientId, catalogClientSecret, catalogOAuthScope and catalogOAuthUri."));
        };
        let due = body["expires_in"]
            .as_u64()
            .and_then(|seconds| Instant::now().checked_add(Duration::from_secs(seconds / 2)));
        self.token = Some((token.clone(), due));
        Ok(Some(token))
    }

    /// A POST if it has a body.
    fn call(&mut self, path: &str, body: Option<&Json>) -> Result<Answer> {
        let url = format!("{}/{path}", self.base);
        let send = |this: &mut Self| {
            let mut request = ureq::http::Request::builder().uri(&url).header("Accept", "application/json");
            if let Some(token) = this.token()? {
                request = request.header("Authorization", format!("Bearer {}", token.expose()));
            }
            let response = match body {
                Some(body) => request
                    .method("POST")
                    .header("Content-Type", "application/json")
                    .body(body.to_string())
                    .map(|request| this.agent.run(request)),
                None => request.body(()).map(|request| this.agent.run(request)),
            };
            Self::answer(&this.settings.url, response.unwrap_or_else(|cause| Err(cause.into())))
        };
        match send(self)? {
            // The token may have ended early. A request that is refused for that has done nothing.
            Answer { status: 401 | 419, .. } if self.token.take().is_some() => send(self),
            answer => Ok(answer),
        }
    }

    fn granted(&self, action: &str, Answer { status, body }: Answer) -> Result<Json> {
        if (200..300).contains(&status) {
            return Ok(body);
        }
        let (message, hint) = match status {
            // This message may quote the token.
            401 | 419 => (
                "it does not take the login",
                "Check catalogToken, or catalogClientId and catalogClientSecret.",
            ),
            _ => (
                body["error"]["message"].as_str().unwrap_or_default(),
                "Check catalogUri, warehouseLocation, and what this login may do.",
            ),
        };
        let message = message.lines().next().unwrap_or_default();
        Err(Error::new(
            kind_of(status),
            format!("the catalog at {} does not {action}: {status} {message}", self.settings.url),
        )
        .hint(hint))
    }

    fn metadata(&self, action: &str, table: &Ident, answer: Answer) -> Result<TableMetadata> {
        let mut body = self.granted(&format!("{action} {table}"), answer)?;
        let metadata = body.get_mut("metadata").map(Json::take).unwrap_or_default();
        serde_json::from_value(metadata)
            .map_err(|cause| unreadable(&format!("the catalog's answer for {table}"), cause))
    }

    fn ensure_namespace(&mut self, namespace: &str) -> Result<()> {
        if self.call(&format!("namespaces/{}", escaped(namespace)), None)?.status != 404 {
            return Ok(());
        }
        match self.call("namespaces", Some(&json!({"namespace": [namespace], "properties": {}})))? {
            Answer { status: 409, .. } => Ok(()),
            answer => self.granted(&format!("create the namespace {namespace}"), answer).map(drop),
        }
    }
}

fn kind_of(status: u16) -> Kind {
    if matches!(status, 408 | 429 | 500 | 502..) { Kind::Unreachable } else { Kind::Service }
}

fn identifier(table: &Ident) -> Json {
    json!({"namespace": [table.namespace], "name": table.name})
}

impl Catalog for Rest {
    fn load(&mut self, table: &Ident) -> Result<Option<TableMetadata>> {
        match self.call(&path_of(table), None)? {
            // A proxy with no server behind it may say 404 too.
            Answer { status: 404, body } if body["error"].is_object() => Ok(None),
            answer => self.metadata("give", table, answer).map(Some),
        }
    }

    fn create(
        &mut self,
        table: &Ident,
        Creation { schema, spec, version, properties }: &Creation,
    ) -> Result<TableMetadata> {
        self.ensure_namespace(&table.namespace)?;
        let mut request = json!({"name": table.name, "schema": schema, "partition-spec": spec.clone().with_spec_id(0), "properties": properties, "stage-create": false});
        request["properties"]["format-version"] = (*version as u8).to_string().into();
        match self.call(&format!("namespaces/{}/tables", escaped(&table.namespace)), Some(&request))? {
            Answer { status: 409, .. } if let Some(made) = self.load(table)? => Ok(made),
            answer => self.metadata("create", table, answer),
        }
    }

    fn commit(
        &mut self,
        table: &Ident,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<Option<TableMetadata>> {
        let request =
            json!({"identifier": identifier(table), "requirements": requirements, "updates": updates});
        match self.call(&path_of(table), Some(&request))? {
            Answer { status: 404 | 409, .. } => Ok(None),
            answer => self.metadata("commit to", table, answer).map(Some),
        }
    }

    fn rename(&mut self, from: &Ident, to: &Ident) -> Result<()> {
        self.ensure_namespace(&to.namespace)?;
        let answer = self.call(
            "tables/rename",
            Some(&json!({"source": identifier(from), "destination": identifier(to)})),
        )?;
        self.granted(&format!("rename {from} to {to}"), answer).map(drop)
    }
}

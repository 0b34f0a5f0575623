//! The requests of HBase's REST gateway.

use std::fmt::{self, Display};
use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use params::{Scope, Secret};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value as Json, json};
use trail::{Error, Result};
use ureq::Agent;

use crate::keyed::Name;

/// Making a table takes seconds.
const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_URL_BYTES: usize = 24_000;

pub struct Gateway {
    url: String,
    authorization: Option<Secret>,
    agent: Agent,
}

pub struct Cell {
    pub qualifier: String,
    pub value: Vec<u8>,
    pub timestamp: i64,
}

/// A row's key, and its cells in one family.
pub type Cells = (String, Vec<Cell>);

/// A row's key, and the qualifiers and values to put there.
pub type Put<'a> = (&'a str, &'a [(String, Vec<u8>)]);

impl Display for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HBase {}", self.url)
    }
}

fn path_of(Name { namespace, table }: &Name) -> String {
    format!("{namespace}:{table}")
}

/// In a url, plain keys could hold the gateway's own signs, such as a final `*`.
fn in_url(text: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(text)
}

fn cell_set(family: &str, rows: &[Put<'_>], timestamp: i64) -> Json {
    let encode = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
    let cell = |(qualifier, value): &(String, Vec<u8>)| json!({"column": encode(format!("{family}:{qualifier}").as_bytes()), "timestamp": timestamp, "$": encode(value)});
    let row = |(key, cells): &Put<'_>| json!({"key": encode(key.as_bytes()), "Cell": cells.iter().map(cell).collect::<Json>()});
    json!({"Row": rows.iter().map(row).collect::<Json>()})
}

impl Gateway {
    pub fn read(scope: &Scope<'_>) -> Option<Self> {
        const ADVICE: &str =
            "it must name HBase's REST gateway, as in http://HOST:8080, which `hbase rest start` runs";
        let (user, password) = (scope.text("userName"), scope.secret("password"));
        let login = |user| format!("{user}:{}", password.as_ref().map_or("", Secret::expose));
        let authorization =
            user.map(|user| Secret::new(format!("Basic {}", BASE64_STANDARD.encode(login(user)))));
        if user.is_none() {
            scope.refuse("password", "it needs userName");
        }
        let is_address = |url: &&str| {
            let uri = url.parse::<ureq::http::Uri>();
            uri.is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none())
                && !url.contains('@')
        };
        let Some(url) = scope.text("url").filter(is_address) else {
            scope.reject("url", ADVICE);
            return None;
        };
        let agent =
            crate::https::client(TIMEOUT).timeout_connect(Some(TIMEOUT / 12)).proxy(None).build().into();
        Some(Self { url: url.trim_end_matches('/').to_owned(), authorization, agent })
    }

    /// Gives the status if it is a success or one of those that are `expected`, and the answer.
    fn ask(&self, method: &str, path: &str, body: Option<&Json>, expected: &[u16]) -> Result<(u16, Vec<u8>)> {
        let mut request = ureq::http::Request::builder().method(method).uri(format!("{}/{path}", self.url));
        // The last is for a gateway that guards against forged requests.
        for (name, value) in
            [("Accept", "application/json"), ("Encoding", "b64"), ("X-XSRF-HEADER", "redotrail")]
        {
            request = request.header(name, value);
        }
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization.expose());
        }
        let answer = match body {
            Some(body) => request
                .header("Content-Type", "application/json")
                .body(body.to_string())
                .map(|request| self.agent.run(request)),
            None => request.body(()).map(|request| self.agent.run(request)),
        };
        let answer = answer.map_err(ureq::Error::Http).flatten();
        let answer = answer.and_then(|mut answer| {
            Ok((answer.status().as_u16(), answer.body_mut().with_config().limit(u64::MAX).read_to_vec()?))
        });
        let (status, text) = answer.map_err(|cause| match cause {
            ureq::Error::NativeTls(_) | ureq::Error::Tls(_) | ureq::Error::Http(_) => {
                Error::service(format!("cannot talk to {self}: {cause}"))
                    .hint("Check the url. SSL_CERT_FILE names an authority of your own.")
            }
            _ => Error::unreachable(format!("cannot reach {self}: {cause}")),
        })?;
        if (200..300).contains(&status) || expected.contains(&status) {
            return Ok((status, text));
        }
        // What follows is a stack trace, and may quote a key.
        let said: String = String::from_utf8_lossy(&text)
            .lines()
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(300)
            .collect();
        let table = path.split('/').next().unwrap_or_default();
        let error = Error::quoting(said.escape_debug(), |said| {
            format!("{self} answers a {method} of {table} with status {status}: {said}")
        });
        Err(match status {
            408 | 429 | 500.. => error.into_kind(trail::Kind::Unreachable),
            401 | 403 => error
                .into_kind(trail::Kind::Service)
                .hint("Check userName and password, that user's rights, and hbase.rest.readonly."),
            _ => error
                .into_kind(trail::Kind::Service)
                .hint("Check that the url names HBase's REST gateway, and that the table is enabled."),
        })
    }

    /// `None` if there is no such thing.
    fn get(&self, path: &str) -> Result<Option<Json>> {
        let (status, text) = self.ask("GET", path, None, &[404])?;
        // The gateway breaks an answer off if the cluster fails meanwhile.
        let parse = || {
            serde_json::from_slice(&text)
                .map_err(|_| Error::unreachable(format!("{self} has given an answer that is no whole JSON")))
        };
        (status != 404).then(parse).transpose()
    }

    fn rows(&self, path: &str, family: &str) -> Result<Vec<Cells>> {
        let Some(answer) = self.get(path)? else { return Ok(Vec::new()) };
        let (bytes, prefix) =
            (|json: &Json| BASE64_STANDARD.decode(json.as_str()?).ok(), format!("{family}:"));
        let text = |json: &Json| String::from_utf8(bytes(json)?).ok();
        let cell = |cell: &Json| {
            let qualifier = text(&cell["column"])?.strip_prefix(&prefix)?.to_owned();
            Some(Cell {
                qualifier,
                value: bytes(&cell["$"]).unwrap_or_default(),
                timestamp: cell["timestamp"].as_i64()?,
            })
        };
        let row = |row: &Json| {
            Some((text(&row["key"])?, row["Cell"].as_array()?.iter().map(cell).collect::<Option<_>>()?))
        };
        answer["Row"].as_array().into_iter().flatten().map(row).collect::<Option<_>>().ok_or_else(|| {
            Error::service(format!(
                "{self} has a row in {} whose key or columns are no text",
                path.split('/').next().unwrap_or_default()
            ))
            .hint("Give the handler a table or a column family of its own.")
        })
    }

    pub fn read_rows(&self, table: &Name, family: &str, keys: &[&str]) -> Result<Vec<Cells>> {
        let (mut rows, mut query) = (Vec::new(), String::new());
        for (at, key) in keys.iter().enumerate() {
            // No row can have such a key.
            if (1..MOST_URL_BYTES).contains(&key.len()) {
                query.extend(["&row=", &in_url(key)]);
            }
            if query.len() > MOST_URL_BYTES || at + 1 == keys.len() && !query.is_empty() {
                rows.extend(self.rows(&format!("{}/multiget/{family}?v=1{query}", path_of(table)), family)?);
                query.clear();
            }
        }
        Ok(rows)
    }

    pub fn scan(&self, table: &Name, family: &str, after: Option<&str>, limit: usize) -> Result<Vec<Cells>> {
        let start = after
            .map(|key| format!("&startrow={}%00", utf8_percent_encode(key, NON_ALPHANUMERIC)))
            .unwrap_or_default();
        self.rows(&format!("{}/*?column={family}&limit={limit}{start}", path_of(table)), family)
    }

    pub fn put(&self, table: &Name, family: &str, rows: &[Put<'_>], timestamp: i64) -> Result<()> {
        let path = format!("{}/{}", path_of(table), in_url("rows"));
        self.ask("PUT", &path, Some(&cell_set(family, rows, timestamp)), &[]).map(drop)
    }

    /// Puts all the row's cells but the last, if the row has that one. An empty value stands for none.
    pub fn put_if(&self, table: &Name, family: &str, row: Put<'_>, timestamp: i64) -> Result<bool> {
        let path = format!("{}/{}?check=put", path_of(table), in_url(row.0));
        self.ask("PUT", &path, Some(&cell_set(family, &[row], timestamp)), &[304])
            .map(|(status, _)| status != 304)
    }

    /// Deletes a column, or with none the family, of a row up to that time.
    pub fn delete(
        &self,
        table: &Name,
        key: &str,
        (family, qualifier): (&str, Option<&str>),
        timestamp: i64,
    ) -> Result<()> {
        let column = qualifier.map_or(family.to_owned(), |qualifier| format!("{family}:{qualifier}"));
        self.ask(
            "DELETE",
            &format!("{}/{}/{}/{timestamp}", path_of(table), in_url(key), in_url(&column)),
            None,
            &[],
        )
        .map(drop)
    }

    /// `None` if there is no such table.
    pub fn families(&self, table: &Name) -> Result<Option<Vec<String>>> {
        let names = |schema: Json| {
            let families = schema["ColumnSchema"].as_array().into_iter().flatten();
            families.filter_map(|family| family["name"].as_str().map(str::to_owned)).collect()
        };
        Ok(self.get(&format!("{}/schema", path_of(table)))?.map(names))
    }

    pub fn create(&self, table: &Name, family: &str) -> Result<()> {
        let namespaces = self.get("namespaces")?.unwrap_or_default();
        if !namespaces["Namespace"].as_array().is_some_and(|all| all.contains(&json!(table.namespace))) {
            // Another group may be making it too. If this fails for another cause, so does the table.
            self.ask(
                "POST",
                &format!("namespaces/{}", table.namespace),
                Some(&json!({"properties": {}})),
                &[403],
            )?;
        }
        let schema = json!({"name": path_of(table), "ColumnSchema": [{"name": family}]});
        self.ask("POST", &format!("{}/schema", path_of(table)), Some(&schema), &[304]).map(drop)
    }
}

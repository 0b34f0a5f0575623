//! The manager's HTTP routes. They only read, and serve what the last survey found.

mod markup;
mod metrics;
mod page;
mod pipeline;
mod plot;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use params::{RemoteHost, StatusPage};
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::watch;
use trail::{Error, Kind, Result};

use super::survey::Survey;

const DEFAULT_PORT: u16 = 9809;
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

type Surveys = watch::Receiver<Arc<Survey>>;

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    pub fn bind(setting: &StatusPage) -> Result<Option<Self>> {
        let bound = match setting {
            StatusPage::Off => return Ok(None),
            StatusPage::At(at) => TcpListener::bind((at.host.as_str(), at.port)),
            StatusPage::OnDefaultPort => TcpListener::bind((Ipv4Addr::LOCALHOST, DEFAULT_PORT)).or_else(|cause| {
                tracing::warn!("the status page cannot have port {DEFAULT_PORT} ({cause}), and takes a free one; set STATUSPAGE");
                TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            }),
        };
        let server = bound.and_then(|listener| Ok(Self { address: listener.local_addr()?, listener }));
        server.map(Some).map_err(|cause| {
            Error::new(Kind::Io, format!("cannot serve the status page: {cause}"))
                .hint("Give STATUSPAGE in dirprm/mgr.prm a free port on an address of this host, or OFF.")
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// It is served for as long as the runtime runs.
    pub fn spawn(self, runtime: &Runtime, surveys: Surveys) -> Result<()> {
        let _inside = runtime.enter();
        let listener =
            self.listener.set_nonblocking(true).and(tokio::net::TcpListener::from_std(self.listener));
        let listener = listener
            .map_err(|cause| Error::new(Kind::Io, format!("cannot serve the status page: {cause}")))?;
        let rendered = |kind: &'static str, render: fn(&Survey) -> String| {
            get(move |State(surveys): State<Surveys>| async move {
                let survey = Arc::clone(&surveys.borrow());
                ([(header::CONTENT_TYPE, kind)], render(&survey))
            })
        };
        let routes = Router::new()
            .route("/", rendered("text/html; charset=utf-8", page::render))
            .route("/page.css", rendered("text/css", |_| include_str!("page.css").to_owned()))
            .route("/page.js", rendered("text/javascript", |_| include_str!("page.js").to_owned()))
            .route("/status.json", rendered("application/json", status))
            .route("/metrics", rendered(metrics::CONTENT_TYPE, metrics::render))
            .route("/health", get(health))
            .route("/live", get(async || "ok\n"))
            .layer(middleware::from_fn_with_state(self.address.ip().is_loopback(), guard))
            .with_state(surveys);
        runtime.spawn(axum::serve(listener, routes).into_future());
        Ok(())
    }
}

/// A foreign site could point its own name at loopback, and have the operator's browser read the page.
async fn guard(State(is_loopback): State<bool>, request: Request, next: Next) -> Response {
    let is_local_name = |host: &HeaderValue| {
        let named = host.to_str().ok().and_then(|host| host.parse::<RemoteHost>().ok());
        named.is_some_and(|named| {
            named.host.eq_ignore_ascii_case("localhost") || named.host.parse::<IpAddr>().is_ok()
        })
    };
    if is_loopback && !request.headers().get(header::HOST).is_none_or(is_local_name) {
        return (StatusCode::MISDIRECTED_REQUEST, "Ask for this page as localhost, or by its address.\n")
            .into_response();
    }
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, next.run(request).await).into_response()
}

async fn health(State(surveys): State<Surveys>) -> (StatusCode, String) {
    match &surveys.borrow().problems()[..] {
        [] => (StatusCode::OK, "ok\n".to_owned()),
        problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}

fn status(survey: &Survey) -> String {
    let groups = survey.groups.iter().map(|seen| {
        let mut object = seen.observed.to_json();
        object["trail"] = seen.input.as_ref().map(ToString::to_string).into();
        object["operations_per_second"] =
            seen.history.back().map(|sample| sample.operations_per_second).into();
        object["restarts"] = seen.restarts.into();
        object["problem"] = seen.problem.clone().into();
        object
    });
    let received = survey.inbound.iter().map(|inbound| {
        json!({
            "trail": inbound.trail.to_string_lossy(),
            "sender": inbound.sender,
            "connected": inbound.is_connected,
            "pos": inbound.end.map(trail::Position::pos),
            "bytes": inbound.bytes,
        })
    });
    let problems = survey.problems();
    let status = json!({
        "time": survey.time.to_string(),
        "healthy": problems.is_empty(),
        "problems": problems,
        "groups": groups.collect::<Vec<_>>(),
        "received": received.collect::<Vec<_>>(),
    });
    format!("{status}\n")
}

//! The address of a receiver or a manager.

use std::fmt::{self, Display};
use std::path::PathBuf;

use trail::Error;

pub const DEFAULT_PORT: u16 = 7809;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RemoteHost {
    pub host: String,
    pub port: u16,
    pub compress: bool,
    /// Whether shipping without TLS would be an error even on loopback.
    pub must_encrypt: bool,
    pub credentials: Option<PathBuf>,
}

impl Display for RemoteHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// `host:port`, `[::1]:port`, a host alone, or a port alone, which is on loopback.
impl std::str::FromStr for RemoteHost {
    type Err = Error;

    fn from_str(text: &str) -> trail::Result<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, port.parse().ok()),
            None if text.bytes().all(|byte| byte.is_ascii_digit()) => ("127.0.0.1", text.parse().ok()),
            _ => (text, Some(DEFAULT_PORT)),
        };
        let host = host.trim_matches(['[', ']']).to_owned();
        let is_host =
            !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
        let port = port.filter(|_| is_host);
        let port =
            port.ok_or_else(|| Error::usage(format!("`{text}` is not an address such as 127.0.0.1:7809")))?;
        Ok(Self { host, port, ..Self::default() })
    }
}

//! The server's errors and the network's, each with its kind.

use std::fmt::Display;

use trail::{Error, Kind};

/// An error that still has its SQLSTATE.
#[derive(Debug)]
pub struct Failure {
    code: String,
    error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { code: String::new(), error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl Failure {
    pub const DENIED: &str = "42501";
    pub const IN_USE: &str = "55006";
    pub const LOCK_TIMEOUT: &str = "55P03";
    pub const NO_SUCH_COLUMN: &str = "42703";
    pub const NO_SUCH_TABLE: &str = "42P01";
    pub const NO_UNICODE: &str = "22P05";
    pub const NO_SUCH_OBJECT: &str = "42704";
    pub const NOT_IN_STATE: &str = "55000";

    /// A value of a query's answer is not of its column's type. It has the code that the server gives for that.
    pub fn misfit() -> Self {
        Self { code: "22P02".to_owned(), error: super::malformed("a value") }
    }

    /// A query's name has meant another table or column than the wanted one, which is as if that were missing.
    pub fn renamed() -> Self {
        Self {
            code: Self::NO_SUCH_COLUMN.to_owned(),
            error: Error::data("a table or a column has been renamed"),
        }
    }

    pub fn is(&self, code: &str) -> bool {
        self.code == code
    }

    /// Whether the server has refused a statement, and the connection lives on.
    pub fn is_refusal(&self) -> bool {
        !self.code.is_empty() && self.error.kind() != Kind::Unreachable || self.is(Self::LOCK_TIMEOUT)
    }

    pub(super) fn of_network(server: &str, cause: &dyn Display) -> Self {
        Error::unreachable(format!("{server}: {cause}"))
            .hint("Check that the server runs, and its address.")
            .into()
    }

    /// From version 18 on, a publication that is missing is only a warning, after which its changes are skipped.
    pub(super) fn of_notice(server: &str, body: &[u8]) -> Option<Self> {
        let is_fatal = field(body, b'V') == "WARNING" && field(body, b'C') == Self::NOT_IN_STATE;
        is_fatal.then(|| Self::of_server(server, body))
    }

    pub(super) fn of_server(server: &str, body: &[u8]) -> Self {
        let (code, message, hint) = (field(body, b'C'), field(body, b'M'), field(body, b'H'));
        let word = |cause: &dyn Display| format!("{server}: {cause} (SQLSTATE {code})");
        let error = match (code.get(..2).unwrap_or(""), &*code) {
            // These quote a value.
            ("22", _) => Error::quoting(&message, word).hint(super::MEND_VALUE),
            (_, "08P01") => {
                Error::service(word(&message)).hint("Connect to PostgreSQL itself, with no pooler between.")
            }
            ("08" | "40" | "57", _) | (_, "53300" | Self::IN_USE | Self::LOCK_TIMEOUT) => {
                Error::unreachable(word(&message))
            }
            ("28" | "3D", _) => Error::service(word(&message)).hint(
                "Check the user, the password and the database of SOURCEDB, and the server's pg_hba.conf.",
            ),
            _ if hint.is_empty() => {
                Error::service(word(&message)).hint("`extract doctor` checks what the group needs.")
            }
            _ => Error::service(word(&message)).hint(hint),
        };
        Self { code, error }
    }
}

fn field(body: &[u8], tag: u8) -> String {
    let found = body.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[tag]));
    String::from_utf8_lossy(found.unwrap_or_default()).into_owned()
}

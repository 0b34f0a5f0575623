//! Passwords and keys.

use std::fmt;

/// What stands for a secret wherever text is shown.
pub(crate) const HIDDEN: &str = "********";

/// Text that never prints.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text, for the one call that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

/// Whether a name, or a value with settings inside it, speaks of a secret.
pub(crate) fn mentions_secret(text: &str) -> bool {
    const SIGNS: [&str; 9] =
        ["passw", "pwd", "secret", "jaas", "credential", "user.info", "userinfo", "keystore.key", "key.pem"];
    const QUERY_SIGNS: [&str; 4] = ["token", "key=", "sig", "auth"];
    let text = text.to_ascii_lowercase();
    let has_login = |url: &str| url.split_once('@').is_some_and(|(login, _)| login.contains(':'));
    let has_token = |url: &str| {
        url.split_once('?').is_some_and(|(_, query)| QUERY_SIGNS.iter().any(|sign| query.contains(sign)))
    };
    SIGNS.iter().any(|sign| text.contains(sign))
        || text.split("://").skip(1).any(|url| has_login(url) || has_token(url))
}

//! Passwords and keys.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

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

/// Whether a name, or text with settings inside it, speaks of a secret.
pub(crate) fn mentions_secret(text: &str) -> bool {
    const SIGNS: [&str; 9] =
        ["passw", "pwd", "secret", "jaas", "credential", "user.info", "userinfo", "keystore.key", "key.pem"];
    let lower = text.to_ascii_lowercase();
    SIGNS.iter().any(|sign| lower.contains(sign)) || without_secrets(text) != text
}

/// Whether a property's value is a secret. One that `is_unknown` may be one under a misspelt or a foreign name.
pub(crate) fn names_secret(key: &str, is_unknown: bool) -> bool {
    const PLACES: [&str; 6] = ["source", "location", "file", "path", "type", "provider"];
    const LIKELY: [&str; 7] = ["key", "token", "auth", "pass", "pw", "psw", "header"];
    const ENDS: [&str; 3] = ["pin", "phrase", "string"];
    const SETTINGS: [&str; 6] = ["templ", "delimiter", "handling", "mode", "class", "include"];
    let key = key.to_ascii_lowercase();
    let last = key.rsplit('.').next().unwrap_or_default();
    let ends_like = |word: &str| {
        let mut ends =
            last.char_indices().map(|(at, _)| &last[at..]).filter(|end| end.len().abs_diff(word.len()) <= 2);
        ends.any(|end| strsim::osa_distance(end, word) <= 2)
    };
    let is_likely = || {
        let has = |words: &[&str]| words.iter().any(|word| last.contains(word));
        let is_place = PLACES.iter().any(|place| last.ends_with(place));
        has(&LIKELY) && !has(&SETTINGS) && !is_place
            || ENDS.iter().any(|word| last.ends_with(word))
            || ["password", "secret"].into_iter().any(ends_like)
    };
    mentions_secret(&key) && !PLACES.iter().any(|place| last.ends_with(place)) || is_unknown && is_likely()
}

/// With the password of a url hidden, and all that follows a setting inside it that has a secret's name.
pub(crate) fn without_secrets(value: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let setting = r"(?is)((?:(?:passw|pwd|secret|credential|token|user\.?info)[\w.]*\s*[=:]|(?:key\w*|sig|signature|auth)=|\b(?:Bearer|Basic) )).+";
        // A value is often shown because it is malformed, so the last form needs no scheme.
        [setting, r"(?s)(://[^:/]*:).*@", r"(?is)^(jdbc:oracle:\w+:[^/]+/|[^:/]+[:/]).*@"]
            .map(|text| Regex::new(text).expect("the patterns are constant"))
    });
    let [setting, in_url, bare] = &*PATTERNS;
    let login = if value.contains("://") { in_url } else { bare };
    // A setting's secret may hold an `@`, which must not be taken for the end of a login.
    match setting.find(value) {
        Some(found)
            if let Some(start) = login.captures(value).and_then(|parts| parts.get(1))
                && start.end() <= found.start() =>
        {
            format!("{}{HIDDEN}", &value[..start.end()])
        }
        Some(_) => setting.replace(value, format!("${{1}}{HIDDEN}")).into_owned(),
        None => login.replace(value, format!("${{1}}{HIDDEN}@")).into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_secrets_are_hidden() {
        for (value, shown) in [
            ("/etc/secrets/client.jks", "/etc/secrets/client.jks"),
            ("mongodb://app:p@s/s@a:1,b:2/?replicaSet=rs", "mongodb://app:********@a:1,b:2/?replicaSet=rs"),
            (
                "jdbc:hive2://db:1/x;ssl=true;trustStorePassword=a;b",
                "jdbc:hive2://db:1/x;ssl=true;trustStorePassword=********",
            ),
            ("postgres://db:1/x?password=a@b", "postgres://db:********"),
            ("jdbc:oracle:thin:scott/tiger@db:1521/x", "jdbc:oracle:thin:scott/********@db:1521/x"),
            ("-Xmx1g -Daws.secretKey=a -Db=c", "-Xmx1g -Daws.secretKey=********"),
            ("postgres://me@corp:s@db/x", "postgres://me@corp:********@db/x"),
            ("postgres://me@db:5432/x", "postgres://me@db:5432/x"),
            ("me:s@db:8080", "me:********@db:8080"),
            ("postgres:/me:s@db/x", "postgres:********@db/x"),
            ("scott/tiger@db", "scott/********@db"),
            ("a://h/?private_key_base64=s", "a://h/?private_key_base64=********"),
            ("Authorization: Bearer s", "Authorization: Bearer ********"),
            ("https://h/p?sig=a", "https://h/p?sig=********"),
        ] {
            assert_eq!(without_secrets(value), shown);
        }
        for key in [
            "h.pasword",
            "h.passwrod",
            "h.hivePasswd",
            "h.accountKey",
            "h.sasToken",
            "h.secrte",
            "h.privateKeyPem",
            "h.tokenValue",
            "h.psw",
            "h.connectionString",
        ] {
            assert!(names_secret(key, true), "{key}");
        }
        for key in ["h.maxFileSiz", "basic.auth.credentials.source", "h.credentialsFile", "h.contactPoints"] {
            assert!(!names_secret(key, true), "{key}");
        }
        assert!(!names_secret("h.insertOpKey", false) && names_secret("h.Password", false));
    }
}

//! TLS and SASL, from the Java client's settings.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use rdkafka::ClientConfig;
use regex::Regex;
use trail::{Error, Result};

use super::stores::Stores;
use super::translation::Translation;

const JAAS: &str = "sasl.jaas.config";

pub struct Security {
    /// `None` without TLS.
    stores: Option<Stores>,
}

impl Security {
    pub fn read(file: &mut Translation, home: &Path) -> Self {
        const PROTOCOL: &str = "security.protocol";
        let protocols = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"].map(|name| (name, name));
        let protocol = file.take(&[PROTOCOL]).choice(PROTOCOL, &protocols).unwrap_or("PLAINTEXT");
        file.config.set(PROTOCOL, protocol);
        let (uses_tls, uses_sasl) = (protocol.ends_with("SSL"), protocol.starts_with("SASL"));
        for (prefix, is_used) in [("ssl.", uses_tls), ("sasl.", uses_sasl)] {
            let has_prefix = |key: &&str| key.to_ascii_lowercase().starts_with(prefix);
            for key in file.scope.keys().into_iter().filter(has_prefix).filter(|_| !is_used) {
                file.take(&[key]).no_effect(key, &format!("{PROTOCOL} is {protocol}"));
            }
        }
        if uses_sasl {
            sasl(file);
        }
        Self { stores: uses_tls.then(|| tls(file, home)) }
    }

    /// Opens the stores, and adds what they hold.
    pub fn complete(&self, config: &mut ClientConfig) -> Result<()> {
        let Some(stores) = &self.stores else { return Ok(()) };
        if let Some(authorities) = stores.authorities()? {
            config.set("ssl.ca.pem", authorities);
        }
        if let Some(identity) = stores.identity()? {
            config.set("ssl.certificate.pem", identity.chain).set("ssl.key.pem", identity.key.expose());
        }
        Ok(())
    }
}

fn tls(file: &mut Translation, home: &Path) -> Stores {
    const HOST_CHECK: &str = "ssl.endpoint.identification.algorithm";
    if let Some(algorithm) = file.text(HOST_CHECK) {
        file.set(HOST_CHECK, HOST_CHECK, if algorithm.is_empty() { "none" } else { algorithm });
    }
    ciphers(file);
    let scope = file.take(&["ssl.protocol", "ssl.enabled.protocols"]);
    for key in ["ssl.protocol", "ssl.enabled.protocols"] {
        scope.no_effect(key, "the newest version that both ends know is used; openssl.cnf sets the oldest");
    }
    // librdkafka's own way to give a key in a file needs this too.
    if let Some(password) = scope.has("ssl.key.location").then(|| scope.secret("ssl.key.password")).flatten()
    {
        file.set("ssl.key.password", "ssl.key.password", password.expose());
    }
    Stores::read(file, "", home)
}

/// Java has the standard names, and OpenSSL its own.
fn ciphers(file: &mut Translation) {
    const KEY: &str = "ssl.cipher.suites";
    let Some(names) = file.take(&[KEY]).list(KEY) else { return };
    let mut translated = Vec::new();
    for name in names {
        let is_standard =
            (name.starts_with("TLS_") || name.starts_with("SSL_")) && !name.contains(['\0', ':']);
        match is_standard.then(|| openssl::ssl::cipher_name(&name.replacen("SSL_", "TLS_", 1))) {
            None => translated.push(name),
            Some("(NONE)") => {
                file.scope.reject(KEY, &format!("OpenSSL knows no cipher suite {name}; leave it out"))
            }
            Some(own) if own.starts_with("TLS_") => {
                file.scope.note(KEY, "it limits TLS 1.2; the suites of TLS 1.3 are those of openssl.cnf");
            }
            Some(own) => translated.push(own),
        }
    }
    match translated.is_empty() {
        true => {
            file.scope.no_effect(KEY, "it lists no suite of TLS 1.2, and openssl.cnf sets those of TLS 1.3")
        }
        false => file.set(KEY, KEY, &translated.join(":")),
    }
}

fn sasl(file: &mut Translation) {
    for key in
        file.scope.keys().into_iter().filter(|key| key.to_ascii_lowercase().starts_with("sasl.oauthbearer."))
    {
        file.take(&[key]).no_effect(key, "the mechanism is not OAUTHBEARER");
    }
    let scope = file.take(&["sasl.mechanism", "sasl.mechanisms", JAAS]);
    let key = if scope.has("sasl.mechanisms") { "sasl.mechanisms" } else { "sasl.mechanism" };
    let mechanisms = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "GSSAPI"].map(|name| (name, name));
    let chosen = if scope.has(key) { scope.choice(key, &mechanisms) } else { Some("GSSAPI") };
    let options = scope.parsed(JAAS, jaas_options);
    let Some(mechanism) = chosen else { return };
    file.config.set("sasl.mechanism", mechanism);
    let names: &[_] = if mechanism == "GSSAPI" {
        if !cfg!(feature = "kerberos") {
            scope.reject(key, "GSSAPI (Kerberos), Java's default, needs a build with `--features kerberos`");
        }
        if options.as_ref().is_none_or(|options| !options.contains_key("keytab"))
            && !scope.has("sasl.kerberos.keytab")
        {
            // Another program must then keep the ticket cache filled.
            file.config.set("sasl.kerberos.min.time.before.relogin", "0");
        }
        &[
            ("principal", "sasl.kerberos.principal"),
            ("keytab", "sasl.kerberos.keytab"),
            ("servicename", "sasl.kerberos.service.name"),
        ]
    } else {
        let has = |option: &str| {
            scope.has(&format!("sasl.{option}")) || options.iter().any(|all| all.contains_key(option))
        };
        if !(has("username") && has("password")) && (options.is_some() || !scope.has(JAAS)) {
            scope.reject(JAAS, "it must give username=\"...\" and password=\"...\"; no JAAS file is read");
        }
        &[("username", "sasl.username"), ("password", "sasl.password")]
    };
    for (option, name) in names {
        let Some(value) = options.as_ref().and_then(|options| options.get(*option)) else { continue };
        // librdkafka writes these into a shell command that runs kinit.
        if mechanism == "GSSAPI" && !value.chars().all(|c| c.is_alphanumeric() || "/@._-+:".contains(c)) {
            scope.reject(JAAS, &format!("its {option} may hold only letters, digits and / @ . _ - + :"));
        }
        file.set(JAAS, name, value);
    }
    if options.is_some_and(|options| options.get("tokenauth").is_some_and(|value| value == "true")) {
        scope.refuse(JAAS, "delegation tokens are not supported; log in with SCRAM, PLAIN or a certificate");
    }
}

/// The options of `Module required name="value" ...;`, by their names in lower case.
fn jaas_options(text: &str) -> Result<HashMap<String, String>> {
    const OPTION: &str = r#"\s*([\w.]+)\s*=\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([^\s;"']+))"#;
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let whole =
            format!(r"^\s*[\w.$]+\s+(?i:required|requisite|sufficient|optional)\b((?:{OPTION})*)\s*;?\s*$");
        [&whole, OPTION, r"\\(.)"].map(|pattern| Regex::new(pattern).expect("the patterns are constant"))
    });
    let [whole, option, escape] = &*PATTERNS;
    let options = whole.captures(text).and_then(|parts| parts.get(1)).ok_or_else(|| {
        Error::usage("it must have the form `LoginModule required username=\"...\" password=\"...\";`")
    })?;
    let pair = |parts: regex::Captures| {
        let value = (2..=4).find_map(|group| parts.get(group)).map_or("", |value| value.as_str());
        (parts[1].to_ascii_lowercase(), escape.replace_all(value, "$1").into_owned())
    };
    Ok(option.captures_iter(options.as_str()).map(pair).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jaas_values_may_hold_quotes_semicolons_and_the_names_of_other_options() {
        let text =
            r#"a.b.PlainLoginModule required  username = 'al ice' password="x\"; username=y\\" debug=true;"#;
        let options = jaas_options(text).unwrap();
        assert_eq!((&*options["username"], &*options["password"]), ("al ice", r#"x"; username=y\"#));
        let error = jaas_options(r#"Module required password="hunter2"#).unwrap_err();
        assert!(!error.to_string().contains("hunter2"));
    }
}

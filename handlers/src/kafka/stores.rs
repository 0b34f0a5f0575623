//! Trust stores and key stores in PEM, PKCS#12 or Java's JKS, all turned into PEM. Their content tells which.

use std::path::{Path, PathBuf};

use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::x509::X509;
use params::Secret;
use trail::{Error, IoContext, Result};

use super::translation::Translation;

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

pub struct Stores {
    trust: Option<Store>,
    keys: Option<Store>,
    key_password: Option<Secret>,
}

struct Store {
    /// The key that names it.
    setting: String,
    location: Location,
    password: Option<Secret>,
}

enum Location {
    File(PathBuf),
    Text(Secret),
}

/// A client's certificates and private key, in PEM.
pub struct Identity {
    pub chain: String,
    pub key: Secret,
}

#[derive(Default)]
struct Content {
    certificates: Vec<X509>,
    key: Option<PKey<Private>>,
}

type Opened = Result<Content, Box<dyn std::error::Error>>;

impl Stores {
    /// Reads the keys that begin with `prefix` and `ssl.`. No file is opened yet.
    pub fn read(file: &mut Translation, prefix: &str, home: &Path) -> Self {
        let mut secret = |name: &str| {
            let key = format!("{prefix}ssl.{name}");
            file.take(&[&key]).secret(&key).filter(|secret| !secret.expose().is_empty())
        };
        let key_password = secret("key.password");
        let inline_identity = [secret("keystore.key"), secret("keystore.certificate.chain")];
        let inline_identity: Vec<_> = inline_identity.iter().flatten().map(Secret::expose).collect();
        let inline_trust = secret("truststore.certificates").map(|text| text.expose().to_owned());
        let passwords = [secret("truststore.password"), secret("keystore.password")];
        let mut store = |kind: &str, inline: Option<String>, password| {
            let [setting, type_key] = ["location", "type"].map(|last| format!("{prefix}ssl.{kind}.{last}"));
            file.take(&[&type_key]).choice(&type_key, &[("JKS", ()), ("PKCS12", ()), ("PEM", ())]);
            let path = file.text(&setting).filter(|path| !path.is_empty());
            if path.is_some() && inline.is_some() {
                file.scope.reject(&setting, "the store is also given as text; keep one of the two");
            }
            let inline = inline.map(|text| Location::Text(Secret::new(restore_lines(&text))));
            path.map(|path| Location::File(home.join(path))).or(inline).map(|location| Store {
                setting,
                location,
                password,
            })
        };
        let [trust_password, keys_password] = passwords;
        let trust = store("truststore", inline_trust, trust_password);
        let keys = store(
            "keystore",
            Some(inline_identity.join("\n")).filter(|text| !text.is_empty()),
            keys_password,
        );
        Self { trust, keys, key_password }
    }

    /// `None` if the system's authorities are to be trusted.
    pub fn authorities(&self) -> Result<Option<String>> {
        self.trust.as_ref().map(|store| store.pem(&store.open(None)?.certificates)).transpose()
    }

    pub fn identity(&self) -> Result<Option<Identity>> {
        let Some(store) = &self.keys else { return Ok(None) };
        let password = self.key_password.as_ref().or(store.password.as_ref()).map_or("", Secret::expose);
        let content = store.open(Some(password))?;
        let key = content.key.ok_or_else(|| store.fault("it holds no private key"))?;
        let key = key.private_key_to_pem_pkcs8().map_err(|cause| store.fault(cause))?;
        Ok(Some(Identity {
            chain: store.pem(&content.certificates)?,
            key: Secret::new(String::from_utf8_lossy(&key)),
        }))
    }
}

impl Store {
    /// With a `key_password`, gives the key and its chain; without, the certificates to trust.
    fn open(&self, key_password: Option<&str>) -> Result<Content> {
        let bytes = match &self.location {
            Location::File(path) => {
                std::fs::read(path).doing("read", path).map_err(|error| error.at(&self.setting))?
            }
            Location::Text(text) => text.expose().into(),
        };
        let password = self.password.as_ref().map(Secret::expose);
        let opened = if bytes.starts_with(&JKS_MAGIC) {
            from_jks(&bytes, password, key_password)
        } else if memchr::memmem::find(&bytes, b"-----BEGIN ").is_some() {
            from_pem(&bytes, key_password)
        } else {
            from_pkcs12(&bytes, password.unwrap_or_default())
        };
        opened.map_err(|cause| self.fault(cause))
    }

    fn pem(&self, certificates: &[X509]) -> Result<String> {
        if certificates.is_empty() {
            return Err(self.fault("it holds no certificate"));
        }
        let blocks: Result<Vec<_>, _> = certificates.iter().map(|certificate| certificate.to_pem()).collect();
        Ok(String::from_utf8_lossy(&blocks.map_err(|cause| self.fault(cause))?.concat()).into_owned())
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        let place = match &self.location {
            Location::File(path) => format!("{}={}", self.setting, path.display()),
            Location::Text(_) => self.setting.replace(".location", ".*"),
        };
        Error::usage(format!("{place}: the store cannot be used: {cause}")).hint(
            "Check its password, and that it is PEM, PKCS#12 or JKS. `keytool -importkeystore` renews a store \
             whose ciphers OpenSSL no longer takes.",
        )
    }
}

fn from_pem(bytes: &[u8], key_password: Option<&str>) -> Opened {
    let key = key_password.map(|password| PKey::private_key_from_pem_passphrase(bytes, password.as_bytes()));
    Ok(Content { certificates: X509::stack_from_pem(bytes)?, key: key.transpose()? })
}

fn from_pkcs12(bytes: &[u8], password: &str) -> Opened {
    let parsed = Pkcs12::from_der(bytes)?.parse2(password)?;
    let certificates = parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect();
    Ok(Content { certificates, key: parsed.pkey })
}

fn from_jks(bytes: &[u8], password: Option<&str>, key_password: Option<&str>) -> Opened {
    let mut store = jks::KeyStore::new();
    match store.load(bytes, password.unwrap_or_default().as_bytes()) {
        // As in Java, a store that is given no password is read without its integrity check.
        Err(jks::KeyStoreError::InvalidDigest) if password.is_none() => {}
        loaded => loaded?,
    }
    let (mut content, mut aliases) = (Content::default(), store.aliases());
    aliases.sort();
    for alias in aliases {
        let certificates = match (store.is_private_key_entry(&alias), key_password) {
            (true, Some(password)) if content.key.is_none() => {
                let entry = store.get_private_key_entry(&alias, password.as_bytes())?;
                content.key = Some(PKey::private_key_from_pkcs8(&entry.private_key)?);
                entry.certificate_chain
            }
            (true, None) => {
                store.get_private_key_entry_certificate_chain(&alias)?.into_iter().take(1).collect()
            }
            (false, None) => vec![store.get_trusted_certificate_entry(&alias)?.certificate],
            (_, Some(_)) => continue,
        };
        for certificate in certificates {
            content.certificates.push(X509::from_der(&certificate.content)?);
        }
    }
    Ok(content)
}

/// A property that is continued over several lines loses the line breaks that OpenSSL needs.
fn restore_lines(pem: &str) -> String {
    let mut text = String::new();
    for part in pem.split("-----").map(str::trim).filter(|part| !part.is_empty()) {
        if part.starts_with("BEGIN ") || part.starts_with("END ") {
            text += &format!("-----{part}-----\n");
        } else {
            let digits: Vec<_> = part.chars().filter(|c| !c.is_whitespace()).collect();
            text.extend(digits.chunks(64).flat_map(|line| line.iter().chain(&['\n'])));
        }
    }
    text
}

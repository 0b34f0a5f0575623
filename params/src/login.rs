//! A login to a source database.

use std::fmt::{self, Display};
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use trail::{Error, Result};

use crate::Secret;

const POSTGRES_SCHEME: &str = "postgres://";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Login {
    Given(Credentials),
    /// One to look up. With no domain, GoldenGate's default one.
    Alias {
        alias: String,
        domain: Option<String>,
        is_sysdba: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Credentials {
    /// Empty if a wallet or the operating system vouches for the login.
    pub user: String,
    pub password: Option<Secret>,
    /// A net service name, an Easy Connect string, or PostgreSQL's url without its login. Empty for the instance that
    /// `ORACLE_SID` names.
    pub service: String,
    pub is_sysdba: bool,
}

impl Credentials {
    pub fn is_for_postgres(&self) -> bool {
        self.service.starts_with(POSTGRES_SCHEME)
    }
}

/// `user[/password][@service]`, `/[@service]`, or a url of `oracle://` or `postgres://`.
impl FromStr for Credentials {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            Error::usage("the login is neither user[@service] nor a url such as oracle://user:password@host:port/service or postgres://user@host/database")
                .hint("In a URL, write special characters of the user and the password as %XX.")
        };
        let decode = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| malformed());
        let (user, password, service) = match text.split_once("://") {
            Some((scheme, rest))
                if ["postgres", "postgresql", "jdbc:postgresql"].contains(&&*scheme.to_ascii_lowercase()) =>
            {
                let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
                // The `@` may lie in an option, whose rest must not be shown as the host.
                if login.contains("?password=") || login.contains("&password=") {
                    return Err(malformed());
                }
                let ((mut user, mut password), (place, query)) =
                    (split_off(login, ':'), split_off(place, '?'));
                let mut options = Vec::new();
                for option in query.split('&').filter(|option| !option.is_empty()) {
                    match split_off(option, '=') {
                        ("user", value) => user = value,
                        ("password", value) => password = value,
                        _ => options.push(option),
                    }
                }
                // With no `@`, what follows a colon may be a password.
                let hosts =
                    split_off(place, '/').0.split(',').map(|host| host.rsplit(']').next().unwrap_or(""));
                if !hosts
                    .map(|host| split_off(host, ':').1)
                    .all(|port| port.is_empty() || port.parse::<u16>().is_ok())
                {
                    return Err(malformed());
                }
                let mark = if options.is_empty() { "" } else { "?" };
                (
                    decode(user)?,
                    decode(password)?,
                    format!("{POSTGRES_SCHEME}{place}{mark}{}", options.join("&")),
                )
            }
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("oracle") => {
                let (login, place) =
                    rest.rsplit_once('@').filter(|(_, place)| place.contains('/')).ok_or_else(malformed)?;
                let (user, password) = split_off(login, ':');
                (decode(user)?, decode(password)?, format!("//{place}"))
            }
            Some((before, _)) if !before.contains('@') => return Err(malformed()),
            _ => {
                let (login, service) = text.rsplit_once('@').unwrap_or((text, ""));
                let (user, password) = split_off(login, '/');
                (user.to_owned(), password.to_owned(), service.to_owned())
            }
        };
        let password = (!password.is_empty()).then(|| Secret::new(password));
        Ok(Self { user, password, service, is_sysdba: false })
    }
}

fn split_off(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

/// Without the password.
impl Display for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.service.strip_prefix(POSTGRES_SCHEME) {
            return write!(
                f,
                "{POSTGRES_SCHEME}{}{}{place}",
                self.user,
                if self.user.is_empty() { "" } else { "@" }
            );
        }
        f.write_str(if self.user.is_empty() { "/" } else { &self.user })?;
        if self.service.is_empty() { Ok(()) } else { write!(f, "@{}", self.service) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_parts_and_prints_without_the_password() {
        for (text, shown, password) in [
            ("c##cdc@//db:1521/ORCL", "c##cdc@//db:1521/ORCL", None),
            ("cdc/p@ss@orcl", "cdc@orcl", Some("p@ss")),
            ("cdc@tcps://db:2484/x", "cdc@tcps://db:2484/x", None),
            ("/@wallet", "/@wallet", None),
            ("oracle://c%23%23cdc:p%40:s@db:1521/FREE", "c##cdc@//db:1521/FREE", Some("p@:s")),
            (
                "postgresql://cdc:p@s/s@a:1,[::1]:2/shop?sslmode=require",
                "postgres://cdc@a:1,[::1]:2/shop?sslmode=require",
                Some("p@s/s"),
            ),
            ("jdbc:postgresql://db/shop?user=cdc&password=p%26", "postgres://cdc@db/shop", Some("p&")),
        ] {
            let credentials: Credentials = text.parse().unwrap();
            assert_eq!(
                (credentials.to_string().as_str(), credentials.password.as_ref().map(Secret::expose)),
                (shown, password)
            );
        }
        for text in [
            "oracle://cdc:hunter2",
            "postgres://cdc:hunter2",
            "postgres://db/x?password=a@hunter2",
            "mysql://cdc:hunter2@db/x",
        ] {
            assert!(!text.parse::<Credentials>().unwrap_err().to_string().contains("hunter2"));
        }
    }
}

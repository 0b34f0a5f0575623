//! Named keys, in a file that only its owner may read. Each line is a name and `0x` with hexadecimal digits.

use std::fmt;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::disk::random_bytes;
use crate::{Error, IoContext, Result, disk};

const MIN_KEY_BYTES: usize = 16;
const MAX_NAME_BYTES: usize = 64;

#[derive(Clone)]
pub struct Key {
    name: String,
    bytes: Vec<u8>,
}

impl Key {
    /// In lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The secret, for the one call that needs it.
    pub fn expose(&self) -> &[u8] {
        &self.bytes
    }

    /// Checks that `name` can name a key. Case does not count.
    pub fn check_name(name: &str) -> Result<String> {
        let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        if (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_part) {
            return Ok(name.to_ascii_lowercase());
        }
        Err(Error::usage(format!("a key's name is 1 to {MAX_NAME_BYTES} letters, digits, `_`, `-` or `.`")))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({})", self.name)
    }
}

/// A home's `ENCKEYS`. It is read at each lookup, so a running process finds a key that was added later.
#[derive(Clone, Debug)]
pub struct KeyFile(PathBuf);

/// That of the current folder, which is every program's home.
impl Default for KeyFile {
    fn default() -> Self {
        Self::in_home(Path::new(""))
    }
}

impl KeyFile {
    pub fn in_home(home: &Path) -> Self {
        Self(home.join("ENCKEYS"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn key(&self, name: &str) -> Result<Key> {
        let name = Key::check_name(name)?;
        self.keys()?.into_iter().find(|key| key.name == name).ok_or_else(|| {
            Error::usage(format!("{} has no key named {name}", self.0.display())).hint(format!(
                "Copy its line from the host that has it. For a key that is not in use yet, run: trail keygen {name}"
            ))
        })
    }

    /// Adds a random key of 256 bits.
    pub fn generate(&self, name: &str) -> Result<()> {
        let (name, path) = (Key::check_name(name)?, &self.0);
        let mut file =
            File::options().append(true).create(true).mode(0o600).open(path).doing("open", path)?;
        file.lock().doing("lock", path)?;
        if self.keys()?.iter().any(|key| key.name == name) {
            return Err(Error::usage(format!("{} already has a key named {name}", path.display()))
                .hint("Choose another name. What was written with a key is lost if that key is replaced."));
        }
        let text = self.text()?;
        let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        let line = format!("{separator}{name} 0x{}\n", hex::encode_upper(random_bytes::<32>()?));
        file.write_all(line.as_bytes()).and_then(|()| file.sync_all()).doing("write", path)?;
        let folder = disk::folder_of(path);
        disk::os().sync_dir(folder).doing("sync", folder)
    }

    fn text(&self) -> Result<String> {
        let path = &self.0;
        let Some(mut file) = File::open(path).if_present("open", path)? else { return Ok(String::new()) };
        if file.metadata().doing("read", path)?.permissions().mode() & 0o037 != 0 {
            return Err(Error::usage(format!("{} holds keys, but other users have access", path.display()))
                .hint(format!("Run: chmod 600 {}", path.display())));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).doing("read", path)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn keys(&self) -> Result<Vec<Key>> {
        let mut keys: Vec<Key> = Vec::new();
        for (number, line) in (1..).zip(self.text()?.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if line.is_empty() || line.starts_with('#') || line.starts_with("--") {
                continue;
            }
            let at_line = |error: Error| error.at(format_args!("{}:{number}", self.0.display()));
            let key = parse_line(line).map_err(at_line)?;
            if keys.iter().any(|known| known.name == key.name && known.bytes != key.bytes) {
                let error = Error::usage(format!("an earlier line gives {} another value", key.name));
                return Err(at_line(error).hint("Keep the one that is in use."));
            }
            keys.push(key);
        }
        Ok(keys)
    }
}

/// An error never shows the line: any part of it may be the secret.
fn parse_line(line: &str) -> Result<Key> {
    let (name, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let value = value.trim();
    let bytes = match value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) => Some(text.as_bytes().to_vec()),
        None => hex::decode(value.strip_prefix("0x").or(value.strip_prefix("0X")).unwrap_or(value)).ok(),
    };
    let bytes = bytes.filter(|bytes| bytes.len() >= MIN_KEY_BYTES).ok_or_else(|| {
        Error::usage(format!(
            "expected a name, then 0x and at least {} hexadecimal digits",
            2 * MIN_KEY_BYTES
        ))
        .hint("`trail keygen NAME` adds such a line.")
    })?;
    Ok(Key { name: Key::check_name(name)?, bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generated_key_is_private_and_is_never_replaced() {
        let home = tempfile::tempdir().unwrap();
        let keys = KeyFile::in_home(home.path());
        keys.generate("Main").unwrap();
        let first = keys.key("MAIN").unwrap();
        assert!(keys.generate("main").unwrap_err().message().contains("already has"));
        keys.generate("other").unwrap();
        assert_eq!((keys.key("main").unwrap().expose(), first.expose().len()), (first.expose(), 32));
        assert_ne!(keys.key("other").unwrap().expose(), first.expose());

        std::fs::set_permissions(keys.path(), std::fs::Permissions::from_mode(0o644)).unwrap();
        assert!(keys.key("main").unwrap_err().to_string().contains("chmod 600"));
    }

    #[test]
    fn lines_are_read_as_editors_save_them_and_a_bad_one_is_not_shown() {
        let home = tempfile::tempdir().unwrap();
        let keys = KeyFile::in_home(home.path());
        keys.generate("x").unwrap();
        let text = "\u{feff}# keys\r\n\r\nA\t0x000102030405060708090a0B0c0d0e0f \r\nb \"sixteen letters!\"";
        std::fs::write(keys.path(), text).unwrap();
        assert_eq!(keys.key("a").unwrap().expose(), Vec::from_iter(0..16));
        assert_eq!(keys.key("b").unwrap().expose(), b"sixteen letters!");

        std::fs::write(keys.path(), "# short\na 0xC0FFEE\n").unwrap();
        let error = keys.key("a").unwrap_err().to_string();
        assert!(error.contains("ENCKEYS:2") && !error.contains("C0FFEE"), "{error}");
    }
}

//! Reads the text files that users write.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use trail::{Error, IoContext, Kind, Result};

use crate::limits::MAX_TEXT;

/// The text of a file that a user wrote. See [`decode_text`].
pub fn read_text(path: &Path) -> Result<String> {
    read_text_up_to(path, MAX_TEXT as u64)
}

/// Like [`read_text`], for a kind of file that may have up to `limit` bytes.
pub fn read_text_up_to(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    // A pipe has no length to go by.
    let len = File::open(path).and_then(|file| match file.metadata()?.len() {
        len if len > limit => Ok(len),
        _ => file.take(limit + 1).read_to_end(&mut bytes).map(|len| len as u64),
    });
    if len.doing("read", path).map_err(|error| error.into_kind(Kind::Usage))? > limit {
        return Err(Error::usage(format!(
            "{} is larger than the limit of {} MiB",
            path.display(),
            limit >> 20
        ))
        .hint("Check that it is the file that was meant."));
    }
    decode_text(&bytes, |line| format!("{}:{line}", path.display()))
}

/// Like [`read_text`], for a file of secrets, which only its owner may change, and only its group read too.
pub fn read_private_text(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    if std::fs::metadata(path).doing("read", path)?.permissions().mode() & 0o037 != 0 {
        return Err(Error::usage(format!("{} holds secrets, but other users have access", path.display()))
            .hint(format!("Run: chmod 600 {}", path.display())));
    }
    Ok(text)
}

/// Decodes UTF-8, or the UTF-16 that a byte order mark announces. Every line of the result ends in a plain
/// newline. `place` names a line, by its number, for a message.
pub fn decode_text(bytes: &[u8], place: impl FnOnce(usize) -> String) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // DOS editors end a file with Ctrl-Z. One that was converted twice has two carriage returns.
    let text =
        text.trim_end_matches('\u{1a}').replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n");
    let (at, cause) = match (text.find('\0'), text.find(char::REPLACEMENT_CHARACTER)) {
        (Some(at), _) => (at, "holds zero bytes, as UTF-16 without a byte order mark does".to_owned()),
        (None, Some(at)) if is_malformed => (at, format!("is not {}", encoding.name())),
        _ => return Ok(text),
    };
    Err(Error::usage(format!("the line {cause}"))
        .at(place(1 + text[..at].matches('\n').count()))
        .hint("Save the file as UTF-8, or convert it with iconv."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    fn decoded(bytes: &[u8]) -> Result<String> {
        decode_text(bytes, |line| format!("f:{line}"))
    }

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let text = "-- café \u{fffd}\nTABLE a.b;\n";
        let marked = format!("\u{feff}{text}");
        for bytes in [
            marked.clone().into(),
            text.replace('\n', "\r\n").into(),
            text.replace('\n', "\r").into(),
            text.replace('\n', "\r\r\n").into(),
            format!("{text}\u{1a}").into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ] {
            assert_eq!(decoded(&bytes).unwrap(), text);
        }
    }

    #[test]
    fn any_other_encoding_is_refused_with_its_line() {
        for (bytes, start) in [
            (b"a\r\nb\r-- caf\xe9\n".into(), "f:3: the line is not UTF-8"),
            (b"\xff\xfea\0\n\0\0\xd8".into(), "f:2: the line is not UTF-16LE"),
            (utf16("é\n", u16::to_le_bytes), "f:1: the line holds zero bytes"),
            (utf16("a\n", u16::to_be_bytes), "f:1: the line holds zero bytes"),
        ] {
            let error = decoded(&bytes).unwrap_err();
            assert!(error.message().starts_with(start), "{error}");
        }
    }
}

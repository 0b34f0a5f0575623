//! Rows as JSON objects: one a line, or in arrays.

use memchr::memmem;
use trail::{Error, Result};

use super::ahead::Ahead;
use super::exported::{Ending, Exported, Flow};
use super::json_row::JsonRow;
use super::text::{Spot, Text, is_chatter, prompt_len};

/// What opens the array of rows in SQL Developer's and ORDS's exports.
const ITEMS: &[u8] = b"\"items\"";

/// Whether the rows begin with this line, and if so whether they are wrapped in an object.
pub(super) fn starts_here(line: &[u8], rest: &[u8]) -> Option<bool> {
    let mut significant = rest.iter().copied().filter(|byte| !byte.is_ascii_whitespace());
    let start: Vec<u8> = significant.by_ref().take(12).collect();
    let is_wrapped = start.starts_with(b"{\"items\"") || start.starts_with(b"{\"results\"");
    let is_json =
        matches!(start[..], [b'{', ..] | [b'['] | [b'[', b'{' | b']', ..]) || key_len(line).is_some();
    is_json.then_some(is_wrapped)
}

/// The length of `{"name":`, if an array follows. DBeaver names its rows by their query or table.
pub(super) fn named_array(text: &[u8]) -> Option<usize> {
    let named = text.trim_ascii_start().strip_prefix(b"{")?;
    let mut names = serde_json::Deserializer::from_slice(named).into_iter::<String>();
    names.next()?.ok().filter(|name| name != "results")?;
    let array = named[names.byte_offset()..].trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
    array.starts_with(b"[").then_some(text.len() - array.len())
}

/// Moves to the first row of the next `"items"` array, or to the end.
pub(super) fn skip_to_items(text: &mut Text) -> Result<bool> {
    loop {
        if let Some(at) = memmem::find(text.rest(), ITEMS) {
            text.consume(at + ITEMS.len());
            return text.skip(|byte| byte == b':' || byte.is_ascii_whitespace()).map(|_| true);
        }
        if !text.read_more()? {
            text.consume(text.rest().len());
            return Ok(false);
        }
    }
}

/// `start` is called at the first row, with its offset.
pub(super) fn read(
    text: &mut Text,
    is_wrapped: bool,
    start: Option<&dyn Fn(u64) -> Ahead>,
    mut visit: impl FnMut(&Exported<'_>, Spot) -> Result<Flow>,
) -> Result<Ending> {
    let mut ahead = None;
    loop {
        match text.skip(|byte| byte.is_ascii_whitespace() || b",[\x1e".contains(&byte))? {
            None => return Ok(Ending::Whole),
            Some(b']') if is_wrapped => drop(skip_to_items(text)?),
            Some(b']') => text.consume(1),
            Some(b'{') if !text.rest().starts_with(b"{\"string\":") => {
                if let Some(start) = start {
                    let from = text.spot();
                    let (flow, reached) =
                        ahead.get_or_insert_with(|| start(from.offset)).read(from, &mut visit)?;
                    if reached != from {
                        text.seek(reached)?;
                    }
                    match flow {
                        Flow::Stop => return Ok(Ending::Stopped),
                        Flow::Next if reached != from => continue,
                        Flow::Next => {}
                    }
                }
                let mut rows = serde_json::Deserializer::from_slice(text.rest()).into_iter::<JsonRow<'_>>();
                let read = match rows.next().expect("the text begins with a brace") {
                    Ok(row) => {
                        let row = Exported::of(&row.fields()).map_err(|error| text.error(error))?;
                        Some((visit(&row, text.spot())?, rows.byte_offset()))
                    }
                    Err(cause) if cause.is_eof() => None,
                    Err(cause) => return Err(text.error(malformed(&cause))),
                };
                match read {
                    Some((Flow::Stop, _)) => return Ok(Ending::Stopped),
                    Some((Flow::Next, len)) => text.consume(len),
                    None if text.read_more()? => {}
                    None => return Ok(Ending::Cut),
                }
            }
            Some(_) => {
                let (len, is_whole) = text.line()?;
                match key_len(&text.rest()[..len]).or_else(|| chatter_before_row(&text.rest()[..len])) {
                    Some(before_row) => text.consume(before_row),
                    None if is_chatter(&text.rest()[..len]) => text.consume(len),
                    None if !is_whole => return Ok(Ending::Cut),
                    None => {
                        return Err(text.error(Error::data("the line is no JSON object").hint(
                            "Mend or remove it, and run again. If it is an error message, the export is incomplete.",
                        )));
                    }
                }
            }
        }
    }
}

/// The length of a prompt or a message that shares its line with rows. An echoed query may hold braces too.
pub(super) fn chatter_before_row(line: &[u8]) -> Option<usize> {
    let (len, prompt) = (memchr::memchr2(b'{', b'[', line)?, prompt_len(line));
    let follows_prompt =
        prompt > 0 && line[prompt..len].iter().all(|byte| byte.is_ascii_digit() || b" \t,".contains(byte));
    let ends_as_row = || line.iter().rfind(|byte| !b" \t,]".contains(byte)) == Some(&b'}');
    let has_words = line[..len].iter().any(u8::is_ascii_alphabetic);
    let is_row = || if prompt > 0 { ends_as_row() } else { line[len..].contains(&b'"') };
    (follows_prompt || has_words && is_row() && is_chatter(&line[..len])).then_some(len)
}

/// The record's key and its separator, which Kafka's console consumers print before the value.
fn key_len(line: &[u8]) -> Option<usize> {
    let union = line.strip_prefix(b"{\"string\":").map_or(0, |_| 1);
    let len = union + memmem::find(&line[union..], b"{\"")?;
    let key = line[..len].trim_ascii_end();
    let key = key
        .strip_suffix(b"-")
        .or(key.strip_suffix(b":"))
        .or(key.strip_suffix(b"|"))
        .unwrap_or(key)
        .trim_ascii();
    let is_key = match key {
        [b'"', name @ .., b'"'] => !name.contains(&b'"'),
        [b'{', .., b'}'] => union == 1,
        name => {
            !name.is_empty() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_$#.".contains(byte))
        }
    };
    is_key.then_some(len)
}

/// The parser's words for a wrong type would quote the value, so those are left out.
fn malformed(cause: &serde_json::Error) -> Error {
    let words = cause.to_string();
    let words = if cause.is_data() {
        "a value has the wrong type"
    } else {
        words.split(" at line ").next().unwrap_or("")
    };
    let place = match cause.line() {
        1 => format!("byte {} of the row", cause.column()),
        line => format!("line {line} of the row"),
    };
    Error::data(format!("the row is not valid JSON in UTF-8: {words}, at {place}"))
        .hint("Mend the row, or export it again, and run again: what was mined is not repeated.")
}

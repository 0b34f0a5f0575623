//! Reads a JSON row of the commonest kind: flat, on one line, with whole numbers, and with the keys that
//! the row before it had. It declines all else, which `serde_json` then reads or refuses.

use std::ops::Range;

use crate::logminer::{Field, Fields, Raw};
use crate::scan::{BLOCK_BYTES, Block};

/// How many zero bytes must follow the text, so that every block can be read whole.
pub(super) const PADDING: usize = 2 * BLOCK_BYTES;

/// All that stands between one value and the next, such as `,"SCN":`.
#[derive(Clone, Copy)]
struct Key {
    blocks: [Block; 2],
    /// A bit for each of its bytes.
    mask: u64,
    len: usize,
    field: Option<Field>,
}

impl Key {
    #[inline(always)]
    fn begins(&self, window: &[u8; PADDING]) -> bool {
        let [first, second] = blocks_of(window);
        let equal = first.equal_to(self.blocks[0]) | second.equal_to(self.blocks[1]) << BLOCK_BYTES;
        u64::from(equal) & self.mask == self.mask
    }
}

#[inline(always)]
fn blocks_of(window: &[u8; PADDING]) -> [Block; 2] {
    let (blocks, _) = window.as_chunks();
    [Block::of(&blocks[0]), Block::of(&blocks[1])]
}

#[derive(Default)]
pub(super) struct LineScanner {
    keys: Vec<Key>,
    /// The row's strings that had escapes, without them.
    unescaped: Vec<u8>,
    spans: Vec<(Field, Range<usize>)>,
}

impl LineScanner {
    /// Reads the object at `start`, and returns where it ends.
    pub fn scan<'a>(&'a mut self, text: &'a str, start: usize, fields: &mut Fields<'a>) -> Option<usize> {
        let bytes = text.as_bytes();
        if self.unescaped.len() < bytes.len() {
            self.unescaped.resize(bytes.len(), 0);
        }
        self.spans.clear();
        let (mut at, mut index, mut unescaped_len) = (start, 0, 0);
        loop {
            let window: &[u8; PADDING] = bytes.get(at..)?.first_chunk()?;
            let (len, field) = match self.keys.get(index) {
                Some(key) if key.begins(window) => (key.len, key.field),
                _ if index > 0 && window[0] == b'}' => break,
                _ => self.learn_key(index, &text[at..], window)?,
            };
            (at, index) = (at + len, index + 1);
            let raw = match *bytes.get(at)? {
                b'"' => {
                    let (from, special) = (at + 1, next_special(bytes, at + 1)?);
                    if *bytes.get(special)? == b'"' {
                        at = special + 1;
                        Raw::Text(text.get(from..special)?)
                    } else {
                        let (read, written) = unescape(&bytes[from..], &mut self.unescaped[unescaped_len..])?;
                        self.spans.extend(field.map(|field| (field, unescaped_len..unescaped_len + written)));
                        (at, unescaped_len) = (from + read, unescaped_len + written);
                        Raw::Missing
                    }
                }
                b'n' if bytes[at..].starts_with(b"null") => {
                    at += 4;
                    Raw::Null
                }
                _ => Raw::Number(whole_number(bytes, &mut at)?),
            };
            if let Some(field) = field {
                fields.set(field, raw);
            }
        }
        // Of a key that comes twice, the last value counts.
        for (field, span) in self.spans.iter().rev() {
            if !fields.has(*field) {
                fields
                    .set(*field, Raw::Text(simdutf8::basic::from_utf8(&self.unescaped[span.clone()]).ok()?));
            }
        }
        Some(at + 1)
    }

    #[cold]
    fn learn_key(
        &mut self,
        index: usize,
        text: &str,
        window: &[u8; PADDING],
    ) -> Option<(usize, Option<Field>)> {
        let quoted = text
            .strip_prefix(if index == 0 { '{' } else { ',' })?
            .trim_start_matches(' ')
            .strip_prefix('"')?;
        let (name, rest) = quoted.split_at(next_special(quoted.as_bytes(), 0)?);
        let value =
            rest.strip_prefix('"')?.trim_start_matches(' ').strip_prefix(':')?.trim_start_matches(' ');
        let len = text.len() - value.len();
        // One that is too long to compare is learnt again each time.
        let mask = u32::try_from((1u64 << len.min(63)) - 1).map_or(u64::MAX, u64::from);
        let key = Key { blocks: blocks_of(window), mask, len, field: Field::named(name) };
        match self.keys.get_mut(index) {
            Some(known) => *known = key,
            None => self.keys.push(key),
        }
        Some((key.len, key.field))
    }
}

/// The next quote, backslash or control character.
#[inline(always)]
fn next_special(bytes: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match Block::of(bytes.get(at..)?.first_chunk()?).special_in_json() {
            0 => at += BLOCK_BYTES,
            hits => return Some(at + hits.trailing_zeros() as usize),
        }
    }
}

/// What follows the digits must be a key or the row's end, so a fraction is declined there.
#[inline(always)]
fn whole_number(bytes: &[u8], at: &mut usize) -> Option<u64> {
    const SAFE_DIGITS: usize = 19;
    let digits = bytes[*at..].iter().take(SAFE_DIGITS).take_while(|byte| byte.is_ascii_digit());
    let (number, len) =
        digits.fold((0, 0), |(sum, len), digit| (sum * 10 + u64::from(digit - b'0'), len + 1));
    let is_number = len == 1 || len > 1 && bytes[*at] != b'0';
    *at += len;
    is_number.then_some(number)
}

/// Copies the inside of a string up to its closing quote. Returns how many bytes it read and wrote.
#[inline(never)]
fn unescape(text: &[u8], out: &mut [u8]) -> Option<(usize, usize)> {
    let (mut read, mut written) = (0u32, 0u32);
    // A block may begin with a quote that was escaped.
    let mut counted = u32::MAX;
    loop {
        // Copying a whole block and overwriting some of it is quicker than copying just enough.
        let window: &[u8; BLOCK_BYTES + 1] =
            text.get(read as usize..read as usize + BLOCK_BYTES + 1)?.first_chunk()?;
        let block = window.first_chunk()?;
        out.get_mut(written as usize..written as usize + BLOCK_BYTES)?.copy_from_slice(block);
        let hits = Block::of(block).special_in_json() & counted;
        if hits == 0 {
            (read, written, counted) = (read + BLOCK_BYTES as u32, written + BLOCK_BYTES as u32, u32::MAX);
            continue;
        }
        let plain = hits.trailing_zeros() % BLOCK_BYTES as u32;
        (read, written) = (read + plain, written + plain);
        if window[plain as usize..][..2] == *b"\\\"" {
            (read, counted) = (read + 1, !1);
        } else if window[plain as usize] == b'"' {
            return Some((read as usize + 1, written as usize));
        } else {
            let (character, len) = other_escape(&text[read as usize..])?;
            written +=
                character.encode_utf8(out.get_mut(written as usize..)?.first_chunk_mut::<4>()?).len() as u32;
            (read, counted) = (read + len, u32::MAX);
        }
    }
}

/// The character, and the escape's length. Surrogates are declined.
#[cold]
fn other_escape(bytes: &[u8]) -> Option<(char, u32)> {
    Some(match bytes.strip_prefix(b"\\")? {
        [same @ (b'\\' | b'/'), ..] => (char::from(*same), 2),
        [b'n', ..] => ('\n', 2),
        [b'r', ..] => ('\r', 2),
        [b't', ..] => ('\t', 2),
        [b'u', digits @ ..] => {
            let add = |sum: u32, digit: &u8| Some(sum << 4 | char::from(*digit).to_digit(16)?);
            (char::from_u32(digits.get(..4)?.iter().try_fold(0, add)?)?, 6)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::export::json_row::JsonRow;

    #[test]
    fn it_reads_what_serde_json_reads_or_declines() {
        let rows = [
            r#"{"SCN":41,"a_key_that_is_longer_than_two_whole_blocks":"é","SQL_REDO":"a \"é\" \\ \/ \n\u00e9\t, and on","CSF":0}"#,
            r#"{ "scn" : 9999999999999999999, "INFO": null, "SQL_REDO": "", "X":"\"", "USERNAME":"0123456789abcde\""}"#,
            r#"{"INFO":"\n","CSF":1,"INFO":"x","ROW_ID":"\"a","ROW_ID":"\"\"\\"}"#,
        ];
        let (mut random, mut scanner, mut taken) = (fastrand::Rng::with_seed(3), LineScanner::default(), 0);
        let strangers: Vec<char> = "\"\\{}[],: 019.-eudné\n".chars().collect();
        for round in 0..30_000 {
            let mut characters: Vec<char> = rows[round / 7 % rows.len()].chars().collect();
            for _ in 0..random.usize(..3) {
                let (at, new) = (random.usize(..characters.len()), random.choice(strangers.iter().copied()));
                drop(characters.splice(at..at + random.usize(..2), new.filter(|_| random.bool())));
            }
            let text = String::from_iter(characters) + &"\0".repeat(PADDING);
            let mut fields = Fields::default();
            if let Some(end) = scanner.scan(&text, 0, &mut fields) {
                let row: JsonRow<'_> =
                    serde_json::from_str(&text[..end]).unwrap_or_else(|_| panic!("{text}"));
                assert_eq!(fields, row.fields(), "{text}");
                taken += 1;
            }
        }
        assert!((15_000..25_000).contains(&taken), "{taken}");
    }
}

//! What the edits of one transaction reveal of a LOB.

use trail::model::Value;
use trail::{Error, Result};

use crate::sql_redo::lob::{Data, Edit};

/// The value's first `units`, and its length if that is known. It is whole when the two agree.
#[derive(Debug, Default)]
pub(super) struct LobValue {
    /// UTF-8 if it is text.
    known: Vec<u8>,
    /// Characters of text, bytes otherwise.
    units: u64,
    length: Option<u64>,
    is_text: bool,
    /// Whether amounts have shown that a character outside the first plane counts twice.
    counts_utf16: bool,
    is_null: bool,
}

impl LobValue {
    /// `base` is what the row is known to hold before the edits.
    pub fn new(base: Value<'_>, is_text: bool) -> Self {
        let (known, units) = match base {
            Value::Text(text) => (text.as_bytes(), text.chars().count()),
            Value::Bytes(bytes) => (bytes, bytes.len()),
            _ => return Self { is_text, ..Self::default() },
        };
        Self {
            known: known.to_vec(),
            units: units as u64,
            length: Some(units as u64),
            is_text,
            ..Self::default()
        }
    }

    pub fn empty(is_text: bool) -> Self {
        Self::new(Value::Bytes(&[]), is_text)
    }

    pub fn forget(&mut self) {
        *self = Self::new(Value::Unavailable, self.is_text);
    }

    pub fn heap_bytes(&self) -> usize {
        self.known.len()
    }

    pub fn value(&self) -> Value<'_> {
        match self.length {
            _ if self.is_null => Value::Null,
            // Binary XML comes as bytes that are no text.
            Some(length) if length == self.units && self.is_text => {
                str::from_utf8(&self.known).map_or(Value::Unavailable, Value::Text)
            }
            Some(length) if length == self.units => Value::Bytes(&self.known),
            _ => Value::Unavailable,
        }
    }

    /// Fails if the value would pass `limit` bytes. `is_untyped` lets the data say whether it is text.
    pub fn apply(&mut self, edit: Edit<'_>, is_untyped: bool, limit: u64) -> Result<()> {
        if let (Edit::Write { data, .. } | Edit::Append(data), true) =
            (edit, is_untyped && self.known.is_empty())
        {
            self.is_text = matches!(data, Data::Text(_));
        }
        self.is_null = edit == Edit::SetNull;
        match edit {
            Edit::SetNull => {}
            Edit::Append(Data::Text(text)) => self.append(text.as_bytes(), text.chars().count() as u64),
            Edit::Append(Data::Bytes(bytes)) => self.append(bytes, bytes.len() as u64),
            Edit::Write { offset, amount, data } => {
                let decoded;
                let bytes = match (data, self.is_text) {
                    (Data::Text(text), true) => self.cut_text(text, amount)?,
                    (Data::Bytes(bytes), true) => {
                        decoded = decode_text(bytes, amount)?;
                        self.cut_text(&decoded, amount)?
                    }
                    (Data::Bytes(bytes), false) => bytes.get(..amount as usize).ok_or_else(too_short)?,
                    (Data::Text(_), false) => return Err(Error::data("text is written to a binary LOB")),
                };
                self.write(offset - 1, amount, bytes, limit)?;
            }
            Edit::Erase { offset, amount } => {
                let amount = amount.min(self.units.saturating_sub(offset - 1));
                if amount > 0 {
                    self.write(offset - 1, amount, &vec![self.filler(); amount as usize], limit)?;
                }
            }
            Edit::Trim { length } => {
                self.known.truncate(self.byte_at(length));
                (self.units, self.length) = (self.units.min(length), Some(length));
            }
        }
        if self.known.len() as u64 > limit { Err(too_large(limit)) } else { Ok(()) }
    }

    fn append(&mut self, bytes: &[u8], units: u64) {
        if self.length == Some(self.units) {
            self.known.extend_from_slice(bytes);
            self.units += units;
            self.length = Some(self.units);
        }
    }

    fn write(&mut self, start: u64, amount: u64, bytes: &[u8], limit: u64) -> Result<()> {
        let end = start.saturating_add(amount);
        if start > self.units && self.length == Some(self.units) {
            if start > limit {
                return Err(too_large(limit));
            }
            self.known.resize(self.known.len() + (start - self.units) as usize, self.filler());
            self.units = start;
        }
        self.length = self.length.map(|length| length.max(end));
        // Past the known part a write is of no use, since the value stays unknown unless it is overwritten.
        if start <= self.units {
            self.known.splice(self.byte_at(start)..self.byte_at(end), bytes.iter().copied());
            self.units = self.units.max(end);
        }
        Ok(())
    }

    fn filler(&self) -> u8 {
        if self.is_text { b' ' } else { 0 }
    }

    fn byte_at(&self, unit: u64) -> usize {
        if unit >= self.units {
            return self.known.len();
        }
        if self.units == self.known.len() as u64 {
            return unit as usize;
        }
        prefix_len(&self.known, unit, self.counts_utf16).unwrap_or(self.known.len())
    }

    fn cut_text<'a>(&mut self, text: &'a str, amount: u64) -> Result<&'a [u8]> {
        let bytes = text.as_bytes();
        if !self.counts_utf16
            && prefix_len(bytes, amount, false).is_none()
            && text.encode_utf16().count() as u64 == amount
        {
            let counted_once = self.known.iter().filter(|byte| **byte >= 0xF0).count() as u64;
            self.counts_utf16 = true;
            self.units += counted_once;
            self.length = self.length.map(|length| length + counted_once);
        }
        Ok(&bytes[..prefix_len(bytes, amount, self.counts_utf16).ok_or_else(too_short)?])
    }
}

/// How many bytes the first `units` of UTF-8 text take, if it has so many.
fn prefix_len(text: &[u8], units: u64, counts_utf16: bool) -> Option<usize> {
    let mut passed = 0;
    for (at, byte) in text.iter().enumerate().filter(|(_, byte)| **byte & 0xC0 != 0x80) {
        if passed >= units {
            return Some(at);
        }
        passed += 1 + u64::from(counts_utf16 && *byte >= 0xF0);
    }
    (passed >= units).then_some(text.len())
}

/// Text that comes as HEXTORAW is UTF-8, or the UTF-16 in which Oracle stores it. The amount tells which.
fn decode_text(bytes: &[u8], amount: u64) -> Result<String> {
    let (pairs, odd) = bytes.as_chunks();
    let utf8 = str::from_utf8(bytes).ok().filter(|text| text.chars().count() as u64 == amount);
    let utf16 = || {
        let units: Vec<u16> = pairs.iter().copied().map(u16::from_be_bytes).collect();
        String::from_utf16(&units).ok().filter(|_| odd.is_empty() && units.len() as u64 == amount)
    };
    utf8.map(str::to_owned).or_else(utf16).ok_or_else(|| {
        Error::data("a piece of a CLOB comes as bytes that are neither UTF-8 nor UTF-16").hint(WITHOUT_LOBS)
    })
}

const WITHOUT_LOBS: &str = "To go on without the values of LOBs, set LOBS IGNORE in the parameter file.";

fn too_short() -> Error {
    Error::data("a piece of a LOB is shorter than the amount that is written").hint(WITHOUT_LOBS)
}

pub(crate) fn too_large(limit: u64) -> Error {
    Error::data(format!("a LOB is larger than the limit of {limit} bytes"))
        .hint("Raise the limit with LOBS MAXSIZE in the parameter file, or set LOBS IGNORE.")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(offset: u64, amount: u64, text: &str) -> Edit<'_> {
        Edit::Write { offset, amount, data: Data::Text(text) }
    }

    fn edited(base: Value<'_>, edits: &[Edit<'_>]) -> String {
        let mut lob = LobValue::new(base, true);
        let outcome = edits.iter().try_for_each(|edit| lob.apply(*edit, false, 100));
        outcome.map_or_else(|error| error.message().to_owned(), |()| lob.value().to_string())
    }

    #[test]
    fn edits_of_a_known_value_count_characters() {
        let base = Value::Text("größe");
        assert_eq!(edited(base, &[write(3, 1, "OO")]), "grOße");
        assert_eq!(edited(base, &[write(8, 1, "x")]), "größe  x");
        assert_eq!(edited(base, &[Edit::Erase { offset: 4, amount: 9 }]), "grö  ");
        assert_eq!(edited(base, &[Edit::Trim { length: 3 }, write(4, 1, "!")]), "grö!");
        assert_eq!(edited(Value::Text(""), &[write(1, 2, "a😀"), write(3, 1, "b")]), "a😀b");
        assert_eq!(edited(Value::Text(""), &[write(1, 3, "a😀"), write(4, 1, "b")]), "a😀b");
        let utf16 = Edit::Write { offset: 1, amount: 2, data: Data::Bytes(&[0, b'h', 0, 0xE9]) };
        assert_eq!(edited(Value::Text(""), &[utf16]), "hé");
    }

    #[test]
    fn an_unknown_value_is_whole_only_when_it_is_all_overwritten_and_trimmed() {
        let trim = Edit::Trim { length: 4 };
        assert_eq!(edited(Value::Absent, &[write(1, 2, "ab"), write(3, 2, "cd"), trim]), "abcd");
        assert_eq!(edited(Value::Absent, &[trim, write(1, 4, "abcd")]), "abcd");
        assert_eq!(edited(Value::Absent, &[write(1, 4, "abcd")]), "<unavailable>");
        assert_eq!(edited(Value::Absent, &[write(1, 1, "a"), write(3, 2, "cd"), trim]), "<unavailable>");
    }

    #[test]
    fn impossible_edits_are_refused() {
        assert!(edited(Value::Text(""), &[write(u64::MAX, 1, "x")]).contains("larger than the limit of 100"));
        assert!(edited(Value::Text(""), &[write(1, 5, "x")]).contains("shorter than the amount"));
    }
}

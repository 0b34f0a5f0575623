//! The values that a store holds, and the keys that are made of them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bincode::{Decode, Encode};
use indexmap::IndexMap;
use trail::model::{TableDef, UtcTime};

use crate::template::{KeyColumns, escape};

/// By the names of their columns. One that is not there is NULL.
pub type Fields = IndexMap<String, Field>;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Field {
    Null,
    Text(String),
    Bytes(Vec<u8>),
    Integer(i64),
    /// In plain digits.
    Decimal(String),
    Double(Double),
    Boolean(bool),
    /// In milliseconds since 1970.
    Time(i64),
    /// Of a type that someone else has written, in the store's own encoding.
    Foreign(Vec<u8>),
}

/// Compared by its bits, so that `-0` is a change from `0`, and NaN none from NaN.
#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct Double(pub f64);

impl PartialEq for Double {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Field {
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Text(text) => Some(text.as_bytes()),
            Self::Bytes(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// Empty for NULL.
    pub fn text(&self) -> String {
        match self {
            Self::Null => String::new(),
            Self::Text(text) | Self::Decimal(text) => text.clone(),
            Self::Bytes(bytes) | Self::Foreign(bytes) => BASE64_STANDARD.encode(bytes),
            Self::Integer(integer) => integer.to_string(),
            Self::Double(double) => double.0.to_string(),
            Self::Boolean(boolean) => boolean.to_string(),
            Self::Time(millis) => {
                let mut text = Vec::new();
                UtcTime(millis.saturating_mul(1000))
                    .in_zone(&jiff::tz::TimeZone::UTC)
                    .write_shortest(b' ', &mut text);
                String::from_utf8_lossy(&text).into_owned()
            }
        }
    }
}

/// Roughly what a row takes, in memory and in a request.
pub fn size_of(fields: &Fields) -> usize {
    let size = |field: &Field| {
        if let Field::Foreign(bytes) = field { bytes.len() } else { field.as_bytes().map_or(16, <[u8]>::len) }
    };
    fields.iter().map(|(name, field)| 48 + name.len() + size(field)).sum()
}

/// How a table's keys are made. It needs only the fields, so a table can be given another key in the store.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct KeyShape {
    separator: String,
    parts: Vec<KeyPart>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
struct KeyPart {
    column: String,
    is_binary: bool,
    is_escaped: bool,
}

impl KeyShape {
    /// `None` for a table with no key.
    pub fn of(table: &TableDef, separator: &str) -> Option<Self> {
        let part = |(index, is_escaped): (usize, bool)| {
            let column = &table.columns[index];
            KeyPart { column: column.name.clone(), is_binary: column.data_type.is_binary(), is_escaped }
        };
        let parts = KeyColumns::new(table, separator, true).columns.into_iter().map(part).collect();
        (!table.key.is_empty()).then(|| Self { separator: separator.to_owned(), parts })
    }

    pub fn key(&self, fields: &Fields) -> String {
        let mut key = Vec::new();
        for (place, KeyPart { column, is_binary, is_escaped }) in self.parts.iter().enumerate() {
            if place > 0 {
                key.extend(self.separator.bytes());
            }
            let (start, field) = (key.len(), fields.get(column).unwrap_or(&Field::Null));
            match field.as_bytes().filter(|_| *is_binary) {
                Some(bytes) => crate::text::write_base64(bytes, &mut key),
                // Empty text is a key too.
                None if *field == Field::Null => key.extend(br"\N"),
                None => key.extend(field.text().bytes()),
            }
            if *is_escaped {
                escape(&self.separator, start, &mut key);
            }
        }
        String::from_utf8_lossy(&key).into_owned()
    }
}

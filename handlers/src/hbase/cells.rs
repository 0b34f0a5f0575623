//! Values as the bytes of cells.

use params::Scope;
use trail::model::{Change, Column, Value};
use trail::{Error, Result};

use crate::keyed::{Field, Fields, Layout, Name};
use crate::text::Spelling;

const LOOKALIKES: &str = "nullLookalikeHandling";
/// `hbase.client.keyvalue.maxsize`, less room for the cell's key.
const MOST_CELL_BYTES: usize = (10 << 20) - (64 << 10);
/// A key goes into a url, of which the gateway takes 64 KiB.
const MOST_KEY_BYTES: usize = 16_000;

pub struct Cells {
    separator: String,
    /// `None` if NULL has no cell.
    pub null: Option<String>,
    /// The handler's prefix, unless a value may be taken for NULL.
    prefix: Option<String>,
    /// Between two tokens, and between a token's name and value.
    token_separators: Option<[String; 2]>,
}

impl Cells {
    pub fn read(scope: &Scope<'_>) -> Self {
        if scope
            .text("encoding")
            .is_some_and(|name| encoding_rs::Encoding::for_label(name.as_bytes()) != Some(encoding_rs::UTF_8))
        {
            scope.refuse("encoding", "cells are UTF-8; remove the line, and have their readers decode that");
        }
        let separator = scope.text("rowkeyDelimiter").unwrap_or("|");
        if !separator.starts_with(|c: char| c.is_ascii()) {
            scope.reject(
                "rowkeyDelimiter",
                "it must begin with a character of ASCII, so that no two keys are spelt alike",
            );
        }
        let (null, omits_nulls) = (
            scope.text("nullValueRepresentation").unwrap_or("NULL"),
            scope.flag("omitNullValues") == Some(true),
        );
        let accepts_lookalikes =
            scope.choice(LOOKALIKES, &[("abend", false), ("accept", true)]) == Some(true);
        if omits_nulls {
            ["nullValueRepresentation", LOOKALIKES]
                .iter()
                .for_each(|key| scope.no_effect(key, "omitNullValues is true"));
        }
        let has_tokens = scope.flag("includeTokens") == Some(true);
        let separators =
            [("keyValuePairDelimiter", ","), ("keyValueDelimiter", "=")].map(|(key, default)| {
                let separator = scope.text(key).unwrap_or(default).to_owned();
                if !has_tokens {
                    scope.no_effect(key, "includeTokens is not true");
                }
                separator
            });
        Self {
            separator: separator.to_owned(),
            null: (!omits_nulls).then(|| null.to_owned()),
            prefix: (!accepts_lookalikes).then(|| scope.full_key("")),
            token_separators: has_tokens.then_some(separators),
        }
    }
}

/// What a cell with these bytes is read as.
pub fn field_of(bytes: Vec<u8>, null: Option<&str>) -> Field {
    match String::from_utf8(bytes) {
        Ok(text) if Some(&*text) == null => Field::Null,
        Ok(text) => Field::Text(text),
        Err(error) => Field::Bytes(error.into_bytes()),
    }
}

impl Layout for Cells {
    fn separator(&self) -> &str {
        &self.separator
    }

    fn check_name(&self, name @ Name { namespace, table }: &Name) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let is_legal = namespace != "hbase"
            && namespace.chars().all(is_plain)
            && table.starts_with(is_plain)
            && table.chars().all(|c| is_plain(c) || ".-".contains(c));
        is_legal.then_some(()).ok_or_else(|| {
            Error::data(format!(
                "{name} cannot be a table of HBase, whose names have only letters, digits and _"
            ))
            .hint("Give the table another name with TARGET.")
        })
    }

    fn field(&self, _: &Column, value: Value<'_>) -> Result<Option<Field>> {
        let mut bytes = Vec::new();
        match value {
            Value::Null => return Ok(self.null.as_ref().map(|_| Field::Null)),
            Value::Bytes(raw) => bytes.extend(raw),
            _ => Spelling::BLANK.write(value, &mut bytes),
        }
        match (field_of(bytes, self.null.as_deref()), &self.prefix) {
            (Field::Null, Some(prefix)) => Err(Error::data("its value is spelt as NULL is, so a reader would take it for that").hint(format!(
                "Load the tables anew with another {prefix}nullValueRepresentation, or with omitNullValues=true. To accept it, set \
                 {prefix}{LOOKALIKES}=accept."
            ))),
            (field, _) => Ok(Some(field)),
        }
    }

    fn check_row(&self, key: &str, fields: &Fields) -> Result<()> {
        if key.is_empty() || key.len() > MOST_KEY_BYTES {
            return Err(Error::data(format!("a row's key must have from 1 to {MOST_KEY_BYTES} bytes"))
                .hint("Name another key with KEYCOLS."));
        }
        match fields
            .iter()
            .find(|(_, field)| field.as_bytes().is_some_and(|bytes| bytes.len() > MOST_CELL_BYTES))
        {
            Some((name, _)) => Err(Error::data(format!(
                "the value of {name} is larger than the 10 MiB of a cell"
            ))
            .hint("Leave the column out with COLSEXCEPT, or such changes with REPERROR (DEFAULT, DISCARD).")),
            None => Ok(()),
        }
    }

    fn extra(&self, change: &Change<'_>) -> Option<(String, Field)> {
        let [between, within] = self.token_separators.as_ref()?;
        let tokens: Vec<_> =
            change.tokens.iter().map(|(name, value)| format!("{name}{within}{value}")).collect();
        Some(("TOKENS".to_owned(), Field::Text(tokens.join(between))))
    }
}

//! `delimitedtext` and `delimitedtext_op`.

use std::sync::Arc;

use memchr::memmem::Finder;
use trail::Result;
use trail::model::{TableDef, Value};

use super::meta::{KeysAndTokens, Meta};
use super::options::{KeyUpdates, Options};
use super::{About, Destination, Encoder, Format, MetaColumns, Operation, PlannedMeta, Setup};

pub(super) fn rows(setup: &Setup) -> Box<dyn Format> {
    read(setup, false)
}

pub(super) fn operations(setup: &Setup) -> Box<dyn Format> {
    read(setup, true)
}

/// Which fields are put in double quotes, as RFC 4180 does it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    /// As GoldenGate: a delimiter inside a value shifts the fields after it.
    None,
    /// Those that would otherwise be misread.
    Minimal,
    /// Those, and all text values.
    Strings,
}

struct Style {
    options: Arc<Options>,
    has_both_images: bool,
    key_updates: KeyUpdates,
    field_end: Finder<'static>,
    line_end: Finder<'static>,
    /// The bytes with which a delimiter or a line break can begin.
    is_special: [bool; 256],
    null: String,
    missing: String,
    has_names: bool,
    quoting: Quoting,
}

struct Delimited {
    about: About,
    meta: MetaColumns,
    style: Arc<Style>,
}

fn read(setup: &Setup, has_both_images: bool) -> Box<dyn Format> {
    let scope = &setup.scope;
    if setup.context.destination == Destination::Registry {
        setup.refuse("it has no schema to register");
    }
    let mut meta = MetaColumns::read(setup, KeysAndTokens::OnRequest);
    // Alone among the classic layouts, this one puts the operation before the table.
    let is_classic = !scope.has("metaColumnsTemplate");
    if is_classic && meta.fields.get(1).is_some_and(|field| field.1 == Meta::OpType) {
        meta.fields.swap(0, 1);
    }
    meta.token_separators = [("keyValuePairDelimiter", ","), ("keyValueDelimiter", "=")]
        .map(|(key, default)| scope.text(key).unwrap_or(default).to_owned());

    let mut is_special = [false; 256];
    let [field_end, line_end] =
        [("fieldDelimiter", "\u{1}"), ("lineDelimiter", "\n")].map(|(key, default)| {
            let delimiter = scope.text(key).unwrap_or(default);
            if delimiter.is_empty() && key == "fieldDelimiter" || delimiter.contains('"') {
                scope.reject(
                    key,
                    "it must be some text with no double quote; write a blank or tab as CDATA[\\t]",
                );
            }
            if delimiter.is_empty() && setup.context.destination == Destination::Files {
                scope.reject(key, "it must not be empty; write a line break as CDATA[\\n]");
            }
            delimiter.bytes().take(1).chain(*b"\r\n").for_each(|byte| is_special[usize::from(byte)] = true);
            Finder::new(delimiter).into_owned()
        });
    let quotings = [("none", Quoting::None), ("minimal", Quoting::Minimal), ("strings", Quoting::Strings)];
    let wraps = scope.flag("wrapStringsInQuotes").filter(|wraps| *wraps).map(|_| Quoting::Strings);
    let style = Style {
        options: setup.options.clone(),
        has_both_images,
        key_updates: KeyUpdates::read(scope, has_both_images),
        field_end,
        line_end,
        is_special,
        null: scope.text("nullValueRepresentation").unwrap_or("NULL").to_owned(),
        missing: scope.text("missingValueRepresentation").unwrap_or_default().to_owned(),
        has_names: scope.flag("includeColumnNames").unwrap_or(false),
        quoting: wraps.or(scope.choice("quoting", &quotings)).unwrap_or(Quoting::Minimal),
    };
    Box::new(Delimited {
        about: About { has_one_image: !has_both_images, is_schemaless: true, ..setup.about("txt") },
        meta,
        style: Arc::new(style),
    })
}

impl Format for Delimited {
    fn about(&self) -> &About {
        &self.about
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        Ok(Box::new(DelimitedEncoder { style: self.style.clone(), meta: self.meta.plan(table) }))
    }
}

impl Style {
    fn breaks_the_line(&self, field: &[u8]) -> bool {
        let holds = |end: &Finder| !end.needle().is_empty() && end.find(field).is_some();
        // With a delimiter of several characters, a value that ends in its first ones is misread too.
        let runs_into = |end: &[u8]| (1..end.len()).any(|len| field.ends_with(&end[..len]));
        field.iter().any(|byte| self.is_special[usize::from(*byte)])
            && (holds(&self.field_end)
                || holds(&self.line_end)
                || runs_into(self.field_end.needle())
                || memchr::memchr2(b'\r', b'\n', field).is_some())
    }

    /// Quotes the field from `start` on if it must or `wants` to be, and ends it.
    fn end_field(&self, table: &TableDef, start: usize, wants: bool, out: &mut Vec<u8>) {
        let field = &out[start..];
        let breaks = self.breaks_the_line(field);
        if breaks && self.quoting == Quoting::None {
            self.options.warn_once(format!(
                "{}: a value holds a delimiter or a line break, and {}=none leaves it unquoted",
                table.name,
                self.options.key("quoting")
            ));
        } else if self.quoting != Quoting::None && (wants || breaks || field.starts_with(b"\"")) {
            if field.contains(&b'"') {
                for byte in out.split_off(start) {
                    out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"')));
                }
            }
            out.insert(start, b'"');
            out.push(b'"');
        }
        out.extend_from_slice(self.field_end.needle());
    }

    fn write_value(
        &self,
        operation: &Operation,
        column: usize,
        value: Value,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let marker = match value {
            Value::Null => &self.null,
            Value::Absent => &self.missing,
            Value::Unavailable => {
                self.options.allow_unavailable(operation, column)?;
                &self.missing
            }
            _ => {
                let start = out.len();
                self.options.spelling.write(value, out);
                let wants = (self.quoting == Quoting::Strings && matches!(value, Value::Text(_)))
                    || [&self.null, &self.missing].iter().any(|marker| out[start..] == *marker.as_bytes());
                self.end_field(operation.table, start, wants, out);
                return Ok(());
            }
        };
        out.extend_from_slice(marker.as_bytes());
        out.extend_from_slice(self.field_end.needle());
        Ok(())
    }
}

struct DelimitedEncoder {
    style: Arc<Style>,
    meta: PlannedMeta,
}

impl Encoder for DelimitedEncoder {
    fn must_split(&self, operation: &Operation) -> Result<bool> {
        self.style.key_updates.must_split(operation, &self.style.options)
    }

    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let (style, table, line_start) = (&*self.style, operation.table, out.len());
        for field in 0..self.meta.count() {
            let start = out.len();
            self.meta.write(field, operation, out);
            style.end_field(table, start, false, out);
        }
        let (before, after) = match style.has_both_images {
            true => (operation.change.before, operation.change.after),
            false => (None, operation.row()),
        };
        let values = before.unwrap_or_default().values().zip(after.unwrap_or_default().values());
        for (index, (column, (old, new))) in table.columns.iter().zip(values).enumerate() {
            if style.has_names {
                let start = out.len();
                out.extend_from_slice(column.name.as_bytes());
                style.end_field(table, start, false, out);
            }
            if style.has_both_images {
                style.write_value(operation, index, old, out)?;
            }
            style.write_value(operation, index, new, out)?;
        }
        out.truncate(out.len().saturating_sub(style.field_end.needle().len()).max(line_start));
        out.extend_from_slice(style.line_end.needle());
        Ok(())
    }
}

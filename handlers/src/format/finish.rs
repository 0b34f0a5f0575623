//! The wrapper that all formats share: schema files, whole rows, replacements in text values, and character sets.

use std::cell::Cell;
use std::sync::Arc;

use encoding_rs::{EncoderResult, Encoding};
use trail::model::{Change, Op, Row, RowBuf, TableDef, Value};
use trail::{Error, Result};

use super::names::Replacement;
use super::options::{Options, ROUNDING};
use super::schema_files::SchemaFiles;
use super::{
    About, Container, Destination, Encoder, Extra, Format, Operation, Schema, Setup, SideTopics, WholeRow,
};

pub(super) fn wrap(inner: Box<dyn Format>, setup: &Setup) -> Box<dyn Format> {
    let Setup { scope, context, .. } = setup;
    let charset = scope.parsed("encoding", Charset::named).flatten();
    if charset.is_some() && (inner.about().is_avro || inner.about().converts_keys) {
        scope.reject("encoding", "this format's strings are always UTF-8");
    }
    let about = inner.about().clone();
    let finished = Box::new(Wrapped {
        inner,
        options: setup.options.clone(),
        schema_files: SchemaFiles::read(setup, &about),
        replacement: Replacement::read(&context.root, "gg.contentreplace"),
        charset,
    });
    if !about.has_schema {
        ["schemaDirectory", "versionSchemas"]
            .iter()
            .for_each(|key| scope.no_effect(key, "no schema is made"));
    }
    if !about.writes_missing_as_null && !about.has_one_image && context.destination == Destination::Files {
        scope.no_effect(crate::partial_rows::MISSING, "this format keeps a missing column apart from NULL");
    }
    if !about.may_round {
        scope.no_effect(ROUNDING, "this format holds every value exactly");
    }
    finished
}

struct Wrapped {
    inner: Box<dyn Format>,
    options: Arc<Options>,
    schema_files: SchemaFiles,
    replacement: Option<Replacement>,
    /// `None` for UTF-8.
    charset: Option<Charset>,
}

impl Format for Wrapped {
    fn about(&self) -> &About {
        self.inner.about()
    }

    fn carries(&self, op: Op) -> bool {
        self.inner.carries(op)
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        let inner = self.inner.plan(table)?;
        inner
            .schema()
            .filter(|_| self.about().container != Container::Parquet)
            .into_iter()
            .chain(self.shared_schema())
            .try_for_each(|schema| self.schema_files.store(schema))?;
        let (replacement, charset) = (self.replacement.clone(), self.charset);
        let (options, (images, has_warned)) = (self.options.clone(), Default::default());
        Ok(Box::new(WrappedEncoder { inner, options, replacement, charset, images, has_warned }))
    }

    fn shared_schema(&self) -> Option<&Schema> {
        self.inner.shared_schema()
    }

    fn side_topics(&self) -> Option<&SideTopics> {
        self.inner.side_topics()
    }
}

struct WrappedEncoder {
    inner: Box<dyn Encoder>,
    options: Arc<Options>,
    replacement: Option<Replacement>,
    charset: Option<Charset>,
    images: [RowBuf; 2],
    has_warned: Cell<bool>,
}

impl WrappedEncoder {
    fn run<T>(
        &mut self,
        operation: &Operation,
        out: &mut Vec<u8>,
        encode: impl FnOnce(&mut dyn Encoder, &Operation, &mut Vec<u8>) -> Result<T>,
    ) -> Result<T> {
        let start = out.len();
        let mut result = match &self.replacement {
            None => encode(&mut *self.inner, operation, out),
            Some(replacement) => {
                let [before, after] = &mut self.images;
                let before = operation.change.before.map(|row| replace(replacement, row, before));
                let after = operation.change.after.map(|row| replace(replacement, row, after));
                let change = Change { before, after, ..operation.change.clone() };
                encode(&mut *self.inner, &operation.with(&change), out)
            }
        };
        if let Some(charset) = self.charset.filter(|_| !out[start..].is_ascii()) {
            let recode = |done| charset.recode(start, out).map(|()| done);
            result = result.and_then(recode).map_err(|error| error.at(&operation.table.name));
        }
        result.inspect_err(|_| out.truncate(start))
    }
}

fn replace<'a>(replacement: &Replacement, row: Row, into: &'a mut RowBuf) -> Row<'a> {
    into.clear();
    for cell in row.cells() {
        match cell.value() {
            Value::Text(text) => {
                into.push(Value::Text(&replacement.pattern.replace_all(text, &replacement.with)))
            }
            _ => into.push_cell(cell),
        }
    }
    into.as_row()
}

impl Encoder for WrappedEncoder {
    fn schema(&self) -> Option<&Schema> {
        self.inner.schema()
    }

    fn key_schema(&self) -> Option<&Schema> {
        self.inner.key_schema()
    }

    fn must_split(&self, operation: &Operation) -> Result<bool> {
        let must_split = self.inner.must_split(operation)?;
        if must_split {
            self.check_whole_row(operation, WholeRow::ForInsert)?;
        }
        Ok(must_split)
    }

    fn check_whole_row(&self, operation: &Operation, need: WholeRow) -> Result<()> {
        let why = match need {
            WholeRow::ForInsert => "it changes the key, so the row is deleted and inserted anew",
            WholeRow::ForCompaction => "no earlier message will keep the value",
        };
        let mut lacking = operation.unlogged_columns();
        match lacking.find(|column| self.inner.holds(*column, need == WholeRow::ForInsert)) {
            Some(column) => self.options.allow_partial_row(operation, column, why, &self.has_warned),
            None => Ok(()),
        }
    }

    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        self.run(operation, out, |inner, operation, out| inner.encode(operation, out))
    }

    fn encode_key(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<bool> {
        self.run(operation, out, |inner, operation, out| inner.encode_key(operation, out))
    }

    fn convert_key(&mut self, key: &str, out: &mut Vec<u8>) -> Result<()> {
        self.inner.convert_key(key, out)
    }

    fn key_header(&self, half: Op, other: &Operation) -> Result<Option<(&'static str, Vec<u8>)>> {
        self.inner.key_header(half, other)
    }

    fn extras(&mut self, operation: &Operation, out: &mut Vec<Extra>) -> Result<()> {
        let start = out.len();
        let mut result = match self.replacement {
            None => self.inner.extras(operation, out),
            Some(_) => {
                self.run(operation, &mut Vec::new(), |inner, operation, _| inner.extras(operation, out))
            }
        };
        if let Some(charset) = self.charset {
            let mut parts =
                out[start..].iter_mut().flat_map(|extra| extra.key.iter_mut().chain(&mut extra.value));
            result = result.and_then(|()| parts.try_for_each(|part| charset.recode(0, part)));
        }
        result.inspect_err(|_| out.truncate(start))
    }
}

#[derive(Clone, Copy)]
enum Charset {
    /// The first characters of Unicode, up to this one. The web's labels would make these windows-1252.
    UpTo(u8),
    Table(&'static Encoding),
}

impl Charset {
    fn named(name: &str) -> Result<Option<Self>> {
        Ok(match (&*name.to_ascii_lowercase(), Encoding::for_label(name.as_bytes())) {
            ("us-ascii" | "ascii", _) => Some(Self::UpTo(0x7f)),
            ("iso-8859-1" | "iso8859_1" | "latin1", _) => Some(Self::UpTo(0xff)),
            (_, Some(encoding)) if encoding == encoding_rs::UTF_8 => None,
            (_, Some(encoding)) if encoding.is_ascii_compatible() => Some(Self::Table(encoding)),
            _ => return Err(Error::usage("it must name a character set that extends ASCII, such as UTF-8")),
        })
    }

    /// Rewrites the UTF-8 from `start` on.
    fn recode(self, start: usize, out: &mut Vec<u8>) -> Result<()> {
        let lacks = |c: char| {
            Error::quoting(format_args!("U+{:04X}", u32::from(c)), |c| {
                format!("the character set of format.encoding has no {c}")
            })
            .hint("Use UTF-8, or replace the character with gg.contentreplaceregex.")
        };
        let bytes = out.split_off(start);
        let text = String::from_utf8_lossy(&bytes);
        match self {
            Self::UpTo(last) => text.chars().try_for_each(|c| {
                out.push(u8::try_from(c).ok().filter(|byte| *byte <= last).ok_or_else(|| lacks(c))?);
                Ok(())
            }),
            Self::Table(encoding) => {
                // No character takes more than twice its length in UTF-8.
                out.reserve(text.len() * 2 + 8);
                match encoding.new_encoder().encode_from_utf8_to_vec_without_replacement(&text, out, true).0 {
                    EncoderResult::Unmappable(c) => Err(lacks(c)),
                    EncoderResult::InputEmpty => Ok(()),
                    EncoderResult::OutputFull => unreachable!("room was made for the longest spelling"),
                }
            }
        }
    }
}

//! `json` and `json_row`.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};
use trail::Result;
use trail::model::{Column, DataType, Row, TableDef, Value};

use super::convert::fits_double;
use super::json_text::{self, close, label, quoted};
use super::meta::{KeysAndTokens, Shape};
use super::options::{KeyUpdates, Options, Release};
use super::{
    About, Destination, Encoder, Format, MetaColumns, Operation, PlannedMeta, Schema, SchemaKind, Setup,
    names,
};

const IMAGES: [&str; 2] = ["before", "after"];

pub(super) fn operations(setup: &Setup) -> Box<dyn Format> {
    let flatten = setup.scope.flag("flatten").unwrap_or(false);
    let delimiter = setup.scope.text("flattenDelimiter").unwrap_or(".");
    if !flatten {
        setup.scope.no_effect("flattenDelimiter", "flatten is not true");
    }
    read(setup, if flatten { Layout::Flattened(delimiter.to_owned()) } else { Layout::Nested })
}

pub(super) fn rows(setup: &Setup) -> Box<dyn Format> {
    read(setup, Layout::Row)
}

#[derive(PartialEq, Eq)]
enum Layout {
    /// `"after":{"ID":1}`
    Nested,
    /// `"after.ID":1`
    Flattened(String),
    /// `"ID":1`
    Row,
}

struct Style {
    options: Arc<Options>,
    layout: Layout,
    key_updates: KeyUpdates,
    all_strings: bool,
    large_as_strings: bool,
    omits_nulls: bool,
    is_pretty: bool,
    /// After each record.
    delimiter: String,
}

impl Style {
    /// Whether numbers and booleans of this type are strings. Readers take a bare number for a double or a 64-bit integer.
    fn quotes(&self, data_type: &DataType) -> bool {
        let is_large = match *data_type {
            DataType::Number { precision: Some(..=18), scale: None | Some(0) } => false,
            DataType::Number { .. } | DataType::Float { .. } => !fits_double(data_type),
            _ => false,
        };
        self.all_strings || self.large_as_strings && is_large
    }
}

struct JsonFormat {
    about: About,
    meta: MetaColumns,
    style: Arc<Style>,
}

fn read(setup: &Setup, layout: Layout) -> Box<dyn Format> {
    let Setup { scope, options, context, .. } = setup;
    let has_schema = scope.flag("generateSchema").unwrap_or(true);
    if !has_schema && context.destination == Destination::Registry {
        scope.reject("generateSchema", "the schema registry needs the schema");
    }
    let line_end = if context.destination == Destination::Files { "\n" } else { "" };
    let style = Style {
        options: options.clone(),
        key_updates: KeyUpdates::read(scope, layout != Layout::Row),
        layout,
        all_strings: scope.flag("treatAllColumnsAsStrings").unwrap_or(options.release == Release::V12_2),
        large_as_strings: scope.flag("mapLargeNumbersAsStrings").unwrap_or(false),
        omits_nulls: scope.flag("omitNullValues").unwrap_or(false),
        is_pretty: scope.flag("prettyPrint").unwrap_or(false),
        delimiter: scope.text("jsonDelimiter").unwrap_or(line_end).to_owned(),
    };
    if style.all_strings {
        scope.no_effect("mapLargeNumbersAsStrings", "all columns are strings");
    }
    let meta = MetaColumns::read(setup, KeysAndTokens::OnRequest);
    let has_one_image = style.layout == Layout::Row;
    Box::new(JsonFormat {
        about: About { has_schema, has_one_image, ..setup.about("json") },
        meta,
        style: Arc::new(style),
    })
}

impl JsonFormat {
    /// The members' names for the columns of each image.
    fn column_names(&self, table: &TableDef, meta_names: &[String]) -> [Vec<String>; 2] {
        let Style { layout, options, .. } = &*self.style;
        IMAGES.map(|image| {
            let prefix = match layout {
                Layout::Flattened(delimiter) => format!("{image}{delimiter}"),
                Layout::Nested | Layout::Row => String::new(),
            };
            let beside = meta_names.iter().filter(|_| *layout != Layout::Nested);
            let reserved = beside.filter_map(|name| name.strip_prefix(&prefix));
            let columns = table.columns.iter().map(|column| column.name.as_str());
            let names = names::distinct(columns, reserved, "", |name| options.namer.replaced(name));
            names.into_iter().map(|name| format!("{prefix}{name}")).collect()
        })
    }

    fn schema(&self, table: &TableDef, meta: &PlannedMeta, meta_names: &[String]) -> Schema {
        let meta_type = |field| match meta.shape(field) {
            Shape::Text => json!({"type": "string"}),
            Shape::Integer => json!({"type": "integer"}),
            Shape::Names => json!({"type": "array", "items": {"type": "string"}}),
            Shape::Tokens => json!({"type": "object", "additionalProperties": {"type": "string"}}),
        };
        let object = |members: Map<String, Json>| json!({"type": "object", "properties": members, "additionalProperties": false});
        let mut members: Map<_, _> = meta_names.iter().cloned().zip((0..).map(meta_type)).collect();
        for (image, names) in IMAGES.into_iter().zip(self.column_names(table, meta_names)) {
            let types = table.columns.iter().map(|column| json!({"type": self.types_of(column)}));
            let columns: Map<_, _> = names.into_iter().zip(types).collect();
            match self.style.layout {
                Layout::Nested => members.extend([(image.to_owned(), object(columns))]),
                Layout::Flattened(_) | Layout::Row => members.extend(columns),
            }
        }
        let name = table.name.to_string();
        let schema = json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "title": name,
            "type": "object",
            "properties": members,
            "required": meta_names,
            "additionalProperties": false,
        });
        Schema { kind: SchemaKind::Json, table: name.clone(), name, text: format!("{schema:#}") }
    }

    fn types_of(&self, column: &Column) -> &'static [&'static str] {
        let data_type = &column.data_type;
        match data_type {
            _ if self.style.quotes(data_type) => &["string", "null"],
            // PostgreSQL's `numeric` may be NaN.
            DataType::Number { .. } if column.native.is_some() && !column.is_integer() => {
                &["number", "string", "null"]
            }
            DataType::Number { .. } | DataType::Float { .. } => &["number", "null"],
            DataType::BinaryFloat | DataType::BinaryDouble => &["number", "string", "null"],
            DataType::Boolean => &["boolean", "null"],
            DataType::Unknown => &["string", "number", "boolean", "null"],
            _ => &["string", "null"],
        }
    }
}

impl Format for JsonFormat {
    fn about(&self) -> &About {
        &self.about
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        let meta = self.meta.plan(table);
        let reserved = IMAGES.into_iter().filter(|_| self.style.layout == Layout::Nested);
        let meta_names = names::distinct(meta.names(), reserved, "", str::to_owned);
        let labels = |names: &[String]| names.iter().map(|name| label(name)).collect();
        Ok(Box::new(JsonEncoder {
            style: self.style.clone(),
            schema: self.about.has_schema.then(|| self.schema(table, &meta, &meta_names)),
            is_quoted: table.columns.iter().map(|column| self.style.quotes(&column.data_type)).collect(),
            meta_labels: labels(&meta_names),
            column_labels: self.column_names(table, &meta_names).map(|names| labels(&names)),
            meta,
        }))
    }
}

struct JsonEncoder {
    style: Arc<Style>,
    schema: Option<Schema>,
    meta: PlannedMeta,
    meta_labels: Vec<Vec<u8>>,
    column_labels: [Vec<Vec<u8>>; 2],
    is_quoted: Vec<bool>,
}

impl JsonEncoder {
    fn write_meta(&mut self, operation: &Operation, out: &mut Vec<u8>) {
        let meta = &mut self.meta;
        let text = |text: &str, then: u8, out: &mut Vec<u8>| {
            json_text::string(text, out);
            out.push(then);
        };
        for (field, label) in self.meta_labels.iter().enumerate() {
            out.extend_from_slice(label);
            match meta.shape(field) {
                Shape::Text => quoted(out, |out| meta.write(field, operation, out)),
                Shape::Integer => meta.write(field, operation, out),
                Shape::Names => {
                    out.push(b'[');
                    meta.key_columns.iter().for_each(|name| text(name, b',', out));
                    close(b']', out);
                }
                Shape::Tokens => {
                    out.push(b'{');
                    for (name, value) in meta.tokens(operation) {
                        text(name, b':', out);
                        text(value, b',', out);
                    }
                    close(b'}', out);
                }
            }
            out.push(b',');
        }
    }

    fn write_columns(&self, operation: &Operation, image: usize, row: Row, out: &mut Vec<u8>) -> Result<()> {
        let Style { options, all_strings, omits_nulls, .. } = &*self.style;
        for (column, (label, cell)) in self.column_labels[image].iter().zip(row.cells()).enumerate() {
            let value = cell.value();
            match value {
                Value::Absent => continue,
                Value::Null if *omits_nulls => continue,
                Value::Unavailable => {
                    options.allow_unavailable(operation, column)?;
                    continue;
                }
                _ => out.extend_from_slice(label),
            }
            match value {
                Value::Null => out.extend_from_slice(b"null"),
                Value::Text(text) => json_text::string(text, out),
                Value::Number(_) | Value::Boolean(_) if !self.is_quoted[column] => {
                    options.spelling.write(value, out)
                }
                Value::Float(float) if !all_strings => json_text::float(float, out),
                Value::Double(double) if !all_strings => json_text::float(double, out),
                _ => quoted(out, |out| options.spelling.write(value, out)),
            }
            out.push(b',');
        }
        Ok(())
    }
}

impl Encoder for JsonEncoder {
    fn schema(&self) -> Option<&Schema> {
        self.schema.as_ref()
    }

    fn must_split(&self, operation: &Operation) -> Result<bool> {
        self.style.key_updates.must_split(operation, &self.style.options)
    }

    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.push(b'{');
        self.write_meta(operation, out);
        let images = match self.style.layout {
            Layout::Row => [None, operation.row()],
            _ => [operation.change.before, operation.change.after],
        };
        for (image, row) in images.into_iter().enumerate() {
            let Some(row) = row else { continue };
            if self.style.layout == Layout::Nested {
                out.extend_from_slice(if image == 0 { b"\"before\":{" } else { b"\"after\":{" });
                self.write_columns(operation, image, row, out)?;
                close(b'}', out);
                out.push(b',');
            } else {
                self.write_columns(operation, image, row, out)?;
            }
        }
        close(b'}', out);
        if self.style.is_pretty {
            json_text::indent(start, out);
        }
        out.extend_from_slice(self.style.delimiter.as_bytes());
        Ok(())
    }
}

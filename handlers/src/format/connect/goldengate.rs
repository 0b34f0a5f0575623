//! The records of GoldenGate's Kafka Connect handler: a row, or an operation with both images.

use std::sync::Arc;

use trail::Result;
use trail::model::{Column, DataType, Row, TableDef};

use super::columns::{Columns, Described, Layout};
use super::model::{Field, Type};
use super::wire::{Converter, Datum, Document, Writer};
use crate::format::avro::types::{AvroType, TypeRules};
use crate::format::meta::{KeysAndTokens, Shape};
use crate::format::options::{KeyUpdates, Options};
use crate::format::{About, Encoder, Format, MetaColumns, Operation, PlannedMeta, Schema, Setup, names};

const IMAGES: [&str; 2] = ["before", "after"];
const IS_MISSING: &str = "_isMissing";

/// What the producer's file has chosen.
#[derive(Clone, Copy)]
pub struct Converters {
    /// `None` for `StringConverter`.
    pub key: Option<Converter>,
    pub value: Converter,
}

impl Default for Converters {
    fn default() -> Self {
        let json = Converter::Json { has_schemas: true, ends_line: false };
        Self { key: Some(json), value: json }
    }
}

struct KafkaConnect {
    about: About,
    options: Arc<Options>,
    converters: Converters,
    meta: MetaColumns,
    types: TypeRules,
    key_updates: KeyUpdates,
    has_flags: bool,
    keeps_not_null: bool,
    /// In place of the table's owner in a schema's name.
    namespace: Option<String>,
}

pub(in crate::format) fn read(setup: &Setup, converters: Converters) -> Box<dyn Format> {
    let (scope, is_avro) = (&setup.scope, converters.value == Converter::Avro);
    let has_one_image = scope.choice("messageFormatting", &[("row", true), ("op", false)]).unwrap_or(true);
    let has_flags = scope.flag("includeIsMissingFields").unwrap_or(false);
    let (shape, encoding) =
        (if has_one_image { "rows" } else { "operations" }, if is_avro { "Avro" } else { "JSON" });
    scope.refuse(
        "format",
        "kafkaconnect takes none; messageFormatting and the producer file's converters decide",
    );
    let namespace = scope.text("schemaNamespace").filter(|name| !name.is_empty());
    if is_avro
        && namespace.is_some_and(|name| name.split('.').any(|part| setup.options.namer.avro(part) != part))
    {
        scope.reject(
            "schemaNamespace",
            "in Avro it must be names of letters, digits and _, with points between them",
        );
    }
    Box::new(KafkaConnect {
        about: About {
            description: format!("Kafka Connect's {shape} in {encoding}"),
            is_avro,
            has_schema: is_avro,
            is_schemaless: !is_avro,
            writes_missing_as_null: !has_flags,
            may_round: true,
            has_one_image,
            converts_keys: true,
            ..setup.about(if is_avro { "avro" } else { "json" })
        },
        options: setup.options.clone(),
        converters,
        meta: MetaColumns::read(setup, KeysAndTokens::OnRequest),
        types: TypeRules::read(setup),
        key_updates: KeyUpdates::read(scope, !has_one_image),
        has_flags,
        keeps_not_null: scope.flag("enableNonnullable").unwrap_or(false),
        namespace: namespace.map(str::to_owned),
    })
}

impl KafkaConnect {
    /// The types are those of the Avro layouts, as far as Connect has them.
    fn describe(&self, table: &TableDef, column: &Column) -> Described {
        let (kind, remedy) = match self.types.type_of(table, column, &self.options) {
            AvroType::Bytes => (Type::Bytes, None),
            AvroType::Int | AvroType::Long => (Type::Int(64), None),
            AvroType::Float => (Type::Float32, None),
            AvroType::Double { may_round } => {
                (Type::Float64, (!may_round).then_some("mapLargeNumbersAsStrings=true"))
            }
            AvroType::Boolean => (Type::Boolean, None),
            AvroType::Decimal { precision, scale } => (Type::Decimal { precision, scale }, None),
            AvroType::Timestamp(_) => {
                let is_exact =
                    matches!(column.data_type, DataType::Date | DataType::Timestamp { precision: ..=3 });
                let may_round = !is_exact && self.options.accepts_rounding(table, column, None);
                (Type::Timestamp, (!may_round).then_some("enableTimestampLogicalType=false"))
            }
            AvroType::String | AvroType::Date | AvroType::LocalTimestamp => (Type::String, None),
        };
        Described { kind, is_optional: column.nullable || !self.keeps_not_null, remedy }
    }

    fn record_name(&self, table: &TableDef) -> String {
        let namer = &self.options.namer;
        let (namespace, name) = match self.converters.value {
            Converter::Avro => namer.avro_record(&table.name),
            Converter::Json { .. } => {
                let owners: Vec<_> = table
                    .name
                    .catalog
                    .iter()
                    .chain([&table.name.owner])
                    .map(|part| namer.replaced(part))
                    .collect();
                (owners.join("."), namer.replaced(&table.name.name))
            }
        };
        format!("{}.{name}", self.namespace.as_ref().unwrap_or(&namespace))
    }
}

impl Format for KafkaConnect {
    fn about(&self) -> &About {
        &self.about
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        let (options, Converters { key, value }) = (&self.options, self.converters);
        let (meta, has_one_image) = (self.meta.plan(table), self.about.has_one_image);
        let spell =
            |name: &str| if value == Converter::Avro { options.namer.avro(name) } else { name.to_owned() };
        let meta_names =
            names::distinct(meta.names(), IMAGES.into_iter().filter(|_| !has_one_image), "", spell);
        let meta_field = |(index, name): (usize, &String)| {
            let kind = match meta.shape(index) {
                Shape::Text => Type::String,
                Shape::Integer => Type::Int(64),
                Shape::Names => Type::list(&Field::item(Type::String, false)),
                Shape::Tokens => Type::Map,
            };
            Field::optional(name, kind)
        };
        let mut fields: Vec<_> = meta_names.iter().enumerate().map(meta_field).collect();

        let reserved: Vec<_> = meta_names.iter().map(String::as_str).filter(|_| has_one_image).collect();
        let advice =
            format!("To have every value as text, set {}=true.", options.key("treatAllColumnsAsStrings"));
        let layout = Layout {
            reserved: &reserved,
            companion: if self.has_flags { IS_MISSING } else { "" },
            spelling: options.spelling.clone(),
            ..Layout::new(options, value, advice)
        };
        let columns = Columns::plan(table, layout, |_, column| Some(self.describe(table, column)));
        let flag = |column: &Field| Field::optional(&format!("{}{IS_MISSING}", column.name), Type::Boolean);
        let flags: Vec<_> = columns.fields().iter().filter(|_| self.has_flags).map(flag).collect();
        let with_flag = |(index, column)| [column].into_iter().chain(flags.get(index).cloned());
        let row: Vec<_> = columns.fields().into_iter().enumerate().flat_map(with_flag).collect();
        if has_one_image {
            fields.extend(row);
        } else {
            fields.extend(IMAGES.map(|image| Field::optional(image, Type::named("row", &row))));
        }
        Ok(Box::new(ConnectEncoder {
            value: Document::plan(value, &Type::named(self.record_name(table), &fields), &table.name)?,
            key: key.map(|key| Document::plan(key, &Type::String, &table.name)).transpose()?,
            options: options.clone(),
            key_updates: self.key_updates,
            has_one_image,
            meta,
            fields,
            columns,
            flags,
        }))
    }
}

struct ConnectEncoder {
    options: Arc<Options>,
    key_updates: KeyUpdates,
    has_one_image: bool,
    meta: PlannedMeta,
    /// The metadata come first.
    fields: Vec<Field>,
    columns: Columns,
    /// For each column, or for none.
    flags: Vec<Field>,
    value: Document,
    key: Option<Document>,
}

impl Encoder for ConnectEncoder {
    fn schema(&self) -> Option<&Schema> {
        self.value.schema.as_deref()
    }

    fn key_schema(&self) -> Option<&Schema> {
        self.key.as_ref()?.schema.as_deref()
    }

    fn must_split(&self, operation: &Operation) -> Result<bool> {
        self.key_updates.must_split(operation, &self.options)
    }

    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let Self { meta, columns, flags, .. } = self;
        let (meta_fields, rest) = self.fields.split_at(meta.count());
        let write_row = |row: Row, writer: &mut Writer| match flags.is_empty() {
            true => columns.write(operation, row, writer),
            false => columns.write_with_flags(operation, row, flags, writer),
        };
        let write = |writer: &mut Writer| {
            for (index, field) in meta_fields.iter().enumerate() {
                writer.field(field, |writer| write_meta(meta, index, operation, writer))?;
            }
            match operation.row() {
                Some(row) if self.has_one_image => write_row(row, writer),
                None if self.has_one_image => rest.iter().try_for_each(|field| writer.blank(field)),
                _ => rest.iter().zip([operation.change.before, operation.change.after]).try_for_each(
                    |(field, image)| match image {
                        Some(row) => {
                            writer.field(field, |writer| writer.record(|writer| write_row(row, writer)))
                        }
                        None => writer.null(field),
                    },
                ),
            }
        };
        self.value.write(out, |writer| writer.record(write))
    }

    fn convert_key(&mut self, key: &str, out: &mut Vec<u8>) -> Result<()> {
        match &self.key {
            Some(document) => document.write(out, |writer| writer.spelt(|out| out.extend(key.as_bytes()))),
            None => {
                out.extend(key.as_bytes());
                Ok(())
            }
        }
    }
}

fn write_meta(
    meta: &mut PlannedMeta,
    field: usize,
    operation: &Operation,
    writer: &mut Writer,
) -> Result<()> {
    match meta.shape(field) {
        Shape::Text => writer.spelt(|out| meta.write(field, operation, out)),
        Shape::Names => writer.strings(meta.key_columns.iter().map(String::as_str)),
        Shape::Tokens => writer.map(meta.tokens(operation)),
        Shape::Integer => {
            writer.datum(Datum::Int(meta.integer(field, operation)));
            Ok(())
        }
    }
}

//! `avro_op` and `avro_row`, bare or in GoldenGate's generic wrapper.

pub mod binary;
pub mod parquet;
pub mod schema;
pub(super) mod types;

use std::sync::Arc;

use serde_json::{Value as Json, json};
use trail::Result;
use trail::model::{Cell, Row, TableDef, Value};

use self::binary::{NULL, PRESENT};
use self::schema::{field, optional_field};
use self::types::{AvroType, TypeRules};
use super::meta::{KeysAndTokens, Shape};
use super::options::{KeyUpdates, Options, READ_AS_NULL, Release};
use super::{
    About, Container, Destination, Encoder, Format, MetaColumns, Operation, PlannedMeta, Schema, Setup, names,
};
use crate::lake;

const IS_MISSING: &str = "_isMissing";

pub(super) fn operations(setup: &Setup) -> Box<dyn Format> {
    Box::new(Avro::read(setup, true))
}

pub(super) fn rows(setup: &Setup) -> Box<dyn Format> {
    Box::new(Avro::read(setup, false))
}

struct Avro {
    about: About,
    options: Arc<Options>,
    meta: MetaColumns,
    rules: TypeRules,
    has_both_images: bool,
    key_updates: KeyUpdates,
    wrapper: Option<Wrapper>,
    is_registered: bool,
}

impl Avro {
    fn read(setup: &Setup, has_both_images: bool) -> Self {
        Self {
            about: About {
                has_schema: true,
                has_one_image: !has_both_images,
                writes_missing_as_null: !has_both_images,
                may_round: true,
                is_avro: true,
                ..setup.about("avro")
            },
            options: setup.options.clone(),
            meta: MetaColumns::read(setup, KeysAndTokens::Always),
            rules: TypeRules::read(setup),
            has_both_images,
            key_updates: KeyUpdates::read(&setup.scope, has_both_images),
            wrapper: Wrapper::read(setup),
            is_registered: setup.context.destination == Destination::Registry,
        }
    }

    fn schema(&self, table: &TableDef, meta: &PlannedMeta, types: &[AvroType]) -> Result<Schema> {
        let namer = &self.options.namer;
        let spell = |name: &str| namer.avro(name);
        let images: &[&str] = if self.has_both_images { &["before", "after"] } else { &[] };
        let meta_names = names::distinct(meta.names(), images.iter().copied(), "", spell);
        let mut fields: Vec<Json> =
            meta_names.iter().enumerate().map(|(index, name)| meta_field(name, meta.shape(index))).collect();

        let columns = table.columns.iter().map(|column| column.name.as_str());
        if self.has_both_images {
            let mut image = Vec::new();
            for (name, kind) in names::distinct(columns, [], IS_MISSING, spell).iter().zip(types) {
                let mut flag = field(&format!("{name}{IS_MISSING}"), json!("boolean"));
                // A registry calls a new field with no default incompatible.
                if self.is_registered {
                    flag["default"] = json!(true);
                }
                image.extend([optional_field(name, kind.schema()), flag]);
            }
            fields.extend(image_fields(image));
        } else {
            let names = names::distinct(columns, meta_names.iter().map(String::as_str), "", spell);
            fields.extend(names.iter().zip(types).map(|(name, kind)| optional_field(name, kind.schema())));
        }
        let (namespace, name) = namer.avro_record(&table.name);
        let record = json!({"type": "record", "name": name, "namespace": namespace, "fields": fields});
        schema::finish(&record, format!("{namespace}.{name}"), table.name.to_string())
    }
}

fn meta_field(name: &str, shape: Shape) -> Json {
    match shape {
        Shape::Text => field(name, json!("string")),
        Shape::Integer => field(name, json!("long")),
        Shape::Names => field(name, json!({"type": "array", "items": "string"})),
        Shape::Tokens => json!({"name": name, "type": {"type": "map", "values": "string"}, "default": {}}),
    }
}

fn image_fields(columns: Vec<Json>) -> [Json; 2] {
    [
        optional_field("before", json!({"type": "record", "name": "columns", "fields": columns})),
        optional_field("after", json!("columns")),
    ]
}

impl Format for Avro {
    fn about(&self) -> &About {
        &self.about
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        let meta = self.meta.plan(table);
        let types: Vec<_> =
            table.columns.iter().map(|column| self.rules.type_of(table, column, &self.options)).collect();
        let schema = self.schema(table, &meta, &types)?;
        Ok(Box::new(AvroEncoder {
            wrapper_head: self.wrapper.as_ref().map(|wrapper| wrapper.head(&schema)).transpose()?,
            options: self.options.clone(),
            has_both_images: self.has_both_images,
            key_updates: self.key_updates,
            has_warned: Default::default(),
            lake_rules: None,
            schema,
            meta,
            types,
        }))
    }

    fn shared_schema(&self) -> Option<&Schema> {
        self.wrapper.as_ref().map(|wrapper| &wrapper.schema)
    }
}

/// `oracle.goldengate.generic_wrapper`: a table's name, its schema's id, and a record as bytes.
struct Wrapper {
    uses_fingerprint: bool,
    schema: Schema,
}

impl Wrapper {
    fn read(setup: &Setup) -> Option<Self> {
        const WRAP: &str = "wrapMessageInGenericAvroMessage";
        let scope = &setup.scope;
        let uses_fingerprint =
            scope.flag("genericWrapperUseFingerprint").unwrap_or(setup.options.release != Release::V12_2);
        if scope.flag(WRAP) != Some(true) {
            scope.no_effect("genericWrapperUseFingerprint", "records are not wrapped");
            return None;
        }
        if setup.container == Container::Avro || setup.context.destination == Destination::Registry {
            scope.reject(WRAP, "a container file or a schema registry already names each record's schema");
        }
        let id = match uses_fingerprint {
            true => field("schema_fingerprint", json!("long")),
            false => field("schema_hash", json!("int")),
        };
        let fields = [field("table_name", json!("string")), id, field("payload", json!("bytes"))];
        let (namespace, name) = ("oracle.goldengate", "generic_wrapper");
        let record = json!({"type": "record", "name": name, "namespace": namespace, "fields": fields});
        let schema = schema::finish(&record, format!("{namespace}.{name}"), name.to_owned());
        Some(Self { uses_fingerprint, schema: schema.expect("the wrapper's schema is fixed and valid") })
    }

    /// The bytes before each payload of this schema.
    fn head(&self, schema: &Schema) -> Result<Vec<u8>> {
        let id = if self.uses_fingerprint {
            schema::fingerprint(schema)?
        } else {
            schema::java_hash(schema).into()
        };
        let mut head = Vec::new();
        binary::bytes(schema.table.as_bytes(), &mut head);
        binary::long(id, &mut head);
        Ok(head)
    }
}

struct AvroEncoder {
    options: Arc<Options>,
    schema: Schema,
    meta: PlannedMeta,
    types: Vec<AvroType>,
    has_both_images: bool,
    key_updates: KeyUpdates,
    wrapper_head: Option<Vec<u8>>,
    has_warned: std::cell::Cell<bool>,
    /// Set if the records are staged for Parquet.
    lake_rules: Option<Arc<lake::TypeRules>>,
}

impl AvroEncoder {
    fn write_record(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let (meta, text) =
            (&mut self.meta, |text: &str, out: &mut Vec<u8>| binary::bytes(text.as_bytes(), out));
        for field in 0..meta.count() {
            match meta.shape(field) {
                Shape::Text => binary::sized(out, |out| meta.write(field, operation, out)),
                Shape::Integer => binary::long(meta.integer(field, operation), out),
                Shape::Names => binary::block(&meta.key_columns, out, |name, out| text(name, out)),
                Shape::Tokens => binary::block(meta.tokens(operation), out, |(name, value), out| {
                    text(name, out);
                    text(value, out);
                }),
            }
        }
        if !self.has_both_images {
            return self.write_columns(operation, operation.row().unwrap_or_default(), out);
        }
        for image in [operation.change.before, operation.change.after] {
            out.push(if image.is_some() { PRESENT } else { NULL });
            if let Some(row) = image {
                self.write_columns(operation, row, out)?;
            }
        }
        Ok(())
    }

    fn write_columns(&self, operation: &Operation, row: Row, out: &mut Vec<u8>) -> Result<()> {
        let mut cells = row.cells();
        for (column, kind) in self.types.iter().enumerate() {
            let value = cells.next().unwrap_or(Cell::ABSENT).value();
            match value {
                Value::Absent if self.needs_whole_row(operation) => {
                    self.options.allow_partial_row(operation, column, READ_AS_NULL, &self.has_warned)?;
                    out.push(NULL);
                }
                Value::Null | Value::Absent => out.push(NULL),
                Value::Unavailable => {
                    self.options.allow_unavailable(operation, column)?;
                    out.push(NULL);
                }
                _ => {
                    out.push(PRESENT);
                    kind.write(value, &self.options.spelling, out).map_err(|error| {
                        operation.in_column(column, error).hint(self.advice(operation.table, column))
                    })?;
                }
            }
            if self.has_both_images {
                out.push(matches!(value, Value::Absent | Value::Unavailable).into());
            }
        }
        Ok(())
    }

    /// In Parquet the row of a delete is there for its key.
    fn needs_whole_row(&self, operation: &Operation) -> bool {
        let row = if self.lake_rules.is_some() { operation.change.after } else { operation.row() };
        !self.has_both_images && row.is_some()
    }

    #[cold]
    fn advice(&self, table: &TableDef, column: usize) -> String {
        match &self.lake_rules {
            Some(rules) => rules.advice(&table.name, &table.columns[column]),
            None => self.types[column].advice(&self.options),
        }
    }
}

impl Encoder for AvroEncoder {
    fn schema(&self) -> Option<&Schema> {
        Some(&self.schema)
    }

    fn must_split(&self, operation: &Operation) -> Result<bool> {
        // With no key, only its old values tell which row of a Parquet file an update is about.
        let is_keyless = self.lake_rules.is_some()
            && self.key_updates == KeyUpdates::DeleteInsert
            && operation.table.key.is_empty()
            && operation.change.before.and(operation.change.after).is_some();
        Ok(is_keyless || self.key_updates.must_split(operation, &self.options)?)
    }

    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let Some(head) = &self.wrapper_head else { return self.write_record(operation, out) };
        out.extend_from_slice(head);
        binary::sized(out, |out| self.write_record(operation, out))
    }
}

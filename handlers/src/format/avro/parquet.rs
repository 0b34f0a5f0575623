//! `parquet` and `parquet_op`. A Parquet file cannot be cut and resumed, so their records are staged as Avro, with
//! the types and names that the file is to have.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::{Value as Json, json};
use trail::Result;
use trail::model::TableDef;

use super::schema::{field, optional_field};
use super::types::AvroType;
use super::{AvroEncoder, IS_MISSING, image_fields, meta_field};
use crate::format::convert::TimeUnit;
use crate::format::meta::{KeysAndTokens, Meta};
use crate::format::options::{KeyUpdates, Options};
use crate::format::{About, Encoder, Format, MetaColumns, Schema, SchemaKind, Setup, names};
use crate::lake::{ColumnType, TypeRules};

/// The attribute of a staged schema that maps its fields' names to the columns', of which Avro allows few.
pub const COLUMN_NAMES: &str = "columnNames";

pub(in crate::format) fn operations(setup: &Setup) -> Box<dyn Format> {
    Box::new(Parquet::read(setup, true))
}

pub(in crate::format) fn rows(setup: &Setup) -> Box<dyn Format> {
    Box::new(Parquet::read(setup, false))
}

struct Parquet {
    about: About,
    options: Arc<Options>,
    meta: MetaColumns,
    rules: Arc<TypeRules>,
    key_updates: KeyUpdates,
}

impl Parquet {
    fn read(setup: &Setup, has_both_images: bool) -> Self {
        let key_updates = KeyUpdates::read_or_split(&setup.scope, has_both_images);
        let meta = MetaColumns::read(setup, KeysAndTokens::OnRequest).with_numeric_times();
        setup.scope.no_effect("iso8601Format", "times are timestamps in Parquet");
        Self {
            about: About {
                description: format!("format {}", setup.name),
                has_one_image: !has_both_images,
                writes_missing_as_null: !has_both_images,
                is_read_by_key: key_updates == KeyUpdates::DeleteInsert,
                is_avro: true,
                ..setup.about("parquet")
            },
            options: setup.options.clone(),
            rules: Arc::new(TypeRules::read(&setup.scope)),
            meta,
            key_updates,
        }
    }

    fn schema(&self, table: &TableDef, types: &[AvroType]) -> Schema {
        let given = table.columns.iter().map(|column| &*column.name);
        let columns = names::distinct(given, [], "", |name| self.options.namer.replaced(name));
        let columns = columns.iter().map(String::as_str);
        let images = ["before", "after"].into_iter();
        // Engines ignore the case of names. The columns keep theirs, and what we add gives way.
        let mut taken: HashSet<_> = match self.about.has_one_image {
            true => columns.clone().map(str::to_lowercase).collect(),
            false => columns.clone().chain(images).map(str::to_lowercase).collect(),
        };
        let mut free = |name: &str| {
            let mut name = name.to_owned();
            while !taken.insert(name.to_lowercase()) {
                name.insert(0, '_');
            }
            name
        };
        let mut names = serde_json::Map::new();
        let mut stand_in = |name: String| {
            let stand_in = format!("f{}", names.len());
            names.insert(stand_in.clone(), name.into());
            stand_in
        };
        let planned = self.meta.plan(table);
        let mut fields: Vec<Json> = Vec::new();
        for (index, (name, meta)) in self.meta.fields.iter().enumerate() {
            let name =
                stand_in(if self.about.has_one_image || is_image(name) { free(name) } else { name.clone() });
            fields.push(match meta {
                Meta::TimestampMicro | Meta::CurrentTimestampMicro => {
                    field(&name, AvroType::Timestamp(TimeUnit::Micros).schema())
                }
                _ => meta_field(&name, planned.shape(index)),
            });
        }
        let mut image = Vec::new();
        for (name, kind) in columns.zip(types) {
            image.push(optional_field(&stand_in(name.to_owned()), kind.schema()));
            if !self.about.has_one_image {
                image.push(field(&stand_in(free(&format!("{name}{IS_MISSING}"))), json!("boolean")));
            }
        }
        fields.extend(if self.about.has_one_image { image } else { image_fields(image).into() });
        let text =
            json!({"type": "record", "name": "change", "fields": fields, COLUMN_NAMES: names}).to_string();
        Schema { kind: SchemaKind::Avro, name: "change".to_owned(), table: table.name.to_string(), text }
    }
}

fn is_image(name: &str) -> bool {
    ["before", "after"].iter().any(|image| image.eq_ignore_ascii_case(name))
}

fn staged_type(kind: ColumnType) -> AvroType {
    match kind {
        ColumnType::Boolean => AvroType::Boolean,
        ColumnType::Int => AvroType::Int,
        ColumnType::Long => AvroType::Long,
        ColumnType::Float => AvroType::Float,
        ColumnType::Double => AvroType::Double { may_round: false },
        ColumnType::Decimal { precision, scale } => {
            AvroType::Decimal { precision: precision.into(), scale: scale.into() }
        }
        ColumnType::Date => AvroType::Date,
        ColumnType::Timestamp => AvroType::LocalTimestamp,
        ColumnType::TimestampTz => AvroType::Timestamp(TimeUnit::Micros),
        ColumnType::String => AvroType::String,
        ColumnType::Binary => AvroType::Bytes,
    }
}

impl Format for Parquet {
    fn about(&self) -> &About {
        &self.about
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        let types: Vec<_> =
            table.columns.iter().map(|column| staged_type(self.rules.type_of(&table.name, column))).collect();
        Ok(Box::new(AvroEncoder {
            schema: self.schema(table, &types),
            meta: self.meta.plan(table),
            options: self.options.clone(),
            has_both_images: !self.about.has_one_image,
            key_updates: self.key_updates,
            wrapper_head: None,
            has_warned: Default::default(),
            lake_rules: Some(self.rules.clone()),
            types,
        }))
    }
}

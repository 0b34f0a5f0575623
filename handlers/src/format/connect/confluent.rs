//! `confluent`: the table topics and LOB topics of Confluent's Oracle CDC Source.

use std::sync::Arc;

use trail::model::{Column, DataType, Op, TableDef, Value};
use trail::{Error, Result};

use super::columns::{Columns, Layout};
use super::confluent_types::TypeRules;
use super::model::{Field, Type};
use super::wire::{Converter, Datum, Document, Writer};
use crate::format::convert;
use crate::format::options::Options;
use crate::format::{About, Destination, Encoder, Extra, Format, Operation, Schema, Setup};
use crate::template::{self, Planned, Template, Usage};

const METADATA: [&str; 7] = ["table", "scn", "op_type", "op_ts", "current_ts", "row_id", "username"];
const COLUMN_NAME: &str = "${columnName}";

const LOB_TOPIC: &str = "lob.topic.name.template";

/// What becomes of a LOB that has no topic.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LobHandling {
    Abend,
    Inline,
    Omit,
}

struct Confluent {
    about: About,
    options: Arc<Options>,
    converter: Converter,
    types: TypeRules,
    lob_handling: LobHandling,
    /// The text of the template, since each column fills in its own name.
    lob_topic: Option<String>,
    group: String,
    is_registered: bool,
    /// The connector gives its rows no name.
    names_records: bool,
}

pub(in crate::format) fn read(setup: &Setup) -> Box<dyn Format> {
    let (Setup { scope, context, .. }, (converter, about)) = (setup, super::read(setup, false));
    let check = |text: &str| match text.contains(COLUMN_NAME) {
        true => lob_template(text, "C", context.group).map(|_| text.to_owned()),
        false => {
            Err(Error::usage(format!("it must hold {COLUMN_NAME}, since each column has its own topic")))
        }
    };
    let lob_topic =
        scope.text(LOB_TOPIC).filter(|text| !text.is_empty()).and_then(|_| scope.parsed(LOB_TOPIC, check));
    if context.destination == Destination::Files {
        scope.refuse(LOB_TOPIC, "LOB topics need the kafka handler");
    }
    let handlings =
        [("abend", LobHandling::Abend), ("inline", LobHandling::Inline), ("omit", LobHandling::Omit)];
    let lob_handling = scope.choice("lobHandling", &handlings).unwrap_or(LobHandling::Abend);
    if lob_topic.is_some() {
        scope
            .refuse("lobHandling", "lob.topic.name.template already says where LOBs go; keep one of the two");
    }
    let keys_by_row_id = scope.choice("keylessKey", &[("null", false), ("rowid", true)]) == Some(true);
    let topic = Some("${databaseName}.${schemaName}.${tableName}".into());
    Box::new(Confluent {
        about: About { topic, keys_by_row_id, ..about },
        options: setup.options.clone(),
        converter,
        types: TypeRules::read(scope, lob_handling == LobHandling::Inline),
        lob_handling,
        lob_topic,
        group: context.group.to_owned(),
        is_registered: context.destination == Destination::Registry,
        names_records: scope
            .choice("recordName", &[("connector", false), ("table", true)])
            .unwrap_or(context.destination == Destination::Files || context.subjects_need_names),
    })
}

fn lob_template(text: &str, column: &str, group: &str) -> Result<Template> {
    let text = text.replace(COLUMN_NAME, &template::topic_safe(column));
    Template::parse(&text, &template::Context { group, usage: Usage::Operation })
        .map(Template::for_connect_topics)
}

impl Confluent {
    fn plan_lobs(&self, table: &TableDef, namespace: &str, key: &Type) -> Result<Option<Lobs>> {
        let Some(text) = &self.lob_topic else { return Ok(None) };
        let columns = table.columns.iter().enumerate().filter(|(_, column)| column.data_type.is_lob());
        let topic = |(index, column): (usize, &Column)| {
            Ok((index, lob_template(text, &column.name, &self.group)?.plan(table)?))
        };
        let key_fields = vec![
            Field::required("table", Type::String),
            Field::required("column", Type::String),
            Field::required("primary_key", key.clone()),
        ];
        let key = Type::named(format!("{namespace}.LobKey"), &key_fields);
        Ok(Some(Lobs {
            topics: columns.map(topic).collect::<Result<_>>()?,
            key: Document::plan(self.converter, &key, &table.name)?,
            value: Document::plan(self.converter, &Type::Bytes, &table.name)?,
            is_raw: self.is_registered,
            key_fields,
        }))
    }
}

impl Format for Confluent {
    fn about(&self) -> &About {
        &self.about
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        let Self { options, converter, .. } = self;
        let advice = format!(
            "For a number, raise {}. For a time, set oracle.date.mapping or oracle.timestamp.mapping to string.",
            options.key("numeric.default.scale")
        );
        let layout = Layout { reserved: &METADATA, ..Layout::new(options, *converter, advice) };
        let columns = Columns::plan(table, layout, |index, _| self.types.describe(table, index, options));
        let has_place = |index: &usize| {
            let is_placed = self.lob_topic.is_some() || self.lob_handling == LobHandling::Omit;
            columns.holds(*index) || is_placed && table.columns[*index].data_type.is_lob()
        };
        let homeless = (0..table.columns.len()).filter(|index| !has_place(index)).collect();
        let metadata = METADATA.map(|name| Field::optional(name, Type::String)).to_vec();
        let (namespace, name) = options.namer.avro_record(&table.name);
        let name = format!("{namespace}.{name}");
        let fields = [columns.fields(), metadata.clone()].concat();
        let value = if self.names_records { Type::named(&name, &fields) } else { Type::unnamed(&fields) };
        let key_fields = columns.key_fields(table);
        let key = match &key_fields[..] {
            [] => Type::String,
            [field] => field.kind.clone(),
            _ => {
                let (namespace, name) = options.namer.steady_avro_record(&table.name);
                Type::named(format!("{namespace}.{name}.Key"), &key_fields)
            }
        };
        let has_key = !key_fields.is_empty() || self.about.keys_by_row_id;
        Ok(Box::new(ConfluentEncoder {
            value: Document::plan(*converter, &value, &table.name)?,
            key: has_key.then(|| Document::plan(*converter, &key, &table.name)).transpose()?,
            lobs: self.plan_lobs(table, &name, &key)?,
            options: options.clone(),
            table: String::new(),
            homeless,
            columns,
            metadata,
            key_fields,
        }))
    }
}

struct Lobs {
    /// Of each LOB column.
    topics: Vec<(usize, Planned)>,
    key: Document,
    key_fields: Vec<Field>,
    value: Document,
    /// Confluent's serializer puts no length before a value that is all bytes.
    is_raw: bool,
}

struct ConfluentEncoder {
    options: Arc<Options>,
    columns: Columns,
    metadata: Vec<Field>,
    key_fields: Vec<Field>,
    value: Document,
    key: Option<Document>,
    lobs: Option<Lobs>,
    /// `DATABASE.OWNER.NAME` of the change at hand.
    table: String,
    /// The columns that no message holds, though the user has not said to leave them out.
    homeless: Vec<usize>,
}

impl ConfluentEncoder {
    fn name_table(&mut self, operation: &Operation) {
        let (database, name) = (operation.database(), &operation.table.name);
        self.table.clear();
        self.table.extend([
            database,
            if database.is_empty() { "" } else { "." },
            &name.owner,
            ".",
            &name.name,
        ]);
    }

    /// NULL needs no field, so the schema stays the connector's for as long as nothing is lost by it.
    fn check_homeless(&self, operation: &Operation) -> Result<()> {
        for column in self.homeless.iter().copied() {
            match operation.change.after.unwrap_or_default().get(column) {
                Value::Absent | Value::Null => {}
                Value::Unavailable => self.options.allow_unavailable(operation, column)?,
                _ => {
                    let (topic, handling) = (self.options.key(LOB_TOPIC), self.options.key("lobHandling"));
                    let error = Error::data("it has a value, and Confluent's layout has no field for a LOB");
                    return Err(operation.in_column(column, error).hint(format!(
                        "To deliver it, set {handling}=inline, or in Kafka give it a topic with {topic}. To accept \
                         the loss, set {handling}=omit."
                    )));
                }
            }
        }
        Ok(())
    }

    fn write_key(&self, operation: &Operation, writer: &mut Writer) -> Result<()> {
        match &self.key_fields[..] {
            [] if operation.row_id().is_empty() => {
                Err(Error::data("it has no key, and this change has no ROWID")
                    .at(&operation.table.name)
                    .hint("Name the columns that identify a row with KEYCOLS."))
            }
            [] => writer.value(&Type::String, Value::Text(operation.row_id())),
            [field] => self.columns.write_bare_key(operation, field, writer),
            fields => writer.record(|writer| self.columns.write_key(operation, fields, writer)),
        }
    }

    /// The message for one LOB column, if the change says anything of it.
    fn lob(
        &self,
        operation: &Operation,
        lobs: &Lobs,
        column: usize,
        topic: &Planned,
    ) -> Result<Option<Extra>> {
        let (change, Column { name, data_type, .. }) = (operation.change, &operation.table.columns[column]);
        let [old, new] = [change.before, change.after].map(|image| image.unwrap_or_default().get(column));
        let content = match (change.op, new) {
            (Op::Delete, _) => None,
            (_, Value::Unavailable) => {
                return self.options.allow_unavailable(operation, column).map(|()| None);
            }
            _ if new == old || new == Value::Absent => return Ok(None),
            (Op::Read, Value::Text("") | Value::Bytes([])) | (Op::Read | Op::Insert, Value::Null) => {
                return Ok(None);
            }
            (_, Value::Null) => None,
            (_, Value::Text(text)) if *data_type == (DataType::Clob { national: true }) => {
                Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
            }
            _ => Some(convert::bytes(new).map_err(|error| operation.in_column(column, error))?.to_vec()),
        };
        let (mut name_of_topic, mut key) = (Vec::new(), Vec::new());
        topic.render(operation, &mut name_of_topic)?;
        let write_key = |writer: &mut Writer| {
            writer.fields(&lobs.key_fields, [Datum::Text(&self.table), Datum::Text(name)])?;
            writer.field(&lobs.key_fields[2], |writer| self.write_key(operation, writer))
        };
        lobs.key.write(&mut key, |writer| writer.record(write_key))?;
        let wrap = |content: Vec<u8>| {
            let mut value = Vec::new();
            lobs.value
                .write(&mut value, |writer| writer.value(&Type::Bytes, Value::Bytes(&content)))
                .map(|()| value)
        };
        Ok(Some(Extra {
            topic: Some(String::from_utf8_lossy(&name_of_topic).into_owned()),
            key: Some(key),
            value: if lobs.is_raw { content } else { content.map(wrap).transpose()? },
            key_schema: lobs.key.schema.clone(),
            schema: lobs.value.schema.clone(),
        }))
    }
}

impl Encoder for ConfluentEncoder {
    fn schema(&self) -> Option<&Schema> {
        self.value.schema.as_deref()
    }

    fn key_schema(&self) -> Option<&Schema> {
        self.key.as_ref()?.schema.as_deref()
    }

    fn must_split(&self, operation: &Operation) -> Result<bool> {
        Ok(super::changes_key(operation))
    }

    fn holds(&self, column: usize, with_extras: bool) -> bool {
        let has_topic = |lobs: &Lobs| lobs.topics.iter().any(|(lob, _)| *lob == column);
        self.columns.holds(column) || with_extras && self.lobs.as_ref().is_some_and(has_topic)
    }

    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        self.name_table(operation);
        self.check_homeless(operation)?;
        let Operation { transaction, change, .. } = *operation;
        let from_redo = |datum| if change.op == Op::Read { Datum::Null } else { datum };
        let metadata = [
            Datum::Text(&self.table),
            Datum::Digits(change.scn.0.into()),
            Datum::Text(match change.op {
                Op::Read => "R",
                Op::Insert => "I",
                Op::Update => "U",
                Op::Delete => "D",
                Op::Truncate | Op::Ddl => "T",
            }),
            from_redo(Datum::Digits(transaction.commit_time.0.div_euclid(1000).into())),
            Datum::Digits((self.options.clock.now().0 / 1000).into()),
            from_redo(Datum::text_or_null(operation.row_id())),
            from_redo(Datum::text_or_null(&transaction.user)),
        ];
        let write = |writer: &mut Writer| {
            match operation.row() {
                Some(row) => self.columns.write(operation, row, writer)?,
                None => self.columns.write_blanks(writer)?,
            }
            writer.fields(&self.metadata, metadata)
        };
        self.value.write(out, |writer| writer.record(write))
    }

    fn encode_key(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<bool> {
        let Some(key) = self.key.as_ref().filter(|_| operation.row().is_some()) else { return Ok(false) };
        key.write(out, |writer| self.write_key(operation, writer)).map(|()| true)
    }

    fn extras(&mut self, operation: &Operation, out: &mut Vec<Extra>) -> Result<()> {
        self.name_table(operation);
        let Some(lobs) = &self.lobs else { return Ok(()) };
        for (column, topic) in &lobs.topics {
            out.extend(self.lob(operation, lobs, *column, topic)?);
        }
        Ok(())
    }
}

//! How a change is spelt as bytes. `docs/reference/formats.md` describes each layout.
//!
//! A [`Format`] holds a handler's options. For each table definition it plans an [`Encoder`], which
//! has the names, types and constant bytes ready, so that encoding a row only appends.

pub(crate) mod avro;
mod clock;
mod connect;
pub(crate) mod convert;
mod delimited;
mod finish;
mod json;
mod json_text;
mod meta;
mod names;
mod options;
mod schema_files;
#[cfg(test)]
pub(crate) mod tests;
mod xml;

use std::path::Path;
use std::sync::Arc;

use params::Scope;
use trail::Result;
use trail::model::{Op, TableDef};

use clock::Clock;
pub(crate) use connect::Converter;
pub(crate) use connect::debezium::SideTopics;
pub(crate) use connect::goldengate::Converters;
pub(crate) use meta::{MetaColumns, PlannedMeta};
use options::Options;

pub use crate::operation::{EventOrder, Operation};
use crate::text::{self, Spelling};

/// Whether a message holds one change or a whole transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Op,
    Tx,
}

impl Mode {
    pub fn read(handler: &Scope) -> Self {
        let choices =
            [("op", Self::Op), ("operation", Self::Op), ("tx", Self::Tx), ("transaction", Self::Tx)];
        let format = handler.text("format").unwrap_or_default();
        let known = FORMATS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(format));
        handler.choice("mode", &choices).unwrap_or(known.map_or(Self::Tx, |(.., default)| *default))
    }
}

/// Where a handler puts the records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Messages,
    /// Messages that begin with the id of their schema in a registry.
    Registry,
    Files,
}

pub struct Context<'a> {
    /// All the file's properties.
    pub root: Scope<'a>,
    pub home: &'a Path,
    pub group: &'a str,
    pub destination: Destination,
    pub mode: Mode,
    /// Whether the registry's subjects are named after the records.
    pub subjects_need_names: bool,
}

/// What a file puts round the records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Container {
    #[default]
    None,
    Avro,
    Sequence,
    /// It is staged as an Avro container.
    Parquet,
}

#[derive(Clone, Debug, Default)]
pub struct About {
    /// One line for the report.
    pub description: String,
    /// Of a file of such records, without the point.
    pub extension: &'static str,
    pub container: Container,
    /// Whether its records are in Avro's binary encoding.
    pub is_avro: bool,
    pub has_schema: bool,
    /// Whether no option gives it a schema.
    pub is_schemaless: bool,
    /// Whether consumers take a column that was not logged for NULL.
    pub writes_missing_as_null: bool,
    /// Whether some of its types are narrower than the source's.
    pub may_round: bool,
    /// Whether `pkUpdateHandling` decides what an update of the key becomes.
    pub has_one_image: bool,
    /// Whether [`Encoder::encode_key`] gives the message's key.
    pub keyed: bool,
    /// Whether a template's key passes through [`Encoder::convert_key`].
    pub converts_keys: bool,
    /// Whether its own key is the ROWID for a table that has none.
    pub keys_by_row_id: bool,
    /// Whether equal keys of two tables differ in their bytes.
    pub keys_name_their_table: bool,
    /// Whether consumers expect a tombstone after each delete.
    pub tombstones: bool,
    /// The topic template that consumers expect.
    pub topic: Option<String>,
    /// Whether all tables' records share one schema, and only make sense in one order.
    pub is_one_stream: bool,
    /// Whether consumers take each key's last record in a file for its row.
    pub is_read_by_key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaKind {
    Avro,
    Json,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Schema {
    pub kind: SchemaKind,
    /// The record's full name.
    pub name: String,
    /// The table's full name: its key on the schema topic.
    pub table: String,
    pub text: String,
}

impl Schema {
    pub fn extension(&self) -> &'static str {
        match self.kind {
            SchemaKind::Avro => "avsc",
            SchemaKind::Json => "schema.json",
        }
    }

    /// The name of a file that holds it.
    pub fn file_name(&self) -> String {
        format!("{}.{}", crate::template::path_safe(&self.table), self.extension())
    }
}

pub trait Format: Send {
    fn about(&self) -> &About;

    /// Whether such a change has a record in this layout.
    fn carries(&self, op: Op) -> bool {
        op != Op::Ddl
    }

    /// Call it once for each definition. It also writes the schema to `format.schemaDirectory`.
    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>>;

    /// A schema that consumers need beside the tables' own.
    fn shared_schema(&self) -> Option<&Schema> {
        None
    }

    fn side_topics(&self) -> Option<&SideTopics> {
        None
    }
}

/// After an error, `out` is as it was before the call.
pub trait Encoder: Send {
    fn schema(&self) -> Option<&Schema> {
        None
    }

    fn key_schema(&self) -> Option<&Schema> {
        None
    }

    /// Whether the halves of [`trail::model::Change::halves`] must be encoded in place of this update.
    fn must_split(&self, _operation: &Operation) -> Result<bool> {
        Ok(false)
    }

    /// Whether a change's own record has this column, or `with_extras` any of its messages.
    fn holds(&self, _column: usize, _with_extras: bool) -> bool {
        true
    }

    /// Fails if the new row lacks a column, unless the user has accepted that.
    fn check_whole_row(&self, _operation: &Operation, _need: WholeRow) -> Result<()> {
        Ok(())
    }

    /// Appends one record. A transaction's message is its records one after another.
    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()>;

    /// Appends the key of a format that has its own. `false` stands for a null key.
    fn encode_key(&mut self, _operation: &Operation, _out: &mut Vec<u8>) -> Result<bool> {
        Ok(false)
    }

    /// Appends what a template's key becomes, if [`About::converts_keys`].
    fn convert_key(&mut self, key: &str, out: &mut Vec<u8>) -> Result<()> {
        out.extend(key.as_bytes());
        Ok(())
    }

    /// For the `half` of an update of the key: the name and value of a header that points to the `other`.
    fn key_header(&self, _half: Op, _other: &Operation) -> Result<Option<(&'static str, Vec<u8>)>> {
        Ok(None)
    }

    /// Adds the messages that follow the change's own.
    fn extras(&mut self, _operation: &Operation, _out: &mut Vec<Extra>) -> Result<()> {
        Ok(())
    }
}

/// Why an update must hold all its columns, in any format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WholeRow {
    /// It becomes a delete and an insert.
    ForInsert,
    /// The messages before it will be removed.
    ForCompaction,
}

/// A message beside a change's own, such as a LOB or a commit.
#[derive(Clone, Debug, Default)]
pub struct Extra {
    /// `None` for the change's own topic.
    pub topic: Option<String>,
    pub key: Option<Vec<u8>>,
    /// `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    pub key_schema: Option<Arc<Schema>>,
    pub schema: Option<Arc<Schema>>,
}

/// What a format's constructor reads from.
struct Setup<'a> {
    name: &'static str,
    /// The handler's keys under `format.`.
    scope: Scope<'a>,
    handler: &'a Scope<'a>,
    context: &'a Context<'a>,
    container: Container,
    options: Arc<Options>,
}

impl Setup<'_> {
    fn about(&self, extension: &'static str) -> About {
        let description = format!("format {} {}", self.name, self.options.release_note);
        About { description, extension, container: self.container, ..About::default() }
    }

    fn ignore_tokens(&self, reason: &str) {
        [self.handler, &self.scope].iter().for_each(|scope| scope.no_effect("includeTokens", reason));
    }

    fn refuse(&self, reason: &str) {
        self.handler.reject("format", reason);
    }
}

const KAFKA_CONNECT: &str = "kafkaconnect";

type Constructor = fn(&Setup) -> Box<dyn Format>;

/// With the default mode.
const FORMATS: &[(&str, Constructor, Container, Mode)] = &[
    ("avro_op", avro::operations, Container::None, Mode::Tx),
    ("avro_op_ocf", avro::operations, Container::Avro, Mode::Tx),
    ("avro_row", avro::rows, Container::None, Mode::Tx),
    ("avro_row_ocf", avro::rows, Container::Avro, Mode::Tx),
    ("parquet", avro::parquet::rows, Container::Parquet, Mode::Tx),
    ("parquet_op", avro::parquet::operations, Container::Parquet, Mode::Tx),
    ("json", json::operations, Container::None, Mode::Tx),
    ("json_row", json::rows, Container::None, Mode::Tx),
    ("delimitedtext", delimited::rows, Container::None, Mode::Tx),
    ("delimitedtext_op", delimited::operations, Container::None, Mode::Tx),
    ("sequencefile", delimited::rows, Container::Sequence, Mode::Tx),
    ("xml", xml::operations, Container::None, Mode::Tx),
    ("debezium", connect::debezium::read, Container::None, Mode::Op),
    ("confluent", connect::confluent::read, Container::None, Mode::Op),
    ("redo_log", connect::redo_log::read, Container::None, Mode::Op),
];

/// Reads a handler's `format` and its options. Faults are recorded in the properties' findings.
pub fn read(handler: &Scope, context: &Context) -> Option<Box<dyn Format>> {
    read_with_clock(handler, context, Clock::system())
}

fn read_with_clock(handler: &Scope, context: &Context, clock: Clock) -> Option<Box<dyn Format>> {
    let scope = handler.scope("format.");
    let choices: Vec<_> = FORMATS.iter().map(|format| (format.0, *format)).collect();
    let chosen = if handler.has("format") {
        handler.choice("format", &choices)
    } else {
        FORMATS.iter().find(|format| format.0 == "delimitedtext").copied()
    };
    let options = Arc::new(Options::read(handler, &scope, context, clock));
    let Some((name, construct, container, _)) = chosen else {
        scope.keys().into_iter().for_each(|key| scope.no_effect(key, "the format is not known"));
        return None;
    };
    let setup = Setup { name, scope, handler, context, container, options };
    if container != Container::None && context.destination != Destination::Files {
        setup.refuse("it is a kind of file, so only the filewriter and hdfs handlers write it");
    }
    if context.destination == Destination::Registry && context.mode == Mode::Tx {
        handler.reject("mode", "a message with a schema id holds one record, so it needs mode=op");
    }
    Some(finish::wrap(construct(&setup), &setup))
}

/// The format of `type=kafkaconnect`, whose options are the handler's own keys.
pub(crate) fn read_kafka_connect(
    handler: &Scope,
    context: &Context,
    converters: Converters,
) -> Box<dyn Format> {
    let options = Arc::new(Options::read(handler, handler, context, Clock::system()));
    let setup = Setup {
        name: KAFKA_CONNECT,
        scope: handler.clone(),
        handler,
        context,
        container: Container::None,
        options,
    };
    finish::wrap(connect::goldengate::read(&setup, converters), &setup)
}

//! `debezium`: the envelope of Debezium's connector for the table's database.

mod oracle;
mod postgres;
mod schema_change;
mod side_topics;

use std::sync::Arc;

use trail::Result;
use trail::model::{Column, Dbms, Op, TableDef};

pub use self::side_topics::SideTopics;
use super::columns::{Columns, Described, Layout};
use super::model::{Field, Type};
use super::wire::{Converter, Datum, Document, Writer};
use crate::format::convert::{TimeUnit, fits_double};
use crate::format::options::{Options, ROUNDING};
use crate::format::{About, Encoder, Format, Operation, Schema, Setup};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Decimals {
    Precise,
    Double,
    String,
}

/// `time.precision.mode`
#[derive(Clone, Copy, PartialEq, Eq)]
enum Times {
    Adaptive,
    AdaptiveTimeMicroseconds,
    Connect,
    String,
}

const TIME_MODE: &str = "timePrecisionMode";
const TIMES: [(&str, Times); 4] = [
    ("adaptive", Times::Adaptive),
    ("adaptive_time_microseconds", Times::AdaptiveTimeMicroseconds),
    ("connect", Times::Connect),
    ("string", Times::String),
];

struct Debezium {
    about: About,
    options: Arc<Options>,
    converter: Converter,
    prefix: String,
    decimals: Decimals,
    /// Whether whole numbers stay integers in every mode, as before Debezium 2.7.
    has_legacy_decimals: bool,
    times: Times,
    side_topics: SideTopics,
    has_text_intervals: bool,
    has_text_zones: bool,
    has_text_arrays: bool,
    has_text_bits: bool,
}

pub(in crate::format) fn read(setup: &Setup) -> Box<dyn Format> {
    let (scope, (converter, about)) = (&setup.scope, super::read(setup, true));
    let prefix = scope.text("topicPrefix").map_or_else(|| setup.context.group.to_lowercase(), str::to_owned);
    let decimals =
        [("precise", Decimals::Precise), ("double", Decimals::Double), ("string", Decimals::String)];
    let decimals = scope.choice("decimalHandlingMode", &decimals).unwrap_or(Decimals::Precise);
    let has_legacy_decimals = scope.flag("legacyDecimalHandling") == Some(true);
    if decimals == Decimals::Precise {
        scope.no_effect("legacyDecimalHandling", "decimalHandlingMode is precise");
    }
    if prefix.is_empty() {
        scope.refuse("topicPrefix", "it begins each topic's name, so it cannot be empty");
    }
    let topic = Some(format!("{prefix}.${{schemaName}}.${{tableName}}"));
    scope.no_effect(ROUNDING, "only decimalHandlingMode=double and timePrecisionMode=connect round here");
    let keys_name_their_table = !matches!(converter, Converter::Json { has_schemas: false, .. });
    Box::new(Debezium {
        about: About { tombstones: true, keys_name_their_table, topic, ..about },
        options: setup.options.clone(),
        converter,
        side_topics: SideTopics::read(setup, converter, &prefix),
        prefix,
        decimals,
        has_legacy_decimals,
        has_text_intervals: scope.choice("intervalHandlingMode", &[("numeric", false), ("string", true)])
            == Some(true),
        times: scope.choice(TIME_MODE, &TIMES).unwrap_or(Times::Adaptive),
        has_text_zones: scope.choice("zonedTimeMode", &[("offset", false), ("string", true)]) == Some(true),
        has_text_arrays: scope.choice("arrayHandlingMode", &[("array", false), ("string", true)])
            == Some(true),
        has_text_bits: scope.choice("bitHandlingMode", &[("bytes", false), ("string", true)]) == Some(true),
    })
}

impl Debezium {
    fn decimal(&self, table: &TableDef, column: &Column, exact: Type) -> Type {
        match self.decimals {
            Decimals::Precise => exact,
            Decimals::String => Type::String,
            Decimals::Double => {
                if !fits_double(&column.data_type) {
                    self.options.accepts_rounding(table, column, Some("decimalHandlingMode"));
                }
                Type::Float64
            }
        }
    }

    /// A time with no zone, of so many fraction digits. `connect` is the type that Connect itself has for it.
    fn time(
        &self,
        (table, column): (&TableDef, &Column),
        digits: u8,
        [adaptive, connect]: [Type; 2],
    ) -> Type {
        match self.times {
            Times::Adaptive | Times::AdaptiveTimeMicroseconds => adaptive,
            Times::String => Type::String,
            Times::Connect => {
                if digits > 3 {
                    self.options.accepts_rounding(table, column, Some(TIME_MODE));
                }
                connect
            }
        }
    }

    fn timestamp(&self, place: (&TableDef, &Column), digits: u8) -> Type {
        self.time(place, digits, [Type::LocalTime(TimeUnit::for_precision(digits)), Type::Timestamp])
    }
}

/// The block that says where a change comes from.
struct Source {
    prefix: String,
    fields: Vec<Field>,
    field: Field,
}

impl Source {
    fn new(dbms: Dbms, prefix: &str) -> Self {
        let (connector, fields) = match dbms {
            Dbms::Oracle => (oracle::CONNECTOR, oracle::source_fields()),
            Dbms::Postgres => (postgres::CONNECTOR, postgres::source_fields()),
        };
        let kind = Type::versioned(format!("io.debezium.connector.{connector}.Source"), 1, &fields);
        Self { prefix: prefix.to_owned(), fields, field: Field::required("source", kind) }
    }

    fn write(&self, operation: &Operation, writer: &mut Writer) -> Result<()> {
        let source = (&*self.prefix, &*self.fields);
        writer.field(&self.field, |writer| {
            writer.record(|writer| match operation.table.name.dbms {
                Dbms::Oracle => oracle::write_source(operation, source, writer),
                Dbms::Postgres => postgres::write_source(operation, source, writer),
            })
        })
    }
}

/// Each connector's `source` block begins with these.
fn common_source_fields() -> Vec<Field> {
    let (text, long) = (|| Type::String, || Type::Int(64));
    let allowed =
        Some("true,first,first_in_data_collection,last_in_data_collection,last,false,incremental".into());
    let snapshot = Type::Text { name: "io.debezium.data.Enum", allowed };
    vec![
        Field::required("version", text()),
        Field::required("connector", text()),
        Field::required("name", text()),
        Field::required("ts_ms", long()),
        Field { default: Some("false"), ..Field::optional("snapshot", snapshot) },
        Field::required("db", text()),
        Field::optional("sequence", text()),
        Field::optional("ts_us", long()),
        Field::optional("ts_ns", long()),
        Field::required("schema", text()),
        Field::required("table", text()),
    ]
}

fn common_source_data<'a>(
    operation: &Operation<'a>,
    (connector, prefix): (&'a str, &'a str),
    sequence: Datum<'a>,
) -> [Datum<'a>; 11] {
    let (micros, name) = (operation.transaction.commit_time.0, &operation.table.name);
    [
        Datum::Text(concat!("redotrail-", env!("CARGO_PKG_VERSION"))),
        Datum::Text(connector),
        Datum::Text(prefix),
        Datum::Int(micros.div_euclid(1000)),
        Datum::Text(if operation.change.op == Op::Read { "true" } else { "false" }),
        Datum::Text(operation.database()),
        sequence,
        Datum::Int(micros),
        micros.checked_mul(1000).map_or(Datum::Null, Datum::Int),
        Datum::Text(&name.owner),
        Datum::Text(&name.name),
    ]
}

impl Format for Debezium {
    fn about(&self) -> &About {
        &self.about
    }

    fn plan(&self, table: &TableDef) -> Result<Box<dyn Encoder>> {
        let Self { options, converter, .. } = self;
        let advice = format!(
            "To keep it exact, set {}, timePrecisionMode, zonedTimeMode, intervalHandlingMode or arrayHandlingMode to string, by its \
             type. REPERROR (DEFAULT, DISCARD) gives such a change up.",
            options.key("decimalHandlingMode")
        );
        let key_advice = Some(format!("Rows could share a key. Set {}=adaptive.", options.key(TIME_MODE)));
        let layout =
            Layout { has_placeholders: true, key_advice, ..Layout::new(options, *converter, advice) };
        let columns = Columns::plan(table, layout, |index, column| {
            let (kind, is_optional) = match table.name.dbms {
                // With key-only logging any other column may be missing, whatever its constraints.
                Dbms::Oracle => (self.oracle_type(table, column), true),
                Dbms::Postgres => (self.postgres_type(table, column), column.nullable),
            };
            let is_optional = if table.key.contains(&index) { column.nullable } else { is_optional };
            Some(Described { kind, is_optional, remedy: None })
        });
        let source = Source::new(table.name.dbms, &self.prefix);
        let (_, name) = options.namer.steady_avro_record(&table.name);
        let parts =
            self.prefix.split('.').chain([table.name.owner.as_str()]).map(|part| options.namer.avro(part));
        let namespace = parts.chain([name]).collect::<Vec<_>>().join(".");

        let image = Type::named(format!("{namespace}.Value"), &columns.fields());
        let orders =
            ["total_order", "data_collection_order"].map(|name| Field::required(name, Type::Int(64)));
        let block: Vec<_> = [Field::required("id", Type::String)].into_iter().chain(orders).collect();
        let mut fields = vec![
            Field::optional("before", image.clone()),
            Field::optional("after", image),
            source.field.clone(),
            Field::optional("transaction", Type::versioned("event.block", 1, &block)),
            Field::required("op", Type::String),
        ];
        fields.extend(["ts_ms", "ts_us", "ts_ns"].map(|name| Field::optional(name, Type::Int(64))));
        let mut key_fields = columns.key_fields(table);
        key_fields
            .iter_mut()
            .zip(&table.key)
            .for_each(|(field, at)| field.is_optional = table.columns[*at].nullable);
        let (envelope, key) = (format!("{namespace}.Envelope"), format!("{namespace}.Key"));
        let plan = |kind: Type| Document::plan(*converter, &kind, &table.name);
        Ok(Box::new(DebeziumEncoder {
            value: plan(Type::versioned(envelope, 2, &fields))?,
            key: (!key_fields.is_empty()).then(|| plan(Type::named(key, &key_fields))).transpose()?,
            options: options.clone(),
            source,
            block,
            columns,
            fields,
            key_fields,
        }))
    }

    fn side_topics(&self) -> Option<&SideTopics> {
        Some(&self.side_topics)
    }
}

struct DebeziumEncoder {
    options: Arc<Options>,
    columns: Columns,
    fields: Vec<Field>,
    source: Source,
    /// The fields of `transaction`.
    block: Vec<Field>,
    key_fields: Vec<Field>,
    value: Document,
    key: Option<Document>,
}

impl Encoder for DebeziumEncoder {
    fn schema(&self) -> Option<&Schema> {
        self.value.schema.as_deref()
    }

    fn key_schema(&self) -> Option<&Schema> {
        self.key.as_ref()?.schema.as_deref()
    }

    fn must_split(&self, operation: &Operation) -> Result<bool> {
        Ok(super::changes_key(operation))
    }

    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        let (change, now) = (operation.change, self.options.clock.now().0);
        let dbms = operation.table.name.dbms;
        let before = change.before.filter(|row| match dbms {
            Dbms::Oracle => self.options.takes_partial_rows || !oracle::is_bare_key(operation, *row),
            Dbms::Postgres => !postgres::lacks_old_values(operation, *row),
        });
        let op = match change.op {
            Op::Insert => "c",
            Op::Update => "u",
            Op::Delete => "d",
            Op::Read => "r",
            Op::Truncate | Op::Ddl => "t",
        };
        let write = |writer: &mut Writer| {
            for (field, image) in self.fields.iter().zip([before, change.after]) {
                let Some(row) = image else {
                    writer.null(field)?;
                    continue;
                };
                writer.field(field, |writer| {
                    writer.record(|writer| match dbms {
                        Dbms::Oracle => self.columns.write(operation, row, writer),
                        Dbms::Postgres => postgres::write_row(&self.columns, operation, row, writer),
                    })
                })?;
            }
            self.source.write(operation, writer)?;
            match operation.order {
                None => writer.null(&self.fields[3])?,
                Some(order) => writer.field(&self.fields[3], |writer| {
                    let id = side_topics::transaction_id(operation.transaction);
                    let orders = [order.total, order.in_table].map(|order| Datum::Int(order.cast_signed()));
                    writer.record(|writer| {
                        writer.fields(&self.block, [Datum::Text(&id)].into_iter().chain(orders))
                    })
                })?,
            }
            let times = [now / 1000, now, now * 1000].map(Datum::Int);
            writer.fields(&self.fields[4..], [Datum::Text(op)].into_iter().chain(times))
        };
        self.value.write(out, |writer| writer.record(write))
    }

    fn encode_key(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<bool> {
        let Some(key) = self.key.as_ref().filter(|_| operation.row().is_some()) else { return Ok(false) };
        key.write(out, |writer| {
            writer.record(|writer| self.columns.write_key(operation, &self.key_fields, writer))
        })?;
        Ok(true)
    }

    fn key_header(&self, half: Op, other: &Operation) -> Result<Option<(&'static str, Vec<u8>)>> {
        let mut key = Vec::new();
        Writer::of_header(&mut key)
            .record(|writer| self.columns.write_key(other, &self.key_fields, writer))?;
        let name = if half == Op::Delete { "__debezium.newkey" } else { "__debezium.oldkey" };
        Ok(self.key.is_some().then_some((name, key)))
    }
}

//! The layouts of Kafka Connect's sources, and of GoldenGate's handler for it. Each describes its records in Connect's data model, and a
//! [`Converter`] writes them as Connect's `AvroConverter` or `JsonConverter` would.

mod columns;
pub mod confluent;
mod confluent_types;
pub mod debezium;
pub mod goldengate;
mod model;
mod postgres_values;
pub mod redo_log;
mod sql;
mod wire;

use trail::model::{Op, TxId};

pub use self::wire::Converter;
use super::{About, Container, Destination, Mode, Operation, Setup};

/// Reads the options that the three share.
fn read(setup: &Setup, has_schemas_by_default: bool) -> (Converter, About) {
    let Setup { scope, context, .. } = setup;
    let is_registered = context.destination == Destination::Registry;
    let is_avro = scope.choice("converter", &[("avro", true), ("json", false)]).unwrap_or(is_registered);
    let has_schemas = scope.flag("schemasEnable").unwrap_or(has_schemas_by_default);
    if is_avro {
        scope.no_effect("schemasEnable", "it applies to converter=json");
    } else if is_registered {
        scope.reject("converter", "through a schema registry this format is written as avro");
    }
    scope.no_effect("release", "it chooses among GoldenGate's layouts");
    if setup.options.include_tokens {
        setup.ignore_tokens("this layout has no field for tokens");
    }
    let is_file = context.destination == Destination::Files;
    if context.mode == Mode::Tx && context.destination == Destination::Messages {
        setup
            .handler
            .reject("mode", "this format's consumers expect one keyed record a message, so it needs op");
    }
    let (converter, extension) = match is_avro {
        true => (Converter::Avro, "avro"),
        false => (Converter::Json { has_schemas, ends_line: is_file }, "json"),
    };
    let about = About {
        description: format!("format {} in {}", setup.name, if is_avro { "Avro" } else { "JSON" }),
        container: if is_avro && is_file { Container::Avro } else { Container::None },
        is_avro,
        has_schema: is_avro,
        writes_missing_as_null: true,
        may_round: true,
        keyed: true,
        ..setup.about(extension)
    };
    (converter, about)
}

/// Connect's sources write a change of key as a delete and an insert.
fn changes_key(operation: &Operation) -> bool {
    operation.change.op == Op::Update && operation.moves_row(&operation.table.key)
}

/// LogMiner's `XID` column, as a little-endian server gives it.
fn raw_xid(xid: TxId) -> [u8; 8] {
    let (usn, slot, sequence) = xid.key();
    (u64::from(usn) | u64::from(slot) << 16 | u64::from(sequence) << 32).to_le_bytes()
}

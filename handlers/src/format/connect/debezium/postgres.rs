//! What is particular to Debezium's PostgreSQL connector: its types, its `source` block, and what it writes for a
//! value that the log does not have.

use std::io::Write;

use trail::Result;
use trail::model::{Column, DataType, NativeType, Op, Row, TableDef, TxId, Value};

use super::{Debezium, Times, common_source_data, common_source_fields};
use crate::format::Operation;
use crate::format::connect::columns::{Columns, PLACEHOLDER};
use crate::format::connect::model::{Field, Type};
use crate::format::connect::wire::{Datum, Writer};
use crate::format::convert::TimeUnit;

pub const CONNECTOR: &str = "postgresql";

impl Debezium {
    pub(super) fn postgres_type(&self, table: &TableDef, column: &Column) -> Type {
        match (&column.native, &column.data_type) {
            (None, DataType::Array(_)) => Type::String,
            (None, _) => self.oracle_type(table, column),
            (_, DataType::Array(_)) if self.has_text_arrays => Type::String,
            (Some(native), DataType::Array(_)) => {
                let kind = self.element_type(table, column, native);
                Type::array(kind, column.data_type.element())
            }
            (Some(native), _) => self.element_type(table, column, native),
        }
    }

    fn element_type(&self, table: &TableDef, column: &Column, native: &NativeType) -> Type {
        let (base, text) = (&native.base, |name| Type::Text { name, allowed: None });
        let (place, digits) = ((table, column), base.fraction_digits());
        match base.built_in().unwrap_or("") {
            "bool" => Type::Boolean,
            "int2" => Type::Int(16),
            "int4" => Type::Int(32),
            "int8" | "oid" => Type::Int(64),
            "float4" => Type::Float32,
            "float8" => Type::Float64,
            "numeric" => {
                let sized = base.numeric_size().map(|(precision, scale)| Type::Decimal { precision, scale });
                self.decimal(table, column, sized.unwrap_or(Type::VariableDecimal))
            }
            "money" if let DataType::Number { scale: Some(scale), .. } = column.data_type.element() => {
                self.decimal(table, column, Type::Money { scale: (*scale).into() })
            }
            "bytea" => Type::Bytes,
            "bit" if base.modifier == 1 => Type::Boolean,
            "bit" | "varbit" if self.has_text_bits => Type::String,
            "bit" | "varbit" => {
                Type::Bits { length: if base.modifier < 0 { i32::MAX } else { base.modifier } }
            }
            "timetz" | "timestamptz" if self.has_text_zones => Type::String,
            "date" => self.time(place, 0, [Type::Days, Type::Date]),
            "time" if self.times == Times::AdaptiveTimeMicroseconds => Type::Clock(TimeUnit::Micros),
            "time" => self.time(place, digits, [Type::Clock(TimeUnit::for_precision(digits)), Type::Time]),
            "timetz" => Type::ZonedClock,
            "timestamp" => self.timestamp(place, digits),
            "timestamptz" => Type::ZonedTime { digits },
            "interval" if self.has_text_intervals => Type::Interval,
            "interval" => Type::MicroDuration,
            "point" => Type::Point,
            "uuid" => text("io.debezium.data.Uuid"),
            "json" | "jsonb" => text("io.debezium.data.Json"),
            "xml" => text("io.debezium.data.Xml"),
            "tsvector" => text("io.debezium.data.Tsvector"),
            _ if let Some(labels) = native.labels() => {
                Type::Text { name: "io.debezium.data.Enum", allowed: Some(labels.join(",")) }
            }
            _ => Type::String,
        }
    }
}

pub fn source_fields() -> Vec<Field> {
    let long = |name| Field::optional(name, Type::Int(64));
    let mut fields = common_source_fields();
    fields.extend([
        long("txId"),
        long("lsn"),
        long("xmin"),
        Field::optional("origin", Type::String),
        long("origin_lsn"),
    ]);
    fields
}

pub fn write_source(
    operation: &Operation,
    (prefix, fields): (&str, &[Field]),
    writer: &mut Writer,
) -> Result<()> {
    let (Operation { transaction, change, .. }, mut digits) = (*operation, itoa::Buffer::new());
    // Two numbers of 20 digits at most.
    let mut sequence = std::io::Cursor::new([0; 48]);
    for (start, lsn) in [("[\"", transaction.commit_scn), ("\",\"", change.scn)] {
        [start, digits.format(lsn.0)]
            .iter()
            .for_each(|part| sequence.write_all(part.as_bytes()).expect("it fits"));
    }
    sequence.write_all(b"\"]").expect("it fits");
    let sequence = str::from_utf8(&sequence.get_ref()[..sequence.position() as usize]).unwrap_or_default();
    let xid =
        if let TxId::Number(xid) = transaction.xid { Datum::Int(xid.cast_signed()) } else { Datum::Null };
    let data = [xid, Datum::Int(change.scn.0.cast_signed()), Datum::Null, Datum::Null, Datum::Null];
    writer.fields(
        fields,
        common_source_data(operation, (CONNECTOR, prefix), Datum::Text(sequence)).into_iter().chain(data),
    )
}

/// Debezium gives an update a `before` only if it has the whole row.
pub fn lacks_old_values(operation: &Operation, before: Row) -> bool {
    operation.change.op == Op::Update
        && before.cells().filter(|cell| !cell.is_absent()).count() < operation.table.columns.len()
}

pub fn write_row(columns: &Columns, operation: &Operation, row: Row, writer: &mut Writer) -> Result<()> {
    columns.write_with_gaps(operation, row, writer, |field, writer| match &field.kind {
        _ if operation.change.op == Op::Delete => Some(writer.blank(field)),
        Type::String | Type::Text { .. } | Type::Bytes => {
            Some(writer.field(field, |writer| writer.value(&field.kind, Value::Text(PLACEHOLDER))))
        }
        Type::Array { items, .. } => {
            let elements = match items.kind {
                Type::String | Type::Text { .. } => vec![PLACEHOLDER.to_owned()],
                Type::Int(_) => PLACEHOLDER.bytes().map(|byte| byte.to_string()).collect(),
                _ => return None,
            };
            let json = serde_json::json!(elements).to_string();
            Some(writer.field(field, |writer| writer.value(&field.kind, Value::Text(&json))))
        }
        _ => None,
    })
}

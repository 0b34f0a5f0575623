//! What is particular to Debezium's Oracle connector: its types, and its `source` block.

use trail::Result;
use trail::model::{Column, DataType, Op, Row, TableDef, Value};

use super::{Debezium, Decimals, common_source_data, common_source_fields};
use crate::format::Operation;
use crate::format::connect::model::{Field, Type};
use crate::format::connect::raw_xid;
use crate::format::connect::wire::{Converter, Datum, Writer};

pub const CONNECTOR: &str = "oracle";

impl Debezium {
    pub(super) fn oracle_type(&self, table: &TableDef, column: &Column) -> Type {
        match column.data_type {
            DataType::Number { precision: None, scale: None } | DataType::Float { .. } => {
                self.decimal(table, column, Type::VariableDecimal)
            }
            DataType::Number { precision, scale } => {
                let (precision, scale) = (i32::from(precision.unwrap_or(38)), i32::from(scale.unwrap_or(0)));
                // Avro has no scale below 0 or above the precision.
                let exact = match self.converter {
                    Converter::Avro => Type::Decimal {
                        precision: (precision - scale.min(0)).max(scale),
                        scale: scale.max(0),
                    },
                    Converter::Json { .. } => Type::Decimal { precision, scale },
                };
                let keeps_integers = self.decimals == Decimals::Precise || self.has_legacy_decimals;
                let integer =
                    Type::integer(precision - scale).filter(|_| scale < 0 || scale == 0 && keeps_integers);
                integer.unwrap_or_else(|| self.decimal(table, column, exact))
            }
            DataType::BinaryFloat => Type::Float32,
            DataType::BinaryDouble => Type::Float64,
            DataType::Boolean => Type::Boolean,
            DataType::Raw { .. } | DataType::Blob | DataType::LongRaw => Type::Bytes,
            DataType::Date => self.timestamp((table, column), 0),
            DataType::Timestamp { precision } => self.timestamp((table, column), precision),
            DataType::TimestampTz { .. } if self.has_text_zones => Type::String,
            DataType::TimestampTz { precision } | DataType::TimestampLocalTz { precision } => {
                Type::ZonedTime { digits: precision }
            }
            DataType::IntervalYm | DataType::IntervalDs if self.has_text_intervals => Type::Interval,
            DataType::IntervalYm | DataType::IntervalDs => Type::MicroDuration,
            _ => Type::String,
        }
    }
}

pub fn source_fields() -> Vec<Field> {
    let text = |name| Field::optional(name, Type::String);
    let long = |name| Field::optional(name, Type::Int(64));
    let mut fields = common_source_fields();
    fields.extend(["txId", "scn", "commit_scn", "lcr_position", "rs_id"].map(text));
    fields.extend([long("ssn"), Field::optional("redo_thread", Type::Int(32))]);
    fields.extend(["user_name", "redo_sql", "row_id"].map(text));
    fields.extend([long("commit_ts_ms"), text("start_scn"), long("start_ts_ms"), long("txSeq")]);
    fields
}

pub fn write_source(
    operation: &Operation,
    (prefix, fields): (&str, &[Field]),
    writer: &mut Writer,
) -> Result<()> {
    let Operation { transaction, change, .. } = *operation;
    let mut id = [0; 16];
    hex::encode_to_slice(raw_xid(transaction.xid), &mut id).expect("two digits for each byte");
    let from_redo = |datum| if change.op == Op::Read { Datum::Null } else { datum };
    let data = [
        from_redo(Datum::Text(str::from_utf8(&id).unwrap_or_default())),
        Datum::Digits(change.scn.0.into()),
        from_redo(Datum::Digits(transaction.commit_scn.0.into())),
        Datum::Null,
        Datum::Null,
        Datum::Null,
        from_redo(Datum::Int(transaction.thread.0.into())),
        Datum::text_or_null(&transaction.user),
        Datum::Null,
        Datum::text_or_null(operation.row_id()),
        from_redo(Datum::Int(transaction.commit_time.0.div_euclid(1000))),
        Datum::Null,
        Datum::Null,
        from_redo(Datum::Int(operation.index.cast_signed() + 1)),
    ];
    writer.fields(
        fields,
        common_source_data(operation, (CONNECTOR, prefix), Datum::Null).into_iter().chain(data),
    )
}

/// Whether an update's old row has its key and lacks all else, as after `IGNOREUPDATEBEFORES`. Debezium says
/// so with no `before`, where NULLs would pass for the old values.
pub fn is_bare_key(operation: &Operation, before: Row) -> bool {
    let table = operation.table;
    let columns = table.columns.iter().zip(before.values()).enumerate();
    let mut others = columns
        .filter(|(index, (column, value))| {
            !table.key.contains(index) && (column.has_before_value() || *value != Value::Absent)
        })
        .peekable();
    operation.change.op == Op::Update
        && others.peek().is_some()
        && others.all(|(_, (_, value))| value == Value::Absent)
}

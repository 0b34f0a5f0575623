//! What is particular to Debezium's Oracle connector: its types, and its `source` block.

use trail::Result;
use trail::model::{Column, DataType, Op, Row, TableDef, Value};

use super::{Debezium, common_source_data, common_source_fields};
use crate::format::Operation;
use crate::format::connect::model::{Field, Type};
use crate::format::connect::raw_xid;
use crate::format::connect::wire::{Datum, Writer};
use crate::format::convert::TimeUnit;

pub const CONNECTOR: &str = "oracle";

impl Debezium {
    pub(super) fn oracle_type(&self, table: &TableDef, column: &Column) -> Type {
        match column.data_type {
            DataType::Number { precision: None, scale: None } | DataType::Float { .. } => {
                self.decimal(table, column, Type::VariableDecimal)
            }
            DataType::Number { precision, scale } => {
                let (precision, scale) = (i32::from(precision.unwrap_or(38)), i32::from(scale.unwrap_or(0)));
                let exact =
                    Type::Decimal { precision: (precision - scale.min(0)).max(scale), scale: scale.max(0) };
                let integer = Type::integer(precision - scale).filter(|_| scale <= 0);
                integer.unwrap_or_else(|| self.decimal(table, column, exact))
            }
            DataType::BinaryFloat => Type::Float32,
            DataType::BinaryDouble => Type::Float64,
            DataType::Boolean => Type::Boolean,
            DataType::Raw { .. } | DataType::Blob | DataType::LongRaw => Type::Bytes,
            DataType::Date | DataType::Timestamp { .. } if self.has_text_times => Type::String,
            DataType::Date => Type::LocalTime(TimeUnit::Millis),
            DataType::Timestamp { precision } => Type::LocalTime(TimeUnit::for_precision(precision)),
            DataType::TimestampTz { .. } if self.has_text_zones => Type::String,
            DataType::TimestampTz { .. } | DataType::TimestampLocalTz { .. } => Type::ZonedTime,
            DataType::IntervalYm | DataType::IntervalDs if self.has_text_intervals => Type::Interval,
            DataType::IntervalYm | DataType::IntervalDs => Type::MicroDuration,
            _ => Type::String,
        }
    }
}

pub fn source_fields() -> Vec<Field> {
    let text = |name| Field::optional(name, Type::String);
    let mut fields = common_source_fields();
    fields.extend(["txId", "scn", "commit_scn", "lcr_position", "rs_id"].map(text));
    fields.extend([Field::optional("ssn", Type::Int(64)), Field::optional("redo_thread", Type::Int(32))]);
    fields.extend(["user_name", "row_id"].map(text));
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
        Datum::text_or_null(operation.row_id()),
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

//! Rows in a table's own types: one cell for each field of its schema.
//!
//! A cell is the same whether it comes from the trail or from a data file, so rows are found and compared by their
//! bytes. Numbers and times are big-endian with the sign flipped, so that keys sort as their values do.

use std::sync::Arc;

use arrow_array::builder::{
    BinaryBuilder, BooleanBuilder, Decimal128Builder, Float32Builder, Float64Builder, Int32Builder,
    Int64Builder, StringBuilder,
};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_schema::{
    ArrowError, DataType as ArrowType, Field as ArrowField, Schema as ArrowSchema, TimeUnit as ArrowUnit,
};
use iceberg::spec::{Datum, PrimitiveType, Schema};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use trail::model::{Cell, DataType, DateTime, Decimal, Row, RowBuf, Value, Zone};
use trail::{Error, Result};

use crate::format::convert::{self, TimeUnit};
use crate::lake::ColumnType;
use crate::text::Spelling;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub kind: ColumnType,
    pub is_required: bool,
}

const SAME_TYPES: [(ColumnType, PrimitiveType); 10] = [
    (ColumnType::Boolean, PrimitiveType::Boolean),
    (ColumnType::Int, PrimitiveType::Int),
    (ColumnType::Long, PrimitiveType::Long),
    (ColumnType::Float, PrimitiveType::Float),
    (ColumnType::Double, PrimitiveType::Double),
    (ColumnType::Date, PrimitiveType::Date),
    (ColumnType::Timestamp, PrimitiveType::Timestamp),
    (ColumnType::TimestampTz, PrimitiveType::Timestamptz),
    (ColumnType::String, PrimitiveType::String),
    (ColumnType::Binary, PrimitiveType::Binary),
];

pub fn primitive(kind: ColumnType) -> PrimitiveType {
    match kind {
        ColumnType::Decimal { precision, scale } => {
            PrimitiveType::Decimal { precision: precision.into(), scale: scale.into() }
        }
        _ => SAME_TYPES.into_iter().find(|(own, _)| *own == kind).expect("all others are listed").1,
    }
}

pub fn fields_of(schema: &Schema) -> Result<Arc<[Field]>> {
    let field = |field: &iceberg::spec::NestedFieldRef| {
        let kind = match field.field_type.as_primitive_type() {
            Some(&PrimitiveType::Decimal { precision: precision @ 1..=38, scale: scale @ ..=38 }) => {
                Some(ColumnType::Decimal { precision: precision as u8, scale: scale as u8 })
            }
            kind => SAME_TYPES.into_iter().find(|(_, other)| Some(other) == kind).map(|(own, _)| own),
        };
        let cause = if kind.is_some() {
            "has a default for older rows".to_owned()
        } else {
            format!("is of the type {}", field.field_type)
        };
        let kind = kind.filter(|_| field.initial_default.is_none()).ok_or_else(|| {
            Error::data(format!("its column {} {cause}, which this handler does not write", field.name))
                .hint("Drop that column, or map the source to another table.")
        })?;
        Ok(Field { id: field.id, name: field.name.clone(), kind, is_required: field.required })
    };
    schema.as_struct().fields().iter().map(field).collect()
}

#[inline]
pub fn push_long(long: i64, row: &mut RowBuf) {
    row.push(Value::Bytes(&(long ^ i64::MIN).to_be_bytes()));
}

#[inline]
fn push_decimal(unscaled: i128, row: &mut RowBuf) {
    row.push(Value::Bytes(&(unscaled ^ i128::MIN).to_be_bytes()));
}

#[inline]
pub fn long(value: Value<'_>) -> Option<i64> {
    let Value::Bytes(bytes) = value else { return None };
    Some(i64::from_be_bytes(bytes.try_into().ok()?) ^ i64::MIN)
}

#[inline]
fn decimal(value: Value<'_>) -> Option<i128> {
    let Value::Bytes(bytes) = value else { return None };
    Some(i128::from_be_bytes(bytes.try_into().ok()?) ^ i128::MIN)
}

/// Appends a source's value, or nothing if the type cannot hold it exactly.
#[inline]
pub fn push(kind: ColumnType, value: Value<'_>, row: &mut RowBuf) -> Result<()> {
    match (kind, value) {
        (_, Value::Null | Value::Absent | Value::Unavailable)
        | (ColumnType::String, Value::Text(_))
        | (ColumnType::Float, Value::Float(_)) => row.push(value),
        (ColumnType::String, Value::Number(number)) => row.push(Value::Text(number.as_str())),
        (ColumnType::String, _) => {
            let mut text = Vec::with_capacity(40);
            Spelling::BLANK.write(value, &mut text);
            row.push(Value::Text(&String::from_utf8_lossy(&text)));
        }
        (ColumnType::Int, _) => push_long(convert::small_integer(value)?.into(), row),
        (ColumnType::Long, _) => push_long(convert::integer(value)?, row),
        (ColumnType::Decimal { precision, scale }, _) => {
            push_decimal(convert::decimal(value, precision, scale)?, row)
        }
        (ColumnType::Timestamp | ColumnType::TimestampTz, _) => {
            push_long(convert::epoch(value, TimeUnit::Micros)?, row)
        }
        (ColumnType::Date, _) => push_long(convert::epoch_days(value)?.into(), row),
        (ColumnType::Boolean, _) => row.push(Value::Boolean(convert::boolean(value)?)),
        (ColumnType::Binary, _) => row.push(Value::Bytes(convert::bytes(value)?)),
        (ColumnType::Double, _) => {
            row.push(Value::Double(convert::check_double(value).and_then(|()| convert::double(value))?))
        }
        (ColumnType::Float, _) => return Err(convert::misfit(value, "a float")),
    }
    Ok(())
}

/// Gives `take` the value that a source column of this type would have for the cell.
pub fn with_source_value<T>(
    kind: ColumnType,
    cell: Cell<'_>,
    source: &DataType,
    take: impl FnOnce(Value<'_>) -> T,
) -> T {
    let value = cell.value();
    let time = |micros: i64| {
        let time = jiff::civil::date(1970, 1, 1)
            .at(0, 0, 0, 0)
            .checked_add(jiff::SignedDuration::from_micros(micros))
            .ok()?;
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::cast_unsigned);
        let (year, nanos) = (
            if time.year() > 0 { time.year() } else { time.year() - 1 },
            time.subsec_nanosecond().cast_unsigned(),
        );
        Some(DateTime { year, month, day, hour, minute, second, nanos })
    };
    match (kind, long(value), decimal(value)) {
        (ColumnType::Int | ColumnType::Long, Some(long), _) => {
            take(Decimal::from_plain(&long.to_string()).map_or(Value::Unavailable, Value::Number))
        }
        (ColumnType::Decimal { scale, .. }, _, Some(unscaled)) => take(
            Decimal::parse(&format!("{unscaled}e-{scale}"), &mut String::new())
                .map_or(Value::Unavailable, Value::Number),
        ),
        (ColumnType::Date, Some(days), _) => {
            let text = time(days.saturating_mul(86_400_000_000))
                .map(|day| format!("{:04}-{:02}-{:02}", day.year, day.month, day.day));
            take(text.as_deref().map_or(Value::Unavailable, Value::Text))
        }
        (ColumnType::Timestamp, Some(micros), _) if *source == DataType::Date => {
            take(time(micros).map_or(Value::Unavailable, Value::Date))
        }
        (ColumnType::Timestamp, Some(micros), _) => {
            take(time(micros).map_or(Value::Unavailable, Value::Timestamp))
        }
        (ColumnType::TimestampTz, Some(micros), _) => {
            take(time(micros).map_or(Value::Unavailable, |time| Value::TimestampTz(time, Zone::Offset(0))))
        }
        _ => take(value),
    }
}

/// `None` for NULL.
pub fn datum(kind: ColumnType, cell: Cell<'_>) -> Option<Datum> {
    let bytes = match (kind, cell.value()) {
        (ColumnType::Int | ColumnType::Date, value) => (long(value)? as i32).to_le_bytes().to_vec(),
        (ColumnType::Long | ColumnType::Timestamp | ColumnType::TimestampTz, value) => {
            long(value)?.to_le_bytes().to_vec()
        }
        (ColumnType::Decimal { .. }, value) => decimal(value)?.to_be_bytes().to_vec(),
        (_, Value::Text(text)) => return Some(Datum::string(text)),
        (_, Value::Bytes(bytes)) => bytes.to_vec(),
        (_, Value::Boolean(boolean)) => return Some(Datum::bool(boolean)),
        (_, Value::Float(float)) => return Some(Datum::float(float)),
        (_, Value::Double(double)) => return Some(Datum::double(double)),
        _ => return None,
    };
    Datum::try_from_bytes(&bytes, primitive(kind)).ok()
}

pub fn arrow_type(kind: ColumnType) -> ArrowType {
    match kind {
        ColumnType::Boolean => ArrowType::Boolean,
        ColumnType::Int => ArrowType::Int32,
        ColumnType::Long => ArrowType::Int64,
        ColumnType::Float => ArrowType::Float32,
        ColumnType::Double => ArrowType::Float64,
        ColumnType::Decimal { precision, scale } => ArrowType::Decimal128(precision, scale.cast_signed()),
        ColumnType::Date => ArrowType::Date32,
        ColumnType::Timestamp => ArrowType::Timestamp(ArrowUnit::Microsecond, None),
        ColumnType::TimestampTz => ArrowType::Timestamp(ArrowUnit::Microsecond, Some("+00:00".into())),
        ColumnType::String => ArrowType::Utf8,
        ColumnType::Binary => ArrowType::Binary,
    }
}

pub fn arrow_schema(fields: &[Field]) -> Arc<ArrowSchema> {
    let field = |field: &Field| {
        ArrowField::new(&field.name, arrow_type(field.kind), !field.is_required)
            .with_metadata([(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())].into())
    };
    Arc::new(ArrowSchema::new(fields.iter().map(field).collect::<Vec<_>>()))
}

/// The same values under a type that is laid out alike.
fn reinterpreted(array: &dyn Array, kind: ArrowType) -> Result<ArrayRef, ArrowError> {
    array.to_data().into_builder().data_type(kind).build().map(make_array)
}

enum Builder {
    Boolean(BooleanBuilder),
    Int(Int32Builder),
    Long(Int64Builder),
    Float(Float32Builder),
    Double(Float64Builder),
    Decimal(Decimal128Builder),
    String(StringBuilder),
    Binary(BinaryBuilder),
}

impl Builder {
    fn new(kind: ColumnType, rows: usize) -> Self {
        match kind {
            ColumnType::Boolean => Self::Boolean(BooleanBuilder::with_capacity(rows)),
            ColumnType::Int | ColumnType::Date => Self::Int(Int32Builder::with_capacity(rows)),
            ColumnType::Long | ColumnType::Timestamp | ColumnType::TimestampTz => {
                Self::Long(Int64Builder::with_capacity(rows))
            }
            ColumnType::Float => Self::Float(Float32Builder::with_capacity(rows)),
            ColumnType::Double => Self::Double(Float64Builder::with_capacity(rows)),
            ColumnType::Decimal { .. } => Self::Decimal(Decimal128Builder::with_capacity(rows)),
            ColumnType::String => Self::String(StringBuilder::with_capacity(rows, 16 * rows)),
            ColumnType::Binary => Self::Binary(BinaryBuilder::with_capacity(rows, 16 * rows)),
        }
    }

    #[inline(always)]
    fn append(&mut self, value: Value<'_>) {
        match (self, value) {
            (Self::Int(ints), _) => ints.append_option(long(value).map(|long| long as i32)),
            (Self::Long(longs), _) => longs.append_option(long(value)),
            (Self::Decimal(decimals), _) => decimals.append_option(decimal(value)),
            (Self::Boolean(booleans), Value::Boolean(boolean)) => booleans.append_value(boolean),
            (Self::Float(floats), Value::Float(float)) => floats.append_value(float),
            (Self::Double(doubles), Value::Double(double)) => doubles.append_value(double),
            (Self::String(strings), Value::Text(text)) => strings.append_value(text),
            (Self::Binary(binaries), Value::Bytes(bytes)) => binaries.append_value(bytes),
            (Self::Boolean(booleans), _) => booleans.append_null(),
            (Self::Float(floats), _) => floats.append_null(),
            (Self::Double(doubles), _) => doubles.append_null(),
            (Self::String(strings), _) => strings.append_null(),
            (Self::Binary(binaries), _) => binaries.append_null(),
        }
    }

    fn finish(self, kind: ColumnType) -> Result<ArrayRef, ArrowError> {
        Ok(match self {
            Self::Int(mut ints) => reinterpreted(&ints.finish(), arrow_type(kind))?,
            Self::Long(mut longs) => reinterpreted(&longs.finish(), arrow_type(kind))?,
            Self::Decimal(mut decimals) => reinterpreted(&decimals.finish(), arrow_type(kind))?,
            Self::Boolean(mut booleans) => Arc::new(booleans.finish()),
            Self::Float(mut floats) => Arc::new(floats.finish()),
            Self::Double(mut doubles) => Arc::new(doubles.finish()),
            Self::String(mut strings) => Arc::new(strings.finish()),
            Self::Binary(mut binaries) => Arc::new(binaries.finish()),
        })
    }
}

/// `schema` is that of the fields.
pub fn to_batch(
    fields: &[Field],
    schema: &Arc<ArrowSchema>,
    rows: &[Row<'_>],
) -> Result<RecordBatch, ArrowError> {
    let mut builders: Vec<_> = fields.iter().map(|field| Builder::new(field.kind, rows.len())).collect();
    for row in rows {
        builders.iter_mut().zip(row.cells()).for_each(|(builder, cell)| builder.append(cell.value()));
    }
    let columns = builders.into_iter().zip(fields).map(|(builder, field)| builder.finish(field.kind));
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
}

/// Appends one column's cell of the row with this index.
pub type ColumnReader = Box<dyn Fn(usize, &mut RowBuf)>;

/// The array may have a type that the field has had before.
pub fn column_reader(kind: ColumnType, array: &ArrayRef) -> Result<ColumnReader, ArrowError> {
    fn reader<A: Array + Clone + 'static>(
        array: &A,
        push: impl Fn(&A, usize, &mut RowBuf) + 'static,
    ) -> ColumnReader {
        let array = array.clone();
        Box::new(
            move |index, row| {
                if array.is_null(index) { row.push(Value::Null) } else { push(&array, index, row) }
            },
        )
    }
    let array = arrow_cast::cast_with_options(
        array,
        &arrow_type(kind),
        &arrow_cast::CastOptions { safe: false, ..Default::default() },
    )?;
    Ok(match kind {
        ColumnType::Int | ColumnType::Date => {
            reader(reinterpreted(&array, ArrowType::Int32)?.as_primitive::<Int32Type>(), |ints, at, row| {
                push_long(ints.value(at).into(), row)
            })
        }
        ColumnType::Long | ColumnType::Timestamp | ColumnType::TimestampTz => {
            reader(reinterpreted(&array, ArrowType::Int64)?.as_primitive::<Int64Type>(), |longs, at, row| {
                push_long(longs.value(at), row)
            })
        }
        ColumnType::Decimal { .. } => {
            reader(array.as_primitive::<Decimal128Type>(), |all, at, row| push_decimal(all.value(at), row))
        }
        ColumnType::Boolean => {
            reader(array.as_boolean(), |all, at, row| row.push(Value::Boolean(all.value(at))))
        }
        ColumnType::Float => {
            reader(array.as_primitive::<Float32Type>(), |all, at, row| row.push(Value::Float(all.value(at))))
        }
        ColumnType::Double => {
            reader(array.as_primitive::<Float64Type>(), |all, at, row| row.push(Value::Double(all.value(at))))
        }
        ColumnType::String => {
            reader(array.as_string::<i32>(), |all, at, row| row.push(Value::Text(all.value(at))))
        }
        ColumnType::Binary => {
            reader(array.as_binary::<i32>(), |all, at, row| row.push(Value::Bytes(all.value(at))))
        }
    })
}

//! The model's types and values for PostgreSQL's.
//!
//! A type with no counterpart is text, as the server writes it under [`SETTINGS`].

use trail::model::{Column, DataType, DateTime, Decimal, NonFinite, TypeName, Value, Zone};

use crate::array;

/// All that bears on the text of a value.
pub const SETTINGS: [(&str, &str); 7] = [
    ("DateStyle", "ISO"),
    ("IntervalStyle", "iso_8601"),
    ("TimeZone", "UTC"),
    ("bytea_output", "hex"),
    ("extra_float_digits", "3"),
    ("lc_monetary", "C"),
    ("search_path", "pg_catalog"),
];

/// `money_scale` is the digits that the database's currency has after its point.
pub fn data_type(base: &TypeName, money_scale: i8) -> DataType {
    let number = |digits, scale| DataType::Number { precision: Some(digits), scale: Some(scale) };
    let (precision, length) = (base.fraction_digits(), base.length());
    let element = match base.built_in().unwrap_or("") {
        "bool" => DataType::Boolean,
        "int2" => number(5, 0),
        "int4" | "oid" => number(10, 0),
        "int8" => number(19, 0),
        "money" => number(19, money_scale),
        "numeric" => {
            let size = base
                .numeric_size()
                .and_then(|(digits, scale)| digits.try_into().ok().zip(scale.try_into().ok()));
            DataType::Number { precision: size.map(|size| size.0), scale: size.map(|size| size.1) }
        }
        "float4" => DataType::BinaryFloat,
        "float8" => DataType::BinaryDouble,
        "bpchar" if let Some(length) = length => DataType::Char { length, national: false },
        "varchar" => DataType::Varchar { length: length.unwrap_or(0), national: false },
        "bytea" => DataType::Raw { length: 0 },
        "date" => DataType::CalendarDate,
        name @ ("time" | "timetz") => DataType::Time { precision, with_zone: name == "timetz" },
        "timestamp" => DataType::Timestamp { precision },
        "timestamptz" => DataType::TimestampTz { precision },
        "uuid" => DataType::Uuid,
        "json" | "jsonb" => DataType::Json,
        _ => DataType::Varchar { length: 0, national: false },
    };
    if base.is_array { DataType::array_of(element) } else { element }
}

/// Turns one column's text into values.
#[derive(Clone, Copy, Debug)]
pub enum Reader {
    Text,
    Boolean,
    Number,
    Money { scale: i8 },
    Float,
    Double,
    Bytes,
    Timestamp,
    TimestampTz,
    Array { delimiter: u8, money_scale: Option<i8> },
}

/// Room for a value that is not a part of its text.
#[derive(Default)]
pub struct Scratch {
    text: String,
    bytes: Vec<u8>,
}

impl Reader {
    pub fn of(column: &Column) -> Self {
        let is_money = column.native.as_ref().is_some_and(|native| native.base.built_in() == Some("money"));
        let money_scale = match column.data_type.element() {
            DataType::Number { scale, .. } => scale.filter(|_| is_money),
            _ => None,
        };
        match (&column.data_type, &column.native, money_scale) {
            (DataType::Array(_), Some(native), _) => Self::Array { delimiter: native.delimiter, money_scale },
            (.., Some(scale)) => Self::Money { scale },
            (other, ..) => Self::of_element(other),
        }
    }

    /// For an element of the JSON that [`Reader::Array`] gives.
    pub fn of_element(data_type: &DataType) -> Self {
        match data_type {
            DataType::Boolean => Self::Boolean,
            DataType::Number { .. } => Self::Number,
            DataType::BinaryFloat => Self::Float,
            DataType::BinaryDouble => Self::Double,
            DataType::Raw { .. } => Self::Bytes,
            DataType::Timestamp { .. } => Self::Timestamp,
            DataType::TimestampTz { .. } => Self::TimestampTz,
            _ => Self::Text,
        }
    }

    /// `None` for text that the server would not write for the type.
    #[inline]
    pub fn read<'a>(self, text: &'a str, scratch: &'a mut Scratch) -> Option<Value<'a>> {
        Some(match self {
            Self::Text => Value::Text(text),
            Self::Boolean => matches!(text, "t" | "f").then(|| Value::Boolean(text == "t"))?,
            Self::Number => Decimal::from_padded(text).map(Value::Number).or_else(|| non_finite(text))?,
            Self::Money { scale } => Value::Number(money(text, scale, &mut scratch.text)?),
            Self::Float => Value::Float(text.parse().ok()?),
            Self::Double => Value::Double(text.parse().ok()?),
            Self::Bytes => {
                let digits = text.strip_prefix("\\x")?;
                scratch.bytes.resize(digits.len() / 2, 0);
                hex::decode_to_slice(digits, &mut scratch.bytes).ok()?;
                Value::Bytes(&scratch.bytes)
            }
            Self::Timestamp | Self::TimestampTz => match (self, timestamp(text, &mut scratch.text)) {
                (Self::Timestamp, Some(time)) => Value::Timestamp(time),
                (_, Some(time)) => Value::TimestampTz(time, Zone::Offset(0)),
                // Its years reach further than the model's.
                (_, None) => non_finite(text).unwrap_or(Value::Text(text)),
            },
            Self::Array { delimiter, money_scale } => {
                let respell = |element: String| match money_scale {
                    Some(scale) => {
                        money(&element, scale, &mut String::new()).map(|number| number.to_string())
                    }
                    None => Some(element),
                };
                scratch.text = array::to_json(text, delimiter, &respell)?.to_string();
                Value::Text(&scratch.text)
            }
        })
    }
}

fn non_finite(text: &str) -> Option<Value<'static>> {
    Some(Value::NonFinite(match text {
        "NaN" => NonFinite::NaN,
        "Infinity" | "infinity" => NonFinite::Infinity,
        "-Infinity" | "-infinity" => NonFinite::NegativeInfinity,
        _ => return None,
    }))
}

/// The server keeps a count of the currency's smallest unit, which it writes as `-$1,234.56` whatever that is.
fn money<'a>(text: &str, scale: i8, scratch: &'a mut String) -> Option<Decimal<'a>> {
    let units: String = text.chars().filter(|letter| !matches!(letter, '$' | ',' | '.')).collect();
    *scratch = Decimal::parse(&format!("{units}e{}", -scale), &mut String::new())?.to_string();
    Decimal::from_plain(scratch)
}

#[inline]
fn timestamp(text: &str, scratch: &mut String) -> Option<DateTime> {
    let text = match text.strip_suffix(" BC") {
        None => text,
        Some(text) => {
            *scratch = format!("-{text}");
            scratch
        }
    };
    DateTime::parse_prefix(text).and_then(|(time, zone)| matches!(zone, "" | "+00").then_some(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_text_gives_its_value() {
        for (reader, text, shown) in [
            (Reader::Number, "-10.500", Some("-10.5")),
            (Reader::Number, "0.00", Some("0")),
            (Reader::Number, "100", Some("100")),
            (Reader::Number, "-Infinity", Some("-Infinity")),
            (Reader::Number, "1e5", None),
            (Reader::Money { scale: 2 }, "-$92,233,720,368,547,758.08", Some("-92233720368547758.08")),
            (Reader::Money { scale: 0 }, "$12.34", Some("1234")),
            (Reader::Money { scale: 3 }, "$0.05", Some("0.005")),
            (Reader::Bytes, "\\x00ff", Some("00FF")),
            (Reader::Bytes, "\\x0", None),
            (Reader::Boolean, "yes", None),
            (Reader::TimestampTz, "0044-03-15 12:00:00.5+00 BC", Some("-0044-03-15T12:00:00.5+00:00")),
            (Reader::Timestamp, "294276-12-31 23:59:59", Some("294276-12-31 23:59:59")),
            (Reader::Timestamp, "infinity", Some("Infinity")),
        ] {
            let value = reader.read(text, &mut Scratch::default()).map(|value| value.to_string());
            assert_eq!(value.as_deref(), shown, "{text}");
        }
    }
}

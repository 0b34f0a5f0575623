//! One column of one row image.

use std::fmt::{self, Display};

use super::{DateTime, Decimal, IntervalDs, IntervalYm, Zone};

/// A value, or one of three reasons why there is none. The three never turn into one another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// The redo did not log this column.
    Absent,
    Null,
    /// There is or may be a value, but the source could not decode it.
    Unavailable,
    /// It may be empty, which is not NULL.
    Text(&'a str),
    Number(Decimal<'a>),
    Bytes(&'a [u8]),
    Date(DateTime),
    Timestamp(DateTime),
    TimestampTz(DateTime, Zone<'a>),
    IntervalYm(IntervalYm),
    IntervalDs(IntervalDs),
    Float(f32),
    Double(f64),
    Boolean(bool),
    /// In a column of exact numbers, dates or timestamps. Floats have their own.
    NonFinite(NonFinite),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NonFinite {
    NaN,
    Infinity,
    NegativeInfinity,
}

/// The form that `trail dump` prints.
impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => f.write_str("<absent>"),
            Self::Null => f.write_str("NULL"),
            Self::Unavailable => f.write_str("<unavailable>"),
            Self::Text(text) => f.write_str(text),
            Self::Number(number) => number.fmt(f),
            Self::Bytes(bytes) => f.write_str(&hex::encode_upper(bytes)),
            Self::Date(time) | Self::Timestamp(time) => write_time(time, f),
            Self::TimestampTz(time, zone) => write_time(time, f).and_then(|()| zone.fmt(f)),
            Self::IntervalYm(interval) => interval.fmt(f),
            Self::IntervalDs(interval) => interval.fmt(f),
            Self::Float(float) if float.is_infinite() => Self::Double((*float).into()).fmt(f),
            Self::Float(float) => float.fmt(f),
            Self::Double(f64::INFINITY) => f.write_str("Infinity"),
            Self::Double(f64::NEG_INFINITY) => f.write_str("-Infinity"),
            Self::Double(double) => double.fmt(f),
            Self::Boolean(boolean) => boolean.fmt(f),
            Self::NonFinite(NonFinite::NaN) => f.write_str("NaN"),
            Self::NonFinite(NonFinite::Infinity) => f.write_str("Infinity"),
            Self::NonFinite(NonFinite::NegativeInfinity) => f.write_str("-Infinity"),
        }
    }
}

fn write_time(time: &DateTime, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let mut text = Vec::with_capacity(32);
    time.write_shortest(b'T', &mut text);
    f.write_str(&String::from_utf8_lossy(&text))
}

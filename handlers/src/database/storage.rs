//! How a value is bound for a target column. One that the column would round is refused.

use std::io::Write;

use jiff::SignedDuration;
use trail::model::{DataType, DateTime, Decimal, IntervalDs, Value, Zone};

use super::batch::{Datum, Values};

/// What a column's declared type does to the values that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// It keeps what it is given, or the database refuses it.
    Plain,
    Text,
    /// PostgreSQL cuts blanks past this length silently.
    Varchar {
        length: usize,
    },
    Bytes,
    Decimal {
        scale: i32,
    },
    /// It keeps this many digits of a number, and in SQLite any integer.
    Approximate {
        digits: usize,
        keeps_integers: bool,
    },
    Day,
    Timestamp {
        digits: u32,
        has_zone: bool,
    },
    /// A time of day, which PostgreSQL takes from a timestamp by dropping its day.
    Clock {
        digits: u32,
        has_zone: bool,
    },
    /// `name` and `"char"`, which PostgreSQL cuts to this many bytes.
    Short {
        bytes: usize,
    },
    /// It keeps whole multiples of these.
    Interval {
        months: i64,
        nanos: i128,
    },
    /// An array whose elements the database would round.
    RoundingArray,
    /// It has the type that the column has in a PostgreSQL source, so it keeps every value.
    Verbatim,
    /// The same for an array.
    Array {
        delimiter: u8,
    },
}

/// Why a value cannot be stored, in words that follow the column's name.
pub type Misfit = &'static str;

const ROUNDS_NUMBER: Misfit = "has a number that its type in the target would round";
const ROUNDS_TIME: Misfit = "has a time that its type in the target would round";
const ROUNDS_INTERVAL: Misfit = "has an interval that its type in the target would round";
pub const SECOND_NANOS: i128 = 1_000_000_000;

impl Storage {
    /// For a value of a column that has this type at the source.
    #[inline]
    pub fn bind_as(self, value: Value<'_>, source: &DataType, values: &mut Values) -> Result<(), Misfit> {
        if let (Value::Text(text), Self::Decimal { .. } | Self::Approximate { .. }) = (value, self) {
            let text =
                if matches!(source, DataType::Char { .. }) { text.trim_end_matches(' ') } else { text };
            // With no definition the source's numbers are text too, in its own spelling.
            if *source != DataType::Unknown && self.respells(text) {
                return Err(
                    "has text that its type in the target would turn into a number of another spelling",
                );
            }
        }
        self.bind(value, values)
    }

    /// Whether the two take the same kind of value, whatever their sizes.
    pub fn is_like(self, other: Self) -> bool {
        std::mem::discriminant(&self) == std::mem::discriminant(&other)
    }

    fn respells(self, text: &str) -> bool {
        let kept_zeros = if let Self::Decimal { scale } = self { scale } else { 0 };
        let plain = match text.split_once('.') {
            Some((_, fraction)) if (1..=kept_zeros).contains(&(fraction.len() as i32)) => {
                text.trim_end_matches('0').trim_end_matches('.')
            }
            _ => text,
        };
        Decimal::parse(text.trim(), &mut String::new()).is_some() && Decimal::from_plain(plain).is_none()
    }

    pub fn bind(self, value: Value<'_>, values: &mut Values) -> Result<(), Misfit> {
        match (value, self) {
            (Value::Absent | Value::Null, _) => values.push(Datum::Null),
            (Value::Unavailable, _) => return Err("has a value that the source could not decode"),
            (_, Self::RoundingArray) => {
                return Err("is an array in the target, whose elements would be rounded");
            }
            (Value::Text(json), Self::Array { delimiter }) => {
                values.push_text(&pg::array::from_json(json, delimiter).ok_or("has text that is no array")?);
            }
            (Value::Number(number), Self::Verbatim) if let Some(padded) = number.padded() => {
                values.push_text(&padded)
            }
            (Value::Timestamp(_) | Value::TimestampTz(..), Self::Verbatim) => {
                Self::Timestamp { digits: 9, has_zone: true }.bind(value, values)?;
            }
            (_, Self::Verbatim) => Self::Plain.bind(value, values)?,
            (Value::Text(text), Self::Bytes) => values.push_bytes(text.as_bytes()),
            (Value::Text(text), Self::Varchar { length })
                if text.len() > length && text.ends_with(' ') && text.chars().count() > length =>
            {
                return Err(
                    "has trailing blanks that its type in the target would cut; TRIMSPACES removes a CHAR's",
                );
            }
            (Value::Text(text), Self::Plain | Self::Text | Self::Varchar { .. }) => values.push_text(text),
            (Value::Text(text), _) => self.check_text(text).map(|()| values.push_text(text))?,
            (_, Self::Short { .. }) => self.bind(Value::Text(&value.to_string()), values)?,
            (_, Self::Varchar { .. }) => Self::Text.bind(value, values)?,
            (
                Value::Date(_) | Value::Timestamp(_) | Value::TimestampTz(..) | Value::IntervalDs(_),
                Self::Clock { .. },
            ) => {
                return Err(ROUNDS_TIME);
            }
            (Value::Bytes(bytes), storage) if storage != Self::Text => values.push_bytes(bytes),
            (Value::Number(number), _) => self.bind_number(number.as_str(), values)?,
            (Value::Boolean(boolean), _) => values.push(Datum::Integer(boolean.into())),
            (Value::Float(float), Self::Decimal { .. }) if float.is_finite() => {
                self.bind_number(&float.to_string(), values)?
            }
            (Value::Double(double), Self::Decimal { .. }) if double.is_finite() => {
                self.bind_number(&double.to_string(), values)?
            }
            (Value::Double(double), Self::Approximate { digits, .. })
                if digits < f64::DIGITS as usize && !fits_real(double) =>
            {
                return Err(ROUNDS_NUMBER);
            }
            (Value::Float(float), storage) if storage != Self::Text => values.push(Datum::Real(float.into())),
            (Value::Double(double), storage) if storage != Self::Text => values.push(Datum::Real(double)),
            (Value::Date(time) | Value::Timestamp(time), _) => self.bind_time(time, values)?,
            (Value::TimestampTz(time, zone), Self::Day | Self::Timestamp { .. }) => {
                let utc = in_utc(time, zone).ok_or("has a time whose moment is unknown in its zone")?;
                self.bind_time(utc, values)?;
            }
            (Value::TimestampTz(time, zone), _) => values.push_written(|out| {
                time.write_shortest(b' ', out);
                write!(out, "{zone}")
            }),
            (Value::IntervalYm(interval), Self::Interval { months, .. }) => {
                if interval.months % months != 0 {
                    return Err(ROUNDS_INTERVAL);
                }
                values.push_written(|out| write!(out, "{} months", interval.months));
            }
            (Value::IntervalDs(interval), Self::Interval { nanos, .. }) => {
                bind_interval(interval, nanos, values)?
            }
            (other, _) => values.push_written(|out| write!(out, "{other}")),
        }
        Ok(())
    }

    /// A table with no definition gives all its values as text, which the database then reads by the column's type.
    fn check_text(self, text: &str) -> Result<(), Misfit> {
        if let Self::Short { bytes } = self {
            return if text.len() <= bytes {
                Ok(())
            } else {
                Err("has text that its type in the target would cut")
            };
        }
        let (text, mut scratch) = (text.trim(), String::new());
        let fraction = text.rsplit_once('.').map_or("", |(_, rest)| rest);
        let fraction =
            fraction.split(|c: char| !c.is_ascii_digit()).next().unwrap_or("").trim_end_matches('0');
        let (fits, misfit) = match self {
            // No number of the source is written so: this is a code, such as 00501.
            Self::Decimal { .. } | Self::Approximate { .. }
                if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..])
                    && Decimal::parse(text, &mut scratch).is_some() =>
            {
                (false, "has leading zeros that its type in the target would drop")
            }
            // `money` would read a price, and round it.
            Self::Decimal { .. } if Decimal::parse(text, &mut scratch).is_none() => {
                (false, "has text that is no number, and its type in the target takes only those")
            }
            // The server would take `today` for a date, and read `01/02/03` by its own settings.
            Self::Day | Self::Timestamp { .. } if !starts_with_day(text) => (
                false,
                "has text that its type in the target would read as a date, and that is not YYYY-MM-DD",
            ),
            Self::Clock { .. } if !text.contains(':') => (false, ROUNDS_TIME),
            Self::Decimal { .. } | Self::Approximate { .. } => (
                Decimal::parse(text, &mut scratch).is_none_or(|number| self.holds(number.as_str())),
                ROUNDS_NUMBER,
            ),
            Self::Day | Self::Timestamp { .. } if let Some((time, zone)) = DateTime::parse_prefix(text) => {
                let keeps_zone = zone.is_empty() || matches!(self, Self::Timestamp { has_zone: true, .. });
                (keeps_zone && self.holds_time(time), ROUNDS_TIME)
            }
            Self::Day => (!text.contains(':'), ROUNDS_TIME),
            Self::Timestamp { digits, .. } => {
                (!text.contains(':') || fraction.len() <= digits as usize, ROUNDS_TIME)
            }
            Self::Clock { digits, has_zone } => (
                DateTime::parse_prefix(text).is_none()
                    && (has_zone || !text.contains(['+', '-']))
                    && fraction.len() <= digits as usize,
                ROUNDS_TIME,
            ),
            // Which fields such text has is the database's to say, so only a column that keeps them all takes it.
            Self::Interval { nanos, .. } => {
                (fraction.len() <= 9 && nanos <= 10i128.pow(9 - fraction.len() as u32), ROUNDS_INTERVAL)
            }
            _ => return Ok(()),
        };
        if fits { Ok(()) } else { Err(misfit) }
    }

    /// `number` is in plain form.
    #[inline]
    fn holds(self, number: &str) -> bool {
        match self {
            Self::Decimal { scale } => match number.split_once('.') {
                Some((_, fraction)) => fraction.len() as i32 <= scale,
                None => number == "0" || (number.len() - number.trim_end_matches('0').len()) as i32 >= -scale,
            },
            Self::Approximate { keeps_integers: true, .. } if number.parse::<i64>().is_ok() => true,
            Self::Approximate { digits, .. } => {
                number.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count() <= digits
            }
            _ => true,
        }
    }

    fn holds_time(self, time: DateTime) -> bool {
        match self {
            Self::Day => (time.hour, time.minute, time.second, time.nanos) == (0, 0, 0, 0),
            Self::Timestamp { digits, .. } => time.nanos.is_multiple_of(10u32.pow(9 - digits)),
            _ => true,
        }
    }

    #[inline]
    fn bind_number(self, number: &str, values: &mut Values) -> Result<(), Misfit> {
        match number.parse() {
            // The commonest case, which needs no look at its digits.
            Ok(integer)
                if matches!(
                    self,
                    Self::Decimal { scale: 0.. } | Self::Approximate { keeps_integers: true, .. }
                ) =>
            {
                values.push(Datum::Integer(integer));
            }
            _ if !self.holds(number) => return Err(ROUNDS_NUMBER),
            Ok(integer) => values.push(Datum::Integer(integer)),
            Err(_) => values.push_text(number),
        }
        Ok(())
    }

    fn bind_time(self, time: DateTime, values: &mut Values) -> Result<(), Misfit> {
        if !matches!(self, Self::Day | Self::Timestamp { .. }) {
            values.push_written(|out| {
                time.write_shortest(b' ', out);
                Ok(())
            });
            return Ok(());
        }
        if !self.holds_time(time) {
            return Err(ROUNDS_TIME);
        }
        values.push_written(|out| {
            DateTime { year: time.year.abs(), ..time }.write_shortest(b' ', out);
            out.write_all(if time.year < 0 { b" BC" } else { b"" })
        });
        Ok(())
    }
}

fn starts_with_day(text: &str) -> bool {
    let fits = |(byte, form): (u8, u8)| if form == b'-' { byte == form } else { byte.is_ascii_digit() };
    text.len() >= 10 && text.bytes().zip(*b"0000-00-00").all(fits)
}

/// Whether a `real` has the same value, or prints the same digits.
fn fits_real(double: f64) -> bool {
    !double.is_finite()
        || f64::from(double as f32) == double
        || (double as f32).to_string() == double.to_string()
}

fn bind_interval(
    IntervalDs { seconds, nanos }: IntervalDs,
    step: i128,
    values: &mut Values,
) -> Result<(), Misfit> {
    if (i128::from(seconds) * SECOND_NANOS + i128::from(nanos)) % step != 0 {
        return Err(ROUNDS_INTERVAL);
    }
    let (days, seconds, micros) = (seconds / 86_400, seconds % 86_400, nanos / 1000);
    values.push_written(|out| write!(out, "{days:+} days {seconds:+} seconds {micros:+} microseconds"));
    Ok(())
}

fn in_utc(time: DateTime, zone: Zone<'_>) -> Option<DateTime> {
    // Not by way of a timestamp, whose range ends before the last day of 9999.
    let offset = SignedDuration::from_secs(zone.offset_at(time)?.into());
    time.to_civil()?.checked_sub(offset).ok().map(DateTime::from)
}

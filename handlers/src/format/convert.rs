//! Values as the machine types of typed layouts. What does not fit is an error, never a guess.

use std::fmt::Display;

use num_bigint::BigInt;
use trail::model::{DataType, DateTime, Decimal, Value};
use trail::{Error, Result};

/// NUMBER's largest values have so many digits before the point.
pub(super) const WHOLE_DIGITS: i32 = 126;

pub(super) const DAY_NANOS: i128 = 86_400_000_000_000;

#[cold]
pub(crate) fn misfit(value: Value, kind: impl Display) -> Error {
    let shown: String = value.to_string().chars().take(60).collect();
    Error::quoting(format_args!("`{shown}`"), |value| {
        format!("{value} cannot be written as {kind} without changing it")
    })
}

/// The digits of a number, also of one that a column map or a learnt column holds as text.
#[inline]
fn with_digits<T>(value: Value, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    match value {
        Value::Number(number) => read(number.as_str()),
        Value::Text(text) => read(Decimal::parse(text, &mut String::new())?.as_str()),
        _ => None,
    }
}

#[inline]
pub(crate) fn integer(value: Value) -> Result<i64> {
    with_digits(value, |digits| digits.parse().ok()).ok_or_else(|| misfit(value, "an integer"))
}

#[inline]
pub(crate) fn small_integer(value: Value) -> Result<i32> {
    with_digits(value, |digits| digits.parse().ok()).ok_or_else(|| misfit(value, "an integer of 32 bits"))
}

/// A decimal of so many digits comes back from a double unchanged.
const DOUBLE_DIGITS: u8 = 15;

pub(super) fn fits_double(data_type: &DataType) -> bool {
    let DataType::Number { precision: Some(precision), scale } = *data_type else { return false };
    i16::from(precision) - i16::from(scale.unwrap_or(0).min(0)) <= DOUBLE_DIGITS.into()
}

/// Fails unless the shortest digits of the nearest double, which are what readers print, are the number's own.
/// Readers also turn a whole number into an integer, so that must be the double's exact value.
#[inline]
pub(crate) fn check_double(value: Value) -> Result<()> {
    let is_rounded = |digits: &str| {
        let double = (digits.len() > DOUBLE_DIGITS.into()).then(|| digits.parse::<f64>().ok())??;
        Some(double.to_string() != digits || !digits.contains('.') && format!("{double:.0}") != digits)
    };
    if with_digits(value, is_rounded) == Some(true) { Err(misfit(value, "a double")) } else { Ok(()) }
}

/// Fails if the number has more than `whole` digits before its point.
#[inline]
pub(super) fn check_precision(value: Value, whole: i32) -> Result<()> {
    let count = |digits: &str| {
        Some(digits.trim_start_matches(['-', '0']).bytes().take_while(u8::is_ascii_digit).count())
    };
    match with_digits(value, count) {
        Some(count) if count as i64 > whole.into() => {
            Err(misfit(value, format_args!("a decimal with {whole} digits before its point")))
        }
        _ => Ok(()),
    }
}

/// Rounds a NUMBER to the nearest double.
#[inline]
pub(crate) fn double(value: Value) -> Result<f64> {
    match value {
        Value::Double(double) => Ok(double),
        Value::Float(float) => Ok(float.into()),
        _ => with_digits(value, |digits| digits.parse().ok()).ok_or_else(|| misfit(value, "a double")),
    }
}

pub(crate) fn float(value: Value) -> Result<f32> {
    match value {
        Value::Float(float) => Ok(float),
        _ => with_digits(value, |digits| digits.parse().ok()).ok_or_else(|| misfit(value, "a float")),
    }
}

pub(crate) fn boolean(value: Value) -> Result<bool> {
    match value {
        Value::Boolean(boolean) => Ok(boolean),
        _ => with_digits(value, |digits| matches!(digits, "0" | "1").then(|| digits == "1"))
            .ok_or_else(|| misfit(value, "a boolean")),
    }
}

pub(crate) fn bytes(value: Value<'_>) -> Result<&[u8]> {
    match value {
        Value::Bytes(bytes) => Ok(bytes),
        Value::Text(text) => Ok(text.as_bytes()),
        _ => Err(misfit(value, "bytes")),
    }
}

/// Appends the number times ten to the `scale`, in the fewest bytes of big-endian two's complement.
pub(super) fn unscaled(value: Value, scale: i32, out: &mut Vec<u8>) -> Result<()> {
    with_digits(value, |digits| write_unscaled(digits, scale, out))
        .ok_or_else(|| misfit(value, format_args!("a decimal of scale {scale}")))
}

/// The number times ten to the `scale`, if that has at most `precision` digits.
#[inline]
pub(crate) fn decimal(value: Value, precision: u8, scale: u8) -> Result<i128> {
    with_digits(value, |digits| Unscaled::of(digits, scale.into())?.small())
        .filter(|small| small.unsigned_abs().checked_ilog10() < Some(precision.into()))
        .ok_or_else(|| misfit(value, format_args!("decimal({precision},{scale})")))
}

/// A whole number: digits, and the zeros after them.
struct Unscaled<'a> {
    sign: i8,
    digits: [&'a str; 2],
    zeros: u32,
}

impl<'a> Unscaled<'a> {
    #[inline]
    fn of(digits: &'a str, scale: i32) -> Option<Self> {
        let unsigned = digits.trim_start_matches('-');
        let (mut whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let mut zeros = scale - fraction.len() as i32;
        while zeros < 0 && fraction.is_empty() && whole != "0" {
            whole = whole.strip_suffix('0')?;
            zeros += 1;
        }
        let zeros = if digits == "0" { 0 } else { u32::try_from(zeros).ok()? };
        Some(Self { sign: if digits.starts_with('-') { -1 } else { 1 }, digits: [whole, fraction], zeros })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.digits[0].bytes().chain(self.digits[1].bytes()).map(|digit| digit - b'0')
    }

    #[inline]
    fn small(&self) -> Option<i128> {
        let sum =
            self.digits().try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit.into()))?;
        Some(sum.checked_mul(10i128.checked_pow(self.zeros)?)? * i128::from(self.sign))
    }
}

fn write_unscaled(digits: &str, scale: i32, out: &mut Vec<u8>) -> Option<()> {
    let number = Unscaled::of(digits, scale)?;
    match number.small() {
        Some(small) => {
            let sign_bits = if small < 0 { small.leading_ones() } else { small.leading_zeros() };
            out.extend_from_slice(&small.to_be_bytes()[(sign_bits as usize - 1) / 8..]);
        }
        None => {
            let big = number.digits().fold(BigInt::ZERO, |sum, digit| sum * 10 + digit);
            out.extend((big * BigInt::from(10).pow(number.zeros) * number.sign).to_signed_bytes_be());
        }
    }
    Some(())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TimeUnit {
    Millis,
    Micros,
    Nanos,
}

impl TimeUnit {
    /// The coarsest that holds so many fraction digits.
    pub fn for_precision(digits: u8) -> Self {
        match digits {
            0..=3 => Self::Millis,
            4..=6 => Self::Micros,
            _ => Self::Nanos,
        }
    }

    pub fn nanos(self) -> i128 {
        match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1000,
            Self::Nanos => 1,
        }
    }
}

/// Nanoseconds since 1970. A time with no zone is read as if it were UTC.
pub(super) fn epoch_nanos(value: Value) -> Option<i128> {
    let (time, offset) = match value {
        Value::Date(time) | Value::Timestamp(time) => (time, 0),
        Value::TimestampTz(time, zone) => (time, zone.offset_at(time)?),
        Value::Text(text) => (DateTime::parse(text)?, 0),
        _ => return None,
    };
    Some(time.epoch_nanos()? - i128::from(offset) * 1_000_000_000)
}

pub(crate) fn epoch(value: Value, unit: TimeUnit) -> Result<i64> {
    let exact = epoch_nanos(value).filter(|nanos| nanos % unit.nanos() == 0);
    exact
        .and_then(|nanos| (nanos / unit.nanos()).try_into().ok())
        .ok_or_else(|| misfit(value, format_args!("{unit:?} since 1970").to_string().to_lowercase()))
}

/// Days since 1970, of a calendar date or a midnight.
pub(crate) fn epoch_days(value: Value) -> Result<i32> {
    let nanos = match value {
        Value::Text(day) if !day.contains(':') => epoch_nanos(Value::Text(&format!("{day} 00:00:00"))),
        _ => epoch_nanos(value),
    };
    let exact = nanos.filter(|nanos| nanos % DAY_NANOS == 0);
    exact.and_then(|nanos| (nanos / DAY_NANOS).try_into().ok()).ok_or_else(|| misfit(value, "a date"))
}

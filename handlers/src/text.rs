//! Values as GoldenGate spells them in text.

use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use trail::model::{DateTime, Value, Zone};

use crate::template::TimePattern;

#[derive(Clone, Debug)]
pub(crate) struct Spelling {
    /// Between the date and the time of day.
    separator: u8,
    /// `gg.format.timestamp`
    pub pattern: Option<TimePattern>,
}

impl Spelling {
    pub const COLON: Self = Self { separator: b':', pattern: None };
    pub const BLANK: Self = Self { separator: b' ', pattern: None };

    /// A date that a pattern would turn into another, as one before Christ, keeps the usual spelling.
    #[inline]
    fn write_time(&self, time: DateTime, has_fraction: bool, out: &mut Vec<u8>) {
        if let Some(pattern) = self.pattern.as_ref().filter(|_| time.year > 0)
            && let Some(civil) = time.to_civil()
        {
            return pattern.write_civil(civil, out);
        }
        time.write_seconds(self.separator, out);
        if has_fraction {
            time.write_fraction(9, out);
        }
    }

    /// Appends nothing where there is no value.
    #[inline]
    pub fn write(&self, value: Value, out: &mut Vec<u8>) {
        match value {
            Value::Absent | Value::Null | Value::Unavailable => {}
            Value::Text(text) => out.extend_from_slice(text.as_bytes()),
            Value::Number(number) => out.extend_from_slice(number.as_str().as_bytes()),
            Value::Bytes(bytes) => write_base64(bytes, out),
            Value::Date(time) => self.write_time(time, false, out),
            Value::Timestamp(time) | Value::TimestampTz(time, _) => {
                self.write_time(time, true, out);
                match value {
                    Value::TimestampTz(_, zone @ Zone::Offset(_)) => {
                        write_shown(format_args!(" {zone}"), out)
                    }
                    Value::TimestampTz(_, region) => write_shown(region, out),
                    _ => {}
                }
            }
            Value::IntervalYm(_)
            | Value::IntervalDs(_)
            | Value::Float(_)
            | Value::Double(_)
            | Value::Boolean(_)
            | Value::NonFinite(_) => write_shown(value, out),
        }
    }
}

pub(crate) fn write_shown(shown: impl Display, out: &mut Vec<u8>) {
    write!(out, "{shown}").expect("a vector takes all that is written");
}

pub(crate) fn write_integer(integer: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}

pub(crate) fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("room was made for it");
}

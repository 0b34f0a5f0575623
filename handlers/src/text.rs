//! Values as GoldenGate spells them in text.

use std::fmt::Display;
use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use trail::model::{Value, Zone};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spelling {
    /// Between the date and the time of day.
    separator: u8,
}

impl Spelling {
    pub const COLON: Self = Self { separator: b':' };
    pub const BLANK: Self = Self { separator: b' ' };

    /// Appends nothing where there is no value.
    #[inline]
    pub fn write(self, value: Value, out: &mut Vec<u8>) {
        match value {
            Value::Absent | Value::Null | Value::Unavailable => {}
            Value::Text(text) => out.extend_from_slice(text.as_bytes()),
            Value::Number(number) => out.extend_from_slice(number.as_str().as_bytes()),
            Value::Bytes(bytes) => write_base64(bytes, out),
            Value::Date(time) => time.write_seconds(self.separator, out),
            Value::Timestamp(time) | Value::TimestampTz(time, _) => {
                time.write_seconds(self.separator, out);
                time.write_fraction(9, out);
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

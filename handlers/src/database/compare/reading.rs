//! One spelling for a source's value and for the text that the target gives for it. Nothing is rounded on the way.

use serde_json::Value as Json;
use trail::model::{Column, DataType, DateTime, Decimal, Value};

/// What a target's column makes of its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Text,
    /// `character(n)`, whose trailing blanks mean nothing.
    Padded,
    /// SQLite keeps each value as it is given.
    Anything,
    /// With `is_wide`, a float has become a double.
    Number {
        is_wide: bool,
    },
    Money,
    Time,
    Interval,
    Bytes,
    Boolean,
    Uuid,
    Json,
    /// With what stands between its elements.
    Array(char),
    MoneyArray,
}

impl Reading {
    pub fn in_postgres(base_type: &str, source: &Column) -> Self {
        match base_type {
            // The catalog's name for an array's output begins so.
            _ if let Some(native) = source
                .native
                .as_ref()
                .filter(|native| native.base.is_array && base_type.starts_with('_')) =>
            {
                if native.base.name == "money" {
                    Self::MoneyArray
                } else {
                    Self::Array(native.delimiter.into())
                }
            }
            "interval" if source.native.is_some() => Self::Text,
            "bpchar" => Self::Padded,
            "int2" | "int4" | "int8" | "numeric" | "float4" | "float8" => {
                Self::Number { is_wide: base_type == "float8" }
            }
            "money" => Self::Money,
            "date" | "timestamp" | "timestamptz" => Self::Time,
            "interval" => Self::Interval,
            "bytea" => Self::Bytes,
            "bool" => Self::Boolean,
            "uuid" => Self::Uuid,
            "jsonb" => Self::Json,
            _ => Self::Text,
        }
    }

    pub fn in_sqlite(declared: &str) -> Self {
        let declared = declared.to_ascii_uppercase();
        match ["INT", "CHAR", "CLOB", "TEXT", "BLOB"].into_iter().find(|word| declared.contains(word)) {
            Some("CHAR" | "CLOB" | "TEXT") => Self::Text,
            Some("BLOB") => Self::Anything,
            None if declared.is_empty() => Self::Anything,
            _ => Self::Number { is_wide: true },
        }
    }

    /// `None` for NULL.
    pub fn of_value(self, value: Value<'_>, source: &DataType) -> Option<String> {
        Some(match (value, self) {
            (Value::Null, _) => return None,
            (Value::Text(json), Self::Array(delimiter)) => array(json, delimiter),
            (Value::Text(json), Self::MoneyArray) => array(json, ','),
            (Value::Text(text), Self::Bytes) => bytes(text.as_bytes()),
            // Text is the same as a number only if it is spelt as one, or the source has given all its values as text.
            (Value::Text(text), Self::Number { .. } | Self::Money) => {
                match (text.trim_end_matches(' '), source) {
                    (text, DataType::Unknown) if !matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) => {
                        self.of_text(text)
                    }
                    (text, _)
                        if text.contains('.')
                            && Decimal::from_plain(text.trim_end_matches('0').trim_end_matches('.'))
                                .is_some() =>
                    {
                        self.of_text(text)
                    }
                    (text, _) => text.to_owned(),
                }
            }
            (Value::Text(text), _) => self.of_text(text),
            (Value::Bytes(raw), Self::Text | Self::Padded | Self::Uuid) => {
                self.of_text(&hex::encode_upper(raw))
            }
            (Value::Bytes(raw), _) => bytes(raw),
            (Value::Float(float), Self::Anything | Self::Number { is_wide: true }) => {
                self.of_text(&f64::from(float).to_string())
            }
            (Value::Double(double), Self::Anything) => double.to_string(),
            (Value::Boolean(boolean), _) => u8::from(boolean).to_string(),
            (Value::TimestampTz(time, zone), Self::Time) if let Some(offset) = zone.offset_at(time) => {
                moment(time, offset)
            }
            (Value::Date(time) | Value::Timestamp(time), Self::Time) => moment(time, 0),
            (Value::Date(_) | Value::Timestamp(_) | Value::TimestampTz(..), _) => {
                value.to_string().replacen('T', " ", 1)
            }
            (Value::IntervalYm(interval), Self::Interval) => format!("{} months 0 seconds", interval.months),
            (Value::IntervalDs(interval), Self::Interval) => {
                let nanos = i128::from(interval.seconds) * 1_000_000_000 + i128::from(interval.nanos);
                format!("0 months {} seconds", number(&format!("{nanos}e-9")))
            }
            _ => self.of_text(&value.to_string()),
        })
    }

    pub fn of_text(self, text: &str) -> String {
        match self {
            Self::Text | Self::Anything | Self::Bytes | Self::Array(_) | Self::MoneyArray => text.to_owned(),
            Self::Padded => text.trim_end_matches(' ').to_owned(),
            Self::Number { .. } | Self::Money => number(text),
            Self::Time => time(text).unwrap_or_else(|| text.to_lowercase()),
            Self::Interval => text.split(' ').map(number).collect::<Vec<_>>().join(" "),
            Self::Boolean => match &*text.trim().to_ascii_lowercase() {
                "t" | "true" | "y" | "yes" | "on" => "1".to_owned(),
                "f" | "false" | "n" | "no" | "off" => "0".to_owned(),
                _ => text.to_owned(),
            },
            Self::Uuid => text.replace(['-', '{', '}'], "").to_ascii_lowercase(),
            Self::Json => match serde_json::from_str::<Json>(text) {
                Ok(mut json) => {
                    json.sort_all_objects();
                    json.to_string()
                }
                Err(_) => text.to_owned(),
            },
        }
    }
}

/// As the server writes it.
fn array(json: &str, delimiter: char) -> String {
    fn spelt(json: &Json, delimiter: char) -> String {
        let is_special = |letter: char| letter == delimiter || "{}\"\\ \t\n\r\x0b\x0c".contains(letter);
        match json {
            Json::Array(items) => {
                format!(
                    "{{{}}}",
                    items
                        .iter()
                        .map(|item| spelt(item, delimiter))
                        .collect::<Vec<_>>()
                        .join(&delimiter.to_string())
                )
            }
            Json::String(text)
                if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) =>
            {
                format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
            }
            Json::String(text) => text.clone(),
            _ => "NULL".to_owned(),
        }
    }
    let Ok(whole) = serde_json::from_str::<Json>(json) else { return json.to_owned() };
    let (Some(lower), elements) = (whole["lower"].as_array(), &whole["elements"]) else {
        return spelt(&whole, delimiter);
    };
    let levels = std::iter::successors(Some(elements), |level| level.get(0));
    let bounds = lower.iter().zip(levels).map(|(lower, level)| {
        format!("[{lower}:{}]", lower.as_i64().unwrap_or(0) + level.as_array().map_or(0, Vec::len) as i64 - 1)
    });
    format!("{}={}", bounds.collect::<String>(), spelt(elements, delimiter))
}

fn bytes(raw: &[u8]) -> String {
    format!("\\x{}", hex::encode(raw))
}

fn number(text: &str) -> String {
    let (mut scratch, other) = (
        String::new(),
        if text.ends_with("inf") { text.replace("inf", "Infinity") } else { text.to_owned() },
    );
    Decimal::parse(text, &mut scratch).map_or(other, |number| number.as_str().to_owned())
}

/// PostgreSQL counts days by the Gregorian calendar in all years.
fn moment(time: DateTime, offset: i32) -> String {
    let civil = time
        .to_civil()
        .and_then(|civil| civil.checked_sub(jiff::SignedDuration::from_secs(offset.into())).ok());
    Value::Timestamp(civil.map_or(time, DateTime::from)).to_string().replacen('T', " ", 1)
}

/// `2024-05-01`, perhaps with a time of day, an offset and ` BC`.
fn time(text: &str) -> Option<String> {
    let (text, sign) = text.trim().strip_suffix(" BC").map_or((text.trim(), ""), |text| (text, "-"));
    let text = format!("{sign}{text}{}", " 00:00:00".get(text.len().checked_sub(10)?..).unwrap_or(""));
    let (time, zone) = DateTime::parse_prefix(&text)?;
    let offset = match zone.trim() {
        "" | "Z" | "+00" => 0,
        other => trail::model::Zone::parse(other)?.offset_at(time)?,
    };
    Some(moment(time, offset))
}

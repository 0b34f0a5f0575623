//! Finds changes by their values, as Logdump's `FILTER STRING` does.

use std::str::FromStr;

use trail::model::{Change, DataType, DateTime, Decimal, Row, TableDef, Value};
use trail::{Error, Result};

/// `COLUMN=VALUE`
#[derive(Clone)]
pub struct Condition {
    pub column: String,
    /// `None` for NULL.
    text: Option<String>,
    /// What the text stands for in a column of another type.
    number: Option<String>,
    time: Option<DateTime>,
}

impl FromStr for Condition {
    type Err = Error;

    fn from_str(condition: &str) -> Result<Self> {
        let parts = condition.split_once('=').map(|(column, value)| (column.trim(), value.trim()));
        let is_name = |column: &str| !column.is_empty() && !column.ends_with(['<', '>', '!']);
        let Some((column, value)) = parts.filter(|(column, _)| is_name(column)) else {
            return Err(Error::usage("write COLUMN=VALUE, such as ID=42, \"NAME='A B '\" or CITY=NULL"));
        };
        let text = match value.strip_prefix('\'').and_then(|value| value.strip_suffix('\'')) {
            Some(quoted) => Some(quoted.replace("''", "'")),
            None => Some(value.to_owned()).filter(|value| !value.eq_ignore_ascii_case("NULL")),
        };
        let given = text.as_deref().unwrap_or_default();
        let number = Decimal::parse(given, &mut String::new()).map(|number| number.as_str().to_owned());
        let time =
            ["", ":00", " 00:00:00"].iter().find_map(|rest| DateTime::parse(&format!("{given}{rest}")));
        Ok(Self { column: column.to_owned(), text, number, time })
    }
}

impl Condition {
    /// One that is spelt exactly so comes first.
    pub fn column_in(&self, table: &TableDef) -> Option<usize> {
        let wanted = self.column.to_lowercase();
        let any_case = || table.columns.iter().position(|column| column.name.to_lowercase() == wanted);
        table.column_index(&self.column).or_else(any_case)
    }

    /// Whether a column of this type could have the value.
    pub fn fits(&self, data_type: &DataType) -> bool {
        let Some(text) = self.text.as_deref() else { return true };
        let is_non_finite =
            ["NaN", "Infinity", "-Infinity"].iter().any(|word| word.eq_ignore_ascii_case(text));
        match data_type {
            DataType::Number { .. }
            | DataType::Float { .. }
            | DataType::BinaryFloat
            | DataType::BinaryDouble => self.number.is_some() || is_non_finite,
            DataType::Date | DataType::Timestamp { .. } => self.time.is_some() || is_non_finite,
            DataType::TimestampTz { .. } | DataType::TimestampLocalTz { .. } => {
                DateTime::parse_prefix(text).is_some() || self.time.is_some() || is_non_finite
            }
            DataType::Boolean => text.to_lowercase().parse::<bool>().is_ok(),
            _ => !data_type.is_binary() || text.len() % 2 == 0 && text.chars().all(|c| c.is_ascii_hexdigit()),
        }
    }

    pub fn holds(&self, value: Value<'_>, data_type: &DataType) -> bool {
        let Some(text) = self.text.as_deref() else { return value == Value::Null };
        match value {
            Value::Absent | Value::Null | Value::Unavailable => false,
            Value::Text(own) if matches!(data_type, DataType::Char { .. }) => {
                own.trim_end_matches(' ') == text.trim_end_matches(' ')
            }
            Value::Text(own) => own == text,
            Value::Number(own) => self.number.as_deref() == Some(own.as_str()),
            Value::Date(own) | Value::Timestamp(own) => self.time == Some(own),
            Value::TimestampTz(own, _) if self.time.is_some() => self.time == Some(own),
            Value::TimestampTz(..) => {
                value.to_string() == text.replacen(' ', "T", usize::from(!text.contains('T')))
            }
            Value::Float(own) if own.is_finite() => text.parse() == Ok(own),
            Value::Double(own) if own.is_finite() => text.parse() == Ok(own),
            _ => value.to_string().eq_ignore_ascii_case(text),
        }
    }
}

pub fn images<'a>(change: &Change<'a>) -> impl Iterator<Item = Row<'a>> {
    [change.before, change.after].into_iter().flatten()
}

/// In a value as `--json` shows it, or in a statement.
pub fn contains(change: &Change<'_>, text: &str) -> bool {
    let is_in = |value: Value<'_>| match value {
        Value::Absent | Value::Null | Value::Unavailable => false,
        Value::Text(own) => own.contains(text),
        other => other.to_string().contains(text),
    };
    change.statement.is_some_and(|statement| statement.contains(text))
        || images(change).any(|row| row.cells().any(|cell| is_in(cell.value())))
}

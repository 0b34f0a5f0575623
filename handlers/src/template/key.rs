//! `${primaryKeys}`, and the values of columns in templates.

use trail::model::{DataType, TableDef, Value};
use trail::{Error, Result};

use crate::operation::Operation;
use crate::text::Spelling;

/// `${primaryKeys}` for one table.
#[derive(Clone, Debug)]
pub(crate) struct KeyColumns {
    /// Each with whether its value is escaped.
    pub columns: Vec<(usize, bool)>,
    pub separator: String,
    /// `false` if they only stand in for a key, and so change with every update.
    pub is_real: bool,
}

impl KeyColumns {
    pub fn new(table: &TableDef, separator: &str, escapes: bool) -> Self {
        let columns = table.identifying_columns();
        let may_hold_it = |column: &usize| may_hold(&table.columns[*column].data_type, separator);
        // One value may hold bare separators, since the others show where it begins and ends. So the last such
        // value is not escaped, and a key with only one text column keeps GoldenGate's bytes.
        let last = columns.iter().rposition(may_hold_it).filter(|_| escapes && !table.key.is_empty());
        let is_escaped = |place: usize| last.is_some_and(|last| place < last) && may_hold_it(&columns[place]);
        let columns = (0..columns.len()).map(|place| (columns[place], is_escaped(place))).collect();
        Self { columns, separator: separator.to_owned(), is_real: !table.key.is_empty() }
    }

    pub fn write(&self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        if operation.row().is_none() {
            return Ok(());
        }
        for (place, (column, is_escaped)) in self.columns.iter().enumerate() {
            if place > 0 {
                out.extend_from_slice(self.separator.as_bytes());
            }
            let start = out.len();
            // The columns that only stand in for a key need not be logged.
            write_column(*column, self.is_real || self.columns.len() == 1, operation, out)?;
            if *is_escaped {
                escape(&self.separator, start, out);
            }
        }
        Ok(())
    }
}

/// Puts a backslash before each backslash, and before each character that could begin a separator.
pub(crate) fn escape(separator: &str, start: usize, out: &mut Vec<u8>) {
    let Some(first) = separator.bytes().next() else { return };
    let escape = if first == b'\\' { b'%' } else { b'\\' };
    if memchr::memchr2(first, escape, &out[start..]).is_some() {
        for byte in out.split_off(start) {
            out.extend([escape].into_iter().filter(|_| byte == first || byte == escape).chain([byte]));
        }
    }
}

/// Whether the text of a value of this type may hold the separator's first character.
pub(super) fn may_hold(data_type: &DataType, separator: &str) -> bool {
    let Some(first) = separator.chars().next() else { return false };
    match data_type {
        DataType::Number { .. } | DataType::Float { .. } => first.is_ascii_digit() || "-.".contains(first),
        DataType::Date | DataType::Timestamp { .. } => first.is_ascii_digit() || "-.: ".contains(first),
        DataType::Raw { .. } => first.is_ascii_alphanumeric() || "+/=".contains(first),
        _ => true,
    }
}

/// A guessed value would misplace a row, so one that `is_needed` must have been logged.
pub(super) fn write_column(
    column: usize,
    is_needed: bool,
    operation: &Operation,
    out: &mut Vec<u8>,
) -> Result<()> {
    let Some(value) = operation.row().map(|row| row.get(column)) else { return Ok(()) };
    if is_needed && matches!(value, Value::Absent | Value::Unavailable) {
        let error = Error::data("a template needs its value, and this change lacks it")
            .hint("Add supplemental logging for the column, or use another keyword, such as ${rowId}.");
        return Err(operation.in_column(column, error));
    }
    Spelling::BLANK.write(value, out);
    Ok(())
}

//! The type of each source column in Parquet and Iceberg. Whatever no type there holds exactly is text.

use params::{Scope, Selection};
use trail::model::{Column, DataType, TableName};
use trail::{Error, Result};

const AS_TEXT: &str = "columnsAsText";
const DECIMAL_DIGITS: i32 = 38;
const INT_DIGITS: i32 = 9;
/// Spark reads no file that has nanoseconds, and they end in the year 2262.
const FRACTION_DIGITS: u8 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Date,
    /// In microseconds, as is the next.
    Timestamp,
    TimestampTz,
    String,
    Binary,
}

impl ColumnType {
    fn of(column: &Column) -> Self {
        let built_in = column.native.as_ref().and_then(|native| native.base.built_in());
        match column.data_type {
            DataType::Number { .. } if built_in == Some("int4") => Self::Int,
            DataType::Number { precision: Some(digits), .. } if column.is_integer() => {
                if i32::from(digits) <= INT_DIGITS { Self::Int } else { Self::Long }
            }
            DataType::Number { precision: None, scale: None } => Self::String,
            DataType::Number { precision, scale } => {
                let (precision, scale) =
                    (precision.map_or(DECIMAL_DIGITS, i32::from), scale.map_or(0, i32::from));
                match (precision - scale.min(0)).max(scale) {
                    digits @ ..=DECIMAL_DIGITS => {
                        Self::Decimal { precision: digits as u8, scale: scale.max(0) as u8 }
                    }
                    _ => Self::String,
                }
            }
            DataType::BinaryFloat => Self::Float,
            DataType::BinaryDouble => Self::Double,
            DataType::Boolean => Self::Boolean,
            DataType::CalendarDate => Self::Date,
            DataType::Date | DataType::Timestamp { precision: ..=FRACTION_DIGITS } => Self::Timestamp,
            DataType::TimestampTz { precision: ..=FRACTION_DIGITS }
            | DataType::TimestampLocalTz { precision: ..=FRACTION_DIGITS } => Self::TimestampTz,
            ref kind if kind.is_binary() => Self::Binary,
            _ => Self::String,
        }
    }
}

/// The columns that the user wants as text, for values such as PostgreSQL's `infinity`.
#[derive(Clone)]
pub struct TypeRules {
    as_text: Vec<(Selection, String)>,
    key: String,
}

impl TypeRules {
    pub fn read(scope: &Scope) -> Self {
        let item = |text: &str| -> Result<_> {
            let (table, column) =
                text.rsplit_once('.').filter(|(table, _)| table.contains('.')).ok_or_else(|| {
                    Error::usage(format!("`{text}` is not OWNER.TABLE.COLUMN"))
                        .hint("`*` stands for any of the three.")
                })?;
            Ok((Selection::from_patterns(&[table])?, column.trim_matches('"').to_owned()))
        };
        let items = scope.list(AS_TEXT).unwrap_or_default().into_iter().map(item);
        Self {
            as_text: scope.parsed(AS_TEXT, |_| items.collect()).unwrap_or_default(),
            key: scope.full_key(AS_TEXT),
        }
    }

    pub fn asks_for_text(&self, table: &TableName, column: &Column) -> bool {
        let names_it = |name: &str| name == "*" || name.to_lowercase() == column.name.to_lowercase();
        self.as_text.iter().any(|(tables, name)| names_it(name) && tables.selects(table))
    }

    pub fn type_of(&self, table: &TableName, column: &Column) -> ColumnType {
        if self.asks_for_text(table, column) { ColumnType::String } else { ColumnType::of(column) }
    }

    /// For a value that does not fit its column's type.
    pub fn advice(&self, table: &TableName, column: &Column) -> String {
        format!(
            "To keep the column as text, add {}.{}.{} to {}.",
            table.owner, table.name, column.name, self.key
        )
    }
}

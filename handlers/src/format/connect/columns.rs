//! A table's columns as the fields of a Connect struct.

use std::cell::Cell;
use std::sync::Arc;

use trail::Result;
use trail::model::{Column, DataType, Row, TableDef, Value, Zone};

use super::model::{Field, Type};
use super::wire::{Converter, Datum, Writer};
use crate::format::convert::{self, TimeUnit, misfit};
use crate::format::options::{Options, READ_AS_NULL};
use crate::format::{Operation, Spelling, names};

/// What Debezium writes for a large value that the log does not give.
pub const PLACEHOLDER: &str = "__debezium_unavailable_value";

pub struct Columns {
    options: Arc<Options>,
    /// `None` for a column that the layout leaves out.
    fields: Vec<Option<Field>>,
    remedies: Vec<Option<&'static str>>,
    has_placeholders: bool,
    spelling: Spelling,
    key_advice: Option<String>,
    /// What to change when a value does not fit its type.
    advice: String,
    has_warned: Cell<bool>,
}

pub struct Layout<'a> {
    pub options: &'a Arc<Options>,
    pub converter: Converter,
    /// The names of the fields beside the columns.
    pub reserved: &'a [&'a str],
    /// What follows a column's name in that of a second field for it.
    pub companion: &'a str,
    pub has_placeholders: bool,
    /// Of the values in a string.
    pub spelling: Spelling,
    /// If set, a time in a key is never rounded, and this says how to keep it.
    pub key_advice: Option<String>,
    pub advice: String,
}

impl<'a> Layout<'a> {
    pub fn new(options: &'a Arc<Options>, converter: Converter, advice: String) -> Self {
        let mut spelling = Spelling::BLANK;
        spelling.pattern.clone_from(&options.spelling.pattern);
        Self {
            options,
            converter,
            reserved: &[],
            companion: "",
            has_placeholders: false,
            spelling,
            key_advice: None,
            advice,
        }
    }
}

/// A column's place in a layout.
pub struct Described {
    pub kind: Type,
    pub is_optional: bool,
    /// For a type that could round, unless the user has accepted that: the option that keeps the value exact.
    pub remedy: Option<&'static str>,
}

impl Columns {
    pub fn plan(
        table: &TableDef,
        layout: Layout,
        mut describe: impl FnMut(usize, &Column) -> Option<Described>,
    ) -> Self {
        let Layout {
            options,
            converter,
            reserved,
            companion,
            has_placeholders,
            spelling,
            key_advice,
            advice,
        } = layout;
        let spell = |name: &str| match converter {
            Converter::Avro => options.namer.avro(name),
            Converter::Json { .. } => options.namer.replaced(name),
        };
        let originals = table.columns.iter().map(|column| column.name.as_str());
        let names = names::distinct(originals, reserved.iter().copied(), companion, spell);
        let field = |(index, name): (usize, &String)| match describe(index, &table.columns[index]) {
            Some(Described { kind, is_optional, remedy }) => {
                (Some(Field::new(name, kind, is_optional)), remedy)
            }
            None => (None, None),
        };
        let (fields, remedies) = names.iter().enumerate().map(field).unzip();
        Self {
            options: options.clone(),
            fields,
            remedies,
            has_placeholders,
            spelling,
            key_advice,
            advice,
            has_warned: Cell::default(),
        }
    }

    pub fn holds(&self, column: usize) -> bool {
        self.fields[column].is_some()
    }

    pub fn fields(&self) -> Vec<Field> {
        self.fields.iter().flatten().cloned().collect()
    }

    /// The key's fields, in its order. A column that the layout leaves out is a string here.
    pub fn key_fields(&self, table: &TableDef) -> Vec<Field> {
        let field = |column: &usize| match &self.fields[*column] {
            Some(field) => Field { is_optional: false, ..field.clone() },
            None => Field::required(&self.options.namer.avro(&table.columns[*column].name), Type::String),
        };
        table.key.iter().map(field).collect()
    }

    pub fn write(&self, operation: &Operation, row: Row, writer: &mut Writer) -> Result<()> {
        for (column, (field, value)) in self.fields.iter().zip(row.values()).enumerate() {
            let Some(field) = field else { continue };
            let has_placeholder =
                || self.has_placeholders && !operation.table.columns[column].has_before_value();
            match value {
                Value::Unavailable => self.options.allow_unavailable(operation, column)?,
                Value::Absent if field.is_optional && !has_placeholder() => {
                    self.options.allow_partial_row(operation, column, READ_AS_NULL, &self.has_warned)?;
                }
                _ => {}
            }
            let is_missing = matches!(value, Value::Absent | Value::Unavailable);
            let value = if is_missing && has_placeholder() { Value::Text(PLACEHOLDER) } else { value };
            self.write_field(operation, column, field, value, writer)?;
        }
        Ok(())
    }

    /// `fill` writes what stands for an absent value, if the layout has something for that field.
    pub fn write_with_gaps(
        &self,
        operation: &Operation,
        row: Row,
        writer: &mut Writer,
        fill: impl Fn(&Field, &mut Writer) -> Option<Result<()>>,
    ) -> Result<()> {
        for (column, (field, value)) in self.fields.iter().zip(row.values()).enumerate() {
            let Some(field) = field else { continue };
            match value {
                Value::Unavailable => self.options.allow_unavailable(operation, column)?,
                Value::Absent if fill(field, writer).transpose()?.is_some() => continue,
                Value::Absent => {
                    self.options.allow_partial_row(operation, column, READ_AS_NULL, &self.has_warned)?
                }
                _ => {}
            }
            self.write_field(operation, column, field, value, writer)?;
        }
        Ok(())
    }

    /// Each column with a flag that says whether it is missing, so that none need be taken for NULL.
    pub fn write_with_flags(
        &self,
        operation: &Operation,
        row: Row,
        flags: &[Field],
        writer: &mut Writer,
    ) -> Result<()> {
        for (column, (field, value)) in self.fields.iter().flatten().zip(row.values()).enumerate() {
            if value == Value::Unavailable {
                self.options.allow_unavailable(operation, column)?;
            }
            let is_missing = matches!(value, Value::Absent | Value::Unavailable);
            self.write_field(operation, column, field, if is_missing { Value::Null } else { value }, writer)?;
            writer.fields(&flags[column..], [Datum::Boolean(is_missing)])?;
        }
        Ok(())
    }

    /// For a truncate, which has no row.
    pub fn write_blanks(&self, writer: &mut Writer) -> Result<()> {
        self.fields.iter().flatten().try_for_each(|field| writer.blank(field))
    }

    pub fn write_key(&self, operation: &Operation, fields: &[Field], writer: &mut Writer) -> Result<()> {
        let row = operation.row().unwrap_or_default();
        let mut pairs = operation.table.key.iter().zip(fields);
        pairs.try_for_each(|(column, field)| {
            match row.get(*column) {
                Value::Null => writer.null(field),
                // It would be taken for the key NULL.
                Value::Absent | Value::Unavailable => {
                    writer.missing(&Field { is_optional: false, ..field.clone() })
                }
                value => writer
                    .field(field, |writer| self.write_key_value(operation, *column, field, value, writer)),
            }
            .map_err(|error| operation.in_column(*column, error))
        })
    }

    /// The value of a key of one column, with no struct round it.
    pub fn write_bare_key(&self, operation: &Operation, field: &Field, writer: &mut Writer) -> Result<()> {
        let column = operation.table.key[0];
        let written = match operation.row().unwrap_or_default().get(column) {
            Value::Null | Value::Absent | Value::Unavailable => writer.missing(field),
            value => self.write_key_value(operation, column, field, value, writer),
        };
        written.map_err(|error| operation.in_column(column, error))
    }

    /// A pattern for times could spell two keys alike, so it does not apply.
    fn write_key_value(
        &self,
        operation: &Operation,
        column: usize,
        field: &Field,
        value: Value,
        writer: &mut Writer,
    ) -> Result<()> {
        match (&field.kind, &self.key_advice) {
            (Type::String, _) if !matches!(value, Value::Text(_)) => {
                return writer.spelt(|out| Spelling::BLANK.write(value, out));
            }
            (Type::Timestamp, Some(advice)) => {
                check_exact(&field.kind, value, &operation.table.columns[column].data_type)
                    .map_err(|error| error.hint(advice))?;
            }
            _ => {}
        }
        self.write_value(operation, column, field, value, writer)
    }

    fn write_field(
        &self,
        operation: &Operation,
        column: usize,
        field: &Field,
        value: Value,
        writer: &mut Writer,
    ) -> Result<()> {
        let written = match value {
            Value::Null => writer.null(field),
            Value::Absent | Value::Unavailable => writer.missing(field),
            _ => writer.field(field, |writer| self.write_value(operation, column, field, value, writer)),
        };
        written.map_err(|error| operation.in_column(column, error))
    }

    fn write_value(
        &self,
        operation: &Operation,
        column: usize,
        field: &Field,
        value: Value,
        writer: &mut Writer,
    ) -> Result<()> {
        if let Some(remedy) = self.remedies[column] {
            check_exact(&field.kind, value, &operation.table.columns[column].data_type)
                .map_err(|error| error.hint(self.options.rounding_advice(remedy)))?;
        }
        if matches!(field.kind, Type::String) && !matches!(value, Value::Text(_)) {
            return writer.spelt(|out| self.spelling.write(value, out));
        }
        writer.value(&field.kind, value).map_err(|error| error.hint(&self.advice))
    }
}

/// Fails if the writer would drop a part of the value. What it cannot write at all is left for it to refuse.
fn check_exact(kind: &Type, value: Value, data_type: &DataType) -> Result<()> {
    let is_finer_than =
        |nanos_each: i128| convert::epoch_nanos(value).is_some_and(|nanos| nanos % nanos_each != 0);
    match (kind, value) {
        (Type::Float64, _) => convert::check_double(value),
        (Type::Date, _) if is_finer_than(convert::DAY_NANOS) => Err(misfit(value, "a day with no time")),
        (Type::Timestamp, _) if is_finer_than(TimeUnit::Millis.nanos()) => Err(misfit(value, "milliseconds")),
        // A value WITH LOCAL TIME ZONE is a moment, and has no zone of its own to lose.
        (Type::Timestamp, Value::TimestampTz(_, zone))
            if !is_utc(zone) && !matches!(data_type, DataType::TimestampLocalTz { .. }) =>
        {
            Err(misfit(value, "a time with no zone"))
        }
        _ => Ok(()),
    }
}

/// Whether a reader who is given no zone, and takes UTC, has this one.
fn is_utc(zone: Zone<'_>) -> bool {
    match zone {
        Zone::Offset(minutes) => minutes == 0,
        Zone::Region(region) => {
            let name = region.split(' ').next().unwrap_or_default();
            ["UTC", "GMT", "Etc/UTC", "Etc/GMT"].iter().any(|known| known.eq_ignore_ascii_case(name))
        }
    }
}

//! Values of Connect's types, as Avro or as JSON.

use std::sync::Arc;

use foldhash::HashSet;
use pg::text::{Reader, Scratch};
use trail::model::{DateTime, Decimal, IntervalDs, NonFinite, TableName, Value, Zone};
use trail::{Error, Result};

use super::model::{Field, Type};
use super::postgres_values::{self, MONTH_MICROS};
use crate::format::avro::{binary, schema};
use crate::format::convert::{self, TimeUnit, misfit};
use crate::format::json_text::{self, close, quoted};
use crate::format::text::{write_base64, write_integer, write_shown};
use crate::format::{Schema, Spelling};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Converter {
    Avro,
    Json {
        /// Whether each message is `{"schema":...,"payload":...}`.
        has_schemas: bool,
        ends_line: bool,
    },
}

/// A field's value that is no column's.
#[derive(Clone, Copy)]
pub enum Datum<'a> {
    Null,
    Int(i64),
    /// An integer in a field of type string.
    Digits(i128),
    Text(&'a str),
    Bytes(&'a [u8]),
    Boolean(bool),
}

impl<'a> Datum<'a> {
    pub fn text_or_null(text: &'a str) -> Self {
        if text.is_empty() { Self::Null } else { Self::Text(text) }
    }
}

/// A whole key or value: its schema, and what goes round each one.
pub struct Document {
    converter: Converter,
    pub schema: Option<Arc<Schema>>,
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl Document {
    pub fn plan(converter: Converter, kind: &Type, table: &TableName) -> Result<Self> {
        let mut document = Self { converter, schema: None, head: Vec::new(), tail: Vec::new() };
        match converter {
            Converter::Avro => {
                let avro = kind.avro_schema(&mut HashSet::default());
                document.schema = Some(Arc::new(schema::finish(&avro, kind.avro_name(), table.to_string())?));
            }
            Converter::Json { has_schemas, ends_line } => {
                if has_schemas {
                    document.head =
                        format!("{{\"schema\":{},\"payload\":", kind.json_schema(false)).into_bytes();
                    document.tail.push(b'}');
                }
                document.tail.extend(ends_line.then_some(b'\n'));
            }
        }
        Ok(document)
    }

    pub fn write(&self, out: &mut Vec<u8>, write: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
        out.extend_from_slice(&self.head);
        write(&mut Writer { is_avro: self.converter == Converter::Avro, is_header: false, out })?;
        out.extend_from_slice(&self.tail);
        Ok(())
    }
}

pub struct Writer<'a> {
    is_avro: bool,
    is_header: bool,
    out: &'a mut Vec<u8>,
}

impl<'a> Writer<'a> {
    /// As Connect's `SimpleHeaderConverter` writes: JSON, but for Connect's own decimals and times.
    pub fn of_header(out: &'a mut Vec<u8>) -> Self {
        Self { is_avro: false, is_header: true, out }
    }

    /// `write` must give each of the struct's fields, in order.
    pub fn record(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.out.extend((!self.is_avro).then_some(b'{'));
        write(self)?;
        if !self.is_avro {
            close(b'}', self.out);
        }
        Ok(())
    }

    /// A field that has a value.
    pub fn field(&mut self, field: &Field, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.is_avro {
            let branch = if field.default.is_some() { binary::NULL } else { binary::PRESENT };
            self.out.extend(field.is_optional.then_some(branch));
            return write(self);
        }
        self.out.extend_from_slice(&field.label);
        write(self)?;
        self.out.push(b',');
        Ok(())
    }

    /// JSON leaves the member out, which keeps it apart from NULL; Avro can only say null.
    pub fn missing(&mut self, field: &Field) -> Result<()> {
        if !field.is_optional {
            return Err(Error::data("the layout requires it, and this change has no value for it")
                .hint(crate::partial_rows::WHOLE_ROWS));
        }
        self.out.extend(self.is_avro.then_some(binary::NULL));
        Ok(())
    }

    pub fn null(&mut self, field: &Field) -> Result<()> {
        if self.is_avro || !field.is_optional {
            return self.missing(field);
        }
        self.field(field, |writer| {
            writer.out.extend_from_slice(b"null");
            Ok(())
        })
    }

    /// Null, or zero where the schema allows no null.
    pub fn blank(&mut self, field: &Field) -> Result<()> {
        let zero = match field.kind {
            _ if field.is_optional => return self.null(field),
            Type::String | Type::Bytes | Type::Text { .. } => "",
            Type::Date | Type::Timestamp | Type::LocalTime(_) => "1970-01-01 00:00:00",
            Type::ZonedTime { .. } => {
                return self.fields(std::slice::from_ref(field), [Datum::Text("1970-01-01T00:00:00Z")]);
            }
            Type::Days => "1970-01-01",
            Type::Time | Type::Clock(_) => "00:00:00",
            Type::ZonedClock => "00:00:00+00",
            Type::MicroDuration | Type::Interval => "PT0S",
            Type::Point => "(0,0)",
            Type::Array { .. } => "[]",
            _ => "0",
        };
        self.field(field, |writer| writer.value(&field.kind, Value::Text(zero)))
    }

    pub fn fields<'d>(&mut self, fields: &[Field], data: impl IntoIterator<Item = Datum<'d>>) -> Result<()> {
        fields.iter().zip(data).try_for_each(|(field, datum)| match datum {
            Datum::Null => self.null(field),
            _ => self.field(field, |writer| {
                writer.datum(datum);
                Ok(())
            }),
        })
    }

    pub fn datum(&mut self, datum: Datum) {
        match (datum, self.is_avro) {
            (Datum::Null, _) => {}
            (Datum::Int(integer), true) => binary::long(integer, self.out),
            (Datum::Int(integer), false) => write_integer(integer, self.out),
            (Datum::Digits(integer), _) => self.string(|out| write_integer(integer, out)),
            (Datum::Text(text), true) => binary::bytes(text.as_bytes(), self.out),
            (Datum::Text(text), false) => json_text::string(text, self.out),
            (Datum::Bytes(bytes), true) => binary::bytes(bytes, self.out),
            (Datum::Bytes(bytes), false) => quoted(self.out, |out| write_base64(bytes, out)),
            (Datum::Boolean(boolean), true) => self.out.push(boolean.into()),
            (Datum::Boolean(boolean), false) => write_shown(boolean, self.out),
        }
    }

    fn string<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        if self.is_avro { binary::sized(self.out, write) } else { quoted(self.out, write) }
    }

    /// A value as text.
    pub fn spelt(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.string(write);
        Ok(())
    }

    /// `write` gives each element as a field that has no name.
    pub fn list<T>(
        &mut self,
        elements: impl ExactSizeIterator<Item = T>,
        write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.block(*b"[]", elements, write)
    }

    pub fn strings<'s>(&mut self, strings: impl ExactSizeIterator<Item = &'s str>) -> Result<()> {
        let item = [Field::item(Type::String, false)];
        self.list(strings, |writer, text| writer.fields(&item, [Datum::Text(text)]))
    }

    pub fn map(&mut self, pairs: &[(&str, &str)]) -> Result<()> {
        self.block(*b"{}", pairs.iter(), |writer, (name, value)| {
            for (text, then) in [(name, b':'), (value, b',')] {
                writer.datum(Datum::Text(text));
                writer.out.extend((!writer.is_avro).then_some(then));
            }
            Ok(())
        })
    }

    fn block<T>(
        &mut self,
        [open, end]: [u8; 2],
        mut elements: impl ExactSizeIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        match (self.is_avro, elements.len()) {
            (true, 0) => {}
            (true, count) => binary::long(count as i64, self.out),
            (false, _) => self.out.push(open),
        }
        elements.try_for_each(|element| write(self, element))?;
        if self.is_avro {
            self.out.push(0)
        } else {
            close(end, self.out)
        }
        Ok(())
    }

    /// A column's value, which is neither NULL nor missing.
    pub fn value(&mut self, kind: &Type, value: Value) -> Result<()> {
        let since_1970 = |nanos_each: i128| {
            let nanos = convert::epoch_nanos(value).ok_or_else(|| misfit(value, "a time since 1970"))?;
            Ok::<_, Error>(Datum::Int(nanos.div_euclid(nanos_each) as i64))
        };
        let datum = match (kind, value) {
            (Type::Int(bits), _) => {
                let integer = convert::integer(value)?;
                let fits = matches!(integer >> (bits - 1), 0 | -1);
                Datum::Int(fits.then_some(integer).ok_or_else(|| misfit(value, format_args!("int{bits}")))?)
            }
            (Type::Boolean, _) => Datum::Boolean(convert::boolean(value)?),
            (Type::String | Type::Text { .. }, Value::Text(text)) => Datum::Text(text),
            (Type::Bytes, _) => Datum::Bytes(convert::bytes(value)?),
            (Type::Date, Value::Text(text)) if let Some(days) = postgres_values::days(text) => {
                Datum::Int(days)
            }
            (Type::Date, _) => since_1970(convert::DAY_NANOS)?,
            (Type::Timestamp, _) => since_1970(1_000_000)?,
            (Type::Time, Value::Text(text)) if let Some(micros) = postgres_values::clock_micros(text) => {
                Datum::Int(micros / 1000)
            }
            (Type::LocalTime(unit), Value::NonFinite(end)) if end != NonFinite::NaN => {
                Datum::Int(postgres_values::infinite_time(*unit, end == NonFinite::Infinity))
            }
            (Type::ZonedTime { .. }, Value::NonFinite(NonFinite::Infinity)) => Datum::Text("infinity"),
            (Type::ZonedTime { .. }, Value::NonFinite(NonFinite::NegativeInfinity)) => {
                Datum::Text("-infinity")
            }
            (_, Value::Text(text)) if let Some(written) = self.postgres_text(kind, text) => return written,
            (Type::LocalTime(unit), _) => Datum::Int(convert::epoch(value, *unit)?),
            (Type::MicroDuration, _) => {
                Datum::Int(micros(value).ok_or_else(|| misfit(value, "microseconds"))?)
            }
            _ => return self.spelt_value(kind, value),
        };
        match (kind, datum) {
            (Type::Date | Type::Time | Type::Timestamp, Datum::Int(count)) if self.is_header => {
                write_in_header(kind, count, self.out).ok_or_else(|| misfit(value, "a header's time"))?;
            }
            _ => self.datum(datum),
        }
        Ok(())
    }

    /// `None` if the type is not one that PostgreSQL gives as text, or the text is not in its form.
    fn postgres_text(&mut self, kind: &Type, text: &str) -> Option<Result<()>> {
        let in_unit = |micros: i128, unit: &TimeUnit| {
            (micros * 1000 % unit.nanos() == 0).then(|| i64::try_from(micros * 1000 / unit.nanos()).ok())?
        };
        match kind {
            Type::Days => self.datum(Datum::Int(postgres_values::days(text)?)),
            Type::Clock(unit) => {
                self.datum(Datum::Int(in_unit(postgres_values::clock_micros(text)?.into(), unit)?))
            }
            Type::ZonedClock => self.datum(Datum::Text(&postgres_values::clock_in_utc(text)?)),
            Type::LocalTime(unit) => {
                self.datum(Datum::Int(in_unit(postgres_values::epoch_micros(text)?, unit)?))
            }
            Type::MicroDuration => self.datum(Datum::Int(postgres_values::interval_micros(text)?)),
            Type::Interval => {
                let [years, months, days, hours, minutes, seconds] = postgres_values::interval_fields(text)?;
                self.datum(Datum::Text(&format!("P{years}Y{months}M{days}DT{hours}H{minutes}M{seconds}S")));
            }
            Type::Bits { .. } => self.datum(Datum::Bytes(&postgres_values::bits(text)?)),
            Type::Point => {
                let (([x, y], binary), fields) = (postgres_values::point(text)?, kind.fields()?);
                return Some(self.record(|writer| {
                    for (field, coordinate) in fields.iter().zip([x, y]) {
                        writer.field(field, |writer| writer.value(&field.kind, Value::Double(coordinate)))?;
                    }
                    writer.fields(&fields[2..], [Datum::Bytes(&binary), Datum::Null])
                }));
            }
            // One of several dimensions, or that does not begin at 1, is no list of strings.
            Type::Array { items, reader } => {
                return Some(self.array(items, (*reader)?, &serde_json::from_str::<Vec<_>>(text).ok()?));
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    fn array(&mut self, items: &Field, reader: Reader, elements: &[Option<String>]) -> Result<()> {
        let scratch = &mut Scratch::default();
        self.list(elements.iter(), |writer, element| {
            match element.as_deref().map(|text| reader.read(text, scratch).unwrap_or(Value::Text(text))) {
                None => writer.null(items),
                Some(value) => writer.field(items, |writer| writer.value(&items.kind, value)),
            }
        })
    }

    fn spelt_value(&mut self, kind: &Type, value: Value) -> Result<()> {
        match kind {
            Type::Float32 if self.is_avro => self.out.extend(convert::float(value)?.to_le_bytes()),
            Type::Float32 => json_text::float(convert::float(value)?, self.out),
            Type::Float64 if self.is_avro => self.out.extend(convert::double(value)?.to_le_bytes()),
            Type::Float64 => json_text::float(convert::double(value)?, self.out),
            Type::Decimal { scale, .. } | Type::Money { scale } if self.is_header => {
                let digits = value.to_string();
                let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
                match usize::try_from(*scale).unwrap_or(0) {
                    0 => write_shown(whole, self.out),
                    scale => write_shown(format_args!("{whole}.{fraction:0<scale$}"), self.out),
                }
            }
            Type::Decimal { scale, .. } | Type::Money { scale } => self.unscaled(value, *scale)?,
            Type::VariableDecimal => {
                let digits = if let Value::Number(number) = value { Some(number) } else { None };
                let fraction = digits.map(Decimal::as_str).and_then(|digits| digits.split_once('.'));
                let scale = fraction.map_or(0, |(_, fraction)| fraction.len() as i32);
                let json = |text: &'static [u8]| if self.is_avro { &[] } else { text };
                let [start, middle, end] = [json(b"{\"scale\":"), json(b",\"value\":"), json(b"}")];
                self.out.extend_from_slice(start);
                self.datum(Datum::Int(scale.into()));
                self.out.extend_from_slice(middle);
                self.unscaled(value, scale)?;
                self.out.extend_from_slice(end);
            }
            Type::ZonedTime { digits } => {
                self.string(|out| write_zoned(value, *digits, out))
                    .ok_or_else(|| misfit(value, "a time with an offset"))?;
            }
            Type::Interval => {
                self.string(|out| write_period(value, out)).ok_or_else(|| misfit(value, "an interval"))?;
            }
            Type::String | Type::Text { .. } => self.string(|out| Spelling::BLANK.write(value, out)),
            _ => {
                return Err(misfit(
                    value,
                    kind.name().unwrap_or("an array of one dimension that begins at 1"),
                ));
            }
        }
        Ok(())
    }

    fn unscaled(&mut self, value: Value, scale: i32) -> Result<()> {
        if self.is_avro {
            return binary::sized(self.out, |out| convert::unscaled(value, scale, out));
        }
        // The bytes borrow the end of the output, and their Base64 then takes their place.
        let (start, mut bytes) = (self.out.len(), [0; 256]);
        convert::unscaled(value, scale, self.out)?;
        let Some(bytes) = bytes.get_mut(..self.out.len() - start) else {
            let long = self.out.split_off(start);
            self.datum(Datum::Bytes(&long));
            return Ok(());
        };
        bytes.copy_from_slice(&self.out[start..]);
        self.out.truncate(start);
        self.datum(Datum::Bytes(bytes));
        Ok(())
    }
}

fn micros(value: Value) -> Option<i64> {
    match value {
        Value::IntervalYm(interval) => interval.months.checked_mul(MONTH_MICROS),
        Value::IntervalDs(IntervalDs { seconds, nanos }) if nanos % 1000 == 0 => {
            seconds.checked_mul(1_000_000)?.checked_add(i64::from(nanos / 1000))
        }
        _ => None,
    }
}

fn write_in_header(kind: &Type, count: i64, out: &mut Vec<u8>) -> Option<()> {
    let (millis, pattern) = match kind {
        Type::Date => (count.checked_mul(86_400_000)?, "%F"),
        Type::Time => (count, "%T%.3fZ"),
        _ => (count, "%FT%T%.3fZ"),
    };
    write_shown(jiff::Timestamp::from_millisecond(millis).ok()?.strftime(pattern), out);
    Some(())
}

/// A TIMESTAMP WITH LOCAL TIME ZONE comes with no zone, and is in UTC.
fn write_zoned(value: Value, digits: u8, out: &mut Vec<u8>) -> Option<()> {
    let (time, offset) = match value {
        Value::TimestampTz(time, zone) => (time, zone.offset_at(time)?),
        Value::Timestamp(time) => (time, 0),
        _ => return None,
    };
    // ISO 8601 has a year 0.
    DateTime { year: time.year + i16::from(time.year < 0), ..time }.write_seconds(b'T', out);
    // A column map may give a value more digits than its column has.
    match (digits.min(9)..9).find(|digits| time.nanos % 10u32.pow(9 - u32::from(*digits)) == 0) {
        Some(0) => {}
        digits => time.write_fraction(digits.unwrap_or(9).into(), out),
    }
    match (offset, offset % 60) {
        (0, _) => out.push(b'Z'),
        (_, 0) => write_shown(Zone::Offset((offset / 60) as i16), out),
        (_, rest) => {
            write_shown(format_args!("{}:{:02}", Zone::Offset((offset / 60) as i16), rest.abs()), out)
        }
    }
    Some(())
}

fn write_period(value: Value, out: &mut Vec<u8>) -> Option<()> {
    match value {
        Value::IntervalYm(interval) => {
            write_shown(format_args!("P{}Y{}M0DT0H0M0S", interval.months / 12, interval.months % 12), out);
        }
        Value::IntervalDs(IntervalDs { seconds, nanos }) => {
            let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
            let sign = if seconds % 60 < 0 || nanos < 0 { "-" } else { "" };
            write_shown(format_args!("P0Y0M{days}DT{hours}H{minutes}M{sign}{}", (seconds % 60).abs()), out);
            if nanos != 0 {
                write_shown(format_args!(".{:09}", nanos.abs()), out);
                while out.pop_if(|digit| *digit == b'0').is_some() {}
            }
            out.push(b'S');
        }
        _ => return None,
    }
    Some(())
}

//! `@DATE`, and times as operands.

use std::cmp::Ordering;

use std::fmt::Write;

use jiff::civil;
use jiff::tz::TimeZone;
use params::expression::Expr;
use params::expression::date::{DAY_MICROS, Field, Format};
use trail::model::{DataType, DateTime, NonFinite, UtcTime, Value, Zone};

use super::{Context, NoValue, Outcome, number, text_value};

const MONTHS: [&str; 12] =
    ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
const MISFIT: NoValue = NoValue::Invalid("a value does not fit its format in @DATE");
const NOT_A_TIME: NoValue =
    NoValue::Invalid("a value that must be a time, such as 2024-05-01 10:00:00, is not one");

fn read<'a>(format: &Format, value: Value<'a>, parts: &mut Parts, context: &Context<'a>) -> Option<()> {
    let time = match (format, value) {
        (_, Value::Date(time) | Value::Timestamp(time) | Value::TimestampTz(time, _)) => time,
        (Format::Count { unit, epoch }, _) => {
            let count: i64 = context.text_of(value).trim().parse().ok()?;
            let moment = jiff::Timestamp::from_microsecond(count.checked_sub(*epoch)?.checked_mul(*unit)?);
            TimeZone::UTC.to_datetime(moment.ok()?).into()
        }
        (Format::Fields(fields), Value::Number(digits)) => {
            // A number has lost its leading zeros.
            let width = fields.iter().map(|field| field.width()).sum();
            return read_fields(fields, context.show(format_args!("{:0>width$}", digits.as_str())), parts);
        }
        (Format::Fields(fields), _) => return read_fields(fields, context.text_of(value).trim(), parts),
    };
    *parts = Parts { time, ..Parts::default() };
    Some(())
}

fn write<'a>(format: &Format, time: DateTime, context: &Context<'a>) -> Outcome<Value<'a>> {
    let fields = match format {
        Format::Count { unit, epoch } => {
            return number::from_display(micros(time)?.div_euclid(*unit) + epoch, context);
        }
        Format::Fields(fields) => fields,
    };
    let mut text = context.string();
    let civil = || time.to_civil().ok_or(NOT_A_TIME);
    let weekday = || civil().map(|time| time.weekday().to_sunday_zero_offset());
    for field in fields {
        let number: i64 = match *field {
            Field::Year => time.year.into(),
            Field::Century => (time.year / 100).into(),
            Field::ShortYear => (time.year % 100).into(),
            Field::Month => time.month.into(),
            Field::Day => time.day.into(),
            Field::DayOfYear => civil()?.day_of_year().into(),
            Field::Weekday(sunday) => (weekday()? + sunday).into(),
            Field::Hour => time.hour.into(),
            Field::Minute => time.minute.into(),
            Field::Second => time.second.into(),
            Field::Fraction(digits) => i64::from(time.nanos) / 10i64.pow(9 - digits as u32),
            Field::MonthName | Field::WeekdayName | Field::Literal(_) => {
                match *field {
                    Field::Literal(literal) => text.push(literal),
                    Field::MonthName => text.push_str(MONTHS[usize::from(time.month) - 1]),
                    _ => text.push_str(WEEKDAYS[weekday()? as usize]),
                }
                continue;
            }
        };
        write!(text, "{number:00$}", field.width()).expect("writing to memory");
    }
    Ok(text_value(text.into_bump_str()))
}

/// What the inputs of one `@DATE` have given so far.
struct Parts {
    time: DateTime,
    century: Option<i16>,
    short_year: Option<i16>,
    day_of_year: Option<i16>,
}

impl Default for Parts {
    fn default() -> Self {
        Self {
            time: civil::date(1970, 1, 1).at(0, 0, 0, 0).into(),
            century: None,
            short_year: None,
            day_of_year: None,
        }
    }
}

impl Parts {
    fn finish(self) -> Option<DateTime> {
        let mut time = self.time;
        if let Some(year) = self.short_year {
            time.year = self.century.unwrap_or(if year < 50 { 20 } else { 19 }) * 100 + year;
        }
        match self.day_of_year {
            Some(day) => time.to_civil()?.with().day_of_year(day).build().ok().map(Into::into),
            None => time.is_valid().then_some(time),
        }
    }
}

fn read_fields(fields: &[Field], mut text: &str, parts: &mut Parts) -> Option<()> {
    for field in fields {
        let (head, rest) = super::text::split(text, field.width());
        text = rest;
        let is_whole = head.len() == field.width() && head.bytes().all(|byte| byte.is_ascii_digit());
        let digits = || head.parse::<u32>().ok().filter(|_| is_whole);
        let time = &mut parts.time;
        match *field {
            Field::Year => time.year = digits()? as i16,
            Field::Century => parts.century = Some(digits()? as i16),
            Field::ShortYear => parts.short_year = Some(digits()? as i16),
            Field::Month => time.month = digits()? as u8,
            Field::MonthName => {
                time.month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(head))? as u8 + 1
            }
            Field::Day => time.day = digits()? as u8,
            Field::DayOfYear => parts.day_of_year = Some(digits()? as i16),
            Field::Hour => time.hour = digits()? as u8,
            Field::Minute => time.minute = digits()? as u8,
            Field::Second => time.second = digits()? as u8,
            Field::Fraction(_) if head.is_empty() => {}
            Field::Fraction(_) => time.nanos = head.parse::<u32>().ok()? * 10u32.pow(9 - head.len() as u32),
            // Any separator stands for another: GoldenGate puts a colon between the day and the hour.
            Field::Literal(_) if head.starts_with(|c: char| c.is_ascii_digit()) => return None,
            Field::Literal(_) | Field::Weekday(_) | Field::WeekdayName => {}
        }
    }
    // A format may leave out the end of a time, but not of a number.
    (!text.starts_with(|c: char| c.is_ascii_digit()) || matches!(fields.last(), Some(Field::Fraction(_))))
        .then_some(())
}

pub(super) fn convert<'a>(
    output: &Format,
    inputs: &[Format],
    args: &'a [Expr],
    context: &Context<'a>,
) -> Outcome<Value<'a>> {
    let mut parts = Parts::default();
    for (format, arg) in inputs.iter().zip(args) {
        match context.need(arg)? {
            Value::Null => return Ok(Value::Null),
            value => read(format, value, &mut parts, context).ok_or(MISFIT)?,
        }
    }
    write(output, parts.finish().ok_or(MISFIT)?, context)
}

/// A time's own fields, or those of text such as `2024-05-01` or `2024-05-01:10:00:00.5`.
pub(super) fn wall_clock(value: Value<'_>) -> Outcome<DateTime> {
    let parse = |text: &str| {
        let (day, rest) = text.trim().split_at_checked(10)?;
        let clock = if rest.is_empty() { civil::Time::midnight() } else { rest.get(1..)?.parse().ok()? };
        Some(day.parse::<civil::Date>().ok()?.to_datetime(clock).into())
    };
    match value {
        Value::Date(time) | Value::Timestamp(time) | Value::TimestampTz(time, _) => Ok(time),
        Value::Text(text) => parse(text).ok_or(NOT_A_TIME),
        _ => Err(NOT_A_TIME),
    }
}

pub(super) fn may_be_infinite(kind: &DataType) -> bool {
    matches!(kind, DataType::CalendarDate | DataType::Timestamp { .. } | DataType::TimestampTz { .. })
}

/// `Less` for `-infinity`, `Greater` for `infinity`, and else `Equal`.
pub(super) fn end_of_time(value: Value<'_>) -> Ordering {
    match value {
        Value::NonFinite(NonFinite::Infinity) => Ordering::Greater,
        Value::NonFinite(NonFinite::NegativeInfinity) => Ordering::Less,
        Value::Text(text) if text.eq_ignore_ascii_case("infinity") => Ordering::Greater,
        Value::Text(text) if text.eq_ignore_ascii_case("-infinity") => Ordering::Less,
        _ => Ordering::Equal,
    }
}

/// From text such as `10:00` or `24:00:00`, with no zone.
pub(super) fn time_of_day(text: &str) -> Outcome<(bool, civil::Time)> {
    let text = text.trim();
    let (is_next_day, time) = match text.strip_prefix("24:") {
        Some(rest) => (true, format!("00:{rest}").parse()),
        None => (false, text.parse()),
    };
    time.ok().filter(|_| !text.contains(['+', '-'])).map(|time| (is_next_day, time)).ok_or(NOT_A_TIME)
}

/// The moment that a time with a zone stands for, in nanoseconds since 1970.
pub(super) fn instant(value: Value<'_>) -> Outcome<i128> {
    let Value::TimestampTz(time, zone) = value else { return Err(NOT_A_TIME) };
    let offset = zone.offset_at(time).ok_or(NoValue::Invalid(
        "the region of a time is not known on this host, or its clocks showed that time twice",
    ))?;
    Ok(time.epoch_nanos().ok_or(NOT_A_TIME)? - i128::from(offset) * 1_000_000_000)
}

fn micros(time: DateTime) -> Outcome<i64> {
    Ok(time.epoch_nanos().ok_or(NOT_A_TIME)?.div_euclid(1000) as i64)
}

pub(super) fn now<'a>(context: &Context<'a>) -> Outcome<Value<'a>> {
    Ok(Value::Date(DateTime { nanos: 0, ..context.now().in_zone(&TimeZone::system()) }))
}

/// The arguments are `DD` or `SS` as text, and two times.
pub(super) fn difference<'a>(args: &'a [Expr], context: &Context<'a>) -> Outcome<Value<'a>> {
    let unit = if context.text(&args[0])? == "DD" { DAY_MICROS } else { 1_000_000 };
    match (context.need(&args[1])?, context.need(&args[2])?) {
        (Value::Null, _) | (_, Value::Null) => Ok(Value::Null),
        (from, to) => {
            let units = |value| Ok(micros(wall_clock(value)?)?.div_euclid(unit));
            number::from_display(units(to)? - units(from)?, context)
        }
    }
}

/// `2019-02-21 00:27:52.980714`, by the clock of the zone with this name. UTC if the name is empty.
pub(super) fn timestamp_text<'a>(time: UtcTime, zone: &str, context: &Context<'a>) -> &'a str {
    let zone = Zone::parse(zone).and_then(Zone::rules).unwrap_or(TimeZone::UTC);
    context.show(zone.to_datetime(time.to_timestamp()).strftime("%Y-%m-%d %H:%M:%S%.6f"))
}

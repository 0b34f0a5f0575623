//! The values that a PostgreSQL source gives as text, as the numbers and bytes that Debezium makes of them.

use crate::format::convert::TimeUnit;

pub const DAY_MICROS: i128 = 86_400_000_000;
/// Debezium's month: a twelfth of 365.25 days.
pub const MONTH_MICROS: i64 = 2_629_800_000_000;

/// Since 1970, of `2024-02-29` or `0044-03-15 BC`. The years reach further than `jiff`'s.
pub fn days(text: &str) -> Option<i64> {
    match text {
        // What Debezium writes for them. No date has these numbers.
        "infinity" => return Some(2_146_033_979),
        "-infinity" => return Some(-2_147_472_691),
        _ => {}
    }
    let (text, is_bc) = text.strip_suffix(" BC").map_or((text, false), |text| (text, true));
    let mut parts = text.splitn(3, '-').map(|part| part.parse::<i32>().ok());
    let (year, month, day) = (parts.next()??, parts.next()??, parts.next()??);
    // The calendar repeats after 400 years.
    let year = if is_bc { 1 - year } else { year };
    let date =
        jiff::civil::Date::new(year.rem_euclid(400) as i16, month.try_into().ok()?, day.try_into().ok()?)
            .ok()?;
    let days = date.duration_since(jiff::civil::date(1970, 1, 1)).as_hours() / 24;
    Some(days + i64::from(year.div_euclid(400)) * 146_097)
}

/// What Debezium writes for `infinity` and `-infinity`. No timestamp has these numbers.
pub fn infinite_time(unit: TimeUnit, is_future: bool) -> i64 {
    match (unit, is_future) {
        (TimeUnit::Millis, true) => 9_223_372_036_825_200_000,
        (TimeUnit::Millis, false) => -9_223_372_036_832_400_000,
        (_, true) => i64::MAX,
        (_, false) => i64::MIN,
    }
}

/// Of `6` or `-6.789`.
fn seconds_in_micros(text: &str) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    (fraction.len() <= 6).then(|| format!("{whole}{fraction:0<6}").parse().ok())?
}

/// Since midnight, of `23:59:58.5`. Also of an offset, whose minutes and seconds may be missing.
pub fn clock_micros(text: &str) -> Option<i64> {
    let parts = text.splitn(3, ':').zip([3600, 60, 1]);
    parts
        .map(|(part, seconds)| seconds_in_micros(part)?.checked_mul(seconds))
        .try_fold(0i64, |sum, part| sum.checked_add(part?))
}

/// Since 1970, of a timestamp with no zone.
pub fn epoch_micros(text: &str) -> Option<i128> {
    let (date, rest) = text.split_once(' ')?;
    let (clock, era) = rest.split_at(rest.find(' ').unwrap_or(rest.len()));
    Some(i128::from(days(&format!("{date}{era}"))?) * DAY_MICROS + i128::from(clock_micros(clock)?))
}

/// `01:30:00.5+05:30` as `20:00:00.5Z`.
pub fn clock_in_utc(text: &str) -> Option<String> {
    let (clock, offset) = text.split_at(text.find(['+', '-'])?);
    let east = clock_micros(&offset[1..])? * if offset.starts_with('-') { -1 } else { 1 };
    let micros = clock_micros(clock)?.checked_sub(east)?.rem_euclid(DAY_MICROS as i64);
    let (seconds, fraction) = (micros / 1_000_000, format!(".{:06}", micros % 1_000_000));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    Some(format!("{:02}:{:02}:{:02}{fraction}Z", seconds / 3600, seconds / 60 % 60, seconds % 60))
}

/// The years, months, days, hours, minutes and seconds of `P1Y-2DT3.5S`, each as it is written.
pub fn interval_fields(text: &str) -> Option<[&str; 6]> {
    let (date, clock) = text.strip_prefix('P').map(|rest| rest.split_once('T').unwrap_or((rest, "")))?;
    let mut fields = ["0"; 6];
    for ((mut rest, units), fields) in [(date, "YMD"), (clock, "HMS")].into_iter().zip(fields.chunks_mut(3)) {
        for (unit, field) in units.chars().zip(fields) {
            (*field, rest) = rest.split_once(unit).unwrap_or(("0", rest));
        }
        rest.is_empty().then_some(())?;
    }
    Some(fields)
}

pub fn interval_micros(text: &str) -> Option<i64> {
    let [whole @ .., seconds] = interval_fields(text)?;
    let units = [12 * MONTH_MICROS, MONTH_MICROS, DAY_MICROS as i64, 3_600_000_000, 60_000_000];
    let parts =
        whole.into_iter().zip(units).map(|(count, unit)| count.parse::<i64>().ok()?.checked_mul(unit));
    parts.chain([seconds_in_micros(seconds)]).try_fold(0i64, |sum, part| sum.checked_add(part?))
}

/// As Java's `BitSet` gives them: the last bit is the lowest of the first byte, and no byte of zeros ends them.
pub fn bits(text: &str) -> Option<Vec<u8>> {
    let significant = text.trim_start_matches('0').as_bytes();
    significant.rchunks(8).map(|byte| u8::from_str_radix(str::from_utf8(byte).ok()?, 2).ok()).collect()
}

/// The coordinates of `(1.5,-2)`, and the point as well-known binary.
pub fn point(text: &str) -> Option<([f64; 2], Vec<u8>)> {
    let (x, y) = text.strip_prefix('(')?.strip_suffix(')')?.split_once(',')?;
    let (x, y) = (x.parse::<f64>().ok()?, y.parse::<f64>().ok()?);
    Some(([x, y], [&[1, 1, 0, 0, 0][..], &x.to_le_bytes(), &y.to_le_bytes()].concat()))
}

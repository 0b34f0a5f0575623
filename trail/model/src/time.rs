//! Oracle's dates, zones and intervals, which never pass through the host's zone, and moments in UTC.

use std::fmt::{self, Display};

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::{Error, Result};

/// A wall-clock time with no zone. Its fields are Oracle's own, so the Julian 29 February 1500 exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DateTime {
    pub year: i16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub nanos: u32,
}

impl DateTime {
    #[inline]
    pub fn is_valid(&self) -> bool {
        // Oracle counts by the Julian calendar until 1582, and has no year 0.
        let year = if self.year < 0 { self.year + 1 } else { self.year };
        let leap = year % 4 == 0 && (year < 1583 || year % 100 != 0 || year % 400 == 0);
        let days = match self.month {
            1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
            4 | 6 | 9 | 11 => 30,
            2 => 28 + u8::from(leap),
            _ => 0,
        };
        matches!(self.year, -4712..=-1 | 1..=9999)
            && (1..=days).contains(&self.day)
            && self.hour < 24
            && self.minute < 60
            && self.second < 60
            && self.nanos < 1_000_000_000
    }

    /// Reads `YYYY-MM-DD HH24:MI:SS[.FF]` from the front of `text`, and returns the rest too.
    /// A `T` may stand for the blank, and a `-` before the year means BC.
    #[inline(always)]
    pub fn parse_prefix(text: &str) -> Option<(Self, &str)> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (head, rest) = unsigned.split_at_checked(19)?;
        let head = head.as_bytes();
        if !matches!([head[4], head[7], head[10], head[13], head[16]], [b'-', b'-', b' ' | b'T', b':', b':'])
        {
            return None;
        }
        let pair = |at: usize| {
            let (tens, units) = (head[at].wrapping_sub(b'0'), head[at + 1].wrapping_sub(b'0'));
            (tens < 10 && units < 10).then(|| tens * 10 + units)
        };
        let year = i16::from(pair(0)?) * 100 + i16::from(pair(2)?);
        let (nanos, rest) = parse_fraction(rest)?;
        let time = Self {
            year: if unsigned.len() < text.len() { -year } else { year },
            month: pair(5)?,
            day: pair(8)?,
            hour: pair(11)?,
            minute: pair(14)?,
            second: pair(17)?,
            nanos,
        };
        time.is_valid().then_some((time, rest))
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::parse_prefix(text).and_then(|(time, rest)| rest.is_empty().then_some(time))
    }

    /// Appends `YYYY-MM-DD`, `separator` and `HH:MM:SS`.
    #[inline]
    pub fn write_seconds(&self, separator: u8, out: &mut Vec<u8>) {
        if self.year < 0 {
            out.push(b'-');
        }
        let (year, Self { month, day, hour, minute, second, .. }) = (self.year.unsigned_abs(), *self);
        let fields = [(year / 100) as u8, (year % 100) as u8, month, day, hour, minute, second];
        // Filled in place: a copy of bytes that were only just written one by one stalls the processor.
        let text = append(out, b"0000-00-00 00:00:00");
        text[10] = separator;
        for (at, field) in [0, 2, 5, 8, 11, 14, 17].into_iter().zip(fields) {
            text[at..at + 2].copy_from_slice(&DIGIT_PAIRS[usize::from(field)]);
        }
    }

    /// Appends a point and the first `digits` (at most nine) of the fraction.
    #[inline]
    pub fn write_fraction(&self, digits: usize, out: &mut Vec<u8>) {
        let (text, nanos) = (append(out, b".000000000"), self.nanos);
        text[1] += (nanos / 100_000_000) as u8;
        for (at, unit) in [(2, 1_000_000), (4, 10_000), (6, 100), (8, 1)] {
            text[at..at + 2].copy_from_slice(&DIGIT_PAIRS[(nanos / unit % 100) as usize]);
        }
        out.truncate(out.len() - 9usize.saturating_sub(digits));
    }

    /// Appends the time with only as many fraction digits as it needs.
    #[inline]
    pub fn write_shortest(&self, separator: u8, out: &mut Vec<u8>) {
        self.write_seconds(separator, out);
        if self.nanos != 0 {
            self.write_fraction(9, out);
            while out.pop_if(|digit| *digit == b'0').is_some() {}
        }
    }

    /// The same fields in the proleptic Gregorian calendar, if it has that day.
    pub fn to_civil(self) -> Option<jiff::civil::DateTime> {
        let year = if self.year < 0 { self.year + 1 } else { self.year };
        let [month, day, hour, minute, second] =
            [self.month, self.day, self.hour, self.minute, self.second].map(u8::cast_signed);
        jiff::civil::DateTime::new(year, month, day, hour, minute, second, self.nanos.cast_signed()).ok()
    }

    /// Nanoseconds since 1970 began on the same clock, in the proleptic Gregorian calendar.
    pub fn epoch_nanos(self) -> Option<i128> {
        Some(self.to_civil()?.duration_since(jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0)).as_nanos())
    }

    /// Adds less than a day, in Oracle's calendar, which is the Julian one until October 1582.
    pub fn shifted(self, seconds: i32) -> Option<Self> {
        const DAY: i32 = 86_400;
        let Self { year, month, day, hour, minute, second, nanos } = self;
        let total = (i32::from(hour) * 60 + i32::from(minute)) * 60 + i32::from(second) + seconds;
        let clock = total.rem_euclid(DAY);
        let [hour, minute, second] = [clock / 3600, clock / 60 % 60, clock % 60].map(|part| part as u8);
        let on = |year, month, day| Self { year, month, day, hour, minute, second, nanos };
        let found = match (total.div_euclid(DAY), year, month, day) {
            (0, ..) => Some(on(year, month, day)),
            (1, 1582, 10, 4) => Some(on(1582, 10, 15)),
            (-1, 1582, 10, 15) => Some(on(1582, 10, 4)),
            (1, ..) => [
                on(year, month, day + 1),
                on(year, month + 1, 1),
                on(if year == -1 { 1 } else { year + 1 }, 1, 1),
            ]
            .into_iter()
            .find(Self::is_valid),
            (_, _, 1, 1) => Some(on(if year == 1 { -1 } else { year - 1 }, 12, 31)),
            (.., 1) => (28..=31).rev().map(|last| on(year, month - 1, last)).find(Self::is_valid),
            _ => Some(on(year, month, day - 1)),
        };
        found.filter(Self::is_valid)
    }

    /// The offset at which clocks in `zone` showed it, and the second offset if they did so twice.
    pub fn offsets_in(self, zone: &TimeZone) -> Option<(Offset, Option<Offset>)> {
        // No zone changed its offset on a leap day that only the Julian calendar has.
        let civil = self.to_civil().or_else(|| Self { day: 28, ..self }.to_civil())?;
        Some(match zone.to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => {
                (offset, None)
            }
            AmbiguousOffset::Fold { before, after } => (before, Some(after)),
        })
    }

    /// The same moment in UTC, and whether clocks in `zone` showed the time twice. It is then the earlier one.
    pub fn to_utc(self, zone: &TimeZone) -> Option<(Self, bool)> {
        let (offset, second) = self.offsets_in(zone)?;
        Some((self.shifted(-offset.seconds())?, second.is_some()))
    }
}

impl From<jiff::civil::DateTime> for DateTime {
    fn from(time: jiff::civil::DateTime) -> Self {
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(i8::cast_unsigned);
        let year = if time.year() <= 0 { time.year() - 1 } else { time.year() };
        Self { year, month, day, hour, minute, second, nanos: time.subsec_nanosecond().cast_unsigned() }
    }
}

/// The last two decimal digits of each byte.
const DIGIT_PAIRS: [[u8; 2]; 256] = {
    let (mut pairs, mut value) = ([[0; 2]; 256], 0);
    while value < pairs.len() {
        pairs[value] = [b'0' + (value / 10 % 10) as u8, b'0' + (value % 10) as u8];
        value += 1;
    }
    pairs
};

/// Appends `template`, and returns its copy.
#[inline]
fn append<'a, const N: usize>(out: &'a mut Vec<u8>, template: &[u8; N]) -> &'a mut [u8; N] {
    out.extend_from_slice(template);
    out.last_chunk_mut().expect("it was just appended")
}

/// Reads an optional point with up to nine digits, as nanoseconds.
#[inline]
fn parse_fraction(text: &str) -> Option<(u32, &str)> {
    let Some(fraction) = text.strip_prefix('.') else { return Some((0, text)) };
    const SCALES: [u64; 10] =
        [1_000_000_000, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    let digits = fraction.bytes().take(SCALES.len()).take_while(u8::is_ascii_digit);
    let (sum, len) = digits.fold((0, 0), |(sum, len), digit| (sum * 10 + u64::from(digit - b'0'), len + 1));
    Some(((sum * SCALES.get(len)?) as u32, &fraction[len..]))
}

fn parse_digits(text: &str, below: u32) -> Option<u32> {
    text.parse().ok().filter(|value| *value < below && !text.starts_with('+'))
}

fn split_sign(text: &str) -> (i64, &str) {
    (if text.starts_with('-') { -1 } else { 1 }, text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn sign(negative: bool) -> char {
    if negative { '-' } else { '+' }
}

/// The zone of a TIMESTAMP WITH TIME ZONE, as the source gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Zone<'a> {
    /// Minutes east of UTC.
    Offset(i16),
    /// Such as `Europe/Berlin`, perhaps followed by a blank and the daylight-saving abbreviation.
    Region(&'a str),
}

impl<'a> Zone<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        if text.starts_with(['+', '-']) {
            let (sign, unsigned) = split_sign(text);
            let (hours, minutes) = unsigned.split_once(':')?;
            let minutes = parse_digits(hours, 16)? * 60 + parse_digits(minutes, 60)?;
            return Some(Self::Offset(sign as i16 * minutes as i16));
        }
        // These words would be the rest of a 12-hour clock or the era, not a zone.
        let is_no_zone =
            |word: &str| ["AM", "PM", "BC", "AD"].iter().any(|other| other.eq_ignore_ascii_case(word));
        let is_region = text.starts_with(|c: char| c.is_ascii_alphabetic())
            && !text.split(' ').any(is_no_zone)
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/_+- ".contains(&byte));
        is_region.then_some(Self::Region(text))
    }

    /// Seconds east of UTC at that wall-clock time. `None` for a region that this host has no rules for, and in
    /// the hour that clocks repeat unless the abbreviation tells which of the two is meant.
    pub fn offset_at(self, time: DateTime) -> Option<i32> {
        let text = match self {
            Self::Offset(minutes) => return Some(i32::from(minutes) * 60),
            Self::Region(text) => text,
        };
        let (region, abbreviation) = text.split_once(' ').unwrap_or((text, ""));
        let zone = TimeZone::get(region).ok()?;
        let (first, second) = time.offsets_in(&zone)?;
        let Some(second) = second else { return Some(first.seconds()) };
        let is_named = |offset: Offset| {
            let moment = time.to_civil().and_then(|civil| offset.to_timestamp(civil).ok());
            moment.is_some_and(|moment| {
                zone.to_offset_info(moment).abbreviation().eq_ignore_ascii_case(abbreviation.trim())
            })
        };
        match (is_named(first), is_named(second)) {
            (true, false) => Some(first.seconds()),
            (false, true) => Some(second.seconds()),
            _ => None,
        }
    }

    /// Whether it is a known region whose clocks showed that time twice, and nothing tells which is meant.
    pub fn is_ambiguous_at(self, time: DateTime) -> bool {
        let Self::Region(text) = self else { return false };
        self.offset_at(time).is_none() && TimeZone::get(text.split(' ').next().unwrap_or(text)).is_ok()
    }
}

/// `+05:30`, or a blank and the region: what follows the time of day.
impl Display for Zone<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Offset(offset) => {
                let minutes = offset.unsigned_abs();
                write!(f, "{}{:02}:{:02}", sign(offset < 0), minutes / 60, minutes % 60)
            }
            Self::Region(region) => write!(f, " {region}"),
        }
    }
}

const MAX_LEADING_FIELD: u32 = 1_000_000_000;

/// INTERVAL YEAR TO MONTH.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntervalYm {
    pub months: i64,
}

impl IntervalYm {
    /// Reads `+0012-03`.
    pub fn parse(text: &str) -> Option<Self> {
        let (sign, unsigned) = split_sign(text);
        let (years, months) = unsigned.split_once('-')?;
        let (years, months) = (parse_digits(years, MAX_LEADING_FIELD)?, parse_digits(months, 12)?);
        Some(Self { months: sign * (i64::from(years) * 12 + i64::from(months)) })
    }
}

impl Display for IntervalYm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let months = self.months.unsigned_abs();
        write!(f, "{}{}-{:02}", sign(self.months < 0), months / 12, months % 12)
    }
}

/// INTERVAL DAY TO SECOND. Both fields carry the sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntervalDs {
    pub seconds: i64,
    pub nanos: i32,
}

impl IntervalDs {
    /// Reads `+00005 04:03:02.123456`.
    pub fn parse(text: &str) -> Option<Self> {
        let (sign, unsigned) = split_sign(text);
        let (days, clock) = unsigned.split_once(' ')?;
        let (hours, rest) = clock.split_once(':')?;
        let (minutes, rest) = rest.split_once(':')?;
        let (seconds, fraction) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
        let (nanos, "") = parse_fraction(fraction)? else { return None };
        let clock =
            parse_digits(hours, 24)? * 3600 + parse_digits(minutes, 60)? * 60 + parse_digits(seconds, 60)?;
        let seconds = i64::from(parse_digits(days, MAX_LEADING_FIELD)?) * 86_400 + i64::from(clock);
        Some(Self { seconds: sign * seconds, nanos: sign as i32 * nanos.cast_signed() })
    }
}

impl Display for IntervalDs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, total) = (sign(self.seconds < 0 || self.nanos < 0), self.seconds.unsigned_abs());
        let (days, hours, minutes, seconds) =
            (total / 86_400, total / 3600 % 24, total / 60 % 60, total % 60);
        write!(f, "{sign}{days} {hours:02}:{minutes:02}:{seconds:02}.{:09}", self.nanos.unsigned_abs())
    }
}

/// A moment, in microseconds since 1970 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UtcTime(pub i64);

impl UtcTime {
    pub fn now() -> Self {
        jiff::Timestamp::now().into()
    }

    /// The moment at which clocks in `zone` showed `time`; the earlier one if they did so twice.
    pub fn from_local(time: DateTime, zone: &TimeZone) -> Option<Self> {
        zone.to_timestamp(time.to_civil()?).ok().map(Self::from)
    }

    /// Reads a time as a user types it. Without an offset or `Z` it is a time in `zone`.
    pub fn parse(text: &str, zone: &TimeZone) -> Result<Self> {
        text.parse::<jiff::Timestamp>()
            .or_else(|_| zone.to_timestamp(text.parse::<jiff::civil::DateTime>()?))
            .map(Self::from)
            .map_err(|_| {
                Error::usage(format!("`{text}` is not a time"))
                    .hint("Write it as 2024-05-01 10:00:00, with Z or an offset if it is not local time.")
            })
    }

    pub fn in_zone(self, zone: &TimeZone) -> DateTime {
        zone.to_datetime(self.to_timestamp()).into()
    }

    pub fn to_timestamp(self) -> jiff::Timestamp {
        let nearest = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        jiff::Timestamp::from_microsecond(self.0).unwrap_or(nearest)
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> std::time::Duration {
        std::time::Duration::from_micros(self.0.saturating_sub(earlier.0).max(0).cast_unsigned())
    }
}

impl From<jiff::Timestamp> for UtcTime {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_microsecond())
    }
}

/// RFC 3339, in UTC.
impl Display for UtcTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_timestamp().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_follow_oracles_calendar() {
        for text in
            ["1500-02-29 00:00:00", "2000-02-29 23:59:59", "-4712-01-01 00:00:00", "0001-01-01 00:00:00"]
        {
            let mut written = Vec::new();
            DateTime::parse(text).unwrap().write_seconds(b' ', &mut written);
            assert_eq!(written, text.as_bytes());
        }
        for text in [
            "1900-02-29 00:00:00",
            "0000-01-01 00:00:00",
            "2024-01-01 24:00:00",
            "2024-01-01 00:00:00.1234567890",
            "2024-01-01 00:00:0é",
        ] {
            assert_eq!(DateTime::parse(text), None, "{text}");
        }
    }

    #[test]
    fn the_sign_of_an_interval_or_offset_covers_all_its_fields() {
        assert_eq!(IntervalYm::parse("-00-11").unwrap().to_string(), "-0-11");
        assert_eq!(IntervalDs::parse("-00 00:00:00.5").unwrap().to_string(), "-0 00:00:00.500000000");
        assert_eq!(Zone::parse("-00:30"), Some(Zone::Offset(-30)));
        assert_eq!(Zone::parse("PM +01:00"), None);
    }

    #[test]
    fn in_the_repeated_hour_only_the_abbreviation_gives_a_regions_offset() {
        let (repeated, later) = ("2024-10-27 02:30:00", "2024-10-27 03:30:00");
        for (time, region, hours) in [
            (repeated, "EUROPE/BERLIN CEST", Some(2)),
            (repeated, "Europe/Berlin CET", Some(1)),
            (repeated, "Europe/Berlin", None),
            (later, "Europe/Berlin", Some(1)),
            ("2014-10-26 01:30:00", "Europe/Moscow MSK", None),
        ] {
            let (time, zone) = (DateTime::parse(time).unwrap(), Zone::Region(region));
            assert_eq!(zone.offset_at(time), hours.map(|hours| hours * 3600), "{region}");
            assert_eq!(zone.is_ambiguous_at(time), hours.is_none(), "{region}");
        }
    }
}

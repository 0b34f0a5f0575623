//! Dates, timestamps and intervals.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use trail::model::{DateTime, IntervalDs, IntervalYm, Value, Zone};
use trail::{Error, Result};

use super::BadValue;

/// Oracle numbers the regions itself, and does not publish the list.
const KNOWN_REGIONS: [(u16, &str); 9] = [
    (1, "Etc/GMT"),
    (28, "Etc/UTC"),
    (100, "America/New_York"),
    (103, "America/Los_Angeles"),
    (250, "Asia/Shanghai"),
    (267, "Asia/Tokyo"),
    (369, "Europe/London"),
    (513, "GMT"),
    (5121, "UTC"),
];

/// The time zone regions whose numbers are known.
#[derive(Clone, Debug)]
pub struct Regions(BTreeMap<u16, (String, TimeZone)>);

impl Regions {
    /// The built-in regions that this host has rules for, and `more`.
    pub fn with(more: &BTreeMap<u16, String>) -> Result<Self> {
        let found = |(id, name): (u16, &str)| Some((id, (name.to_owned(), TimeZone::get(name).ok()?)));
        let mut regions: BTreeMap<_, _> = KNOWN_REGIONS.into_iter().filter_map(found).collect();
        for (id, name) in more {
            regions.extend([found((*id, name)).ok_or_else(|| {
                Error::usage(format!("this host has no rules for time zone region `{name}`"))
                    .hint("Check its spelling, or install the tzdata package.")
            })?]);
        }
        Ok(Self(regions))
    }
}

/// Seven bytes, and four more if there is a fraction.
#[inline]
pub fn timestamp(bytes: &[u8]) -> Result<DateTime, BadValue> {
    let Some((&[century, year, month, day, hour, minute, second], fraction)) = bytes.split_first_chunk()
    else {
        return Err(BadValue::NotOfType);
    };
    let time = DateTime {
        year: (i16::from(century) - 100) * 100 + i16::from(year) - 100,
        month,
        day,
        hour: hour.wrapping_sub(1),
        minute: minute.wrapping_sub(1),
        second: second.wrapping_sub(1),
        nanos: if fraction.is_empty() { 0 } else { u32::from_be_bytes(super::exactly(fraction)?) },
    };
    if time.is_valid() { Ok(time) } else { Err(BadValue::NotOfType) }
}

/// The instant is stored in UTC. The value is the wall clock in its zone.
pub fn zoned<'a>(
    [instant @ .., high, low]: [u8; 13],
    regions: &Regions,
    scratch: &'a mut String,
) -> Result<Value<'a>, BadValue> {
    let utc = timestamp(&instant)?;
    if high & 0x80 == 0 {
        let (hours @ -15..=15, minutes @ -59..=59) = (i16::from(high) - 20, i16::from(low) - 60) else {
            return Err(BadValue::NotOfType);
        };
        let offset = hours * 60 + minutes;
        return Ok(Value::TimestampTz(shifted(utc, i32::from(offset) * 60)?, Zone::Offset(offset)));
    }
    let id = u16::from(high & 0x7F) * 64 + u16::from(low / 4);
    let (name, zone) = regions.0.get(&id).ok_or(BadValue::UnknownRegion(id))?;
    let instant = utc.to_civil().and_then(|civil| TimeZone::UTC.to_timestamp(civil).ok());
    let instant = instant.ok_or(BadValue::NotOfType)?;
    let rule = zone.to_offset_info(instant);
    name.clone_into(scratch);
    // In the hour that clocks repeat, only the abbreviation tells which instant is meant.
    let (time, offset) = (shifted(utc, rule.offset().seconds())?, rule.offset().seconds());
    if matches!(time.offsets_in(zone), Some((_, Some(_)))) {
        scratch.extend([" ", rule.abbreviation()]);
        // A zone that moves for good may keep its abbreviation.
        if Zone::Region(scratch).is_ambiguous_at(time) {
            let minutes = (offset / 60) as i16;
            return Ok(Value::TimestampTz(shifted(utc, i32::from(minutes) * 60)?, Zone::Offset(minutes)));
        }
    }
    Ok(Value::TimestampTz(time, Zone::Region(scratch)))
}

fn shifted(time: DateTime, seconds: i32) -> Result<DateTime, BadValue> {
    time.shifted(seconds).ok_or(BadValue::NotOfType)
}

fn wide(bytes: [u8; 4]) -> i64 {
    i64::from(u32::from_be_bytes(bytes)) - (1 << 31)
}

fn narrow(byte: u8, limit: i64) -> Result<i64, BadValue> {
    Some(i64::from(byte) - 60).filter(|part| part.abs() < limit).ok_or(BadValue::NotOfType)
}

pub fn interval_ym([years @ .., months]: [u8; 5]) -> Result<IntervalYm, BadValue> {
    Ok(IntervalYm { months: wide(years) * 12 + narrow(months, 12)? })
}

pub fn interval_ds(
    [d0, d1, d2, d3, hours, minutes, seconds, nanos @ ..]: [u8; 11],
) -> Result<IntervalDs, BadValue> {
    let hours = wide([d0, d1, d2, d3]) * 24 + narrow(hours, 24)?;
    let (seconds, nanos) = ((hours * 60 + narrow(minutes, 60)?) * 60 + narrow(seconds, 60)?, wide(nanos));
    if nanos.abs() >= 1_000_000_000 || seconds.signum() * nanos.signum() < 0 {
        return Err(BadValue::NotOfType);
    }
    Ok(IntervalDs { seconds, nanos: nanos as i32 })
}

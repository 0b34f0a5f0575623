//! Reads the TIMESTAMP column, which is the source's wall clock, also where an exporter wrote it as
//! milliseconds since 1970.

use jiff::tz::TimeZone;
use params::Spelling;
use trail::Result;
use trail::model::{DateTime, UtcTime};

use super::Raw;
use crate::dates::{self, Spelled};

/// Smaller numbers are no milliseconds of a year in which Oracle ran, and larger ones are `YYYYMMDDHH24MISS`.
const MILLISECONDS: std::ops::Range<u64> = 100_000_000_000..10_000_000_000_000;

#[derive(Clone, Copy, Default)]
pub(super) enum RowTime {
    #[default]
    Missing,
    Local(DateTime),
    /// Zeros stand for its time of day or its seconds.
    Short(DateTime),
    /// It was written with its offset.
    Instant(UtcTime),
}

#[derive(Clone, Default)]
pub(super) struct TimeReader {
    pub spelling: Spelling,
    /// All rows of one second have the same text.
    last: (String, RowTime),
}

impl TimeReader {
    pub fn read(&mut self, raw: Raw<&str>) -> Result<RowTime> {
        match raw {
            Raw::Missing | Raw::Null | Raw::Text("") => Ok(RowTime::Missing),
            Raw::Number(number) => self.read(Raw::Text(&number.to_string())),
            Raw::Text(text) if text == self.last.0 => Ok(self.last.1),
            Raw::Text(text) => {
                self.last.1 = self.read_text(text).map_err(|error| {
                    let shown = groups::text::printable(&text.chars().take(40).collect::<String>());
                    error.at_row(shown, |shown| format!("TIMESTAMP is `{shown}`"))
                })?;
                text.clone_into(&mut self.last.0);
                Ok(self.last.1)
            }
        }
    }

    fn read_text(&self, text: &str) -> Result<RowTime> {
        let millis = || text.parse().ok().filter(|number| MILLISECONDS.contains(number));
        let of_millis = |millis: u64| UtcTime(millis.cast_signed() * 1000).in_zone(&TimeZone::UTC);
        if let Some(time) = DateTime::parse(text).or_else(|| millis().map(of_millis)) {
            return Ok(RowTime::Local(time));
        }
        if let Ok(with_offset) = text.replace(" +", "+").replace(" -", "-").parse::<jiff::Timestamp>() {
            return Ok(RowTime::Instant(with_offset.into()));
        }
        match dates::read(text, None, &Spelling { short_dates: true, ..self.spelling })? {
            Spelled { time, is_short: true, rest: "" } if !self.spelling.short_dates => {
                Ok(RowTime::Short(time))
            }
            Spelled { time, rest: "", .. } => Ok(RowTime::Local(time)),
            _ => Err(dates::unreadable()),
        }
    }
}

//! Sizes and lengths of time, as parameters, properties and command lines spell them.

use std::time::Duration;

use jiff::SpanRelativeTo;
use jiff::fmt::friendly::SpanParser;
use trail::{Error, Result};

/// Reads `512`, `64KiB`, `500Kb`, `1.5 MB` or `1g` as bytes. Every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64> {
    // The parser can overflow on more than twenty digits.
    let number = Some(text.trim()).filter(|number| number.len() <= 20);
    number.and_then(|number| parse_size::Config::new().with_binary().parse_size(number).ok()).ok_or_else(
        || Error::usage(format!("`{text}` is not a size")).hint("Write it as 4096, 64KiB, 500MB or 1g."),
    )
}

/// Reads `250ms`, `10s`, `30sec`, `5 minutes`, `1H` or `2d`. Only 0 needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let read = |text: &str| {
        let span = SpanParser::new().parse_span(if text == "0" { "0s" } else { text })?;
        Duration::try_from(span.to_duration(SpanRelativeTo::days_are_24_hours())?)
    };
    // The parser would take the comma of `1,500ms` for a decimal point.
    read(&text.trim().to_ascii_lowercase()).ok().filter(|_| !text.contains(',')).ok_or_else(|| {
        Error::usage(format!("`{text}` is not a length of time"))
            .hint("Write it as 250ms, 10s, 5m, 1h or 2d.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_read_in_every_usual_spelling() {
        for (text, bytes) in
            [("512", 512), ("64KiB", 65_536), ("500Kb", 512_000), ("1.5 m", 3 << 19), ("1g", 1 << 30)]
        {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for (text, millis) in [
            ("0", 0),
            ("250ms", 250),
            ("0.5s", 500),
            ("30sec", 30_000),
            ("5M", 300_000),
            ("5 minutes", 300_000),
            ("1H", 3_600_000),
            ("2d", 172_800_000),
        ] {
            assert_eq!(parse_duration(text).unwrap().as_millis(), millis, "{text}");
        }
        for bad in ["", "k", "-1", "1..2", "1x", "99999999999g", "184467440737095516159", "١"] {
            assert!(parse_size(bad).is_err() && parse_duration(bad).is_err(), "{bad}");
        }
        for bad in ["10", "-1s", "1s ago", "1,500ms", "1 month", "99999999999d"] {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }
}

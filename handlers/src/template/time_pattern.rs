//! Java's date patterns, such as `yyyy-MM-dd_HH`.

use std::io::Write;

use jiff::tz::TimeZone;
use trail::model::UtcTime;
use trail::{Error, Result};

/// The same pattern in `strftime`'s notation.
#[derive(Clone, Debug)]
pub(crate) struct TimePattern {
    directives: String,
    pub shows_seconds: bool,
    pub shows_zone: bool,
}

impl TimePattern {
    pub fn parse(pattern: &str) -> Result<Self> {
        let (mut converted, mut is_quoted, mut shows_seconds) = (String::new(), false, false);
        let mut shows_zone = false;
        let mut chars = pattern.chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '\'' if chars.next_if_eq(&'\'').is_some() => converted.push(c),
                '\'' => is_quoted = !is_quoted,
                '%' => converted.push_str("%%"),
                _ if is_quoted || !c.is_ascii_alphabetic() => converted.push(c),
                _ => {
                    shows_seconds |= matches!(c, 's' | 'S');
                    shows_zone |= matches!(c, 'Z' | 'X');
                    let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                    converted.push_str(&directive(c, count).ok_or_else(|| {
                        Error::usage(format!(
                            "`{}` has no meaning in a time pattern",
                            c.to_string().repeat(count)
                        ))
                        .hint("Use yyyy, MM, dd, HH, mm, ss and SSS, and put other letters in single quotes.")
                    })?);
                }
            }
        }
        if is_quoted {
            return Err(Error::usage(format!("a quote in `{pattern}` is not closed")));
        }
        Ok(Self { directives: converted, shows_seconds, shows_zone })
    }

    pub fn write(&self, time: UtcTime, zone: &TimeZone, out: &mut Vec<u8>) {
        let zoned = time.to_timestamp().to_zoned_datetime(zone.clone());
        write!(out, "{}", zoned.strftime(&self.directives)).expect("only known directives are used");
    }

    /// For a pattern that shows no zone.
    pub fn write_civil(&self, time: jiff::civil::DateTime, out: &mut Vec<u8>) {
        write!(out, "{}", time.strftime(&self.directives)).expect("only known directives are used");
    }
}

fn directive(letter: char, count: usize) -> Option<String> {
    let padded = |directive: char| format!("%{}{directive}", if count == 1 { "-" } else { "" });
    Some(match (letter, count) {
        ('y' | 'u', 2) => "%y".into(),
        ('y' | 'u', _) => "%Y".into(),
        ('Y', 4) => "%G".into(),
        ('M', 1 | 2) => padded('m'),
        ('M', 3) => "%b".into(),
        ('M', 4) => "%B".into(),
        ('w', 1 | 2) => padded('V'),
        ('D', 1 | 3) => padded('j'),
        ('d', 1 | 2) => padded('d'),
        ('E', 1..=3) => "%a".into(),
        ('E', 4) => "%A".into(),
        ('a', 1) => "%p".into(),
        ('H', 1 | 2) => padded('H'),
        ('h', 1 | 2) => padded('I'),
        ('m', 1 | 2) => padded('M'),
        ('s', 1 | 2) => padded('S'),
        ('S', 1..=9) => format!("%{count}f"),
        ('Z', _) => "%z".into(),
        ('X', 3) => "%:z".into(),
        _ => return None,
    })
}

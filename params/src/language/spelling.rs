//! How to read an export's dates and numbers where they are ambiguous.

use std::str::FromStr;

use trail::Error;

use super::{EXTRACT, Parameter, honoured};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spelling {
    pub date_order: Option<DateOrder>,
    pub first_year: Option<FirstYear>,
    /// Zeros stand for the time of day, or the seconds, that a value's format drops.
    pub short_dates: bool,
    pub decimal_comma: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayMonthYear,
    MonthDayYear,
    YearMonthDay,
}

impl FromStr for DateOrder {
    type Err = Error;

    fn from_str(text: &str) -> trail::Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayMonthYear),
            "mdy" => Ok(Self::MonthDayYear),
            "ymd" => Ok(Self::YearMonthDay),
            _ => Err(Error::usage(format!("`{text}` is not dmy, mdy or ymd"))),
        }
    }
}

/// The first of the hundred years that two digits stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FirstYear(i16);

impl FirstYear {
    pub fn year_ending_in(self, two_digits: i16) -> i16 {
        self.0 + (two_digits - self.0).rem_euclid(100)
    }
}

impl FromStr for FirstYear {
    type Err = Error;

    fn from_str(text: &str) -> trail::Result<Self> {
        let year = text.parse().ok().filter(|year| (1000..=9900).contains(year));
        year.map(Self).ok_or_else(|| Error::usage(format!("`{text}` is not a year such as 1950")))
    }
}

pub(super) const PARAMETERS: &[Parameter] = &[
    honoured(
        "DATEORDER DMY|MDY|YMD",
        EXTRACT,
        "the order of an export's dates, where they do not show it, as in `01/05/2024`",
        |args, params| {
            params.extract.spelling.date_order = Some(args.parsed("DMY, MDY or YMD", str::parse)?);
            Ok(())
        },
    ),
    honoured(
        "FIRSTYEAR year",
        EXTRACT,
        "the first of the hundred years that an export's two-digit years stand for",
        |args, params| {
            params.extract.spelling.first_year = Some(args.parsed("a year", str::parse)?);
            Ok(())
        },
    ),
    honoured(
        "SHORTDATES",
        EXTRACT,
        "takes exported values whose format drops the time of day or the seconds, with zeros in their place",
        |_, params| {
            params.extract.spelling.short_dates = true;
            Ok(())
        },
    ),
    honoured("DECIMALCOMMA", EXTRACT, "an export's numbers have a decimal comma", |_, params| {
        params.extract.spelling.decimal_comma = true;
        Ok(())
    }),
];

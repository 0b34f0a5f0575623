//! The formats of `@DATE`.

/// 1970-01-01 as a Julian day, and its midnight as a Julian timestamp, which counts from noon.
const EPOCH_DAY: i64 = 2_440_588;
pub const EPOCH_MICROS: i64 = EPOCH_DAY * DAY_MICROS - DAY_MICROS / 2;
pub const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Year,
    Century,
    ShortYear,
    Month,
    MonthName,
    Day,
    DayOfYear,
    /// With the number of Sunday.
    Weekday(i8),
    WeekdayName,
    Hour,
    Minute,
    Second,
    Fraction(usize),
    Literal(char),
}

/// Longer descriptors come before those that they begin with.
const DESCRIPTORS: [(&str, Field); 13] = [
    ("YYYY", Field::Year),
    ("YY", Field::ShortYear),
    ("CC", Field::Century),
    ("MMM", Field::MonthName),
    ("MM", Field::Month),
    ("DD", Field::Day),
    ("DOY", Field::DayOfYear),
    ("DOW0", Field::Weekday(0)),
    ("DOW1", Field::Weekday(1)),
    ("DOWA", Field::WeekdayName),
    ("HH", Field::Hour),
    ("MI", Field::Minute),
    ("SS", Field::Second),
];

#[derive(Clone, Debug)]
pub enum Format {
    Fields(Vec<Field>),
    /// A count of units of so many microseconds, which stood at `epoch` when 1970 began.
    Count {
        unit: i64,
        epoch: i64,
    },
}

impl Format {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_uppercase();
        let count = |unit, epoch| Ok(Self::Count { unit, epoch });
        match &*text {
            "JTS" | "JTSGMT" => return count(1, EPOCH_MICROS),
            "JUL" => return count(DAY_MICROS, EPOCH_DAY),
            "C" => return count(1_000_000, 0),
            _ => {}
        }
        let (mut fields, mut rest) = (Vec::new(), &*text);
        while let Some(first) = rest.chars().next() {
            let fraction = rest.bytes().take_while(|byte| *byte == b'F').count();
            let (length, field) = match DESCRIPTORS.iter().find(|(name, _)| rest.starts_with(name)) {
                Some((name, field)) => (name.len(), *field),
                None if (1..=9).contains(&fraction) => (fraction, Field::Fraction(fraction)),
                None if !first.is_ascii_alphanumeric()
                    || first == 'T' && !rest.starts_with("TT")
                    || first == 'Z' =>
                {
                    (first.len_utf8(), Field::Literal(first))
                }
                None => {
                    let known = DESCRIPTORS.map(|(name, _)| name).join(" ");
                    return Err(format!(
                        "`{rest}` begins with none of {known} FFFFFF; JTS, JUL and C stand alone"
                    ));
                }
            };
            fields.push(field);
            rest = &rest[length..];
        }
        Ok(Self::Fields(fields))
    }
}

impl Field {
    pub fn width(self) -> usize {
        match self {
            Self::Year => 4,
            Self::MonthName | Self::DayOfYear | Self::WeekdayName => 3,
            Self::Weekday(_) | Self::Literal(_) => 1,
            Self::Fraction(digits) => digits,
            _ => 2,
        }
    }
}

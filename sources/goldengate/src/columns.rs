//! Columns' types, and their values in a record's data.

use std::borrow::Cow;

use encoding_rs as sets;
use trail::model::{DataType, DateTime, Decimal, SparseRow, Value};
use trail::{Error, Result};

use crate::definitions::Table;
use crate::token::Bytes;
use crate::unknown;

/// GoldenGate's own number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Charset(pub u32);

impl Charset {
    pub const AS_DATABASE: Self = Self(u32::MAX);

    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>> {
        let set = match self.0 {
            0 => sets::UTF_8,
            1001 => sets::WINDOWS_1250,
            1002 => sets::WINDOWS_1251,
            1003 => sets::WINDOWS_1252,
            1004 => sets::WINDOWS_1253,
            1005 => sets::WINDOWS_1254,
            1006 => sets::WINDOWS_1255,
            1007 => sets::WINDOWS_1256,
            1008 => sets::WINDOWS_1257,
            1009 => sets::WINDOWS_1258,
            // 1 to 3 are UTF-16. In any other set of a database, ASCII means itself.
            4.. if bytes.is_ascii() => sets::UTF_8,
            number => return Err(unknown(format_args!("text in GoldenGate's character set {number}"))),
        };
        let text = set.decode_without_bom_handling_and_without_replacement(bytes);
        text.ok_or_else(|| unknown(format_args!("text that is not {}", set.name())))
    }
}

/// What a definition says of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Attributes {
    pub gg_type: u16,
    pub sub_type: u16,
    /// Oracle's number for the type.
    pub native_type: u16,
    /// The external length.
    pub length: u32,
    pub scale: u16,
    pub charset: Charset,
    pub is_key: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// A length, and text.
    Varchar(u32, Charset),
    Char(u32, Charset),
    /// A length, and decimal text.
    NumberText,
    /// The number times ten to its scale. It is big-endian in every trail.
    Scaled {
        precision: u8,
        scale: u8,
    },
    Date,
    Timestamp,
    Unknown {
        gg_type: u16,
        sub_type: u16,
        native_type: u16,
    },
}

impl Attributes {
    pub fn encoding(&self) -> Encoding {
        let Self { gg_type, sub_type, native_type, length, scale, charset, .. } = *self;
        match (gg_type, sub_type, native_type, length, scale) {
            (64, 0, 1, 1..=4000, 0) => Encoding::Varchar(length, charset),
            (0, 0, 96, 1..=8000, 0) => Encoding::Char(length, charset),
            (64, 2, 2, ..) => Encoding::NumberText,
            // The length counts a sign and a point.
            (134, 3, 2, 3..=21, 0..=19) => {
                Encoding::Scaled { precision: length as u8 - 2, scale: scale as u8 }
            }
            (192, 0, 12, 19, _) => Encoding::Date,
            (192, 0, 187, 29, _) => Encoding::Timestamp,
            _ => Encoding::Unknown { gg_type, sub_type, native_type },
        }
    }
}

impl Encoding {
    pub fn is_known(self) -> bool {
        !matches!(self, Self::Unknown { .. })
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Varchar(length, _) => DataType::Varchar { length, national: false },
            Self::Char(length, _) => DataType::Char { length, national: false },
            Self::NumberText => DataType::Number { precision: None, scale: None },
            Self::Scaled { precision, scale } => {
                DataType::Number { precision: Some(precision), scale: Some(scale.cast_signed()) }
            }
            Self::Date => DataType::Date,
            // The definition does not give the digits that were declared.
            Self::Timestamp => DataType::Timestamp { precision: 9 },
            Self::Unknown { gg_type, sub_type, native_type } => DataType::Unsupported(format!(
                "GoldenGate type {gg_type} (sub type {sub_type}, native type {native_type})"
            )),
        }
    }

    fn decode(self, mut bytes: Bytes<'_>, database: Charset, mut set: impl FnMut(Value<'_>)) -> Result<()> {
        let misfit = || unknown(format_args!("a value that is not written as a {}", self.data_type()));
        if matches!(self, Self::Varchar(..) | Self::NumberText) {
            bytes = bytes.counted().filter(|_| bytes.rest.is_empty()).ok_or_else(misfit)?;
        }
        let (bytes, mut scratch) = (bytes.rest, String::new());
        match self {
            Self::Varchar(_, own) | Self::Char(_, own) => {
                set(Value::Text(&if own == Charset::AS_DATABASE { database } else { own }.decode(bytes)?));
            }
            Self::NumberText => {
                let number = str::from_utf8(bytes).ok().and_then(|text| Decimal::parse(text, &mut scratch));
                set(Value::Number(number.ok_or_else(misfit)?));
            }
            Self::Scaled { precision, scale } => {
                let digits = bytes.try_into().map(i64::from_be_bytes).ok();
                let digits = digits.filter(|digits| digits.unsigned_abs() < 10_u64.pow(precision.into()));
                let text = format!("{}e-{scale}", digits.ok_or_else(misfit)?);
                set(Value::Number(Decimal::parse(&text, &mut scratch).ok_or_else(misfit)?));
            }
            Self::Date => set(Value::Date(date_time::<19>(bytes).ok_or_else(misfit)?)),
            Self::Timestamp => set(Value::Timestamp(date_time::<29>(bytes).ok_or_else(misfit)?)),
            Self::Unknown { .. } => {
                return Err(unknown(format_args!("a value of {}", self.data_type())).hint(
                    "Its layout is not known. Leave the table out with TABLEEXCLUDE, or have GoldenGate write a \
                     trail without the column.",
                ));
            }
        }
        Ok(())
    }
}

/// `1994-09-30:15:33:00`, perhaps with a fraction.
fn date_time<const LENGTH: usize>(bytes: &[u8]) -> Option<DateTime> {
    let mut text: [u8; LENGTH] = bytes.try_into().ok()?;
    (std::mem::replace(&mut text[10], b' ') == b':').then_some(())?;
    DateTime::parse(str::from_utf8(&text).ok()?)
}

/// Each column's index and bytes. An item is `None` where they do not add up.
fn cells(mut image: Bytes<'_>, columns: usize) -> impl Iterator<Item = Option<(usize, Bytes<'_>)>> {
    std::iter::from_fn(move || {
        let is_left = !image.rest.is_empty();
        is_left.then(|| image.u16().map(usize::from).filter(|index| *index < columns).zip(image.counted()))
    })
}

impl Table {
    /// Whether columns of this table fill it exactly.
    pub fn fills(&self, image: Bytes<'_>) -> bool {
        cells(image, self.encodings.len()).all(|cell| cell.is_some())
    }

    /// `image` is one that it [fills](Self::fills).
    pub fn decode(&self, image: Bytes<'_>, database: Charset, row: &mut SparseRow) -> Result<()> {
        row.clear();
        for (index, mut bytes) in cells(image, self.encodings.len()).map_while(|cell| cell) {
            let in_column =
                |error: Error| error.at(format_args!("column {}", self.definition.columns[index].name));
            match bytes.u16() {
                _ if !row.cell(index).is_absent() => Err(unknown("a second value in one image")),
                Some(0) => self.encodings[index].decode(bytes, database, |value| row.set(index, value)),
                // What follows the indicator is filler.
                Some(0xFFFF) => {
                    row.set(index, Value::Null);
                    Ok(())
                }
                Some(other) => Err(unknown(format_args!("the null indicator {other:#06x}"))),
                None => Err(unknown("a value with no null indicator")),
            }
            .map_err(in_column)?;
        }
        Ok(())
    }
}

//! A column of the dictionary, in the terms of `COL$`.

use serde::{Deserialize, Serialize};
use trail::model::{self, DataType};

use super::is_false;
use crate::layout::StoredColumn;
use crate::value::Charset;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    pub name: String,
    /// Its place as users see the table. An invisible column has none, and comes last.
    #[serde(default)]
    pub col: Option<u16>,
    /// Its place in a stored row, from 1. A virtual column has none.
    #[serde(deserialize_with = "Option::deserialize")]
    pub segcol: Option<u16>,
    #[serde(rename = "type")]
    pub type_name: String,
    /// `COL$.TYPE#`, which decides how values are read.
    pub type_code: u16,
    #[serde(default)]
    pub length: Option<u32>,
    #[serde(default)]
    pub precision: Option<u8>,
    #[serde(default)]
    pub scale: Option<i8>,
    pub nullable: bool,
    #[serde(default)]
    pub charset_id: Option<u16>,
    #[serde(default)]
    pub key: bool,
    /// Unused, or one of Oracle's own. It keeps its place in a stored row and is not delivered.
    #[serde(default, skip_serializing_if = "is_false")]
    pub hidden: bool,
    #[serde(default, skip_serializing_if = "is_false")]
    pub encrypted: bool,
    /// The stored form of a default that was added without rewriting the rows (`ECOL$`).
    /// Empty if there may be one, and it is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_hex: Option<String>,
}

impl Column {
    /// XMLTYPE and object columns have no place of their own either, but they are not virtual.
    pub(super) fn is_shown(&self) -> bool {
        !self.hidden
            && (self.segcol.is_some_and(|number| number > 0) || matches!(self.type_code, 58 | 121..=123))
    }

    pub fn data_type(&self) -> DataType {
        let name = self.type_name.to_ascii_uppercase();
        let national = name.starts_with('N') || self.charset_id == Some(Charset::AL16UTF16.id);
        let length = self.length.unwrap_or(0);
        let precision = self.scale.and_then(|scale| u8::try_from(scale).ok()).unwrap_or(6);
        match self.type_code {
            1 => DataType::Varchar { length, national },
            2 if name == "FLOAT" => DataType::Float { bits: self.precision.unwrap_or(126) },
            2 => DataType::Number { precision: self.precision, scale: self.scale },
            8 => DataType::Long,
            12 => DataType::Date,
            23 => DataType::Raw { length },
            24 => DataType::LongRaw,
            58 if name.ends_with("XMLTYPE") => DataType::Xml,
            69 => DataType::RowId,
            96 => DataType::Char { length, national },
            100 => DataType::BinaryFloat,
            101 => DataType::BinaryDouble,
            112 => DataType::Clob { national },
            113 if name == "BLOB" => DataType::Blob,
            180 => DataType::Timestamp { precision },
            181 => DataType::TimestampTz { precision },
            182 => DataType::IntervalYm,
            183 => DataType::IntervalDs,
            231 => DataType::TimestampLocalTz { precision },
            252 => DataType::Boolean,
            _ => DataType::Unsupported(name),
        }
    }

    /// `COL$.TYPE#` of a type. 0 for one that has no decoder.
    pub fn type_code_of(data_type: &DataType) -> u16 {
        match data_type {
            DataType::Varchar { .. } => 1,
            DataType::Number { .. } | DataType::Float { .. } => 2,
            DataType::Long => 8,
            DataType::Date => 12,
            DataType::Raw { .. } => 23,
            DataType::LongRaw => 24,
            DataType::Xml => 58,
            DataType::RowId => 69,
            DataType::Char { .. } => 96,
            DataType::BinaryFloat => 100,
            DataType::BinaryDouble => 101,
            DataType::Clob { .. } => 112,
            DataType::Blob => 113,
            DataType::Timestamp { .. } => 180,
            DataType::TimestampTz { .. } => 181,
            DataType::IntervalYm => 182,
            DataType::IntervalDs => 183,
            DataType::TimestampLocalTz { .. } => 231,
            DataType::Boolean => 252,
            _ => 0,
        }
    }

    pub(super) fn definition(&self) -> model::Column {
        model::Column { nullable: self.nullable, ..model::Column::new(&self.name, self.data_type()) }
    }

    pub(super) fn stored(&self) -> StoredColumn {
        StoredColumn {
            name: Some(self.name.clone()),
            is_encrypted: self.encrypted,
            added_default: self.default_hex.as_ref().and_then(|digits| hex::decode(digits).ok()),
        }
    }
}

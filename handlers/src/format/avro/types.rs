//! The Avro type of each Oracle type in GoldenGate's layouts.

use serde_json::{Value as Json, json};
use trail::Result;
use trail::model::{Column, DataType, TableDef, Value};

use super::binary;
use crate::format::convert::{self, TimeUnit, WHOLE_DIGITS, fits_double};
use crate::format::options::{Options, Release};
use crate::format::{Setup, Spelling};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AvroType {
    String,
    Bytes,
    Int,
    Long,
    Float,
    Double {
        may_round: bool,
    },
    Boolean,
    Decimal {
        precision: i32,
        scale: i32,
    },
    Date,
    Timestamp(TimeUnit),
    /// In microseconds, with no zone.
    LocalTimestamp,
}

impl AvroType {
    pub fn schema(self) -> Json {
        match self {
            Self::String => json!("string"),
            Self::Bytes => json!("bytes"),
            Self::Int => json!("int"),
            Self::Long => json!("long"),
            Self::Date => json!({"type": "int", "logicalType": "date"}),
            Self::LocalTimestamp => json!({"type": "long", "logicalType": "local-timestamp-micros"}),
            Self::Float => json!("float"),
            Self::Double { .. } => json!("double"),
            Self::Boolean => json!("boolean"),
            Self::Decimal { precision, scale } => {
                json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            Self::Timestamp(TimeUnit::Millis) => json!({"type": "long", "logicalType": "timestamp-millis"}),
            Self::Timestamp(TimeUnit::Micros) => json!({"type": "long", "logicalType": "timestamp-micros"}),
            Self::Timestamp(TimeUnit::Nanos) => json!({"type": "long", "logicalType": "timestamp-nanos"}),
        }
    }

    #[inline(always)]
    pub fn write(self, value: Value, spelling: &Spelling, out: &mut Vec<u8>) -> Result<()> {
        match (self, value) {
            (Self::String, Value::Text(text)) => binary::bytes(text.as_bytes(), out),
            (Self::String, _) => binary::sized(out, |out| spelling.write(value, out)),
            (Self::Bytes, _) => binary::bytes(convert::bytes(value)?, out),
            (Self::Int, _) => binary::long(convert::small_integer(value)?.into(), out),
            (Self::Date, _) => binary::long(convert::epoch_days(value)?.into(), out),
            (Self::LocalTimestamp, _) => binary::long(convert::epoch(value, TimeUnit::Micros)?, out),
            (Self::Long, _) => binary::long(convert::integer(value)?, out),
            (Self::Float, _) => out.extend_from_slice(&convert::float(value)?.to_le_bytes()),
            (Self::Double { may_round }, _) => {
                if !may_round {
                    convert::check_double(value)?;
                }
                out.extend_from_slice(&convert::double(value)?.to_le_bytes());
            }
            (Self::Boolean, _) => out.push(convert::boolean(value)?.into()),
            (Self::Decimal { precision, scale }, _) => {
                convert::check_precision(value, precision - scale)?;
                binary::sized(out, |out| convert::unscaled(value, scale, out))?
            }
            (Self::Timestamp(unit), _) => binary::long(convert::epoch(value, unit)?, out),
        }
        Ok(())
    }

    /// What to change when a value does not fit.
    pub fn advice(self, options: &Options) -> String {
        match self {
            Self::Double { .. } => {
                options.rounding_advice("mapLargeNumbersAsStrings=true, or enableDecimalLogicalType=true")
            }
            Self::Decimal { .. } => format!(
                "For a NUMBER with no scale, raise {}. Or have strings: set mapLargeNumbersAsStrings=true and \
                 enableDecimalLogicalType=false. REPERROR (DEFAULT, DISCARD) gives such a change up.",
                options.key("oracleNumberScale"),
            ),
            Self::Timestamp(_) => format!("Set {}=false.", options.key("enableTimestampLogicalType")),
            _ => format!(
                "Correct the table's definition, or set {}=true.",
                options.key("treatAllColumnsAsStrings")
            ),
        }
    }
}

pub struct TypeRules {
    all_strings: bool,
    large_as_strings: bool,
    decimals: bool,
    timestamps: bool,
    /// Of a decimal for a NUMBER that has no scale of its own.
    default_scale: u8,
    /// A decimal of more digits is a string instead.
    max_precision: Option<u8>,
}

impl TypeRules {
    pub fn read(setup: &Setup) -> Self {
        let flag = |key| setup.scope.flag(key).unwrap_or(false);
        let rules = Self {
            all_strings: flag("treatAllColumnsAsStrings"),
            large_as_strings: flag("mapLargeNumbersAsStrings"),
            decimals: flag("enableDecimalLogicalType"),
            timestamps: flag("enableTimestampLogicalType"),
            default_scale: setup.scope.number("oracleNumberScale").unwrap_or(38),
            max_precision: setup.scope.number("maxDecimalPrecision"),
        };
        if !rules.decimals {
            for key in ["oracleNumberScale", "maxDecimalPrecision"] {
                setup.scope.no_effect(key, "enableDecimalLogicalType is not true");
            }
        }
        if rules.all_strings {
            for key in ["mapLargeNumbersAsStrings", "enableDecimalLogicalType", "enableTimestampLogicalType"]
            {
                setup.scope.no_effect(key, "treatAllColumnsAsStrings is true");
            }
        }
        rules
    }

    pub fn type_of(&self, table: &TableDef, column: &Column, options: &Options) -> AvroType {
        let is_12_2 = options.release == Release::V12_2;
        match column.data_type {
            _ if self.all_strings => AvroType::String,
            DataType::Number { .. } | DataType::Float { .. } if is_12_2 && !self.decimals => AvroType::String,
            _ if column.is_integer() => AvroType::Long,
            DataType::Number { precision, scale } => self.number(table, column, precision, scale, options),
            DataType::Float { .. } => self.number(table, column, None, None, options),
            DataType::Date if self.timestamps => AvroType::Timestamp(TimeUnit::Micros),
            DataType::Timestamp { precision } if self.timestamps => {
                AvroType::Timestamp(TimeUnit::for_precision(precision.max(6)))
            }
            DataType::Raw { .. } | DataType::Blob | DataType::LongRaw => AvroType::Bytes,
            _ if is_12_2 => AvroType::String,
            DataType::BinaryFloat => AvroType::Float,
            DataType::BinaryDouble => AvroType::Double { may_round: false },
            DataType::Boolean => AvroType::Boolean,
            _ => AvroType::String,
        }
    }

    fn number(
        &self,
        table: &TableDef,
        column: &Column,
        precision: Option<u8>,
        scale: Option<i8>,
        options: &Options,
    ) -> AvroType {
        let fixed = (precision.is_some() || scale.is_some())
            .then(|| (i32::from(precision.unwrap_or(38)), i32::from(scale.unwrap_or(0))));
        match fixed {
            Some((precision, scale)) if scale <= 0 && precision - scale <= 18 => AvroType::Long,
            Some((precision, scale)) if self.decimals => {
                self.decimal((precision - scale.min(0)).max(scale), scale.max(0))
            }
            _ if self.large_as_strings && !fits_double(&column.data_type) => AvroType::String,
            _ if self.decimals => {
                self.decimal(WHOLE_DIGITS + i32::from(self.default_scale), self.default_scale.into())
            }
            _ => AvroType::Double {
                may_round: !fits_double(&column.data_type) && options.accepts_rounding(table, column, None),
            },
        }
    }

    fn decimal(&self, precision: i32, scale: i32) -> AvroType {
        match self.max_precision {
            Some(max) if precision > max.into() => AvroType::String,
            _ => AvroType::Decimal { precision, scale },
        }
    }
}

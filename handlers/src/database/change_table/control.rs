//! The control columns of a change table.

use jiff::tz::TimeZone;
use trail::model::{DataType, UtcTime, Value};
use trail::{Error, Result};

use crate::Operation;
use crate::database::batch::{Datum, Values};
use crate::database::storage::{Misfit, Storage};

/// As Oracle's `RAW(128)`.
const MAP_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Operation,
    Cscn,
    CommitTimestamp,
    Rsid,
    RowId,
    Username,
    Timestamp,
    SourceColmap,
    TargetColmap,
    AbsentColmap,
}

/// One row of a change table, but for its source columns.
pub struct ControlValues<'a> {
    pub operation: &'a Operation<'a>,
    pub code: &'static str,
    pub rsid: i64,
    pub source_map: ColumnMap,
    pub target_map: ColumnMap,
    pub absent_map: ColumnMap,
}

/// Bit `n`, counted from the lowest of the first byte, stands for column `n`, counted from 1.
#[derive(Clone, Copy)]
pub struct ColumnMap([u8; MAP_BYTES]);

impl ColumnMap {
    pub const EMPTY: Self = Self([0; MAP_BYTES]);
    pub const COLUMNS: usize = 8 * MAP_BYTES - 1;

    pub fn set(&mut self, index: usize) {
        if let Some(byte) = self.0.get_mut((index + 1) / 8) {
            *byte |= 1 << ((index + 1) % 8);
        }
    }
}

impl Control {
    pub const ALWAYS: [Self; 4] = [Self::Operation, Self::Cscn, Self::CommitTimestamp, Self::Rsid];
    const OPTIONAL: [Self; 6] = [
        Self::RowId,
        Self::Username,
        Self::Timestamp,
        Self::SourceColmap,
        Self::TargetColmap,
        Self::AbsentColmap,
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::ALWAYS.into_iter().chain(Self::OPTIONAL)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Operation => "OPERATION$",
            Self::Cscn => "CSCN$",
            Self::CommitTimestamp => "COMMIT_TIMESTAMP$",
            Self::Rsid => "RSID$",
            Self::RowId => "ROW_ID$",
            Self::Username => "USERNAME$",
            Self::Timestamp => "TIMESTAMP$",
            Self::SourceColmap => "SOURCE_COLMAP$",
            Self::TargetColmap => "TARGET_COLMAP$",
            Self::AbsentColmap => "ABSENT_COLMAP$",
        }
    }

    pub fn is_map(self) -> bool {
        matches!(self, Self::SourceColmap | Self::TargetColmap | Self::AbsentColmap)
    }

    /// The listed ones, with or without their `$`, and those that every change table has.
    pub fn parse_list(text: &str) -> Result<Vec<Self>> {
        let is_named = |control: &Self, name: &str| {
            control.name().trim_end_matches('$').eq_ignore_ascii_case(name.trim().trim_end_matches('$'))
        };
        let names = || text.split(',').filter(|name| !name.trim().is_empty());
        if let Some(unknown) = names().find(|name| !Self::all().any(|control| is_named(&control, name))) {
            let known = Self::OPTIONAL.map(Self::name).join(", ").to_lowercase();
            return Err(Error::usage(format!("`{}` is none of {known}", unknown.trim())));
        }
        let chosen = Self::OPTIONAL.into_iter().filter(|control| names().any(|name| is_named(control, name)));
        Ok(Self::ALWAYS.into_iter().chain(chosen).collect())
    }

    pub fn data_type(self) -> DataType {
        match self {
            Self::Operation | Self::RowId | Self::Username => DataType::Clob { national: false },
            Self::Cscn | Self::Rsid => DataType::Number { precision: Some(18), scale: None },
            Self::CommitTimestamp | Self::Timestamp => DataType::TimestampTz { precision: 6 },
            Self::SourceColmap | Self::TargetColmap | Self::AbsentColmap => DataType::Blob,
        }
    }

    pub fn bind(self, row: &ControlValues<'_>, values: &mut Values) -> Result<(), Misfit> {
        let transaction = row.operation.transaction;
        let in_utc = |time: UtcTime| Value::Timestamp(time.in_zone(&TimeZone::UTC));
        match self {
            Self::Operation => values.push_text(row.code),
            Self::Cscn => {
                let scn = transaction.commit_scn.0.try_into().map_err(|_| "has an SCN beyond 63 bits")?;
                values.push(Datum::Integer(scn));
            }
            // The trail has no time for a single change.
            Self::CommitTimestamp | Self::Timestamp => {
                Storage::Plain.bind(in_utc(transaction.commit_time), values)?
            }
            Self::Rsid => values.push(Datum::Integer(row.rsid)),
            Self::RowId => match &row.operation.change.row_id {
                Some(row_id) => values.push_text(&String::from_utf8_lossy(row_id.as_bytes())),
                None => values.push(Datum::Null),
            },
            Self::Username if transaction.user.is_empty() => values.push(Datum::Null),
            Self::Username => values.push_text(&transaction.user),
            Self::SourceColmap => values.push_bytes(&row.source_map.0),
            Self::TargetColmap => values.push_bytes(&row.target_map.0),
            Self::AbsentColmap => values.push_bytes(&row.absent_map.0),
        }
        Ok(())
    }
}

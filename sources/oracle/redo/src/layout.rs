//! Turns the stored bytes of a change into typed rows. It is planned once for each table definition.

use bincode::{Decode, Encode};
use jiff::tz::TimeZone;
use trail::model::{DataType, Op, Row, RowBuf, TableDef, Value};
use trail::{Error, Result};

use crate::decoder::{Image, Obstacle, RowChange};
use crate::value::{BadValue, Charset, Codec, Regions};

const USE_LOGMINER: &str = "Capture this table with LogMiner, or leave it out.";

/// What a database's values are written in.
#[derive(Clone, Debug)]
pub struct Encodings {
    pub charset: Charset,
    pub national_charset: Charset,
    pub regions: Regions,
    /// Values WITH LOCAL TIME ZONE are stored in it.
    pub database_zone: Option<TimeZone>,
}

/// A table's columns in the order in which rows store them.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Storage {
    pub columns: Vec<StoredColumn>,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct StoredColumn {
    /// A hidden or unused column has none, and is passed over.
    pub name: Option<String>,
    pub is_encrypted: bool,
    /// What rows that are older than the column hold in it, without storing it. Empty if it is not known.
    pub added_default: Option<Vec<u8>>,
}

#[derive(Clone, Debug)]
struct Plan {
    name: String,
    /// `None` for XMLTYPE and objects, which lie in hidden columns.
    number: Option<u16>,
    codec: Codec,
    has_local_zone: bool,
    has_before_value: bool,
    is_nullable: bool,
    stored: StoredColumn,
}

#[derive(Clone, Debug)]
pub struct Layout {
    columns: Vec<Plan>,
    width: usize,
    regions: Regions,
    database_zone: Option<TimeZone>,
}

/// The images of the change that was decoded last. Reuse one to avoid allocating.
#[derive(Debug, Default)]
pub struct RowImages {
    before: RowBuf,
    after: RowBuf,
    scratch: Scratch,
}

#[derive(Debug, Default)]
struct Scratch {
    text: String,
    ambiguous_column: Option<String>,
}

impl RowImages {
    /// A column WITH LOCAL TIME ZONE whose value lies in the hour that clocks repeat. It has the earlier instant.
    pub fn ambiguous_column(&self) -> Option<&str> {
        self.scratch.ambiguous_column.as_deref()
    }
}

impl Obstacle {
    /// With the next step. The caller adds the table and the redo address.
    pub fn to_error(self) -> Error {
        Error::data(self.to_string()).hint(match self {
            Self::NoSupplementalLogging => {
                "Run ALTER DATABASE ADD SUPPLEMENTAL LOG DATA, which LogMiner needs too. Then load the table again, \
                 and capture from a later log."
            }
            Self::Compressed => {
                "Capture this table with LogMiner, or leave it out. Compressed rows can be read only where all \
                 columns are logged."
            }
            Self::Unlogged => {
                "Run ALTER DATABASE FORCE LOGGING. Then load the table again, and capture from a later SCN."
            }
            _ => USE_LOGMINER,
        })
    }
}

impl Layout {
    pub fn plan(table: &TableDef, storage: &Storage, encodings: &Encodings) -> Self {
        let numbers: foldhash::HashMap<&str, u16> = storage
            .columns
            .iter()
            .zip(1..)
            .filter_map(|(stored, number)| Some((stored.name.as_deref()?, number)))
            .collect();
        let plan = |column: &trail::model::Column| {
            let number = numbers.get(column.name.as_str()).copied();
            let charset = match column.data_type {
                DataType::Char { national: true, .. }
                | DataType::Varchar { national: true, .. }
                | DataType::Clob { national: true } => encodings.national_charset,
                _ => encodings.charset,
            };
            Plan {
                name: column.name.clone(),
                number,
                codec: Codec::of(&column.data_type, charset),
                has_local_zone: matches!(column.data_type, DataType::TimestampLocalTz { .. }),
                has_before_value: column.has_before_value(),
                is_nullable: column.nullable,
                stored: number
                    .map(|number| storage.columns[usize::from(number) - 1].clone())
                    .unwrap_or_default(),
            }
        };
        let columns = table.columns.iter().map(plan).collect();
        let Encodings { regions, database_zone, .. } = encodings.clone();
        Self { columns, width: storage.columns.len(), regions, database_zone }
    }

    /// The before and the after image. As with LogMiner, LOBs and LONGs have no old value.
    pub fn decode<'a>(
        &self,
        change: &RowChange<'_>,
        images: &'a mut RowImages,
    ) -> Result<(Option<Row<'a>>, Option<Row<'a>>)> {
        let RowImages { before, after, scratch } = images;
        let width = change.after.or(change.before).map_or(0, |image| image.width());
        if usize::from(width) > self.width {
            return Err(Error::data(format!("the row has a column {width}, and the dictionary knows only {}", self.width))
                .hint("The dictionary is stale. Write it again with `extract dictionary`, or capture with LogMiner."));
        }
        before.clear();
        after.clear();
        scratch.ambiguous_column = None;
        if let Some(image) = &change.before {
            for plan in &self.columns {
                before.push(self.old_value(plan, image, change.op, scratch)?);
            }
        }
        if let Some(image) = &change.after {
            let mut old_cells = before.as_row().cells();
            for plan in &self.columns {
                match old_cells.next() {
                    Some(cell) if plan.is_unchanged(change) => after.push_cell(cell),
                    _ => after.push(self.new_value(plan, image, change.op, scratch)?),
                }
            }
        }
        Ok((change.before.map(|_| before.as_row()), change.after.map(|_| after.as_row())))
    }

    #[inline]
    fn old_value<'a>(
        &'a self,
        plan: &'a Plan,
        image: &Image<'a>,
        op: Op,
        scratch: &'a mut Scratch,
    ) -> Result<Value<'a>> {
        if !plan.has_before_value {
            return Ok(Value::Absent);
        }
        match (plan.logged(image, op == Op::Delete)?, &plan.stored.added_default) {
            (None, _) => Ok(Value::Absent),
            // Only a hidden bitmap tells a NULL that was set from the default.
            (Some([]), Some(default)) if plan.is_nullable || default.is_empty() => Ok(Value::Unavailable),
            (Some([]), Some(default)) => self.typed(plan, default, scratch),
            (Some(bytes), _) => self.typed(plan, bytes, scratch),
        }
    }

    #[inline]
    fn new_value<'a>(
        &self,
        plan: &Plan,
        image: &Image<'a>,
        op: Op,
        scratch: &'a mut Scratch,
    ) -> Result<Value<'a>> {
        if plan.number.is_none() {
            return Ok(Value::Unavailable);
        }
        plan.logged(image, op == Op::Insert)?
            .map_or(Ok(Value::Absent), |bytes| self.typed(plan, bytes, scratch))
    }

    #[inline]
    fn typed<'a>(&self, plan: &Plan, bytes: &'a [u8], scratch: &'a mut Scratch) -> Result<Value<'a>> {
        if plan.stored.is_encrypted && !bytes.is_empty() {
            return Err(Obstacle::Encrypted.to_error().at(format_args!("column {}", plan.name)));
        }
        let value = plan.codec.decode(bytes, &self.regions, &mut scratch.text);
        match value.map_err(|cause| plan.refusal(cause))? {
            Value::Timestamp(time) if plan.has_local_zone => {
                let zone = self.database_zone.as_ref();
                let zone = zone.ok_or_else(|| plan.refusal(BadValue::UnknownDatabaseZone))?;
                let (time, is_ambiguous) =
                    time.to_utc(zone).ok_or_else(|| plan.refusal(BadValue::NotOfType))?;
                if is_ambiguous {
                    scratch.ambiguous_column = Some(plan.name.clone());
                }
                Ok(Value::Timestamp(time))
            }
            value => Ok(value),
        }
    }
}

impl Plan {
    /// In an image of the whole row, a column that is not there is NULL.
    #[inline]
    fn logged<'a>(&self, image: &Image<'a>, is_whole_row: bool) -> Result<Option<&'a [u8]>> {
        match self.number.and_then(|number| image.get(number)) {
            None if image.is_of_compressed_row => Err(Obstacle::Compressed.to_error()),
            None if is_whole_row => Ok(Some(&[])),
            logged => Ok(logged),
        }
    }

    /// Whether an update's after image takes the cell of its before image.
    #[inline]
    fn is_unchanged(&self, change: &RowChange<'_>) -> bool {
        let (Some(number), Some(before), Some(after)) = (self.number, &change.before, &change.after) else {
            return false;
        };
        match (before.get(number), after.get(number)) {
            // A LOB can change behind an unchanged locator, and a NULL can replace a default that was not stored.
            (Some(old), Some(new)) if !self.has_before_value || self.stored.added_default.is_some() => {
                std::ptr::eq(old, new) || (change.rewrites_piece && old == new)
            }
            (Some(old), Some(new)) => old == new,
            _ => false,
        }
    }

    #[cold]
    fn refusal(&self, cause: BadValue) -> Error {
        let (cause, hint) = match cause {
            BadValue::NotOfType => (
                "its bytes are not a value of its type".into(),
                "If the table was altered, write the dictionary again with `extract dictionary`. If not, capture \
                 the table with LogMiner.",
            ),
            BadValue::NotInCharset(name) => (
                format!("its text is not valid {name}"),
                "Check the dictionary's character sets. If they are right, capture the table with LogMiner.",
            ),
            BadValue::Infinite => ("it holds an infinite NUMBER".into(), USE_LOGMINER),
            BadValue::OutOfLine => ("the LOB is stored out of line".into(), USE_LOGMINER),
            BadValue::UnknownDatabaseZone => (
                "it is stored in the database's time zone, which is not known".into(),
                "Give DBTIMEZONE as `db_timezone` in the dictionary, or with --db-timezone (DBTIMEZONE).",
            ),
            BadValue::UnknownRegion(id) => (
                format!("its time zone is Oracle's region {id}, whose name is not known"),
                "Add the region to `regions` in the dictionary (see docs/tasks/redo-logs.md), or capture the table with \
                 LogMiner.",
            ),
        };
        Error::data(format!("column {}: {cause}", self.name)).hint(hint)
    }
}

//! PostgreSQL's names and types.

use trail::model::{DataType, Dbms, TableName};
use trail::sql::quoted;
use trail::{Error, Result};

use crate::database::dialect::Dialect;
use crate::database::relation::{Relation, TargetColumn};
use crate::database::storage::{SECOND_NANOS, Storage};

/// Not `redotrail`: a schema with its user's name would become that user's default.
pub const OWN_SCHEMA: &str = "redotrail_state";
/// A longer name would be cut silently.
const NAME_BYTES: usize = 63;
/// Times end at microseconds.
const FRACTION_DIGITS: u8 = 6;
/// Every table has these columns.
const SYSTEM_COLUMNS: [&str; 6] = ["CMAX", "CMIN", "CTID", "TABLEOID", "XMAX", "XMIN"];
/// The types with no size that a mirror gives its columns.
const OWN_TYPES: [&str; 9] = [
    "boolean",
    "bytea",
    "double precision",
    "interval",
    "numeric",
    "real",
    "text",
    "timestamp with time zone",
    "timestamp without time zone",
];

pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    /// What needs no quotes in Oracle needs none here.
    fn name(&self, source: &str, dbms: Dbms) -> Result<String> {
        if source.len() > NAME_BYTES {
            return Err(Error::data(format!("the name {source} passes PostgreSQL's {NAME_BYTES} bytes"))
                .hint("Shorten it with TARGET or COLMAP in the MAP statement."));
        }
        // The two cases swap, so that no two names become one.
        Ok(match (source.to_ascii_uppercase(), source.to_ascii_lowercase()) {
            _ if dbms == Dbms::Postgres => source.to_owned(),
            (upper, lower) if source == upper => lower,
            (upper, lower) if source == lower => upper,
            _ => source.to_owned(),
        })
    }

    fn column_name(&self, source: &str, dbms: Dbms) -> Result<String> {
        if SYSTEM_COLUMNS.contains(&source) { Ok(source.to_owned()) } else { self.name(source, dbms) }
    }

    fn mirror_relations(&self, schema: Option<&str>, table: &TableName) -> Result<Vec<Relation>> {
        let relation =
            |owner: &str, name| Relation { schema: Some(schema.unwrap_or(owner).to_owned()), name };
        let mut relations =
            vec![relation(&self.name(&table.owner, table.dbms)?, self.name(&table.name, table.dbms)?)];
        // Some tools keep Oracle's capitals, in quotes.
        if table.dbms == Dbms::Oracle && table.name != table.name.to_ascii_lowercase() {
            relations.push(relation(&table.owner, table.name.clone()));
        }
        Ok(relations)
    }

    fn own_relation(&self, table: &str) -> Relation {
        Relation { schema: Some(OWN_SCHEMA.to_owned()), name: table.to_owned() }
    }

    fn column_type(&self, data_type: &DataType) -> String {
        use DataType::*;
        match *data_type {
            Number { precision: Some(..=9), scale: None | Some(0) } => "integer".to_owned(),
            Number { precision: Some(..=18), scale: None | Some(0) } => "bigint".to_owned(),
            Number { precision: Some(digits), scale }
                if u8::try_from(scale.unwrap_or(0)).is_ok_and(|scale| scale <= digits) =>
            {
                format!("numeric({digits},{})", scale.unwrap_or(0))
            }
            Char { length, .. } | Varchar { length, .. } if length > 0 => {
                format!("character varying({length})")
            }
            _ => self.unbounded_type(data_type).to_owned(),
        }
    }

    fn unbounded_type(&self, data_type: &DataType) -> &'static str {
        use DataType::*;
        match *data_type {
            Number { .. } | Float { .. } => "numeric",
            BinaryFloat => "real",
            BinaryDouble => "double precision",
            Raw { .. } | Blob | LongRaw => "bytea",
            Date | Timestamp { precision: ..=FRACTION_DIGITS } => "timestamp without time zone",
            TimestampTz { precision: ..=FRACTION_DIGITS }
            | TimestampLocalTz { precision: ..=FRACTION_DIGITS } => "timestamp with time zone",
            IntervalYm | IntervalDs => "interval",
            Boolean => "boolean",
            CalendarDate => "date",
            Uuid => "uuid",
            _ => "text",
        }
    }

    fn storage(&self, declared: &str) -> Storage {
        let sizes = declared.split(['(', ')']).nth(1);
        let last_size = sizes.and_then(|sizes| sizes.rsplit(',').next()?.trim().parse::<i32>().ok());
        let digits = last_size.map_or(FRACTION_DIGITS.into(), i32::unsigned_abs).min(9);
        let has_zone = declared.contains("with time");
        match declared.split(['(', ' ']).next().unwrap_or("") {
            _ if let Some(element) = declared.strip_suffix("[]") => match self.storage(element) {
                Storage::Decimal { scale: 0 | i32::MAX } if sizes.is_none() => Storage::Plain,
                Storage::Decimal { .. } | Storage::Short { .. } => Storage::RoundingArray,
                Storage::Timestamp { .. } | Storage::Clock { .. } | Storage::Interval { .. }
                    if sizes.is_some() =>
                {
                    Storage::RoundingArray
                }
                _ if element == "money" => Storage::RoundingArray,
                _ => Storage::Plain,
            },
            "character" if let Some(length) = last_size => Storage::Varchar { length: length as usize },
            "text" | "character" => Storage::Text,
            "bytea" => Storage::Bytes,
            "numeric" => Storage::Decimal { scale: last_size.unwrap_or(i32::MAX) },
            "smallint" | "integer" | "bigint" => Storage::Decimal { scale: 0 },
            "real" => Storage::Approximate { digits: f32::DIGITS as usize, keeps_integers: false },
            "double" => Storage::Approximate { digits: f64::DIGITS as usize, keeps_integers: false },
            "date" => Storage::Day,
            "timestamp" => Storage::Timestamp { digits, has_zone },
            "time" => Storage::Clock { digits, has_zone },
            "name" => Storage::Short { bytes: NAME_BYTES },
            "\"char\"" => Storage::Short { bytes: 1 },
            "interval" => {
                // Its last field, as in `interval day to minute`, is the smallest that it keeps.
                let (months, nanos) = match declared.rsplit(' ').next().unwrap_or("") {
                    "year" => (12, i128::MAX),
                    "month" => (1, i128::MAX),
                    "day" => (1, 86_400 * SECOND_NANOS),
                    "hour" => (1, 3600 * SECOND_NANOS),
                    "minute" => (1, 60 * SECOND_NANOS),
                    _ => (1, 10i128.pow(9 - digits)),
                };
                Storage::Interval { months, nanos }
            }
            _ => Storage::Plain,
        }
    }

    fn must_retype(&self, column: &TargetColumn, data_type: &DataType, is_empty: bool) -> bool {
        let declared = &*column.declared;
        let is_bounded = declared.ends_with(')')
            || matches!(declared, "smallint" | "integer" | "bigint")
            || declared.starts_with("timestamp") && self.column_type(data_type) == "text";
        let is_of_other_kind = OWN_TYPES.contains(&declared) && declared != self.unbounded_type(data_type);
        is_bounded || is_empty && is_of_other_kind
    }

    fn retyping(&self, column: &TargetColumn, wanted: &str, through: &str) -> Option<String> {
        let name = quoted(&column.name);
        // A cast to text would strip a `character`'s blanks.
        Some(format!(
            "ALTER COLUMN {name} TYPE {wanted} USING CASE WHEN {name} IS NOT NULL THEN concat({name}) END::{through}"
        ))
    }

    fn placeholder(&self, number: usize) -> String {
        format!("${number}")
    }

    fn has_arrays(&self) -> bool {
        true
    }

    /// A `ctid` is unique only within a partition.
    fn among(&self, rest: &str, has_partitions: bool) -> String {
        let own = format!("ctid = ANY (ARRAY(SELECT t.ctid {rest}))");
        if has_partitions { format!("(tableoid, ctid) IN (SELECT t.tableoid, t.ctid {rest})") } else { own }
    }

    fn digest(&self, values: &[String]) -> Option<String> {
        Some(format!("hash_record_extended(ROW({}), 0)", values.join(", ")))
    }

    fn overriding(&self) -> &'static str {
        " OVERRIDING SYSTEM VALUE"
    }

    fn subscription_procedures(&self) -> Option<&'static str> {
        Some(include_str!("procedures.sql"))
    }
}

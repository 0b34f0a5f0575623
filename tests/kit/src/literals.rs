//! Table definitions, rows and changes from short literals.

use std::sync::Arc;

use trail::model::{
    Change, Column, DataType, DateTime, Decimal, IntervalDs, IntervalYm, NonFinite, Op, RowBuf, Scn,
    TableDef, TableName, Value, Zone,
};

/// Reads `[CATALOG.]OWNER.NAME(ID NUMBER(10) KEY, NOTE VARCHAR2(20) NOT NULL, AT DATE)`.
/// Columns are parted by a comma and a blank, and types are spelt as [`DataType`] prints them.
#[track_caller]
pub fn table(literal: &str) -> Arc<TableDef> {
    let (name, columns) = literal.split_once('(').expect("NAME(COLUMNS)");
    let mut parts = name.trim().rsplitn(3, '.').map(str::to_owned);
    let (name, owner) = parts.next().zip(parts.next()).expect("OWNER.NAME");
    let mut table = TableDef {
        name: TableName { catalog: parts.next(), ..TableName::new(owner, name) },
        ..Default::default()
    };
    for (index, column) in columns.strip_suffix(')').expect("NAME(COLUMNS)").split(", ").enumerate() {
        let (name, rest) = column.trim().split_once(' ').expect("NAME TYPE");
        let key = rest.strip_suffix(" KEY");
        table.key.extend(key.map(|_| index));
        let required = key.or(rest.strip_suffix(" NOT NULL"));
        let data_type = data_type(required.unwrap_or(rest));
        table.columns.push(Column { nullable: required.is_none(), ..Column::new(name, data_type) });
    }
    Arc::new(table)
}

fn data_type(text: &str) -> DataType {
    if let Some(element) = text.strip_suffix(" ARRAY") {
        return DataType::array_of(data_type(element));
    }
    let (name, sizes, suffix) = match text.split(['(', ')']).collect::<Vec<_>>()[..] {
        [name, sizes, suffix] => (name, sizes, suffix),
        _ => (text, "", ""),
    };
    let size = |index| sizes.split(',').nth(index).and_then(|size| size.parse::<i64>().ok());
    let length = size(0).unwrap_or(1) as u32;
    let precision = size(0).unwrap_or(6) as u8;
    let national = name.starts_with('N');
    match format!("{name}{suffix}").as_str() {
        "unknown" => DataType::Unknown,
        "NUMBER" => DataType::Number {
            precision: size(0).map(|digits| digits as u8),
            scale: size(1).or(size(0).map(|_| 0)).map(|digits| digits as i8),
        },
        "FLOAT" => DataType::Float { bits: size(0).unwrap_or(126) as u8 },
        "BINARY_FLOAT" => DataType::BinaryFloat,
        "BINARY_DOUBLE" => DataType::BinaryDouble,
        "CHAR" | "NCHAR" => DataType::Char { length, national },
        "VARCHAR2" | "NVARCHAR2" => DataType::Varchar { length, national },
        "RAW" => DataType::Raw { length },
        "DATE" => DataType::Date,
        "TIMESTAMP" => DataType::Timestamp { precision },
        "TIMESTAMP WITH TIME ZONE" => DataType::TimestampTz { precision },
        "TIMESTAMP WITH LOCAL TIME ZONE" => DataType::TimestampLocalTz { precision },
        "INTERVAL YEAR TO MONTH" => DataType::IntervalYm,
        "INTERVAL DAY TO SECOND" => DataType::IntervalDs,
        "CLOB" | "NCLOB" => DataType::Clob { national },
        "BLOB" => DataType::Blob,
        "LONG" => DataType::Long,
        "LONG RAW" => DataType::LongRaw,
        "XMLTYPE" => DataType::Xml,
        "ROWID" => DataType::RowId,
        "BOOLEAN" => DataType::Boolean,
        "CALENDAR DATE" => DataType::CalendarDate,
        "TIME" | "TIME WITH TIME ZONE" => DataType::Time { precision, with_zone: !suffix.is_empty() },
        "UUID" => DataType::Uuid,
        "JSON" => DataType::Json,
        _ => DataType::Unsupported(text.to_owned()),
    }
}

/// Reads `1|some text|2024-05-01 10:00:00|NULL|<absent>|<unavailable>`, each cell by its column's type.
/// Bytes are in hexadecimal. Columns past the last cell are absent.
#[track_caller]
pub fn row(table: &TableDef, literal: &str) -> RowBuf {
    assert!(literal.split('|').count() <= table.columns.len(), "`{literal}` is wider than {}", table.name);
    let mut row = RowBuf::default();
    for (cell, column) in literal.split('|').zip(&table.columns) {
        let (mut scratch, bytes) = (String::new(), hex::decode(cell));
        let value = match (cell, &column.data_type) {
            ("NULL", _) => Some(Value::Null),
            ("<absent>", _) => Some(Value::Absent),
            ("<unavailable>", _) => Some(Value::Unavailable),
            ("NaN" | "Infinity" | "-Infinity", DataType::Number { .. } | DataType::Timestamp { .. }) => {
                [NonFinite::NaN, NonFinite::Infinity, NonFinite::NegativeInfinity]
                    .map(Value::NonFinite)
                    .into_iter()
                    .find(|value| value.to_string() == cell)
            }
            (_, DataType::Number { .. } | DataType::Float { .. }) => {
                Decimal::parse(cell, &mut scratch).map(Value::Number)
            }
            (_, DataType::BinaryFloat) => cell.parse().ok().map(Value::Float),
            (_, DataType::BinaryDouble) => cell.parse().ok().map(Value::Double),
            (_, DataType::Date) => DateTime::parse(cell).map(Value::Date),
            (_, DataType::Timestamp { .. } | DataType::TimestampLocalTz { .. }) => {
                DateTime::parse(cell).map(Value::Timestamp)
            }
            (_, DataType::TimestampTz { .. }) => DateTime::parse_prefix(cell)
                .and_then(|(time, zone)| Some(Value::TimestampTz(time, Zone::parse(zone.trim())?))),
            (_, DataType::IntervalYm) => IntervalYm::parse(cell).map(Value::IntervalYm),
            (_, DataType::IntervalDs) => IntervalDs::parse(cell).map(Value::IntervalDs),
            (_, DataType::Boolean) => cell.parse().ok().map(Value::Boolean),
            (_, data_type) if data_type.is_binary() => bytes.as_deref().ok().map(Value::Bytes),
            _ => Some(Value::Text(cell)),
        };
        row.push(value.unwrap_or_else(|| panic!("`{cell}` is no {} for {}", column.data_type, column.name)));
    }
    row
}

/// A change that owns its parts.
#[derive(Clone, Debug, PartialEq)]
pub struct TestChange {
    pub table: Arc<TableDef>,
    pub op: Op,
    pub before: Option<RowBuf>,
    pub after: Option<RowBuf>,
    pub statement: Option<String>,
    pub tokens: Vec<(String, String)>,
    /// What an extract adds to the statement's own changes.
    pub marker: Option<trail::model::SchemaChange>,
}

impl TestChange {
    #[track_caller]
    fn new(table: &Arc<TableDef>, op: Op, before: Option<&str>, after: Option<&str>) -> Self {
        let [before, after] = [before, after].map(|image| image.map(|literal| row(table, literal)));
        Self {
            table: Arc::clone(table),
            op,
            before,
            after,
            statement: None,
            tokens: Vec::new(),
            marker: None,
        }
    }

    #[must_use]
    pub fn token(mut self, name: &str, value: &str) -> Self {
        self.tokens.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn at(&self, scn: Scn) -> Change<'_> {
        Change {
            before: self.before.as_ref().map(RowBuf::as_row),
            after: self.after.as_ref().map(RowBuf::as_row),
            statement: self.statement.as_deref(),
            schema: match &self.statement {
                Some(statement) if self.op == Op::Ddl => trail::v1::schema_changes(statement, &self.table)
                    .into_iter()
                    .chain(self.marker.clone())
                    .collect(),
                _ => Vec::new(),
            },
            tokens: self.tokens.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(),
            ..Change::new(self.op, scn)
        }
    }
}

pub fn insert(table: &Arc<TableDef>, after: &str) -> TestChange {
    TestChange::new(table, Op::Insert, None, Some(after))
}

pub fn update(table: &Arc<TableDef>, before: &str, after: &str) -> TestChange {
    TestChange::new(table, Op::Update, Some(before), Some(after))
}

pub fn delete(table: &Arc<TableDef>, before: &str) -> TestChange {
    TestChange::new(table, Op::Delete, Some(before), None)
}

/// A row of a snapshot.
pub fn read(table: &Arc<TableDef>, after: &str) -> TestChange {
    TestChange::new(table, Op::Read, None, Some(after))
}

pub fn truncate(table: &Arc<TableDef>) -> TestChange {
    TestChange { op: Op::Truncate, ..ddl(table, &format!("truncate table {}", table.name)) }
}

/// `table` is the definition in force after the statement.
pub fn ddl(table: &Arc<TableDef>, statement: &str) -> TestChange {
    TestChange { statement: Some(statement.to_owned()), ..TestChange::new(table, Op::Ddl, None, None) }
}

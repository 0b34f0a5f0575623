//! Reads one table as of an SCN, in batches.

use std::ops::ControlFlow;

use params::SourceSettings;
use trail::Result;
use trail::model::{Column, DataType, RowBuf, RowId, Scn, TableDef, Value};

use super::ranges::Range;
use crate::live::driver::{Bind, Datum};
use crate::live::session::{Record, Session, quoted, quoted_table};
use crate::publish::{Converter, lob_too_large};
use crate::sql_redo::Literal;

const DATE: &str = "'SYYYY-MM-DD HH24:MI:SS'";
const TIMESTAMP: &str = "'SYYYY-MM-DD HH24:MI:SS.FF9'";
const BATCH_BYTES: usize = 4 << 20;
/// The driver holds this many rows at once, each with its LOBs whole.
const FETCH_ROWS: (u32, u32) = (1000, 2);

pub(super) type Rows = Vec<(RowBuf, Option<RowId>)>;

pub(super) struct TableReader<'a> {
    def: &'a TableDef,
    settings: &'a SourceSettings,
    /// Empty if the table has no key that can be bound, and so is read in one query in the order of its ROWIDs.
    key: &'a [usize],
    /// Oracle cannot limit the rows of a query that selects a LONG.
    has_long: bool,
    range: Option<&'a Range>,
    converter: Converter,
}

impl<'a> TableReader<'a> {
    pub fn new(def: &'a TableDef, settings: &'a SourceSettings) -> Self {
        let can_bind = def.key.iter().all(|column| bound(&def.columns[*column].data_type, "").is_some());
        let has_long =
            def.columns.iter().any(|column| matches!(column.data_type, DataType::Long | DataType::LongRaw));
        Self {
            def,
            settings,
            key: if can_bind && !has_long { &def.key } else { &[] },
            has_long,
            range: None,
            converter: Converter::for_snapshot(settings.gives_up_dates),
        }
    }

    pub fn within(self, range: Option<&'a Range>) -> Self {
        Self { key: if range.is_some() { &[] } else { self.key }, range, ..self }
    }

    /// Gives `deliver` the rows after the first `skipped`, until it breaks. Says whether it got them all.
    ///
    /// A load resumes by its count of rows and not by its last key, which might be one that must stay masked.
    pub fn read(
        &mut self,
        session: &mut Session,
        scn: Scn,
        skipped: u64,
        mut deliver: impl FnMut(Rows) -> ControlFlow<()>,
    ) -> Result<bool> {
        session.enter(self.def.name.catalog.as_deref())?;
        let batch_rows = self.settings.snapshot.unwrap_or_default().batch_rows;
        let has_lobs = self.def.columns.iter().any(|column| !column.has_before_value());
        let names: Vec<_> = (0..self.key.len()).map(|index| format!("key{index}")).collect();
        let mut last_key: Option<Vec<String>> = None;
        let mut to_pass = if self.has_long { skipped } else { 0 };
        loop {
            let mut binds = vec![("scn", Bind::Number(scn.0))];
            binds.extend(
                self.range
                    .iter()
                    .flat_map(|range| range.bounds())
                    .map(|(name, _, id)| (name, Bind::Text(id))),
            );
            match &last_key {
                Some(key) => binds
                    .extend(names.iter().zip(key).map(|(name, value)| (name.as_str(), Bind::Text(value)))),
                None if self.has_long => {}
                None => binds.push(("skipped", Bind::Number(skipped))),
            }
            let (mut rows, mut bytes, mut count, mut last) = (Vec::new(), 0, 0, None);
            let sql = self.sql(last_key.is_some().then_some(&names), batch_rows);
            let is_whole =
                session.each(&sql, &binds, if has_lobs { FETCH_ROWS.1 } else { FETCH_ROWS.0 }, |record| {
                    if to_pass > 0 {
                        to_pass -= 1;
                        return Ok(ControlFlow::Continue(()));
                    }
                    let row = self.row(&record)?;
                    (bytes, count) = (bytes + row.as_row().as_bytes().len(), count + 1);
                    rows.push((row, RowId::parse(record.text(0))));
                    last = Some(record);
                    if bytes < BATCH_BYTES && rows.len() < batch_rows as usize {
                        return Ok(ControlFlow::Continue(()));
                    }
                    bytes = 0;
                    Ok(deliver(std::mem::take(&mut rows)))
                })?;
            if !is_whole || !rows.is_empty() && deliver(rows).is_break() {
                return Ok(false);
            }
            let Some(Record(data)) = last.filter(|_| count == batch_rows && !self.key.is_empty()) else {
                return Ok(true);
            };
            let text = |column: &usize| match &data[1 + column] {
                Datum::Text(text) => text.to_string(),
                Datum::Bytes(bytes) => hex::encode(bytes),
                Datum::Null => String::new(),
            };
            last_key = Some(self.key.iter().map(text).collect());
        }
    }

    /// It selects the ROWID, each column, and each LOB's length.
    pub fn select(&self) -> String {
        let mut items = vec!["t.ROWID".to_owned()];
        items.extend(self.def.columns.iter().map(|column| self.value_of(column)));
        items.extend(
            self.def
                .columns
                .iter()
                .filter(|column| column.data_type.is_lob())
                .map(|column| length_of(&lob_of(column))),
        );
        // A limited query refuses two items of one name.
        let items: Vec<_> =
            items.iter().enumerate().map(|(index, item)| format!("{item} AS item{index}")).collect();
        format!("SELECT {} FROM {} AS OF SCN :scn t", items.join(", "), quoted_table(&self.def.name))
    }

    fn sql(&self, after_key: Option<&Vec<String>>, batch_rows: u32) -> String {
        let name = |column: &usize| format!("t.{}", quoted(&self.def.columns[*column].name));
        // Before 19c, the optimizer would read the whole table for each batch.
        let hint = match (self.range, self.key) {
            (Some(_), _) => "SELECT /*+ ROWID(t) */".to_owned(),
            (None, []) => "SELECT".to_owned(),
            (None, _) => format!("SELECT /*+ FIRST_ROWS({batch_rows}) */"),
        };
        let mut sql = self.select().replacen("SELECT", &hint, 1);
        for ((name, test, _), word) in
            self.range.iter().flat_map(|range| range.bounds()).zip(["WHERE", "AND"])
        {
            sql += &format!(" {word} t.ROWID {test} CHARTOROWID(:{name})");
        }
        if let Some(binds) = after_key {
            let term = |column: &usize, bind: &String| {
                Some((name(column), bound(&self.def.columns[*column].data_type, bind)?))
            };
            let terms: Vec<_> =
                self.key.iter().zip(binds).filter_map(|(column, bind)| term(column, bind)).collect();
            // Written so that the first column bounds a range scan of the key's index.
            let after =
                terms.iter().rev().fold(String::new(), |rest, (column, value)| match rest.is_empty() {
                    true => format!("{column} > {value}"),
                    false => format!("{column} >= {value} AND ({column} > {value} OR {rest})"),
                });
            sql += &format!(" WHERE {after}");
        }
        let order: Vec<_> = self.key.iter().map(name).collect();
        sql +=
            &format!(" ORDER BY {}", if order.is_empty() { "t.ROWID".to_owned() } else { order.join(", ") });
        sql.extend((after_key.is_none() && !self.has_long).then_some(" OFFSET :skipped ROWS"));
        sql.extend((!self.key.is_empty()).then(|| format!(" FETCH NEXT {batch_rows} ROWS ONLY")));
        sql
    }

    fn value_of(&self, column: &Column) -> String {
        let name = format!("t.{}", quoted(&column.name));
        match column.data_type {
            DataType::Date => format!("TO_CHAR({name}, {DATE})"),
            DataType::Timestamp { .. } | DataType::TimestampLocalTz { .. } => {
                format!("TO_CHAR({name}, {TIMESTAMP})")
            }
            DataType::TimestampTz { .. } => format!("TO_CHAR({name}, 'SYYYY-MM-DD HH24:MI:SS.FF9 TZH:TZM')"),
            DataType::IntervalYm | DataType::IntervalDs => format!("TO_CHAR({name})"),
            DataType::Clob { .. } | DataType::Blob | DataType::Xml if self.settings.captures_lobs => {
                format!(
                    "CASE WHEN {} <= {} THEN {} END",
                    length_of(&lob_of(column)),
                    self.settings.max_lob_bytes,
                    lob_of(column)
                )
            }
            DataType::Clob { .. }
            | DataType::Blob
            | DataType::Xml
            | DataType::Json
            | DataType::Unsupported(_) => "NULL".to_owned(),
            _ => name,
        }
    }

    pub fn row(&mut self, record: &Record) -> Result<RowBuf> {
        let (mut row, mut length_at) = (RowBuf::default(), self.def.columns.len());
        for (column, datum) in self.def.columns.iter().zip(&record.0[1..]) {
            let in_column = |error: trail::Error| error.at(format_args!("column {}", column.name));
            let (mut value, bytes) = match datum {
                Datum::Null => (Value::Null, 0),
                Datum::Text(text) => (Value::Text(text), text.len()),
                Datum::Bytes(bytes) => (Value::Bytes(bytes), bytes.len()),
            };
            if column.data_type.is_lob() {
                length_at += 1;
                let limit = self.settings.max_lob_bytes;
                value = match record.optional::<u64>(length_at)? {
                    None => Value::Null,
                    Some(_) if !self.settings.captures_lobs => Value::Unavailable,
                    // The driver gives an empty LOB as NULL.
                    Some(0) => Value::Text(""),
                    Some(length) if length.max(bytes as u64) > limit => {
                        return Err(in_column(lob_too_large(limit)));
                    }
                    Some(_) => value,
                };
            }
            row.push(self.converter.convert(&column.data_type, Literal::Plain(value)).map_err(in_column)?);
        }
        Ok(row)
    }
}

fn lob_of(column: &Column) -> String {
    let name = format!("t.{}", quoted(&column.name));
    if column.data_type == DataType::Xml { format!("XMLSERIALIZE(CONTENT {name} AS CLOB)") } else { name }
}

fn length_of(lob: &str) -> String {
    format!("DBMS_LOB.GETLENGTH({lob})")
}

/// The value of a key's column from the text in a bind, if that gives it back exactly.
pub(super) fn bound(data_type: &DataType, bind: &str) -> Option<String> {
    Some(match data_type {
        DataType::Number { .. } | DataType::Float { .. } => format!("TO_NUMBER(:{bind})"),
        DataType::Char { national: false, .. } | DataType::Varchar { national: false, .. } => {
            format!(":{bind}")
        }
        DataType::Raw { .. } => format!("HEXTORAW(:{bind})"),
        DataType::Date => format!("TO_DATE(:{bind}, {DATE})"),
        DataType::Timestamp { .. } => format!("TO_TIMESTAMP(:{bind}, {TIMESTAMP})"),
        _ => return None,
    })
}

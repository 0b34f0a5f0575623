//! Writes rows of `V$LOGMNR_CONTENTS` as JSON Lines, with their SQL_REDO.

use std::fmt::Write as _;
use std::io::{self, Write};

use crate::record::Xid;
use trail::model::{DateTime, LogAddress, Op, Row, RowBuf, RowId, Scn, TableDef, UtcTime, Value};

use crate::{Action, RowChange, Step};

pub(crate) const USER: &str = "APP";
/// LogMiner continues a longer statement in further rows.
const SQL_REDO_BYTES: usize = 4000;
const NO_ROW_ID: &str = "AAAAAAAAAAAAAAAAAA";
const ROWS_A_SECOND: u64 = 50;
const ROWS_A_LOG: u64 = 1 << 20;
/// 2024-05-01 10:00:00 UTC
const START_SECONDS: u64 = 1_714_557_600;
const START_SCN: u64 = 4_100_000;

#[derive(Clone, Copy)]
pub(crate) enum Record<'a> {
    Start,
    Change {
        object: usize,
        change: &'a RowChange,
        set: &'a [usize],
    },
    Undo {
        object: usize,
        change: &'a RowChange,
        set: &'a [usize],
    },
    /// The update by which LogMiner gives the LOB of an insert.
    Lob {
        object: usize,
        change: &'a RowChange,
        column: usize,
    },
    Commit,
    Rollback,
}

impl Record<'_> {
    fn action(self) -> Option<Action> {
        Some(match self {
            Self::Start => Action::Begin,
            Self::Change { change, set, .. } => Action::Change { change: change.clone(), set: set.to_vec() },
            Self::Undo { .. } => Action::Undo,
            Self::Lob { .. } => return None,
            Self::Commit => Action::Commit,
            Self::Rollback => Action::Rollback,
        })
    }

    /// The record that must follow it.
    fn lob(self) -> Option<Self> {
        let Self::Change { object, change: change @ RowChange { op: Op::Insert, .. }, .. } = self else {
            return None;
        };
        let column = change.table.columns.iter().position(|column| column.data_type.is_lob())?;
        Some(Self::Lob { object, change, column })
    }
}

/// The redo stream. SCN, time and address all follow from the number of records.
#[derive(Default)]
pub(crate) struct Redo {
    records: u64,
    pub bytes: u64,
    pub steps: Option<Vec<Step>>,
    sql: String,
    line: Vec<u8>,
}

impl Redo {
    /// Of the next record, like [`Redo::time`] and [`Redo::address`]. Two records share each SCN.
    pub fn scn(&self) -> Scn {
        Scn(START_SCN + self.records / 2)
    }

    pub fn time(&self) -> UtcTime {
        UtcTime((START_SECONDS + self.records / ROWS_A_SECOND).cast_signed() * 1_000_000)
    }

    pub fn address(&self) -> LogAddress {
        let (log, record) = (self.records / ROWS_A_LOG, self.records % ROWS_A_LOG);
        LogAddress { sequence: 42 + log as u32, block: 2 + record as u32, offset: 0x10 }
    }

    pub fn write(&mut self, xid: Xid, record: Record<'_>, out: &mut dyn Write) -> io::Result<()> {
        self.sql.clear();
        let (operation, code) = statement(record, &mut self.sql);
        let (scn, address) = (self.scn(), self.address());
        let (time, lob) = (self.time(), record.lob());
        if let Some(steps) = &mut self.steps {
            steps.extend(record.action().map(|action| Step { xid, scn, time, action }));
        }
        let time = time.to_timestamp().strftime("%F %T");
        let Xid { usn, slot, sequence } = xid;
        let (usn_raw, slot_raw, sequence_raw) = (usn.swap_bytes(), slot.swap_bytes(), sequence.swap_bytes());
        let undo = u8::from(matches!(record, Record::Undo { .. }));
        let (line, mut rest) = (&mut self.line, self.sql.as_str());
        line.clear();
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(SQL_REDO_BYTES));
            write!(
                line,
                r#"{{"SCN":{scn},"TIMESTAMP":"{time}","XID":"{usn_raw:04X}{slot_raw:04X}{sequence_raw:08X}","OPERATION":"{operation}","OPERATION_CODE":{code},"#
            )?;
            match record {
                Record::Change { object, change, .. }
                | Record::Undo { object, change, .. }
                | Record::Lob { object, change, .. } => write!(
                    line,
                    r#""SEG_OWNER":"{}","TABLE_NAME":"{}","DATA_OBJ#":{object},"ROW_ID":"{}","#,
                    change.table.name.owner,
                    change.table.name.name,
                    if lob.is_some() { &NO_ROW_ID as &dyn std::fmt::Display } else { &change.row_id }
                )?,
                _ => write!(
                    line,
                    r#""SEG_OWNER":null,"TABLE_NAME":null,"DATA_OBJ#":0,"ROW_ID":"{NO_ROW_ID}","#
                )?,
            }
            write!(
                line,
                r#""ROLLBACK":{undo},"CSF":{},"RS_ID":" {address} ","SSN":0,"THREAD#":1,"STATUS":0,"USERNAME":"{USER}","SQL_REDO":"#,
                u8::from(!rest.is_empty())
            )?;
            serde_json::to_writer(&mut *line, piece)?;
            line.extend_from_slice(b"}\n");
        }
        self.records += 1;
        self.bytes += line.len() as u64;
        out.write_all(line)?;
        lob.map_or(Ok(()), |lob| self.write(xid, lob, out))
    }
}

/// The ROWID of a segment's row, with 64 rows to a block.
pub(crate) fn row_id(object: usize, row: u64) -> RowId {
    const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let digits = |(value, count): (u64, u32)| {
        (0..count).rev().map(move |place| char::from(DIGITS[(value >> (6 * place)) as usize % 64]))
    };
    let parts = [(object as u64, 6), (7, 3), (128 + row / 64, 6), (row % 64, 3)];
    RowId::parse(&parts.into_iter().flat_map(digits).collect::<String>()).expect("it has 18 digits")
}

/// Returns OPERATION and OPERATION_CODE.
fn statement(record: Record<'_>, sql: &mut String) -> (&'static str, u8) {
    let mut control = |text, operation| {
        sql.push_str(text);
        operation
    };
    let (change, set, undo) = match record {
        Record::Start => return control("set transaction read write;", ("START", 6)),
        Record::Commit => return control("commit;", ("COMMIT", 7)),
        Record::Rollback => return control("rollback;", ("ROLLBACK", 36)),
        Record::Lob { change: RowChange { table, after, .. }, column, .. } => {
            let (name, row) = (&table.name, after.as_ref().map(RowBuf::as_row).unwrap_or_default());
            push(
                sql,
                format_args!(
                    r#"update "{}"."{}" set "{}" = "#,
                    name.owner, name.name, table.columns[column].name
                ),
            );
            literal(row.get(column), sql);
            push(sql, format_args!(r#" where "ID" = '{}';"#, row.get(0)));
            return ("UPDATE", 3);
        }
        Record::Change { change, set, .. } => (change, set, false),
        Record::Undo { change, set, .. } => (change, set, true),
    };
    let table = &*change.table;
    let [old, new] = if undo { [&change.after, &change.before] } else { [&change.before, &change.after] };
    let [old, new] = [old, new].map(|image| image.as_ref().map(|row| row.as_row()));
    let (operation, op) = match (old, new) {
        (None, _) => (("INSERT", 1), Op::Insert),
        (_, None) => (("DELETE", 2), Op::Delete),
        _ => (("UPDATE", 3), Op::Update),
    };
    let verb = match op {
        Op::Insert => "insert into",
        Op::Delete => "delete from",
        _ => "update",
    };
    push(sql, format_args!(r#"{verb} "{}"."{}""#, table.name.owner, table.name.name));
    match new {
        Some(row) if op == Op::Insert => insert_lists(table, row, sql),
        Some(row) => {
            for (index, column) in set.iter().enumerate() {
                let lead = if index == 0 { " set" } else { "," };
                push(sql, format_args!(r#"{lead} "{}" = "#, table.columns[*column].name));
                literal(row.get(*column), sql);
            }
        }
        None => {}
    }
    match old {
        Some(_) if undo => push(sql, format_args!(" where ROWID = '{}'", change.row_id)),
        Some(row) => where_clause(table, row, sql),
        None => {}
    }
    sql.push(';');
    operation
}

fn insert_lists(table: &TableDef, row: Row<'_>, sql: &mut String) {
    for (index, column) in table.columns.iter().enumerate() {
        push(sql, format_args!(r#"{}"{}""#, if index == 0 { '(' } else { ',' }, column.name));
    }
    for (index, cell) in row.cells().enumerate() {
        sql.push_str(if index == 0 { ") values (" } else { "," });
        if table.columns[index].data_type.is_lob() {
            sql.push_str("EMPTY_CLOB()")
        } else {
            literal(cell.value(), sql)
        }
    }
    sql.push(')');
}

fn where_clause(table: &TableDef, row: Row<'_>, sql: &mut String) {
    let logged = table.columns.iter().zip(row.values()).filter(|(_, value)| *value != Value::Absent);
    for (index, (column, value)) in logged.enumerate() {
        push(sql, format_args!(r#" {} "{}" "#, if index == 0 { "where" } else { "and" }, column.name));
        sql.push_str(if value == Value::Null { "IS " } else { "= " });
        literal(value, sql);
    }
}

fn literal(value: Value<'_>, sql: &mut String) {
    match value {
        Value::Text(text) => push(sql, format_args!("'{}'", text.replace('\'', "''"))),
        Value::Number(number) => {
            let digits = number.as_str();
            // Oracle writes no zero before the point.
            push(sql, format_args!("'{}'", if digits.starts_with("0.") { &digits[1..] } else { digits }));
        }
        Value::Bytes(_) => push(sql, format_args!("HEXTORAW('{}')", value.to_string().to_lowercase())),
        Value::Date(time) => push(sql, format_args!("TO_DATE('{}', 'YYYY-MM-DD HH24:MI:SS')", seconds(time))),
        Value::Timestamp(time) => {
            push(sql, format_args!("TO_TIMESTAMP('{}.{:09}')", seconds(time), time.nanos))
        }
        Value::Null => sql.push_str("NULL"),
        other => unreachable!("no column's recipe makes {other:?}"),
    }
}

fn seconds(time: DateTime) -> String {
    let mut text = Vec::new();
    time.write_seconds(b' ', &mut text);
    text.into_iter().map(char::from).collect()
}

fn push(sql: &mut String, text: std::fmt::Arguments<'_>) {
    sql.write_fmt(text).expect("writing into memory");
}

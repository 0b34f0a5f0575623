//! A change as the statement that LogMiner would show in `SQL_REDO`.

use trail::model::{Column, DataType, Op, Row, Value};

use crate::format::text::write_shown;
use crate::format::{Operation, Spelling};

pub fn write(operation: &Operation, out: &mut Vec<u8>) {
    let Operation { table, change, .. } = *operation;
    let start = |verb: &str, out: &mut Vec<u8>| {
        out.extend_from_slice(verb.as_bytes());
        enclosed(b'"', &table.name.owner, out);
        out.push(b'.');
        enclosed(b'"', &table.name.name, out);
    };
    let (before, after) = (change.before.unwrap_or_default(), change.after.unwrap_or_default());
    match change.op {
        Op::Insert | Op::Read => {
            start("insert into ", out);
            let cells = || logged(&table.columns, after);
            list(cells(), ["(", ","], out, |(column, _), out| enclosed(b'"', &column.name, out));
            list(cells(), [") values (", ","], out, |(column, value), out| literal(column, value, out));
            out.push(b')');
        }
        Op::Update => {
            start("update ", out);
            let pairs = table.columns.iter().zip(after.cells().zip(before.values()));
            let changed = pairs.filter(|(_, (new, old))| !new.is_absent() && new.value() != *old);
            let mut changed = changed.map(|(column, (new, _))| (column, new.value())).peekable();
            // An update that changes nothing still has to set something.
            let idle = changed.peek().is_none().then(|| logged(&table.columns, after).next()).flatten();
            list(changed.chain(idle), [" set ", ", "], out, |(column, value), out| {
                equation(column, value, out)
            });
            write_where(operation, before, out);
        }
        Op::Delete => {
            start("delete from ", out);
            write_where(operation, before, out);
        }
        Op::Truncate | Op::Ddl => match change.statement {
            Some(statement) => return out.extend_from_slice(statement.as_bytes()),
            None => start("truncate table ", out),
        },
    }
    out.push(b';');
}

fn logged<'a>(columns: &'a [Column], row: Row<'a>) -> impl Iterator<Item = (&'a Column, Value<'a>)> {
    columns.iter().zip(row.values()).filter(|(_, value)| *value != Value::Absent)
}

/// Returns whether there was any item.
fn list<T>(
    items: impl Iterator<Item = T>,
    [first, between]: [&str; 2],
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>),
) -> bool {
    items.fold(false, |follows, item| {
        out.extend_from_slice(if follows { between } else { first }.as_bytes());
        write(item, out);
        true
    })
}

fn write_where(operation: &Operation, before: Row, out: &mut Vec<u8>) {
    let term = |(column, value): (&Column, Value), out: &mut Vec<u8>| {
        if value != Value::Null {
            return equation(column, value, out);
        }
        enclosed(b'"', &column.name, out);
        out.extend_from_slice(b" IS NULL");
    };
    let has_terms = list(logged(&operation.table.columns, before), [" where ", " and "], out, term);
    if !operation.row_id().is_empty() {
        out.extend_from_slice(if has_terms { b" and ROWID = " } else { b" where ROWID = " });
        enclosed(b'\'', operation.row_id(), out);
    }
}

fn equation(column: &Column, value: Value, out: &mut Vec<u8>) {
    enclosed(b'"', &column.name, out);
    out.extend_from_slice(b" = ");
    literal(column, value, out);
}

fn enclosed(quote: u8, text: &str, out: &mut Vec<u8>) {
    out.push(quote);
    for byte in text.bytes() {
        out.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == quote)));
    }
    out.push(quote);
}

fn literal(column: &Column, value: Value, out: &mut Vec<u8>) {
    let is_lob = column.data_type.is_lob();
    let (start, end) = match value {
        Value::Null | Value::Absent => return out.extend_from_slice(b"NULL"),
        Value::Unavailable => return out.extend_from_slice(b"Unsupported Type"),
        Value::Text("") if is_lob => return out.extend_from_slice(b"EMPTY_CLOB()"),
        Value::Bytes([]) if is_lob => return out.extend_from_slice(b"EMPTY_BLOB()"),
        Value::Text(text) => return enclosed(b'\'', text, out),
        Value::Bytes(bytes) => return write_shown(format_args!("HEXTORAW('{}')", hex::encode(bytes)), out),
        Value::Date(time) if time.year < 0 => ("TO_DATE('", "', 'SYYYY-MM-DD HH24:MI:SS')"),
        Value::Date(_) => ("TO_DATE('", "', 'YYYY-MM-DD HH24:MI:SS')"),
        Value::Timestamp(_) if !matches!(column.data_type, DataType::TimestampLocalTz { .. }) => {
            ("TO_TIMESTAMP('", "')")
        }
        Value::Timestamp(_) | Value::TimestampTz(..) => ("TO_TIMESTAMP_TZ('", "')"),
        Value::IntervalYm(_) => ("TO_YMINTERVAL('", "')"),
        Value::IntervalDs(_) => ("TO_DSINTERVAL('", "')"),
        Value::Number(_) | Value::Float(_) | Value::Double(_) | Value::Boolean(_) | Value::NonFinite(_) => {
            ("'", "'")
        }
    };
    out.extend_from_slice(start.as_bytes());
    Spelling::BLANK.write(value, out);
    out.extend_from_slice(end.as_bytes());
}

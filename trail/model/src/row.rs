//! A row image as one packed buffer: a cell for each column, each a tag byte and its payload.
//!
//! Every [`Row`] and [`Cell`] holds well-formed bytes: they were either written by [`RowBuf::push`] or
//! checked by [`Row::parse`]. Reading therefore neither fails nor allocates.

use std::fmt;
use std::ops::Range;

use super::decimal::is_plain;
use super::{DateTime, Decimal, IntervalDs, IntervalYm, NonFinite, Value, Zone};

const ABSENT: u8 = 0;
const NULL: u8 = 1;
const UNAVAILABLE: u8 = 2;
const TEXT: u8 = 3;
const NUMBER: u8 = 4;
const BYTES: u8 = 5;
const DATE: u8 = 6;
const TIMESTAMP: u8 = 7;
const TIMESTAMP_OFFSET: u8 = 8;
const TIMESTAMP_REGION: u8 = 9;
const INTERVAL_YM: u8 = 10;
const INTERVAL_DS: u8 = 11;
const FLOAT: u8 = 12;
const DOUBLE: u8 = 13;
const BOOLEAN: u8 = 14;
const NAN: u8 = 15;
const INFINITY: u8 = 16;
const NEGATIVE_INFINITY: u8 = 17;
const PADDED_NUMBER: u8 = 18;

const DATE_BYTES: usize = 7;
const TIMESTAMP_BYTES: usize = DATE_BYTES + 4;
/// A length below this is one byte; this byte announces a `u32`.
const LONG_LENGTH: u8 = 255;

/// A row image. Columns past its last cell are absent.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Row<'a>(&'a [u8]);

impl<'a> Row<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = bytes;
        while !rest.is_empty() {
            let (cell, after) = split_cell(rest)?;
            cell.is_well_formed().then_some(())?;
            rest = after;
        }
        Some(Self(bytes))
    }

    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// The cells that are stored, which may be fewer than the table has columns.
    #[inline]
    pub fn cells(self) -> Cells<'a> {
        Cells(self.0)
    }

    /// The value of each column, then [`Value::Absent`] without end. Zip it with the table's columns.
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        let mut cells = self.cells();
        std::iter::repeat_with(move || cells.next().map_or(Value::Absent, Cell::value))
    }

    pub fn get(self, column: usize) -> Value<'a> {
        self.cells().nth(column).map_or(Value::Absent, Cell::value)
    }
}

impl fmt::Debug for Row<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.cells().map(Cell::value)).finish()
    }
}

#[derive(Clone)]
pub struct Cells<'a>(&'a [u8]);

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    #[inline]
    fn next(&mut self) -> Option<Cell<'a>> {
        let (cell, rest) = split_cell(self.0)?;
        self.0 = rest;
        Some(cell)
    }
}

/// One column, still packed. It can be compared or copied to another row without decoding it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell<'a> {
    packed: &'a [u8],
    payload_start: u8,
}

#[inline]
fn split_cell(bytes: &[u8]) -> Option<(Cell<'_>, &[u8])> {
    let (payload_start, payload_len) = match *bytes.first()? {
        ABSENT | NULL | UNAVAILABLE | NAN | INFINITY | NEGATIVE_INFINITY => (1, 0),
        TEXT | NUMBER | BYTES | TIMESTAMP_REGION | PADDED_NUMBER => match *bytes.get(1)? {
            LONG_LENGTH => (6, u32::from_le_bytes(*bytes[2..].first_chunk()?) as usize),
            len => (2, len.into()),
        },
        DATE => (1, DATE_BYTES),
        TIMESTAMP => (1, TIMESTAMP_BYTES),
        TIMESTAMP_OFFSET => (1, TIMESTAMP_BYTES + 2),
        INTERVAL_YM | DOUBLE => (1, 8),
        INTERVAL_DS => (1, 12),
        FLOAT => (1, 4),
        BOOLEAN => (1, 1),
        _ => return None,
    };
    let (packed, rest) = bytes.split_at_checked(usize::from(payload_start) + payload_len)?;
    Some((Cell { packed, payload_start }, rest))
}

impl<'a> Cell<'a> {
    pub const ABSENT: Cell<'static> = Cell { packed: &[ABSENT], payload_start: 1 };
    pub const NULL: Cell<'static> = Cell { packed: &[NULL], payload_start: 1 };

    /// They are also a row of this one cell.
    pub fn as_bytes(self) -> &'a [u8] {
        self.packed
    }

    #[inline]
    pub fn is_absent(self) -> bool {
        self.packed[0] == ABSENT
    }

    #[inline(always)]
    pub fn value(self) -> Value<'a> {
        let payload = self.payload();
        match self.packed[0] {
            ABSENT => Value::Absent,
            NULL => Value::Null,
            TEXT => Value::Text(checked_text(payload)),
            NUMBER => Value::Number(Decimal::plain(checked_text(payload))),
            PADDED_NUMBER => Value::Number(Decimal {
                plain: checked_text(&payload[2..]),
                zeros: u16::from_le_bytes(array(payload)),
            }),
            BYTES => Value::Bytes(payload),
            DATE => Value::Date(read_time(payload)),
            TIMESTAMP => Value::Timestamp(read_time(payload)),
            TIMESTAMP_OFFSET => {
                let minutes = i16::from_le_bytes(array(&payload[TIMESTAMP_BYTES..]));
                Value::TimestampTz(read_time(payload), Zone::Offset(minutes))
            }
            TIMESTAMP_REGION => Value::TimestampTz(
                read_time(payload),
                Zone::Region(checked_text(&payload[TIMESTAMP_BYTES..])),
            ),
            INTERVAL_YM => Value::IntervalYm(IntervalYm { months: i64::from_le_bytes(array(payload)) }),
            INTERVAL_DS => Value::IntervalDs(IntervalDs {
                seconds: i64::from_le_bytes(array(payload)),
                nanos: i32::from_le_bytes(array(&payload[8..])),
            }),
            FLOAT => Value::Float(f32::from_le_bytes(array(payload))),
            DOUBLE => Value::Double(f64::from_le_bytes(array(payload))),
            BOOLEAN => Value::Boolean(payload[0] != 0),
            NAN => Value::NonFinite(NonFinite::NaN),
            INFINITY => Value::NonFinite(NonFinite::Infinity),
            NEGATIVE_INFINITY => Value::NonFinite(NonFinite::NegativeInfinity),
            _ => Value::Unavailable,
        }
    }

    #[inline]
    fn payload(self) -> &'a [u8] {
        &self.packed[self.payload_start.into()..]
    }

    #[inline]
    fn is_well_formed(self) -> bool {
        let payload = self.payload();
        let is_text = |bytes: &[u8]| bytes.is_ascii() || str::from_utf8(bytes).is_ok();
        match self.packed[0] {
            TEXT => is_text(payload),
            NUMBER => is_plain(payload),
            PADDED_NUMBER => payload.get(2..).is_some_and(is_plain),
            DATE | TIMESTAMP | TIMESTAMP_OFFSET => read_time(payload).is_valid(),
            TIMESTAMP_REGION => {
                payload.get(TIMESTAMP_BYTES..).is_some_and(is_text) && read_time(payload).is_valid()
            }
            _ => true,
        }
    }
}

#[inline]
#[expect(unsafe_code, reason = "checking the text again on every read doubles the cost of reading a row")]
fn checked_text(bytes: &[u8]) -> &str {
    // SAFETY: a cell's text was a `str` in `RowBuf::push`, or was checked by `Cell::is_well_formed`.
    unsafe { str::from_utf8_unchecked(bytes) }
}

#[inline]
fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("the tag fixes the payload's length")
}

#[inline]
fn read_time(payload: &[u8]) -> DateTime {
    let [year_low, year_high, month, day, hour, minute, second] = array(payload);
    let nanos = payload[DATE_BYTES..].first_chunk().map_or(0, |nanos| u32::from_le_bytes(*nanos));
    DateTime { year: i16::from_le_bytes([year_low, year_high]), month, day, hour, minute, second, nanos }
}

/// Builds a row, column by column. Reuse one to avoid allocating for each row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RowBuf(Vec<u8>);

impl RowBuf {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Becomes a copy of `row`, in the room that it already has.
    pub fn set(&mut self, row: Row<'_>) {
        row.0.clone_into(&mut self.0);
    }

    /// Becomes `top`, with the cells of `base` where `top` has none.
    pub fn set_overlaid(&mut self, top: &SparseRow, base: &SparseRow) {
        self.0.clear();
        if base.is_scattered || top.width() > base.width() {
            for column in 0..top.width().max(base.width()) {
                let cell = top.cell(column);
                self.push_cell(if cell.is_absent() { base.cell(column) } else { cell });
            }
            return;
        }
        let mut copied = 0;
        for (new, old) in top.spans.iter().zip(&base.spans).filter(|(new, _)| new.start < new.end) {
            self.0.extend_from_slice(&base.cells.0[copied..old.start]);
            self.0.extend_from_slice(&top.cells.0[new.clone()]);
            copied = old.end;
        }
        self.0.extend_from_slice(&base.cells.0[copied..]);
    }

    #[inline]
    pub fn as_row(&self) -> Row<'_> {
        Row(&self.0)
    }

    #[inline]
    pub fn push_cell(&mut self, cell: Cell<'_>) {
        self.0.extend_from_slice(cell.packed);
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value<'_>) {
        match value {
            Value::Absent => self.0.push(ABSENT),
            Value::Null => self.0.push(NULL),
            Value::Unavailable => self.0.push(UNAVAILABLE),
            Value::Text(text) => self.push_sized(TEXT, &[], text.as_bytes()),
            Value::Number(Decimal { plain, zeros: 0 }) => self.push_sized(NUMBER, &[], plain.as_bytes()),
            Value::Number(Decimal { plain, zeros }) => {
                self.push_sized(PADDED_NUMBER, &zeros.to_le_bytes(), plain.as_bytes());
            }
            Value::Bytes(bytes) => self.push_sized(BYTES, &[], bytes),
            Value::Date(time) => self.push_fixed(DATE, &time_bytes(time)[..DATE_BYTES], &[]),
            Value::Timestamp(time) => self.push_fixed(TIMESTAMP, &time_bytes(time), &[]),
            Value::TimestampTz(time, Zone::Offset(minutes)) => {
                self.push_fixed(TIMESTAMP_OFFSET, &time_bytes(time), &minutes.to_le_bytes());
            }
            Value::TimestampTz(time, Zone::Region(region)) => {
                self.push_sized(TIMESTAMP_REGION, &time_bytes(time), region.as_bytes());
            }
            Value::IntervalYm(interval) => self.push_fixed(INTERVAL_YM, &interval.months.to_le_bytes(), &[]),
            Value::IntervalDs(IntervalDs { seconds, nanos }) => {
                self.push_fixed(INTERVAL_DS, &seconds.to_le_bytes(), &nanos.to_le_bytes());
            }
            Value::Float(float) => self.push_fixed(FLOAT, &float.to_le_bytes(), &[]),
            Value::Double(double) => self.push_fixed(DOUBLE, &double.to_le_bytes(), &[]),
            Value::Boolean(boolean) => self.push_fixed(BOOLEAN, &[boolean.into()], &[]),
            Value::NonFinite(NonFinite::NaN) => self.0.push(NAN),
            Value::NonFinite(NonFinite::Infinity) => self.0.push(INFINITY),
            Value::NonFinite(NonFinite::NegativeInfinity) => self.0.push(NEGATIVE_INFINITY),
        }
    }

    #[inline(always)]
    fn push_fixed(&mut self, tag: u8, head: &[u8], tail: &[u8]) {
        self.0.push(tag);
        self.0.extend_from_slice(head);
        if !tail.is_empty() {
            self.0.extend_from_slice(tail);
        }
    }

    #[inline(always)]
    fn push_sized(&mut self, tag: u8, head: &[u8], tail: &[u8]) {
        match head.len() + tail.len() {
            len if len < LONG_LENGTH.into() => self.0.extend_from_slice(&[tag, len as u8]),
            len => {
                let len = u32::try_from(len).expect("sources cap a value far below 4 GiB");
                self.push_fixed(tag, &[LONG_LENGTH], &len.to_le_bytes());
            }
        }
        if !head.is_empty() {
            self.0.extend_from_slice(head);
        }
        self.0.extend_from_slice(tail);
    }
}

#[inline]
fn time_bytes(time: DateTime) -> [u8; TIMESTAMP_BYTES] {
    debug_assert!(time.is_valid(), "no reader would take {time:?}");
    let ([y0, y1], [n0, n1, n2, n3]) = (time.year.to_le_bytes(), time.nanos.to_le_bytes());
    [y0, y1, time.month, time.day, time.hour, time.minute, time.second, n0, n1, n2, n3]
}

/// Builds a row from values that come in any order. Columns that are never set are absent.
#[derive(Clone, Debug, Default)]
pub struct SparseRow {
    cells: RowBuf,
    /// Where each column's cell lies in `cells`. Empty if it has none.
    spans: Vec<Range<usize>>,
    /// Unless it is, `cells` is the row.
    is_scattered: bool,
}

impl SparseRow {
    #[inline]
    pub fn clear(&mut self) {
        self.is_scattered = false;
        self.cells.clear();
        self.spans.clear();
    }

    /// One more than the highest column that has been set.
    pub fn width(&self) -> usize {
        self.spans.len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.cells.0.capacity() + self.spans.capacity() * size_of::<Range<usize>>()
    }

    #[inline(always)]
    pub fn set(&mut self, column: usize, value: Value<'_>) {
        let start = self.cells.0.len();
        self.cells.push(value);
        if column == self.spans.len() {
            self.spans.push(start..self.cells.0.len());
        } else {
            self.scatter(column, start..self.cells.0.len());
        }
    }

    fn scatter(&mut self, column: usize, span: Range<usize>) {
        self.is_scattered = true;
        self.spans.resize(self.spans.len().max(column + 1), 0..0);
        self.spans[column] = span;
    }

    #[inline]
    pub fn cell(&self, column: usize) -> Cell<'_> {
        self.spans
            .get(column)
            .and_then(|span| split_cell(&self.cells.0[span.clone()]))
            .map_or(Cell::ABSENT, |(cell, _)| cell)
    }
}

/// Rows one after the other in one buffer.
#[derive(Clone, Debug, Default)]
pub struct RowList {
    bytes: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl RowList {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.spans.clear();
    }

    /// Of all rows together.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    #[inline]
    pub fn heap_bytes(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Range<usize>>()
    }

    /// Returns the row's index.
    #[inline]
    pub fn push(&mut self, row: Row<'_>) -> usize {
        self.spans.push(self.bytes.len()..self.bytes.len() + row.0.len());
        self.bytes.extend_from_slice(row.0);
        self.spans.len() - 1
    }

    #[inline]
    pub fn get(&self, index: usize) -> Row<'_> {
        Row(&self.bytes[self.spans[index].clone()])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> {
        self.spans.iter().map(|span| Row(&self.bytes[span.clone()]))
    }
}

impl From<Row<'_>> for RowBuf {
    fn from(row: Row<'_>) -> Self {
        Self(row.0.to_vec())
    }
}

impl<'a> FromIterator<Value<'a>> for RowBuf {
    fn from_iter<I: IntoIterator<Item = Value<'a>>>(values: I) -> Self {
        let mut row = Self::default();
        values.into_iter().for_each(|value| row.push(value));
        row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_kind(long: &str) -> Vec<Value<'_>> {
        let time = DateTime::parse("2024-02-29 23:59:58.000000007").unwrap();
        vec![
            Value::Absent,
            Value::Null,
            Value::Unavailable,
            Value::Text("é"),
            Value::Text(long),
            Value::Number(Decimal::from_plain("-0.5").unwrap()),
            Value::Number(Decimal::from_padded("10.00").unwrap()),
            Value::Bytes(&[0, 255]),
            Value::Date(DateTime { nanos: 0, ..time }),
            Value::Timestamp(time),
            Value::TimestampTz(time, Zone::Offset(-210)),
            Value::TimestampTz(time, Zone::Region("Europe/Berlin")),
            Value::IntervalYm(IntervalYm { months: -11 }),
            Value::IntervalDs(IntervalDs { seconds: -5, nanos: -1 }),
            Value::Float(1.5),
            Value::Double(f64::NEG_INFINITY),
            Value::Boolean(true),
            Value::Text(""),
            Value::NonFinite(NonFinite::NaN),
            Value::NonFinite(NonFinite::Infinity),
            Value::NonFinite(NonFinite::NegativeInfinity),
        ]
    }

    #[test]
    fn every_kind_of_value_reads_back() {
        let long = "x".repeat(255);
        let values = every_kind(&long);
        let row: RowBuf = values.iter().copied().collect();
        let parsed = Row::parse(row.as_row().as_bytes()).unwrap();
        assert_eq!(parsed.cells().map(Cell::value).collect::<Vec<_>>(), values);
        assert_eq!(parsed.get(values.len()), Value::Absent);
    }

    #[test]
    fn an_overlay_takes_each_columns_last_value_whatever_their_order() {
        let (values, mut random, mut row) =
            (every_kind("abc"), fastrand::Rng::with_seed(2), RowBuf::default());
        for _ in 0..2000 {
            let mut expected = Vec::new();
            let [base, top] = [(); 2].map(|()| {
                let (mut sparse, is_in_order) = (SparseRow::default(), random.bool());
                for next in 0..random.usize(..6) {
                    let column = if is_in_order { next } else { random.usize(..6) };
                    expected.resize(expected.len().max(column + 1), Value::Absent);
                    expected[column] = values[random.usize(1..values.len())];
                    sparse.set(column, expected[column]);
                }
                sparse
            });
            row.set_overlaid(&top, &base);
            assert_eq!(row, expected.into_iter().collect());
        }
    }

    #[test]
    fn a_row_that_parses_is_safe_to_read() {
        let row: RowBuf = every_kind("abc").into_iter().collect();
        let mut random = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for _ in 0..20_000 {
            let mut bytes = row.as_row().as_bytes().to_vec();
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
            match Row::parse(&bytes) {
                Some(row) => row.cells().for_each(|cell| {
                    assert!(String::from_utf8(cell.value().to_string().into_bytes()).is_ok());
                }),
                None => refused += 1,
            }
        }
        assert!(refused > 1000);
    }
}

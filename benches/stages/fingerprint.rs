//! Sums up a sequence of changes, so that an output can be held against the workload's own record.

use std::hash::{DefaultHasher, Hash, Hasher};

use apache_avro::types::Value as Avro;
use trail::model::{Change, Row, RowBuf, Transaction};
use trail::{Event, Reader, Start, TrailPath, disk};
use workload::Committed;

use crate::Result;

/// Of changes in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    changes: usize,
    hash: u64,
}

/// A row's values as text.
type Image = Option<Vec<String>>;

impl Fingerprint {
    fn add(&mut self, change: impl Hash) {
        let mut hasher = DefaultHasher::new();
        (self.hash, change).hash(&mut hasher);
        *self = Self { changes: self.changes + 1, hash: hasher.finish() };
    }

    pub fn expect(self, expected: Self) -> Result {
        if self == expected {
            Ok(())
        } else {
            Err(format!("the output is {self:?}, not {expected:?}").into())
        }
    }

    pub fn add_exactly(&mut self, committed: &Committed) {
        for change in &committed.changes {
            self.add_change(&committed.transaction, &change.as_change());
        }
    }

    fn add_change(&mut self, transaction: &Transaction, change: &Change<'_>) {
        let images = [change.before, change.after].map(|image| image.map(logged_bytes));
        self.add((transaction.xid.key(), transaction.commit_scn, change.op, images));
    }

    /// To be held against [`Fingerprint::add_exactly`].
    pub fn of_trail(trail: TrailPath) -> Result<Self> {
        let (mut reader, mut found) = (Reader::new(disk::os(), trail, None, Start::First), Self::default());
        loop {
            match reader.read()? {
                Event::Change(entry) => found.add_change(entry.transaction, &entry.change),
                Event::Wait(wait) => return Ok(wait.into_end().map(|()| found)?),
                Event::Begin { .. } | Event::Commit(_) => {}
            }
        }
    }

    pub fn add_values(&mut self, committed: &Committed) {
        for change in &committed.changes {
            self.add_texts(
                change.op.name(),
                [&change.before, &change.after].map(|row| row.as_ref().map(texts)),
            );
        }
    }

    /// As a layout with one image has them, which stands for the one after.
    pub fn add_rows(&mut self, committed: &Committed) {
        for change in &committed.changes {
            self.add_texts(
                change.op.name(),
                [None, change.after.as_ref().or(change.before.as_ref()).map(texts)],
            );
        }
    }

    /// Formats differ in how they name an operation and how they punctuate a time.
    fn add_texts(&mut self, op: &str, mut images: [Image; 2]) {
        for text in images.iter_mut().flatten().flatten().filter(|text| text.contains(':')) {
            text.retain(|c| c.is_ascii_digit());
            text.truncate(text.trim_end_matches('0').len());
        }
        self.add((op.bytes().next().map(|letter| letter.to_ascii_uppercase()), images));
    }

    /// A record of the format `json`, or a line of `trail dump --json`.
    pub fn add_json(&mut self, line: &str) -> Result {
        let change: serde_json::Value = serde_json::from_str(line)?;
        let text =
            |value: &serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let images =
            ["before", "after"].map(|side| Some(change[side].as_object()?.values().map(text).collect()));
        self.add_texts(change["op_type"].as_str().or(change["op"].as_str()).unwrap_or_default(), images);
        Ok(())
    }

    /// A record of the format `avro_op`.
    pub fn add_avro(&mut self, record: Avro) {
        let (mut op, mut images) = (String::new(), [None, None]);
        for (name, value) in fields(record).unwrap_or_default() {
            let image =
                |value| Some(fields(value)?.into_iter().filter_map(|field| avro_text(field.1)).collect());
            match name.as_str() {
                "op_type" => op = avro_text(value).unwrap_or_default(),
                "before" => images[0] = image(value),
                "after" => images[1] = image(value),
                _ => {}
            }
        }
        self.add_texts(&op, images);
    }
}

/// A source may leave out the absent cells at a row's end.
fn logged_bytes(row: Row<'_>) -> &[u8] {
    let spare =
        row.cells().fold(0, |spare, cell| if cell.is_absent() { spare + cell.as_bytes().len() } else { 0 });
    &row.as_bytes()[..row.as_bytes().len() - spare]
}

fn texts(row: &RowBuf) -> Vec<String> {
    row.as_row().cells().map(|cell| cell.value().to_string()).collect()
}

fn fields(value: Avro) -> Option<Vec<(String, Avro)>> {
    match value {
        Avro::Record(fields) => Some(fields),
        Avro::Union(_, value) => fields(*value),
        _ => None,
    }
}

/// `None` for the flag that says that a column is there.
fn avro_text(value: Avro) -> Option<String> {
    match value {
        Avro::Boolean(false) => None,
        Avro::Union(_, value) => avro_text(*value),
        Avro::String(text) => Some(text),
        Avro::Long(integer) => Some(integer.to_string()),
        Avro::Double(double) => Some(double.to_string()),
        other => Some(format!("{other:?}")),
    }
}

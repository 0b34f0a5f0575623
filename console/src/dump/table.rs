//! Changes as people read them: a line for each, or with headers, a block for each.

use std::path::{Path, PathBuf};

use groups::text::{literal, local_time, local_time_exact, printable};
use trail::disk::{self, Access};
use trail::model::{Transaction, Value};
use trail::{Digits, Entry, Header, IoContext, Position, Result, Seqno, TrailPath};

use super::View;
use super::search::images;

const VALUE_CHARS: usize = 60;
const HEX_ROW_BYTES: usize = 16;

pub struct Table {
    headers: bool,
    hex: bool,
    /// Of the last change shown.
    file: Option<PathBuf>,
    place: Option<(TrailPath, Seqno)>,
    transaction: Option<Transaction>,
}

impl Table {
    pub fn new(headers: bool, hex: bool) -> Self {
        Self { headers, hex, file: None, place: None, transaction: None }
    }

    fn enter_file(&mut self, trail: &TrailPath, seqno: Seqno) -> Result<String> {
        if self.place.as_ref().is_some_and(|place| place.0 == *trail && place.1 == seqno) {
            return Ok(String::new());
        }
        let is_first = self.place.replace((trail.clone(), seqno)).is_none();
        let short = trail.file(seqno, Digits::Six);
        let path = self.file.insert(if short.exists() { short } else { trail.file(seqno, Digits::Nine) });
        Ok(match (self.headers, is_first) {
            (true, _) => file_header(path)?,
            (false, true) => line(["POS", "COMMIT TIME", "COMMIT SCN", "XID", "OP", "TABLE", "VALUES"]),
            (false, false) => String::new(),
        })
    }
}

impl View for Table {
    fn change(&mut self, trail: &TrailPath, entry: &Entry<'_>, text: &mut Vec<u8>) -> Result<()> {
        text.extend(self.enter_file(trail, entry.position.seqno)?.as_bytes());
        if self.headers && self.transaction.as_ref() != Some(entry.transaction) {
            text.extend(transaction_header(self.transaction.insert(entry.transaction.clone())).as_bytes());
        }
        text.extend(if self.headers { block(entry) } else { summary(entry) }.as_bytes());
        Ok(())
    }

    fn record(&mut self, _: &TrailPath, at: Position, end: Position, text: &mut Vec<u8>) -> Result<()> {
        let Some(path) = self.file.as_ref().filter(|_| self.hex) else { return Ok(()) };
        let mut bytes = vec![0; (end.rba.0 - at.rba.0) as usize];
        let file = disk::os().open(path, Access::Read).doing("open", path)?;
        file.read_at(at.rba.0, &mut bytes).doing("read", path)?;
        for (row, bytes) in bytes.chunks(HEX_ROW_BYTES).enumerate() {
            let digits: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
            let shown =
                bytes.iter().map(|byte| if (b' '..=b'~').contains(byte) { char::from(*byte) } else { '.' });
            let (rba, shown) = (at.rba.plus(row * HEX_ROW_BYTES), shown.collect::<String>());
            text.extend(format!("  {rba:>10}  {digits:48}| {shown}\n").as_bytes());
        }
        Ok(())
    }
}

fn line([pos, time, scn, xid, op, table, values]: [&str; 7]) -> String {
    format!("{pos:20}  {time:19}  {scn:>10}  {xid:13}  {op:8}  {table:20}  {values}\n")
}

fn summary(entry: &Entry<'_>) -> String {
    let Entry { position, transaction, table, change, .. } = entry;
    let [before, after] = [change.before, change.after].map(|row| row.unwrap_or_default().values());
    let columns = table.columns.iter().zip(before.zip(after)).filter_map(|(column, values)| {
        let shown = match values {
            (Value::Absent, Value::Absent) => return None,
            (value, Value::Absent) | (Value::Absent, value) => brief(value),
            (old, new) if old == new => brief(new),
            (old, new) => format!("{} -> {}", brief(old), brief(new)),
        };
        Some(format!("{}={shown}", printable(&column.name)))
    });
    let values = change.statement.map_or_else(|| columns.collect::<Vec<_>>().join(", "), printable);
    let (scn, xid) = (transaction.commit_scn.to_string(), transaction.xid.to_string());
    let (time, name) = (local_time(transaction.commit_time), printable(&table.name.to_string()));
    line([&position.pos(), &time, &scn, &xid, change.op.name(), &name, &values])
}

fn brief(value: Value<'_>) -> String {
    let text = literal(value);
    groups::text::shortened(&text, VALUE_CHARS)
}

fn file_header(path: &Path) -> Result<String> {
    if goldengate_source::is_trail_file(path)? {
        let header = goldengate_source::FileHeader::of_file(path)?.map(|header| header.to_string());
        return Ok(format!("File {}: {}\n", path.display(), header.unwrap_or_default()));
    }
    let header =
        Header::of_file(&*disk::os(), path)?.map(|Header { version, trail, seqno, created, .. }| {
            format!("trail {trail}, sequence {seqno}, format {version}, created {}", local_time(created))
        });
    Ok(format!("File {}: {}\n", path.display(), header.unwrap_or_default()))
}

fn transaction_header(transaction: &Transaction) -> String {
    let facts = [
        ("committed", local_time_exact(transaction.commit_time)),
        ("database", printable(&transaction.source.database)),
        ("incarnation", transaction.source.incarnation.map(|number| number.to_string()).unwrap_or_default()),
        ("container", printable(&transaction.container)),
        ("user", printable(&transaction.user)),
        ("thread", transaction.thread.to_string()),
        ("redo address", transaction.address.map(|address| address.to_string()).unwrap_or_default()),
    ];
    let known =
        facts.iter().filter(|(_, fact)| !fact.is_empty()).map(|(label, fact)| format!(", {label} {fact}"));
    format!("\nIn {transaction}{}\n", known.collect::<String>())
}

fn block(entry: &Entry<'_>) -> String {
    let Entry { position, index, table, change, .. } = entry;
    let row_id = change.row_id.map(|row_id| format!(", ROWID {row_id}")).unwrap_or_default();
    let (pos, op, name) = (position.pos(), change.op, printable(&table.name.to_string()));
    let mut text = format!("{pos}  {op} {name}, change {index}, SCN {}{row_id}\n", change.scn);
    text.extend(change.statement.map(|statement| format!("    statement: {}\n", printable(statement))));
    text.extend(
        change
            .tokens
            .iter()
            .map(|(name, value)| format!("    token {}: {}\n", printable(name), printable(value))),
    );
    let images = Vec::from_iter(images(change));
    for (at, column) in table.columns.iter().enumerate().filter(|_| !images.is_empty()) {
        let values: Vec<_> = images.iter().map(|row| literal(row.get(at))).collect();
        let key = if table.key.contains(&at) { "key" } else { "" };
        let (name, data_type) = (printable(&column.name), printable(&column.type_name()));
        text += &format!("    {key:3} {name:24} {data_type:16} {}\n", values.join(" -> "));
    }
    text
}

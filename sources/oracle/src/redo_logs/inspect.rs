//! `extract inspect`: a log's header, what it holds, and single records.

use std::collections::BTreeMap;
use std::path::Path;

use groups::text::{labelled, plural, printable, size};
use redo::vector::{Opcode, RowOp, RowOpKind, Vector};
use redo::{
    Batch, ByteOrder, Container, Dictionary, LogHeader, LogReader, Malformed, Progress, ReadAhead, Record,
};
use trail::model::{LogAddress, Scn, Value};
use trail::{Error, Result};

/// With no record chosen, the header and the counts are shown.
#[derive(Clone, Debug, Default)]
pub struct Inspection<'a> {
    /// To name the objects.
    pub dictionary: Option<&'a Path>,
    pub address: Option<LogAddress>,
    pub scn: Option<Scn>,
    pub object: Option<u32>,
}

type Names = BTreeMap<(Container, u32), String>;

#[derive(Default)]
struct Counts {
    writes: u64,
    records: u64,
    with_changes: u64,
    opcodes: BTreeMap<Opcode, u64>,
    /// Undo records of rows, and of anything else.
    objects: BTreeMap<(Container, u32), [u64; 2]>,
}

/// Gives its text to `print`, some lines at a time. All before a damaged block is shown.
pub fn inspect(
    path: &Path,
    inspection: &Inspection<'_>,
    print: &mut dyn FnMut(&str) -> Result<()>,
) -> Result<()> {
    let names = inspection
        .dictionary
        .map(Dictionary::load)
        .transpose()?
        .map(|dictionary| names(&dictionary))
        .unwrap_or_default();
    let reader = LogReader::open(path)?;
    let chooses = inspection.address.is_some() || inspection.scn.is_some() || inspection.object.is_some();
    if !chooses {
        print(&header(path, reader.header()))?;
    }
    let (mut counts, mut shown) = (Counts::default(), 0);
    let (mut reader, mut batch) = (ReadAhead::start(reader)?, Batch::default());
    let outcome = loop {
        match reader.read(&mut batch) {
            Ok(Progress::Read) => counts.writes += batch.writes() as u64,
            Ok(Progress::End) => break Ok(()),
            Ok(Progress::Short(shortfall)) => break Err(shortfall.into()),
            Err(error) => break Err(error),
        }
        for record in batch.records() {
            if !chooses {
                counts.add(&record);
            } else if inspection.chooses(&record) {
                shown += 1;
                print(&describe(&record, &names))?;
            }
        }
    };
    if !chooses {
        print(&counts.tables(&names))?;
    } else if shown == 0 && outcome.is_ok() {
        return Err(Error::data(format!("{} has no such record", path.display()))
            .hint("Without options, this command shows the log's sequence, SCNs and objects."));
    }
    outcome
}

impl Inspection<'_> {
    fn chooses(&self, record: &Record<'_>) -> bool {
        let touches = |object| {
            record.vectors().flatten().any(|vector| object_of(&vector).is_some_and(|found| found.0 == object))
        };
        self.address.is_none_or(|address| address == record.origin.address)
            && self.scn.is_none_or(|scn| scn == record.scn)
            && self.object.is_none_or(|object| record.holds_changes() && touches(object))
    }
}

/// With what the undo record is of.
fn object_of(vector: &Vector<'_>) -> Option<(u32, Opcode)> {
    let header = match vector.opcode {
        _ if vector.is_encrypted() => return None,
        Opcode::UNDO => vector.as_undo().ok()?.header,
        Opcode::UNDO_APPLIED | Opcode::UNDO_APPLIED_IN_HEADER => vector.as_undo_applied().ok()?,
        _ => return None,
    };
    Some((header.object, header.undoes))
}

fn names(dictionary: &Dictionary) -> Names {
    let of_table = |table: &redo::dictionary::Table| {
        let (container, name) = (table.con_id, printable(&format!("{}.{}", table.owner, table.table)));
        table.objects().map(|object| ((container, object.obj), name.clone())).collect::<Vec<_>>()
    };
    dictionary.tables.iter().flat_map(of_table).collect()
}

fn header(path: &Path, log: &LogHeader) -> String {
    let order = if log.format.order == ByteOrder::Big { "big" } else { "little" };
    let bytes = size(u64::from(log.blocks) * log.block_size as u64);
    let lines = [
        ("Log", path.display().to_string()),
        ("Database", format!("{}, {} (SCN {})", log.database, log.incarnation, log.resetlogs_scn)),
        ("Thread", log.thread.to_string()),
        ("Sequence", log.sequence.to_string()),
        ("Compatible", log.format.version.to_string()),
        ("Blocks", format!("{} of {} bytes ({bytes}), {order}-endian", log.blocks, log.block_size)),
        ("First SCN", format!("{} at {}", log.first_scn, Value::Date(log.first_time))),
        ("Next SCN", format!("{} at {}", log.next_scn, Value::Date(log.next_time))),
    ];
    lines.map(|(label, text)| labelled(label, &text)).concat()
}

impl Counts {
    fn add(&mut self, record: &Record<'_>) {
        self.records += 1;
        if !record.holds_changes() {
            return;
        }
        self.with_changes += 1;
        for vector in record.vectors() {
            let Ok(vector) = vector
                .inspect_err(|cause| tracing::warn!("the record at {}: {cause}", record.origin.address))
            else {
                break;
            };
            *self.opcodes.entry(vector.opcode).or_default() += 1;
            if let Some((object, undoes)) = object_of(&vector).filter(|_| vector.opcode == Opcode::UNDO) {
                self.objects.entry((vector.container, object)).or_default()
                    [usize::from(undoes != Opcode::ROW_UNDO)] += 1;
            }
        }
    }

    fn tables(&self, names: &Names) -> String {
        let records = format!(
            "{} in {}, {} with changes",
            self.records,
            plural(self.writes, "write"),
            self.with_changes
        );
        let mut lines =
            vec![labelled("Records", &records), format!("{:<8}{:>10}  Meaning", "Opcode", "Vectors")];
        lines.extend(
            self.opcodes
                .iter()
                .map(|(opcode, count)| format!("{opcode:<8}{count:>10}  {}", opcode.meaning().unwrap_or(""))),
        );
        lines.push(format!(
            "\n{:<10}{:>10}{:>12}{:>12}  Table",
            "Container", "Object", "Row undo", "Other undo"
        ));
        lines.extend(self.objects.iter().map(|(key @ (container, object), [rows, others])| {
            format!(
                "{:<10}{object:>10}{rows:>12}{others:>12}  {}",
                container.0,
                names.get(key).map_or("", String::as_str)
            )
        }));
        lines.iter().map(|line| format!("{}\n", line.trim_end_matches(' '))).collect()
    }
}

/// Only what is understood is shown: the other bytes of a record hold stale memory.
fn describe(record: &Record<'_>, names: &Names) -> String {
    let (address, time, bytes) =
        (record.origin.address, Value::Date(record.origin.time), record.bytes().len());
    let mut lines =
        vec![format!("Record {address}, SCN {} ({}), {time}, {bytes} bytes", record.scn, record.sub_scn)];
    lines.extend((!record.holds_changes()).then(|| "  a note of blocks that were written".to_owned()));
    for vector in record.vectors().take_while(|_| record.holds_changes()) {
        if let Err(cause) = vector.and_then(|vector| describe_vector(&vector, names, &mut lines)) {
            lines.push(format!("    malformed: {cause}"));
        }
    }
    lines.join("\n") + "\n\n"
}

fn describe_vector(vector: &Vector<'_>, names: &Names, lines: &mut Vec<String>) -> Result<(), Malformed> {
    let (opcode, lengths) = (vector.opcode, vector.fields().map(|field| field.len()).collect::<Vec<_>>());
    let meaning = opcode.meaning().map(|meaning| format!("{meaning}; ")).unwrap_or_default();
    lines.push(format!("  {opcode:<6}{meaning}container {}, field lengths {lengths:?}", vector.container.0));
    let object = |number: u32| {
        format!(
            "object {number}{}",
            names.get(&(vector.container, number)).map(|name| format!(" ({name})")).unwrap_or_default()
        )
    };
    let text = |bytes: &[u8]| printable(&String::from_utf8_lossy(bytes));
    let mut row = None;
    let detail = match opcode {
        _ if vector.is_encrypted() => Some("encrypted".to_owned()),
        Opcode::BEGIN => Some(vector.slot_xid()?)
            .filter(|xid| xid.sequence != 0)
            .map(|xid| format!("transaction {xid} begins")),
        Opcode::END => {
            let end = vector.as_end()?;
            Some(format!(
                "transaction {} {}",
                end.xid,
                if end.rolled_back { "is rolled back" } else { "commits" }
            ))
        }
        Opcode::UNDO => {
            let undo = vector.as_undo()?;
            let (header, part) = (undo.header, if undo.header.is_split() { "a part of the " } else { "" });
            row = (header.undoes == Opcode::ROW_UNDO && !header.is_split())
                .then(|| undo.row_op())
                .transpose()?;
            Some(format!(
                "transaction {}, {}, segment {}, {part}undo of {}",
                undo.xid,
                object(header.object),
                header.segment,
                header.undoes
            ))
        }
        Opcode::UNDO_APPLIED | Opcode::UNDO_APPLIED_IN_HEADER => {
            let header = vector.as_undo_applied()?;
            Some(format!(
                "transaction {}.{}, {}",
                vector.undo_segment()?,
                header.transaction_slot,
                object(header.object)
            ))
        }
        Opcode::FIRST_ORIGINATOR | Opcode::ORIGINATOR => {
            vector.login_user().map(|user| format!("user {}", text(user)))
        }
        Opcode::DDL => {
            let chunk = vector.as_ddl()?;
            // Statements about users and links hold passwords.
            let shown = if chunk.text.to_ascii_uppercase().windows(10).any(|word| word == b"IDENTIFIED") {
                "(hidden)".into()
            } else {
                text(chunk.text)
            };
            Some(format!("transaction {}, part {} of {}: {shown}", chunk.xid, chunk.number, chunk.count))
        }
        Opcode::LOB_MARKER => vector.as_lob_marker()?.map(|marker| {
            format!("transaction {}, {}, column {}", marker.xid, object(marker.object), marker.column)
        }),
        Opcode::DIRECT_BLOCK => {
            let block = vector.as_direct_block()?;
            let contents = if block.holds_rows {
                plural(block.rows()?.len() as u64, "row")
            } else {
                "a LOB page".into()
            };
            Some(format!("segment {}, {contents}", block.segment))
        }
        Opcode { layer: Opcode::ROW_LAYER, .. } => {
            row = Some(vector.as_row_op()?);
            None
        }
        _ => None,
    };
    lines.extend(detail.map(|detail| format!("        {detail}")));
    row.map_or(Ok(()), |row| describe_row(&row, opcode == Opcode::UNDO, lines))
}

fn describe_row(row: &RowOp<'_>, is_undo: bool, lines: &mut Vec<String>) -> Result<(), Malformed> {
    let Ok(kind) = row.kind else { return Ok(()) };
    let mut line = |text: String| lines.push(format!("        {text}"));
    let value = |bytes: &[u8]| if bytes.is_empty() { "NULL".to_owned() } else { hex::encode(bytes) };
    let (name, dba) = (kind.abbreviation(), row.dba);
    if matches!(kind, RowOpKind::InsertArray | RowOpKind::DeleteArray) {
        let slots: Vec<_> = row.array_addresses()?.map(|address| address.slot).collect();
        line(format!("{name} in block {dba:#010x}, slots {slots:?}"));
        return Ok(());
    }
    let (columns, slot) = (row.columns()?, row.address()?.map(|address| format!(", slot {}", address.slot)));
    let flags = (columns.flags.0 != 0).then(|| format!(", flags {}", columns.flags));
    let compressed = if columns.is_compressed { ", compressed" } else { "" };
    line(format!(
        "{name} in block {dba:#010x}{}{}{compressed}",
        slot.unwrap_or_default(),
        flags.unwrap_or_default()
    ));
    for column in columns.clone() {
        let (position, field) = column?;
        line(format!("  position {position}: {}", value(field.bytes())));
    }
    let Some(supplement) = is_undo.then(|| columns.supplement()).transpose()?.flatten() else {
        return Ok(());
    };
    let place = match (supplement.is_first(), supplement.is_last()) {
        (true, true) => "the only",
        (true, false) => "the first",
        (false, true) => "the last",
        (false, false) => "a middle",
    };
    line(format!("{place} piece of the row's {}", format!("{:?}", supplement.statement).to_lowercase()));
    supplement.columns().try_for_each(|column| {
        column.map(|(number, field)| line(format!("  logged column {number}: {}", value(field.bytes()))))
    })
}

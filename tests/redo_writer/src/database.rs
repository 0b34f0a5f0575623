//! A database that does nothing but log what it is told.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::tz::TimeZone;
use trail::model::{Op, RowBuf, Scn, TableDef, UtcTime, Value};
use workload::RowChange;
use workload::Xid;

use crate::dictionary::{OWNER_ID, dictionary};
use crate::log::{Record, ThreadLog};
use crate::rows::{Address, Image, LMN, Operation, Planner};
use crate::vectors::{Object, Vector};
use crate::{Options, Style, values};

const USER: &str = "APP";
const FIRST_SCN: Scn = Scn(4_100_000);
/// 2024-05-01 10:00:00 UTC
const FIRST_TIME: UtcTime = UtcTime(1_714_557_600_000_000);
/// The workload's ROWIDs name these segments.
const FIRST_OBJECT: u32 = 74_001;
/// `SYS.OBJ$`
const OBJECTS: Object = Object { number: 18, segment: 18 };

#[derive(Clone, Debug)]
pub struct Table {
    pub definition: Arc<TableDef>,
    pub object: u32,
    pub segment: u32,
}

#[derive(Default)]
struct Transaction {
    has_begun: bool,
    /// The operations of each change, to roll it back with.
    changes: Vec<(Object, Vec<Operation>)>,
}

pub struct Database {
    pub(crate) options: Options,
    /// Of the host's clock.
    pub zone: TimeZone,
    folder: PathBuf,
    tables: Vec<Table>,
    threads: Vec<ThreadLog>,
    open: HashMap<Xid, Transaction>,
    archived: Vec<PathBuf>,
    scn: Scn,
    sub_scn: u16,
    time: UtcTime,
}

impl Database {
    /// Its logs are archived to `folder`.
    pub fn new(folder: &Path, options: Options) -> Self {
        let log = |thread| ThreadLog::new(options, thread, (FIRST_SCN, FIRST_TIME.in_zone(&TimeZone::UTC)));
        Self {
            options,
            zone: TimeZone::UTC,
            folder: folder.to_owned(),
            tables: Vec::new(),
            threads: (1..=options.threads).map(log).collect(),
            open: HashMap::new(),
            archived: Vec::new(),
            scn: FIRST_SCN,
            sub_scn: 0,
            time: FIRST_TIME,
        }
    }

    /// Puts a table in the dictionary, and returns its object number, which is its segment's too.
    pub fn add_table(&mut self, definition: &Arc<TableDef>) -> u32 {
        let object = FIRST_OBJECT + self.tables.len() as u32;
        self.tables.push(Table { definition: Arc::clone(definition), object, segment: object });
        object
    }

    /// As of the first log's start.
    pub fn dictionary(&self) -> serde_json::Value {
        dictionary(&self.options, FIRST_SCN, &self.tables)
    }

    pub fn scn(&self) -> Scn {
        self.scn
    }

    /// `set` lists the columns that an update sets. The segment is the one in the change's ROWID.
    pub fn change(&mut self, xid: Xid, object: u32, change: &RowChange, set: &[usize], style: Style) {
        if style.array && change.op != Op::Update {
            return self.array(xid, object, std::slice::from_ref(change), style);
        }
        let ((segment, head), planner) =
            (Address::of(change.row_id), Planner { options: &self.options, style });
        let [before, after] = [&change.before, &change.after].map(|row| stored(&change.table, row.as_ref()));
        let operations = match change.op {
            Op::Insert => planner.insert(head, &after),
            Op::Delete => planner.delete(head, &before),
            _ => planner.update(head, (&before, &after), set),
        };
        self.log_change(xid, Object { number: object, segment }, operations, style);
        if change.op != Op::Update {
            let beyond = self.tables.len().max(500) as u32;
            self.log_index_change(xid, Object { number: object + beyond, segment: segment + beyond });
        }
    }

    /// Inserts, or deletes, of rows in one block.
    pub fn array(&mut self, xid: Xid, object: u32, changes: &[RowChange], style: Style) {
        let row = |change: &RowChange| {
            (
                Address::of(change.row_id).1,
                stored(&change.table, change.after.as_ref().or(change.before.as_ref())),
            )
        };
        let rows: Vec<_> = changes.iter().map(row).collect();
        let operation = Planner { options: &self.options, style }.array(&rows, changes[0].op == Op::Insert);
        self.log_change(
            xid,
            Object { number: object, segment: Address::of(changes[0].row_id).0 },
            vec![operation],
            style,
        );
    }

    /// Rolls back the transaction's newest change, or array of changes.
    pub fn undo(&mut self, xid: Xid) {
        let (object, operations) = self.open.entry(xid).or_default().changes.pop().expect("a change to undo");
        for Operation { dba, mut undo, .. } in operations.into_iter().rev() {
            undo.fields[1][10] |= 0x20;
            undo.fields[1][11] ^= 0x03;
            let row = (undo.code != LMN)
                .then(|| Vector::of_block((11, undo.code), object.segment, dba, undo.fields));
            self.log(xid, row.into_iter().chain([self.options.undo_applied(xid, object)]).collect());
        }
    }

    /// Frees what the transaction's changes so far would be rolled back with.
    pub fn forget_changes(&mut self, xid: Xid) {
        self.open.entry(xid).or_default().changes.clear();
    }

    pub fn ddl(&mut self, xid: Xid, schema: &str, object: u32, text: &str) {
        for chunk in self.options.ddl(xid, schema, object, text) {
            self.log(xid, vec![chunk]);
        }
    }

    /// The row that Oracle adds to `SYS.OBJ$` for a new table (kind 2) or partition (kind 19) of `table`'s name.
    pub fn create_object(&mut self, xid: Xid, table: &str, kind: u32, object: u32, of_same_owner: bool) {
        let owner = OWNER_ID + u32::from(!of_same_owner);
        let partition = if kind == 2 { Vec::new() } else { format!("SYS_P{object}").into() };
        let [object, owner, namespace, kind] =
            [object, owner, 1, kind].map(|number| values::number(&number.to_string()));
        let row =
            [object.clone(), object, owner, table.into(), namespace, partition, kind].map(Some).to_vec();
        let operations =
            Planner { options: &self.options, style: Style::default() }.insert(Address::default(), &row);
        self.log_change(xid, OBJECTS, operations, Style::default());
    }

    /// The update of `SYS.OBJ$` that sets an object's number, segment and name: a truncate, a move or a rebuild.
    pub fn alter_object(&mut self, xid: Xid, object: u32, segments: [u32; 2], names: [&str; 2]) {
        let number = |number: u32| Some(values::number(&number.to_string()));
        let [before, after] =
            [0, 1].map(|side| vec![number(object), number(segments[side]), None, Some(names[side].into())]);
        let planner = Planner { options: &self.options, style: Style::default() };
        let operations = planner.update(Address::default(), (&before, &after), &[0, 1, 3]);
        self.log_change(xid, OBJECTS, operations, Style::default());
    }

    pub fn direct_load(&mut self, xid: Xid, segment: u32) {
        self.log(xid, vec![self.options.direct_block(segment)]);
    }

    pub fn unlogged_load(&mut self, xid: Xid, segment: u32) {
        self.log(xid, vec![Vector::of_block((19, 2), segment, 0x01C0_0100, vec![vec![0; 4]])]);
    }

    /// Commits at an SCN of its own, and returns it.
    pub fn commit(&mut self, xid: Xid) -> Scn {
        self.tick();
        self.end(xid, false);
        self.tick();
        Scn(self.scn.0 - 1)
    }

    pub fn roll_back(&mut self, xid: Xid) {
        while self.open.get(&xid).is_some_and(|transaction| !transaction.changes.is_empty()) {
            self.undo(xid);
        }
        self.end(xid, true);
    }

    /// Archives every thread's log, and returns all that have been archived since the last call.
    pub fn switch(&mut self) -> io::Result<Vec<PathBuf>> {
        self.tick();
        for log in &mut self.threads {
            self.archived.push(log.switch((self.scn, self.time.in_zone(&self.zone)), &self.folder)?);
        }
        Ok(std::mem::take(&mut self.archived))
    }

    fn tick(&mut self) {
        (self.scn.0, self.sub_scn) = (self.scn.0 + 1, 0);
    }

    /// Sets the SCN and time of what follows, and switches the logs that are full.
    pub fn advance(&mut self, scn: Scn, time: UtcTime) -> io::Result<()> {
        assert!(scn >= self.scn, "the workload must not go on at an SCN that a log switch has passed");
        for log in &mut self.threads {
            // A record has only the time of its write.
            if time > self.time {
                log.write(self.time.in_zone(&self.zone));
            }
            if scn > self.scn && log.is_full() {
                self.archived.push(log.switch((scn, time.in_zone(&self.zone)), &self.folder)?);
            }
        }
        (self.sub_scn, self.scn, self.time) = (if scn > self.scn { 0 } else { self.sub_scn }, scn, time);
        Ok(())
    }

    fn log_change(&mut self, xid: Xid, object: Object, operations: Vec<Operation>, style: Style) {
        for Operation { dba, redo, undo } in &operations {
            let mut body = undo.fields.clone();
            body[1][10] |= 0x20;
            let mut parts =
                self.options.split_undo(xid, object, &body, style.undo_bytes.unwrap_or(usize::MAX));
            let row = Vector::of_block((11, redo.code), object.segment, *dba, redo.fields.clone());
            let pair = parts
                .pop()
                .into_iter()
                .chain([row])
                .map(|vector| Vector { is_encrypted: style.encrypted, ..vector });
            parts.into_iter().for_each(|part| self.log(xid, vec![part]));
            self.log(xid, pair.collect());
        }
        self.open.entry(xid).or_default().changes.push((object, operations));
    }

    fn log_index_change(&mut self, xid: Xid, index: Object) {
        let undo =
            self.options.undo(xid, index, (10, 22), 0, &[vec![0; 16], vec![0; 20], vec![3, 0xC2, 2, 2]]);
        self.log(
            xid,
            vec![undo, Vector::of_block((10, 2), index.segment, 0x01C0_0040, vec![vec![0; 16], vec![0; 6]])],
        );
    }

    pub(crate) fn end(&mut self, xid: Xid, rolled_back: bool) {
        self.log(xid, vec![self.options.end(xid, rolled_back, self.time)]);
        self.open.remove(&xid);
    }

    /// A transaction's first record also begins it, and says who runs it.
    fn log(&mut self, xid: Xid, mut vectors: Vec<Vector>) {
        if !std::mem::replace(&mut self.open.entry(xid).or_default().has_begun, true) {
            vectors.insert(0, self.options.begin(xid));
            vectors.push(self.options.originator(USER));
        }
        if self.sub_scn == u16::MAX {
            self.tick();
        }
        self.sub_scn += 1;
        let mut record = Record { scn: self.scn, sub_scn: self.sub_scn, vectors: Vec::new() };
        vectors.iter().for_each(|vector| vector.append_to(&mut record.vectors, &self.options));
        self.threads[usize::from(xid.slot % self.options.threads)]
            .push(record, self.time.in_zone(&self.zone));
    }
}

fn stored(table: &TableDef, row: Option<&RowBuf>) -> Image {
    let values = table.columns.iter().zip(row.map(RowBuf::as_row).unwrap_or_default().values());
    values
        .map(|(column, value)| (value != Value::Absent).then(|| values::stored(value, &column.data_type)))
        .collect()
}

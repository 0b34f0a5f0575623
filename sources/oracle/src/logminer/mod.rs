//! Feeds rows of `V$LOGMNR_CONTENTS` to the capture. Live and exported rows share all of this.

mod captured;
mod clock;
mod exported_ddl;
mod fields;
mod passed_over;
mod row;
mod starts;
mod tables;
mod typing;

use std::collections::BTreeMap;
use std::sync::Arc;

use captured::may_capture_from;
pub(crate) use captured::{SYSTEM_SCHEMAS, is_captured};
use clock::{RowTime, TimeReader};
use exported_ddl::{DdlTransaction, ExportedDdl, OpenDdl};
pub(crate) use fields::{Field, Fields};
use params::{Loss, Spelling};
pub(crate) use passed_over::PassedOver;
pub(crate) use row::{Code, Raw, Row, RowOf};
pub(crate) use starts::Starts;
use tables::Subject;
pub(crate) use tables::{Objects, Tables};
use trail::model::{DateTime, Op, SourceId, Transaction, UtcTime};
use trail::{Error, MAX_BODY_BYTES, Result};
pub(crate) use typing::{BATCHES_AHEAD, RowBatch, TypingPool, typing_threads};

use extract::UNKNOWN;
use extract::{Emitter, Order};

use crate::assembly::{Body, DdlStatement, ExportPlace, Item, Open, Origin, Pretyped, TransactionId, Undo};
use crate::capture::{Capture, source_id};
use crate::catalog::{Dictionary, TableId};
use crate::commit_clock::CommitClock;

const TEMPORARY_TABLE_ROW: &str = "/* No SQL_REDO for temporary tables */";
const START_ADVICE: &str = "Mine from an earlier export, into a new trail. If all START rows were left out on purpose and \
    each transaction is whole, add --filtered-export (FILTEREDEXPORT).";

pub(crate) struct Miner {
    pub tables: Tables,
    pub clock: CommitClock,
    /// Kept for exports. A live source itself goes back to each transaction's beginning.
    pub starts: Option<Starts>,
    pub passed_over: PassedOver,
    /// How many commits of the exports earlier runs have dealt with, by the tables that were selected then.
    pub commits_read: u64,
    /// `FILTEREDEXPORT`
    pub is_filtered: bool,
    exported_ddl: OpenDdl,
    times: TimeReader,
    /// Statements whose last piece has not come yet, each as its first row.
    unfinished: BTreeMap<TransactionId, (Origin, RowOf<String>)>,
    /// The last commit. Its strings are reused.
    transaction: Transaction,
    knows_database: bool,
}

impl Miner {
    /// `None` if only the rows can tell the database.
    pub fn new(source: Option<SourceId>, clock: CommitClock) -> Self {
        Self {
            tables: Tables::default(),
            clock,
            starts: None,
            passed_over: PassedOver::default(),
            commits_read: 0,
            is_filtered: false,
            exported_ddl: OpenDdl::default(),
            times: TimeReader::default(),
            unfinished: BTreeMap::new(),
            knows_database: source.is_some(),
            transaction: Transaction {
                source: Arc::new(source.unwrap_or_else(|| source_id("", None, None))),
                ..Transaction::default()
            },
        }
    }

    pub fn with_spelling(mut self, spelling: Spelling) -> Self {
        self.times.spelling = spelling;
        self
    }

    /// The first record of each transaction that is open.
    pub fn open<'a>(&'a self, capture: &'a Capture) -> impl Iterator<Item = (TransactionId, Origin)> {
        let buffered = capture.assembler.iter().map(|(id, open)| (*id, open.first));
        // A filtered export may never have the commit of DDL on another table.
        let ddl = self.exported_ddl.origins().filter(|_| !self.is_filtered);
        buffered.chain(self.unfinished.iter().map(|(id, (origin, _))| (*id, *origin))).chain(ddl)
    }

    pub fn forget_unfinished(&mut self) {
        self.unfinished.clear();
    }

    /// The row's time on the server's clock. One that cannot be read is an error only where a commit needs it.
    pub fn local_time(&mut self, row: &Row<'_>) -> Option<DateTime> {
        if let Ok(RowTime::Local(time)) = self.times.read(row.time) { Some(time) } else { None }
    }

    /// Tells the clock of a row that is read for the first time, before it is fed.
    #[inline]
    pub fn keep_time(&mut self, row: &Row<'_>) {
        if !self.clock.can_be_ambiguous() {
            return;
        }
        match (self.times.read(row.time), row.code) {
            (Ok(RowTime::Local(time)), Code::Commit) => self.clock.pass(time),
            (Ok(RowTime::Local(time)), _) => self.clock.not_before(time),
            (Ok(RowTime::Instant(instant)), Code::Commit) => self.clock.pass_instant(instant, true),
            _ => {}
        }
    }

    /// Whether it is a commit of captured changes whose time lies in the hour that clocks repeat, in either pass.
    #[inline]
    pub fn doubts_time(&mut self, capture: &Capture, row: &Row<'_>) -> bool {
        self.clock.can_be_ambiguous()
            && row.code == Code::Commit
            && capture.assembler.resolve(row.id).is_some()
            && self
                .local_time(row)
                .and_then(|time| self.clock.instant(time))
                .is_some_and(|(_, is_sure)| !is_sure)
    }

    pub fn feed(
        &mut self,
        capture: &mut Capture,
        out: &mut Emitter,
        row: &Row<'_>,
        in_export: Option<ExportPlace>,
        pretyped: Option<Pretyped<'_>>,
        dictionary: &mut dyn Dictionary,
    ) -> Result<()> {
        let origin = Origin { scn: row.scn, thread: row.thread, address: row.address, in_export };
        let here = |capture: &Capture, error: Error| match in_export {
            Some(ExportPlace { line, .. }) => {
                error.at_input(format_args!("{}:{}", capture.input_names[&line.input], line.number))
            }
            None => error.at_input(format_args!("SCN {}, thread {}", row.scn, row.thread)),
        };
        check_redo(row).map_err(|error| here(capture, error))?;
        capture.assembler.see(row.id, row.scn);
        match row.code {
            Code::Start | Code::Other | Code::MissingScn => {}
            Code::Rollback => {
                self.unfinished.remove(&row.id);
                capture.assembler.roll_back(row.id, row.scn);
                self.end(row.id);
            }
            Code::Commit if in_export.is_some_and(|place| place.commits < self.commits_read) => {
                capture.assembler.close(row.id);
                self.end(row.id);
            }
            Code::Commit => {
                capture.assembler.check_not_given_up(row.id).map_err(|error| here(capture, error))?;
                let order = in_export.map_or(Order::Log, |place| Order::Counted(place.commits.into()));
                let described = self.describe_commit(capture, out, row, order);
                let buffered = described.map_err(|error| here(capture, error))?;
                if let Some(id) = buffered {
                    capture.commit(out, id, &self.transaction, order, dictionary)?;
                }
                if let Some(ddl) = self.end(row.id) {
                    let is_wanted = buffered.is_some()
                        && !capture.unwanted.includes(row.scn, self.transaction.commit_time);
                    ddl.follow(&mut capture.catalog, out, (row.scn, self.instant(row)), is_wanted)?;
                }
            }
            _ if row.continues || self.unfinished.contains_key(&row.id) => {
                if let Some((origin, whole)) = self.join(row, origin).map_err(|error| here(capture, error))? {
                    self.data(capture, &whole.map(String::as_str), &origin, None)
                        .map_err(|error| here(capture, error))?;
                }
            }
            _ => self.data(capture, row, &origin, pretyped).map_err(|error| here(capture, error))?,
        }
        if let Some(starts) = &mut self.starts {
            starts.follow(row);
        }
        Ok(())
    }

    /// Forgets what is kept of the transaction beside its changes, and gives its exported DDL.
    #[inline]
    fn end(&mut self, id: TransactionId) -> Option<DdlTransaction> {
        self.passed_over.end(id);
        self.exported_ddl.end(id)
    }

    /// Returns the statement once it is whole.
    fn join(&mut self, row: &Row<'_>, origin: Origin) -> Result<Option<(Origin, RowOf<String>)>> {
        let Some((_, first)) = self.unfinished.get_mut(&row.id) else {
            self.unfinished.insert(row.id, (origin, row.map(|text| (*text).to_owned())));
            return Ok(None);
        };
        if first.sql.len() + row.sql.len() > MAX_BODY_BYTES {
            return Err(Error::data(format!("a statement is longer than {MAX_BODY_BYTES} bytes"))
                .hint("Check the CSF column."));
        }
        if first.sql.ends_with(char::REPLACEMENT_CHARACTER)
            && row.sql.starts_with(char::REPLACEMENT_CHARACTER)
        {
            return Err(Error::data(
                "LogMiner cut a statement within a character, and both halves were replaced when fetched",
            )
            .hint("Position the group after this transaction, and load its tables again."));
        }
        first.sql.push_str(row.sql);
        Ok(if row.continues { None } else { self.unfinished.remove(&row.id) })
    }

    fn data(
        &mut self,
        capture: &mut Capture,
        row: &Row<'_>,
        origin: &Origin,
        pretyped: Option<Pretyped<'_>>,
    ) -> Result<()> {
        let subject = match row.code {
            Code::Ddl if row.is_undo => {
                return Err(Error::data("a DDL row is marked as an undo").hint("Check the ROLLBACK column."));
            }
            Code::Ddl => return self.ddl(capture, row, origin),
            _ if row.sql.starts_with(TEMPORARY_TABLE_ROW) => return Ok(()),
            _ => self.tables.of_change(capture, row, pretyped.map(|images| images.revision.table)),
        };
        let (table, body) = match subject {
            Subject::Captured(table) => match (body_of(row), pretyped) {
                (Body::Sql(sql), Some(images)) => (table, Body::Pretyped { sql, images }),
                (body, _) => (table, body),
            },
            Subject::Departed(table) => (table, body_of(row)),
            Subject::Gone(table) => (table, Body::Unnamed),
            Subject::Dropped(table) => (table, Body::Dropped),
            Subject::Unselected(table) => {
                if let (Code::Change(op), false) = (row.code, row.is_undo) {
                    capture.pass_over(table, op);
                }
                origin
                    .in_export
                    .iter()
                    .for_each(|place| self.passed_over.add(row.id, (*place, origin.scn), table));
                return Ok(());
            }
            Subject::Other => return Ok(()),
            Subject::Unknown if matches!(body_of(row), Body::Unsupported(_)) => {
                (capture.table(row.pluggable_database(), UNKNOWN, UNKNOWN), Body::Unsupported(row.info))
            }
            // Such as a LOB locator with no text, which changes nothing.
            Subject::Unknown if row.sql.is_empty() && !matches!(row.code, Code::Change(_)) => return Ok(()),
            Subject::Unknown => return Err(names_no_table()),
        };
        let op = if let Code::Change(op) = row.code { Some(op) } else { None };
        // A delete that quotes only its table's name has no old values, which only the undo of an insert lacks.
        let is_unmarked_undo = || {
            op == Some(Op::Delete)
                && row.row_id.is_some_and(|row_id| !redo::is_placeholder(row_id))
                && row.sql.matches('"').count() == 4
        };
        if !(row.is_undo || !row.has_undo_mark && is_unmarked_undo()) {
            return self.buffer(capture, row, origin, table, body);
        }
        let body = if row.row_id.is_none() && op.is_some() {
            Body::Fault {
                cause: "an undo row has no ROW_ID to say what it takes back",
                hint: "Export the column ROW_ID.",
            }
        } else if capture.undo(row.id, origin, &Undo { table, op, row_id: row.row_id, sql: row.sql })? {
            return Ok(());
        } else if matches!(body, Body::Dropped) || capture.catalog.name(table).name == UNKNOWN {
            body
        } else {
            Body::StrayUndo
        };
        self.buffer(capture, &Row { code: Code::Other, ..*row }, origin, table, body)
    }

    fn ddl(&mut self, capture: &mut Capture, row: &Row<'_>, origin: &Origin) -> Result<()> {
        let Some(mut parsed) = ddl::parse(row.sql).transpose() else { return Ok(()) };
        if let Some(statement) = parsed.as_mut().ok().filter(|statement| statement.replaces_partitions)
            && self.tables.may_have_missed_rows(row.scn)
        {
            // The rows of a partition that is gone have no name, so they may have been this table's.
            statement.ddl = Ok(ddl::Ddl::PartitionRows(None));
        }
        let may_be_added = |capture: &Capture, table| {
            let owner = &capture.catalog.name(table).owner;
            may_capture_from(capture, owner) || capture.catalog.is_scripted_owner(owner)
        };
        let (table, is_captured) = match self.tables.of_ddl(capture, row, parsed.as_ref().ok()) {
            Subject::Captured(table) => (table, true),
            Subject::Unselected(table) if may_be_added(capture, table) => (table, false),
            Subject::Unknown if !row.sql.is_empty() => return Err(names_no_table()),
            _ => return Ok(()),
        };
        if origin.in_export.is_some() {
            self.exported_ddl.add(row.id, origin, ExportedDdl { table, parsed: parsed.clone(), is_captured });
        }
        if is_captured {
            let statement = DdlStatement { text: row.sql.to_owned(), parsed };
            self.describe_open(capture.assembler.push_ddl(row.id, origin, table, statement)?, row);
        }
        Ok(())
    }

    fn buffer(
        &mut self,
        capture: &mut Capture,
        row: &Row<'_>,
        origin: &Origin,
        table: TableId,
        body: Body<'_>,
    ) -> Result<()> {
        let op = if let Code::Change(op) = row.code { Some(op) } else { None };
        let line = origin.in_export.map(|place| place.line);
        let item = Item { table, op, scn: row.scn, row_id: row.row_id, line, body };
        self.describe_open(capture.assembler.push(row.id, origin, &item)?, row);
        Ok(())
    }

    /// Notes what the row says of its transaction.
    #[inline]
    fn describe_open(&mut self, open: &mut Open, row: &Row<'_>) {
        if open.user.is_empty() {
            open.user.push_str(row.user);
        }
        open.lacks_undo_marks |= !row.has_undo_mark;
        if open.items() == 1 {
            open.began = self.instant(row);
        }
    }

    /// The row's time, if it can be read.
    pub fn instant(&mut self, row: &Row<'_>) -> Option<UtcTime> {
        match self.times.read(row.time).unwrap_or_default() {
            RowTime::Local(time) | RowTime::Short(time) => self.clock.instant(time).map(|(time, _)| time),
            RowTime::Instant(time) => Some(time),
            RowTime::Missing => None,
        }
    }

    /// Sets the transaction's time, and gives the reason if it may be wrong.
    fn time_commit(&mut self, row: &Row<'_>) -> Result<Option<Error>> {
        let time = self.times.read(row.time)?;
        let (local, instant, doubt) = match time {
            RowTime::Instant(instant) => (None, instant, None),
            RowTime::Missing => {
                let fault =
                    Error::data("the COMMIT row has no TIMESTAMP").hint("Export the column TIMESTAMP.");
                (None, UtcTime::now(), Some(fault))
            }
            RowTime::Local(local) | RowTime::Short(local) => {
                let (instant, is_sure) = self.clock.instant(local).ok_or_else(crate::dates::unreadable)?;
                let doubt = match time {
                    RowTime::Short(_) => Some(
                        Error::data("the COMMIT row's TIMESTAMP has no seconds or no time of day").hint(
                            "Export it as 'YYYY-MM-DD HH24:MI:SS', or add --short-dates (SHORTDATES) if zeros are right.",
                        ),
                    ),
                    _ if is_sure => self.clock.check_zone(local, instant).err(),
                    _ => Some(self.clock.doubt()),
                };
                (Some(local), instant, doubt)
            }
        };
        self.transaction.commit_time = instant;
        self.clock.name_zone(local.map(|local| (local, instant)), &mut self.transaction.source_zone);
        Ok(doubt)
    }

    /// `None` if the transaction changed no captured table.
    fn describe_commit(
        &mut self,
        capture: &mut Capture,
        out: &Emitter,
        row: &Row<'_>,
        order: Order,
    ) -> Result<Option<TransactionId>> {
        if let Some((origin, _)) = self.unfinished.get(&row.id) {
            return Err(Error::data(format!("the transaction commits, but its statement at SCN {} lacks its last piece", origin.scn))
                .hint("A row with CSF = 1 must be followed by the rest of its SQL_REDO. Export all rows, with no ORDER BY."));
        }
        let Some((id, open)) =
            capture.assembler.resolve(row.id).and_then(|id| Some((id, capture.assembler.get(id)?)))
        else {
            return Ok(None);
        };
        let doubt = self.time_commit(row)?;
        let transaction = &mut self.transaction;
        (transaction.xid, transaction.thread, transaction.address) = (id.xid.into(), row.thread, row.address);
        transaction.commit_scn = row.scn;
        (if open.user.is_empty() { row.user } else { &open.user }).clone_into(&mut transaction.user);
        row.pluggable_database().unwrap_or("").clone_into(&mut transaction.container);
        let database = if row.id.container == 0 { row.container } else { "" };
        if !self.knows_database && transaction.source.database != database {
            let earlier = &transaction.source.database;
            if !earlier.is_empty() && !database.is_empty() && out.written() > 0 {
                return Err(Error::data(format!("this commit is of {database}, and earlier ones are of {earlier}")).hint(
                    "If they are containers of one database, export SRC_CON_ID too, and mine into a new trail. \
                     Mine each database into a trail of its own.",
                ));
            }
            transaction.source = Arc::new(source_id(database, None, None));
        }
        let lacks_start = self.starts.as_ref().is_some_and(|starts| {
            (starts.has_start_rows() || !self.is_filtered) && !starts.has_beginning(id, row, open.first.scn)
        });
        if (lacks_start || doubt.is_some()) && capture.is_new(out, transaction, order) {
            if lacks_start {
                capture.lacks_beginning(
                    id,
                    transaction,
                    "its beginning (the START row) is in no export",
                    START_ADVICE,
                )?;
            }
            doubt.map_or(Ok(()), |fault| capture.losses.meet(Loss::Times, fault, None, transaction))?;
        }
        Ok(Some(id))
    }

    /// A transaction of this source with no changes yet, for snapshots and heartbeats.
    pub fn blank_transaction(&self) -> Transaction {
        let mut blank = Transaction { source: self.transaction.source.clone(), ..Transaction::default() };
        self.clock.name_zone(None, &mut blank.source_zone);
        blank
    }
}

fn names_no_table() -> Error {
    Error::data("neither the row nor its SQL_REDO names a table with its owner")
        .hint("Export the columns SEG_OWNER and TABLE_NAME, and each statement from its first piece on.")
}

fn check_redo(row: &Row<'_>) -> Result<()> {
    let cause = match row.status {
        4 | 1343 => "LogMiner has skipped corrupt redo here",
        1291 => "a redo log is missing here",
        _ if row.code == Code::MissingScn => "LogMiner reports missing redo here (MISSING_SCN)",
        _ => return Ok(()),
    };
    Err(Error::data(format!("{cause}, so changes may be lost"))
        .hint("Mine again with a good copy of every log of every thread."))
}

fn body_of<'a>(row: &Row<'a>) -> Body<'a> {
    // STATUS 2 is normal for the rows of LOBs and XML, and with no INFO for a table with a LONG.
    let is_mismatch = || {
        let says = |word: &&str| row.info.to_ascii_lowercase().contains(word);
        let is_odd_change = row.code.has_sql() && !row.info.is_empty() && !["lob", "xml"].iter().any(says);
        row.status == 2 && (is_odd_change || says(&"dictionary"))
    };
    match row.code {
        Code::Change(_) if is_mismatch() && row.sql.contains("\"COL ") => Body::Sql(row.sql),
        _ if is_mismatch() => Body::Unnamed,
        Code::Change(_) if row.sql.is_empty() => {
            Body::Fault { cause: "the row's SQL_REDO is empty", hint: "Export the column SQL_REDO whole." }
        }
        Code::Change(_) if !row.sql.trim_end_matches(';').eq_ignore_ascii_case("unsupported") => {
            Body::Sql(row.sql)
        }
        Code::XmlPiece if !row.sql.trim_start().starts_with("XML_REDO") => Body::BareXml(row.sql),
        Code::Lob | Code::XmlPiece => Body::Lob(row.sql),
        _ => Body::Unsupported(row.info),
    }
}

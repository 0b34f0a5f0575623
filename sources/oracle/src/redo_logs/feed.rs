//! Hands the decoder's events to the capture.
//!
//! What cannot be decoded is held with its transaction as a fault. It stops the group at the commit, after
//! all that committed earlier, and not at all if the transaction is rolled back or was published before.

use extract::{Emitter, Order};
use foldhash::HashMap;
use jiff::tz::TimeZone;
use params::{ExtractSettings, Loss};
use redo::{
    Commit, Dictionary, Event, ObjectId, Obstacle, OpenTransaction, Record, RowChange, RowImages, Stray,
    Yield,
};
use trail::model::{LogAddress, Op, RowId, Scn, Thread, Transaction};
use trail::{Error, Result};

use super::follow_ddl::Statement;
use super::place::ThreadMark;
use super::progress::Progress;
use super::system_rows;
use super::tables::{Described, Entry, Tables};
use crate::assembly::{Body, Item, Origin, TransactionId, Undo};
use crate::capture::Capture;
use crate::catalog::{NoDictionary, TableId};
use crate::commit_clock::CommitClock;

pub(super) struct Feed {
    pub capture: Capture,
    pub tables: Tables,
    /// The last commit. Its strings are reused.
    pub transaction: Transaction,
    pub last_commit: Option<Scn>,
    /// Transactions that committed with no captured change in sight, and whose begin was not read.
    pub unseen_begins: u64,
    pub clock: CommitClock,
    /// No row that committed up to here is published by this run.
    settled: Option<Scn>,
    /// How far earlier runs have read.
    read_before: Vec<ThreadMark>,
    container_uid: Option<u32>,
    statements: HashMap<TransactionId, Vec<(Statement, Origin)>>,
    images: RowImages,
    scratch: String,
}

impl Feed {
    pub fn new(
        mut capture: Capture,
        out: &mut Emitter,
        dictionary: &Dictionary,
        settings: &ExtractSettings,
        progress: &Progress,
    ) -> Result<Self> {
        let mut tables = Tables::new(dictionary, &mut capture, out)?;
        tables.encodings.database_zone =
            settings.database_zone.clone().or(tables.encodings.database_zone.take());
        let container = tables.container_name.clone().unwrap_or_default();
        let clock = CommitClock::new(Some(settings.source_zone.clone().unwrap_or(TimeZone::UTC)), true, out)?;
        let mut transaction = Transaction { container, ..Transaction::default() };
        clock.name_zone(None, &mut transaction.source_zone);
        Ok(Self {
            transaction,
            clock,
            last_commit: progress.last_commit,
            unseen_begins: 0,
            settled: progress.last_commit.max(capture.unwanted.up_to_scn),
            read_before: progress.threads.clone(),
            container_uid: dictionary
                .container
                .as_ref()
                .and_then(|entry| entry.con_uid)
                .filter(|uid| *uid > 1),
            statements: HashMap::default(),
            images: RowImages::default(),
            scratch: String::new(),
            capture,
            tables,
        })
    }

    #[inline]
    pub fn take(&mut self, out: &mut Emitter, record: &Record<'_>, yielded: Yield<'_>) -> Result<()> {
        match yielded {
            Yield::Event(open, event) => self.event(out, open, record, event),
            Yield::Stray(stray, obstacle) => self.stray(stray, obstacle, record),
            Yield::Write => {
                if self.clock.can_be_ambiguous() && !self.was_read(record) {
                    self.clock.pass(record.origin.time);
                }
                Ok(())
            }
        }
    }

    fn event(
        &mut self,
        out: &mut Emitter,
        open: &OpenTransaction,
        record: &Record<'_>,
        event: Event<'_>,
    ) -> Result<()> {
        let id = TransactionId { container: open.id.container.0.into(), xid: open.id.xid };
        let origin = origin(record.scn, record.origin.thread, record.origin.address);
        match event {
            Event::Change(change) => self.change(id, record, change),
            Event::Undo { object, op, row_id } => self.undo(id, &origin, object, op, row_id),
            Event::Ddl(logged) => {
                let statement = Statement::read(logged, &self.tables)
                    .filter(|_| open.id.container == self.tables.container);
                statement
                    .into_iter()
                    .for_each(|statement| self.statements.entry(id).or_default().push((statement, origin)));
                Ok(())
            }
            Event::Undecodable { obstacle: Obstacle::LobInPieces, .. }
                if !self.capture.rules.captures_lobs =>
            {
                Ok(())
            }
            Event::Undecodable { object, obstacle } => match self.tables.of_object(object.number) {
                Some(entry) if obstacle == Obstacle::UnmatchedUndo => {
                    self.hold(id, &origin, entry.id, Body::StrayUndo)
                }
                Some(entry) => self.hold_fault(id, &origin, entry.id, None, &obstacle.to_error()),
                None => Ok(()),
            },
            Event::Commit(commit) => self.commit(out, id, open.begin_seen, record, commit),
            Event::Rollback => {
                self.statements.remove(&id);
                self.capture.assembler.close(id);
                Ok(())
            }
        }
    }

    fn stray(&mut self, stray: Stray, obstacle: Obstacle, record: &Record<'_>) -> Result<()> {
        let entry = match stray {
            Stray::Object(object) => Some(self.tables.of_object(object.number)),
            Stray::Segment(segment) => Some(self.tables.possible_owner(segment)),
            Stray::Unknown => None,
        };
        let name = match entry {
            _ if self.was_read(record) => return Ok(()),
            Some(None) => return Ok(()),
            entry => entry.flatten().map(|entry| entry.name().clone()),
        };
        if self.is_unwanted(record) {
            return Ok(());
        }
        let table =
            name.as_ref().map_or("a table that may be captured".to_owned(), |name| format!("table {name}"));
        let place = format!("{table}, SCN {}, redo address {}", record.scn, record.origin.address);
        let outcome = match obstacle {
            Obstacle::Unlogged => {
                self.capture.losses.meet(Loss::NoLogging, obstacle.to_error(), name.as_ref(), &place)
            }
            _ => Err(obstacle.to_error()),
        };
        outcome.map_err(|error| error.at(place))
    }

    fn change(&mut self, id: TransactionId, record: &Record<'_>, change: &RowChange<'_>) -> Result<()> {
        let (object, origin) =
            (change.object.number, origin(change.scn, record.origin.thread, change.address));
        if system_rows::is_watched(object) {
            system_rows::learn(change, &mut self.tables, &mut self.capture);
        }
        let Some((described, table, layout)) = self.tables.planned(object, &mut self.capture) else {
            return Ok(());
        };
        let (owner, is_new_segment) =
            (described.object, !described.segments.contains(&change.segment.number));
        let is_other_container = self
            .container_uid
            .zip(record.container_uid())
            .is_some_and(|(uid, found)| found > 1 && found != uid);
        let decoded = if is_other_container {
            Err(Error::data(
                "the change is of another pluggable database than the dictionary's con_uid names",
            )
            .hint("Write the dictionary again with `extract dictionary`."))
        } else if !described.objects.contains(&object) {
            Err(Error::data(format!(
                "object {object} has taken the table's name, and may be a new partition or a rebuild of it"
            ))
            .hint(
                "Write the dictionary again with `extract dictionary`, or capture the table with LogMiner.",
            ))
        } else {
            layout.decode(change, &mut self.images)
        };
        let (before, after) = match decoded {
            Ok(images) => images,
            Err(error) => {
                return self.hold_fault(id, &origin, table, Some((change.op, change.row_id)), &error);
            }
        };
        let (op, row_id, body) = (Some(change.op), Some(change.row_id), Body::Images { before, after });
        let open = self.capture.assembler.push(
            id,
            &origin,
            &Item { table, op, scn: change.scn, row_id, line: None, body },
        )?;
        if open.items() == 1 {
            open.began = self.clock.instant(record.origin.time).map(|(time, _)| time);
        }
        if let Some(column) = self.images.ambiguous_column().map(str::to_owned) {
            self.hold(id, &origin, table, Body::AmbiguousTime(&column))?;
        }
        if is_new_segment {
            self.tables.amend(owner, &mut self.capture, |described| {
                described.segments.insert(change.segment.number);
                described.has_unknown_segment &= described.objects.len() > 1;
            });
        }
        Ok(())
    }

    fn undo(
        &mut self,
        id: TransactionId,
        origin: &Origin,
        object: ObjectId,
        op: Op,
        row_id: RowId,
    ) -> Result<()> {
        let Some(table) = self.tables.of_object(object.number).map(|entry| entry.id) else { return Ok(()) };
        let inverse = match op {
            Op::Insert => Op::Delete,
            Op::Delete => Op::Insert,
            other => other,
        };
        if self.capture.undo(id, origin, &Undo { table, op: Some(inverse), row_id: Some(row_id), sql: "" })? {
            return Ok(());
        }
        self.hold(id, origin, table, Body::StrayUndo)
    }

    fn hold(&mut self, id: TransactionId, origin: &Origin, table: TableId, body: Body<'_>) -> Result<()> {
        let item = Item { table, op: None, scn: origin.scn, row_id: None, line: None, body };
        self.capture.assembler.push(id, origin, &item).map(drop)
    }

    /// A fault with its `row` goes away if that change is rolled back.
    fn hold_fault(
        &mut self,
        id: TransactionId,
        origin: &Origin,
        table: TableId,
        row: Option<(Op, RowId)>,
        error: &Error,
    ) -> Result<()> {
        let cause = format!("redo address {}: {}", origin.address.unwrap_or_default(), error.message());
        let ((op, row_id), body) =
            (row.unzip(), Body::Fault { cause: &cause, hint: error.next_step().unwrap_or_default() });
        self.capture
            .assembler
            .push(id, origin, &Item { table, op, scn: origin.scn, row_id, line: None, body })
            .map(drop)
    }

    fn commit(
        &mut self,
        out: &mut Emitter,
        id: TransactionId,
        begin_seen: bool,
        record: &Record<'_>,
        commit: Commit<'_>,
    ) -> Result<()> {
        let statements = if self.statements.is_empty() { None } else { self.statements.remove(&id) };
        let has_changes = self.capture.assembler.get(id).is_some();
        if !has_changes && statements.is_none() {
            self.note_unseen_begin(id, begin_seen, record);
            return Ok(());
        }
        let is_time_sure = self.describe(id, record, commit);
        let is_new = !self.was_read(record) && self.capture.is_new(out, &self.transaction, Order::Log);
        if is_new && has_changes {
            self.check_whole_and_in_order(id, begin_seen)?;
        }
        if is_new && !is_time_sure {
            let outcome = self.capture.losses.meet(Loss::Times, self.clock.doubt(), None, &self.transaction);
            outcome.map_err(|error| error.at(&self.transaction))?;
        }
        if is_new {
            self.last_commit = self.last_commit.max(Some(record.scn));
        }
        let mut altered = Vec::new();
        for (statement, origin) in statements.into_iter().flatten() {
            let outcome = self.take_ddl(id, &statement, &origin, is_new);
            let address = origin.address.unwrap_or_default();
            altered.extend(outcome.map_err(|error| {
                error.at_input(format_args!(
                    "table {}, SCN {}, redo address {address}",
                    statement.table, origin.scn
                ))
            })?);
        }
        if is_new {
            self.capture.commit(out, id, &self.transaction, Order::Log, &mut NoDictionary)?;
        } else {
            self.capture.assembler.close(id);
        }
        altered.into_iter().for_each(|described| self.tables.set(described, &mut self.capture));
        Ok(())
    }

    /// Says whether the commit's instant is sure.
    fn describe(&mut self, id: TransactionId, record: &Record<'_>, commit: Commit<'_>) -> bool {
        let transaction = &mut self.transaction;
        (transaction.xid, transaction.commit_scn) = (id.xid.into(), record.scn);
        (transaction.thread, transaction.address) = (record.origin.thread, Some(record.origin.address));
        let instant = commit.time.map(|time| (time, true)).or_else(|| self.clock.instant(record.origin.time));
        transaction.commit_time = instant.unwrap_or_default().0;
        match self.tables.encodings.charset.decode(commit.user, &mut self.scratch) {
            Ok(user) => user.clone_into(&mut transaction.user),
            Err(_) => transaction.user = String::from_utf8_lossy(commit.user).into_owned(),
        }
        instant.is_some_and(|(_, is_sure)| is_sure)
    }

    fn check_whole_and_in_order(&mut self, id: TransactionId, is_whole: bool) -> Result<()> {
        let transaction @ Transaction { commit_scn, thread, .. } = &self.transaction;
        if !is_whole {
            let remedy = "Mine from an earlier log, into a new trail.";
            self.capture.lacks_beginning(id, transaction, "it began before the first log", remedy)?;
        }
        match self.last_commit.filter(|last| last > commit_scn) {
            Some(last) => Err(Error::data(format!("{transaction} of thread {thread} comes after a commit at SCN {last}"))
                .hint("That thread's logs came late. List all `threads` in the dictionary, and mine into a new trail.")),
            None => Ok(()),
        }
    }

    /// Adds the statement to its transaction if its table is captured. Returns the table as it leaves it.
    fn take_ddl(
        &mut self,
        id: TransactionId,
        statement: &Statement,
        origin: &Origin,
        is_new: bool,
    ) -> Result<Option<Described>> {
        let scn = self.transaction.commit_scn;
        if is_new {
            self.check_against_dictionary(statement, scn)?;
        }
        if let Some(object) = statement.object.filter(|_| statement.creates()) {
            self.clear_doubt(object, statement);
        }
        let by_number = statement.object.and_then(|object| self.tables.with_number(object));
        let is_described = |entry: &Entry| scn <= entry.described.as_of;
        let entry = self.tables.named(&statement.table);
        let is_past =
            scn <= self.tables.dictionary_scn || entry.into_iter().chain(by_number).any(is_described);
        let would_capture = |name: &_| self.tables.would_capture(name, &self.capture.catalog);
        let is_renamed_into = statement.new_name().is_some_and(|name| would_capture(&name));
        let is_captured = match entry {
            Some(entry) => entry.is_selected || is_renamed_into,
            None => !is_past && (is_renamed_into || (statement.creates() && would_capture(&statement.table))),
        };
        let before = entry.map(|entry| &entry.described);
        let after = match statement.apply(before, scn, &self.tables) {
            _ if is_past || (entry.is_none() && !is_captured) => None,
            Ok(after) => Some(after),
            Err(error) if is_captured => return Err(error),
            // It is of interest only if it is renamed to a captured name, which then stops the group.
            Err(_) => before.map(|before| Described { is_dropped: true, as_of: scn, ..before.clone() }),
        };
        if (is_captured || statement.reaches(would_capture)) && is_new {
            let (name, known) = (&statement.table, before.map(|before| before.table.clone()));
            let table = self.capture.table(name.catalog.as_deref(), &name.owner, &name.name);
            self.capture.catalog.set(table, known);
            self.capture.assembler.push_ddl(id, origin, table, statement.ddl.clone())?;
        }
        // The catalog has applied the statement to its own copy, which the next row replaces.
        Ok(after.or_else(|| Some(self.tables.named(&statement.table)?.described.clone())))
    }

    /// A new table is no partition of its namesakes in other schemas.
    fn clear_doubt(&mut self, object: u32, statement: &Statement) {
        let namesakes: Vec<_> =
            self.tables.called(&statement.table.name).map(|entry| entry.described.object).collect();
        for table in namesakes {
            self.tables.amend(table, &mut self.capture, |described| {
                described.doubtful.retain(|other, _| *other != object)
            });
        }
    }

    /// Refuses DDL that lies between rows which are still to be published and the dictionary.
    pub fn check_against_dictionary(&self, statement: &Statement, scn: Scn) -> Result<()> {
        let dictionary_scn = self.tables.dictionary_scn;
        let is_captured = |name: &_| self.tables.named(name).is_some_and(|entry| entry.is_selected);
        let matters =
            || is_captured(&statement.table) || statement.new_name().is_some_and(|name| is_captured(&name));
        if scn > dictionary_scn || Some(scn) <= self.settled || !statement.outdates_rows() || !matters() {
            return Ok(());
        }
        Err(Error::usage(format!(
            "DDL changed table {} at SCN {scn}, so the dictionary (SCN {dictionary_scn}) does not describe its earlier rows",
            statement.table
        ))
        .hint(format!(
            "Give a dictionary from before that DDL, or begin after SCN {scn}, or use \
             LogMiner. Check any rows of the table that were mined with this dictionary."
        )))
    }

    fn note_unseen_begin(&mut self, id: TransactionId, begin_seen: bool, record: &Record<'_>) {
        let is_elsewhere = id.container != u32::from(self.tables.container.0);
        if begin_seen
            || is_elsewhere
            || self.is_unwanted(record)
            || Some(record.origin.into()) <= self.mark_before(record).map(|mark| mark.read_to)
        {
            return;
        }
        self.unseen_begins += 1;
        if self.unseen_begins == 1 {
            tracing::warn!(
                "transaction {} (commit SCN {}) began before the first log. Whatever it changed there is not captured.",
                id.xid,
                record.scn
            );
        }
    }

    fn is_unwanted(&mut self, record: &Record<'_>) -> bool {
        let time = self.clock.instant(record.origin.time).unwrap_or_default().0;
        self.capture.unwanted.includes(record.scn, time)
    }

    /// Whether an earlier run has dealt with the record, by the tables that were selected then.
    fn was_read(&self, record: &Record<'_>) -> bool {
        self.mark_before(record).is_some_and(|mark| mark.has_read(record))
    }

    fn mark_before(&self, record: &Record<'_>) -> Option<&ThreadMark> {
        self.read_before.iter().find(|mark| mark.thread == record.origin.thread)
    }
}

fn origin(scn: Scn, thread: Thread, address: LogAddress) -> Origin {
    Origin { scn, thread, address: Some(address), in_export: None }
}

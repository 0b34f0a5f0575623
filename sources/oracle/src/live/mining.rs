//! Follows the redo, one window of SCNs after the other.

use std::ops::ControlFlow;
use std::time::Instant;

use extract::{Emitter, Order, Poll};
use trail::model::{Scn, Transaction, TransactionKind};
use trail::{Error, Kind, Result};

use super::database::{self, Architecture};
use super::dictionary::condition;
use super::driver::Bind;
use super::logminer::Names;
use super::logs::{self, Log, RedoThread};
use super::progress::{PROGRESS_NOTE, Progress, Reached};
use super::{Link, Live, doctor, snapshot};
use crate::assembly::Pretyped;
use crate::logminer::{Code, Row, TypingPool};

/// A window that gives more rows than this is halved, since an error in it costs all of them again.
const MANY_ROWS: u64 = 500_000;
const ROWS_BETWEEN_LOOKS: u64 = 256;
/// Oracle's limit for the list of an `IN`.
const LONGEST_LIST: usize = 1000;

/// The state of mining, beside what the trail stores.
pub(super) struct Mining {
    pub progress: Progress,
    /// The end of the last whole window.
    reached: Reached,
    /// Whether rows past `reached` have been given to the capture.
    is_within_window: bool,
    names: Names,
    window: u64,
    /// With `--until-end`: the SCN at which to end.
    end: Option<Scn>,
    /// How many changes had been written when the position was last stored, and when that was.
    stored: (u64, Instant),
    last_heartbeat: Instant,
    warned: Instant,
}

impl Mining {
    pub fn new(progress: Progress, window: u64) -> Self {
        let (reached, now) = (progress.restart.clone(), Instant::now());
        Self {
            progress,
            reached,
            is_within_window: false,
            names: Names::OnlineCatalog,
            window,
            end: None,
            stored: (0, now),
            last_heartbeat: now,
            warned: now,
        }
    }

    pub fn narrow(&mut self, window: u64) {
        self.window = window;
    }
}

impl Live<'_> {
    pub(super) fn mine_window(&mut self, out: &mut Emitter, link: &mut Link) -> Result<Poll> {
        let (run, tuning) = (self.capture.run.clone(), self.tuning(link));
        self.look_for_strangers(link)?;
        // The window's end is fixed before the logs are listed, or a log switch could cut it short unseen.
        let now = database::now(&mut link.miner.session)?;
        self.miner.clock.sight(now.time, now.offset);
        self.miner.tables.bound_nameless_rows(now.scn);
        let threads = logs::threads(&mut link.miner.session, link.database.is_standby)?;
        let readable = logs::readable_end(&mut link.miner.session, &threads, now.scn, tuning.archived_only)?;
        if self.until_end {
            self.state.end.get_or_insert(if tuning.archived_only { readable } else { now.scn });
        }
        let high = readable.min(Scn(self.state.reached.scn.0.saturating_add(self.state.window)));
        if high > self.state.reached.scn {
            run.working();
            let rows = match self.read(out, link, &threads, high) {
                Ok(Some(rows)) => rows,
                Ok(None) => return Ok(Poll::More),
                Err(error) => return self.try_redo_dictionary(out, link, error).map(|()| Poll::More),
            };
            let wanted = if high < readable && rows < MANY_ROWS {
                self.state.window.saturating_mul(2)
            } else {
                self.state.window / 2
            };
            self.state.window = wanted.clamp(tuning.window.0, tuning.window.1);
            self.check_new_tables(link)?;
        }
        let is_caught_up = high == readable;
        if is_caught_up && !tuning.archived_only {
            self.miner.clock.catch_up();
            self.state.progress.time = self.state.progress.time.max(now.time);
        }
        // Once it is past the DDL, the quicker catalog serves again.
        if is_caught_up && self.state.reached.scn >= self.state.progress.highest {
            self.state.names = Names::OnlineCatalog;
            let reached = (self.state.reached.scn, self.state.progress.time);
            // A load that was asked for settles a stranger, and a stranger may ask for one.
            self.begin_reloads(out, link, reached)?;
            self.settle_strangers(out, link, reached.0)?;
            self.begin_reloads(out, link, reached)?;
            if std::mem::take(&mut self.capture.catalog.orders.has_gaps) {
                self.learn_stored_orders(out, link, true)?;
            }
            if snapshot::has_loads(out) {
                return Ok(Poll::More);
            }
        }
        self.warn_of_long_transactions();
        self.write_heartbeat_if_due(out)?;
        if self.state.end.is_some_and(|end| self.state.reached.scn >= end) {
            self.warn_of_strangers();
            return Ok(Poll::Ended);
        }
        Ok(match (is_caught_up, tuning.archived_only) {
            (true, true) => {
                let step =
                    if readable < now.scn || !link.database.is_standby { "archived" } else { "applied" };
                Poll::Waiting(format!("waiting for the log after SCN {readable} to be {step}"))
            }
            (true, false) => Poll::CaughtUp,
            (false, _) => {
                if !tuning.interval.is_zero() {
                    extract::checkpoint(self, out)?;
                    run.stop().sleep(tuning.interval);
                }
                Poll::More
            }
        })
    }

    fn tuning(&self, link: &Link) -> params::MiningSettings {
        let given = self.settings.mining;
        params::MiningSettings { archived_only: given.archived_only || link.database.is_standby, ..given }
    }

    /// The logs for a range, and the SCN at which LogMiner is to start: that of the first of them.
    pub(super) fn logs_from(
        &self,
        link: &mut Link,
        threads: &[RedoThread],
        (low, high): (Scn, Scn),
        archived_only: bool,
    ) -> Result<(Vec<Log>, Scn)> {
        let logs = logs::list(&mut link.miner.session, low, high, archived_only)?;
        let start = logs.iter().map(|log| log.first).fold(low, Scn::min);
        // LogMiner wants every thread's logs from there on, also those of one that has closed since.
        let has_threads = threads.len() > 1;
        Ok((
            if has_threads { logs::list(&mut link.miner.session, start, high, archived_only)? } else { logs },
            start,
        ))
    }

    /// Returns how many rows it read, or `None` if a stop came first.
    fn read(
        &mut self,
        out: &mut Emitter,
        link: &mut Link,
        threads: &[RedoThread],
        high: Scn,
    ) -> Result<Option<u64>> {
        let tuning = self.tuning(link);
        // LogMiner needs a LOB statement's earlier records to render its later ones.
        let lob_writers = self.capture.open().filter(|open| open.writes_lobs).map(|open| open.first.scn);
        let low = lob_writers.fold(self.state.reached.first_needed(), Scn::min);
        let (mut logs, mut start) = self.logs_from(link, threads, (low, high), tuning.archived_only)?;
        logs::prove_whole(&mut link.miner.session, &logs, threads, (low, high))?;
        // No instance has run in all the window.
        if logs.is_empty() {
            self.state.progress.highest = high.max(self.state.progress.highest);
            self.state.reached.scn = high;
            return Ok(Some(0));
        }
        if let Names::RedoLogs(dictionary) = self.state.names {
            logs = logs::list(&mut link.miner.session, dictionary.min(start), high, tuning.archived_only)?;
            logs::prove_whole(&mut link.miner.session, &logs, threads, (dictionary, high))?;
            start = start.max(dictionary);
        }
        link.miner.start(logs, self.state.names, start, high)?;
        self.miner.tables.checks_names = self.state.names == Names::OnlineCatalog;

        let mut next = Reached { scn: high, ..self.state.reached.clone() };
        let cursors: Vec<_> = next
            .cursors
            .iter()
            .map(|(thread, address)| (thread.0, format!("cursor{thread}"), format!(" {address} ")))
            .collect();
        let mut binds = vec![("floor_scn", Bind::Number(next.floor.0)), ("high", Bind::Number(high.0))];
        let mut unread = "SCN > :floor_scn AND SCN <= :high".to_owned();
        if !cursors.is_empty() {
            let read: Vec<_> = cursors
                .iter()
                .map(|(thread, bind, _)| format!("THREAD# = {thread} AND RS_ID <= :{bind}"))
                .collect();
            unread += &format!(" AND (SCN > :reached OR NOT ({}))", read.join(" OR "));
            binds.push(("reached", Bind::Number(self.state.reached.scn.0)));
            binds.extend(cursors.iter().map(|(_, bind, address)| (bind.as_str(), Bind::Text(address))));
        }
        let condition = format!("{unread} AND {}", self.wanted_rows(&self.state.progress));
        let mut rows = 0;
        let (Link { miner, catalog, .. }, typing, run) =
            (link, self.capture.typing(), self.capture.run.clone());
        let take = |row: &Row<'_>, (), pretyped: Option<Pretyped<'_>>| {
            self.state.is_within_window = true;
            let is_newest_commit = row.code == Code::Commit && row.scn > self.state.progress.highest;
            if is_newest_commit {
                self.miner.keep_time(row);
            }
            self.miner.feed(&mut self.capture, out, row, None, pretyped, catalog)?;
            if let Some(address) = row.address.filter(|_| row.thread.0 > 0) {
                next.cursors
                    .entry(row.thread)
                    .and_modify(|cursor| *cursor = address.max(*cursor))
                    .or_insert(address);
            }
            if is_newest_commit {
                let time = self.miner.local_time(row).and_then(|time| self.miner.clock.instant(time));
                self.state.progress.highest = row.scn;
                self.state.progress.time = time.map_or(self.state.progress.time, |(time, _)| time);
            }
            rows += 1;
            if rows % ROWS_BETWEEN_LOOKS == 0 && out.is_sync_due() {
                self.checkpoint(out)?;
            }
            Ok(if run.should_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        let fetched = TypingPool::run(typing, take, |push| {
            miner.each(&condition, &binds, tuning.fetch_rows, |row| {
                Ok(if run.should_stop() { ControlFlow::Break(()) } else { push(row, ()) })
            })
        })?;
        let is_whole = fetched == ControlFlow::Continue(true);
        if is_whole {
            self.state.progress.highest = high.max(self.state.progress.highest);
            (self.state.reached, self.state.is_within_window) = (next, false);
        }
        Ok(is_whole.then_some(rows))
    }

    /// The online catalog gives old rows their table's present name, so tables are also asked for by number.
    fn wanted_rows(&self, progress: &Progress) -> String {
        let selections = self.selections();
        let mut tables =
            vec![condition(&selections, "SEG_OWNER", Some("TABLE_NAME")), "SEG_OWNER = 'UNKNOWN'".to_owned()];
        let owners = condition(&selections, "SEG_OWNER", None);
        if owners != tables[0] {
            let listed = self
                .miner
                .tables
                .objects
                .names
                .keys()
                .map(|(_, object)| *object)
                .filter(|object| *object <= progress.highest_object);
            let listed: Vec<_> = listed.map(|object| object.to_string()).collect();
            tables.extend(
                listed.chunks(LONGEST_LIST).map(|objects| format!("DATA_OBJ# IN ({})", objects.join(", "))),
            );
            tables.push(format!("DATA_OBJ# > {} AND {owners}", progress.highest_object));
        }
        format!(
            "(OPERATION_CODE IN (5, 7, 34, 36) OR STATUS IN (4, 1291, 1343) OR OPERATION_CODE IN ({}) AND ({}))",
            Code::OF_TABLES,
            tables.join(" OR ")
        )
    }

    /// Rows that do not fit their table may have been written before a DDL that the online catalog has seen.
    fn try_redo_dictionary(&mut self, out: &mut Emitter, link: &mut Link, error: Error) -> Result<()> {
        if error.kind() != Kind::Data
            || self.state.names != Names::OnlineCatalog
            || !self.state.is_within_window
        {
            return Err(error);
        }
        let is_unnamed = self.capture.met_unnamed_columns();
        self.rewind(out)?;
        let dictionary = match link.database.kind {
            Architecture::Pluggable => None,
            _ => logs::redo_dictionary(&mut link.miner.session, self.state.reached.first_needed())?,
        };
        match dictionary {
            Some(scn) => {
                tracing::info!("{}; mining again with the dictionary in the redo logs from SCN {scn}", error.message());
                self.state.names = Names::RedoLogs(scn);
                Ok(())
            }
            None if is_unnamed => Err(error.hint(
                "No dictionary in the redo logs comes before it. Exclude the table, run until the group has caught up, and select \
                 it again with SNAPSHOT. `extract doctor --apply` builds a dictionary for the next time.",
            )),
            None => Err(error),
        }
    }

    /// After an error within a window, goes back to where the open transactions can be read again.
    pub(super) fn rewind(&mut self, out: &mut Emitter) -> Result<()> {
        if std::mem::take(&mut self.state.is_within_window) {
            self.checkpoint(out)?;
            self.capture.reset(out)?;
            self.miner.forget_unfinished();
            self.state.reached = self.state.progress.restart.clone();
        }
        Ok(())
    }

    /// Whether a new position would only lengthen the trail.
    pub(super) fn is_quiet(&self, out: &Emitter) -> bool {
        let (written, when) = self.state.stored;
        written == out.written() && when.elapsed() < self.settings.heartbeat && !self.state.is_within_window
    }

    /// A quiet source gets a heartbeat, and with it a new position, before the old one ages out of the archive.
    fn write_heartbeat_if_due(&mut self, out: &mut Emitter) -> Result<()> {
        let is_idle = self.state.stored.0 == out.written() && !self.is_quiet(out);
        // A busy one gets them too, so that its readers know that they may expect some.
        let is_due = is_idle || self.state.last_heartbeat.elapsed() >= self.settings.heartbeat;
        if !is_due || self.state.reached.scn < self.state.progress.highest {
            return Ok(());
        }
        self.state.last_heartbeat = Instant::now();
        let (kind, commit_scn, commit_time) =
            (TransactionKind::Heartbeat, self.state.reached.scn, self.state.progress.time);
        let heartbeat = Transaction { kind, commit_scn, commit_time, ..self.miner.blank_transaction() };
        out.write(&heartbeat.beating_every(self.settings.heartbeat), Order::Unordered, |_| Ok(()))?;
        self.checkpoint(out)
    }

    /// With a new position, however quiet the source is.
    pub(super) fn checkpoint(&mut self, out: &mut Emitter) -> Result<()> {
        self.store_position(out);
        extract::checkpoint(self, out)
    }

    pub(super) fn store_position(&mut self, out: &mut Emitter) {
        let mut restart = self.state.reached.clone();
        if let Some(oldest) = self.miner.open(&self.capture).map(|(_, origin)| origin.scn).min() {
            restart.scn = restart.scn.min(Scn(oldest.0.saturating_sub(1)));
        }
        self.state.progress.restart = restart;
        out.set_note(PROGRESS_NOTE, Some(&self.state.progress));
        self.miner.clock.store(out);
        self.store_objects(out);
        self.state.stored = (out.written(), Instant::now());
    }

    fn warn_of_long_transactions(&mut self) {
        if self.state.warned.elapsed() >= self.settings.warn_every {
            self.state.warned = Instant::now();
            if let Some(warning) =
                self.capture.assembler.long_open(self.state.progress.time, self.settings.warn_after)
            {
                tracing::warn!("{warning}. SEND EXTRACT name, SHOWTRANS lists them.");
            }
        }
    }

    /// A table that was created under the group may lack the supplemental logging that it needs.
    fn check_new_tables(&mut self, link: &mut Link) -> Result<()> {
        let created = std::mem::take(&mut self.miner.tables.created);
        if !created.is_empty() {
            doctor::check_tables(&mut link.catalog, &created, &self.selections(), self.settings)?
                .iter()
                .for_each(|finding| tracing::warn!("{}", finding.advice()));
        }
        Ok(())
    }
}

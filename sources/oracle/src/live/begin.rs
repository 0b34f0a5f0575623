//! Where a new trail begins in the redo, and which tables a run takes up.

use std::collections::HashSet;
use std::ops::ControlFlow;

use extract::Emitter;
use extract::group::Begin;
use groups::text::plural;
use trail::model::{Scn, UtcTime};
use trail::{Error, Result};

use super::database::{self, Moment};
use super::dictionary::{self, Listed};
use super::driver::Bind;
use super::errors::{self, Class};
use super::logminer::Names;
use super::progress::{Progress, Reached};
use super::session::Session;
use super::{Link, Live, logs, snapshot};
use crate::catalog::{NoDictionary, Table};
use crate::logminer::{Code, Objects, Row};
use crate::unwanted::Unwanted;

impl Live<'_> {
    /// Gives the progress of a new trail, or that of an old one with the tables that are newly selected.
    pub(super) fn take_up_tables(
        &mut self,
        out: &mut Emitter,
        link: &mut Link,
        stored: Option<Progress>,
    ) -> Result<Progress> {
        // The moment comes first, so that a table which is created meanwhile is either listed or mined.
        let containers = link.database.containers(&mut link.catalog, &self.selections())?;
        let (now, floor, oldest) = database::now_and_oldest_open(&mut link.miner.session, &containers)?;
        let vouched = self.settings.mining.read_from.map(|scn| Scn(scn.0.saturating_sub(1)));
        let floor = floor.max(vouched.unwrap_or_default().min(now.scn));
        self.miner.clock.sight(now.time, now.offset);
        let listed = self.list_tables(link)?;
        self.capture.check_protection(out, listed.iter().map(|table| &table.name), true)?;
        out.refuse_idle_statements(listed.iter().map(|table| &table.name))?;
        let is_positioned = stored.is_none() && matches!(self.begin, Begin::Time(_) | Begin::Scn(_));
        let loads = self.is_load_only || self.settings.snapshot.is_some() && !is_positioned;
        if self.settings.snapshot.is_some() && !loads {
            tracing::info!("the group was given a position, so its present tables get no snapshot");
        }
        // A table that is selected again after a pause is new.
        let paused: HashSet<_> = self
            .miner
            .tables
            .taken_up()
            .filter(|name| !self.capture.catalog.selects(name))
            .cloned()
            .collect();
        self.miner.tables.forget(|name| paused.contains(name));
        let (Objects { names, newest }, taken) =
            (&self.miner.tables.objects, self.miner.tables.taken_up().collect::<HashSet<_>>());
        // What the redo may still account for is left to `strangers`.
        let may_be_ahead = |table: &Listed| {
            newest.get(&table.container).is_some_and(|newest| table.objects[0] > *newest)
                || names.get(&table.number()).is_some_and(|known| *known != table.name)
                || taken.contains(&table.name)
        };
        let is_new = |table: &&Listed| {
            !self.miner.tables.uptake.tables.contains(&table.number())
                && (self.is_load_only || !may_be_ahead(table))
        };
        let new: Vec<&Listed> = listed.iter().filter(is_new).collect();
        let joins_after = stored.as_ref().map(|progress| progress.highest);
        let needs_floor =
            link.database.is_standby && !self.is_load_only && (stored.is_none() || !new.is_empty());
        let floor =
            if needs_floor { standbys_floor(&mut link.miner.session, vouched, now.scn)? } else { floor };
        let mut progress = match stored {
            Some(progress) if new.is_empty() => return Ok(progress),
            Some(progress) => progress,
            None => {
                let first = self.first_progress(link, &now, floor, loads)?;
                first
                    .after_scn
                    .iter()
                    .filter(|_| !loads)
                    .for_each(|after| out.captures_from(Scn(after.0 + 1)));
                first
            }
        };
        progress.restart.go_back_to(floor);
        if let Some(oldest) = oldest.filter(|_| !self.is_load_only) {
            self.check_reach(link, (floor, now.scn), &oldest)?;
        }
        if let Some(after) = joins_after.filter(|_| !loads) {
            let unwanted = Unwanted::up_to(after);
            if !link.database.is_standby {
                progress.restart.go_back_to(self.look_back(link, after.min(now.scn), now.scn, unwanted)?);
            }
            tracing::info!(
                "{} newly selected, and captured after SCN {after}",
                plural(new.len() as u64, "table")
            );
        }
        let definitions = dictionary::definitions(&mut link.catalog, new.iter().map(|table| &table.name))?;
        for (table, definition) in
            new.into_iter().filter_map(|table| Some((table, definitions.get(&table.name)?)))
        {
            let id = self.table_id(&table.name);
            if loads && joins_after.is_some() && self.capture.catalog.has_stored(id) {
                self.reset(out, link, &table.name, (now.scn, now.time))?;
            }
            // TABLEDEFS can give the shape that a table had at a beginning in the past.
            let scripted =
                self.capture.catalog.find(id, &mut NoDictionary)?.filter(|_| !loads && joins_after.is_none());
            let definition = scripted.map_or(definition, |known| &known.table).clone();
            self.capture.catalog.set(
                id,
                Some(Table { loaded_at: if loads { Some(now.scn) } else { joins_after }, ..definition }),
            );
            self.capture.catalog.orders.forget(&table.name);
            self.miner.tables.take_up(table.container, &table.objects, &table.name);
            if loads {
                snapshot::plan_load(out, table, &now);
            }
        }
        self.capture.catalog.store(out);
        Ok(progress)
    }

    /// Before any table is loaded, since mining could not follow.
    fn check_reach(&mut self, link: &mut Link, (floor, now): (Scn, Scn), oldest: &str) -> Result<()> {
        let (session, first) = (&mut link.miner.session, Scn(floor.0 + 1));
        let (threads, logs) = (logs::threads(session, false)?, logs::list(session, first, now, false)?);
        logs::prove_whole(session, &logs, &threads, (first, now)).map_err(|error| {
            error.at(format_args!("{oldest} is still open")).hint(format!(
                "Have its session commit or roll back, or restore the logs from SCN {first} on. If it and the other old \
                 ones change no captured table, set LOGMINER READFROM to the first SCN of the oldest log that you have."
            ))
        })
    }

    fn first_progress(&mut self, link: &mut Link, now: &Moment, floor: Scn, loads: bool) -> Result<Progress> {
        for container in link.database.containers(&mut link.catalog, &self.selections())? {
            link.catalog.enter(container.name.as_deref())?;
            let newest = link
                .catalog
                .one("SELECT MAX(OBJECT_ID) FROM ALL_OBJECTS WHERE OBJECT_TYPE LIKE 'TABLE%'", &[])?
                .optional(0)?;
            self.miner.tables.objects.newest.insert(container.id, newest.unwrap_or(0));
        }
        let highest_object = self.miner.tables.objects.newest.values().copied().min().unwrap_or(0);
        let (unwanted, from) = match self.begin {
            Begin::Scn(scn) if !loads => (Unwanted::up_to(Scn(scn.0.saturating_sub(1))), Some(scn)),
            Begin::Time(time) | Begin::Now(time) if !loads => {
                let from =
                    logs::scn_before(&mut link.miner.session, &self.local_time(time))?.ok_or_else(|| {
                        Error::data(format!("the database's logs do not reach back to {time}"))
                            .hint("Restore them, or begin later with `extract alter`.")
                    })?;
                (Unwanted::before(time), Some(from))
            }
            _ => {
                self.miner.clock.catch_up();
                (Unwanted::up_to(now.scn), None)
            }
        };
        let floor = match (self.settings.mining.read_from, from.filter(|from| *from <= now.scn)) {
            (Some(scn), _) => Scn(scn.0.saturating_sub(1)),
            (None, Some(from)) => floor.min(self.look_back(link, from, now.scn, unwanted)?),
            (None, None) => floor,
        };
        tracing::info!("the redo of {} is read from SCN {}", link.database.name, floor.0 + 1);
        Ok(Progress {
            identity: link.database.identity.clone(),
            restart: Reached::at(floor),
            after_scn: unwanted.up_to_scn,
            not_before: unwanted.before_time,
            highest: unwanted.up_to_scn.unwrap_or(floor),
            time: now.time,
            listed_at: now.scn,
            highest_object,
        })
    }

    /// An SCN below the start of every wanted transaction that has committed by now. It goes back log by log
    /// until no wanted commit is the first sign of life of its undo slot.
    fn look_back(&mut self, link: &mut Link, mut from: Scn, now: Scn, mut unwanted: Unwanted) -> Result<Scn> {
        let (mut to, mut unproven) = (now, None);
        loop {
            self.capture.run.waiting(format_args!(
                "looking for the start of the transactions that were open at SCN {from}"
            ));
            let threads = logs::threads(&mut link.miner.session, false)?;
            let (logs, start) = self.logs_from(link, &threads, (from, to), false)?;
            logs::prove_whole(&mut link.miner.session, &logs, &threads, (from, to)).map_err(|error| match unproven {
                None => error,
                Some(xid) => Error::data(format!("transaction {xid} commits after the group's beginning, but began in a log that is gone")).hint(format!(
                    "Restore the logs before SCN {from}, or begin after SCN {to}. If it changed no captured table, set LOGMINER READFROM {}.",
                    from.0 + 1
                )),
            })?;
            let covered = threads_cover_from(&logs, &threads, start, from, to);
            link.miner.start(logs, Names::OnlineCatalog, covered, to)?;
            let (mut slots, mut latest) = (HashSet::new(), None);
            let condition = "OPERATION_CODE IN (6, 7, 36) AND THREAD# > 0 AND SCN <= :high";
            link.miner.each(
                condition,
                &[("high", Bind::Number(to.0))],
                self.settings.mining.fetch_rows,
                |row| {
                    let is_first_in_slot = slots.insert((row.id.container, row.id.xid.usn, row.id.xid.slot));
                    if row.code == Code::Commit && !unwanted.includes(row.scn, self.latest_instant(row)) {
                        unwanted.admit(row.scn);
                        latest = latest.max(is_first_in_slot.then_some((row.scn, row.id.xid)));
                    }
                    Ok(ControlFlow::Continue(()))
                },
            )?;
            from = Scn(covered.0.saturating_sub(1));
            let Some((scn, xid)) = latest else { return Ok(from) };
            (to, unproven) = (scn, Some(xid));
        }
    }

    /// Where a time has several readings, the latest keeps its commit among the wanted ones.
    fn latest_instant(&mut self, row: &Row<'_>) -> UtcTime {
        let time = self.miner.local_time(row);
        time.and_then(|time| self.miner.clock.readings(time).last().copied()).unwrap_or_default()
    }

    /// As the server's clock showed it, or earlier if that was set back soon after.
    fn local_time(&self, time: UtcTime) -> String {
        let mut text = Vec::new();
        self.miner.clock.earliest_time_since(time).write_seconds(b' ', &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// What `READFROM` vouches for. It may be left over from an earlier start, and is stored only if the logs reach it.
fn standbys_floor(session: &mut Session, vouched: Option<Scn>, now: Scn) -> Result<Scn> {
    let refusal = |cause: &str| {
        Error::service(format!("tables are to be taken up on a standby, which {cause}")).hint(
            "On the primary, run SELECT CURRENT_SCN FROM V$DATABASE and then SELECT MIN(START_SCN) FROM \
             GV$TRANSACTION. Set LOGMINER READFROM to the lower of the two, and start again once the standby has passed the first.",
        )
    };
    let floor = vouched.ok_or_else(|| refusal("cannot tell which transactions are open"))?;
    if floor > now {
        return Err(refusal(&format!("has applied only SCN {now}, less than READFROM")));
    }
    let (first, threads) = (Scn(floor.0 + 1), logs::threads(session, true)?);
    let end = logs::readable_end(session, &threads, now, true)?;
    let logs = logs::list(session, first, end, true)?;
    match logs::prove_whole(session, &logs, &threads, (first, end)) {
        Err(error) if errors::class(&error) == Class::Race => {
            Err(refusal(&format!("cannot be mined from READFROM {first}: {}", error.message())))
        }
        outcome => outcome.map(|()| floor),
    }
}

/// The lowest of the logs' first SCNs from which no thread has a hole, and at most `from`.
fn threads_cover_from(
    logs: &[logs::Log],
    threads: &[logs::RedoThread],
    start: Scn,
    from: Scn,
    to: Scn,
) -> Scn {
    let candidates = logs.iter().map(|log| log.first).filter(|first| (start..=from).contains(first));
    candidates.filter(|first| logs::check_whole(logs, threads, *first, to).is_ok()).min().unwrap_or(from)
}

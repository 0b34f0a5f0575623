//! A look at the server every second or so. It keeps the publication right, and finds what the stream does not show.
//!
//! The catalog is ahead of the stream, so a look is judged only once the stream has reached it. If tables then still
//! differ, a snapshot gives the exact place at which to follow them.

use std::time::{Duration, Instant};

use extract::{Emitter, Order, Poll, reload};
use foldhash::HashMap;
use trail::model::{TransactionKind, UtcTime};
use trail::{Error, Result};

use super::origins::{inheritance, tell_masks};
use super::{Capture, Link};
use crate::catalog::{self, Description, FINGERPRINT};
use crate::lsn::Lsn;
use crate::pgoutput::Oid;
use crate::publication::{Publication, Wanted};
use crate::schema_change::{self, Evidence};
use crate::slot::{self, Slot};
use crate::snapshot::Snapshot;
use crate::trigger::Trigger;
use crate::wire::{Connection, Failure};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The pause after a look is at least this many times what that took.
const REST: u32 = 50;
/// For the open transactions, while a slot is made. It doubles after each failure.
pub const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const UNCAPTURED: &str = "Tables";
const BLOCKED: &str = "Snapshot";
/// The header of a page of the log, and the longer one of a file's first page.
const PAGE_HEADERS: [u64; 2] = [24, 40];

#[derive(Default)]
pub struct Watch {
    next_look: Option<Instant>,
    goal: Option<Goal>,
    /// The catalog's fingerprint when the publication was last right, and when all tables were.
    published: Option<String>,
    followed: Option<String>,
    /// Why selected tables are not captured.
    lack: Option<String>,
    /// Those that are to be loaded, and that the login may not read.
    unreadable: Vec<Oid>,
    /// The tables that were published before the last snapshot was begun. An older writer of another may go unseen.
    members: HashMap<Oid, Oid>,
    /// After a slot could not be made: the first transaction that is not waited for, and the patience that it had.
    blocked: Option<(u64, Duration)>,
}

/// A look that the stream has not reached.
struct Goal {
    position: Lsn,
    time: UtcTime,
    set: Instant,
    /// With the catalog's fingerprint, and the version of our own tables.
    survey: Option<(Vec<Description>, String, u64)>,
}

impl Watch {
    /// How long the stream has been short of a place that the server has passed, and that place.
    pub fn delay(&self) -> Option<(Duration, Lsn)> {
        self.goal.as_ref().map(|goal| (goal.set.elapsed(), goal.position))
    }

    #[inline]
    pub fn is_reached(&self, position: Lsn) -> bool {
        self.goal.as_ref().is_some_and(|goal| goal.position <= position)
    }

    pub fn look_at_once(&mut self) {
        self.next_look = None;
    }

    pub fn vouch_for(&mut self, tables: &[Description], publication: &str) {
        self.members = tables
            .iter()
            .filter_map(|table| Some((table.oid, *table.publications.get(publication)?)))
            .collect();
    }

    pub fn vouches_for(&self, table: &Description, publication: &str) -> bool {
        self.members.get(&table.oid).is_some_and(|member| table.publications.get(publication) == Some(member))
    }
}

impl Capture<'_> {
    /// `None` if the stream is to be read on.
    pub(super) fn watch(&mut self, out: &mut Emitter, link: &mut Link) -> Result<Option<Poll>> {
        if link.watch.next_look.is_none_or(|next| next <= Instant::now()) {
            self.look(out, link)?;
        }
        let Some(goal) = link.watch.goal.take_if(|goal| goal.position <= self.progress.position) else {
            return Ok(None);
        };
        if self.last_heartbeat.elapsed() >= self.job.params.source.heartbeat {
            let heartbeat =
                self.transaction_at(link, TransactionKind::Heartbeat, (self.progress.position, goal.time));
            out.write(&heartbeat.beating_every(self.job.params.source.heartbeat), Order::Unordered, |_| {
                Ok(())
            })?;
            (self.last_heartbeat, self.must_save) = (Instant::now(), true);
        }
        if link.snapshot.is_some() {
            return Ok(None);
        }
        if let Some((tables, fingerprint, version)) = goal.survey {
            match self.judge(out, link, &tables, version)? {
                Verdict::Same => {
                    link.watch.followed = Some(fingerprint).filter(|_| link.watch.unreadable.is_empty())
                }
                Verdict::Outdated => {
                    link.watch.next_look.take_if(|_| self.job.until_end);
                    return Ok(Some(Poll::More));
                }
                Verdict::Differs => {
                    return self
                        .begin_snapshot(link, &tables)
                        .map(|()| link.snapshot.is_some().then_some(Poll::More));
                }
            }
        }
        match &link.watch.lack {
            Some(lack) if self.job.until_end => {
                Err(Error::service(lack.clone()).hint("`extract doctor` prints the SQL that mends it."))
            }
            _ => Ok(self.job.until_end.then_some(Poll::Ended)),
        }
    }

    fn look(&mut self, out: &mut Emitter, link: &mut Link) -> Result<()> {
        self.take_reload_requests(out)?;
        let began = Instant::now();
        let fingerprint: String = link.catalog.connection.one(FINGERPRINT)?.get(0)?;
        self.show_slot(&mut link.catalog.connection)?;
        if slot::would_be_synchronous(&mut link.catalog.connection)? {
            return Err(Error::unreachable(slot::SYNCHRONOUS.0).hint(slot::SYNCHRONOUS.1));
        }
        link.watch.next_look = Some(Instant::now() + LOOK_EVERY.max(began.elapsed() * REST));
        let is_open = link.watch.followed.as_ref() != Some(&fingerprint)
            || self.tables.iter().any(|table| table.table.needs_load);
        let wants_survey = is_open && link.watch.goal.is_none() && link.snapshot.is_none();
        let mut survey = None;
        if wants_survey || link.watch.published.as_ref() != Some(&fingerprint) {
            link.catalog.trigger = Trigger::find(&mut link.catalog.connection)?;
            link.watch.published = Some(fingerprint.clone());
            survey = Some((self.publish(out, link)?, fingerprint, self.tables.version));
            // The descriptions of thousands of tables take seconds.
            link.watch.next_look = link.watch.next_look.max(Some(Instant::now() + began.elapsed() * 4));
        }
        if link.watch.goal.is_none() && link.snapshot.is_none() {
            let (position, time) = self.end_of_log(&mut link.catalog.connection)?;
            link.watch.goal = Some(Goal { position, time, set: Instant::now(), survey });
        }
        Ok(())
    }

    pub(super) fn show_slot(&self, connection: &mut Connection) -> Result<()> {
        let slot = Slot::find(connection, &self.job.names.slot)?;
        self.job.run.detail("Slot", slot.map(|slot| slot.summary()));
        Ok(())
    }

    fn end_of_log(&self, connection: &mut Connection) -> Result<(Lsn, UtcTime)> {
        let row = connection.one(
            "SELECT pg_current_wal_flush_lsn(), pg_current_wal_insert_lsn(), current_setting('wal_block_size'), \
             (extract(epoch FROM clock_timestamp()) * 1000000)::int8",
        )?;
        let (flushed, Lsn(next), page): (Lsn, _, u64) = (row.get(0)?, row.get(1)?, row.get(2)?);
        // A commit with `synchronous_commit = off` is not flushed yet. On a new page the next record follows a header.
        let in_page = next.checked_rem(page).filter(|offset| PAGE_HEADERS.contains(offset));
        let inserted = Lsn(next - in_page.unwrap_or(0));
        if !self.job.until_end || inserted <= flushed {
            return Ok((flushed, UtcTime(row.get(3)?)));
        }
        // The server flushes soon after any commit, and else perhaps not for a long time.
        connection.run("SELECT pg_current_xact_id()")?;
        Ok((inserted, UtcTime(row.get(3)?)))
    }

    pub(super) fn take_reload_requests(&mut self, out: &mut Emitter) -> Result<()> {
        let group = self.job.run.name();
        for name in reload::pending(self, out, group)? {
            // One that is not followed yet is loaded in any case.
            if let Some(oid) = self.tables.named(&name).map(|table| table.table.description.oid) {
                self.tables.amend(oid, |table| table.needs_load = true)?;
            }
            self.tables.store(out);
            reload::forget(out, &name);
        }
        Ok(())
    }

    pub(super) fn is_published(&self, table: &Description) -> bool {
        table.is_publishable() && table.publications.contains_key(&self.job.names.publication)
    }

    pub(super) fn can_load(&self, watch: &Watch, table: &Description) -> bool {
        self.is_published(table) && !watch.unreadable.contains(&table.oid)
    }

    /// The tables that are selected or followed, as they are now.
    pub(super) fn describe_all(&self, connection: &mut Connection) -> Result<Vec<Description>> {
        catalog::describe_all(connection, |oid, name| {
            self.job.selects(name) || self.tables.get(oid).is_some()
        })
    }

    /// Makes the publication have the selected tables, and gives their descriptions after that.
    pub(super) fn publish(&mut self, out: &mut Emitter, link: &mut Link) -> Result<Vec<Description>> {
        let (connection, names) = (&mut link.catalog.connection, &self.job.names.clone());
        let name = &names.publication;
        let read = |connection: &mut Connection| {
            // In this order, a table that the trigger adds meanwhile is not taken for one too many.
            let publication = match self.progress.is_placed {
                true => Some(Publication::require(connection, names, self.progress.publication)?),
                false => Publication::find(connection, names)?,
            };
            Ok::<_, Error>((publication, self.describe_all(connection)?))
        };
        let (mut publication, mut tables) = read(connection)?;
        let selected: Vec<_> =
            tables.iter().filter(|table| self.job.selects(&table.table_name())).cloned().collect();
        let wanted = Wanted { names, selections: &self.job.selections, tables: &selected };
        let (statements, mut refusal) = (wanted.statements(publication.as_ref(), connection.version), None);
        for statement in &statements {
            match connection.run(statement) {
                Err(failure) if failure.is_refusal() && self.progress.is_placed => {
                    refusal = Some(Error::from(failure))
                }
                // It has just been dropped or renamed, and the next try will see that.
                Err(failure) if failure.is(Failure::NO_SUCH_TABLE) => {
                    return Err(Error::unreachable(Error::from(failure).message()));
                }
                outcome => outcome?,
            }
        }
        if !statements.is_empty() {
            (publication, tables) = read(connection)?;
        }
        let publication = publication
            .ok_or_else(|| Error::unreachable(format!("the publication {name} has just been dropped")))?;
        (self.progress.publication, link.catalog.has_stored_columns) =
            (publication.identity, publication.has_stored_columns);
        let tables: Vec<_> =
            tables.into_iter().map(|table| table.into_published(publication.has_stored_columns)).collect();
        self.check_memberships(&tables)?;
        self.tables.store(out);
        for table in &tables {
            if let Some(origin) = inheritance(&self.job, table) {
                tell_masks(out, &table.definition(self.tables.money_scale)?, vec![origin])?;
            }
        }
        let is_due = |table: &&Description| match self.tables.get(table.oid) {
            Some(known) => known.table.needs_load,
            None => self.job.params.source.snapshot.is_some() || !self.is_newly_selected(table),
        };
        link.watch.unreadable =
            catalog::unreadable(&mut link.catalog.connection, tables.iter().filter(is_due))?;
        // A new right need not change the catalog's fingerprint.
        if refusal.is_some() || !link.watch.unreadable.is_empty() {
            link.watch.published = None;
        }
        self.show_lack(&mut link.watch, &tables, refusal);
        Ok(tables)
    }

    /// Fails for a table that has been out of the publication, since its changes of that time are lost.
    pub(super) fn check_memberships(&mut self, tables: &[Description]) -> Result<()> {
        let publication = &self.job.names.publication;
        for table in tables.iter().filter(|table| self.job.selects(&table.table_name())) {
            let Some(known) = self.tables.get(table.oid).filter(|known| known.table.since != Lsn::NEVER)
            else {
                continue;
            };
            if known.table.description.publications.get(publication) == table.publications.get(publication) {
                continue;
            }
            if table.is_publishable()
                && !known.table.needs_load
                && !self.job.params.source.reloads_unlogged_rows
            {
                let name = &known.def.name;
                return Err(Error::data(format!("{name} has been taken out of the publication {publication}, so the trail may lack its changes"))
                    .hint(format!("Run {}, and start again.", self.job.reload_command(name))));
            }
            tracing::warn!(
                "{} has been out of the publication, so it is loaded again once it is back",
                known.def.name
            );
            self.tables.lapse(table.oid)?;
        }
        Ok(())
    }

    fn show_lack(&self, watch: &mut Watch, tables: &[Description], refusal: Option<Error>) {
        let mut lacking = tables
            .iter()
            .filter(|table| !self.can_load(watch, table) && self.job.selects(&table.table_name()));
        let lack = lacking.next().map(|first| {
            let cause = match refusal {
                _ if first.leaves.iter().any(|leaf| !leaf.is_logged) => {
                    "it is unlogged, or has an unlogged or foreign partition".to_owned()
                }
                _ if !first.is_publishable() => "it has no replica identity".to_owned(),
                _ if self.is_published(first) => "this login may not read all its rows".to_owned(),
                refusal => {
                    refusal.map_or("it is not published".to_owned(), |error| error.message().to_owned())
                }
            };
            let others = Some(lacking.count())
                .filter(|count| *count > 0)
                .map(|count| format!(" (nor are {count} more)"));
            format!("{} is not captured{}: {cause}", first.table_name(), others.unwrap_or_default())
        });
        if let Some(lack) = lack.as_ref().filter(|_| lack != watch.lack) {
            tracing::warn!("{lack}. It is loaded once `extract doctor --apply` has mended that");
        }
        self.job.run.trouble(UNCAPTURED, lack.clone());
        watch.lack = lack;
    }

    /// `version` is that of our own tables when the catalog had these.
    fn judge(
        &mut self,
        out: &mut Emitter,
        link: &Link,
        tables: &[Description],
        version: u64,
    ) -> Result<Verdict> {
        let is_outdated = self.tables.iter().any(|known| known.version > version);
        let mut present = self.tables.iter().filter(|known| known.version > version).count();
        let (followed, mut differs) = (self.tables.iter().count(), false);
        for table in tables {
            let Some(known) = self.tables.get(table.oid) else {
                differs |= self.can_load(&link.watch, table) && self.job.selects(&table.table_name());
                continue;
            };
            if known.version > version {
                continue;
            }
            present += 1;
            let old = &known.table.description;
            if known.table.needs_load {
                differs |= self.can_load(&link.watch, table) || !self.job.selects(&table.table_name());
            } else if old != table || known.table.is_provisional {
                let evidence =
                    Evidence::unreported(table.was_rewritten_since(old), link.catalog.trigger.reports());
                let effects = schema_change::between(
                    (old, &known.def),
                    (table, &table.definition(self.tables.money_scale)?),
                    evidence,
                );
                if effects.is_empty()
                    && known.def.name == table.table_name()
                    && old.leaves.len() == table.leaves.len()
                {
                    self.tables.amend(table.oid, |known| {
                        (known.description, known.is_provisional) = (table.clone(), false)
                    })?;
                } else {
                    differs = true;
                }
            }
        }
        self.tables.store(out);
        Ok(match differs || present < followed {
            true => Verdict::Differs,
            false if is_outdated => Verdict::Outdated,
            false => Verdict::Same,
        })
    }

    /// The stream waits meanwhile, or it could pass the snapshot's position. After a failure it goes on until the
    /// transactions that were in the way have ended.
    fn begin_snapshot(&mut self, link: &mut Link, seen: &[Description]) -> Result<()> {
        let horizon = "SELECT pg_snapshot_xmin(s), pg_snapshot_xmax(s) FROM pg_current_snapshot() s";
        let patience = match link.watch.blocked {
            None => FIRST_PATIENCE,
            Some((first_later, _)) if link.catalog.connection.one(horizon)?.get::<u64>(0)? < first_later => {
                return Ok(());
            }
            Some((_, patience)) => patience * 2,
        };
        link.watch.vouch_for(seen, &self.job.names.publication);
        let mut replication = self.open_replication()?;
        let exported = slot::create(&mut replication, None, patience)?;
        link.snapshot = exported
            .map(|exported| Snapshot::import(&self.job.server, self.job.run.stop(), exported))
            .transpose()?;
        link.watch.blocked = match link.snapshot {
            Some(_) => None,
            None => Some((link.catalog.connection.one("SELECT pg_current_xact_id()")?.get(0)?, patience)),
        };
        let reason = link
            .watch
            .blocked
            .map(|_| "a table's snapshot waits for the source's open transactions to end".to_owned());
        reason.iter().for_each(|reason| tracing::info!("{reason}"));
        self.job.run.trouble(BLOCKED, reason);
        Ok(())
    }
}

enum Verdict {
    Same,
    /// The stream has altered a table since the look.
    Outdated,
    Differs,
}

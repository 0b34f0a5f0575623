//! Connecting: the checks that the server still has our place, and a new trail's first position.

use std::path::Path;
use std::sync::Arc;

use extract::Emitter;
use extract::group::Begin;
use foldhash::HashSet;
use groups::text::{local_time, plural};
use params::{Coverage, Selection};
use trail::model::{SourceId, TableName};
use trail::{Error, Result};

use super::survey::FIRST_PATIENCE;
use super::{Capture, Catalog, Link};
use crate::catalog::{self, Description};
use crate::commands::Holding;
use crate::doctor;
use crate::lsn::Lsn;
use crate::pgoutput::Oid;
use crate::publication::Publication;
use crate::slot::{self, BEGIN_ANEW, Slot, System};
use crate::snapshot::Snapshot;
use crate::tables::{Followed, Table, Tables};
use crate::trigger::Trigger;
use crate::wire::{Connection, Purpose};

impl Capture<'_> {
    pub(super) fn connect(&mut self, out: &mut Emitter) -> Result<Link> {
        let (mut connection, money_scale) =
            Connection::open_with_currency(&self.job.server, Purpose::Queries, self.job.run.stop())?;
        if !self.progress.is_placed && !self.is_admitted {
            self.admit(out, &mut connection)?;
        }
        let mut replication = self.open_replication()?;
        let system = System::identify(&mut replication)?;
        self.check_history(&system, &mut replication)?;
        self.tables = Tables::read(out, money_scale)?;
        let source = SourceId {
            kind: "postgres".into(),
            database: system.database,
            database_id: Some(system.id),
            incarnation: None,
        };
        let has_stored_columns = connection.version >= catalog::GENERATED_VERSION;
        let catalog = Catalog { trigger: Trigger::find(&mut connection)?, connection, has_stored_columns };
        let (stream, decoder, watch, snapshot, reopens_at) = Default::default();
        let mut link =
            Link { catalog, source: Arc::new(source), stream, decoder, watch, snapshot, reopens_at };
        (self.progress.system, self.progress.timeline) = (system.id, system.timeline);
        if self.job.is_load_only {
            return Ok(link);
        }
        if self.progress.is_placed {
            self.resume(out, &mut link)?;
        } else {
            self.place(out, &mut link)?;
        }
        Ok(link)
    }

    pub(super) fn open_replication(&self) -> Result<Connection> {
        Ok(Connection::open(&self.job.server, Purpose::Replication, self.job.run.stop())?)
    }

    fn admit(&mut self, out: &mut Emitter, connection: &mut Connection) -> Result<()> {
        let listed = catalog::list(connection)?;
        let names: Vec<_> = listed.iter().map(|(_, name)| name).collect();
        // The stream may have a table under a name that it has lost since.
        let names: Vec<_> =
            names.into_iter().chain(self.tables.iter().map(|known| &known.def.name)).collect();
        out.know_tables(&names, true)?;
        self.refuse_unprotected_backlog(&listed)?;
        out.refuse_idle_statements(names.iter().copied())?;
        doctor::admit(connection, self.job.params, self.job.is_load_only, &|table| {
            self.progress.covers(table)
        })
        .map(|()| self.is_admitted = true)
    }

    fn refuse_unprotected_backlog(&self, listed: &[(Oid, TableName)]) -> Result<()> {
        for (old, new) in
            listed.iter().filter_map(|(oid, name)| Some((&self.tables.get(*oid)?.def.name, name)))
        {
            let leaks = |selection: &&Selection| {
                selection.protects(new) && selection.selects(old) && !selection.protects(old)
            };
            if old != new && self.job.selections.iter().any(leaks) {
                return Err(Error::usage(format!(
                    "{new} is protected, but the log still has its changes as {old}, which is not"
                ))
                .hint(format!(
                    "Repeat its statement for {old}, with IFEXISTS, until the group has caught up."
                )));
            }
        }
        Ok(())
    }

    /// After a failover or a restore, the log past some point is another than the one that the trail was written from.
    fn check_history(&mut self, system: &System, replication: &mut Connection) -> Result<()> {
        let (progress, server) = (&mut self.progress, &self.job.server);
        if progress.names.as_ref().is_some_and(|names| *names != self.job.names) {
            return Err(Error::usage(
                "the trail was written from another slot or publication than the parameters name",
            )
            .hint("Give the group its name and its PGOUTPUT line as they were, or write to a new trail."));
        }
        if !progress.is_placed {
            return Ok(());
        }
        if system.id != progress.system {
            let cause = format!(
                "{server} is another cluster ({}) than the trail was written from ({})",
                system.id, progress.system
            );
            return Err(Error::data(cause)
                .hint(format!("Check SOURCEDB. If this one has replaced the other: {BEGIN_ANEW}")));
        }
        match system.shares_log(replication, progress.timeline)?.filter(|shared| progress.written <= *shared) {
            Some(shared) => {
                progress.position = progress.position.min(shared);
                (self.saved.0, self.confirmed) = (self.saved.0.min(shared), self.confirmed.min(shared));
                Ok(())
            }
            None => Err(Error::data(format!(
                "the trail has commits up to {} of timeline {}, which {server} on timeline {} has lost, as by a failover or a restore",
                progress.written, progress.timeline, system.timeline
            ))
            .hint(BEGIN_ANEW)),
        }
    }

    fn resume(&mut self, out: &mut Emitter, link: &mut Link) -> Result<()> {
        let (connection, names) = (&mut link.catalog.connection, &self.job.names);
        Slot::require(connection, &names.slot, self.progress.position)?;
        Publication::require(connection, names, self.progress.publication)?;
        if !self.is_admitted {
            self.admit(out, &mut link.catalog.connection)?;
        }
        self.hold()?;
        let paused: Vec<_> = self
            .tables
            .iter()
            .filter(|table| !self.job.selects(&table.def.name))
            .map(|table| table.table.description.oid)
            .collect();
        for table in paused.into_iter().filter_map(|oid| self.tables.remove(oid)).collect::<Vec<_>>() {
            self.tables.note_departure(&table.def.name, self.progress.position, Some((*table.def).clone()));
        }
        self.has_started = true;
        self.take_reload_requests(out)?;
        let seen = self.publish(out, link)?;
        let has_more = seen.iter().any(|table| self.is_newly_selected(table));
        if self.job.params.source.snapshot.is_none() {
            if has_more {
                let mut snapshot = self.await_snapshot(None)?;
                self.take_up(link, &mut snapshot, &seen)?;
            }
            self.note_coverage();
        } else if !self.awaits_load_for_a_trail()? && !has_more {
            self.note_coverage();
        }
        link.reopens_at = self
            .tables
            .iter()
            .map(|table| table.table.since)
            .filter(|since| (self.progress.position..Lsn::NEVER).contains(since))
            .max();
        self.settle(out)
    }

    /// Has `extract delete` know what to drop.
    fn hold(&self) -> Result<()> {
        let holding = Holding { names: self.job.names.clone(), system: self.progress.system };
        self.job.run.name().map_or(Ok(()), |group| holding.store(self.job.run.home(), group))
    }

    /// Each with the end of its path, which stays the same if the home is moved.
    fn trails(&self) -> impl Iterator<Item = (String, &Selection)> {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.job
            .params
            .extract
            .outputs
            .iter()
            .map(move |output| (name(output.trail.path()), &output.selection))
    }

    pub(super) fn note_coverage(&mut self) {
        self.progress.coverage =
            self.trails().map(|(trail, selection)| (trail, Coverage::of(selection))).collect();
    }

    /// Whether a trail selects a table that only others have had. A load resets it in them all, so it must be asked for.
    fn awaits_load_for_a_trail(&self) -> Result<bool> {
        let mut awaits = false;
        for (trail, selection) in self.trails() {
            let had =
                |table| self.progress.coverage.get(&trail).is_some_and(|coverage| coverage.selects(table));
            for Followed { table, def, .. } in self.tables.iter() {
                if !selection.selects(&def.name) || had(&def.name) || !self.progress.covers(&def.name) {
                    continue;
                }
                if !table.needs_load {
                    return Err(Error::usage(format!("the trail {trail} lacks the rows of {}, which only another trail has had", def.name)).hint(format!(
                        "Run {}, which takes wildcards and resets a table in each trail, and start again. Or give this trail an extract of its own.",
                        self.job.reload_command(&def.name)
                    )));
                }
                awaits = true;
            }
        }
        Ok(awaits)
    }

    /// Whether it is not followed because the statements did not select it, and not because it did not exist.
    pub(super) fn is_newly_selected(&self, table: &Description) -> bool {
        self.tables.get(table.oid).is_none() && !self.progress.covers(&table.table_name())
    }

    /// Follows the newly selected tables from the snapshot's position on, and loads none.
    fn take_up(&mut self, link: &Link, snapshot: &mut Snapshot, seen: &[Description]) -> Result<()> {
        let wanted: Vec<_> =
            seen.iter().filter(|table| self.is_newly_selected(table)).map(|table| table.oid).collect();
        let mut tables = catalog::describe(&mut snapshot.connection, wanted)?;
        tables.retain(|table| self.is_published(table) && self.job.selects(&table.table_name()));
        tracing::info!(
            "with no SNAPSHOT, {} captured from {} on",
            plural(tables.len() as u64, "table"),
            snapshot.position
        );
        for table in tables {
            let description = table.into_published(link.catalog.has_stored_columns);
            self.tables.set(Table { since: snapshot.position, ..Table::of(description) })?;
        }
        Ok(())
    }

    /// Makes a slot, however long the open transactions take.
    pub(super) fn await_snapshot(&self, slot: Option<&str>) -> Result<Snapshot> {
        let (mut replication, mut patience) = (self.open_replication()?, FIRST_PATIENCE);
        loop {
            if let Some(exported) = slot::create(&mut replication, slot, patience)? {
                return Snapshot::import(&self.job.server, self.job.run.stop(), exported);
            }
            if patience == FIRST_PATIENCE {
                tracing::info!(
                    "the server makes a slot only once the transactions that have written are over; waiting for them"
                );
            }
            self.job.run.waiting("for the source's open transactions to end, before it can make a slot");
            patience *= 2;
        }
    }

    /// Gives a trail its first position.
    fn place(&mut self, out: &mut Emitter, link: &mut Link) -> Result<()> {
        let name = self.job.names.slot.clone();
        let existing = Slot::find(&mut link.catalog.connection, &name)?;
        let was_held =
            self.job.run.name().map(|group| Holding::load(self.job.run.home(), group)).transpose()?.flatten();
        let is_ours = self.progress.names.is_some()
            || out.has_started_over() && was_held.is_some_and(|held| held.names.slot == name);
        let is_named = self.job.params.source.postgres.slot.is_some();
        self.progress.has_past |= out.has_started_over();
        match (self.job.begin, existing) {
            (Begin::Time(_) | Begin::Position(_), _) => Err(Error::usage("PostgreSQL's log cannot be searched by time")
                .hint("Give an LSN that the slot still has, with `extract alter NAME --after-scn`, or begin now.")),
            (_, Some(slot)) if !slot.is_usable => Err(slot.is_anothers()),
            (_, Some(_)) if !is_ours && !is_named => Err(Error::usage(format!("the replication slot {name} exists, and this trail has not made it")).hint(format!(
                "If another extract has it, give this one another name. To go on from where it stands, add PGOUTPUT SLOT {name}. \
                 If it is left over: SELECT pg_drop_replication_slot('{name}')"
            ))),
            (Begin::Scn(scn), _) => self.take_over(out, link, Some(Lsn(scn.0))),
            (Begin::Now(_), Some(slot)) if !is_ours && !slot.is_lost => Err(Error::usage(format!("the group is to begin now, and the replication slot {name} has earlier changes"))
                .hint(format!("To get those, run `extract alter NAME --scn {}`. To give them up: SELECT pg_drop_replication_slot('{name}')", slot.confirmed.unwrap_or_default().0))),
            (Begin::Resume, Some(_)) if !is_ours => self.take_over(out, link, None),
            _ => self.make_slot(out, link),
        }
    }

    fn make_slot(&mut self, out: &mut Emitter, link: &mut Link) -> Result<()> {
        let name = self.job.names.slot.clone();
        self.progress.names = Some(self.job.names.clone());
        self.hold()?;
        self.settle(out)?;
        slot::drop(&mut link.catalog.connection, &name)?;
        let seen = self.publish(out, link)?;
        let mut snapshot = self.await_snapshot(Some(&name))?;
        tracing::info!("made the replication slot {name} at {}", snapshot.position);
        if self.job.params.source.snapshot.is_none() {
            if let Begin::Now(time) = self.job.begin {
                tracing::warn!(
                    "the server keeps its log only for a slot, so commits between {} and now are not captured",
                    local_time(time)
                );
            }
            self.take_up(link, &mut snapshot, &seen)?;
            self.note_coverage();
        }
        self.begin_at(out, snapshot.position)?;
        link.watch.vouch_for(&seen, &self.job.names.publication);
        link.snapshot = Some(snapshot);
        Ok(())
    }

    /// Goes on from a slot that exists: from `position`, or from where it stands.
    fn take_over(&mut self, out: &mut Emitter, link: &mut Link, position: Option<Lsn>) -> Result<()> {
        let (connection, names) = (&mut link.catalog.connection, self.job.names.clone());
        let confirmed = Slot::require(connection, &names.slot, Lsn::NEVER)?.confirmed.unwrap_or(Lsn::NEVER);
        let (begin, end): (_, Lsn) =
            (position.unwrap_or(confirmed), connection.one("SELECT pg_current_wal_lsn()")?.get(0)?);
        if !(confirmed..=end).contains(&begin) {
            return Err(Error::data(format!("the group is to begin at {begin}, and the slot {} has only the log from {confirmed} to {end}", names.slot))
                .hint(format!("Give a position between those, with `extract alter NAME --scn {}`. Or begin anew, with `--begin now` and SNAPSHOT.", confirmed.0)));
        }
        if Publication::find(connection, &names)?.is_none() {
            return Err(Error::usage(format!(
                "there is no publication {}, and a slot can be read only with one that it has had all along",
                names.publication
            ))
            .hint("Name that one with PGOUTPUT PUBLICATION."));
        }
        // The log lacks the earlier changes of any other table. A trail that has a past knows best which it has had.
        let was_published = |table: &Description| {
            let was_followed =
                self.tables.departure(&table.table_name()).is_some_and(|left| left.kept.is_some());
            self.is_published(table) && (was_followed || !self.progress.has_past)
        };
        let whole: HashSet<_> =
            self.describe_all(connection)?.into_iter().filter(was_published).map(|table| table.oid).collect();
        let seen = self.publish(out, link)?;
        if self.job.params.source.snapshot.is_none() || position.is_some() {
            for description in seen.into_iter().filter(|table| self.is_published(table)).collect::<Vec<_>>() {
                if !whole.contains(&description.oid) {
                    tracing::warn!(
                        "{} may not have been published at {begin}, so it is loaded",
                        description.table_name()
                    );
                } else {
                    self.tables.set(Table { is_provisional: true, ..Table::of(description) })?;
                }
            }
            self.note_coverage();
        }
        tracing::info!("going on from the replication slot {} at {begin}", names.slot);
        self.progress.names = Some(names);
        self.hold()?;
        self.begin_at(out, begin)
    }

    fn begin_at(&mut self, out: &mut Emitter, position: Lsn) -> Result<()> {
        (self.progress.position, self.progress.written, self.progress.is_placed) = (position, position, true);
        self.settle(out)
    }
}

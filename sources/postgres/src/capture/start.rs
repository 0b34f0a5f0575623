//! Connecting: the checks that the server still has our place, and which tables the statements have gained or lost.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use extract::Emitter;
use groups::text::plural;
use params::{Coverage, Selection};
use trail::model::{SourceId, TableName};
use trail::{Error, Result};

use super::origins::{follow_gap, likely_origins, tell_masks};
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
        self.tables = Tables::read(out, money_scale)?;
        if !self.progress.is_placed && !self.is_admitted {
            self.admit(out, &mut connection)?;
        }
        let mut replication = self.open_replication()?;
        let system = System::identify(&mut replication)?;
        self.check_history(&system, &mut replication)?;
        if system.id != self.progress.system {
            // The tables of another cluster can be known only by their names.
            self.tables.oids().into_iter().for_each(|oid| self.tables.leave(oid, Lsn::default()));
            self.tables.store(out);
            if self.job.params.source.snapshot.is_none() {
                self.progress.coverage.clear();
            }
        }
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

    pub(super) fn resume(&mut self, out: &mut Emitter, link: &mut Link) -> Result<()> {
        let (connection, names) = (&mut link.catalog.connection, &self.job.names);
        Slot::require(connection, &names.slot, self.progress.position)?;
        Publication::require(connection, names, self.progress.publication)?;
        if !self.is_admitted {
            self.admit(out, &mut link.catalog.connection)?;
        }
        self.hold()?;
        self.leave_unselected();
        self.has_started = true;
        self.take_reload_requests(out)?;
        let seen = self.publish(out, link)?;
        let has_more = seen.iter().any(|table| self.is_newly_selected(table));
        if self.job.params.source.snapshot.is_none() {
            if has_more {
                let mut snapshot = self.await_snapshot(None)?;
                self.take_up(out, link, &mut snapshot, &seen)?;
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

    pub(super) fn leave_unselected(&mut self) {
        for oid in self.tables.oids() {
            if self.tables.get(oid).is_some_and(|table| !self.job.selects(&table.def.name)) {
                self.tables.leave(oid, self.progress.position);
            }
        }
    }

    /// Has `extract delete` know what to drop.
    pub(super) fn hold(&self) -> Result<()> {
        let holding = Holding { names: self.job.names.clone(), system: self.progress.system };
        self.job.run.name().map_or(Ok(()), |group| holding.store(self.job.run.home(), group))
    }

    /// Each with its path from the home, which may be moved.
    fn trails(&self) -> impl Iterator<Item = (String, &Selection)> {
        let home = self.job.run.home().path("");
        let name = move |path: &Path| {
            let parts = path
                .strip_prefix(&home)
                .unwrap_or(path)
                .components()
                .filter(|part| *part != Component::CurDir);
            parts.collect::<PathBuf>().display().to_string()
        };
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
    pub(super) fn take_up(
        &mut self,
        out: &mut Emitter,
        link: &Link,
        snapshot: &mut Snapshot,
        seen: &[Description],
    ) -> Result<()> {
        let wanted: Vec<_> =
            seen.iter().filter(|table| self.is_newly_selected(table)).map(|table| table.oid).collect();
        let mut tables = catalog::describe(&mut snapshot.connection, wanted)?;
        tables.retain(|table| self.is_published(table) && self.job.selects(&table.table_name()));
        let known = self.tables.iter().filter(|known| known.table.since == snapshot.position).count();
        tracing::info!(
            "with no SNAPSHOT, {} captured from {} on",
            plural((known + tables.len()) as u64, "table"),
            snapshot.position
        );
        for table in tables {
            let description = table.into_published(link.catalog.has_stored_columns);
            let def = description.definition(self.tables.money_scale)?;
            follow_gap(out, (&self.job, &self.tables), &def)?;
            if self.progress.has_past && self.tables.departure(&def.name).is_none() {
                tell_masks(out, &def, likely_origins(&self.tables, &def))?;
            }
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
}

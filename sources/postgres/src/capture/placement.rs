//! A trail's first position: that of a new slot, or of one that is taken over.

use extract::Emitter;
use extract::group::Begin;
use foldhash::HashSet;
use groups::text::local_time;
use trail::model::Scn;
use trail::{Error, Result};

use super::{Capture, Link};
use crate::commands::Holding;
use crate::lsn::Lsn;
use crate::publication::Publication;
use crate::slot::{self, Slot};
use crate::tables::Table;

impl Capture<'_> {
    pub(super) fn place(&mut self, out: &mut Emitter, link: &mut Link) -> Result<()> {
        let name = self.job.names.slot.clone();
        let existing = Slot::find(&mut link.catalog.connection, &name)?;
        let was_held =
            self.job.run.name().map(|group| Holding::load(self.job.run.home(), group)).transpose()?.flatten();
        let is_ours = self.progress.names.is_some()
            || self.progress.has_past && was_held.is_some_and(|held| held.names.slot == name);
        let is_named = self.job.params.source.postgres.slot.is_some();
        self.leave_unselected();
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
        // Those of an earlier position stay known, so that the DDL since then is found.
        let takes_snapshot = self.job.params.source.snapshot.is_some();
        for oid in self.tables.oids() {
            self.tables.amend(oid, |table| {
                table.since = Lsn::NEVER;
                table.needs_load |= takes_snapshot;
            })?;
        }
        self.settle(out)?;
        slot::drop(&mut link.catalog.connection, &name)?;
        let seen = self.publish(out, link)?;
        let mut snapshot = self.await_snapshot(Some(&name))?;
        tracing::info!("made the replication slot {name} at {}", snapshot.position);
        if !takes_snapshot {
            if let Begin::Now(time) = self.job.begin {
                tracing::warn!(
                    "the server keeps its log only for a slot, so commits between {} and now are not captured",
                    local_time(time)
                );
            }
            for now in seen.iter().filter(|table| self.is_published(table)).collect::<Vec<_>>() {
                self.tables.amend(now.oid, |table| {
                    // A load that was owed is owed still: the targets may have half of it.
                    if !table.needs_load {
                        table.since = snapshot.position;
                    }
                    table.description.publications.clone_from(&now.publications);
                })?;
            }
            self.take_up(out, link, &mut snapshot, &seen)?;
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
        // The place after the log's end is as good as that.
        let begin = if begin.0 == end.0 + 1 { end } else { begin };
        if !(confirmed..=end).contains(&begin) {
            return Err(Error::data(format!("the group is to begin at {begin}, and the slot {} has only the log from {confirmed} to {end}", names.slot))
                .hint(format!("Give a position between those, with `extract alter NAME --scn {}`. Or begin anew, with `--begin now` and SNAPSHOT.", confirmed.0)));
        }
        let Some(publication) = Publication::find(connection, &names)? else {
            return Err(Error::usage(format!(
                "there is no publication {}, and a slot can be read only with one that it has had all along",
                names.publication
            ))
            .hint("Name that one with PGOUTPUT PUBLICATION."));
        };
        if publication.identity.oid == self.progress.publication.oid {
            Publication::require(connection, &names, self.progress.publication)?;
        }
        // The log lacks the earlier changes of any other table.
        let whole: HashSet<_> = self
            .describe_all(connection)?
            .into_iter()
            .filter(|table| self.is_published(table))
            .map(|table| table.oid)
            .collect();
        // A trail that knows its tables goes on with them, as after any other stop.
        let knows_tables = self.tables.iter().next().is_some();
        self.take_reload_requests(out)?;
        let seen = self.publish(out, link)?;
        if !knows_tables && (self.job.params.source.snapshot.is_none() || position.is_some()) {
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
        position.iter().for_each(|position| out.captures_from(Scn(position.0)));
        tracing::info!("going on from the replication slot {} at {begin}", names.slot);
        self.progress.names = Some(names);
        self.hold()?;
        self.begin_at(out, begin)?;
        if knows_tables { self.resume(out, link) } else { Ok(()) }
    }

    fn begin_at(&mut self, out: &mut Emitter, position: Lsn) -> Result<()> {
        for oid in self.tables.oids() {
            self.tables.amend(oid, |table| table.needs_load |= table.since == Lsn::NEVER)?;
        }
        (self.progress.position, self.progress.written, self.progress.is_placed) = (position, position, true);
        self.settle(out)
    }
}

//! What happens at a snapshot's position: the tables' definitions catch up with it, and those that need it are loaded.

use std::sync::Arc;
use std::time::{Duration, Instant};

use extract::{Emitter, Order, Poll};
use foldhash::HashSet;
use groups::text::plural;
use trail::model::{Change, Column, Op, SchemaChange, TableDef, TransactionKind};
use trail::{Error, Result};

use super::follower::{Follower, creation};
use super::origins::{follow_gap, inheritance, likely_origins};
use super::{Capture, Link};
use crate::catalog::{self, Description, Parents};
use crate::snapshot::{self, Load, Reading, Snapshot};
use crate::tables::Table;
use crate::wire::Failure;

const SHOW_EVERY: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(30);

/// One of the tables that a snapshot loads.
struct Turn<'a> {
    index: usize,
    of: usize,
    table: &'a Description,
    def: &'a Arc<TableDef>,
    ranges: usize,
}

fn has_same_columns(old: &TableDef, new: &TableDef) -> bool {
    let is_same = |(old, new): (&Column, &Column)| (&old.name, &old.native) == (&new.name, &new.native);
    old.key == new.key
        && old.columns.len() == new.columns.len()
        && old.columns.iter().zip(&new.columns).all(is_same)
}

impl Capture<'_> {
    /// `SOURCEISTABLE`
    pub(super) fn load_only(&mut self, out: &mut Emitter, link: &mut Link) -> Result<Poll> {
        let snapshot = self.await_snapshot(None)?;
        (self.progress.is_placed, self.has_started) = (true, true);
        (self.progress.position, self.progress.written) = (snapshot.position, snapshot.position);
        if !self.reconcile(out, link, snapshot)? {
            return Ok(Poll::Waiting("for a table that is being altered".to_owned()));
        }
        tracing::info!("every table is loaded. To load them again, write to another file.");
        Ok(Poll::Ended)
    }

    /// Says whether each table that is to be loaded has been.
    pub(super) fn reconcile(
        &mut self,
        out: &mut Emitter,
        link: &mut Link,
        mut snapshot: Snapshot,
    ) -> Result<bool> {
        let tables = self.describe_all(&mut snapshot.connection)?.into_iter();
        let mut tables: Vec<_> =
            tables.map(|table| table.into_published(link.catalog.has_stored_columns)).collect();
        if !self.job.is_load_only {
            self.check_memberships(&tables)?;
            let transaction =
                self.transaction_at(link, TransactionKind::Committed, (snapshot.position, snapshot.time));
            let (job, scn) = (&self.job, transaction.commit_scn);
            let follower = &mut Follower { job, tables: &mut self.tables, scn };
            out.write(&transaction, Order::Unordered, |out| {
                follower.catch_up(out, &mut link.catalog, &tables)
            })?;
            self.note_written(out);
        }
        tables.retain(|table| {
            self.job.selects(&table.table_name())
                && self.tables.get(table.oid).is_none_or(|known| known.table.needs_load)
        });
        let due = tables.len();
        tables.retain(|table| {
            self.job.is_load_only
                || self.can_load(&link.watch, table)
                    && link.watch.vouches_for(table, &self.job.names.publication)
        });
        let parents = catalog::parents(&mut snapshot.connection)?;
        let tables = catalog::parents_first(tables, |table| table.oid, &parents);
        let is_whole = self.load_all(out, link, &snapshot, (&tables, &parents))? == due;
        if is_whole {
            self.note_coverage();
            (self.progress.has_past, self.may_repeat_loads) = (false, false);
        }
        self.job.run.detail("Snapshot", None);
        link.watch.look_at_once();
        self.settle(out).map(|()| is_whole)
    }

    /// Returns how many it has loaded. The others were altered meanwhile, and wait for the next snapshot.
    fn load_all(
        &mut self,
        out: &mut Emitter,
        link: &mut Link,
        snapshot: &Snapshot,
        (tables, parents): (&[Description], &Parents),
    ) -> Result<usize> {
        let defs = tables
            .iter()
            .map(|table| table.definition(self.tables.money_scale).map(Arc::new))
            .collect::<Result<Vec<_>>>()?;
        let (settings, pairs) = (
            self.job.params.source.snapshot.unwrap_or_default(),
            tables.iter().zip(defs.iter().map(|def| &**def)),
        );
        let loads =
            Load::plan(&mut link.catalog.connection, &pairs.collect::<Vec<_>>(), settings.batch_rows)?;
        let (server, stop) = (self.job.server.clone(), self.job.run.stop());
        snapshot::read((&server, stop, snapshot), &loads, settings, |mut reading| {
            let mut postponed = HashSet::default();
            for (index, ((table, def), load)) in tables.iter().zip(&defs).zip(&loads).enumerate() {
                let turn = Turn { index, of: tables.len(), table, def, ranges: load.range_count() };
                if parents.get(&table.oid).into_iter().flatten().any(|parent| postponed.contains(parent)) {
                    reading.give_up(index, turn.ranges)?;
                    postponed.insert(table.oid);
                } else if !self.load(out, link, (snapshot, &mut reading), &turn)? {
                    postponed.insert(table.oid);
                }
                if out.is_sync_due() {
                    extract::checkpoint(self, out)?;
                }
            }
            Ok(tables.len() - postponed.len())
        })
    }

    fn load(
        &mut self,
        out: &mut Emitter,
        link: &mut Link,
        (snapshot, reading): (&Snapshot, &mut Reading<'_>),
        turn: &Turn<'_>,
    ) -> Result<bool> {
        let Turn { table, def, .. } = *turn;
        follow_gap(out, (&self.job, &self.tables), def)?;
        let transaction =
            self.transaction_at(link, TransactionKind::Snapshot, (snapshot.position, snapshot.time));
        let (scn, opening) = (transaction.commit_scn, self.opening(table, def));
        let (mut rows, mut ranges_read, mut is_postponed) = (0, 0, false);
        let (mut shown, mut reported) = (None::<Instant>, Instant::now());
        let written = out.write(&transaction, Order::Unordered, |out| {
            let announce = |out: &mut Emitter, (op, schema): (Op, Vec<SchemaChange>)| {
                let statement = (op == Op::Ddl).then(|| creation(table, def));
                out.change(def, &Change { statement: statement.as_deref(), schema, ..Change::new(op, scn) })
            };
            opening.clone().map_or(Ok(()), |opening| announce(out, opening))?;
            let mut outcome = Ok(());
            while ranges_read < turn.ranges && outcome.is_ok() {
                if shown.is_none_or(|shown| shown.elapsed() >= SHOW_EVERY) {
                    shown = Some(Instant::now());
                    self.show_load(link, turn, (rows, ranges_read), &mut reported)?;
                }
                ranges_read += 1;
                outcome = reading.range(|row| {
                    rows += 1;
                    out.change(def, &Change { after: Some(row), ..Change::new(Op::Read, scn) })
                });
            }
            is_postponed = match &outcome {
                Err(failure) if failure.is(Failure::LOCK_TIMEOUT) => true,
                // It was listed a moment ago, and may have its name back by now.
                Err(failure) if failure.is(Failure::NO_SUCH_TABLE) || failure.is(Failure::NO_SUCH_COLUMN) => {
                    true
                }
                Err(failure) if !failure.is_refusal() => false,
                _ => !link.catalog.describe(table.oid)?.is_some_and(|now| snapshot::is_readable(table, &now)),
            };
            outcome?;
            match (is_postponed, rows) {
                (true, _) => Err(Error::unreachable("it has been altered")),
                // Else no target would know of it.
                (false, 0) if opening.is_none() => announce(out, (Op::Ddl, vec![SchemaChange::Create])),
                _ => Ok(()),
            }
        });
        if is_postponed && !out.has_failed() {
            tracing::info!("{} was locked or altered while it was read, so it is loaded later", def.name);
            return reading.give_up(turn.index, turn.ranges - ranges_read).map(|()| false);
        }
        written.map_err(|error| error.at(format_args!("the snapshot of {}", def.name)))?;
        tracing::info!(
            "{} is loaded: {} as of SCN {scn} ({})",
            def.name,
            plural(rows, "row"),
            snapshot.position
        );
        let altered_by =
            self.tables.get(table.oid).map_or(Vec::new(), |known| known.table.altered_by.clone());
        self.tables.set(Table { altered_by, ..Table::of(table.clone()) })?;
        self.note_written(out);
        Ok(true)
    }

    /// What targets must be told before the table's rows.
    fn opening(&self, table: &Description, def: &TableDef) -> Option<(Op, Vec<SchemaChange>)> {
        let (departure, is_new) = (self.tables.departure(&def.name), !self.is_newly_selected(table));
        let fits_targets = match departure {
            _ if self.tables.get(table.oid).is_some() => true,
            Some(left) => left.kept.as_ref().is_some_and(|kept| has_same_columns(kept, def)),
            None => !is_new && (self.progress.has_past || self.may_repeat_loads),
        };
        if fits_targets {
            return Some((Op::Truncate, Vec::new()));
        }
        let origins = if is_new && departure.is_none_or(|left| left.kept.is_none()) {
            likely_origins(&self.tables, def)
        } else {
            Vec::new()
        };
        let replacement = (departure.is_some() || self.may_repeat_loads).then_some(SchemaChange::Replace);
        let schema: Vec<_> = [SchemaChange::Create]
            .into_iter()
            .chain(inheritance(&self.job, table))
            .chain(origins)
            .chain(replacement)
            .collect();
        (is_new || schema.len() > 1).then_some((Op::Ddl, schema))
    }

    fn show_load(
        &self,
        link: &mut Link,
        turn: &Turn<'_>,
        (rows, ranges): (u64, usize),
        reported: &mut Instant,
    ) -> Result<()> {
        let (table, share) = (&turn.def.name, 100 * ranges / turn.ranges);
        let text = format!(
            "table {} of {}; {table} has {}, about {share}%",
            turn.index + 1,
            turn.of,
            plural(rows, "row")
        );
        if reported.elapsed() >= REPORT_EVERY {
            *reported = Instant::now();
            tracing::info!("snapshot: {text}");
        }
        self.job.run.working();
        self.job.run.detail("Snapshot", Some(text));
        if ranges == 0 { Ok(()) } else { self.show_slot(&mut link.catalog.connection) }
    }
}

//! The [`Source`]: it streams transactions, looks at the catalog between them, and loads the tables that need it.
//!
//! A table is loaded when the stream stands exactly at a snapshot's position, and in one transaction of the trail. So
//! each of its changes lies either in those rows or after them, and a load that is cut short leaves nothing behind.

mod follower;
mod inference;
mod load;
mod origins;
mod placement;
mod progress;
mod rows;
mod start;
mod survey;
mod transactions;

use std::sync::Arc;
use std::time::{Duration, Instant};

use extract::group::{Begin, Input};
use extract::{Emitter, Job, Losses, Method, Plan, Poll, Source, Unselected};
use groups::Run;
use mapping::Planning;
use params::{Params, Selection};
use pg::Server;
use progress::{PROGRESS_NOTE, Progress};
use rows::Decoder;
use survey::Watch;
use trail::Result;
use trail::model::{SourceId, TableDef, TableName, Transaction, TransactionKind, TxId, UtcTime};

use crate::catalog::{self, Description};
use crate::login::{self, Names};
use crate::lsn::Lsn;
use crate::snapshot::Snapshot;
use crate::stream::Stream;
use crate::tables::Tables;
use crate::trigger::Trigger;
use crate::wire::{Connection, STOP_CHECK};

const METHOD: Method =
    Method { name: "pgoutput", words: "PostgreSQL", relays: false, unselected: Unselected::Gone };
/// While its tables are quiet, the trail notes the position after this long or this much log.
const IDLE_STEP: (Duration, u64) = (Duration::from_secs(10), 16 << 20);

/// Takes a job that has `SOURCEDB`.
pub fn plan<'a>(job: &'a Job<'a>) -> Result<Option<Plan<'a>>> {
    if job.params.source.postgres.database.is_none() {
        return Ok(None);
    }
    job.refuse_export_settings("a database")?;
    let (params, server) = (job.params, login::server(job.run.home(), job.params, None)?);
    let (names, description) = (Names::of(params)?, server.to_string());
    let open = move |out: &mut Emitter, begin| -> Result<Box<dyn Source>> {
        if out.has_started_over() {
            let Progress { system, publication, coverage, .. } =
                out.forgotten_notes(PROGRESS_NOTE)?.pop().unwrap_or_default();
            out.set_note(
                PROGRESS_NOTE,
                Some(&Progress { system, publication, coverage, has_past: true, ..Progress::default() }),
            );
            Tables::recall(out)?;
        }
        let progress = out.note::<Progress>(PROGRESS_NOTE)?.unwrap_or_default();
        Ok(Box::new(Capture {
            job: Setting {
                run: job.run,
                params,
                selections: selections(params),
                server,
                names,
                begin,
                is_load_only: params.source.is_table || job.checkpoint.input == Input::Table,
                until_end: job.options.until_end,
            },
            link: None,
            may_repeat_loads: params.extract.outputs.len() > 1 && progress.is_placed,
            saved: (progress.position, Instant::now()),
            confirmed: progress.position,
            progress,
            tables: Tables::default(),
            losses: Losses::new(job.run, &params.extract.accepted_losses),
            has_started: false,
            is_admitted: false,
            must_save: false,
            last_heartbeat: Instant::now(),
        }))
    };
    Ok(Some(Plan { method: METHOD, description, open: Box::new(open) }))
}

pub fn selections(params: &Params) -> Vec<&Selection> {
    params.extract.outputs.iter().map(|output| &output.selection).collect()
}

/// What stays the same throughout a run.
struct Setting<'a> {
    run: &'a Run,
    params: &'a Params,
    selections: Vec<&'a Selection>,
    server: Server,
    names: Names,
    begin: Begin,
    /// `SOURCEISTABLE`
    is_load_only: bool,
    until_end: bool,
}

impl Setting<'_> {
    fn selects(&self, table: &TableName) -> bool {
        self.selections.iter().any(|selection| selection.selects(table))
    }

    fn protects(&self, table: &TableName) -> bool {
        self.selections.iter().any(|selection| selection.protects(table))
    }

    /// Whether the statements can be applied to the table.
    fn fits(&self, table: &Description) -> bool {
        let fits =
            |def: TableDef| self.selections.iter().all(|selection| selection.logged_columns(&def).is_ok());
        table.definition(0).is_ok_and(fits)
    }

    /// The command that has a table loaded again.
    fn reload_command(&self, table: &TableName) -> String {
        format!("`extract reload {} {table}`", self.run.name().map_or("NAME".to_owned(), |name| name.lower()))
    }
}

/// All that is given up after an error, and made anew.
struct Link {
    catalog: Catalog,
    source: Arc<SourceId>,
    stream: Option<Stream>,
    decoder: Decoder,
    watch: Watch,
    /// The stream stops at its position.
    snapshot: Option<Snapshot>,
    /// The server may not have seen that a table was published while it decoded. So the stream is opened anew there.
    reopens_at: Option<Lsn>,
}

/// The connection for queries, and what it has learnt of the database.
struct Catalog {
    connection: Connection,
    trigger: Trigger,
    /// Whether the stream has generated columns.
    has_stored_columns: bool,
}

impl Catalog {
    fn describe(&mut self, table: crate::pgoutput::Oid) -> Result<Option<Description>> {
        Ok(catalog::describe(&mut self.connection, [table])?
            .pop()
            .map(|table| table.into_published(self.has_stored_columns)))
    }
}

struct Capture<'a> {
    job: Setting<'a>,
    /// `None` while it is in use, and after an error.
    link: Option<Link>,
    progress: Progress,
    tables: Tables,
    losses: Losses,
    has_started: bool,
    /// Whether the doctor's checks have passed in this run.
    is_admitted: bool,
    /// A crash may have left a table's rows in one of several trails, and not in the others.
    may_repeat_loads: bool,
    /// The position that the notes have, and the one that is durable.
    saved: (Lsn, Instant),
    confirmed: Lsn,
    must_save: bool,
    last_heartbeat: Instant,
}

impl Source for Capture<'_> {
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        let polled = self.link.take().map_or_else(|| self.connect(out), Ok).and_then(|mut link| {
            let polled = self.step(out, &mut link);
            // After a stop the server still gets our last position.
            self.link = (polled.is_ok() || self.job.run.should_stop()).then_some(link);
            polled
        });
        match polled {
            Err(error) if error.kind() == trail::Kind::Unreachable && self.job.run.should_stop() => {
                Ok(Poll::More)
            }
            other => other,
        }
    }

    fn has_started(&self) -> bool {
        self.has_started
    }

    fn save(&mut self, out: &mut Emitter, is_last: bool) {
        let (position, (saved, at)) = (self.progress.position, self.saved);
        if std::mem::take(&mut self.must_save)
            || is_last
            || at.elapsed() >= IDLE_STEP.0
            || position.0.saturating_sub(saved.0) >= IDLE_STEP.1
        {
            out.set_note(PROGRESS_NOTE, Some(&self.progress));
            self.saved = (position, Instant::now());
        }
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.confirmed = self.saved.0;
        self.link
            .iter_mut()
            .flat_map(|link| &mut link.stream)
            .for_each(|stream| stream.confirm(self.confirmed));
        Ok(())
    }

    fn wait(&mut self) {
        // An error comes again at the next poll.
        if self
            .link
            .as_mut()
            .and_then(|link| link.stream.as_mut())
            .is_none_or(|stream| stream.poll(STOP_CHECK).is_err())
        {
            self.job.run.stop().sleep(STOP_CHECK);
        }
    }

    fn finish(&mut self, _: &Emitter, _: bool) -> Result<()> {
        self.link.take().and_then(|link| link.stream).into_iter().for_each(Stream::close);
        self.losses.report();
        Ok(())
    }
}

impl Capture<'_> {
    fn step(&mut self, out: &mut Emitter, link: &mut Link) -> Result<Poll> {
        if self.job.is_load_only {
            return self.load_only(out, link);
        }
        if link.reopens_at.take_if(|at| *at <= self.progress.position).is_some() {
            link.stream.take().into_iter().for_each(Stream::close);
        }
        if let Some(snapshot) = link.snapshot.take_if(|snapshot| snapshot.position <= self.progress.position)
        {
            link.stream.take().into_iter().for_each(Stream::close);
            return self.reconcile(out, link, snapshot).map(|_| Poll::More);
        }
        if let Some(poll) = self.watch(out, link)? {
            return Ok(poll);
        }
        self.read(out, link)
    }

    /// For what the stream does not give: all that has happened before `position`.
    fn transaction_at(
        &self,
        link: &Link,
        kind: TransactionKind,
        (position, commit_time): (Lsn, UtcTime),
    ) -> Transaction {
        let (source, commit_scn) = (link.source.clone(), position.last_scn());
        Transaction { kind, source, xid: TxId::Number(0), commit_scn, commit_time, ..Transaction::default() }
    }

    /// Call it after each transaction that may have changed the trails or the tables.
    #[inline]
    fn note_written(&mut self, out: &mut Emitter) {
        self.tables.store(out);
        (self.progress.written, self.must_save) = (self.progress.position, true);
    }

    fn settle(&mut self, out: &mut Emitter) -> Result<()> {
        self.tables.store(out);
        (self.has_started, self.must_save) = (true, true);
        extract::settle(self, out, false)
    }
}

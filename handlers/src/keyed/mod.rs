//! The handler for stores that hold rows by key and have no SQL: MongoDB and HBase.
//!
//! Changes queue up, so that their rows can be read together, and are then applied in memory. A commit stores the rows
//! that differ with the position. So a store needs only to read, to scan, and to make one commit whole.

mod apply;
mod ddl;
mod field;
mod guards;
mod jobs;
mod plan;
mod progress;
mod rows;
mod store;

use std::sync::Arc;
use std::time::{Duration, Instant};

use apply::Doubts;
pub use field::{Double, Field, Fields, size_of};
use guards::Reshaping;
use jobs::{Job, Next};
use params::Scope;
use plan::{Plan, Step};
use progress::Progress;
use rows::Rows;
pub use store::{Layout, Name, Row, Store, Write, fenced};
use trail::model::{Op, TableDef, Transaction};
use trail::{Error, Kind, Position, Result, Stored};

use crate::partial_rows::{self, MISSING};
use crate::{
    Blame, Context, Handler, Host, Occasion, Operation, Recovered, StoredPosition, Stretch, TableId,
    TablePolicy, Urgency, Written,
};

/// A commit comes when the rows in memory take so much. MongoDB refuses a transaction that strains its cache.
const COMMIT_BYTES: usize = 4 << 20;
/// In one request, so that large rows after small ones are noticed in time.
const FETCHED_ROWS: usize = 100;
/// After a refused row, this many are applied one by one before queueing resumes.
const UNQUEUED_ROWS: u32 = 1000;
/// After this, operators are told of a job and a stop ends it.
const REPORT_JOB_AFTER: Duration = Duration::from_secs(3);

/// How many rows to read at once. Their size is known only afterwards.
pub struct Pager {
    rows: usize,
}

impl Default for Pager {
    fn default() -> Self {
        Self { rows: 8 }
    }
}

impl Pager {
    const MOST_ROWS: usize = 1000;

    /// After a page with rows of so many bytes in all.
    fn adapt(&mut self, rows: usize, bytes: usize) {
        self.rows = (rows * (COMMIT_BYTES / 4) / bytes.max(1)).clamp(1, (4 * self.rows).min(Self::MOST_ROWS));
    }
}

pub struct Keyed {
    description: String,
    store: Box<dyn Store>,
    layout: Box<dyn Layout>,
    host: Host,
    /// `None` in a `SPECIALRUN`.
    owner: Option<String>,
    /// The namespace of the handler's own tables, and what ends their names.
    own: (String, String),
    /// The property that an insert which lacks a column needs, if it is not set.
    partial_insert_key: Option<String>,
    plans: Vec<Plan>,
    /// With `None` for the end of a transaction.
    queue: Vec<Option<Step>>,
    queued_bytes: usize,
    /// How much of a page the queue takes, in thousandths. Each table has pages of its own size.
    queued_share: usize,
    rows: Rows,
    doubts: Doubts,
    progress: Progress,
    /// Those of earlier runs, until their table's first change.
    earlier_reshapings: foldhash::HashMap<Name, Reshaping>,
    committed: Option<StoredPosition>,
    /// The last step's position, and how many had it before.
    ordinal: (Position, u32),
    unqueued_rows: u32,
    stretches: Vec<Stretch>,
    blame: Option<Blame>,
}

/// The keys that both stores have.
pub struct Settings {
    partial_insert_key: Option<String>,
}

impl Settings {
    pub fn read(scope: &Scope<'_>) -> Self {
        scope.no_effect("mode", "GROUPTRANSOPS says what is written together");
        Self { partial_insert_key: (!partial_rows::are_accepted(scope)).then(|| scope.full_key(MISSING)) }
    }
}

impl Keyed {
    /// `namespace` gets the handler's own tables.
    pub fn boxed(
        Settings { partial_insert_key }: Settings,
        context: &Context<'_>,
        (description, namespace): (String, &str),
        store: Box<dyn Store>,
        layout: Box<dyn Layout>,
    ) -> Box<dyn Handler> {
        let owner =
            context.host.group.as_ref().map(|group| format!("{group}.{}", context.name.to_lowercase()));
        let unique =
            owner.clone().unwrap_or_else(|| format!("{} {}", std::process::id(), jiff::Timestamp::now()));
        let own = (namespace.to_owned(), format!("{:08x}", crc32fast::hash(unique.as_bytes())));
        let (plans, queue, queued_bytes, queued_share, doubts, progress) = Default::default();
        let (committed, ordinal, unqueued_rows, stretches, blame) = Default::default();
        Box::new(Self {
            partial_insert_key,
            rows: Rows::new(own_table(&own, "waiting")),
            host: context.host.clone(),
            description,
            store,
            layout,
            owner,
            own,
            plans,
            queue,
            queued_bytes,
            queued_share,
            earlier_reshapings: Default::default(),
            doubts,
            progress,
            committed,
            ordinal,
            unqueued_rows,
            stretches,
            blame,
        })
    }

    fn own_table(&self, purpose: &str) -> Name {
        own_table(&self.own, purpose)
    }

    /// Applies what is queued. A change that is refused has been taken already, so the loop must deliver it again.
    fn drain(&mut self) -> Result<()> {
        let queue = std::mem::take(&mut self.queue);
        (self.queued_bytes, self.queued_share) = (0, 0);
        let mut by_table = indexmap::IndexMap::<usize, Vec<&Step>>::new();
        queue.iter().flatten().for_each(|step| by_table.entry(step.table.0).or_default().push(step));
        for (table, steps) in by_table {
            let (plan, before) = (&mut self.plans[table], self.rows.bytes);
            for part in steps.chunks(FETCHED_ROWS) {
                self.rows.fetch(&mut *self.store, part.iter().flat_map(|step| step.addresses(plan)))?;
                // All of the queue must go into one commit, so the loop must deliver it again, one by one.
                if self.rows.bytes - before > 4 * COMMIT_BYTES && steps.len() > Pager::default().rows {
                    self.blame = Some(Blame::Stretch(steps[0].position..=steps[steps.len() - 1].position));
                    return Err(Error::data(format!(
                        "the rows of {} are too large for one commit",
                        plan.name
                    )));
                }
            }
            // An insert reads nothing, but shows how large the rows are.
            let written = steps.iter().filter_map(|step| step.new.as_ref()).map(|new| size_of(&new.fields));
            plan.pager.adapt(steps.len(), (self.rows.bytes - before).max(written.sum()));
        }
        for step in queue {
            let Some(step) = step else {
                self.end_transaction()?;
                continue;
            };
            let position = step.position;
            if let Written::Rejected(error) | Written::Discarded(error) = self.apply(step) {
                self.blame = Some(Blame::Stretch(position..=position));
                return Err(error);
            }
        }
        Ok(())
    }

    fn apply(&mut self, step: Step) -> Written {
        let plan = &self.plans[step.table.0];
        step.apply(plan, &*self.layout, &mut self.rows, &mut self.doubts)
    }

    fn end_transaction(&mut self) -> Result<()> {
        self.doubts.clear();
        let Some((error, arrival)) = apply::end_transaction(&mut self.rows, &mut *self.store, &self.plans)?
        else {
            return Ok(());
        };
        self.blame = arrival.map(|(position, table)| Blame::Operation(position, table));
        Err(error)
    }

    fn write_row(&mut self, operation: &Operation<'_>) -> Result<Written> {
        self.refuse_other_keys(operation)?;
        let (position, plan) = (operation.position, &self.plans[operation.table_id.0]);
        self.ordinal = (position, if self.ordinal.0 == position { self.ordinal.1 + 1 } else { 0 });
        let step = match plan.step(
            &*self.layout,
            operation,
            (self.ordinal.1, &self.own.1),
            self.partial_insert_key.as_deref(),
        ) {
            Ok(step) => step,
            Err(error) => return Ok(Written::Rejected(error)),
        };
        if self.unqueued_rows == 0 && !self.stretches.iter().any(|stretch| stretch.contains(&position)) {
            self.queued_bytes += operation.change.size();
            self.queue.push(Some(step));
            self.queued_share += Pager::MOST_ROWS / plan.pager.rows;
            let is_full = self.queued_share >= Pager::MOST_ROWS || self.queued_bytes >= COMMIT_BYTES / 4;
            return if is_full { self.drain() } else { Ok(()) }.map(|()| Written::Taken);
        }
        self.drain()?;
        self.rows.fetch(&mut *self.store, step.addresses(&self.plans[step.table.0]))?;
        let written = self.apply(step);
        self.unqueued_rows = if matches!(written, Written::Taken) {
            self.unqueued_rows.saturating_sub(1)
        } else {
            UNQUEUED_ROWS
        };
        Ok(written)
    }

    fn store_progress(&mut self, writes: &[Write]) -> Result<()> {
        let pos = self.committed.as_ref().map(|position| position.at.next.pos()).unwrap_or_default();
        self.store.commit(writes, &self.progress.to_bytes(), &pos)
    }

    fn run_jobs(&mut self) -> Result<()> {
        let (began, mut pager) = (Instant::now(), Pager::default());
        while let Some(job) = self.progress.jobs.front().cloned() {
            let page =
                job.page(&mut *self.store, &*self.layout, self.progress.done_to.as_deref(), pager.rows);
            let page = page.map_err(|error| error.at(&job))?;
            let sizes = page.writes.iter().flat_map(|write| write.old.iter().chain(&write.new)).map(size_of);
            // A page with nothing to write may have had large rows all the same.
            if !page.writes.is_empty() {
                pager.adapt(pager.rows, sizes.sum());
            }
            self.progress.done_to = None;
            match page.next {
                Next::After(key) => self.progress.done_to = Some(key),
                Next::Becomes(next) => self.progress.jobs[0] = next,
                Next::Done => _ = self.progress.jobs.pop_front(),
            }
            self.store_progress(&page.writes).map_err(|error| error.at(&job))?;
            if began.elapsed() >= REPORT_JOB_AFTER {
                if self.host.should_stop() && self.owner.is_some() {
                    return Err(Error::unreachable(format!(
                        "{job} is not finished, and goes on at the next start"
                    )));
                }
                self.host.waiting(&job);
            }
        }
        if began.elapsed() >= REPORT_JOB_AFTER {
            self.host.working();
        }
        Ok(())
    }
}

fn own_table((namespace, suffix): &(String, String), purpose: &str) -> Name {
    Name { namespace: namespace.clone(), table: format!("{purpose}_{suffix}") }
}

impl Handler for Keyed {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn peek(&mut self) -> Result<Option<StoredPosition>> {
        let record = self.owner.as_ref().map(|owner| self.store.peek(owner)).transpose()?;
        Progress::read(record.flatten())?.position()
    }

    fn recover(&mut self) -> Result<Recovered> {
        self.progress = Progress::read(self.store.take_over(self.owner.as_deref())?)?;
        (self.rows.crowded_in_store, self.committed) = (self.progress.crowded, self.progress.position()?);
        self.earlier_reshapings =
            self.progress.reshapings.iter().map(|it| (it.table.clone(), it.clone())).collect();
        self.run_jobs()?;
        let otherwise = if self.owner.is_some() { Recovered::Nothing } else { Recovered::NotKept };
        Ok(self.committed.clone().map_or(otherwise, Recovered::At))
    }

    fn define(&mut self, _: TableId, table: &Arc<TableDef>) -> Result<()> {
        self.plans.push(Plan::new(&*self.layout, table));
        Ok(())
    }

    fn set_policy(&mut self, id: TableId, policy: TablePolicy) {
        self.plans[id.0].policy = policy;
    }

    fn expect_rejects(&mut self, stretches: &[Stretch]) {
        (self.unqueued_rows, self.stretches) = (UNQUEUED_ROWS, stretches.to_vec());
    }

    fn follows_schema(&self) -> bool {
        true
    }

    fn stale_rows(&mut self, ddl: &Operation<'_>) -> Result<Option<String>> {
        self.refuse_replay(ddl)?;
        self.drain()?;
        self.stale_after(ddl)
    }

    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        self.refuse_replay(operation)?;
        let table = &self.plans[operation.table_id.0].name;
        match operation.change.op {
            Op::Insert | Op::Update | Op::Delete | Op::Read => return self.write_row(operation),
            // No row can be in a table that cannot be.
            _ if self.layout.check_name(table).is_err() && operation.former_name().is_none() => {}
            Op::Truncate => self.progress.jobs.push_back(Job::Empty(table.clone())),
            Op::Ddl => {
                self.layout.check_name(table)?;
                self.drain()?;
                let (table, earlier_jobs) =
                    (self.plans[operation.table_id.0].name.clone(), self.progress.jobs.len());
                self.plan_jobs(operation)?;
                if self.progress.jobs.len() > earlier_jobs {
                    let former = operation.former_name().map(|name| Name::of(&name));
                    former.iter().chain([&table]).for_each(|table| self.note_reshaping(table, operation));
                }
            }
        }
        Ok(Written::Taken)
    }

    fn end(&mut self, _: &Transaction) -> Result<()> {
        if self.queue.is_empty() {
            return self.end_transaction();
        }
        if self.queue.last().is_some_and(Option::is_some) {
            self.queue.push(None);
        }
        Ok(())
    }

    /// The changes after a job's must find it done, and it can begin only with a position.
    fn urgency(&self) -> Urgency {
        match self.rows.bytes {
            _ if !self.progress.jobs.is_empty() => Urgency::Now,
            COMMIT_BYTES.. => Urgency::Now,
            bytes if bytes >= COMMIT_BYTES / 2 => Urgency::Soon,
            _ => Urgency::Normal,
        }
    }

    fn commit(&mut self, reached: &StoredPosition, occasion: Occasion) -> Result<StoredPosition> {
        self.drain()?;
        let has_work = !self.rows.is_empty()
            || !self.progress.jobs.is_empty()
            || self.committed.as_ref() != Some(reached);
        if has_work {
            let writes = self.rows.take_writes();
            (self.progress.crowded, self.committed) = (self.rows.crowded_in_store, Some(reached.clone()));
            self.progress.reach(reached);
            self.store_progress(&writes).inspect_err(|error| {
                self.blame = (error.kind() == Kind::Data).then_some(Blame::Uncommitted);
            })?;
            self.run_jobs()?;
            self.stretches.retain(|stretch| *stretch.end() >= reached.next());
        }
        if !has_work || matches!(occasion, Occasion::Stop | Occasion::Finish) {
            self.store.rest()?;
        }
        Ok(reached.clone())
    }

    fn blame(&self) -> Option<Blame> {
        self.blame.clone()
    }
}

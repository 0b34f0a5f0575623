//! The thread that frames, writes and syncs, so that the source reads on meanwhile.

use std::ops::ControlFlow;
use std::sync::{Arc, MutexGuard};

use groups::{Checkpointed, Run};
use trail::model::{Change, TableDef, Transaction};
use trail::{Batch, Consumer, Error, Packed, Result, Stage, TrailPath, Writer};

/// How far the source gets ahead of the disk.
const QUEUE_BYTES: usize = 8 << 20;
/// A larger change is written by the caller. That spares a copy, and one past the trail's limit fails at once.
const DIRECT_BYTES: usize = 1 << 20;

/// A call of the [`Writer`] of the trail with that index.
pub(super) enum Step {
    /// With the transaction's number in the batch.
    Begin(usize, usize),
    /// The definition of the changes that follow, for any trail.
    Table(Arc<TableDef>),
    Change(usize, Packed),
    Commit(usize),
    Rollback(usize),
    Note(usize, String, Option<Vec<u8>>),
    /// Of all trails, with the progress to publish after it.
    Sync(Option<Checkpointed>),
}

pub(super) struct Writers {
    pub trails: Vec<(TrailPath, Writer)>,
    table: Arc<TableDef>,
    run: Run,
    failure: Option<Error>,
}

impl Consumer for Writers {
    type Step = Step;

    fn consume(&mut self, batch: &Batch<Step>) -> ControlFlow<()> {
        self.failure = batch.steps.iter().try_for_each(|step| self.take(step, batch)).err();
        if self.failure.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Writers {
    fn take(&mut self, step: &Step, batch: &Batch<Step>) -> Result<()> {
        match step {
            Step::Begin(trail, transaction) => self.trails[*trail].1.begin(batch.transaction(*transaction)),
            Step::Table(table) => {
                self.table = table.clone();
                Ok(())
            }
            Step::Change(trail, change) => self.trails[*trail].1.change(&self.table, &batch.unpack(change)),
            Step::Commit(trail) => self.trails[*trail].1.commit(),
            Step::Rollback(trail) => self.trails[*trail].1.rollback(),
            Step::Note(trail, key, value) => {
                self.trails[*trail].1.note(key, value.clone());
                Ok(())
            }
            Step::Sync(reached) => {
                self.run.sync_discards()?;
                for (path, writer) in &mut self.trails {
                    self.run.wrote(&*path, writer.sync()?);
                }
                reached.iter().for_each(|reached| self.run.checkpointed(reached.clone()));
                Ok(())
            }
        }
    }
}

/// The source's end of the channel. Once a write has failed, each call that can fail gives that error.
pub(super) struct Queue {
    stage: Stage<Writers>,
    batch: Batch<Step>,
    /// That of the last [`Step::Table`].
    table: Arc<TableDef>,
    /// Sent since the last sync.
    unsynced_bytes: usize,
    /// The number of the batch that ends with the last sync.
    last_sync: u64,
}

impl Queue {
    pub fn start(run: &Run, trails: Vec<(TrailPath, Writer)>) -> Result<Self> {
        let table = Arc::<TableDef>::default();
        let writers = Writers { trails, table: table.clone(), run: run.clone(), failure: None };
        let stage = Stage::start("trail writer", writers, QUEUE_BYTES, &**run.disk())?;
        Ok(Self { stage, batch: Batch::default(), table, unsynced_bytes: 0, last_sync: 0 })
    }

    #[inline]
    pub fn push(&mut self, step: Step) {
        self.batch.steps.push(step);
    }

    #[inline]
    pub fn begin(&mut self, trail: usize, transaction: &Transaction) {
        let transaction = self.batch.keep(transaction);
        self.push(Step::Begin(trail, transaction));
    }

    #[inline]
    pub fn change(&mut self, trail: usize, table: &Arc<TableDef>, change: &Change<'_>) -> Result<()> {
        if change.size() >= DIRECT_BYTES {
            self.unsynced_bytes += change.size();
            return self.drain()?.trails[trail].1.change(table, change);
        }
        if !Arc::ptr_eq(table, &self.table) {
            self.table = table.clone();
            self.push(Step::Table(table.clone()));
        }
        let change = self.batch.pack(change);
        self.push(Step::Change(trail, change));
        self.send_if_full()
    }

    #[inline]
    pub fn send_if_full(&mut self) -> Result<()> {
        if self.batch.is_full() { self.send().map(drop) } else { Ok(()) }
    }

    pub fn unsynced_bytes(&self) -> usize {
        self.unsynced_bytes
    }

    pub fn sync(&mut self, reached: Option<Checkpointed>) -> Result<()> {
        self.push(Step::Sync(reached));
        self.last_sync = self.send()?;
        self.unsynced_bytes = 0;
        Ok(())
    }

    pub fn await_sync(&mut self) -> Result<()> {
        self.stage.wait_for(self.last_sync);
        self.check()
    }

    /// The writers, once they have done all that was pushed.
    pub fn drain(&mut self) -> Result<MutexGuard<'_, Writers>> {
        if !self.batch.steps.is_empty() {
            self.send()?;
        }
        let writers = self.stage.drain();
        writers.failure.clone().map_or(Ok(writers), Err)
    }

    pub fn has_failed(&mut self) -> bool {
        self.drain().map_or(true, |writers| writers.trails.iter().any(|(_, writer)| writer.has_failed()))
    }

    pub fn into_writers(mut self) -> Result<Vec<(TrailPath, Writer)>> {
        drop(self.drain()?);
        Ok(self.stage.abandon().trails)
    }

    fn send(&mut self) -> Result<u64> {
        let batch = std::mem::replace(&mut self.batch, self.stage.spare().unwrap_or_default());
        self.unsynced_bytes += batch.size();
        let number = self.stage.send(Arc::new(batch));
        self.check().map(|()| number)
    }

    fn check(&mut self) -> Result<()> {
        let failure = self.stage.has_ended().then(|| self.stage.drain().failure.clone());
        failure.flatten().map_or(Ok(()), Err)
    }
}

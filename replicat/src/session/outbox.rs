//! Fills batches, and sends each to every lane.

use std::sync::Arc;

use handlers::TableId;
use trail::disk::Disk;
use trail::model::Change;
use trail::{Batch, Entry, Place, Result, Stage};

use crate::lane::Lane;
use crate::step::{Mapped, Step};
use crate::tables::Tables;

/// How far the session, and with it the other handlers, get ahead of a slow one.
const QUEUE_BYTES: usize = 8 << 20;
/// After so many records that gave no operation, or so many bytes of discards, the lanes hear of the progress.
const SILENCE: (u32, usize) = (1 << 16, 1 << 20);

pub struct Outbox {
    stages: Vec<Stage<Lane>>,
    batch: Batch<Step>,
    /// How many tables the lanes have been told of.
    defined: usize,
    /// The batch's size after its last operation, and the records since then that gave none.
    size_at_operation: usize,
    silent_records: u32,
}

impl Outbox {
    pub fn start(lanes: Vec<Lane>, disk: &dyn Disk) -> Result<Self> {
        let start = |lane: Lane| Stage::start(&format!("handler {}", lane.name), lane, QUEUE_BYTES, disk);
        let stages = lanes.into_iter().map(start).collect::<Result<_>>()?;
        Ok(Self { stages, batch: Batch::default(), defined: 0, size_at_operation: 0, silent_records: 0 })
    }

    /// For steps that borrow from the batch.
    pub fn batch(&mut self) -> &mut Batch<Step> {
        &mut self.batch
    }

    #[inline]
    pub fn push(&mut self, step: Step) {
        self.batch.steps.push(step);
    }

    #[inline]
    pub fn push_operation(
        &mut self,
        (entry, ordinal): (&Entry<'_>, u32),
        (tables, table): (&Tables, TableId),
        change: &Change<'_>,
    ) {
        // Only now is the operation before it known not to be the transaction's last.
        if ordinal == 0 {
            self.send_if_full();
        }
        while self.defined <= table.0 {
            self.push(Step::Define(tables.all()[self.defined].clone()));
            self.defined += 1;
        }
        let has_exceptions = !tables.all()[table.0].exceptions.is_empty();
        let source = has_exceptions.then(|| Box::new(self.batch.pack(&entry.change)));
        let (place, index, change) = (entry.place(), entry.index, self.batch.pack(change));
        self.push(Step::Operation(Mapped {
            place,
            index,
            ordinal,
            table,
            change,
            source_op: entry.change.op,
            source,
        }));
        (self.size_at_operation, self.silent_records) = (self.batch.size(), 0);
    }

    /// For a record that gave no operation. A handler's open transaction must not time out behind many such.
    #[inline]
    pub fn pass_record(&mut self, place: Place, index: u64) {
        self.silent_records += 1;
        if self.silent_records >= SILENCE.0 || self.batch.size() >= self.size_at_operation + SILENCE.1 {
            self.send_inside_transaction(place, index);
        }
    }

    /// Sends all but the operations of the transaction's latest record, which may turn out to be its last.
    #[cold]
    fn send_inside_transaction(&mut self, place: Place, index: u64) {
        let (steps, mut next) = (&mut self.batch.steps, Batch::default());
        let starts_record =
            |step: &Step| matches!(step, Step::Begin { .. } | Step::Operation(Mapped { ordinal: 0, .. }));
        let from = steps.iter().rposition(starts_record).unwrap_or(steps.len());
        let kept: Vec<_> = steps.extract_if(from.., |step| matches!(step, Step::Operation(_))).collect();
        let mut reached = None;
        for step in kept {
            if let Step::Operation(mapped) = step {
                reached = Some((mapped.place, mapped.index));
                let change = next.pack(&self.batch.unpack(&mapped.change));
                let source =
                    mapped.source.as_ref().map(|source| Box::new(next.pack(&self.batch.unpack(source))));
                next.steps.push(Step::Operation(Mapped { change, source, ..mapped }));
            }
        }
        let (place, index) = reached.unwrap_or((place, index));
        self.push(Step::Reached { place, index });
        self.send();
        (self.size_at_operation, self.batch) = (next.size(), next);
    }

    /// Not between a transaction's operation and its end.
    #[inline]
    pub fn send_if_full(&mut self) {
        if self.batch.is_full() {
            self.send();
        }
    }

    /// Waits while a lane is too far behind.
    pub fn send(&mut self) {
        let spare = self.stages.iter_mut().find_map(Stage::spare).unwrap_or_default();
        let batch = Arc::new(std::mem::replace(&mut self.batch, spare));
        self.stages.iter_mut().for_each(|stage| _ = stage.send(batch.clone()));
        (self.size_at_operation, self.silent_records) = (0, 0);
    }

    /// Repeats [`Step::Idle`] to the lanes that have nothing else to do, so that their timers run.
    pub fn tick(&mut self, at: Place) {
        let mut batch = Batch::default();
        batch.steps.push(Step::Idle(at));
        let batch = Arc::new(batch);
        for stage in &mut self.stages {
            if stage.is_drained() {
                stage.send(batch.clone());
            }
        }
    }

    pub fn has_interrupted_lane(&mut self) -> bool {
        self.stages.iter_mut().any(|stage| stage.has_ended() && stage.drain().interruption.is_some())
    }

    /// With `delivers_rest`, the lanes first take all that was pushed.
    pub fn close(mut self, delivers_rest: bool) -> Vec<Lane> {
        if delivers_rest {
            self.send();
            self.stages.iter_mut().for_each(|stage| drop(stage.drain()));
        }
        self.stages.into_iter().map(Stage::abandon).collect()
    }
}

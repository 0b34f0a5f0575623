//! One handler on a thread of its own. It gets the operations that it lacks, and commits at its own pace.

mod grouping;
mod refusals;
mod statistics;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use grouping::Grouping;
use handlers::{Handler, Named, Occasion, Operation, StoredPosition, TableId, Urgency, Written};
use params::ReplicatSettings;
pub use refusals::Refusals;
use statistics::Taken;
use trail::model::Transaction;
use trail::{Batch, Consumer, Position, Result};

use crate::board::{LaneState, Shared};
use crate::progress::Progress;
use crate::step::{Interruption, Mapped, Step};
use crate::tables::Table;

/// How long a stop waits for the end of the transaction that is being delivered.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// Tells whether a stop has waited long enough.
#[derive(Default)]
pub struct Grace(Option<Instant>);

impl Grace {
    pub fn is_over(&mut self) -> bool {
        self.0.get_or_insert_with(Instant::now).elapsed() > STOP_GRACE
    }
}

pub struct Lane {
    pub name: String,
    pub progress: Progress,
    pub refusals: Refusals,
    /// In a session that only commits what lies before a fault or a stop, a stop waits for so long.
    pub halting: Option<Grace>,
    /// Set when it ends.
    pub interruption: Option<Interruption>,
    /// Its place in `gg.handlerlist`.
    index: usize,
    handler: Box<dyn Handler>,
    keeps_position: bool,
    shared: Arc<Shared>,
    grouping: Grouping,
    committed: Position,
    tables: Vec<Arc<Table>>,
    /// How many of them the handler has been told of.
    defined: usize,
    taken: Taken,
    open: Open,
    grace: Grace,
}

/// The transaction that is being delivered.
#[derive(Default)]
struct Open {
    transaction: Transaction,
    start: Position,
    is_gated: bool,
    /// Whether the handler has been told of it.
    has_begun: bool,
    is_split: bool,
}

impl Consumer for Lane {
    type Step = Step;

    fn consume(&mut self, batch: &Batch<Step>) -> ControlFlow<()> {
        for (at, step) in batch.steps.iter().enumerate() {
            match self.take(step, &batch.steps[at + 1..], batch) {
                Ok(flow) => flow?,
                Err(interruption) => {
                    self.interruption = Some(interruption);
                    return ControlFlow::Break(());
                }
            }
        }
        ControlFlow::Continue(())
    }
}

impl Lane {
    pub fn new(
        shared: &Arc<Shared>,
        settings: &ReplicatSettings,
        (index, Named { name, handler }): (usize, Named),
        from: StoredPosition,
        keeps_position: bool,
    ) -> Self {
        let (refusals, interruption, tables, defined, open, grace) = Default::default();
        Self {
            name,
            committed: from.next,
            progress: Progress::new(from),
            refusals,
            halting: None,
            interruption,
            index,
            handler,
            keeps_position,
            grouping: Grouping::new(settings, shared.run.disk().clone()),
            taken: Taken::new(shared.board().counted_to),
            shared: shared.clone(),
            tables,
            defined,
            open,
            grace,
        }
    }

    #[inline]
    fn take(
        &mut self,
        step: &Step,
        later: &[Step],
        batch: &Batch<Step>,
    ) -> Result<ControlFlow<()>, Interruption> {
        match step {
            Step::Define(table) => self.tables.push(table.clone()),
            // A stop does not wait for the batches that a slow handler has queued.
            Step::Begin { .. } if self.should_stop() => {
                return self.commit(Occasion::Stop).map(ControlFlow::Break);
            }
            &Step::Begin { transaction, start, is_gated } => {
                let open = &mut self.open;
                open.transaction.clone_from(batch.transaction(transaction));
                (open.start, open.is_gated, open.has_begun, open.is_split) = (start, is_gated, false, false);
                self.progress.begin(&open.transaction);
                self.grouping.begin_transaction();
            }
            Step::Operation(operation) => {
                if operation.ordinal == 0 {
                    self.reach(operation.position, operation.index)?;
                }
                if self.progress.lacks(operation.position, operation.index) {
                    let next = later.iter().find(|step| !matches!(step, Step::Discard(_)));
                    self.write(operation, batch, matches!(next, Some(Step::End(_))))?;
                }
            }
            Step::Discard(left_out) => self.discard_left_out(
                left_out,
                left_out.change.as_ref().map(|change| batch.unpack(change)).as_ref(),
            )?,
            &Step::Reached { position, index } => self.reach(position, index)?,
            &Step::End(end) => self.end(end)?,
            &Step::PassTo(at) => self.progress.pass_to(at),
            &Step::Idle(at) => self.idle(at)?,
            &Step::Last(occasion) => return self.commit(occasion).map(ControlFlow::Break),
        }
        Ok(ControlFlow::Continue(()))
    }

    #[inline]
    fn should_stop(&mut self) -> bool {
        self.shared.run.should_stop() && self.halting.as_mut().is_none_or(Grace::is_over)
    }

    /// Before a record's operations: the only place inside a transaction where a commit may fall.
    #[inline]
    fn reach(&mut self, position: Position, index: u64) -> Result<(), Interruption> {
        if self.should_stop() && self.grace.is_over() {
            return Err(Interruption::Unfinished(self.open.start, None));
        }
        if !self.grouping.must_split(|| self.handler.urgency()) {
            return Ok(());
        }
        if self.open.has_begun {
            let (name, transaction) = (&self.name, &self.open.transaction);
            self.progress.split(transaction, position, index);
            if !std::mem::replace(&mut self.open.is_split, true) {
                tracing::info!(
                    "handler {name} commits {transaction} in parts, the first ending at {position}"
                );
            }
        }
        self.commit(Occasion::Group)
    }

    #[inline]
    fn write(&mut self, mapped: &Mapped, batch: &Batch<Step>, is_last: bool) -> Result<(), Interruption> {
        let (&Mapped { position, index, table: table_id, .. }, change) =
            (mapped, &batch.unpack(&mapped.change));
        let written = match self.refusals.culprits.get(&(position, table_id)) {
            Some(error) => Ok(Written::Rejected(error.clone())),
            None => self.begin().and_then(|()| self.define(table_id)).and_then(|()| {
                let (transaction, table) = (&self.open.transaction, &self.tables[table_id.0].target);
                self.grouping.count_operation();
                self.handler.write(&Operation {
                    transaction,
                    table_id,
                    table,
                    change,
                    position,
                    index,
                    is_last,
                })
            }),
        };
        match written {
            Ok(Written::Taken) => self.taken.add(position, table_id, change.op),
            other => self.refuse(mapped, change, other)?,
        }
        Ok(())
    }

    #[inline]
    fn begin(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.open.has_begun, true) {
            Ok(())
        } else {
            self.handler.begin(&self.open.transaction)
        }
    }

    /// Tells the handler of the tables up to this one.
    #[inline]
    fn define(&mut self, last: TableId) -> Result<()> {
        while self.defined <= last.0 {
            let (id, table) = (TableId(self.defined), &self.tables[self.defined]);
            self.handler.define(id, &table.target)?;
            if table.allows_collisions {
                self.handler.allow_collisions(id);
            }
            self.defined += 1;
        }
        Ok(())
    }

    fn end(&mut self, end: Position) -> Result<(), Interruption> {
        if self.open.is_gated {
            self.progress.pass_to(end);
        } else {
            if self.open.has_begun || self.progress.lacks_end(end) {
                let ended = self.begin().and_then(|()| self.handler.end(&self.open.transaction));
                ended.map_err(|error| self.blame(error))?;
            }
            self.progress.end(&self.open.transaction, end);
        }
        let is_due = self.has_progress() && self.grouping.is_due(self.handler.urgency());
        if is_due { self.commit(Occasion::Group) } else { Ok(()) }
    }

    fn idle(&mut self, at: Position) -> Result<(), Interruption> {
        self.progress.pass_to(at);
        let mut board = self.shared.board();
        // A handler that has fallen behind catches up only if it does not commit at each pause of the past.
        if at < board.last_idle {
            return Ok(());
        }
        board.lanes[self.index] = LaneState::Busy;
        drop(board);
        let is_holding = |lane: &Self| lane.handler.urgency() == Urgency::Hold;
        if !is_holding(self) && (self.has_progress() || self.grouping.has_waited()) {
            self.commit(Occasion::Idle)?;
        }
        let mut board = self.shared.board();
        board.ledger.store_if_due()?;
        board.lanes[self.index] =
            if is_holding(self) { LaneState::Holding(at, self.name.clone()) } else { LaneState::Idle(at) };
        board.publish_if_idle(&self.shared.run);
        Ok(())
    }

    fn has_progress(&self) -> bool {
        self.progress.reached.next > self.committed
    }

    fn commit(&mut self, occasion: Occasion) -> Result<(), Interruption> {
        self.shared.run.sync_discards()?;
        let durable = self.grouping.commit(|| self.handler.commit(&self.progress.reached, occasion));
        let durable = durable.map_err(|error| self.blame(error))?;
        self.committed = self.progress.reached.next;
        self.refusals.forget_before(durable.next);
        let mut board = self.shared.board();
        self.taken.publish(&mut board, &self.tables);
        board.ledger.advance(self.index, durable, self.keeps_position)?;
        board.backoff.reset();
        Ok(())
    }
}

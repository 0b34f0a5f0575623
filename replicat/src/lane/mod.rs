//! One handler on a thread of its own. It gets the operations that it lacks, and commits at its own pace.

mod grouping;
mod key_order;
mod narrowing;
mod refusals;
mod reloads;
mod schema;
mod scout;
mod statistics;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use grouping::Grouping;
use groups::{CollisionOrder, GroupName};
use handlers::net_effect::Identity;
use handlers::{Handler, Named, Occasion, StoredPosition, TableId, Urgency, Written};
use key_order::KeyOrder;
use mapping::Mapper;
use narrowing::Uncommitted;
use params::ReplicatSettings;
pub use refusals::Refusals;
use reloads::Reloads;
use scout::Scout;
use statistics::Taken;
use trail::model::{Change, Op, Transaction, UtcTime};
use trail::{Batch, ChangeHash, Consumer, Place, Position, Result};

use crate::board::{LaneState, Shared};
use crate::checkpoint::Span;
use crate::progress::{ChangeAt, Progress};
use crate::step::{Interruption, Mapped, PassedOver, Step};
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
    collision_orders: Vec<CollisionOrder>,
    /// Maps a refused record to its exceptions tables.
    exceptions: Option<Mapper>,
    key_order: KeyOrder,
    reloads: Reloads,
    taken: Taken,
    uncommitted: Uncommitted,
    open: Open,
    grace: Grace,
}

/// The transaction that is being delivered.
#[derive(Default)]
struct Open {
    transaction: Transaction,
    start: Position,
    first_change: Option<ChangeHash>,
    is_gated: bool,
    /// Whether `start` lies inside it.
    is_resumed: bool,
    /// Whether the handler has been told of it.
    has_begun: bool,
    is_split: bool,
    /// Whether the handler has been told to examine it, since the last commit.
    is_examined: bool,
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
        let (refusals, interruption, tables, defined, collision_orders, uncommitted, open, grace) =
            Default::default();
        let (exceptions, group) =
            (settings.selection.exceptions.as_deref(), shared.run.name().map_or("", GroupName::as_str));
        Self {
            name,
            committed: from.next(),
            progress: Progress { reached: from },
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
            collision_orders,
            exceptions: exceptions.map(|exceptions| Mapper::new(exceptions.clone(), group)),
            key_order: KeyOrder::new(Scout::new(shared, &settings.selection)),
            reloads: Reloads::new(&settings.selection),
            uncommitted,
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
            &Step::Begin { transaction, start, is_gated, is_resumed, first_change } => {
                let open = &mut self.open;
                open.transaction.clone_from(batch.transaction(transaction));
                (open.start, open.first_change, open.is_gated) = (start, first_change, is_gated);
                (open.has_begun, open.is_split, open.is_resumed) = (false, false, is_resumed);
                if is_resumed || start < self.progress.reached.at.next {
                    self.key_order.pass_over();
                }
                self.grouping.begin_transaction();
                self.follow_collision_orders();
            }
            Step::Operation(operation @ Mapped { place, index, table, .. }) => {
                if operation.ordinal == 0 {
                    self.reach(*place, *index)?;
                }
                let Table { source, target, .. } = &*self.tables[table.0];
                let change = ChangeAt {
                    transaction: &self.open.transaction,
                    table: &source.name,
                    position: place.position,
                    index: *index,
                };
                if self.progress.lacks(change, Some(&target.name)) {
                    let is_remark = |step: &&Step| {
                        matches!(step, Step::Discard(_) | Step::PassedOver(_) | Step::Active(_))
                    };
                    let next = later.iter().find(|step| !is_remark(step));
                    self.write(operation, batch, matches!(next, Some(Step::End(_))))?;
                }
            }
            Step::PassedOver(change) => self.pass_over(change),
            Step::Active(statements) => self.progress.reached.backlogs.trust(statements),
            Step::Discard(left_out) => self.discard_left_out(
                left_out,
                left_out.change.as_ref().map(|change| batch.unpack(change)).as_ref(),
            )?,
            &Step::Reached { place, index } => self.reach(place, index)?,
            &Step::End(end) => self.end(end)?,
            &Step::PassTo(at) => self.progress.pass_to(at),
            &Step::Idle(at) => self.idle(at)?,
            &Step::Last(occasion) => return self.commit(occasion).map(ControlFlow::Break),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn pass_over(&mut self, PassedOver { sighting, table, position, first }: &PassedOver) {
        let change =
            ChangeAt { transaction: &self.open.transaction, table, position: *position, index: first.index };
        if self.progress.lacks(change, None) {
            self.progress.reached.backlogs.pass_over(sighting, first, UtcTime::now());
        }
    }

    #[inline]
    fn should_stop(&mut self) -> bool {
        self.shared.run.should_stop() && self.halting.as_mut().is_none_or(Grace::is_over)
    }

    /// Before a record's operations: the only place inside a transaction where a commit may fall.
    #[inline]
    fn reach(&mut self, place: Place, index: u64) -> Result<(), Interruption> {
        if self.should_stop() && self.grace.is_over() {
            return Err(Interruption::Unfinished(self.open.start, None));
        }
        if !self.grouping.must_split(self.open.is_examined, || self.handler.urgency()) {
            return Ok(());
        }
        if self.open.has_begun {
            self.progress.split(&self.open.transaction, self.open.first_change, index, place);
        }
        // A handler that asks may only want to know the position.
        let has_asked = self.handler.urgency() == Urgency::Now;
        let is_split = (self.offer_commit(Occasion::Group)? || !has_asked) && self.open.has_begun;
        if is_split && !std::mem::replace(&mut self.open.is_split, true) {
            let (name, transaction, position) = (&self.name, &self.open.transaction, place.position);
            tracing::info!("handler {name} commits {transaction} in parts, the first ending at {position}");
        }
        Ok(())
    }

    #[inline]
    fn write(&mut self, mapped: &Mapped, batch: &Batch<Step>, is_last: bool) -> Result<(), Interruption> {
        if !self.open.is_examined && self.refusals.narrowing.suspicion(mapped.place.position).is_some() {
            self.examine(mapped)?;
        }
        let change = batch.unpack(&mapped.change);
        let detour = self.define(mapped.table).and_then(|()| self.detour(mapped, &change, is_last));
        match (detour.map_err(|error| self.failure(mapped, error))?, change.op) {
            (Some(detour), _) => return self.write_by_detour((mapped, is_last), batch, detour),
            (None, Op::Ddl) => return self.write_ddl((mapped, is_last), batch),
            (None, Op::Truncate) => self.reloads.forget(&self.tables[mapped.table.0].target.name),
            (None, _) => {}
        }
        self.write_each((mapped, is_last), batch, &[change])
    }

    /// For the changes that one operation has become.
    #[inline]
    fn write_each(
        &mut self,
        (mapped, is_last): (&Mapped, bool),
        batch: &Batch<Step>,
        changes: &[Change<'_>],
    ) -> Result<(), Interruption> {
        for (at, change) in changes.iter().enumerate() {
            let is_last = is_last && at + 1 == changes.len();
            match self.offer(mapped, mapped.table, change, is_last) {
                Ok(Written::Taken) => {}
                other => self.refuse((mapped, is_last), batch, other)?,
            }
        }
        Ok(())
    }

    /// Gives the handler a change that the record of `mapped` has become.
    #[inline]
    fn offer(
        &mut self,
        mapped: &Mapped,
        table_id: TableId,
        change: &Change<'_>,
        is_last: bool,
    ) -> Result<Written> {
        let position = mapped.place.position;
        if let Some(error) = self.refusals.culprits.get(&(position, table_id)) {
            return Ok(Written::Rejected(error.clone()));
        }
        self.begin()?;
        self.define(table_id)?;
        let (transaction, table) = (&self.open.transaction, &self.tables[table_id.0].target);
        self.grouping.count_operation();
        self.uncommitted.add(Span { first: self.open.start, last: position }, table_id);
        let written =
            self.handler.write(&mapped.operation(transaction, (table_id, table), change, is_last))?;
        if matches!(written, Written::Taken) {
            self.taken.add(position, table_id, change.op);
        }
        Ok(written)
    }

    /// Commits what lies before the operation, and has the handler look closely at what follows.
    #[cold]
    fn examine(&mut self, mapped: &Mapped) -> Result<(), Interruption> {
        if !self.open.has_begun {
            self.commit(Occasion::Group)?;
        }
        if let Some(failure) = self.refusals.narrowing.suspicion(mapped.place.position) {
            self.handler.examine(failure).map_err(|error| self.in_handler(error))?;
        }
        self.open.is_examined = true;
        Ok(())
    }

    #[inline]
    fn follow_collision_orders(&mut self) {
        if let Some(orders) = self.shared.run.collision_orders(self.collision_orders.len()) {
            for (id, table) in self.tables[..self.defined].iter().enumerate() {
                self.handler.set_policy(TableId(id), table.policy(&orders));
            }
            self.collision_orders = orders;
        }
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
            self.handler.set_policy(id, table.policy(&self.collision_orders));
            let is_by_key = !table.target.key.is_empty() && self.handler.is_applied_by_key(id);
            self.key_order.define(is_by_key.then(|| Identity::new(&table.target, &table.target.key)));
            self.defined += 1;
        }
        Ok(())
    }

    fn end(&mut self, end: Place) -> Result<(), Interruption> {
        self.key_order.end_transaction()?;
        if self.open.is_gated {
            self.progress.skip_to(end);
        } else {
            if self.open.has_begun || self.progress.lacks_end(end.position) {
                let ended = self.begin().and_then(|()| self.handler.end(&self.open.transaction));
                ended.map_err(|error| self.blame(error))?;
            }
            self.progress.end(&self.open.transaction, self.open.first_change, end);
        }
        let is_due = self.open.is_examined
            || self.refusals.narrowing.wants_commit(&self.uncommitted)
            || self.has_progress() && self.grouping.is_due(self.handler.urgency());
        if is_due { self.commit(Occasion::Group) } else { Ok(()) }
    }

    fn idle(&mut self, place: Place) -> Result<(), Interruption> {
        self.progress.pass_to(place);
        let at = place.position;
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
        self.progress.reached.next() > self.committed
    }

    fn commit(&mut self, occasion: Occasion) -> Result<(), Interruption> {
        self.offer_commit(occasion).map(drop)
    }

    /// Says whether the handler has made all of it durable.
    fn offer_commit(&mut self, occasion: Occasion) -> Result<bool, Interruption> {
        self.shared.run.sync_discards()?;
        self.progress.reached.backlogs.expire(UtcTime::now());
        let durable = self.grouping.commit(|| self.handler.commit(&self.progress.reached, occasion));
        let durable = durable.map_err(|error| self.blame(error))?;
        self.committed = self.progress.reached.next();
        (self.uncommitted, self.open.is_examined) = Default::default();
        let is_durable = durable == self.progress.reached;
        self.refusals.forget_before(durable.next());
        self.refusals.narrowing.forget_before(self.committed);
        let mut board = self.shared.board();
        self.taken.publish(&mut board, &self.tables);
        board.ledger.advance(self.index, durable, self.keeps_position)?;
        board.backoff.reset();
        Ok(is_durable)
    }
}

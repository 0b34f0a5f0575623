//! The loop from one opening of the handlers to their last commit.

mod left_out;

use std::time::{Duration, Instant};

use groups::Secrecy;
use handlers::{Occasion, Operation, Written};
use mapping::Record;
use trail::model::Transaction;
use trail::{Entry, Event, Position, Reader, Result, Wait};

use crate::delivery::{Delivery, Setback};
use crate::held::Held;
use crate::lane::Lane;
use crate::survey::Tally;

/// How long a stop waits for the end of the transaction that is being delivered.
const STOP_GRACE: Duration = Duration::from_secs(5);

pub struct Session<'a, 'run> {
    delivery: &'a mut Delivery<'run>,
    lanes: Vec<Lane>,
    /// The end of the last whole transaction, or where the session started.
    boundary: Position,
    halt: Option<Position>,
    open: Option<Open>,
    held: Held,
    /// The buffers into which the next record is mapped.
    spare: Held,
    /// What lay before the time or SCN at which the group was told to begin, and is not yet reported.
    gated: Tally,
    is_idle: bool,
    stop_seen: Option<Instant>,
}

/// The transaction that is being read.
#[derive(Default)]
struct Open {
    is_gated: bool,
    is_skipped: bool,
    /// Whether the group was positioned inside it.
    is_cut: bool,
    /// Of its first change that was read.
    first: Option<Position>,
}

impl<'a, 'run> Session<'a, 'run> {
    pub fn new(
        delivery: &'a mut Delivery<'run>,
        lanes: Vec<Lane>,
        start: Position,
        halt: Option<Position>,
    ) -> Self {
        let (open, held, spare, gated, stop_seen) = Default::default();
        Self { delivery, lanes, boundary: start, halt, open, held, spare, gated, is_idle: true, stop_seen }
    }

    pub fn deliver(mut self, mut reader: Reader) -> Result<(), Setback> {
        let outcome = self.read(&mut reader);
        self.report_left_out();
        let occasion = match outcome {
            Ok(occasion) => occasion,
            // No handler holds a part of a transaction, so what they have can be committed as it is.
            Err(Setback::Unfinished(_, Some(error))) if self.open.is_none() => {
                if self.commit_all(Occasion::Stop).is_err() {
                    return Err(Setback::Unfinished(self.boundary, Some(error)));
                }
                return Err(Setback::Failed(error));
            }
            Err(setback) => return Err(setback),
        };
        self.commit_all(occasion)?;
        if occasion == Occasion::Finish && self.delivery.until.commit_time.is_none() {
            self.delivery.run.caught_up();
        }
        Ok(())
    }

    /// Returns between two transactions, with the occasion of the last commit.
    fn read(&mut self, reader: &mut Reader) -> Result<Occasion, Setback> {
        let mut transaction = Transaction::default();
        loop {
            if let Some(occasion) = self.reason_to_end()? {
                return Ok(occasion);
            }
            let looked = self.is_idle.then(Instant::now);
            match reader.read().map_err(|error| Setback::Unfinished(self.boundary, Some(error)))? {
                Event::Begin { transaction: begun, next_index } => {
                    if self.delivery.until.commit_time.is_some_and(|end| begun.commit_time > end) {
                        return Ok(Occasion::Finish);
                    }
                    transaction.clone_from(begun);
                    self.begin(&transaction, next_index)?;
                }
                Event::Change(entry) => self.change(&entry)?,
                Event::Commit(_) => self.end(&transaction, reader.position().unwrap_or(self.boundary))?,
                Event::Wait(wait) => {
                    if let Some(occasion) = self.idle(wait, reader.position())? {
                        return Ok(occasion);
                    }
                    self.delivery.watcher.wait(looked.unwrap_or_else(Instant::now));
                }
            }
        }
    }

    #[inline]
    fn reason_to_end(&mut self) -> Result<Option<Occasion>, Setback> {
        let should_stop = self.halt.is_none() && self.delivery.run.should_stop();
        if self.open.is_some() {
            let gives_up =
                should_stop && self.stop_seen.get_or_insert_with(Instant::now).elapsed() > STOP_GRACE;
            return if gives_up { Err(Setback::Unfinished(self.boundary, None)) } else { Ok(None) };
        }
        let is_at = |end: Option<Position>| end.is_some_and(|end| self.boundary >= end);
        Ok(if should_stop || is_at(self.halt) {
            Some(Occasion::Stop)
        } else {
            // A start that lies past the end is for the reader to explain.
            (!self.is_idle && is_at(self.delivery.until.end)).then_some(Occasion::Finish)
        })
    }

    fn begin(&mut self, transaction: &Transaction, next_index: u64) -> Result<()> {
        if std::mem::take(&mut self.is_idle) {
            self.delivery.run.working();
        }
        let placement = self.delivery.ledger.placement();
        let gate = placement.origin.gate;
        let is_gated = gate.is_some_and(|gate| !gate.admits(transaction));
        let is_cut = next_index > 0 && !is_gated && placement.origin.position == Some(self.boundary);
        if gate.is_some() && !is_gated {
            self.report_left_out();
            let position = Some(self.boundary);
            self.delivery.ledger.amend(|placement| {
                (placement.origin.position, placement.origin.gate) = (position, None);
                Ok(())
            })?;
        }
        self.lanes.iter_mut().for_each(|lane| lane.open(transaction));
        self.open = Some(Open { is_gated, is_cut, ..Open::default() });
        Ok(())
    }

    fn change(&mut self, entry: &Entry<'_>) -> Result<(), Setback> {
        let &Entry { position, index, transaction, .. } = entry;
        if entry.key_name.is_some() {
            self.delivery.run.handles(Secrecy::Encrypted);
        }
        let open = self.open.get_or_insert_default();
        let (is_first, is_gated, is_cut) =
            (open.first.is_none(), open.is_gated, std::mem::take(&mut open.is_cut));
        open.first.get_or_insert(position);
        if is_cut {
            self.check_start_inside(entry)?;
        }
        // A renaming that is passed over would leave the rows after it unprotected too.
        self.delivery.mapper.follow_ddl(entry.table, &entry.change)?;
        if is_gated {
            self.gated.changes += 1;
            self.gated.transactions += u64::from(is_first);
            return Ok(());
        }
        if self.lanes.iter_mut().map(|lane| u32::from(lane.meet(position, index))).sum::<u32>() == 0 {
            return Ok(());
        }
        if self.skips(entry)? {
            return Ok(self.discard_skipped(entry)?);
        }
        self.map(entry)?;
        if !self.spare.is_empty() {
            self.release(transaction, false)?;
            std::mem::swap(&mut self.held, &mut self.spare);
        }
        let (position, index) =
            if self.held.is_empty() { (position, index) } else { (self.held.position, self.held.index) };
        for at in 0..self.lanes.len() {
            let lane = &mut self.lanes[at];
            if lane.must_split(self.delivery.settings.max_ops) {
                if lane.split(transaction, position, index) {
                    let name = &lane.name;
                    tracing::info!(
                        "handler {name} commits {transaction} in parts, the first ending at {position}"
                    );
                }
                self.delivery.commit(&mut self.lanes, at, Occasion::Group)?;
            }
        }
        Ok(())
    }

    /// Fills `spare`.
    fn map(&mut self, entry: &Entry<'_>) -> Result<(), Setback> {
        let Entry { position, transaction, table, ref change, index, .. } = *entry;
        let (Delivery { mapper, tables, run, .. }, spare) = (&mut *self.delivery, &mut self.spare);
        spare.reset(position, index);
        let record = Record { transaction, table, change, position: Some(position) };
        let mapped = mapper.map(record, |target, change| {
            spare.push(tables.id(run, table, target), change);
            Ok(())
        });
        let mapped = mapped.map_err(|error| self.fault(transaction, position, &table.name, error))?;
        if self.delivery.mapped < Some(position) {
            for discarded in &mapped.discarded {
                self.discard_unmapped(entry, &discarded.target.name, &discarded.cause)?;
            }
        }
        Ok(())
    }

    /// Hands what is held to the handlers that lack it.
    fn release(&mut self, transaction: &Transaction, ends_transaction: bool) -> Result<(), Setback> {
        if self.held.is_empty() {
            return Ok(());
        }
        let mut held = std::mem::take(&mut self.held);
        let (position, index) = (held.position, held.index);
        for (count, (table_id, change)) in (1..).zip(held.iter()) {
            let (is_last, mut is_taken) = (ends_transaction && count == held.len(), false);
            for at in 0..self.lanes.len() {
                if !self.lanes[at].lacks(position, index) {
                    continue;
                }
                let tables = &self.delivery.tables;
                let table = &tables.get(table_id).target;
                let operation =
                    Operation { transaction, table_id, table, change: &change, position, index, is_last };
                let written = match self.delivery.culprits.get(&(position, table_id, at)) {
                    Some(error) => Ok(Written::Rejected(error.clone())),
                    None => self.lanes[at].write(tables, &operation),
                };
                match written {
                    Ok(Written::Taken) => is_taken = true,
                    Ok(Written::Passed) => {}
                    refused => self.refuse(at, refused, (transaction, position, table_id, &change), count)?,
                }
            }
            if is_taken {
                self.delivery.taken.add(position, table_id, change.op);
            }
        }
        self.delivery.mapped = self.delivery.mapped.max(Some(position));
        held.reset(position, index);
        self.held = held;
        Ok(())
    }

    fn end(&mut self, transaction: &Transaction, end: Position) -> Result<(), Setback> {
        self.release(transaction, true)?;
        let is_gated = self.open.as_ref().is_some_and(|open| open.is_gated);
        for at in 0..self.lanes.len() {
            let lane = &mut self.lanes[at];
            if is_gated {
                lane.pass_to(end);
            } else {
                lane.close(transaction, end).map_err(|error| self.delivery.blame(lane, at, error))?;
            }
            if lane.is_due(self.delivery.settings.group_ops) {
                self.delivery.commit(&mut self.lanes, at, Occasion::Group)?;
            }
        }
        (self.open, self.boundary) = (None, end);
        if self
            .lanes
            .iter()
            .any(|lane| lane.suppressed.changes > 0 && !lane.position().history.is_suppressing)
        {
            self.report_left_out();
        }
        Ok(())
    }

    /// Gives an occasion if the run ends here. The reader is `at` that position.
    fn idle(&mut self, wait: Wait, at: Option<Position>) -> Result<Option<Occasion>, Setback> {
        self.is_idle = true;
        self.report_left_out();
        if !matches!(wait, Wait::CaughtUp | Wait::Unmarked { .. }) {
            self.delivery.check_identity()?;
        }
        if self.open.is_none() {
            self.boundary = at.unwrap_or(self.boundary);
            self.lanes.iter_mut().for_each(|lane| lane.pass_to(self.boundary));
        }
        let ahead =
            self.lanes.iter().map(|lane| lane.position().next).max().filter(|next| *next > self.boundary);
        let is_lost = self.delivery.until.end.is_some_and(|end| self.boundary.seqno > end.seqno);
        let wait = match (wait, ahead) {
            (Wait::CaughtUp, Some(expected)) => {
                Wait::Short { file: self.delivery.trail.path().into(), expected }
            }
            (Wait::NextFile { file }, _) if is_lost => Wait::Short { file, expected: self.boundary },
            (wait, _) => wait,
        };
        if self.delivery.ends_when_idle() {
            wait.into_end().map_err(|error| Setback::Unfinished(self.boundary, Some(error)))?;
            let ends = self.open.is_none().then_some(Some(Occasion::Finish));
            return ends.ok_or(Setback::Unfinished(self.boundary, None));
        }
        for at in 0..self.lanes.len() {
            if self.open.is_none() && self.lanes[at].is_due_when_idle() {
                self.delivery.commit(&mut self.lanes, at, Occasion::Idle)?;
            }
        }
        self.delivery.ledger.store_if_due()?;
        match self.lanes.iter().find(|lane| lane.is_holding()) {
            Some(lane) => {
                self.delivery.run.waiting(format!("handler {} waits for a fuller group", lane.name))
            }
            None => self.delivery.run.idle(&wait),
        }
        Ok(None)
    }

    fn commit_all(&mut self, occasion: Occasion) -> Result<(), Setback> {
        (0..self.lanes.len()).try_for_each(|at| self.delivery.commit(&mut self.lanes, at, occasion))
    }

    fn report_left_out(&mut self) {
        let gated = std::mem::take(&mut self.gated);
        if let Some(gate) = self.delivery.ledger.placement().origin.gate.filter(|_| gated.changes > 0) {
            tracing::info!("passed over {gated}, as the group begins at {gate}");
        }
        for lane in self.lanes.iter_mut().filter(|lane| lane.suppressed.changes > 0) {
            let (suppressed, group) = (std::mem::take(&mut lane.suppressed), self.delivery.group());
            tracing::info!(
                "duplicate suppression skipped {suppressed} that handler {} has had. To deliver them again, \
                 `replicat alter` the group once more and start it with NOFILTERDUPTRANSACTIONS: \
                 replicat run {group} --no-filter-duplicates",
                lane.name
            );
        }
    }
}

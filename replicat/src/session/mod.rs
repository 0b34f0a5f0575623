//! Reads the trail and applies `MAP`, from one opening of the handlers to their last commit.

mod left_out;
mod outbox;
mod unselected;

use std::time::Instant;

use groups::Secrecy;
use handlers::Occasion;
use outbox::Outbox;
use trail::model::Transaction;
use trail::{Bookmark, Entry, Error, Event, Kind, Place, Position, Reader, Record, Result, Wait};
use unselected::SourceTables;

use crate::checkpoint::Span;
use crate::delivery::Delivery;
use crate::lane::{Grace, Lane};
use crate::origin::Gate;
use crate::progress::Progress;
use crate::step::{Fault, Interruption, Step};
use crate::survey::Tally;

pub struct Session<'a, 'run> {
    delivery: &'a mut Delivery<'run>,
    outbox: Outbox,
    /// Each handler's name, and what it held when the session began.
    lanes: Vec<(String, Progress)>,
    /// The end of the last whole transaction, or where the session started.
    boundary: Place,
    halt: Option<Position>,
    open: Option<Open>,
    /// The time or SCN at which the group was told to begin, until a transaction has reached it; and from where it counts.
    gate: Option<(Gate, Position)>,
    /// Nothing was ever read or passed over, so nothing shows that the trail reaches back to the gate.
    is_trail_unproven: bool,
    /// What an earlier one has passed over.
    was_gated: Option<(Span, Option<Gate>)>,
    /// The time or SCN that the targets were loaded as of, if they were.
    loaded_at: Option<Gate>,
    /// What lay before it, and is not yet reported.
    gated: Tally,
    skipped: Vec<Span>,
    sources: SourceTables,
    /// Whether a selected table was sighted where some lane was not yet reading.
    sights_again: bool,
    /// What looked like a typo, and is not yet reported.
    suspects: Vec<params::Sighting>,
    has_idle_changed: bool,
    has_warned_of_typo: bool,
    is_idle: bool,
    /// Where the lanes were last told that the trail has nothing more.
    idle_at: Option<Position>,
    grace: Grace,
}

/// The transaction that is being read.
#[derive(Default)]
struct Open {
    is_gated: bool,
    is_skipped: bool,
    /// Whether the group was positioned inside it, until its first change is read.
    is_cut: bool,
    has_changes: bool,
}

impl<'a, 'run> Session<'a, 'run> {
    pub fn new(
        delivery: &'a mut Delivery<'run>,
        mut lanes: Vec<Lane>,
        start: Position,
        halt: Option<Position>,
    ) -> Result<Self> {
        let mut held = Vec::new();
        for (lane, refusals) in lanes.iter_mut().zip(&mut delivery.refusals) {
            (lane.refusals, lane.halting) = (std::mem::take(refusals), halt.map(|_| Grace::default()));
            held.push((lane.name.clone(), lane.progress.clone()));
        }
        let placement = delivery.shared.board().ledger.placement().clone();
        let is_untouched = |at: &Bookmark| at.last().is_none() && at.read_to() == at.next;
        let is_trail_unproven =
            !placement.consent.accepts_gap && held.iter().all(|(_, lane)| is_untouched(&lane.reached.at));
        Ok(Self {
            is_trail_unproven,
            outbox: Outbox::start(lanes, &**delivery.shared.run.disk())?,
            delivery,
            lanes: held,
            boundary: start.into(),
            halt,
            open: None,
            gate: placement.origin.gate.map(|gate| (gate, placement.gate_from)),
            was_gated: placement.gated,
            loaded_at: placement.loaded_at,
            gated: Tally::default(),
            skipped: placement.skipped,
            sources: SourceTables::default(),
            sights_again: false,
            suspects: Vec::new(),
            has_idle_changed: true,
            has_warned_of_typo: false,
            is_idle: true,
            idle_at: None,
            grace: Grace::default(),
        })
    }

    /// If an error ended the reading and all before it could be committed, it gives that error.
    pub fn deliver(mut self, mut reader: Reader) -> Result<Option<Error>, Interruption> {
        let outcome = self.read(&mut reader);
        self.report_gated();
        if matches!(outcome, Ok(Some(_))) && self.halt.is_none() {
            self.report_idle_statements();
        }
        // No handler holds a part of a transaction, so what they have can be committed as it is.
        let is_between = matches!(outcome, Err(Interruption::Unfinished(_, Some(_)))) && self.open.is_none();
        let last = if is_between { Some(Occasion::Stop) } else { outcome.as_ref().ok().copied().flatten() };
        self.outbox.batch().steps.extend(last.map(Step::Last));
        let mut interruptions = Vec::new();
        for (lane, refusals) in
            self.outbox.close(!matches!(outcome, Ok(None))).into_iter().zip(&mut self.delivery.refusals)
        {
            *refusals = lane.refusals;
            interruptions.extend(lane.interruption);
        }
        // A lane is never ahead of the session, so its interruption comes first.
        match (interruptions.into_iter().min_by_key(Interruption::rank), outcome) {
            (Some(interruption), _) => Err(interruption),
            (None, Err(Interruption::Unfinished(_, Some(Fault { error, .. })))) if is_between => {
                Ok(Some(error))
            }
            (None, Err(interruption)) => Err(interruption),
            (None, Ok(_)) => {
                let run = &self.delivery.shared.run;
                if last == Some(Occasion::Finish)
                    && self.delivery.until.commit_time.is_none()
                    && !run.should_stop()
                {
                    run.caught_up();
                }
                Ok(None)
            }
        }
    }

    /// Returns between two transactions with the occasion of the last commit, or `None` if a lane was interrupted.
    fn read(&mut self, reader: &mut Reader) -> Result<Option<Occasion>, Interruption> {
        while !self.outbox.has_interrupted_lane() {
            if let Some(occasion) = self.reason_to_end()? {
                return Ok(Some(occasion));
            }
            let looked = self.is_idle.then(Instant::now);
            let event = reader.read().map_err(|error| match error.kind() {
                // The files were replaced, so each handler's place must be found anew.
                Kind::Unreachable => Interruption::Failed(error),
                _ => Interruption::at(self.boundary.position, error),
            });
            match event? {
                Event::Begin { transaction: begun, next_index } => {
                    if self.delivery.until.commit_time.is_some_and(|end| begun.commit_time > end) {
                        return Ok(Some(Occasion::Finish));
                    }
                    self.begin(begun, next_index)?;
                }
                Event::Change(entry) => self.change(&entry)?,
                Event::Commit(_) => self.end(reader.place().unwrap_or(self.boundary)),
                Event::Wait(wait) => {
                    if let Some(occasion) = self.idle(wait, reader.place())? {
                        return Ok(Some(occasion));
                    }
                    self.delivery.watcher.wait(looked.unwrap_or_else(Instant::now));
                }
            }
        }
        Ok(None)
    }

    #[inline]
    fn reason_to_end(&mut self) -> Result<Option<Occasion>, Interruption> {
        let should_stop = self.halt.is_none() && self.delivery.shared.run.should_stop();
        if self.open.is_some() {
            let gives_up = should_stop && self.grace.is_over();
            return if gives_up {
                Err(Interruption::Unfinished(self.boundary.position, None))
            } else {
                Ok(None)
            };
        }
        let is_at = |end: Option<Position>| end.is_some_and(|end| self.boundary.position >= end);
        Ok(if should_stop || is_at(self.halt) {
            Some(Occasion::Stop)
        } else {
            // A start that lies past the end is for the reader to explain.
            (!self.is_idle && is_at(self.delivery.until.end)).then_some(Occasion::Finish)
        })
    }

    fn begin(&mut self, transaction: &Transaction, next_index: u64) -> Result<()> {
        let start = self.boundary.position;
        let (is_gated, shared) = (self.is_gated(transaction, start)?, &*self.delivery.shared);
        if let Some(every) = transaction.heartbeat_interval() {
            shared.run.saw_heartbeat(transaction.commit_time, every);
        }
        if std::mem::take(&mut self.is_idle) {
            shared.board().wait = None;
            shared.activity.working();
        }
        let is_cut =
            next_index > 0 && !is_gated && shared.board().ledger.placement().origin.position == Some(start);
        let transaction = self.outbox.batch().keep(transaction);
        self.outbox.push(Step::Begin {
            transaction,
            start,
            is_gated,
            is_resumed: next_index > 0,
            first_change: None,
        });
        self.open = Some(Open { is_gated, is_cut, ..Open::default() });
        Ok(())
    }

    fn change(&mut self, entry: &Entry<'_>) -> Result<(), Interruption> {
        let index = entry.index;
        if entry.key_name.is_some() {
            self.delivery.shared.run.handles(Secrecy::Encrypted);
        }
        let open = self.open.get_or_insert_default();
        let (is_first, is_gated) = (!std::mem::replace(&mut open.has_changes, true), open.is_gated);
        if std::mem::take(&mut open.is_cut) {
            self.check_start_inside(entry)?;
        }
        if let (0, Some(Step::Begin { first_change, .. })) = (index, self.outbox.batch().steps.last_mut()) {
            *first_change = self.sources.hash(&self.delivery.settings.selection, entry);
        }
        let is_wanted = !is_gated && self.lanes.iter().any(|(_, lane)| lane.lacks(entry.into(), None));
        if is_wanted && !self.skips(entry)? {
            return self.map(entry);
        }
        // A renaming that is passed over would leave the rows after it unprotected too.
        self.delivery.mapper.follow_ddl(entry.table, &entry.change)?;
        if is_gated {
            self.gated.changes += 1;
            self.gated.transactions += u64::from(is_first);
        } else if is_wanted && self.delivery.settings.selection.selects(&entry.table.name) {
            self.leave_out(entry, 0, &entry.table.name, "SKIPTRANSACTION");
        }
        self.outbox.pass_record(entry.place(), index);
        Ok(())
    }

    #[inline]
    fn map(&mut self, entry: &Entry<'_>) -> Result<(), Interruption> {
        let Entry { position, transaction, table, ref change, index, .. } = *entry;
        let (Delivery { mapper, tables, shared, .. }, mut ordinal) = (&mut *self.delivery, 0);
        let mapped =
            mapper.map(Record { transaction, table, change, position: Some(position) }, |target, change| {
                let id = tables.id(&shared.run, table, target)?;
                self.outbox.push_operation((entry, ordinal), (tables, id), change);
                ordinal += 1;
                Ok(())
            });
        let span = Span { first: self.boundary.position, last: position };
        let mapped = mapped.map_err(|error| shared.fault(transaction, span, &table.name, error))?;
        for (ordinal, discarded) in mapped.discarded.iter().enumerate() {
            self.leave_out(entry, ordinal, &discarded.target.name, &discarded.cause);
        }
        if !mapped.is_selected {
            self.pass_over(entry);
        } else if mapped.is_first || self.sights_again {
            self.note_selected(entry);
        }
        if mapped.delivered == 0 {
            self.outbox.pass_record(entry.place(), index);
        }
        Ok(())
    }

    fn end(&mut self, end: Place) {
        (self.open, self.boundary) = (None, end);
        self.outbox.push(Step::End(end));
        self.outbox.send_if_full();
    }

    /// Gives an occasion if the run ends here. The reader is `at` that position.
    fn idle(&mut self, wait: Wait, at: Option<Place>) -> Result<Option<Occasion>, Interruption> {
        self.is_idle = true;
        self.report_gated();
        self.report_idle_statements();
        if !matches!(wait, Wait::CaughtUp | Wait::Unmarked { .. }) {
            self.delivery.check_identity()?;
        }
        if self.open.is_none() {
            self.boundary = at.unwrap_or(self.boundary);
        }
        let (shared, boundary) = (&*self.delivery.shared, self.boundary.position);
        let ahead =
            self.lanes.iter().map(|(_, lane)| lane.reached.at.next).max().filter(|next| *next > boundary);
        let is_lost = self.delivery.until.end.is_some_and(|end| boundary.seqno > end.seqno);
        let wait = match (wait, ahead) {
            (Wait::CaughtUp, Some(expected)) => Wait::Short { file: shared.trail.path().into(), expected },
            (Wait::NextFile { file }, _) if is_lost => Wait::Short { file, expected: boundary },
            (wait, _) => wait,
        };
        if self.delivery.ends_when_idle() {
            if self.open.is_none() {
                self.outbox.push(Step::PassTo(self.boundary));
            }
            wait.into_end().map_err(|error| Interruption::at(boundary, error))?;
            let ends = self.open.is_none().then_some(Some(Occasion::Finish));
            return ends.ok_or(Interruption::Unfinished(boundary, None));
        }
        if self.open.is_some() {
            shared.run.idle(&wait);
            return Ok(None);
        }
        let mut board = shared.board();
        (board.last_idle, board.wait) = (boundary, Some(wait));
        drop(board);
        if self.idle_at.replace(boundary) == Some(boundary) {
            self.outbox.tick(self.boundary);
        } else {
            self.outbox.push(Step::Idle(self.boundary));
            self.outbox.send();
        }
        Ok(None)
    }
}

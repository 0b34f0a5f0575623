//! What the session and the lanes share: the checkpoint, the statistics and the group's status.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use groups::{Backoff, GroupName, Run};
use mapping::Mapper;
use params::Selection;
use trail::model::{Op, TableName, Transaction};
use trail::{Error, Position, Reader, Start, TrailPath, Wait};

use crate::activity::Activity;
use crate::checkpoint::Span;
use crate::ledger::Ledger;
use crate::step::{Fault, Interruption};

/// By [`Op`].
pub type Counts = [u64; Op::ALL.len()];

pub struct Shared {
    pub run: Run,
    pub trail: TrailPath,
    pub activity: Arc<Activity>,
    board: Mutex<Board>,
}

pub struct Board {
    pub ledger: Ledger,
    pub backoff: Backoff,
    /// The last record that `MAP` or an operator set aside and that is in the discard file.
    pub last_left_out: Option<(Position, usize)>,
    /// What lies up to here is in the statistics, though a slower handler may be given it again.
    pub counted_to: Option<Position>,
    /// By table, what this session has added to the statistics: the most that any one handler has committed.
    pub counted: Vec<Counts>,
    /// Where the session last told the lanes that the trail has nothing more.
    pub last_idle: Position,
    /// Why it has nothing more, while that lasts.
    pub wait: Option<Wait>,
    pub lanes: Vec<LaneState>,
}

#[derive(Clone, PartialEq)]
pub enum LaneState {
    Busy,
    /// It has committed all up to here.
    Idle(Position),
    /// The handler of this name has all up to here, and does not want to commit yet.
    Holding(Position, String),
}

impl Shared {
    pub fn new(run: &Run, trail: TrailPath, activity: Arc<Activity>, ledger: Ledger) -> Self {
        let (last_left_out, counted_to, counted, last_idle, wait, lanes) = Default::default();
        let backoff = Backoff::new(run);
        let board = Board { ledger, backoff, last_left_out, counted_to, counted, last_idle, wait, lanes };
        Self { run: run.clone(), trail, activity, board: Mutex::new(board) }
    }

    pub fn board(&self) -> MutexGuard<'_, Board> {
        // A lane's panic is passed on when its thread is joined.
        self.board.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For a look ahead. The session judges whether a change that is not encrypted may be delivered.
    pub fn reader_at(&self, position: Position) -> Reader {
        Reader::new(self.run.disk().clone(), self.trail.clone(), None, Start::At(position))
            .allowing_plain_changes(true)
    }

    /// With a mapper of its own, which stores nothing.
    pub fn mapping_reader_at(&self, position: Position, selection: &Selection) -> (Reader, Mapper) {
        let mut mapper = Mapper::new(selection.clone(), &self.group().to_uppercase());
        mapper.read_from(&self.trail);
        (self.reader_at(position), mapper)
    }

    /// As commands take it.
    pub fn group(&self) -> String {
        self.run.name().map_or_else(|| "NAME".to_owned(), GroupName::lower)
    }

    pub fn place(&self, transaction: &Transaction, position: Position) -> String {
        format!("{position} of {}, in {transaction}", self.trail)
    }

    /// Stops the group at the change at `span.last`, of the transaction that starts at `span.first`.
    #[cold]
    pub fn fault(
        &self,
        transaction: &Transaction,
        span: Span,
        table: &TableName,
        error: Error,
    ) -> Interruption {
        let mut error = error.at(format!("{table} at {}", self.place(transaction, span.last)));
        if error.next_step().is_none() {
            error = error.hint(format!(
                "Mend the cause and start again. To go on without the record, add REPERROR (DEFAULT, DISCARD); \
                 without its transaction, use `replicat run {} --skip-transaction`.",
                self.group()
            ));
        }
        Interruption::Unfinished(span.first, Some(Fault { error, span: Some(span) }))
    }
}

impl Board {
    pub fn begin_session(&mut self, lanes: usize) {
        (self.counted, self.lanes) = (Vec::new(), vec![LaneState::Busy; lanes]);
        (self.last_idle, self.wait) = (Position::default(), None);
    }

    /// The group is idle only once every lane has got to where the session waits.
    pub fn publish_if_idle(&self, run: &Run) {
        let Some(wait) = &self.wait else { return };
        let mut holder = None;
        for lane in &self.lanes {
            match lane {
                LaneState::Idle(at) if *at == self.last_idle => {}
                LaneState::Holding(at, name) if *at == self.last_idle => holder = holder.or(Some(name)),
                _ => return,
            }
        }
        match holder {
            Some(name) => run.waiting(format!("handler {name} waits for a fuller group")),
            None => run.idle(wait),
        }
    }
}

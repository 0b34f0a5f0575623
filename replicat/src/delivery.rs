//! A run as a whole: it opens the handlers, and opens them again after whatever can be got over.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use groups::{Backoff, Discard, Run, Secrecy};
use handlers::{Named, Occasion, Recovered, TableId};
use mapping::Mapper;
use params::ReplicatSettings;
use trail::model::{Change, UtcTime};
use trail::{Error, Kind, Position, Reader, Result, Start, TrailId, TrailPath, Watcher, disk};

use crate::checkpoint::Span;
use crate::lane::Lane;
use crate::ledger::Ledger;
use crate::origin::identify;
use crate::resume::{self, another_trail};
use crate::session::Session;
use crate::tables::Tables;
use crate::taken::Taken;

/// Bounds memory between two commits. A discard that is forgotten may be written twice.
const REMEMBERED_DISCARDS: usize = 100_000;

/// When a run ends by itself.
#[derive(Clone, Copy, Default)]
pub struct Until {
    /// The end of the trail's files when the run began.
    pub end: Option<Position>,
    pub commit_time: Option<UtcTime>,
}

/// Why a session ended before its last commit.
pub enum Setback {
    /// The handlers' last commits stand.
    Failed(Error),
    /// The transaction that starts here is not finished, for this error or for a stop. Those before it can be.
    Unfinished(Position, Option<Error>),
    /// A handler has named an operation that it cannot take.
    Culprit,
}

impl std::convert::From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What outlasts the handlers when they are opened again.
pub struct Delivery<'a> {
    pub run: &'a Run,
    pub settings: &'a ReplicatSettings,
    pub trail: TrailPath,
    pub until: Until,
    pub allows_plain_changes: bool,
    pub ledger: Ledger,
    pub mapper: Mapper,
    pub tables: Tables,
    pub watcher: Watcher,
    pub backoff: Backoff,
    /// `SKIPTRANSACTION`, until its transaction is found.
    pub skips_next: bool,
    /// The operations that a handler refused after taking them, by position, table and lane.
    pub culprits: BTreeMap<(Position, TableId, usize), Error>,
    /// The refusals that are in the discard file, by position, the operation's number there, and lane.
    pub discarded: BTreeSet<(Position, usize, usize)>,
    pub taken: Taken,
    /// Records up to here have been mapped, and what `MAP` or an operator left out is in the discard file.
    pub mapped: Option<Position>,
}

impl Delivery<'_> {
    pub fn deliver(&mut self, mut build: impl FnMut() -> Result<Vec<Named>>) -> Result<()> {
        let (mut halt, mut fault) = (None, None);
        let outcome = loop {
            match self.session(build()?, halt) {
                Ok(()) => break Ok(()),
                Err(Setback::Culprit) => {}
                Err(Setback::Unfinished(start, error)) => {
                    fault = error.or(fault);
                    if halt.is_some_and(|halt| halt <= start) {
                        break Ok(());
                    }
                    halt = Some(start);
                }
                Err(Setback::Failed(error)) if fault.is_some() => break Err(error),
                Err(Setback::Failed(error)) => match self.backoff.wait(error) {
                    Ok(true) => {}
                    ended => break ended.map(drop),
                },
            }
        };
        let outcome = outcome.and(self.ledger.store());
        let Some(fault) = fault else { return outcome };
        if let Err(error) = outcome {
            tracing::warn!("the transactions before the fault could not be committed: {}", error.message());
        }
        Err(fault)
    }

    /// Delivers until the run ends, or up to `halt`.
    fn session(&mut self, handlers: Vec<Named>, halt: Option<Position>) -> Result<(), Setback> {
        let Some((id, first)) = self.await_trail()? else { return Ok(()) };
        let lanes = self.open_lanes(handlers, id, first)?;
        let start = lanes.iter().map(|lane| lane.position().next).min().unwrap_or(first);
        let reader = Reader::new(disk::os(), self.trail.clone(), Some(id), Start::At(start));
        let reader = reader.allowing_plain_changes(self.allows_plain_changes);
        self.mapper.look_back(&self.trail, start, self.ledger.placement().epoch.0)?;
        self.tables.forget_addresses();
        self.taken.forget();
        Session::new(self, lanes, start, halt).deliver(reader)
    }

    /// The trail's identity and the start of its oldest file. `None` if the run ends before it has one.
    fn await_trail(&mut self) -> Result<Option<(TrailId, Position)>> {
        let placement = self.ledger.placement();
        if let Some(known) = placement.trail_id.zip(placement.lowest()) {
            return self.check_identity().map(|()| Some(known));
        }
        let start = placement.origin.start();
        while !self.run.should_stop() {
            let looked = Instant::now();
            let mut reader = Reader::new(disk::os(), self.trail.clone(), None, start);
            let Some(wait) = reader.seek()? else { return Ok(reader.trail_id().zip(reader.position())) };
            if self.ends_when_idle() {
                tracing::info!("nothing was delivered: {wait}");
                return wait.into_end().map(|()| None);
            }
            self.run.waiting(wait);
            self.watcher.wait(looked);
        }
        Ok(None)
    }

    /// A trail that was made anew may lack the file that the group is in, and would be waited on for ever.
    pub fn check_identity(&self) -> Result<()> {
        let placement = self.ledger.placement();
        let files = self.trail.list(&*disk::os())?;
        let own_file = files.iter().find(|(seqno, _)| Some(*seqno) == placement.lowest().map(|at| at.seqno));
        let trail = own_file.map_or(self.trail.clone(), |(_, path)| TrailPath::Single(path.clone()));
        match placement.trail_id.zip(identify(&trail)?) {
            Some((expected, found)) if expected != found => {
                Err(another_trail(&self.group(), expected, found).at(&self.trail))
            }
            _ => Ok(()),
        }
    }

    fn open_lanes(&mut self, mut handlers: Vec<Named>, id: TrailId, first: Position) -> Result<Vec<Lane>> {
        let mut recovered = Vec::new();
        for Named { name, handler } in &mut handlers {
            recovered
                .push((&**name, handler.recover().map_err(|error| error.at(format!("handler {name}")))?));
        }
        let keep: Vec<_> = recovered.iter().map(|(_, recovered)| *recovered != Recovered::NotKept).collect();
        let group = self.group();
        self.ledger.amend(|placement| resume::settle(placement, &group, (id, first), recovered))?;
        let marks = self.ledger.placement().marks.iter().zip(keep);
        let lanes = handlers.into_iter().zip(marks).map(|(Named { name, mut handler }, (mark, keeps))| {
            handler.resume(&mark.position).map_err(|error| error.at(format!("handler {name}")))?;
            if !self.culprits.is_empty() {
                handler.expect_rejects();
            }
            tracing::info!("handler {name} starts at {} of {}", mark.position.next, self.trail);
            Ok(Lane::new(name, handler, mark.position.clone(), keeps))
        });
        lanes.collect()
    }

    pub fn ends_when_idle(&self) -> bool {
        self.until.end.is_some()
    }

    /// As commands take it.
    pub fn group(&self) -> String {
        self.run.name().map_or_else(|| "NAME".to_owned(), groups::GroupName::lower)
    }

    pub fn commit(&mut self, lanes: &mut [Lane], index: usize, occasion: Occasion) -> Result<(), Setback> {
        self.run.sync_discards()?;
        let lane = &mut lanes[index];
        let durable = lane.commit(occasion).map_err(|error| self.blame(lane, index, error))?;
        self.taken.publish(&self.tables);
        self.ledger.advance(index, durable, lane.keeps_position)?;
        let lowest = self.ledger.placement().lowest();
        self.culprits.retain(|(position, ..), _| Some(*position) >= lowest);
        self.discarded.retain(|(position, ..)| Some(*position) >= lowest);
        self.backoff.reset();
        Ok(())
    }

    /// What a handler's error means for the run.
    pub fn blame(&mut self, lane: &Lane, index: usize, error: Error) -> Setback {
        let culprit = lane.handler.culprit().filter(|_| error.kind() != Kind::Unreachable);
        match culprit.map(|(position, table)| (position, table, index)) {
            Some(key) if !self.culprits.contains_key(&key) => {
                self.culprits.insert(key, error);
                Setback::Culprit
            }
            _ => Setback::Failed(error.at(format!("handler {}", lane.name))),
        }
    }

    pub fn is_new_discard(&mut self, key: (Position, usize, usize)) -> bool {
        if self.discarded.len() >= REMEMBERED_DISCARDS {
            self.discarded.pop_first();
        }
        self.discarded.insert(key)
    }

    pub fn discard(&self, id: TableId, place: &str, cause: &Error, change: &Change<'_>) -> Result<()> {
        let table = self.tables.get(id);
        let is_secret =
            self.settings.selection.protects(&table.source.name) || self.run.has_handled(Secrecy::Encrypted);
        let (cause, change) =
            if is_secret { (cause.message(), None) } else { (cause.message_with_values(), Some(change)) };
        self.run.discard(&table.counter, &Discard { place: &place, cause, table: &table.target, change })
    }

    pub fn is_skipped(&self, position: Position) -> bool {
        let holds = |span: &Span| (span.first..=span.last).contains(&position);
        self.ledger.placement().skipped.iter().any(holds)
    }
}

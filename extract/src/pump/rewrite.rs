//! The source of a pump that selects, filters or maps.

use std::time::Instant;

use groups::text::plural;
use groups::{Checkpointed, GroupName};
use trail::model::Transaction;
use trail::{
    Bookmark, ChangeHash, Entry, Error, Event, Kind, Located, Locator, Position, Reader, Result, Start,
    TrailPath, Wait, Watcher,
};

use super::place::{self, Place};
use crate::emitter::{Emitter, Method, Unselected};
use crate::group::{self, Begin, Input};
use crate::job::Job;
use crate::source::{Plan, Poll, Source};

const METHOD: Method =
    Method { name: "pump", words: "another trail", relays: true, unselected: Unselected::Named };

struct Pump<'a> {
    job: &'a Job<'a>,
    source: &'a TrailPath,
    reader: Reader,
    /// Whether the reader is known to be at the place, and until then the search for it.
    is_placed: bool,
    locator: Option<Locator>,
    watcher: Watcher,
    /// When it began to look at the files, if it has found nothing since.
    idle_since: Option<Instant>,
    begin: Begin,
    /// After the last transaction that was dealt with. `None` until the source has a file.
    place: Option<Place>,
    /// That place as it was last saved, and known to be durable.
    saved: Option<Position>,
    durable: Option<Position>,
    /// Where it would go back to for a mended statement, and the lowest position that purging was told of.
    held: Option<Position>,
    recorded: Option<Position>,
    /// The key that the source's changes were last found under.
    key_name: Option<String>,
}

pub fn plan<'a>(job: &'a Job<'a>, source: &'a TrailPath) -> Plan<'a> {
    let open = move |out: &mut Emitter, begin| {
        out.mappers().for_each(|mapper| mapper.read_from(source));
        let start = match begin {
            Begin::Position(position) if begin == job.checkpoint.begin => Start::At(position),
            _ => Start::First,
        };
        let (is_placed, locator, saved, durable, held, recorded, key_name) = Default::default();
        Ok(Box::new(Pump {
            job,
            source,
            reader: reader(job, source, start),
            is_placed,
            locator,
            watcher: Watcher::new([source.folder()]),
            idle_since: Some(Instant::now()),
            begin,
            place: out.note(place::NOTE)?,
            saved,
            durable,
            held,
            recorded,
            key_name,
        }) as Box<dyn Source>)
    };
    Plan { method: METHOD, description: source.to_string(), open: Box::new(open) }
}

fn reader(job: &Job<'_>, source: &TrailPath, start: Start) -> Reader {
    Reader::new(job.run.disk().clone(), source.clone(), None, start)
        .allowing_plain_changes(job.params.allows_plain_changes())
}

impl Source for Pump<'_> {
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        self.idle_since = self.idle_since.map(|_| Instant::now());
        let polled = if self.is_placed { self.read_transaction(out) } else { self.find_place(out) };
        // The source's files have been replaced.
        polled.inspect_err(|error| self.is_placed &= error.kind() != Kind::Unreachable)
    }

    fn save(&mut self, out: &mut Emitter, _: bool) {
        out.set_note(place::NOTE, self.place.as_ref());
        self.saved = self.place.as_ref().map(|place| place.at.next);
        // One that cannot be read may be anywhere.
        let held = out.held_note::<Place>(place::NOTE).map(|held| held.map(|held| held.at.next));
        self.held = held.unwrap_or(Some(Position::default()));
    }

    fn acknowledge(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.durable, self.saved) != self.saved {
            self.job.run.checkpointed(Checkpointed { position: self.durable, ..Checkpointed::default() });
        }
        // Purging goes by files, so only a change of file is worth a second sync.
        let file = |position: Option<Position>| position.map(|position| position.seqno);
        if file(self.lowest()) == file(self.recorded) { Ok(()) } else { self.record() }
    }

    fn wait(&mut self) {
        self.watcher.wait(self.idle_since.unwrap_or_else(Instant::now));
    }

    fn finish(&mut self, _: &Emitter, _: bool) -> Result<()> {
        if self.lowest() == self.recorded { Ok(()) } else { self.record() }
    }
}

impl Pump<'_> {
    /// Puts the reader where the pump goes on, wherever that lies in the files that are there now.
    fn find_place(&mut self, out: &mut Emitter) -> Result<Poll> {
        let (Job { run, options, checkpoint, .. }, source) = (self.job, self.source);
        let Some(place) = &mut self.place else {
            if let Some(wait) = self.reader.seek()? {
                return self.idle(wait);
            }
            let at = self.reader.trail_id().zip(self.reader.place());
            self.place = at.map(|(trail, start)| Place::new(Bookmark::new(trail, start)));
            // A way back begins at a checkpoint, so there must be one before the first change.
            return crate::checkpoint(self, out).map(|()| Poll::More);
        };
        let Some(trail) = source.identify(&**run.disk())? else {
            return self.idle(Wait::NoFiles { trail: source.path().to_owned() });
        };
        let new = || Locator::new(run.disk().clone(), source.clone(), trail, place.at.clone());
        match self.locator.get_or_insert_with(new).poll()? {
            Located::InPlace => {}
            Located::Moved(at) => {
                tracing::warn!(
                    "{source} is not the trail that the pump last read; its place is now {}",
                    at.next
                );
                place.begin_counting();
                place.at = at;
            }
            Located::Searching => return Ok(Poll::More),
            Located::Waiting(wait) => return self.idle(wait),
            Located::Missing(missing) if !options.until_end && missing.may_pass() => {
                return Ok(Poll::Waiting(format!(
                    "waiting for {source} to reach what the pump has read already; {missing}"
                )));
            }
            Located::Missing(missing) => {
                let group = run.name().map_or_else(|| "NAME".to_owned(), GroupName::lower);
                return Err(place::not_found(&group, source, &place.at, &missing));
            }
        }
        let next = place.at.next;
        out.mappers()
            .try_for_each(|mapper| mapper.look_back(source, next, checkpoint.epoch.0.cast_unsigned()))?;
        self.reader = reader(self.job, source, Start::At(next));
        (self.is_placed, self.locator) = (true, None);
        Ok(Poll::More)
    }

    fn read_transaction(&mut self, out: &mut Emitter) -> Result<Poll> {
        match self.reader.read()? {
            Event::Begin { transaction, next_index } => {
                let transaction = transaction.clone();
                if self.idle_since.take().is_some() {
                    self.job.run.working();
                }
                if next_index > 0 && self.begin.admits(&transaction) {
                    self.check_start_inside(&transaction, next_index)?;
                }
                self.copy_transaction(&transaction, out).map(|()| Poll::More)
            }
            Event::Wait(wait) => {
                if let Some((place, end)) = self.place.as_mut().zip(self.reader.place()) {
                    place.at.pass_to(end);
                    if wait == Wait::CaughtUp {
                        place.begin_counting();
                    }
                }
                self.idle(wait)
            }
            Event::Change(_) | Event::Commit(_) => unreachable!("a reader begins each transaction"),
        }
    }

    fn idle(&mut self, wait: Wait) -> Result<Poll> {
        self.idle_since.get_or_insert_with(Instant::now);
        let has_ended = wait == Wait::CaughtUp && matches!(self.job.checkpoint.input, Input::File(_));
        match wait {
            _ if self.job.options.until_end || has_ended => wait.into_end().map(|()| Poll::Ended),
            Wait::CaughtUp | Wait::Unmarked { .. } => Ok(Poll::CaughtUp),
            _ => Ok(Poll::Waiting(wait.to_string())),
        }
    }

    /// Naming a record is a choice. A file's start only happens to lie inside a transaction.
    fn check_start_inside(&self, transaction: &Transaction, missed: u64) -> Result<()> {
        let cause = format!("the pump begins inside {transaction}, after {}", plural(missed, "change"));
        if matches!(self.begin, Begin::Position(told) if !told.is_start_of_file()) {
            tracing::warn!("{cause}: they are left out");
            return Ok(());
        }
        let (Position { seqno, rba }, scn) =
            (self.reader.position().unwrap_or_default(), transaction.commit_scn);
        Err(Error::data(format!("{cause}, so only a part of it would be written")).hint(format!(
            "For all of it, `extract alter` the pump to an earlier file, restoring that if need be. To leave it \
             out, alter it with --after-scn {scn}. To accept the part, alter it with --extseqno {seqno} --extrba {rba}."
        )))
    }

    /// Reads to the commit. If a stop comes first, none of it is written.
    fn copy_transaction(&mut self, transaction: &Transaction, out: &mut Emitter) -> Result<()> {
        let place = self.place.as_mut().expect("it is placed");
        place.has_begun = place.has_begun || self.begin.admits(transaction);
        let order = place.order_of(transaction, self.reader.position().unwrap_or_default());
        let mut read = Read::default();
        // What a mended statement fills in may lie before the beginning.
        let is_wanted = place.has_begun && (transaction.refilled.is_none() || self.begin.admits(transaction));
        let outcome = if is_wanted && !out.has_processed(transaction, order) {
            out.write(transaction, order, |out| self.changes(out, true, &mut read))
        } else {
            self.changes(out, false, &mut read)
        };
        if read.is_stopped {
            return Ok(());
        }
        outcome?;
        if let Some((place, end)) = self.place.as_mut().zip(self.reader.place()) {
            place.at.pass(transaction, read.first_change, end);
            place.count(transaction);
        }
        Ok(())
    }

    fn changes(&mut self, out: &mut Emitter, is_wanted: bool, read: &mut Read) -> Result<()> {
        let Job { run, params, options, .. } = self.job;
        loop {
            let event = self.reader.read()?;
            if let Event::Change(entry @ Entry { index: 0, key_name: None, .. }) = &event {
                // The place goes into the pump's own trails, so nothing of a protected value may.
                let is_shown = out.selections().all(|selection| !selection.protects_any());
                read.first_change = is_shown.then(|| ChangeHash::of(entry.table, &entry.change));
            }
            match event {
                Event::Change(entry) if !is_wanted => {
                    out.mappers().try_for_each(|mapper| mapper.follow_ddl(entry.table, &entry.change))?
                }
                Event::Change(entry) => {
                    if let Some(name) = entry.key_name.filter(|name| self.key_name.as_deref() != Some(name)) {
                        let keeps_key = params
                            .extract
                            .outputs
                            .iter()
                            .map(|output| !output.decrypts && matches!(output.key(), Ok(None)));
                        out.encrypt(keeps_key, &params.key_file().key(name)?)?;
                        self.key_name = Some(name.to_owned());
                    }
                    let (table, position) = (entry.table, entry.position);
                    out.change_at(table, &entry.change, Some(position))
                        .map_err(|error| error.at_input(format_args!("{position}, table {}", table.name)))?;
                }
                Event::Commit(_) => return Ok(()),
                // Only while a copying tool rewrites the file.
                Event::Wait(wait) => {
                    read.is_stopped = run.should_stop();
                    if read.is_stopped || options.until_end {
                        return Err(Error::data(format!("the source ends inside a transaction: {wait}")));
                    }
                    run.waiting(wait);
                    self.watcher.wait(Instant::now());
                    run.working();
                }
                Event::Begin { .. } => {}
            }
        }
    }

    fn lowest(&self) -> Option<Position> {
        self.durable.map(|durable| durable.min(self.held.unwrap_or(durable)))
    }

    fn record(&mut self) -> Result<()> {
        let (run, lowest) = (self.job.run, self.lowest());
        self.recorded = lowest;
        run.name().map_or(Ok(()), |name| group::record_progress(run.home(), name, lowest))
    }
}

/// What reading a transaction has shown.
#[derive(Default)]
struct Read {
    first_change: Option<ChangeHash>,
    is_stopped: bool,
}

//! The source of a pump that selects, filters or maps.

use std::time::Instant;

use bincode::{Decode, Encode};
use groups::Checkpointed;
use groups::text::plural;
use trail::model::Transaction;
use trail::{Error, Event, Position, Reader, Result, Start, Stored, TrailId, TrailPath, Wait, Watcher};

use crate::emitter::{Emitter, Method, Order};
use crate::group::{self, Begin, Input};
use crate::job::Job;
use crate::source::{Plan, Poll, Source};

const METHOD: Method = Method { name: "pump", words: "another trail", relays: true };
const PLACE_NOTE: &str = "pump";

#[derive(Clone, Copy, Encode, Decode)]
struct Place {
    trail: TrailId,
    /// Between two transactions.
    next: Position,
    /// Whether a transaction has reached the time or SCN at which the group was told to begin.
    has_begun: bool,
}

impl Stored for Place {
    const NAME: &'static str = "pump's place in its source";
    const TAG: [u8; 4] = *b"XPMP";
    const VERSION: u16 = 1;
}

struct Pump<'a> {
    job: &'a Job<'a>,
    reader: Reader,
    watcher: Watcher,
    /// When it began to look at the files, if it has found nothing since.
    idle_since: Option<Instant>,
    begin: Begin,
    has_begun: bool,
    /// After the last transaction that was dealt with.
    place: Option<Place>,
    /// That place as it was last saved, known to be durable, and told to purging.
    saved: Option<Position>,
    durable: Option<Position>,
    recorded: Option<Position>,
    /// The key that the source's changes were last found under.
    key_name: Option<String>,
}

pub fn plan<'a>(job: &'a Job<'a>, source: &'a TrailPath) -> Plan<'a> {
    let open = move |out: &mut Emitter, begin| {
        let place: Option<Place> = out.note(PLACE_NOTE)?;
        let told = if let Begin::Position(position) = begin { Some(position) } else { None };
        let next = place.map(|place| place.next).or(told);
        for mapper in out.mappers() {
            mapper.read_from(source);
            next.map(|next| mapper.look_back(source, next, job.checkpoint.epoch.0.cast_unsigned()))
                .transpose()?;
        }
        let (id, start) = (place.map(|place| place.trail), next.map_or(Start::First, Start::At));
        let reader = Reader::new(job.run.disk().clone(), source.clone(), id, start);
        let (saved, durable, recorded, key_name) = Default::default();
        Ok(Box::new(Pump {
            job,
            reader: reader.allowing_plain_changes(job.params.allows_plain_changes()),
            watcher: Watcher::new([source.folder()]),
            idle_since: Some(Instant::now()),
            begin,
            has_begun: place.is_some_and(|place| place.has_begun),
            place,
            saved,
            durable,
            recorded,
            key_name,
        }) as Box<dyn Source>)
    };
    Plan { method: METHOD, description: source.to_string(), open: Box::new(open) }
}

impl Source for Pump<'_> {
    /// Reads one transaction.
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        self.idle_since = self.idle_since.map(|_| Instant::now());
        match self.reader.read()? {
            Event::Begin { transaction, next_index } => {
                let transaction = transaction.clone();
                if self.idle_since.take().is_some() {
                    self.job.run.working();
                }
                if next_index > 0 && self.begin.admits(&transaction) {
                    self.check_start_inside(&transaction, next_index)?;
                }
                if self.copy_transaction(&transaction, out)? {
                    self.note_place();
                }
                Ok(Poll::More)
            }
            Event::Wait(wait) => {
                self.note_place();
                self.idle_since.get_or_insert_with(Instant::now);
                let has_ended = wait == Wait::CaughtUp && matches!(self.job.checkpoint.input, Input::File(_));
                match wait {
                    _ if self.job.options.until_end || has_ended => wait.into_end().map(|()| Poll::Ended),
                    Wait::CaughtUp | Wait::Unmarked { .. } => Ok(Poll::CaughtUp),
                    _ => Ok(Poll::Waiting(wait.to_string())),
                }
            }
            Event::Change(_) | Event::Commit(_) => unreachable!("a reader begins each transaction"),
        }
    }

    fn save(&mut self, out: &mut Emitter, _: bool) {
        out.set_note(PLACE_NOTE, self.place.as_ref());
        self.saved = self.place.map(|place| place.next);
    }

    fn acknowledge(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.durable, self.saved) != self.saved {
            self.job.run.checkpointed(Checkpointed { position: self.durable, ..Checkpointed::default() });
        }
        // Purging goes by files, so only a change of file is worth a second sync.
        let file = |position: Option<Position>| position.map(|position| position.seqno);
        if file(self.durable) == file(self.recorded) { Ok(()) } else { self.record() }
    }

    fn wait(&mut self) {
        self.watcher.wait(self.idle_since.unwrap_or_else(Instant::now));
    }

    fn finish(&mut self, _: &Emitter, _: bool) -> Result<()> {
        if self.durable == self.recorded { Ok(()) } else { self.record() }
    }
}

impl Pump<'_> {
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

    /// Reads to the commit. `false` if a stop came first, and then none of it is written.
    fn copy_transaction(&mut self, transaction: &Transaction, out: &mut Emitter) -> Result<bool> {
        self.has_begun = self.has_begun || self.begin.admits(transaction);
        let at = self.reader.position().unwrap_or_default();
        let order = Order::Counted(u128::from(at.seqno.0) << 64 | u128::from(at.rba.0));
        let mut is_stopped = false;
        let outcome = if self.has_begun && !out.has_processed(transaction, order) {
            out.write(transaction, order, |out| self.changes(out, true, &mut is_stopped))
        } else {
            self.changes(out, false, &mut is_stopped)
        };
        if is_stopped { Ok(false) } else { outcome.map(|()| true) }
    }

    fn changes(&mut self, out: &mut Emitter, is_wanted: bool, is_stopped: &mut bool) -> Result<()> {
        let Job { run, params, options, .. } = self.job;
        loop {
            match self.reader.read()? {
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
                        .map_err(|error| error.at(format_args!("{position}, table {}", table.name)))?;
                }
                Event::Commit(_) => return Ok(()),
                // Only while a copying tool rewrites the file.
                Event::Wait(wait) => {
                    *is_stopped = run.should_stop();
                    if *is_stopped || options.until_end {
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

    fn note_place(&mut self) {
        let reached = self.reader.trail_id().zip(self.reader.position());
        self.place =
            reached.map(|(trail, next)| Place { trail, next, has_begun: self.has_begun }).or(self.place);
    }

    fn record(&mut self) -> Result<()> {
        let (run, durable) = (self.job.run, self.durable);
        self.recorded = durable;
        run.name().map_or(Ok(()), |name| group::record_progress(run.home(), name, durable))
    }
}

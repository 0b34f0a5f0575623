//! A pump that selects, filters or maps. Its place in the source is a note in the trails that it writes,
//! so that the two become durable together.

use std::time::Instant;

use bincode::{Decode, Encode};
use groups::text::plural;
use groups::{Checkpointed, Task};
use mapping::Record;
use trail::model::Transaction;
use trail::{Error, Event, Position, Reader, Result, Start, Stored, TrailId, TrailPath, Wait, Watcher, disk};

use super::NO_OPEN_TRANSACTIONS;
use crate::group::{self, Begin};
use crate::job::Job;
use crate::output::{Order, Outputs};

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
    begin: Begin,
    has_begun: bool,
    /// After the last transaction that was dealt with, and what purging was last told of that.
    place: Option<Place>,
    recorded: Option<Position>,
    /// The key that the source's changes were last found under.
    key_name: Option<String>,
}

pub fn run(job: &Job<'_>, source: &TrailPath) -> Result<()> {
    let outbound = job.outbound()?;
    let (mut outputs, begin) = job.open_outputs(&outbound)?;
    let place: Option<Place> = outputs.note(PLACE_NOTE)?;
    let told = if let Begin::Position(position) = begin { Some(position) } else { None };
    let next = place.map(|place| place.next).or(told);
    let start = next.map_or(Start::First, Start::At);
    let reader = Reader::new(disk::os(), source.clone(), place.map(|place| place.trail), start);
    outputs.read_from(source, next, job.checkpoint.epoch.0.cast_unsigned())?;
    let mut pump = Pump {
        job,
        reader: reader.allowing_plain_changes(job.params.allows_plain_changes()),
        watcher: Watcher::new([source.folder()]),
        begin,
        has_begun: place.is_some_and(|place| place.has_begun),
        place,
        recorded: None,
        key_name: None,
    };
    outbound.alongside(|| {
        let outcome = pump.work(&mut outputs);
        // What came before a fault is still written.
        let synced =
            if outputs.has_failed() { Ok(()) } else { pump.sync(&mut outputs).and_then(|()| pump.record()) };
        let is_whole = outcome.and_then(|is_whole| synced.map(|()| is_whole))?;
        outputs.close(is_whole)
    })
}

impl Pump<'_> {
    /// Whether it ended at the end of its source.
    fn work(&mut self, outputs: &mut Outputs) -> Result<bool> {
        let (run, mut transaction, mut is_idle) = (self.job.run, Transaction::default(), true);
        while !run.should_stop() {
            let looked = is_idle.then(Instant::now);
            match self.reader.read()? {
                Event::Begin { transaction: begun, next_index } => {
                    transaction.clone_from(begun);
                    if std::mem::take(&mut is_idle) {
                        run.working();
                    }
                    if next_index > 0 && self.begin.admits(&transaction) {
                        self.check_start_inside(&transaction, next_index)?;
                    }
                    if !self.transaction(&transaction, outputs)? {
                        break;
                    }
                    self.note_place();
                    if outputs.is_sync_due() {
                        self.sync(outputs)?;
                    }
                }
                Event::Wait(wait) => {
                    self.note_place();
                    self.sync(outputs)?;
                    let has_ended = wait == Wait::CaughtUp
                        && matches!(self.job.checkpoint.source, group::Source::File(_));
                    if self.job.options.until_end || has_ended {
                        return wait.into_end().map(|()| true);
                    }
                    run.idle(&wait);
                    is_idle = true;
                    self.watcher.wait(looked.unwrap_or_else(Instant::now));
                }
                Event::Change(_) | Event::Commit(_) => unreachable!("a reader begins each transaction"),
            }
        }
        Ok(false)
    }

    /// Naming a record is a choice. A file's start only happens to lie inside a transaction.
    fn check_start_inside(&mut self, transaction: &Transaction, missed: u64) -> Result<()> {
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
    fn transaction(&mut self, transaction: &Transaction, outputs: &mut Outputs) -> Result<bool> {
        self.has_begun = self.has_begun || self.begin.admits(transaction);
        let at = self.reader.position().unwrap_or_default();
        let order = Order::Counted(u128::from(at.seqno.0) << 64 | u128::from(at.rba.0));
        let mut is_stopped = false;
        let outcome = if self.has_begun && !outputs.has_processed(transaction, order) {
            outputs.write(transaction, order, |outputs| self.changes(outputs, true, &mut is_stopped))
        } else {
            self.changes(outputs, false, &mut is_stopped)
        };
        if is_stopped && !outputs.has_failed() { Ok(false) } else { outcome.map(|()| true) }
    }

    fn changes(&mut self, outputs: &mut Outputs, is_wanted: bool, is_stopped: &mut bool) -> Result<()> {
        let Job { run, params, options, .. } = self.job;
        loop {
            match self.reader.read()? {
                Event::Change(entry) if !is_wanted => outputs.follow_ddl(entry.table, &entry.change)?,
                Event::Change(entry) => {
                    if let Some(name) = entry.key_name.filter(|name| self.key_name.as_deref() != Some(name)) {
                        let keeps_key = params
                            .extract
                            .outputs
                            .iter()
                            .map(|output| !output.decrypts && matches!(output.key(), Ok(None)));
                        outputs.encrypt(keeps_key, &params.key_file().key(name)?)?;
                        self.key_name = Some(name.to_owned());
                    }
                    let (transaction, table, position) = (entry.transaction, entry.table, entry.position);
                    let record =
                        Record { transaction, table, change: &entry.change, position: Some(position) };
                    outputs
                        .record(record)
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

    fn sync(&mut self, outputs: &mut Outputs) -> Result<()> {
        let (run, next) = (self.job.run, self.place.map(|place| place.next));
        outputs.set_note(PLACE_NOTE, self.place.as_ref());
        outputs.sync()?;
        if next != run.status().checkpoint.position {
            run.checkpointed(Checkpointed { position: next, ..Checkpointed::default() });
        }
        // Purging goes by files, so only a change of file is worth a second sync.
        if next.map(|next| next.seqno) != self.recorded.map(|recorded| recorded.seqno) {
            self.record()?;
        }
        while let Some(request) = run.next_request() {
            let answer = match request.task {
                Task::Rollover => outputs.roll().map(|files| format!("Rolled over to {}.", files.join(", "))),
                Task::ShowTransactions => Ok(NO_OPEN_TRANSACTIONS.to_owned()),
            };
            request.reply(answer.clone());
            answer?;
        }
        Ok(())
    }

    /// Call it right after a sync.
    fn record(&mut self) -> Result<()> {
        self.recorded = self.place.map(|place| place.next);
        self.job
            .run
            .name()
            .map_or(Ok(()), |name| group::record_progress(self.job.run.home(), name, self.recorded))
    }
}

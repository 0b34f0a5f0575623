//! A GoldenGate trail as the source of an extract.

use std::time::Instant;

use extract::group::Begin;
use extract::{Emitter, GAP_PATIENCE, Job, Order, Poll, Source, SourceFiles};
use foldhash::HashMap;
use groups::GroupName;
use groups::text::plural;
use params::Selection;
use trail::model::{CommitMark, Scn, TableName, Transaction};
use trail::{Error, Kind, Result, Seqno, Watcher};

use crate::changes::Found;
use crate::defgen::Defgen;
use crate::place::{NOTE, Place};
use crate::plan::list;
use crate::reader::{Next, Reader, missing};
use crate::records::Halt;
use crate::repeats::{Repeats, Verdict};
use crate::shapes::Shapes;

/// How many of the transactions that an `alter` passes over are named.
const NAMED_SKIPS: u64 = 20;

pub struct Trail<'a> {
    job: &'a Job<'a>,
    reader: Reader,
    begin: Begin,
    /// As far as it has read, and as far as a restart may begin. They differ while a fault is undecided.
    read: Place,
    safe: Option<Place>,
    /// They lose nothing if they lie before the beginning, which the next transaction shows.
    strays: Option<Error>,
    /// Those that GoldenGate has broken off, and must write again.
    owed: Vec<(Transaction, String)>,
    selections: Vec<Selection>,
    is_selected: HashMap<TableName, bool>,
    watcher: Watcher,
    /// When it last listed the files, and since when it has had that halt. `None` while it reads.
    halt: Option<(Instant, Halt, Instant)>,
    transactions: u64,
    repeats: Repeats,
    shapes: Shapes,
    /// What it had passed before an `alter`, and how many transactions lie between that and its beginning.
    former: Option<(CommitMark, u64)>,
    /// The oldest file, until its first transaction has shown that the beginning is in these files.
    oldest: Option<Seqno>,
}

impl<'a> Trail<'a> {
    pub fn open(job: &'a Job<'a>, defgen: Defgen, out: &mut Emitter, begin: Begin) -> Result<Self> {
        tracing::warn!("reading GoldenGate's trails is experimental: compare the targets with the source");
        let (names, safe) = (&job.params.extract.source_files, out.note::<Place>(NOTE)?);
        let first = safe.as_ref().map(|place| place.next.seqno);
        let mut this = Self {
            job,
            watcher: SourceFiles(names).watcher(),
            reader: Reader::new(&list(names)?, first, defgen, !job.options.until_end)?,
            begin,
            read: safe.clone().unwrap_or_default(),
            safe,
            strays: None,
            owed: Vec::new(),
            selections: out.selections().cloned().collect(),
            is_selected: HashMap::default(),
            halt: None,
            transactions: 0,
            repeats: Repeats::default(),
            shapes: Shapes::default(),
            former: out.forgotten_notes::<Place>(NOTE)?.pop().map(|place| (place.passed, 0)),
            oldest: None,
        };
        match (&this.safe, begin) {
            (Some(place), _) => {
                place.check_ends(&this.reader.files)?;
                this.reader.resume((place.next, place.created)).map_err(|error| this.past_gap(error))?;
            }
            (None, Begin::Now(_)) => {
                tracing::info!("BEGIN NOW has no effect on files, which are mined from their start");
            }
            _ => {}
        }
        if let (Some((former, _)), Begin::Scn(scn)) = (&this.former, begin)
            && former.scn() <= Some(scn)
        {
            Shapes::carry_over(out);
        }
        let has_passed_any = this.read.passed.scn().is_some();
        if matches!(begin, Begin::Scn(_) | Begin::Time(_)) && !has_passed_any {
            this.oldest = this.reader.files.oldest().filter(|oldest| oldest.0 > 0);
        }
        Ok(this)
    }

    fn past_gap(&self, error: Error) -> Error {
        let last = self.read.passed.scn().unwrap_or_default();
        way_on(self.job, error, "without what is lost, move that file and all earlier ones away. Then", last)
    }

    fn admits(&self, transaction: &Transaction) -> bool {
        // BEGIN NOW has no effect on files.
        matches!(self.begin, Begin::Now(_)) || self.begin.admits(transaction)
    }

    /// Fails if something before this transaction was wanted and cannot be read.
    fn settle_faults(&mut self, next: &Transaction, is_wanted: bool) -> Result<()> {
        let is_start = !self.read.has_begun && self.begin == Begin::Scn(next.commit_scn);
        let purged = self.oldest.take().map(|oldest| {
            Error::data(format!(
                "the oldest file, of sequence {oldest}, begins with {next}, so earlier commits may be missing"
            ))
            .hint("Restore the files before it.")
        });
        match self.strays.take().or(purged) {
            Some(fault) if is_wanted && !is_start => {
                return Err(way_on(self.job, fault, "without all that is missing there,", just_before(next)));
            }
            Some(fault) if is_wanted => tracing::warn!("{}; going on as told", fault.message()),
            _ => {}
        }
        self.owed.retain(|(owed, _)| (owed.commit_scn, owed.xid) != (next.commit_scn, next.xid));
        let Some((lost, place)) = self.owed.iter().find(|(owed, _)| owed.commit_scn < next.commit_scn) else {
            return Ok(());
        };
        let fault =
            Error::data(format!("{place}: {lost} breaks off, and GoldenGate has not written it again"));
        let fault = fault.hint("That file may be cut short: copy it again.");
        Err(way_on(self.job, fault, "without it, and whatever else the file has lost,", lost.commit_scn))
    }

    /// For a transaction whose SCN has been passed.
    fn check_repeat(&mut self, transaction: &Transaction) -> Result<()> {
        let is_first = !self.repeats.is_running();
        let is_possible = self.read.may_repeat && transaction.commit_time <= self.read.newest_commit;
        let verdict = if is_possible { self.repeats.judge(transaction, &self.reader)? } else { Verdict::New };
        let place = self.reader.place();
        match verdict {
            Verdict::New => {
                let cause = format!(
                    "{transaction} has an SCN that was read already, and is no repeat after a restart"
                );
                return Err(Error::data(cause).at(place).hint(
                    "Only a trail in commit order can be read. If the database was recovered to an earlier SCN, \
                     load the targets anew.",
                ));
            }
            Verdict::Repeated if !is_first => {}
            Verdict::Unknown if !self.repeats.is_first_doubt() => {}
            Verdict::Repeated => {
                tracing::info!("{place}: GoldenGate has written transactions again, from {transaction} on")
            }
            Verdict::Unknown => tracing::warn!(
                "{place}: {transaction} and all up to SCN {} are taken for repeats, as GoldenGate's replicat takes \
                 them; the files that would prove it are gone",
                self.read.passed.scn().unwrap_or_default()
            ),
        }
        Ok(())
    }

    fn deliver(&mut self, transaction: &Transaction, out: &mut Emitter) -> Result<()> {
        if self.read.passed.covers(transaction) {
            let was_wanted = self.read.has_begun && self.admits(transaction);
            return if was_wanted { self.check_repeat(transaction) } else { Ok(()) };
        }
        self.repeats.end_run();
        let is_wanted = self.read.has_begun || self.admits(transaction);
        self.settle_faults(transaction, is_wanted)?;
        // Only an earlier commit shows that the files reach back to the start.
        if let (Begin::Scn(scn), None, false) = (self.begin, self.read.passed.scn(), is_wanted) {
            out.captures_from(scn);
        }
        if is_wanted && !out.has_processed(transaction, Order::Log) {
            self.write(transaction, out)?;
        }
        if let Some((_, skips)) =
            self.former.as_mut().filter(|(former, _)| !is_wanted && !former.covers(transaction))
        {
            *skips += 1;
            if *skips <= NAMED_SKIPS {
                tracing::warn!(
                    "{}: passing over {transaction}, which lies before the new start",
                    self.reader.place()
                );
            }
        }
        self.read.passed.advance(transaction);
        self.read.newest_commit = self.read.newest_commit.max(transaction.commit_time);
        (self.read.has_begun, self.read.may_repeat) = (is_wanted, false);
        Ok(())
    }

    fn write(&mut self, transaction: &Transaction, out: &mut Emitter) -> Result<()> {
        let Self { job, reader, selections, is_selected, shapes, begin, .. } = self;
        let scn = transaction.commit_scn;
        let is_start = *begin == Begin::Scn(scn);
        let wants = |name: &TableName| {
            is_selected.get(name).copied().unwrap_or_else(|| {
                let verdict = selections.iter().any(|selection| selection.selects(name));
                *is_selected.entry(name.clone()).or_insert(verdict)
            })
        };
        let own_fault =
            |error| way_on(job, error, &format!("without {transaction} and any later one at that SCN,"), scn);
        out.write(transaction, Order::Log, |out| {
            reader.changes(transaction, wants, own_fault, |Found { table, change, .. }| {
                let has_row = change.before.or(change.after).is_some();
                match has_row.then(|| shapes.check(table, is_start, out)).transpose()?.flatten() {
                    Some(fault) => {
                        Err(way_on(job, fault, "with this transaction,", just_before(transaction)))
                    }
                    None => out.change(table, &change),
                }
            })
        })?;
        shapes.store(out);
        self.transactions += 1;
        Ok(())
    }

    fn halt_at(&mut self, halt: Halt, listed: Instant, since: Option<Instant>) -> Result<Poll> {
        self.read.check_ends(&self.reader.files)?;
        let is_missing = matches!(halt, Halt::Missing(_));
        let may_be_wanted = self.read.has_begun || !matches!(self.begin, Begin::Scn(_) | Begin::Time(_));
        if let Some(fault) = self.strays.take_if(|_| may_be_wanted && !is_missing) {
            return Err(fault);
        }
        if self.job.options.until_end {
            for (owed, place) in &self.owed {
                tracing::warn!(
                    "{place}: {owed} breaks off, so it is left out until GoldenGate writes it again"
                );
            }
            return self.reader.end_at(&halt).map(|()| Poll::Ended).map_err(|error| self.past_gap(error));
        }
        let since = since.unwrap_or(listed);
        self.halt = Some((listed, halt.clone(), since));
        match halt {
            Halt::Missing(seqno) if since.elapsed() >= GAP_PATIENCE => Err(self.past_gap(missing(seqno))),
            Halt::CaughtUp => Ok(Poll::CaughtUp),
            _ => Ok(Poll::Waiting(format!("waiting for {halt}"))),
        }
    }
}

/// Adds to the hint how to begin anew after `scn`.
fn way_on(job: &Job<'_>, error: Error, terms: &str, scn: Scn) -> Error {
    let how = match job.run.name().map(GroupName::lower) {
        Some(group) => format!("run `extract alter {group} --after-scn {scn}`"),
        None => format!("mine into a new trail with --after-scn {scn}"),
    };
    let first = error.next_step().map(|step| format!("{step} ")).unwrap_or_default();
    error.hint(format!("{first}To go on {terms} {how}."))
}

fn just_before(transaction: &Transaction) -> Scn {
    Scn(transaction.commit_scn.0.saturating_sub(1))
}

impl Source for Trail<'_> {
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        let (listed, last) = (Instant::now(), self.halt.take());
        if last.is_some() {
            self.reader.refresh(&list(&self.job.params.extract.source_files)?)?;
        }
        let next = self.reader.advance();
        let next =
            next.map_err(|error| if error.kind() == Kind::Damaged { self.past_gap(error) } else { error })?;
        if last.is_some() && !matches!(next, Next::Halt(_)) {
            self.job.run.working();
        }
        match next {
            Next::Whole(transaction) => self.deliver(&transaction, out)?,
            Next::Unfinished(transaction, place) => {
                let is_new = !self.read.passed.covers(&transaction);
                if is_new && (self.read.has_begun || self.admits(&transaction)) {
                    self.owed.push((transaction, place));
                }
                self.read.may_repeat = true;
            }
            Next::Stray(fault) => drop(self.strays.get_or_insert(fault)),
            Next::File { after } => {
                after.into_iter().for_each(|end| self.read.note_end(end));
                self.read.may_repeat = true;
            }
            Next::Restart => self.read.may_repeat = true,
            Next::Halt(halt) => {
                let since = last.filter(|last| last.1 == halt).map(|last| last.2);
                return self.halt_at(halt, listed, since);
            }
        }
        if let Some(boundary) =
            self.reader.boundary().filter(|_| self.strays.is_none() && self.owed.is_empty())
        {
            (self.read.next, self.read.created) = boundary;
            self.safe.get_or_insert_default().clone_from(&self.read);
        }
        Ok(Poll::More)
    }

    fn save(&mut self, out: &mut Emitter, _: bool) {
        out.set_note(NOTE, self.safe.as_ref());
    }

    fn wait(&mut self) {
        self.watcher.wait(self.halt.as_ref().map_or_else(Instant::now, |(listed, ..)| *listed));
    }

    fn finish(&mut self, out: &Emitter, has_succeeded: bool) -> Result<()> {
        if let Some((_, skips)) = self.former.as_ref().filter(|(_, skips)| *skips > NAMED_SKIPS) {
            tracing::warn!("passed over {skips} transactions before the new start");
        }
        if has_succeeded {
            out.report(&plural(self.transactions, "transaction"));
        }
        Ok(())
    }
}

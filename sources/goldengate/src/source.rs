//! A GoldenGate trail as the source of an extract.

use std::path::{Path, PathBuf};
use std::time::Instant;

use bincode::{Decode, Encode};
use extract::group::{Begin, Input};
use extract::{Emitter, GAP_PATIENCE, Job, Method, Order, Plan, Poll, Source, SourceFiles, Unselected};
use foldhash::HashMap;
use groups::GroupName;
use groups::text::plural;
use params::{Params, Selection};
use trail::model::{CommitMark, Scn, TableName, Transaction, UtcTime};
use trail::{Error, Kind, Position, Result, Stored, TrailPath, Watcher, disk};

use crate::defgen::Defgen;
use crate::file_header::is_trail_file;
use crate::reader::{Next, Reader, missing};
use crate::records::Halt;

const WORDS: &str = "a GoldenGate trail";
const METHOD: Method =
    Method { name: "goldengate", words: WORDS, relays: false, unselected: Unselected::Named };
const NOTE: &str = "goldengate";

/// Between two transactions.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
struct Place {
    next: Position,
    /// Of that file.
    created: UtcTime,
    /// The transactions before it.
    passed: CommitMark,
    newest_commit: UtcTime,
    /// Whether it has reached what the group was told to begin with.
    has_begun: bool,
    /// Whether GoldenGate has restarted or begun a file since the last new transaction.
    may_repeat: bool,
}

impl Stored for Place {
    const NAME: &'static str = "extract's place in a GoldenGate trail";
    const TAG: [u8; 4] = *b"XOGG";
    const VERSION: u16 = 1;
}

/// Each of `names` is a trail's prefix, or what other sources take for files.
fn list(names: &[String]) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for name in names {
        let files = SourceFiles(std::slice::from_ref(name)).list(true)?;
        if files.is_empty() && !Path::new(name).is_dir() {
            all.extend(TrailPath::Series(name.into()).list(&*disk::os())?.into_iter().map(|(_, path)| path));
        }
        all.extend(files);
    }
    Ok(all)
}

/// Takes a job with a `SOURCEFILE` that GoldenGate has written.
pub fn plan<'a>(job: &'a Job<'a>) -> Result<Option<Plan<'a>>> {
    let names = &job.params.extract.source_files;
    let mut is_ours = false;
    for path in list(names)? {
        is_ours = is_ours || is_trail_file(&path)?;
    }
    if !is_ours {
        return Ok(None);
    }
    refuse_settings(job)?;
    for name in names.iter().filter(|_| job.options.until_end) {
        if list(std::slice::from_ref(name))?.is_empty() {
            SourceFiles(std::slice::from_ref(name)).list(false)?;
        }
    }
    let defgen = Defgen::read(&job.params.extract.table_defs)?;
    let open = move |out: &mut Emitter, begin| {
        Ok(Box::new(Trail::open(job, defgen, out, begin)?) as Box<dyn Source>)
    };
    Ok(Some(Plan { method: METHOD, description: names.join(", "), open: Box::new(open) }))
}

fn refuse_settings(job: &Job<'_>) -> Result<()> {
    job.refuse_export_settings(WORDS)?;
    let Params { extract, source, .. } = job.params;
    let foreign = [
        (source.is_table || source.snapshot.is_some() || job.checkpoint.input != Input::Log, "A snapshot"),
        (source.reloads_unlogged_rows, "UNLOGGEDROWS RELOAD"),
        (source.reads_redo_logs, "ALTARCHIVELOGDEST"),
        (source.postgres.database.is_some(), "SOURCEDB"),
        (source.discards_unsupported, "--discard-unsupported (DISCARDUNSUPPORTED)"),
        (extract.source_zone.is_some(), "--source-timezone (SOURCETIMEZONE)"),
        (extract.database_zone.is_some(), "--db-timezone (DBTIMEZONE)"),
        (!extract.accepted_losses.is_empty(), "--accept-loss (ACCEPTLOSS)"),
    ];
    if let Some((_, setting)) = foreign.into_iter().find(|(is_set, _)| *is_set) {
        return Err(Error::usage(format!("{setting} does not apply to {WORDS}")).hint("Remove it."));
    }
    if source.login.is_some() {
        tracing::info!("files are the source, so the login and the settings of live mining have no effect");
    }
    Ok(())
}

struct Trail<'a> {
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
    has_met_repeat: bool,
}

impl<'a> Trail<'a> {
    fn open(job: &'a Job<'a>, defgen: Defgen, out: &mut Emitter, begin: Begin) -> Result<Self> {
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
            has_met_repeat: false,
        };
        match (&this.safe, begin) {
            (Some(place), _) => {
                this.reader.resume((place.next, place.created)).map_err(|error| this.past_gap(error))?;
            }
            (None, Begin::Now(_)) => {
                tracing::info!("BEGIN NOW has no effect on files, which are mined from their start");
            }
            _ => {}
        }
        Ok(this)
    }

    /// Adds the way to go on after `scn`.
    fn or_after(&self, error: Error, what: &str, scn: Scn) -> Error {
        let how = match self.job.run.name().map(GroupName::lower) {
            Some(group) => format!("run `extract alter {group} --after-scn {scn}`"),
            None => format!("mine into a new trail with --after-scn {scn}"),
        };
        let first = error.next_step().map(|step| format!("{step} ")).unwrap_or_default();
        error.hint(format!("{first}To go on without {what}, {how}."))
    }

    fn past_gap(&self, error: Error) -> Error {
        let last = self.read.passed.scn().unwrap_or_default();
        self.or_after(error, "what is lost, move all earlier files away. Then", last)
    }

    fn admits(&self, transaction: &Transaction) -> bool {
        match self.begin {
            Begin::Scn(scn) => transaction.commit_scn >= scn,
            Begin::Time(time) => transaction.commit_time >= time,
            Begin::Resume | Begin::Now(_) | Begin::Position(_) => true,
        }
    }

    /// Fails if something before this transaction was wanted and cannot be read.
    fn settle_faults(&mut self, next: &Transaction, is_wanted: bool) -> Result<()> {
        let just_before = Scn(next.commit_scn.0.saturating_sub(1));
        let is_start = !self.read.has_begun && self.begin == Begin::Scn(next.commit_scn);
        match self.strays.take() {
            Some(fault) if is_wanted && !is_start => return Err(self.or_after(fault, "it", just_before)),
            Some(fault) if is_wanted => tracing::warn!("{}; going on without it", fault.message()),
            _ => {}
        }
        self.owed.retain(|(owed, _)| (owed.commit_scn, owed.xid) != (next.commit_scn, next.xid));
        let Some((lost, place)) = self.owed.iter().find(|(owed, _)| owed.commit_scn < next.commit_scn) else {
            return Ok(());
        };
        let fault =
            Error::data(format!("{place}: {lost} breaks off, and GoldenGate has not written it again"));
        Err(self.or_after(fault.hint("A file may be cut short: copy it again."), "it", lost.commit_scn))
    }

    fn deliver(&mut self, transaction: &Transaction, out: &mut Emitter) -> Result<()> {
        if self.read.passed.covers(transaction) {
            let is_repeat = self.read.may_repeat && transaction.commit_time <= self.read.newest_commit;
            if self.read.has_begun && !is_repeat {
                let cause = format!(
                    "{transaction} has an SCN that was read already, and is no repeat after a restart"
                );
                return Err(Error::data(cause).at(self.reader.place()).hint(
                    "Only a trail in commit order can be read. If the database was recovered to an earlier SCN, \
                     load the targets anew.",
                ));
            }
            if self.read.has_begun && !std::mem::replace(&mut self.has_met_repeat, true) {
                let place = self.reader.place();
                tracing::warn!(
                    "{place}: GoldenGate has written {transaction} again; repeats are passed over"
                );
            }
            return Ok(());
        }
        let is_wanted = self.read.has_begun || self.admits(transaction);
        self.settle_faults(transaction, is_wanted)?;
        if is_wanted && !out.has_processed(transaction, Order::Log) {
            let Self { reader, selections, is_selected, .. } = self;
            let wants = |name: &TableName| {
                is_selected.get(name).copied().unwrap_or_else(|| {
                    let verdict = selections.iter().any(|selection| selection.selects(name));
                    *is_selected.entry(name.clone()).or_insert(verdict)
                })
            };
            let written = out.write(transaction, Order::Log, |out| {
                reader.changes(transaction, wants, |found| out.change(found.table, &found.change))
            });
            written.map_err(|error| match error.kind() {
                Kind::Data if error.message().ends_with(crate::UNREADABLE) => {
                    self.or_after(error, &format!("all of {transaction}"), transaction.commit_scn)
                }
                _ => error,
            })?;
            self.transactions += 1;
        }
        self.read.passed.advance(transaction);
        self.read.newest_commit = self.read.newest_commit.max(transaction.commit_time);
        (self.read.has_begun, self.read.may_repeat) = (is_wanted, false);
        Ok(())
    }

    fn halt_at(&mut self, halt: Halt, listed: Instant, since: Option<Instant>) -> Result<Poll> {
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

impl Source for Trail<'_> {
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        let (listed, last) = (Instant::now(), self.halt.take());
        if last.is_some() {
            self.reader.refresh(&list(&self.job.params.extract.source_files)?)?;
        }
        let next = self.reader.advance()?;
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
            self.safe = Some(self.read.clone());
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
        if has_succeeded {
            out.report(&plural(self.transactions, "transaction"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let (next, created) = ("7:1956".parse().unwrap(), UtcTime(1_446_749_118_173_484));
        let mut place = Place { next, created, has_begun: true, ..Place::default() };
        place.passed.advance(&testkit::transaction(3));
        testkit::assert_sample("goldengate-place-1", &[place]);
    }
}

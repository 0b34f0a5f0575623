//! Mines files of exported `V$LOGMNR_CONTENTS` rows.
//!
//! Inputs are read one after the other as one stream. Only the last may still grow.

mod ahead;
mod arrivals;
mod batch;
mod csv;
mod exported;
mod format;
mod gap;
mod inputs;
mod json;
mod json_line;
mod json_row;
mod overlap;
mod reading;
mod resume;
mod text;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use exported::{Ending, Flow};
use extract::{Emitter, GAP_PATIENCE, Job, Method, Poll, Source, SourceFiles, Uncommitted, Unselected};
use format::read_rows;
use gap::Gap;
use groups::text::plural;
use inputs::{Fingerprint, Input, Replay};
use overlap::{OverlapFilter, Reach, RowHash};
use resume::{Expected, Landmark, Resume};
use text::Spot;
use trail::model::Scn;
use trail::{Error, IoContext, Result, Watcher};

use crate::assembly::{ExportPlace, Line};
use crate::capture::Capture;
use crate::commit_clock::CommitClock;
use crate::logminer::{Miner, PassedOver, Starts};

pub(crate) const METHOD: Method =
    Method { name: "exports", words: "exported rows", relays: false, unselected: Unselected::Named };
const STARTS_NOTE: &str = "starts";

/// A file's length and the time of its last change.
type Stamp = (u64, SystemTime);

pub(crate) struct Exports<'a> {
    capture: Capture,
    miner: Miner,
    files: SourceFiles<'a>,
    follows: bool,
    /// Set if it follows, with the moment since which it has found nothing.
    watch: Option<(Watcher, Instant)>,
    /// The stored position, until the first poll has taken it up.
    resume: Option<Resume>,
    /// In the order of their mining.
    inputs: Vec<Input>,
    /// Until they have been read, no other file is.
    replay: Option<Replay>,
    /// Where the next row would begin.
    at: ExportPlace,
    overlap: OverlapFilter,
    /// Of the last row, if the next continues it.
    earlier_piece: RowHash,
    last_row: Option<Landmark>,
    last_commit: Option<Landmark>,
    /// Whether the last input holds rows that have not been read.
    has_unread: bool,
    expected: Expected,
    /// The stored position stays while rows are read again, and while an input has given no new row.
    is_rereading: bool,
    is_on_trial: bool,
    /// The trail is of a release that kept no list of the transactions that have begun.
    lacks_starts: bool,
    /// Files that hold nothing new as long as they stay as they are.
    done: HashMap<PathBuf, Stamp>,
    /// The new files that come after the one being read, with their sizes.
    unread: Vec<(PathBuf, u64)>,
    /// Reading ahead for the times of commits up to this SCN would show nothing new.
    looked_ahead: Option<Scn>,
    /// Set with the error that it causes.
    gap_before_file: Option<Gap>,
    /// That gap, and since when a file is awaited to fill it.
    awaited: Option<(Gap, Instant)>,
    rows: u64,
}

impl Source for Exports<'_> {
    /// Reads all that the files hold now.
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        let (look, had_rows) = (Instant::now(), self.rows);
        // Listed first, so that a file is read to its end after its successor has appeared.
        let replayed = self.replay.as_ref().map(Replay::paths);
        let listed = replayed.map_or_else(|| self.files.list(self.follows), Ok)?;
        if let Some(resume) = self.resume.take() {
            self.capture.run.working();
            if self.lacks_starts {
                self.find_starts(&listed)?;
            }
            return resume
                .reread_from
                .map_or(Ok(()), |from| self.reread(out, from, &listed))
                .map(|()| Poll::More);
        }
        let outcome = self.read_what_is_new(out, &listed);
        let is_all_read = outcome
            .as_ref()
            .is_ok_and(|cut| cut.as_ref().is_none_or(|(path, _)| Some(path) == listed.last()));
        if let Some(mut replay) = self.replay.take_if(|_| is_all_read && !self.capture.run.should_stop()) {
            return replay.end(out).map(|()| Poll::More);
        }
        if let Some((_, idle_since)) = &mut self.watch {
            *idle_since = if self.rows == had_rows { look } else { Instant::now() };
        }
        let gap = self.gap_before_file.take().filter(|_| self.follows);
        self.awaited =
            gap.map(|gap| self.awaited.filter(|(earlier, _)| *earlier == gap).unwrap_or((gap, look)));
        if let Some((gap, _)) = self.awaited.filter(|(_, since)| since.elapsed() < GAP_PATIENCE) {
            return Ok(Poll::Waiting(format!(
                "waiting for the export of {gap}, though later ones have arrived"
            )));
        }
        Ok(match outcome? {
            None if !self.follows => Poll::Ended,
            Some((path, line)) if !self.follows => {
                return Err(Error::data(format!("{}:{line}: the file ends within a row", path.display()))
                    .hint("All before it is mined. Run again when the file is whole, or use --follow."));
            }
            Some((path, line)) => Poll::Waiting(format!("waiting for the rest of {}:{line}", path.display())),
            None if listed.is_empty() => {
                Poll::Waiting(format!("waiting for a file {}", self.files.0.join(" or ")))
            }
            None => Poll::CaughtUp,
        })
    }

    fn save(&mut self, out: &mut Emitter, _: bool) {
        self.capture.name_unselected(out);
        if self.is_rereading || self.is_on_trial {
            return;
        }
        let reread_from = self.reread_from();
        let resume =
            Resume { end: self.at, has_unread: self.has_unread, reread_from, last_commit: self.last_commit };
        out.set_note(resume::NOTE, Some(&resume));
        out.set_note(STARTS_NOTE, self.miner.starts.as_ref());
        self.miner.passed_over.store(out, &self.capture.catalog);
        self.miner.clock.store(out);
        let first_needed = reread_from.map(|from| from.place.line.input);
        let reread = self.inputs.iter().rev().take_while(|input| Some(input.number) >= first_needed);
        reread.take(if first_needed.is_some() { usize::MAX } else { 1 }).for_each(|input| input.store(out));
    }

    fn wait(&mut self) {
        self.watch.iter_mut().for_each(|(watcher, idle_since)| watcher.wait(*idle_since));
    }

    fn uncommitted(&self) -> Option<&dyn Uncommitted> {
        Some(&self.capture.assembler)
    }

    fn finish(&mut self, out: &Emitter, has_succeeded: bool) -> Result<()> {
        if has_succeeded {
            out.report(&plural(self.rows, "row"));
            self.report_open();
        }
        self.capture.losses.report();
        Ok(())
    }
}

impl<'a> Exports<'a> {
    pub fn open(job: &Job<'a>, mut capture: Capture, out: &mut Emitter) -> Result<Self> {
        let (settings, follows) = (&job.params.extract, !job.options.until_end);
        capture.catalog.keep_history(out, Input::scns_read(out)?)?;
        capture.check_protection(out, [], capture.catalog.has_script())?;
        let resume: Option<Resume> = out.note(resume::NOTE)?;
        let clock = CommitClock::of_exports(settings.source_zone.clone(), out)?;
        let mut miner = Miner::new(None, clock).with_spelling(capture.rules.spelling);
        let starts: Option<Starts> = out.note(STARTS_NOTE)?;
        let lacks_starts = starts.is_none() && resume.is_some();
        miner.starts =
            Some(starts.unwrap_or_else(|| if lacks_starts { Starts::midway() } else { Starts::default() }));
        miner.is_filtered = settings.is_filtered;
        let (mut resume, inputs) = (resume.unwrap_or_default(), Input::load_all(out)?);
        (miner.passed_over, miner.commits_read) = (PassedOver::load(out, &mut capture)?, resume.end.commits);
        let wanted = miner.passed_over.first_wanted(&capture.catalog);
        let wanted = wanted.map(|rows| Landmark { place: rows.place, id: rows.id, scn: rows.scn });
        resume.reread_from = resume.reread_from.into_iter().chain(wanted).min_by_key(|from| from.place);
        let files = SourceFiles(&settings.source_files);
        let replay = Replay::load(out, inputs.last(), &files.list(true)?)?;
        Ok(Self {
            miner,
            follows,
            watch: follows.then(|| (files.watcher(), Instant::now())),
            files,
            at: resume.end,
            overlap: OverlapFilter::new(reaches_before(&inputs, resume.end.line.input), true),
            inputs,
            replay: Some(replay).filter(|replay| !replay.paths().is_empty()),
            earlier_piece: RowHash::default(),
            last_row: None,
            last_commit: resume.last_commit,
            has_unread: resume.has_unread,
            expected: Expected::of(&resume),
            is_rereading: resume.reread_from.is_some(),
            resume: Some(resume),
            is_on_trial: false,
            lacks_starts,
            done: HashMap::new(),
            unread: Vec::new(),
            looked_ahead: None,
            gap_before_file: None,
            awaited: None,
            rows: 0,
            capture,
        })
    }

    /// Finds the transactions of which the last input has given no more than the START row.
    fn find_starts(&mut self, listed: &[PathBuf]) -> Result<()> {
        let (Some(last), Some(starts)) = (self.inputs.last(), &mut self.miner.starts) else { return Ok(()) };
        let Some(path) = last.find(listed)? else { return Ok(()) };
        let end = self.at.offset;
        let found = read_rows(&path, last.content.size, Spot::START, false, None, |exported, spot| {
            if spot.offset >= end {
                return Ok(Flow::Stop);
            }
            starts.follow(&exported.row);
            Ok(Flow::Next)
        });
        found.map(drop)
    }

    /// Rebuilds the open transactions. Of the last input it reads only as much as an earlier run saw.
    fn reread(&mut self, out: &mut Emitter, from: Landmark, listed: &[PathBuf]) -> Result<()> {
        let first = self.inputs.iter().position(|input| input.number == from.place.line.input).unwrap_or(0);
        let mut gone = Vec::new();
        for input in &mut self.inputs[first..] {
            match (input.find(listed)?, stamp(Path::new(&input.path))?) {
                (Some(path), _) => input.path = path.to_string_lossy().into_owned(),
                (None, Some((size, _))) => {
                    tracing::warn!(
                        "{} has changed since it was last read, and is taken to be mended",
                        input.path
                    );
                    input.content = Fingerprint::of(Path::new(&input.path), size)?.unwrap_or(input.content);
                }
                (None, None) => gone.push(input.path.clone()),
            }
        }
        if !gone.is_empty() {
            let (xid, scn, gone) = (from.id.xid, from.scn, gone.join(", "));
            return Err(Error::data(format!("rows from transaction {xid} (SCN {scn}) on must be read again, but these files are gone: {gone}"))
                .hint("Put them back, or name them among the inputs if they were moved. If a newly added table needs them, you can instead add it when that transaction has ended."));
        }
        self.at = from.place;
        let is_known = |path: &PathBuf| self.inputs.iter().any(|input| Path::new(&input.path) == path);
        for path in listed.iter().filter(|path| !is_known(path)) {
            self.unread.extend(stamp(path)?.map(|(size, _)| (path.clone(), size)));
        }
        for index in first..self.inputs.len() {
            self.turn_to(index, index == first);
            if self.read(out, index)? == Ending::Stopped {
                return Ok(());
            }
        }
        if !self.expected.is_met() {
            return Err(resume::changed().at(&self.inputs[self.inputs.len() - 1].path));
        }
        self.is_rereading = false;
        Ok(())
    }

    /// Makes it the input that is read, from its start unless `is_within`.
    fn turn_to(&mut self, index: usize, is_within: bool) {
        let number = self.inputs[index].number;
        self.overlap = OverlapFilter::new(reaches_before(&self.inputs, number), is_within);
        self.earlier_piece = RowHash::default();
        if !is_within {
            self.at = ExportPlace { line: Line { input: number, number: 1 }, offset: 0, ..self.at };
        }
    }

    fn reread_from(&self) -> Option<Landmark> {
        let open = self
            .miner
            .open(&self.capture)
            .filter_map(|(id, origin)| Some(Landmark { place: origin.in_export?, id, scn: origin.scn }));
        open.chain(self.last_row.filter(|_| self.has_unread)).min_by_key(|landmark| landmark.place)
    }

    fn report_open(&self) {
        let open: std::collections::BTreeSet<_> = self.miner.open(&self.capture).map(|(id, _)| id).collect();
        let Some((id, first)) = self.miner.open(&self.capture).min_by_key(|(_, origin)| origin.in_export)
        else {
            return;
        };
        let place = first
            .in_export
            .map(|place| format!("{}:{}", self.capture.input_names[&place.line.input], place.line.number));
        tracing::warn!(
            "{} still open at the end; the oldest is {}, from {} (SCN {}). Their ends may be in later exports, so keep the files from there on.",
            plural(open.len() as u64, "transaction"),
            id.xid,
            place.unwrap_or_default(),
            first.scn
        );
    }
}

fn reaches_before(inputs: &[Input], number: u32) -> Vec<Reach> {
    inputs.iter().filter(|input| input.number < number).map(|input| input.reach.clone()).collect()
}

fn stamp(path: &Path) -> Result<Option<Stamp>> {
    std::fs::metadata(path).and_then(|found| Ok((found.len(), found.modified()?))).if_present("read", path)
}

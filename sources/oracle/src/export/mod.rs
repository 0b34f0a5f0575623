//! Mines files of exported `V$LOGMNR_CONTENTS` rows.
//!
//! Inputs are read one after the other as one stream. Only the last may still grow.

mod ahead;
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
use format::read_rows;
use gap::Gap;
use groups::text::plural;
use inputs::{Fingerprint, Input};
use overlap::{OverlapFilter, Reach, RowHash};
use resume::{Expected, Landmark, Resume};
use text::Spot;
use trail::model::{LogAddress, Scn};
use trail::{Error, IoContext, Result, Watcher};

use crate::assembly::{ExportPlace, Line};
use crate::capture::Capture;
use crate::commit_clock::CommitClock;
use crate::logminer::{Miner, Starts};
use extract::{Emitter, GAP_PATIENCE, Job, Method, Poll, Source, SourceFiles, Uncommitted};

pub(crate) const METHOD: Method = Method { name: "exports", words: "exported rows", relays: false };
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
        let listed = self.files.list(self.follows)?;
        if let Some(resume) = self.resume.take() {
            self.capture.run.working();
            return resume
                .reread_from
                .map_or(Ok(()), |from| self.reread(out, from, &listed))
                .map(|()| Poll::More);
        }
        let outcome = self.read_what_is_new(out, &listed);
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
        if self.is_rereading || self.is_on_trial {
            return;
        }
        let reread_from = self.reread_from();
        let resume =
            Resume { end: self.at, has_unread: self.has_unread, reread_from, last_commit: self.last_commit };
        out.set_note(resume::NOTE, Some(&resume));
        out.set_note(STARTS_NOTE, self.miner.starts.as_ref());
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
    pub fn open(job: &Job<'a>, capture: Capture, out: &mut Emitter) -> Result<Self> {
        let (settings, follows) = (&job.params.extract, !job.options.until_end);
        capture.check_protection(out, [], capture.catalog.has_script())?;
        let resume: Option<Resume> = out.note(resume::NOTE)?;
        let clock = CommitClock::of_exports(settings.source_zone.clone(), out)?;
        let mut miner = Miner::new(None, clock).with_spelling(capture.rules.spelling);
        let starts = out.note(STARTS_NOTE)?.or_else(|| resume.is_some().then(Starts::midway));
        miner.starts = Some(starts.unwrap_or_default());
        miner.is_filtered = settings.is_filtered;
        let (resume, inputs) = (resume.unwrap_or_default(), Input::load_all(out)?);
        let files = SourceFiles(&settings.source_files);
        Ok(Self {
            miner,
            follows,
            watch: follows.then(|| (files.watcher(), Instant::now())),
            files,
            at: resume.end,
            overlap: OverlapFilter::new(reaches_before(&inputs, resume.end.line.input), true),
            inputs,
            earlier_piece: RowHash::default(),
            last_row: None,
            last_commit: resume.last_commit,
            has_unread: resume.has_unread,
            expected: Expected::of(&resume),
            is_rereading: resume.reread_from.is_some(),
            resume: Some(resume),
            is_on_trial: false,
            done: HashMap::new(),
            unread: Vec::new(),
            looked_ahead: None,
            gap_before_file: None,
            awaited: None,
            rows: 0,
            capture,
        })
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
                .hint("Put them back, or name them among the inputs if they were moved."));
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

    /// Returns the file and line of a row that is cut off, at which reading has halted.
    fn read_what_is_new(&mut self, out: &mut Emitter, listed: &[PathBuf]) -> Result<Option<(PathBuf, u64)>> {
        let (mut grown, mut new) = (None, Vec::new());
        let unfinished = self.unfinished_input(listed)?;
        for path in unfinished.iter().chain(listed) {
            let Some(stamp) = stamp(path)?.filter(|stamp| self.done.get(path) != Some(stamp)) else {
                continue;
            };
            let Some(content) = Fingerprint::of(path, stamp.0)? else { continue };
            match self.inputs.split_last() {
                Some((last, _)) if last.content.begins(path)? => grown = grown.max(Some((stamp, path))),
                Some((last, earlier))
                    if earlier.iter().any(|input| input.content == content)
                        || *path != Path::new(&last.path) && content.begins(Path::new(&last.path))? =>
                {
                    self.done.insert(path.clone(), stamp);
                }
                _ => new.push((path, stamp, content, self.first_row(path, stamp.0))),
            }
        }
        put_in_order(&mut new);
        self.unread = new.iter().map(|(path, stamp, ..)| ((*path).clone(), stamp.0)).collect();
        self.looked_ahead = None;
        if let Some((stamp, path)) = grown {
            let last = self.inputs.len() - 1;
            self.inputs[last].path = path.to_string_lossy().into_owned();
            self.inputs[last].content = Fingerprint::of(path, stamp.0)?.unwrap_or(self.inputs[last].content);
            match self.read(out, last)? {
                Ending::Whole => self.done.insert(path.clone(), stamp),
                Ending::Cut => return Ok(Some((path.clone(), self.at.line.number))),
                Ending::Stopped => return Ok(None),
            };
        }
        for (path, stamp, content, first_row) in new {
            self.unread.retain(|(unread, _)| unread != path);
            let is_copy = self.inputs.iter().any(|input| input.content == content);
            let (ending, line) = match first_row {
                _ if is_copy => (Ending::Whole, 1),
                FirstRow::None(Ending::Whole, line) if !self.follows => {
                    tracing::warn!("{} holds no rows", path.display());
                    (Ending::Whole, line)
                }
                FirstRow::None(ending, line) => (ending, line),
                _ if let Some(late) = self.still_arriving(stamp)? => {
                    return Ok(Some((late, self.at.line.number)));
                }
                FirstRow::At(..) | FirstRow::Unreadable => self.read_new(out, path, content)?,
            };
            match ending {
                Ending::Whole => self.done.insert(path.clone(), stamp),
                Ending::Cut => return Ok(Some((path.clone(), line))),
                Ending::Stopped => break,
            };
        }
        Ok(None)
    }

    /// The last input, if it was written after its successor and only just now. A copy may pause at any row's end.
    fn still_arriving(&self, (_, successor): Stamp) -> Result<Option<PathBuf>> {
        let Some(last) = self.inputs.last().filter(|_| self.follows) else { return Ok(None) };
        let path = PathBuf::from(&last.path);
        let is_fresh = |(_, changed): Stamp| {
            changed > successor && changed.elapsed().is_ok_and(|age| age < GAP_PATIENCE)
        };
        Ok(stamp(&path)?.is_some_and(is_fresh).then_some(path))
    }

    /// The last input, if it is not read to its end and is not listed. No other may come before its rest.
    fn unfinished_input(&self, listed: &[PathBuf]) -> Result<Option<PathBuf>> {
        let Some(last) = self.inputs.last().filter(|_| self.has_unread) else { return Ok(None) };
        match last.find(listed)?.or(Some(PathBuf::from(&last.path)).filter(|path| path.exists())) {
            Some(path) => Ok(Some(path).filter(|path| !listed.contains(path))),
            None => Err(Error::data(format!(
                "{} is gone, and was read only up to line {}",
                last.path, self.at.line.number
            ))
            .hint("Put it back, or name it among the inputs if it was moved.")),
        }
    }

    /// Returns how reading ended, and at which line.
    fn read_new(&mut self, out: &mut Emitter, path: &Path, content: Fingerprint) -> Result<(Ending, u64)> {
        let last = self.inputs.last();
        let number = last.map_or(0, |input| input.number + 1);
        let reach = last.map(|input| Reach::after(&input.reach)).unwrap_or_default();
        self.inputs.push(Input { number, path: path.to_string_lossy().into_owned(), content, reach });
        let (before, had_unread) = (self.at, self.has_unread);
        self.turn_to(self.inputs.len() - 1, false);
        self.is_on_trial = true;
        let outcome = self.read(out, self.inputs.len() - 1).map(|ending| (ending, self.at.line.number));
        // A file that has given no new row must not be needed again.
        if std::mem::take(&mut self.is_on_trial) {
            self.inputs.pop();
            self.overlap = OverlapFilter::new(reaches_before(&self.inputs, before.line.input), true);
            (self.at, self.has_unread) = (before, had_unread);
        }
        let oldest = self.reread_from().map_or(number, |from| from.place.line.input);
        Input::prune(&mut self.inputs, oldest, out);
        outcome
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

    fn first_row(&self, path: &Path, size: u64) -> FirstRow {
        let mut first = FirstRow::Unreadable;
        let outcome = read_rows(path, size, Spot::START, !self.follows, None, |exported, _| {
            first = FirstRow::At(exported.row.scn, exported.row.address);
            Ok(Flow::Stop)
        });
        match outcome {
            Ok((Ending::Stopped, _)) | Err(_) => first,
            Ok((ending, spot)) => FirstRow::None(ending, spot.line),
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

#[derive(Clone, Copy)]
enum FirstRow {
    At(Scn, Option<LogAddress>),
    /// Reading the file in earnest will say why.
    Unreadable,
    /// How the file ends instead, and at which line.
    None(Ending, u64),
}

/// Keeps the order given, unless both SCN and address say that a file comes earlier.
fn put_in_order<P, S, C>(files: &mut [(P, S, C, FirstRow)]) {
    let precedes = |one: FirstRow, other: FirstRow| match (one, other) {
        (FirstRow::At(scn, address), FirstRow::At(other_scn, other_address)) => {
            scn < other_scn && address <= other_address
        }
        _ => false,
    };
    for index in 1..files.len() {
        let later = files[..index].iter().rev().take_while(|file| precedes(files[index].3, file.3)).count();
        files[index - later..=index].rotate_right(1);
    }
}

fn reaches_before(inputs: &[Input], number: u32) -> Vec<Reach> {
    inputs.iter().filter(|input| input.number < number).map(|input| input.reach.clone()).collect()
}

fn stamp(path: &Path) -> Result<Option<Stamp>> {
    std::fs::metadata(path).and_then(|found| Ok((found.len(), found.modified()?))).if_present("read", path)
}

//! Mines Oracle's archived redo logs, with no database at hand.
//!
//! `shelf` finds the logs, `stream` gives their records in the order of their SCNs, the `redo` crate
//! decodes them, and `feed` hands the events to the capture. `tables` keeps the dictionary true as DDL
//! and new partitions come by.

mod feed;
mod follow_ddl;
mod inspect;
mod look_ahead;
mod progress;
mod shelf;
mod stream;
mod system_rows;
mod tables;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use feed::Feed;
use groups::text::plural;
pub use inspect::{Inspection, inspect};
use jiff::tz::TimeZone;
use params::Loss;
pub(crate) use progress::NOTE as PROGRESS_NOTE;
use progress::Progress;
use redo::{Decoder, Dictionary};
use shelf::Shelf;
use stream::{Halt, Stream};
use trail::model::Scn;
use trail::{Error, IoContext, Result};

use crate::capture::Capture;
use crate::files::{GAP_PATIENCE, SourceFiles};

const RECORDS_BETWEEN_CHECKS: u64 = 256;

pub(crate) struct Settings {
    pub dictionary: Dictionary,
    /// Of the database host's clock.
    pub zone: TimeZone,
    /// In place of the dictionary's.
    pub database_zone: Option<TimeZone>,
    pub spill_folder: PathBuf,
    pub follows: bool,
}

fn start_of(path: &Path) -> Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(256).read_to_end(&mut start)).if_present("read", path)?;
    Ok(start)
}

/// Tells a JSON dictionary from a script, whatever encoding it was saved in.
pub(crate) fn is_dictionary(path: &Path) -> Result<bool> {
    Ok(start_of(path)?.into_iter().find(u8::is_ascii_graphic) == Some(b'{'))
}

/// The dictionary, if redo logs are the source. They are if it or one of them is given.
pub(crate) fn dictionary_for(
    files: &[PathBuf],
    definitions: &[PathBuf],
    is_asked_for: bool,
) -> Result<Option<Dictionary>> {
    let mut dictionaries = 0;
    for path in definitions {
        dictionaries += usize::from(is_dictionary(path)?);
    }
    let mut has_log = false;
    for path in files {
        has_log = has_log || redo::is_redo_log(&start_of(path)?);
    }
    match definitions {
        _ if !is_asked_for && !has_log && dictionaries == 0 => Ok(None),
        [path] => Dictionary::load(path).map(Some),
        _ => Err(Error::usage(
            "redo logs name only numbers, so they need one JSON dictionary and no other definitions",
        )
        .hint("Write it with `extract dictionary`, and give it with --tables or TABLEDEFS.")),
    }
}

pub(crate) fn mine(capture: &mut Capture, files: &SourceFiles<'_>, settings: &Settings) -> Result<()> {
    let progress: Progress = capture.outputs.note(progress::NOTE)?.unwrap_or_default();
    let mut decoder = Decoder::new(settings.spill_folder.clone());
    progress.begun.iter().for_each(|(id, user)| decoder.remember_begin(*id, user));
    let mut logs = Logs {
        shelf: Shelf::new(progress.incarnation, settings.dictionary.dbid),
        stream: Stream::new(&progress.threads, &settings.dictionary.threads),
        feed: Feed::new(capture, settings, &progress)?,
        decoder,
        settings,
        progress,
        records: 0,
    };
    let outcome = logs.run(files);
    let saved = if logs.feed.capture.outputs.has_failed() { Ok(()) } else { logs.checkpoint() };
    outcome.and(saved).map(|()| logs.report())
}

struct Logs<'a> {
    settings: &'a Settings,
    shelf: Shelf,
    stream: Stream,
    decoder: Decoder,
    feed: Feed<'a>,
    progress: Progress,
    records: u64,
}

impl Logs<'_> {
    fn run(&mut self, files: &SourceFiles<'_>) -> Result<()> {
        let (run, follows) = (self.feed.capture.run.clone(), self.settings.follows);
        let mut watcher = follows.then(|| files.watcher());
        let mut has_begun = false;
        while !run.should_stop() {
            let (look, had_records) = (Instant::now(), self.records);
            self.shelf.refresh(&files.list(follows)?)?;
            // The file whose header is still to come may be the first log.
            let headless = self.shelf.headless().filter(|_| follows && self.stream.is_unstarted());
            let halt = match headless {
                Some(shortfall) => Halt::Short(shortfall),
                None => {
                    self.stream.take_up(&self.shelf);
                    if !has_begun && !self.shelf.is_empty() {
                        if let Some(end) = self.end_before_dictionary() {
                            let scn = self.feed.tables.dictionary_scn;
                            let losses = &mut self.feed.capture.losses;
                            if let Some(watcher) =
                                watcher.as_mut().filter(|_| !losses.accepts(Loss::Dictionary))
                            {
                                run.waiting(format_args!(
                                    "waiting for the logs up to the dictionary's SCN {scn}"
                                ));
                                self.feed.capture.sync()?;
                                watcher.wait(look);
                                continue;
                            }
                            losses.meet(
                                Loss::Dictionary,
                                look_ahead::fault(end, scn),
                                None,
                                &files.0.join(", "),
                            )?;
                        }
                        self.check_start()?;
                        has_begun = true;
                    }
                    let Some(halt) = self.read()? else { break };
                    halt
                }
            };
            self.checkpoint()?;
            let Some(watcher) = &mut watcher else { return self.finish(halt) };
            match halt {
                Halt::Gap(gap) if self.shelf.still_for() >= GAP_PATIENCE => {
                    return Err(self.shelf.explain(gap));
                }
                Halt::Gap(gap) => {
                    run.waiting(format_args!("waiting for {gap}, though later logs have arrived"))
                }
                Halt::Short(short) => {
                    run.waiting(format_args!(
                        "waiting for {} from block {} on",
                        short.path.display(),
                        short.block
                    ));
                }
                // It may be the next log.
                Halt::NoLogs | Halt::Awaits(_) if let Some(fault) = self.shelf.first_fault() => {
                    run.waiting(format_args!("waiting for a whole log, since {}", fault.message()));
                }
                Halt::NoLogs => {
                    run.waiting(format_args!("waiting for a redo log in {}", files.0.join(" or ")))
                }
                Halt::Awaits(log) if self.stream.holds_records() => {
                    run.waiting(format_args!(
                        "waiting for {log}, which may hold earlier commits than the other threads'"
                    ));
                }
                Halt::Awaits(_) => run.caught_up(),
            }
            watcher.wait(if self.records == had_records { look } else { Instant::now() });
        }
        Ok(())
    }

    /// Where the logs end, if DDL may lie between them and a newer dictionary.
    fn end_before_dictionary(&self) -> Option<Scn> {
        let end = self.shelf.end_scn()?.max(self.progress.last_commit.unwrap_or_default());
        (end < self.feed.tables.dictionary_scn).then_some(end)
    }

    fn check_start(&mut self) -> Result<()> {
        let wanted = self.feed.capture.unwanted.up_to_scn.filter(|_| self.progress.incarnation.is_none());
        if let Some((skipped, first)) =
            wanted.zip(self.shelf.first_scn()).filter(|(skipped, first)| first.0 > skipped.0 + 1)
        {
            return Err(Error::data(format!(
                "capture is to begin at SCN {}, but the logs begin at SCN {first}",
                skipped.0 + 1
            ))
            .hint("Add the earlier logs, or begin later."));
        }
        look_ahead::check(&self.shelf, self.stream.fork(), &self.feed, self.settings)?;
        self.progress.incarnation = self.shelf.incarnation();
        self.feed.transaction.database = self.shelf.database().to_owned();
        Ok(())
    }

    /// `None` if the group was told to stop.
    fn read(&mut self) -> Result<Option<Halt>> {
        let run = self.feed.capture.run.clone();
        let mut is_idle = true;
        loop {
            let Self { stream, shelf, decoder, feed, .. } = self;
            let keeps_time = feed.clock.can_be_ambiguous() && !stream.is_rereading();
            let record = match stream.peek(shelf)? {
                Ok(record) => record,
                Err(halt) => return Ok(Some(halt)),
            };
            if std::mem::take(&mut is_idle) {
                run.working();
            }
            if keeps_time {
                feed.clock.pass(record.origin.time);
            }
            decoder
                .decode(&record, feed)
                .map_err(|error| error.at(shelf.path_of(record.origin).display()))?;
            stream.advance();
            self.records += 1;
            if self.records.is_multiple_of(RECORDS_BETWEEN_CHECKS) {
                if run.should_stop() {
                    return Ok(None);
                }
                if self.feed.capture.outputs.is_sync_due() {
                    self.checkpoint()?;
                }
            }
        }
    }

    /// At the end of what is there, anything that could not be read is an error.
    fn finish(&self, halt: Halt) -> Result<()> {
        match halt {
            Halt::Short(shortfall) => Err(shortfall.into()),
            Halt::Gap(gap) => Err(self.shelf.explain(gap)),
            Halt::NoLogs => Err(self.shelf.first_fault().unwrap_or_else(|| {
                Error::usage("no input is a redo log, though the tables are given as a JSON dictionary")
                    .hint("Give archived logs. Exported LogMiner rows take CREATE TABLE statements instead.")
            })),
            Halt::Awaits(log) if log.sequence.is_none() => Err(self.shelf.explain(log)),
            Halt::Awaits(log) => {
                if self.stream.holds_records() {
                    tracing::warn!(
                        "later commits of the other threads are held back until {log} is given too"
                    );
                }
                self.shelf.first_fault().map_or(Ok(()), Err)
            }
        }
    }

    fn checkpoint(&mut self) -> Result<()> {
        if self.progress.incarnation.is_some() {
            self.progress.update(&self.stream, &self.decoder, self.feed.last_commit);
            self.feed.capture.outputs.set_note(progress::NOTE, Some(&self.progress));
            self.feed.clock.store(&mut self.feed.capture.outputs);
            self.feed.tables.store(&mut self.feed.capture.outputs);
        }
        self.feed.capture.sync()
    }

    fn report(&self) {
        let Feed { capture, unseen_begins, .. } = &self.feed;
        let (records, changes) =
            (plural(self.records, "redo record"), plural(capture.outputs.written(), "change"));
        let trails: Vec<_> = capture.outputs.paths().map(ToString::to_string).collect();
        tracing::info!("read {records} and wrote {changes} to {}", trails.join(", "));
        if *unseen_begins > 1 {
            tracing::warn!(
                "in all, {unseen_begins} transactions began before the first log and committed in it or later"
            );
        }
        if let Some((id, open)) = capture.assembler.iter().min_by_key(|(_, open)| open.first.scn) {
            let keep: Vec<_> =
                self.progress.threads.iter().map(|mark| mark.restart_log().to_string()).collect();
            tracing::warn!(
                "{} still open at the end; the oldest is {} (SCN {}). A later run completes them, so keep {} and all after it.",
                plural(capture.open().len() as u64, "transaction"),
                id.xid,
                open.first.scn,
                keep.join(" and ")
            );
        }
    }
}

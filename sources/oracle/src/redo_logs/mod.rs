//! Mines Oracle's archived redo logs, with no database at hand.
//!
//! `log_index` finds the logs, `stream` gives their records in the order of their SCNs, `decoding` has the
//! `redo` crate decode them, and `feed` hands the events to the capture. `tables` keeps the dictionary true as
//! DDL and new partitions come by.

mod added_tables;
mod decoding;
mod feed;
mod follow_ddl;
mod inspect;
mod log_index;
mod look_ahead;
mod place;
mod progress;
mod stream;
mod system_rows;
mod tables;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use decoding::{Decoding, Reply};
use extract::{Emitter, GAP_PATIENCE, Job, Method, Poll, Source, SourceFiles, Uncommitted, Unselected};
use feed::Feed;
use groups::text::plural;
pub use inspect::{Inspection, inspect};
use log_index::LogIndex;
use params::Loss;
use progress::Progress;
pub use redo::parse_address;
use redo::{Decoder, Dictionary};
use stream::{Halt, Stream};
use trail::model::Scn;
use trail::{Error, IoContext, Result, Watcher};

use crate::capture::{Capture, source_id, spill_folder};

pub(crate) const METHOD: Method =
    Method { name: "redo", words: "redo logs", relays: false, unselected: Unselected::Unseen };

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

pub(crate) struct RedoLogs<'a> {
    files: SourceFiles<'a>,
    /// Set if it follows, with the moment since which it has found nothing.
    watch: Option<(Watcher, Instant)>,
    spill_folder: PathBuf,
    index: LogIndex,
    decoding: Decoding,
    feed: Feed,
    /// The feed has stopped at a fault, short of what was decoded.
    is_feed_behind: bool,
    progress: Progress,
    /// Whether the logs have been checked against the dictionary and the group's beginning.
    has_begun: bool,
}

impl Source for RedoLogs<'_> {
    /// Reads all that the logs hold now.
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        let (follows, had_records) = (self.watch.is_some(), self.decoding.records);
        self.watch.iter_mut().for_each(|(_, idle_since)| *idle_since = Instant::now());
        self.index.refresh(&self.files.list(follows)?)?;
        // The file whose header is still to come may be the first log.
        if let Some(shortfall) =
            self.index.headless().filter(|_| follows && self.decoding.stream.is_unstarted())
        {
            return self.wait_at(Halt::Short(shortfall));
        }
        self.decoding.stream.take_up(&self.index);
        if !self.has_begun && !self.index.is_empty() {
            if let Some(end) = self.end_before_dictionary() {
                let (scn, losses) = (self.feed.tables.dictionary_scn, &mut self.feed.capture.losses);
                if follows && !losses.accepts(Loss::Dictionary) {
                    return Ok(Poll::Waiting(format!(
                        "waiting for the logs up to the dictionary's SCN {scn}"
                    )));
                }
                losses.meet(Loss::Dictionary, look_ahead::fault(end, scn), None, &self.files.0.join(", "))?;
            }
            self.go_back_for_added_tables(out)?;
            self.check_start(out)?;
            self.store_selection(out);
            self.has_begun = true;
        }
        let Some(halt) = self.read(out)? else { return Ok(Poll::More) };
        if let Some((_, idle_since)) = self.watch.as_mut().filter(|_| self.decoding.records > had_records) {
            *idle_since = Instant::now();
        }
        if follows { self.wait_at(halt) } else { self.end_at(halt).map(|()| Poll::Ended) }
    }

    fn save(&mut self, out: &mut Emitter, _: bool) {
        if self.progress.incarnation.is_some() {
            if !self.is_feed_behind {
                self.progress.update(&self.decoding);
            }
            self.progress.last_commit = self.feed.last_commit;
            out.set_note(progress::NOTE, Some(&self.progress));
            self.feed.clock.store(out);
            if self.feed.tables.store(out) && self.has_begun {
                self.store_selection(out);
            }
            self.feed.capture.run.detail("Keep Logs From", Some(self.progress.first_needed_logs()));
        }
    }

    fn wait(&mut self) {
        self.watch.iter_mut().for_each(|(watcher, idle_since)| watcher.wait(*idle_since));
    }

    fn uncommitted(&self) -> Option<&dyn Uncommitted> {
        Some(&self.feed.capture.assembler)
    }

    fn finish(&mut self, out: &Emitter, has_succeeded: bool) -> Result<()> {
        if has_succeeded {
            out.report(&plural(self.decoding.records, "redo record"));
            self.report_open();
        } else if self.is_feed_behind {
            tracing::info!("a later run needs the logs from {} on", self.progress.first_needed_logs());
        }
        self.feed.capture.losses.report();
        Ok(())
    }
}

impl<'a> RedoLogs<'a> {
    pub fn open(job: &Job<'a>, capture: Capture, dictionary: &Dictionary, out: &mut Emitter) -> Result<Self> {
        let progress: Progress = out.note(progress::NOTE)?.unwrap_or_default();
        let (files, spill_folder) = (SourceFiles(&job.params.extract.source_files), spill_folder(job));
        let mut decoder = Decoder::new(spill_folder.clone());
        progress.begun.iter().for_each(|begun| decoder.remember_begin(begun.id, &begun.user));
        let stream = Stream::new(&progress.threads, &dictionary.threads);
        let mut feed = Feed::new(capture, out, dictionary, &job.params.extract, &progress)?;
        Ok(Self {
            watch: (!job.options.until_end).then(|| (files.watcher(), Instant::now())),
            files,
            spill_folder,
            index: LogIndex::new(progress.incarnation, dictionary.dbid),
            decoding: Decoding::new(stream, decoder, feed.tables.container, feed.tables.news_of_wanted()),
            feed,
            is_feed_behind: false,
            progress,
            has_begun: false,
        })
    }

    /// What a run that follows is to wait for.
    fn wait_at(&self, halt: Halt) -> Result<Poll> {
        Ok(Poll::Waiting(match halt {
            Halt::Gap(gap) if self.index.still_for() >= GAP_PATIENCE => return Err(self.index.explain(gap)),
            Halt::Gap(gap) => format!("waiting for {gap}, though later logs have arrived"),
            Halt::Short(short) => {
                format!("waiting for {} from block {} on", short.path.display(), short.block)
            }
            // It may be the next log.
            Halt::NoLogs | Halt::Awaits(_) if let Some(fault) = self.index.first_fault() => {
                format!("waiting for a whole log, since {}", fault.message())
            }
            Halt::NoLogs => format!("waiting for a redo log in {}", self.files.0.join(" or ")),
            Halt::Awaits(log) if self.decoding.stream.holds_records() => {
                format!("waiting for {log}, which may hold earlier commits than the other threads'")
            }
            Halt::Awaits(_) => return Ok(Poll::CaughtUp),
        }))
    }

    /// Where the logs end, if DDL may lie between them and a newer dictionary.
    fn end_before_dictionary(&self) -> Option<Scn> {
        let end = self.index.end_scn()?.max(self.progress.last_commit.unwrap_or_default());
        (end < self.feed.tables.dictionary_scn).then_some(end)
    }

    fn check_start(&mut self, out: &mut Emitter) -> Result<()> {
        let wanted = self.feed.capture.unwanted.start_scn().filter(|_| self.progress.incarnation.is_none());
        if let Some((wanted, first)) =
            wanted.zip(self.index.first_scn()).filter(|(wanted, first)| first > wanted)
        {
            return Err(Error::data(format!(
                "capture is to begin at SCN {wanted}, but the logs begin at SCN {first}"
            ))
            .hint(format!(
                "Add the earlier logs. To go without the commits in between, begin with --after-scn {}.",
                first.0 - 1
            )));
        }
        look_ahead::check(&self.index, self.decoding.stream.fork(), &self.feed, &self.spill_folder)?;
        wanted.into_iter().for_each(|wanted| out.captures_from(wanted));
        self.progress.incarnation = self.index.incarnation();
        if let Some(header) = self.index.first_header() {
            let dbid = Some(header.incarnation.dbid.into());
            self.feed.transaction.source =
                source_id(&header.database, dbid, Some(header.resetlogs_scn)).into();
        }
        Ok(())
    }

    /// `None` if the group was told to stop.
    fn read(&mut self, out: &mut Emitter) -> Result<Option<Halt>> {
        let run = self.feed.capture.run.clone();
        if let Err(halt) = self.decoding.stream.peek(&self.index)? {
            return Ok(Some(halt));
        }
        run.working();
        // If the feed fails, a restart begins here.
        self.progress.update(&self.decoding);
        loop {
            let Self { decoding, index, feed, progress, is_feed_behind, .. } = self;
            let halt = decoding.run(index, |recording| {
                let fed = recording.replay(|record, yielded| {
                    progress.reach(record);
                    feed.take(out, record, yielded)
                        .map_err(|error| error.at_input(index.path_of(record.origin).display()))
                });
                *is_feed_behind = fed.is_err();
                let pauses = run.should_stop() || out.is_sync_due();
                fed.map(|()| Reply { wanted: feed.tables.news_of_wanted(), pauses })
            })?;
            if halt.is_some() || run.should_stop() {
                return Ok(halt);
            }
            extract::checkpoint(self, out)?;
        }
    }

    /// At the end of what is there, anything that could not be read is an error.
    fn end_at(&self, halt: Halt) -> Result<()> {
        match halt {
            Halt::Short(shortfall) => Err(shortfall.into()),
            Halt::Gap(gap) => Err(self.index.explain(gap)),
            Halt::NoLogs => Err(self.index.first_fault().unwrap_or_else(|| {
                Error::usage("no input is a redo log, though the tables are given as a JSON dictionary")
                    .hint("Give archived logs. Exported LogMiner rows take CREATE TABLE statements instead.")
            })),
            Halt::Awaits(log) if log.sequence.is_none() => Err(self.index.explain(log)),
            Halt::Awaits(log) => {
                if self.decoding.stream.holds_records() {
                    tracing::warn!(
                        "later commits of the other threads are held back until {log} is given too"
                    );
                }
                self.index.first_fault().map_or(Ok(()), Err)
            }
        }
    }

    fn report_open(&self) {
        let Feed { capture, unseen_begins, .. } = &self.feed;
        if *unseen_begins > 1 {
            tracing::warn!(
                "in all, {unseen_begins} transactions began before the first log and committed in it or later"
            );
        }
        if let Some((id, open)) = capture.assembler.iter().min_by_key(|(_, open)| open.first.scn) {
            tracing::warn!(
                "{} still open at the end; the oldest is {} (SCN {}). A later run completes them, so keep {} and all after it.",
                plural(capture.open().len() as u64, "transaction"),
                id.xid,
                open.first.scn,
                self.progress.first_needed_logs()
            );
        }
    }
}

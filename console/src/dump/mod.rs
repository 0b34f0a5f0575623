//! `trail dump`

mod filter;
mod goldengate;
mod json;
mod search;
mod table;
mod totals;

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use goldengate_source::Defgen;
use groups::text::size;
use groups::{Home, Stop};
use trail::{Entry, Error, Event, Position, Reader, Result, Seqno, Start, TrailPath, Wait, Watcher, disk};

use crate::out::Out;
use crate::progress::Progress;
use crate::trail_files::{FileRange, WHOLE, file_ranges};

const PROGRESS_RECORDS: u64 = 4096;

#[derive(Args)]
pub struct Options {
    /// A trail's prefix, such as dirdat/or, or single files; GoldenGate's too
    #[arg(required = true, value_name = "TRAIL")]
    trails: Vec<PathBuf>,
    /// Prints one JSON object for each change
    #[arg(long)]
    json: bool,
    /// Starts at a record: the 20 digits of its `pos`, SEQUENCE:RBA, or a sequence
    #[arg(long, value_name = "POS")]
    from: Option<Position>,
    /// Prints just the record at this position
    #[arg(long, value_name = "POS", conflicts_with_all = ["from", "limit", "follow", "count"])]
    pos: Option<Position>,
    /// Stops after this many changes
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// Waits at the end for more
    #[arg(long, short)]
    follow: bool,
    /// Prints counts by table and operation in place of the changes
    #[arg(long)]
    count: bool,
    /// Shows each file's header, each transaction, and each column on a line of its own
    #[arg(long, conflicts_with_all = ["json", "count"])]
    headers: bool,
    /// Shows each record's bytes as they lie in the file
    #[arg(long, conflicts_with_all = ["json", "count"])]
    hex: bool,
    /// Also shows changes that are not encrypted after ones that are
    #[arg(long)]
    allow_plain_changes: bool,
    /// The DEFGEN file of a GoldenGate trail that holds no definitions; may repeat
    #[arg(long = "tables", id = "defgen", value_name = "FILE")]
    defgen: Vec<PathBuf>,
    #[command(flatten)]
    filter: filter::Filter,
}

/// One way of showing changes. Each appends its text to `text`.
trait View {
    fn change(&mut self, trail: &TrailPath, entry: &Entry<'_>, text: &mut Vec<u8>) -> Result<()>;

    /// After a change, once it is known where its record ends.
    fn record(
        &mut self,
        _trail: &TrailPath,
        _at: Position,
        _end: Position,
        _text: &mut Vec<u8>,
    ) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, _text: &mut Vec<u8>) {}
}

pub fn execute(options: &Options, home: &Home, out: &mut Out) -> Result<()> {
    let mut file_ranges = file_ranges(home, &options.trails)?;
    let start = options.from.or(options.pos);
    if (start.is_some() || options.follow)
        && file_ranges.iter().any(|other| other.trail != file_ranges[0].trail)
    {
        return Err(
            Error::usage("--from, --pos and --follow take one trail").hint("Name one prefix, or its files.")
        );
    }
    if let Some(start) = start {
        file_ranges.retain(|range| start.seqno <= *range.files.end());
        if !file_ranges.first().is_some_and(|first| first.files.contains(&start.seqno)) {
            return Err(Error::usage(format!("{start} is in none of those files"))
                .hint("Name the trail by its prefix."));
        }
    }
    let view: Box<dyn View> = match options {
        Options { count: true, json, .. } => Box::new(totals::Totals::new(*json)),
        Options { json: true, .. } => Box::new(json::Json),
        Options { headers, hex, .. } => Box::new(table::Table::new(*headers, *hex)),
    };
    let left = if options.pos.is_some() { 1 } else { options.limit.unwrap_or(u64::MAX) };
    let stop = if options.follow { Stop::on_signals()? } else { Stop::default() };
    let mut dump =
        Dump { options, matcher: options.filter.matcher(), view, out, text: Vec::new(), left, stop };
    let defgen: Vec<_> = options.defgen.iter().map(|path| home.path(path)).collect();
    let outcome = file_ranges.iter().try_for_each(|range| match goldengate::has_written(range)? {
        true => dump.goldengate(range, start, Defgen::read(&defgen)?),
        false if defgen.is_empty() => dump.range(range, start),
        false => Err(Error::usage(format!("--tables is for GoldenGate's trails, and {range} is none"))
            .hint("Remove it. --table chooses tables.")),
    });
    dump.view.finish(&mut dump.text);
    dump.out.buffered(&dump.text).and(outcome).and_then(|()| dump.matcher.check_conditions())
}

struct Dump<'a> {
    options: &'a Options,
    matcher: filter::Matcher<'a>,
    view: Box<dyn View>,
    out: &'a mut Out,
    text: Vec<u8>,
    left: u64,
    stop: Stop,
}

impl Dump<'_> {
    fn goes_on(&self) -> bool {
        self.left > 0 && !self.out.is_closed() && !self.stop.is_requested()
    }

    fn range(&mut self, range: &FileRange, start: Option<Position>) -> Result<()> {
        let first = (range.files != WHOLE).then(|| Position::start_of(*range.files.start()));
        let start = start.filter(|start| range.files.contains(&start.seqno)).or(first);
        let mut reader =
            Reader::new(disk::os(), range.trail.clone(), None, start.map_or(Start::First, Start::At))
                .allowing_plain_changes(self.options.allow_plain_changes);
        let mut watcher = self.options.follow.then(|| Watcher::new([range.trail.folder()]));
        let mut announced = Wait::CaughtUp;
        let mut progress = (!self.options.follow).then(|| Progress::new(range)).transpose()?;
        let (mut records, shares_screen) = (0u64, std::io::stdout().is_terminal());
        let is_past = |reader: &Reader| reader.position().is_some_and(|at| at.seqno > *range.files.end());
        while self.goes_on() && !is_past(&reader) {
            records += 1;
            if let Some((progress, at)) =
                progress.as_mut().filter(|_| records % PROGRESS_RECORDS == 0).zip(reader.reached())
            {
                progress.at(at);
            }
            match reader.read()? {
                Event::Change(entry)
                    if range.files.contains(&entry.position.seqno) && self.matcher.admits(&entry) =>
                {
                    let at = entry.position;
                    self.view.change(&range.trail, &entry, &mut self.text)?;
                    self.view.record(&range.trail, at, reader.position().unwrap_or(at), &mut self.text)?;
                    self.out.buffered(&self.text)?;
                    if let Some(progress) =
                        progress.as_ref().filter(|_| shares_screen && !self.text.is_empty())
                    {
                        progress.hidden_for(|| self.out.flush())?;
                    }
                    self.text.clear();
                    self.left -= 1;
                }
                Event::Wait(wait) => {
                    progress = None;
                    let Some(watcher) = &mut watcher else { return end(range, &reader, wait) };
                    if !matches!(wait, Wait::CaughtUp | Wait::Unmarked { .. }) && wait != announced {
                        tracing::info!("{wait}");
                        announced = wait;
                    }
                    self.out.flush()?;
                    watcher.wait(Instant::now());
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// A file's last transactions are marked as durable only in the next one. The user is told if they are left out.
fn end(range: &FileRange, reader: &Reader, wait: Wait) -> Result<()> {
    const TRAILER_BYTES: u64 = 22;
    let needs_next_file = match (&wait, &range.trail) {
        (Wait::CaughtUp, TrailPath::Single(_)) | (Wait::NextFile { .. }, _) => true,
        (Wait::Gap { file, .. }, trail) => *file == trail.file(range.files.end().next(), trail::Digits::Six),
        _ => false,
    };
    let Some(at) = reader.reached().filter(|_| needs_next_file) else { return wait.into_end() };
    let later = range.sizes()?.into_iter().filter(|(seqno, _)| *seqno >= at.seqno).map(|(_, len)| len);
    let unread = later.sum::<u64>().saturating_sub(at.rba.0 + TRAILER_BYTES);
    if unread > 0 && at.seqno != Seqno::SINGLE {
        tracing::warn!(
            "the {} after {at} are not shown: what says that they are whole and durable lies in a later file of the trail, which is not here",
            size(unread)
        );
    }
    Ok(())
}

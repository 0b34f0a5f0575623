//! `trail dump` of the files that GoldenGate has written.

use std::path::PathBuf;
use std::time::Instant;

use goldengate_source::{Defgen, Found, Halt, Next, Reader, is_trail_file};
use trail::{Entry, Error, Position, Result, Seqno, TrailPath, Watcher, disk};

use super::Dump;
use crate::trail_files::FileRange;

fn files(range: &FileRange) -> Result<Vec<PathBuf>> {
    let all = range.trail.list(&*disk::os())?.into_iter();
    Ok(all.filter(|(seqno, _)| range.files.contains(seqno)).map(|(_, path)| path).collect())
}

pub fn has_written(range: &FileRange) -> Result<bool> {
    files(range)?.first().map_or(Ok(false), |first| is_trail_file(first))
}

impl Dump<'_> {
    /// Shows whole transactions, repeated ones too. After a fault it goes on, since it is how one looks past it.
    pub(super) fn goldengate(
        &mut self,
        range: &FileRange,
        start: Option<Position>,
        defgen: Defgen,
    ) -> Result<()> {
        // The transaction at `start` may begin in the file before.
        let first =
            start.map(|start| Seqno(start.seqno.0.saturating_sub(u32::from(!start.is_start_of_file()))));
        let first = range.sizes()?.into_iter().map(|(seqno, _)| seqno).find(|seqno| first == Some(*seqno));
        let mut reader = Reader::new(&files(range)?, first, defgen, self.options.follow)?;
        let mut watcher = self.options.follow.then(|| Watcher::new([range.trail.folder()]));
        let (filter, start) = (&self.options.filter, start.unwrap_or_default());
        let (mut listed, mut announced, mut faults) = (Instant::now(), Halt::CaughtUp, 0);
        while self.goes_on() {
            let mut is_passable = false;
            let outcome = match reader.advance()? {
                Next::Restart | Next::File { .. } => Ok(()),
                Next::Halt(halt) => {
                    let Some(watcher) = &mut watcher else {
                        reader.end_at(&halt)?;
                        break;
                    };
                    if std::mem::replace(&mut announced, halt.clone()) != halt && halt != Halt::CaughtUp {
                        tracing::info!("waiting for {halt}");
                    }
                    self.out.flush()?;
                    watcher.wait(std::mem::replace(&mut listed, Instant::now()));
                    reader.refresh(&files(range)?)?;
                    continue;
                }
                _ if reader.position() <= start => Ok(()),
                Next::Unfinished(transaction, place) => {
                    tracing::warn!("{place}: {transaction} breaks off, so it is not shown");
                    Ok(())
                }
                Next::Stray(fault) => {
                    is_passable = true;
                    Err(fault)
                }
                Next::Whole(transaction) => {
                    let mut indexes = 0..;
                    let show = |Found { file, position, end, table, change }: Found<'_>| {
                        let entry = Entry::foreign(
                            position,
                            &transaction,
                            indexes.next().unwrap_or(0),
                            table,
                            change,
                        );
                        if self.options.pos.is_some() && position > start && self.left > 0 {
                            self.left = 0;
                            return Err(Error::usage(format!(
                                "no change begins at {start}; the next is at {position}"
                            )));
                        }
                        if position < start || self.left == 0 || !self.matcher.admits(&entry) {
                            return Ok(());
                        }
                        let trail = TrailPath::Single(file.to_owned());
                        self.view.change(&trail, &entry, &mut self.text)?;
                        self.view.record(&trail, position, end, &mut self.text)?;
                        self.left -= 1;
                        self.out.buffered(&std::mem::take(&mut self.text))
                    };
                    let own_fault = |fault| {
                        is_passable = true;
                        fault
                    };
                    reader.changes(&transaction, |name| filter.admits_table(name), own_fault, show)
                }
            };
            match outcome {
                Err(fault) if is_passable && fault.kind() != trail::Kind::Usage => {
                    faults += 1;
                    self.out.flush()?;
                    tracing::warn!("{}; the rest of that transaction is not shown", fault.message());
                }
                other => other?,
            }
        }
        match faults {
            0 => Ok(()),
            _ => {
                Err(Error::data(format!("{} could not be read", groups::text::plural(faults, "transaction")))
                    .hint("docs/tasks/goldengate-trails.md says what can."))
            }
        }
    }
}

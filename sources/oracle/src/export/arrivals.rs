//! Finds the files that are new or have grown, and reads them in their order.

use std::path::{Path, PathBuf};

use extract::{Emitter, GAP_PATIENCE};
use trail::model::{LogAddress, Scn};
use trail::{Error, Result};

use super::exported::{Ending, Flow};
use super::format::read_rows;
use super::inputs::{Fingerprint, Input};
use super::overlap::{OverlapFilter, Reach};
use super::text::Spot;
use super::{Exports, Stamp, reaches_before, stamp};

impl Exports<'_> {
    /// Returns the file and line of a row that is cut off, at which reading has halted.
    pub(super) fn read_what_is_new(
        &mut self,
        out: &mut Emitter,
        listed: &[PathBuf],
    ) -> Result<Option<(PathBuf, u64)>> {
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

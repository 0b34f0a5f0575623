//! Reads one input, and feeds its new rows to the miner.

use std::ops::ControlFlow;
use std::path::PathBuf;

use extract::Emitter;
use groups::text::plural;
use params::Loss;
use trail::{Error, Result};

use super::Exports;
use super::exported::{Ending, Exported, Flow};
use super::format::read_rows;
use super::gap::Gap;
use super::overlap::RowHash;
use super::resume::Landmark;
use super::text::Spot;
use crate::catalog::NoDictionary;
use crate::logminer::{Code, Row, Starts};

/// Looking at the clock costs more than a row.
const ROWS_BETWEEN_LOOKS: u64 = 256;

impl Exports<'_> {
    /// Goes on from `self.at`, as far as the input's fingerprint reaches.
    pub(super) fn read(&mut self, out: &mut Emitter, index: usize) -> Result<Ending> {
        let input = &self.inputs[index];
        let (path, size) = (PathBuf::from(&input.path), input.content.size);
        self.capture.input_names.insert(input.number, input.path.clone());
        self.capture.run.detail("Source File", Some(input.path.clone()));
        let is_final = !self.follows || index + 1 < self.inputs.len();
        let from = Spot { offset: self.at.offset, line: self.at.line.number };
        self.has_unread = true;
        let typing = self.capture.typing();
        let (mut ending, end) = read_rows(&path, size, from, is_final, Some(&typing), |row, spot| {
            self.row(out, index, row, spot)
        })?;
        (self.at.offset, self.at.line.number) = (end.offset, end.line);
        // A copy that is still arriving may end anywhere in an overlap.
        if ending == Ending::Whole && !is_final && self.overlap.is_unconfirmed() {
            ending = Ending::Cut;
        }
        if ending == Ending::Whole {
            self.overlap.confirm().map_err(|(error, line)| self.at_line(error, line))?;
            self.has_unread = false;
            let repeats = std::mem::take(&mut self.overlap.repeats);
            if repeats > 0 && !self.is_rereading {
                tracing::warn!(
                    "{}: passed over {} that earlier inputs gave",
                    path.display(),
                    plural(repeats, "row")
                );
            }
        }
        if !self.has_unread && !self.is_rereading && !self.is_on_trial {
            self.inputs[index].store(out);
        }
        Ok(ending)
    }

    fn row(&mut self, out: &mut Emitter, index: usize, exported: &Exported<'_>, spot: Spot) -> Result<Flow> {
        (self.at.offset, self.at.line.number) = (spot.offset, spot.line);
        self.rows += 1;
        if self.rows % ROWS_BETWEEN_LOOKS == 1 {
            self.capture.run.working();
            if self.capture.run.should_stop() {
                return Ok(Flow::Stop);
            }
            if out.is_sync_due() {
                extract::checkpoint(self, out)?;
            }
        }
        let (row, is_later_piece) = (&exported.row, self.earlier_piece != RowHash::default());
        if self.rows == 1 && self.miner.starts.as_ref().is_some_and(Starts::is_unstarted) {
            self.begin_with(out, row)?;
        }
        let hash = if is_later_piece { RowHash::of(row, self.earlier_piece) } else { exported.hash };
        self.earlier_piece = if row.continues { hash } else { RowHash::default() };
        if !self.overlap.is_new(row, hash, spot.line).map_err(|(error, line)| self.at_line(error, line))? {
            return Ok(Flow::Next);
        }
        let is_read_again = self.is_rereading;
        if self.is_rereading {
            self.expected.check(row, self.at).map_err(|error| self.at_line(error, spot.line))?;
            self.is_rereading = !self.expected.is_met() || index + 1 < self.inputs.len();
        }
        if let Some(reached) =
            self.inputs[index].reach.sequence_before_gap(row).filter(|_| !self.miner.is_filtered)
        {
            self.meet_gap(row, reached, spot)?;
        }
        if is_read_again && self.lacks_starts {
            self.miner.starts.iter_mut().for_each(|starts| starts.adopt(row.id));
        }
        if !is_read_again {
            if self.miner.doubts_time(&self.capture, row) {
                self.find_first_pass(index, row, spot);
            }
            self.miner.keep_time(row);
        }
        self.miner.feed(&mut self.capture, out, row, Some(self.at), exported.pretyped, &mut NoDictionary)?;
        self.inputs[index].reach.add(row, hash);
        self.is_on_trial = false;
        if !is_later_piece {
            self.last_row = Some(Landmark { place: self.at, id: row.id, scn: row.scn });
        }
        if row.code == Code::Commit {
            self.at.commits += 1;
            if !self.is_rereading {
                self.last_commit = self.last_row;
            }
        }
        Ok(Flow::Next)
    }

    /// An export does not tell where it was asked to begin, so only its first row shows how far back it reaches.
    fn begin_with(&mut self, out: &mut Emitter, first: &Row<'_>) -> Result<()> {
        let unwanted = self.capture.unwanted;
        self.capture.catalog.begin_at(out, first.scn, &unwanted, &mut self.capture.losses)?;
        if let Some(wanted) = unwanted.start_scn() {
            if first.scn > wanted {
                tracing::warn!(
                    "capture is to begin at SCN {wanted}, but the exports begin only at SCN {}",
                    first.scn
                );
            }
            out.captures_from(wanted.max(first.scn));
        }
        if let Some((wanted, time)) =
            unwanted.before_time.zip(self.miner.instant(first)).filter(|(wanted, time)| time > wanted)
        {
            tracing::warn!("capture is to begin at {wanted}, but the exports begin only at {time}");
        }
        Ok(())
    }

    fn meet_gap(&mut self, row: &Row<'_>, reached: u32, spot: Spot) -> Result<()> {
        let gap = Gap { thread: row.thread, between: (reached, row.address.unwrap_or_default().sequence) };
        let place = format!("{}:{}", self.capture.input_names[&self.at.line.input], spot.line);
        self.capture.losses.meet(Loss::Gaps, gap.fault(), None, &place).map_err(|error| {
            // A file can still come between two others, but not into one.
            self.gap_before_file = self.is_on_trial.then_some(gap);
            error.at(&place)
        })
    }

    /// Reads ahead of a commit in the hour that clocks repeat. If they are yet to be set back, it is of the first pass.
    fn find_first_pass(&mut self, index: usize, commit: &Row<'_>, spot: Spot) {
        let Some(time) = self.miner.local_time(commit).filter(|_| Some(commit.scn) > self.looked_ahead)
        else {
            return;
        };
        let (mut clock, mut flow, mut scn) =
            (self.miner.clock.clone(), ControlFlow::Continue(()), commit.scn);
        clock.not_before(time);
        let present = (PathBuf::from(&self.inputs[index].path), self.inputs[index].content.size, spot);
        let later = self.unread.iter().map(|(path, size)| (path.clone(), *size, Spot::START));
        for (path, size, from) in [present].into_iter().chain(later) {
            let read = read_rows(&path, size, from, !self.follows, None, |Exported { row, .. }, _| {
                // The next file may repeat rows.
                if row.code == Code::Commit
                    && row.scn > scn
                    && let Some(time) = self.miner.local_time(row)
                {
                    (self.looked_ahead, scn, flow) = (Some(scn), row.scn, clock.look_ahead(time));
                }
                Ok(if flow.is_break() { Flow::Stop } else { Flow::Next })
            });
            // Mining meets a bad row again, and reports it once all before it is written.
            if !matches!(read, Ok((Ending::Whole, _))) {
                break;
            }
        }
        if let ControlFlow::Break(Some(until)) = flow {
            self.miner.clock.set_first_pass(until);
        }
    }

    fn at_line(&self, error: Error, line: u64) -> Error {
        error.at_input(format_args!("{}:{line}", self.capture.input_names[&self.at.line.input]))
    }
}

//! Decodes a JSON Lines file ahead of its reader on all cores, and gives the rows back in their order.
//!
//! It is only a short cut. A batch counts only if one of its rows begins just where the reader stands, and
//! what lies between batches is read row by row.

use std::fs::File;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Scope;

use trail::Result;

use super::batch::{Batch, Decoder};
use super::exported::{Exported, Flow};
use super::text::Spot;
use crate::logminer::{BATCHES_AHEAD, typing_threads};
use crate::publish::{Pretyper, Typing};

const STRETCH_BYTES: u64 = 256 << 10;

/// A thread fills the batches that it is handed, so their number bounds how far it gets ahead.
struct Worker {
    empty: Sender<Batch>,
    filled: Receiver<Batch>,
}

pub(super) struct Ahead {
    /// They take the stretches in turn.
    workers: Vec<Worker>,
    taken: usize,
    current: Option<Batch>,
}

impl Ahead {
    /// A row begins at `from`. Dropping the result ends the threads.
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        file: &'scope File,
        from: u64,
        size: u64,
        typing: &Typing,
    ) -> Self {
        let decoder = || Decoder::new(Pretyper::new(typing));
        // What a followed file has gained is mostly too little to pay for a thread.
        if size - from <= STRETCH_BYTES {
            let mut batch = Batch::default();
            decoder().fill(&mut batch, file, from..size, size, true);
            return Self { workers: Vec::new(), taken: 0, current: Some(batch) };
        }
        let threads = typing_threads();
        let start = |index: usize| {
            let ((empty, to_fill), (done, filled), mut decoder) = (channel(), channel(), decoder());
            let starts = (from..size).step_by(STRETCH_BYTES as usize).skip(index).step_by(threads);
            scope.spawn(move || {
                let batches =
                    std::iter::repeat_with(Batch::default).take(BATCHES_AHEAD / threads).chain(to_fill);
                for (start, mut batch) in starts.zip(batches) {
                    decoder.fill(
                        &mut batch,
                        file,
                        start..size.min(start + STRETCH_BYTES),
                        size,
                        start == from,
                    );
                    if done.send(batch).is_err() {
                        break;
                    }
                }
            });
            Worker { empty, filled }
        };
        let mut ahead = Self { workers: (0..threads).map(start).collect(), taken: 0, current: None };
        ahead.advance();
        ahead
    }

    /// Gives `visit` the rows from `from` on, as far as the batches hold them with no gap, and returns
    /// where it ended. That is `from` if they do not hold the first.
    pub fn read(
        &mut self,
        from: Spot,
        visit: &mut impl FnMut(&Exported<'_>, Spot) -> Result<Flow>,
    ) -> Result<(Flow, Spot)> {
        while self.current.as_ref().is_some_and(|batch| batch.end.offset <= from.offset) {
            self.advance();
        }
        let found = self.current.as_ref().and_then(|batch| Some((batch, batch.find(from.offset)?)));
        let Some((batch, mut first)) = found else { return Ok((Flow::Next, from)) };
        let mut reached = Spot { offset: batch.start, line: from.line - batch.get(first).1.line };
        while let Some(batch) = self.current.as_ref().filter(|batch| batch.start == reached.offset) {
            let in_file = |spot: Spot| Spot { line: reached.line + spot.line, ..spot };
            for index in std::mem::take(&mut first)..batch.rows.len() {
                let (row, spot) = batch.get(index);
                if visit(&row, in_file(spot))? == Flow::Stop {
                    return Ok((Flow::Stop, in_file(spot)));
                }
            }
            reached = in_file(batch.end);
            self.advance();
        }
        Ok((Flow::Next, reached))
    }

    fn advance(&mut self) {
        let (used, count) = (self.current.take(), self.workers.len());
        if count == 0 {
            return;
        }
        if let Some(used) = used {
            // A worker that has done its last stretch takes none back.
            self.workers[(self.taken - 1) % count].empty.send(used).ok();
        }
        self.current = self.workers[self.taken % count].filled.recv().ok();
        self.current.iter().for_each(|batch| batch.rows.warm());
        self.taken += 1;
    }
}

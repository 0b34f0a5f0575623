//! Reads, checks and orders a log on a thread of its own while its records are decoded.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use trail::{Error, Result};

use super::{Batch, LogReader, Progress};

const BATCHES_AHEAD: usize = 6;

/// The thread ends with the log, at the first fault or shortfall, or when this is dropped.
#[derive(Debug)]
pub struct ReadAhead {
    filled: Receiver<(Result<Progress>, Batch, u32)>,
    spent: Sender<Batch>,
    next_block: u32,
}

impl ReadAhead {
    pub fn start(mut reader: LogReader) -> Result<Self> {
        let (fill, filled) = mpsc::sync_channel(BATCHES_AHEAD);
        let (spent, reusable) = mpsc::channel::<Batch>();
        let next_block = reader.next_block();
        let read = move || {
            loop {
                let mut batch = reusable.try_recv().unwrap_or_default();
                let progress = reader.read(&mut batch);
                let goes_on = matches!(progress, Ok(Progress::Read));
                if fill.send((progress, batch, reader.next_block())).is_err() || !goes_on {
                    break;
                }
            }
        };
        thread::Builder::new()
            .name("redo-reader".into())
            .spawn(read)
            .map_err(|cause| Error::no_thread("reading redo", &cause))?;
        Ok(Self { filled, spent, next_block })
    }

    /// As [`LogReader::read`]. Do not call it again once it has given anything but [`Progress::Read`].
    pub fn read(&mut self, batch: &mut Batch) -> Result<Progress> {
        let (progress, next, next_block) = self.filled.recv().expect("the thread reports before it ends");
        self.next_block = next_block;
        // After the last batch there is no thread to take one back.
        self.spent.send(std::mem::replace(batch, next)).ok();
        progress
    }

    /// The block that follows the batch last read.
    pub fn next_block(&self) -> u32 {
        self.next_block
    }
}

//! A thread that takes batches in order, behind a channel that is bounded in bytes.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use crate::disk::Disk;
use crate::{Batch, Error, Result};

/// What even an empty batch counts as, since it holds its buffers.
const LEAST_BYTES: usize = 1 << 10;

/// Fresh memory costs more than filling it does.
const MOST_SPARES: usize = 32;

pub trait Consumer: Send + 'static {
    type Step: Send + Sync + 'static;

    /// After a `Break` it gets no more. It keeps the reason for its owner.
    fn consume(&mut self, batch: &Batch<Self::Step>) -> ControlFlow<()>;
}

/// Dropping it gives up the batches that are waiting, and waits for the one that is being consumed.
pub struct Stage<C: Consumer> {
    consumer: Arc<Mutex<C>>,
    runner: Runner<C::Step>,
    /// Sent, and not yet known to be consumed.
    queue: VecDeque<Arc<Batch<C::Step>>>,
    queued_bytes: usize,
    bound: usize,
    consumed: u64,
    has_ended: bool,
    spares: Vec<Batch<C::Step>>,
}

enum Runner<Step> {
    Thread(Worker<Step>),
    /// See [`Disk::scheduler`].
    Inline {
        lag: usize,
    },
}

struct Worker<Step> {
    batches: Option<Sender<Arc<Batch<Step>>>>,
    done: Receiver<()>,
    is_abandoned: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl<Step> Drop for Worker<Step> {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
        self.batches = None;
        if let Some(Err(panic)) = self.thread.take().map(JoinHandle::join)
            && !std::thread::panicking()
        {
            std::panic::resume_unwind(panic);
        }
    }
}

fn lock<C>(consumer: &Mutex<C>) -> MutexGuard<'_, C> {
    // The thread's panic is passed on when it is joined.
    consumer.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<C: Consumer> Stage<C> {
    /// The sender gets at most `bound` bytes ahead.
    pub fn start(name: &str, consumer: C, bound: usize, disk: &dyn Disk) -> Result<Self> {
        let consumer = Arc::new(Mutex::new(consumer));
        let runner = match disk.scheduler() {
            Some(scheduler) => Runner::Inline { lag: scheduler.lag() },
            None => Runner::Thread(Self::spawn(name, consumer.clone())?),
        };
        let (queue, queued_bytes, consumed, has_ended, spares) = Default::default();
        Ok(Self { consumer, runner, queue, queued_bytes, bound, consumed, has_ended, spares })
    }

    fn spawn(name: &str, consumer: Arc<Mutex<C>>) -> Result<Worker<C::Step>> {
        let ((batches, waiting), (report, done)) = (channel::<Arc<Batch<C::Step>>>(), channel());
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let gives_up = is_abandoned.clone();
        let work = move || {
            for batch in waiting {
                if gives_up.load(Ordering::Relaxed) || lock(&consumer).consume(&batch).is_break() {
                    break;
                }
                // The sender reuses it.
                drop(batch);
                if report.send(()).is_err() {
                    break;
                }
            }
        };
        let thread = std::thread::Builder::new()
            .name(name.replace('\0', ""))
            .spawn(work)
            .map_err(|cause| Error::no_thread(name, &cause))?;
        Ok(Worker { batches: Some(batches), done, is_abandoned, thread: Some(thread) })
    }

    /// Waits while too much is queued. Returns the batch's number, for [`Stage::wait_for`].
    pub fn send(&mut self, batch: Arc<Batch<C::Step>>) -> u64 {
        let lag = match &self.runner {
            _ if self.has_ended => return self.consumed,
            Runner::Thread(Worker { batches, .. }) => {
                // If the thread has ended, collecting shows it.
                batches.iter().for_each(|batches| drop(batches.send(batch.clone())));
                usize::MAX
            }
            Runner::Inline { lag } => *lag,
        };
        self.queued_bytes += batch.size().max(LEAST_BYTES);
        self.queue.push_back(batch);
        let number = self.consumed + self.queue.len() as u64;
        while self.collect(self.queued_bytes > self.bound || self.queue.len() > lag) {}
        number
    }

    /// Says whether the consumer has taken that batch and goes on.
    pub fn wait_for(&mut self, number: u64) -> bool {
        while self.consumed < number && self.collect(true) {}
        !self.has_ended
    }

    /// The consumer, once it has taken all that was sent or has ended.
    pub fn drain(&mut self) -> MutexGuard<'_, C> {
        while self.collect(true) {}
        lock(&self.consumer)
    }

    /// Whether it has taken all that was sent, or has ended. It does not wait for a thread.
    pub fn is_drained(&mut self) -> bool {
        while self.collect(matches!(self.runner, Runner::Inline { .. })) {}
        self.queue.is_empty()
    }

    /// Whether the consumer was found to have stopped.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// An empty batch, with the buffers of one that has been consumed if there is one.
    pub fn spare(&mut self) -> Option<Batch<C::Step>> {
        self.spares.pop()
    }

    /// The consumer, without the batches that it has not begun.
    pub fn abandon(self) -> C {
        let Self { consumer, runner, .. } = self;
        drop(runner);
        let consumer = Arc::into_inner(consumer).expect("the thread has ended");
        consumer.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the oldest batch off the queue if it has been consumed, and says whether it did.
    fn collect(&mut self, waits: bool) -> bool {
        let Some(oldest) = self.queue.front() else { return false };
        let goes_on = match &self.runner {
            Runner::Thread(worker) if waits => worker.done.recv().is_ok(),
            Runner::Thread(worker) => match worker.done.try_recv() {
                Err(TryRecvError::Empty) => return false,
                done => done.is_ok(),
            },
            Runner::Inline { .. } if waits => lock(&self.consumer).consume(oldest).is_continue(),
            Runner::Inline { .. } => return false,
        };
        let oldest = self.queue.pop_front().expect("it was just seen");
        self.queued_bytes -= oldest.size().max(LEAST_BYTES);
        self.consumed += 1;
        if let Some(mut batch) = Arc::into_inner(oldest).filter(|_| self.spares.len() < MOST_SPARES) {
            batch.reset();
            self.spares.push(batch);
        }
        if !goes_on {
            self.queue.clear();
            // This passes on the thread's panic, if that is why it ended.
            (self.runner, self.has_ended) = (Runner::Inline { lag: 0 }, true);
        }
        goes_on
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::sync_channel;

    use super::*;
    use crate::disk;

    /// Waits for a permit before each step, and ends at a 0.
    struct Gated(Receiver<()>, Vec<u8>);

    impl Consumer for Gated {
        type Step = u8;

        fn consume(&mut self, batch: &Batch<u8>) -> ControlFlow<()> {
            self.0.recv().unwrap();
            assert_ne!(batch.steps[0], 255, "a consumer's own fault");
            self.1.push(batch.steps[0]);
            if batch.steps[0] == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }

    fn batch(step: u8) -> Arc<Batch<u8>> {
        let mut batch = Batch::default();
        batch.steps.push(step);
        Arc::new(batch)
    }

    #[test]
    fn a_sender_gets_ahead_as_far_as_the_bound_and_no_further() {
        let (permit, permits) = sync_channel(9);
        let mut stage =
            Stage::start("test", Gated(permits, Vec::new()), 3 * LEAST_BYTES, &*disk::os()).unwrap();
        assert_eq!([1, 2, 3].map(|step| stage.send(batch(step))), [1, 2, 3]);
        assert!(!stage.is_drained());
        permit.send(()).unwrap();
        stage.send(batch(4));
        assert_eq!((stage.consumed, stage.queue.len()), (1, 3));
        (0..3).for_each(|_| permit.send(()).unwrap());
        assert_eq!(stage.drain().1, [1, 2, 3, 4]);
    }

    #[test]
    fn a_consumer_that_has_ended_gets_no_more_and_blocks_nobody() {
        let (permit, permits) = sync_channel(9);
        (0..9).for_each(|_| permit.send(()).unwrap());
        let mut stage = Stage::start("test", Gated(permits, Vec::new()), LEAST_BYTES, &*disk::os()).unwrap();
        let last = [1, 0, 2, 3, 4].map(|step| stage.send(batch(step)))[4];
        assert!(!stage.wait_for(last));
        assert_eq!(stage.abandon().1, [1, 0]);
    }

    #[test]
    #[should_panic(expected = "a consumer's own fault")]
    fn a_consumers_panic_reaches_its_owner() {
        let (permit, permits) = sync_channel(1);
        permit.send(()).unwrap();
        let mut stage = Stage::start("test", Gated(permits, Vec::new()), usize::MAX, &*disk::os()).unwrap();
        stage.send(batch(255));
        drop(stage.drain());
    }
}

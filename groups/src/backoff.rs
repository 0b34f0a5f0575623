//! Retries of what is unreachable, with growing pauses. Each shows in the status.

use std::time::{Duration, Instant};

use trail::{Error, Kind, Result};

use crate::Run;
use crate::text::clock;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const REMINDER: Duration = Duration::from_secs(60);
const RETRIES: &str = "retries";

pub struct Backoff {
    run: Run,
    /// Set for work that goes on beside the group's main loop.
    background: Option<String>,
    outage: Option<Outage>,
}

struct Outage {
    began: Instant,
    logged: Option<Instant>,
    pause: Duration,
}

impl Backoff {
    /// For the group's main loop: while it waits, so does the group.
    pub fn new(run: &Run) -> Self {
        Self { run: run.clone(), background: None, outage: None }
    }

    /// For work beside the main loop. Its trouble shows beside the group's activity.
    pub fn background(run: &Run, work: &str) -> Self {
        Self { background: Some(work.to_owned()), ..Self::new(run) }
    }

    /// Gives back any error that is not [`Kind::Unreachable`]. Otherwise it counts a retry, publishes the
    /// cause and pauses, then says whether to try again: `false` once a stop is requested.
    pub fn wait(&mut self, error: Error) -> Result<bool> {
        if error.kind() != Kind::Unreachable {
            return Err(error);
        }
        let outage =
            self.outage.get_or_insert(Outage { began: Instant::now(), logged: None, pause: FIRST_PAUSE });
        if outage.logged.is_none_or(|logged| logged.elapsed() >= REMINDER) {
            outage.logged = Some(Instant::now());
            tracing::warn!("{}; trying again", error.message());
        }
        let reason = format!("retrying for {}: {}", clock(outage.began.elapsed()), error.message());
        self.run.update(|status| status.retries += 1);
        match &self.background {
            Some(work) => self.run.trouble(work, Some(reason)),
            None => {
                self.run.stalled(RETRIES, true);
                self.run.waiting(reason);
            }
        }
        // Jitter keeps groups that failed together from coming back together.
        let pause = outage.pause.mul_f64(0.75 + fastrand::f64() / 4.0);
        outage.pause = (outage.pause * 2).min(LONGEST_PAUSE);
        if let Some(scheduler) = self.run.disk().scheduler() {
            scheduler.pause();
            return Ok(!self.run.should_stop());
        }
        Ok(self.run.stop().sleep(pause))
    }

    /// Call after each success. It costs nothing unless it ends an outage.
    #[inline]
    pub fn reset(&mut self) {
        let Some(outage) = self.outage.take() else { return };
        tracing::info!("going on after an outage of {}", clock(outage.began.elapsed()));
        match &self.background {
            Some(work) => self.run.trouble(work, None),
            None => {
                self.run.stalled(RETRIES, false);
                self.run.working();
            }
        }
    }

    /// Repeats `attempt` while it is unreachable. `None` if a stop came first.
    pub fn retry<T>(&mut self, mut attempt: impl FnMut() -> Result<T>) -> Result<Option<T>> {
        loop {
            match attempt() {
                Ok(value) => {
                    self.reset();
                    return Ok(Some(value));
                }
                Err(error) => {
                    if !self.wait(error)? {
                        return Ok(None);
                    }
                }
            }
        }
    }
}

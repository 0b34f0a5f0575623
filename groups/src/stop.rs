//! A request that a program stop cleanly.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use trail::{Error, Kind, Result};

/// A signal handler can only set a flag, so sleepers look at it this often.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Clones share the request.
#[derive(Clone, Debug, Default)]
pub struct Stop(Arc<AtomicBool>);

impl Stop {
    /// Set by SIGTERM and SIGINT. A second SIGINT ends the process at once, which loses nothing either.
    pub fn on_signals() -> Result<Self> {
        let (stop, interrupted) = (Self::default(), Arc::new(AtomicBool::new(false)));
        flag::register_conditional_default(SIGINT, Arc::clone(&interrupted))
            .and_then(|_| flag::register(SIGINT, interrupted))
            .and_then(|_| flag::register(SIGINT, Arc::clone(&stop.0)))
            .and_then(|_| flag::register(SIGTERM, Arc::clone(&stop.0)))
            .map_err(|cause| Error::new(Kind::Io, format!("cannot handle signals: {cause}")))?;
        Ok(stop)
    }

    pub fn request(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_requested(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// For crates that cannot name this type.
    pub fn flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.0)
    }

    /// Returns false, and early, if a stop is requested.
    pub fn sleep(&self, duration: Duration) -> bool {
        let started = Instant::now();
        while !self.is_requested() {
            match duration.checked_sub(started.elapsed()) {
                Some(left) => std::thread::sleep(left.min(POLL_INTERVAL)),
                None => return true,
            }
        }
        false
    }
}

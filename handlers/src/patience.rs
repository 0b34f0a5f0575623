//! Waits for the calls of an asynchronous client on a handler's own thread, and tells operators of a long wait.

use std::time::{Duration, Instant};

use tokio::runtime::{Handle, Runtime};
use trail::{Error, Result};

use crate::Host;

/// After this, operators are told of the wait and a stop ends it.
const REPORT_WAIT_AFTER: Duration = Duration::from_secs(5);

pub struct Patience {
    runtime: Runtime,
    host: Host,
    limit: Duration,
}

impl Patience {
    pub fn new(host: &Host, limit: Duration) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|cause| Error::no_thread("the network", &cause))?;
        Ok(Self { runtime, host: host.clone(), limit })
    }

    pub fn runtime(&self) -> &Handle {
        self.runtime.handle()
    }

    /// The error is the lack of an answer, which `silence` words.
    pub fn answer<T>(&self, call: impl Future<Output = T>, silence: impl Fn() -> String) -> Result<T> {
        let (started, mut call) = (Instant::now(), std::pin::pin!(call));
        loop {
            let step = async { tokio::time::timeout(Duration::from_millis(250), &mut call).await };
            if let Ok(answer) = self.runtime.block_on(step) {
                if started.elapsed() >= REPORT_WAIT_AFTER {
                    self.host.working();
                }
                return Ok(answer);
            }
            if started.elapsed() >= REPORT_WAIT_AFTER {
                if self.host.should_stop() || started.elapsed() >= self.limit {
                    return Err(Error::unreachable(silence()));
                }
                self.host.waiting(silence());
            }
        }
    }
}

//! What the group's status says that it is doing, while its threads do different things.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

use groups::Run;

/// A handler's wait stays in the status until that handler ends it.
pub struct Activity {
    run: Run,
    waits: Mutex<HashMap<ThreadId, String>>,
}

impl Activity {
    pub fn new(run: &Run) -> Self {
        Self { run: run.clone(), waits: Mutex::default() }
    }

    fn waits(&self) -> MutexGuard<'_, HashMap<ThreadId, String>> {
        self.waits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sets or ends the wait of the handler on this thread.
    pub fn handler_waits(&self, reason: Option<String>) {
        let thread = std::thread::current().id();
        match reason {
            Some(reason) => self.waits().insert(thread, reason),
            None => self.waits().remove(&thread),
        };
        self.working();
    }

    pub fn working(&self) {
        let waits = self.waits();
        self.run.stalled("handlers", !waits.is_empty());
        match waits.values().min() {
            Some(reason) => self.run.waiting(reason),
            None => self.run.working(),
        }
    }

    /// For when the handlers have been dropped.
    pub fn forget_waits(&self) {
        self.waits().clear();
    }
}

//! Sleeps until files change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher as _};

use crate::disk::{Scheduler, SharedDisk};

/// How long a change can go unnoticed where the kernel does not report it, as on NFS.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const COSTLY_LOOK: Duration = Duration::from_millis(5);

/// Wakes its owner when something in a folder is written, and at intervals in any case.
pub struct Watcher {
    /// `None` if the kernel has no watch to give. Polling alone is slower but as correct.
    watcher: Option<RecommendedWatcher>,
    /// Folders that did not exist when last tried.
    unwatched: Vec<PathBuf>,
    woken: Receiver<()>,
    _keeps_channel_open: SyncSender<()>,
    last_cost: Duration,
    scheduler: Option<Arc<dyn Scheduler>>,
}

impl Watcher {
    pub fn new<'a>(folders: impl IntoIterator<Item = &'a Path>) -> Self {
        let (sender, woken) = sync_channel(1);
        let wake = sender.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            // The owner's own reads would wake it for ever.
            if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
                // A full channel means that a wake-up is already due.
                let _ = wake.try_send(());
            }
        });
        let watcher =
            watcher.inspect_err(|cause| tracing::warn!("cannot watch for changes, so polling: {cause}"));
        let unwatched = folders.into_iter().map(Path::to_owned).collect();
        let (watcher, last_cost) = (watcher.ok(), Duration::ZERO);
        let mut this =
            Self { watcher, unwatched, woken, _keeps_channel_open: sender, last_cost, scheduler: None };
        this.watch_new_folders();
        this
    }

    /// Like [`Watcher::new`], for folders that may lie on a simulated disk.
    pub fn on<'a>(disk: &SharedDisk, folders: impl IntoIterator<Item = &'a Path>) -> Self {
        let Some(scheduler) = disk.scheduler() else { return Self::new(folders) };
        let ((sender, woken), (watcher, unwatched, last_cost)) = (sync_channel(1), Default::default());
        Self { watcher, unwatched, woken, _keeps_channel_open: sender, last_cost, scheduler: Some(scheduler) }
    }

    /// Returns when a file may have changed. `last_look` is when the owner began its fruitless look
    /// at the files: costly looks are not repeated at once, however busy the folder is.
    pub fn wait(&mut self, last_look: Instant) {
        if let Some(scheduler) = &self.scheduler {
            return scheduler.pause();
        }
        let cost = last_look.elapsed();
        std::thread::sleep(rest_after([std::mem::replace(&mut self.last_cost, cost), cost]));
        self.watch_new_folders();
        // Being woken and timing out mean the same to the owner: look again.
        let _ = self.woken.recv_timeout(POLL_INTERVAL);
    }

    fn watch_new_folders(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        for folder in self.unwatched.extract_if(.., |folder| folder.is_dir()) {
            if let Err(cause) = watcher.watch(&folder, RecursiveMode::NonRecursive) {
                tracing::warn!("cannot watch {} for changes, so polling: {cause}", folder.display());
            }
        }
    }
}

/// One slow look proves nothing: its owner may have committed, or lost its core.
fn rest_after([earlier, last]: [Duration; 2]) -> Duration {
    let cost = earlier.min(last);
    if cost > COSTLY_LOOK { (4 * cost).min(POLL_INTERVAL) } else { Duration::ZERO }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_two_costly_looks_in_a_row_delay_the_next() {
        let rests = [[0, 30], [30, 1], [30, 10], [900, 900]]
            .map(|costs| rest_after(costs.map(Duration::from_millis)).as_millis());
        assert_eq!(rests, [0, 0, 40, 250]);
    }
}

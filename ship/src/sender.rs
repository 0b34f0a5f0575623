//! A sender's state across connections: its hold, its retries, and what it publishes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use groups::{Backoff, Checkpointed, Run};
use trail::disk::{self, LockGuard, hidden_sibling};
use trail::mirror::Newest;
use trail::mirror::Original;
use trail::{Error, IoContext, Kind, Position, Result, TrailId, TrailPath, Wait, Watcher};

use crate::{Ending, Hold, Role, Shipment};

/// How long a sender that is to end once all is shipped waits for a receiver.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Sender<'a> {
    pub shipment: &'a Shipment,
    pub ending: &'a Ending,
    run: &'a Run,
    destination: String,
    backoff: Backoff,
    last_progress: Instant,
    /// What the receiver had when the last connection began.
    last_held: Option<Position>,
    last_wait: Option<Wait>,
    hold: Hold,
    stored: Option<Position>,
    _lock: LockGuard,
}

impl<'a> Sender<'a> {
    pub fn new(shipment: &'a Shipment, run: &'a Run, ending: &'a Ending) -> Result<Self> {
        let (fresh, destination) =
            (shipment.hold(run.name().map(|name| name.as_str())), shipment.destination());
        let file = fresh.file(run.home());
        run.home().folder(groups::Folder::Checkpoints)?;
        let lock_path: PathBuf = hidden_sibling(file.path(), "lock");
        let _lock = disk::os().try_lock(&lock_path).doing("lock", &lock_path)?.ok_or_else(|| {
            Error::new(Kind::Io, format!("another process is shipping {} to {destination}", shipment.trail))
                .hint("Stop that one first.")
        })?;
        let known = file.load().unwrap_or_else(|error| {
            tracing::warn!("{}; the receiver will say where to go on", error.message());
            None
        });
        let hold = known.unwrap_or(fresh);
        file.store(&hold)?;
        let backoff = if matches!(shipment.role, Role::Main) {
            Backoff::new(run)
        } else {
            Backoff::background(run, &destination)
        };
        let (stored, last_progress) = (hold.acknowledged, Instant::now());
        Ok(Self {
            shipment,
            ending,
            run,
            destination,
            backoff,
            last_progress,
            last_held: stored,
            last_wait: None,
            hold,
            stored,
            _lock,
        })
    }

    /// `None` if it is time to end.
    pub fn wait_for_files(&mut self) -> Result<Option<Original>> {
        let Shipment { trail, first, .. } = self.shipment;
        let mut watcher = None;
        while !self.is_overdue() {
            let is_last = self.ending.is_requested();
            match Original::open(disk::os(), trail.clone(), *first)? {
                Ok(source) => return Ok(Some(source)),
                Err(wait) if is_last => return self.end(wait).map(|()| None),
                Err(wait) => self.idle(&wait),
            }
            watcher.get_or_insert_with(|| Watcher::new([trail.folder()])).wait(Instant::now());
        }
        Ok(None)
    }

    /// Whether to try again.
    pub fn pause_after(&mut self, error: Error) -> Result<bool> {
        if error.kind() == Kind::Unreachable && self.ending.has_deadline() {
            return Ok(false);
        }
        if error.kind() == Kind::Unreachable
            && self.ending.is_requested()
            && self.last_progress.elapsed() > DRAIN_TIMEOUT
        {
            return Err(
                error.hint("Check that the receiver runs, then run this again. It goes on where it stopped.")
            );
        }
        self.backoff.wait(error)
    }

    pub fn is_overdue(&self) -> bool {
        if matches!(self.shipment.role, Role::Main) && self.run.should_stop() {
            self.ending.soon();
        }
        self.ending.is_overdue()
    }

    pub fn end(&self, wait: Wait) -> Result<()> {
        if self.ending.has_deadline() { Ok(()) } else { wait.into_end() }
    }

    pub fn working(&self) {
        match self.shipment.role {
            Role::Main => self.run.working(),
            _ => self.run.trouble(&format!("{} source", self.destination), None),
        }
    }

    pub fn idle(&mut self, wait: &Wait) {
        let is_stuck = !matches!(wait, Wait::CaughtUp | Wait::Unmarked { .. });
        if self.last_wait.replace(wait.clone()).as_ref() != Some(wait) && is_stuck {
            tracing::info!("shipping is {wait}");
        }
        match self.shipment.role {
            Role::Main => self.run.idle(wait),
            _ => self.run.trouble(
                &format!("{} source", self.destination),
                is_stuck.then(|| format!("shipping is {wait}")),
            ),
        }
    }

    /// The receiver has stored something, or has all that there is.
    pub fn note_progress(&mut self) {
        self.backoff.reset();
        self.last_progress = Instant::now();
    }

    /// The hold moves back at once if the receiver has lost something. Only acknowledgements move it on.
    pub fn receiver_holds(&mut self, id: TrailId, end: Option<Position>) -> Result<()> {
        // A connection may be cut before its first acknowledgement, although the receiver stored more.
        if std::mem::replace(&mut self.last_held, end) < end {
            self.note_progress();
        }
        let is_same_trail = self.hold.id.replace(id) == Some(id);
        self.hold.acknowledged = self.hold.acknowledged.min(end).filter(|_| is_same_trail);
        self.store_hold()
    }

    pub fn acknowledged(&mut self, end: Option<Position>, bytes: u64, newest: Option<Newest>) -> Result<()> {
        self.run.shipped(bytes);
        self.hold.acknowledged = end;
        if let Some(end) = end {
            self.run.wrote(&self.destination, end);
        }
        if matches!(self.shipment.role, Role::Main) {
            let commit_time = newest.map(|newest| newest.commit_time);
            if let Some((time, every)) = commit_time.zip(newest.and_then(|newest| newest.heartbeat_interval))
            {
                self.run.saw_heartbeat(time, every);
            }
            self.run.checkpointed(Checkpointed { position: end, commit_time, ..Checkpointed::default() });
        }
        // Purging goes by files, so only a change of file is worth a sync.
        if end.map(|end| end.seqno) != self.stored.map(|stored| stored.seqno) {
            self.store_hold()?;
            self.empty_outbox()?;
        }
        Ok(())
    }

    /// Returns how far the receiver is known to have got.
    pub fn finish(mut self) -> Result<Option<Position>> {
        self.store_hold().map(|()| self.hold.acknowledged)
    }

    fn store_hold(&mut self) -> Result<()> {
        if self.stored != self.hold.acknowledged {
            self.hold.file(self.run.home()).store(&self.hold)?;
            self.stored = self.hold.acknowledged;
        }
        Ok(())
    }

    /// The file before the acknowledged one stays too: the trail's writer may resume from it.
    fn empty_outbox(&self) -> Result<()> {
        let (Role::Outbox(still_needed), TrailPath::Series(_), Some(end)) =
            (self.shipment.role, &self.shipment.trail, self.stored)
        else {
            return Ok(());
        };
        let (disk, trail) = (disk::os(), &self.shipment.trail);
        let needed = still_needed(trail).map_or(end.seqno, |needed| needed.min(end.seqno));
        for (_, path) in trail.list(&*disk)?.into_iter().filter(|(seqno, _)| seqno.next() < needed) {
            disk::remove_oldest(&*disk, &path)?;
        }
        Ok(())
    }
}

//! A process that waits to run a group when the one that runs it has died.
//!
//! The group's lock decides who runs it, so a standby needs no fencing of its own. A frozen process would keep that
//! lock, so the [`Watchdog`] has the kernel end it.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;
use trail::{Error, IoContext, Kind, Result, disk};

use crate::status_file::last_status;
use crate::{Folder, GroupLock, GroupName, Home, State, Stop};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Far below the 90 seconds after which an NFS server gives a silent host's locks away.
const FROZEN_LIMIT: Duration = Duration::from_secs(10);

/// Set in a process that has stood by. Its run takes it over, so that no signal is lost in between.
pub(crate) static STOP: OnceLock<Stop> = OnceLock::new();
/// Whether this process has had the group.
pub(crate) static HAS_RUN: AtomicBool = AtomicBool::new(false);

/// Calls `run` once the group is free, and again if another standby was quicker. A stop ends the wait.
pub fn stand_by(home: &Home, name: &GroupName, mut run: impl FnMut() -> Result<()>) -> Result<()> {
    let stop = Stop::on_signals()?;
    let stop = STOP.get_or_init(|| stop);
    let is_held = || last_status(home, name).is_some_and(|last| last.state == State::Stopped && last.is_held);
    let (mut sign, mut was_held) = (None, false);
    loop {
        // The lock comes first, since a process publishes its end before it lets go.
        let (is_free, is_held) = (GroupLock::is_free(home, name)?, is_held());
        if !std::mem::replace(&mut was_held, is_held) && is_held {
            tracing::warn!(
                "an operator has stopped {name}, so standbys wait until START, or a run without --standby"
            );
        }
        if is_free && !is_held {
            if sign.take().is_some() {
                tracing::info!("taking {name} over");
            }
            let exists = || home.groups().map(|groups| groups.iter().any(|(_, known)| known == name));
            let existed = exists()?;
            let outcome = run();
            let is_added_meanwhile = !existed && exists()?;
            let has_lost =
                !HAS_RUN.load(Ordering::Relaxed) && (is_added_meanwhile || !GroupLock::is_free(home, name)?);
            if outcome.is_ok() || !has_lost {
                return outcome;
            }
        }
        if sign.is_none() {
            sign = Some(Sign::put_up(home, name)?);
            tracing::info!("standing by for {name}");
        }
        if !stop.sleep(LOOK_EVERY) {
            return Ok(());
        }
    }
}

/// A locked file that shows a standby to others.
struct Sign {
    path: PathBuf,
    _file: File,
}

fn signs_folder(home: &Home, name: &GroupName) -> PathBuf {
    home.group_file(Folder::Processes, name, "standbys")
}

impl Sign {
    fn put_up(home: &Home, name: &GroupName) -> Result<Self> {
        let folder = signs_folder(home, name);
        std::fs::create_dir_all(&folder).doing("create", &folder)?;
        // Those of standbys that were killed.
        for (path, _) in signs(home, name)?.into_iter().filter(|(_, is_locked)| !is_locked) {
            std::fs::remove_file(&path).if_present("remove", &path)?;
        }
        let host = params::host_name().replace('/', "_");
        let own = format!("{}.{:08x}.{host}", std::process::id(), fastrand::u32(..));
        // It gets its name once it is locked, so that nobody clears it away.
        let (hidden, path) = (folder.join(format!(".{own}")), folder.join(own));
        let file =
            File::create(&hidden).and_then(|file| file.lock().map(|()| file)).doing("create", &hidden)?;
        std::fs::rename(&hidden, &path).doing("rename", &hidden)?;
        Ok(Self { path, _file: file })
    }
}

impl Drop for Sign {
    fn drop(&mut self) {
        // One that stays is unlocked, so it does not count, and the next standby removes it.
        let _ = std::fs::remove_file(&self.path);
    }
}

/// Each with whether its process lives.
fn signs(home: &Home, name: &GroupName) -> Result<Vec<(PathBuf, bool)>> {
    let (folder, mut signs) = (signs_folder(home, name), Vec::new());
    let names = disk::os().list(&folder).if_present("list", &folder)?.unwrap_or_default();
    for path in names.iter().filter(|name| !name.starts_with('.')).map(|name| folder.join(name)) {
        let Some(file) = File::open(&path).if_present("open", &path)? else { continue };
        match file.try_lock_shared() {
            Err(TryLockError::Error(cause)) => return Err(Error::io("lock", &path, &cause)),
            outcome => signs.push((path, outcome.is_err())),
        }
    }
    Ok(signs)
}

/// Each as `process 7 on HOST`.
pub(crate) fn standbys(home: &Home, name: &GroupName) -> Result<Vec<String>> {
    let describe = |(path, _): (PathBuf, bool)| {
        let (pid, rest) = path.file_name()?.to_str()?.split_once('.')?;
        Some(format!("process {pid} on {}", rest.split_once('.')?.1))
    };
    let mut found: Vec<_> =
        signs(home, name)?.into_iter().filter(|sign| sign.1).filter_map(describe).collect();
    found.sort();
    Ok(found)
}

/// A kernel timer that sends this process SIGKILL unless it is fed. That also ends a process which is stopped.
#[derive(Default)]
pub(crate) struct Watchdog(Option<Timer>);

impl Watchdog {
    /// It runs only where a standby could take over, so that a lone group may be paused.
    pub fn feed(&mut self, home: &Home, name: &GroupName) -> Result<()> {
        if STOP.get().is_none() && standbys(home, name).is_ok_and(|all| all.is_empty()) {
            self.0 = None;
            return Ok(());
        }
        let failed =
            |cause| Error::new(Kind::Io, format!("cannot set the timer that ends a frozen group: {cause}"));
        let timer = match &mut self.0 {
            Some(timer) => timer,
            none => {
                if std::process::id() == 1 {
                    tracing::warn!(
                        "no standby can take over if this process freezes, since it is process 1; run it under an init"
                    );
                }
                let kill = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGKILL, si_value: 0 });
                // This clock goes on while the host is suspended.
                none.insert(Timer::new(ClockId::CLOCK_BOOTTIME, kill).map_err(failed)?)
            }
        };
        timer.set(Expiration::OneShot(FROZEN_LIMIT.into()), TimerSetTimeFlags::empty()).map_err(failed)
    }
}

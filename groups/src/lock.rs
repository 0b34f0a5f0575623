//! Locks that the kernel gives up when their process ends, so that none is ever stale.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use trail::disk::{self, LockGuard};
use trail::{Error, IoContext, Kind, Result};

use crate::{Folder, GroupName, Home};

const HANDOVER: Duration = Duration::from_secs(2);

/// The right to run a group or to change its checkpoint. `add`, `alter` and `delete` hold it too.
pub struct GroupLock {
    _guard: LockGuard,
}

impl GroupLock {
    pub(crate) fn is_free(home: &Home, group: &GroupName) -> Result<bool> {
        let path = lock_file(home, group)?;
        disk::os().try_lock(&path).doing("lock", &path).map(|guard| guard.is_some())
    }

    pub fn take(home: &Home, group: &GroupName) -> Result<Self> {
        let path = lock_file(home, group)?;
        let started = Instant::now();
        // A process that has just shown as ended may hold the lock a moment longer.
        while started.elapsed() < HANDOVER {
            if let Some(guard) = disk::os().try_lock(&path).doing("lock", &path)? {
                return Ok(Self { _guard: guard });
            }
            if running_process(home, group)?.is_some() {
                break;
            }
            std::thread::sleep(HANDOVER / 200);
        }
        Err(match running_process(home, group)? {
            Some(pid) => Error::new(Kind::Io, format!("{group} is already running, as process {pid}"))
                .hint(format!("Stop it first: trail shell -c 'stop {}'", group.lower())),
            None => Error::new(Kind::Io, format!("another command is working on {group}"))
                .hint("Try again when that has ended."),
        })
    }
}

fn lock_file(home: &Home, group: &GroupName) -> Result<PathBuf> {
    home.folder(Folder::Processes)?;
    Ok(home.group_file(Folder::Processes, group, "lock"))
}

/// Shows that the group runs. It is separate from [`GroupLock`], so that a status check never keeps a group from starting.
pub(crate) struct PidFile {
    _file: File,
}

impl PidFile {
    pub fn hold(home: &Home, group: &GroupName, _only_one: &GroupLock) -> Result<Self> {
        let path = home.group_file(Folder::Processes, group, "pid");
        let mut file = File::create(&path).doing("create", &path)?;
        writeln!(file, "{}\n{}", std::process::id(), process_space()).doing("write", &path)?;
        file.lock().doing("lock", &path)?;
        Ok(Self { _file: file })
    }
}

/// The host's boot and the container, within which a process id means something.
fn process_space() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

pub(crate) fn running_process(home: &Home, group: &GroupName) -> Result<Option<u32>> {
    Ok(held_pid_file(home, group)?.and_then(|text| text.lines().next()?.parse().ok()))
}

/// Whether the group runs on another host, or in another container.
pub(crate) fn runs_elsewhere(home: &Home, group: &GroupName) -> Result<bool> {
    Ok(held_pid_file(home, group)?
        .is_some_and(|text| text.lines().nth(1).is_some_and(|space| space != process_space())))
}

fn held_pid_file(home: &Home, group: &GroupName) -> Result<Option<String>> {
    let path = home.group_file(Folder::Processes, group, "pid");
    let Some(mut file) = File::open(&path).if_present("open", &path)? else { return Ok(None) };
    match file.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(Error::io("lock", &path, &cause)),
        Err(TryLockError::WouldBlock) => {
            let mut text = String::new();
            file.read_to_string(&mut text).doing("read", &path)?;
            Ok(Some(text))
        }
    }
}

//! Locks that the kernel gives up when their process ends, so that none is ever stale.

use std::fs::{File, TryLockError};
use std::io::{Read, Write};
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
    pub fn take(home: &Home, group: &GroupName) -> Result<Self> {
        home.folder(Folder::Processes)?;
        let path = home.group_file(Folder::Processes, group, "lock");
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

/// Shows that the group runs. It is separate from [`GroupLock`], so that a status check never keeps a group from starting.
pub(crate) struct PidFile {
    _file: File,
}

impl PidFile {
    pub fn hold(home: &Home, group: &GroupName, _only_one: &GroupLock) -> Result<Self> {
        let path = home.group_file(Folder::Processes, group, "pid");
        let mut file = File::create(&path).doing("create", &path)?;
        writeln!(file, "{}", std::process::id()).doing("write", &path)?;
        file.lock().doing("lock", &path)?;
        Ok(Self { _file: file })
    }
}

pub(crate) fn running_process(home: &Home, group: &GroupName) -> Result<Option<u32>> {
    let path = home.group_file(Folder::Processes, group, "pid");
    let Some(mut file) = File::open(&path).if_present("open", &path)? else { return Ok(None) };
    match file.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(Error::io("lock", &path, &cause)),
        Err(TryLockError::WouldBlock) => {
            let mut text = String::new();
            file.read_to_string(&mut text).doing("read", &path)?;
            Ok(text.trim().parse().ok())
        }
    }
}

//! The file in `dirpcs` in which a group publishes its status.

use std::path::{Path, PathBuf};

use trail::disk::{self, hidden_sibling};
use trail::{CheckpointFile, IoContext, Result, Stored};

use crate::{Checkpointed, Folder, GroupLock, GroupName, Home, Status, shares};

pub(crate) fn status_file(home: &Home, name: &GroupName) -> PathBuf {
    home.group_file(Folder::Processes, name, "status")
}

/// Not synced: nothing resumes from it.
pub(crate) fn write_status(path: &Path, status: &Status) -> Result<()> {
    let temporary = hidden_sibling(path, "tmp");
    std::fs::write(&temporary, status.to_bytes()).doing("write", &temporary)?;
    std::fs::rename(&temporary, path).doing("rename", &temporary)
}

/// A torn one counts as none: nothing resumes from it.
pub(crate) fn last_status(home: &Home, name: &GroupName) -> Option<Status> {
    CheckpointFile::new(disk::os(), status_file(home, name)).load().ok().flatten()
}

/// Drops what earlier runs left of their status. For `add` and `delete`. A `@RANGE` stays, as the targets' positions do.
pub fn forget(home: &Home, name: &GroupName, stopped: &GroupLock) -> Result<()> {
    if shares::share_totals(home, name)?.is_empty() {
        shares::forget_shares(home, name, stopped)?;
    }
    let path = status_file(home, name);
    std::fs::remove_file(&path).if_present("remove", &path).map(drop)
}

/// Drops the position that earlier runs published. For `alter`.
pub fn forget_position(home: &Home, name: &GroupName, _stopped: &GroupLock) -> Result<()> {
    let Some(status) = last_status(home, name) else { return Ok(()) };
    write_status(&status_file(home, name), &Status { checkpoint: Checkpointed::default(), ..status })
}

/// For a group that is given another trail, which may have none.
pub fn forget_heartbeats(home: &Home, name: &GroupName, _stopped: &GroupLock) -> Result<()> {
    let Some(status) = last_status(home, name) else { return Ok(()) };
    write_status(&status_file(home, name), &Status { heartbeat: None, source_time: None, ..status })
}

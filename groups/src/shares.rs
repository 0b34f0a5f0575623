//! `dirchk/NAME.shares`: the `@RANGE` shares that a group has run with.
//!
//! Groups that share a trail each have their own position. A row that a new share moves from a group that is behind
//! to one that is ahead would lose the changes between the two.

use std::collections::BTreeSet;

use params::{Params, ShareChange, Shares};
use trail::disk::SharedDisk;
use trail::{CheckpointFile, Error, Kind, Result, disk};

use crate::{Folder, GroupLock, GroupName, Home, Program};

fn file(disk: SharedDisk, home: &Home, name: &GroupName) -> CheckpointFile<Shares> {
    CheckpointFile::new(disk, home.group_file(Folder::Checkpoints, name, "shares"))
}

/// Fails if the group has run with other shares.
pub(crate) fn keep(
    disk: SharedDisk,
    home: &Home,
    (program, name): (Program, &GroupName),
    params: &Params,
) -> Result<()> {
    let (file, shares) = (file(disk, home, name), Shares::of(params));
    let alter = format!("{} alter {} --forget-shares", program.command(), name.lower());
    let stored = file.load().map_err(|error| match error.kind() {
        Kind::Damaged => error.hint(format!("If no @RANGE has changed since the group last ran: {alter}")),
        _ => error,
    })?;
    if let Some(ShareChange { table, old, new }) =
        stored.as_ref().and_then(|stored| stored.change_to(&shares))
    {
        return Err(Error::usage(format!(
            "{program} {name} has run with {old} for {table}, and is now to take {new}: rows that change their group \
             would lose or repeat the changes between the two groups' positions"
        ))
        .hint(format!(
            "Put the earlier shares back. To change them, stop the extract that reads the database, and run all later \
             groups until they have caught up. Then give each its new share, with: {alter}. Delete any group that is \
             left over, and add any new one at the position that `info` shows for the others. If a share was deleted \
             before it had caught up, load the targets again."
        )));
    }
    if stored.as_ref() == Some(&shares) { Ok(()) } else { file.store(&shares) }
}

/// Among how many groups this one has shared tables. A damaged record tells nothing, and stops its own group.
pub fn share_totals(home: &Home, name: &GroupName) -> Result<BTreeSet<u64>> {
    match file(disk::os(), home, name).load() {
        Err(error) if error.kind() == Kind::Damaged => Ok(BTreeSet::new()),
        stored => Ok(stored?.map(|shares| shares.totals()).unwrap_or_default()),
    }
}

/// The group's next start takes the shares that it is then given.
pub fn forget_shares(home: &Home, name: &GroupName, _stopped: &GroupLock) -> Result<()> {
    file(disk::os(), home, name).remove()
}

//! Removes the states of a group that is deleted.

use std::path::{Path, PathBuf};

use trail::{CheckpointFile, IoContext, Result, disk};

use super::ledger::FileState;

/// Gives those that stay because unfinished files depend on them. Receipts stay with the files that they describe.
pub(crate) fn forget(home: &Path, states: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut kept = Vec::new();
    for path in states {
        let file = CheckpointFile::<FileState>::new(disk::os(), path.clone());
        // One that cannot be read may list some too.
        let Some(state) = file.load().ok().flatten().filter(|state| state.files.is_empty()) else {
            kept.push(path);
            continue;
        };
        if let Some(receipt) = state.local_receipt.as_ref().map(|receipt| home.join(receipt)) {
            let receipt = CheckpointFile::<FileState>::new(disk::os(), receipt);
            if let Some(state) = receipt.load()? {
                receipt.store(&FileState { is_of_deleted_group: true, ..state })?;
            }
        }
        let spools = path.with_extension("spool");
        std::fs::remove_dir_all(&spools).if_present("remove", &spools)?;
        file.remove()?;
    }
    Ok(kept)
}

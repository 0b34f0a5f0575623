//! Removes what file handlers keep for a group that is deleted.

use std::path::{Path, PathBuf};

use params::Properties;
use trail::{CheckpointFile, IoContext, Result, disk};

use super::ledger::FileState;
use super::{STATE_FOLDER, STATE_FOLDER_KEY};

/// Removes the state of each file and HDFS handler that the group has ever had, in the default folder and in those
/// that `properties` name. Gives the states that stay because unfinished files depend on them. Receipts stay with
/// the files that they describe.
pub fn forget_files(home: &Path, group: &str, properties: Option<&Properties>) -> Result<Vec<PathBuf>> {
    let mut folders = vec![home.join(STATE_FOLDER)];
    if let Some(root) = properties.map(|properties| properties.scope("")) {
        let folder_of = |name: &str| root.text(&format!("gg.handler.{name}.{STATE_FOLDER_KEY}"));
        let named = root.list("gg.handlerlist").unwrap_or_default().into_iter().filter_map(folder_of);
        folders.extend(named.map(|folder| home.join(folder)));
    }
    folders.sort();
    folders.dedup();
    let (disk, mut kept) = (disk::os(), Vec::new());
    for folder in folders {
        let mut names = disk.list(&folder).if_present("list", &folder)?.unwrap_or_default();
        names.retain(|name| name.starts_with(&format!("{group}.")) && name.ends_with(".files"));
        names.sort();
        for path in names.iter().map(|name| folder.join(name)) {
            let file = CheckpointFile::<FileState>::new(disk.clone(), path.clone());
            // One that cannot be read may list some too.
            let Some(state) = file.load().ok().flatten().filter(|state| state.files.is_empty()) else {
                kept.push(path);
                continue;
            };
            if let Some(receipt) = state.local_receipt.as_ref().map(|receipt| home.join(receipt)) {
                let receipt = CheckpointFile::<FileState>::new(disk.clone(), receipt);
                if let Some(state) = receipt.load()? {
                    receipt.store(&FileState { is_of_deleted_group: true, ..state })?;
                }
            }
            let spools = path.with_extension("spool");
            std::fs::remove_dir_all(&spools).if_present("remove", &spools)?;
            file.remove()?;
        }
    }
    Ok(kept)
}

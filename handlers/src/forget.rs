//! Removes what handlers keep on this host for a group that is deleted.

use std::path::{Path, PathBuf};

use params::Properties;
use trail::{IoContext, Result, disk};

/// The folder of the `iceberg` handler's index, and the property that names another.
pub(crate) const INDEX_FOLDER: (&str, &str) = ("dirtmp", "indexDirectory");

/// Gives the states that stay because unfinished files depend on them.
pub fn forget_group(home: &Path, group: &str, properties: Option<&Properties>) -> Result<Vec<PathBuf>> {
    for ending in [".index-journal", ".index"] {
        for path in files_of(home, (group, ending), INDEX_FOLDER, properties)? {
            std::fs::remove_file(&path).doing("remove", &path)?;
        }
    }
    let states = files_of(home, (group, ".files"), crate::files::STATE_FOLDER, properties)?;
    crate::files::forget(home, states)
}

/// Those of each handler that the group has ever had, in the default folder and in those that `properties` name.
fn files_of(
    home: &Path,
    (group, ending): (&str, &str),
    (default, key): (&str, &str),
    properties: Option<&Properties>,
) -> Result<Vec<PathBuf>> {
    let mut folders = vec![home.join(default)];
    if let Some(root) = properties.map(|properties| properties.scope("")) {
        let folder_of = |name: &str| root.text(&format!("gg.handler.{name}.{key}"));
        let named = root.list("gg.handlerlist").unwrap_or_default().into_iter().filter_map(folder_of);
        folders.extend(named.map(|folder| home.join(folder)));
    }
    let mut files = Vec::new();
    for folder in folders {
        let names = disk::os().list(&folder).if_present("list", &folder)?.unwrap_or_default();
        let own =
            names.iter().filter(|name| name.starts_with(&format!("{group}.")) && name.ends_with(ending));
        files.extend(own.map(|name| folder.join(name)));
    }
    files.sort();
    files.dedup();
    Ok(files)
}

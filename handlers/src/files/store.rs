//! Where finished files go.

use std::path::{Path, PathBuf};

use trail::disk::{Access, SharedDisk, folder_of, read_file, replace_file};
use trail::{IoContext, Result};

/// Where a whole file waits for its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staging {
    /// It is written in its folder, under a hidden name.
    InPlace,
    /// It is written on the local disk, and uploaded to its folder under a hidden name.
    Uploaded,
    /// It stays on the local disk. The store cannot rename, and shows an upload only when it is whole.
    OnThisHost,
}

/// A whole file that has no name yet.
#[derive(Clone, Copy)]
pub struct Staged<'a> {
    pub local: &'a Path,
    /// In the store. No other file ever has its last step.
    pub hidden: &'a str,
}

/// Paths are as the templates gave them.
pub trait Store: Send {
    /// For the report, such as `files in dirout`.
    fn describe(&self, folder: &str) -> String;

    /// A local path is its own.
    fn url(&self, path: &str) -> String {
        path.to_owned()
    }

    /// Finds out now, not at the first roll, that the store cannot be reached. All files lie under `folder`.
    fn connect(&mut self, _folder: &str) -> Result<()> {
        Ok(())
    }

    /// Finds out whether a file could be made at `path`. Once the position has passed a file's changes
    /// its path is fixed, so a wrong template must fail before.
    fn probe(&mut self, _path: &str) -> Result<()> {
        Ok(())
    }

    fn staging(&self) -> Staging;

    /// With [`Staging::Uploaded`], makes the hidden file a durable copy of the local one, whatever was there before.
    fn upload(&mut self, _file: Staged<'_>) -> Result<()> {
        Ok(())
    }

    fn exists(&mut self, path: &str) -> Result<bool>;

    /// All of a small file, if it exists.
    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>>;

    /// Puts a small file in another's place, durably and at once.
    fn replace(&mut self, path: &str, content: &[u8]) -> Result<()>;

    /// Gives the file its name. Gives `false`, and does nothing, if another file has that and may not be replaced.
    /// It must be durable, unless the folder is the local file's, which the caller syncs.
    fn publish(&mut self, file: Staged<'_>, to: &str, replaces: bool) -> Result<bool>;
}

/// Folders on the disk that holds the spools.
pub struct LocalStore {
    pub disk: SharedDisk,
    pub home: PathBuf,
}

impl Store for LocalStore {
    fn describe(&self, folder: &str) -> String {
        format!("files in {folder}")
    }

    fn staging(&self) -> Staging {
        Staging::InPlace
    }

    fn exists(&mut self, path: &str) -> Result<bool> {
        let path = self.home.join(path);
        Ok(self.disk.open(&path, Access::Read).if_present("open", &path)?.is_some())
    }

    fn read(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        read_file(&*self.disk, &self.home.join(path))
    }

    fn replace(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let path = self.home.join(path);
        self.disk.create_dir(folder_of(&path)).doing("create", folder_of(&path))?;
        replace_file(&*self.disk, &path, content)
    }

    fn publish(&mut self, file: Staged<'_>, to: &str, replaces: bool) -> Result<bool> {
        let (from, target) = (self.home.join(file.hidden), self.home.join(to));
        let folder = folder_of(&target);
        // Keeps another group from taking the name between the check and the rename. NFS cannot lock a
        // folder; there, groups that share one need names of their own.
        let _turn = std::fs::File::open(folder).and_then(|folder| folder.lock().map(|()| folder));
        if !replaces && self.exists(to)? {
            return Ok(false);
        }
        self.disk.rename(&from, &target).doing("rename", &from).map(|()| true)
    }
}

//! The tables' files, by the locations that Iceberg's metadata has for them: on this host, or in a bucket.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use foldhash::HashMap;
use trail::disk::{self, folder_of};
use trail::{Error, IoContext, Result};

use crate::Host;
use crate::objects::{Access, Bucket, BucketName};

pub struct Warehouse {
    access: Access,
    host: Host,
    buckets: Mutex<HashMap<BucketName, Arc<Bucket>>>,
    /// Those with new names that are not yet durable.
    unsynced_folders: Mutex<BTreeSet<PathBuf>>,
}

enum Place<'a> {
    Local(&'a Path),
    Object(Arc<Bucket>, &'a str),
}

/// A file that is being written. For a bucket it lies in `dirtmp`, with no name there.
pub struct NewFile {
    pub location: String,
    file: File,
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Of `file:///a` and of `file:/a`.
pub fn local_path(location: &str) -> Option<&str> {
    let path = location.strip_prefix("file://").or(location.strip_prefix("file:")).unwrap_or(location);
    path.starts_with('/').then_some(path)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn gone(location: &str) -> Error {
    Error::data(format!("{location} is gone, and the table needs it"))
        .hint("Restore it. If the table was maintained just now, start again.")
}

impl Warehouse {
    pub fn new(access: &Access, host: &Host) -> Self {
        Self {
            access: access.clone(),
            host: host.clone(),
            buckets: Mutex::default(),
            unsynced_folders: Mutex::default(),
        }
    }

    fn place<'a>(&self, location: &'a str) -> Result<Place<'a>> {
        if let Some(path) = local_path(location) {
            return Ok(Place::Local(Path::new(path)));
        }
        let (name, key) = BucketName::split(location).ok_or_else(|| {
            Error::usage(format!(
                "{location} is neither on this host nor in an object store that is spoken here"
            ))
            .hint("Give the catalog a warehouse at file://, s3://, gs:// or az://.")
        })?;
        let mut buckets = locked(&self.buckets);
        if !buckets.contains_key(&name) {
            buckets.insert(name.clone(), Arc::new(Bucket::open(&name, &self.access, &self.host)?));
        }
        Ok(Place::Object(buckets[&name].clone(), key))
    }

    pub fn has_files_under(&self, folder: &str) -> Result<bool> {
        match self.place(folder)? {
            Place::Local(path) => path.try_exists().doing("look up", path),
            Place::Object(bucket, key) => bucket.has_objects_under(key),
        }
    }

    pub fn read_if_present(&self, location: &str) -> Result<Option<Bytes>> {
        match self.place(location)? {
            Place::Local(path) => Ok(std::fs::read(path).if_present("read", path)?.map(Bytes::from)),
            Place::Object(bucket, key) => bucket.read(key),
        }
    }

    pub fn read(&self, location: &str) -> Result<Bytes> {
        self.read_if_present(location)?.ok_or_else(|| gone(location))
    }

    pub fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        match self.place(location)? {
            Place::Object(bucket, key) => bucket.read_ranges(key, ranges)?.ok_or_else(|| gone(location)),
            Place::Local(path) => {
                let file = File::open(path).if_present("open", path)?.ok_or_else(|| gone(location))?;
                let len = file.metadata().doing("read", path)?.len();
                let read = |range: &Range<u64>| {
                    // A damaged footer must not make us reserve more than the file has.
                    let mut bytes = vec![0; (range.end - range.start).min(len + 1) as usize];
                    file.read_exact_at(&mut bytes, range.start).doing("read", path).map(|()| bytes.into())
                };
                ranges.iter().map(read).collect()
            }
        }
    }

    /// The location has a random part, so nothing is there.
    pub fn create(&self, location: String) -> Result<NewFile> {
        let file = match self.place(&location)? {
            Place::Local(path) => {
                disk::os().create_dir(folder_of(path)).doing("create", folder_of(path))?;
                File::create_new(path).doing("create", path)?
            }
            Place::Object(..) => {
                let folder = &self.host.path("dirtmp");
                disk::os().create_dir(folder).doing("create", folder)?;
                tempfile::tempfile_in(folder).doing("write in", folder)?
            }
        };
        Ok(NewFile { location, file })
    }

    /// Gives its length. It is durable after [`Warehouse::sync`].
    pub fn finish(&self, NewFile { location, file }: &mut NewFile) -> Result<u64> {
        let shown = Path::new(location);
        match self.place(location)? {
            Place::Local(path) => {
                file.sync_data().doing("sync", path)?;
                locked(&self.unsynced_folders).insert(folder_of(path).to_owned());
            }
            Place::Object(bucket, key) if bucket.create(key, (file, shown), "iceberg")? => {}
            Place::Object(..) => return Err(Error::service(format!("{location} exists already"))),
        }
        Ok(file.metadata().doing("read", shown)?.len())
    }

    /// A small file at a location with a random part.
    pub fn write(&self, location: &str, content: Bytes) -> Result<()> {
        if let Place::Object(bucket, key) = self.place(location)? {
            return bucket.replace(key, content);
        }
        let mut file = self.create(location.to_owned())?;
        file.write_all(&content).doing("write", Path::new(location))?;
        self.finish(&mut file).map(drop)
    }

    /// Durably and at once.
    pub fn replace(&self, location: &str, content: Bytes) -> Result<()> {
        match self.place(location)? {
            Place::Local(path) => {
                disk::os().create_dir(folder_of(path)).doing("create", folder_of(path))?;
                disk::replace_file(&*disk::os(), path, &content)
            }
            Place::Object(bucket, key) => bucket.replace(key, content),
        }
    }

    pub fn sync(&self) -> Result<()> {
        let folders = std::mem::take(&mut *locked(&self.unsynced_folders));
        folders.iter().try_for_each(|folder| disk::os().sync_dir(folder).doing("sync", folder))
    }

    pub fn remove(&self, location: &str) -> Result<()> {
        match self.place(location)? {
            Place::Local(path) => std::fs::remove_file(path).if_present("remove", path).map(drop),
            Place::Object(bucket, key) => bucket.remove(key),
        }
    }

    /// For files that no snapshot needs. If that fails they only take room, which is no reason to stop.
    pub fn remove_unused(&self, locations: impl IntoIterator<Item = impl AsRef<str>>) {
        if let Err(error) = locations.into_iter().try_for_each(|location| self.remove(location.as_ref())) {
            tracing::warn!(
                "{}; it and other unused files stay until orphan files are removed",
                error.message()
            );
        }
    }
}

//! The seam through which trails, checkpoints and output files reach the host: its disk, and the clock and
//! chance that decide what is written. A simulation puts its own in their place.

use std::any::Any;
use std::fs::{self, File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use crate::model::UtcTime;
use crate::{Error, IoContext, Kind, Result};

pub type SharedDisk = Arc<dyn Disk>;

/// Holds a lock until it is dropped or its process ends.
pub type LockGuard = Box<dyn Any + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// Reads and writes a file that exists.
    Write,
    /// Makes an empty file, in place of any that has the name.
    Create,
}

/// Changes whenever a file's content may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub len: u64,
    pub changed: i128,
}

/// Names reach the disk only with [`Disk::sync_dir`], and contents only with [`DiskFile::sync`].
/// Both track their caller, so that a simulation can leave out one call site and show that it is needed.
pub trait Disk: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the folder and its parents, durably.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// `None` if another holder has the lock.
    fn try_lock(&self, path: &Path) -> io::Result<Option<LockGuard>>;

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn time(&self) -> UtcTime {
        UtcTime::now()
    }

    /// `None` on a real host, where each [`crate::Stage`] gets a thread and a [`crate::Watcher`] sleeps.
    fn scheduler(&self) -> Option<Arc<dyn Scheduler>> {
        None
    }

    /// A name that nothing else has, on any host.
    fn random_id(&self) -> Result<[u8; 16]> {
        random_bytes()
    }
}

/// Stands in for threads and sleep, so that a simulation decides the order of all that happens.
pub trait Scheduler: Send + Sync {
    /// How many batches a new stage stays behind its sender, on whose thread it then runs.
    fn lag(&self) -> usize;
    /// Lets other processes act.
    fn pause(&self);
}

pub trait DiskFile: Send {
    /// Fills `buffer` as far as the file goes, and returns how far that is.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize>;
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn set_len(&mut self, len: u64) -> io::Result<()>;
    /// A failure must never be retried: Linux marks the unwritten pages clean, so a retry succeeds falsely.
    #[track_caller]
    fn sync(&mut self) -> io::Result<()>;
    fn stamp(&self) -> io::Result<Stamp>;

    /// Lets the disk work while the caller does, so that the next sync has less to wait for. It promises nothing.
    fn start_writing_back(&self, _written: std::ops::Range<u64>) {}
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::new(Kind::Io, format!("the system gave no random bytes: {cause}")))?;
    Ok(bytes)
}

/// The host's own file system.
pub fn os() -> SharedDisk {
    Arc::new(OsDisk)
}

struct OsDisk;

impl Disk for OsDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let create = access == Access::Create;
        let write = access != Access::Read;
        Ok(Box::new(File::options().read(true).write(write).create(create).truncate(create).open(path)?))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let missing: Vec<_> =
            dir.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.is_dir()).collect();
        fs::create_dir_all(dir)?;
        missing.into_iter().try_for_each(|made| self.sync_dir(folder_of(made)))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        File::open(dir)?.sync_all()
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<LockGuard>> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(FileLock(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        }
    }
}

struct FileLock(File);

impl Drop for FileLock {
    fn drop(&mut self) {
        // Closing would not do while a child that is being started holds a copy of the descriptor.
        // If this fails, the lock still ends with the last copy.
        let _ = self.0.unlock();
    }
}

impl DiskFile for File {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match FileExt::read_at(self, &mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(filled)
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn set_len(&mut self, len: u64) -> io::Result<()> {
        File::set_len(self, len)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn stamp(&self) -> io::Result<Stamp> {
        let metadata = self.metadata()?;
        // Unlike the modification time, copying tools cannot set this one back.
        let changed = i128::from(metadata.ctime()) * 1_000_000_000 + i128::from(metadata.ctime_nsec());
        Ok(Stamp { len: metadata.len(), changed })
    }

    #[expect(unsafe_code, reason = "neither std nor rustix has sync_file_range")]
    fn start_writing_back(&self, written: std::ops::Range<u64>) {
        const PAGE_BYTES: u64 = 4096;
        // The last page is left out, since the next write goes on in it.
        let [offset, end] = [written.start, written.end].map(|at| at - at % PAGE_BYTES);
        // A length of 0 would mean the rest of the file.
        let len @ 1.. = end - offset else { return };
        // Without a flag to wait, it takes no error from the file: a failed write still fails the next sync.
        // SAFETY: the call is given no pointer, and the descriptor is open.
        unsafe {
            libc::sync_file_range(self.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE)
        };
    }
}

/// Refuses `s3://bucket` and its kind where a path belongs: it would make a local folder named `s3:`.
pub fn refuse_url(path: &str) -> Result<()> {
    let is_scheme = |text: &&str| {
        text.len() > 1 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.:".contains(&byte))
    };
    let scheme = path.trim_start().split_once(":/").map(|(scheme, _)| scheme).filter(is_scheme);
    scheme.map_or(Ok(()), |scheme| {
        Err(Error::usage(format!("a path on this host is needed, and `{scheme}://` begins a URL"))
            .hint("Give a local or mounted path. URLs belong in a file handler's pathMappingTemplate: s3://, gs:// and az://, or with type=hdfs, hdfs://."))
    })
}

/// The folder that holds `path`; `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// `dir/.name.purpose` for `dir/name`.
pub fn hidden_sibling(path: &Path, purpose: &str) -> PathBuf {
    path.with_file_name(format!(".{}.{purpose}", path.file_name().unwrap_or_default().to_string_lossy()))
}

/// After a failed sync the cache shows bytes that the disk lacks, until it drops them. Writing them again makes
/// them dirty: what is read from then on is what the next sync stores.
pub fn write_again(file: &mut dyn DiskFile, path: &Path, bytes: Range<u64>) -> Result<()> {
    const BLOCK_BYTES: u64 = 1 << 20;
    for at in bytes.clone().step_by(BLOCK_BYTES as usize) {
        let mut block = vec![0; BLOCK_BYTES.min(bytes.end - at) as usize];
        let filled = file.read_at(at, &mut block).doing("read", path)?;
        file.write_at(at, &block[..filled]).doing("write", path)?;
    }
    Ok(())
}

/// Removes the first of a series of files, so that no crash leaves a gap. An earlier removal may have missed its sync.
pub fn remove_oldest(disk: &dyn Disk, path: &Path) -> Result<()> {
    disk.sync_dir(folder_of(path)).doing("sync", folder_of(path))?;
    disk.remove(path).if_present("remove", path).map(drop)
}

/// Gives `path` this content, durably. After a crash it holds either all of it or what it held before.
pub fn replace_file(disk: &dyn Disk, path: &Path, content: &[u8]) -> Result<()> {
    let temporary = hidden_sibling(path, "tmp");
    let mut file = disk.open(&temporary, Access::Create).doing("create", &temporary)?;
    file.write_at(0, content).doing("write", &temporary)?;
    file.sync().doing("sync", &temporary)?;
    disk.rename(&temporary, path).doing("rename", &temporary)?;
    disk.sync_dir(folder_of(path)).doing("sync", folder_of(path))
}

/// All of a small file, if it exists.
pub fn read_file(disk: &dyn Disk, path: &Path) -> Result<Option<Vec<u8>>> {
    let Some(file) = disk.open(path, Access::Read).if_present("open", path)? else { return Ok(None) };
    let len = file.stamp().doing("read", path)?.len.min(crate::MAX_BODY_BYTES as u64);
    let mut bytes = vec![0; len as usize];
    let filled = file.read_at(0, &mut bytes).doing("read", path)?;
    bytes.truncate(filled);
    Ok(Some(bytes))
}

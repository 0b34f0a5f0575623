//! A disk in memory that keeps what is cached apart from what is durable, and fails on demand.
//!
//! A power loss keeps or loses each unsynced sector, length and change of name on its own. A failed
//! sync marks sectors clean without writing them, as Linux does. The seed decides every choice, and the
//! clock moves only with the calls.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fastrand::Rng;
use trail::disk::{Access, Disk, DiskFile, LockGuard, Scheduler, SharedDisk, Stamp, folder_of};
use trail::model::UtcTime;

use crate::test_trail::FIRST_COMMIT_TIME;

/// Far smaller than a real one, so that small records tear too.
const SECTOR: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process dies in this call, and all its later calls fail.
    Crash,
    /// This call alone fails, with `EIO`.
    Error,
    /// The call succeeds and does nothing, if it is a sync.
    Pretend,
}

/// The line of code that asks for a sync.
pub type SyncSite = &'static Location<'static>;

/// Runs before each call of a process, and is told the site if the call is a sync.
type Hook = Box<dyn Fn(Option<SyncSite>) -> Option<Fault> + Send + Sync>;

#[derive(Clone)]
pub struct SimDisk {
    state: Arc<Mutex<State>>,
    /// `None` for an observer, whose calls never fail and take no time.
    process: Option<Arc<Process>>,
}

struct Process {
    hook: Hook,
    /// How many power losses came before it. The next one ends it.
    boot: u64,
    has_crashed: AtomicBool,
}

struct State {
    random: Rng,
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    durable_names: BTreeMap<PathBuf, usize>,
    unsynced_names: Vec<NameChange>,
    locks: BTreeSet<PathBuf>,
    boot: u64,
    is_full: bool,
    calls: u64,
    planned: Option<(u64, Fault)>,
    writes: i128,
    began: Instant,
    age: Duration,
    pace: Duration,
    scheduler: Option<Arc<dyn Scheduler>>,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// By sector.
    dirty: Vec<bool>,
    /// The lengths that it has had since its last sync.
    lengths: Vec<usize>,
    /// Whether a failed sync has left sectors clean that the disk lacks.
    is_in_doubt: bool,
    changed: i128,
}

/// A create, a remove or a rename. Each is atomic.
struct NameChange {
    from: Option<PathBuf>,
    to: Option<(PathBuf, usize)>,
}

impl NameChange {
    fn apply(&self, names: &mut BTreeMap<PathBuf, usize>) {
        if let Some(from) = &self.from {
            names.remove(from);
        }
        names.extend(self.to.clone());
    }

    fn is_in(&self, folder: &Path) -> bool {
        let path = self.to.as_ref().map(|(to, _)| to).or(self.from.as_ref());
        path.is_some_and(|path| folder_of(path) == folder)
    }
}

fn bytes_of(sector: usize, len: usize) -> Range<usize> {
    len.min(sector * SECTOR)..len.min((sector + 1) * SECTOR)
}

impl Inode {
    fn soil(&mut self, bytes: Range<usize>) {
        let sectors = bytes.start / SECTOR..bytes.end.div_ceil(SECTOR);
        self.dirty.resize(self.dirty.len().max(sectors.end), false);
        self.dirty[sectors].fill(true);
    }

    fn resize(&mut self, len: usize) {
        let old = self.cached.len();
        if len != old {
            self.soil(old.min(len)..old.max(len));
            self.cached.resize(len, 0);
            self.lengths.push(len);
        }
    }

    /// Gives the durable copy this length and the dirty sectors that `is_written` picks.
    fn write_back(&mut self, len: usize, mut is_written: impl FnMut() -> bool) {
        self.durable.resize(len, 0);
        self.cached.resize(len, 0);
        self.lengths.clear();
        for (sector, is_dirty) in self.dirty.drain(..).enumerate() {
            if is_dirty && is_written() {
                self.durable[bytes_of(sector, len)].copy_from_slice(&self.cached[bytes_of(sector, len)]);
            }
        }
    }
}

impl State {
    fn change_names(&mut self, change: NameChange) {
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }

    fn touch(&mut self, inode: usize) -> &mut Inode {
        self.writes += 1;
        self.inodes[inode].changed = self.writes;
        &mut self.inodes[inode]
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn has_room(&self) -> io::Result<()> {
        if self.is_full { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

impl SimDisk {
    pub fn new(seed: u64) -> Self {
        let state = State {
            random: Rng::with_seed(seed),
            inodes: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
            locks: BTreeSet::new(),
            boot: 0,
            is_full: false,
            calls: 0,
            planned: None,
            writes: 0,
            began: Instant::now(),
            age: Duration::ZERO,
            pace: Duration::from_micros(1),
            scheduler: None,
        };
        Self { state: Arc::new(Mutex::new(state)), process: None }
    }

    /// The disk as a new process has it. `hook` may let other processes act, and says how the call fails.
    pub fn process(
        &self,
        hook: impl Fn(Option<SyncSite>) -> Option<Fault> + Send + Sync + 'static,
    ) -> SharedDisk {
        let process = Process { hook: Box::new(hook), boot: self.state().boot, has_crashed: false.into() };
        Arc::new(Self { state: Arc::clone(&self.state), process: Some(Arc::new(process)) })
    }

    /// The disk as a new process has it, whose only faults are those of [`SimDisk::fail_after`].
    pub fn shared(&self) -> SharedDisk {
        self.process(|_| None)
    }

    /// The disk as a checker has it: its calls are not counted and never fail.
    pub fn observer(&self) -> SharedDisk {
        Arc::new(self.clone())
    }

    pub fn calls(&self) -> u64 {
        self.state().calls
    }

    /// How long each call takes.
    pub fn set_pace(&self, pace: Duration) {
        self.state().pace = pace;
    }

    pub fn set_scheduler(&self, scheduler: Arc<dyn Scheduler>) {
        self.state().scheduler = Some(scheduler);
    }

    pub fn let_pass(&self, time: Duration) {
        self.state().age += time;
    }

    /// The fault strikes once that many more calls have passed.
    pub fn fail_after(&self, calls: u64, fault: Fault) {
        let mut state = self.state();
        state.planned = Some((state.calls + calls, fault));
    }

    /// While it is full, nothing can be made and nothing can grow by as much as was asked.
    pub fn set_full(&self, is_full: bool) {
        self.state().is_full = is_full;
    }

    /// Ends every process.
    pub fn lose_power(&self) {
        let State { random, inodes, names, durable_names, unsynced_names, locks, boot, .. } =
            &mut *self.state();
        *boot += 1;
        locks.clear();
        unsynced_names.drain(..).filter(|_| random.bool()).for_each(|change| change.apply(durable_names));
        names.clone_from(durable_names);
        for inode in inodes.iter_mut().filter(|inode| inode.is_in_doubt || !inode.dirty.is_empty()) {
            inode.lengths.extend([inode.durable.len(), inode.cached.len()]);
            let len = inode.lengths[random.usize(..inode.lengths.len())];
            let percent_kept = [0, 50, 90, 100][random.usize(..4)];
            inode.write_back(len, || random.u8(..100) < percent_kept);
            inode.cached.clone_from(&inode.durable);
            inode.is_in_doubt = false;
        }
    }

    /// Drops the clean sectors from the cache, so that reads show what a failed sync did not write.
    /// Says whether any byte has changed.
    pub fn evict(&self) -> bool {
        let mut has_changed = false;
        for inode in self.state().inodes.iter_mut().filter(|inode| inode.is_in_doubt) {
            let len = inode.cached.len().min(inode.durable.len());
            for sector in (0..len.div_ceil(SECTOR)).filter(|sector| inode.dirty.get(*sector) != Some(&true)) {
                let (cached, durable) =
                    (&mut inode.cached[bytes_of(sector, len)], &inode.durable[bytes_of(sector, len)]);
                has_changed |= cached != durable;
                cached.copy_from_slice(durable);
            }
        }
        has_changed
    }

    /// Every file, as a process would read it now.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let state = self.state();
        state.names.iter().map(|(path, inode)| (path.clone(), state.inodes[*inode].cached.clone())).collect()
    }

    /// Puts a new, durable file in place, as a copying tool would.
    pub fn put(&self, path: impl AsRef<Path>, content: &[u8]) {
        let mut state = self.state();
        let inode = state.inodes.len();
        state.inodes.push(Inode { cached: content.to_vec(), durable: content.to_vec(), ..Inode::default() });
        state.touch(inode);
        state.names.insert(path.as_ref().to_owned(), inode);
        state.durable_names.insert(path.as_ref().to_owned(), inode);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn is_dead(&self) -> bool {
        let is_dead = |process: &Process| {
            process.has_crashed.load(Ordering::Relaxed) || process.boot != self.state().boot
        };
        self.process.as_deref().is_some_and(is_dead)
    }

    /// `work` is told the call's fault. A failing call may take effect all the same.
    fn call<T>(
        &self,
        site: Option<SyncSite>,
        work: impl FnOnce(&mut State, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let Some(process) = &self.process else { return work(&mut self.state(), None) };
        let asked = if self.is_dead() { None } else { (process.hook)(site) };
        if self.is_dead() {
            return Err(io::Error::other("the process is dead"));
        }
        let state = &mut *self.state();
        let now = state.calls;
        state.calls += 1;
        state.age += state.pace;
        let fault = state.planned.take_if(|(at, _)| *at == now).map(|(_, fault)| fault).or(asked);
        if matches!(fault, None | Some(Fault::Pretend)) {
            return work(state, fault.filter(|_| site.is_some()));
        }
        process.has_crashed.store(fault == Some(Fault::Crash), Ordering::Relaxed);
        if state.random.u8(..4) > 0 {
            work(state, fault)?;
        }
        Err(io::Error::other("a simulated fault"))
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let inode = self.call(None, |state, _| match state.find(path) {
            Ok(inode) if access == Access::Create => {
                state.touch(inode).resize(0);
                Ok(inode)
            }
            Err(_) if access == Access::Create => {
                state.has_room()?;
                let inode = state.inodes.len();
                state.inodes.push(Inode::default());
                state.change_names(NameChange { from: None, to: Some((path.to_owned(), inode)) });
                Ok(inode)
            }
            found => found,
        })?;
        Ok(Box::new(SimFile { disk: self.clone(), inode }))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.call(None, |state, _| {
            let below = state.names.range(dir.to_owned()..).take_while(|(path, _)| path.starts_with(dir));
            let inside = below.map(|(path, _)| path).filter(|path| folder_of(path) == dir);
            let names: Vec<_> =
                inside.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect();
            if names.is_empty() { Err(ErrorKind::NotFound.into()) } else { Ok(names) }
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        const NAME_MAX: usize = 255;
        self.call(None, |state, _| {
            if to.file_name().is_some_and(|name| name.len() > NAME_MAX) {
                return Err(ErrorKind::InvalidFilename.into());
            }
            let to = Some((to.to_owned(), state.find(from)?));
            state.change_names(NameChange { from: Some(from.to_owned()), to });
            Ok(())
        })
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(None, |state, _| {
            state.find(path)?;
            state.change_names(NameChange { from: Some(path.to_owned()), to: None });
            Ok(())
        })
    }

    /// A folder exists while it holds a file.
    fn create_dir(&self, _: &Path) -> io::Result<()> {
        self.call(None, |_, _| Ok(()))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.call(Some(Location::caller()), |state, fault| {
            for change in state.unsynced_names.extract_if(.., |change| fault.is_none() && change.is_in(dir)) {
                change.apply(&mut state.durable_names);
            }
            Ok(())
        })
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<LockGuard>> {
        let is_ours =
            self.call(None, |state, fault| Ok(fault.is_none() && state.locks.insert(path.to_owned())))?;
        let lock = || SimLock { disk: self.clone(), path: path.to_owned(), boot: self.state().boot };
        Ok(is_ours.then(|| Box::new(lock()) as LockGuard))
    }

    fn now(&self) -> Instant {
        let state = self.state();
        state.began + state.age
    }

    fn time(&self) -> UtcTime {
        UtcTime(FIRST_COMMIT_TIME.0 + self.state().age.as_micros() as i64)
    }

    fn scheduler(&self) -> Option<Arc<dyn Scheduler>> {
        self.state().scheduler.clone()
    }

    fn random_id(&self) -> trail::Result<[u8; 16]> {
        Ok(self.state().random.u128(..).to_le_bytes())
    }
}

struct SimLock {
    disk: SimDisk,
    path: PathBuf,
    boot: u64,
}

impl Drop for SimLock {
    fn drop(&mut self) {
        let mut state = self.disk.state();
        if state.boot == self.boot {
            state.locks.remove(&self.path);
        }
    }
}

struct SimFile {
    disk: SimDisk,
    inode: usize,
}

impl DiskFile for SimFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.disk.call(None, |state, _| {
            let rest = state.inodes[self.inode].cached.get(offset as usize..).unwrap_or_default();
            let len = rest.len().min(buffer.len());
            buffer[..len].copy_from_slice(&rest[..len]);
            Ok(len)
        })
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.disk.call(None, |state, fault| {
            let (start, old_len) = (offset as usize, state.inodes[self.inode].cached.len());
            let outcome = if start + bytes.len() > old_len { state.has_room() } else { Ok(()) };
            let is_short = fault.is_some() || outcome.is_err();
            let len = if is_short { state.random.usize(..=bytes.len()) } else { bytes.len() };
            if len > 0 {
                let inode = state.touch(self.inode);
                inode.resize(old_len.max(start + len));
                inode.cached[start..start + len].copy_from_slice(&bytes[..len]);
                inode.soil(start..start + len);
            }
            outcome
        })
    }

    fn set_len(&mut self, len: u64) -> io::Result<()> {
        self.disk.call(None, |state, _| {
            state.touch(self.inode).resize(len as usize);
            Ok(())
        })
    }

    fn sync(&mut self) -> io::Result<()> {
        self.disk.call(Some(Location::caller()), |state, fault| {
            let inode = &mut state.inodes[self.inode];
            // A crash in a sync leaves the rest dirty. Only a failure makes it clean.
            if matches!(fault, None | Some(Fault::Error)) {
                inode.is_in_doubt |= fault.is_some();
                inode.write_back(inode.cached.len(), || fault.is_none() || state.random.bool());
            }
            Ok(())
        })
    }

    fn stamp(&self) -> io::Result<Stamp> {
        self.disk.call(None, |state, _| {
            let inode = &state.inodes[self.inode];
            Ok(Stamp { len: inode.cached.len() as u64, changed: inode.changed })
        })
    }
}

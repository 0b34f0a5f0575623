//! The record that makes files exactly-once: the trail position, and how much of each unfinished file
//! belongs to it.
//!
//! - A spool is listed before it is made, so a crash leaves none that is not cleaned up.
//! - Its length is raised only together with the position, after its bytes are synced.
//! - Its final name is recorded before the rename, and the file is removed from the list after it. Each step is idempotent.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bincode::{Decode, Encode};
use foldhash::{HashMap, HashSet};
use trail::disk::{Access, SharedDisk, folder_of};
use trail::{CheckpointFile, Error, IoContext, Kind, Result, Stored, codec};

use super::receipt::Receipt;
use super::store::{Staged, Staging, Store};
use super::to_parquet;
use crate::lake::ParquetOptions;
use crate::{StoredPosition, v1};

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(super) struct FileState {
    pub position: Option<StoredPosition>,
    /// In the order of their first records.
    pub files: Vec<Unfinished>,
    /// The URL of the root of the store that their paths are in. Version 1 does not tell.
    pub store: Option<String>,
    /// Tells the last receipt from all others. Zeros before the first.
    pub receipt: [u8; 16],
    /// The one that is still there, until the last is written.
    pub receipt_before: Option<[u8; 16]>,
    /// Its path, if that is on this host.
    pub local_receipt: Option<String>,
    pub last_finished: String,
    /// Only in a receipt.
    pub is_of_deleted_group: bool,
}

impl Stored for FileState {
    const NAME: &'static str = "file handler's state";
    const TAG: [u8; 4] = *b"FILE";
    const VERSION: u16 = 2;

    fn upgrade(version: u16, body: &[u8]) -> Result<Self> {
        if version != 1 {
            return Err(Self::unknown_version(version));
        }
        let (position, files): (Option<v1::StoredPosition>, _) = codec::decode(body)?;
        Ok(Self { position: position.map(Into::into), files, ..Self::default() })
    }
}

/// Tells an unfinished file from all others, also from those of other groups and hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(super) struct FileId(pub [u8; 16]);

impl FileId {
    fn hidden_name(self) -> String {
        format!(".{:032x}.open", u128::from_be_bytes(self.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) enum Role {
    /// It never takes another file's place: a name that is taken gets a number.
    Data,
    /// A table's newest schema, which replaces the one before.
    Schema,
    /// The schema of that data file. The name in its path is added to the data file's.
    SchemaOf(FileId),
    /// Data whose spool is an Avro container, and that is published as Parquet.
    Parquet,
}

impl Role {
    fn is_data(self) -> bool {
        matches!(self, Self::Data | Self::Parquet)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) struct Unfinished {
    pub id: FileId,
    /// The path that the templates gave.
    pub path: String,
    pub role: Role,
    /// The bytes that the position covers. With none, the file is no part of the output yet.
    pub len: u64,
    /// What makes the file whole after those bytes.
    pub tail: Vec<u8>,
    /// Set once the whole file is staged.
    pub final_path: Option<String>,
}

impl Unfinished {
    pub fn hidden(&self) -> String {
        format!("{}{}", split_folder(&self.path).0, self.id.hidden_name())
    }
}

/// The folder with its final slash, and the name.
pub(crate) fn split_folder(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// `a/b_000002.json.gz` for `a/b.json.gz`. It sorts after the plain name and after lower numbers.
fn numbered(path: &str, number: u32) -> String {
    let is_extension = |(stem, extension): &(&str, &str)| {
        !split_folder(stem).1.is_empty() && extension.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    let mut stem = path;
    for _ in 0..1 + usize::from(path.ends_with(".gz") || path.ends_with(".zst")) {
        stem = stem.rsplit_once('.').filter(is_extension).map_or(stem, |(stem, _)| stem);
    }
    match number {
        0 => path.to_owned(),
        _ => format!("{stem}_{number:06}{}", &path[stem.len()..]),
    }
}

/// `_DATA.SCHEMA`, since Hadoop's readers pass over names that begin with an underscore. If a file system would
/// refuse that for its length, a checksum of it stands for the end of its stem.
fn schema_name(data: &str, schema: &str) -> String {
    const NAME_MAX: usize = 255;
    let name = format!("_{data}.{schema}");
    if name.len() <= NAME_MAX {
        return name;
    }
    let extension = if name.ends_with(".schema.json") { "schema.json" } else { "avsc" };
    let end = format!("~{:08x}.{extension}", crc32fast::hash(name.as_bytes()));
    format!("{}{end}", &name[..name.floor_char_boundary(NAME_MAX - end.len())])
}

/// The final paths that files have, and that no reader sees yet.
#[derive(Default)]
struct Promises {
    paths: HashSet<String>,
    by_file: HashMap<FileId, String>,
}

impl Promises {
    fn of(files: &[Unfinished]) -> Self {
        let mut promises = Self::default();
        files.iter().for_each(|file| file.final_path.iter().for_each(|path| promises.add(file.id, path)));
        promises
    }

    fn add(&mut self, file: FileId, path: &str) {
        self.paths.insert(path.to_owned());
        self.by_file.insert(file, path.to_owned());
    }
}

pub(super) struct Ledger {
    pub disk: SharedDisk,
    pub store: Box<dyn Store>,
    pub home: PathBuf,
    /// `None` in a `SPECIALRUN`.
    pub file: Option<CheckpointFile<FileState>>,
    pub receipt: Option<Receipt>,
    /// Holds the spools that are not themselves the finished files of a local folder.
    pub spool_folder: PathBuf,
    /// The state that the first step in its chain of event handlers would have, and then those of the steps that are kept.
    pub chain: Vec<PathBuf>,
    /// The property that says that consumers take finished files away, unless it is set.
    pub collected_key: Option<String>,
    pub parquet: ParquetOptions,
    pub state: FileState,
    /// The spools that are listed only in memory, and so not yet made.
    pub unmade: Vec<PathBuf>,
}

impl Ledger {
    /// Finishes every file that the last run left, with exactly the records that its position covers.
    pub fn recover(&mut self, folder: &str) -> Result<()> {
        let local = self.local_state()?;
        self.store.connect(folder)?;
        self.state = self.true_state(local)?;
        // A killed process may have left the state in the cache only.
        if self.state != FileState::default() {
            self.save()?;
        }
        let all: Vec<_> = self.state.files.iter().map(|file| file.id).collect();
        self.publish(&all)
    }

    /// Fails if the properties no longer lead to its unfinished files.
    pub fn local_state(&self) -> Result<FileState> {
        let local = self.file.as_ref().map(CheckpointFile::load).transpose()?.flatten().unwrap_or_default();
        self.refuse_other_store(&local)?;
        self.refuse_stranded_steps().map(|()| local)
    }

    pub fn save(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.store(&self.state))
    }

    /// For messages.
    pub fn state_file(&self) -> std::path::Display<'_> {
        self.file.as_ref().map_or(Path::new("the state"), CheckpointFile::path).display()
    }

    pub fn spool(&self, file: &Unfinished) -> PathBuf {
        match (self.store.staging(), file.role) {
            (Staging::InPlace, role) if role != Role::Parquet => self.home.join(file.hidden()),
            _ => self.spool_folder.join(file.id.hidden_name()),
        }
    }

    /// Where the whole file lies on this host.
    fn whole(&self, file: &Unfinished) -> PathBuf {
        match (self.store.staging(), file.role) {
            (Staging::InPlace, _) => self.home.join(file.hidden()),
            (_, Role::Parquet) => self.spool(file).with_extension("parquet"),
            _ => self.spool(file),
        }
    }

    /// Whether a file that has its final path still waits for that name.
    pub fn is_staged(&mut self, file: &Unfinished) -> Result<bool> {
        if self.store.staging() != Staging::OnThisHost {
            return self.store.exists(&file.hidden());
        }
        // A spool that was restored with an older state is too short.
        let len = self.length(&self.whole(file))?;
        Ok(len.is_some_and(|len| file.role == Role::Parquet || len >= file.len))
    }

    pub fn length(&self, path: &Path) -> Result<Option<u64>> {
        let stamp = self.disk.open(path, Access::Read).and_then(|file| file.stamp());
        Ok(stamp.if_present("read", path)?.map(|stamp| stamp.len))
    }

    /// Removes what this host has of the file, and gives the folders where that was.
    pub fn remove_local(&self, file: &Unfinished) -> Result<Vec<PathBuf>> {
        let mut paths = vec![self.spool(file), self.whole(file)];
        paths.dedup();
        let remove = |path: PathBuf| {
            self.disk.remove(&path).if_present("remove", &path).map(|_| folder_of(&path).to_owned())
        };
        paths.into_iter().map(remove).collect()
    }

    /// Lists a new file. [`Ledger::make_spools`] must come before the first write to it.
    pub fn begin(&mut self, id: FileId, path: String, role: Role) -> Result<PathBuf> {
        self.store.probe(&path).map_err(|error| self.without_retry(error))?;
        let file = Unfinished { id, path, role, len: 0, tail: Vec::new(), final_path: None };
        let spool = self.spool(&file);
        // A folder that cannot be made must fail now, while the template can still be mended.
        for path in [&spool, &self.whole(&file)] {
            self.disk.create_dir(folder_of(path)).doing("create", folder_of(path))?;
        }
        self.state.store = Some(self.store.url(""));
        self.state.files.push(file);
        self.unmade.push(spool.clone());
        Ok(spool)
    }

    /// All at once, since the list is saved whole.
    pub fn make_spools(&mut self) -> Result<()> {
        if self.unmade.is_empty() {
            return Ok(());
        }
        self.save()?;
        let spools = std::mem::take(&mut self.unmade);
        spools
            .iter()
            .try_for_each(|spool| self.disk.open(spool, Access::Create).doing("create", spool).map(drop))?;
        let folders: BTreeSet<_> = spools.iter().map(|spool| folder_of(spool)).collect();
        folders.into_iter().try_for_each(|folder| self.disk.sync_dir(folder).doing("sync", folder))
    }

    /// Gives these files their final names. Their lengths must have been saved.
    pub fn publish(&mut self, ids: &[FileId]) -> Result<()> {
        self.try_to_publish(ids).map_err(|error| self.without_retry(error))
    }

    /// With no state, a second try would repeat the files that are finished.
    fn without_retry(&self, error: Error) -> Error {
        match (error.kind(), &self.file) {
            (Kind::Unreachable, None) => error
                .into_kind(Kind::Service)
                .hint("A SPECIALRUN cannot resume. Remove the files that it finished, and run it again."),
            _ => error,
        }
    }

    fn try_to_publish(&mut self, ids: &[FileId]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let ids: HashSet<_> = ids.iter().collect();
        let mut due: Vec<_> =
            (0..self.state.files.len()).filter(|at| ids.contains(&self.state.files[*at].id)).collect();
        let mut promises = Promises::of(&self.state.files);
        for at in &due {
            let file = self.state.files[*at].clone();
            if file.len > 0 && file.final_path.is_none() {
                self.stage(&file)?;
                self.choose_name(*at, &mut promises)?;
            }
        }
        let data = self.state.files.iter().filter(|file| file.role.is_data());
        let last = data.rev().find_map(|file| file.final_path.clone());
        if let Some(path) = &last {
            path.clone_into(&mut self.state.last_finished);
            self.number_receipt()?;
            self.save()?;
            self.write_receipt()?;
        } else {
            self.save()?;
        }
        // Schemas go first, so that no data file is visible without its own.
        due.sort_by_key(|at| self.state.files[*at].role.is_data());
        for at in due {
            if self.state.files[at].len > 0 {
                self.give_name(at, &mut promises)?;
            }
            // Also if it was gone: a killed process may have left its rename or removal in the cache only.
            for folder in self.remove_local(&self.state.files[at])? {
                self.disk.sync_dir(&folder).if_present("sync", &folder)?;
            }
        }
        self.state.files.retain(|file| !ids.contains(&file.id));
        // With no hidden file in the store, only the receipt can show that none of them was lost with this host.
        if last.is_some() && self.store.staging() == Staging::OnThisHost {
            self.write_receipt()?;
        }
        self.save()
    }

    fn stage(&mut self, file: &Unfinished) -> Result<()> {
        let (spool, local) = (self.spool(file), &self.whole(file));
        self.complete(file, &spool)?;
        if file.role == Role::Parquet {
            // It has been empty since the file began, so a consumer may have removed it.
            self.disk.create_dir(folder_of(local)).doing("create", folder_of(local))?;
            to_parquet::convert(&*self.disk, (&spool, file.id.0), local, &self.parquet)?;
            self.disk.sync_dir(folder_of(local)).doing("sync", folder_of(local))?;
        }
        self.store.upload(Staged { local, hidden: &file.hidden() })
    }

    /// Cuts off what no position covers, and adds the tail.
    fn complete(&self, file: &Unfinished, path: &Path) -> Result<()> {
        let lost = |cause: &str| {
            let state = self.state_file();
            Error::damaged(format!("{}, which holds the unfinished {}, {cause}", path.display(), file.path))
                .hint(format!(
                    "Restore it. If it is lost, remove {state} and alter the replicat to a position before \
                     that file's first change; finished files will then be repeated."
                ))
        };
        let spool = self.disk.open(path, Access::Write).if_present("open", path)?;
        let mut spool = spool.ok_or_else(|| lost("is gone"))?;
        let len = spool.stamp().doing("read", path)?.len;
        if len < file.len {
            return Err(lost(&format!("has {len} of the {} bytes that were written to it", file.len)));
        }
        if len > file.len || !file.tail.is_empty() {
            spool
                .set_len(file.len)
                .and_then(|()| spool.write_at(file.len, &file.tail))
                .doing("write", path)?;
        }
        spool.sync().doing("sync", path)
    }

    fn choose_name(&mut self, at: usize, promises: &mut Promises) -> Result<()> {
        let Unfinished { id, path, role, .. } = self.state.files[at].clone();
        let data = if let Role::SchemaOf(data) = role { promises.by_file.get(&data) } else { None };
        let path = match data.map(|data| split_folder(data)) {
            Some((folder, name)) => format!("{folder}{}", schema_name(name, split_folder(&path).1)),
            None => path,
        };
        let mut is_taken = |number: u32| -> Result<bool> {
            let candidate = numbered(&path, number);
            Ok(role.is_data() && (promises.paths.contains(&candidate) || self.store.exists(&candidate)?))
        };
        // A name with no time in it may have thousands of numbers: a binary search finds the next.
        let (mut taken, mut free) = (0, 0);
        while is_taken(free)? {
            (taken, free) = (free, (free * 2).max(1));
        }
        while free - taken > 1 {
            let middle = taken.midpoint(free);
            *(if is_taken(middle)? { &mut taken } else { &mut free }) = middle;
        }
        promises.add(id, &numbered(&path, free));
        self.state.files[at].final_path = Some(numbered(&path, free));
        Ok(())
    }

    fn give_name(&mut self, at: usize, promises: &mut Promises) -> Result<()> {
        loop {
            let file = &self.state.files[at].clone();
            if !self.is_staged(file)? {
                return self.confirm(at);
            }
            let (local, target) = (&self.whole(file), file.final_path.as_deref().unwrap_or(&file.path));
            let len = if file.role == Role::Parquet { self.length(local)? } else { None };
            if self.store.publish(Staged { local, hidden: &file.hidden() }, target, !file.role.is_data())? {
                tracing::info!(
                    "finished {} ({} bytes)",
                    self.store.url(target),
                    len.unwrap_or(file.len + file.tail.len() as u64)
                );
                return Ok(());
            }
            self.choose_name(at, promises)?;
            self.save()?;
        }
    }

    /// The staged file is gone, so the last run published it, or someone removed it.
    fn confirm(&mut self, at: usize) -> Result<()> {
        let file = &self.state.files[at];
        let target = file.final_path.as_deref().unwrap_or(&file.path);
        if let Some(key) = &self.collected_key
            && !self.store.exists(target)?
        {
            return Err(Error::data(format!("{target} was about to get its name, and is now gone")).hint(
                format!("If a consumer takes finished files away, set {key}=true. Else restore the file."),
            ));
        }
        Ok(())
    }
}

impl Drop for Ledger {
    /// No later run cleans up the spools of a `SPECIALRUN` that failed.
    fn drop(&mut self) {
        for file in self.state.files.iter().filter(|_| self.file.is_none()) {
            if let Err(error) = self.remove_local(file) {
                tracing::warn!("{}", error.message());
            }
        }
    }
}

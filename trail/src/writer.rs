//! Appends transactions to a trail. Many share one `fdatasync`; a mark then shows them to readers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::disk::{Access, DiskFile, LockGuard, SharedDisk, replace_file};
use crate::format::{
    Cipher, Digest, FORMAT_VERSION, FrameKind, Framer, HEADER_BYTES, ProgressBody, Slot, encode_begin,
    encode_change,
};
use crate::model::{Change, TableDef, Transaction};
use crate::recovery::{self, DurableEnd, Recovered};
use crate::{
    CheckpointFile, Digits, Error, Header, IoContext, Key, Kind, Position, Rba, Result, Seqno, TrailId,
    TrailPath, codec,
};

const FLUSH_BYTES: usize = 512 << 10;
const SYNCS_BETWEEN_CHECKPOINTS: u32 = 1000;

#[derive(Clone, Copy, Debug)]
pub struct WriterOptions {
    /// Used only when the trail has no file yet.
    pub first_seqno: Seqno,
    /// A file is sealed once it has reached this size, so it passes it by about one record.
    pub roll_size: u64,
    /// A file that holds changes is sealed by the first [`Writer::sync`] after it reaches this age.
    pub roll_age: Option<Duration>,
    pub digits: Digits,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self { first_seqno: Seqno(0), roll_size: 500 << 20, roll_age: None, digits: Digits::Six }
    }
}

/// The one writer of a trail.
///
/// Call [`begin`](Self::begin), [`change`](Self::change) and [`commit`](Self::commit) for each
/// transaction, and [`sync`](Self::sync) between transactions. What is not synced when the writer is
/// dropped is cut off by the next one. After a [`Kind::Data`] error, call [`rollback`](Self::rollback).
/// After any other, every call fails: open a new writer, which recovers.
pub struct Writer {
    disk: SharedDisk,
    path: TrailPath,
    options: WriterOptions,
    key: Option<Key>,
    file: OpenFile,
    /// The transaction being written, and the index of its next change.
    open: (u64, Transaction),
    /// `None` between transactions.
    began: Option<Began>,
    notes: BTreeMap<String, Vec<u8>>,
    changed_notes: BTreeSet<String>,
    durable: Position,
    unsynced_bytes: u64,
    end_checkpoint: CheckpointFile<DurableEnd>,
    syncs_until_checkpoint: u32,
    failed: bool,
    _lock: LockGuard,
}

/// How things stood before the open transaction's first frame.
#[derive(Clone, Copy)]
struct Began {
    header: Header,
    at: Rba,
    digest: Digest,
    next_slot: Slot,
    has_transactions: bool,
    has_progress: bool,
}

/// The file being appended to.
struct OpenFile {
    header: Header,
    path: PathBuf,
    file: Box<dyn DiskFile>,
    framer: Framer,
    /// Frames that are not in the file yet, and where they will go.
    buffer: Vec<u8>,
    buffer_at: Rba,
    digest: Digest,
    /// By the definition's address. The `Arc` is held so that no other definition can get that address.
    slots: HashMap<usize, (Slot, Arc<TableDef>)>,
    /// No number is used twice in a file, so damage can hide a definition but never swap one for another.
    next_slot: Slot,
    has_transactions: bool,
    has_progress: bool,
}

impl OpenFile {
    fn create(disk: &SharedDisk, path: PathBuf, header: Header) -> Result<Self> {
        replace_file(&**disk, &path, &header.to_bytes())?;
        Self::open(disk, path, header, Rba(HEADER_BYTES as u64), Digest::default())
    }

    fn open(disk: &SharedDisk, path: PathBuf, header: Header, end: Rba, digest: Digest) -> Result<Self> {
        Ok(Self {
            header,
            file: disk.open(&path, Access::Write).doing("open", &path)?,
            path,
            framer: Framer::new(&header),
            buffer: Vec::new(),
            buffer_at: end,
            digest,
            slots: HashMap::default(),
            next_slot: Slot(0),
            has_transactions: false,
            has_progress: false,
        })
    }

    fn end(&self) -> Position {
        Position { seqno: self.header.seqno, rba: self.buffer_at.plus(self.buffer.len()) }
    }

    /// Returns the frame's size.
    fn append(&mut self, kind: FrameKind, write_body: impl FnOnce(&mut Vec<u8>)) -> Result<u64> {
        let at = self.end().rba;
        self.digest = self.digest.with(self.framer.append(&mut self.buffer, at, kind, write_body)?);
        let size = self.end().rba.0 - at.0;
        if self.buffer.len() >= FLUSH_BYTES {
            let written = self.buffer_at.0..self.end().rba.0;
            self.flush()?;
            self.file.start_writing_back(written);
        }
        Ok(size)
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write_at(self.buffer_at.0, &self.buffer).doing("write", &self.path)?;
        self.buffer_at = self.end().rba;
        self.buffer.clear();
        self.buffer.shrink_to(2 * FLUSH_BYTES);
        Ok(())
    }

    #[track_caller]
    fn sync(&mut self) -> Result<()> {
        self.flush()?;
        self.file.sync().doing("sync", &self.path)
    }

    fn mark(&mut self) -> Result<()> {
        let trail = self.header.trail;
        self.append(FrameKind::Mark, |out| out.extend(trail.0))?;
        self.flush()
    }

    /// Returns the digest that the next file's header must repeat.
    fn seal(&mut self) -> Result<Digest> {
        // Like a mark, a trailer proves that all before it was durable.
        self.sync()?;
        let digest = self.digest;
        self.append(FrameKind::Trailer, |out| out.extend(digest.0.to_le_bytes()))?;
        self.sync().map(|()| digest)
    }
}

impl Writer {
    /// Locks the trail, and recovers it or starts it.
    pub fn open(disk: SharedDisk, path: TrailPath, options: WriterOptions) -> Result<Self> {
        path.check_prefix(&*disk)?;
        disk.create_dir(path.folder()).doing("create", path.folder())?;
        let lock_path = path.working_file("lock");
        let lock = disk.try_lock(&lock_path).doing("lock", &lock_path)?.ok_or_else(|| {
            Error::new(Kind::Io, format!("another process is writing the trail {path}"))
                .hint("Stop that extract first, or write to another trail.")
        })?;
        let end_checkpoint = DurableEnd::file(&disk, &path);
        let (file, notes) = match recovery::recover(&disk, &path, &end_checkpoint)? {
            Some(Recovered { path, header, end, digest, notes, next_slot, has_transactions }) => {
                let mut file = OpenFile::open(&disk, path, header, end, digest)?;
                (file.has_transactions, file.has_progress) = (has_transactions, notes.is_some());
                file.next_slot = next_slot;
                if file.has_progress {
                    file.mark()?;
                }
                (file, notes.unwrap_or_default())
            }
            None => {
                let seqno =
                    if matches!(path, TrailPath::Single(_)) { Seqno::SINGLE } else { options.first_seqno };
                let trail = TrailId(disk.random_id()?);
                let header =
                    Header { version: FORMAT_VERSION, trail, seqno, created: disk.time(), previous: None };
                (OpenFile::create(&disk, path.file(seqno, options.digits), header)?, BTreeMap::new())
            }
        };
        let mut writer = Self {
            disk,
            path,
            options,
            key: None,
            durable: file.end(),
            file,
            open: (0, Transaction::default()),
            began: None,
            notes,
            changed_notes: BTreeSet::new(),
            unsynced_bytes: 0,
            end_checkpoint,
            syncs_until_checkpoint: 0,
            failed: false,
            _lock: lock,
        };
        // An older reader then stops at a header that names the new version.
        if writer.file.header.version < FORMAT_VERSION {
            writer.roll()?;
        }
        writer.guarded(Self::write_group)?;
        Ok(writer)
    }

    /// Encrypts the changes from here on. Definitions, transaction headers and notes stay readable.
    pub fn encrypt_with(&mut self, key: Key) {
        (self.key, self.file.framer.cipher) = (Some(key), None);
    }

    pub fn disk(&self) -> &SharedDisk {
        &self.disk
    }

    /// Whether an error has ended this writer.
    pub fn has_failed(&self) -> bool {
        self.failed
    }

    /// All before this position is durable and visible to readers.
    pub fn durable_end(&self) -> Position {
        self.durable
    }

    pub fn current_file(&self) -> &std::path::Path {
        &self.file.path
    }

    pub fn unsynced_bytes(&self) -> u64 {
        self.unsynced_bytes
    }

    /// What the trail's owner has asked it to remember. After opening: as of the last durable group.
    pub fn notes(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.notes
    }

    /// Whether the trail is still in its first file, and has no transaction.
    pub fn is_empty(&self) -> bool {
        self.file.header.is_first() && !self.file.has_transactions
    }

    /// Sets or removes a note. It becomes durable together with the transactions of the next sync.
    pub fn note(&mut self, key: &str, value: Option<Vec<u8>>) {
        if self.notes.get(key) != value.as_ref() {
            match value {
                Some(value) => self.notes.insert(key.to_owned(), value),
                None => self.notes.remove(key),
            };
            self.changed_notes.insert(key.to_owned());
        }
    }

    pub fn begin(&mut self, transaction: &Transaction) -> Result<()> {
        assert!(self.began.is_none() || self.failed, "transactions do not nest");
        self.guarded(|writer| {
            if writer.is_full() {
                writer.next_file()?;
            }
            writer.open.0 = 0;
            writer.open.1.clone_from(transaction);
            let OpenFile { header, digest, next_slot, has_transactions, has_progress, .. } = writer.file;
            let at = writer.file.end().rba;
            writer.began = Some(Began { header, at, digest, next_slot, has_transactions, has_progress });
            writer.write_begin()
        })
    }

    pub fn change(&mut self, table: &Arc<TableDef>, change: &Change<'_>) -> Result<()> {
        assert!(self.began.is_some() || self.failed, "a change belongs to a transaction");
        self.guarded(|writer| {
            let index = writer.open.0;
            if index > 0 && writer.is_full() {
                writer.next_file()?;
                writer.write_begin()?;
            }
            let slot = writer.slot_of(table)?;
            if let (Some(key), None) = (&writer.key, &writer.file.framer.cipher) {
                let (cipher, body) = Cipher::start(key, &writer.file.header)?;
                writer.file.append(FrameKind::Key, |out| codec::encode(&body, out))?;
                writer.file.framer.cipher = Some(Arc::new(cipher));
            }
            writer.unsynced_bytes +=
                writer.file.append(FrameKind::Change, |out| encode_change(slot, index, change, out))?;
            writer.open.0 += 1;
            Ok(())
        })
    }

    pub fn commit(&mut self) -> Result<()> {
        assert!(self.began.is_some() || self.failed, "a commit ends a transaction");
        self.guarded(|writer| {
            writer.unsynced_bytes += writer.file.append(FrameKind::Commit, |_| ())?;
            writer.began = None;
            Ok(())
        })
    }

    /// Takes back the open transaction, if there is one, so that those before it can still be synced.
    pub fn rollback(&mut self) -> Result<()> {
        let Some(began) = self.began.take() else { return Ok(()) };
        self.guarded(|writer| {
            writer.file.flush()?;
            let (disk, folder) = (&writer.disk, writer.path.folder());
            let mut files = writer.path.list(&**disk)?;
            while let Some((_, unfinished)) = files.pop_if(|(seqno, _)| *seqno > began.header.seqno) {
                disk.remove(&unfinished).doing("remove", &unfinished)?;
                disk.sync_dir(folder).doing("sync", folder)?;
            }
            let Some((_, path)) = files.pop().filter(|(seqno, _)| *seqno == began.header.seqno) else {
                return Err(Error::damaged(format!("a file of {} was removed while in use", writer.path)));
            };
            let mut file = OpenFile::open(disk, path, began.header, began.at, began.digest)?;
            (file.has_transactions, file.has_progress) = (began.has_transactions, began.has_progress);
            file.next_slot = began.next_slot;
            recovery::shorten(&mut *file.file, &file.path, began.at)?;
            file.sync()?;
            writer.file = file;
            Ok(())
        })
    }

    /// Makes the transactions and notes given so far durable, then visible. It costs nothing if there are none.
    pub fn sync(&mut self) -> Result<Position> {
        self.guarded(Self::write_group)?;
        let age = || self.disk.time().since(self.file.header.created);
        if self.file.has_transactions && self.options.roll_age.is_some_and(|limit| age() >= limit) {
            self.roll()?;
        }
        Ok(self.durable)
    }

    /// Syncs, seals the current file and starts the next. A single file does not roll.
    pub fn roll(&mut self) -> Result<()> {
        self.guarded(|writer| {
            writer.write_group()?;
            if matches!(writer.path, TrailPath::Series(_)) {
                writer.next_file()?;
            }
            writer.write_group()
        })
    }

    /// Syncs and ends. A single file gets its trailer, which tells a reader that it has all of it.
    pub fn close(mut self) -> Result<Position> {
        self.guarded(Self::write_group)?;
        if matches!(self.path, TrailPath::Single(_)) {
            self.file.seal()?;
        }
        self.store_end()?;
        Ok(self.durable)
    }

    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.failed {
            return Err(Error::new(Kind::Io, format!("an earlier write to the trail {} failed", self.path))
                .hint("Start again. The trail is recovered to its last durable position."));
        }
        work(self).inspect_err(|error| self.failed = error.kind() != Kind::Data)
    }

    fn is_full(&self) -> bool {
        self.file.end().rba.0 >= self.options.roll_size
            && self.file.has_transactions
            && matches!(self.path, TrailPath::Series(_))
    }

    fn write_begin(&mut self) -> Result<()> {
        self.file.has_transactions = true;
        self.unsynced_bytes +=
            self.file.append(FrameKind::Begin, |out| encode_begin(self.open.0, &self.open.1, out))?;
        Ok(())
    }

    fn slot_of(&mut self, table: &Arc<TableDef>) -> Result<Slot> {
        let address = Arc::as_ptr(table).addr();
        if let Some((slot, _)) = self.file.slots.get(&address) {
            return Ok(*slot);
        }
        let slot = self.file.next_slot;
        self.file.append(FrameKind::Definition, |out| codec::encode(&(slot, &**table), out))?;
        self.file.slots.insert(address, (slot, Arc::clone(table)));
        self.file.next_slot = Slot(slot.0 + 1);
        Ok(slot)
    }

    fn write_group(&mut self) -> Result<()> {
        assert!(self.began.is_none(), "marks follow only whole transactions");
        if self.unsynced_bytes == 0 && self.changed_notes.is_empty() && self.file.has_progress {
            return Ok(());
        }
        let entry = |key| (String::as_str(key), self.notes.get(key).map(Vec::as_slice));
        let notes: ProgressBody = if self.file.has_progress {
            self.changed_notes.iter().map(entry).collect()
        } else {
            self.notes.keys().map(entry).collect()
        };
        self.file.append(FrameKind::Progress, |out| codec::encode(&notes, out))?;
        self.file.sync()?;
        self.file.mark()?;
        self.file.has_progress = true;
        self.changed_notes.clear();
        self.unsynced_bytes = 0;
        self.durable = self.file.end();
        match self.syncs_until_checkpoint.checked_sub(1) {
            Some(left) => self.syncs_until_checkpoint = left,
            None => self.store_end()?,
        }
        Ok(())
    }

    fn store_end(&mut self) -> Result<()> {
        // The record must not lead the last mark.
        self.file.sync()?;
        self.syncs_until_checkpoint = SYNCS_BETWEEN_CHECKPOINTS;
        self.end_checkpoint.store(&DurableEnd { trail: self.file.header.trail, end: self.durable })
    }

    fn next_file(&mut self) -> Result<()> {
        let seqno = self.file.header.seqno.next();
        if seqno > Seqno::MAX {
            return Err(Error::data(format!("the trail {} has used its last sequence number", self.path))
                .hint("Write to a new trail."));
        }
        let previous = Some(self.file.seal()?);
        let header = Header {
            version: FORMAT_VERSION,
            seqno,
            created: self.disk.time(),
            previous,
            ..self.file.header
        };
        self.file = OpenFile::create(&self.disk, self.path.file(seqno, self.options.digits), header)?;
        self.syncs_until_checkpoint = 0;
        Ok(())
    }
}

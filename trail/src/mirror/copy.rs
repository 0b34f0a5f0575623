//! Writes the bytes that an [`super::Original`] read. Nothing reaches a file before it has been checked.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{Held, Received};
use crate::disk::{Access, DiskFile, LockGuard, SharedDisk, replace_file, write_again};
use crate::format::{
    Cursor, Digest, FrameKind, Framer, HEAD_BYTES, HEADER_BYTES, OVERHEAD_BYTES, Scan, TRAILER_BYTES,
};
use crate::{
    CheckpointFile, Digits, Error, Header, IoContext, Kind, Position, Rba, Result, Seqno, TrailId, TrailPath,
};

const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// The one writer of a trail's copy. After an error, drop it and open another, which recovers.
pub struct Mirror {
    disk: SharedDisk,
    trail: TrailPath,
    id: TrailId,
    digits: Digits,
    file: Option<OpenFile>,
    /// What a crash may have left is still to be cut off.
    is_recovered: bool,
    /// The start of a header or frame whose rest has not arrived, and where it belongs.
    pending: Vec<u8>,
    pending_at: Position,
    checkpoint: CheckpointFile<Received>,
    checkpointed: Instant,
    _lock: LockGuard,
}

struct OpenFile {
    header: Header,
    path: PathBuf,
    file: Box<dyn DiskFile>,
    framer: Framer,
    end: Rba,
    digest: Digest,
    is_sealed: bool,
}

impl OpenFile {
    fn open(disk: &SharedDisk, path: PathBuf, header: Header, end: Rba, digest: Digest) -> Result<Self> {
        let file = disk.open(&path, Access::Write).doing("open", &path)?;
        Ok(Self { header, path, file, framer: Framer::new(&header), end, digest, is_sealed: false })
    }

    fn end(&self) -> Position {
        Position { seqno: self.header.seqno, rba: self.end }
    }

    /// Writes the whole frames that `bytes` begin with, and returns their size.
    fn append(&mut self, bytes: &[u8]) -> Result<usize> {
        let mut whole = 0;
        while bytes.len() - whole >= HEAD_BYTES {
            let (at, rest) = (Position { rba: self.end.plus(whole), ..self.end() }, &bytes[whole..]);
            let head = self.framer.check_head(at.rba, rest).filter(|_| !self.is_sealed);
            let head = head.ok_or_else(|| not_the_trails(at))?;
            if rest.len() < head.len + OVERHEAD_BYTES {
                break;
            }
            let (body, crc) = self.framer.check_body(head, rest).ok_or_else(|| not_the_trails(at))?;
            self.is_sealed = head.kind == FrameKind::Trailer as u8;
            if !self.is_sealed {
                self.digest = self.digest.with(crc);
            } else if body != self.digest.0.to_le_bytes() {
                return Err(not_the_trails(at));
            }
            whole += head.len + OVERHEAD_BYTES;
        }
        self.file.write_at(self.end.0, &bytes[..whole]).doing("write", &self.path)?;
        self.file.start_writing_back(self.end.0..self.end.plus(whole).0);
        self.end = self.end.plus(whole);
        Ok(whole)
    }

    #[track_caller]
    fn sync(&mut self) -> Result<()> {
        self.file.sync().doing("sync", &self.path)
    }
}

impl Mirror {
    /// Locks the copy of trail `id` and finds how far it is intact. No file changes before [`Mirror::recover`].
    pub fn open(disk: SharedDisk, trail: TrailPath, id: TrailId, digits: Digits) -> Result<Self> {
        let writers = trail.working_file("end");
        if disk.open(&writers, Access::Read).if_present("open", &writers)?.is_some() {
            return Err(Error::data(format!("{trail} is a trail that an extract writes, not a copy")).hint(
                format!("Ship to another trail. If it is a copy made by hand, remove {}.", writers.display()),
            ));
        }
        disk.create_dir(trail.folder()).doing("create", trail.folder())?;
        let lock_path = trail.working_file("lock");
        let lock = disk.try_lock(&lock_path).doing("lock", &lock_path)?;
        let _lock = lock
            .ok_or_else(|| Error::new(Kind::Io, format!("another process is writing the trail {trail}")))?;
        let file = survey(&disk, &trail, id)?;
        Ok(Self {
            checkpoint: Received::file(&disk, &trail),
            checkpointed: disk.now(),
            disk,
            trail,
            id,
            digits,
            file,
            is_recovered: false,
            pending: Vec::new(),
            pending_at: Position::default(),
            _lock,
        })
    }

    /// `None` if the copy has no file.
    pub fn held(&self) -> Option<Held> {
        self.file.as_ref().map(|file| Held {
            trail: self.id,
            end: file.end(),
            created: file.header.created,
            digest: file.digest.0,
        })
    }

    /// Cuts off what follows [`Mirror::held`] and makes the rest durable. Call it only once the source has
    /// agreed to go on from there: what is cut may be all that is left of a damaged file.
    pub fn recover(&mut self) -> Result<()> {
        let known = self.checkpoint.load().unwrap_or_else(|error| {
            tracing::warn!("{}; it is made anew", error.message());
            None
        });
        let known = known.filter(|known| known.trail == self.id).map(|known| known.end);
        if let Some(file) = &mut self.file {
            let with_trailer = Position { rba: file.end.plus(TRAILER_BYTES), ..file.end() };
            if let Some(known) = known.filter(|known| *known > with_trailer) {
                let (trail, end) = (&self.trail, file.end());
                tracing::warn!(
                    "{trail} had reached {known}, but is intact only up to {end}; the rest is fetched again"
                );
                self.checkpoint.store(&Received { trail: self.id, end })?;
            }
            file.file.set_len(file.end.0).doing("cut", &file.path)?;
            let unsure =
                known.filter(|known| known.seqno == file.header.seqno).map_or(0, |known| known.rba.0);
            if unsure < file.end.0 {
                write_again(&mut *file.file, &file.path, unsure..file.end.0)?;
                let reopened = self.disk.open(&file.path, Access::Read).doing("open", &file.path)?;
                let cursor = Cursor::new(file.path.clone(), reopened)?;
                cursor
                    .ok_or_else(|| not_the_trails(file.end()))?
                    .check_again(Rba(HEADER_BYTES as u64)..file.end)?;
            }
        }
        self.is_recovered = true;
        // The checkpoint lies in the same folder, so storing it also makes the file's name durable.
        self.sync_and_checkpoint()
    }

    /// Takes the bytes that follow the last ones, or the first of the next file. They may end anywhere.
    pub fn append(&mut self, at: Position, bytes: &[u8]) -> Result<()> {
        assert!(self.is_recovered, "a mirror is recovered before it grows");
        let expected = match &self.file {
            _ if !self.pending.is_empty() => {
                Position { rba: self.pending_at.rba.plus(self.pending.len()), ..self.pending_at }
            }
            Some(file) if file.is_sealed && at.seqno != Seqno::SINGLE => {
                Position::start_of(file.header.seqno.next())
            }
            Some(file) => file.end(),
            None => Position::start_of(at.seqno),
        };
        if at != expected {
            return Err(Error::damaged(format!("bytes for {at} arrived where {expected} was due")));
        }
        if self.pending.is_empty() {
            self.pending_at = at;
        }
        // Most pieces begin with a frame, and are written from where they lie.
        if let Some(file) = self.file.as_mut().filter(|_| self.pending.is_empty() && at.rba > Rba(0)) {
            let whole = file.append(bytes)?;
            self.pending.extend_from_slice(&bytes[whole..]);
            self.pending_at = file.end();
            return Ok(());
        }
        self.pending.extend_from_slice(bytes);
        if self.pending_at.rba == Rba(0) {
            let Some(header) = Header::parse(&self.pending)? else { return Ok(()) };
            self.begin_file(header)?;
        }
        let file = self.file.as_mut().expect("a header comes before any frame");
        let whole = file.append(&self.pending)?;
        self.pending.drain(..whole);
        self.pending_at = file.end();
        if self.pending.is_empty() {
            self.pending.shrink_to(KEPT_BUFFER_BYTES);
        }
        Ok(())
    }

    /// Makes the whole frames that have arrived durable, and returns their end.
    pub fn sync(&mut self) -> Result<Option<Position>> {
        match &mut self.file {
            Some(file) if self.disk.now() - self.checkpointed < CHECKPOINT_EVERY => file.sync()?,
            _ => self.sync_and_checkpoint()?,
        }
        Ok(self.file.as_ref().map(OpenFile::end))
    }

    /// Like [`Mirror::sync`], and from now on readers take any damage before the end for what it is.
    pub fn sync_and_checkpoint(&mut self) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.sync()?;
        self.checkpointed = self.disk.now();
        self.checkpoint.store(&Received { trail: self.id, end: file.end() })
    }

    fn begin_file(&mut self, header: Header) -> Result<()> {
        let at = self.pending_at;
        let is_named_rightly = match self.trail {
            TrailPath::Single(_) => at.seqno == Seqno::SINGLE,
            TrailPath::Series(_) => at.seqno <= Seqno::MAX,
        };
        let follows = self.file.as_ref().is_none_or(|before| header.previous == Some(before.digest));
        if (header.trail, header.seqno) != (self.id, at.seqno) || !is_named_rightly || !follows {
            return Err(not_the_trails(at));
        }
        if let Some(before) = &mut self.file {
            before.sync()?;
        }
        let begun = self.trail.open(&*self.disk, at.seqno)?;
        let path = begun.map_or_else(|| self.trail.file(at.seqno, self.digits), |(path, _)| path);
        replace_file(&*self.disk, &path, &self.pending[..HEADER_BYTES])?;
        self.pending.drain(..HEADER_BYTES);
        let start = Rba(HEADER_BYTES as u64);
        self.file = Some(OpenFile::open(&self.disk, path, header, start, Digest::default())?);
        self.sync_and_checkpoint()
    }
}

/// The newest file that has a header, up to its last intact frame. A trailer is left out and comes again,
/// since the writer of a single file takes it back when it adds to the file.
fn survey(disk: &SharedDisk, trail: &TrailPath, id: TrailId) -> Result<Option<OpenFile>> {
    for (seqno, path) in trail.list(&**disk)?.into_iter().rev() {
        let file = disk.open(&path, Access::Read).doing("open", &path)?;
        // Sending again mends damage in transit, but not a header that lies here.
        let is_final =
            |error: Error| if error.kind() == Kind::Damaged { error.into_kind(Kind::Data) } else { error };
        let opened = Cursor::new(path.clone(), file).map_err(is_final);
        let Some(mut cursor) = opened? else { continue };
        let (header, len) = (cursor.header, Rba(cursor.stamp()?.len));
        if (header.trail, header.seqno) != (id, seqno) {
            let (path, found) = (path.display(), header.trail);
            return Err(Error::data(format!(
                "{path} belongs to another trail ({found}, sequence {}), not to trail {id}",
                header.seqno
            ))
            .hint("Ship to another name. Or, once its readers are done with it, move the old trail's files away."));
        }
        loop {
            let (end, digest) = (cursor.position().rba, cursor.digest());
            if !matches!(cursor.next_stored(len)?, Scan::Frame(kind) if kind != FrameKind::Trailer) {
                return OpenFile::open(disk, path, header, end, digest).map(Some);
            }
        }
    }
    Ok(None)
}

fn not_the_trails(at: Position) -> Error {
    Error::damaged(format!("the bytes that arrived for {at} are not this trail's: a checksum is wrong"))
}

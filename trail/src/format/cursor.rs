//! Reads one file's frames in order, and finds its last mark and its trailer without doing so.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use flate2::read::DeflateDecoder;

use super::frame::{FLAG_DEFLATED, FLAG_ENCRYPTED, HEAD_BYTES, OVERHEAD_BYTES};
use super::{
    Cipher, Digest, FrameKind, Framer, HEADER_BYTES, Header, MARK_BYTES, MAX_BODY_BYTES, TRAILER_BYTES,
};
use crate::disk::{DiskFile, Stamp};
use crate::{Error, IoContext, Kind, Position, Rba, Result};

const READ_BYTES: usize = 256 << 10;

pub(crate) enum Scan {
    /// The frame's body is in [`Cursor::body`].
    Frame(FrameKind),
    /// The cursor stands at the limit.
    End,
    /// No intact frame starts at the cursor. Only its place tells a torn write from corruption.
    Broken(&'static str),
}

pub(crate) struct Cursor {
    pub header: Header,
    path: PathBuf,
    file: Box<dyn DiskFile>,
    framer: Framer,
    /// Where the next frame starts.
    at: Rba,
    digest: Digest,
    buffer: Vec<u8>,
    /// The part of `buffer` that holds the bytes from `at` on.
    unread: Range<usize>,
    /// The part of `buffer` that holds the last frame. With any flag, its body is in `inflated`.
    frame: Range<usize>,
    flags: u8,
    inflated: Vec<u8>,
}

impl Cursor {
    /// `None` if the file does not hold a whole header yet.
    pub fn new(path: PathBuf, file: Box<dyn DiskFile>) -> Result<Option<Self>> {
        Ok(Header::read(&*file, &path)?.map(|header| Self {
            header,
            path,
            file,
            framer: Framer::new(&header),
            at: Rba(HEADER_BYTES as u64),
            digest: Digest::default(),
            buffer: Vec::new(),
            unread: 0..0,
            frame: 0..0,
            flags: 0,
            inflated: Vec::new(),
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn position(&self) -> Position {
        Position { seqno: self.header.seqno, rba: self.at }
    }

    /// Of the frames before the cursor.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    pub fn stamp(&self) -> Result<Stamp> {
        self.file.stamp().doing("read", &self.path)
    }

    /// Goes on in a newer handle of the same file, since a copying tool may have replaced it.
    pub fn adopt(&mut self, reopened: Self) {
        (self.path, self.file) = (reopened.path, reopened.file);
        self.unread = 0..0;
    }

    /// Goes to another frame, leaving the digest as it is.
    pub fn jump(&mut self, to: Rba) {
        (self.at, self.unread) = (to, 0..0);
    }

    /// Steps over the mark that belongs here, whether or not it is there. Its bytes depend on its place alone.
    pub fn assume_mark(&mut self) -> Result<()> {
        let crc = self
            .framer
            .append(&mut Vec::new(), self.at, FrameKind::Mark, |out| out.extend(self.header.trail.0))?;
        self.jump(self.at.plus(MARK_BYTES));
        self.digest = self.digest.with(crc);
        Ok(())
    }

    /// Steps over the next frame. It never reads ahead of `limit`, where recovery may replace the bytes.
    /// An encrypted frame has its body only after [`Cursor::decrypt`].
    #[inline]
    pub fn next(&mut self, limit: Rba) -> Result<Scan> {
        let at = self.at;
        let scan = self.next_stored(limit)?;
        if matches!(scan, Scan::Frame(_)) && self.flags == FLAG_DEFLATED {
            self.unpack(at)?;
        }
        Ok(scan)
    }

    /// Like [`Cursor::next`], but leaves the body as it is stored: only [`Cursor::frame`] and
    /// [`Cursor::plain_body`] may follow.
    #[inline]
    pub fn next_stored(&mut self, limit: Rba) -> Result<Scan> {
        if self.at >= limit {
            return Ok(Scan::End);
        }
        if !self.fill(HEAD_BYTES, limit)? {
            return Ok(Scan::Broken("the file ends inside a record"));
        }
        let Some(head) = self.framer.check_head(self.at, &self.buffer[self.unread.clone()]) else {
            return Ok(Scan::Broken("the checksum of a record's length is wrong"));
        };
        let size = head.len + OVERHEAD_BYTES;
        if !self.fill(size, limit)? {
            return Ok(Scan::Broken("the file ends inside a record"));
        }
        let Some((_, crc)) = self.framer.check_body(head, &self.buffer[self.unread.clone()]) else {
            return Ok(Scan::Broken("a record's checksum is wrong"));
        };
        let known_flags =
            |kind| if kind == FrameKind::Change { FLAG_DEFLATED | FLAG_ENCRYPTED } else { FLAG_DEFLATED };
        let Some(kind) = FrameKind::from_byte(head.kind).filter(|kind| head.flags & !known_flags(*kind) == 0)
        else {
            let found = format!("a record of kind {} with flags {:#04x}", head.kind, head.flags);
            return Err(self
                .place(self.at, Error::data(format!("{found} is unknown to this release")))
                .hint("Use the release that wrote it, or a later one."));
        };
        (self.frame, self.flags) = (self.unread.start..self.unread.start + size, head.flags);
        self.digest = self.digest.with(crc);
        self.unread.start += size;
        self.at = self.at.plus(size);
        Ok(Scan::Frame(kind))
    }

    /// Makes [`Cursor::body`] of the frame at `at`, which [`Cursor::next_stored`] has just stepped over.
    pub fn unpack(&mut self, at: Rba) -> Result<()> {
        inflate(body_of(&self.buffer[self.frame.clone()]), &mut self.inflated)
            .map_err(|error| self.malformed(at, error))
    }

    pub fn is_encrypted(&self) -> bool {
        self.flags & FLAG_ENCRYPTED != 0
    }

    /// Like [`Cursor::unpack`], for an encrypted frame.
    pub fn decrypt(&mut self, at: Rba, cipher: &Cipher) -> Result<()> {
        body_of(&self.buffer[self.frame.clone()]).clone_into(&mut self.inflated);
        if !cipher.open(at, self.flags, &mut self.inflated) {
            return Err(self.malformed(at, Error::damaged("an encrypted record was altered")));
        }
        if self.flags & FLAG_DEFLATED != 0 {
            let deflated = std::mem::take(&mut self.inflated);
            inflate(&deflated, &mut self.inflated).map_err(|error| self.malformed(at, error))?;
        }
        Ok(())
    }

    /// Whether the next frame is the trailer. The cursor does not move.
    pub fn is_at_trailer(&mut self, limit: Rba) -> Result<bool> {
        Ok(self.fill(TRAILER_BYTES, limit)?
            && self.buffer[self.unread.start + 4] == FrameKind::Trailer as u8
            && self.framer.check(self.at, FrameKind::Trailer, &self.buffer[self.unread.clone()]).is_some())
    }

    /// Of the frame that [`Cursor::next`] last stepped over.
    pub fn body(&self) -> &[u8] {
        self.plain_body().unwrap_or(&self.inflated)
    }

    /// `None` if the last frame's body is not stored as it is.
    pub fn plain_body(&self) -> Option<&[u8]> {
        (self.flags == 0).then(|| body_of(self.frame()))
    }

    /// Of the last frame's body.
    #[inline]
    pub fn checksum(&self) -> u32 {
        self.frame().last_chunk().copied().map_or(0, u32::from_le_bytes)
    }

    /// Whether the frame that ends there has that checksum. It is so if there is none to look for.
    pub fn has_frame(&self, end_and_checksum: Option<(Rba, u32)>) -> Result<bool> {
        let Some((end, checksum)) = end_and_checksum else { return Ok(true) };
        let mut found = [0; 4];
        let filled = self.file.read_at(end.0 - 4, &mut found).doing("read", &self.path)?;
        Ok(found[..filled] == checksum.to_le_bytes())
    }

    /// The last frame as it lies in the file.
    pub fn frame(&self) -> &[u8] {
        &self.buffer[self.frame.clone()]
    }

    #[inline]
    fn fill(&mut self, needed: usize, limit: Rba) -> Result<bool> {
        if self.unread.len() >= needed { Ok(true) } else { self.refill(needed, limit) }
    }

    #[cold]
    fn refill(&mut self, needed: usize, limit: Rba) -> Result<bool> {
        let allowed = usize::try_from(limit.0 - self.at.0).unwrap_or(usize::MAX);
        if allowed < needed {
            return Ok(false);
        }
        let kept = self.unread.len();
        self.buffer.copy_within(self.unread.clone(), 0);
        let wanted = needed.max(READ_BYTES).min(allowed);
        // Also gives back the room that one large record needed.
        if self.buffer.len() < wanted || self.buffer.len() > 4 * wanted.max(READ_BYTES) {
            let old = std::mem::replace(&mut self.buffer, vec![0; wanted]);
            self.buffer[..kept].copy_from_slice(&old[..kept]);
        }
        let read = self.file.read_at(self.at.plus(kept).0, &mut self.buffer[kept..wanted]);
        self.unread = 0..kept + read.doing("read", &self.path)?;
        Ok(self.unread.len() >= needed)
    }

    /// The end of the last mark that lies within `range`. It searches backwards, so broken frames do not hide one.
    pub fn last_mark(&self, range: Range<Rba>) -> Result<Option<Rba>> {
        let finder = memchr::memmem::FinderRev::new(&self.header.trail.0);
        let (mut end, mut size) = (range.end.0, 4096);
        while end >= range.start.0.saturating_add(MARK_BYTES as u64) {
            let start = end.saturating_sub(size).max(range.start.0);
            let block = self.read(Rba(start), (end - start) as usize)?;
            let mut frames = finder.rfind_iter(&block).filter_map(|body| body.checked_sub(HEAD_BYTES));
            let is_mark = |at: &usize| {
                self.framer.check(Rba(start).plus(*at), FrameKind::Mark, &block[*at..]).is_some()
            };
            if let Some(at) = frames.find(is_mark) {
                return Ok(Some(Rba(start).plus(at + MARK_BYTES)));
            }
            end = start + MARK_BYTES as u64 - 1;
            size = READ_BYTES as u64;
        }
        Ok(None)
    }

    /// The digest in the trailer, if the file's `len` bytes end with one.
    pub fn trailer(&self, len: u64) -> Result<Option<Digest>> {
        let at = Rba(len.saturating_sub(TRAILER_BYTES as u64));
        let bytes = self.read(at, TRAILER_BYTES)?;
        let body = self.framer.check(at, FrameKind::Trailer, &bytes).and_then(|body| body.try_into().ok());
        Ok(body.map(|body| Digest(u64::from_le_bytes(body))))
    }

    /// Reads frames once more that were intact, now that they have been [written again](crate::disk::write_again).
    pub fn check_again(&mut self, frames: Range<Rba>) -> Result<()> {
        self.jump(frames.start);
        while self.at < frames.end {
            if !matches!(self.next_stored(frames.end)?, Scan::Frame(_)) {
                let cause = "the cache has dropped bytes that a failed sync never wrote";
                return Err(self
                    .place(self.at, Error::new(Kind::Io, cause))
                    .hint("Check the disk, then start again. Nothing is lost."));
            }
        }
        Ok(())
    }

    /// The error for a broken frame at the cursor that is known to have been durable.
    pub fn corruption(&self, cause: &str) -> Result<Error> {
        let (path, from, to) = (self.path.display(), self.at, self.next_intact_head()?);
        Ok(Error::damaged(format!("trail file {path} is damaged from RBA {from} to RBA {to}: {cause}")).hint(
            "Restore the file from a backup or from the upstream trail, then start again. If there is no \
                   good copy, `trail skip-damage` says what going on would lose.",
        ))
    }

    /// The error for a frame whose checksums are right and whose content is not.
    pub fn malformed(&self, at: Rba, cause: Error) -> Error {
        self.place(at, cause)
            .hint("The file was not written by Redotrail as it stands. Restore it from a good copy.")
    }

    fn place(&self, at: Rba, error: Error) -> Error {
        error.at(format_args!("trail file {}, RBA {at}", self.path.display()))
    }

    /// The kind of the frame at the cursor, if its head is intact and says that it ends at `end`.
    pub fn kind_of_frame_up_to(&self, end: Rba) -> Result<Option<FrameKind>> {
        let head = self.framer.check_head(self.at, &self.read(self.at, HEAD_BYTES)?);
        let head = head.filter(|head| self.at.plus(head.len + OVERHEAD_BYTES) == end);
        Ok(head.and_then(|head| FrameKind::from_byte(head.kind)))
    }

    /// Where the first frame after the cursor's starts, or else the end of the file.
    pub fn next_intact_head(&self) -> Result<Rba> {
        let mut start = self.at.plus(1);
        loop {
            let block = self.read(start, READ_BYTES + HEAD_BYTES)?;
            let is_head = |at: &usize| self.framer.check_head(start.plus(*at), &block[*at..]).is_some();
            match (0..block.len()).find(is_head) {
                Some(at) => return Ok(start.plus(at)),
                None if block.len() < READ_BYTES + HEAD_BYTES => return Ok(start.plus(block.len())),
                None => start = start.plus(READ_BYTES),
            }
        }
    }

    /// Up to `len` bytes, wherever the cursor stands.
    pub fn read(&self, at: Rba, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let filled = self.file.read_at(at.0, &mut bytes).doing("read", &self.path)?;
        bytes.truncate(filled);
        Ok(bytes)
    }
}

fn inflate(deflated: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.clear();
    match DeflateDecoder::new(deflated).take(MAX_BODY_BYTES as u64 + 1).read_to_end(out) {
        Ok(len) if len <= MAX_BODY_BYTES => Ok(()),
        _ => Err(Error::damaged("a record does not inflate within the limit")),
    }
}

fn body_of(frame: &[u8]) -> &[u8] {
    &frame[HEAD_BYTES..frame.len() - (OVERHEAD_BYTES - HEAD_BYTES)]
}

//! Checks a trail's bytes: each checksum, and the chain that ties each file to the one before.

use std::ops::RangeInclusive;
use std::path::Path;

use crate::disk::SharedDisk;
use crate::format::{Cursor, Digest, FrameKind, Scan, decode_begin};
use crate::horizon::{self, Opened};
use crate::model::Transaction;
use crate::recovery::DurableEnd;
use crate::{Error, Position, Rba, Result, Seqno, TrailId, TrailPath, Wait, mirror};

const PROGRESS_BYTES: u64 = 4 << 20;
const RESTORE: &str =
    "If a copy is under way, run again when it is done. If not, restore the file from the source.";

/// What is intact, up to the first damage.
#[derive(Debug, Default)]
pub struct Verified {
    pub files: u64,
    pub bytes: u64,
    pub transactions: u64,
    pub changes: u64,
    /// The last whole transaction, and the position after it.
    pub last_good: Option<(Transaction, Position)>,
    /// At the end of the newest file: a write that is under way, or that a crash cut off.
    pub unmarked_bytes: u64,
    pub damage: Option<Error>,
}

/// Checks the files whose sequence numbers lie in `range`. `progress` is told of the bytes checked so far.
pub fn verify(
    disk: &SharedDisk,
    trail: &TrailPath,
    range: RangeInclusive<Seqno>,
    progress: &mut dyn FnMut(u64),
) -> Verified {
    let (found, marked, begins) = Default::default();
    let mut check = Check { found, progress, id: None, sealed: None, begins, marked, reached_newest: false };
    let damage = check.trail(disk, trail, &range).err();
    check.found.last_good = check.begins.last_good();
    // A range that ends before the newest file may end before its last mark.
    if damage.is_some() || !check.reached_newest {
        return Verified { damage, ..check.found };
    }
    let Verified { files, bytes, unmarked_bytes, .. } = check.found;
    Verified { files, bytes, unmarked_bytes, ..check.marked }
}

struct Check<'a> {
    found: Verified,
    progress: &'a mut dyn FnMut(u64),
    id: Option<TrailId>,
    /// The digest of the file before.
    sealed: Option<Digest>,
    begins: Begins,
    /// The counts and the last transaction as of the last mark, which is as far as readers go.
    marked: Verified,
    reached_newest: bool,
}

/// The bodies of begin frames. Only the last whole transaction is reported, so the others are not decoded.
#[derive(Default)]
struct Begins {
    /// Empty between transactions.
    open: Vec<u8>,
    committed: Vec<u8>,
    committed_end: Position,
}

impl Begins {
    fn commit(&mut self, end: Position) -> Result<()> {
        if self.open.is_empty() {
            return Err(Error::damaged("a commit has no transaction"));
        }
        std::mem::swap(&mut self.open, &mut self.committed);
        self.open.clear();
        self.committed_end = end;
        Ok(())
    }

    fn last_good(&self) -> Option<(Transaction, Position)> {
        let mut transaction = Transaction::default();
        decode_begin(&self.committed, &mut transaction).ok().map(|_| (transaction, self.committed_end))
    }
}

impl Check<'_> {
    fn trail(&mut self, disk: &SharedDisk, trail: &TrailPath, range: &RangeInclusive<Seqno>) -> Result<()> {
        // Loaded first, so that a live writer cannot move it past the files that are listed.
        let known = DurableEnd::file(disk, trail).load()?;
        let all = trail.list(&**disk)?;
        let files: Vec<_> = all.iter().filter(|(seqno, _)| range.contains(seqno)).collect();
        let Some((newest, _)) = all.last().filter(|_| !files.is_empty()) else {
            return Wait::NoFiles { trail: trail.path().to_owned() }.into_end();
        };
        for seqno in (files[0].0.0..=files[files.len() - 1].0.0).map(Seqno) {
            let mut cursor = match horizon::open(&**disk, trail, self.id, seqno)? {
                Opened::File(cursor) => cursor,
                Opened::Nothing(wait) => {
                    return Err(Error::damaged(format!("the trail is not whole: {wait}")).hint(RESTORE));
                }
            };
            let must_be_sealed = seqno < *newest || cursor.header.seqno == Seqno::SINGLE;
            let will_refetch = |at| mirror::will_refetch(disk, trail, at);
            let marked = self.file(&mut cursor, must_be_sealed, will_refetch)?;
            self.reached_newest = seqno == *newest && matches!(trail, TrailPath::Series(_));
            let is_lost = |known: &&DurableEnd| Some(known.trail) == self.id && known.end > marked;
            if let Some(known) = known.as_ref().filter(|_| seqno == *newest).filter(is_lost) {
                let (path, end) = (cursor.path().display(), known.end);
                return Err(Error::damaged(format!(
                    "trail file {path} is damaged from RBA {}: the trail is known to reach {end}",
                    cursor.position().rba
                ))
                .hint(RESTORE));
            }
        }
        Ok(())
    }

    /// Returns the end of the file's last mark or trailer.
    fn file(
        &mut self,
        cursor: &mut Cursor,
        must_be_sealed: bool,
        will_refetch: impl Fn(Position) -> Result<bool>,
    ) -> Result<Position> {
        self.id = Some(cursor.header.trail);
        if self.sealed.take().is_some_and(|digest| cursor.header.previous != Some(digest)) {
            return Err(not_whole(
                cursor.path(),
                "does not follow the file before it: they are from different runs of the extract",
            ));
        }
        let (len, before) = (Rba(cursor.stamp()?.len), self.found.bytes);
        let mut marked = cursor.position();
        loop {
            let (at, digest) = (cursor.position(), cursor.digest());
            match cursor.next(len)? {
                Scan::Frame(kind) => {
                    self.frame(kind, cursor, digest).map_err(|error| cursor.malformed(at.rba, error))?;
                    if matches!(kind, FrameKind::Mark | FrameKind::Trailer) {
                        marked = cursor.position();
                    }
                }
                // A receiver's power loss tears its last write, marks and all, and shipping repeats it.
                Scan::Broken(_) if !must_be_sealed && will_refetch(at)? => break,
                Scan::Broken(cause)
                    if must_be_sealed
                        || self.sealed.is_some()
                        || cursor.trailer(len.0)?.is_some()
                        || cursor.last_mark(at.rba..len)?.is_some() =>
                {
                    return Err(cursor.corruption(cause)?);
                }
                Scan::Broken(_) | Scan::End => break,
            }
            let bytes = before + cursor.position().rba.0;
            if std::mem::replace(&mut self.found.bytes, bytes) / PROGRESS_BYTES != bytes / PROGRESS_BYTES {
                (self.progress)(bytes);
            }
        }
        if must_be_sealed && self.sealed.is_none() {
            return Err(not_whole(cursor.path(), &format!("is cut short at RBA {len}: it has no trailer")));
        }
        self.found.files += 1;
        (self.found.bytes, self.found.unmarked_bytes) = (before + len.0, len.0 - marked.rba.0);
        Ok(marked)
    }

    fn frame(&mut self, kind: FrameKind, cursor: &Cursor, digest: Digest) -> Result<()> {
        match kind {
            _ if self.sealed.is_some() => return Err(Error::damaged("a record follows the trailer")),
            FrameKind::Begin => cursor.body().clone_into(&mut self.begins.open),
            FrameKind::Change => self.found.changes += 1,
            FrameKind::Commit => {
                self.begins.commit(cursor.position())?;
                self.found.transactions += 1;
            }
            FrameKind::Mark => {
                (self.marked.transactions, self.marked.changes) =
                    (self.found.transactions, self.found.changes);
                self.marked.last_good = self.begins.last_good();
            }
            FrameKind::Trailer if cursor.body() != digest.0.to_le_bytes() => {
                return Err(Error::damaged("the trailer does not match the records before it"));
            }
            FrameKind::Trailer => self.sealed = Some(digest),
            _ => {}
        }
        Ok(())
    }
}

fn not_whole(path: &Path, cause: &str) -> Error {
    Error::damaged(format!("trail file {} {cause}", path.display())).hint(RESTORE)
}

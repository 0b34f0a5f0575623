//! Brings a trail back to the end of its last whole group after a crash.
//!
//! A torn write and corruption look alike; only their place tells them apart. Damage is corruption if a
//! mark or another file follows it, or if the writer's checkpoint lies past it. Then nothing is changed.
//! Every step can be repeated, so a crash during recovery is harmless.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bincode::{Decode, Encode};

use crate::disk::{Access, Disk, DiskFile, SharedDisk, hidden_sibling, write_again};
use crate::format::{
    Cursor, DefinitionBody, Digest, FrameKind, HEADER_BYTES, MARK_BYTES, ProgressBody, Scan, Slot,
    TRAILER_BYTES,
};
use crate::{
    CheckpointFile, Error, Header, IoContext, Position, Rba, Result, Seqno, Stored, TrailId, TrailPath, codec,
};

const COPY_BYTES: usize = 1 << 20;

/// The writer's checkpoint: a lower bound on the durable end. It shows when a trail has lost its tail.
#[derive(Debug, Encode, Decode)]
pub(crate) struct DurableEnd {
    pub trail: TrailId,
    pub end: Position,
}

impl Stored for DurableEnd {
    const NAME: &'static str = "record of the trail's durable end";
    const TAG: [u8; 4] = *b"TEND";
    const VERSION: u16 = 1;
}

impl DurableEnd {
    pub fn file(disk: &SharedDisk, path: &TrailPath) -> CheckpointFile<Self> {
        CheckpointFile::new(disk.clone(), path.working_file("end"))
    }
}

/// The file to append to. It ends with a progress frame whose mark is still to be written, or with its header.
pub(crate) struct Recovered {
    pub path: PathBuf,
    pub header: Header,
    pub end: Rba,
    pub digest: Digest,
    /// `None` if the file has no progress frame.
    pub notes: Option<BTreeMap<String, Vec<u8>>>,
    pub next_slot: Slot,
    pub has_transactions: bool,
}

struct Survey {
    cursor: Cursor,
    kept: Recovered,
    /// The start of the last mark that lies before `kept.end`. A failed sync may have left what follows unwritten.
    trusted: Rba,
    torn: bool,
}

/// `None` if the trail has no file.
pub(crate) fn recover(
    disk: &SharedDisk,
    trail: &TrailPath,
    checkpoint: &CheckpointFile<DurableEnd>,
) -> Result<Option<Recovered>> {
    let disk = &**disk;
    // A killed writer may have left its last change of a name in the cache only.
    disk.sync_dir(trail.folder()).doing("sync", trail.folder())?;
    let files = trail.list(disk)?;
    let known = checkpoint
        .load()
        .map_err(|error| error.hint("Check the trail with `trail verify`, then remove this file."))?;
    if files.is_empty() {
        if let Some(known) = known {
            tracing::warn!(
                "the files of {trail} are gone (it had reached {}); a new trail begins",
                known.end
            );
            checkpoint.remove()?;
        }
        return Ok(None);
    }

    let mut surveys: Vec<Survey> = Vec::new();
    for (seqno, path) in files.iter().rev() {
        let later = surveys.last().map(|survey| &survey.cursor.header);
        if later.is_some_and(|later| later.seqno != seqno.next()) {
            break;
        }
        let identity = later.map(|later| later.trail).or(known.as_ref().map(|known| known.trail));
        surveys.push(survey(disk, path, identity, *seqno, later)?);
        if surveys.last().is_some_and(Survey::is_restart_point) {
            break;
        }
    }
    let mut oldest = surveys.pop().expect("the trail has a file");
    if !oldest.is_restart_point() {
        let (path, seqno) = (oldest.cursor.path().display(), oldest.cursor.header.seqno.0.saturating_sub(1));
        return Err(Error::damaged(format!("{path} goes on from sequence {seqno}, which is missing"))
            .hint("Restore that file: it holds the extract's last position."));
    }
    let end = Position { seqno: oldest.kept.header.seqno, rba: oldest.kept.end.plus(MARK_BYTES) };
    if let Some(known) = known.filter(|known| known.end > end) {
        let path = oldest.cursor.path().display();
        return Err(Error::damaged(format!(
            "the trail {trail} was durable up to {}, but is intact only up to RBA {} of {path}",
            known.end,
            oldest.cursor.position().rba
        ))
        .hint("Restore its newest files from a backup or a downstream copy. Readers may already have the lost part."));
    }

    if let Some(torn) = surveys.first().or(Some(&oldest)).filter(|survey| survey.torn) {
        back_up_tail(disk, trail, torn)?;
    }
    for unfinished in &surveys {
        disk.remove(unfinished.cursor.path()).doing("remove", unfinished.cursor.path())?;
        disk.sync_dir(trail.folder()).doing("sync", trail.folder())?;
    }
    let unborn = hidden_sibling(&trail.file(end.seqno.next(), crate::Digits::Six), "tmp");
    disk.remove(&unborn).if_present("remove", &unborn)?;
    cut(disk, &mut oldest)?;
    Ok(Some(oldest.kept))
}

impl Survey {
    fn is_restart_point(&self) -> bool {
        self.kept.notes.is_some() || self.kept.header.previous.is_none()
    }
}

fn survey(
    disk: &dyn Disk,
    path: &Path,
    trail: Option<TrailId>,
    seqno: Seqno,
    later: Option<&Header>,
) -> Result<Survey> {
    let file = disk.open(path, Access::Read).doing("open", path)?;
    let mut cursor = Cursor::new(path.to_owned(), file)?.ok_or_else(|| {
        Error::damaged(format!("{} ends inside its header", path.display()))
            .hint("Restore it from a good copy, or write to another trail.")
    })?;
    let header = cursor.header;
    header.expect(path, trail, seqno)?;
    if header.seqno != seqno {
        return Err(Error::usage(format!("{} is one file of a series of trail files", path.display()))
            .hint("Name the trail by its prefix, without the sequence number."));
    }
    let (len, start) = (Rba(cursor.stamp()?.len), Rba(HEADER_BYTES as u64));
    let mut kept = Recovered {
        path: path.to_owned(),
        header,
        end: start,
        digest: Digest::default(),
        notes: None,
        next_slot: Slot(0),
        has_transactions: false,
    };
    let (mut trusted, mut last_mark, mut has_transactions) = (start, start, false);
    let mut next_slot = Slot(0);
    let broken = loop {
        let at = cursor.position().rba;
        match cursor.next(len)? {
            Scan::Frame(FrameKind::Progress) => {
                let notes = kept.notes.get_or_insert_default();
                let changed: ProgressBody =
                    codec::decode(cursor.body()).map_err(|error| cursor.malformed(at, error))?;
                for (key, value) in changed {
                    match value {
                        Some(value) => notes.insert(key.to_owned(), value.to_vec()),
                        None => notes.remove(key),
                    };
                }
                (kept.end, kept.digest, kept.has_transactions) =
                    (cursor.position().rba, cursor.digest(), has_transactions);
                (kept.next_slot, trusted) = (next_slot, last_mark);
            }
            Scan::Frame(FrameKind::Definition) => {
                let (slot, _): DefinitionBody =
                    codec::decode(cursor.body()).map_err(|error| cursor.malformed(at, error))?;
                next_slot = Slot(slot.0.saturating_add(1));
            }
            Scan::Frame(FrameKind::Mark) => last_mark = at,
            Scan::Frame(FrameKind::Begin) => has_transactions = true,
            Scan::Frame(_) => {}
            Scan::End => break None,
            Scan::Broken(cause) => break Some(cause),
        }
    };
    if let Some(cause) = broken
        && (later.is_some() || cursor.last_mark(cursor.position().rba..len)?.is_some())
    {
        return Err(cursor.corruption(cause)?);
    }
    if let Some(later) = later
        && cursor.trailer(len.0)? != later.previous
    {
        return Err(cursor.corruption("it lacks the trailer that the next file names")?);
    }
    Ok(Survey { cursor, kept, trusted, torn: broken.is_some() })
}

/// Keeps what is about to be cut, in case it was damage after all.
fn back_up_tail(disk: &dyn Disk, trail: &TrailPath, torn: &Survey) -> Result<()> {
    let backup_path = trail.working_file("cut");
    let mut backup = disk.open(&backup_path, Access::Create).doing("create", &backup_path)?;
    let mut copied = 0;
    loop {
        let block = torn.cursor.read(torn.kept.end.plus(copied), COPY_BYTES)?;
        if block.is_empty() {
            break;
        }
        backup.write_at(copied as u64, &block).doing("write", &backup_path)?;
        copied += block.len();
    }
    backup.sync().doing("sync", &backup_path)?;
    disk.sync_dir(trail.folder()).doing("sync", trail.folder())?;
    let (path, backup_path) = (torn.cursor.path().display(), backup_path.display());
    tracing::warn!(
        "{path} ends in a write that a crash or a full disk cut off; no reader has seen it. \
         The {copied} bytes after RBA {} are kept in {backup_path} and will be mined again",
        torn.kept.end
    );
    Ok(())
}

fn cut(disk: &dyn Disk, survey: &mut Survey) -> Result<()> {
    let Survey { cursor, kept: Recovered { path, end, notes, .. }, trusted, .. } = survey;
    let mut file = disk.open(path, Access::Write).doing("open", path)?;
    // The mark stays if it is there: a reader may be standing just past it.
    let marked = notes.is_some() && cursor.position().rba >= end.plus(MARK_BYTES);
    shorten(&mut *file, path, if marked { end.plus(MARK_BYTES) } else { *end })?;
    write_again(&mut *file, path, trusted.0..end.0)?;
    cursor.check_again(*trusted..*end)?;
    file.sync().doing("sync", path)
}

/// A power loss can zero what is cut and yet keep the old length. A trailer would then vouch for those zeros, so it
/// goes first. That holds even where none is seen, since a killed writer may have cut it in the cache only.
pub(crate) fn shorten(file: &mut dyn DiskFile, path: &Path, len: Rba) -> Result<()> {
    let old_len = file.stamp().doing("read", path)?.len;
    if old_len > len.0 {
        file.set_len(old_len.saturating_sub(TRAILER_BYTES as u64).max(len.0)).doing("cut", path)?;
        file.sync().doing("sync", path)?;
    }
    file.set_len(len.0).doing("cut", path)
}

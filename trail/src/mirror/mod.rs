//! Byte-for-byte copies of a trail: the two ends of shipping, without the network between them.
//!
//! An [`Original`] gives only bytes that its trail's recovery will never replace. So whatever intact frames
//! a [`Mirror`] finds after a crash are right, and whatever it has lost can be fetched again.

mod copy;
mod source;

use bincode::{Decode, Encode};
pub use copy::Mirror;
pub use source::{Newest, Original, Piece};

use crate::disk::{Disk, SharedDisk};
use crate::horizon::{self, Opened};
use crate::model::UtcTime;
use crate::{CheckpointFile, Kind, Position, Rba, Result, Seqno, Stored, TrailId, TrailPath};

/// How far a mirror's newest file is intact, and what it holds up to there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Held {
    pub trail: TrailId,
    pub end: Position,
    created: UtcTime,
    digest: u64,
}

/// A lower bound on what a mirror has synced. Marks cannot say so: they arrive with the bytes before them.
#[derive(Clone, Copy, Encode, Decode)]
struct Received {
    trail: TrailId,
    end: Position,
}

impl Stored for Received {
    const NAME: &'static str = "record of what was received";
    const TAG: [u8; 4] = *b"RECV";
    const VERSION: u16 = 1;
}

impl Received {
    fn file(disk: &SharedDisk, trail: &TrailPath) -> CheckpointFile<Self> {
        CheckpointFile::new(disk.clone(), trail.working_file("received"))
    }
}

/// Whether broken bytes at `at` may be a mirror's write that a power loss tore, which shipping repeats.
pub(crate) fn will_refetch(disk: &SharedDisk, trail: &TrailPath, at: Position) -> Result<bool> {
    match Received::file(disk, trail).load() {
        Err(error) if error.kind() == Kind::Io => Err(error),
        loaded => Ok(matches!(loaded, Ok(Some(received)) if at >= received.end)),
    }
}

/// The newest file that holds a mark. The trail's writer resumes from it, so purging must keep it.
pub fn last_marked_file(disk: &dyn Disk, trail: &TrailPath) -> Result<Option<Seqno>> {
    for (seqno, _) in trail.list(disk)?.into_iter().rev() {
        if let Opened::File(cursor) = horizon::open(disk, trail, None, seqno)?
            && cursor.last_mark(cursor.position().rba..Rba(cursor.stamp()?.len))?.is_some()
        {
            return Ok(Some(seqno));
        }
    }
    Ok(None)
}

//! The note by which a trail shows that it lacks nothing from some SCN on, though its first commit is later.

use bincode::{Decode, Encode};

use crate::disk::Disk;
use crate::format::{FrameKind, ProgressBody, Scan};
use crate::horizon::{self, Opened};
use crate::model::Scn;
use crate::{Rba, Result, Seqno, Stored, TrailPath, codec};

/// The lowest commit SCN that the trail's writer was first told to capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct CapturedFrom(pub Scn);

impl Stored for CapturedFrom {
    const NAME: &'static str = "record of the trail's first SCN";
    const TAG: [u8; 4] = *b"TFRM";
    const VERSION: u16 = 1;
}

impl CapturedFrom {
    pub const NOTE: &str = "from";

    /// `None` unless that file is the first that the trail ever had, and has the note.
    pub fn in_file(disk: &dyn Disk, trail: &TrailPath, seqno: Seqno) -> Result<Option<Self>> {
        let Opened::File(mut cursor) = horizon::open(disk, trail, None, seqno)? else { return Ok(None) };
        let len = Rba(if cursor.header.is_first() { cursor.stamp()?.len } else { 0 });
        while let Scan::Frame(kind) = cursor.next(len)? {
            if kind == FrameKind::Progress {
                let notes: ProgressBody = codec::decode(cursor.body())?;
                if let Some((_, Some(note))) = notes.into_iter().find(|(key, _)| *key == Self::NOTE) {
                    return Self::from_bytes(note).map(Some);
                }
            }
        }
        Ok(None)
    }
}

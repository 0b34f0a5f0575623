//! The note by which a trail shows that it lacks nothing from some SCN on, though its first commit is later.

use bincode::{Decode, Encode};

use crate::disk::Disk;
use crate::format::{FrameKind, ProgressBody, Scan};
use crate::horizon::{self, Opened};
use crate::model::Scn;
use crate::{Rba, Result, Seqno, Stored, TrailPath, codec};

/// The commit SCN from which the trail's source has made sure of all changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct CapturedFrom(pub Scn);

impl Stored for CapturedFrom {
    const NAME: &'static str = "record of the trail's first SCN";
    const TAG: [u8; 4] = *b"TFRM";
    const VERSION: u16 = 1;
}

impl CapturedFrom {
    pub const NOTE: &str = "from";

    /// The note that the trail's first commit was written under. `None` unless `first` is the first file that the
    /// trail ever had.
    pub fn at_first_commit(disk: &dyn Disk, trail: &TrailPath, first: Seqno) -> Result<Option<Self>> {
        let (mut seqno, mut has_commit) = (first, false);
        while let Opened::File(mut cursor) = horizon::open(disk, trail, None, seqno)? {
            if seqno == first && !cursor.header.is_first() {
                break;
            }
            // A file's first notes are whole, and the later ones are changes.
            let (len, mut found) = (Rba(cursor.stamp()?.len), None);
            while let Scan::Frame(kind) = cursor.next(len)? {
                has_commit |= kind == FrameKind::Commit;
                if kind == FrameKind::Progress {
                    let notes: ProgressBody = codec::decode(cursor.body())?;
                    if let Some((_, note)) = notes.into_iter().find(|(key, _)| *key == Self::NOTE) {
                        found = note.map(Self::from_bytes).transpose()?;
                    }
                    if has_commit {
                        return Ok(found);
                    }
                }
            }
            if matches!(trail, TrailPath::Single(_)) {
                break;
            }
            seqno = seqno.next();
        }
        Ok(None)
    }
}

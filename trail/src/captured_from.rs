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

    /// The note that the trail's first commit was written under. `None` if that commit lies before the file
    /// `read_from`, or the first file that the trail ever had is gone.
    pub fn at_first_commit(disk: &dyn Disk, trail: &TrailPath, read_from: Seqno) -> Result<Option<Self>> {
        let Some(mut seqno) = first_file(disk, trail, read_from)? else { return Ok(None) };
        let mut has_commit = false;
        while let Opened::File(mut cursor) = horizon::open(disk, trail, None, seqno)? {
            // A file's first notes are whole, and the later ones are changes.
            let (len, mut found) = (Rba(cursor.stamp()?.len), None);
            while let Scan::Frame(kind) = cursor.next(len)? {
                has_commit |= kind == FrameKind::Commit;
                if has_commit && seqno < read_from {
                    return Ok(None);
                }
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

/// Goes back from `seqno` to the file that the trail began with.
fn first_file(disk: &dyn Disk, trail: &TrailPath, seqno: Seqno) -> Result<Option<Seqno>> {
    for seqno in (0..=seqno.0).rev().map(Seqno) {
        match horizon::open(disk, trail, None, seqno)? {
            Opened::File(cursor) if cursor.header.is_first() => return Ok(Some(seqno)),
            Opened::File(_) => {}
            _ => break,
        }
    }
    Ok(None)
}

//! Reads a trail's durable frames as they are stored, checking each.

use super::Held;
use crate::disk::SharedDisk;
use crate::format::{Cursor, DefinitionBody, FrameKind, HEADER_BYTES, MARK_BYTES, Scan, decode_begin};
use crate::horizon::{self, Ahead, Horizon, Opened};
use crate::model::{TableName, Transaction, UtcTime};
use crate::{Error, Position, Rba, Result, Seqno, TrailId, TrailPath, Wait, codec};

const PIECE_BYTES: usize = 256 << 10;
const NO_LIMIT: Rba = Rba(u64::MAX);

/// The last transaction that begins in a piece.
#[derive(Clone, Copy, Debug)]
pub struct Newest {
    pub commit_time: UtcTime,
    pub heartbeat_interval: Option<std::time::Duration>,
}

/// Whole frames of one file. At RBA 0 the header comes first.
#[derive(Debug, Default)]
pub struct Piece {
    pub at: Position,
    pub bytes: Vec<u8>,
    pub newest: Option<Newest>,
    /// The tables that it defines.
    pub tables: Vec<TableName>,
}

pub struct Original {
    disk: SharedDisk,
    trail: TrailPath,
    cursor: Box<Cursor>,
    horizon: Horizon,
    durable: Position,
    header_is_due: bool,
    /// The cursor has passed its file's trailer.
    is_sealed: bool,
    broken_at: Option<Position>,
}

impl Original {
    /// Stands at the start of the oldest file, or of the oldest from `first` on.
    pub fn open(disk: SharedDisk, trail: TrailPath, first: Option<Seqno>) -> Result<Result<Self, Wait>> {
        let Some((oldest, _)) = trail.list(&*disk)?.into_iter().next() else {
            return Ok(Err(Wait::NoFiles { trail: trail.path().to_owned() }));
        };
        Ok(match horizon::open(&*disk, &trail, None, first.map_or(oldest, |first| first.max(oldest)))? {
            Opened::Nothing(wait) => Err(wait),
            Opened::File(cursor) => Ok(Self {
                disk,
                trail,
                cursor,
                horizon: Horizon::default(),
                durable: Position::default(),
                header_is_due: true,
                is_sealed: false,
                broken_at: None,
            }),
        })
    }

    pub fn trail_id(&self) -> TrailId {
        self.cursor.header.trail
    }

    /// Where the next piece starts.
    pub fn position(&self) -> Position {
        let at = self.cursor.position();
        if self.header_is_due { Position::start_of(at.seqno) } else { at }
    }

    /// Whether it stands just after a mark, so that a reader of the copy gets all that was read.
    pub fn is_at_mark(&self) -> bool {
        self.position() == self.durable
    }

    /// Goes to the end of what a mirror holds, once it has proved to be the same as ours.
    pub fn resume(&mut self, held: &Held) -> Result<()> {
        let (trail, end) = (&self.trail, held.end);
        let ahead = || {
            Error::data(format!("the copy reaches {end}, which {trail} does not")).hint(
                "This trail has lost its newest files, or is an older copy. Restore them from the receiver's copy.",
            )
        };
        let Opened::File(mut cursor) = horizon::open(&*self.disk, trail, Some(held.trail), end.seqno)? else {
            let oldest = trail.list(&*self.disk)?.into_iter().next().filter(|(seqno, _)| *seqno > end.seqno);
            let Some((_, oldest)) = oldest else { return Err(ahead()) };
            let oldest = oldest.display();
            return Err(Error::data(format!("the copy ends at {end}, but {trail} now begins with {oldest}"))
                .hint("Restore the missing files from a backup. Without them, ship to another trail and load the targets again."));
        };
        if cursor.stamp()?.len + (MARK_BYTES as u64) < end.rba.0 {
            return Err(ahead());
        }
        while cursor.position() < end {
            match cursor.next_stored(NO_LIMIT)? {
                // A mark is shipped before it is synced. If a power loss took it, the writer's recovery puts it back.
                Scan::Broken(_) if cursor.position().rba.plus(MARK_BYTES) == end.rba => {
                    cursor.assume_mark()?
                }
                Scan::Broken(_) if cursor.stamp()?.len < end.rba.0 => return Err(ahead()),
                Scan::Broken(cause) => return Err(cursor.corruption(cause)?),
                Scan::Frame(_) | Scan::End => {}
            }
        }
        if (cursor.position(), cursor.digest().0, cursor.header.created) != (end, held.digest, held.created) {
            let path = cursor.path().display();
            return Err(Error::data(format!("the copy of {path} differs from it before RBA {}", end.rba))
                .hint(
                    "If that file was copied by hand while it was being written, remove it at the receiver. \
                 If this trail was restored and written on, ship to another trail.",
                ));
        }
        (self.cursor, self.header_is_due) = (cursor, false);
        Ok(())
    }

    pub fn read(&mut self) -> Result<Result<Piece, Wait>> {
        loop {
            if let Some(wait) = self.find_more()? {
                return Ok(Err(wait));
            }
            let piece = self.take()?;
            if !piece.bytes.is_empty() {
                return Ok(Ok(piece));
            }
        }
    }

    /// Leaves the cursor before frames that are durable.
    fn find_more(&mut self) -> Result<Option<Wait>> {
        let id = self.trail_id();
        if self.is_sealed {
            let TrailPath::Series(_) = self.trail else { return Ok(Some(Wait::CaughtUp)) };
            match horizon::open(&*self.disk, &self.trail, Some(id), self.cursor.header.seqno.next())? {
                Opened::File(next) => (self.cursor, self.header_is_due, self.is_sealed) = (next, true, false),
                Opened::Nothing(wait) => return Ok(Some(wait)),
            }
        }
        let at = self.cursor.position();
        if at < self.durable {
            return Ok(None);
        }
        let ahead = self.horizon.look(&*self.disk, &self.trail, id, at)?;
        if let Ahead::Nothing(wait) = &ahead
            && (*wait != Wait::CaughtUp || at.seqno != Seqno::SINGLE)
        {
            return Ok(Some(wait.clone()));
        }
        match horizon::open(&*self.disk, &self.trail, Some(id), at.seqno)? {
            // Until it had a mark, recovery could give the file another header.
            Opened::File(reopened) if self.header_is_due => self.cursor = reopened,
            Opened::File(reopened) => self.cursor.adopt(*reopened),
            Opened::Nothing(wait) => return Ok(Some(wait)),
        }
        self.durable = match ahead {
            Ahead::Durable(durable) => durable,
            // A single file's trailer has no mark after it.
            Ahead::Nothing(_) if self.cursor.is_at_trailer(NO_LIMIT)? => Position { rba: NO_LIMIT, ..at },
            Ahead::Nothing(_) => return Ok(Some(Wait::Incomplete { file: self.cursor.path().to_owned() })),
        };
        Ok(None)
    }

    fn take(&mut self) -> Result<Piece> {
        let mut piece = Piece { at: self.position(), ..Piece::default() };
        if std::mem::take(&mut self.header_is_due) {
            piece.bytes = self.cursor.read(Rba(0), HEADER_BYTES)?;
        }
        let limit = if self.durable.seqno == piece.at.seqno { self.durable.rba } else { NO_LIMIT };
        let mut last_begin = Vec::new();
        piece.bytes.reserve(limit.0.saturating_sub(piece.at.rba.0).min(2 * PIECE_BYTES as u64) as usize);
        while piece.bytes.len() < PIECE_BYTES && !self.is_sealed {
            let at = self.cursor.position();
            match self.cursor.next_stored(limit)? {
                Scan::End => break,
                Scan::Frame(FrameKind::Trailer) => self.is_sealed = true,
                Scan::Frame(FrameKind::Begin) => {
                    self.cursor.plain_body().unwrap_or_default().clone_into(&mut last_begin);
                }
                Scan::Frame(FrameKind::Definition) => piece.tables.push(self.defined_table(at.rba)?),
                Scan::Frame(_) => {}
                Scan::Broken(_) if !piece.bytes.is_empty() => break,
                Scan::Broken(cause) if self.broken_at == Some(at) => {
                    return Err(self.cursor.corruption(cause)?);
                }
                // A copying tool may be rewriting the file in place. Look again before calling it damage.
                Scan::Broken(_) => {
                    (self.broken_at, self.durable, self.horizon) = (Some(at), at, Horizon::default());
                    break;
                }
            }
            piece.bytes.extend_from_slice(self.cursor.frame());
        }
        let mut begun = Transaction::default();
        piece.newest = decode_begin(&last_begin, &mut begun).ok().map(|_| Newest {
            commit_time: begun.commit_time,
            heartbeat_interval: begun.heartbeat_interval(),
        });
        Ok(piece)
    }

    fn defined_table(&mut self, at: Rba) -> Result<TableName> {
        if self.cursor.plain_body().is_none() {
            self.cursor.unpack(at)?;
        }
        let definition = codec::decode::<DefinitionBody>(self.cursor.body());
        definition.map(|(_, table)| table.name).map_err(|error| self.cursor.malformed(at, error))
    }
}

//! The first two blocks of a log, which say whose it is and what it covers.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use bincode::{Decode, Encode};
use trail::model::{DateTime, Scn, Thread};
use trail::{Error, IoContext, Result};

use super::{Shortfall, block, damaged};
use crate::field::{ByteOrder, Field, Malformed, Parsed};
use crate::record::{Format, Version};

const LARGEST_BLOCK: usize = 4096;
/// The block count of the log that is being written.
const CURRENT: u32 = u32::MAX;
/// Records have room for 48 bits of an SCN. Where the rest go is not known.
const SCN_LIMIT: Scn = Scn(1 << 48);

/// One line of a database's history. Opening it with RESETLOGS starts another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Incarnation {
    pub dbid: u32,
    pub resetlogs_id: u32,
}

impl Display for Incarnation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DBID {}, resetlogs id {}", self.dbid, self.resetlogs_id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogHeader {
    pub format: Format,
    pub block_size: usize,
    /// The blocks in use, block 0 included.
    pub blocks: u32,
    pub database: String,
    pub incarnation: Incarnation,
    pub activation: u32,
    pub resetlogs_scn: Scn,
    pub thread: Thread,
    pub sequence: u32,
    pub first_scn: Scn,
    pub first_time: DateTime,
    /// The first SCN of the following log.
    pub next_scn: Scn,
    pub next_time: DateTime,
}

/// Whether a file that starts with these bytes is meant as a redo log, even a damaged or partial one.
pub fn is_redo_log(start: &[u8]) -> bool {
    byte_order(start).is_some() || matches!(start, [0, 0x22 | 0x82, 0, 0, ..])
}

fn byte_order(start: &[u8]) -> Option<ByteOrder> {
    match start.get(28..32)? {
        [0x7D, 0x7C, 0x7B, 0x7A] => Some(ByteOrder::Little),
        [0x7A, 0x7B, 0x7C, 0x7D] => Some(ByteOrder::Big),
        _ => None,
    }
}

impl LogHeader {
    /// The inner error says that the header has not arrived yet.
    pub fn read(path: &Path) -> Result<Result<Self, Shortfall>> {
        Self::read_from(&File::open(path).doing("open", path)?, path)
    }

    pub(super) fn read_from(file: &File, path: &Path) -> Result<Result<Self, Shortfall>> {
        let mut start = Vec::with_capacity(2 * LARGEST_BLOCK);
        file.take(2 * LARGEST_BLOCK as u64).read_to_end(&mut start).doing("read", path)?;
        let lacks = |block| Ok(Err(Shortfall { path: path.to_owned(), block, blocks: None }));
        if start.len() < 32 || block::is_unwritten(&start[..32]) {
            return lacks(0);
        }
        if !is_redo_log(&start) {
            return Err(Error::data(format!("{} is not an Oracle redo log", path.display())).hint(
                "Give archived logs as Oracle wrote them: not compressed, and not in an RMAN backup set.",
            ));
        }
        let order = byte_order(&start).ok_or_else(|| damaged(path, 0, "its byte order mark is wrong"))?;
        let size = match Field::new(&start, order).u32(20) {
            Ok(size @ (512 | 1024 | 4096)) => size as usize,
            _ => return Err(damaged(path, 0, "its block size is not 512, 1024 or 4096")),
        };
        let mut blocks = start.chunks_exact(size);
        let Some(first) = blocks.next() else { return lacks(0) };
        if !block::checksum_holds(first) {
            return Err(damaged(path, 0, "its checksum is wrong"));
        }
        let Some(second) = blocks.next().filter(|block| !block::is_unwritten(block)) else { return lacks(1) };
        let header = Self::parse(second, order).map_err(|cause| damaged(path, 1, cause))?;
        let header = header.ok_or_else(|| {
            Error::data(format!(
                "{} is an online redo log that is unused or still being written",
                path.display()
            ))
            .hint("Give archived logs. ALTER SYSTEM ARCHIVE LOG CURRENT archives the current one.")
        })?;
        header.check_supported().map_err(|error| error.at(path.display()))?;
        Ok(Ok(header))
    }

    /// `None` for a log that has no end yet.
    fn parse(bytes: &[u8], order: ByteOrder) -> Parsed<Option<Self>> {
        let block = Field::new(bytes, order);
        let sequence = block.u32(8)?;
        block::check(bytes, order, 1, sequence)?;
        let (version @ 1.., blocks, Some(first_scn), Some(next_scn)) =
            (block.u32(20)?, block.u32(156)?, block.scn(180)?, block.scn(192)?)
        else {
            return Ok(None);
        };
        if blocks == CURRENT {
            return Ok(None);
        }
        if blocks < 2 || next_scn < first_scn {
            return Err(Malformed("it ends before it begins"));
        }
        let name = block.part(28, 8)?.bytes().iter().take_while(|byte| byte.is_ascii_graphic());
        Ok(Some(Self {
            format: Format { order, version: Version(version) },
            block_size: bytes.len(),
            blocks,
            database: name.copied().map(char::from).collect(),
            incarnation: Incarnation { dbid: block.u32(24)?, resetlogs_id: block.u32(160)? },
            activation: block.u32(52)?,
            resetlogs_scn: block.scn(164)?.unwrap_or_default(),
            thread: Thread(block.u16(176)?),
            sequence,
            first_scn,
            first_time: block.time(188)?,
            next_scn,
            next_time: block.time(200)?,
        }))
    }

    fn check_supported(&self) -> Result<()> {
        let version = self.format.version;
        let cause = if !(Version::V11_2..Version::FIRST_UNKNOWN).contains(&version) {
            format!("the log has COMPATIBLE {version}, and only 11.2 to 23 can be read")
        } else if self.next_scn >= SCN_LIMIT {
            format!("the log reaches SCN {}, and SCNs from 2^48 on cannot be read", self.next_scn)
        } else {
            return Ok(());
        };
        Err(Error::data(cause).hint("Capture this database with LogMiner."))
    }
}

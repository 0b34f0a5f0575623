//! A redo record: change vectors that take effect together.

use std::fmt::{self, Display};

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};
use trail::model::{DateTime, LogAddress, Scn, Thread};

use crate::field::{ByteOrder, Field, Malformed, Parsed};

pub(crate) const HEADER_BYTES: usize = 24;
pub(crate) const EXTENDED_HEADER_BYTES: usize = 68;
const HOLDS_CHANGES: u8 = 0x01;
pub(crate) const STARTS_WRITE: u8 = 0x04;

/// The database's `COMPATIBLE` setting, which selects the layouts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32);

impl Version {
    pub const V11_2: Self = Self(0x0B20_0000);
    pub const V12_1: Self = Self(0x0C10_0000);
    pub const V12_2: Self = Self(0x0C20_0000);
    pub const V19: Self = Self(0x1300_0000);
    pub const V23: Self = Self(0x1700_0000);
    pub(crate) const FIRST_UNKNOWN: Self = Self(0x1800_0000);
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.to_be_bytes() {
            [major @ 18..=u8::MAX, update, ..] => write!(f, "{major}.{update}"),
            [major, minor, patch, _] => write!(f, "{major}.{}.{}.{patch}", minor >> 4, minor & 0xF),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub order: ByteOrder,
    pub version: Version,
}

/// A container's id: 0 where the database has none, 1 for the root, 3 and up for pluggable databases.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, Serialize, Deserialize,
)]
pub struct Container(pub u16);

/// A table or partition, by its `OBJ#`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub container: Container,
    pub number: u32,
}

/// The storage of an object, by its `DATAOBJ#`. It changes when the object is truncated or moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SegmentId {
    pub container: Container,
    pub number: u32,
}

/// Where and when a record was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub thread: Thread,
    pub address: LogAddress,
    /// The first block of the log writer's write that holds the record. Reading can start only there.
    pub write_block: u32,
    /// The time of that write, on the database host's clock.
    pub time: DateTime,
}

#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub origin: Origin,
    pub scn: Scn,
    pub sub_scn: u16,
    pub(crate) format: Format,
    pub(crate) whole: Field<'a>,
    flags: u8,
}

impl<'a> Record<'a> {
    /// Reads a whole record, without the headers of the blocks that it runs across.
    #[inline]
    pub fn parse(bytes: &'a [u8], format: Format, origin: Origin) -> Result<Self, Malformed> {
        let whole = Field::new(bytes, format.order);
        let flags = whole.u8(4)?;
        if whole.u32(0)? as usize != bytes.len() || bytes.len() < header_bytes(flags) {
            return Err(Malformed("a record's length does not fit its header"));
        }
        let scn = Scn(u64::from(whole.u16(6)?) << 32 | u64::from(whole.u32(8)?));
        Ok(Self { origin, scn, sub_scn: whole.u16(12)?, format, whole, flags })
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.whole.bytes()
    }

    /// The same record, in a copy of its bytes.
    #[inline]
    pub(crate) fn with_bytes<'b>(&self, bytes: &'b [u8]) -> Record<'b> {
        let Self { origin, scn, sub_scn, format, flags, .. } = *self;
        Record { origin, scn, sub_scn, format, whole: Field::new(bytes, format.order), flags }
    }

    /// The others only note that blocks were written.
    pub fn holds_changes(&self) -> bool {
        self.flags & HOLDS_CHANGES != 0
    }

    pub fn flags(&self) -> u8 {
        self.flags
    }

    pub fn container_uid(&self) -> Option<u32> {
        self.whole.u32(16).ok().filter(|_| self.format.version >= Version::V12_1)
    }
}

pub(crate) fn header_bytes(flags: u8) -> usize {
    if flags & STARTS_WRITE == 0 { HEADER_BYTES } else { EXTENDED_HEADER_BYTES }
}

/// What the first record of each part of a log writer's write (an LWN) says of that write.
/// A busy instance writes one part for each of its log buffers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WritePart {
    pub blocks: u32,
    pub blocks_of_write: u32,
    pub time: DateTime,
}

impl WritePart {
    pub fn parse(record: Field<'_>) -> Parsed<Self> {
        if record.u8(4)? & STARTS_WRITE == 0 {
            return Err(Malformed("no write of the log writer starts here"));
        }
        let part = Self { blocks: record.u32(28)?, blocks_of_write: record.u32(32)?, time: record.time(64)? };
        if part.blocks == 0 || part.blocks > part.blocks_of_write || !part.time.is_valid() {
            return Err(Malformed("a write has an impossible length or time"));
        }
        Ok(part)
    }
}

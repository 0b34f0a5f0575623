//! The bytes of a trail file: a header, then frames. `docs/internals/trail-format.md` is the specification.
//!
//! Every checksum covers the trail's identity, the sequence and the RBA, so stale or misplaced bytes fail.

mod cipher;
mod cursor;
mod frame;
mod header;

use bincode::{BorrowDecode, Decode, Encode};

pub(crate) use cipher::{Cipher, KeyBody};
pub(crate) use cursor::{Cursor, Scan};
pub(crate) use frame::{Digest, FrameKind, Framer, HEAD_BYTES, MARK_BYTES, OVERHEAD_BYTES, TRAILER_BYTES};
pub(crate) use header::HEADER_BYTES;
pub use header::Header;

use crate::model::{Change, TableDef, Transaction};

pub const FORMAT_VERSION: u16 = 1;

/// The most that one record may hold, before and after deflating.
pub const MAX_BODY_BYTES: usize = 256 << 20;

/// Stands for a table definition in the change frames that follow it in the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Slot(pub u32);

pub(crate) type DefinitionBody = (Slot, TableDef);

/// The index of the next change, which is not 0 where a transaction goes on from the file before.
pub(crate) type BeginBody = (u64, Transaction);

#[derive(BorrowDecode)]
pub(crate) struct ChangeBody<'a> {
    pub table: Slot,
    pub index: u64,
    pub change: Change<'a>,
}

/// The writer's notes that changed (`None`: was removed). A file's first progress frame has them all.
pub(crate) type ProgressBody<'a> = Vec<(&'a str, Option<&'a [u8]>)>;

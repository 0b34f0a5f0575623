//! The bytes of a trail file: a header, then frames. `docs/internals/trail-format.md` is the specification.
//!
//! Every checksum covers the trail's identity, the sequence and the RBA, so stale or misplaced bytes fail.

mod body;
mod cipher;
mod cursor;
mod frame;
mod header;
pub mod v1;

pub(crate) use crate::position::HEADER_BYTES;
pub(crate) use body::{
    DefinitionBody, ProgressBody, Slot, decode_begin, decode_change, decode_schema, encode_begin,
    encode_change,
};
pub(crate) use cipher::{Cipher, KeyBody};
pub(crate) use cursor::{Cursor, Scan};
pub(crate) use frame::{FrameKind, Framer, HEAD_BYTES, MARK_BYTES, OVERHEAD_BYTES, TRAILER_BYTES};
pub(crate) use header::Digest;
pub use header::Header;

pub use crate::codec::MAX_BODY_BYTES;

/// Of the files that are written. Those of every earlier version are read too.
pub const FORMAT_VERSION: u16 = 2;

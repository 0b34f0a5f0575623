//! Reads Oracle's binary redo logs.
//!
//! The layers, from the bytes up:
//! - [`LogReader`] checks a file's blocks and gives its [`Record`]s in the order of their changes.
//! - [`vector`] reads what a record holds, in place.
//! - [`Decoder`] ties row pieces into changes, and changes to their transactions. It knows no types.
//! - [`Layout`], planned from a [`Dictionary`], turns a change's stored bytes into typed rows.
//!
//! What this crate guarantees:
//! - Whatever is not understood is reported and never guessed at. Oracle does not publish the format.
//! - Padding and unlisted bytes hold stale memory, so they are neither checked nor shown.

mod decoder;
pub mod dictionary;
mod field;
mod ids;
mod layout;
mod log;
mod record;
pub mod value;
pub mod vector;

#[cfg(test)]
mod tests;

pub use decoder::{
    Commit, Ddl, Decoder, Event, Image, Obstacle, OpenTransaction, Recording, RowChange, Sink, Stray,
    TransactionId, Yield,
};
pub use dictionary::Dictionary;
pub use field::{ByteOrder, Field, Malformed};
pub use ids::{Xid, is_placeholder, parse_address};
pub use layout::{Encodings, Layout, RowImages, Storage, StoredColumn};
pub use log::{Batch, Incarnation, LogHeader, LogReader, Progress, ReadAhead, Shortfall, is_redo_log};
pub use record::{Container, Format, ObjectId, Origin, Record, SegmentId, Version};

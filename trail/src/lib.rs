//! The change model and the trail: rolling, checksummed files of committed transactions.
//!
//! What this crate guarantees:
//! - A [`Writer`] that is killed, or whose host loses power, leaves a trail that the next one recovers.
//!   Nothing that a reader has seen is ever taken back.
//! - A [`Reader`] hands on only durable, intact transactions, in order, and names what it waits for.
//! - Damage is reported with its file and RBA. Only an operator can have it skipped, with [`skip_damage`].
//!
//! `docs/internals/trail-format.md` specifies the bytes.

mod checkpoint;
pub mod codec;
pub mod disk;
mod encrypted;
mod error;
mod format;
mod horizon;
mod keys;
pub mod mirror;
pub mod model;
mod names;
mod position;
mod reader;
mod recovery;
mod skips;
pub mod sql;
mod verify;
mod wait;
mod watch;
mod writer;

pub use checkpoint::{CheckpointFile, Stored};
pub use encrypted::is_encrypted_before;
pub use error::{Error, IoContext, Kind, Result};
pub use format::{FORMAT_VERSION, Header, MAX_BODY_BYTES};
pub use keys::{Key, KeyFile};
pub use names::{Digits, TrailPath};
pub use position::{Position, Rba, Seqno, TrailId};
pub use reader::{Entry, Event, Reader, Start};
pub use skips::{Finding, Loss, Skips, skip_damage};
pub use verify::{Verified, verify};
pub use wait::Wait;
pub use watch::Watcher;
pub use writer::{Writer, WriterOptions};

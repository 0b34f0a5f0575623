//! The trail: rolling, checksummed files of committed transactions. Also the [`Batch`] in which changes
//! pass from one thread to the next.
//!
//! What this crate guarantees:
//! - A [`Writer`] that is killed, or whose host loses power, leaves a trail that the next one recovers.
//!   Nothing that a reader has seen is ever taken back.
//! - A [`Reader`] hands on only durable, intact transactions, in order, and names what it waits for.
//! - A [`Bookmark`] finds its place again in a trail that was restored or mined anew, or says why it cannot.
//! - Damage is reported with its file and RBA. Only an operator can have it skipped, with [`skip_damage`].
//!
//! `docs/internals/trail-format.md` specifies the bytes.

mod batch;
mod bookmark;
mod captured_from;
mod checkpoint;
pub mod codec;
pub mod disk;
mod encrypted;
mod format;
mod horizon;
mod keys;
pub mod mirror;
mod names;
mod position;
mod reader;
mod recovery;
mod skips;
pub mod sql;
mod stage;
mod verify;
mod wait;
mod watch;
mod writer;

pub use batch::{Batch, Packed};
pub use bookmark::{Bookmark, ChangeHash, Located, Locator, Missing, Witness};
pub use captured_from::CapturedFrom;
pub use checkpoint::{CheckpointFile, Stored};
pub use encrypted::is_encrypted_before;
pub use format::{FORMAT_VERSION, Header, MAX_BODY_BYTES, v1};
pub use keys::{Key, KeyFile};
pub use model::{self, Collision, Error, IoContext, Kind, Result};
pub use names::{Digits, TrailPath};
pub use position::{Fingerprint, Place, Position, Rba, Seqno, TrailId};
pub use reader::{Entry, Event, Reader, Record, Start};
pub use skips::{Finding, Loss, Skips, skip_damage};
pub use stage::{Consumer, Stage};
pub use verify::{Verified, verify};
pub use wait::Wait;
pub use watch::Watcher;
pub use writer::{Writer, WriterOptions};

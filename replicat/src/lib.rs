//! The delivery loop: tail a trail, apply `MAP`, hand changes to handlers, and keep their positions.
//!
//! The `session` reads and maps, and sends batches of `step`s to a `lane` for each handler, which runs on a thread
//! of its own. `restarts` opens them all again after whatever can be got over.
//!
//! What this crate guarantees:
//! - Each handler gets, in trail order, exactly the changes that lie after the position which it reports.
//! - That position is recognised in the trail, or the group stops.
//! - No checkpoint passes what a handler has called durable, or a discard that is not on disk.
//! - A change is left out only on request, and is then counted. Any other that cannot be delivered stops
//!   the group, after the transactions before it are committed.

mod activity;
mod board;
mod checkpoint;
mod commands;
mod delivery;
mod info;
mod lane;
mod ledger;
mod origin;
mod progress;
mod restarts;
mod resume;
mod session;
mod start;
mod step;
mod survey;
mod tables;
#[cfg(test)]
mod tests;

pub use checkpoint::{Checkpoint, load};
pub use commands::{Alteration, Overrides, add, add_special, alter, delete, undo_alter};
pub use info::{info, info_json};
pub use origin::From;
pub use start::{RunOptions, Targets, deliver_to, run, run_paramfile};

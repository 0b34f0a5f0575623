//! Drives a source's committed changes into trails.
//!
//! A [`Source`] gives whole transactions to the [`Emitter`], which drops those that the trails hold already, applies
//! `TABLE` and `FULLROWS`, and hands them in batches to the thread that writes and syncs. [`drive`] is the one loop
//! around every source. `docs/internals/contributing.md` shows a new one.
//!
//! What this crate guarantees:
//! - Each committed transaction is written once and whole, in commit order, however often a run is killed.
//! - A trail takes changes only from the source that has written it so far.
//! - What cannot be written rightly stops the run after all that was committed before it.

mod diagnosis;
mod driver;
mod emitter;
mod files;
pub mod full_rows;
pub mod group;
mod job;
mod losses;
mod pump;
pub mod reload;
mod source;
mod start;
#[cfg(test)]
mod tests;

pub use diagnosis::{Diagnosis, refuse_lacks};
pub use driver::{checkpoint, drive, settle};
pub use emitter::{Emitter, Method, Order, Unselected};
pub use files::{GAP_PATIENCE, SourceFiles};
pub use job::{Job, RunOptions};
pub use losses::{Losses, UNKNOWN, discard};
pub use source::{Plan, Planner, Poll, Source, Uncommitted};
pub use start::{mine, run, run_paramfile};
use trail::Stored;

/// The versions of the main formats that this crate writes.
pub const FORMATS: &[(&str, u16)] =
    &[("extract checkpoint", group::Checkpoint::VERSION), ("row store", full_rows::FORMAT_VERSION)];

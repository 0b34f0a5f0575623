//! Oracle as a source: live LogMiner with its snapshots, exported LogMiner rows, and archived redo logs.
//!
//! Each of the three gives its records to the `capture`. There the `assembly` holds open transactions and applies
//! undo, and at each commit `publish` types the rows by the `catalog` and hands them to the emitter.
//!
//! What this crate guarantees:
//! - Nothing that was rolled back is given, and no open transaction is given up.
//! - What cannot be read rightly stops the run after all that was committed before it. No error shows a value.

mod assembly;
mod capture;
mod catalog;
mod commit_clock;
mod dates;
mod export;
pub mod live;
mod logminer;
mod plan;
mod publish;
pub mod redo_logs;
mod scan;
pub mod sql_redo;
mod unwanted;
mod zones;

pub use catalog::Script;
pub use plan::plan;
use trail::Stored;

/// The versions of the main formats that this crate writes.
pub const FORMATS: &[(&str, u16)] =
    &[("table definitions", catalog::Table::VERSION), ("redo dictionary", redo::dictionary::VERSION)];

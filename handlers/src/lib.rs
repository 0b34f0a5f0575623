//! Targets of a replicat, and the formats that they write.
//!
//! What this crate guarantees:
//! - A [`Handler`] never reports as durable a position that a crash could take back.
//! - Building a handler only reads its properties, and finds all faults in them at once.
//!
//! A new kind of handler is a module here and a line in `handler_table.rs`; `docs/internals/contributing.md` shows one.

#![cfg_attr(
    not(all(feature = "hdfs", feature = "iceberg", feature = "kafka", feature = "postgres")),
    allow(dead_code, unused_imports, reason = "the handlers that are left out are their only users")
)]

pub mod database;
#[cfg(test)]
mod example;
mod files;
mod forget;
pub mod format;
mod handler;
mod handler_position;
mod handler_table;
#[cfg(feature = "hdfs")]
mod hdfs;
#[cfg(feature = "iceberg")]
mod iceberg;
#[cfg(feature = "kafka")]
mod kafka;
mod lake;
pub mod net_effect;
#[cfg(feature = "s3")]
mod objects;
mod operation;
mod partial_rows;
#[cfg(any(feature = "hdfs", feature = "s3"))]
mod patience;
mod row_faults;
mod template;
mod text;
pub mod v1;

pub use files::{LocalStore, Staged, Staging, Store as FileStore, file_handler};
pub use forget::forget_group;
pub use handler::{
    Blame, Context, Handler, Host, Occasion, Operation, Recovered, Stretch, TableId, TablePolicy, Urgency,
    Written,
};
pub use handler_position::{CatchUp, Epoch, Missed, Owner, StoredPosition};
pub use handler_table::{Named, build};
#[cfg(feature = "kafka")]
pub use kafka::check_producer;

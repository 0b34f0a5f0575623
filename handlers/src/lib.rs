//! Targets of a replicat, and the formats that they write.
//!
//! What this crate guarantees:
//! - A [`Handler`] never reports as durable a position that a crash could take back.
//! - Building a handler only reads its properties, and finds all faults in them at once.
//!
//! A new kind of handler is a module here and a line in `handler_table.rs`; `docs/internals/contributing.md` shows one.

#![cfg_attr(
    not(all(
        feature = "hbase",
        feature = "hdfs",
        feature = "iceberg",
        feature = "kafka",
        feature = "mongodb",
        feature = "postgres"
    )),
    allow(dead_code, unused_imports, reason = "the handlers that are left out are their only users")
)]

pub mod database;
#[cfg(test)]
mod example;
mod files;
mod flume;
mod forget;
pub mod format;
mod handler;
mod handler_position;
mod handler_table;
#[cfg(feature = "hbase")]
mod hbase;
#[cfg(feature = "hdfs")]
mod hdfs;
#[cfg(any(feature = "hbase", feature = "iceberg", feature = "kafka"))]
mod https;
#[cfg(feature = "iceberg")]
mod iceberg;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(any(feature = "hbase", feature = "mongodb"))]
mod keyed;
mod lake;
#[cfg(feature = "mongodb")]
mod mongodb;
pub mod net_effect;
#[cfg(feature = "s3")]
mod objects;
mod operation;
mod partial_rows;
#[cfg(any(feature = "hdfs", feature = "s3"))]
mod patience;
mod row_faults;
mod stale_values;
mod template;
mod text;
pub mod v1;

pub use files::{LocalStore, Staged, Staging, Store as FileStore, file_handler};
pub use flume::{check_rpc_client, is_for_rpc_client};
pub use forget::forget_group;
pub use handler::{
    Blame, Context, Handler, Host, Occasion, Operation, Recovered, Stretch, TableId, TablePolicy, Urgency,
    Written,
};
pub use handler_position::{CatchUp, Epoch, Missed, Owner, StoredPosition};
pub use handler_table::{Named, build};
#[cfg(feature = "kafka")]
pub use kafka::check_producer;

//! PostgreSQL as a source: logical replication with `pgoutput`, snapshots, and the doctor.
//! `docs/tasks/postgresql.md` describes the method.
//!
//! The `capture` reads committed transactions from a `stream`, and types their rows by the `tables` that it follows.
//! DDL reaches it through the event `trigger`, or else through relation messages and a look at the `catalog`.
//!
//! What this crate guarantees:
//! - The server is told only of positions that the trails have synced.
//! - A slot or a publication that cannot give all changes since the trail's last stops the run.
//! - No table is published whose updates and deletes would then fail.

mod capture;
mod catalog;
mod commands;
mod doctor;
mod login;
mod lsn;
mod pgoutput;
mod publication;
mod schema_change;
mod slot;
mod snapshot;
mod stream;
mod tables;
mod trigger;
mod wire;

pub use capture::plan;
pub use commands::{release, request_reload};
pub use doctor::doctor;

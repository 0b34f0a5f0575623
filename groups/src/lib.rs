//! The home folder, and all that a running extract or replicat shares with its operators.
//!
//! What this crate guarantees:
//! - A group runs at most once, and is never repositioned while it runs.
//! - A group shows as running only while its process lives, whatever files that process left behind.
//! - A group that has abended, or that delivers nothing, says why in its [`Status`].
//!
//! A program does its work inside [`run`], through the [`Run`] that this hands it. Operators' commands
//! use [`observe`] and [`send`].

mod backoff;
mod control;
mod counts;
mod discard;
mod home;
mod lifecycle;
mod lock;
pub mod log;
mod name;
mod observe;
mod parameters;
mod report;
mod run;
mod shares;
mod standby;
mod status;
mod status_file;
mod stop;
mod terminate;
pub mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use backoff::Backoff;
pub use control::{Ask, CollisionOrder, Request, Task, send};
pub use counts::{Counts, Period, Statistics, TableCounter, TableCounts};
pub use discard::Discard;
pub use home::{Folder, Home};
pub use lifecycle::run;
pub use lock::GroupLock;
pub use name::{GroupName, Program, RunSpec};
pub use observe::{Detail, Observed, observe};
pub use run::{Run, Secrecy};
pub use shares::{forget_shares, share_totals};
pub use standby::stand_by;
pub use status::{Activity, Checkpointed, OpenTransactions, Sender, State, Status};
pub use status_file::{forget, forget_heartbeats, forget_position};
pub use stop::Stop;
pub use terminate::{Force, leave_stopped, terminate};

/// A thread that panicked leaves these values usable, and its panic is reported by itself.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! What the PostgreSQL source and the handlers both know of it: its urls, and the text of its values.
//!
//! What this crate guarantees:
//! - A value that is read from the server's text can be written back as the same value.
//! - No error or description holds a password.

pub mod array;
#[cfg(feature = "server")]
mod server;
pub mod text;

#[cfg(feature = "server")]
pub use server::Server;

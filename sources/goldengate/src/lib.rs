//! Reads the trail files that GoldenGate writes. Experimental: the format is not published.
//!
//! It reads what real bytes or Oracle's documents support, and stops at anything else with the RBA and what it met.
//! `docs/tasks/goldengate-trails.md` lists both.
//!
//! `records` gives the records of a series of files. [`Reader`] goes through them twice: ahead, to find where a
//! transaction ends, and behind, to decode it. So a transaction of any size needs no memory.

mod changes;
mod columns;
mod defgen;
mod definitions;
mod file_header;
mod files;
mod place;
mod plan;
mod reader;
mod record;
mod records;
mod repeats;
mod shapes;
mod source;
mod token;

pub use changes::Found;
pub use defgen::Defgen;
pub use file_header::{FileHeader, is_trail_file};
pub use plan::plan;
pub use reader::{Next, Reader};
pub use records::Halt;

/// For what may be valid in GoldenGate's eyes.
fn unknown(what: impl std::fmt::Display) -> trail::Error {
    trail::Error::data(format!("met {what}, which cannot be read"))
        .hint("Only a part of GoldenGate's format is known: see docs/tasks/goldengate-trails.md.")
}

fn damaged(cause: impl Into<String>) -> trail::Error {
    trail::Error::damaged(cause).hint("Copy the file again from GoldenGate's dirdat, in binary mode.")
}

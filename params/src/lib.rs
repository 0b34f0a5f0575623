//! GoldenGate's parameter files, Java property files, and the engine behind `TABLE` and `MAP`.
//!
//! What this crate guarantees:
//! - Every statement and property is honoured, has no effect for a stated reason, or is refused.
//!   Nothing that would change which data arrives, its values or its protection is passed over.
//! - One reading reports all faults, each with its file and line.
//! - What a file expands to, and what its expressions make of a row, is bounded: see `limits`.
//! - No finding, error or listing holds a password.

mod environment;
mod expression;
mod finding;
mod language;
mod limits;
mod login;
mod mapping;
mod properties;
mod secret;
mod settings;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod units;

pub use environment::Environment;
pub use finding::{Finding, Findings, Place, Verdict, nearest};
pub use language::capture::{ExtractSettings, Output};
pub use language::delivery::{End, ReplicatSettings};
pub use language::general::{DiscardFile, Every, ReportCount};
pub use language::losses::Loss;
pub use language::manager::*;
pub use language::reference_page;
pub use language::remote::*;
pub use language::source::*;
pub use language::spelling::{DateOrder, FirstYear, Spelling};
pub use login::{Credentials, Login};
pub use mapping::{Discarded, FullRows, Mapped, Mapper, Matches, OnMiss, Pattern, Record, Selection};
pub use properties::{Properties, Scope};
pub use secret::Secret;
pub use settings::{Params, Program};
pub use text::{decode_text, read_private_text, read_text, read_text_up_to};
pub use units::{parse_duration, parse_size};

//! The syntax of GoldenGate's parameter files and of Java property files, and the settings that they give.
//!
//! What this crate guarantees:
//! - Every statement and property is honoured, has no effect for a stated reason, or is refused.
//!   Nothing that would change which data arrives, its values or its protection is passed over.
//! - One reading reports all faults, each with its file and line.
//! - What a file expands to is bounded: see `limits`.
//! - No finding, error or listing holds a password.

mod credential_store;
mod environment;
pub mod expression;
mod finding;
mod language;
mod limits;
mod load;
mod login;
mod placeholder;
mod postgres_login;
mod program;
mod properties;
mod remote_host;
mod secret;
mod selection;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod units;

pub use credential_store::CredentialStore;
pub use environment::{Environment, host_name};
pub use finding::{Finding, Findings, Place, Verdict, is_near, nearest, suggestion};
pub use language::capture::{ExtractSettings, Output};
pub use language::delivery::{End, ReplicatSettings, Target};
pub use language::general::{DiscardFile, Every, ReportCount};
pub use language::losses::Loss;
pub use language::manager::*;
pub use language::postgres::PostgresSettings;
pub use language::remote::*;
pub use language::source::*;
pub use language::spelling::{DateOrder, FirstYear, Spelling};
pub use language::{Params, reference_page};
pub use login::{Credentials, Login};
pub use postgres_login::Database;
pub use program::Program;
pub use properties::{Properties, Scope};
pub use remote_host::{DEFAULT_PORT, RemoteHost};
pub use secret::Secret;
pub use selection::{
    Backlogs, Coverage, DdlFilter, Due, Filter, FullRows, IdleStatements, OnMiss, Pattern, PatternId,
    Response, Responses, Rule, Selection, ShareChange, Shares, Sighting, Switch, without_comments,
};
pub use text::{decode_text, read_private_text, read_text, read_text_up_to};
pub use units::{parse_duration, parse_size};

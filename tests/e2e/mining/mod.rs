//! `extract` over exported LogMiner rows.

mod cases;
mod definitions;
mod file_forms;
mod full_rows;
mod lobs;
mod logins;
mod partial;
mod protection;
mod reading_ahead;
mod restarts;
pub mod rows;
mod schema_changes;
mod sources;
mod spellings;
mod times;
mod transactions;
mod typos;

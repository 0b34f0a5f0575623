//! A seeded, generated workload: the rows that LogMiner would export for it, and its own record of what
//! was committed. The rows are made up; no database produced them.
//!
//! What this crate guarantees:
//! - Sessions interleave, lock the rows that they touch, and keep the tables consistent: each before image
//!   is what the committed changes before it left.
//! - The same seed always gives the same bytes.

mod export;
mod record;
mod schema;
mod sessions;

pub use record::{Action, Committed, RowChange, Step, Xid, essence};
pub use sessions::{Export, Workload};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// `SHOP.CUSTOMERS`, `SHOP.ORDERS` and `SHOP.PRODUCTS`, with rollbacks, savepoints, awkward text, and
    /// statements that need continuation rows.
    #[default]
    Shop,
    /// `BENCH.ITEMS`: ten columns of about 200 bytes a row; 30% inserts, 60% updates and 10% deletes.
    Bench { transaction_rows: u32 },
    /// `BENCH.T0` to `BENCH.T199`, with that mix. Ten have 200 columns, ten a CLOB, and the others 6 to 30 columns.
    /// The first tables and the latest rows get most changes, and one transaction in 500 has 1,000.
    Production,
    /// So many tables of six columns, which are all as busy.
    Tables(u32),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub seed: u64,
    pub shape: Shape,
    /// An update logs only the key and the columns that it sets, not the whole row.
    pub key_logging: bool,
    /// Some updates change the key.
    pub key_changes: bool,
}

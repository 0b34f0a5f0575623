//! What `TABLE` and `MAP` do to each row, the same in extract, pump and replicat.
//!
//! A [`Mapper`] makes a plan once for each statement and table definition, and applies it to each [`Record`].
//! What expressions make of a row is bounded, and a protected column never passes in the clear by mistake.

mod apply;
mod expression;
mod heirs;
mod mapper;
mod moves;
mod plan;
mod planning;
mod protection;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use mapper::{Discarded, Mapped, Mapper};
pub use planning::{Matches, Planning};
use trail::Position;
use trail::model::{Change, TableDef, Transaction};

/// A change, with its transaction and its table.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub transaction: &'a Transaction,
    pub table: &'a Arc<TableDef>,
    pub change: &'a Change<'a>,
    /// Where it lies, if it was read from a trail.
    pub position: Option<Position>,
}

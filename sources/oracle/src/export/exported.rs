//! What the reader of each format gives.

use trail::Result;

use super::overlap::RowHash;
use crate::assembly::Pretyped;
use crate::logminer::{Fields, Row};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    Next,
    /// The row just given counts as not read.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Whole,
    /// The file ends within a row.
    Cut,
    Stopped,
}

/// A row, with what can be worked out without the rows before it.
pub(super) struct Exported<'a> {
    pub row: Row<'a>,
    /// As the first piece of a statement.
    pub hash: RowHash,
    pub pretyped: Option<Pretyped<'a>>,
}

impl<'a> Exported<'a> {
    #[inline]
    pub fn of(fields: &Fields<'a>) -> Result<Self> {
        let row = fields.row()?;
        Ok(Self { hash: RowHash::of(&row, RowHash::default()), row, pretyped: None })
    }
}

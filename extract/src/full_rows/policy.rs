//! Rows that were never seen, and logged values that contradict the store.

use params::{FullRows, OnMiss};
use trail::model::{Change, Column, RowBuf, Scn, TableDef, Transaction};
use trail::{Error, Result};

/// Gives a row as it was before a transaction, or `None` if it cannot be found.
pub type Fetch = Box<dyn FnMut(Wanted<'_>) -> Result<Option<RowBuf>>>;

pub struct Wanted<'a> {
    pub table: &'a TableDef,
    /// The row's first change in the transaction.
    pub change: &'a Change<'a>,
    pub committed: Scn,
    pub with_lobs: bool,
}

/// What is done about a change that the store cannot vouch for.
pub(super) trait MissPolicy {
    /// The row as it was before the change, if it can be had elsewhere.
    fn unknown_row(&mut self) -> Result<Option<RowBuf>>;
    fn contradiction(&mut self, column: &Column) -> Result<()>;
}

/// What is in the trail has been judged before.
pub(super) struct Replay;

impl MissPolicy for Replay {
    fn unknown_row(&mut self) -> Result<Option<RowBuf>> {
        Ok(None)
    }

    fn contradiction(&mut self, _: &Column) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Enforce<'a> {
    pub transaction: &'a Transaction,
    pub source: &'a TableDef,
    pub target: &'a TableDef,
    pub change: &'a Change<'a>,
    pub options: FullRows,
    pub fetch: Option<&'a mut Fetch>,
}

impl Enforce<'_> {
    fn row(&self) -> String {
        let row_id = self.change.row_id.map(|row_id| format!(" (ROWID {row_id})")).unwrap_or_default();
        format!("the row of this {} of {}{row_id}", self.change.op, self.source.name)
    }
}

impl MissPolicy for Enforce<'_> {
    fn unknown_row(&mut self) -> Result<Option<RowBuf>> {
        match (self.options.on_miss, &mut self.fetch) {
            (OnMiss::StayPartial, _) => Ok(None),
            (OnMiss::Fetch, Some(fetch)) => {
                // KEYCOLS may have given it another key.
                let table = &TableDef { name: self.source.name.clone(), ..self.target.clone() };
                fetch(Wanted {
                    table,
                    change: self.change,
                    committed: self.transaction.commit_scn,
                    with_lobs: self.options.keeps_lobs,
                })
            }
            (OnMiss::Fetch, None) => {
                Err(Error::usage(format!("{} must be fetched, but the source is no database", self.row()))
                    .hint("Write FULLROWS (MISSING PARTIAL) or (MISSING STOP)."))
            }
            (OnMiss::Stop, _) => Err(Error::data(format!("FULLROWS has never seen {}", self.row())).hint(
                "Take a snapshot of the table, or write FULLROWS (MISSING FETCH) or (MISSING PARTIAL).",
            )),
        }
    }

    fn contradiction(&mut self, column: &Column) -> Result<()> {
        Err(Error::data(format!("the logged old value of {} contradicts what FULLROWS has stored for {}", column.name, self.row())).hint(
            "A change of the row was not captured, as with NOLOGGING or a gap in the logs. Take FULLROWS off the table for one \
             start, which forgets its rows; then put it back and take a new snapshot.",
        ))
    }
}

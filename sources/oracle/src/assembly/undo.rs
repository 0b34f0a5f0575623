//! Finds what an undo row takes back.
//!
//! That is the newest change with its table, its ROWID and the inverse operation. A statement that
//! writes LOBs complicates it: its rows may have only a placeholder ROWID, and one undo row stands for all.

use trail::model::{Op, RowId};

use super::{Body, Item};
use crate::catalog::TableId;

/// A row that LogMiner marks with ROLLBACK = 1.
#[derive(Clone, Copy)]
pub(crate) struct Undo<'a> {
    pub table: TableId,
    /// What the undo row itself does. `None` if the source could not tell.
    pub op: Option<Op>,
    pub row_id: Option<RowId>,
    /// Empty if the source has no SQL.
    pub sql: &'a str,
}

pub(super) enum Outcome {
    Remove(Vec<Spot>),
    /// It takes back some of the newest LOB fragments, and nothing shows how many.
    SpoilsLob,
    NoMatch,
}

pub(super) struct Search {
    pub table: TableId,
    pub row_id: Option<RowId>,
    wanted: Option<Op>,
    /// An undo update that restores a column other than a LOB is not aimed at LOB fragments.
    restores_plain_column: bool,
    /// Later items of the same row, which go with the change that is found.
    followers: Vec<Spot>,
    /// Later LOB fragments with no real ROWID, which belong to whatever comes before them.
    loose_pieces: Vec<Spot>,
    /// Only LOB fragments have been passed.
    at_newest: bool,
    /// No other row's item lies between here and the table's end or a follower.
    adjacent: bool,
}

impl Search {
    pub fn new(undo: &Undo<'_>, restores_plain_column: bool) -> Self {
        let inverse = |op| match op {
            Op::Insert => Op::Delete,
            Op::Delete => Op::Insert,
            other => other,
        };
        Self {
            table: undo.table,
            row_id: undo.row_id.filter(|row_id| !redo::is_placeholder(*row_id)),
            wanted: undo.op.map(inverse),
            restores_plain_column,
            followers: Vec::new(),
            loose_pieces: Vec::new(),
            at_newest: true,
            adjacent: true,
        }
    }

    /// Whether items of other rows still bear on the outcome.
    pub fn is_at_newest(&self) -> bool {
        self.at_newest || self.adjacent || !self.loose_pieces.is_empty()
    }

    pub fn step(&mut self, item: &Item<'_>, spot: Spot) -> Option<Outcome> {
        let is_loose = item.real_row_id().is_none();
        let is_same_row = !is_loose && item.row_id == self.row_id;
        if item.is_lob_piece() && (is_loose || is_same_row) {
            if is_loose {
                self.loose_pieces.push(spot)
            } else {
                self.follow(spot)
            }
            return None;
        }
        let is_wanted = match item.body {
            Body::Unsupported(_) | Body::Dropped => true,
            _ => item.op.is_some() && item.op == self.wanted,
        };
        let leads_loose_pieces = is_wanted && is_loose && self.followers.is_empty();
        if !leads_loose_pieces && self.hits_lob_pieces() {
            return Some(Outcome::SpoilsLob);
        }
        self.at_newest = false;
        if is_wanted && (is_same_row || self.adjacent && (is_loose || self.row_id.is_none())) {
            self.follow(spot);
            return Some(Outcome::Remove(std::mem::take(&mut self.followers)));
        }
        if is_same_row && self.wanted == Some(Op::Insert) && item.op == Some(Op::Update) {
            self.follow(spot);
        } else {
            self.adjacent = false;
            self.loose_pieces.clear();
        }
        None
    }

    /// The outcome when no item is left.
    pub fn finish(self) -> Outcome {
        if self.hits_lob_pieces() { Outcome::SpoilsLob } else { Outcome::NoMatch }
    }

    fn follow(&mut self, spot: Spot) {
        self.followers.append(&mut self.loose_pieces);
        self.followers.push(spot);
        self.adjacent = true;
    }

    fn hits_lob_pieces(&self) -> bool {
        let has_pieces = !self.followers.is_empty() || !self.loose_pieces.is_empty();
        self.at_newest
            && has_pieces
            && matches!(self.wanted, Some(Op::Update) | None)
            && !self.restores_plain_column
    }
}

/// Where an item lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Spot {
    pub segment: usize,
    pub item: usize,
}

//! Operations that a handler has taken. They count as delivered only at a commit: until then the handler may
//! yet refuse one, and all are then delivered again.

use std::sync::Arc;

use handlers::TableId;
use trail::Position;
use trail::model::Op;

use crate::board::{Board, Counts};
use crate::tables::Table;

pub struct Taken {
    /// An earlier session has counted what lies up to here.
    counted_to: Option<Position>,
    /// By table, since the session's start, and whether there are more since the last commit.
    counts: Vec<(Counts, bool)>,
    changed: Vec<usize>,
    last: Option<Position>,
}

impl Taken {
    pub fn new(counted_to: Option<Position>) -> Self {
        Self { counted_to, counts: Vec::new(), changed: Vec::new(), last: None }
    }

    #[inline]
    pub fn add(&mut self, position: Position, TableId(table): TableId, op: Op) {
        if Some(position) > self.counted_to {
            self.counts.resize(self.counts.len().max(table + 1), Default::default());
            let (counts, has_changed) = &mut self.counts[table];
            counts[op as usize] += 1;
            if !std::mem::replace(has_changed, true) {
                self.changed.push(table);
            }
            self.last = Some(position);
        }
    }

    /// Adds what no other handler has committed before it.
    pub fn publish(&mut self, board: &mut Board, tables: &[Arc<Table>]) {
        board.counted.resize(board.counted.len().max(self.counts.len()), Counts::default());
        for table in self.changed.drain(..) {
            self.counts[table].1 = false;
            for op in Op::ALL {
                let (own, counted) =
                    (self.counts[table].0[op as usize], &mut board.counted[table][op as usize]);
                if own > *counted {
                    tables[table].counter.add(op, own - std::mem::replace(counted, own));
                }
            }
        }
        board.counted_to = board.counted_to.max(self.last);
    }
}

//! Recognises undo rows by their form, in an export that has no ROLLBACK column.

use std::collections::VecDeque;

use trail::Error;
use trail::model::{Op, Row, RowBuf, RowId};

use crate::assembly::Item;
use crate::catalog::TableId;

/// A rollback begins with the newest change, or within the newest array of up to 255.
const REMEMBERED_DELETES: usize = 256;

/// Follows one transaction.
#[derive(Default)]
pub(super) struct UndoWatch {
    deletes: VecDeque<(TableId, Option<RowId>, RowBuf)>,
}

impl UndoWatch {
    /// An update or a delete logs the old values that it changes, and their undo does not. The undo of a delete puts
    /// the same values back under the same ROWID.
    pub fn may_be_undo(&mut self, item: &Item<'_>, op: Op, before: Row<'_>, after: Row<'_>) -> bool {
        if op == Op::Insert {
            let is_restored = |old: &RowBuf| {
                old.as_row()
                    .cells()
                    .zip(after.cells())
                    .all(|(old, new)| old == new || old.is_absent() || new.is_absent())
            };
            let mut deletes = self.deletes.iter();
            return deletes.any(|(table, row_id, old)| {
                (*table, *row_id) == (item.table, item.real_row_id()) && is_restored(old)
            });
        }
        if op == Op::Delete {
            self.deletes.truncate(REMEMBERED_DELETES - 1);
            self.deletes.push_front((item.table, item.real_row_id(), before.into()));
        }
        before.cells().all(|cell| cell.is_absent())
    }
}

pub(super) fn fault() -> Error {
    Error::data(
        "the row has the form of an undo row, and the export has no ROLLBACK column to say if it is one",
    )
    .hint("Export the columns ROLLBACK and ROW_ID too.")
}

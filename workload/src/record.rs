//! The workload's own record of what it committed.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use trail::Writer;
use trail::model::{Change, Op, RowBuf, RowId, Scn, TableDef, Transaction, TxId, UtcTime, Value};

#[derive(Clone, Debug, PartialEq)]
pub struct Committed {
    pub transaction: Transaction,
    /// Without what was rolled back to a savepoint. Never empty.
    pub changes: Vec<RowChange>,
    /// How many bytes the workload had exported once this transaction's COMMIT row was out.
    pub exported_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RowChange {
    pub table: Arc<TableDef>,
    pub op: Op,
    pub scn: Scn,
    pub row_id: RowId,
    pub before: Option<RowBuf>,
    pub after: Option<RowBuf>,
}

/// One record of the redo, whether or not its transaction commits.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub xid: Xid,
    pub scn: Scn,
    pub time: UtcTime,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Begin,
    /// With the columns that it sets.
    Change {
        change: RowChange,
        set: Vec<usize>,
    },
    /// Takes back the transaction's newest change.
    Undo,
    Commit,
    Rollback,
}

impl RowChange {
    pub fn as_change(&self) -> Change<'_> {
        Change {
            row_id: Some(self.row_id),
            before: self.before.as_ref().map(RowBuf::as_row),
            after: self.after.as_ref().map(RowBuf::as_row),
            ..Change::new(self.op, self.scn)
        }
    }

    fn image(&self, row: &RowBuf) -> Json {
        let cells = self.table.columns.iter().zip(row.as_row().values());
        cells
            .filter(|(_, value)| *value != Value::Absent)
            .map(|(column, value)| (column.name.clone(), (value != Value::Null).then(|| value.to_string())))
            .collect()
    }
}

impl Committed {
    /// Appends the transaction to a trail, as an extract would. The caller syncs.
    pub fn write_to(&self, writer: &mut Writer) -> trail::Result<()> {
        writer.begin(&self.transaction)?;
        for change in &self.changes {
            writer.change(&change.table, &change.as_change())?;
        }
        writer.commit()
    }

    /// The [`essence`] of what `trail dump --json` must print for each change.
    pub fn expected(&self) -> impl Iterator<Item = Json> {
        self.changes.iter().map(|change| {
            json!({
                "table": change.table.name.to_string(),
                "op": change.op.name(),
                "xid": self.transaction.xid.to_string(),
                "commit_scn": self.transaction.commit_scn.0,
                "before": change.before.as_ref().map(|row| change.image(row)),
                "after": change.after.as_ref().map(|row| change.image(row)),
            })
        })
    }
}

/// The fields of a line of `trail dump --json` that do not depend on where in a trail the change lies.
pub fn essence(dumped: &Json) -> Json {
    let fields = ["table", "op", "xid", "commit_scn", "before", "after"];
    fields.into_iter().map(|field| (field, dumped[field].clone())).collect()
}

/// A transaction's undo segment, slot and sequence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Xid {
    pub usn: u16,
    pub slot: u16,
    pub sequence: u32,
}

impl From<Xid> for TxId {
    fn from(xid: Xid) -> Self {
        Self::Dotted(xid.usn, xid.slot, xid.sequence)
    }
}

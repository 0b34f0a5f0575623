//! What keeps a change from rows that it does not fit: rows that are keyed otherwise, or that later DDL has reshaped.

use bincode::{Decode, Encode};
use trail::model::{Op, Scn, TxKey};
use trail::{Error, Result};

use super::jobs::has_rows;
use super::store::Name;
use super::{Keyed, Operation};

/// How many tables' last statements are remembered.
const REMEMBERED: usize = 256;
/// Two keys may agree in a few rows.
const SAMPLED_ROWS: usize = 16;

/// The last statement that has rewritten or moved a table's rows.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Reshaping {
    pub table: Name,
    pub scn: Scn,
    pub xid: TxKey,
    /// In its transaction.
    pub index: u64,
}

impl Keyed {
    pub(super) fn note_reshaping(&mut self, table: &Name, ddl: &Operation<'_>) {
        let (all, transaction) = (&mut self.progress.reshapings, ddl.transaction);
        all.retain(|known| known.table != *table);
        let (table, scn, xid) = (table.clone(), transaction.commit_scn, transaction.xid.key());
        all.push(Reshaping { table, scn, xid, index: ddl.index });
        all.drain(..all.len().saturating_sub(REMEMBERED));
    }

    /// After a rewind, a rename or a new default would be applied to rows that have had it.
    pub(super) fn refuse_replay(&mut self, operation: &Operation<'_>) -> Result<()> {
        let (table, transaction) = (&self.plans[operation.table_id.0].name, operation.transaction);
        if self.earlier_reshapings.is_empty() {
            return Ok(());
        }
        let Some(Reshaping { scn, xid, index, .. }) = self.earlier_reshapings.remove(table) else {
            return Ok(());
        };
        let is_before = transaction.commit_scn < scn
            || (transaction.commit_scn, transaction.xid.key()) == (scn, xid) && operation.index <= index;
        let empties = operation.change.op == Op::Truncate || operation.change.starts_anew();
        if is_before && (empties || !has_rows(&mut *self.store, table)?) {
            // The rows that now come have not had it, also after a restart.
            self.progress.reshapings.retain(|known| known.table != *table);
        } else if is_before {
            return Err(Error::usage(format!("this change is older than the DDL at SCN {scn}, which the rows of {table} have had"))
                .hint(format!("Move the group past it, with `replicat alter --after-scn {scn}`. Or empty that table, and deliver it from its load on.")));
        }
        Ok(())
    }

    /// With another key or separator, each change would miss its row or add a second.
    pub(super) fn refuse_other_keys(&mut self, operation: &Operation<'_>) -> Result<()> {
        let plan = &mut self.plans[operation.table_id.0];
        if std::mem::replace(&mut plan.is_checked, true)
            || plan.is_log()
            || self.layout.check_name(&plan.name).is_err()
        {
            return Ok(());
        }
        let Some(shape) = &plan.shape else { return Ok(()) };
        let has_key = |fields: &super::Fields| {
            plan.table.key.iter().all(|at| fields.contains_key(&plan.table.columns[*at].name))
        };
        let rows = self.store.scan(&plan.name, None, SAMPLED_ROWS)?;
        match rows.iter().find(|(key, fields)| !key.is_empty() && has_key(fields) && shape.key(fields) != *key) {
            Some((key, fields)) => Err(Error::quoting(format_args!("`{key}` would be `{}`", shape.key(fields)), |keys| {
                format!("the rows of {} are keyed otherwise than this group keys them: {keys}", plan.name)
            })
            .into_kind(trail::Kind::Usage)
            .hint("Restore KEYCOLS and the key's separator as they were. Or empty that table, and load it again.")),
            None => Ok(()),
        }
    }
}

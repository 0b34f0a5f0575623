//! The reloads that DDL calls for under `UNLOGGEDROWS RELOAD`.

use std::collections::{BTreeMap, BTreeSet};

use extract::{Emitter, reload};
use trail::model::{SchemaChange, Scn, TableName};

#[derive(Default)]
pub(crate) struct Reloads {
    /// The tables for which the open commit has announced one.
    announced: BTreeSet<TableName>,
    /// Those whose names have changed in the database, and an SCN by which mining will have met that DDL.
    pub postponed: BTreeMap<TableName, Scn>,
}

impl Reloads {
    /// Says whether the record of this DDL is to announce a reload.
    pub fn follow(&mut self, out: &Emitter, table: &TableName, schema: &[SchemaChange]) -> bool {
        let is_due = |table: &TableName| self.announced.contains(table) || reload::is_noted(out, table);
        let calls_for_one = |change: &SchemaChange| match change {
            SchemaChange::RenameTable { from, .. } => is_due(&from.beside(table)),
            // It may have been dropped before a reload that was due.
            SchemaChange::Restore { .. } => true,
            // The rows that await the reload need not fit a new key.
            SchemaChange::Rekey => is_due(table),
            other => other.unlogged_effect().is_some(),
        };
        // The tables that a cascade has emptied are not known.
        let announces = schema.iter().any(calls_for_one)
            && !schema.contains(&SchemaChange::CascadingTruncate)
            && !schema.contains(&SchemaChange::Drop);
        self.announced.extend(announces.then(|| table.clone()));
        announces
    }

    pub fn store(&mut self, out: &mut Emitter) {
        std::mem::take(&mut self.announced).iter().for_each(|table| reload::note(out, table));
    }
}

//! What the open transactions of exports have changed in tables that no statement selects.
//!
//! If a later run selects such a table, it reads those rows again, so that the transaction arrives whole.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use extract::Emitter;
use trail::model::{Scn, TableName};
use trail::{Result, Stored};

use crate::assembly::{ExportPlace, TransactionId};
use crate::capture::Capture;
use crate::catalog::{Catalog, TableId};

const NOTE: &str = "passed";

/// By undo slot, which holds one transaction at a time. So one whose end is in no export does not stay for ever.
#[derive(Default)]
pub(crate) struct PassedOver(BTreeMap<TransactionId, Rows<TableId>>);

/// Of one transaction.
#[derive(Encode, Decode)]
pub(crate) struct Rows<Table> {
    pub id: TransactionId,
    /// Of the first.
    pub place: ExportPlace,
    pub scn: Scn,
    tables: Vec<Table>,
}

#[derive(Default, Encode, Decode)]
struct Note(Vec<Rows<TableName>>);

impl Stored for Note {
    const NAME: &'static str = "extract's list of open transactions on other tables";
    const TAG: [u8; 4] = *b"XPAS";
    const VERSION: u16 = 1;
}

impl<Table> Rows<Table> {
    fn map<Other>(&self, table: impl FnMut(&Table) -> Other) -> Rows<Other> {
        Rows {
            id: self.id,
            place: self.place,
            scn: self.scn,
            tables: self.tables.iter().map(table).collect(),
        }
    }
}

impl PassedOver {
    pub fn load(out: &Emitter, capture: &mut Capture) -> Result<Self> {
        let Note(stored) = out.note(NOTE)?.unwrap_or_default();
        let mut id = |name: &TableName| capture.table(name.catalog.as_deref(), &name.owner, &name.name);
        Ok(Self(stored.iter().map(|rows| (rows.id.any_in_slot(), rows.map(&mut id))).collect()))
    }

    pub fn store(&self, out: &mut Emitter, catalog: &Catalog) {
        let note = Note(self.0.values().map(|rows| rows.map(|table| catalog.name(*table).clone())).collect());
        out.set_note(NOTE, Some(&note).filter(|note| !note.0.is_empty()));
    }

    pub fn add(&mut self, id: TransactionId, (place, scn): (ExportPlace, Scn), table: TableId) {
        let first = || Rows { id, place, scn, tables: Vec::new() };
        let rows = self.0.entry(id.any_in_slot()).or_insert_with(first);
        if rows.id != id && id != id.any_in_slot() {
            *rows = first();
        }
        // A table that is no longer selected is passed over when its rows are read again.
        if place < rows.place {
            (rows.place, rows.scn) = (place, scn);
        }
        if !rows.tables.contains(&table) {
            rows.tables.push(table);
        }
    }

    #[inline]
    pub fn end(&mut self, id: TransactionId) {
        if self.0.get(&id.any_in_slot()).is_some_and(|rows| rows.id == id) {
            self.0.remove(&id.any_in_slot());
        }
    }

    /// The earliest that has changed a table which is selected now.
    pub fn first_wanted(&self, catalog: &Catalog) -> Option<&Rows<TableId>> {
        let is_wanted = |rows: &&Rows<TableId>| rows.tables.iter().any(|table| catalog.is_selected(*table));
        self.0.values().filter(is_wanted).min_by_key(|rows| rows.place)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let id = TransactionId { container: 3, xid: redo::Xid { usn: 7, slot: 1, sequence: 900 } };
        let place = ExportPlace { offset: 640, commits: 2, ..ExportPlace::default() };
        let rows = Rows { id, place, scn: Scn(1010), tables: vec![TableName::new("APP", "T")] };
        testkit::assert_sample("extract-passed-1", &[Note(vec![rows])]);
    }
}

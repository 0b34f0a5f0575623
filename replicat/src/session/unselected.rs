//! The changes that no statement selects, and the statements that have selected no change.

use std::sync::Arc;

use foldhash::HashMap;
use groups::TableCounter;
use handlers::Missed;
use params::Selection;
use trail::model::TableDef;
use trail::{ChangeHash, Entry};

use super::Session;
use crate::step::{PassedOver, Step};

/// By the definition's address. Each entry keeps its definition alive, so that no other can get that address.
#[derive(Default)]
pub struct SourceTables(HashMap<*const TableDef, SourceTable>);

struct SourceTable {
    _definition: Arc<TableDef>,
    /// Whether a checksum of its values may go into a position, which targets show to all.
    is_shown: bool,
    /// From its first change that no statement selected.
    unselected: Option<TableCounter>,
    /// Whether every lane knows if an idle statement may have been meant for it.
    is_known: bool,
}

impl SourceTables {
    #[inline]
    fn get(&mut self, selection: &Selection, table: &Arc<TableDef>) -> &mut SourceTable {
        self.0.entry(Arc::as_ptr(table)).or_insert_with(|| SourceTable {
            _definition: table.clone(),
            is_shown: selection.selects(&table.name) && !selection.protects(&table.name),
            unselected: None,
            is_known: false,
        })
    }

    #[inline]
    pub fn hash(&mut self, selection: &Selection, entry: &Entry<'_>) -> Option<ChangeHash> {
        let is_shown = entry.key_name.is_none() && self.get(selection, entry.table).is_shown;
        is_shown.then(|| ChangeHash::of(entry.table, &entry.change))
    }
}

impl Session<'_, '_> {
    #[inline]
    pub(super) fn pass_over(&mut self, entry: &Entry<'_>) {
        let delivery = &mut *self.delivery;
        let table = self.sources.get(&delivery.settings.selection, entry.table);
        if entry.position > delivery.unselected_to {
            let counter = table
                .unselected
                .get_or_insert_with(|| delivery.shared.run.unselected_counter(&entry.table.name));
            counter.add(entry.change.op, 1);
            delivery.unselected_to = entry.position;
        }
        if !table.is_known {
            self.sight(entry);
        }
    }

    /// For the first selected change with its definition, and for each while [`Session::sights_again`].
    #[cold]
    pub(super) fn note_selected(&mut self, entry: &Entry<'_>) {
        if self.sources.get(&self.delivery.settings.selection, entry.table).is_known {
            return;
        }
        let statements = self.delivery.idle.see(&entry.table.name);
        if !statements.is_empty() {
            self.delivery.shared.board().ledger.activate(&statements);
            self.outbox.push(Step::Active(statements.into()));
            self.has_idle_changed = true;
        }
        self.sights_again |= !self.sight(entry);
    }

    /// Tells the lanes of a change that an idle statement may have been meant for. Says whether all now know its table.
    #[cold]
    fn sight(&mut self, entry: &Entry<'_>) -> bool {
        let (&Entry { transaction, position, index, .. }, table) = (entry, &entry.table.name);
        let (selection, idle) = (&self.delivery.settings.selection, &self.delivery.idle);
        let sighting = idle.sight(Some(table));
        let is_known =
            sighting.is_none() || self.lanes.iter().all(|(_, lane)| position >= lane.reached.at.next);
        self.sources.get(selection, entry.table).is_known = is_known;
        if let Some(sighting) = sighting {
            self.suspects.extend((is_known && sighting.suggests_typo(idle)).then(|| sighting.clone()));
            let delivered_to = selection.rules_for(table).iter().map(|rule| rule.target_of(table)).collect();
            let (scn, xid) = (transaction.commit_scn, transaction.xid.key());
            let first = Missed { scn, xid, index, position: self.boundary.position, delivered_to };
            self.outbox.push(Step::PassedOver(Box::new(PassedOver {
                sighting,
                table: table.clone(),
                position,
                first,
            })));
        }
        is_known
    }

    /// For when all that the trail has is read.
    pub(super) fn report_idle_statements(&mut self) {
        let (idle, run) = (&self.delivery.idle, &self.delivery.shared.run);
        // Before the group's beginning, no statement can select anything.
        if self.gate.is_none() && std::mem::take(&mut self.has_idle_changed) {
            run.detail("Selected Nothing", idle.listing());
        }
        let is_typo = self.suspects.drain(..).any(|sighting| sighting.suggests_typo(idle));
        if is_typo && !std::mem::replace(&mut self.has_warned_of_typo, true) {
            run.warn_of_typo(&idle.listing().unwrap_or_default());
        }
    }
}

//! The changes that no statement selects, and the statements that have selected no change.

use std::sync::Arc;

use foldhash::HashMap;
use groups::TableCounter;
use params::{PatternId, Selection};
use trail::model::TableDef;
use trail::{ChangeHash, Entry};

use super::Session;
use crate::progress::PassedOver;
use crate::step::Step;

/// By the definition's address. Each entry keeps its definition alive, so that no other can get that address.
#[derive(Default)]
pub struct SourceTables(HashMap<*const TableDef, SourceTable>);

struct SourceTable {
    _definition: Arc<TableDef>,
    /// Whether a checksum of its values may go into a position, which targets show to all.
    is_shown: bool,
    /// From its first change that no statement selected.
    unselected: Option<(TableCounter, Option<PatternId>)>,
    /// Whether every lane has heard of such a change.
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
        let (delivery, &Entry { position, index, .. }, name) =
            (&mut *self.delivery, entry, &entry.table.name);
        let (table, idle) = (self.sources.get(&delivery.settings.selection, entry.table), &delivery.idle);
        let (counter, meant_by) = table
            .unselected
            .get_or_insert_with(|| (delivery.shared.run.unselected_counter(name), idle.meant_for(name)));
        if position > delivery.unselected_to {
            counter.add(entry.change.op, 1);
            delivery.unselected_to = position;
        }
        if table.is_known || idle.is_empty() {
            return;
        }
        table.is_known = self.lanes.iter().all(|(_, lane)| position >= lane.reached.at.next);
        let (meant_by, are_all_idle) = (meant_by.filter(|id| idle.contains(*id)), idle.are_all());
        let change =
            PassedOver { table: name.clone(), position, index, meant_by, idle: idle.ids(), are_all_idle };
        self.outbox.push(Step::PassedOver(Box::new(change)));
    }

    /// For the first change with its definition.
    #[cold]
    pub(super) fn note_selected(&mut self, entry: &Entry<'_>) {
        let statements = self.delivery.idle.see(&entry.table.name);
        if !statements.is_empty() {
            self.delivery.shared.board().ledger.activate(&statements);
            self.outbox.push(Step::Active(statements.into()));
            self.has_idle_changed = true;
        }
    }

    /// For when all that the trail has is read.
    pub(super) fn report_idle_statements(&mut self) {
        let (idle, run) = (&self.delivery.idle, &self.delivery.shared.run);
        if std::mem::take(&mut self.has_idle_changed) {
            run.detail("Selected Nothing", idle.listing());
        }
        if self.has_warned_of_typo || idle.is_empty() {
            return;
        }
        let mut unselected = self.sources.0.values().filter_map(|table| table.unselected.as_ref());
        self.has_warned_of_typo =
            unselected.any(|(_, meant_by)| idle.are_all() || meant_by.is_some_and(|id| idle.contains(id)));
        if let Some(statements) = idle.listing().filter(|_| self.has_warned_of_typo) {
            run.warn_of_typo(&statements);
        }
    }
}

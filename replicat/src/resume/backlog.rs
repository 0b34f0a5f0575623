//! Gives a statement that was mended the changes that it would have selected.

use std::collections::BTreeMap;

use groups::text::plural;
use handlers::{Backlog, StoredPosition, Unselected};
use trail::Result;

use super::{Resumer, advice};
use crate::checkpoint::Consent;
use crate::progress::SUSPECTED_TABLES;

impl Resumer<'_> {
    pub(super) fn take_up_backlogs(
        &mut self,
        name: &str,
        position: &mut StoredPosition,
        consent: Consent,
    ) -> Result<()> {
        if let Some(mut unselected) = position.unselected.take() {
            position.catching_up.extend(self.due(&mut unselected));
            (unselected.idle, unselected.are_all_idle) = (self.idle.ids(), self.idle.are_all());
            for (table, passed) in &mut unselected.backlog.tables {
                passed.meant_by = self.idle.meant_for(table);
            }
            let is_needed = !unselected.idle.is_empty() && !unselected.backlog.tables.is_empty();
            position.unselected = is_needed.then_some(unselected);
        }
        for backlog in std::mem::take(&mut position.catching_up) {
            let (tables, from) = (listing(&backlog), backlog.from.next);
            match self.finder.locate(&backlog.from, false)? {
                Ok(found) => {
                    let from = found.bookmark.next;
                    tracing::info!(
                        "handler {name} goes back to {from} for {tables}, which no statement selected then"
                    );
                    position.catching_up.push(Backlog { from: found.bookmark, ..backlog });
                }
                Err(_) if consent.accepts_gap => {
                    tracing::warn!(
                        "handler {name} goes on without the changes of {tables} from {from} on, as told"
                    );
                }
                Err(missing) => {
                    return Err(advice::backlog_gone(self.finder.shared, &tables, from, &missing));
                }
            }
        }
        Ok(())
    }

    /// Takes out the tables that are selected now. One that is merely added to the file starts where the group is.
    fn due(&self, unselected: &mut Unselected) -> Option<Backlog> {
        let is_gone = |id| self.selection.patterns().all(|pattern| pattern.id() != id);
        let is_mended = unselected.are_all_idle || unselected.idle.iter().copied().any(is_gone);
        let Backlog { from, tables } = &mut unselected.backlog;
        if unselected.idle.iter().copied().any(is_gone) && tables.len() >= SUSPECTED_TABLES {
            tracing::warn!(
                "only the first {SUSPECTED_TABLES} tables that no statement selected were remembered"
            );
        }
        let selected = tables.extract_if(.., |table, _| self.selection.selects(table));
        let tables: BTreeMap<_, _> =
            selected.filter(|(_, passed)| is_mended || passed.meant_by.is_some()).collect();
        (!tables.is_empty()).then(|| Backlog { from: from.clone(), tables })
    }
}

fn listing(Backlog { tables, .. }: &Backlog) -> String {
    let first = tables.keys().next().map(ToString::to_string).unwrap_or_default();
    match tables.len() as u64 {
        0 | 1 => first,
        count => format!("{first} and {}", plural(count - 1, "more table")),
    }
}

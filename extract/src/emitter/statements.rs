//! What one trail's `TABLE` statements have selected, and what they have passed over.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use mapping::IdleStatements;
use params::{Coverage, PatternId, Selection};
use trail::Stored;
use trail::model::{TableName, Transaction};

use super::marks::{Marks, Order};

/// Each trail has its own.
pub(super) const NOTE: &str = "statements";
const LISTED_TABLES: usize = 256;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct StatementsNote {
    coverage: Coverage,
    active: BTreeSet<PatternId>,
    idle: BTreeSet<PatternId>,
    /// The tables that none has selected while some were idle, each with the one that looks like its misspelling.
    passed_over: BTreeMap<TableName, Option<PatternId>>,
    /// Whether there may be more of them.
    is_incomplete: bool,
    /// The trail has these tables' changes up to that mark, so it must not get them when the source is read again.
    earlier: Vec<(Coverage, Marks)>,
}

impl Stored for StatementsNote {
    const NAME: &'static str = "trail's record of its TABLE statements";
    const TAG: [u8; 4] = *b"XSEL";
    const VERSION: u16 = 1;
}

pub(super) struct Statements {
    pub idle: IdleStatements,
    note: StatementsNote,
    has_changed: bool,
    /// Whether the last run's statements seem to have been mended since.
    pub is_mended: bool,
    /// Of `earlier`, those that cover the open transaction.
    covering: Vec<usize>,
}

impl Statements {
    /// `published` is what the trail has been offered under the `stored` statements.
    pub fn new(selection: &Selection, stored: Option<StatementsNote>, published: &Marks) -> Self {
        let (coverage, mut is_mended) = (Coverage::of(selection), false);
        let mut note = stored.clone().unwrap_or_else(|| StatementsNote {
            coverage: coverage.clone(),
            active: BTreeSet::new(),
            idle: BTreeSet::new(),
            passed_over: BTreeMap::new(),
            is_incomplete: false,
            earlier: Vec::new(),
        });
        let ids: BTreeSet<_> = coverage.ids().collect();
        if note.coverage != coverage {
            let is_suspect = !note.idle.is_subset(&ids) || !note.idle.is_empty() && note.active.is_empty();
            let has_new = !ids.is_subset(&note.coverage.ids().collect());
            let is_due = |(table, meant_by): (&TableName, &Option<_>)| {
                selection.selects(table) && (is_suspect || meant_by.is_some())
            };
            is_mended = note.passed_over.iter().any(is_due) || note.is_incomplete && is_suspect && has_new;
            note.earlier.push((std::mem::replace(&mut note.coverage, coverage), published.clone()));
        }
        note.active.retain(|id| ids.contains(id));
        let idle = IdleStatements::new(selection, &note.active);
        note.idle = idle.ids();
        note.passed_over.retain(|table, _| !selection.selects(table));
        note.passed_over.iter_mut().for_each(|(table, meant_by)| *meant_by = idle.meant_for(table));
        Self { idle, has_changed: stored.as_ref() != Some(&note), note, is_mended, covering: Vec::new() }
    }

    /// For a table that the source has.
    pub fn see(&mut self, table: &TableName) {
        for id in self.idle.see(table) {
            self.note.idle.remove(&id);
            self.has_changed |= self.note.active.insert(id);
        }
    }

    /// `None` stands for tables that the source cannot name.
    pub fn pass_over(&mut self, table: Option<&TableName>) {
        if self.idle.is_empty() || table.is_some_and(|table| self.note.passed_over.contains_key(table)) {
            return;
        }
        let meant_by = table.and_then(|table| self.idle.meant_for(table));
        let room = if meant_by.is_some() { 2 * LISTED_TABLES } else { LISTED_TABLES };
        match table.filter(|_| self.note.passed_over.len() < room) {
            Some(table) => {
                self.has_changed |= self.note.passed_over.insert(table.clone(), meant_by).is_none()
            }
            None => self.has_changed |= !std::mem::replace(&mut self.note.is_incomplete, true),
        }
    }

    /// Whether changes were passed over that an idle statement may have been meant for.
    pub fn has_backlog(&self) -> bool {
        !self.idle.is_empty() && (self.note.is_incomplete || !self.note.passed_over.is_empty())
    }

    /// Whether a typo is the likely cause of that.
    pub fn suspects_typo(&self) -> bool {
        let is_meant = |meant_by: &Option<PatternId>| meant_by.is_some_and(|id| self.idle.contains(id));
        self.has_backlog() && (self.idle.are_all() || self.note.passed_over.values().any(is_meant))
    }

    /// For when the source will not go back again. `published` is what the trail has been offered.
    pub fn forget_backlog(&mut self, published: &Marks) {
        let StatementsNote { passed_over, is_incomplete, earlier, .. } = &mut self.note;
        let before = (passed_over.len(), *is_incomplete, earlier.len());
        (*passed_over, *is_incomplete) = Default::default();
        earlier.retain(|(_, marks)| !published.includes(marks));
        self.has_changed |= before != (0, false, earlier.len());
    }

    /// For a source that starts over.
    pub fn forget_all(&mut self) {
        self.note.earlier.clear();
        self.forget_backlog(&Marks::default());
        (self.has_changed, self.is_mended) = (true, false);
    }

    /// Says whether the trail was offered the transaction under earlier statements.
    #[inline]
    pub fn begin(&mut self, transaction: &Transaction, order: Order) -> bool {
        let earlier = self.note.earlier.iter().enumerate();
        self.covering.clear();
        self.covering.extend(
            earlier.filter(|(_, (_, marks))| marks.covers(transaction, order)).map(|(index, _)| index),
        );
        !self.covering.is_empty()
    }

    /// Whether the trail has the open transaction's changes of this table already.
    #[inline]
    pub fn has(&self, table: &TableName) -> bool {
        self.covering.iter().any(|index| self.note.earlier[*index].0.selects(table))
    }

    pub fn take_changed_note(&mut self) -> Option<&StatementsNote> {
        std::mem::take(&mut self.has_changed).then_some(&self.note)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let [before, after] =
            [["APP.T", "APP.X"], ["APP.T", "APP.Y"]].map(|all| Selection::from_patterns(&all).unwrap());
        let mut first = Statements::new(&before, None, &Marks::default());
        first.see(&TableName::new("APP", "T"));
        first.pass_over(Some(&TableName::new("APP", "U")));
        let second = Statements::new(&after, Some(first.note), &Marks::default());
        testkit::assert_sample("extract-statements-1", &[second.note]);
    }
}

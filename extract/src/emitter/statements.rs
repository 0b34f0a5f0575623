//! Which of one trail's `TABLE` statements have selected something, and what earlier statements have given it.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use params::{Coverage, IdleStatements, PatternId, Selection};
use trail::Stored;
use trail::model::{TableName, Transaction, UtcTime};

use super::marks::{Marks, Order};

/// Each trail has its own.
pub(super) const NOTE: &str = "statements";

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct StatementsNote {
    coverage: Coverage,
    /// When these statements took the place of others.
    since: UtcTime,
    active: BTreeSet<PatternId>,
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
    /// Whether they differ from the last run's.
    pub are_new: bool,
    /// Of `earlier`, those that cover the open transaction.
    covering: Vec<usize>,
}

impl Statements {
    /// `published` is what the trail has been offered under the `stored` statements.
    pub fn new(
        selection: &Selection,
        stored: Option<StatementsNote>,
        published: &Marks,
        now: UtcTime,
    ) -> Self {
        let coverage = Coverage::of(selection);
        let first = || StatementsNote {
            coverage: coverage.clone(),
            since: UtcTime::default(),
            active: BTreeSet::new(),
            earlier: Vec::new(),
        };
        let mut note = stored.clone().unwrap_or_else(first);
        let are_new = note.coverage != coverage;
        if are_new {
            let ids: BTreeSet<_> = coverage.ids().collect();
            note.active.retain(|id| ids.contains(id));
            note.earlier.push((std::mem::replace(&mut note.coverage, coverage), published.clone()));
            note.since = now.max(UtcTime(note.since.0 + 1));
        }
        let (idle, has_changed) =
            (IdleStatements::new(selection, &note.active), stored.as_ref() != Some(&note));
        Self { idle, note, has_changed, are_new, covering: Vec::new() }
    }

    /// For a table that the source has. Gives the statements whose first it is.
    pub fn see(&mut self, table: &TableName) -> Vec<PatternId> {
        let ids = self.idle.see(table);
        self.note.active.extend(&ids);
        self.has_changed |= !ids.is_empty();
        ids
    }

    /// Whether they select the table, and the last run's did not.
    pub fn newly_select(&self, table: &TableName) -> bool {
        let before = self.note.earlier.last().filter(|_| self.are_new);
        before.is_some_and(|(before, _)| !before.selects(table)) && self.note.coverage.selects(table)
    }

    /// For when the source cannot go back. `published` is what the trail has been offered.
    pub fn forget_up_to(&mut self, published: &Marks) {
        self.has_changed |=
            self.note.earlier.extract_if(.., |(_, marks)| published.includes(marks)).count() > 0;
    }

    /// For a source that starts over.
    pub fn forget_all(&mut self) {
        self.note.earlier.clear();
        (self.has_changed, self.are_new) = (true, false);
    }

    /// If the trail was offered the transaction under earlier statements, it gives its [`Transaction::refilled`].
    #[inline]
    pub fn begin(&mut self, transaction: &Transaction, order: Order) -> Option<UtcTime> {
        let covering =
            self.note.earlier.iter().enumerate().filter(|(_, (_, marks))| marks.covers(transaction, order));
        self.covering.clear();
        self.covering.extend(covering.map(|(index, _)| index));
        (!self.covering.is_empty()).then_some(self.note.since)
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
        let mut first = Statements::new(&before, None, &Marks::default(), UtcTime(1));
        first.see(&TableName::new("APP", "T"));
        let second = Statements::new(&after, Some(first.note), &Marks::default(), UtcTime(2));
        testkit::assert_sample("extract-statements-1", &[second.note]);
    }
}

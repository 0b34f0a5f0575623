//! The statements that have never selected a change. Each names a quiet table, or has a typo.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use trail::model::TableName;

use super::{PatternId, Rule, Selection};

const NAMED_STATEMENTS: usize = 5;

pub struct IdleStatements {
    selection: Selection,
    idle: BTreeMap<PatternId, Arc<Rule>>,
    has_active: bool,
}

/// A change that an idle statement may have been meant for.
#[derive(Clone)]
pub struct Sighting {
    /// `None` stands for tables that the source cannot name.
    pub table: Option<TableName>,
    /// Whether another statement selects it.
    pub(super) is_selected: bool,
    pub(super) idle: BTreeSet<PatternId>,
    pub(super) resembling: Vec<PatternId>,
    pub(super) are_all_idle: bool,
    pub(super) has_wildcard: bool,
}

impl Sighting {
    pub fn suggests_typo(&self, idle: &IdleStatements) -> bool {
        !self.is_selected
            && !idle.is_empty()
            && (idle.are_all() || self.resembling.iter().any(|id| idle.contains(*id)))
    }
}

impl IdleStatements {
    /// `active` has those that selected a change in earlier runs.
    pub fn new(selection: &Selection, active: &BTreeSet<PatternId>) -> Self {
        let by_id = selection.rules.iter().map(|rule| (rule.source.id(), rule.clone()));
        let (trusted, idle): (BTreeMap<_, _>, _) =
            by_id.partition(|(id, rule)| rule.may_name_nothing || active.contains(id));
        Self { selection: selection.clone(), idle, has_active: !trusted.is_empty() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.idle.is_empty()
    }

    /// Whether no statement has selected anything.
    pub fn are_all(&self) -> bool {
        !self.has_active
    }

    pub fn ids(&self) -> BTreeSet<PatternId> {
        self.idle.keys().copied().collect()
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.idle.values().map(|rule| &**rule)
    }

    pub fn contains(&self, id: PatternId) -> bool {
        self.idle.contains_key(&id)
    }

    /// Takes note of a change of this table. Gives the statements whose first it is.
    pub fn see(&mut self, table: &TableName) -> Vec<PatternId> {
        let mut ids: Vec<_> = self.selection.matching(table).map(|rule| rule.source.id()).collect();
        self.has_active |= !ids.is_empty();
        ids.retain(|id| self.idle.remove(id).is_some());
        ids
    }

    /// Those that look like a misspelling of this table.
    pub(super) fn resembling(&self, table: &TableName) -> impl Iterator<Item = PatternId> {
        let is_typo = |rule: &Rule| rule.source.resembles(table) && !rule.source.matches(table);
        self.idle.iter().filter(move |(_, rule)| is_typo(rule)).map(|(id, _)| *id)
    }

    /// `None` if no idle statement can have been meant for the table. One that a statement names was not overlooked.
    pub fn sight(&self, table: Option<&TableName>) -> Option<Sighting> {
        let matching: Vec<_> = table.into_iter().flat_map(|table| self.selection.matching(table)).collect();
        if self.is_empty() || matching.iter().any(|rule| rule.source.is_exact()) {
            return None;
        }
        let resembling: Vec<_> = table.into_iter().flat_map(|table| self.resembling(table)).collect();
        (matching.is_empty() || !resembling.is_empty()).then(|| Sighting {
            table: table.cloned(),
            is_selected: !matching.is_empty(),
            idle: self.ids(),
            resembling,
            are_all_idle: self.are_all(),
            has_wildcard: self.rules().any(|rule| !rule.source.is_exact()),
        })
    }

    pub(super) fn selection(&self) -> &Selection {
        &self.selection
    }

    /// `APX.* (dirprm/r.prm:3), APP.T (dirprm/r.prm:4) and 7 more`, or `None` if there are none.
    pub fn listing(&self) -> Option<String> {
        let mut rules: Vec<_> = self.rules().collect();
        rules.sort_by_key(|rule| rule.place.line);
        let named =
            rules.iter().take(NAMED_STATEMENTS).map(|rule| format!("{} ({})", rule.source, rule.place));
        let more = rules.len().checked_sub(NAMED_STATEMENTS).filter(|more| *more > 0);
        let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
        (!rules.is_empty()).then(|| named.collect::<Vec<_>>().join(", ") + &more)
    }
}

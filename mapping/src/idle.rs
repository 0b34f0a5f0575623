//! The statements that have never selected a change. Each names a quiet table, or has a typo.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use params::{PatternId, Rule, Selection};
use trail::model::TableName;

/// For so long a group keeps the way back to what an idle statement may have been meant for.
pub const IDLE_PATIENCE: Duration = Duration::from_secs(7 * 24 * 3600);

const NAMED_STATEMENTS: usize = 5;

pub struct IdleStatements {
    selection: Selection,
    idle: BTreeMap<PatternId, Arc<Rule>>,
    has_active: bool,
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

    /// One that looks like a misspelling of this table, which no statement selects.
    pub fn meant_for(&self, table: &TableName) -> Option<PatternId> {
        let is_typo = |rule: &Rule| rule.source.resembles(table) && !rule.source.matches(table);
        self.idle.iter().find(|(_, rule)| is_typo(rule)).map(|(id, _)| *id)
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

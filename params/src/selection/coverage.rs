//! Which tables a selection takes, in a form that can be stored and compared with a later selection.

use bincode::{Decode, Encode};
use trail::model::TableName;

use super::{Pattern, PatternId, Selection};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Coverage {
    patterns: Vec<Pattern>,
    exclusions: Vec<Pattern>,
    spares_named_tables: bool,
}

impl Coverage {
    pub fn of(selection: &Selection) -> Self {
        Self {
            patterns: selection.patterns().cloned().collect(),
            exclusions: selection.exclusions.to_vec(),
            spares_named_tables: selection.spares_named_tables,
        }
    }

    /// As [`Selection::selects`].
    pub fn selects(&self, table: &TableName) -> bool {
        let is_excluded = self.exclusions.iter().any(|exclusion| exclusion.matches(table));
        let is_kept = |pattern: &&Pattern| !is_excluded || self.spares_named_tables && pattern.is_exact();
        self.patterns.iter().filter(is_kept).any(|pattern| pattern.matches(table))
    }

    pub fn ids(&self) -> impl Iterator<Item = PatternId> {
        self.patterns.iter().map(Pattern::id)
    }
}

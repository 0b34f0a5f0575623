//! The `FULLROWS` clause, and what may not stand beside it.

use trail::model::TableName;
use trail::{Error, Result};

use super::{DdlFilter, Rule, Selection, Switch};
use crate::syntax::{Args, Parsed};

const DEFAULT_CACHE_BYTES: u64 = 64 << 20;
pub(crate) const NEEDS_EVERY_CHANGE: &str = "FULLROWS needs every change of its table, unaltered; filter, map columns, mask or ignore in a later pump or replicat";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FullRows {
    /// Whether LOB and LONG columns are stored and filled in too.
    pub keeps_lobs: bool,
    pub on_miss: OnMiss,
}

/// What happens to a change of a row that was never seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnMiss {
    #[default]
    StayPartial,
    Fetch,
    Stop,
}

impl FullRows {
    pub(super) fn parse(args: &mut Args) -> Parsed<Self> {
        let mut options = Self::default();
        if args.symbol("(") {
            while !args.symbol(")") {
                match args.one_of(&["LOBS", "MISSING"])? {
                    "LOBS" => options.keeps_lobs = true,
                    _ => {
                        options.on_miss = match args.one_of(&["PARTIAL", "FETCH", "STOP"])? {
                            "FETCH" => OnMiss::Fetch,
                            "STOP" => OnMiss::Stop,
                            _ => OnMiss::StayPartial,
                        }
                    }
                }
            }
        }
        Ok(options)
    }
}

impl Rule {
    pub(crate) fn withholds_changes(&self) -> bool {
        let may_fail = self.key.is_some() || !self.tokens.is_empty();
        !self.passes_rows_unchanged()
            || !self.switches.ddl.as_ref().is_none_or(DdlFilter::passes_all)
            || may_fail && self.switches.is_on(Switch::DiscardErrors)
    }
}

impl Selection {
    /// If the table's rows are to be completed: its name in the trail, and how.
    pub fn full_rows(&self, table: &TableName) -> Result<Option<(TableName, FullRows)>> {
        let Some(asking) = self.matching(table).find(|rule| rule.full_rows.is_some()) else {
            return Ok(None);
        };
        let rules = self.rules_for(table);
        let first = rules[0];
        let is_second_copy = |rule: &Rule| {
            rule.target_of(table) != first.target_of(table) || rule.switches.is_on(Switch::DuplicateTargets)
        };
        let clashes = |(index, rule): &(usize, &&std::sync::Arc<Rule>)| {
            rule.withholds_changes() || *index > 0 && is_second_copy(rule)
        };
        if let Some((_, other)) = rules.iter().enumerate().find(clashes) {
            return Err(Error::usage(format!(
                "{table} has FULLROWS at {}, and another statement at {}: {NEEDS_EVERY_CHANGE}",
                asking.place, other.place
            )));
        }
        Ok(first.full_rows.or(asking.full_rows).map(|options| (first.target_of(table), options)))
    }

    /// The memory for the row store's cache. `None` if no statement has `FULLROWS`.
    pub fn row_cache_bytes(&self) -> Option<u64> {
        self.full_rows_options().next().map(|_| self.row_cache.unwrap_or(DEFAULT_CACHE_BYTES))
    }

    /// Whether a row that was never seen may have to be fetched from the source.
    pub fn fetches_rows(&self) -> bool {
        self.full_rows_options().any(|(_, options)| options.on_miss == OnMiss::Fetch)
    }

    pub(crate) fn full_rows_options(&self) -> impl Iterator<Item = (&Rule, FullRows)> {
        self.rules.iter().filter_map(|rule| Some((&**rule, rule.full_rows?)))
    }

    /// The same, with `FULLROWS` in each statement.
    #[must_use]
    pub fn with_full_rows(self, options: FullRows) -> Self {
        let rules = self
            .rules
            .iter()
            .map(|rule| Rule { full_rows: Some(options), ..Rule::clone(rule) }.into())
            .collect();
        Self { rules, ..self }
    }
}

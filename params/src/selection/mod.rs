//! `TABLE` and `MAP` statements, and the tables that they select by name.
//!
//! Each statement that matches a table fires, with two limits for those that share a target: one that names
//! the table replaces one with a wildcard, and a record goes only to the first that lets it pass.

mod backlog;
mod clauses;
mod coverage;
mod ddl;
mod full_rows;
mod idle;
mod index;
mod pattern;
mod reperror;
mod rule;
mod shares;
mod switches;

use std::path::Path;
use std::sync::Arc;

pub use backlog::{Backlogs, Due};
pub(crate) use clauses::{CLAUSES, ClauseFate};
pub use coverage::Coverage;
pub use ddl::{DdlFilter, without_comments};
pub(crate) use full_rows::NEEDS_EVERY_CHANGE;
pub use full_rows::{FullRows, OnMiss};
pub use idle::{IdleStatements, Sighting};
pub(crate) use index::Index;
pub(crate) use pattern::Part;
pub use pattern::{Pattern, PatternId};
pub use reperror::{Response, Responses};
pub use rule::{Filter, Rule};
pub use shares::{ShareChange, Shares};
pub use switches::Switch;
pub(crate) use switches::Switches;
use trail::model::TableName;
use trail::{Error, KeyFile, Result};

use crate::syntax::{Args, Scanner};
use crate::{Environment, Place};

const DEFAULT_CACHE_BYTES: u64 = 64 << 20;

/// The `TABLE` statements of one trail, or the `MAP` statements of a replicat.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub rules: Arc<[Arc<Rule>]>,
    /// The statements of exceptions tables, which select nothing by themselves.
    pub exceptions: Option<Arc<Self>>,
    pub(crate) exclusions: Arc<[Pattern]>,
    pub(crate) rule_index: Arc<Index>,
    pub(crate) exclusion_index: Arc<Index>,
    /// Whether exclusions spare a table that a statement names with no wildcard.
    pub(crate) spares_named_tables: bool,
    /// Whether all targets end up in one place, so that a mask in one statement binds the others.
    pub is_one_trail: bool,
    pub keys: KeyFile,
    pub(crate) row_cache: Option<u64>,
}

impl Selection {
    /// For targets that log a truncate and set a dropped table aside: `INSERTALLRECORDS` no longer holds those back.
    pub fn with_logged_truncates(&self) -> Self {
        let passing = |rule: &Arc<Rule>| {
            let mut rule = Rule::clone(rule);
            rule.switches.history_follows_table =
                rule.switches.is_on(Switch::InsertAll) && !rule.switches.is_off(Switch::Truncates);
            Arc::new(rule)
        };
        Self { rules: self.rules.iter().map(passing).collect(), ..self.clone() }
    }

    pub(crate) fn new(rules: Arc<[Arc<Rule>]>, exclusions: Arc<[Pattern]>) -> Self {
        let rule_index = Arc::new(rules.iter().map(|rule| &rule.source).collect());
        let exclusion_index = Arc::new(exclusions.iter().collect());
        Self { rules, exclusions, rule_index, exclusion_index, ..Self::default() }
    }

    /// The tables that match any of the patterns, unchanged. With no patterns, all tables.
    pub fn from_patterns(patterns: &[impl AsRef<str>]) -> Result<Self> {
        let place = Place { file: Path::new("--table").into(), line: 1 };
        let parse = |text: &str| {
            let mut scanner = Scanner::default();
            scanner.include_text(&place.file, &format!("PATTERN {text}"))?;
            let statement = scanner.next(&Environment::default()).expect("the text has a word");
            let mut args = Args::new(&statement, Path::new(""));
            let pattern = Pattern::parse(&mut args, None);
            let reason = args.finish(pattern.clone().map(drop)).reason;
            let pattern = pattern.ok().filter(|_| reason.is_empty());
            pattern.ok_or_else(|| Error::usage(format!("`{text}` is not a table pattern: {reason}")))
        };
        let mut sources = patterns.iter().map(|text| parse(text.as_ref())).collect::<Result<Vec<_>>>()?;
        if sources.is_empty() {
            sources.push(Pattern::any());
        }
        let rule = |source| Rule::new(place.clone(), source, Switches::default());
        Ok(Self::new(sources.into_iter().map(rule).map(Arc::new).collect(), Arc::default()))
    }

    /// The statements that name a table, unless it is excluded.
    pub fn matching(&self, table: &TableName) -> impl Iterator<Item = &Arc<Rule>> {
        let is_excluded =
            self.exclusion_index.candidates(table).into_iter().any(|at| self.exclusions[at].matches(table));
        let is_kept = move |rule: &Rule| !is_excluded || self.spares_named_tables && rule.source.is_exact();
        let candidates = self.rule_index.candidates(table).into_iter().map(|at| &self.rules[at]);
        candidates.filter(move |rule| is_kept(rule) && rule.source.matches(table))
    }

    /// The statements that fire for a table. Those of one target are neighbours.
    pub fn rules_for(&self, table: &TableName) -> Vec<&Arc<Rule>> {
        let mut rules: Vec<_> = self.matching(table).map(|rule| (rule.target_of(table), rule)).collect();
        let all = rules.clone();
        rules.retain(|(target, rule)| {
            let is_named = |(other_target, other): &(TableName, &Arc<Rule>)| {
                other_target == target && other.source.is_exact()
            };
            rule.source.is_exact() || !all.iter().any(is_named)
        });
        rules.sort_by_key(|(target, _)| all.iter().position(|(first, _)| first == target));
        rules.into_iter().map(|(_, rule)| rule).collect()
    }

    pub fn selects(&self, table: &TableName) -> bool {
        self.matching(table).next().is_some()
    }

    /// Every selected table matches one of these.
    pub fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.rules.iter().map(|rule| &rule.source)
    }

    pub fn exclusions(&self) -> &[Pattern] {
        &self.exclusions
    }

    /// Those that should match a table now. A statement about protection may name one that is still to come.
    pub fn expected_patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.rules
            .iter()
            .filter(|rule| !rule.protects() && !rule.is_unprotected && !rule.may_name_nothing)
            .map(|rule| &rule.source)
    }

    /// Of what the statements select and make of it, and of `more`. Another release may give another.
    pub fn checksum(&self, more: &str) -> u32 {
        let mut sum = crc32fast::Hasher::new();
        for rule in self.rules.iter() {
            let Rule { source, target, columns, key, filters, column_map, tokens, names, switches, .. } =
                &**rule;
            let clauses =
                (target, columns, key, filters, column_map, tokens, names, switches.passes_all_rows());
            sum.update(format!("{source} {clauses:?}").as_bytes());
        }
        self.exclusions.iter().for_each(|exclusion| sum.update(exclusion.to_string().as_bytes()));
        sum.update(more.as_bytes());
        sum.finalize()
    }

    /// Whether a column of the table is masked or left out. None of its values may then reach a discard file.
    pub fn protects(&self, table: &TableName) -> bool {
        self.matching(table).any(|rule| rule.protects())
    }

    pub fn protects_any(&self) -> bool {
        self.rules.iter().any(|rule| rule.protects())
    }

    pub fn has_masks(&self) -> bool {
        self.rules.iter().any(|rule| rule.has_masks())
    }

    /// The `REPERROR` of each statement that takes the source table to this target.
    pub fn responses(&self, table: &TableName, target: &TableName) -> Vec<Responses> {
        let rules = self.rules_for(table).into_iter().filter(|rule| rule.target_of(table) == *target);
        rules.map(|rule| rule.switches.responses).collect()
    }

    /// Whether it is on for a statement that takes the source table to this target.
    pub fn has_switch(&self, table: &TableName, target: &TableName, switch: Switch) -> bool {
        self.rules_for(table)
            .iter()
            .any(|rule| rule.target_of(table) == *target && rule.switches.is_on(switch))
    }

    /// Whether the statements let other tables go to the target that `rule` gives this one.
    pub fn merges(&self, rule: &Rule, table: &TableName) -> bool {
        let target = rule.target_of(table);
        let is_rival = |other: &Arc<Rule>| {
            let shares = |name: &TableName| {
                other.target_of(name) == target && (!other.source.matches(name) || self.selects(name))
            };
            other.source.neighbours_of(table).iter().any(shares)
        };
        !rule.switches.is_on(Switch::UnsharedTargets) && self.rules.iter().any(is_rival)
    }

    /// Whether `HANDLECOLLISIONS` is in force for this source table.
    pub fn handles_collisions(&self, table: &TableName) -> bool {
        let rules = self.rules_for(table);
        !rules.is_empty() && rules.iter().all(|rule| rule.switches.is_on(Switch::HandleCollisions))
    }

    /// Whether nothing is excluded, and each record of a selected table passes as it is.
    pub fn is_verbatim(&self) -> bool {
        self.exclusions.is_empty()
            && self.rules.iter().all(|rule| {
                rule.passes_rows_unchanged()
                    && rule.target.is_none()
                    && rule.key.is_none()
                    && rule.full_rows.is_none()
                    && rule.tokens.is_empty()
                    && rule.switches.ddl.as_ref().is_none_or(DdlFilter::passes_all)
            })
    }

    /// The keys that `@HASH` needs, each with the statement that names it.
    pub(crate) fn key_names(&self) -> impl Iterator<Item = (&Place, &str)> {
        let rules = self.rules.iter().chain(self.exceptions.iter().flat_map(|exceptions| &*exceptions.rules));
        rules.flat_map(|rule| rule.key_names().map(|name| (&rule.place, name)))
    }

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
        let clashes = |(index, rule): &(usize, &&Arc<Rule>)| {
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

//! Checks that a statement with a mask, `COLS` or `COLSEXCEPT` names a table. A typo would otherwise
//! leave the values to a wildcard that passes them in the clear.

use std::sync::Arc;

use params::{Rule, Selection, is_near};
use trail::model::{TableDef, TableName};
use trail::{Error, Reader, Result, Start, TrailPath, disk};

use crate::heirs::Heirs;
use crate::plan::{Plan, fits, leak};

pub(super) struct Guard {
    protecting: Vec<Arc<Rule>>,
    /// Those of them that have matched no table of the source so far.
    unseen: Vec<Arc<Rule>>,
    /// The source, if it is a trail.
    trail: Option<TrailPath>,
}

impl Guard {
    pub fn new(selection: &Selection) -> Self {
        let protecting: Vec<_> = selection.rules.iter().filter(|rule| rule.protects()).cloned().collect();
        let unseen = protecting.iter().filter(|rule| !rule.may_name_nothing).cloned().collect();
        Self { protecting, unseen, trail: None }
    }

    pub fn search_in(&mut self, trail: &TrailPath) {
        self.trail = Some(trail.clone());
    }

    pub fn see(&mut self, table: &TableName) {
        self.unseen.retain(|rule| !rule.source.may_match(table));
    }

    /// A renaming leaves the statement for the old name, or that for the new one, with no table.
    pub fn see_heirs(&mut self, heirs: &Heirs) {
        self.unseen.retain(|rule| !heirs.involve(rule));
    }

    /// For when all the source's tables have been seen. A statement that repeats the protection of one that
    /// names a table is accepted: that is how users prepare for a renaming.
    pub fn refuse_unseen(&self) -> Result<()> {
        let is_seen = |rule: &&Arc<Rule>| !self.unseen.iter().any(|unseen| Arc::ptr_eq(unseen, rule));
        let repeats_another =
            |rule: &Rule| self.protecting.iter().filter(is_seen).any(|other| other.protects_like(rule));
        self.unseen
            .iter()
            .find(|rule| !repeats_another(rule))
            .map_or(Ok(()), |rule| Err(names_nothing(rule, "")))
    }

    /// Fails if a statement that has matched nothing may have been meant for this table.
    pub fn check_table(&mut self, table: &TableDef, plans: &[Plan]) -> Result<()> {
        self.see(&table.name);
        let by_wildcard = || plans.iter().filter(|plan| !plan.rule.source.is_exact());
        let name = &table.name;
        let evidence = |rule: &Rule| {
            let is_misspelt = rule
                .source
                .owner_and_table()
                .is_some_and(|(owner, own)| is_near(&owner, &name.owner) && is_near(&own, &name.name));
            match leak(rule, table, by_wildcard()) {
                Some((column, plan)) if is_misspelt || fits(rule, table) => {
                    Some(format!(", while {} passes {column} of {name} in the clear", plan.rule.place))
                }
                _ if is_misspelt && plans.is_empty() && fits(rule, table) => {
                    Some(format!(", but it has {name}"))
                }
                _ => None,
            }
        };
        while let Some((rule, detail)) =
            self.unseen.iter().find_map(|rule| Some((rule.clone(), evidence(rule)?)))
        {
            if !self.is_in_trail(&rule)? {
                return Err(names_nothing(&rule, &detail));
            }
        }
        Ok(())
    }

    fn is_in_trail(&mut self, rule: &Rule) -> Result<bool> {
        let (Some(trail), mut is_found) = (self.trail.clone(), false) else { return Ok(false) };
        Reader::new(disk::os(), trail, None, Start::First).skim_until(|table| {
            self.see(&table.name);
            is_found = rule.source.matches(&table.name);
            is_found
        })?;
        Ok(is_found)
    }
}

fn names_nothing(rule: &Rule, detail: &str) -> Error {
    Error::usage(format!(
        "{}: this statement protects {}, and the source has shown no such table{detail}",
        rule.place, rule.source
    ))
    .hint("Mend the name. If it is right, and the table is quiet or still to come, end the statement with IFEXISTS.")
}

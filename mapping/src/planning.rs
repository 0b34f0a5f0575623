//! The plans of all the statements that fire for a table.

use std::sync::Arc;

use params::{Pattern, Place, Rule, Selection};
use trail::model::{TableDef, TableName};
use trail::{Error, Result};

use crate::plan::{Plan, leak};

/// What one statement makes of some tables.
pub struct Matches {
    pub place: Place,
    pub source: Pattern,
    /// Each table with its target, or with the reason why the statement cannot be applied to it.
    pub tables: Vec<(TableName, Result<TableName>)>,
}

/// What a selection would make of table definitions, before any row arrives.
pub trait Planning {
    /// The columns that the redo must log for every update and delete, beyond the table's own key.
    fn logged_columns(&self, table: &TableDef) -> Result<Vec<usize>>;

    /// Whether the redo must log the columns that identify a row: some statement has no `KEYCOLS` in their
    /// place, and `FULLROWS` does not go by ROWID.
    fn needs_own_key(&self, table: &TableDef) -> bool;

    /// What each statement makes of `tables`.
    fn matches(&self, tables: &[Arc<TableDef>]) -> Vec<Matches>;

    /// The exceptions tables of a source table. It fails if one would show what the table's own statement protects.
    fn exceptions_tables(&self, table: &Arc<TableDef>) -> Result<Vec<Arc<TableDef>>>;
}

impl Planning for Selection {
    fn logged_columns(&self, table: &TableDef) -> Result<Vec<usize>> {
        let mut columns: Vec<_> =
            plans(self, &Arc::new(table.clone()))?.iter().flat_map(Plan::needed_columns).collect();
        columns.retain(|column| !table.key.contains(column) && table.columns[*column].has_before_value());
        columns.sort_unstable();
        columns.dedup();
        Ok(columns)
    }

    fn needs_own_key(&self, table: &TableDef) -> bool {
        let goes_by_row_id = table.key.is_empty() && matches!(self.full_rows(&table.name), Ok(Some(_)));
        !goes_by_row_id && self.matching(&table.name).any(|rule| rule.key.is_none())
    }

    fn matches(&self, tables: &[Arc<TableDef>]) -> Vec<Matches> {
        let mut fired: foldhash::HashMap<_, Vec<_>> = Default::default();
        for table in tables {
            for rule in self.rules_for(&table.name) {
                fired.entry(Arc::as_ptr(rule)).or_default().push(table);
            }
        }
        let of_rule = |rule: &Arc<Rule>| {
            let outcome = |table: &Arc<TableDef>| {
                let checked = Plan::new(rule, table).and_then(|plan| match plans(self, table) {
                    Err(error) if rule.protects() => Err(error),
                    _ => Ok(plan.target.name.clone()),
                });
                (table.name.clone(), checked)
            };
            Matches {
                place: rule.place.clone(),
                source: rule.source.clone(),
                tables: fired.remove(&Arc::as_ptr(rule)).into_iter().flatten().map(outcome).collect(),
            }
        };
        let of_exceptions = self.exceptions.iter().flat_map(|exceptions| exceptions.matches(tables));
        self.rules.iter().map(of_rule).chain(of_exceptions).collect()
    }

    fn exceptions_tables(&self, table: &Arc<TableDef>) -> Result<Vec<Arc<TableDef>>> {
        let Some(exceptions) = &self.exceptions else { return Ok(Vec::new()) };
        let plans = plans(exceptions, table)?;
        for rule in self.rules_for(&table.name).into_iter().filter(|rule| rule.protects()) {
            if let Some((column, plan)) = leak(rule, table, plans.iter()) {
                return Err(passed_on(rule, table, column, plan));
            }
        }
        Ok(plans.into_iter().map(|plan| plan.target).collect())
    }
}

pub(crate) fn plans(selection: &Selection, table: &Arc<TableDef>) -> Result<Vec<Plan>> {
    let plans = selection
        .rules_for(&table.name)
        .into_iter()
        .map(|rule| Plan::new(rule, table))
        .collect::<Result<Vec<_>>>()?;
    for (masking, other) in plans.iter().flat_map(|masking| plans.iter().map(move |other| (masking, other))) {
        let is_bound = selection.is_one_trail || masking.target.name == other.target.name;
        if let Some(column) = masking.hidden().into_iter().find(|column| is_bound && other.reveals(*column)) {
            let (name, here, there) = (&table.columns[column].name, &masking.rule.place, &other.rule.place);
            return Err(Error::usage(format!(
                "{here}: {}: {name} is masked here, but {there} passes it on in the clear",
                table.name
            ))
            .hint("Mask it there too, or keep the table out of that statement."));
        }
    }
    check_displaced(selection, table, &plans).map(|()| plans)
}

/// Fails if another statement takes the table to the target of a wildcard that protects it.
fn check_displaced(selection: &Selection, table: &TableDef, plans: &[Plan]) -> Result<()> {
    for rule in selection.matching(&table.name).filter(|rule| rule.protects() && !rule.source.is_exact()) {
        let target = rule.target_of(&table.name);
        // A table's own statement may well list other columns than the wildcard does.
        let has_own_list =
            |plan: &Plan| plan.rule.source.is_exact() && plan.rule.columns.is_some() && !rule.has_masks();
        let rivals = plans.iter().filter(|plan| {
            plan.target.name == target && !Arc::ptr_eq(&plan.rule, rule) && !has_own_list(plan)
        });
        if let Some((column, plan)) = leak(rule, table, rivals) {
            return Err(passed_on(rule, table, column, plan));
        }
    }
    Ok(())
}

fn passed_on(rule: &Rule, table: &TableDef, column: &str, plan: &Plan) -> Error {
    let (here, name, there) = (&rule.place, &table.name, &plan.rule.place);
    Error::usage(format!("{here}: {name}: {column} is protected here, but {there} passes it on in the clear"))
        .hint("Protect it there too. To let it pass, end that statement with UNPROTECTED.")
}

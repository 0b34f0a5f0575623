//! The temporary table through which tangled rows pass, and the SQL that joins it, as `s`, to its table `t`.

use trail::sql::quoted;
use trail::{Error, Result};

use super::cascades::HINT;
use super::links::Links;
use super::plan::Plan;
use super::statement::conjunction;
use crate::database::batch::quoted_list;
use crate::database::connection::{Connection, whole_number};
use crate::database::refusal::Refusal;
use crate::database::relation::TargetColumn;

/// A staged row's fate. A new row has none.
pub const KEPT: u8 = 1;
pub const GONE: u8 = 2;
pub const WAITING: u8 = 3;
pub const FATE: &str = "\"redotrail$fate\"";
pub const NUMBER: &str = "\"redotrail$number\"";

pub fn stage_of(plan: &Plan) -> String {
    format!("redotrail_stage_{}", plan.id.0)
}

pub fn origin(column: usize) -> String {
    format!("\"redotrail$old{column}\"")
}

/// A table's staged rows.
pub struct Stage {
    pub is_in_place: bool,
    pub kept: u64,
    pub gone: u64,
}

impl Stage {
    pub fn create(connection: &mut dyn Connection, plan: &Plan, links: &Links) -> Result<Self> {
        let origins = plan
            .identifying()
            .map(|(index, column)| format!("{} AS {}", quoted(&column.name), origin(index)));
        connection.script(&format!(
            "CREATE TEMPORARY TABLE {} AS SELECT {}, {}, 0 AS {FATE}, CAST(0 AS bigint) AS {NUMBER} FROM {} WHERE 1 = 0",
            stage_of(plan),
            names(&plan.stored_columns),
            origins.collect::<Vec<_>>().join(", "),
            plan.relation.sql()
        ))?;
        let is_in_place = links.of(&plan.name).has_actions || plan.features.sees_each_change;
        Ok(Self { is_in_place, kept: 0, gone: 0 })
    }
}

pub fn names(columns: &[TargetColumn]) -> String {
    quoted_list(columns.iter().map(|column| &*column.name))
}

/// Holds for the table's row `t` and its staged row `s`.
pub fn is_same_row(plan: &Plan) -> String {
    let test = |(index, column): (usize, &TargetColumn)| {
        let (own, staged) = (format!("t.{}", quoted(&column.name)), format!("s.{}", origin(index)));
        let or_null = if plan.has_nullable_key {
            format!(" OR {own} IS NULL AND {staged} IS NULL")
        } else {
            String::new()
        };
        format!("({own} = {staged}{or_null})")
    };
    conjunction(&plan.identifying().map(test).collect::<Vec<_>>())
}

pub fn delete(plan: &Plan, fate: u8) -> String {
    let (key, origins): (Vec<_>, Vec<_>) =
        plan.identifying().map(|(index, column)| (quoted(&column.name), origin(index))).unzip();
    let staged = format!("(SELECT {} FROM {} WHERE {FATE} = {fate})", origins.join(", "), stage_of(plan));
    let table = plan.relation.sql();
    let rows = match plan.has_nullable_key {
        true => plan.dialect.among(
            &format!("FROM {staged} AS s CROSS JOIN {table} AS t WHERE {}", is_same_row(plan)),
            plan.features.has_partitions,
        ),
        false => format!("({}) IN {staged}", key.join(", ")),
    };
    format!("DELETE FROM {table} WHERE {rows}")
}

/// Whether a row `t` of this fate, with its staged row `s`, meets the condition.
pub fn has_staged(connection: &mut dyn Connection, plan: &Plan, fate: u8, condition: &str) -> Result<bool> {
    // With LIMIT, PostgreSQL would hope for an early match, and read the stage again for each row.
    let count =
        connection.first(&format!("SELECT count(*) {} AND {condition}", staged_rows(plan, fate)), &[])?;
    Ok(whole_number(&count.unwrap_or_default().concat())? > 0)
}

/// Gives those rows the fate [`WAITING`]. It does not go through [`run`], which forbids the hash join that it needs.
pub fn mark(connection: &mut dyn Connection, plan: &Plan, fate: u8, condition: &str) -> Result<()> {
    let (table, stage, is_same) = (plan.relation.sql(), stage_of(plan), is_same_row(plan));
    connection.script(&format!(
        "UPDATE {stage} AS s SET {FATE} = {WAITING} WHERE {FATE} = {fate} AND EXISTS (SELECT 1 FROM {table} AS t WHERE {is_same} AND ({condition}))"
    ))
}

pub fn staged_rows(plan: &Plan, fate: u8) -> String {
    let (table, stage) = (plan.relation.sql(), stage_of(plan));
    format!("FROM {stage} AS s CROSS JOIN {table} AS t WHERE s.{FATE} = {fate} AND {}", is_same_row(plan))
}

/// Holds for a row `t` whose value of the key a staged row has in the end.
pub fn is_taken(plan: &Plan, key: &[String]) -> String {
    let (own, new, stage) = (of_row("t", key), of_row("heir", key), stage_of(plan));
    is_among(&own, &format!("SELECT {new} FROM {stage} AS heir WHERE coalesce(heir.{FATE}, {KEPT}) = {KEPT}"))
}

/// `IS TRUE` has PostgreSQL hash the query's rows once. As a join, it would read the stage again for each row.
pub fn is_among(values: &str, query: &str) -> String {
    format!("(({values}) IN ({query})) IS TRUE")
}

pub fn of_row(row: &str, columns: &[String]) -> String {
    columns.iter().map(|name| format!("{row}.{}", quoted(name))).collect::<Vec<_>>().join(", ")
}

pub fn columns_of<'a>(plan: &'a Plan, key: &'a [String]) -> impl Iterator<Item = (usize, &'a TargetColumn)> {
    plan.columns.iter().enumerate().filter(|(_, column)| key.contains(&column.name))
}

/// When foreign keys are checked, in a database that can put that off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Checked {
    Now,
    Later,
}

/// Each statement comes with the rows that it must meet.
pub fn run(
    connection: &mut dyn Connection,
    statements: &[(String, Option<u64>)],
    checked: Checked,
) -> Result<(), Refusal> {
    let sql: Vec<_> = statements.iter().map(|(sql, _)| sql.clone()).collect();
    let counts = connection
        .apply_together(&sql, checked == Checked::Now)
        .map_err(|cause| Refusal::at_key(String::new(), cause))?;
    match statements
        .iter()
        .zip(counts)
        .all(|((_, expected), count)| expected.is_none_or(|expected| expected == count))
    {
        true => Ok(()),
        false => Err(overtaken()),
    }
}

pub fn overtaken() -> Refusal {
    Refusal::Cascade(Error::data("a foreign key's action meets rows that the source changes too").hint(HINT))
}

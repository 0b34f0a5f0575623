//! Applies effects for which no order of single statements keeps the target's constraints, such as a swap of keys.
//!
//! The rows are copied to a temporary stage with their new values, and then take their places all at once. Mostly
//! they are deleted and inserted. Where a delete would cascade or fire a trigger, they are updated in place, and
//! wait on spare values meanwhile.

use trail::sql::quoted;
use trail::{Error, Result};

use super::cascades::HINT;
use super::links::Links;
use super::plan::Plan;
use super::statement::conjunction;
use crate::database::batch::quoted_list;
use crate::database::connection::{Connection, whole_number};
use crate::database::refusal::{Refusal, tentatively};
use crate::database::relation::{Link, ReferentialAction, TargetColumn};
use crate::database::storage::Storage;

/// A staged row's fate. A new row has none.
pub const KEPT: u8 = 1;
pub const GONE: u8 = 2;
const WAITING: u8 = 3;
const FATE: &str = "\"redotrail$fate\"";
const NUMBER: &str = "\"redotrail$number\"";

pub fn stage_of(plan: &Plan) -> String {
    format!("redotrail_stage_{}", plan.id.0)
}

fn origin(column: usize) -> String {
    format!("\"redotrail$old{column}\"")
}

/// A table's staged rows.
pub struct Stage {
    is_in_place: bool,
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

fn names(columns: &[TargetColumn]) -> String {
    quoted_list(columns.iter().map(|column| &*column.name))
}

/// Holds for the table's row `t` and its staged row `s`.
fn is_same_row(plan: &Plan) -> String {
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

fn delete(plan: &Plan, fate: u8) -> String {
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

/// Parents come before their children.
pub fn merge(
    connection: &mut dyn Connection,
    links: &Links,
    stages: &[(&Plan, Stage)],
) -> Result<(), Refusal> {
    let has_any_in_place = stages.iter().any(|(_, stage)| stage.is_in_place);
    if has_any_in_place {
        connection.defer_references()?;
        for (parent, _) in stages.iter().filter(|(_, stage)| stage.gone > 0) {
            for (name, link) in links.to(&parent.name) {
                let child = stages.iter().find(|(plan, stage)| plan.name == *name && stage.kept > 0);
                if let Some((child, _)) =
                    child.filter(|(_, stage)| stage.is_in_place || links.of(name).is_parent)
                {
                    release_children(connection, parent, link, child)?;
                }
            }
        }
    }
    let may_cascade = stages.iter().any(|(plan, stage)| stage.gone > 0 && links.of(&plan.name).has_actions);
    // Rows that nothing refers to are lifted out first, so that no action meets them.
    let (leaves, parents): (Vec<_>, Vec<_>) = (stages.iter().rev())
        .filter(|(_, stage)| stage.kept > 0 && !stage.is_in_place)
        .partition(|(plan, _)| !links.of(&plan.name).is_parent);
    let lift = |(plan, stage): &(&Plan, Stage)| (delete(plan, KEPT), Some(stage.kept));
    let mut statements: Vec<_> = leaves.into_iter().map(lift).collect();
    for (plan, stage) in stages.iter().rev().filter(|(_, stage)| stage.gone > 0) {
        spare_children(connection, links, plan, &mut statements)?;
        // Staging has found each row. One that a cascade takes first is not counted, and is gone all the same.
        let may_go_first = may_cascade && links.of(&plan.name).is_child && !plan.has_nullable_key;
        statements.push((delete(plan, GONE), (!may_go_first).then_some(stage.gone)));
    }
    if has_any_in_place {
        // A cascade runs when its statement ends, and would take the children of the row that has the key by then.
        if stages
            .iter()
            .any(|(plan, stage)| stage.is_in_place && stage.gone > 0 || moves_children(links, plan))
        {
            run(connection, &std::mem::take(&mut statements), Checked::Later)?;
        }
        for (plan, _) in stages.iter().filter(|(_, stage)| stage.is_in_place && stage.kept > 0) {
            for index in plan.features.indexes.iter().filter(|index| index.is_unique) {
                vacate(connection, links, plan, &index.columns)?;
            }
        }
    }
    statements.extend(parents.into_iter().map(lift));
    for (plan, stage) in stages {
        let (table, staged, all, own) =
            (plan.relation.sql(), stage_of(plan), names(&plan.stored_columns), names(&plan.columns));
        let overriding = plan.dialect.overriding();
        if stage.is_in_place {
            let assignments = plan.columns.iter().map(|column| format!("{0} = s.{0}", quoted(&column.name)));
            let assignments = assignments.collect::<Vec<_>>().join(", ");
            let sql = format!(
                "UPDATE {table} AS t SET {assignments} FROM {staged} AS s WHERE s.{FATE} = {KEPT} AND {}",
                is_same_row(plan)
            );
            statements.push((sql, Some(stage.kept)));
        } else {
            statements.push((
                format!(
                    "INSERT INTO {table} ({all}){overriding} SELECT {all} FROM {staged} WHERE {FATE} = {KEPT}"
                ),
                None,
            ));
        }
        statements.push((
            format!(
                "INSERT INTO {table} ({own}){overriding} SELECT {own} FROM {staged} WHERE {FATE} IS NULL"
            ),
            None,
        ));
    }
    run(connection, &statements, Checked::Now)?;
    Ok(stages
        .iter()
        .try_for_each(|(plan, _)| connection.script(&format!("DROP TABLE {}", stage_of(plan))))?)
}

/// Rows whose value of a unique key changes wait on a spare one.
fn vacate(
    connection: &mut dyn Connection,
    links: &Links,
    plan: &Plan,
    key: &[String],
) -> Result<(), Refusal> {
    let differs =
        |(_, column): (usize, &TargetColumn)| format!("t.{0} IS DISTINCT FROM s.{0}", quoted(&column.name));
    let differs = columns_of(plan, key).map(differs).collect::<Vec<_>>().join(" OR ");
    let is_to_key = |link: &&Link| {
        link.columns.len() == key.len() && link.columns.iter().all(|(_, referred)| key.contains(referred))
    };
    let referring: Vec<_> = links.to(&plan.name).iter().map(|(_, link)| link).filter(is_to_key).collect();
    if referring.is_empty() || columns_of(plan, key).count() < key.len() {
        // Where no spare value can be made up, the rows may still find their places.
        return make_way(connection, (plan, key), KEPT, &differs).map(drop);
    }
    // A foreign key may refuse the spare value, so only the rows that are in the way get one.
    let is_in_way = format!("({differs}) AND {}", is_taken(plan, key));
    let is_stuck = has_staged(connection, plan, KEPT, &is_in_way)?
        && !make_way(connection, (plan, key), KEPT, &is_in_way)?;
    // An action would take the next holder's children along.
    if is_stuck && referring.iter().any(|link| link.on_update.changes_rows()) {
        Err(overtaken())
    } else {
        Ok(())
    }
}

/// Whether a row `t` of this fate, with its staged row `s`, meets the condition.
fn has_staged(connection: &mut dyn Connection, plan: &Plan, fate: u8, condition: &str) -> Result<bool> {
    let sql = format!("SELECT 1 {} AND {condition} LIMIT 1", staged_rows(plan, fate));
    connection.first(&sql, &[]).map(|row| row.is_some())
}

fn staged_rows(plan: &Plan, fate: u8) -> String {
    let (table, stage) = (plan.relation.sql(), stage_of(plan));
    format!("FROM {stage} AS s CROSS JOIN {table} AS t WHERE s.{FATE} = {fate} AND {}", is_same_row(plan))
}

/// Holds for a row `t` whose value of the key a staged row has in the end.
fn is_taken(plan: &Plan, key: &[String]) -> String {
    let (own, new, stage) = (of_row("t", key), of_row("heir", key), stage_of(plan));
    format!("({own}) IN (SELECT {new} FROM {stage} AS heir WHERE coalesce(heir.{FATE}, {KEPT}) = {KEPT})")
}

fn of_row(row: &str, columns: &[String]) -> String {
    columns.iter().map(|name| format!("{row}.{}", quoted(name))).collect::<Vec<_>>().join(", ")
}

fn moves_children(links: &Links, plan: &Plan) -> bool {
    links.to(&plan.name).iter().any(|(_, link)| link.on_update.changes_rows())
}

/// When foreign keys are checked, in a database that can put that off.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Checked {
    Now,
    Later,
}

/// Each statement comes with the rows that it must meet.
fn run(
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

fn overtaken() -> Refusal {
    Refusal::Cascade(Error::data("a foreign key's action meets rows that the source changes too").hint(HINT))
}

fn columns_of<'a>(plan: &'a Plan, key: &'a [String]) -> impl Iterator<Item = (usize, &'a TargetColumn)> {
    plan.columns.iter().enumerate().filter(|(_, column)| key.contains(&column.name))
}

/// A row that leaves a deleted parent for another lets go of it first, lest it be deleted too or stand in the way.
fn release_children(
    connection: &mut dyn Connection,
    parent: &Plan,
    link: &Link,
    child: &Plan,
) -> Result<(), Refusal> {
    let (references, key): (Vec<_>, Vec<_>) = link.columns.iter().cloned().unzip();
    if columns_of(child, &references).count() < references.len() {
        return Ok(());
    }
    let (own, new, gone) = (of_row("t", &references), of_row("s", &references), staged_rows(parent, GONE));
    let leaves =
        format!("({own}) IS DISTINCT FROM ({new}) AND ({own}) IN (SELECT {} {gone})", of_row("t", &key));
    if !has_staged(connection, child, KEPT, &leaves)? {
        return Ok(());
    }
    let (table, stage, is_same) = (child.relation.sql(), stage_of(child), is_same_row(child));
    let free = || columns_of(child, &references).filter(|(index, _)| !child.identity.identifies(*index));
    // The new parent may not be there yet, and the columns may not take NULL.
    for is_null in [true, false].into_iter().filter(|_| free().next().is_some()) {
        let assignments = free().map(|(_, column)| quoted(&column.name)).map(|name| match is_null {
            true => format!("{name} = NULL"),
            false => format!("{name} = s.{name}"),
        });
        let assignments = assignments.collect::<Vec<_>>().join(", ");
        let sql = format!(
            "UPDATE {table} AS t SET {assignments} FROM {stage} AS s WHERE s.{FATE} = {KEPT} AND {is_same} AND {leaves}"
        );
        if tentatively(connection, |connection| run(connection, &[(sql, None)], Checked::Later))?.is_ok() {
            return Ok(());
        }
    }
    if link.on_delete == ReferentialAction::Cascade { Err(overtaken()) } else { Ok(()) }
}

/// Rows that still refer to a key which passes from a deleted row to another are the other's. So the first gives the
/// key up, lest its delete cascade to them. `deletes` are those of the children, which are run if that matters.
fn spare_children(
    connection: &mut dyn Connection,
    links: &Links,
    plan: &Plan,
    deletes: &mut Vec<(String, Option<u64>)>,
) -> Result<(), Refusal> {
    for (child, link) in links.to(&plan.name).iter().filter(|(_, link)| link.has_action()) {
        let (references, key): (Vec<_>, Vec<_>) = link.columns.iter().cloned().unzip();
        if columns_of(plan, &key).count() < key.len() {
            continue;
        }
        let is_taken = is_taken(plan, &key);
        if !has_staged(connection, plan, GONE, &is_taken)? {
            continue;
        }
        run(connection, &std::mem::take(deletes), Checked::Later)?;
        let stays = match *child == plan.name {
            true => format!(
                " WHERE NOT EXISTS (SELECT 1 FROM {} AS s WHERE {FATE} = {GONE} AND {})",
                stage_of(plan),
                is_same_row(plan)
            ),
            false => String::new(),
        };
        let (own, references) = (of_row("t", &key), of_row("t", &references));
        let has_children =
            format!("{is_taken} AND ({own}) IN (SELECT {references} FROM {} AS t{stays})", link.child.sql());
        if has_staged(connection, plan, GONE, &has_children)?
            && !make_way(connection, (plan, &key), GONE, &has_children)?
        {
            return Err(Refusal::Cascade(Error::data(
                "a row takes the key of one that is deleted, and a foreign key's action would change its children",
            ).hint(HINT)));
        }
    }
    Ok(())
}

/// Gives the rows of this fate that meet the condition a value of a unique key that no row has. `false` if none can
/// be made up.
fn make_way(
    connection: &mut dyn Connection,
    (plan, key): (&Plan, &[String]),
    fate: u8,
    condition: &str,
) -> Result<bool, Refusal> {
    let (table, stage) = (plan.relation.sql(), stage_of(plan));
    let is_number = |column: &TargetColumn| {
        matches!(column.storage, Storage::Decimal { .. } | Storage::Approximate { .. })
            || column.declared.is_empty()
    };
    let is_time = |column: &TargetColumn| matches!(column.storage, Storage::Day | Storage::Timestamp { .. });
    let is_usable = |column: &TargetColumn| {
        is_number(column)
            || is_time(column)
            || matches!(column.storage, Storage::Text | Storage::Varchar { .. })
    };
    // The first columns of an index are the likelier to refer to another table.
    let last = columns_of(plan, key).filter(|(_, column)| is_usable(column));
    let Some((place, column)) =
        last.max_by_key(|(_, column)| key.iter().position(|name| *name == column.name))
    else {
        return Ok(false);
    };
    let name = quoted(&column.name);
    let tops =
        format!("(SELECT max({name}) AS top FROM {table} UNION ALL SELECT max({name}) FROM {stage}) AS tops");
    let mut top = |number: &str| {
        let top = connection
            .first(&format!("SELECT CAST(coalesce({number}, 0) AS bigint) + 1 FROM {tops}"), &[])?;
        whole_number(&top.unwrap_or_default().concat())
    };
    let spare = if is_number(column) {
        format!("{} + {NUMBER}", top("max(top)")?)
    } else if is_time(column) {
        // Only PostgreSQL has such types.
        format!(
            "DATE '1970-01-01' + CAST({} + {NUMBER} AS integer)",
            top("CAST(max(top) AS date) - DATE '1970-01-01'")?
        )
    } else {
        format!("'~' || {NUMBER}")
    };
    let is_same = is_same_row(plan);
    let follow = if plan.identity.identifies(place) {
        format!(", {} = {spare}", origin(place))
    } else {
        String::new()
    };
    let steps = [
        format!(
            "UPDATE {stage} AS s SET {FATE} = {WAITING} WHERE {FATE} = {fate} AND EXISTS (SELECT 1 FROM {table} AS t WHERE {is_same} AND ({condition}))"
        ),
        format!(
            "UPDATE {table} AS t SET {name} = {spare} FROM {stage} AS s WHERE {FATE} = {WAITING} AND {is_same}"
        ),
        format!("UPDATE {stage} SET {FATE} = {fate}{follow} WHERE {FATE} = {WAITING}"),
    ];
    match steps.into_iter().try_for_each(|sql| run(connection, &[(sql, None)], Checked::Later)) {
        Err(Refusal::Reference(error)) => Err(Refusal::Reference(error.at(
            "rows take one another's keys, so the foreign key must be DEFERRABLE and not ON UPDATE RESTRICT",
        ))),
        other => other.map(|()| true),
    }
}

//! Applies effects for which no order of single statements keeps the target's constraints, such as a swap of keys.
//!
//! The rows are copied to a temporary stage with their new values, and then take their places all at once. Mostly
//! they are deleted and inserted. Where a delete would cascade or fire a trigger, they are updated in place, and
//! wait on spare values meanwhile.

use trail::Result;
use trail::sql::quoted;

use super::links::Links;
use super::making_way::{release_children, spare_children, vacate};
use super::plan::Plan;
use super::stage::{Checked, FATE, GONE, KEPT, Stage, delete, is_same_row, names, run, stage_of};
use crate::database::connection::Connection;
use crate::database::refusal::Refusal;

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

fn moves_children(links: &Links, plan: &Plan) -> bool {
    links.to(&plan.name).iter().any(|(_, link)| link.on_update.changes_rows())
}

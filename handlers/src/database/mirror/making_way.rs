//! Moves staged rows out of the way of unique keys and of foreign keys' actions, until they take their places.

use trail::sql::quoted;
use trail::{Error, Result};

use super::cascades::HINT;
use super::links::Links;
use super::plan::Plan;
use super::stage::{
    Checked, FATE, GONE, KEPT, NUMBER, WAITING, columns_of, has_staged, is_among, is_same_row, is_taken,
    mark, of_row, origin, overtaken, run, stage_of, staged_rows,
};
use crate::database::connection::{Connection, whole_number};
use crate::database::refusal::{Refusal, tentatively};
use crate::database::relation::{Link, ReferentialAction, TargetColumn};
use crate::database::storage::Storage;

/// Rows whose value of a unique key changes wait on a spare one.
pub fn vacate(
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

/// A row that leaves a deleted parent for another lets go of it first, lest it be deleted too or stand in the way.
pub fn release_children(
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
    let has_lost_parent = is_among(&own, &format!("SELECT {} {gone}", of_row("t", &key)));
    let leaves = format!("({own}) IS DISTINCT FROM ({new}) AND {has_lost_parent}");
    if !has_staged(connection, child, KEPT, &leaves)? {
        return Ok(());
    }
    mark(connection, child, KEPT, &leaves)?;
    let (table, stage, is_same) = (child.relation.sql(), stage_of(child), is_same_row(child));
    let free = || columns_of(child, &references).filter(|(index, _)| !child.identity.identifies(*index));
    let mut is_released = false;
    // NULL first, as the new parent may not be there yet. Columns that refuse it get their new values.
    for is_null in [true, false].into_iter().filter(|_| free().next().is_some()) {
        let assignments = free().map(|(_, column)| quoted(&column.name)).map(|name| match is_null {
            true => format!("{name} = NULL"),
            false => format!("{name} = s.{name}"),
        });
        let assignments = assignments.collect::<Vec<_>>().join(", ");
        let sql = format!(
            "UPDATE {table} AS t SET {assignments} FROM {stage} AS s WHERE {FATE} = {WAITING} AND {is_same}"
        );
        is_released = is_released
            || tentatively(connection, |connection| run(connection, &[(sql, None)], Checked::Later))?.is_ok();
    }
    connection.script(&format!("UPDATE {stage} SET {FATE} = {KEPT} WHERE {FATE} = {WAITING}"))?;
    if !is_released && link.on_delete == ReferentialAction::Cascade { Err(overtaken()) } else { Ok(()) }
}

/// Rows that still refer to a key which passes from a deleted row to another are the other's. So the first gives the
/// key up, lest its delete cascade to them. `deletes` are those of the children, which are run if that matters.
pub fn spare_children(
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
    mark(connection, plan, fate, condition)?;
    let steps = [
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

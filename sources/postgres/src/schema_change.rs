//! What has become of a table's columns, key and rows between two of its descriptions.

use pg::text::{Reader, Scratch};
use trail::model::{Column, Fill, SchemaChange, TableDef, TypeName};
use trail::sql::quoted;

use crate::catalog::{Attribute, Description, Types};

pub const UNLOGGED: SchemaChange = SchemaChange::RowsChangedWithoutRedo { exchanged: None };

/// What is known beside the two descriptions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Evidence {
    /// Whether the rows were written anew. The stream has nothing of that.
    pub is_rewritten: bool,
    /// Whether that may have computed new values, as by `USING`.
    pub may_compute: bool,
    /// Whether the rewrite is known to be this table's `ALTER`, and not perhaps a `VACUUM FULL` or a truncate.
    pub is_reported: bool,
    /// Whether a new column may have had a default that it has no more.
    pub may_hide_default: bool,
    /// Whether an `ALTER` would have been reported, so that a rewrite that was not is likely harmless.
    pub has_trigger: bool,
    pub has_gained_rows: bool,
}

impl Evidence {
    /// For what only the catalog shows.
    pub fn unreported(is_rewritten: bool, has_trigger: bool) -> Self {
        Self { is_rewritten, may_compute: true, may_hide_default: true, has_trigger, ..Self::default() }
    }
}

/// Each effect comes with a clause that says it in SQL.
pub type Effects = Vec<(SchemaChange, String)>;

/// If a column has taken another's name: the table in which that one has given way. Targets must go through that.
pub fn without_clashes(old: &Description, new: &Description) -> Option<Description> {
    let names: foldhash::HashMap<_, _> =
        new.columns.iter().map(|column| (&column.name, column.number)).collect();
    let mut between = old.clone();
    between.columns.retain_mut(|column| {
        if names.get(&column.name).is_none_or(|number| *number == column.number) {
            return true;
        }
        let Some(now) = new.column(column.number) else { return false };
        let is_free = old.columns.iter().all(|other| other.name != now.name);
        column.name = if is_free { now.name.clone() } else { format!("redotrail_{}", column.number) };
        true
    });
    (between.columns != old.columns).then(|| between.into_published(true))
}

pub fn between(
    (old, old_def): (&Description, &TableDef),
    (new, new_def): (&Description, &TableDef),
    evidence: Evidence,
) -> Effects {
    let mut effects = Effects::new();
    let mut changes_rows =
        evidence.has_gained_rows || evidence.is_reported && evidence.is_rewritten && evidence.may_compute;
    let highest = old.columns.last().map_or(0, |column| column.number);
    for Attribute { name, .. } in old.columns.iter().filter(|column| new.column(column.number).is_none()) {
        effects.push((SchemaChange::DropColumn(name.clone()), format!("DROP COLUMN {}", quoted(name))));
    }
    for (attribute, column) in new.columns.iter().zip(&new_def.columns) {
        let (name, shown) = (column.name.clone(), quoted(&column.name));
        let Ok(index) = old.columns.binary_search_by_key(&attribute.number, |old| old.number) else {
            let fill =
                if attribute.number < highest { Fill::Unknown } else { fill(attribute, column, evidence) };
            effects.push((
                SchemaChange::AddColumn { name, fill },
                format!("ADD COLUMN {shown} {}", column.type_name()),
            ));
            continue;
        };
        let (was, was_column) = (&old.columns[index], &old_def.columns[index]);
        if was.name != name {
            let renaming = SchemaChange::RenameColumn { from: was.name.clone(), to: name.clone() };
            effects.push((renaming, format!("RENAME COLUMN {} TO {shown}", quoted(&was.name))));
        }
        if was_column.native != column.native {
            effects.push((
                SchemaChange::Retype(name),
                format!("ALTER COLUMN {shown} TYPE {}", column.type_name()),
            ));
        }
        if (was.type_oid, was.modifier) != (attribute.type_oid, attribute.modifier) {
            let bases = was_column.native.as_ref().zip(column.native.as_ref());
            changes_rows |= evidence.is_rewritten && evidence.may_compute
                || !bases.is_some_and(|(old, new)| widens(&old.base, &new.base));
        } else if was.version != attribute.version
            && was.default_oid.is_none_or(|oid| attribute.default_oid != Some(oid))
        {
            // That is all that is left to see of a `USING` that kept the type.
            let has_other_cause =
                Attribute { version: was.version, default_oid: was.default_oid, ..attribute.clone() } != *was;
            changes_rows |=
                evidence.is_rewritten && evidence.may_compute && !(evidence.has_trigger && has_other_cause);
        }
    }
    if old.key != new.key {
        let names: Vec<_> = new_def.key.iter().map(|index| quoted(&new_def.columns[*index].name)).collect();
        let clause = if names.is_empty() {
            "DROP PRIMARY KEY".to_owned()
        } else {
            format!("ADD PRIMARY KEY ({})", names.join(", "))
        };
        effects.push((SchemaChange::Rekey, clause));
    }
    let gone = old
        .leaves
        .iter()
        .filter(|leaf| new.leaf(leaf.oid).is_none_or(|now| now.attachment != leaf.attachment));
    let mut clauses: Vec<_> = gone.map(|leaf| format!("DETACH PARTITION {}", leaf.sql())).collect();
    if evidence.has_gained_rows {
        let come = new.leaves.iter().filter(|leaf| old.leaf(leaf.oid).is_none());
        clauses.extend(come.map(|leaf| format!("ATTACH PARTITION {}", leaf.sql())));
    }
    changes_rows |= new
        .types
        .iter()
        .any(|kind| Types(&old.types).get(kind.oid).is_some_and(|old| kind.respells_values_of(old)));
    if changes_rows || !clauses.is_empty() {
        effects.push((
            UNLOGGED,
            if clauses.is_empty() { "/* new values in all rows */".to_owned() } else { clauses.join(", ") },
        ));
    }
    effects
}

fn fill(attribute: &Attribute, column: &Column, evidence: Evidence) -> Fill {
    let Some(missing) = &attribute.missing else {
        let has_values = evidence.is_rewritten && (attribute.has_default || evidence.may_hide_default);
        return if has_values { Fill::Unknown } else { Fill::Null };
    };
    // An array of one element has no delimiter.
    let (array, scratch) =
        (pg::array::to_json(missing, 0, &Some).unwrap_or_default(), &mut Scratch::default());
    let value = array[0].as_str().and_then(|text| Reader::of(column).read(text, scratch));
    value.map_or(Fill::Unknown, |value| Fill::Value([value].into_iter().collect()))
}

/// Whether the cast between them keeps every value.
fn widens(old: &TypeName, new: &TypeName) -> bool {
    let is_longer = new.modifier < 0 || (0..=new.modifier).contains(&old.modifier);
    let integer = |name: &str| ["int2", "int4", "int8"].iter().position(|known| *known == name);
    old.is_array == new.is_array
        && match (old.built_in().unwrap_or(""), new.built_in().unwrap_or("")) {
            _ if old == new => true,
            (old, new) if integer(old).is_some() && integer(new).is_some() => true,
            (old, "numeric") if integer(old).is_some() => {
                new.numeric_size().is_none_or(|(_, scale)| scale >= 0)
            }
            ("numeric", "numeric") => new
                .numeric_size()
                .is_none_or(|(_, scale)| old.numeric_size().is_some_and(|old| old.1 <= scale)),
            ("varchar" | "text", "varchar" | "text") => is_longer,
            (name @ ("varbit" | "time" | "timetz" | "timestamp" | "timestamptz"), other) => {
                name == other && is_longer
            }
            _ => false,
        }
}

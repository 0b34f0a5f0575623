//! Whose rows a table may have, so that what protects those holds for it too.

use foldhash::HashSet;
use trail::model::{Projection, SchemaChange, TableDef, TableRef};

use super::Setting;
use crate::catalog::{self, Description};
use crate::tables::Tables;

/// The tables that it inherits from, and its protected partitions.
pub fn inheritance(job: &Setting<'_>, table: &Description) -> Option<SchemaChange> {
    let leaves = table
        .leaves
        .iter()
        .filter(|leaf| leaf.oid != table.oid)
        .map(|leaf| catalog::table_name(&leaf.schema, &leaf.name));
    let protected = leaves.filter(|leaf| job.selections.iter().any(|selection| selection.protects(leaf)));
    let ancestors = table.ancestors.iter().map(|(schema, name)| catalog::table_name(schema, name));
    let from: Vec<_> =
        ancestors.chain(protected).map(|origin| TableRef::to(&origin, &table.table_name())).collect();
    (!from.is_empty()).then_some(SchemaChange::CopyRows { from, projection: Projection::SameNames })
}

/// For a new table that has rows already. Only the names of its columns tell what it is a copy of.
pub fn likely_origins(tables: &Tables, new: &TableDef) -> Vec<SchemaChange> {
    let names: HashSet<_> = new.columns.iter().map(|column| &column.name).collect();
    let (mut alike, mut related) = (Vec::new(), Vec::new());
    for old in tables
        .iter()
        .map(|known| &*known.def)
        .chain(tables.kept_by_targets())
        .filter(|old| old.name != new.name)
    {
        match old.columns.iter().filter(|column| names.contains(&column.name)).count() {
            0 => {}
            shared if 2 * shared > names.len() => alike.push(TableRef::to(&old.name, &new.name)),
            _ => related.push(TableRef::to(&old.name, &new.name)),
        }
    }
    let naming = Projection::Naming(new.columns.iter().map(|column| column.name.clone()).collect());
    let origins =
        [(alike, Projection::SameNames), (related, naming)].into_iter().filter(|(from, _)| !from.is_empty());
    origins.map(|(from, projection)| SchemaChange::CopyRows { from, projection }).collect()
}

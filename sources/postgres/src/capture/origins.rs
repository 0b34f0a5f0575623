//! Whose rows a table may have, so that what protects those holds for it too.

use extract::Emitter;
use foldhash::HashSet;
use trail::Result;
use trail::model::{Change, Op, Projection, SchemaChange, Scn, TableDef, TableRef};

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
    let protected = leaves.filter(|leaf| job.protects(leaf));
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

/// For a table that is taken up after a gap, with nothing but names to go by: a column that targets do not have may be
/// a protected one that was renamed.
pub fn follow_gap(out: &mut Emitter, (job, tables): (&Setting<'_>, &Tables), def: &TableDef) -> Result<()> {
    let kept = tables.departure(&def.name).and_then(|left| left.kept.as_ref());
    let Some(kept) = kept.filter(|_| tables.named(&def.name).is_none() && job.protects(&def.name)) else {
        return Ok(());
    };
    let added = def.columns.iter().filter(|new| kept.columns.iter().all(|old| old.name != new.name));
    let renamings = added.flat_map(|new| {
        kept.columns
            .iter()
            .map(|old| SchemaChange::RenameColumn { from: old.name.clone(), to: new.name.clone() })
    });
    tell_masks(out, def, renamings.collect())
}

/// Of DDL that no trail gets.
pub fn tell_masks(out: &mut Emitter, def: &TableDef, schema: Vec<SchemaChange>) -> Result<()> {
    out.follow_ddl(def, &Change { schema, ..Change::new(Op::Ddl, Scn::default()) })
}

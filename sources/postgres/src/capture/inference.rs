//! DDL that no trigger has reported, as far as a relation message and the present catalog prove it.

use extract::{Emitter, Losses};
use params::Loss;
use trail::{Error, Result};

use super::Catalog;
use super::follower::{Follower, unreported};
use crate::catalog::{self, Attribute, Description};
use crate::pgoutput::{Relation, RelationColumn};
use crate::schema_change::Evidence;
use crate::tables::Followed;

fn is_column(attribute: &Attribute, column: &RelationColumn) -> bool {
    (&attribute.name, attribute.type_oid, attribute.modifier)
        == (&column.name, column.type_oid, column.modifier)
}

/// For each of the table's columns, its place in the relation. A partition may have them in another order.
pub fn places(table: &Description, relation: &Relation) -> Option<Vec<usize>> {
    let place = |(index, attribute): (usize, &Attribute)| match is_column(attribute, &relation.columns[index])
    {
        true => Some(index),
        false => relation
            .columns
            .iter()
            .position(|column| is_column(attribute, column))
            .filter(|_| table.is_partitioned),
    };
    (table.columns.len() == relation.columns.len())
        .then(|| table.columns.iter().enumerate().map(place).collect())?
}

/// The key by which the relation's changes name their rows. It is the first of the `known` ones that serves.
fn key_of(table: &Description, relation: &Relation, known: &[&[i16]]) -> Vec<i16> {
    let is_identity = |attribute: &&Attribute| {
        relation.columns.iter().any(|column| column.is_identity && column.name == attribute.name)
    };
    let identity: Vec<_> =
        table.columns.iter().filter(is_identity).map(|attribute| attribute.number).collect();
    let may_have_more = relation.logs_whole_rows || table.is_partitioned;
    let serves = |key: &&&[i16]| {
        key.iter().all(|number| identity.contains(number))
            && (key.len() == identity.len() || relation.logs_whole_rows || may_have_more && !key.is_empty())
    };
    known
        .iter()
        .find(serves)
        .map_or(if may_have_more { Vec::new() } else { identity.clone() }, |key| key.to_vec())
}

impl Follower<'_> {
    /// Makes the relation's table fit it. `None` if its changes are to be passed over.
    ///
    /// The name counts only in a message that `is_fresh`: the server sends none again for a schema that is renamed.
    pub fn fit(
        &mut self,
        out: &mut Emitter,
        (catalog, losses): (&mut Catalog, &mut Losses),
        relation: &Relation,
        is_fresh: bool,
    ) -> Result<Option<Followed>> {
        if self.tables.of_leaf(relation.oid).is_none() {
            self.adopt_partition(out, (catalog, losses), relation)?;
        }
        let Some(known) = self.active(self.tables.of_leaf(relation.oid)) else { return Ok(None) };
        let (old, oid) = (&known.table.description, known.table.description.oid);
        if places(old, relation).is_none() || key_of(old, relation, &[&old.key]) != old.key {
            match infer(catalog, old, relation)? {
                Some((new, _)) if known.table.is_provisional => {
                    self.tables.amend(oid, |table| table.description = new)?
                }
                Some((new, evidence)) => self.alter(out, new, evidence)?,
                None if self.may_reload(&known.table) => self.tables.lapse(oid)?,
                None => return Err(self.left_open(&known, relation)),
            }
        }
        if known.table.is_provisional {
            self.tables.amend(oid, |table| table.is_provisional = false)?;
        } else if is_fresh && !old.is_partitioned {
            self.rename(out, oid, &catalog::table_name(&relation.schema, &relation.name))?;
        }
        Ok(self.active(self.tables.get(oid)))
    }

    fn left_open(&self, known: &Followed, relation: &Relation) -> Error {
        let old: Vec<_> = known.def.columns.iter().map(|column| &*column.name).collect();
        let new: Vec<_> = relation.columns.iter().map(|column| &*column.name).collect();
        Error::data(format!(
            "{} had the columns {} and now has {}, and with no event trigger it is not known which was renamed, dropped or added",
            known.def.name, old.join(", "), new.join(", ")
        ))
        .hint(format!(
            "Run {}, and start again. `extract doctor --apply` installs the trigger, with which later DDL is followed.",
            self.job.reload_command(&known.def.name)
        ))
    }

    /// A relation that is not known may be a new partition.
    fn adopt_partition(
        &mut self,
        out: &mut Emitter,
        (catalog, losses): (&mut Catalog, &mut Losses),
        relation: &Relation,
    ) -> Result<()> {
        if !self.tables.iter().any(|known| known.table.description.is_partitioned) {
            return Ok(());
        }
        let root = catalog::root_of(&mut catalog.connection, relation.oid)?;
        if let Some(known) = root.and_then(|root| self.active(self.tables.get(root))) {
            let (old, now) = (&known.table.description, catalog.describe(known.table.description.oid)?);
            let mut new = old.clone();
            new.leaves.extend(now.and_then(|now| now.leaf(relation.oid).cloned()));
            new.leaves.sort_by_key(|leaf| leaf.oid);
            let evidence = unreported(catalog, old, &new)?;
            return self.alter(out, new, evidence);
        }
        let is_like = |known: &&Followed| {
            known.table.description.is_partitioned && places(&known.table.description, relation).is_some()
        };
        match self.tables.iter().find(is_like).filter(|_| root.is_none() && !catalog.trigger.reports()) {
            Some(known) if catalog.describe(relation.oid)?.is_none() => {
                let cause = format!(
                    "{}.{} has been dropped, and may have been a partition of {}",
                    relation.schema, relation.name, known.def.name
                );
                let fault = Error::data(cause).hint("With the event trigger that `extract doctor --apply` installs, this does not happen again.");
                losses.meet(Loss::Dropped, fault, Some(&known.def.name), &format_args!("SCN {}", self.scn))
            }
            _ => Ok(()),
        }
    }

    /// For a row with a label that its enum did not have, since the server sends nothing when one is added.
    pub fn learn_labels(
        &mut self,
        out: &mut Emitter,
        catalog: &mut Catalog,
        mut table: Description,
    ) -> Result<()> {
        let now = catalog::types(&mut catalog.connection, table.types.iter().map(|kind| kind.oid))?;
        for kind in table.types.iter_mut().filter(|kind| kind.is_enum()) {
            catalog::Types(&now).get(kind.oid).into_iter().for_each(|now| kind.kind.clone_from(&now.kind));
        }
        self.alter(out, table, Evidence::default())
    }
}

/// `None` if it is left open.
fn infer(
    catalog: &mut Catalog,
    old: &Description,
    relation: &Relation,
) -> Result<Option<(Description, Evidence)>> {
    let (now, mut new) = (catalog.describe(old.oid)?, old.clone());
    let is_rewritten = now.as_ref().is_none_or(|now| now.was_rewritten_since(old));
    let later_key = now.as_ref().map_or(Vec::new(), |now| now.key.clone());
    match now {
        // The columns' numbers show which is which.
        Some(now) if places(&now, relation).is_some() => {
            new.leaves
                .iter_mut()
                .for_each(|leaf| leaf.file = now.leaf(leaf.oid).map_or(leaf.file, |now| now.file));
            (new.columns, new.types) = (now.columns, now.types);
        }
        // The table has been altered again, so there are only the names to go by.
        now => {
            let highest = old.columns.last().map_or(0, |column| column.number);
            let attribute = |column: &RelationColumn| {
                let later = now
                    .iter()
                    .flat_map(|now| &now.columns)
                    .filter(|later| later.number > highest && is_column(later, column));
                let found = old
                    .columns
                    .iter()
                    .find(|known| known.name == column.name)
                    .or(later.into_iter().next())?;
                Some(Attribute { type_oid: column.type_oid, modifier: column.modifier, ..found.clone() })
            };
            let Some(mut columns) = relation.columns.iter().map(attribute).collect::<Option<Vec<_>>>() else {
                return Ok(None);
            };
            if !old.is_partitioned && !columns.is_sorted_by_key(|column| column.number) {
                return Ok(None);
            }
            columns.sort_by_key(|column| column.number);
            new.types.extend(catalog::types(
                &mut catalog.connection,
                columns.iter().map(|column| column.type_oid),
            )?);
            new.types.sort_by_key(|kind| kind.oid);
            new.types.dedup_by_key(|kind| kind.oid);
            new.columns = columns;
        }
    }
    new.key = key_of(&new, relation, &[&old.key, &later_key]);
    let evidence = Evidence::unreported(is_rewritten, catalog.trigger.reports());
    Ok(new.definition(0).is_ok().then_some((new, evidence)))
}

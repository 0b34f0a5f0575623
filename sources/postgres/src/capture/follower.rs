//! Keeps the followed tables in step with DDL, and writes the records that say what it has done.

use std::sync::Arc;

use extract::Emitter;
use foldhash::{HashMap, HashSet};
use trail::Result;
use trail::model::{Change, Op, Projection, SchemaChange, Scn, TableDef, TableName, TableRef};
use trail::sql::quoted;

use super::{Catalog, Setting};
use crate::catalog::{self, Description};
use crate::lsn::Lsn;
use crate::pgoutput::Oid;
use crate::schema_change::{self, Effects, Evidence, UNLOGGED};
use crate::tables::{Followed, Table, Tables};
use crate::trigger::{Altered, Report};

/// For one transaction.
pub struct Follower<'a> {
    pub job: &'a Setting<'a>,
    pub tables: &'a mut Tables,
    pub scn: Scn,
}

/// The user's own statement is not kept, so records have one that is made from the definitions.
pub fn creation(table: &Description, def: &TableDef) -> String {
    let columns: Vec<_> =
        def.columns.iter().map(|column| format!("{} {}", quoted(&column.name), column.type_name())).collect();
    format!("CREATE TABLE {} ({})", table.sql(), columns.join(", "))
}

/// For a new table that has rows already. They may be a copy of those of a table with the same columns, and masks
/// must then hold for them too.
pub fn likely_origin(tables: &Tables, new: &TableDef) -> Option<SchemaChange> {
    let names: HashSet<_> = new.columns.iter().map(|column| &column.name).collect();
    let is_alike = |old: &&Followed| {
        2 * old.def.columns.iter().filter(|column| names.contains(&column.name)).count() > names.len()
    };
    let from: Vec<_> =
        tables.iter().filter(is_alike).map(|old| TableRef::to(&old.def.name, &new.name)).collect();
    (!from.is_empty()).then_some(SchemaChange::CopyRows { from, projection: Projection::SameNames })
}

impl Follower<'_> {
    /// `None` also if its commits are passed over so far.
    pub fn active(&self, table: Option<&Followed>) -> Option<Followed> {
        table.filter(|followed| followed.table.since.0 <= self.scn.0).cloned()
    }

    fn write(
        &self,
        out: &mut Emitter,
        def: &Arc<TableDef>,
        statement: &str,
        schema: Vec<SchemaChange>,
    ) -> Result<()> {
        out.change(def, &Change { statement: Some(statement), schema, ..Change::new(Op::Ddl, self.scn) })
    }

    pub fn follow_report(
        &mut self,
        out: &mut Emitter,
        report: Report,
        has_stored_columns: bool,
    ) -> Result<()> {
        let Altered { table, is_new, is_rewritten, may_compute, filled_partitions } = match report {
            Report::Altered(altered) => *altered,
            Report::Dropped(oids) => return self.follow_drops(out, &oids),
        };
        let table = table.into_published(has_stored_columns);
        let Some(known) = self.tables.get(table.oid) else {
            let is_wanted = is_new
                && self.job.selects(&table.table_name())
                && table.publications.contains_key(&self.job.names.publication);
            return if is_wanted { self.create(out, table) } else { Ok(()) };
        };
        let Some(known) = self.active(Some(known)) else { return Ok(()) };
        if known.table.is_provisional {
            return self
                .tables
                .amend(table.oid, |known| (known.description, known.is_provisional) = (table, false));
        }
        let old = &known.table.description;
        let has_gained_rows = filled_partitions.iter().any(|leaf| old.leaf(*leaf).is_none());
        // A gap in its membership is for the next look to find.
        let table = Description { publications: old.publications.clone(), ..table };
        self.alter(out, table, Evidence { is_rewritten, may_compute, is_reported: true, has_gained_rows })
    }

    fn follow_drops(&mut self, out: &mut Emitter, dropped: &[Oid]) -> Result<()> {
        for oid in dropped {
            self.active(self.tables.get(*oid)).map_or(Ok(()), |_| self.drop(out, *oid))?;
        }
        for oid in dropped {
            if let Some(Followed { table: Table { mut description, .. }, .. }) =
                self.active(self.tables.of_leaf(*oid))
            {
                description.leaves.retain(|leaf| !dropped.contains(&leaf.oid));
                self.alter(out, description, Evidence::default())?;
            }
        }
        Ok(())
    }

    /// `tables` are all that are followed or selected, as they are at this very position.
    pub fn catch_up(
        &mut self,
        out: &mut Emitter,
        catalog: &mut Catalog,
        tables: &[Description],
    ) -> Result<()> {
        let present: HashSet<_> = tables.iter().map(|table| table.oid).collect();
        let gone: Vec<_> = self
            .tables
            .iter()
            .map(|known| known.table.description.oid)
            .filter(|oid| !present.contains(oid))
            .collect();
        gone.into_iter().try_for_each(|oid| self.drop(out, oid))?;
        // A table that gives up its name goes before the one that takes it.
        let mut waiting: Vec<_> = tables
            .iter()
            .filter(|table| {
                self.tables.get(table.oid).is_some_and(|known| known.table.description != **table)
            })
            .collect();
        while !waiting.is_empty() {
            let is_free = |table: &&Description| {
                self.tables
                    .named(&table.table_name())
                    .is_none_or(|holder| holder.table.description.oid == table.oid)
            };
            let table = waiting.remove(waiting.iter().position(is_free).unwrap_or(0));
            if let Some(evidence) =
                self.tables.get(table.oid).map(|known| unreported(catalog, &known.table.description, table))
            {
                self.alter(out, table.clone(), evidence?)?;
            }
        }
        Ok(())
    }

    fn create(&mut self, out: &mut Emitter, description: Description) -> Result<()> {
        let replacement = self.free_name(out, &description.table_name())?;
        let def = self.tables.set(Table {
            description: description.clone(),
            since: Lsn::default(),
            needs_load: false,
            is_provisional: false,
        })?;
        self.write(
            out,
            &def,
            &creation(&description, &def),
            [SchemaChange::Create].into_iter().chain(replacement).collect(),
        )
    }

    fn drop(&mut self, out: &mut Emitter, oid: Oid) -> Result<()> {
        let Some(Followed { table, def, .. }) = self.tables.remove(oid) else { return Ok(()) };
        self.tables.note_departure(&def.name, Lsn(self.scn.0), true);
        self.write(out, &def, &format!("DROP TABLE {}", table.description.sql()), vec![SchemaChange::Drop])
    }

    /// A table that still has the name has lost it unseen. If it lives on under another, it is loaded under that.
    fn free_name(&mut self, out: &mut Emitter, name: &TableName) -> Result<Option<SchemaChange>> {
        if let Some(holder) = self.tables.named(name).map(|holder| holder.table.description.oid) {
            self.drop(out, holder)?;
        }
        Ok(self.tables.departure(name).map(|_| SchemaChange::Replace))
    }

    pub fn alter(&mut self, out: &mut Emitter, new: Description, evidence: Evidence) -> Result<()> {
        // A table that has become one of its partitions is none of its own any more.
        for leaf in new.leaves.iter().filter(|leaf| leaf.oid != new.oid) {
            self.drop(out, leaf.oid)?;
        }
        self.rename(out, new.oid, &new.table_name())?;
        let between = self
            .tables
            .get(new.oid)
            .and_then(|known| schema_change::without_clashes(&known.table.description, &new));
        between.map_or(Ok(()), |between| self.redefine(out, between, Evidence::default()))?;
        self.redefine(out, new, evidence)
    }

    pub fn rename(&mut self, out: &mut Emitter, oid: Oid, name: &TableName) -> Result<()> {
        let Some(Followed { mut table, def: old, .. }) =
            self.tables.get(oid).filter(|known| known.def.name != *name).cloned()
        else {
            return Ok(());
        };
        let was = table.description.sql();
        (table.description.schema, table.description.name) = (name.owner.clone(), name.name.clone());
        let statement = format!("ALTER TABLE {was} RENAME TO {}", table.description.sql());
        let renaming = |beside: &TableName| SchemaChange::RenameTable {
            from: TableRef::to(&old.name, beside),
            to: TableRef::to(name, beside),
        };
        self.tables.note_departure(&old.name, Lsn(self.scn.0), true);
        if !self.job.selects(name) {
            self.tables.remove(oid);
            return self.write(out, &old, &statement, vec![renaming(&old.name), SchemaChange::Drop]);
        }
        let replacement = self.free_name(out, name)?;
        let def = self.tables.set(table)?;
        self.write(out, &def, &statement, [renaming(name)].into_iter().chain(replacement).collect())
    }

    fn redefine(&mut self, out: &mut Emitter, description: Description, evidence: Evidence) -> Result<()> {
        let Some(old) = self
            .tables
            .get(description.oid)
            .filter(|known| known.table.description != description || evidence.is_rewritten)
            .cloned()
        else {
            return Ok(());
        };
        let def = self.tables.set(Table { description: description.clone(), ..old.table.clone() })?;
        let effects =
            schema_change::between((&old.table.description, &old.def), (&description, &def), evidence);
        self.announce(out, description.oid, effects)
    }

    fn announce(&mut self, out: &mut Emitter, oid: Oid, effects: Effects) -> Result<()> {
        let Some(Followed { table, def, .. }) = self.tables.get(oid).filter(|_| !effects.is_empty()).cloned()
        else {
            return Ok(());
        };
        let (mut schema, clauses): (Vec<_>, Vec<_>) = effects.into_iter().unzip();
        let may_reload = table.needs_load || self.job.params.source.reloads_unlogged_rows;
        if may_reload && schema.iter().any(|change| change.unlogged_effect().is_some()) {
            schema.push(SchemaChange::ReloadFollows);
            self.tables.lapse(oid)?;
        }
        self.write(
            out,
            &def,
            &format!("ALTER TABLE {} {}", table.description.sql(), clauses.join(", ")),
            schema,
        )
    }

    /// The server names each partition. A target empties one table at a time, so children go first.
    pub fn truncate(
        &mut self,
        out: &mut Emitter,
        catalog: &mut Catalog,
        leaves: &[Oid],
        scn: Scn,
    ) -> Result<()> {
        let (mut order, mut emptied) = (Vec::new(), HashMap::<_, Vec<_>>::default());
        for (leaf, known) in leaves.iter().filter_map(|leaf| Some((leaf, self.tables.of_leaf(*leaf)?))) {
            let table = &known.table.description;
            order.extend((!emptied.contains_key(&table.oid)).then_some(table.oid));
            emptied.entry(table.oid).or_default().extend(table.leaf(*leaf).map(catalog::Leaf::sql));
        }
        if order.len() > 1 {
            order.reverse();
            order = catalog::parents_first(order, |oid| *oid, &catalog::parents(&mut catalog.connection)?);
            order.reverse();
        }
        for oid in order {
            let Some(Followed { table, def, .. }) = self.active(self.tables.get(oid)) else { continue };
            if emptied[&oid].len() < table.description.leaves.len() {
                self.announce(
                    out,
                    oid,
                    vec![(UNLOGGED, format!("TRUNCATE PARTITION {}", emptied[&oid].join(", ")))],
                )?;
                continue;
            }
            let statement = format!("TRUNCATE TABLE {}", table.description.sql());
            out.change(&def, &Change { statement: Some(&statement), ..Change::new(Op::Truncate, scn) })?;
        }
        Ok(())
    }
}

/// What the catalog shows of DDL that the trigger has not reported.
pub fn unreported(catalog: &mut Catalog, old: &Description, new: &Description) -> Result<Evidence> {
    let mut has_gained_rows = false;
    for leaf in new.leaves.iter().filter(|leaf| old.leaf(leaf.oid).is_none()) {
        has_gained_rows |= !catalog::was_attached_empty(&mut catalog.connection, leaf)?;
    }
    Ok(Evidence {
        is_rewritten: new.was_rewritten_since(old),
        may_compute: true,
        is_reported: false,
        has_gained_rows,
    })
}

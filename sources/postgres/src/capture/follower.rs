//! Keeps the followed tables in step with DDL, and writes the records that say what it has done.

use std::sync::Arc;

use extract::Emitter;
use foldhash::{HashMap, HashSet};
use trail::model::{Change, Op, Projection, SchemaChange, Scn, TableDef, TableName, TableRef};
use trail::sql::quoted;
use trail::{Error, Result};

use super::origins::{inheritance, tell_masks};
use super::{Catalog, Setting};
use crate::catalog::{self, Description};
use crate::lsn::Lsn;
use crate::pgoutput::Oid;
use crate::schema_change::{self, Effects, Evidence, UNLOGGED};
use crate::tables::{Followed, Table, Tables};
use crate::trigger::{Altered, Event, Report};

/// In a slot that was taken over, where nothing tells what the table was before.
const UNKNOWN_DDL: &str = "/* altered before the slot was taken over */";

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
        let Report { xid, event } = report;
        match event {
            Event::Dropped(oids) => self.follow_drops(out, &oids, xid),
            Event::Altered(mut altered) => {
                altered.table = altered.table.into_published(has_stored_columns);
                self.follow_alteration(out, *altered, xid)
            }
        }
    }

    fn follow_alteration(&mut self, out: &mut Emitter, altered: Altered, xid: u64) -> Result<()> {
        let Altered { ref table, is_new, is_rewritten, may_compute, may_hide_default, .. } = altered;
        let Some(known) = self.tables.get(table.oid).filter(|known| !(is_new && known.table.is_provisional))
        else {
            let is_wanted = is_new
                && self.job.selects(&table.table_name())
                && table.publications.contains_key(&self.job.names.publication);
            // Targets may have an earlier table of its name.
            if let Some(known) = self.tables.remove(table.oid) {
                self.tables.note_departure(&known.def.name, Lsn(self.scn.0), None);
            }
            return if is_wanted {
                self.create(out, Table { altered_by: vec![xid], ..Table::of(altered.table) })
            } else {
                Ok(())
            };
        };
        let Some(Followed { table: known, .. }) = self.active(Some(known)) else { return Ok(()) };
        if known.is_provisional {
            self.tables.amend(table.oid, |known| {
                (known.description, known.is_provisional) = (table.clone(), false)
            })?;
            return self.announce(out, table.oid, vec![(UNLOGGED, UNKNOWN_DDL.to_owned())]);
        }
        let old = known.description;
        let has_gained_rows = altered.filled_partitions.iter().any(|leaf| old.leaf(*leaf).is_none());
        let evidence = Evidence {
            is_rewritten,
            may_compute,
            may_hide_default,
            is_reported: true,
            has_trigger: true,
            has_gained_rows,
        };
        // An outdated description would undo other DDL. What the statement has done is then found as with no trigger.
        if known.altered_by.iter().any(|earlier| *earlier != xid && !altered.has_seen(*earlier)) {
            self.tables.amend(old.oid, |table| table.altered_by.push(xid))?;
            return self.alter(out, old, evidence);
        }
        self.tables.amend(old.oid, |table| table.altered_by = vec![xid])?;
        // A gap in its membership is for the next look to find.
        self.alter(out, Description { publications: old.publications, ..altered.table }, evidence)
    }

    fn follow_drops(&mut self, out: &mut Emitter, dropped: &[Oid], xid: u64) -> Result<()> {
        for oid in dropped {
            self.active(self.tables.get(*oid)).map_or(Ok(()), |_| self.drop(out, *oid))?;
        }
        for oid in dropped {
            if let Some(Followed { table: Table { mut description, .. }, .. }) =
                self.active(self.tables.of_leaf(*oid))
            {
                description.leaves.retain(|leaf| !dropped.contains(&leaf.oid));
                self.tables.amend(description.oid, |table| table.altered_by.push(xid))?;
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
        let names: HashSet<_> = tables.iter().map(Description::table_name).collect();
        let has_vanished = |def: &&TableDef| self.job.selects(&def.name) && !names.contains(&def.name);
        let mut vanished: Vec<_> = self.tables.kept_by_targets().filter(has_vanished).cloned().collect();
        vanished.sort_by_cached_key(|def| def.name.to_string());
        vanished.into_iter().try_for_each(|def| self.announce_drop(out, &def.into()))?;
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

    fn create(&mut self, out: &mut Emitter, table: Table) -> Result<()> {
        let description = table.description.clone();
        let replacement = self.free_name(out, &description.table_name())?;
        let def = self.tables.set(table)?;
        let schema =
            [SchemaChange::Create].into_iter().chain(inheritance(self.job, &description)).chain(replacement);
        self.write(out, &def, &creation(&description, &def), schema.collect())
    }

    fn drop(&mut self, out: &mut Emitter, oid: Oid) -> Result<()> {
        self.tables.remove(oid).map_or(Ok(()), |known| self.announce_drop(out, &known.def))
    }

    fn announce_drop(&mut self, out: &mut Emitter, def: &Arc<TableDef>) -> Result<()> {
        self.tables.note_departure(&def.name, Lsn(self.scn.0), None);
        let statement = format!("DROP TABLE {}.{}", quoted(&def.name.owner), quoted(&def.name.name));
        self.write(out, def, &statement, vec![SchemaChange::Drop])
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
            if let Some((part, whole)) = self.tables.get(leaf.oid).zip(self.tables.get(new.oid)) {
                let from = vec![TableRef::to(&part.def.name, &whole.def.name)];
                let statement = format!("ALTER TABLE {} ATTACH PARTITION {}", new.sql(), leaf.sql());
                self.write(
                    out,
                    &whole.def,
                    &statement,
                    vec![SchemaChange::CopyRows { from, projection: Projection::SameNames }],
                )?;
            }
            self.drop(out, leaf.oid)?;
        }
        self.rename(out, new.oid, &new.table_name())?;
        let Some(known) = self.tables.get(new.oid).cloned() else { return Ok(()) };
        let between = schema_change::without_clashes(&known.table.description, &new);
        if between.iter().chain([&new]).any(|step| !self.job.fits(step))
            && self.give_up_for_load(out, &known, &new)?
        {
            return Ok(());
        }
        between.map_or(Ok(()), |between| self.redefine(out, between, Evidence::default()))?;
        self.redefine(out, new, evidence)
    }

    /// For DDL on whose way the table lacks a column that a statement names. Says whether a load takes its place.
    fn give_up_for_load(&mut self, out: &mut Emitter, known: &Followed, new: &Description) -> Result<bool> {
        if !self.may_reload(&known.table) {
            let name = &known.def.name;
            return match self.job.fits(new) {
                true => Err(Error::data(format!(
                    "another column of {name} has taken the name of one that a statement names"
                ))
                .hint(format!("Run {}, and start again.", self.job.reload_command(name)))),
                false => Ok(false),
            };
        }
        if !self.job.fits(new) {
            return self.tables.lapse(new.oid).map(|()| true);
        }
        // Masks must still learn where their columns have gone.
        let def = new.definition(self.tables.money_scale)?;
        let effects =
            schema_change::between((&known.table.description, &known.def), (new, &def), Evidence::default());
        tell_masks(out, &def, effects.into_iter().map(|(change, _)| change).collect())?;
        self.tables.leave(new.oid, Lsn(self.scn.0));
        Ok(true)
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
        self.tables.note_departure(&old.name, Lsn(self.scn.0), None);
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

    pub(super) fn may_reload(&self, table: &Table) -> bool {
        table.needs_load || self.job.params.source.reloads_unlogged_rows
    }

    fn announce(&mut self, out: &mut Emitter, oid: Oid, effects: Effects) -> Result<()> {
        let Some(Followed { table, def, .. }) = self.tables.get(oid).filter(|_| !effects.is_empty()).cloned()
        else {
            return Ok(());
        };
        let (mut schema, clauses): (Vec<_>, Vec<_>) = effects.into_iter().unzip();
        if self.may_reload(&table) && schema.iter().any(|change| change.unlogged_effect().is_some()) {
            schema.push(SchemaChange::ReloadFollows);
            self.tables.lapse(oid)?;
        } else if table.needs_load
            && table.since == Lsn::NEVER
            && table.description.is_publishable()
            && schema.contains(&SchemaChange::Rekey)
        {
            // The rows that await the reload need not fit a new key.
            schema.push(SchemaChange::ReloadFollows);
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
        has_gained_rows,
        ..Evidence::unreported(new.was_rewritten_since(old), catalog.trigger.reports())
    })
}

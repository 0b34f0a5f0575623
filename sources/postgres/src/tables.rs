//! The tables that the trail has, each as it is at the trail's position.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bincode::{Decode, Encode};
use extract::Emitter;
use foldhash::HashMap;
use trail::model::{TableDef, TableName};
use trail::{Result, Stored};

use crate::catalog::Description;
use crate::lsn::Lsn;
use crate::pgoutput::Oid;

const TABLE_NOTE: &str = "pgtable:";
const DEPARTURE_NOTE: &str = "pgleft:";
/// Every trail file begins with all notes, so the oldest beyond these are forgotten.
const KEPT_DEPARTURES: usize = 5000;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Table {
    pub description: Description,
    /// Its commits before this are passed over: it was taken up there, or with [`Lsn::NEVER`] it waits for a load.
    pub since: Lsn,
    pub needs_load: bool,
    /// Whether its definition may be newer than the stream, as after a slot was taken over.
    pub is_provisional: bool,
    /// The transactions that a report must have seen: the last that was followed, and the outdated ones since.
    pub altered_by: Vec<u64>,
}

impl Table {
    /// One whose changes are all followed.
    pub fn of(description: Description) -> Self {
        Self {
            description,
            since: Lsn::default(),
            needs_load: false,
            is_provisional: false,
            altered_by: Vec::new(),
        }
    }
}

impl Stored for Table {
    const NAME: &'static str = "extract's record of a PostgreSQL table";
    const TAG: [u8; 4] = *b"XPGT";
    const VERSION: u16 = 1;
}

/// A name under which targets have had rows.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Departure {
    name: TableName,
    at: Lsn,
    /// If they were not told, the table as they still have it: it was selected no more, or the group was positioned.
    pub kept: Option<TableDef>,
}

impl Stored for Departure {
    const NAME: &'static str = "extract's record of a PostgreSQL table that has left";
    const TAG: [u8; 4] = *b"XPGD";
    const VERSION: u16 = 1;
}

#[derive(Clone)]
pub struct Followed {
    pub table: Table,
    pub def: Arc<TableDef>,
    /// The [`Tables::version`] at which it was last changed.
    pub version: u64,
}

/// Changes are kept here until [`Tables::store`]. If a transaction fails, all is read from the notes again.
#[derive(Default)]
pub struct Tables {
    followed: BTreeMap<Oid, Followed>,
    by_name: HashMap<TableName, Oid>,
    by_leaf: HashMap<Oid, Oid>,
    departures: HashMap<TableName, Departure>,
    unstored: BTreeSet<Oid>,
    unstored_departures: Vec<TableName>,
    /// It grows with each change.
    pub version: u64,
    pub money_scale: i8,
}

impl Tables {
    pub fn read(out: &Emitter, money_scale: i8) -> Result<Self> {
        let departures =
            out.notes::<Departure>(DEPARTURE_NOTE)?.into_iter().map(|left| (left.name.clone(), left));
        let mut tables = Self { money_scale, departures: departures.collect(), ..Self::default() };
        out.notes(TABLE_NOTE)?.into_iter().try_for_each(|table| tables.set(table).map(drop))?;
        tables.unstored.clear();
        Ok(tables)
    }

    /// For a group that was given a new position: its targets still have the tables that the trails have forgotten.
    pub fn recall(out: &mut Emitter) -> Result<()> {
        let mut tables = Self::default();
        for Departure { name, at, kept } in out.forgotten_notes(DEPARTURE_NOTE)? {
            tables.note_departure(&name, at, kept);
        }
        out.forgotten_notes(TABLE_NOTE)?.into_iter().try_for_each(|table| tables.set(table).map(drop))?;
        tables.store(out);
        Ok(())
    }

    /// Call it between transactions.
    #[inline]
    pub fn store(&mut self, out: &mut Emitter) {
        while let Some(oid) = self.unstored.pop_first() {
            out.set_note(
                &format!("{TABLE_NOTE}{oid}"),
                self.followed.get(&oid).map(|followed| &followed.table),
            );
        }
        for name in self.unstored_departures.drain(..) {
            out.set_note(
                &format!("{DEPARTURE_NOTE}{:?}", (&name.owner, &name.name)),
                self.departures.get(&name),
            );
        }
    }

    pub fn get(&self, oid: Oid) -> Option<&Followed> {
        self.followed.get(&oid)
    }

    pub fn named(&self, name: &TableName) -> Option<&Followed> {
        self.get(*self.by_name.get(name)?)
    }

    /// The table whose rows lie in this one.
    pub fn of_leaf(&self, leaf: Oid) -> Option<&Followed> {
        self.get(*self.by_leaf.get(&leaf)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Followed> {
        self.followed.values()
    }

    pub fn oids(&self) -> Vec<Oid> {
        self.followed.keys().copied().collect()
    }

    pub fn departure(&self, name: &TableName) -> Option<&Departure> {
        self.departures.get(name)
    }

    /// Those that targets still have, and that are not followed.
    pub fn kept_by_targets(&self) -> impl Iterator<Item = &TableDef> {
        self.departures
            .values()
            .filter_map(|left| left.kept.as_ref())
            .filter(|def| self.named(&def.name).is_none())
    }

    /// The definition stays the same `Arc` if it has not changed, since all that follows is planned for each anew.
    pub fn set(&mut self, table: Table) -> Result<Arc<TableDef>> {
        let (oid, new) = (table.description.oid, table.description.definition(self.money_scale)?);
        let def =
            self.remove(oid).map(|old| old.def).filter(|old| **old == new).unwrap_or_else(|| new.into());
        self.by_name.insert(def.name.clone(), oid);
        self.by_leaf.extend(table.description.leaves.iter().map(|leaf| (leaf.oid, oid)));
        self.followed.insert(oid, Followed { table, def: def.clone(), version: self.version });
        Ok(def)
    }

    pub fn amend(&mut self, oid: Oid, change: impl FnOnce(&mut Table)) -> Result<()> {
        let Some(mut table) = self.get(oid).map(|followed| followed.table.clone()) else { return Ok(()) };
        change(&mut table);
        self.set(table).map(drop)
    }

    /// Has it loaded again, and passes over its changes until then.
    pub fn lapse(&mut self, oid: Oid) -> Result<()> {
        self.amend(oid, |table| (table.since, table.needs_load) = (Lsn::NEVER, true))
    }

    pub fn remove(&mut self, oid: Oid) -> Option<Followed> {
        self.version += 1;
        self.unstored.insert(oid);
        let old = self.followed.remove(&oid)?;
        self.by_name.remove(&old.def.name);
        // A partition may have gone to another table already.
        for leaf in old
            .table
            .description
            .leaves
            .iter()
            .filter(|leaf| self.by_leaf.get(&leaf.oid) == Some(&oid))
            .collect::<Vec<_>>()
        {
            self.by_leaf.remove(&leaf.oid);
        }
        Some(old)
    }

    /// Follows it no more, and tells no target.
    pub fn leave(&mut self, oid: Oid, at: Lsn) {
        if let Some(Followed { def, .. }) = self.remove(oid) {
            self.note_departure(&def.name, at, Some((*def).clone()));
        }
    }

    pub fn note_departure(&mut self, name: &TableName, at: Lsn, kept: Option<TableDef>) {
        self.departures.insert(name.clone(), Departure { name: name.clone(), at, kept });
        self.unstored_departures.push(name.clone());
        if self.departures.len() > KEPT_DEPARTURES
            && let Some(oldest) =
                self.departures.values().min_by_key(|left| left.at).map(|left| left.name.clone())
        {
            self.departures.remove(&oldest);
            self.unstored_departures.push(oldest);
        }
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// As the server describes `CREATE TABLE t (id int PRIMARY KEY, mood mood)`.
    pub fn description() -> Description {
        serde_json::from_str(include_str!("../../../tests/data/formats/postgres-description-1.json")).unwrap()
    }

    #[test]
    fn the_samples_of_version_1_are_read() {
        let table =
            Table { since: Lsn(7), needs_load: true, altered_by: vec![731], ..Table::of(description()) };
        let departure = Departure {
            name: table.description.table_name(),
            at: Lsn(9),
            kept: table.description.definition(2).ok(),
        };
        testkit::assert_sample("postgres-table-1", &[table]);
        testkit::assert_sample("postgres-departure-1", &[departure]);
    }
}

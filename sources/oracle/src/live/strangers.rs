//! Selected tables that the redo so far does not account for.
//!
//! Such a *stranger's* creation or renaming may still lie ahead. If it is not found there, the table was hidden from
//! the login or lay in a closed container, or an online redefinition has put it in another's place.

use std::collections::BTreeMap;

use extract::{Emitter, reload};
use trail::model::Scn;
use trail::{Error, Result};

use super::dictionary::Listed;
use super::progress::{OBJECTS_NOTE, UPTAKE_NOTE};
use super::{Link, Live, database};

/// The strangers of one listing, and an SCN by which mining has met all DDL that came before that.
pub(super) struct Strangers {
    tables: Vec<Listed>,
    due: Scn,
}

impl Live<'_> {
    pub(super) fn read_objects(&mut self, out: &Emitter) -> Result<()> {
        self.miner.tables.objects = out.note(OBJECTS_NOTE)?.unwrap_or_default();
        if let Some(uptake) = out.note(UPTAKE_NOTE)? {
            self.miner.tables.uptake = uptake;
            return Ok(());
        }
        // A trail from before that note has the definition of each table that was taken up.
        for (number, name) in self.miner.tables.objects.names.clone() {
            let id = self.table_id(&name);
            self.miner.tables.uptake.tables.extend(self.capture.catalog.has_stored(id).then_some(number));
        }
        Ok(())
    }

    pub(super) fn store_objects(&mut self, out: &mut Emitter) {
        if std::mem::take(&mut self.miner.tables.have_changed) {
            out.set_note(OBJECTS_NOTE, Some(&self.miner.tables.objects));
            out.set_note(UPTAKE_NOTE, Some(&self.miner.tables.uptake));
        }
    }

    pub(super) fn is_stranger(&self, table: &Listed) -> bool {
        let tables = &self.miner.tables;
        !tables.uptake.tables.contains(&table.number())
            || tables.objects.names.get(&table.number()) != Some(&table.name)
    }

    /// Lists the tables if a row has given cause, and learns the numbers of new partitions.
    pub(super) fn look_for_strangers(&mut self, link: &mut Link) -> Result<()> {
        if self.strangers.is_some() || !self.miner.tables.has_met_stranger {
            return Ok(());
        }
        let (tables, known): (Vec<_>, Vec<_>) =
            self.list_tables(link)?.into_iter().partition(|table| self.is_stranger(table));
        for Listed { name, container, objects } in known {
            if objects
                .iter()
                .any(|object| !self.miner.tables.objects.names.contains_key(&(container, *object)))
            {
                self.miner.tables.add_objects(container, &objects, &name);
            }
        }
        // A run that mines only archived logs may never reach its own present.
        let (now, earlier) =
            (database::now(&mut link.miner.session)?.scn, &self.miner.tables.uptake.strangers);
        let since = |table: &Listed| (table.number(), earlier.get(&table.number()).copied().unwrap_or(now));
        let listed: BTreeMap<_, _> = tables.iter().map(since).collect();
        self.miner.tables.have_changed |= listed != *earlier;
        self.strangers = listed.values().max().map(|due| Strangers { tables, due: *due });
        self.miner.tables.uptake.strangers = listed;
        self.miner.tables.has_met_stranger = false;
        Ok(())
    }

    /// Asks for a load of each that is still a stranger, where the parameters allow one.
    pub(super) fn settle_strangers(
        &mut self,
        out: &mut Emitter,
        link: &mut Link,
        reached: Scn,
    ) -> Result<()> {
        let Some(strangers) = self.strangers.as_ref().filter(|strangers| strangers.due <= reached) else {
            return Ok(());
        };
        let mut tables = strangers.tables.clone();
        tables.retain(|table| self.is_stranger(table));
        let listed = if tables.is_empty() { Vec::new() } else { self.list_tables(link)? };
        tables.retain(|table| {
            listed.iter().any(|now| now.name == table.name && now.number() == table.number())
        });
        for table in tables {
            let (name, takes_snapshots) = (&table.name, self.settings.snapshot.is_some());
            let is_substitute = self.miner.tables.taken_up().any(|known| known == name);
            let cause = match is_substitute {
                true => "has become another table with no DDL in the redo, as by an online redefinition",
                false => "could not be seen before",
            };
            if takes_snapshots || is_substitute && self.settings.reloads_unlogged_rows {
                tracing::info!("{name} {cause}, so it is loaded");
                reload::note(out, name);
                self.capture.catalog.reloads.postponed.insert(name.clone(), reached);
            } else if is_substitute {
                return Err(Error::data(format!("{name} {cause}, so the trail may lack its changes since then")).hint(format!(
                    "Run `extract reload NAME {name}`, and start again. With UNLOGGEDROWS RELOAD, extract does that by itself."
                )));
            } else {
                self.miner.tables.take_up(table.container, &table.objects, name);
            }
        }
        self.strangers = None;
        self.miner.tables.uptake.strangers.clear();
        self.miner.tables.have_changed = true;
        Ok(())
    }

    pub(super) fn warn_of_strangers(&self) {
        let Some(Strangers { tables, due }) = &self.strangers else { return };
        for table in tables.iter().filter(|table| self.is_stranger(table)) {
            tracing::warn!(
                "the trail may lack rows of {}, which a run takes up once it has mined SCN {due}",
                table.name
            );
        }
    }
}

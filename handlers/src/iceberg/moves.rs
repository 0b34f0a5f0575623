//! Tables that are dropped, renamed and restored. No row is destroyed: a table that must make way is set aside.
//!
//! Changes before such DDL name the table otherwise than those after it. So what it does is first committed with the
//! group's position, and then done. That waits for the transaction's end, unless one of the names is needed sooner.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use trail::model::{SchemaChange, Scn};
use trail::{Error, Result};
use uuid::Uuid;

use super::catalog::Ident;
use super::lake::Lake;
use super::plan;
use super::progress::Known;
use super::settings::Settings;
use super::storage::invalid;
use super::tables::Tables;
use crate::{Operation, TablePolicy};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Move {
    Rename {
        uuid: [u8; 16],
        from: Ident,
        to: Ident,
    },
    /// With a `Creation` as JSON.
    Create {
        table: Ident,
        creation: String,
    },
}

/// It may have been done before, in whole or in part.
pub fn perform(lake: &mut Lake, moves: &[Move]) -> Result<()> {
    for step in moves {
        match step {
            Move::Rename { uuid, from, to } => {
                if lake.catalog.load(from)?.is_some_and(|table| table.uuid().as_bytes() == uuid) {
                    lake.catalog.rename(from, to)?;
                    tracing::info!("renamed the table {from} to {to}");
                }
                [from, to].into_iter().try_for_each(|name| lake.catalog.advertise(name))?;
            }
            Move::Create { table, creation } if lake.catalog.load(table)?.is_none() => {
                let location = lake
                    .catalog
                    .create(table, &serde_json::from_str(creation).map_err(invalid)?)?
                    .location()
                    .to_owned();
                tracing::info!("created the table {table} in {location}");
            }
            Move::Create { table, .. } => lake.catalog.advertise(table)?,
        }
    }
    Ok(())
}

/// What a DDL statement does to the names of tables, and to what the group knows of them.
#[derive(Default)]
pub struct Intent {
    pub moves: Vec<Move>,
    /// The source's name for each renamed table, or `None` for one that is set aside.
    sources: Vec<Option<String>>,
    /// Those that the statements have named.
    pub names: BTreeSet<Ident>,
}

/// The operation's table, and the one that it was until now.
pub fn names_in(settings: &Settings, operation: &Operation<'_>) -> Vec<Ident> {
    let name = &operation.table.name;
    let former = operation.change.schema.iter().filter_map(|change| match change {
        SchemaChange::RenameTable { from, .. } | SchemaChange::Restore { from, .. } => {
            Some(settings.table_of(&from.beside(name)))
        }
        _ => None,
    });
    former.chain([settings.table_of(name)]).collect()
}

impl Intent {
    pub fn extend(&mut self, later: Self) {
        self.moves.extend(later.moves);
        self.sources.extend(later.sources);
        self.names.extend(later.names);
    }

    /// After the tables' commits, and before that of the progress.
    pub fn record(self, lake: &mut Lake, tables: &mut Tables) -> Result<()> {
        let mut sources = self.sources.into_iter();
        for step in &self.moves {
            match step {
                Move::Rename { uuid, from, to } => {
                    [from, to].into_iter().for_each(|name| tables.close(name));
                    let sequence = tables.progress.tables.remove(from).map_or(0, |known| known.sequence);
                    let source = sources.next().flatten();
                    if source.is_none() {
                        lake.index.forget(Uuid::from_bytes(*uuid))?;
                    }
                    // One that is set aside is known too, in case it comes back.
                    tables.progress.tables.insert(
                        to.clone(),
                        Known { uuid: *uuid, source: source.unwrap_or_default(), sequence },
                    );
                }
                Move::Create { table, .. } => {
                    tables.close(table);
                    tables.progress.tables.remove(table);
                }
            }
        }
        tables.progress.moves = self.moves;
        Ok(())
    }
}

/// The table that holds the rows which the operation brings under its table's name.
enum Forerunner {
    None,
    Table(usize),
    /// It was set aside, and is not there.
    Lost(Ident),
}

pub struct Mover<'a> {
    pub lake: &'a mut Lake,
    pub tables: &'a mut Tables,
    pub operation: &'a Operation<'a>,
}

impl Mover<'_> {
    fn has(&self, change: SchemaChange) -> bool {
        self.operation.change.schema.contains(&change)
    }

    /// The last table that was set aside for this reason, of several after a rewind, and the name for the next.
    fn asides(&mut self, table: &Ident, why: &str, scn: Scn) -> Result<(Option<usize>, Ident)> {
        let mut last = None;
        for number in 1.. {
            let name = format!(
                "{}_{why}_{scn}{}",
                table.name,
                if number > 1 { format!("_{number}") } else { String::new() }
            );
            let next = Ident { name, ..table.clone() };
            match self.tables.find(self.lake, &next)? {
                None => return Ok((last, next)),
                found => last = found,
            }
        }
        unreachable!("a catalog has only so many tables")
    }

    fn forerunner(&mut self) -> Result<Forerunner> {
        let (name, schema) = (&self.operation.table.name, &self.operation.change.schema);
        // The rows under the former name are then another statement's, or another table's.
        if schema
            .iter()
            .any(|change| matches!(change, SchemaChange::RowsChangedWithoutRedo { .. } | SchemaChange::Drop))
        {
            return Ok(Forerunner::None);
        }
        Ok(match schema.first() {
            Some(SchemaChange::RenameTable { from, .. }) => {
                let (source, old) = (from.beside(name), self.lake.settings.table_of(&from.beside(name)));
                match self.tables.find(self.lake, &old)? {
                    Some(slot) => self.tables.claim(slot, &source).map(|()| Forerunner::Table(slot))?,
                    None if self.tables.vanished(&old).is_some() => Forerunner::Lost(old),
                    None => Forerunner::None,
                }
            }
            Some(SchemaChange::Restore { from, dropped_at }) => {
                match self.asides(&self.lake.settings.table_of(&from.beside(name)), "dropped", *dropped_at)? {
                    (Some(slot), _) => Forerunner::Table(slot),
                    (None, next) if self.tables.progress.never_made.contains(&next) => Forerunner::None,
                    (None, next) => Forerunner::Lost(next),
                }
            }
            _ => Forerunner::None,
        })
    }

    /// Says so if the rows of a renamed or restored table are not at hand.
    pub fn lost_rows(&mut self) -> Result<Option<String>> {
        let Forerunner::Lost(name) = self.forerunner()? else { return Ok(None) };
        Ok(Some(format!("the table comes with its rows, and {name}, which would hold them, is not there")))
    }

    /// Adds what the DDL does to `intent`. Gives `false` if it moves no table and can be applied like other DDL.
    pub fn decide(&mut self, policy: TablePolicy, intent: &mut Option<Intent>) -> Result<bool> {
        use SchemaChange::{Create, Drop, RenameTable, Replace, Restore};
        let (source, schema, scn) = (
            &self.operation.table.name,
            &self.operation.change.schema,
            self.operation.transaction.commit_scn,
        );
        let is_arrival = schema.iter().any(|change| matches!(change, RenameTable { .. } | Restore { .. }));
        if !is_arrival && !self.has(Create) && !self.has(Drop) {
            return Ok(false);
        }
        let name = self.lake.settings.table_of(source);
        let (present, forerunner) = (self.tables.find(self.lake, &name)?, self.forerunner()?);
        let is_claimed = self.tables.progress.tables.contains_key(&name);
        let has_rows = present.is_some_and(|slot| self.tables.get(slot).has_rows());
        // A table that its user has made for the new one stays.
        let predecessor = present.filter(|slot| match forerunner {
            Forerunner::Table(old) => old != *slot,
            _ if self.has(Drop) => true,
            _ if self.has(Replace) => is_claimed || has_rows,
            _ => self.has(Create) && is_claimed && has_rows,
        });
        if predecessor.is_none() && !is_arrival && !self.has(Drop) {
            return Ok(false);
        }
        if predecessor.is_some()
            && matches!(schema.first(), Some(RenameTable { .. }))
            && is_claimed
            && has_rows
            && !self.has(Replace)
            && !self.has(Drop)
        {
            return Err(Error::data(format!("{name} has rows already, though the source has had no other table of that name")).hint(
                "If the group was moved back over this renaming, move it past it again, and load both tables anew. If those \
                 rows are left from an earlier table, drop or rename that, and start again.",
            ));
        }
        let intent = intent.get_or_insert_default();
        intent.names.extend(names_in(&self.lake.settings, self.operation));
        let why = if self.has(Drop) { "dropped" } else { "replaced" };
        match predecessor {
            Some(slot) => {
                self.tables.claim(slot, source)?;
                let (_, aside) = self.asides(&name, why, scn)?;
                self.rename(intent, slot, aside, None);
            }
            None if self.has(Drop) && self.tables.progress.tables.remove(&name).is_none() => {
                let (_, aside) = self.asides(&name, why, scn)?;
                self.tables.progress.never_made.insert(aside);
            }
            None => {}
        }
        match forerunner {
            Forerunner::Table(slot) => self.rename(intent, slot, name, Some(source.to_string())),
            _ if self.has(Drop)
                || present.is_some() && predecessor.is_none()
                || self.operation.table.columns.is_empty() => {}
            _ => {
                let creation = plan::creation(&self.lake.settings, self.operation.table, policy)?;
                intent.moves.push(Move::Create {
                    table: name,
                    creation: serde_json::to_string(&creation).map_err(invalid)?,
                });
            }
        }
        Ok(true)
    }

    fn rename(&mut self, intent: &mut Intent, slot: usize, to: Ident, source: Option<String>) {
        let storage = &self.tables.get(slot).storage;
        if storage.name == to {
            // Only the case of its name, or its owner, has changed.
            self.tables
                .progress
                .tables
                .entry(to)
                .and_modify(|known| known.source = source.unwrap_or_default());
        } else {
            intent.moves.push(Move::Rename {
                uuid: storage.metadata.uuid().into_bytes(),
                from: storage.name.clone(),
                to,
            });
            intent.sources.push(source);
        }
    }
}

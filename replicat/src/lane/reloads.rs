//! Whether the trail loads a table again further on, so that no fault in the target's rows can last.

use foldhash::HashMap;
use trail::model::{Change, Op, SchemaChange, Scn, TableName, TransactionKind};
use trail::{Event, Position};

use super::Lane;
use crate::step::Mapped;

/// For each table that is known to be loaded again, the position of its reset. `None` if that is only announced.
#[derive(Default)]
pub struct Reloads(HashMap<TableName, Option<Position>>);

impl Reloads {
    pub fn forget(&mut self, table: &TableName) {
        self.0.remove(table);
    }

    pub fn follow(&mut self, table: &TableName, ddl: &Change<'_>) {
        if ddl.schema.contains(&SchemaChange::ReloadFollows) {
            self.0.insert(table.clone(), None);
        } else if ddl.schema.iter().any(gives_or_takes_name) {
            self.forget(table);
        }
    }
}

fn gives_or_takes_name(change: &SchemaChange) -> bool {
    use SchemaChange::{Create, Drop, RenameTable, Replace, Restore};
    matches!(change, Create | Drop | Replace | RenameTable { .. } | Restore { .. })
}

/// Where a table is, as the trail's DDL goes on. Its name may become another's.
#[derive(PartialEq)]
enum Whereabouts {
    Named(TableName),
    Dropped(TableName, Scn),
    Lost,
}

impl Whereabouts {
    fn after(self, table: &TableName, ddl: &Change<'_>, commit_scn: Scn) -> Self {
        let before = ddl.schema.iter().find_map(|change| match change {
            SchemaChange::RenameTable { from, .. } => Some(Self::Named(from.beside(table))),
            SchemaChange::Restore { from, dropped_at } => {
                Some(Self::Dropped(from.beside(table), *dropped_at))
            }
            _ => None,
        });
        let (has_name, is_drop) = (self.is_named(table), ddl.schema.contains(&SchemaChange::Drop));
        match before {
            Some(before) if before == self && !is_drop => Self::Named(table.clone()),
            Some(before) if before == self => Self::Lost,
            None if has_name && is_drop => Self::Dropped(table.clone(), commit_scn),
            _ if has_name && ddl.schema.iter().any(gives_or_takes_name) => Self::Lost,
            _ => self,
        }
    }

    fn is_named(&self, table: &TableName) -> bool {
        matches!(self, Self::Named(name) if name == table)
    }
}

impl Lane {
    /// Whether the trail resets the operation's table further on.
    #[cold]
    pub(super) fn is_reloaded(&mut self, mapped: &Mapped) -> bool {
        let (table, position) = (&self.tables[mapped.table.0].source.name, mapped.place.position);
        if self.reloads.0.get(table).is_some_and(|reset| reset.is_none_or(|reset| reset > position)) {
            return true;
        }
        let (mut reader, mut whereabouts) =
            (self.shared.reader_at(position), Whereabouts::Named(table.clone()));
        while whereabouts != Whereabouts::Lost && !self.shared.run.should_stop() {
            let entry = match reader.read() {
                Ok(Event::Change(entry)) if entry.position > position => entry,
                // The group stops here, and meets any damage when it gets that far.
                Ok(Event::Wait(_)) | Err(_) => break,
                Ok(_) => continue,
            };
            let (name, transaction) = (&entry.table.name, entry.transaction);
            match entry.change.op {
                Op::Ddl => whereabouts = whereabouts.after(name, &entry.change, transaction.commit_scn),
                Op::Truncate
                    if transaction.kind == TransactionKind::Snapshot && whereabouts.is_named(name) =>
                {
                    self.reloads.0.insert(table.clone(), Some(entry.position));
                    return true;
                }
                _ => {}
            }
        }
        false
    }
}

//! Whether the trail loads a table again further on, so that no fault in the target's rows can last.

use foldhash::HashMap;
use params::Selection;
use trail::model::{Change, Op, SchemaChange, Scn, TableName, TransactionKind};
use trail::{Event, Position, Record};

use super::Lane;
use crate::step::Mapped;

pub struct Reloads {
    selection: Selection,
    /// For each target table that is known to be loaded again, the position of its reset. `None` if that is only announced.
    due: HashMap<TableName, Option<Position>>,
}

/// What the rest of the trail holds for a target's table.
#[derive(PartialEq)]
pub enum Outlook {
    Reloaded,
    /// It would get a reload of the source table that has this name by then.
    Reloadable(TableName),
    /// It is set aside first, or its `MAP` has passed a reload over.
    OutOfReach,
}

impl Reloads {
    pub fn new(selection: &Selection) -> Self {
        Self { selection: selection.clone(), due: HashMap::default() }
    }

    pub fn is_due(&self, table: &TableName, after: Position) -> bool {
        self.due.get(table).is_some_and(|reset| reset.is_none_or(|reset| reset > after))
    }

    pub fn forget(&mut self, table: &TableName) {
        self.due.remove(table);
    }

    pub fn follow(&mut self, table: &TableName, ddl: &Change<'_>) {
        let brought = match &ddl.schema[..] {
            [SchemaChange::RenameTable { from, .. }, rest @ ..] if !rest.contains(&SchemaChange::Drop) => {
                self.due.remove(&from.beside(table))
            }
            _ => None,
        };
        if ddl.schema.iter().any(gives_or_takes_name) {
            self.forget(table);
        }
        let announced = ddl.schema.contains(&SchemaChange::ReloadFollows).then_some(None);
        self.due.extend(announced.or(brought).map(|reset| (table.clone(), reset)));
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
    fn follow(&mut self, table: &TableName, ddl: &Change<'_>, commit_scn: Scn) {
        let before = ddl.schema.iter().find_map(|change| match change {
            SchemaChange::RenameTable { from, .. } => Some(Self::Named(from.beside(table))),
            SchemaChange::Restore { from, dropped_at } => {
                Some(Self::Dropped(from.beside(table), *dropped_at))
            }
            _ => None,
        });
        let (has_name, is_drop) = (self.is_named(table), ddl.schema.contains(&SchemaChange::Drop));
        *self = match before {
            Some(before) if before == *self && !is_drop => Self::Named(table.clone()),
            Some(before) if before == *self => Self::Lost,
            None if has_name && is_drop => Self::Dropped(table.clone(), commit_scn),
            _ if has_name && ddl.schema.iter().any(gives_or_takes_name) => Self::Lost,
            _ => return,
        };
    }

    fn is_named(&self, table: &TableName) -> bool {
        matches!(self, Self::Named(name) if name == table)
    }
}

impl Lane {
    /// Reads on as the lane will, through its `MAP`, since a reload counts only if it reaches the operation's target.
    #[cold]
    pub(super) fn outlook(&mut self, mapped: &Mapped) -> Outlook {
        let (table, position) = (&self.tables[mapped.table.0], mapped.place.position);
        if self.reloads.is_due(&table.target.name, position) {
            return Outlook::Reloaded;
        }
        let (mut reader, mut mapper) = self.shared.mapping_reader_at(position, &self.reloads.selection);
        let (mut source, mut whereabouts) =
            (table.source.name.clone(), Whereabouts::Named(table.target.name.clone()));
        let mut was_passed_over = false;
        while whereabouts != Whereabouts::Lost && !self.shared.run.should_stop() {
            let entry = match reader.read() {
                Ok(Event::Change(entry)) if entry.position > position => entry,
                // The group stops here, and meets any damage when it gets that far.
                Ok(Event::Wait(_)) | Err(_) => break,
                Ok(_) => continue,
            };
            let (transaction, change) = (entry.transaction, &entry.change);
            let is_reset = change.op == Op::Truncate && transaction.kind == TransactionKind::Snapshot;
            if !is_reset && change.op != Op::Ddl {
                continue;
            }
            let record = Record { transaction, table: entry.table, change, position: Some(entry.position) };
            let mut is_reloaded = false;
            // The same holds for a record that cannot be mapped.
            drop(mapper.map(record, |target, change| {
                if change.op == Op::Ddl {
                    whereabouts.follow(&target.name, change, transaction.commit_scn);
                }
                if whereabouts.is_named(&target.name) && !change.has_shared_target() {
                    source = entry.table.name.clone();
                    is_reloaded |= change.op == Op::Truncate;
                }
                Ok(())
            }));
            if is_reloaded {
                self.reloads.due.insert(table.target.name.clone(), Some(entry.position));
                return Outlook::Reloaded;
            }
            was_passed_over |= is_reset && entry.table.name == source;
        }
        match whereabouts {
            Whereabouts::Named(_) if !was_passed_over => Outlook::Reloadable(source),
            _ => Outlook::OutOfReach,
        }
    }
}

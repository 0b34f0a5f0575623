//! Whether the trail loads a table again further on, so that no fault in the target's rows can last.

use foldhash::HashMap;
use params::{Selection, Switch};
use trail::model::{Change, Op, SchemaChange, Scn, TableName, TransactionKind};
use trail::{Event, Position, Record};

use super::Lane;
use crate::step::Mapped;

pub struct Reloads {
    selection: Selection,
    /// For each target table that is known to be loaded again, the position of its reset. `None` if that is only announced.
    due: HashMap<TableName, Option<Position>>,
    /// By source table, the resets that do not reach its target. DDL may give the name to another.
    passed_over: HashMap<TableName, Position>,
}

/// What the rest of the trail holds for a target's table.
#[derive(PartialEq)]
pub enum Outlook {
    Reloaded,
    /// The rows come again and none is removed, as in a history or a shared target.
    Overwritten,
    /// It would get a reload of the source table, which has this name by then.
    Reloadable(TableName),
    /// The table is dropped, or no `MAP` takes its rows.
    OutOfReach,
}

impl Reloads {
    pub fn new(selection: &Selection) -> Self {
        Self { selection: selection.clone(), due: HashMap::default(), passed_over: HashMap::default() }
    }

    pub fn is_due(&self, table: &TableName, after: Position) -> bool {
        self.due.get(table).is_some_and(|reset| reset.is_none_or(|reset| reset > after))
    }

    pub fn forget(&mut self, table: &TableName) {
        self.due.remove(table);
    }

    pub fn follow(&mut self, table: &TableName, ddl: &Change<'_>) {
        self.passed_over.clear();
        let brought = match &ddl.schema[..] {
            [SchemaChange::RenameTable { from, .. }, rest @ ..] if !rest.contains(&SchemaChange::Drop) => {
                self.due.remove(&from.beside(table))
            }
            _ => None,
        };
        if ddl.schema.iter().any(SchemaChange::gives_or_takes_name) {
            self.forget(table);
        }
        let announced = ddl.schema.contains(&SchemaChange::ReloadFollows).then_some(None);
        self.due.extend(announced.or(brought).map(|reset| (table.clone(), reset)));
    }

    fn takes_rows_of(&self, source: &TableName) -> bool {
        self.selection.rules_for(source).iter().any(|rule| !rule.switches.is_off(Switch::Inserts))
    }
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
            _ if has_name && ddl.schema.iter().any(SchemaChange::gives_or_takes_name) => Self::Lost,
            _ => return,
        };
    }

    fn is_named(&self, table: &TableName) -> bool {
        matches!(self, Self::Named(name) if name == table)
    }
}

impl Lane {
    /// Reads on through the lane's `MAP`, since a reload counts only if it reaches the operation's target.
    #[cold]
    pub(super) fn outlook(&mut self, mapped: &Mapped) -> Outlook {
        let (table, position) = (&self.tables[mapped.table.0], mapped.place.position);
        let (reloads, own_target) = (&mut self.reloads, &table.target.name);
        if reloads.is_due(own_target, position) {
            return Outlook::Reloaded;
        }
        if reloads.passed_over.get(&table.source.name).is_some_and(|reset| *reset > position) {
            return Outlook::Overwritten;
        }
        let (mut reader, mut mapper) = self.shared.mapping_reader_at(position, &reloads.selection);
        let [mut source, mut target] =
            [&table.source.name, own_target].map(|name| Whereabouts::Named(name.clone()));
        while source != Whereabouts::Lost && !self.shared.run.should_stop() {
            let entry = match reader.read() {
                Ok(Event::Change(entry)) if entry.position > position => entry,
                // The group stops here, and meets any damage when it gets that far.
                Ok(Event::Wait(_)) | Err(_) => break,
                Ok(_) => continue,
            };
            let (name, transaction, change) = (&entry.table.name, entry.transaction, &entry.change);
            let record = Record { transaction, table: entry.table, change, position: Some(entry.position) };
            if change.op == Op::Ddl {
                source.follow(name, change, transaction.commit_scn);
                // It also meets a record that cannot be mapped.
                drop(mapper.map(record, |to, change| {
                    target.follow(&to.name, change, transaction.commit_scn);
                    Ok(())
                }));
            } else if change.op == Op::Truncate
                && transaction.kind == TransactionKind::Snapshot
                && source.is_named(name)
                && reloads.takes_rows_of(name)
            {
                let mut arrives = false;
                let outcome = mapper.map(record, |to, change| {
                    arrives |=
                        change.op == Op::Truncate && (target.is_named(&to.name) || to.name == *own_target);
                    Ok(())
                });
                // A `MAP` that names a column of old must be mended before the group gets there.
                if arrives || outcome.is_err() {
                    reloads.due.insert(own_target.clone(), Some(entry.position));
                    return Outlook::Reloaded;
                }
                reloads.passed_over.insert(table.source.name.clone(), entry.position);
                return Outlook::Overwritten;
            }
        }
        match source {
            Whereabouts::Named(name) if reloads.takes_rows_of(&name) => Outlook::Reloadable(name),
            _ => Outlook::OutOfReach,
        }
    }
}

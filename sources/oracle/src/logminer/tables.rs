//! Decides which table a row is about, and whether that table is captured.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use ddl::{Ddl, Statement};
use extract::UNKNOWN;
use foldhash::HashMap;
use trail::Stored;
use trail::model::{Scn, TableName};

use super::Row;
use super::captured::{is_captured, is_helper, is_oracles_own, may_capture_from};
use crate::capture::Capture;
use crate::catalog::TableId;
use crate::sql_redo::head_of;

pub(super) enum Subject {
    Captured(TableId),
    /// A captured table that was dropped or renamed before the row was mined, and is known by its number.
    Departed(TableId),
    /// A dropped table that is selected under its name in the recycle bin.
    Gone(TableId),
    /// A dropped table whose name is lost, and which may have been a captured one.
    Dropped(TableId),
    /// A user's table that no statement selects.
    Unselected(TableId),
    Other,
    /// The row does not say.
    Unknown,
}

fn table_of(capture: &mut Capture, row: &Row<'_>) -> Option<TableId> {
    // The statement is Oracle's own text, while a spreadsheet may have touched the columns beside it.
    let head = row.code.has_sql().then(|| head_of(row.sql).ok()).flatten();
    let given = Some((row.owner, row.table)).filter(|name| !name.0.is_empty() && !name.1.is_empty());
    let (owner, table) = head.map(|head| (head.owner, head.table)).or(given)?;
    Some(capture.table(row.pluggable_database(), owner, table))
}

/// Object numbers, which stay with a table whatever it is called. They count for each container.
#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct Objects {
    /// Of the captured tables and their partitions, and of other tables that were seen created.
    pub names: BTreeMap<(u32, u64), TableName>,
    /// A table with a higher number was created after what has been mined.
    pub newest: BTreeMap<u32, u64>,
}

impl Stored for Objects {
    const NAME: &'static str = "extract's list of object numbers";
    const TAG: [u8; 4] = *b"XOBJ";
    const VERSION: u16 = 1;
}

/// What a live source has accounted for. A number in [`Objects`] shows only that the table was seen.
#[derive(Default, Encode, Decode)]
pub(crate) struct Uptake {
    /// The tables whose rows were loaded, were mined from their creation on, or were not asked for.
    pub tables: BTreeSet<(u32, u64)>,
    /// A row of a new object has had no name, so that object was removed by this SCN.
    pub nameless_until: Option<Scn>,
    /// The SCN at which each table that is not accounted for was first listed.
    pub strangers: BTreeMap<(u32, u64), Scn>,
}

impl Stored for Uptake {
    const NAME: &'static str = "extract's list of the tables that it has taken up";
    const TAG: [u8; 4] = *b"XTKN";
    const VERSION: u16 = 1;
}

#[derive(Default)]
pub(crate) struct Tables {
    pub objects: Objects,
    pub uptake: Uptake,
    /// The highest object number when the tables were first listed.
    pub highest_listed: u64,
    /// Whether a captured name has come with a number that is not known as that table's.
    pub has_met_stranger: bool,
    pub have_changed: bool,
    /// From this SCN on, `objects` has every captured table.
    pub listed_at: Option<Scn>,
    /// Whether rows bear their table's present name, which may not be the one that it had then.
    pub checks_names: bool,
    /// Captured tables that were created since a live source last took this list.
    pub created: Vec<TableName>,
    verdicts: HashMap<TableId, bool>,
}

impl Tables {
    pub fn add_objects(&mut self, container: u32, objects: &[u64], name: &TableName) {
        self.objects.names.extend(objects.iter().map(|object| ((container, *object), name.clone())));
        self.have_changed = true;
    }

    /// The first of the objects is the table itself.
    pub fn take_up(&mut self, container: u32, objects: &[u64], name: &TableName) {
        self.uptake.tables.extend(objects.first().map(|object| (container, *object)));
        self.add_objects(container, objects, name);
    }

    pub fn forget(&mut self, is_forgotten: impl Fn(&TableName) -> bool) {
        self.objects.names.retain(|_, name| !is_forgotten(name));
        self.uptake.tables.retain(|number| self.objects.names.contains_key(number));
        self.have_changed = true;
    }

    /// The names of the tables that were taken up.
    pub fn taken_up(&self) -> impl Iterator<Item = &TableName> {
        self.uptake.tables.iter().filter_map(|number| self.objects.names.get(number))
    }

    /// Whether DDL at this SCN may be what took the name of a row that was passed over.
    pub(super) fn may_have_missed_rows(&self, scn: Scn) -> bool {
        Some(scn) <= self.uptake.nameless_until
    }

    /// Comes with an SCN that was read after all rows so far were fetched.
    pub fn bound_nameless_rows(&mut self, now: Scn) {
        if let Some(until) = self.uptake.nameless_until.as_mut().filter(|until| **until > now) {
            (*until, self.have_changed) = (now, true);
        }
    }

    /// `named` is the table that the statement names, if that is known already.
    pub(super) fn of_change(
        &mut self,
        capture: &mut Capture,
        row: &Row<'_>,
        named: Option<TableId>,
    ) -> Subject {
        let Some(id) = named.or_else(|| table_of(capture, row)).or_else(|| self.by_number(capture, row))
        else {
            return if may_capture_from(capture, row.owner) { Subject::Unknown } else { Subject::Other };
        };
        let TableName { owner, name: table, .. } = capture.catalog.name(id);
        let purged =
            table.strip_prefix("OBJ# ").filter(|_| owner == UNKNOWN).and_then(|number| number.parse().ok());
        let is_dropped = purged.is_some() || table.starts_with("BIN$");
        let known =
            row.object.or(purged).and_then(|object| self.objects.names.get(&(row.id.container, object)));
        let is_known_so = known == Some(capture.catalog.name(id));
        if let Some(name) = known.filter(|_| !is_known_so && (is_dropped || self.checks_names)) {
            let earlier = capture.table(name.catalog.as_deref(), &name.owner, &name.name);
            self.has_met_stranger |= !is_dropped && self.is_captured(capture, id);
            return if self.is_captured(capture, earlier) {
                Subject::Departed(earlier)
            } else {
                Subject::Other
            };
        }
        if is_dropped {
            if purged > Some(self.highest_listed) {
                (self.uptake.nameless_until, self.have_changed) = (Some(Scn(u64::MAX)), true);
            }
            return self.of_nameless(capture, row, id);
        }
        if !self.is_captured(capture, id) {
            return if is_oracles_own(capture.catalog.name(id)) {
                Subject::Other
            } else {
                Subject::Unselected(id)
            };
        }
        if !is_known_so && let Some(object) = row.object {
            self.add_objects(row.id.container, &[object], capture.catalog.name(id));
            self.has_met_stranger = true;
        }
        Subject::Captured(id)
    }

    fn by_number(&self, capture: &mut Capture, row: &Row<'_>) -> Option<TableId> {
        let name = self.objects.names.get(&(row.id.container, row.object?))?;
        Some(capture.table(name.catalog.as_deref(), &name.owner, &name.name))
    }

    /// A dropped table of unknown number may have been a captured one only if it went before they were listed.
    fn of_nameless(&mut self, capture: &Capture, row: &Row<'_>, id: TableId) -> Subject {
        if self.listed_at.is_none_or(|listed| row.scn <= listed) {
            if self.is_captured(capture, id) {
                return Subject::Gone(id);
            }
            if may_capture_from(capture, &capture.catalog.name(id).owner) {
                return Subject::Dropped(id);
            }
        }
        Subject::Other
    }

    /// The statement names the table. LogMiner's columns give its owner, but for an index the index's name.
    pub(super) fn of_ddl(
        &mut self,
        capture: &mut Capture,
        row: &Row<'_>,
        parsed: Option<&Statement>,
    ) -> Subject {
        let default_owner = if row.owner.is_empty() { row.user } else { row.owner };
        let (owner, name, ddl) = match parsed {
            _ if row.info.starts_with("INTERNAL DDL") => return Subject::Other,
            None if row.table.is_empty() => return Subject::Other,
            None => (None, row.table, None),
            Some(Statement { table, ddl, .. }) => (table.owner.as_deref(), &*table.name, ddl.as_ref().ok()),
        };
        // The recycle bin's own renaming and purging.
        let is_in_bin = name.starts_with("BIN$");
        if is_in_bin && !matches!(ddl, Some(Ddl::Restore(_)))
            || matches!(&ddl, Some(Ddl::Rename(to)) if to.starts_with("BIN$"))
        {
            return Subject::Other;
        }
        let owner = owner.unwrap_or(default_owner);
        if owner.is_empty() {
            return Subject::Unknown;
        }
        let id = capture.table(row.pluggable_database(), owner, name);
        let (name, mut is_captured) = (capture.catalog.name(id).clone(), self.is_captured(capture, id));
        match (ddl, row.object) {
            (Some(Ddl::Create(_)), Some(object)) => {
                self.add_objects(row.id.container, &[object], &name);
                self.uptake.tables.extend(is_captured.then_some((row.id.container, object)));
                let newest = self.objects.newest.entry(row.id.container).or_default();
                *newest = object.max(*newest);
                self.created.extend((is_captured && self.listed_at.is_some()).then_some(name));
            }
            (Some(Ddl::Rename(to)), _) => {
                let to = capture.table(row.pluggable_database(), owner, to);
                self.rename(row, &name, capture.catalog.name(to));
                // Its record tells the targets of the rows that they lack.
                if !is_captured && self.is_captured(capture, to) {
                    is_captured = true;
                    let renamed =
                        self.objects.names.iter().filter(|(_, known)| *known == capture.catalog.name(to));
                    self.uptake.tables.extend(renamed.map(|(number, _)| *number));
                }
            }
            (Some(Ddl::Drop(_)), _) if !is_captured => self.forget(|known| *known == name),
            (Some(Ddl::Restore(to)), object) if is_in_bin || to.is_some() => {
                is_captured |= may_capture_from(capture, owner);
                if let Some(to) = to {
                    self.take_up(
                        row.id.container,
                        object.as_slice(),
                        &TableName { name: to.clone(), ..name },
                    );
                }
            }
            (Some(Ddl::Truncate { cascades: true }), _) => is_captured |= may_capture_from(capture, owner),
            (Some(Ddl::PartitionRows(Some(other))), _) => {
                is_captured |= capture.catalog.selects(&other.beside(&name))
            }
            _ => {}
        }
        match is_captured {
            true => Subject::Captured(id),
            false if is_oracles_own(capture.catalog.name(id)) => Subject::Other,
            false => Subject::Unselected(id),
        }
    }

    /// A rename that is read again must not move a later table of the old name.
    fn rename(&mut self, row: &Row<'_>, from: &TableName, to: &TableName) {
        let object = row.object.map(|object| (row.id.container, object));
        let is_read_again =
            object.and_then(|object| self.objects.names.get(&object)).is_some_and(|known| known != from);
        if !is_read_again {
            let is_moved = |(number, name): &(&(u32, u64), &mut TableName)| {
                **name == *from && object.is_none_or(|object| **number >= object)
            };
            self.objects.names.iter_mut().filter(is_moved).for_each(|(_, name)| name.clone_from(to));
        }
        self.add_objects(row.id.container, row.object.as_slice(), to);
    }

    fn is_captured(&mut self, capture: &Capture, id: TableId) -> bool {
        let verdict = || {
            let name = capture.catalog.name(id);
            let verdict = is_captured(name, capture.catalog.selections());
            if !verdict && is_helper(&name.name) {
                tracing::warn!(
                    "{name} is named as Oracle's own tables are, so a wildcard passes over it. To capture it, name it."
                );
            }
            verdict
        };
        capture.catalog.is_selected(id) && *self.verdicts.entry(id).or_insert_with(verdict)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let uptake = Uptake {
            tables: [(3, 70_001)].into(),
            nameless_until: Some(Scn(5000)),
            strangers: [((3, 70_002), Scn(6000))].into(),
        };
        testkit::assert_sample("extract-uptake-1", &[uptake]);
    }
}

//! The tables that were passed over while some statement had never selected anything, in case that is mended.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bincode::{Decode, Encode};
use trail::model::{TableName, UtcTime};

use super::{IdleStatements, PatternId, Sighting};

/// After this long a statement is taken for quiet, and no input is kept for it. A likely typo is still remembered.
const PATIENCE: Duration = Duration::from_secs(7 * 24 * 3600);
/// A backlog is stored with every commit, so it lists only so many tables; and more if a typo may concern them all.
const USUAL_TABLES: usize = 256;
const MOST_TABLES: usize = 4096;

/// One for each set of statements that began to run together, since none has missed what came before it.
/// `T` is what the group needs to go back to a table's first change.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Backlogs<T>(Vec<Backlog<T>>);

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
struct Backlog<T> {
    /// It also tells it from the others.
    since: UtcTime,
    idle: BTreeSet<PatternId>,
    are_all_idle: bool,
    tables: BTreeMap<TableName, PassedTable<T>>,
    /// Whether tables were passed over that it does not list.
    is_incomplete: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
struct PassedTable<T> {
    since: UtcTime,
    /// The idle statement that looks like a misspelling of its name.
    meant_by: Option<PatternId>,
    /// Whether a wildcard takes it elsewhere.
    is_selected: bool,
    first: T,
}

/// What mended statements have missed, of the backlog that began at `since`.
pub struct Due<T> {
    pub since: UtcTime,
    pub tables: Vec<(TableName, T)>,
    /// Whether they may have missed other tables too.
    pub is_incomplete: bool,
}

fn is_recent(since: UtcTime, now: UtcTime) -> bool {
    now.since(since) <= PATIENCE
}

impl<T> Default for Backlogs<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> Backlogs<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn pass_over(&mut self, sighting: &Sighting, first: &T, now: UtcTime) {
        let (idle, are_all_idle) = (self.unknown(&sighting.idle), sighting.are_all_idle);
        if !idle.is_empty() {
            let since = self.0.last().map_or(now, |last| now.max(UtcTime(last.since.0 + 1)));
            self.0.push(Backlog { since, idle, are_all_idle, tables: BTreeMap::new(), is_incomplete: false });
        }
        for backlog in self.0.iter_mut().filter(|backlog| !backlog.idle.is_disjoint(&sighting.idle)) {
            let meant_by = sighting.resembling.iter().copied().find(|id| backlog.idle.contains(id));
            let is_suspect = meant_by.is_some() || backlog.are_all_idle;
            let is_listed = sighting.table.as_ref().is_some_and(|table| backlog.tables.contains_key(table));
            if is_listed
                || meant_by.is_none() && sighting.is_selected
                || !is_suspect && !is_recent(backlog.since, now)
            {
                continue;
            }
            let room = if is_suspect || sighting.has_wildcard { MOST_TABLES } else { USUAL_TABLES };
            match sighting.table.clone().filter(|_| backlog.tables.len() < room) {
                Some(table) => {
                    let passed = PassedTable {
                        since: now,
                        meant_by,
                        is_selected: sighting.is_selected,
                        first: first.clone(),
                    };
                    backlog.tables.insert(table, passed);
                }
                None => backlog.is_incomplete = true,
            }
        }
    }

    fn unknown(&self, idle: &BTreeSet<PatternId>) -> BTreeSet<PatternId> {
        idle.iter().copied().filter(|id| self.0.iter().all(|backlog| !backlog.idle.contains(id))).collect()
    }

    /// These statements have selected their first change, so they have no typo.
    pub fn trust(&mut self, statements: &[PatternId]) {
        self.0.retain_mut(|backlog| {
            backlog.are_all_idle = false;
            backlog.idle.retain(|id| !statements.contains(id));
            !backlog.idle.is_empty()
        });
    }

    pub fn expire(&mut self, now: UtcTime) {
        for backlog in
            self.0.iter_mut().filter(|backlog| !backlog.are_all_idle && !is_recent(backlog.since, now))
        {
            backlog.tables.retain(|_, passed| passed.meant_by.is_some());
            backlog.is_incomplete = false;
        }
    }

    /// For a start, with the statements of each of the group's trails. `is_taken` says that a table now goes where
    /// it did not. If no statement was mended for that, it was merely added, and starts where the group is.
    pub fn take_due(
        &mut self,
        statements: &[&IdleStatements],
        is_taken: impl Fn(&TableName, &T) -> bool,
        now: UtcTime,
    ) -> Vec<Due<T>> {
        let present: BTreeSet<_> = statements
            .iter()
            .flat_map(|idle| idle.selection().patterns())
            .map(|pattern| pattern.id())
            .collect();
        let idle: BTreeSet<_> = statements.iter().flat_map(|idle| idle.ids()).collect();
        let (new, mut all) = (self.unknown(&idle), Vec::new());
        for backlog in &mut self.0 {
            let is_mended = !backlog.idle.is_subset(&present) || backlog.are_all_idle;
            let taken = backlog.tables.extract_if(.., |table, passed| is_taken(table, &passed.first));
            let due = taken
                .filter(|(_, passed)| is_mended || passed.meant_by.is_some() && is_recent(passed.since, now));
            let tables: Vec<_> = due.map(|(table, passed)| (table, passed.first)).collect();
            let mut new_patterns = statements
                .iter()
                .flat_map(|idle| idle.rules())
                .map(|rule| &rule.source)
                .filter(|pattern| new.contains(&pattern.id()));
            let is_incomplete = backlog.is_incomplete
                && is_mended
                && new_patterns.any(|pattern| {
                    !pattern.is_exact() || tables.iter().all(|(table, _)| !pattern.matches(table))
                });
            all.extend((is_incomplete || !tables.is_empty()).then_some(Due {
                since: backlog.since,
                tables,
                is_incomplete,
            }));

            // What takes a typo's place may be another.
            backlog.idle.retain(|id| idle.contains(id));
            backlog.idle.extend(new.iter().filter(|_| is_mended));
            for (table, passed) in &mut backlog.tables {
                passed.meant_by = statements
                    .iter()
                    .flat_map(|idle| idle.resembling(table))
                    .find(|id| backlog.idle.contains(id));
            }
        }
        self.0.retain(|backlog| !backlog.idle.is_empty());
        all
    }

    /// When each began that has something to go back for.
    pub fn in_use(&self) -> impl Iterator<Item = UtcTime> {
        self.0
            .iter()
            .filter(|backlog| backlog.is_incomplete || !backlog.tables.is_empty())
            .map(|backlog| backlog.since)
    }

    /// What a likely typo has missed of late, so that its input is to be kept. Each comes with its backlog's beginning.
    pub fn held(&self, now: UtcTime) -> impl Iterator<Item = (UtcTime, &T)> {
        self.0.iter().flat_map(move |backlog| {
            let is_held = move |passed: &&PassedTable<T>| {
                let is_meant = passed.meant_by.is_some_and(|id| backlog.idle.contains(&id));
                (backlog.are_all_idle || is_meant) && !passed.is_selected && is_recent(passed.since, now)
            };
            backlog.tables.values().filter(is_held).map(|passed| (backlog.since, &passed.first))
        })
    }

    pub fn firsts(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flat_map(|backlog| backlog.tables.values_mut()).map(|passed| &mut passed.first)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Selection;

    fn day(number: i64) -> UtcTime {
        UtcTime(number * 24 * 3600 * 1_000_000)
    }

    /// `APP.ITEMS` is busy.
    fn statements(others: &[&str]) -> IdleStatements {
        let selection = Selection::from_patterns(&[&["APP.ITEMS"], others].concat()).unwrap();
        let mut idle = IdleStatements::new(&selection, &BTreeSet::new());
        idle.see(&TableName::new("APP", "ITEMS"));
        idle
    }

    /// Starts with these statements on that day, and passes over a change of each table. Gives what is due, with the
    /// day of its first change.
    fn run(
        backlogs: &mut Backlogs<i64>,
        patterns: &[&str],
        today: i64,
        tables: &[&str],
    ) -> Vec<(String, i64)> {
        let idle = statements(patterns);
        let due = backlogs.take_due(&[&idle], |table, _| idle.selection().selects(table), day(today));
        for table in tables {
            backlogs.pass_over(
                &idle.sight(Some(&TableName::new("APP", *table))).unwrap(),
                &today,
                day(today),
            );
        }
        backlogs.expire(day(today));
        due.into_iter().flat_map(|due| due.tables).map(|(table, first)| (table.name, first)).collect()
    }

    #[test]
    fn a_typo_has_its_own_beginning_and_its_own_week_beside_a_quiet_statement() {
        let mut backlogs = Backlogs::default();
        run(&mut backlogs, &["APP.HOLIDAYS"], 0, &["ORDERS"]);
        assert_eq!(backlogs.held(day(0)).count(), 0);
        run(&mut backlogs, &["APP.HOLIDAYS", "APP.PURCHASES"], 6, &["ORDERS"]);
        run(&mut backlogs, &["APP.HOLIDAYS", "APP.SALES"], 9, &["ORDERS"]);
        assert_eq!(run(&mut backlogs, &["APP.HOLIDAYS", "APP.ORDERS"], 12, &[]), [("ORDERS".to_owned(), 6)]);
    }

    #[test]
    fn after_a_week_a_statement_is_quiet_and_a_likely_typo_is_remembered_but_holds_nothing() {
        let mut backlogs = Backlogs::default();
        run(&mut backlogs, &["APP.HOLIDAYS", "APP.ORDRES"], 0, &["ORDERS", "LOG"]);
        assert_eq!((backlogs.held(day(7)).count(), backlogs.held(day(8)).count()), (1, 0));
        run(&mut backlogs, &["APP.HOLIDAYS", "APP.ORDRES"], 8, &["LOG"]);
        run(&mut backlogs, &["APP.HOLIDAYS", "APP.ORDRES"], 9, &["LOG"]);
        assert_eq!(run(&mut backlogs, &["APP.LOG", "APP.ORDERS"], 30, &[]), [("ORDERS".to_owned(), 0)]);
    }

    #[test]
    fn tables_beyond_the_limit_are_known_to_be_missing() {
        let names: Vec<_> = (0..300).map(|number| format!("T{number}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        for (typo, mended, outcome) in [
            ("APX.*", "APP.T*", (300, false)),
            ("APP.OTHER", "APP.T1", (1, false)),
            ("APP.OTHER", "APP.T299", (0, true)),
        ] {
            let (mut backlogs, idle) = (Backlogs::default(), statements(&[mended]));
            run(&mut backlogs, &[typo], 0, &names);
            let due = backlogs.take_due(&[&idle], |table, _| idle.selection().selects(table), day(1));
            assert_eq!((due[0].tables.len(), due[0].is_incomplete), outcome, "{mended}");
        }
    }
}

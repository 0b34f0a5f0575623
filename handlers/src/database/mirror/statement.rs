//! The SQL for one action on rows that have certain columns.

use trail::sql::quoted;

use super::finding::Finder;
use super::plan::Plan;
use super::stage::{GONE, KEPT, stage_of};
use crate::database::batch::{Statement, quoted_list};
use crate::net_effect::Identity;

/// A column's parts in a statement. The written values are bound first, and then those that are compared.
pub const WRITTEN: u8 = 1;
pub const EQUALS: u8 = 2;
pub const IS_NULL: u8 = 4;
/// SQLite allows an expression a depth of 1,000, and each `AND` adds one.
const TESTS_IN_BRACKETS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Insert,
    /// Inserts the row, or puts it in place of the one that has its key.
    Upsert,
    Update,
    Delete,
    /// Fails if there is such a row.
    ExpectNone,
    Truncate,
    /// These put a row into the table's stage: a new one, one with its new values, or one that is to go.
    StageNew,
    StageKept,
    StageGone,
}

impl Action {
    /// Whether [`super::plan::Work::number`] is its last value.
    pub fn takes_number(self, identity: &Identity) -> bool {
        match self {
            Self::Update | Self::Delete => !identity.has_key(),
            other => matches!(other, Self::StageKept | Self::StageGone),
        }
    }
}

pub fn conjunction(tests: &[String]) -> String {
    let groups: Vec<_> =
        tests.chunks(TESTS_IN_BRACKETS).map(|tests| format!("({})", tests.join(" AND "))).collect();
    if groups.is_empty() { "1 = 1".to_owned() } else { groups.join(" AND ") }
}

pub fn build(plan: &Plan, action: Action, shape: &[u8]) -> Statement {
    let having =
        |parts: u8| (0..plan.columns.len()).filter(|index| shape[*index] & parts != 0).collect::<Vec<_>>();
    let (written, compared) = (having(WRITTEN), having(EQUALS));
    let one = Builder {
        plan,
        action,
        written: &written,
        compared: &compared,
        null: &having(IS_NULL),
        has_arrays: false,
    };
    let key_among = |columns: &[usize], offset: usize, prefix: &str| {
        let places = columns.iter().zip(offset..).filter(|(index, _)| plan.identity.identifies(**index));
        places
            .map(|(index, place)| (format!("{prefix}{}", plan.table.columns[*index].name), place))
            .collect::<Vec<_>>()
    };
    // One statement for many rows needs an index, and a key of which each has one row.
    let is_for_arrays = plan.dialect.has_arrays()
        && plan.identity.has_key()
        && one.null.is_empty()
        && (action == Action::Upsert || !compared.is_empty() && plan.finder == Finder::Index);
    let for_arrays = is_for_arrays.then(|| Builder { has_arrays: true, ..one }.sql());
    if let Action::Insert | Action::Upsert | Action::StageNew = action {
        let insert = Statement { for_arrays, key: key_among(&written, 0, ""), ..one.insert() };
        return if action == Action::Upsert { Statement { sql: one.sql(), ..insert } } else { insert };
    }
    let mut key = key_among(&compared, written.len(), "");
    if plan.identity.has_key() {
        key.extend(key_among(&written, 0, "new "));
    }
    let expected_rows = (action != Action::Truncate).then_some(u64::from(action != Action::ExpectNone));
    Statement { sql: one.sql(), copy_into: None, for_arrays, expected_rows, key }
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    plan: &'a Plan,
    action: Action,
    written: &'a [usize],
    compared: &'a [usize],
    null: &'a [usize],
    has_arrays: bool,
}

impl Builder<'_> {
    fn name(&self, column: usize) -> String {
        quoted(&self.plan.columns[column].name)
    }

    /// Values count from 1.
    fn place(&self, number: usize) -> String {
        if self.has_arrays {
            format!("\"redotrail${number}\"")
        } else {
            self.plan.dialect.placeholder(number)
        }
    }

    fn value(&self, column: usize, number: usize) -> String {
        self.plan.columns[column].cast_of(&self.place(number))
    }

    fn written_values(&self) -> impl Iterator<Item = (usize, String)> {
        self.written.iter().zip(1..).map(|(column, number)| (*column, self.value(*column, number)))
    }

    fn compared_values(&self) -> impl Iterator<Item = (usize, String)> {
        self.compared
            .iter()
            .zip(self.written.len() + 1..)
            .map(|(column, number)| (*column, self.value(*column, number)))
    }

    fn number(&self) -> String {
        format!("CAST({} AS bigint)", self.place(self.written.len() + self.compared.len() + 1))
    }

    /// The rows that the arrays make, after `word`.
    fn arrays(&self, word: &str) -> String {
        let count = self.written.len()
            + self.compared.len()
            + usize::from(self.action.takes_number(&self.plan.identity));
        let lists: Vec<_> = (1..=count)
            .map(|number| format!("unnest(${number}::text[]) AS {}", self.place(number)))
            .collect();
        if self.has_arrays {
            format!("{word} (SELECT {}) AS \"redotrail$rows\"", lists.join(", "))
        } else {
            String::new()
        }
    }

    fn insert(&self) -> Statement {
        let table =
            if self.action == Action::StageNew { stage_of(self.plan) } else { self.plan.relation.sql() };
        let insert =
            Statement::insert(&table, self.written.iter().map(|column| &*self.plan.columns[*column].name));
        let Some(into) = &insert.copy_into else { return insert };
        let overriding = self.plan.dialect.overriding();
        Statement { sql: insert.sql.replacen(into, &format!("{into}{overriding}"), 1), ..insert }
    }

    fn sql(&self) -> String {
        let table = self.plan.relation.sql();
        match self.action {
            Action::Insert | Action::StageNew => self.insert().sql,
            Action::Upsert => self.upsert(),
            Action::Update => {
                let mut assignments: Vec<_> = self
                    .written_values()
                    .map(|(column, value)| format!("{} = {value}", self.name(column)))
                    .collect();
                // With nothing to write, the row must still be there.
                assignments.extend(self.written.is_empty().then(|| format!("{0} = {0}", self.name(0))));
                format!(
                    "UPDATE {table} SET {}{} WHERE {}",
                    assignments.join(", "),
                    self.arrays(" FROM"),
                    self.rows()
                )
            }
            Action::Delete => format!("DELETE FROM {table}{} WHERE {}", self.arrays(" USING"), self.rows()),
            Action::ExpectNone => {
                format!("SELECT 1 FROM {table}{} WHERE {} LIMIT 1", self.arrays(","), self.condition())
            }
            // Unlike TRUNCATE, this leaves readers their snapshots.
            Action::Truncate => format!("DELETE FROM {table}"),
            Action::StageKept | Action::StageGone => self.staging(),
        }
    }

    fn upsert(&self) -> String {
        let (plan, insert) = (self.plan, self.insert());
        let (Some(into), true) = (&insert.copy_into, plan.identity.has_key()) else { return insert.sql };
        let values = self.written_values().map(|(_, value)| value).collect::<Vec<_>>().join(", ");
        let rows = if self.has_arrays {
            format!("SELECT {values}{}", self.arrays(" FROM"))
        } else {
            format!("VALUES ({values})")
        };
        let assignments: Vec<_> =
            self.written.iter().map(|column| format!("{0} = excluded.{0}", self.name(*column))).collect();
        let key = quoted_list(plan.identifying().map(|(_, column)| &*column.name));
        let overriding = plan.dialect.overriding();
        format!(
            "INSERT INTO {into}{overriding} {rows} ON CONFLICT ({key}) DO UPDATE SET {}",
            assignments.join(", ")
        )
    }

    /// The stage has the table's columns, then the key as it was, the row's fate and its number.
    fn staging(&self) -> String {
        let plan = self.plan;
        let new: foldhash::HashMap<_, _> =
            self.written_values().map(|(column, value)| (&plan.columns[column].name, value)).collect();
        let columns = plan
            .stored_columns
            .iter()
            .map(|column| new.get(&column.name).cloned().unwrap_or_else(|| quoted(&column.name)));
        let list = columns
            .chain(plan.identifying().map(|(column, _)| self.name(column)))
            .collect::<Vec<_>>()
            .join(", ");
        let fate = if self.action == Action::StageKept { KEPT } else { GONE };
        let (stage, table, number) = (stage_of(plan), plan.relation.sql(), self.number());
        format!(
            "INSERT INTO {stage} SELECT {list}, {fate}, {number} FROM {table}{} WHERE {}",
            self.arrays(","),
            self.condition()
        )
    }

    fn condition(&self) -> String {
        let mut tests = Vec::new();
        for (column, value) in self.compared_values() {
            let (name, target) = (self.name(column), &self.plan.columns[column]);
            let is_by_text = !self.plan.identity.has_key()
                && target.needs_text_to_compare(&self.plan.table.columns[column]);
            tests.extend((target.is_comparable || !is_by_text).then(|| format!("{name} = {value}")));
            tests.extend(is_by_text.then(|| format!("concat({name}) = concat({value})")));
        }
        tests.extend(self.null.iter().map(|column| format!("{} IS NULL", self.name(*column))));
        if let Finder::Digest(columns) = &self.plan.finder {
            let values: foldhash::HashMap<_, _> = self.compared_values().collect();
            let value = |column: &usize| {
                values.get(column).cloned().unwrap_or_else(|| self.plan.columns[*column].cast_of("NULL"))
            };
            let own = self
                .plan
                .dialect
                .digest(&columns.iter().map(|column| self.name(*column)).collect::<Vec<_>>());
            let sought = self.plan.dialect.digest(&columns.iter().map(value).collect::<Vec<_>>());
            tests.extend(own.zip(sought).map(|(own, sought)| format!("{own} = {sought}")));
        }
        conjunction(&tests)
    }

    /// With no key it picks some of the equal rows, and none if it matters which.
    fn rows(&self) -> String {
        let (plan, condition) = (self.plan, self.condition());
        if plan.identity.has_key() {
            return condition;
        }
        let (equals, number) =
            (format!("FROM {} AS t WHERE {condition}", plan.relation.sql()), self.number());
        let some = plan.dialect.among(&format!("{equals} LIMIT {number}"), plan.features.has_partitions);
        let mut is_unseen = vec![true; plan.columns.len()];
        self.compared.iter().chain(self.null).for_each(|column| is_unseen[*column] = false);
        let unseen = (0..plan.columns.len()).filter(|column| is_unseen[*column]);
        let unseen = unseen
            .map(|column| format!("CAST({} AS text)", self.name(column)))
            .collect::<Vec<_>>()
            .join(", ");
        if unseen.is_empty() {
            return some;
        }
        format!(
            "{some} AND ((SELECT count(*) {equals}) = {number} \
             OR (SELECT count(*) FROM (SELECT DISTINCT {unseen} {equals}) AS kinds) = 1)"
        )
    }
}

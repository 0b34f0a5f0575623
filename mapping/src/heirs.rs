//! The tables that have taken a protected table's rows, by a renaming, a copy or an exchange. Statements go
//! by names, so a wildcard would pass such a table in the clear. The DDL is read only once, so they are stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use bincode::{Decode, Encode};
use params::{Rule, Selection};
use trail::model::{Projection, SchemaChange, TableDef, TableName, upper_case};
use trail::{CheckpointFile, Error, IoContext, Result, Stored, disk};

use crate::plan::{Plan, fits};

/// What a protecting statement asks of a table that it does not name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
struct Claim {
    table: TableName,
    /// The table pattern of the statement. The claim lapses once no protecting statement has it. That of
    /// [`Extent::Unknown`] is empty, as it concerns them all.
    pattern: String,
    extent: Extent,
    /// Follows the table's name in a message.
    cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
enum Extent {
    /// The columns that the statement withholds.
    Same,
    /// The same, unless the table has a statement of its own. Only its name suggests that it will get the rows.
    Likely,
    /// A withheld column has this name now.
    Column(String),
    /// The values may be in any column, so the table needs a statement of its own.
    Any,
    /// Its rows come from a table that is not selected, whose own DDL may never have arrived.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
struct Record {
    claims: BTreeSet<Claim>,
    /// For each pattern, the epoch of the group's position before which the trail has been searched.
    searched: BTreeMap<String, u64>,
    /// For each pattern whose statement lists what it keeps, the columns that it has been seen to leave out.
    left_out: BTreeMap<String, BTreeSet<String>>,
}

impl Stored for Record {
    const NAME: &'static str = "record of the tables that took protected rows";
    const TAG: [u8; 4] = *b"HEIR";
    const VERSION: u16 = 1;
}

pub(super) struct Heirs {
    /// Each protecting statement, with its pattern.
    rules: Vec<(Arc<Rule>, String)>,
    record: Record,
    file: Option<CheckpointFile<Record>>,
}

impl Heirs {
    pub fn new(selection: &Selection) -> Self {
        let protecting = selection.rules.iter().filter(|rule| rule.withholds_any());
        let rules = protecting.map(|rule| (rule.clone(), rule.source.to_string())).collect();
        Self { rules, record: Record::default(), file: None }
    }

    pub fn keep_in(&mut self, path: PathBuf) -> Result<()> {
        if !self.rules.is_empty() {
            self.record = self.file.insert(CheckpointFile::new(disk::os(), path)).load()?.unwrap_or_default();
        }
        Ok(())
    }

    /// The trails of one extract share the file, so it may have more than this copy.
    fn store(&mut self) -> Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        let mut stored = file.load()?.unwrap_or_default();
        stored.claims.extend(self.record.claims.iter().cloned());
        let own = self.rules.iter().filter_map(|(_, pattern)| self.record.searched.get_key_value(pattern));
        stored.searched.extend(own.map(|(pattern, epoch)| (pattern.clone(), *epoch)));
        stored.left_out.extend(self.record.left_out.clone());
        let folder = disk::folder_of(file.path());
        disk::os().create_dir(folder).doing("create", folder)?;
        file.store(&stored)
    }

    /// Whether the statement names an heir, or a table that has one.
    pub fn involve(&self, rule: &Rule) -> bool {
        let pattern = rule.source.to_string();
        self.record.claims.iter().any(|claim| claim.pattern == pattern || rule.source.matches(&claim.table))
    }

    pub fn are_searched(&self, epoch: u64) -> bool {
        self.rules.iter().all(|(_, pattern)| self.record.searched.get(pattern) == Some(&epoch))
    }

    pub fn set_searched(&mut self, epoch: u64) -> Result<()> {
        self.record.searched.extend(self.rules.iter().map(|(_, pattern)| (pattern.clone(), epoch)));
        self.store()
    }

    /// Says whether the change of `table` has made a new heir.
    pub fn follow(
        &mut self,
        selection: &Selection,
        table: &TableName,
        change: &SchemaChange,
    ) -> Result<bool> {
        if self.rules.is_empty() {
            return Ok(false);
        }
        let known = self.record.claims.len();
        for (rule, pattern) in &self.rules {
            let found =
                ProtectionScope { selection, rule, pattern, record: &self.record }.after(table, change);
            self.record.claims.extend(found);
        }
        let parents = match change {
            SchemaChange::RenameTable { from, .. } => std::slice::from_ref(from),
            SchemaChange::CopyRows { from, .. } => from,
            _ => &[],
        };
        let mut parents = parents.iter().map(|parent| parent.beside(table));
        if let Some(parent) = parents.find(|parent| !parent.owner.is_empty() && !selection.selects(parent)) {
            let cause = format!("takes the rows of {parent}, whose origin is not known");
            self.record.claims.insert(Claim {
                table: table.clone(),
                pattern: String::new(),
                extent: Extent::Unknown,
                cause,
            });
        }
        if self.record.claims.len() == known { Ok(false) } else { self.store().map(|()| true) }
    }

    /// Notes which of the table's columns its statements leave out by not listing them.
    pub fn observe(&mut self, table: &TableDef, plans: &[Plan]) {
        for Plan { rule, .. } in plans.iter().filter(|plan| plan.rule.lists_what_it_keeps()) {
            let names = table.columns.iter().map(|column| &column.name).filter(|name| rule.withholds(name));
            self.record.left_out.entry(rule.source.to_string()).or_default().extend(names.cloned());
        }
    }

    /// Fails if one of the table's plans would reveal what it has inherited.
    pub fn check(&self, selection: &Selection, table: &TableDef, plans: &[Plan]) -> Result<()> {
        // In a replicat, a table that has a protected target may have a clear one beside it.
        let is_beside = |plan: &Plan| {
            !selection.is_one_trail
                && !plan.rule.withholds_any()
                && plans
                    .iter()
                    .any(|other| other.rule.withholds_any() && other.target.name != plan.target.name)
        };
        let bound = || plans.iter().filter(|plan| !plan.rule.is_unprotected && !is_beside(plan));
        for Claim { pattern, extent, cause, .. } in
            self.record.claims.iter().filter(|claim| claim.is_of(&table.name))
        {
            for (rule, own) in
                self.rules.iter().filter(|(_, own)| own == pattern || *extent == Extent::Unknown)
            {
                let scope = ProtectionScope { selection, rule, pattern: own, record: &self.record };
                let revealing = |is_secret: &dyn Fn(&str) -> bool, spares_named: bool| {
                    let mut plans = bound().filter(|plan| !(spares_named && plan.rule.source.is_exact()));
                    plans.find_map(|plan| {
                        let mut columns = table.columns.iter().enumerate();
                        let (_, column) =
                            columns.find(|(at, column)| is_secret(&column.name) && plan.reveals(*at))?;
                        Some((format!("its column {} is", column.name), plan))
                    })
                };
                let is_known_secret =
                    |name: &str| fits(rule, table) && scope.is_known_to_withhold(name) == Some(true);
                let leak = match extent {
                    Extent::Same => revealing(&|name| rule.withholds(name), false),
                    Extent::Likely => revealing(&is_known_secret, true),
                    Extent::Unknown => revealing(&is_known_secret, false),
                    Extent::Column(new) => revealing(&|name| name == new, false),
                    Extent::Any => bound()
                        .find(|plan| !plan.rule.source.is_exact() || !plan.rule.withholds_any())
                        .map(|plan| ("any of its columns may hold what is".to_owned(), plan))
                        .or_else(|| revealing(&|name| scope.is_known_to_withhold(name) == Some(true), false)),
                };
                if let Some((what, plan)) = leak {
                    let (name, here, there) = (&table.name, &rule.place, &plan.rule.place);
                    return Err(Error::usage(format!(
                        "{name} {cause}, and {what} protected at {here}, but {there} would pass it on in the clear"
                    ))
                    .hint(format!(
                        "Protect it in a statement for {name} alone, with IFEXISTS, and start again. To let it pass \
                         in the clear, end that statement with UNPROTECTED."
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Claim {
    /// An empty owner stands for any, and containers are compared only if both have one.
    fn is_of(&self, table: &TableName) -> bool {
        let TableName { catalog, owner, name, .. } = &self.table;
        *name == table.name
            && (*owner == table.owner || table.owner.is_empty())
            && catalog.as_ref().zip(table.catalog.as_ref()).is_none_or(|(one, other)| one == other)
    }
}

/// What one statement protects: the tables that it names, and its claims on others.
struct ProtectionScope<'a> {
    selection: &'a Selection,
    rule: &'a Arc<Rule>,
    pattern: &'a str,
    record: &'a Record,
}

impl ProtectionScope<'_> {
    /// The claims that a change of `table` brings about.
    fn after(&self, table: &TableName, change: &SchemaChange) -> Vec<Claim> {
        let shown = |parent: &TableName| {
            if parent.owner.is_empty() { parent.name.clone() } else { parent.to_string() }
        };
        let takes = |parent: &TableName| format!("takes the rows of {}", shown(parent));
        let inherit =
            |parent: &TableName, heir: &TableName| self.claims_on(heir, self.extents(parent), &takes(parent));
        match change {
            SchemaChange::RenameTable { from, to } => inherit(&from.beside(table), &to.beside(table)),
            SchemaChange::Restore { from, .. } if from.beside(table) != *table => {
                inherit(&from.beside(table), table)
            }
            SchemaChange::RowsChangedWithoutRedo { exchanged: Some(tables) } => {
                let [one, other] = tables.each_ref().map(|named| named.beside(table));
                [inherit(&one, &other), inherit(&other, &one)].concat()
            }
            SchemaChange::CopyRows { from, projection } => {
                let copy = |source: &TableName| match projection {
                    Projection::SameNames => inherit(source, table),
                    _ if self.extents(source).is_empty() || self.withholds_nothing() => Vec::new(),
                    Projection::Naming(names) if !names.iter().any(|name| self.withholds(source, name)) => {
                        Vec::new()
                    }
                    _ => self.claims_on(
                        table,
                        [Extent::Any],
                        &format!("is made by a query of {}", shown(source)),
                    ),
                };
                from.iter().flat_map(|source| copy(&source.beside(table))).collect()
            }
            SchemaChange::Create => match self.rule.source.owner_and_table() {
                Some((_, own)) if is_named_after(&upper_case(&table.name), &upper_case(&own)) => {
                    self.claims_on(table, [Extent::Likely], &format!("is made like {}", self.pattern))
                }
                _ => Vec::new(),
            },
            SchemaChange::RenameColumn { from: old, to: new }
                if self.withholds(table, old) && !self.rule.withholds(new) =>
            {
                self.claims_on(table, [Extent::Column(new.clone())], &format!("has renamed {old}"))
            }
            _ => Vec::new(),
        }
    }

    /// `None` for a statement that lists what it keeps, until its table has been seen.
    fn is_known_to_withhold(&self, column: &str) -> Option<bool> {
        if !self.rule.withholds(column) || !self.rule.lists_what_it_keeps() {
            return Some(self.rule.withholds(column));
        }
        self.record.left_out.get(self.pattern).map(|names| names.contains(column))
    }

    fn withholds_nothing(&self) -> bool {
        self.record.left_out.get(self.pattern).is_some_and(BTreeSet::is_empty)
    }

    fn extents(&self, table: &TableName) -> Vec<Extent> {
        let is_named = self.rule.source.may_match(table)
            && (table.owner.is_empty()
                || self.selection.rules_for(table).iter().any(|rule| Arc::ptr_eq(rule, self.rule)));
        let claims =
            self.record.claims.iter().filter(|claim| claim.pattern == self.pattern && claim.is_of(table));
        claims.map(|claim| claim.extent.clone()).chain(is_named.then_some(Extent::Same)).collect()
    }

    fn withholds(&self, table: &TableName, column: &str) -> bool {
        self.extents(table).iter().any(|extent| match extent {
            Extent::Same => self.is_known_to_withhold(column) != Some(false),
            Extent::Likely | Extent::Unknown => self.is_known_to_withhold(column) == Some(true),
            Extent::Column(name) => name == column,
            Extent::Any => true,
        })
    }

    fn claims_on(
        &self,
        heir: &TableName,
        extents: impl IntoIterator<Item = Extent>,
        cause: &str,
    ) -> Vec<Claim> {
        let is_needed = |extent: &Extent| {
            !matches!(extent, Extent::Same | Extent::Likely) || !self.rule.source.matches(heir)
        };
        let claim = |extent| Claim {
            table: heir.clone(),
            pattern: self.pattern.to_owned(),
            extent,
            cause: cause.to_owned(),
        };
        extents.into_iter().filter(is_needed).map(claim).collect()
    }
}

/// As `ORDERS_NEW`, `TMP_ORDERS` and `ORDERS2` are after `ORDERS`.
fn is_named_after(name: &str, original: &str) -> bool {
    name.match_indices(original).any(|(at, _)| {
        !name[..at].ends_with(char::is_alphabetic)
            && !name[at + original.len()..].starts_with(char::is_alphabetic)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let claim = |extent| Claim {
            table: TableName::new("APP", "U"),
            pattern: "APP.T".into(),
            extent,
            cause: "takes the rows of APP.T".into(),
        };
        let claims =
            [Extent::Same, Extent::Likely, Extent::Column("PAN".into()), Extent::Any, Extent::Unknown]
                .map(claim)
                .into();
        let left_out = [("APP.T".into(), ["CARD".into()].into())].into();
        testkit::assert_sample(
            "heirs-1",
            &[Record { claims, left_out, searched: [("APP.T".into(), 7)].into() }],
        );
    }
}

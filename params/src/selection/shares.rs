//! Which share of each table's rows a group's statements take, by `@RANGE`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;

use bincode::{Decode, Encode};
use trail::Stored;
use trail::model::TableName;

use super::pattern::Name;
use super::{Pattern, Rule, Selection, Switches};
use crate::expression::{ColumnName, Kind, Slot};
use crate::{Params, Place};

/// The statements of each of a group's trails, or of a replicat.
#[derive(Debug, PartialEq, Encode, Decode)]
pub struct Shares(Vec<Statements>);

impl Stored for Shares {
    const NAME: &'static str = "group's record of its shares";
    const TAG: [u8; 4] = *b"SHAR";
    const VERSION: u16 = 1;
}

/// Names are in capitals, so that they match as PostgreSQL's do.
#[derive(Debug, PartialEq, Encode, Decode)]
struct Statements {
    rules: Vec<(Pattern, Option<Name>, Share)>,
    exclusions: Vec<Pattern>,
    spares_named_tables: bool,
}

/// One statement's. It is empty for all rows.
type Share = Vec<Range>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
struct Range {
    index: u64,
    total: u64,
    columns: Vec<String>,
    /// The statement's `KEYCOLS`, if it hashes the key.
    key: Vec<String>,
}

/// What one target of a table gets. The target's name is left out, as another name changes no share.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Portion<'a> {
    trail: usize,
    shares: BTreeSet<&'a Share>,
}

/// In words.
#[derive(Debug)]
pub struct ShareChange {
    pub table: String,
    pub old: String,
    pub new: String,
}

impl Shares {
    pub fn of(params: &Params) -> Self {
        let selections = params.extract.outputs.iter().map(|output| &output.selection);
        Self(selections.chain([&params.replicat.selection]).map(Statements::of).collect())
    }

    /// Among how many its ranges share.
    pub fn totals(&self) -> BTreeSet<u64> {
        let rules = self.0.iter().flat_map(|statements| &statements.rules);
        rules.flat_map(|(.., share)| share).map(|range| range.total).collect()
    }

    /// A table of which `new` takes other rows. A further table or target is no change.
    pub fn change_to(&self, new: &Self) -> Option<ShareChange> {
        if self == new || self.totals().is_empty() && new.totals().is_empty() {
            return None;
        }
        // Nothing says which tables a regular expression matches.
        let regexes = [self, new].map(Self::regex_statements);
        if regexes[0] != regexes[1] {
            let [old, new] = ["one set of statements", "another"].map(str::to_owned);
            return Some(ShareChange { table: "the tables of its REGEX".to_owned(), old, new });
        }
        let selections = [self, new].map(|shares| Vec::from_iter(shares.0.iter().map(Statements::selection)));
        let (mut dropped, mut gained) = (Vec::new(), BTreeSet::new());
        for table in Pattern::examples(self.patterns().chain(new.patterns())) {
            let (old, new) = (self.portions(&selections[0], &table), new.portions(&selections[1], &table));
            let (lost, added) = (without(&old, &new), without(&new, &old));
            if old.is_empty() {
                gained.insert(new);
            } else if new.is_empty() {
                dropped.push((table, old));
            } else if !lost.is_empty() && lost.iter().chain(&added).any(Portion::is_partial) {
                return Some(ShareChange::new(&table, &old, &new));
            }
        }
        // Where another table has got the same share, a misspelt name was mended.
        let is_given_up =
            |old: &Vec<Portion<'_>>| old.iter().any(Portion::is_partial) && !gained.contains(old);
        dropped.iter().find(|(_, old)| is_given_up(old)).map(|(table, old)| ShareChange::new(table, old, &[]))
    }

    fn patterns(&self) -> impl Iterator<Item = &Pattern> {
        self.0.iter().flat_map(Statements::each).map(|(pattern, _)| pattern)
    }

    fn regex_statements(&self) -> Vec<(&Pattern, Option<&Share>)> {
        self.0.iter().flat_map(Statements::each).filter(|(pattern, _)| pattern.is_regex()).collect()
    }

    /// In order.
    fn portions(&self, selections: &[Selection], table: &TableName) -> Vec<Portion<'_>> {
        let mut portions = BTreeMap::new();
        for (trail, (statements, selection)) in self.0.iter().zip(selections).enumerate() {
            for rule in selection.rules_for(table) {
                let empty = || Portion { trail, shares: BTreeSet::new() };
                let portion = portions.entry((trail, rule.target_of(table))).or_insert_with(empty);
                portion.shares.insert(&statements.rules[rule.place.line as usize].2);
            }
        }
        let mut portions = Vec::from_iter(portions.into_values());
        portions.sort();
        portions
    }
}

/// Each of `others` takes one equal portion away.
fn without<'a>(portions: &[Portion<'a>], others: &[Portion<'a>]) -> Vec<Portion<'a>> {
    let mut rest = portions.to_vec();
    for other in others {
        if let Ok(at) = rest.binary_search(other) {
            rest.remove(at);
        }
    }
    rest
}

impl Statements {
    fn of(selection: &Selection) -> Self {
        let statement = |rule: &Arc<Rule>| {
            (rule.source.in_capitals(), rule.target.as_ref().map(Name::in_capitals), share_of(rule))
        };
        Self {
            rules: selection.rules.iter().map(statement).collect(),
            exclusions: selection.exclusions.iter().map(Pattern::in_capitals).collect(),
            spares_named_tables: selection.spares_named_tables,
        }
    }

    /// An exclusion has no share.
    fn each(&self) -> impl Iterator<Item = (&Pattern, Option<&Share>)> {
        let rules = self.rules.iter().map(|(pattern, _, share)| (pattern, Some(share)));
        rules.chain(self.exclusions.iter().map(|pattern| (pattern, None)))
    }

    /// It selects as they did. A rule's line is its index in `rules`.
    fn selection(&self) -> Selection {
        let file: Arc<Path> = Path::new("").into();
        let rules = (0..).zip(&self.rules).map(|(line, (source, target, _))| {
            let rule = Rule::new(Place { file: file.clone(), line }, source.clone(), Switches::default());
            Arc::new(Rule { target: target.clone(), ..rule })
        });
        let selection = Selection::new(rules.collect(), self.exclusions.as_slice().into());
        Selection { spares_named_tables: self.spares_named_tables, ..selection }
    }
}

fn share_of(rule: &Rule) -> Share {
    let text = |name: &ColumnName| name.text.clone();
    let nodes = rule.filters.iter().flat_map(|filter| filter.condition.nodes());
    let ranges = nodes.filter_map(|node| {
        let Kind::Range { index, total } = node.kind else { return None };
        let columns: Vec<_> = node.slots().map(|Slot(slot)| text(&rule.names[slot])).collect();
        let key = rule.key.iter().flatten().filter(|_| columns.is_empty()).map(text).collect();
        Some(Range { index, total, columns, key })
    });
    ranges.collect()
}

impl Portion<'_> {
    fn is_partial(&self) -> bool {
        self.shares.iter().any(|share| !share.is_empty())
    }
}

impl ShareChange {
    fn new(table: &TableName, old: &[Portion<'_>], new: &[Portion<'_>]) -> Self {
        let words = |share: &&Share| match &share[..] {
            [] => "all rows".to_owned(),
            ranges => Vec::from_iter(ranges.iter().map(Range::to_string)).join(" with "),
        };
        let [old, new] = [old, new].map(|portions| match portions {
            [] => "no rows".to_owned(),
            _ => Vec::from_iter(portions.iter().flat_map(|portion| &portion.shares).map(words)).join(" and "),
        });
        Self { table: table.to_string(), old, new }
    }
}

impl Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns: String = self.columns.iter().flat_map(|column| [", ", column]).collect();
        write!(f, "@RANGE ({}, {}{columns})", self.index, self.total)?;
        if self.key.is_empty() { Ok(()) } else { write!(f, " by KEYCOLS ({})", self.key.join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Program;

    /// `;` parts the statements. `<1, 2>` is a filter by that range, and the target is `dw.*` unless one is named.
    fn shares(statements: &str) -> Shares {
        let statement = |text: &str| match text.trim() {
            exclusion if exclusion.starts_with("MAPEXCLUDE") => format!("{exclusion}\n"),
            map => {
                let target = if map.contains("TARGET") { "" } else { ", TARGET dw.*" };
                format!("MAP {}{target};\n", map.replace('<', ", FILTER (@RANGE (").replace('>', "))"))
            }
        };
        let text = format!("REPLICAT r\n{}", statements.split(';').map(statement).collect::<String>());
        let params = Params::parse(Path::new(""), Path::new("r.prm"), &text, Program::Replicat).unwrap();
        assert_eq!(params.replicat.selection.rules.len(), text.matches("MAP ").count(), "{text}");
        Shares::of(&params)
    }

    #[test]
    fn edits_that_move_no_row_are_no_change() {
        for (old, new) in [
            ("app.a <1, 2>", "APP.A <1,2>"),
            ("app.a <1, 2>", "app.a <1, 2>; app.b <1, 3>; app.c"),
            ("app.a <1, 2>; app.b", "app.a <1, 2>"),
            ("app.a <1, 2>", "app.* <1, 2>"),
            ("app.a <1, 2>; app.b", "app.a* <1, 2>; app.b*"),
            ("app.* <1, 2>", "app.* <1, 2>; app.a <1, 2>"),
            ("app.ordres <1, 2>", "app.orders <1, 2>"),
            ("app.a <1, 2>", "app.a, TARGET dw.b <1, 2>"),
            ("app.a <1, 2>", "app.a <1, 2>; app.a, TARGET dw.all"),
            ("app.a <1, 2, v>", "app.a, KEYCOLS (k) <1, 2, v>"),
            ("REGEX 'APP.T.' <1, 2>", "REGEX 'APP.T.' <1, 2>; other.a"),
            ("REGEX 'APP.T.'", "REGEX 'APP.U.'"),
        ] {
            let change = shares(old).change_to(&shares(new));
            assert!(change.is_none(), "{old} to {new}: {change:?}");
        }
    }

    #[test]
    fn another_share_of_some_table_is_named() {
        let half = "@RANGE (1, 2)";
        for (old, new, expected) in [
            ("app.a <1, 2>", "app.a <1, 3>", ["APP.A", half, "@RANGE (1, 3)"]),
            ("app.a <1, 2>", "app.a <2, 2>", ["APP.A", half, "@RANGE (2, 2)"]),
            ("app.a <1, 2>", "app.a <1, 2, id>", ["APP.A", half, "@RANGE (1, 2, ID)"]),
            ("app.a <1, 2>", "app.a, KEYCOLS (v) <1, 2>", ["APP.A", half, "@RANGE (1, 2) by KEYCOLS (V)"]),
            ("app.a <1, 2>", "app.a", ["APP.A", half, "all rows"]),
            ("app.a", "app.a <1, 2>", ["APP.A", "all rows", half]),
            ("app.a <1, 2>", "app.* <1, 3>", ["APP.A", half, "@RANGE (1, 3)"]),
            ("app.* <1, 2>", "app.* <1, 2>; app.a", ["APP.A", half, "all rows"]),
            ("app.* <1, 2>; app.a", "app.* <1, 2>", ["APP.A", "all rows", half]),
            ("app.* <1, 2>", "app.* <1, 2>; \"app\".\"a\"", ["APP.A", half, "all rows"]),
            ("app.* <1, 2>", "MAPEXCLUDE app.a; app.* <1, 2>", ["APP.A", half, "no rows"]),
            ("app.* <1, 2>", "app.* <1, 2>; *.a", ["APP.A", half, "all rows and @RANGE (1, 2)"]),
            (
                "app.a <1, 2>",
                "app.a <1, 2>; app.a <2, 2>",
                ["APP.A", half, "@RANGE (1, 2) and @RANGE (2, 2)"],
            ),
            (
                "app.a <1, 2>; app.a, TARGET dw.b <1, 2>",
                "app.a <1, 2>",
                ["APP.A", "@RANGE (1, 2) and @RANGE (1, 2)", half],
            ),
            (
                "REGEX 'APP.T.' <1, 2>",
                "REGEX 'APP.T.' <1, 3>",
                ["the tables of its REGEX", "one set of statements", "another"],
            ),
        ] {
            let change = shares(old).change_to(&shares(new)).unwrap_or_else(|| panic!("{old} to {new}"));
            assert_eq!([change.table, change.old, change.new], expected, "{old} to {new}");
        }
    }

    #[test]
    fn the_record_of_version_1_is_read() {
        let statements = "MAPEXCLUDE app.x; app.a <1, 2, id>; app.*, KEYCOLS (k) <2, 3>; REGEX 'B.T.'";
        testkit::assert_sample("shares-1", &[shares(statements)]);
    }
}

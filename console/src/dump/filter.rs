//! Which changes `trail dump` shows.

use std::collections::HashMap;
use std::sync::Arc;

use clap::Args;
use glob::{MatchOptions, Pattern};
use jiff::tz::TimeZone;
use trail::model::{Op, Row, Scn, TableDef, TableName, TxId, UtcTime};
use trail::{Entry, Error, Result};

use super::search::{self, Condition};

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Only this table: OWNER.NAME or NAME, with * and ? (may be repeated)
    #[arg(long = "table", value_name = "TABLE")]
    tables: Vec<Pattern>,
    /// Only these operations: insert, update, delete, truncate, ddl, read
    #[arg(long = "op", value_name = "OP", value_delimiter = ',', value_parser = parse_op)]
    ops: Vec<Op>,
    /// Only this transaction, as usn.slot.sqn (may be repeated)
    #[arg(long = "xid", value_name = "XID")]
    xids: Vec<TxId>,
    /// Only commits at this SCN, or in a range that includes its ends: 100..200, 100.. or ..200
    #[arg(long, value_name = "SCN", value_parser = parse_scns)]
    scn: Option<(Scn, Scn)>,
    /// Only commits at or after this time, such as '2024-05-01 10:00:00'; local unless it ends in Z or an offset
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<UtcTime>,
    /// Only commits before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<UtcTime>,
    /// Only rows that have or had this value, such as ID=42 or CITY=NULL (may be repeated; one image must meet all)
    #[arg(long = "where", value_name = "COLUMN=VALUE")]
    conditions: Vec<Condition>,
    /// Only changes with this text in any value or in their statement
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    contains: Option<String>,
}

fn parse_op(text: &str) -> Result<Op> {
    let found = Op::ALL.into_iter().find(|op| op.name().eq_ignore_ascii_case(text));
    found.ok_or_else(|| Error::usage(format!("choose among {}", Op::ALL.map(Op::name).join(", "))))
}

fn parse_scns(text: &str) -> Result<(Scn, Scn)> {
    let Some((low, high)) = text.split_once("..") else { return text.parse().map(|scn| (scn, scn)) };
    let or = |text: &str, open: u64| if text.is_empty() { Ok(Scn(open)) } else { text.parse() };
    let (low, high) = (or(low, 0)?, or(high, u64::MAX)?);
    if low <= high { Ok((low, high)) } else { Err(Error::usage("the range ends before it begins")) }
}

fn parse_time(text: &str) -> Result<UtcTime> {
    UtcTime::parse(text, &TimeZone::system())
}

impl Filter {
    pub fn matcher(&self) -> Matcher<'_> {
        Matcher { filter: self, verdicts: HashMap::new() }
    }

    pub fn admits_table(&self, name: &TableName) -> bool {
        if self.tables.is_empty() {
            return true;
        }
        let spellings = [name.name.clone(), format!("{}.{}", name.owner, name.name), name.to_string()];
        let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        self.tables.iter().any(|pattern| spellings.iter().any(|name| pattern.matches_with(name, any_case)))
    }
}

pub struct Matcher<'a> {
    filter: &'a Filter,
    /// By the definition's address, which the entry keeps from being reused.
    verdicts: HashMap<usize, Verdict>,
}

struct Verdict {
    table: Arc<TableDef>,
    /// The column of each condition. `None` if the table is left out.
    columns: Option<Vec<Option<usize>>>,
}

impl Matcher<'_> {
    pub fn admits(&mut self, entry: &Entry<'_>) -> bool {
        let (filter, transaction) = (self.filter, entry.transaction);
        (filter.ops.is_empty() || filter.ops.contains(&entry.change.op))
            && (filter.xids.is_empty() || filter.xids.contains(&transaction.xid))
            && filter.scn.is_none_or(|(low, high)| (low..=high).contains(&transaction.commit_scn))
            && filter.since.is_none_or(|since| transaction.commit_time >= since)
            && filter.until.is_none_or(|until| transaction.commit_time < until)
            && ((filter.tables.is_empty() && filter.conditions.is_empty()) || self.admits_row(entry))
            && filter.contains.as_ref().is_none_or(|text| search::contains(&entry.change, text))
    }

    fn admits_row(&mut self, Entry { table, change, .. }: &Entry<'_>) -> bool {
        let Filter { conditions, .. } = self.filter;
        let verdict = self.verdicts.entry(Arc::as_ptr(table).addr()).or_insert_with(|| {
            let columns = || conditions.iter().map(|condition| condition.column_in(table)).collect();
            Verdict { table: Arc::clone(table), columns: self.filter.admits_table(&table.name).then(columns) }
        });
        let Some(columns) = &verdict.columns else { return false };
        let meets_all = |row: Row<'_>| {
            conditions.iter().zip(columns).all(|(condition, column)| {
                column.is_some_and(|at| condition.holds(row.get(at), &table.columns[at].data_type))
            })
        };
        conditions.is_empty() || search::images(change).any(meets_all)
    }

    /// A mistyped name or value must not look like a value that does not occur.
    pub fn check_conditions(&self) -> Result<()> {
        let searched =
            || self.verdicts.values().filter_map(|verdict| Some((&verdict.table, verdict.columns.as_ref()?)));
        for (index, condition) in
            self.filter.conditions.iter().enumerate().filter(|_| searched().next().is_some())
        {
            let types: Vec<_> = searched()
                .filter_map(|(table, columns)| Some(&table.columns[columns[index]?].data_type))
                .collect();
            let column = &condition.column;
            let Some(first) = types.first() else {
                return Err(Error::usage(format!("no table that was searched has a column {column}"))
                    .hint("`--headers -n 1` with `--table` shows a table's columns."));
            };
            if !types.iter().any(|data_type| condition.fits(data_type)) {
                return Err(Error::usage(format!("{column} is a {first}, and the value is none"))
                    .hint("Write a number as -10.5, a time as '2024-05-01 10:00:00.25', and bytes in hex."));
            }
        }
        Ok(())
    }
}

//! Which changes `trail dump` shows.

use std::sync::Arc;

use clap::Args;
use glob::{MatchOptions, Pattern};
use jiff::tz::TimeZone;
use trail::model::{Op, Scn, TableDef, TxId, UtcTime};
use trail::{Entry, Error, Result};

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
        Matcher { filter: self, verdicts: Vec::new() }
    }

    fn admits_table(&self, table: &TableDef) -> bool {
        let name = &table.name;
        let spellings = [name.name.clone(), format!("{}.{}", name.owner, name.name), name.to_string()];
        let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        self.tables.iter().any(|pattern| spellings.iter().any(|name| pattern.matches_with(name, any_case)))
    }
}

pub struct Matcher<'a> {
    filter: &'a Filter,
    verdicts: Vec<(Arc<TableDef>, bool)>,
}

impl Matcher<'_> {
    pub fn admits(&mut self, entry: &Entry<'_>) -> bool {
        let (filter, transaction) = (self.filter, entry.transaction);
        (filter.ops.is_empty() || filter.ops.contains(&entry.change.op))
            && (filter.xids.is_empty() || filter.xids.contains(&transaction.xid))
            && filter.scn.is_none_or(|(low, high)| (low..=high).contains(&transaction.commit_scn))
            && filter.since.is_none_or(|since| transaction.commit_time >= since)
            && filter.until.is_none_or(|until| transaction.commit_time < until)
            && (filter.tables.is_empty() || self.admits_table(entry.table))
    }

    fn admits_table(&mut self, table: &Arc<TableDef>) -> bool {
        if let Some((_, verdict)) = self.verdicts.iter().find(|(known, _)| Arc::ptr_eq(known, table)) {
            return *verdict;
        }
        let verdict = self.filter.admits_table(table);
        self.verdicts.push((Arc::clone(table), verdict));
        verdict
    }
}

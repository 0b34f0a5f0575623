//! `STATS`, in GGSCI's layout.

use glob::{MatchOptions, Pattern};
use groups::text::{local_time, printable, size};
use groups::{Ask, Counts, Period, Program, Status, TableCounts};
use trail::Result;
use trail::model::Op;

use super::Shell;
use super::select::wildcard;
use super::words::Words;
use crate::group::Group;

const NOTHING: &str = "No database operations have been performed.";

#[derive(Default)]
struct Request {
    periods: Vec<Period>,
    tables: Option<Pattern>,
    totals_only: bool,
    /// The unit's name, and its seconds.
    rate: Option<(&'static str, f64)>,
    reset: bool,
}

pub fn stats(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let groups = shell.select(words)?.groups;
    of(shell, &groups, words)
}

pub fn of(shell: &mut Shell<'_>, groups: &[Group], words: &mut Words) -> Result<()> {
    let request = Request::parse(words)?;
    shell.for_each(groups, |shell, group| {
        let status = shell.request("STATS", group)?;
        shell.out.line(request.report(group.program, &status))?;
        if request.reset {
            groups::send(shell.home, &group.name, Ask::ResetLatest)?;
        }
        Ok(())
    })
}

impl Request {
    fn parse(words: &mut Words) -> Result<Self> {
        let mut request = Self::default();
        let options = ["TOTAL", "DAILY", "HOURLY", "LATEST", "RESET", "TABLE", "TOTALSONLY", "REPORTRATE"];
        while let Some(option) = words.option(&options)? {
            match option {
                "RESET" => request.reset = true,
                "TABLE" | "TOTALSONLY" => {
                    request.totals_only |= option == "TOTALSONLY";
                    request.tables = Some(wildcard(&words.value("a table, or *.*")?)?);
                }
                "REPORTRATE" => {
                    request.rate = Some(match words.one_of(&["HR", "MIN", "SEC"])? {
                        "HR" => ("hour", 3600.0),
                        "MIN" => ("minute", 60.0),
                        _ => ("second", 1.0),
                    });
                }
                period => request
                    .periods
                    .extend(Period::ALL.into_iter().find(|known| name(*known).eq_ignore_ascii_case(period))),
            }
        }
        if request.periods.is_empty() {
            request.periods = Period::ALL.to_vec();
        }
        Ok(request)
    }

    fn report(&self, program: Program, status: &Status) -> String {
        let any_case = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
        let is_asked = |table: &&TableCounts| {
            let matches = |pattern: &Pattern| {
                [&table.source, &table.target].iter().any(|name| pattern.matches_with(name, any_case))
            };
            self.tables.as_ref().is_none_or(matches)
        };
        let tables: Vec<_> = status.statistics.tables().filter(is_asked).collect();
        let mut text = format!("\nStart of Statistics at {}.\n\n", local_time(status.updated));
        if program == Program::Extract {
            text.extend(status.outputs.keys().map(|trail| format!("Output to {}:\n\n", printable(trail))));
        }
        if tables.is_empty() && status.shipped_bytes > 0 {
            text += &format!("{} have been shipped, and no table counted.\n\n", size(status.shipped_bytes));
        } else if tables.is_empty() {
            text += &format!("{NOTHING}\n\n");
        } else if self.totals_only {
            text += "Cumulative totals for specified table(s):\n\n";
            text += &self.blocks(status, |period| tables.iter().map(|table| table.during(period)).sum());
        } else {
            let verb = if program == Program::Extract { "Extracting" } else { "Replicating" };
            for table in tables {
                text +=
                    &format!("{verb} from {} to {}:\n\n", printable(&table.source), printable(&table.target));
                text += &self.blocks(status, |period| table.during(period));
            }
        }
        for table in status.statistics.unselected().filter(is_asked).filter(|_| !self.totals_only) {
            text += &format!("Passing over {}, which no statement selects:\n\n", printable(&table.source));
            text += &self.blocks(status, |period| table.during(period));
        }
        text + "End of Statistics."
    }

    fn blocks(&self, status: &Status, counts_in: impl Fn(Period) -> Counts) -> String {
        let mut text = String::new();
        for period in &self.periods {
            let (since, counts) = (status.statistics.since(*period), counts_in(*period));
            text += &format!("*** {} statistics since {} ***\n", name(*period), local_time(since));
            if counts.operations() + counts.discards() == 0 {
                text += &format!("\n        {NOTHING}\n\n");
                continue;
            }
            let is_listed =
                |op: &Op| matches!(op, Op::Insert | Op::Update | Op::Delete) || counts.of(*op) > 0;
            let ops = Op::ALL.into_iter().filter(is_listed).map(|op| (format!("{op}s"), counts.of(op)));
            for (what, count) in ops
                .chain([("discards".into(), counts.discards()), ("operations".into(), counts.operations())])
            {
                let elapsed = status.updated.since(since).as_secs_f64().max(1.0);
                let (label, figure) = match self.rate {
                    Some((unit, seconds)) => {
                        (format!("Total {what}/{unit}:"), count as f64 * seconds / elapsed)
                    }
                    None => (format!("Total {what}"), count as f64),
                };
                text += &format!("        {label:35}{figure:20.2}\n");
            }
            text += "\n";
        }
        text
    }
}

fn name(period: Period) -> &'static str {
    match period {
        Period::Total => "Total",
        Period::Daily => "Daily",
        Period::Hourly => "Hourly",
        Period::Latest => "Latest",
    }
}

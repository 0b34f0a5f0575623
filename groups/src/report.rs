//! The counts in a group's report: a line for each `REPORTCOUNT`, and the summary.

use std::time::{Duration, Instant};

use params::Every;
use trail::model::{Op, UtcTime};

use crate::text::{clock, local_time, plural, size};
use crate::{Period, Status};

pub(crate) struct ReportCount {
    every: Every,
    with_rate: bool,
    started: Instant,
    /// When the last line was written, and its count.
    last: (Instant, u64),
}

impl ReportCount {
    pub fn new(every: Every, with_rate: bool, now: Instant) -> Self {
        Self { every, with_rate, started: now, last: (now, 0) }
    }

    pub fn line_if_due(&mut self, records: u64, now: Instant) -> Option<String> {
        let (then, before) = self.last;
        let is_due = match self.every {
            Every::Records(step) => records.checked_div(step) > before.checked_div(step),
            Every::Time(period) => now - then >= period,
        };
        if !is_due {
            return None;
        }
        self.last = (now, records);
        let mut line = format!("{records:>16} records processed as of {}", local_time(UtcTime::now()));
        if self.with_rate {
            let (rate, delta) =
                (per_second(records, now - self.started), per_second(records - before, now - then));
            line += &format!(" (rate {rate},delta {delta})");
        }
        Some(line)
    }
}

fn per_second(count: u64, elapsed: Duration) -> u64 {
    (count as f64 / elapsed.as_secs_f64().max(1e-6)) as u64
}

/// The counts and the rate so far, for the report.
pub(crate) fn summary(status: &Status) -> String {
    let (total, elapsed) = (status.statistics.total(), status.updated.since(status.started));
    let mut text = format!(
        "\nRun time statistics at {}: {} in {} ({} a second), {}\n",
        local_time(status.updated),
        plural(total.operations(), "operation"),
        clock(elapsed),
        per_second(total.operations(), elapsed),
        plural(total.discards(), "discard"),
    );
    if status.shipped_bytes > 0 {
        text += &format!(
            "Shipped {} ({} a second)\n",
            size(status.shipped_bytes),
            size(status.shipped_bytes / elapsed.as_secs().max(1))
        );
    }
    for table in status.statistics.tables() {
        let counts = table.during(Period::Total);
        text += &format!("From table {} to {}:\n", table.source, table.target);
        let ops = Op::ALL.map(|op| (format!("{op}s"), counts.of(op)));
        for (what, count) in ops.into_iter().chain([("discards".to_owned(), counts.discards())]) {
            text.extend((count > 0).then(|| format!("       # {what:>12}: {count:>12}\n")));
        }
    }
    text.extend(
        status.statistics.unselected_listing(usize::MAX).map(|listing| format!("Not selected: {listing}\n")),
    );
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_due_at_each_step_and_gives_both_rates() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut by_records = ReportCount::new(Every::Records(100), true, start);
        assert_eq!(by_records.line_if_due(99, at(1)), None);
        assert!(by_records.line_if_due(120, at(2)).unwrap().ends_with("(rate 60,delta 60)"));
        assert_eq!(by_records.line_if_due(199, at(3)), None);
        assert!(by_records.line_if_due(200, at(4)).unwrap().ends_with("(rate 50,delta 40)"));

        let mut by_time = ReportCount::new(Every::Time(Duration::from_secs(60)), false, start);
        assert_eq!(by_time.line_if_due(5, at(59)), None);
        assert!(by_time.line_if_due(5, at(60)).unwrap().trim().starts_with("5 records processed as of"));
    }
}

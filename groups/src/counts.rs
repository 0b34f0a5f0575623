//! Counts by table and operation. Counting is one atomic addition; all else happens when someone asks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bincode::{Decode, Encode};
use trail::model::{Op, UtcTime};

use crate::text::{local_time, plural, printable};

const DISCARDS: usize = Op::ALL.len();
const SLOTS: usize = DISCARDS + 1;

/// Counts for one pair of source and target table. Keep it beside the table's other cached facts.
#[derive(Clone, Debug, Default)]
pub struct TableCounter(Arc<[AtomicU64; SLOTS]>);

impl TableCounter {
    #[inline]
    pub fn add(&self, op: Op, count: u64) {
        self.0[op as usize].fetch_add(count, Ordering::Relaxed);
    }

    pub(crate) fn add_discard(&self) {
        self.0[DISCARDS].fetch_add(1, Ordering::Relaxed);
    }

    fn read(&self) -> Counts {
        Counts(std::array::from_fn(|slot| self.0[slot].load(Ordering::Relaxed)))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Counts([u64; SLOTS]);

impl Counts {
    pub fn of(&self, op: Op) -> u64 {
        self.0[op as usize]
    }

    pub fn discards(&self) -> u64 {
        self.0[DISCARDS]
    }

    /// Without the discards.
    pub fn operations(&self) -> u64 {
        self.0[..DISCARDS].iter().sum()
    }

    fn minus(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|slot| self.0[slot] - earlier.0[slot]))
    }
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, next| Self(std::array::from_fn(|slot| sum.0[slot] + next.0[slot])))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// Since the group started.
    Total,
    Daily,
    Hourly,
    /// Since the last reset.
    Latest,
}

impl Period {
    pub const ALL: [Self; 4] = [Self::Total, Self::Daily, Self::Hourly, Self::Latest];
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct TableCounts {
    pub source: String,
    pub target: String,
    periods: [Counts; 4],
}

impl TableCounts {
    pub fn during(&self, period: Period) -> Counts {
        self.periods[period as usize]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Statistics {
    since: [UtcTime; 4],
    /// A table that no statement selects has an empty target.
    tables: Vec<TableCounts>,
}

impl Statistics {
    pub fn since(&self, period: Period) -> UtcTime {
        self.since[period as usize]
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableCounts> {
        self.tables.iter().filter(|table| !table.target.is_empty())
    }

    /// The tables whose changes were read and that no statement selects.
    pub fn unselected(&self) -> impl Iterator<Item = &TableCounts> {
        self.tables.iter().filter(|table| table.target.is_empty())
    }

    /// `12 changes of APP.T, 1 of APP.U and 30 of 9 more tables`, the busiest first.
    pub fn unselected_listing(&self, named: usize) -> Option<String> {
        let count = |table: &TableCounts| table.during(Period::Total).operations();
        let mut tables: Vec<_> =
            self.unselected().map(|table| (count(table), printable(&table.source))).collect();
        tables.sort_by_key(|(count, _)| std::cmp::Reverse(*count));
        let ((most, first), others) = tables.split_first()?;
        let (listed, rest) = others.split_at(others.len().min(named - 1));
        let mut text = format!("{} of {first}", plural(*most, "change"));
        text.extend(listed.iter().map(|(count, table)| format!(", {count} of {table}")));
        let changes: u64 = rest.iter().map(|(count, _)| count).sum();
        text.extend(
            (!rest.is_empty())
                .then(|| format!(" and {changes} of {}", plural(rest.len() as u64, "more table"))),
        );
        Some(text)
    }

    pub fn total(&self) -> Counts {
        self.tables().map(|table| table.during(Period::Total)).sum()
    }
}

pub(crate) struct Counters {
    since: [UtcTime; 4],
    /// Each counter with what it read when each period began.
    tables: BTreeMap<(String, String), (TableCounter, [Counts; 4])>,
}

impl Counters {
    pub fn new(now: UtcTime) -> Self {
        Self { since: [now; 4], tables: BTreeMap::new() }
    }

    pub fn counter(&mut self, source: String, target: String) -> TableCounter {
        self.tables.entry((source, target)).or_default().0.clone()
    }

    pub fn operations(&self) -> u64 {
        let selected = self.tables.iter().filter(|((_, target), _)| !target.is_empty());
        selected.map(|(_, (counter, _))| counter.read().operations()).sum()
    }

    pub fn restart(&mut self, period: Period, now: UtcTime) {
        self.since[period as usize] = now;
        for (counter, bases) in self.tables.values_mut() {
            bases[period as usize] = counter.read();
        }
    }

    /// Begins a new hour or day if the host's clock has.
    pub fn follow_clock(&mut self, now: UtcTime) {
        let shown = local_time(now);
        for (period, digits) in [(Period::Daily, "YYYY-MM-DD".len()), (Period::Hourly, "YYYY-MM-DD HH".len())]
        {
            if local_time(self.since[period as usize])[..digits] != shown[..digits] {
                self.restart(period, now);
            }
        }
    }

    pub fn statistics(&self) -> Statistics {
        let tables = self.tables.iter().map(|((source, target), (counter, bases))| {
            let now = counter.read();
            TableCounts {
                source: source.clone(),
                target: target.clone(),
                periods: bases.map(|base| now.minus(base)),
            }
        });
        Statistics { since: self.since, tables: tables.collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_counts_from_its_own_start() {
        const HOUR: i64 = 3_600_000_000;
        let noon = UtcTime::parse("2024-05-01 12:00:00", &jiff::tz::TimeZone::system()).unwrap();
        let mut counters = Counters::new(noon);
        let counter = counters.counter("A.T".into(), "B.T".into());
        counter.add(Op::Insert, 1);
        counters.follow_clock(UtcTime(noon.0 + 24 * HOUR));
        counter.add(Op::Insert, 10);
        counters.follow_clock(UtcTime(noon.0 + 25 * HOUR));
        counter.add(Op::Insert, 100);
        counters.restart(Period::Latest, noon);
        counter.add(Op::Insert, 1000);
        let table = &counters.statistics().tables[0];
        assert_eq!(Period::ALL.map(|period| table.during(period).of(Op::Insert)), [1111, 1110, 1100, 1000]);
    }
}

//! The CPU time of ten times the tables, and of ten times the trail files.

use workload::Shape;

use crate::measure::{Sample, in_turn};
use crate::mining::mine;
use crate::results::{Comparison, Target};
use crate::site::Site;
use crate::{Bench, Result};

const FEWER: u32 = 500;
/// For each table, and in the one transaction of each file.
const CHANGES_EACH: u32 = 8;

pub fn tenfold(bench: &Bench) -> Result<Vec<Comparison>> {
    let of_files = |_| Shape::Bench { transaction_rows: CHANGES_EACH };
    Ok(vec![
        compare(bench, "tables", Shape::Tables, "")?,
        compare(bench, "trail files", of_files, " --roll-size 4KiB")?,
    ])
}

fn compare(bench: &Bench, what: &str, shape: fn(u32) -> Shape, options: &str) -> Result<Comparison> {
    let cpu_seconds = |count: u32, run: usize| {
        let site = Site::generate(&bench.home, shape(count), (count * CHANGES_EACH) as usize)?;
        let samples = [
            mine(bench, &format!("site/logs --tables site/dictionary.json{options}"), site.exact)?,
            mine(bench, &format!("site/rows.jsonl --tables site/tables.sql{options}"), site.exact)?,
            site.deliver_to_files(&bench.home, &format!("g{}{count}{run}", &what[1..2]))?,
        ];
        Ok(Sample::of(samples.iter().filter_map(|sample| sample.cpu_seconds).sum()))
    };
    let samples =
        in_turn(bench.few_runs(), |run| cpu_seconds(10 * FEWER, run), |run| cpu_seconds(FEWER, run))?;
    let names = [10 * FEWER, FEWER].map(|count| format!("CPU time for {count} {what}"));
    Ok(Comparison::new("s", Target::AtMost(12.0), [&names[0], &names[1]], samples))
}

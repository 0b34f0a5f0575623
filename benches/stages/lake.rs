//! Parquet files beside pyarrow, and Iceberg tables beside those files.

use crate::fingerprint::Fingerprint;
use crate::home::output_of;
use crate::measure::{self, Sample, numbers};
use crate::results::{Comparison, Target};
use crate::{Bench, Result, others};

/// How many times the cache the index is in the second comparison.
const BEYOND_CACHE: u64 = 10;

pub fn parquet_and_iceberg(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, python) = (&bench.home, &testkit::services("install python")["PYTHON"]);
    let peer = |action: &str| {
        output_of(home.tool(python).arg(testkit::repository().join("benches/peers/lake.py")).arg(action))
    };
    let deliver = |group: &str, folder: &str, properties: &[&str]| {
        home.empty(folder)?;
        home.add_mapping_replicat(group, "dirdat", properties, "BENCH.*, TARGET BENCH.*")?;
        measure::replicat(home, group)
    };
    let iceberg = |group: &str, cache: &str| -> Result<Sample> {
        let sample = deliver(group, "lake", &["type=iceberg", "warehouseLocation=lake", cache])?;
        peer("compare").map(|_| sample)
    };
    let [mut files, mut pyarrow, mut tables, mut beyond_cache] = [const { Vec::new() }; 4];
    for run in 0..bench.runs {
        files.push(deliver(
            &format!("parq{run}"),
            "parquet",
            &["type=filewriter", "format=parquet", "pathMappingTemplate=parquet"],
        )?);
        let (times, mut found) = (numbers(&peer("write")?)?, Fingerprint::default());
        pyarrow.push(Sample { cpu_seconds: Some(times[1]), ..Sample::of(times[0]) });
        peer("export")?;
        others::read_json(&home.path("parquet.jsonl"), &mut found)?;
        found.expect(bench.inputs.flat)?;

        tables.push(iceberg(&format!("ice{run}"), "indexCacheSize=32m")?);
        let index_bytes = home.path(&format!("dirtmp/ICE{run}.out.index")).metadata()?.len();
        beyond_cache.push(iceberg(
            &format!("cold{run}"),
            &format!("indexCacheSize={}", (index_bytes / BEYOND_CACHE).max(64 << 10)),
        )?);
    }
    let name = format!("replicat to Parquet, {}k changes", bench.inputs.rows / 1000);
    let beside = "the same changes to Parquet";
    Ok(vec![
        Comparison::new(
            "s",
            Target::AtMost(2.0),
            [&name, "pyarrow, the same rows from memory"],
            (files.clone(), pyarrow),
        ),
        Comparison::new(
            "s",
            Target::AtMost(3.0),
            ["replicat to Iceberg, mixed changes", beside],
            (tables, files.clone()),
        ),
        Comparison::new(
            "s",
            Target::AtMost(3.0),
            ["Iceberg with an index of ten times its cache", beside],
            (beyond_cache, files),
        ),
    ])
}

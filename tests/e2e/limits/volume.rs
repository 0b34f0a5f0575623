//! Memory does not grow with a transaction's size, nor much with the number that are open.

use super::is_long;
use super::load::Load;
use super::stages::{Target, Usage, measure, mine_redo_logs, pass_through};
use crate::postgres_source::{Pipeline, contents};

const MAX_RESIDENT_MIB: f64 = 256.0;

fn assert_fits(load: &Load, short_targets: &[Target]) {
    use Target::*;
    let targets = if is_long() {
        &[Files, Parquet, Iceberg, Sqlite, Postgres, ChangeTable, Kafka, Hdfs]
    } else {
        short_targets
    };
    let mut usages = vec![mine_redo_logs(load)];
    usages.extend(pass_through(load, targets));
    println!("{load:?}");
    assert_all_fit(&usages);
}

fn assert_all_fit(usages: &[Usage]) {
    for Usage { stage, user_seconds, system_seconds, peak_mib } in usages {
        println!("| {stage} | {peak_mib:.0} MiB | {:.1} s |", user_seconds + system_seconds);
    }
    assert!(usages.iter().all(|usage| usage.peak_mib < MAX_RESIDENT_MIB), "{usages:#?}");
}

#[test]
fn one_large_transaction_passes_every_stage_in_bounded_memory() {
    let load = Load::of(1, if is_long() { 10_000_000 } else { 2000 });
    assert_fits(&load, &[Target::Files, Target::Iceberg, Target::Postgres, Target::Kafka]);
}

#[test]
fn many_open_transactions_pass_every_stage_in_bounded_memory() {
    let load = Load { are_open_at_once: true, ..Load::of(if is_long() { 100_000 } else { 400 }, 4) };
    assert_fits(&load, &[Target::Parquet, Target::Sqlite, Target::ChangeTable]);
}

#[test]
fn one_large_transaction_of_postgres_and_its_snapshot_are_captured_in_bounded_memory() {
    let pipeline = Pipeline::on("volume", "CREATE TABLE t (id int PRIMARY KEY, name text, at timestamptz)");
    let (home, rows) = (pipeline.home(), if is_long() { 10_000_000 } else { 2000 });
    let capture =
        |stage| measure(home, stage, &format!("extract paramfile {} --until-end", pipeline.file())).0;
    pipeline.capture(0);
    pipeline
        .run(&[&format!("INSERT INTO t SELECT n, md5(n::text), now() FROM generate_series(1, {rows}) n")]);
    let mut usages = vec![capture("extract, PostgreSQL")];
    usages.push(measure(home, "replicat, PostgreSQL mirror", "replicat run rep --until-end").0);
    assert_eq!(contents(&pipeline.target), contents(&pipeline.source));
    pipeline.reload("public.t");
    usages.push(capture("extract, PostgreSQL snapshot"));
    let verified = home.ok("trail verify dirdat/or").stdout.replace(',', "");
    // The table's creation and its reset are changes too.
    assert!(verified.contains(&format!(" {} changes", 2 * rows + 2)), "{verified}");
    assert_all_fit(&usages);
    drop(pipeline);
    testkit::services("stop postgres volume");
}

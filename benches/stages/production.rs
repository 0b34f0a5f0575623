//! Each stage on many tables of many shapes. None has a peer.

use workload::Shape;

use crate::kafka::Kafka;
use crate::measure::{self, Sample};
use crate::mining::mine;
use crate::others::rate;
use crate::postgres::Postgres;
use crate::results::Comparison;
use crate::site::Site;
use crate::{Bench, Result};

pub fn each_stage(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, changes) = (&bench.home, bench.inputs.rows / 4);
    let site = Site::generate(home, Shape::Production, changes)?;
    let stage = |name: &str, run: &dyn Fn(usize) -> Result<Sample>| {
        rate(bench, changes, (&format!("200 tables: {name}"), run))
    };
    let mut all = vec![
        stage("extract mine, JSON Lines", &|_| {
            mine(bench, "site/rows.jsonl --tables site/tables.sql", site.exact)
        })?,
        stage("extract mine, redo logs", &|_| {
            mine(bench, "site/logs --tables site/dictionary.json", site.exact)
        })?,
        stage("replicat to files, json", &|run| site.deliver_to_files(home, &format!("sitef{run}")))?,
    ];
    let kafka = Kafka::start(home)?;
    all.push(stage("replicat to Kafka, avro_op, exactly once", &|run| {
        let group = format!("sitek{run}");
        kafka.add_replicat(&group, "mined")?;
        home.settle()?;
        measure::replicat(home, &group)
            .and_then(|sample| kafka.expect_messages(&group, changes).map(|()| sample))
    })?);
    drop(kafka);
    let postgres = Postgres::start(home)?;
    all.push(stage("replicat to a PostgreSQL mirror", &|run| {
        mirror(bench, &site, &postgres, &format!("sitep{run}"))
    })?);
    Ok(all)
}

fn mirror(bench: &Bench, site: &Site, postgres: &Postgres<'_>, group: &str) -> Result<Sample> {
    bench.home.add_replicat(group, "mined", &["type=mirror", &format!("url={}", postgres.url())])?;
    postgres.ask("CHECKPOINT")?;
    let sample = measure::replicat(&bench.home, group)?;
    // Each table's number of rows, and the sum of the first column after its key.
    let (mut queries, mut expected) = (Vec::new(), String::new());
    for table in site.workload.tables() {
        let values = site.workload.rows(table).map(|row| row.get(1).to_string().parse::<u64>());
        let values = values.collect::<std::result::Result<Vec<_>, _>>()?;
        if !values.is_empty() {
            expected += &format!("{}|{}\n", values.len(), values.iter().sum::<u64>());
            queries.push(format!(
                "SELECT count(*), sum({}) FROM {group}.{};",
                table.columns[1].name, table.name.name
            ));
        }
    }
    if postgres.ask(&queries.concat())? == expected {
        Ok(sample)
    } else {
        Err("the mirror differs from the workload's tables".into())
    }
}

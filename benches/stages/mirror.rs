//! Mixed changes into a PostgreSQL mirror, beside a `COPY` of as many rows and beside PostgreSQL's own subscription.

use std::time::Duration;

use crate::measure::{self, Sample, numbers};
use crate::postgres::Postgres;
use crate::publisher::{PUBLICATION, Publisher, write_statements_and_rows};
use crate::results::{Comparison, Target};
use crate::{Bench, Result};

pub fn mixed_changes(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, changes, runs) = (&bench.home, bench.inputs.rows, bench.few_runs());
    let postgres = Postgres::start(home)?;
    write_statements_and_rows(bench)?;
    let (mut ours, mut copies, mut subscriptions) = (Vec::new(), Vec::new(), Vec::new());
    let mut source = None;
    for run in 0..runs {
        let (group, table) = (format!("mixed{run}"), format!("mixed{run}.items"));
        home.add_replicat(&group, "dirdat", &["type=mirror", &format!("url={}", postgres.url())])?;
        postgres.ask("CHECKPOINT")?;
        ours.push(measure::replicat(home, &group)?);

        postgres.ask(&format!("CREATE TABLE copied (LIKE {table} INCLUDING ALL); CHECKPOINT"))?;
        copies.push(measure::program(home, &postgres.psql(r"\copy copied from changes.tsv"))?);
        postgres.ask("DROP TABLE copied")?;

        let source = match &source {
            Some(source) => source,
            None => source.insert(Publisher::fill(&postgres, &columns_of(&postgres, &table)?)?),
        };
        subscriptions.push(subscribe(&postgres, source, run)?);
        for copy in [&*table, "items"] {
            if postgres.digest(copy)? != source.digest {
                return Err(format!("{copy} differs from the table that ran the statements").into());
            }
        }
        postgres.ask(&format!("DROP TABLE {table}, items, marks"))?;
    }
    let name = format!("replicat to a PostgreSQL mirror, {}k mixed changes", changes / 1000);
    let rates = |samples: &[Sample]| samples.iter().map(|sample| sample.rate_of(changes)).collect();
    let beside_subscription = (rates(&ours), rates(&subscriptions));
    Ok(vec![
        Comparison::new("s", Target::AtMost(3.0), [&name, r"psql \copy of as many rows"], (ours, copies)),
        Comparison::new(
            "changes/s",
            Target::AtLeast(2.0),
            ["the same mirror's rate", "PostgreSQL's subscription"],
            beside_subscription,
        ),
    ])
}

/// As `CREATE TABLE` takes them.
fn columns_of(postgres: &Postgres<'_>, table: &str) -> Result<String> {
    postgres.ask(&format!(
        "SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum) \
         FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0"
    ))
}

/// The time from the first mark to the second, by the subscriber's clock. So its start does not count.
fn subscribe(postgres: &Postgres<'_>, source: &Publisher<'_>, run: usize) -> Result<Sample> {
    let (url, table) = (source.database.url(), &source.table);
    postgres.ask(&format!(
        "{table}; CREATE TABLE marks (id integer, at timestamptz DEFAULT clock_timestamp())"
    ))?;
    postgres.ask("CHECKPOINT")?;
    source.copy_slot(&format!("run{run}"))?;
    postgres.ask(&format!(
            "CREATE SUBSCRIPTION run{run} CONNECTION '{url}' PUBLICATION {PUBLICATION} WITH (create_slot = false, copy_data = false)"
        ))?;
    loop {
        std::thread::sleep(Duration::from_secs(1));
        let query = "SELECT extract(epoch FROM max(at) - min(at)) FROM marks HAVING count(*) = 2";
        if let [seconds] = numbers(&postgres.ask(query)?)?[..] {
            return postgres.ask(&format!("DROP SUBSCRIPTION run{run}")).map(|_| Sample::of(seconds));
        }
    }
}

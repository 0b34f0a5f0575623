//! Two replicats that share a trail, and one with two handlers, beside the best that the cores allow.

use std::process::Command;

use crate::home::{Home, output_of};
use crate::measure::{self, Sample};
use crate::results::{Comparison, Side, Target};
use crate::{Bench, Result};

/// SQLite works on the handler's own thread, so that thread bounds a replicat that has one.
pub fn over_cores(bench: &Bench) -> Result<Vec<Comparison>> {
    let (home, [mut one, mut shares, mut handlers]) = (&bench.home, [const { Vec::new() }; 3]);
    for run in 0..bench.few_runs() {
        home.empty("lite")?;
        let [whole, first, second, both] =
            ["whole", "first", "second", "both"].map(|name| format!("{name}{run}"));
        add(home, &whole, "", &["a"])?;
        add(home, &first, ", FILTER (@RANGE (1, 2))", &["b"])?;
        add(home, &second, ", FILTER (@RANGE (2, 2))", &["c"])?;
        add(home, &both, "", &["d", "e"])?;
        one.push(measure::replicat(home, &whole)?);
        let mut together = Command::new("sh");
        let script = r#""$0" run "$1" --until-end & "$0" run "$2" --until-end && wait $!"#;
        together.args(["-c", script]).arg(home.command("replicat").get_program()).args([first, second]);
        shares.push(measure::program(home, &together)?);
        handlers.push(measure::replicat(home, &both)?);
        output_of(&mut home.command(&format!("replicat compare {whole}")))?;
        let expected = contents(home, &["a"])?;
        for files in [&["b", "c"][..], &["d"], &["e"]] {
            if contents(home, files)? != expected {
                return Err(format!("the mirrors {files:?} differ from that of one replicat").into());
            }
        }
    }
    let cores = std::thread::available_parallelism()?.get() as f64;
    // `share` is the part of the one replicat's work that each of the two threads has.
    let compare = |name: &str, samples: Vec<Sample>, share: f64| {
        let bound = |(own, one): (&Sample, &Sample)| {
            Sample::of((own.cpu_seconds.unwrap_or(0.0) / cores).max(share * one.value))
        };
        let bounds = Side::new(
            "the least that the cores and one thread allow",
            samples.iter().zip(&one).map(bound).collect(),
        );
        let sides =
            vec![Side::new(name, samples), bounds, Side::new("one replicat to one mirror", one.clone())];
        Comparison { unit: "s", target: Target::AtMost(1.25), sides }
    };
    Ok(vec![
        compare("two @RANGE replicats to SQLite mirrors", shares, 0.5),
        compare("one replicat to two SQLite mirrors", handlers, 1.0),
    ])
}

/// With a handler for each file.
fn add(home: &Home, group: &str, clauses: &str, files: &[&str]) -> Result {
    home.add_mapping_replicat(group, "dirdat", &[], &format!("BENCH.*, TARGET BENCH.*{clauses}"))?;
    let handler =
        |file: &&str| format!("gg.handler.{file}.type=mirror\ngg.handler.{file}.url=sqlite:lite/{file}.db\n");
    let handlers: String = files.iter().map(handler).collect();
    home.write(
        &format!("dirprm/{group}.properties"),
        format!("gg.handlerlist={}\n{handlers}", files.join(",")),
    )
}

/// The number of their rows, and the sum of the rows' checksums.
fn contents(home: &Home, files: &[&str]) -> Result<(usize, u64)> {
    let (mut count, mut sum) = (0, 0);
    for file in files {
        let database = rusqlite::Connection::open(home.path(&format!("lite/{file}.db")))?;
        let mut query = database.prepare("SELECT * FROM items")?;
        let (width, mut rows) = (query.column_count(), query.raw_query());
        while let Some(row) = rows.next()? {
            let values =
                (0..width).map(|column| row.get_ref(column)).collect::<rusqlite::Result<Vec<_>>>()?;
            (count, sum) = (count + 1, sum + u64::from(crc32fast::hash(format!("{values:?}").as_bytes())));
        }
    }
    Ok((count, sum))
}

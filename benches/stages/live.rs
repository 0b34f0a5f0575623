//! Live mining, from a simulated database whose driver replays the workload's rows at no cost.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::sync::Arc;
use std::time::Duration;

use extract::group::{Begin, Checkpoint};
use extract::{Job, RunOptions};
use groups::{Program, RunSpec};
use oracle_source::live::driver::{Bind, Binds, Connection, Connector, Datum, Visit};
use oracle_source::live::simulated::Simulated;
use oracle_source::live::simulated::tables::{OWNER, Table, Type, object_of};
use params::Params;
use serde_json::Value as Json;
use trail::model::Scn;

use crate::fingerprint::Fingerprint;
use crate::inputs::trail_in;
use crate::measure::{self, Sample, in_turn};
use crate::parsing::{self, DEBEZIUM};
use crate::results::{Comparison, Target};
use crate::{Bench, Result};

/// The columns that extract selects.
const WIDTH: usize = 20;

pub fn logminer(bench: &Bench) -> Result<Vec<Comparison>> {
    let (inputs, rows, mut peer) = (&bench.inputs, Arc::new(Rows::read(bench)?), parsing::debezium(bench)?);
    bench.home.write("live.sql", bench.home.read("tables.sql")?.replace("BENCH.", &format!("{OWNER}.")))?;
    let samples = in_turn(
        bench.runs,
        |_| Ok(mine(bench, &rows)?.rate_of(inputs.rows)),
        |_| Ok(peer.round()?.rate_of(inputs.sample_rows())),
    )?;
    let names = ["live LogMiner, from replayed rows to a synced trail", &format!("{DEBEZIUM} alone")];
    Ok(vec![Comparison::new("changes/s", Target::AtLeast(4.0), names, samples)])
}

fn mine(bench: &Bench, rows: &Arc<Rows>) -> Result<Sample> {
    let (folder, table) = (bench.home.path(""), &bench.inputs.table);
    let (&first, &last) = rows.scns.first().zip(rows.scns.last()).ok_or("the workload has no rows")?;
    let database = Simulated::new(1);
    // `TABLEDEFS` gives the types.
    let columns: Vec<_> = table.columns[1..].iter().map(|column| (&*column.name, Type::Text)).collect();
    database.state().engine.create(Table::new(&table.name.name, &columns, &["ID"]));
    database.state().engine.scn = last + 1;
    let text = format!(
        "EXTRACT live\nUSERID cdc, PASSWORD none\nLOGMINER READFROM {first}\nTABLEDEFS {}\nEXTTRAIL mined/or\nTABLE {OWNER}.*;\n",
        bench.home.path("live.sql").display()
    );
    let params = Params::parse(&folder, "live.prm".as_ref(), &text, params::Program::Extract)?;
    params.check()?;
    let (options, mut checkpoint) =
        (RunOptions { until_end: true, ..RunOptions::default() }, Checkpoint::default());
    checkpoint.begin = Begin::Scn(Scn(first));
    bench.home.empty("mined")?;
    let sample = measure::work(|| {
        let spec = RunSpec { program: Program::Extract, name: None, report_file: None };
        Ok(groups::run(&groups::Home::at(folder), spec, |run| {
            let job = &Job { run, params: &params, options: &options, checkpoint };
            extract::drive(job, oracle_source::live::plan(job, Arc::new(Replay(database, rows.clone())))?)
        })?)
    })?;
    Fingerprint::of_trail(trail_in(&bench.home, "mined"))?.expect(bench.inputs.exact).map(|()| sample)
}

/// What the query of `V$LOGMNR_CONTENTS` would give. Each value is text, as the drivers hand it over.
#[derive(Default)]
struct Rows {
    scns: Vec<u64>,
    /// Of each row's text, and the lengths of its values.
    starts: Vec<(usize, [u16; WIDTH])>,
    text: String,
}

impl Rows {
    fn read(bench: &Bench) -> Result<Self> {
        let mut rows = Self::default();
        for line in BufReader::new(File::open(bench.home.path("rows.jsonl"))?).lines() {
            let row: Json = serde_json::from_str(&line?.replace("BENCH", OWNER))?;
            if row["OPERATION"] != "START" {
                let values = values_of(&row)?;
                rows.scns.push(values[0].parse()?);
                rows.starts.push((rows.text.len(), values.each_ref().map(|value| value.len() as u16)));
                rows.text.extend(values);
            }
        }
        Ok(rows)
    }
}

fn values_of(row: &Json) -> Result<[String; WIDTH]> {
    let value = |name: &str| match &row[name] {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        number => number.to_string(),
    };
    let xid = u64::from_str_radix(&value("XID"), 16)?.swap_bytes();
    let object = if row["TABLE_NAME"].is_null() { 0 } else { object_of(0) };
    Ok([
        value("SCN"),
        value("THREAD#"),
        value("RS_ID"),
        value("CSF"),
        (xid as u16).to_string(),
        ((xid >> 16) as u16).to_string(),
        (xid >> 32).to_string(),
        value("OPERATION_CODE"),
        value("ROLLBACK"),
        value("STATUS"),
        value("INFO"),
        value("SEG_OWNER"),
        value("TABLE_NAME"),
        object.to_string(),
        value("ROW_ID"),
        value("TIMESTAMP"),
        value("USERNAME"),
        "0".to_owned(),
        "SIM".to_owned(),
        value("SQL_REDO").trim_end_matches(';').to_owned(),
    ])
}

/// A database, or a connection to it, with the rows that it gives in place of its own redo.
struct Replay<T>(T, Arc<Rows>);

impl Connector for Replay<Simulated> {
    fn connect(&self) -> trail::Result<Box<dyn Connection>> {
        Ok(Box::new(Replay(self.0.connect()?, self.1.clone())))
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}

impl Connection for Replay<Box<dyn Connection>> {
    fn limit_calls(&mut self, limit: Duration) -> trail::Result<()> {
        self.0.limit_calls(limit)
    }

    fn execute(&mut self, sql: &str, binds: Binds<'_>) -> trail::Result<()> {
        self.0.execute(sql, binds)
    }

    fn query(&mut self, sql: &str, binds: Binds<'_>, fetch_rows: u32, visit: Visit<'_>) -> trail::Result<()> {
        let Self(connection, rows) = self;
        if !sql.contains("V$LOGMNR_CONTENTS") {
            return connection.query(sql, binds, fetch_rows, visit);
        }
        let up_to = |wanted: &str| {
            binds.iter().find_map(|bind| match *bind {
                (name, Bind::Number(bound)) if name == wanted => {
                    Some(rows.scns.partition_point(|scn| *scn <= bound))
                }
                _ => None,
            })
        };
        let window = up_to("reached").max(up_to("floor_scn")).unwrap_or(0)..up_to("high").unwrap_or(0);
        let mut data = [const { Datum::Null }; WIDTH];
        for (start, lengths) in &rows.starts[window] {
            let mut rest = &rows.text[*start..];
            for (datum, length) in data.iter_mut().zip(lengths) {
                let text;
                (text, rest) = rest.split_at(usize::from(*length));
                *datum = if text.is_empty() { Datum::Null } else { Datum::Text(text.into()) };
            }
            if visit(&mut data).is_break() {
                break;
            }
        }
        Ok(())
    }
}

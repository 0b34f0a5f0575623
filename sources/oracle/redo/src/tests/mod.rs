//! Tests on bytes that real Oracle databases wrote.

mod damage;
mod dictionary;
mod real_logs;
mod real_records;
mod values;

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Value as Json, json};
use trail::Result;
use trail::model::{DateTime, Row, TableDef, Thread, Value};

use crate::*;

const LOGS: [&str; 2] = ["logs/arch1_15_1224959854.dbf", "logs/arch1_16_1224959854.dbf"];

fn real_data() -> Option<std::path::PathBuf> {
    testkit::outside_data("data/redo")
}

fn json_lines(path: &Path) -> Vec<Json> {
    testkit::json_lines(&std::fs::read_to_string(path).unwrap())
}

fn unhex(digits: &Json) -> Vec<u8> {
    hex::decode(digits.as_str().unwrap()).unwrap()
}

fn hex_or_null(bytes: &[u8]) -> Json {
    if bytes.is_empty() { Json::Null } else { hex::encode(bytes).into() }
}

/// One line of records.jsonl.
#[derive(Clone)]
struct Sample {
    name: String,
    bytes: Vec<u8>,
    format: Format,
    origin: Origin,
    expected: Json,
}

impl Sample {
    fn all(folder: &Path) -> Vec<Self> {
        let sample = |line: Json| Self {
            name: line["name"].as_str().unwrap().into(),
            bytes: unhex(&line["hex"]),
            format: Format {
                order: if line["big_endian"] == true { ByteOrder::Big } else { ByteOrder::Little },
                version: if line["version"] == "11.2" { Version::V11_2 } else { Version::V19 },
            },
            origin: Origin {
                thread: Thread(1),
                address: crate::parse_address(line["rba"].as_str().unwrap()).unwrap(),
                write_block: 2,
                time: DateTime::parse("2026-01-01 00:00:00").unwrap(),
            },
            expected: line["expected"].clone(),
        };
        json_lines(&folder.join("records.jsonl")).into_iter().map(sample).collect()
    }

    /// Each set's records in the order of their changes, and its line.
    fn sets(folder: &Path) -> Vec<(Vec<Self>, Json)> {
        let all = Self::all(folder);
        let set = |line: Json| {
            let named = |name: &Json| all.iter().find(|sample| *name == sample.name).unwrap().clone();
            let mut samples: Vec<_> = line["records"].as_array().unwrap().iter().map(named).collect();
            samples.sort_by_key(|sample| (sample.record().scn, sample.record().sub_scn));
            (samples, line)
        };
        json_lines(&folder.join("record-sets.jsonl")).into_iter().map(set).collect()
    }

    fn record(&self) -> Record<'_> {
        Record::parse(&self.bytes, self.format, self.origin).unwrap()
    }
}

/// Wants everything, and keeps changes in the form of the expectations.
#[derive(Default)]
struct Collector {
    tables: HashMap<ObjectId, (TableDef, Layout)>,
    open: HashMap<TransactionId, Vec<Json>>,
    committed: Vec<Json>,
    obstacles: Vec<(Option<u32>, Obstacle)>,
    commits: usize,
    unseen_begins: usize,
}

impl Collector {
    fn with(dictionary: &Dictionary) -> Self {
        let encodings = dictionary.encodings().unwrap();
        let plan = |table: &crate::dictionary::Table| {
            let definition = table.definition(None);
            let layout = Layout::plan(&definition, &table.storage(), &encodings);
            (ObjectId { container: table.con_id, number: table.obj }, (definition, layout))
        };
        Self { tables: dictionary.tables.iter().map(plan).collect(), ..Self::default() }
    }

    fn read_log(&mut self, decoder: &mut Decoder, path: &Path) -> Result<()> {
        let (mut reader, mut batch) = (ReadAhead::start(LogReader::open(path)?)?, Batch::default());
        loop {
            match reader.read(&mut batch)? {
                Progress::Read => batch.records().try_for_each(|record| decoder.decode(&record, self))?,
                Progress::Short(shortfall) => return Err(shortfall.into()),
                Progress::End => return Ok(()),
            }
        }
    }

    fn describe(&self, id: TransactionId, change: &RowChange<'_>) -> Result<Json> {
        let raw = |image: Image<'_>| {
            Json::from_iter(image.values().map(|(n, bytes)| (n.to_string(), hex_or_null(bytes))))
        };
        let mut json = json!({
            "con_id": id.container, "xid": id.xid.to_string(), "op": change.op.name(), "scn": change.scn.0,
            "rba": change.address.to_string(), "obj": change.object.number, "dataobj": change.segment.number,
            "rowid": change.row_id.to_string(), "before_hex": change.before.map(raw), "after_hex": change.after.map(raw),
        });
        if let Some((table, layout)) = self.tables.get(&change.object) {
            let typed =
                |row: Row<'_>| {
                    let logged =
                        table.columns.iter().zip(row.values()).filter(|(_, value)| *value != Value::Absent);
                    Json::from_iter(logged.map(|(column, value)| {
                        (&column.name, (value != Value::Null).then(|| value.to_string()))
                    }))
                };
            let mut images = RowImages::default();
            let (before, after) = layout.decode(change, &mut images)?;
            (json["before"], json["after"]) = (before.map(typed).into(), after.map(typed).into());
            (json["owner"], json["table"]) =
                (table.name.owner.clone().into(), table.name.name.clone().into());
        }
        Ok(json)
    }
}

impl Sink for Collector {
    fn wants(&self, _: ObjectId) -> bool {
        true
    }

    fn event(&mut self, transaction: &OpenTransaction, record: &Record<'_>, event: Event<'_>) -> Result<()> {
        let id = transaction.id;
        self.open.entry(id).or_default();
        match event {
            Event::Change(change) => {
                let change = self.describe(id, change)?;
                self.open.get_mut(&id).unwrap().push(change);
            }
            Event::Undo { object, op, row_id } => {
                let undone = self.open.get_mut(&id).unwrap().pop().unwrap();
                let named = json!([object.number, op.name(), row_id.to_string()]);
                assert_eq!(json!([undone["obj"], undone["op"], undone["rowid"]]), named);
            }
            Event::Undecodable { object, obstacle } => self.obstacles.push((Some(object.number), obstacle)),
            Event::Commit(commit) => {
                self.commits += 1;
                self.unseen_begins += usize::from(!transaction.begin_seen);
                for mut change in self.open.remove(&id).unwrap() {
                    change["commit_scn"] = record.scn.0.into();
                    change["commit_time"] = Value::Date(record.origin.time).to_string().into();
                    change["commit_time_utc"] = commit.time.map(|time| time.to_string()).into();
                    change["user"] = String::from_utf8_lossy(commit.user).into();
                    self.committed.push(change);
                }
            }
            Event::Rollback => assert!(self.open.remove(&id).is_some()),
            Event::Ddl(_) => {}
        }
        Ok(())
    }

    fn stray(&mut self, stray: Stray, obstacle: Obstacle, _: &Record<'_>) -> Result<()> {
        let number = match stray {
            Stray::Object(ObjectId { number, .. }) | Stray::Segment(SegmentId { number, .. }) => Some(number),
            Stray::Unknown => None,
        };
        self.obstacles.push((number, obstacle));
        Ok(())
    }
}

fn decoder() -> Decoder {
    Decoder::new(std::env::temp_dir())
}

/// Every fact of `expected`, but those that say who confirmed it.
#[track_caller]
fn assert_changes(found: &[Json], expected: &[Json], name: &str) {
    assert_eq!(found.len(), expected.len(), "{name}");
    for (found, expected) in found.iter().zip(expected) {
        for (key, value) in expected.as_object().unwrap() {
            if !["confirmed_by", "logminer"].contains(&key.as_str()) {
                assert_eq!(found[key], *value, "{name}: {key} of {}", expected["rba"]);
            }
        }
    }
}

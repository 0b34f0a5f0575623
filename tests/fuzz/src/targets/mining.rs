//! A whole `extract mine`, of exports and of redo logs. Whatever it does, its trail must be readable.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use extract::RunOptions;
use groups::Home;
use oracle_source::redo_logs::{Inspection, inspect};
use params::{Params, Program};
use redo_writer::{Database, Options};
use trail::{TrailPath, disk};
use workload::Workload;

use super::trail_files::read_changes;
use crate::{SEPARATOR, files_in, parts, scratch, test_data};

const CSV: &str = "SQL> select * from v$logmnr_contents;\n\nSCN;TIMESTAMP;XID;OPERATION;SEG_OWNER;TABLE_NAME;CSF;SQL_REDO\n\
    1;2024-05-01 10:00:00;0A001100C4030000;INSERT;APP;T;0;\"insert into \"\"APP\"\".\"\"T\"\"(\"\"ID\"\") values ('1');\"\n\
    2;2024-05-01 10:00:00;0A001100C4030000;COMMIT;;;0;commit\n\n2 rows selected.\n";
const WRAPPED: &str = r#"{"results":[{"columns":[{"name":"SCN"}],"items":[
    {"scn":1,"timestamp":"2024-05-01T10:00:00Z","xid":"0A001100C4030000","operation":"DDL","seg_owner":"APP",
     "table_name":"T","sql_redo":"alter table t add (\u00e9 date)"},
    {"scn":2,"timestamp":"2024-05-01T10:00:00Z","xid":"0A001100C4030000","operation":"COMMIT","sql_redo":null}]}]}"#;
const BLOCK_BYTES: usize = 512;

/// Each is the rows, and then their script.
pub fn exports() -> Vec<Vec<u8>> {
    let cases = files_in(&test_data("logminer-cases")).into_iter().filter(|case| case.is_dir());
    let case = |case: &Path| ["rows.jsonl", "tables.sql"].map(|name| fs::read(case.join(name)).unwrap());
    let own = [CSV, WRAPPED].map(|rows| [rows, "CREATE TABLE app.t (id NUMBER)"].map(Vec::from));
    cases.map(|folder| case(&folder)).chain(own).map(|files| files.join(SEPARATOR)).collect()
}

pub fn mine_export(input: &[u8]) -> bool {
    let files = parts(input);
    mine(scratch().path(), files[0], files.get(1).copied())
}

/// A log with every kind of change that the writer knows, and its dictionary.
static LOG: LazyLock<(Vec<u8>, String)> = LazyLock::new(|| {
    let (folder, mut workload) = (scratch(), Workload::shop(3));
    let options = Options { varied: true, strands: 2, ..Options::default() };
    let mut database = Database::of(&mut workload, folder.path(), options);
    let dictionary = database.dictionary().to_string();
    workload.export(12);
    database.follow(&mut workload).unwrap();
    let xid = workload::Xid { usn: 9, slot: 9, sequence: 9 };
    database.create_object(xid, "ORDERS", 19, 75_000, true);
    database.alter_object(xid, 74_001, [74_001, 75_001], ["CUSTOMERS"; 2]);
    database.ddl(xid, "SHOP", 74_001, "TRUNCATE TABLE customers");
    database.ddl(xid, "SHOP", 74_002, "ALTER TABLE orders ADD (note VARCHAR2(9))");
    database.commit(xid);
    (fs::read(&database.switch().unwrap()[0]).unwrap(), dictionary)
});

pub fn redo_logs() -> Vec<Vec<u8>> {
    vec![LOG.0.clone()]
}

pub fn mine_redo_log(input: &[u8]) -> bool {
    let (home, mut log) = (scratch(), input.to_vec());
    for block in log.chunks_exact_mut(BLOCK_BYTES) {
        let sum = block.as_chunks().0.iter().fold(0, |sum, word| sum ^ u16::from_le_bytes(*word));
        (block[14], block[15]) = (block[14] ^ sum as u8, block[15] ^ (sum >> 8) as u8);
    }
    let is_mined = mine(home.path(), &log, Some(LOG.1.as_bytes()));
    let inspects = |object| {
        let inspection = Inspection { dictionary: None, address: None, scn: None, object };
        inspect(&home.path().join("input"), &inspection, &mut |_| Ok(())).is_ok()
    };
    is_mined & inspects(None) & inspects(Some(74_002))
}

fn mine(home: &Path, input: &[u8], tables: Option<&[u8]>) -> bool {
    fs::write(home.join("input"), input).unwrap();
    let mut text =
        "SOURCEFILE input\nEXTTRAIL dirdat/or\nGETTRUNCATES\nLOBS MAXSIZE 1MB\nTABLE *.*;\n".to_owned();
    if let Some(tables) = tables {
        fs::write(home.join("tables"), tables).unwrap();
        text.push_str("TABLEDEFS tables\n");
    }
    let params = Params::parse(home, Path::new("e.prm"), &text, Program::Extract).unwrap();
    params.check().unwrap();
    let outcome = extract::mine(
        &Home::at(home),
        &params,
        &RunOptions { until_end: true, ..Default::default() },
        &[oracle_source::plan],
    );
    read_changes(&disk::os(), &TrailPath::Series(home.join("dirdat/or")), &mut |_| ()).unwrap();
    outcome.is_ok()
}

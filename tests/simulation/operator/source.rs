//! A database's history, as the truth and as exported rows.

use std::path::PathBuf;

use serde_json::json;

pub const TABLES: [&str; 2] = ["ITEMS", "ORDERS"];

/// By table, the keys of its rows in the order of their inserts.
pub type Rows = [Vec<u64>; 2];

pub struct Source {
    folder: PathBuf,
    /// The inserts of each export, and the SCN at which it ends.
    exports: Vec<(Rows, u64)>,
    /// Numbers rows and transactions. A failover does not take it back.
    next_id: u64,
}

impl Source {
    pub fn new(folder: PathBuf, first_id: u64) -> Self {
        std::fs::create_dir_all(&folder).unwrap();
        Self { folder, exports: Vec::new(), next_id: first_id }
    }

    pub fn script() -> String {
        TABLES
            .map(|table| format!("CREATE TABLE APP.{table} (ID NUMBER(9) PRIMARY KEY, V VARCHAR2(400));\n"))
            .concat()
    }

    pub fn scn(&self) -> u64 {
        self.exports.last().map_or(1000, |(_, scn)| *scn)
    }

    pub fn rows(&self) -> Rows {
        [0, 1].map(|table| self.exports.iter().flat_map(|(rows, _)| rows[table].clone()).collect())
    }

    /// Commits a few transactions, which change both tables between them.
    pub fn work(&mut self, random: &mut fastrand::Rng) {
        let (mut rows, mut scn, mut text) = (Rows::default(), self.scn(), String::new());
        while rows.iter().any(Vec::is_empty) || random.bool() {
            let xid = self.next_id;
            let mut row = |code: u8, table: Option<&str>, sql: String| {
                scn += 1;
                let row = json!({
                    "SCN": scn, "TIMESTAMP": "2024-05-01 10:00:00", "THREAD#": 1, "XIDUSN": 1, "XIDSLT": 1, "XIDSQN": xid,
                    "RS_ID": format!(" 0x000001.{scn:08x}.0010 "), "OPERATION_CODE": code, "ROLLBACK": 0, "CSF": 0,
                    "SEG_OWNER": table.map(|_| "APP"), "TABLE_NAME": table, "ROW_ID": format!("AAAV3kAAHA{scn:08}"),
                    "SQL_REDO": sql,
                });
                text += &format!("{row}\n");
            };
            row(6, None, "set transaction read write;".into());
            for _ in 0..random.usize(1..4) {
                let (table, id, value) = (random.usize(..2), self.next_id, "v".repeat(random.usize(1..300)));
                let sql =
                    format!(r#"insert into "APP"."{}"("ID","V") values ('{id}','{value}');"#, TABLES[table]);
                row(1, Some(TABLES[table]), sql);
                rows[table].push(id);
                self.next_id += 1;
            }
            row(7, None, "commit;".into());
        }
        std::fs::write(self.file(self.exports.len()), text).unwrap();
        self.exports.push((rows, scn));
    }

    /// Loses its last commits, and will use their SCNs again.
    pub fn fail_over(&mut self, random: &mut fastrand::Rng) {
        let kept = random.usize(1..=self.exports.len());
        (kept..self.exports.len()).for_each(|number| std::fs::remove_file(self.file(number)).unwrap());
        self.exports.truncate(kept);
    }

    fn file(&self, number: usize) -> PathBuf {
        self.folder.join(format!("{number}.jsonl"))
    }
}

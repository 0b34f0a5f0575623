//! Sources of any size, written without holding them in memory. Three changes in four insert a row, and the
//! fourth updates the one before it.

use std::fs::File;
use std::io::{BufWriter, Write};

use redo_writer::{Database, Options, Style};
use testkit::{Sandbox, insert, table};
use trail::model::{RowId, Scn};
use workload::RowChange;
use workload::Xid;

const NOTE: &str = "forty characters of text, in every row..";

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub transactions: u32,
    /// In each transaction. A multiple of four.
    pub changes_each: u32,
    /// Whether all have made all their changes before the first commits.
    pub are_open_at_once: bool,
    pub tables: u32,
    pub roll_bytes: Option<u32>,
}

impl Load {
    pub const fn of(transactions: u32, changes_each: u32) -> Self {
        Self { transactions, changes_each, are_open_at_once: false, tables: 1, roll_bytes: None }
    }

    pub fn changes(&self) -> u64 {
        u64::from(self.transactions * self.changes_each)
    }

    /// One line for each table, in which `T#` stands for its name.
    pub fn for_each_table(&self, line: &str) -> String {
        (0..self.tables).map(|table| line.replace("T#", &format!("T{table}")) + "\n").collect()
    }

    /// Each transaction with the number of its change, or with `None` for its commit.
    fn steps(self) -> impl Iterator<Item = (u32, Option<u32>)> {
        let together = if self.are_open_at_once { self.transactions } else { 1 };
        (0..self.transactions).step_by(together as usize).flat_map(move |first| {
            let steps = (0..self.changes_each).map(Some).chain([None]);
            steps.flat_map(move |step| (first..first + together).map(move |transaction| (transaction, step)))
        })
    }

    /// Writes `rows.jsonl` and `tables.sql`.
    pub fn export(&self, home: &Sandbox) {
        home.write(
            "tables.sql",
            self.for_each_table("CREATE TABLE app.T# (id NUMBER(10) PRIMARY KEY, note VARCHAR2(40));"),
        );
        let mut file = BufWriter::with_capacity(1 << 20, File::create(home.path("rows.jsonl")).unwrap());
        for ((transaction, step), scn) in self.steps().zip(1000..) {
            let (Xid { usn, slot, sequence }, table) = (xid(transaction), transaction % self.tables);
            let place = format_args!(
                r#""SCN":{scn},"TIMESTAMP":"2024-05-01 10:00:00","XIDUSN":{usn},"XIDSLT":{slot},"XIDSQN":{sequence},"ROLLBACK":0"#
            );
            let name = format_args!(r#"\"APP\".\"T{table}\""#);
            match step.map(|step| transaction * self.changes_each + step) {
                None => writeln!(file, r#"{{{place},"OPERATION_CODE":7,"START_SCN":1000,"SQL_REDO":"commit;"}}"#),
                Some(id) if id % 4 == 3 => writeln!(
                    file,
                    r#"{{{place},"OPERATION_CODE":3,"ROW_ID":"AAAV3kAAHA{0:08}","SQL_REDO":"update {name} set \"NOTE\" = 'new' where \"ID\" = '{0}' and \"NOTE\" = '{NOTE}';"}}"#,
                    id - 1
                ),
                Some(id) => writeln!(
                    file,
                    r#"{{{place},"OPERATION_CODE":1,"ROW_ID":"AAAV3kAAHA{id:08}","SQL_REDO":"insert into {name}(\"ID\",\"NOTE\") values ('{id}','{NOTE}');"}}"#
                ),
            }
            .unwrap();
        }
        file.flush().unwrap();
    }

    /// Writes `dirlog` and `dictionary.json`. The changes are array inserts, which are quicker to write.
    pub fn log(&self, home: &Sandbox) {
        let mut database = Database::new(&home.path("dirlog"), Options::default());
        let tables = (0..self.tables)
            .map(|number| table(&format!("APP.T{number}(ID NUMBER(10) KEY, NOTE VARCHAR2(40))")));
        let tables: Vec<_> = tables.map(|table| (database.add_table(&table), table)).collect();
        home.write("dictionary.json", database.dictionary().to_string());
        let at_a_time = self.changes_each.min(100);
        let arrays = Self { changes_each: self.changes_each / at_a_time, ..*self };
        let row = insert(&tables[0].1, &format!("1|{NOTE}"));
        let row_id = RowId::parse("AAASERAAHAAAACAAAA").unwrap();
        let row =
            RowChange { table: row.table, op: row.op, scn: Scn(0), row_id, before: None, after: row.after };
        let rows = vec![row; at_a_time as usize];
        for ((transaction, step), count) in arrays.steps().zip(1u32..) {
            if step.is_some() {
                database.array(
                    xid(transaction),
                    tables[(transaction % self.tables) as usize].0,
                    &rows,
                    Style::default(),
                );
                database.forget_changes(xid(transaction));
            } else {
                database.commit(xid(transaction));
            }
            if count.is_multiple_of(10_000) {
                database.switch().unwrap();
            }
        }
        database.switch().unwrap();
    }
}

fn xid(transaction: u32) -> Xid {
    Xid { usn: 1 + (transaction / 200) as u16, slot: (transaction % 200) as u16, sequence: 7 }
}

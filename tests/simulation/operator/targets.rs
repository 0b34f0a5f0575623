//! The two targets, read and loaded without any of the product's code.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::source::{Rows, TABLES};

pub struct Targets {
    pub database: PathBuf,
    pub files: PathBuf,
}

impl Targets {
    pub fn under(root: &Path) -> Self {
        let [database, files] = ["database", "files"].map(|name| root.join(name));
        fs::create_dir_all(&database).unwrap();
        Self { database, files }
    }

    pub fn properties(&self) -> String {
        let (database, files) = (self.database.join("t.db"), &self.files);
        format!(
            "gg.handlerlist=db,f\ngg.handler.db.type=mirror\ngg.handler.db.url=sqlite:{}\ngg.handler.f.type=filewriter\n\
             gg.handler.f.format=json\ngg.handler.f.pathMappingTemplate={}\n\
             gg.handler.f.fileNameMappingTemplate=${{tableName}}.json\n",
            database.display(),
            files.display()
        )
    }

    fn connect(&self) -> Connection {
        Connection::open(self.database.join("t.db")).unwrap()
    }

    pub fn in_database(&self) -> Rows {
        let connection = self.connect();
        TABLES.map(|table| {
            let mut query = connection.prepare(&format!("SELECT ID FROM {table} ORDER BY ID")).unwrap();
            query
                .query_map([], |row| row.get::<_, i64>(0))
                .unwrap()
                .map(|id| id.unwrap().cast_unsigned())
                .collect()
        })
    }

    /// A table's files are `T.json`, `T_000001.json` and so on.
    pub fn in_files(&self) -> Rows {
        let mut names: Vec<_> =
            fs::read_dir(&self.files).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        TABLES.map(|table| {
            let own = names.iter().filter(|name| name.to_str().unwrap().starts_with(table));
            let text: String = own.map(|name| fs::read_to_string(self.files.join(name)).unwrap()).collect();
            text.lines().map(|line| line.parse::<Value>().unwrap()["after"]["ID"].as_u64().unwrap()).collect()
        })
    }

    /// Replaces the rows, and leaves all that the product keeps beside them.
    pub fn load(&self, rows: &Rows) {
        for path in fs::read_dir(&self.files).unwrap().map(|entry| entry.unwrap().path()) {
            if path.extension().is_some_and(|extension| extension == "json") {
                fs::remove_file(path).unwrap();
            }
        }
        for (table, ids) in TABLES.iter().zip(rows) {
            let inserts: String =
                ids.iter().map(|id| format!("INSERT INTO {table} (ID) VALUES ({id});")).collect();
            self.connect().execute_batch(&format!("BEGIN; DELETE FROM {table}; {inserts} COMMIT;")).unwrap();
            let lines: String = ids.iter().map(|id| format!("{}\n", json!({"after": {"ID": id}}))).collect();
            fs::write(self.files.join(format!("{table}.json")), lines).unwrap();
        }
    }
}

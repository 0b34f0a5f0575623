//! Oracle's views as SQLite tables, so that extract's own SQL text is what runs.

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::Value;

use super::redo::{ONLINE_GROUPS, archived_name, online_name};
use super::tables::{OWNER, Type, object_of, row_id, signed};
use super::{Client, State};
use crate::live::driver::{Bind, Binds, Datum};

pub const CONTAINER: &str = "PDB1";

macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$(cell(&$value)),*] };
}

/// Whatever JSON can hold, SQLite can.
fn cell(value: &impl serde::Serialize) -> Value {
    match serde_json::to_value(value).unwrap() {
        serde_json::Value::String(text) => Value::Text(text),
        serde_json::Value::Bool(flag) => Value::Integer(flag.into()),
        other => other.as_i64().map_or(Value::Null, Value::Integer),
    }
}

fn yes(flag: bool) -> &'static str {
    if flag { "YES" } else { "NO" }
}

pub const FIRST_TIME: i64 = 1_714_557_600;

/// The server's clock, unless a test sets another. It ticks once for each SCN.
pub fn time_at(scn: u64) -> String {
    jiff::Timestamp::from_second(FIRST_TIME + scn as i64).unwrap().strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn open() -> Connection {
    let sqlite = Connection::open_in_memory().unwrap();
    let flags = FunctionFlags::SQLITE_DETERMINISTIC;
    for same in ["TO_CHAR", "TO_DATE", "CHARTOROWID", "RAWTOHEX"] {
        sqlite.create_scalar_function(same, -1, flags, |call| call.get::<Value>(0)).unwrap();
    }
    sqlite
        .create_scalar_function("TO_NUMBER", 1, flags, |call| {
            Ok(call.get::<String>(0)?.parse::<f64>().unwrap())
        })
        .unwrap();
    sqlite.execute_batch("PRAGMA case_sensitive_like = ON; ATTACH ':memory:' AS RDSADMIN").unwrap();
    sqlite
}

/// Rewrites the few spellings that SQLite lacks.
fn translate(sql: &str) -> String {
    let mut sql = sql
        .replace(" ROLLBACK,", " \"ROLLBACK\",")
        .replace("# ", "_NUM ")
        .replace("#,", "_NUM,")
        .replace("#)", "_NUM)")
        .replace("DBMS_LOB.GETLENGTH", "LENGTH");
    sql = sql.replace("SYS_CONTEXT('USERENV', 'CON_NAME')", "CON_NAME");
    sql = sql.strip_suffix('#').map_or(sql.clone(), |rest| format!("{rest}_NUM"));
    if let Some((before, after)) = sql.split_once(" SAMPLE BLOCK (0.1)") {
        sql = format!(
            "{} FROM (SELECT * FROM AS_OF WHERE ID % 9 = 0){after}",
            before.rsplit_once(" FROM ").unwrap().0
        );
    }
    if let Some((before, after)) = sql.split_once(" AS OF SCN :scn") {
        sql = format!(
            "{} FROM (SELECT * FROM AS_OF WHERE :scn > 0){after}",
            before.rsplit_once(" FROM ").unwrap().0
        );
    }
    let (sql, limit) = sql
        .split_once(" FETCH NEXT ")
        .map_or((&*sql, "-1"), |(sql, rest)| (sql, rest.strip_suffix(" ROWS ONLY").unwrap()));
    let (sql, offset) = sql
        .split_once(" OFFSET ")
        .map_or((sql, "0"), |(sql, rest)| (sql, rest.strip_suffix(" ROWS").unwrap()));
    format!("{sql} LIMIT {limit} OFFSET {offset}")
}

impl State {
    fn clock_at(&self, scn: u64, format: &str) -> String {
        let moment = jiff::Timestamp::from_second(self.clock.1 + scn as i64).unwrap();
        moment.to_zoned_datetime(self.clock.0.clone()).strftime(format).to_string()
    }

    /// Like Oracle, it refuses a bind that the statement lacks, and a placeholder with no bind.
    pub fn select(&self, sql: &str, binds: Binds<'_>) -> Vec<Vec<Datum<'static>>> {
        let mut statement = self.sqlite.prepare(&translate(sql)).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(statement.parameter_count(), binds.len(), "{sql}");
        for (name, bind) in binds {
            let value = match bind {
                Bind::Number(number) => Value::Integer(*number as i64),
                Bind::Text(text) => Value::Text(text.to_string()),
            };
            statement
                .raw_bind_parameter(
                    statement.parameter_index(&format!(":{name}")).unwrap().expect(name),
                    value,
                )
                .unwrap();
        }
        let width = statement.column_count();
        let datum = |value| match value {
            Value::Null => Datum::Null,
            Value::Text(text) if text.is_empty() => Datum::Null,
            Value::Text(text) => Datum::text(text),
            Value::Integer(number) => Datum::text(number.to_string()),
            Value::Real(number) => Datum::text(number.to_string()),
            Value::Blob(bytes) => Datum::Bytes(bytes),
        };
        statement
            .raw_query()
            .mapped(|row| (0..width).map(|column| row.get(column).map(datum)).collect())
            .map(Result::unwrap)
            .collect()
    }

    fn fill(&self, view: &str, columns: &str, rows: impl IntoIterator<Item = Vec<Value>>) {
        let columns = columns.replace('#', "_NUM");
        self.sqlite
            .execute_batch(&format!("DROP TABLE IF EXISTS {view}; CREATE TABLE {view} ({columns}); BEGIN"))
            .unwrap();
        let mut insert = self
            .sqlite
            .prepare(&format!(
                "INSERT INTO {view} VALUES ({})",
                vec!["?"; columns.split(',').count()].join(",")
            ))
            .unwrap();
        rows.into_iter().for_each(|row| _ = insert.execute(rusqlite::params_from_iter(row)).unwrap());
        self.sqlite.execute_batch("COMMIT").unwrap();
    }

    pub fn fill_as_of(&self, table: usize, scn: u64) {
        let def = &self.engine.tables[table];
        let columns: Vec<_> = def
            .columns
            .iter()
            .map(|(name, kind)| format!("{name} {}", if *kind == Type::Number { "NUMERIC" } else { "TEXT" }))
            .collect();
        let rows = def.rows_at(scn).into_iter().rev().map(|(id, row)| {
            let value = |(name, kind): &(String, Type)| {
                cell(&row.get(name).map(|text| if *kind == Type::Date { signed(text) } else { text.clone() }))
            };
            [cell(&row_id(table, id))].into_iter().chain(def.columns.iter().map(value)).collect()
        });
        self.fill("AS_OF", &format!("ROWID TEXT, {}", columns.join(", ")), rows);
    }

    pub fn fill_contents(&self, client: &Client) {
        let Some((low, high, from_online_catalog)) = client.range else {
            return self.fill("V$LOGMNR_CONTENTS", "SCN", []);
        };
        let (id, name) = if self.is_cdb { (3, CONTAINER) } else { (0, "SIM") };
        let mut records = Vec::new();
        for ((thread, sequence), _) in &client.logs {
            let in_log = self.engine.logs[*thread][*sequence].records.iter().enumerate();
            records.extend(
                in_log
                    .filter(|(_, record)| (low..=high).contains(&record.scn))
                    .map(|(block, record)| (*thread, *sequence, block, record)),
            );
        }
        // It is not known which order LogMiner keeps within one thread, so both are tried.
        records.sort_by_key(|(thread, sequence, block, record)| {
            (if self.is_in_scn_order { record.scn } else { 0 }, *thread, *sequence, *block)
        });
        let rows = records.into_iter().flat_map(|(thread, sequence, block, record)| {
            let address =
                if record.code == 36 && block % 2 == 0 { (0, 0, 0) } else { (sequence + 1, block + 2, 16) };
            let address = format!(" 0x{:06x}.{:08x}.{:04x} ", address.0, address.1, address.2);
            let object =
                record.partition.or(record.table.as_ref().map(|table| object_of(table.0))).unwrap_or(0);
            record.pieces(&self.engine.tables, from_online_catalog).into_iter().map(
                move |(owner, table, status, info, continues, sql)| {
                    let (usn, slot, sqn) = record.xid;
                    row![
                        record.scn,
                        thread + 1,
                        address,
                        continues,
                        usn,
                        slot,
                        sqn,
                        record.code,
                        record.is_undo,
                        status,
                        info,
                        owner,
                        table,
                        object,
                        record.row_id,
                        self.clock_at(record.scn, "%F %T"),
                        OWNER,
                        id,
                        name,
                        sql
                    ]
                },
            )
        });
        let columns = "SCN, THREAD#, RS_ID, CSF, XIDUSN, XIDSLT, XIDSQN, OPERATION_CODE, \"ROLLBACK\", STATUS, INFO, SEG_OWNER, TABLE_NAME, \
                       DATA_OBJ#, ROW_ID, TIMESTAMP, USERNAME, SRC_CON_ID, SRC_CON_NAME, SQL_REDO";
        self.fill("V$LOGMNR_CONTENTS", columns, rows);
    }

    /// Fills the views that the statement names.
    pub fn fill_views(&self, sql: &str, client: &Client) {
        let view = |name: &str, columns: &str, rows: &dyn Fn() -> Vec<Vec<Value>>| {
            if sql.contains(name) {
                self.fill(name, columns, rows());
            }
        };
        let (engine, scn) = (&self.engine, self.applied.unwrap_or(self.engine.scn));
        let is = |setting: &str| yes(self.settings.contains(setting));
        let logs = || {
            engine.logs.iter().enumerate().flat_map(|(thread, logs)| {
                logs.iter().enumerate().map(move |(sequence, log)| ((thread, sequence), log))
            })
        };
        let online = || {
            logs().filter(|((thread, sequence), _)| {
                self.applied.is_none() && sequence + ONLINE_GROUPS >= engine.logs[*thread].len()
            })
        };
        let group = |(thread, sequence): (usize, usize)| thread * ONLINE_GROUPS + sequence % ONLINE_GROUPS;
        view("DUAL", "USER, CON_NAME, DBTIMEZONE", &|| vec![row!["CDC", client.container, self.zone]]);
        view("NLS_DATABASE_PARAMETERS", "PARAMETER, VALUE", &|| {
            vec![row!["NLS_CHARACTERSET", "AL32UTF8"], row!["NLS_NCHAR_CHARACTERSET", "AL16UTF16"]]
        });
        view("ALL_USERS", "USERNAME, USER_ID", &|| {
            vec![row![if self.settings.contains("RDS") { "RDSADMIN" } else { "SYS" }, 0], row![OWNER, 107]]
        });
        view("RDSADMIN.RDS_CONFIGURATION", "NAME, VALUE", &|| {
            vec![row![
                "archivelog retention hours",
                if self.settings.contains("RETENTION") { "24" } else { "0" }
            ]]
        });
        view("DBA_PDB_SAVED_STATES", "CON_NAME", &|| vec![row![CONTAINER]]);
        view("DBA_SUPPLEMENTAL_LOGGING", "ALL_COLUMN, PRIMARY_KEY", &|| vec![row!["NO", "NO"]]);
        view(
            "DBA_CAPTURE_PREPARED_SCHEMAS",
            "SCHEMA_NAME, SUPPLEMENTAL_LOG_DATA_ALL, SUPPLEMENTAL_LOG_DATA_PK",
            &|| {
                Vec::from_iter(
                    self.settings.contains("SCHEMATRANDATA").then(|| row![OWNER, "NO", "EXPLICIT"]),
                )
            },
        );
        view("ALL_NESTED_TABLES", "OWNER, PARENT_TABLE_NAME, PARENT_TABLE_COLUMN", &|| {
            Vec::from_iter(self.settings.contains("NESTED").then(|| row![OWNER, "A", "PHONES"]))
        });
        view("SESSION_PRIVS", "PRIVILEGE", &|| {
            ["LOGMINING", "SET CONTAINER", "SELECT ANY TABLE"]
                .into_iter()
                .filter(|right| !self.denied.contains(*right))
                .map(|right| row![right])
                .collect()
        });
        view("V$CONTAINERS", "CON_ID, NAME, OPEN_MODE", &|| {
            let all = [(1, "CDB$ROOT"), (2, "PDB$SEED"), (3, CONTAINER), (4, "FOREIGN")].into_iter();
            all.filter(|(_, name)| ["CDB$ROOT", *name].contains(&client.container.as_str()))
                .map(|(id, name)| {
                    row![id, name, if self.closed_container == name { "MOUNTED" } else { "READ WRITE" }]
                })
                .collect()
        });
        view(
            "V$DATABASE",
            "NAME, DBID, RESETLOGS_CHANGE#, RESETLOGS_TIME, CDB, CURRENT_SCN, SYSTIMESTAMP, DBTIMEZONE, LOG_MODE, FORCE_LOGGING, DATABASE_ROLE, \
             SUPPLEMENTAL_LOG_DATA_MIN, SUPPLEMENTAL_LOG_DATA_PK, SUPPLEMENTAL_LOG_DATA_ALL",
            &|| {
                let (now, mode) = (
                    self.clock_at(engine.scn, "%F %T.000000 %:z"),
                    if self.settings.contains("ARCHIVELOG") { "ARCHIVELOG" } else { "NOARCHIVELOG" },
                );
                vec![row![
                    "SIM",
                    self.dbid,
                    self.resetlogs,
                    time_at(1),
                    yes(self.is_cdb),
                    scn,
                    now,
                    self.zone,
                    mode,
                    is("FORCE"),
                    if self.applied.is_some() { "PHYSICAL STANDBY" } else { "PRIMARY" },
                    is("MINIMAL"),
                    "NO",
                    "NO"
                ]]
            },
        );
        view("GV$TRANSACTION", "START_SCN, XIDUSN, XIDSLOT, XIDSQN, INST_ID, SES_ADDR, CON_ID", &|| {
            let own = engine.open.values().filter(|_| self.applied.is_none());
            let own = own.map(|open| {
                row![open.start, open.xid.0, open.xid.1, open.xid.2, 1, "7F", if self.is_cdb { 3 } else { 0 }]
            });
            // One that has idled for ever, in a container that nobody selects.
            own.chain(self.is_cdb.then(|| row![1, 1, 1, 1, 1, "00", 4])).collect()
        });
        view(
            "V$THREAD",
            "THREAD#, STATUS, ENABLED, ENABLE_CHANGE#, DISABLE_CHANGE#, CHECKPOINT_CHANGE#, LAST_REDO_CHANGE#",
            &|| {
                (1..=engine.logs.len())
                    .map(|thread| match engine.logs[thread - 1].last().unwrap().next {
                        None if self.applied.is_none() => row![thread, "OPEN", "PUBLIC", 1, 0, 1, scn],
                        end => row![thread, "CLOSED", "PUBLIC", 1, 0, end.unwrap_or(1), 1],
                    })
                    .chain([row![9, "CLOSED", "DISABLED", 0, 0, 0, 0]])
                    .collect()
            },
        );
        view(
            "V$LOG ",
            "GROUP#, THREAD#, SEQUENCE#, FIRST_CHANGE#, NEXT_CHANGE#, FIRST_TIME, STATUS",
            &|| {
                let status = |log: &super::redo::Log| if log.next.is_none() { "CURRENT" } else { "INACTIVE" };
                online()
                    .map(|(id, log)| {
                        row![
                            group(id),
                            id.0 + 1,
                            id.1 + 1,
                            log.first,
                            log.next(),
                            self.clock_at(log.first, "%F %T"),
                            status(log)
                        ]
                    })
                    .collect()
            },
        );
        view("V$LOGFILE", "GROUP#, MEMBER, STATUS", &|| {
            online().map(|(id, _)| row![group(id), online_name(id), ()]).collect()
        });
        view(
            "V$ARCHIVED_LOG",
            "THREAD#, SEQUENCE#, FIRST_CHANGE#, NEXT_CHANGE#, FIRST_TIME, NAME, STATUS, DELETED, STANDBY_DEST, RESETLOGS_CHANGE#, RESETLOGS_TIME, DICTIONARY_BEGIN, DICTIONARY_END",
            &|| {
                let listed = logs().filter(|(_, log)| log.is_archived).map(|(id, log)| {
                    let (name, status, dictionary) = (
                        (!log.is_deleted).then(|| archived_name(id)),
                        if log.is_deleted { "D" } else { "A" },
                        yes(log.has_dictionary),
                    );
                    row![
                        id.0 + 1,
                        id.1 + 1,
                        log.first,
                        log.next(),
                        self.clock_at(log.first, "%F %T"),
                        name,
                        status,
                        yes(log.is_deleted),
                        "NO",
                        self.resetlogs,
                        time_at(1),
                        dictionary,
                        dictionary
                    ]
                });
                listed
                    .chain([row![
                        1,
                        2,
                        1,
                        1i64 << 40,
                        time_at(0),
                        "/arch/of_an_earlier_incarnation",
                        "A",
                        "NO",
                        "NO",
                        0,
                        time_at(0),
                        "NO",
                        "NO"
                    ]])
                    .collect()
            },
        );

        let is_visible = !self.is_cdb || client.container == CONTAINER;
        let tables = || {
            engine
                .tables
                .iter()
                .enumerate()
                .filter(|(_, table)| is_visible && !table.is_dropped && !table.is_hidden)
        };
        let keys = || {
            tables().flat_map(|(_, table)| {
                table
                    .keys
                    .iter()
                    .enumerate()
                    .map(move |(index, key)| (table, format!("{}_{index}", table.name), index, key))
            })
        };
        let key_columns = || {
            keys()
                .flat_map(|(_, name, _, key)| {
                    key.iter().zip(1..).map(move |(column, position)| row![OWNER, name, column, position])
                })
                .collect()
        };
        let log_groups =
            || tables().flat_map(|(_, table)| table.log_groups.iter().map(move |group| (&table.name, group)));
        view("ALL_OBJECTS", "OWNER, OBJECT_NAME, OBJECT_ID, OBJECT_TYPE, DATA_OBJECT_ID", &|| {
            let package =
                (!self.denied.contains("DBMS_LOGMNR")).then(|| row!["SYS", "DBMS_LOGMNR", 9, "PACKAGE", ()]);
            let partitions =
                tables().filter(|(_, table)| table.partitioned_by.is_some()).map(|(index, table)| {
                    row![
                        OWNER,
                        table.name,
                        table.partition.unwrap_or(object_of(index) + 5000),
                        "TABLE PARTITION",
                        object_of(index) + 6000
                    ]
                });
            tables()
                .map(|(index, table)| row![OWNER, table.name, object_of(index), "TABLE", object_of(index)])
                .chain(partitions)
                .chain(package)
                .collect()
        });
        view(
            "ALL_TABLES",
            "OWNER, TABLE_NAME, TEMPORARY, SECONDARY, NESTED, DROPPED, IOT_NAME, IOT_TYPE, CLUSTER_NAME, COMPRESSION",
            &|| {
                tables()
                    .map(|(_, table)| row![OWNER, table.name, "N", "N", "NO", "NO", (), (), (), "DISABLED"])
                    .collect()
            },
        );
        view("ALL_ENCRYPTED_COLUMNS", "OWNER, TABLE_NAME, COLUMN_NAME", &Vec::new);
        view("ALL_EXTERNAL_TABLES", "OWNER, TABLE_NAME", &Vec::new);
        view(
            "ALL_TAB_COLS",
            "OWNER, TABLE_NAME, COLUMN_NAME, DATA_TYPE, DATA_LENGTH, CHAR_LENGTH, DATA_PRECISION, DATA_SCALE, NULLABLE, VIRTUAL_COLUMN, HIDDEN_COLUMN, USER_GENERATED, COLUMN_ID, INTERNAL_COLUMN_ID, SEGMENT_COLUMN_ID, DEFAULT_LENGTH",
            &|| {
                let columns = tables()
                    .flat_map(|(_, table)| table.columns.iter().zip(1..).map(move |column| (table, column)));
                columns
                    .map(|(table, ((name, kind), id))| {
                        let (kind, nullable) = (
                            kind.sql().trim_end_matches("(200)"),
                            if table.is_key(name) { "N" } else { "Y" },
                        );
                        row![
                            OWNER,
                            table.name,
                            name,
                            kind,
                            200,
                            200,
                            (),
                            (),
                            nullable,
                            "NO",
                            "NO",
                            "YES",
                            id,
                            id + table.unused_columns,
                            id + table.unused_columns,
                            ()
                        ]
                    })
                    .chain(tables().flat_map(|(_, table)| {
                        (1..=table.unused_columns).map(move |id| {
                            row![
                                OWNER,
                                table.name,
                                format!("SYS_C{id:05}$"),
                                "DATE",
                                7,
                                0,
                                (),
                                (),
                                "Y",
                                "NO",
                                "YES",
                                "NO",
                                (),
                                id,
                                id,
                                ()
                            ]
                        })
                    }))
                    .collect()
            },
        );
        view(
            "ALL_CONSTRAINTS",
            "OWNER, TABLE_NAME, CONSTRAINT_NAME, CONSTRAINT_TYPE, STATUS, VALIDATED",
            &|| {
                keys()
                    .map(|(table, name, index, _)| {
                        row![
                            OWNER,
                            table.name,
                            name,
                            if index == 0 { "P" } else { "U" },
                            "ENABLED",
                            "VALIDATED"
                        ]
                    })
                    .collect()
            },
        );
        view("ALL_CONS_COLUMNS", "OWNER, CONSTRAINT_NAME, COLUMN_NAME, POSITION", &key_columns);
        view("ALL_INDEXES", "OWNER, TABLE_OWNER, TABLE_NAME, INDEX_NAME, UNIQUENESS, INDEX_TYPE", &|| {
            keys().map(|(table, name, ..)| row![OWNER, OWNER, table.name, name, "UNIQUE", "NORMAL"]).collect()
        });
        view("ALL_IND_COLUMNS", "INDEX_OWNER, INDEX_NAME, COLUMN_NAME, COLUMN_POSITION", &key_columns);
        view("ALL_PART_KEY_COLUMNS", "OWNER, NAME, OBJECT_TYPE, COLUMN_NAME, COLUMN_POSITION", &|| {
            tables()
                .filter_map(|(_, table)| {
                    Some(row![OWNER, table.name, "TABLE", table.partitioned_by.as_ref()?, 1])
                })
                .collect()
        });
        view("ALL_LOG_GROUPS", "OWNER, TABLE_NAME, LOG_GROUP_NAME, LOG_GROUP_TYPE, ALWAYS", &|| {
            log_groups().map(|(table, (kind, name, _))| row![OWNER, table, name, kind, "ALWAYS"]).collect()
        });
        view(
            "ALL_LOG_GROUP_COLUMNS",
            "OWNER, TABLE_NAME, LOG_GROUP_NAME, COLUMN_NAME, LOGGING_PROPERTY",
            &|| {
                log_groups()
                    .flat_map(|(table, (_, name, columns))| {
                        columns.iter().map(move |column| row![OWNER, table, name, column, "LOG"])
                    })
                    .collect()
            },
        );
    }
}

//! A simulated Oracle database. It is written from the project's reference, so it proves extract's logic
//! and the form of its SQL, and nothing about how a real server behaves.

#![allow(clippy::unwrap_used, reason = "only tests and the benchmark run it")]

pub mod engine;
pub mod redo;
pub mod tables;
pub mod views;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use engine::Engine;
use jiff::tz::TimeZone;
use redo::{LogId, ONLINE_GROUPS, archived_name, online_name};
use trail::{Error, Result};
use views::CONTAINER;

use crate::live::driver::{Bind, Binds, Connection, Connector, Visit};

/// The variable that names a file for all statements.
pub const RECORD: &str = "REDOTRAIL_STATEMENTS";

pub enum Fault {
    Error(&'static str),
    /// The extract ends at once, with nothing synced.
    Kill,
}

/// Runs before each statement, and before some rows of a fetch, which it is then given as `FETCH`.
pub type Meddler = Box<dyn FnMut(&mut State, &str) -> Option<Fault> + Send>;

pub struct State {
    pub engine: Engine,
    pub dbid: i64,
    pub resetlogs: i64,
    pub is_cdb: bool,
    /// Where a login leads.
    pub login_container: &'static str,
    pub is_in_scn_order: bool,
    /// Which of ARCHIVELOG, FORCE, MINIMAL, RDS and RETENTION hold.
    pub settings: BTreeSet<&'static str>,
    /// Privileges and objects that the user lacks.
    pub denied: BTreeSet<&'static str>,
    /// The zone of the server's clock, and the moment of SCN 0 in seconds since 1970.
    pub clock: (TimeZone, i64),
    /// DBTIMEZONE
    pub zone: &'static str,
    /// Flashback reaches no further back.
    pub undo_from: u64,
    /// It is a physical standby, which has applied the redo up to here.
    pub applied: Option<u64>,
    pub closed_container: &'static str,
    /// What each connection was given.
    pub call_limits: Vec<Duration>,
    pub meddler: Option<Meddler>,
    /// Every statement so far.
    pub statements: Vec<String>,
    sqlite: rusqlite::Connection,
}

#[derive(Clone)]
pub struct Simulated(Arc<Mutex<State>>);

impl Simulated {
    pub fn new(threads: usize) -> Self {
        Self(Arc::new(Mutex::new(State {
            engine: Engine::new(threads),
            dbid: 1234,
            resetlogs: 1,
            is_cdb: false,
            login_container: "SIM",
            is_in_scn_order: threads > 1,
            settings: ["ARCHIVELOG", "FORCE", "MINIMAL"].into(),
            denied: BTreeSet::new(),
            clock: (TimeZone::fixed(jiff::tz::offset(2)), views::FIRST_TIME - 7200),
            zone: "+00:00",
            undo_from: 0,
            applied: None,
            closed_container: "",
            call_limits: Vec::new(),
            meddler: None,
            statements: Vec::new(),
            sqlite: views::open(),
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn meddle(&self, sql: &str) -> Result<()> {
        let mut state = self.state();
        let mut meddler = state.meddler.take();
        let fault = meddler.as_mut().and_then(|meddler| meddler(&mut state, sql));
        state.meddler = meddler;
        drop(state);
        match fault {
            None => Ok(()),
            Some(Fault::Error(message)) => Err(Error::service(message)),
            Some(Fault::Kill) => std::panic::resume_unwind(Box::new(())),
        }
    }
}

impl Connector for Simulated {
    fn connect(&self) -> Result<Box<dyn Connection>> {
        self.meddle("CONNECT")?;
        let container = self.state().login_container.to_owned();
        Ok(Box::new(Client {
            database: self.clone(),
            container,
            logs: Vec::new(),
            range: None,
            has_formats: false,
        }))
    }

    fn describe(&self) -> String {
        "cdc@simulated".to_owned()
    }
}

pub struct Client {
    database: Simulated,
    container: String,
    /// Those of its LogMiner session, and whether each was added as an online log.
    logs: Vec<(LogId, bool)>,
    /// Its SCNs, and whether it uses the online catalog.
    range: Option<(u64, u64, bool)>,
    has_formats: bool,
}

fn record(sql: &str) {
    if let Some(path) = std::env::var_os(RECORD) {
        File::options().append(true).open(path).unwrap().write_all(format!("{sql}\0").as_bytes()).unwrap();
    }
}

fn refuse<T>(message: &str) -> Result<T> {
    Err(Error::service(message))
}

fn number(binds: Binds<'_>, name: &str) -> u64 {
    let Some((_, Bind::Number(number))) = binds.iter().find(|bind| bind.0 == name) else {
        panic!("no bind {name}")
    };
    *number
}

impl Client {
    fn add_log(&mut self, state: &State, sql: &str, path: &str) -> Result<()> {
        if state.is_cdb && self.container == CONTAINER {
            return refuse("ORA-65040: operation not allowed from within a pluggable database");
        }
        if sql.contains("DBMS_LOGMNR.NEW") {
            self.logs.clear();
        }
        let logs = &state.engine.logs;
        let mut ids = (0..logs.len())
            .flat_map(|thread| (0..logs[thread].len()).map(move |sequence| (thread, sequence)));
        let is_there = |id: &LogId| !logs[id.0][id.1].is_deleted && !logs[id.0][id.1].is_removed;
        let Some(id) = ids.rfind(|id| online_name(*id) == path || archived_name(*id) == path && is_there(id))
        else {
            return refuse("ORA-01284: file cannot be opened\nORA-06512: at line 1");
        };
        if self.logs.iter().any(|(added, _)| *added == id) {
            return refuse("ORA-01289: cannot add duplicate logfile");
        }
        self.logs.push((id, path.starts_with("/redo")));
        Ok(())
    }

    fn start(&mut self, state: &State, low: u64, high: u64, from_online_catalog: bool) -> Result<()> {
        let logs = &state.engine.logs;
        if from_online_catalog && !state.closed_container.is_empty() {
            return refuse(&format!("ORA-16331: container \"{}\" is not open", state.closed_container));
        }
        assert!(
            state.applied.is_none_or(|applied| high <= applied),
            "its dictionary is older than that redo"
        );
        if state.is_cdb && self.container == CONTAINER {
            self.logs = logs
                .iter()
                .enumerate()
                .flat_map(|(thread, logs)| (0..logs.len()).map(move |sequence| ((thread, sequence), false)))
                .collect();
        }
        let dictionary = self
            .logs
            .iter()
            .map(|((thread, sequence), _)| &logs[*thread][*sequence])
            .find(|log| log.has_dictionary && log.next() <= high);
        let from = match dictionary {
            _ if from_online_catalog => low,
            Some(log) => log.first,
            None => return refuse("ORA-01371: Complete LogMiner dictionary not found"),
        };
        let is_needed = |log: &redo::Log| log.next() > from && log.first <= high;
        for (thread, logs) in logs.iter().enumerate() {
            if logs.iter().enumerate().any(|(sequence, log)| {
                is_needed(log) && self.logs.iter().all(|(id, _)| *id != (thread, sequence))
            }) {
                return refuse("ORA-01291: missing log file");
            }
        }
        self.range = Some((low, high, from_online_catalog));
        Ok(())
    }

    fn check_not_overwritten(&self) -> Result<()> {
        let logs = &self.database.state().engine.logs;
        match self.logs.iter().any(|((thread, sequence), is_online)| {
            *is_online && sequence + ONLINE_GROUPS < logs[*thread].len()
        }) {
            true => refuse("ORA-00310: archived log contains another sequence"),
            false => Ok(()),
        }
    }
}

/// The statements with which the doctor mends a database.
fn administer(state: &mut State, sql: &str) {
    let words: Vec<_> = sql.split(|c: char| " .,()\"'".contains(c)).filter(|word| !word.is_empty()).collect();
    match words[..] {
        ["GRANT", ..] | [.., "grant_sys_object", _, _, _, ";", _] => {
            state.denied.retain(|right| !sql.replace("_$", "$").contains(right))
        }
        ["ALTER", "TABLE", _, table, "ADD", "SUPPLEMENTAL", "LOG", ref group @ ..] => {
            let table = state.engine.table(table);
            state.engine.tables[table].log_groups.push(match group {
                ["DATA", "ALL", "COLUMNS"] => ("ALL COLUMN LOGGING", "SYS_C2".into(), Vec::new()),
                ["DATA", "PRIMARY", "KEY", "COLUMNS"] => ("PRIMARY KEY LOGGING", "SYS_C3".into(), Vec::new()),
                ["GROUP", name, columns @ .., "ALWAYS"] => {
                    ("USER LOG GROUP", name.to_string(), columns.iter().map(ToString::to_string).collect())
                }
                _ => panic!("{sql}"),
            });
        }
        ["ALTER", "DATABASE" | "SYSTEM", ..] if state.settings.contains("RDS") => {
            panic!("RDS does not allow {sql}")
        }
        _ if sql.to_ascii_uppercase().replace('_', " ").contains("SUPPLEMENTAL LOG") => {
            _ = state.settings.insert("MINIMAL")
        }
        _ if sql.to_ascii_uppercase().replace('_', " ").contains("FORCE LOGGING") => {
            _ = state.settings.insert("FORCE")
        }
        _ if sql.contains("retention hours") => _ = state.settings.insert("RETENTION"),
        _ if sql.contains("STORE_IN_REDO_LOGS") => state.engine.build_dictionary(),
        _ if sql.contains("ARCHIVE LOG CURRENT") || sql.contains("switch_logfile") => {
            state.engine.archive_all()
        }
        _ => panic!("the simulation does not know: {sql}"),
    }
}

impl Connection for Client {
    fn limit_calls(&mut self, limit: Duration) -> Result<()> {
        self.database.state().call_limits.push(limit);
        Ok(())
    }

    fn execute(&mut self, sql: &str, binds: Binds<'_>) -> Result<()> {
        let database = self.database.clone();
        database.meddle(sql)?;
        let mut state = database.state();
        state.statements.push(sql.to_owned());
        record(sql);
        match (sql.strip_prefix("ALTER SESSION SET "), binds) {
            (Some("CONTAINER = \"FOREIGN\""), _) => return refuse("ORA-01031: insufficient privileges"),
            (Some(setting), _) => match setting.strip_prefix("CONTAINER = ") {
                Some(name) => (self.container, self.has_formats) = (name.replace('"', ""), false),
                None => self.has_formats |= setting.contains("NLS_DATE_FORMAT = 'SYYYY-MM-DD HH24:MI:SS'"),
            },
            (None, [("path", Bind::Text(path))]) => self.add_log(&state, sql, path)?,
            _ if sql.contains("START_LOGMNR") => self.start(
                &state,
                number(binds, "low"),
                number(binds, "high"),
                sql.contains("ONLINE_CATALOG"),
            )?,
            _ if sql.contains("END_LOGMNR") => (self.logs, self.range) = Default::default(),
            _ => administer(&mut state, sql),
        }
        Ok(())
    }

    fn query(&mut self, sql: &str, binds: Binds<'_>, _: u32, visit: Visit<'_>) -> Result<()> {
        self.database.meddle(sql)?;
        assert!(self.has_formats, "the session's formats are not pinned");
        let (mut state, is_mining) = (self.database.state(), sql.contains("V$LOGMNR_CONTENTS"));
        state.statements.push(sql.to_owned());
        record(sql);
        if state.denied.iter().any(|object| object.contains('$') && sql.contains(&format!("{object} "))) {
            return refuse("ORA-00942: table or view does not exist");
        }
        if let Some((before, _)) = sql.split_once("\" AS OF SCN") {
            let (name, scn) = (before.rsplit('"').next().unwrap(), number(binds, "scn"));
            match state.engine.tables.iter().position(|table| table.name == name && !table.is_dropped) {
                None => return refuse("ORA-00942: table or view does not exist"),
                Some(_) if state.denied.contains("FLASHBACK") => {
                    return refuse("ORA-01031: insufficient privileges");
                }
                Some(table) if state.engine.tables[table].altered_at > scn => {
                    return refuse("ORA-01466: table definition has changed");
                }
                Some(_) if scn < state.undo_from => return refuse("ORA-01555: snapshot too old"),
                Some(table) => state.fill_as_of(table, scn),
            }
        } else if let Some((before, _)) = sql.split_once("\" SAMPLE BLOCK") {
            let name = before.rsplit('"').next().unwrap();
            match state.engine.tables.iter().position(|table| table.name == name && !table.is_dropped) {
                None => return refuse("ORA-00942: table or view does not exist"),
                Some(table) => state.fill_as_of(table, u64::MAX),
            }
        } else if is_mining {
            state.fill_contents(self);
        }
        // Background work moves the SCN on an idle database too.
        state.engine.scn += u64::from(sql.contains("V$THREAD"));
        state.fill_views(sql, self);
        let rows = state.select(sql, binds);
        // Whatever commits after a reading of the SCN gets a higher one.
        state.engine.scn += u64::from(sql.contains("CURRENT_SCN"));
        drop(state);
        for (index, mut row) in rows.into_iter().enumerate() {
            if index % 10 == 9 && (is_mining || sql.contains("AS OF SCN")) {
                self.database.meddle("FETCH")?;
            }
            if is_mining {
                self.check_not_overwritten()?;
            }
            if visit(&mut row).is_break() {
                break;
            }
        }
        Ok(())
    }
}

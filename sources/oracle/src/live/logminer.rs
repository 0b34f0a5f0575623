//! A LogMiner session: its logs, its range and its query.

use std::ops::ControlFlow;

use trail::model::Scn;
use trail::{Error, Result};

use super::database::Architecture;
use super::driver::{Bind, Binds, Datum};
use super::errors;
use super::logs::Log;
use super::session::{DATE_FORMAT, Session};
use crate::logminer::{Field, Fields, Raw, Row};

const FIELDS: [Field; 20] = [
    Field::Scn,
    Field::Thread,
    Field::Address,
    Field::Continues,
    Field::UndoSegment,
    Field::Slot,
    Field::Sequence,
    Field::Code,
    Field::IsUndo,
    Field::Status,
    Field::Info,
    Field::Owner,
    Field::Table,
    Field::Object,
    Field::RowId,
    Field::Time,
    Field::User,
    Field::Container,
    Field::ContainerName,
    Field::Sql,
];

/// Where LogMiner gets the names of tables and columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Names {
    /// Quick, but it knows only each table's present shape.
    OnlineCatalog,
    /// From a dictionary that begins at this SCN, kept up to date by the DDL in the logs.
    RedoLogs(Scn),
}

pub(super) struct LogMiner {
    pub session: Session,
    architecture: Architecture,
    /// What the server's session was last given.
    added: Option<(Vec<Log>, Names)>,
}

impl LogMiner {
    pub fn new(session: Session, architecture: Architecture) -> Self {
        Self { session, architecture, added: None }
    }

    /// Both bounds are inclusive. It must be called for each query, or redo written since is not seen.
    pub fn start(&mut self, logs: Vec<Log>, names: Names, low: Scn, high: Scn) -> Result<()> {
        let wanted = (logs, names);
        if self.added.as_ref() != Some(&wanted) {
            // Ending it also frees the server's memory, which grows while a session lasts.
            if self.added.take().is_some() {
                self.session.execute("BEGIN SYS.DBMS_LOGMNR.END_LOGMNR; END;", &[])?;
            }
            if self.architecture != Architecture::Pluggable {
                wanted.0.iter().enumerate().try_for_each(|(index, log)| self.add(log, index == 0))?;
            }
        }
        let dictionary = match names {
            Names::OnlineCatalog => "SYS.DBMS_LOGMNR.DICT_FROM_ONLINE_CATALOG",
            Names::RedoLogs(_) => "SYS.DBMS_LOGMNR.DICT_FROM_REDO_LOGS + SYS.DBMS_LOGMNR.DDL_DICT_TRACKING",
        };
        let sql = format!(
            "BEGIN SYS.DBMS_LOGMNR.START_LOGMNR(STARTSCN => :low, ENDSCN => :high, OPTIONS => {dictionary} \
             + SYS.DBMS_LOGMNR.NO_ROWID_IN_STMT + SYS.DBMS_LOGMNR.NO_SQL_DELIMITER); END;"
        );
        self.session.execute(&sql, &[("low", Bind::Number(low.0)), ("high", Bind::Number(high.0))])?;
        self.added = Some(wanted);
        Ok(())
    }

    /// A file that was removed behind the database's back is still listed, so each copy is tried.
    fn add(&mut self, log: &Log, is_first: bool) -> Result<()> {
        let option = if is_first { "NEW" } else { "ADDFILE" };
        let sql = format!(
            "BEGIN SYS.DBMS_LOGMNR.ADD_LOGFILE(LOGFILENAME => :path, OPTIONS => SYS.DBMS_LOGMNR.{option}); END;"
        );
        let mut outcome = Ok(());
        for copy in &log.copies {
            outcome = self.session.execute(&sql, &[("path", Bind::Text(copy))]);
            if !outcome.as_ref().is_err_and(|error| matches!(errors::code(error), Some(308 | 1284 | 1285))) {
                return outcome;
            }
        }
        let Log { thread, sequence, first, .. } = log;
        outcome.map_err(|error: Error| {
            error.at(format_args!("thread {thread}, sequence {sequence} (from SCN {first})")).hint(format!(
                "Restore it with RMAN: CROSSCHECK ARCHIVELOG ALL; RESTORE ARCHIVELOG SEQUENCE {sequence} THREAD {thread};"
            ))
        })
    }

    /// Rows come in LogMiner's own order: sorting could part the pieces of a statement.
    /// Says whether `visit` took them all.
    pub fn each(
        &mut self,
        condition: &str,
        binds: Binds<'_>,
        fetch_rows: u32,
        mut visit: impl FnMut(&Row<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<bool> {
        let select = |field: Field| match field {
            Field::Time => format!("TO_CHAR(TIMESTAMP, {DATE_FORMAT})"),
            _ => field.name().to_owned(),
        };
        let sql =
            format!("SELECT {} FROM V$LOGMNR_CONTENTS WHERE {condition}", FIELDS.map(select).join(", "));
        self.session.scan(&sql, binds, fetch_rows, |data| {
            let mut fields = Fields::default();
            for (field, datum) in FIELDS.into_iter().zip(&*data) {
                fields.set(field, if let Datum::Text(text) = datum { Raw::Text(text) } else { Raw::Null });
            }
            visit(&fields.row()?)
        })
    }
}

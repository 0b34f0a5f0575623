//! `redo_log`: Confluent's redo-log topic, with a row of `V$LOGMNR_CONTENTS` for each change and commit.

use std::sync::Arc;

use trail::model::{Op, TableDef, TableName};
use trail::{Error, Result};

use super::model::{Field, Type};
use super::sql;
use super::wire::{Converter, Datum, Document};
use crate::format::options::Options;
use crate::format::{About, Encoder, Extra, Format, Operation, Schema, Setup};

/// What fills a column.
#[derive(Clone, Copy)]
enum Fact {
    Unknown,
    Scn,
    CommitScnOfCommit,
    Time,
    TimeOfCommit,
    Usn,
    Slot,
    Sequence,
    Xid,
    Operation,
    Code,
    False,
    Owner,
    Table,
    RowId,
    User,
    Thread,
    LogSequence,
    Block,
    Byte,
    Sql,
    Address,
    Zero,
    CommitScn,
    Container,
}

const LONG: Type = Type::Int(64);
const INT: Type = Type::Int(32);
const SNAPSHOT_ROWS: &str = "snapshotRows";
const NO_ROW_ID: &str = "AAAAAAAAAAAAAAAAAA";

static COLUMNS: [(&str, Type, Fact); 67] = [
    ("SCN", LONG, Fact::Scn),
    ("START_SCN", LONG, Fact::Unknown),
    ("COMMIT_SCN", LONG, Fact::CommitScnOfCommit),
    ("TIMESTAMP", Type::Timestamp, Fact::Time),
    ("START_TIMESTAMP", Type::Timestamp, Fact::Unknown),
    ("COMMIT_TIMESTAMP", Type::Timestamp, Fact::TimeOfCommit),
    ("XIDUSN", LONG, Fact::Usn),
    ("XIDSLT", LONG, Fact::Slot),
    ("XIDSQN", LONG, Fact::Sequence),
    ("XID", Type::Bytes, Fact::Xid),
    ("PXIDUSN", LONG, Fact::Usn),
    ("PXIDSLT", LONG, Fact::Slot),
    ("PXIDSQN", LONG, Fact::Sequence),
    ("PXID", Type::Bytes, Fact::Xid),
    ("TX_NAME", Type::String, Fact::Unknown),
    ("OPERATION", Type::String, Fact::Operation),
    ("OPERATION_CODE", INT, Fact::Code),
    ("ROLLBACK", Type::Boolean, Fact::False),
    ("SEG_OWNER", Type::String, Fact::Owner),
    ("SEG_NAME", Type::String, Fact::Table),
    ("TABLE_NAME", Type::String, Fact::Table),
    ("SEG_TYPE", INT, Fact::Unknown),
    ("SEG_TYPE_NAME", Type::String, Fact::Unknown),
    ("TABLE_SPACE", Type::String, Fact::Unknown),
    ("ROW_ID", Type::String, Fact::RowId),
    ("USERNAME", Type::String, Fact::User),
    ("OS_USERNAME", Type::String, Fact::Unknown),
    ("MACHINE_NAME", Type::String, Fact::Unknown),
    ("AUDIT_SESSIONID", LONG, Fact::Unknown),
    ("SESSION_NUM", LONG, Fact::Unknown),
    ("SERIAL_NUM", LONG, Fact::Unknown),
    ("SESSION_INFO", Type::String, Fact::Unknown),
    ("THREAD_NUM", LONG, Fact::Thread),
    ("SEQUENCE_NUM", LONG, Fact::Unknown),
    ("RBASQN", LONG, Fact::LogSequence),
    ("RBABLK", LONG, Fact::Block),
    ("RBABYTE", LONG, Fact::Byte),
    ("UBAFIL", LONG, Fact::Unknown),
    ("UBABLK", LONG, Fact::Unknown),
    ("UBAREC", LONG, Fact::Unknown),
    ("UBASQN", LONG, Fact::Unknown),
    ("ABS_FILE_NUM", LONG, Fact::Unknown),
    ("REL_FILE_NUM", LONG, Fact::Unknown),
    ("DATA_BLK_NUM", LONG, Fact::Unknown),
    ("DATA_OBJ_NUM", LONG, Fact::Unknown),
    ("DATA_OBJV_NUM", LONG, Fact::Unknown),
    ("DATA_OBJD_NUM", LONG, Fact::Unknown),
    ("SQL_REDO", Type::String, Fact::Sql),
    ("SQL_UNDO", Type::String, Fact::Unknown),
    ("RS_ID", Type::String, Fact::Address),
    ("SSN", LONG, Fact::Unknown),
    ("CSF", Type::Boolean, Fact::False),
    ("INFO", Type::String, Fact::Unknown),
    ("STATUS", INT, Fact::Zero),
    ("REDO_VALUE", LONG, Fact::Unknown),
    ("UNDO_VALUE", LONG, Fact::Unknown),
    ("SAFE_RESUME_SCN", LONG, Fact::Unknown),
    ("CSCN", LONG, Fact::CommitScn),
    ("OBJECT_ID", Type::Bytes, Fact::Unknown),
    ("EDITION_NAME", Type::String, Fact::Unknown),
    ("CLIENT_ID", Type::String, Fact::Unknown),
    ("SRC_CON_NAME", Type::String, Fact::Container),
    ("SRC_CON_ID", LONG, Fact::Unknown),
    ("SRC_CON_UID", LONG, Fact::Unknown),
    ("SRC_CON_DBID", LONG, Fact::Unknown),
    ("SRC_CON_GUID", Type::Bytes, Fact::Unknown),
    ("CON_ID", Type::Boolean, Fact::Unknown),
];

struct RedoLog {
    about: About,
    options: Arc<Options>,
    converter: Converter,
    /// `None` until the user has said whether they are written.
    takes_snapshot_rows: Option<bool>,
}

pub(in crate::format) fn read(setup: &Setup) -> Box<dyn Format> {
    let (converter, about) = super::read(setup, false);
    setup.scope.no_effect("unavailableValueHandling", "such a value is written as `Unsupported Type`");
    let topic = Some("${groupName}-${databaseName}-redo-log".to_owned());
    let about =
        About { topic, is_one_stream: true, writes_missing_as_null: false, may_round: false, ..about };
    let takes_snapshot_rows = setup
        .scope
        .choice(SNAPSHOT_ROWS, &[("abend", None), ("insert", Some(true)), ("skip", Some(false))])
        .flatten();
    Box::new(RedoLog { about, options: setup.options.clone(), converter, takes_snapshot_rows })
}

impl Format for RedoLog {
    fn about(&self) -> &About {
        &self.about
    }

    fn carries(&self, op: Op) -> bool {
        op != Op::Read || self.takes_snapshot_rows != Some(false)
    }

    fn plan(&self, _table: &TableDef) -> Result<Box<dyn Encoder>> {
        let fields: Vec<_> =
            COLUMNS.iter().map(|(name, kind, _)| Field::optional(name, kind.clone())).collect();
        let row = Type::unnamed(&fields);
        let view = TableName::new("SYS", "V_LOGMNR_CONTENTS");
        Ok(Box::new(RedoLogEncoder {
            value: Document::plan(self.converter, &row, &view)?,
            key: Document::plan(self.converter, &Type::String, &view)?,
            snapshot_key: self.takes_snapshot_rows.is_none().then(|| self.options.key(SNAPSHOT_ROWS)),
            sql: Vec::new(),
            fields,
        }))
    }
}

struct RedoLogEncoder {
    fields: Vec<Field>,
    value: Document,
    key: Document,
    /// The option that a snapshot's row needs, if it is not set.
    snapshot_key: Option<String>,
    sql: Vec<u8>,
}

impl RedoLogEncoder {
    /// Writes the change's row, or with `is_commit` that of its transaction's commit.
    fn write_row(&self, operation: &Operation, is_commit: bool, out: &mut Vec<u8>) -> Result<()> {
        let Operation { transaction, table, change, .. } = *operation;
        let (name, code) = match change.op {
            _ if is_commit => ("COMMIT", 7),
            Op::Insert | Op::Read => ("INSERT", 1),
            Op::Delete => ("DELETE", 2),
            Op::Update => ("UPDATE", 3),
            Op::Truncate | Op::Ddl => ("DDL", 5),
        };
        // The trail has the redo address of a commit only.
        let address = transaction.address.filter(|_| is_commit);
        let address_text = address.map(|address| format!(" {address} ")).unwrap_or_default();
        let (xid, sql) = (super::raw_xid(transaction.xid), String::from_utf8_lossy(&self.sql));
        let commit_scn = Datum::Int(transaction.commit_scn.0.cast_signed());
        let datum = |fact: Fact| match (fact, is_commit) {
            (Fact::Unknown, _)
            | (Fact::CommitScnOfCommit | Fact::TimeOfCommit, false)
            | (Fact::Owner | Fact::Table, true) => Datum::Null,
            (Fact::Scn, false) => Datum::Int(change.scn.0.cast_signed()),
            (Fact::Scn | Fact::CommitScn | Fact::CommitScnOfCommit, _) => commit_scn,
            (Fact::Time | Fact::TimeOfCommit, _) => Datum::Int(transaction.commit_time.0.div_euclid(1000)),
            (Fact::Usn, _) => Datum::Int(transaction.xid.key().0.into()),
            (Fact::Slot, _) => Datum::Int(transaction.xid.key().1.into()),
            (Fact::Sequence, _) => Datum::Int(transaction.xid.key().2.into()),
            (Fact::Xid, _) => Datum::Bytes(&xid),
            (Fact::Operation, _) => Datum::Text(name),
            (Fact::Code, _) => Datum::Int(code),
            (Fact::False, _) => Datum::Boolean(false),
            (Fact::Zero, _) => Datum::Int(0),
            (Fact::Owner, _) => Datum::Text(&table.name.owner),
            (Fact::Table, _) => Datum::Text(&table.name.name),
            (Fact::RowId, false) if change.row_id.is_some() => Datum::Text(operation.row_id()),
            (Fact::RowId, _) => Datum::Text(NO_ROW_ID),
            (Fact::User, _) => Datum::text_or_null(&transaction.user),
            (Fact::Thread, _) => Datum::Int(transaction.thread.0.into()),
            (Fact::LogSequence, _) => {
                address.map_or(Datum::Null, |address| Datum::Int(address.sequence.into()))
            }
            (Fact::Block, _) => address.map_or(Datum::Null, |address| Datum::Int(address.block.into())),
            (Fact::Byte, _) => address.map_or(Datum::Null, |address| Datum::Int(address.offset.into())),
            (Fact::Address, _) => Datum::text_or_null(&address_text),
            (Fact::Sql, _) => Datum::Text(if is_commit { "commit;" } else { &sql }),
            (Fact::Container, _) => Datum::text_or_null(operation.database()),
        };
        let data = COLUMNS.iter().map(|column| datum(column.2));
        self.value.write(out, |writer| writer.record(|writer| writer.fields(&self.fields, data)))
    }
}

impl Encoder for RedoLogEncoder {
    fn schema(&self) -> Option<&Schema> {
        self.value.schema.as_deref()
    }

    fn key_schema(&self) -> Option<&Schema> {
        self.key.schema.as_deref()
    }

    fn encode(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<()> {
        if let Some(key) = self.snapshot_key.as_ref().filter(|_| operation.change.op == Op::Read) {
            return Err(Error::data(
                "a snapshot's rows are in no redo log, so this layout has no record for them",
            )
            .hint(format!("Set {key}=insert to write them as inserts, or {key}=skip to leave them out.")));
        }
        self.sql.clear();
        sql::write(operation, &mut self.sql);
        self.write_row(operation, false, out)
    }

    fn encode_key(&mut self, operation: &Operation, out: &mut Vec<u8>) -> Result<bool> {
        let name = trail::model::Value::Text(&operation.table.name.name);
        self.key.write(out, |writer| writer.value(&Type::String, name)).map(|()| true)
    }

    fn extras(&mut self, operation: &Operation, out: &mut Vec<Extra>) -> Result<()> {
        if operation.is_last {
            let mut value = Vec::new();
            self.write_row(operation, true, &mut value)?;
            out.push(Extra { value: Some(value), schema: self.value.schema.clone(), ..Extra::default() });
        }
        Ok(())
    }
}

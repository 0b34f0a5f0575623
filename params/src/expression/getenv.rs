//! What `@GETENV` can ask for.

use Fact::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    CommitTime,
    OpType,
    TableName,
    Side,
    LogSequence,
    LogOffset,
    CommitScn,
    Xid,
    User,
    Thread,
    RowId,
    Scn,
    FileSeqno,
    FileRba,
    Database,
    Group,
    Host,
    Domain,
    OsUser,
    ProcessId,
    JulianNow,
    ErrorNumber,
    ErrorMessage,
    ErrorOpType,
    ErrorType,
    /// In units of so many milliseconds.
    Lag(u32),
}

#[derive(Debug)]
pub struct Item {
    pub group: &'static str,
    /// Joined by `|`. Empty if the group stands alone.
    pub names: &'static str,
    pub meaning: &'static str,
    pub is_number: bool,
    pub fact: Fact,
}

const fn text(group: &'static str, names: &'static str, meaning: &'static str, fact: Fact) -> Item {
    Item { group, names, meaning, is_number: false, fact }
}

const fn numeric(group: &'static str, names: &'static str, meaning: &'static str, fact: Fact) -> Item {
    Item { is_number: true, ..text(group, names, meaning, fact) }
}

pub const ITEMS: &[Item] = &[
    text(
        "GGHEADER",
        "COMMITTIMESTAMP",
        "the commit time by the source's clock: `2019-02-21 00:27:52.980714`",
        CommitTime,
    ),
    text(
        "GGHEADER",
        "OPTYPE",
        "`INSERT`, `DELETE`, `TRUNCATE`, `DDL`, `PK UPDATE` if the key changed, else `SQL COMPUPDATE` if columns were not logged, else `UPDATE`",
        OpType,
    ),
    text("GGHEADER", "TABLENAME|OBJECTNAME", "the source table's full name", TableName),
    text("GGHEADER", "BEFOREAFTERINDICATOR", "`BEFORE` or `AFTER`: the image that is being mapped", Side),
    numeric("GGHEADER", "LOGRBA", "the sequence of the redo log that holds the commit", LogSequence),
    numeric(
        "GGHEADER",
        "LOGPOSITION",
        "the commit's byte offset in that log, taking blocks as 512 bytes",
        LogOffset,
    ),
    numeric("TRANSACTION|ORATRANSACTION", "CSN|SCN", "the commit SCN", CommitScn),
    text("TRANSACTION|ORATRANSACTION", "XID|TRANSACTIONID", "the transaction's id", Xid),
    text("TRANSACTION|ORATRANSACTION", "TIMESTAMP", "as `COMMITTIMESTAMP`", CommitTime),
    text("TRANSACTION|ORATRANSACTION", "USERNAME", "the user who committed", User),
    numeric("TRANSACTION|ORATRANSACTION", "REDOTHREAD", "the redo thread", Thread),
    text("RECORD", "ROWID", "the row's ROWID", RowId),
    numeric("RECORD", "RSN", "the change's own SCN", Scn),
    numeric("RECORD", "FILESEQNO", "the sequence of the trail file that is being read", FileSeqno),
    numeric("RECORD", "FILERBA", "the record's RBA in that file", FileRba),
    text("RECORD", "TIMESTAMP", "as `COMMITTIMESTAMP`", CommitTime),
    text("DBENVIRONMENT", "DBNAME", "the source database's name", Database),
    text("GGENVIRONMENT", "GROUPNAME", "this group's name", Group),
    text("GGENVIRONMENT", "HOSTNAME", "this host's name", Host),
    text("GGENVIRONMENT", "DOMAINNAME", "what follows the first point in this host's name", Domain),
    text("GGENVIRONMENT", "OSUSERNAME", "the user who runs this process", OsUser),
    numeric("GGENVIRONMENT", "PROCESSID", "this process's id", ProcessId),
    numeric(
        "LASTERR",
        "DBERRNUM",
        "for an exceptions table: 1 for a duplicate row, 1403 for a missing one, else NULL",
        ErrorNumber,
    ),
    text(
        "LASTERR",
        "DBERRMSG",
        "for an exceptions table: why the record was refused, without its values",
        ErrorMessage,
    ),
    text("LASTERR", "OPTYPE", "for an exceptions table: as in `GGHEADER`", ErrorOpType),
    text("LASTERR", "ERRTYPE", "for an exceptions table: `DB`", ErrorType),
    numeric("LAG", "MSEC", "milliseconds since the commit", Lag(1)),
    numeric("LAG", "SEC", "seconds since the commit", Lag(1000)),
    numeric("LAG", "MIN", "minutes since the commit", Lag(60_000)),
    numeric("JULIANTIMESTAMP", "", "now, in UTC, as `@DATE` reads it with `JTS`", JulianNow),
];

//! One row of `V$LOGMNR_CONTENTS`.

use trail::model::{LogAddress, Op, RowId, Scn, Thread};

use crate::assembly::TransactionId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    /// An insert, update or delete.
    Change(Op),
    Ddl,
    Start,
    Commit,
    Rollback,
    Lob,
    XmlPiece,
    MissingScn,
    Unsupported,
    /// INTERNAL and the like, which change nothing.
    Other,
}

impl Code {
    /// The codes that are fetched for a captured table, beside DDL.
    pub const OF_TABLES: &str = "1, 2, 3, 9, 10, 11, 28, 29, 68, 70, 91, 92, 255";

    pub fn of_number(number: u64) -> Self {
        match number {
            1 => Self::Change(Op::Insert),
            2 => Self::Change(Op::Delete),
            3 => Self::Change(Op::Update),
            5 => Self::Ddl,
            6 => Self::Start,
            7 => Self::Commit,
            36 => Self::Rollback,
            9 | 10 | 11 | 28 | 29 | 68 | 91 | 92 => Self::Lob,
            70 => Self::XmlPiece,
            34 => Self::MissingScn,
            255 => Self::Unsupported,
            _ => Self::Other,
        }
    }

    pub fn of_name(name: &str) -> Option<Self> {
        Some(Self::of_number(match name.to_ascii_uppercase().replace('_', " ").as_str() {
            "INSERT" | "DIRECT INSERT" => 1,
            "DELETE" => 2,
            "UPDATE" => 3,
            "DDL" => 5,
            "START" => 6,
            "COMMIT" => 7,
            "ROLLBACK" => 36,
            "SEL LOB LOCATOR" | "LOB WRITE" | "LOB TRIM" | "LOB ERASE" | "XML DOC BEGIN" | "32K BEGIN"
            | "32K WRITE" => 9,
            "XML DOC WRITE" => 70,
            "MISSING SCN" => 34,
            "UNSUPPORTED" => 255,
            "INTERNAL" | "SELECT FOR UPDATE" | "XML DOC END" | "32K END" | "REPLICATION MARKER"
            | "DPI SAVEPOINT" => 0,
            _ => return None,
        }))
    }

    pub fn has_sql(self) -> bool {
        matches!(self, Self::Change(_) | Self::Ddl)
    }

    /// Whether it is about one table.
    pub fn is_data(self) -> bool {
        !matches!(self, Self::Start | Self::Commit | Self::Rollback | Self::MissingScn | Self::Other)
    }
}

/// A column's value as its source gave it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Raw<Text> {
    /// The source has no such column.
    #[default]
    Missing,
    Null,
    Number(u64),
    Text(Text),
}

impl<Text> Raw<Text> {
    #[inline]
    pub fn map<'a, Other>(&'a self, keep: impl FnOnce(&'a Text) -> Other) -> Raw<Other> {
        match self {
            Self::Missing => Raw::Missing,
            Self::Null => Raw::Null,
            Self::Number(number) => Raw::Number(*number),
            Self::Text(text) => Raw::Text(keep(text)),
        }
    }
}

pub(crate) type Row<'a> = RowOf<&'a str>;

/// Text that the row does not have is empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowOf<Text> {
    pub scn: Scn,
    pub thread: Thread,
    pub address: Option<LogAddress>,
    pub id: TransactionId,
    pub code: Code,
    /// Only where it is a commit.
    pub start_scn: Option<Scn>,
    /// Whether it is a record of a redo-log topic, which never has START rows.
    pub is_of_topic: bool,
    pub is_undo: bool,
    /// Whether the source has the ROLLBACK column, without which `is_undo` says nothing.
    pub has_undo_mark: bool,
    /// CSF: the next row holds more of this one's SQL.
    pub continues: bool,
    pub status: u32,
    pub object: Option<u64>,
    pub row_id: Option<RowId>,
    /// Read only where it is needed.
    pub time: Raw<Text>,
    pub info: Text,
    pub owner: Text,
    pub table: Text,
    pub user: Text,
    pub container: Text,
    pub sql: Text,
}

impl Row<'_> {
    /// Container 0 is a database without containers, and 1 the root.
    pub fn pluggable_database(&self) -> Option<&str> {
        Some(self.container).filter(|name| self.id.container > 2 && !name.is_empty())
    }
}

impl<Text> RowOf<Text> {
    /// The same row with its text kept in another way.
    #[inline(always)]
    pub fn map<'a, Other>(&'a self, mut keep: impl FnMut(&'a Text) -> Other) -> RowOf<Other> {
        let Self { scn, thread, address, id, code, is_undo, continues, status, object, row_id, .. } = *self;
        RowOf {
            scn,
            thread,
            address,
            id,
            code,
            start_scn: self.start_scn,
            is_of_topic: self.is_of_topic,
            is_undo,
            has_undo_mark: self.has_undo_mark,
            continues,
            status,
            object,
            row_id,
            time: self.time.map(&mut keep),
            info: keep(&self.info),
            owner: keep(&self.owner),
            table: keep(&self.table),
            user: keep(&self.user),
            container: keep(&self.container),
            sql: keep(&self.sql),
        }
    }
}

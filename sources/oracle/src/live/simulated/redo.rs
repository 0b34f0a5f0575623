//! The simulated database's redo: threads, log switches, archiving, and what LogMiner makes of a record.

use super::tables::{OWNER, Table, object_of};

pub const PLACEHOLDER: &str = "AAAAAAAAAAAAAAAAAA";
/// Stands for the table's name in a record's SQL, which is written only when it is mined.
pub const TABLE: &str = "<table>";
pub const ONLINE_GROUPS: usize = 3;
/// Far below LogMiner's 4,000, so that many statements come in pieces.
const PIECE_CHARACTERS: usize = 150;

#[derive(Clone, Debug)]
pub struct Record {
    pub scn: u64,
    pub xid: (u16, u16, u32),
    pub code: u32,
    pub is_undo: bool,
    /// Its index, and its name and version at the time.
    pub table: Option<(usize, String, u32)>,
    pub row_id: String,
    pub sql: String,
    /// The same with no dictionary.
    pub unnamed_sql: String,
    pub partition: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    pub first: u64,
    pub next: Option<u64>,
    pub records: Vec<Record>,
    pub is_archived: bool,
    /// With RMAN, and with `rm` behind its back.
    pub is_deleted: bool,
    pub is_removed: bool,
    pub has_dictionary: bool,
}

impl Log {
    pub fn next(&self) -> u64 {
        self.next.unwrap_or((1 << 48) - 1)
    }
}

/// A log's thread and sequence, both from 0.
pub type LogId = (usize, usize);

pub fn archived_name((thread, sequence): LogId) -> String {
    format!("/arch/{}_{}.arc", thread + 1, sequence + 1)
}

pub fn online_name((thread, sequence): LogId) -> String {
    format!("/redo/{}_{}.log", thread + 1, sequence % ONLINE_GROUPS)
}

/// One row of the view for each piece: its owner, table, status, info, whether more follows, and its text.
pub type Piece = (Option<String>, Option<String>, u32, Option<&'static str>, bool, String);

impl Record {
    /// The online catalog knows only what each table is now.
    pub fn pieces(&self, tables: &[Table], from_online_catalog: bool) -> Vec<Piece> {
        let Some((index, old_name, version)) = &self.table else {
            return vec![(None, None, 0, None, false, self.sql.clone())];
        };
        let (now, is_present) = (&tables[*index], from_online_catalog && self.code != 5);
        let lost_partition = self.partition.filter(|_| is_present && self.partition != now.partition);
        let (owner, name) = match (is_present, now.is_dropped) {
            _ if let Some(object) = lost_partition => ("UNKNOWN", format!("OBJ# {object}")),
            (false, _) => (OWNER, old_name.clone()),
            (true, false) => (OWNER, now.name.clone()),
            (true, true) if index % 2 == 0 => (OWNER, format!("BIN${index}==$0")),
            (true, true) => ("UNKNOWN", format!("OBJ# {}", object_of(*index))),
        };
        let (status, info, sql) = match self.code {
            _ if lost_partition.is_some() || is_present && (now.is_dropped || now.version != *version) => {
                (2, Some("Dictionary Version Mismatch"), self.unnamed_sql.clone())
            }
            9..=11 => (2, Some("LOB sql_redo not re-executable"), self.sql.clone()),
            _ => (0, None, self.sql.clone()),
        };
        let characters: Vec<char> = sql.replace(TABLE, &format!("\"{owner}\".\"{name}\"")).chars().collect();
        let count = characters.len().div_ceil(PIECE_CHARACTERS).max(1);
        let text =
            |piece: usize| characters.iter().skip(piece * PIECE_CHARACTERS).take(PIECE_CHARACTERS).collect();
        (0..count)
            .map(|piece| {
                (Some(owner.to_owned()), Some(name.clone()), status, info, piece + 1 < count, text(piece))
            })
            .collect()
    }
}

//! From a row's key to its file and its number there, on disk.
//!
//! The tables are the truth, and this is a cache of them: it is committed after them, and built again from them
//! when it is lost or behind. An entry counts only while its file is live and its row is not deleted.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use bincode::{Decode, Encode};
use ring::digest::{SHA256, digest};
use rusqlite::{Connection, ErrorCode, OptionalExtension};
use trail::disk::{self, folder_of};
use trail::model::{Cell, Row};
use trail::{Error, IoContext, Kind, Result, codec};
use uuid::Uuid;

use super::storage::{FileNo, Place};

/// An index of another version is built anew.
const VERSION: i32 = 1;
const SETUP: &str = "CREATE TABLE IF NOT EXISTS tables (number INTEGER PRIMARY KEY AUTOINCREMENT, uuid BLOB UNIQUE, coverage BLOB); \
    CREATE TABLE IF NOT EXISTS places (key BLOB PRIMARY KEY, place INTEGER NOT NULL) WITHOUT ROWID";
const KEY_BYTES: usize = 30;
/// No cell begins with it.
const HASHED: u8 = 0xff;
/// Entries in one statement.
const AT_ONCE: usize = 64;

/// Which columns find a table's rows.
#[derive(Debug, PartialEq, Eq)]
pub struct Keying {
    /// The table's number in the index.
    pub table: u32,
    /// Indexes of its fields, ascending.
    pub columns: Vec<usize>,
    /// Else they are all that the source logs, and rows may be equal in them.
    pub is_key: bool,
}

/// The table's number and the cells, or if those are long their digest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    bytes: [u8; KEY_BYTES],
    len: u8,
    /// Rows with a NULL in their key do not clash.
    pub is_unique: bool,
}

impl Keying {
    #[inline]
    pub fn cells<'a>(&self, row: Row<'a>) -> impl Iterator<Item = Cell<'a>> {
        let (mut cells, mut next) = (row.cells(), 0);
        self.columns.iter().map(move |column| {
            cells.nth(column - std::mem::replace(&mut next, column + 1)).unwrap_or(Cell::ABSENT)
        })
    }

    #[inline]
    pub fn key(&self, row: Row<'_>) -> Key {
        let (mut key, mut len) = (Key { is_unique: self.is_key, ..Key::default() }, 4);
        key.bytes[..4].copy_from_slice(&self.table.to_be_bytes());
        for cell in self.cells(row) {
            key.is_unique &= cell != Cell::NULL;
            if let Some(room) = key.bytes.get_mut(len..len + cell.as_bytes().len()) {
                room.copy_from_slice(cell.as_bytes());
            }
            len += cell.as_bytes().len();
        }
        if len > KEY_BYTES {
            // Users choose keys, so a weaker hash would let one row's change take another.
            let digest = digest(&SHA256, &self.cells(row).map(Cell::as_bytes).collect::<Vec<_>>().concat());
            key.bytes[4] = HASHED;
            key.bytes[5..].copy_from_slice(&digest.as_ref()[..KEY_BYTES - 5]);
        }
        Key { len: len.min(KEY_BYTES) as u8, ..key }
    }
}

impl Key {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }

    /// Each row of a key that is not unique has an entry of its own.
    fn entry(&self, place: Place) -> Vec<u8> {
        [self.as_bytes(), &packed(place).to_be_bytes()].concat()
    }
}

fn packed(place: Place) -> i64 {
    i64::from(place.file) << 32 | i64::from(place.row)
}

fn unpacked(place: i64) -> Place {
    Place { file: (place >> 32) as u32, row: place as u32 }
}

/// The entries of a table lie between these.
fn range_of(table: u32) -> ([u8; 4], [u8; 4]) {
    (table.to_be_bytes(), (table + 1).to_be_bytes())
}

/// What the index has of one table.
#[derive(Default, Encode, Decode)]
pub struct Coverage {
    /// Tells keys of other columns or types apart.
    pub signature: String,
    /// The id and the sequence number of the snapshot whose rows it had last.
    pub snapshot: Option<(i64, i64)>,
    pub files: Vec<(String, FileNo)>,
    pub next_file: FileNo,
}

pub struct Index {
    connection: Connection,
    file: PathBuf,
}

impl Index {
    /// With no `file` it has no name, and lies in `folder`.
    pub fn open(file: Option<PathBuf>, folder: &Path, cache_bytes: u64) -> Result<Self> {
        disk::os().create_dir(folder).doing("create", folder)?;
        let scratch = file
            .is_none()
            .then(|| tempfile::Builder::new().prefix("index").tempfile_in(folder))
            .transpose()
            .doing("write in", folder)?;
        let journal = if file.is_some() { "TRUNCATE" } else { "OFF" };
        let file = file.or_else(|| Some(scratch.as_ref()?.path().to_owned())).unwrap_or_default();
        let open = || {
            let connection = Connection::open(&file)?;
            connection.execute_batch(&format!(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = {journal}; PRAGMA cache_size = -{}",
                cache_bytes >> 10
            ))?;
            let version: i32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            let outdated = if version == VERSION {
                ""
            } else {
                "DROP TABLE IF EXISTS tables; DROP TABLE IF EXISTS places;"
            };
            connection
                .execute_batch(&format!("BEGIN; {outdated} {SETUP}; PRAGMA user_version = {VERSION}"))
                .map(|()| connection)
        };
        let connection = match open().map_err(|cause| failure(&file, &cause)) {
            Err(error) if error.kind() == Kind::Unreachable => {
                tracing::warn!("{}", error.message());
                open().map_err(|cause| failure(&file, &cause))
            }
            opened => opened,
        }?;
        Ok(Self { connection, file })
    }

    fn run<T>(&self, call: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        call(&self.connection).map_err(|cause| failure(&self.file, &cause))
    }

    /// Only when the tables have all the rows that it was given.
    pub fn commit(&mut self) -> Result<()> {
        self.run(|index| index.execute_batch("COMMIT; BEGIN"))
    }

    /// The table's number, and what is known of it.
    pub fn table(&mut self, uuid: Uuid) -> Result<(u32, Coverage)> {
        let (number, coverage): (_, Option<Vec<u8>>) = self.run(|index| {
            index.execute(
                "INSERT INTO tables (uuid) SELECT ?1 WHERE NOT EXISTS (SELECT 1 FROM tables WHERE uuid = ?1)",
                [uuid.as_bytes()],
            )?;
            index.query_row("SELECT number, coverage FROM tables WHERE uuid = ?", [uuid.as_bytes()], |row| {
                Ok((row.get(0)?, row.get(1)?))
            })
        })?;
        Ok((number, coverage.and_then(|bytes| codec::decode(&bytes).ok()).unwrap_or_default()))
    }

    pub fn cover(&mut self, table: u32, coverage: &Coverage) -> Result<()> {
        let mut bytes = Vec::new();
        codec::encode(coverage, &mut bytes);
        self.run(|index| index.execute("UPDATE tables SET coverage = ? WHERE number = ?", (bytes, table)))
            .map(drop)
    }

    pub fn clear(&mut self, table: u32) -> Result<()> {
        self.run(|index| index.execute("DELETE FROM places WHERE key >= ? AND key < ?", range_of(table)))
            .map(drop)
    }

    pub fn forget(&mut self, uuid: Uuid) -> Result<()> {
        let (table, _) = self.table(uuid)?;
        self.clear(table)?;
        self.run(|index| index.execute("DELETE FROM tables WHERE number = ?", [table])).map(drop)
    }

    /// Removes the entries of all files but these.
    pub fn keep_only(&mut self, table: u32, files: &[FileNo]) -> Result<()> {
        let sql = "DELETE FROM places WHERE key >= ? AND key < ? AND place >> 32 NOT IN (SELECT value FROM json_each(?))";
        let (first, end) = range_of(table);
        self.run(|index| index.execute(sql, (first, end, serde_json::json!(files).to_string()))).map(drop)
    }

    /// No entry of the table lies after it.
    pub fn highest(&self, table: u32) -> Result<Vec<u8>> {
        let sql = "SELECT key FROM places WHERE key >= ? AND key < ? ORDER BY key DESC LIMIT 1";
        Ok(self
            .run(|index| index.query_row(sql, range_of(table), |row| row.get(0)).optional())?
            .unwrap_or_default())
    }

    /// Gives the key's entries until `take` has enough.
    #[inline]
    pub fn each_place(&self, key: &Key, mut take: impl FnMut(Place) -> ControlFlow<()>) -> Result<()> {
        self.run(|index| {
            let sql = if key.is_unique {
                "SELECT place FROM places WHERE key = ?"
            } else {
                "SELECT place FROM places WHERE key > ? AND key < ?"
            };
            let mut query = index.prepare_cached(sql)?;
            let mut rows = if key.is_unique {
                query.query([key.as_bytes()])?
            } else {
                query.query([key.as_bytes(), &[key.as_bytes(), &[0xff; 9]].concat()])?
            };
            while let Some(row) = rows.next()?
                && take(unpacked(row.get(0)?)).is_continue()
            {}
            Ok(())
        })
    }

    /// A unique key's entry takes the place of the one before. Sorted entries are quicker.
    pub fn put(&mut self, entries: &[(Key, Place)]) -> Result<()> {
        self.run(|index| {
            for chunk in entries.chunks(AT_ONCE) {
                for chunk in chunk.chunks(if chunk.len() == AT_ONCE { AT_ONCE } else { 1 }) {
                    let values = vec!["(?, ?)"; chunk.len()].join(", ");
                    let mut insert =
                        index.prepare_cached(&format!("INSERT OR REPLACE INTO places VALUES {values}"))?;
                    for (at, (key, place)) in chunk.iter().enumerate() {
                        match key.is_unique {
                            true => insert.raw_bind_parameter(2 * at + 1, key.as_bytes())?,
                            false => insert.raw_bind_parameter(2 * at + 1, key.entry(*place))?,
                        }
                        insert.raw_bind_parameter(2 * at + 2, packed(*place))?;
                    }
                    insert.raw_execute()?;
                }
            }
            Ok(())
        })
    }

    /// `place` matters only for a key that is not unique.
    pub fn remove(&mut self, key: &Key, place: Option<Place>) -> Result<()> {
        let entry = place.filter(|_| !key.is_unique).map(|place| key.entry(place));
        self.run(|index| {
            index
                .prepare_cached("DELETE FROM places WHERE key = ?")?
                .execute([entry.as_deref().unwrap_or(key.as_bytes())])
        })
        .map(drop)
    }
}

/// A damaged index is removed, so that the next try builds it again.
fn failure(file: &Path, cause: &rusqlite::Error) -> Error {
    let is_damaged =
        matches!(cause.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
            || matches!(cause, rusqlite::Error::InvalidColumnType(..));
    if is_damaged && std::fs::remove_file(file).is_ok() {
        return Error::unreachable(format!(
            "the index {} is damaged, so it is built again from the tables: {cause}",
            file.display()
        ));
    }
    Error::new(Kind::Io, format!("the index {} cannot be used: {cause}", file.display())).hint(format!(
        "Make room in {}, or choose another folder with indexDirectory. The file may be removed.",
        folder_of(file).display()
    ))
}

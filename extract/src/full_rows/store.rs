//! Keys and values in an SQLite file, with a bounded cache. Changes are durable only after [`Store::commit`].

use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params};
use trail::disk::{Access, Disk, write_again};
use trail::{Error, IoContext, Kind, Result};

pub(crate) const FORMAT_VERSION: u16 = 1;

pub(super) struct Store {
    connection: Connection,
    path: PathBuf,
}

impl Store {
    pub fn open(path: &Path, cache_bytes: u64) -> Result<Self> {
        let connection = Connection::open(path).map_err(|cause| failure(path, &cause))?;
        let store = Self { connection, path: path.to_owned() };
        let kibibytes = (cache_bytes >> 10).max(1);
        // The trail's lock keeps other processes away, so the write-ahead log needs no shared memory.
        store.batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
             PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -{kibibytes}; BEGIN;"
        ))?;
        let version = store.connection.pragma_query_value(None, "user_version", |row| row.get::<_, u16>(0));
        match store.checked(version)? {
            0 => store.batch(&format!(
                "CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB NOT NULL) WITHOUT ROWID;
                 PRAGMA user_version = {FORMAT_VERSION};"
            ))?,
            FORMAT_VERSION => {}
            other => {
                return Err(unusable(
                    path,
                    &format!("it has format version {other}; this release reads {FORMAT_VERSION}"),
                ));
            }
        }
        Ok(store)
    }

    /// The write-ahead log, the journal that SQLite keeps while it makes the store, and the store.
    pub fn files(path: &Path) -> [PathBuf; 3] {
        ["-wal", "-journal", ""].map(|suffix| {
            let mut name = path.as_os_str().to_owned();
            name.push(suffix);
            name.into()
        })
    }

    pub fn remove(disk: &dyn Disk, path: &Path) -> Result<()> {
        Self::files(path).iter().try_for_each(|file| disk.remove(file).if_present("remove", file).map(drop))
    }

    /// Call it before [`Store::open`]. SQLite takes each commit that it finds in its log for durable, which it is not
    /// if the last run was killed in the sync, or the sync failed.
    pub fn settle_log(disk: &dyn Disk, path: &Path) -> Result<()> {
        let [log, ..] = &Self::files(path);
        let Some(mut file) = disk.open(log, Access::Write).if_present("open", log)? else { return Ok(()) };
        let len = file.stamp().doing("read", log)?.len;
        write_again(&mut *file, log, 0..len)?;
        file.sync().doing("sync", log)
    }

    /// Leaves `value` empty if there is none.
    pub fn get(&self, key: &[u8], value: &mut Vec<u8>) -> Result<()> {
        value.clear();
        let copy = |row: &rusqlite::Row| {
            value.extend_from_slice(row.get_ref(0)?.as_blob()?);
            Ok(())
        };
        let statement = self.connection.prepare_cached("SELECT value FROM entries WHERE key = ?");
        let found =
            self.checked(statement.and_then(|mut statement| statement.query_row([key], copy).optional()))?;
        if found.is_some() && value.is_empty() {
            Err(unusable(&self.path, "a value is empty"))
        } else {
            Ok(())
        }
    }

    /// An empty value removes its key.
    pub fn write<'a>(&self, mut entries: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<()> {
        let prepare = |sql| self.checked(self.connection.prepare_cached(sql));
        let mut put = prepare("INSERT OR REPLACE INTO entries VALUES (?, ?)")?;
        let mut delete = prepare("DELETE FROM entries WHERE key = ?")?;
        self.checked(entries.try_for_each(|(key, value)| {
            if value.is_empty() { delete.execute([key]) } else { put.execute([key, value]) }.map(drop)
        }))
    }

    /// Returns how many there were.
    pub fn delete_range(&self, from: &[u8], below: &[u8]) -> Result<u64> {
        self.run("DELETE FROM entries WHERE key >= ? AND key < ?", [from, below])
    }

    pub fn keys(&self, from: &[u8], below: &[u8]) -> Result<Vec<Vec<u8>>> {
        let statement = self.connection.prepare_cached("SELECT key FROM entries WHERE key >= ? AND key < ?");
        self.checked(
            statement
                .and_then(|mut statement| statement.query_map([from, below], |row| row.get(0))?.collect()),
        )
    }

    pub fn begin(&self) -> Result<()> {
        self.run("SAVEPOINT source", []).map(drop)
    }

    pub fn end(&self, is_kept: bool) -> Result<()> {
        if !is_kept {
            self.run("ROLLBACK TO source", [])?;
        }
        self.run("RELEASE source", []).map(drop)
    }

    pub fn commit(&self) -> Result<()> {
        self.batch("COMMIT; BEGIN")
    }

    pub fn damaged(&self, error: &Error) -> Error {
        unusable(&self.path, error.message())
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<u64> {
        let changed = self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(params));
        self.checked(changed).map(|changed| changed as u64)
    }

    fn batch(&self, sql: &str) -> Result<()> {
        self.checked(self.connection.execute_batch(sql))
    }

    fn checked<T>(&self, outcome: rusqlite::Result<T>) -> Result<T> {
        outcome.map_err(|cause| failure(&self.path, &cause))
    }
}

fn failure(path: &Path, cause: &rusqlite::Error) -> Error {
    use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
    if matches!(cause.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)) {
        return unusable(path, &cause.to_string());
    }
    Error::new(Kind::Io, format!("cannot use the row store {}: {cause}", path.display())).hint(
        "Check its disk and the folder for temporary files, then start again. It catches up from the trail.",
    )
}

fn unusable(path: &Path, cause: &str) -> Error {
    Error::damaged(format!("the row store {} cannot be read: {cause}", path.display()))
        .hint("Remove it and start again. It is rebuilt from the trail files that are still there.")
}

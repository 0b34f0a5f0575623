//! A map that moves its entries to a scratch file when they outgrow their memory.

use std::path::PathBuf;

use bincode::{BorrowDecode, Encode};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use rusqlite::{Connection, OptionalExtension};
use trail::{Error, IoContext, Kind, Result, codec, disk};

/// What an entry costs beside its key and what its value holds.
const ENTRY_BYTES: usize = 160;
const CHUNK_BYTES: usize = 4 << 20;
const SETUP: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE; \
    PRAGMA cache_size = -16000; \
    CREATE TABLE entries (part INTEGER, key BLOB, value BLOB, PRIMARY KEY (part, key)) WITHOUT ROWID; BEGIN";

/// What can lie in the file.
pub trait Spillable: Encode + for<'a> BorrowDecode<'a, ()> {}

impl<T: Encode + for<'a> BorrowDecode<'a, ()>> Spillable for T {}

/// Its keys fall into numbered parts.
pub struct SpillMap<V> {
    parts: IndexMap<usize, IndexMap<Box<[u8]>, V, RandomState>, RandomState>,
    /// Of the entries in memory, and the most that they may take.
    bytes: usize,
    limit: usize,
    folder: PathBuf,
    file: Option<Connection>,
}

impl<V: Spillable + Default> SpillMap<V> {
    pub fn new(folder: PathBuf, limit: usize) -> Self {
        Self { parts: IndexMap::default(), bytes: 0, limit, folder, file: None }
    }

    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    /// Whether it has used half of its memory.
    pub fn is_filling(&self) -> bool {
        self.file.is_some() || self.bytes >= self.limit / 2
    }

    pub fn parts(&self) -> impl ExactSizeIterator<Item = usize> {
        self.parts.keys().copied()
    }

    pub fn clear(&mut self) {
        self.parts.clear();
        (self.bytes, self.file) = (0, None);
    }

    #[cfg(feature = "iceberg")]
    pub fn remove_part(&mut self, part: usize) -> Result<()> {
        self.parts.shift_remove(&part);
        let remove = |file: &Connection| file.execute("DELETE FROM entries WHERE part = ?", [part as i64]);
        self.file.as_ref().map(remove).transpose().map(drop).map_err(failure)
    }

    /// Counts what a value has come to hold.
    #[inline]
    pub fn grow(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// A new entry has the default value.
    #[inline]
    pub fn entry(&mut self, part: usize, key: &[u8]) -> Result<&mut V> {
        if self.bytes > self.limit {
            self.spill()?;
        }
        let entries = self.parts.entry(part).or_default();
        let index = match entries.get_index_of(key) {
            Some(index) => index,
            None => {
                let stored = self.file.as_ref().map(|file| load(file, part, key)).transpose()?.flatten();
                self.bytes += ENTRY_BYTES + key.len() + stored.as_ref().map_or(0, |stored| 2 * stored.len());
                let value = stored.map(|stored| codec::decode(&stored)).transpose()?.unwrap_or_default();
                entries.insert_full(key.into(), value).0
            }
        };
        Ok(&mut entries[index])
    }

    /// Leaves the default value.
    pub fn take(&mut self, part: usize, key: &[u8]) -> Result<V> {
        let is_absent = self.parts.get(&part).is_none_or(|entries| !entries.contains_key(key))
            && self.file.as_ref().map(|file| load(file, part, key)).transpose()?.flatten().is_none();
        if is_absent { Ok(V::default()) } else { self.entry(part, key).map(std::mem::take) }
    }

    /// Gives a part's entries, some at a time. They come in the order of their making until the map has spilled.
    pub fn each_chunk(
        &mut self,
        part: usize,
        mut take: impl FnMut(&mut dyn Iterator<Item = (&[u8], &V)>) -> Result<()>,
    ) -> Result<()> {
        if self.file.is_some() {
            self.spill()?;
        }
        let Some(file) = &self.file else {
            return take(
                &mut self.parts.get(&part).into_iter().flatten().map(|(key, value)| (&**key, value)),
            );
        };
        let mut query =
            file.prepare("SELECT key, value FROM entries WHERE part = ? ORDER BY key").map_err(failure)?;
        let mut rows = query.query([part as i64]).map_err(failure)?;
        loop {
            let (mut chunk, mut bytes) = (Vec::<(Vec<u8>, V)>::new(), 0);
            while bytes < CHUNK_BYTES
                && let Some(row) = rows.next().map_err(failure)?
            {
                let (key, value): (_, Vec<u8>) = (row.get(0).map_err(failure)?, row.get(1).map_err(failure)?);
                bytes += ENTRY_BYTES + value.len();
                chunk.push((key, codec::decode(&value)?));
            }
            take(&mut chunk.iter().map(|(key, value)| (&**key, value)))?;
            if bytes < CHUNK_BYTES {
                return Ok(());
            }
        }
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(open_scratch(&self.folder, SETUP)?),
        };
        let mut insert =
            file.prepare_cached("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)").map_err(failure)?;
        let mut bytes = Vec::new();
        for (part, entries) in &mut self.parts {
            entries.sort_unstable_keys();
            for (key, value) in std::mem::take(entries) {
                bytes.clear();
                codec::encode(&value, &mut bytes);
                insert.execute((*part as i64, &*key, &bytes)).map_err(failure)?;
            }
        }
        self.bytes = 0;
        Ok(())
    }
}

fn load(file: &Connection, part: usize, key: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut query =
        file.prepare_cached("SELECT value FROM entries WHERE part = ? AND key = ?").map_err(failure)?;
    query.query_row((part as i64, key), |row| row.get(0)).optional().map_err(failure)
}

/// The file has no name once this returns, so no crash can leave it behind.
fn open_scratch(folder: &std::path::Path, setup: &str) -> Result<Connection> {
    disk::os().create_dir(folder).doing("create", folder)?;
    let named = tempfile::Builder::new().prefix("spill").tempfile_in(folder).doing("write in", folder)?;
    let file = Connection::open(named.path()).map_err(failure)?;
    file.execute_batch(setup).map_err(failure).map(|()| file)
}

fn failure(cause: rusqlite::Error) -> Error {
    Error::new(Kind::Io, format!("a large transaction cannot be held in dirtmp: {cause}"))
        .hint("Make room there, and start again.")
}

//! The row operations of an open transaction, newest last, so that a rollback can be matched to them.
//!
//! A rollback names only a piece. The history says which change that was. Its older part goes to a file,
//! so a transaction of any size takes little memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use trail::model::Op;
use trail::{IoContext, Result};

use crate::vector::RowAddress;

const ENTRY_BYTES: usize = 24;
const PAGE_BYTES: usize = 2048 * ENTRY_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    /// The code of the operation that would undo it.
    pub undone_by: u8,
    pub object: u32,
    pub piece: RowAddress,
    /// The change has an older piece too.
    pub has_older: bool,
    /// On the newest piece of a change that was yielded: its kind, segment and head.
    pub change: Option<(Op, u32, RowAddress)>,
}

impl Entry {
    fn to_words(self) -> [u32; 6] {
        let (op, segment, head) = self
            .change
            .map_or((u8::MAX, 0, RowAddress::default()), |(op, segment, head)| (op as u8, segment, head));
        let kinds = u32::from_ne_bytes([self.undone_by, self.has_older.into(), op, 0]);
        let slots = u32::from(self.piece.slot) << 16 | u32::from(head.slot);
        [kinds, self.object, self.piece.dba, segment, head.dba, slots]
    }

    fn from_words([kinds, object, dba, segment, head_dba, slots]: [u32; 6]) -> Self {
        let [undone_by, has_older, op, _] = kinds.to_ne_bytes();
        let head = RowAddress { dba: head_dba, slot: slots as u16 };
        Self {
            undone_by,
            object,
            piece: RowAddress { dba, slot: (slots >> 16) as u16 },
            has_older: has_older != 0,
            change: Op::ALL.into_iter().find(|known| *known as u8 == op).map(|op| (op, segment, head)),
        }
    }
}

/// The newest entry is always in memory.
#[derive(Debug, Default)]
pub(super) struct History {
    recent: Vec<u8>,
    /// It has no name, so it is gone however the process ends.
    file: Option<File>,
    pages: u64,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty()
    }

    pub fn clear(&mut self) {
        self.recent.clear();
        (self.file, self.pages) = (None, 0);
    }

    #[inline]
    pub fn push(&mut self, entry: Entry, folder: &Path) -> Result<()> {
        if self.recent.len() == 2 * PAGE_BYTES {
            self.write_page(folder).doing("write a temporary file in", folder)?;
        }
        self.recent.extend_from_slice(entry.to_words().map(u32::to_ne_bytes).as_flattened());
        Ok(())
    }

    pub fn newest(&self) -> Option<Entry> {
        let words = self.recent.last_chunk::<ENTRY_BYTES>()?.as_chunks().0;
        Some(Entry::from_words(std::array::from_fn(|index| u32::from_ne_bytes(words[index]))))
    }

    pub fn pop(&mut self, folder: &Path) -> Result<Option<Entry>> {
        let entry = self.newest();
        self.recent.truncate(self.recent.len().saturating_sub(ENTRY_BYTES));
        if self.recent.is_empty() {
            self.read_page().doing("read a temporary file in", folder)?;
        }
        Ok(entry)
    }

    fn write_page(&mut self, folder: &Path) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                none.insert(std::fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder))?)
            }
        };
        file.seek(SeekFrom::Start(self.pages * PAGE_BYTES as u64))?;
        file.write_all(&self.recent[..PAGE_BYTES])?;
        self.recent.drain(..PAGE_BYTES);
        self.pages += 1;
        Ok(())
    }

    fn read_page(&mut self) -> io::Result<()> {
        let (Some(file), 1..) = (&mut self.file, self.pages) else { return Ok(()) };
        self.pages -= 1;
        self.recent.resize(PAGE_BYTES, 0);
        file.seek(SeekFrom::Start(self.pages * PAGE_BYTES as u64))?;
        file.read_exact(&mut self.recent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_newest_first_from_bounded_memory() {
        let folder = tempfile::tempdir().unwrap();
        let (mut history, mut model) = (History::default(), Vec::new());
        let mut random = fastrand::Rng::with_seed(3);
        for (pushes, pops) in [(9000, 5000), (7000, 10_999), (5000, 5002)] {
            for _ in 0..pushes {
                let [piece, head] =
                    [(); 2].map(|()| RowAddress { dba: random.u32(..), slot: random.u16(..) });
                let op = random.choice([None, Some(Op::Insert), Some(Op::Update), Some(Op::Delete)]).unwrap();
                let change = op.map(|op| (op, random.u32(..), head));
                let entry = Entry {
                    undone_by: random.u8(..),
                    object: random.u32(..),
                    piece,
                    has_older: random.bool(),
                    change,
                };
                history.push(entry, folder.path()).unwrap();
                model.push(entry);
                assert!(history.recent.len() <= 2 * PAGE_BYTES);
            }
            for _ in 0..pops {
                assert_eq!(history.pop(folder.path()).unwrap(), model.pop());
            }
        }
        assert!(history.is_empty());
    }
}

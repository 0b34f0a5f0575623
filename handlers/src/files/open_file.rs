//! One file that is being written.

use std::path::PathBuf;
use std::time::Instant;

use trail::disk::{Access, Disk};
use trail::{IoContext, Result};

use super::framing::Framing;
use super::ledger::FileId;
use super::records::Records;

/// The spool is opened for each write, so that a thousand tables need no thousand descriptors.
pub(super) struct OpenFile {
    pub id: FileId,
    spool: PathBuf,
    pub framing: Framing,
    /// What the file begins with, until its spool is made.
    head: Vec<u8>,
    pub block: Records,
    /// The bytes in the spool.
    pub len: u64,
    pub is_synced: bool,
    pub opened: Instant,
    /// When a commit last found new records in it.
    pub active: Instant,
}

impl OpenFile {
    pub fn new(id: FileId, spool: PathBuf, framing: Framing, head: Vec<u8>, now: Instant) -> Self {
        Self {
            id,
            spool,
            framing,
            head,
            block: Records::default(),
            len: 0,
            is_synced: true,
            opened: now,
            active: now,
        }
    }

    /// Counts the block before its compression.
    pub fn size(&self) -> u64 {
        self.len + (self.head.len() + self.block.bytes.len()) as u64
    }

    fn append(&mut self, disk: &dyn Disk, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            let written =
                disk.open(&self.spool, Access::Write).and_then(|mut file| file.write_at(self.len, bytes));
            written.doing("write", &self.spool)?;
            self.len += bytes.len() as u64;
            self.is_synced = false;
        }
        Ok(())
    }

    pub fn flush(&mut self, disk: &dyn Disk, scratch: &mut Vec<u8>) -> Result<()> {
        let head = std::mem::take(&mut self.head);
        self.append(disk, &head)?;
        if self.block.bytes.is_empty() {
            return Ok(());
        }
        let mut block = std::mem::take(&mut self.block);
        let sealed = self.framing.seal(&block, scratch).doing("compress", &self.spool)?;
        self.append(disk, sealed)?;
        block.clear();
        self.block = block;
        Ok(())
    }

    /// Also gives back the room that its records took.
    pub fn release(&mut self, disk: &dyn Disk, scratch: &mut Vec<u8>) -> Result<()> {
        self.flush(disk, scratch).map(|()| self.block = Records::default())
    }

    /// Returns whether there was anything new.
    pub fn sync(&mut self, disk: &dyn Disk) -> Result<bool> {
        if self.is_synced {
            return Ok(false);
        }
        disk.open(&self.spool, Access::Write).and_then(|mut file| file.sync()).doing("sync", &self.spool)?;
        (self.is_synced, self.active) = (true, disk.now());
        Ok(true)
    }
}

//! Whole writes of the log writer, with their records in the order of their changes.

use std::ops::Range;

use trail::model::{DateTime, LogAddress, Scn};

use super::{LogHeader, block};
use crate::field::{Field, Malformed};
use crate::record::{Format, Origin, Record};

/// No record starts this close to the end of a block.
const UNUSED_TAIL_BYTES: usize = 20;

#[derive(Clone, Debug)]
struct Entry {
    order: (Scn, u16),
    bytes: Range<usize>,
    format: Format,
    origin: Origin,
}

/// Records lie in the buffer that the file was read into. Reuse one to avoid allocating.
#[derive(Debug, Default)]
pub struct Batch {
    pub(super) buffer: Vec<u8>,
    entries: Vec<Entry>,
    writes: usize,
}

/// Checked blocks of the buffer that hold one part of a write.
pub(super) struct Part {
    pub bytes: Range<usize>,
    pub first_block: u32,
    pub write_block: u32,
    pub time: DateTime,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// How many writes of the log writer (LWNs) it holds.
    pub fn writes(&self) -> usize {
        self.writes
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<Record<'_>> {
        let entry = self.entries.get(index)?;
        let record = Record::parse(&self.buffer[entry.bytes.clone()], entry.format, entry.origin);
        Some(record.expect("it parsed when it was entered"))
    }

    /// The SCN and sub-SCN of a record.
    #[inline]
    pub fn order(&self, index: usize) -> Option<(Scn, u16)> {
        self.entries.get(index).map(|entry| entry.order)
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        (0..).map_while(|index| self.get(index))
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.writes = 0;
    }

    pub(super) fn truncate(&mut self, records: usize) {
        self.entries.truncate(records);
    }

    /// Closes the write whose records begin at `first`. Its parts were filled side by side.
    pub(super) fn end_write(&mut self, first: usize) {
        self.entries[first..].sort_by_key(|entry| entry.order);
        self.writes += 1;
    }

    /// Closes up the blocks' contents over their headers, so that each record is one run of bytes,
    /// and enters the records. An error names its block.
    pub(super) fn add_part(&mut self, part: &Part, log: &LogHeader) -> Result<(), (u32, Malformed)> {
        let (base, capacity) = (part.bytes.start, log.block_size - block::HEADER_BYTES);
        let blocks = &mut self.buffer[part.bytes.clone()];
        let count = blocks.len() / log.block_size;
        for index in 0..count {
            let from = index * log.block_size + block::HEADER_BYTES;
            blocks.copy_within(from..from + capacity, index * capacity);
        }
        let contents = Field::new(&blocks[..count * capacity], log.format.order);
        let mut at = 0;
        while at < contents.len() {
            let (block, offset) = (part.first_block + (at / capacity) as u32, at % capacity);
            let left = capacity - offset;
            let len = match contents.u32(at) {
                Ok(len @ 1..) if left > UNUSED_TAIL_BYTES => len as usize,
                _ if at == 0 => return Err((block, Malformed("a write starts with no record"))),
                _ => {
                    at += left;
                    continue;
                }
            };
            let bytes = contents.part(at, len).ok().filter(|_| len % 4 == 0);
            let bytes = bytes.ok_or((block, Malformed("a record has an impossible length")))?.bytes();
            let offset = (offset + block::HEADER_BYTES) as u16;
            let address = LogAddress { sequence: log.sequence, block, offset };
            let origin =
                Origin { thread: log.thread, address, write_block: part.write_block, time: part.time };
            let record = Record::parse(bytes, log.format, origin).map_err(|cause| (block, cause))?;
            let order = (record.scn, record.sub_scn);
            self.entries.push(Entry { order, bytes: base + at..base + at + len, format: log.format, origin });
            at += len;
        }
        Ok(())
    }
}

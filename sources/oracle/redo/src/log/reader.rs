//! Reads a log in batches of whole, checked writes.
//!
//! All that precedes a damaged or missing block is handed on before the fault is reported. The buffer
//! grows only as far as blocks have proved good, whatever length a header claims.

use std::fmt::Display;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use trail::{Error, IoContext, Result};

use super::batch::Part;
use super::{Batch, LogHeader, Shortfall, block, damaged};
use crate::field::Field;
use crate::record::WritePart;

const READ_BYTES: usize = 512 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    /// The batch holds one write or more.
    Read,
    Short(Shortfall),
    End,
}

enum Halt {
    Lacks(u32),
    Failed(Error),
}

#[derive(Debug)]
pub struct LogReader {
    file: File,
    path: PathBuf,
    header: LogHeader,
    /// The block at which the batch's buffer starts.
    buffer_block: u32,
    /// The first block of the next write.
    next_block: u32,
}

impl LogReader {
    /// The block in which a log's records start.
    pub const FIRST_BLOCK: u32 = 2;

    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self::from_file(File::open(path).doing("open", path)?, path)??)
    }

    /// For a folder that is being copied to, where a file may be renamed or begun again at any moment.
    pub fn open_if_ready(path: &Path) -> Result<Result<Self, Shortfall>> {
        match File::open(path).if_present("open", path)? {
            Some(file) => Self::from_file(file, path),
            None => Ok(Err(Shortfall { path: path.to_owned(), block: 0, blocks: None })),
        }
    }

    fn from_file(file: File, path: &Path) -> Result<Result<Self, Shortfall>> {
        let (header, path) = (LogHeader::read_from(&file, path)?, path.to_owned());
        Ok(header.map(|header| Self { file, path, header, buffer_block: 0, next_block: Self::FIRST_BLOCK }))
    }

    pub fn header(&self) -> &LogHeader {
        &self.header
    }

    /// Goes on at a block in which a write starts: see [`crate::Origin::write_block`].
    pub fn seek(&mut self, write_block: u32) {
        self.next_block = write_block.max(Self::FIRST_BLOCK);
    }

    pub fn next_block(&self) -> u32 {
        self.next_block
    }

    pub fn read(&mut self, batch: &mut Batch) -> Result<Progress> {
        batch.clear();
        batch.buffer.clear();
        batch.buffer.shrink_to(4 * READ_BYTES);
        self.buffer_block = self.next_block;
        while self.next_block < self.header.blocks {
            let records = batch.len();
            match self.read_write(batch) {
                Ok(true) => {}
                // The next call meets the same fault, with nothing before it.
                Ok(false) | Err(_) if records > 0 => {
                    batch.truncate(records);
                    break;
                }
                Ok(false) => unreachable!("the buffer grows until it holds the first write"),
                Err(halt) => {
                    batch.clear();
                    return self.report(halt);
                }
            }
        }
        Ok(if batch.is_empty() { Progress::End } else { Progress::Read })
    }

    fn report(&self, halt: Halt) -> Result<Progress> {
        match halt {
            Halt::Lacks(block) => Ok(Progress::Short(Shortfall {
                path: self.path.clone(),
                block,
                blocks: Some(self.header.blocks),
            })),
            Halt::Failed(error) => Err(error),
        }
    }

    /// Enters the next write. False if it reaches past the buffer and is left to the next batch.
    fn read_write(&mut self, batch: &mut Batch) -> Result<bool, Halt> {
        let (write_block, first_record) = (self.next_block, batch.len());
        let (mut block, mut write_end) = (write_block, None);
        while write_end != Some(block) {
            if !self.check_block(batch, block)? {
                return Ok(false);
            }
            let start = self.offset_of(block);
            let record = Field::new(&batch.buffer[start + block::HEADER_BYTES..], self.header.format.order);
            let part = WritePart::parse(record).map_err(|cause| self.damage(block, cause))?;
            let (end, claimed) =
                (block.saturating_add(part.blocks), write_block.saturating_add(part.blocks_of_write));
            if end > claimed || claimed > self.header.blocks || *write_end.get_or_insert(claimed) != claimed {
                return Err(self.damage(block, "the lengths of a write do not fit one another or the log"));
            }
            for following in block + 1..end {
                if !self.check_block(batch, following)? {
                    return Ok(false);
                }
            }
            let part =
                Part { bytes: start..self.offset_of(end), first_block: block, write_block, time: part.time };
            batch.add_part(&part, &self.header).map_err(|(block, cause)| self.damage(block, cause))?;
            block = end;
        }
        batch.end_write(first_record);
        self.next_block = block;
        Ok(true)
    }

    /// False if the block lies past the buffer, which is extended only for a batch's first write.
    #[inline]
    fn check_block(&mut self, batch: &mut Batch, number: u32) -> Result<bool, Halt> {
        let bytes = self.offset_of(number)..self.offset_of(number + 1);
        if batch.buffer.len() < bytes.end {
            if batch.writes() > 0 {
                return Ok(false);
            }
            self.extend(&mut batch.buffer).map_err(Halt::Failed)?;
        }
        let block = batch.buffer.get(bytes.clone()).ok_or(Halt::Lacks(number))?;
        let Err(cause) = block::check(block, self.header.format.order, number, self.header.sequence) else {
            return Ok(true);
        };
        // A copy that has reserved its space may have got halfway through a block.
        let next =
            batch.buffer.get(bytes.end..bytes.end + bytes.len()).filter(|_| number + 1 < self.header.blocks);
        let is_arriving =
            block::is_unwritten(block) || (block.ends_with(&[0]) && next.is_some_and(block::is_unwritten));
        Err(if is_arriving { Halt::Lacks(number) } else { self.damage(number, cause) })
    }

    fn extend(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        let start = u64::from(self.buffer_block) * self.header.block_size as u64 + buffer.len() as u64;
        buffer.reserve(READ_BYTES);
        self.file.seek(SeekFrom::Start(start)).doing("read", &self.path)?;
        (&self.file).take(READ_BYTES as u64).read_to_end(buffer).doing("read", &self.path).map(drop)
    }

    fn offset_of(&self, block: u32) -> usize {
        (block - self.buffer_block) as usize * self.header.block_size
    }

    fn damage(&self, block: u32, cause: impl Display) -> Halt {
        Halt::Failed(damaged(&self.path, block, cause))
    }
}

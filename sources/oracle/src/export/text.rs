//! An export's text, whatever its compression and encoding, with the place that has been reached.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use encoding_rs::{UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use trail::{Error, IoContext, Result};

const CHUNK_BYTES: usize = 64 << 10;
const MAX_ROW_BYTES: usize = 64 << 20;

/// A place in the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Spot {
    pub offset: u64,
    pub line: u64,
}

impl Spot {
    pub const START: Self = Self { offset: 0, line: 1 };
}

pub(super) struct Text {
    path: PathBuf,
    size: u64,
    reader: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    spot: Spot,
    /// Whether compressed data ended before its stream did.
    pub is_cut: bool,
}

impl Text {
    /// Reads no more than the file's first `size` bytes, however it grows.
    pub fn open(path: &Path, size: u64) -> Result<Self> {
        let (reader, buffer) = (decoded(path, size, 0).doing("read", path)?, Vec::new());
        Ok(Self { path: path.to_owned(), size, reader, buffer, start: 0, spot: Spot::START, is_cut: false })
    }

    pub fn seek(&mut self, to: Spot) -> Result<()> {
        self.reader = decoded(&self.path, self.size, to.offset).doing("read", &self.path)?;
        self.buffer.clear();
        (self.start, self.spot, self.is_cut) = (0, to, false);
        Ok(())
    }

    /// The file and its size, if a place in the text is the same place in the file.
    pub fn plain_file(&self) -> Result<Option<(File, u64)>> {
        let file = File::open(&self.path).doing("read", &self.path)?;
        Ok(is_plain(head_of(&file).doing("read", &self.path)?).then_some((file, self.size)))
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    #[inline]
    pub fn spot(&self) -> Spot {
        self.spot
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.spot.line += memchr::memchr_iter(b'\n', &self.rest()[..bytes]).count() as u64;
        self.spot.offset += bytes as u64;
        self.start += bytes;
    }

    /// Says whether [`Text::rest`] has grown.
    pub fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        let had = self.buffer.len();
        if had >= MAX_ROW_BYTES {
            return Err(self.error(
                Error::data(format!("a row is longer than {MAX_ROW_BYTES} bytes"))
                    .hint("Look for a quote that is not closed."),
            ));
        }
        match self
            .reader
            .by_ref()
            .take(had.clamp(CHUNK_BYTES, MAX_ROW_BYTES / 2).min(MAX_ROW_BYTES - had) as u64)
            .read_to_end(&mut self.buffer)
        {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => self.is_cut = true,
            outcome => drop(outcome.doing("read", &self.path)?),
        }
        Ok(self.buffer.len() > had)
    }

    /// Skips the bytes that `is_gap` takes, and returns the next.
    #[inline]
    pub fn skip(&mut self, is_gap: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        loop {
            self.consume(self.rest().iter().take_while(|byte| is_gap(**byte)).count());
            if !self.rest().is_empty() || !self.read_more()? {
                return Ok(self.rest().first().copied());
            }
        }
    }

    /// The length of the rest of this line, and whether a line break ends it.
    pub fn line(&mut self) -> Result<(usize, bool)> {
        loop {
            if let Some(len) = memchr::memchr2(b'\n', b'\r', self.rest()) {
                return Ok((len, true));
            }
            if !self.read_more()? {
                return Ok((self.rest().len(), false));
            }
        }
    }

    pub fn error(&self, error: Error) -> Error {
        error.at(format_args!("{}:{}", self.path.display(), self.spot.line))
    }
}

fn decoded(path: &Path, size: u64, offset: u64) -> io::Result<Box<dyn Read>> {
    let mut file = File::open(path)?;
    let head = head_of(&file)?;
    if is_plain(head) {
        file.seek(SeekFrom::Start(offset))?;
        return Ok(Box::new(file.take(size.saturating_sub(offset))));
    }
    let mut reader: Box<dyn Read> = Box::new(file.take(size));
    if head.starts_with(&[0x1F, 0x8B]) {
        reader = Box::new(flate2::read::MultiGzDecoder::new(reader));
    }
    let unmarked = match head {
        [_, 0, _] => Some(UTF_16LE),
        [0, ..] => Some(UTF_16BE),
        _ => None,
    };
    let mut builder = DecodeReaderBytesBuilder::new();
    let mut reader =
        builder.encoding(unmarked).bom_override(true).utf8_passthru(true).strip_bom(true).build(reader);
    io::copy(&mut reader.by_ref().take(offset), &mut io::sink())?;
    Ok(Box::new(reader))
}

fn head_of(file: &File) -> io::Result<[u8; 3]> {
    let mut head = [0; 3];
    file.read_at(&mut head, 0).map(|_| head)
}

/// Neither gzip nor UTF-16.
fn is_plain(head: [u8; 3]) -> bool {
    !matches!(
        head,
        [0x1F, 0x8B, _] | [0xFF, 0xFE, _] | [0xFE, 0xFF, _] | [1..=255, 0, 1..=255] | [0, 1..=255, 0]
    )
}

/// The length of the `SQL>` prompts that a line begins with. Without an echo, the next output follows them.
pub(super) fn prompt_len(line: &[u8]) -> usize {
    let mut len = 0;
    loop {
        let rest = &line[len..];
        let start = rest.iter().take_while(|byte| **byte == b' ').count();
        if !rest.get(start..start + 4).is_some_and(|word| word.eq_ignore_ascii_case(b"SQL>")) {
            return len;
        }
        len += start + 4 + usize::from(rest.get(start + 4) == Some(&b' '));
    }
}

/// Whether a line is one that SQL*Plus, SQLcl or Kafka's console consumer prints around the rows.
pub(super) fn is_chatter(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line).to_ascii_lowercase();
    let line = line.trim_matches(|c: char| c.is_whitespace() || "\",;|".contains(c)).trim_start_matches("^c");
    let after_count = line.trim_start_matches(|c: char| c.is_ascii_digit() || ",. ".contains(c));
    line.chars().all(|c| "-=,;| \t".contains(c))
        || ["sql>", "elapsed:", "processed a total of", "no rows selected"]
            .iter()
            .any(|start| line.starts_with(start))
        || ["rows selected", "row selected", "rows exported"]
            .iter()
            .any(|start| after_count.starts_with(start))
}

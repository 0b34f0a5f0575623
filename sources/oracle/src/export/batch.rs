//! Decodes the rows of one stretch of a JSON Lines file. That needs nothing from the rows before it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::memchr;
use trail::model::RowList;

use super::format::Exported;
use super::json_line::{LineScanner, PADDING};
use super::json_row::JsonRow;
use super::overlap::RowHash;
use super::text::Spot;
use crate::assembly::PretypedOf;
use crate::logminer::{Code, Fields, RowOf};
use crate::publish::Typist;

/// How far past its stretch a line may reach. A row holds 4,000 bytes of SQL at most.
const OVERHANG_BYTES: u64 = 12 << 10;
const CACHE_LINE_BYTES: usize = 64;

/// The rows of the lines that begin in a stretch, up to the first line that is anything but one good row.
#[derive(Default)]
pub(super) struct Batch {
    /// Where its first line begins.
    pub start: u64,
    /// Where the line after its last begins. Lines are counted from the batch's first.
    pub end: Spot,
    rows: Vec<Packed>,
    text: String,
    images: RowList,
}

struct Packed {
    spot: Spot,
    row: RowOf<Range<u32>>,
    hash: RowHash,
    pretyped: Option<PretypedOf<usize>>,
}

impl Batch {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Fetches it from the cache of the core that filled it, in one sweep. Row by row, each line would stall.
    pub fn warm(&self) {
        let bytes = [self.text.as_bytes(), self.images.as_bytes()];
        let sums = bytes.map(|bytes| bytes.iter().step_by(CACHE_LINE_BYTES).fold(0, |sum, byte| sum ^ byte));
        std::hint::black_box((sums, self.rows.iter().fold(0, |sum, row| sum ^ row.spot.offset)));
    }

    /// The index of the row that begins there.
    pub fn find(&self, offset: u64) -> Option<usize> {
        self.rows.binary_search_by_key(&offset, |row| row.spot.offset).ok()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> (Exported<'_>, Spot) {
        let Packed { spot, row, hash, pretyped } = &self.rows[index];
        let pretyped = pretyped.map(|images| images.map(|index| self.images.get(index)));
        let row = row.map(|span| &self.text[span.start as usize..span.end as usize]);
        (Exported { row, hash: *hash, pretyped }, *spot)
    }

    fn push(&mut self, fields: &Fields<'_>, spot: Spot, typist: &mut Typist) -> Option<()> {
        let Exported { row, hash, .. } = Exported::of(fields).ok()?;
        let images = match row.code {
            Code::Change(op) if !row.is_undo && !row.continues => {
                typist.images_of(row.pluggable_database(), op, row.sql)
            }
            _ => None,
        };
        let pretyped = images.map(|images| images.map(|image| self.images.push(image)));
        let row = row.map(|text| {
            let start = self.text.len() as u32;
            if !text.is_empty() {
                self.text.push_str(text);
            }
            start..self.text.len() as u32
        });
        self.rows.push(Packed { spot, row, hash, pretyped });
        Some(())
    }
}

pub(super) struct Decoder {
    typist: Typist,
    scanner: LineScanner,
    bytes: Vec<u8>,
}

impl Decoder {
    pub fn new(typist: Typist) -> Self {
        Self { typist, scanner: LineScanner::default(), bytes: Vec::new() }
    }

    /// Reads no further than `size`. With `is_first`, the stretch is known to begin with a row.
    /// It reports no fault: the reader of single rows takes over where a batch ends, and meets the fault itself.
    pub fn fill(&mut self, batch: &mut Batch, file: &File, stretch: Range<u64>, size: u64, is_first: bool) {
        (batch.start, batch.end) = (stretch.start, Spot { offset: stretch.start, line: 0 });
        batch.rows.clear();
        batch.text.clear();
        batch.images.clear();
        self.typist.catalog.refresh();
        // The byte before a stretch shows whether a line begins with it.
        let base = stretch.start - u64::from(!is_first);
        let len = (size.min(stretch.end + OVERHANG_BYTES) - base) as usize;
        self.bytes.resize(len + PADDING, 0);
        self.bytes[len..].fill(0);
        if file.read_exact_at(&mut self.bytes[..len], base).is_err() {
            return;
        }
        let whole_lines = || {
            let first = if is_first { 0 } else { memchr(b'\n', &self.bytes)? + 1 };
            Some(first..memchr::memrchr(b'\n', &self.bytes)? + 1)
        };
        let Some(lines) = whole_lines() else { return };
        self.bytes[lines.end..lines.end + PADDING].fill(0);
        batch.start = base + lines.start as u64;
        batch.end.offset = batch.start;
        let Ok(text) = simdutf8::basic::from_utf8(&self.bytes[lines.start..lines.end + PADDING]) else {
            return;
        };
        let mut at = 0;
        while batch.end.offset < stretch.end
            && let Some(next) = read_line(text, at, batch, &mut self.scanner, &mut self.typist)
        {
            at = next;
            batch.end = Spot { offset: batch.start + at as u64, line: batch.end.line + 1 };
        }
    }
}

/// Adds the line's row, if it is not blank, and returns where the next line begins.
fn read_line(
    text: &str,
    at: usize,
    batch: &mut Batch,
    scanner: &mut LineScanner,
    typist: &mut Typist,
) -> Option<usize> {
    let bytes = text.as_bytes();
    let after_gap = |at: usize| {
        at + bytes[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b',')).count()
    };
    let next_line = |at: usize| Some(after_gap(at)).filter(|end| bytes[*end] == b'\n').map(|end| end + 1);
    let start = after_gap(at);
    if bytes[start] != b'{' {
        return next_line(start);
    }
    let (spot, mut fields) = (Spot { offset: batch.start + start as u64, ..batch.end }, Fields::default());
    if let Some(end) = scanner.scan(text, start, &mut fields) {
        let next = next_line(end)?;
        return batch.push(&fields, spot, typist).map(|()| next);
    }
    let line = &text[start..start + memchr(b'\n', &bytes[start..])?];
    let mut rows = serde_json::Deserializer::from_str(line).into_iter::<JsonRow<'_>>();
    let (row, next) = (rows.next()?.ok()?, next_line(start + rows.byte_offset())?);
    batch.push(&row.fields(), spot, typist).map(|()| next)
}

//! Decodes the rows of one stretch of a JSON Lines file. That needs nothing from the rows before it.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::memchr;

use super::exported::Exported;
use super::json_line::{LineScanner, PADDING};
use super::json_row::JsonRow;
use super::overlap::RowHash;
use super::text::Spot;
use crate::logminer::{Fields, RowBatch};
use crate::publish::Pretyper;

/// How far past its stretch a line may reach. A row holds 4,000 bytes of SQL at most.
const OVERHANG_BYTES: u64 = 12 << 10;

/// The rows of the lines that begin in a stretch, up to the first line that is anything but one good row.
#[derive(Default)]
pub(super) struct Batch {
    /// Where its first line begins.
    pub start: u64,
    /// Where the line after its last begins. Lines are counted from the batch's first.
    pub end: Spot,
    pub rows: RowBatch<(Spot, RowHash)>,
}

impl Batch {
    /// The index of the row that begins there.
    pub fn find(&self, offset: u64) -> Option<usize> {
        self.rows.find(offset, |(spot, _)| spot.offset)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> (Exported<'_>, Spot) {
        let (row, (spot, hash), pretyped) = self.rows.get(index);
        (Exported { row, hash, pretyped }, spot)
    }

    fn push(&mut self, fields: &Fields<'_>, spot: Spot, pretyper: &mut Pretyper) -> Option<()> {
        let Exported { row, hash, .. } = Exported::of(fields).ok()?;
        self.rows.push(&row, (spot, hash), Some(pretyper));
        Some(())
    }
}

pub(super) struct Decoder {
    pretyper: Pretyper,
    scanner: LineScanner,
    bytes: Vec<u8>,
}

impl Decoder {
    pub fn new(pretyper: Pretyper) -> Self {
        Self { pretyper, scanner: LineScanner::default(), bytes: Vec::new() }
    }

    /// Reads no further than `size`. With `is_first`, the stretch is known to begin with a row.
    /// It reports no fault: the reader of single rows takes over where a batch ends, and meets the fault itself.
    pub fn fill(&mut self, batch: &mut Batch, file: &File, stretch: Range<u64>, size: u64, is_first: bool) {
        (batch.start, batch.end) = (stretch.start, Spot { offset: stretch.start, line: 0 });
        batch.rows.clear();
        self.pretyper.catalog.refresh();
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
            && let Some(next) = read_line(text, at, batch, &mut self.scanner, &mut self.pretyper)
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
    pretyper: &mut Pretyper,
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
        return batch.push(&fields, spot, pretyper).map(|()| next);
    }
    let line = &text[start..start + memchr(b'\n', &bytes[start..])?];
    let mut rows = serde_json::Deserializer::from_str(line).into_iter::<JsonRow<'_>>();
    let (row, next) = (rows.next()?.ok()?, next_line(start + rows.byte_offset())?);
    batch.push(&row.fields(), spot, pretyper).map(|()| next)
}

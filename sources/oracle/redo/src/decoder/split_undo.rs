//! Joins an undo record that did not fit its block, and so was logged in parts, the end first.

use std::ops::Range;

use super::Obstacle;
use crate::field::{ByteOrder, Field};
use crate::vector::{Fields, RowOp, Undo, UndoHeader, padded};

/// An undo record holds one row piece, which fits a block of 32 KiB, and its supplemental columns.
const MAX_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub(super) struct SplitUndo {
    bytes: Vec<u8>,
    fields: Vec<Range<usize>>,
    /// The fields of each part, and its flags.
    parts: Vec<(Range<usize>, u16)>,
}

/// The fields of a whole undo record, laid out as in a vector.
#[derive(Debug, Default)]
pub(super) struct JoinedUndo {
    lengths: Vec<u8>,
    contents: Vec<u8>,
}

impl SplitUndo {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.fields.clear();
        self.parts.clear();
    }

    pub fn add(&mut self, undo: &Undo<'_>) {
        // Parts that are dropped here leave the record without its tail, which `join` reports.
        let is_too_long =
            self.bytes.len() + size_of::<Range<usize>>() * (self.fields.len() + self.parts.len()) > MAX_BYTES;
        if undo.header.flags & UndoHeader::TAIL != 0 || is_too_long {
            self.clear();
        }
        let first = self.fields.len();
        for field in undo.body.clone() {
            self.fields.push(self.bytes.len()..self.bytes.len() + field.len());
            self.bytes.extend_from_slice(field.bytes());
        }
        self.parts.push((first..self.fields.len(), undo.header.flags));
    }

    /// Call it once the head has been added.
    pub fn join<'a>(&mut self, order: ByteOrder, whole: &'a mut JoinedUndo) -> Result<RowOp<'a>, Obstacle> {
        if !matches!(self.parts[..], [(_, flags), _, ..] if flags & UndoHeader::TAIL != 0) {
            return Err(Obstacle::IncompleteRow);
        }
        whole.lengths.clear();
        whole.contents.clear();
        let mut field_start = 0;
        for (fields, flags) in self.parts.iter().rev() {
            for index in fields.clone() {
                whole.contents.extend_from_slice(&self.bytes[self.fields[index].clone()]);
                if index + 1 < fields.end || flags & UndoHeader::LAST_FIELD_CUT == 0 {
                    let len = u16::try_from(whole.contents.len() - field_start)
                        .map_err(|_| Obstacle::IncompleteRow)?;
                    whole.lengths.extend(len.to_le_bytes());
                    field_start = padded(whole.contents.len());
                    whole.contents.resize(field_start, 0);
                }
            }
        }
        self.clear();
        let lengths = Field::new(&whole.lengths, ByteOrder::Little);
        Ok(RowOp::parse(Fields::new(lengths, Field::new(&whole.contents, order)))?)
    }
}

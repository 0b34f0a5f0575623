//! What a [`super::Decoder`] has yielded, copied so that another thread can take it.

use std::ops::Range;

use trail::Result;
use trail::model::UtcTime;

use super::image::Span;
use super::{Commit, Ddl, Event, Image, Obstacle, OpenTransaction, RowChange, Stray};
use crate::record::Record;

/// One call of a [`super::Sink`], or the start of a write.
#[derive(Clone, Copy, Debug)]
pub enum Yield<'a> {
    /// The record is the first that was read of a write of the log writer.
    Write,
    Event(&'a OpenTransaction, Event<'a>),
    Stray(Stray, Obstacle),
}

/// Reuse one to avoid allocating.
#[derive(Debug, Default)]
pub struct Recording {
    steps: Vec<Step>,
    bytes: Vec<u8>,
    spans: Vec<Option<Span>>,
    /// The latest record, and where its bytes lie.
    record: Option<(Record<'static>, Range<usize>)>,
}

#[derive(Debug)]
enum Step {
    /// Those that follow are of this record.
    Record(Record<'static>, Range<usize>),
    Change(OpenTransaction, RowChange<'static>, [Option<KeptImage>; 2], Range<usize>),
    Commit(OpenTransaction, Range<usize>, Option<UtcTime>, bool),
    Ddl(OpenTransaction, Box<Ddl>),
    /// An event that borrows nothing.
    Event(OpenTransaction, Event<'static>),
    Write,
    Stray(Stray, Obstacle),
}

#[derive(Debug)]
struct KeptImage {
    spans: Range<usize>,
    is_of_compressed_row: bool,
}

impl Recording {
    /// About the memory that it uses.
    #[inline]
    pub fn size(&self) -> usize {
        size_of_val(&self.steps[..]) + self.bytes.len() + size_of_val(&self.spans[..])
    }

    pub fn clear(&mut self) {
        self.steps.clear();
        self.bytes.clear();
        self.spans.clear();
        self.record = None;
    }

    #[inline]
    pub fn push(&mut self, record: &Record<'_>, yielded: Yield<'_>) {
        let of_record = self.keep_record(record);
        let step = match yielded {
            Yield::Write => Step::Write,
            Yield::Stray(stray, obstacle) => Step::Stray(stray, obstacle),
            Yield::Event(&open, event) => match event {
                Event::Change(change) => {
                    // Both images lie in the same bytes: the record's, unless the row was in pieces.
                    let bytes = match change.after.or(change.before) {
                        Some(image) if !std::ptr::eq(image.bytes, record.bytes()) => self.keep(image.bytes),
                        _ => of_record,
                    };
                    let images = [change.before, change.after].map(|image| Some(self.keep_image(image?)));
                    Step::Change(open, change.with_images(None, None), images, bytes)
                }
                Event::Commit(Commit { user, time, has_ddl }) => {
                    Step::Commit(open, self.keep(user), time, has_ddl)
                }
                Event::Ddl(ddl) => Step::Ddl(open, Box::new(ddl.clone())),
                Event::Rollback => Step::Event(open, Event::Rollback),
                Event::Undo { object, op, row_id } => Step::Event(open, Event::Undo { object, op, row_id }),
                Event::Undecodable { object, obstacle } => {
                    Step::Event(open, Event::Undecodable { object, obstacle })
                }
            },
        };
        self.steps.push(step);
    }

    /// Gives `take` all that was pushed, in order, up to its first error.
    #[inline]
    pub fn replay(&self, mut take: impl FnMut(&Record<'_>, Yield<'_>) -> Result<()>) -> Result<()> {
        let mut record = None;
        for step in &self.steps {
            let change;
            let yielded = match step {
                Step::Record(head, bytes) => {
                    record = Some(head.with_bytes(&self.bytes[bytes.clone()]));
                    continue;
                }
                Step::Change(open, head, [before, after], bytes) => {
                    let image = |kept: &KeptImage| Image {
                        spans: &self.spans[kept.spans.clone()],
                        bytes: &self.bytes[bytes.clone()],
                        is_of_compressed_row: kept.is_of_compressed_row,
                    };
                    change = head.with_images(before.as_ref().map(image), after.as_ref().map(image));
                    Yield::Event(open, Event::Change(&change))
                }
                &Step::Commit(ref open, ref user, time, has_ddl) => Yield::Event(
                    open,
                    Event::Commit(Commit { user: &self.bytes[user.clone()], time, has_ddl }),
                ),
                Step::Ddl(open, ddl) => Yield::Event(open, Event::Ddl(ddl)),
                Step::Event(open, event) => Yield::Event(open, *event),
                Step::Write => Yield::Write,
                Step::Stray(stray, obstacle) => Yield::Stray(*stray, *obstacle),
            };
            take(record.as_ref().expect("a record is kept before its first step"), yielded)?;
        }
        Ok(())
    }

    /// Copies it once, however many rows it has.
    #[inline]
    fn keep_record(&mut self, record: &Record<'_>) -> Range<usize> {
        match &self.record {
            Some((kept, bytes)) if kept.origin == record.origin => bytes.clone(),
            _ => {
                let (head, bytes) = (record.with_bytes(&[]), self.keep(record.bytes()));
                self.steps.push(Step::Record(head, bytes.clone()));
                self.record = Some((head, bytes.clone()));
                bytes
            }
        }
    }

    #[inline]
    fn keep_image(&mut self, Image { spans, is_of_compressed_row, .. }: Image<'_>) -> KeptImage {
        self.spans.extend_from_slice(spans);
        KeptImage { spans: self.spans.len() - spans.len()..self.spans.len(), is_of_compressed_row }
    }

    #[inline]
    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }
}

impl RowChange<'_> {
    #[inline]
    fn with_images<'a>(&self, before: Option<Image<'a>>, after: Option<Image<'a>>) -> RowChange<'a> {
        let Self { op, object, segment, row_id, scn, address, rewrites_piece, .. } = *self;
        RowChange { op, object, segment, row_id, scn, address, before, after, rewrites_piece }
    }
}

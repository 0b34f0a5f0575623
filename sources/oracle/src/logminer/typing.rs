//! Types statements on other threads while their source reads on, and gives the rows back in their order.

use std::ops::{ControlFlow, Range};
use std::sync::mpsc::{Receiver, Sender, channel};

use trail::model::RowList;
use trail::{Error, Result};

use super::row::{Code, Row, RowOf};
use crate::assembly::{Pretyped, PretypedOf};
use crate::publish::{Pretyper, Typing};

const BATCH_BYTES: usize = 128 << 10;
/// More would keep the threads busy for longer, and would leave the processor's cache.
pub(crate) const BATCHES_AHEAD: usize = 12;
const CACHE_LINE_BYTES: usize = 64;

/// More than four would outrun the one thread that assembles.
pub(crate) fn typing_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// Rows with their text and images side by side. `Tag` is what their source keeps with each.
pub(crate) struct RowBatch<Tag> {
    rows: Vec<Packed<Tag>>,
    text: String,
    images: RowList,
}

struct Packed<Tag> {
    tag: Tag,
    row: RowOf<Range<u32>>,
    pretyped: Option<PretypedOf<usize>>,
}

impl<Tag> Default for RowBatch<Tag> {
    fn default() -> Self {
        Self { rows: Vec::new(), text: String::new(), images: RowList::default() }
    }
}

impl<Tag: Copy> RowBatch<Tag> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        if self.text.len() > 4 * BATCH_BYTES {
            // One large row must not hold its memory for ever.
            (self.text, self.images) = Default::default();
        }
        self.text.clear();
        self.images.clear();
    }

    /// Without a `pretyper`, the row waits for [`RowBatch::pretype`].
    #[inline]
    pub fn push(&mut self, row: &Row<'_>, tag: Tag, pretyper: Option<&mut Pretyper>) {
        let pretyped = pretyper.and_then(|pretyper| pretype(row, pretyper, &mut self.images));
        let row = row.map(|text| {
            let start = self.text.len() as u32;
            if !text.is_empty() {
                self.text.push_str(text);
            }
            start..self.text.len() as u32
        });
        self.rows.push(Packed { tag, row, pretyped });
    }

    fn pretype(&mut self, pretyper: &mut Pretyper) {
        for Packed { row, pretyped, .. } in &mut self.rows {
            let row = row.map(|span| &self.text[span.start as usize..span.end as usize]);
            *pretyped = pretype(&row, pretyper, &mut self.images);
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> (Row<'_>, Tag, Option<Pretyped<'_>>) {
        let Packed { tag, row, pretyped } = &self.rows[index];
        let pretyped = pretyped.map(|images| images.map(|index| self.images.get(index)));
        (row.map(|span| &self.text[span.start as usize..span.end as usize]), *tag, pretyped)
    }

    /// The index of the row whose tag has that key. The keys must rise.
    pub fn find(&self, wanted: u64, key: impl Fn(Tag) -> u64) -> Option<usize> {
        self.rows.binary_search_by_key(&wanted, |row| key(row.tag)).ok()
    }

    /// Fetches it from the cache of the core that filled it, in one sweep. Row by row, each line would stall.
    pub fn warm(&self) {
        let bytes = [self.text.as_bytes(), self.images.as_bytes()];
        let sums = bytes.map(|bytes| bytes.iter().step_by(CACHE_LINE_BYTES).fold(0, |sum, byte| sum ^ byte));
        std::hint::black_box((sums, self.rows.iter().fold(0, |sum, packed| sum ^ packed.row.scn.0)));
    }

    fn is_full(&self) -> bool {
        self.text.len() + size_of_val(&self.rows[..]) >= BATCH_BYTES
    }
}

/// `None` for a row that can be typed only at its commit.
#[inline]
fn pretype(row: &Row<'_>, pretyper: &mut Pretyper, images: &mut RowList) -> Option<PretypedOf<usize>> {
    let RowOf { code: Code::Change(op), is_undo: false, continues: false, .. } = *row else { return None };
    Some(pretyper.images_of(row.pluggable_database(), op, row.sql)?.map(|image| images.push(image)))
}

/// The way to a thread, and the way back.
type Worker<Tag> = (Sender<RowBatch<Tag>>, Receiver<RowBatch<Tag>>);

/// Its threads start with the first full batch, and end when it is dropped.
pub(crate) struct TypingPool<Tag> {
    typing: Typing,
    /// They take the batches in turn.
    workers: Vec<Worker<Tag>>,
    filling: RowBatch<Tag>,
    sent: usize,
    received: usize,
}

pub(crate) trait Visit<Tag>:
    FnMut(&Row<'_>, Tag, Option<Pretyped<'_>>) -> Result<ControlFlow<()>>
{
}

impl<Tag, F: FnMut(&Row<'_>, Tag, Option<Pretyped<'_>>) -> Result<ControlFlow<()>>> Visit<Tag> for F {}

impl<Tag: Copy + Send + 'static> TypingPool<Tag> {
    /// Runs `read`, and shows `visit` each row that it gives to its argument, some batches later.
    ///
    /// The rows before an error of `read` are still shown. After a break or an error of `visit` none is, and that
    /// is then the result.
    pub fn run<T>(
        typing: Typing,
        mut visit: impl Visit<Tag>,
        read: impl FnOnce(&mut dyn FnMut(&Row<'_>, Tag) -> ControlFlow<()>) -> Result<T>,
    ) -> Result<ControlFlow<(), T>> {
        let mut pool =
            Self { typing, workers: Vec::new(), filling: RowBatch::default(), sent: 0, received: 0 };
        let mut visited = Ok(ControlFlow::Continue(()));
        let outcome = read(&mut |row, tag| {
            visited = pool.push(row, tag, &mut visit);
            visited.as_ref().map_or(ControlFlow::Break(()), |flow| *flow)
        });
        if visited?.is_break() || pool.finish(&mut visit)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
        outcome.map(ControlFlow::Continue)
    }

    #[inline]
    fn push(&mut self, row: &Row<'_>, tag: Tag, visit: &mut impl Visit<Tag>) -> Result<ControlFlow<()>> {
        self.filling.push(row, tag, None);
        if !self.filling.is_full() {
            return Ok(ControlFlow::Continue(()));
        }
        if self.filling.text.len() > BATCHES_AHEAD * BATCH_BYTES {
            // A queue of such rows would not be bounded in bytes.
            let flow = self.finish(visit);
            self.filling.clear();
            return flow;
        }
        if self.workers.is_empty() {
            self.workers = (0..typing_threads()).map(|_| self.start_worker()).collect::<Result<_>>()?;
        }
        let (sender, _) = &self.workers[self.sent % self.workers.len()];
        sender.send(std::mem::take(&mut self.filling)).expect("a worker ends only with the pool");
        self.sent += 1;
        if self.sent - self.received < BATCHES_AHEAD {
            return Ok(ControlFlow::Continue(()));
        }
        self.filling = self.receive();
        let flow = show(&self.filling, visit);
        self.filling.clear();
        flow
    }

    fn finish(&mut self, visit: &mut impl Visit<Tag>) -> Result<ControlFlow<()>> {
        while self.received < self.sent {
            if show(&self.receive(), visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        // These few are typed at their commit.
        show(&self.filling, visit)
    }

    fn receive(&mut self) -> RowBatch<Tag> {
        let (_, typed) = &self.workers[self.received % self.workers.len()];
        self.received += 1;
        let batch = typed.recv().expect("a worker ends only with the pool");
        batch.warm();
        batch
    }

    fn start_worker(&self) -> Result<Worker<Tag>> {
        let ((sender, untyped), (done, typed)) = (channel::<RowBatch<Tag>>(), channel());
        let mut pretyper = Pretyper::new(&self.typing);
        let started = std::thread::Builder::new().name("typing".into()).spawn(move || {
            for mut batch in untyped {
                pretyper.catalog.refresh();
                batch.pretype(&mut pretyper);
                if done.send(batch).is_err() {
                    break;
                }
            }
        });
        started.map_err(|cause| Error::no_thread("typing rows", &cause))?;
        Ok((sender, typed))
    }
}

fn show<Tag: Copy>(batch: &RowBatch<Tag>, visit: &mut impl Visit<Tag>) -> Result<ControlFlow<()>> {
    for (row, tag, pretyped) in (0..batch.len()).map(|index| batch.get(index)) {
        if visit(&row, tag, pretyped)?.is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

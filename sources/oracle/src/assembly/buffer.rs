//! The items of one open transaction, in segments that lie in memory or in the spill file.

use trail::Result;
use trail::model::RowId;

use super::Item;
use super::arena::{ItemArena, decode_items};
use super::spill::{Extent, Spill};
use super::undo::{Outcome, Search, Spot};
use crate::catalog::TableId;

/// With its last item, a segment mostly stays below a megabyte, which is the room that spilling gives it.
const SEGMENT_BYTES: usize = 960 << 10;
const SPARE_BYTES: usize = 16 << 20;

enum Segment {
    InMemory(ItemArena),
    Spilled(Extent, Vec<Span>),
}

/// The ROWIDs that a spilled segment holds of one table. With it, an undo reads few segments back.
struct Span {
    table: TableId,
    /// `None` if an item has no real ROWID, and so might be anyone's.
    bounds: Option<(RowId, RowId)>,
}

/// The segments of transactions that have ended. Fresh memory costs more than filling it does.
#[derive(Default)]
pub(super) struct Spares {
    segments: Vec<ItemArena>,
    bytes: usize,
}

impl Spares {
    fn take(&mut self) -> ItemArena {
        let held = self.segments.pop().unwrap_or_default();
        self.bytes -= held.heap_bytes();
        held
    }

    fn keep(&mut self, mut held: ItemArena) {
        if self.bytes + held.heap_bytes() <= SPARE_BYTES {
            held.clear();
            self.bytes += held.heap_bytes();
            self.segments.push(held);
        }
    }
}

#[derive(Default)]
pub(super) struct Buffer {
    segments: Vec<Segment>,
    pub items: u64,
    /// In memory.
    pub held_bytes: usize,
}

impl Buffer {
    #[inline]
    pub fn push(&mut self, item: &Item<'_>, spares: &mut Spares) {
        if !matches!(self.segments.last(), Some(Segment::InMemory(last)) if last.used_bytes() < SEGMENT_BYTES)
        {
            let held = spares.take();
            self.held_bytes += held.heap_bytes();
            // Most transactions have only one.
            self.segments.reserve_exact(usize::from(self.segments.is_empty()));
            self.segments.push(Segment::InMemory(held));
        }
        let Some(Segment::InMemory(last)) = self.segments.last_mut() else {
            unreachable!("one was just pushed")
        };
        self.held_bytes -= last.heap_bytes();
        last.push(item);
        self.held_bytes += last.heap_bytes();
        self.items += 1;
    }

    pub fn for_each(&self, spill: &Spill, mut visit: impl FnMut(Item<'_>) -> Result<()>) -> Result<()> {
        self.segments.iter().try_for_each(|segment| match segment {
            Segment::InMemory(held) => held.items().try_for_each(&mut visit),
            Segment::Spilled(extent, _) => {
                decode_items(&spill.read(extent)?)?.into_iter().try_for_each(&mut visit)
            }
        })
    }

    /// Shows the search each item of its table, newest first, until it has an outcome.
    pub fn search(&self, spill: &Spill, mut search: Search) -> Result<Outcome> {
        for (index, segment) in self.segments.iter().enumerate().rev() {
            let held = match segment {
                Segment::InMemory(held) => held,
                Segment::Spilled(extent, spans) => {
                    let Some(span) = spans.iter().find(|span| span.table == search.table) else { continue };
                    let is_outside =
                        |(low, high)| search.row_id.is_none_or(|row_id| row_id < low || row_id > high);
                    if span.bounds.is_some_and(is_outside) && !search.is_at_newest() {
                        continue;
                    }
                    &ItemArena::decode(&spill.read(extent)?)?
                }
            };
            for spot in (0..held.len()).rev().map(|item| Spot { segment: index, item }) {
                let item = held.get(spot.item);
                if item.table == search.table
                    && let Some(outcome) = search.step(&item, spot)
                {
                    return Ok(outcome);
                }
            }
        }
        Ok(search.finish())
    }

    pub fn remove(&mut self, spill: &mut Spill, mut spots: Vec<Spot>) -> Result<()> {
        spots.sort();
        for spot in spots.into_iter().rev() {
            let segment = &mut self.segments[spot.segment];
            let mut held = match std::mem::replace(segment, Segment::InMemory(ItemArena::default())) {
                Segment::InMemory(held) => held,
                Segment::Spilled(extent, _) => {
                    let held = ItemArena::decode(&spill.read(&extent)?)?;
                    spill.free(extent);
                    self.held_bytes += held.heap_bytes();
                    held
                }
            };
            held.remove(spot.item);
            self.items -= 1;
            if held.len() == 0 {
                self.held_bytes -= held.heap_bytes();
                self.segments.remove(spot.segment);
            } else {
                *segment = Segment::InMemory(held);
            }
        }
        Ok(())
    }

    pub fn spill(&mut self, spill: &mut Spill) -> Result<()> {
        for segment in &mut self.segments {
            if let Segment::InMemory(held) = segment {
                *segment = Segment::Spilled(spill.write(held.encode())?, spans(held));
            }
        }
        self.held_bytes = 0;
        Ok(())
    }

    pub fn spilled_bytes(&self) -> u64 {
        let len =
            |segment: &Segment| if let Segment::Spilled(extent, _) = segment { extent.len() } else { 0 };
        self.segments.iter().map(len).sum::<usize>() as u64
    }

    pub fn free(self, spill: &mut Spill, spares: &mut Spares) {
        for segment in self.segments {
            match segment {
                Segment::InMemory(held) => spares.keep(held),
                Segment::Spilled(extent, _) => spill.free(extent),
            }
        }
    }
}

fn spans(held: &ItemArena) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for (table, row_id) in held.items().map(|item| (item.table, item.real_row_id())) {
        match spans.iter_mut().rfind(|span| span.table == table) {
            Some(span) => {
                span.bounds = span.bounds.zip(row_id).map(|((low, high), id)| (low.min(id), high.max(id)));
            }
            None => spans.push(Span { table, bounds: row_id.zip(row_id) }),
        }
    }
    spans.shrink_to_fit();
    spans
}

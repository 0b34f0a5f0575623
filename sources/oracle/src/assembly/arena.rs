//! Items in memory. Their text and images lie side by side, so that an item costs no allocation.

use std::ops::Range;

use trail::model::RowList;
use trail::{Result, codec};

use super::Item;
use super::item::ItemOf;

type Entry = ItemOf<Range<usize>, usize>;

#[derive(Default)]
pub(super) struct ItemArena {
    entries: Vec<Entry>,
    text: String,
    images: RowList,
}

impl ItemArena {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// No less than its encoding takes.
    pub fn used_bytes(&self) -> usize {
        self.entries.len() * size_of::<Entry>() + self.text.len() + self.images.as_bytes().len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.text.capacity() + self.images.heap_bytes()
    }

    #[inline]
    pub fn push(&mut self, item: &Item<'_>) {
        let keep_text = |text: &str| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        };
        self.entries.push(item.map(keep_text, |image| self.images.push(image)));
    }

    #[inline]
    pub fn get(&self, index: usize) -> Item<'_> {
        self.entries[index].clone().map(|span| &self.text[span], |image| self.images.get(image))
    }

    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Its text and images keep their room.
    pub fn remove(&mut self, index: usize) {
        self.entries.remove(index);
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.text.clear();
        self.images.clear();
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.used_bytes());
        codec::encode(&self.items().collect::<Vec<_>>(), &mut bytes);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut held = Self::default();
        decode_items(bytes)?.iter().for_each(|item| held.push(item));
        Ok(held)
    }
}

pub(super) fn decode_items(bytes: &[u8]) -> Result<Vec<Item<'_>>> {
    codec::decode(bytes)
}

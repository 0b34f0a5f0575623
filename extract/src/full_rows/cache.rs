//! Holds recent keys of the store in memory. Changes reach the store together, in the order of their keys.

use std::path::Path;

use foldhash::HashMap;
use smallvec::SmallVec;
use trail::{Error, Result};

use super::store::Store;

/// About what the table and the allocator add to a key and its value.
const SLOT_BYTES: usize = 128;

/// Most lie in the table itself, which spares a look elsewhere in memory.
type Key = SmallVec<[u8; 24]>;

struct Slot {
    /// Empty if the key has none.
    value: Box<[u8]>,
    is_dirty: bool,
}

/// How the changes since [`Cache::begin`] can be taken back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Undo {
    Never,
    /// None of them has reached the store.
    FromMemory,
    FromSavepoint,
}

pub(super) struct Cache {
    store: Store,
    slots: HashMap<Key, Slot>,
    undo: Undo,
    /// What the open transaction has replaced, the oldest first.
    replaced: Vec<(Key, Slot)>,
    bytes: usize,
    limit: usize,
}

fn size(key: &[u8], slot: &Slot) -> usize {
    SLOT_BYTES + key.len() + slot.value.len()
}

impl Cache {
    /// The store needs only a small share of the memory, for the inner pages of its tree.
    pub fn open(path: &Path, cache_bytes: u64) -> Result<Self> {
        let (store, limit) = (Store::open(path, cache_bytes / 8)?, (cache_bytes / 8 * 7) as usize);
        Ok(Self {
            store,
            slots: HashMap::default(),
            undo: Undo::Never,
            replaced: Vec::new(),
            bytes: 0,
            limit,
        })
    }

    /// Says whether there is a value.
    pub fn get(&mut self, key: &[u8], value: &mut Vec<u8>) -> Result<bool> {
        match self.slots.get(key) {
            Some(slot) => slot.value[..].clone_into(value),
            None => {
                self.make_room()?;
                self.store.get(key, value)?;
                let slot = Slot { value: value[..].into(), is_dirty: false };
                self.bytes += size(key, &slot);
                self.slots.insert(Key::from_slice(key), slot);
            }
        }
        Ok(!value.is_empty())
    }

    /// An empty value removes the key.
    pub fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.make_room()?;
        let slot = loop {
            match self.slots.get_mut(key) {
                Some(slot) => break slot,
                None => self.get(key, &mut Vec::new())?,
            };
        };
        let old = std::mem::replace(slot, Slot { value: value.into(), is_dirty: true });
        self.bytes += size(key, slot);
        match self.undo {
            Undo::FromMemory => self.replaced.push((Key::from_slice(key), old)),
            _ => self.bytes -= size(key, &old),
        }
        Ok(())
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.put(key, &[])
    }

    /// Returns how many there were.
    pub fn delete_range(&mut self, from: &[u8], below: &[u8]) -> Result<u64> {
        self.empty()?;
        self.store.delete_range(from, below)
    }

    pub fn keys(&mut self, from: &[u8], below: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.empty()?;
        self.store.keys(from, below)
    }

    /// Begins changes that can be taken back together, however many they are.
    pub fn begin(&mut self) {
        self.undo = Undo::FromMemory;
    }

    pub fn end(&mut self, is_kept: bool) -> Result<()> {
        if std::mem::replace(&mut self.undo, Undo::Never) == Undo::FromSavepoint {
            if !is_kept {
                self.forget_all();
            }
            return self.store.end(is_kept);
        }
        if !is_kept {
            self.swap((0..self.replaced.len()).rev());
        }
        self.bytes -= self.replaced.drain(..).map(|(key, slot)| size(&key, &slot)).sum::<usize>();
        Ok(())
    }

    /// Call it between transactions.
    pub fn commit(&mut self) -> Result<()> {
        self.flush()?;
        self.store.commit()
    }

    pub fn damaged(&self, error: &Error) -> Error {
        self.store.damaged(error)
    }

    fn make_room(&mut self) -> Result<()> {
        if self.bytes > self.limit { self.empty() } else { Ok(()) }
    }

    /// Leaves everything to the store, with the open transaction behind a savepoint.
    fn empty(&mut self) -> Result<()> {
        if self.undo == Undo::FromMemory {
            self.swap((0..self.replaced.len()).rev());
            let saved = self.flush().and_then(|()| self.store.begin());
            self.swap(0..self.replaced.len());
            saved?;
            (self.undo, self.replaced) = (Undo::FromSavepoint, Vec::new());
        }
        self.flush().map(|()| self.forget_all())
    }

    /// Backwards it takes the open transaction's changes back, and forwards it then makes them again.
    fn swap(&mut self, order: impl Iterator<Item = usize>) {
        for index in order {
            let (key, other) = &mut self.replaced[index];
            std::mem::swap(self.slots.get_mut(&key[..]).expect("slots go only with the undo"), other);
        }
    }

    fn flush(&mut self) -> Result<()> {
        let dirty = self.slots.iter_mut().filter(|(_, slot)| slot.is_dirty);
        let mut dirty: Vec<_> = dirty.map(|(key, slot)| (Key::from_slice(key), slot)).collect();
        dirty.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        self.store.write(dirty.iter().map(|(key, slot)| (&key[..], &slot.value[..])))?;
        dirty.into_iter().for_each(|(_, slot)| slot.is_dirty = false);
        Ok(())
    }

    fn forget_all(&mut self) {
        self.slots.clear();
        self.bytes = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_holds_what_a_map_would_through_rollbacks_and_restarts_whatever_its_size() {
        for (seed, cache_bytes) in (0..).zip([0, 600, 2000, 1 << 20]) {
            let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
            let open = || Cache::open(&folder.path().join("rows"), cache_bytes).unwrap();
            let (mut cache, mut map, mut durable, mut found) =
                (open(), BTreeMap::new(), BTreeMap::new(), Vec::new());
            for round in 0..600u32 {
                let before = map.clone();
                cache.begin();
                for _ in 0..random.usize(..12) {
                    let key = vec![random.u8(..20)];
                    match random.u8(..20) {
                        0 => {
                            let gone = map.extract_if(key.clone()..vec![key[0] + 3], |_, _| true).count();
                            assert_eq!(cache.delete_range(&key, &[key[0] + 3]).unwrap(), gone as u64);
                        }
                        1..4 => cache.delete(&key).map(|()| _ = map.remove(&key)).unwrap(),
                        4..12 => {
                            let value = vec![random.u8(..); random.usize(1..9)];
                            cache.put(&key, &value).map(|()| _ = map.insert(key, value)).unwrap();
                        }
                        _ => {
                            assert_eq!(cache.get(&key, &mut found).unwrap().then_some(&found), map.get(&key))
                        }
                    }
                }
                let is_kept = random.u8(..4) > 0;
                cache.end(is_kept).unwrap();
                map = if is_kept { map } else { before };
                assert_eq!(cache.bytes, cache.slots.iter().map(|(key, slot)| size(key, slot)).sum::<usize>());
                assert!(cache.bytes <= cache.limit + 2 * (SLOT_BYTES + 9));
                if round % 40 == 0 {
                    cache.commit().unwrap();
                    durable = map.clone();
                } else if round % 90 == 0 {
                    drop(cache);
                    (cache, map) = (open(), durable.clone());
                }
            }
            assert_eq!(cache.keys(&[], &[255]).unwrap(), Vec::from_iter(map.into_keys()));
        }
    }
}

//! The rows that a table has in memory.

use foldhash::HashMap;
use trail::model::{RowId, RowList};

use super::NewRow;
use crate::iceberg::index::Key;
use crate::iceberg::storage::Place;

/// What a row costs beside its cells, also while it is written.
const ROW_BYTES: usize = 160;

struct State {
    is_live: bool,
    base: Option<Place>,
    row_id: Option<RowId>,
    /// The row with the same key that came before it.
    earlier: Option<u32>,
}

#[derive(Default)]
pub struct Pending {
    /// Those that were replaced too.
    rows: RowList,
    states: Vec<State>,
    newest: HashMap<Key, u32>,
    /// Keys whose entries in the index are of no more use.
    pub vacated: Vec<Key>,
}

impl Pending {
    #[inline]
    pub fn bytes(&self) -> usize {
        self.rows.as_bytes().len() + ROW_BYTES * self.states.len() + size_of::<Key>() * self.vacated.len()
    }

    pub fn has_rows(&self) -> bool {
        self.states.iter().any(|state| state.is_live)
    }

    #[inline]
    pub fn get(&self, row: u32) -> NewRow<'_> {
        let State { base, row_id, .. } = self.states[row as usize];
        NewRow { cells: self.rows.get(row as usize), base, row_id }
    }

    pub fn live(&self) -> impl Iterator<Item = NewRow<'_>> {
        (0..self.states.len() as u32)
            .filter(|row| self.states[*row as usize].is_live)
            .map(|row| self.get(row))
    }

    /// The newest first.
    #[inline]
    pub fn with_key(&self, key: &Key) -> impl Iterator<Item = u32> {
        std::iter::successors(self.newest.get(key).copied(), |row| self.states[*row as usize].earlier)
    }

    #[inline]
    pub fn push(&mut self, key: Option<Key>, NewRow { cells, base, row_id }: NewRow<'_>) {
        let row = self.rows.push(cells) as u32;
        let earlier = key.and_then(|key| self.newest.insert(key, row));
        self.states.push(State { is_live: true, base, row_id, earlier });
    }

    #[inline]
    pub fn remove(&mut self, key: &Key, row: u32) {
        let later = self.with_key(key).take_while(|other| *other != row).last();
        let state = &mut self.states[row as usize];
        state.is_live = false;
        match (later, state.earlier) {
            (Some(later), earlier) => self.states[later as usize].earlier = earlier,
            (None, Some(earlier)) => _ = self.newest.insert(*key, earlier),
            (None, None) => _ = self.newest.remove(key),
        }
    }
}

//! Finds the patterns that may match a table, without trying each of thousands that name another.

use foldhash::HashMap;
use trail::model::TableName;

use super::Pattern;

/// Patterns by their position in a list that the caller keeps.
#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    /// By owner and table.
    exact: HashMap<(String, String), Vec<usize>>,
    with_wildcards: Vec<usize>,
    len: usize,
}

impl Index {
    pub fn push(&mut self, pattern: &Pattern) {
        match pattern.owner_and_table() {
            Some(key) => self.exact.entry(key).or_default().push(self.len),
            None => self.with_wildcards.push(self.len),
        }
        self.len += 1;
    }

    /// In the order of the list.
    pub fn candidates(&self, table: &TableName) -> Vec<usize> {
        let exact = self.exact.get(&(table.owner.clone(), table.name.clone())).map_or(&[][..], Vec::as_slice);
        let mut positions = [exact, &self.with_wildcards].concat();
        positions.sort();
        positions
    }

    /// Those that may be written as `pattern` is.
    pub fn alike(&self, pattern: &Pattern) -> &[usize] {
        match pattern.owner_and_table() {
            Some(key) => self.exact.get(&key).map_or(&[], Vec::as_slice),
            None => &self.with_wildcards,
        }
    }
}

impl<'a> FromIterator<&'a Pattern> for Index {
    fn from_iter<I: IntoIterator<Item = &'a Pattern>>(patterns: I) -> Self {
        let mut index = Self::default();
        patterns.into_iter().for_each(|pattern| index.push(pattern));
        index
    }
}

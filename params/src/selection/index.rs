//! Finds the patterns that may match a table, without trying each of thousands that name another.

use foldhash::HashMap;
use trail::model::{TableName, upper_case};

use super::Pattern;

/// Patterns by their position in a list that the caller keeps.
#[derive(Clone, Debug, Default)]
pub(crate) struct Index {
    /// By owner and table, in capitals.
    exact: HashMap<(String, String), Vec<usize>>,
    with_wildcards: Vec<usize>,
    len: usize,
}

impl Index {
    pub fn push(&mut self, pattern: &Pattern) {
        match pattern.owner_and_table() {
            Some((owner, table)) => self.exact.entry(key(&owner, &table)).or_default().push(self.len),
            None => self.with_wildcards.push(self.len),
        }
        self.len += 1;
    }

    /// In the order of the list.
    pub fn candidates(&self, table: &TableName) -> Vec<usize> {
        let exact = self.exact.get(&key(&table.owner, &table.name)).map_or(&[][..], Vec::as_slice);
        let mut positions = [exact, &self.with_wildcards].concat();
        positions.sort();
        positions
    }

    /// Those that may be written as `pattern` is.
    pub fn alike(&self, pattern: &Pattern) -> &[usize] {
        match pattern.owner_and_table() {
            Some((owner, table)) => self.exact.get(&key(&owner, &table)).map_or(&[], Vec::as_slice),
            None => &self.with_wildcards,
        }
    }
}

fn key(owner: &str, table: &str) -> (String, String) {
    (upper_case(owner), upper_case(table))
}

impl<'a> FromIterator<&'a Pattern> for Index {
    fn from_iter<I: IntoIterator<Item = &'a Pattern>>(patterns: I) -> Self {
        let mut index = Self::default();
        patterns.into_iter().for_each(|pattern| index.push(pattern));
        index
    }
}

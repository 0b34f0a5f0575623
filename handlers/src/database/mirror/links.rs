//! The foreign keys between the target's tables, and the order of work that they ask for.

use foldhash::HashMap;
use trail::Result;

use crate::database::connection::Connection;
use crate::database::relation::Link;

/// What foreign keys say of one table.
#[derive(Clone, Copy, Debug, Default)]
pub struct Standing {
    /// Above that of each table that it refers to, unless they refer to each other.
    pub rank: usize,
    pub is_child: bool,
    pub is_parent: bool,
    pub refers_to_itself: bool,
    /// Whether deleting one of its rows does something to other rows at once.
    pub has_actions: bool,
}

/// By [`crate::database::dialect::Dialect::identity`].
#[derive(Default)]
pub struct Links {
    tables: HashMap<String, Standing>,
    /// Of each parent, the foreign keys that refer to it, each with its child.
    referring: HashMap<String, Vec<(String, Link)>>,
}

impl Links {
    pub fn read(connection: &mut dyn Connection) -> Result<Self> {
        let (dialect, mut tables) = (connection.dialect(), HashMap::<String, Standing>::default());
        let mut parents = HashMap::<String, Vec<String>>::default();
        let mut referring = HashMap::<String, Vec<(String, Link)>>::default();
        for link in connection.links()? {
            let (child, parent) = (dialect.identity(&link.child), dialect.identity(&link.parent));
            let standing = tables.entry(parent.clone()).or_default();
            (standing.is_parent, standing.has_actions) = (true, standing.has_actions || link.has_action());
            standing.refers_to_itself |= child == parent;
            tables.entry(child.clone()).or_default().is_child = true;
            referring.entry(parent.clone()).or_default().push((child.clone(), link));
            parents.entry(child).or_default().push(parent);
        }
        // A table gets its rank when all that it refers to have theirs, or are waiting for it.
        let (mut waiting, mut rank) = (Vec::from_iter(tables.keys().map(|table| (table.clone(), false))), 0);
        // So that tables which refer to each other have the same order at each start.
        waiting.sort_unstable();
        let mut seen = foldhash::HashSet::default();
        while let Some((table, is_due)) = waiting.pop() {
            if is_due {
                rank += 1;
                tables.entry(table).or_default().rank = rank;
            } else if seen.insert(table.clone()) {
                let above = parents.remove(&table).unwrap_or_default();
                waiting.push((table, true));
                waiting.extend(above.into_iter().map(|parent| (parent, false)));
            }
        }
        Ok(Self { tables, referring })
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn of(&self, table: &str) -> Standing {
        self.tables.get(table).copied().unwrap_or_default()
    }

    pub fn to(&self, parent: &str) -> &[(String, Link)] {
        self.referring.get(parent).map_or(&[], Vec::as_slice)
    }
}

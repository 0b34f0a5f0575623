//! The catalog's definitions, for threads that type statements before their commit.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;
use trail::model::TableName;

use super::Known;

/// What it gives may be out of date by the time of the commit. A definition's revision tells.
#[derive(Clone, Default)]
pub(crate) struct SharedCatalog {
    by_key: Arc<RwLock<HashMap<String, Arc<Known>>>>,
    key: String,
    /// The last answer and its key, since most statements name the table that the one before did.
    last: (String, Option<Arc<Known>>),
}

impl SharedCatalog {
    pub fn get(&mut self, catalog: Option<&str>, owner: &str, name: &str) -> Option<&Known> {
        set_key(&mut self.key, catalog, owner, name);
        if self.key != self.last.0 {
            self.last.1 = self.by_key.read().unwrap_or_else(PoisonError::into_inner).get(&self.key).cloned();
            std::mem::swap(&mut self.key, &mut self.last.0);
        }
        self.last.1.as_deref()
    }

    /// Makes the next answer a fresh one.
    pub fn refresh(&mut self) {
        self.last.0.clear();
    }

    pub(super) fn set(&mut self, name: &TableName, known: Option<Arc<Known>>) {
        set_key(&mut self.key, name.catalog.as_deref(), &name.owner, &name.name);
        let mut by_key = self.by_key.write().unwrap_or_else(PoisonError::into_inner);
        match known {
            Some(known) => by_key.insert(self.key.clone(), known),
            None => by_key.remove(&self.key),
        };
    }
}

#[inline]
pub(super) fn set_key(key: &mut String, catalog: Option<&str>, owner: &str, name: &str) {
    key.clear();
    for part in [catalog.unwrap_or(""), owner, name] {
        key.push_str(part);
        key.push('\0');
    }
}

//! Each table's definition as of the last commit that was published.
//!
//! That one state is enough. Rows are typed at their commit, and no DDL can fall between a row and its
//! commit. The state is stored in the trail with the commits, so a restart finds the one that it needs.

mod departed;
mod history;
mod reloads;
mod script;
mod shared;
mod stored_order;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bincode::{Decode, Encode};
pub(crate) use departed::{Departed, Restored, UNHEARD};
use foldhash::HashMap;
pub(crate) use history::Commit;
use history::History;
use params::Selection;
use reloads::Reloads;
pub use script::Script;
pub(crate) use shared::SharedCatalog;
use stored_order::StoredOrders;
pub(crate) use stored_order::{Place, StoredOrder, takes_next_place};
pub(crate) use table::Table;
use trail::Result;
use trail::model::TableName;

use extract::Emitter;

const NOTE_PREFIX: &str = "table:";

fn note_key(prefix: &str, table: &TableName) -> String {
    format!("{prefix}\"{}\".\"{}\".\"{}\"", table.catalog.as_deref().unwrap_or(""), table.owner, table.name)
}

/// Stands for a table's name within one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub(crate) struct TableId(u32);

/// Where a source looks up a table that no script defines.
pub(crate) trait Dictionary {
    fn table(&mut self, name: &TableName) -> Result<Option<Table>>;
}

/// For exported rows, which come with none.
pub(crate) struct NoDictionary;

impl Dictionary for NoDictionary {
    fn table(&mut self, _: &TableName) -> Result<Option<Table>> {
        Ok(None)
    }
}

/// Stands for one definition of one table within one process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Revision {
    pub table: TableId,
    number: u64,
}

/// A definition, ready for typing rows.
pub(crate) struct Known {
    pub revision: Revision,
    pub table: Table,
    pub has_lobs: bool,
    indexes: HashMap<String, usize>,
}

impl Known {
    fn new(table: Table, revision: Revision) -> Self {
        let columns = &table.def.columns;
        let indexes =
            columns.iter().enumerate().map(|(index, column)| (column.name.clone(), index)).collect();
        Self {
            has_lobs: columns.iter().any(|column| column.data_type.follows_its_row()),
            indexes,
            table,
            revision,
        }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.indexes.get(name).copied()
    }
}

struct Slot {
    name: TableName,
    is_selected: bool,
    known: Option<Arc<Known>>,
}

pub(crate) struct Catalog {
    script: Script,
    selections: Vec<Selection>,
    ids: HashMap<String, TableId>,
    slots: Vec<Slot>,
    /// What the trail holds and no slot has taken up yet.
    stored: BTreeMap<TableName, Table>,
    changed: BTreeSet<TableId>,
    key: String,
    has_warned: bool,
    revisions: u64,
    shared: SharedCatalog,
    /// Only exports have one, and then tables that are not selected are followed too.
    history: Option<History>,
    pub departed: Departed,
    pub orders: StoredOrders,
    pub reloads: Reloads,
}

impl Catalog {
    pub fn new(script: Script, selections: Vec<Selection>) -> Self {
        let (ids, slots, stored, changed, key, shared, departed, reloads) = Default::default();
        Self {
            script,
            selections,
            ids,
            slots,
            stored,
            changed,
            key,
            has_warned: false,
            revisions: 0,
            shared,
            history: None,
            departed,
            orders: StoredOrders::default(),
            reloads,
        }
    }

    pub fn shared(&self) -> SharedCatalog {
        self.shared.clone()
    }

    /// Goes back to the state that the trail holds.
    pub fn load(&mut self, out: &Emitter) -> Result<()> {
        self.changed.clear();
        self.reloads = Reloads::default();
        self.slots.iter_mut().for_each(|slot| slot.known = None);
        self.departed = Departed::load(out)?;
        self.orders.load(out)?;
        let tables: Vec<Table> = out.notes(NOTE_PREFIX)?;
        self.stored = tables.into_iter().map(|table| (table.def.name.clone(), table)).collect();
        Ok(())
    }

    /// The tables that the script and the trail define.
    pub fn names(&self) -> impl Iterator<Item = &TableName> {
        let taken_up = self.slots.iter().filter(|slot| slot.known.is_some()).map(|slot| &slot.name);
        self.script.definitions().map(|table| &table.name).chain(self.stored.keys()).chain(taken_up)
    }

    /// The `TABLE` statements of each trail.
    pub fn selections(&self) -> impl Iterator<Item = &Selection> {
        self.selections.iter()
    }

    pub fn selects(&self, table: &TableName) -> bool {
        self.selections().any(|selection| selection.selects(table))
    }

    /// Whether the trail has this table's definition, and so may have its rows.
    pub fn has_stored(&self, id: TableId) -> bool {
        self.slots[id.0 as usize].known.is_some() || self.stored.contains_key(self.name(id))
    }

    pub fn has_script(&self) -> bool {
        !self.script.is_empty()
    }

    pub fn in_script(&self, name: &TableName) -> Option<Table> {
        self.script.find(name)
    }

    /// Whether the script defines any table for that owner.
    pub fn is_scripted_owner(&self, owner: &str) -> bool {
        self.script.has_owner(owner)
    }

    /// Whether DDL keeps the table's definition up to date.
    pub fn follows(&self, id: TableId) -> bool {
        self.is_selected(id) || self.history.is_some()
    }

    /// Hands the trail what has changed. Call it only when the transaction that changed it is written.
    pub fn store(&mut self, out: &mut Emitter) {
        self.departed.store(out);
        self.orders.store(out);
        self.reloads.store(out);
        while let Some(id) = self.changed.pop_first() {
            let Slot { name, known, .. } = &self.slots[id.0 as usize];
            out.set_note(&note_key(NOTE_PREFIX, name), known.as_ref().map(|known| &known.table));
        }
    }

    #[inline]
    pub fn id(&mut self, catalog: Option<&str>, owner: &str, name: &str) -> TableId {
        shared::set_key(&mut self.key, catalog, owner, name);
        if let Some(id) = self.ids.get(&self.key) {
            return *id;
        }
        let name = TableName { catalog: catalog.map(str::to_owned), ..TableName::new(owner, name) };
        let id = TableId(self.slots.len() as u32);
        self.slots.push(Slot { is_selected: self.selects(&name), name, known: None });
        self.ids.insert(self.key.clone(), id);
        id
    }

    pub fn name(&self, id: TableId) -> &TableName {
        &self.slots[id.0 as usize].name
    }

    #[inline]
    pub fn is_selected(&self, id: TableId) -> bool {
        self.slots[id.0 as usize].is_selected
    }

    /// Looks in the trail, the script and the dictionary.
    #[inline]
    pub fn find(&mut self, id: TableId, dictionary: &mut dyn Dictionary) -> Result<Option<&Known>> {
        if self.slots[id.0 as usize].known.is_none() {
            self.look_up(id, dictionary)?;
        }
        Ok(self.slots[id.0 as usize].known.as_deref())
    }

    fn look_up(&mut self, id: TableId, dictionary: &mut dyn Dictionary) -> Result<()> {
        let name = self.name(id).clone();
        let table = match (self.stored.remove(&name), self.script.find(&name)) {
            (Some(stored), Some(script)) if stored.learnt || stored.script_hash != script.script_hash => {
                Some(Table { loaded_at: stored.loaded_at, ..script })
            }
            (None, None) => dictionary.table(&name)?,
            (stored, script) => stored.or(script),
        };
        if table.is_some() {
            self.define(id, table);
        }
        Ok(())
    }

    fn define(&mut self, id: TableId, table: Option<Table>) {
        self.revisions += 1;
        let (slot, revision) =
            (&mut self.slots[id.0 as usize], Revision { table: id, number: self.revisions });
        slot.known = table.map(|table| Arc::new(Known::new(table, revision)));
        self.shared.set(&slot.name, slot.known.clone());
        self.changed.insert(id);
    }

    /// Like [`Catalog::find`], but a table that is defined nowhere is learnt from its statements.
    #[inline]
    pub fn get(&mut self, id: TableId, dictionary: &mut dyn Dictionary) -> Result<&Known> {
        if self.slots[id.0 as usize].known.is_none() && self.find(id, dictionary)?.is_none() {
            self.begin_learning(id);
        }
        Ok(self.slots[id.0 as usize].known.as_deref().expect("it was just defined"))
    }

    pub fn begin_learning(&mut self, id: TableId) {
        let name = self.name(id).clone();
        if !self.script.is_empty() || !std::mem::replace(&mut self.has_warned, true) {
            let which =
                if self.script.is_empty() { format!("{name} or any other table") } else { name.to_string() };
            tracing::warn!(
                "there is no definition of {which}, so columns are learnt from the statements: types and keys \
                 are unknown, and numbers arrive as text. Give CREATE TABLE statements with --tables or TABLEDEFS."
            );
        }
        self.set(id, Some(Table::empty(name, true)));
    }

    /// Records what DDL or a statement has made of the table. It holds until the script is changed.
    pub fn set(&mut self, id: TableId, table: Option<Table>) {
        let slot = &self.slots[id.0 as usize];
        let script_hash = self.script.find(&slot.name).and_then(|table| table.script_hash);
        self.stored.remove(&slot.name);
        self.define(id, table.map(|table| Table { script_hash, ..table }));
    }
}

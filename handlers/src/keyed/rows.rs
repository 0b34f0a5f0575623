//! The rows that have been read since the last commit, with what the changes have made of them.
//!
//! The source checks keys when a statement or a transaction ends, so a row may come to a key before another has left
//! it. It then waits beside that one. A commit inside the transaction puts the waiting rows into a table of their own.

use bincode::{Decode, Encode};
use foldhash::HashMap;
use indexmap::{IndexMap, IndexSet};
use trail::model::RowId;
use trail::{Position, Result, Stored};

use super::field::{Field, Fields, size_of};
use super::store::{Name, Store, Write};
use crate::TableId;

const WAITING_FIELD: &str = "rows";
const SLOT_BYTES: usize = 200;

pub type Address = (Name, String);

pub struct Held {
    pub fields: Fields,
    pub row_id: Option<RowId>,
    /// The change that brought it to its key, unless that is committed.
    pub arrival: Option<(Position, TableId)>,
    /// Whether that change had all its columns.
    pub came_whole: bool,
}

#[derive(Default)]
struct Slot {
    stored: Option<Fields>,
    stored_waiting: Option<Fields>,
    /// In the order of their coming.
    holders: Vec<Held>,
}

/// The rows that wait at one key.
#[derive(Encode, Decode)]
pub struct Waiting {
    address: Address,
    rows: Vec<WaitingRow>,
}

#[derive(Encode, Decode)]
struct WaitingRow {
    fields: Vec<(String, Field)>,
    row_id: Option<RowId>,
    came_whole: bool,
}

impl Stored for Waiting {
    const NAME: &'static str = "record of rows that wait for a key";
    const TAG: [u8; 4] = *b"WAIT";
    const VERSION: u16 = 1;
}

impl Waiting {
    fn read(fields: &Fields) -> Result<Self> {
        Self::from_bytes(fields.get(WAITING_FIELD).and_then(Field::as_bytes).unwrap_or_default())
    }
}

pub struct Rows {
    waiting_table: Name,
    slots: IndexMap<Address, Slot>,
    /// Those of them with several rows.
    crowded: IndexSet<Address>,
    /// How many more keys have rows that wait in the store.
    pub crowded_in_store: u64,
    pub bytes: usize,
}

fn waiting_key((table, key): &Address) -> String {
    format!("{}:{}:{}:{}:{key}", table.namespace.len(), table.table.len(), table.namespace, table.table)
}

impl Rows {
    pub fn new(waiting_table: Name) -> Self {
        let (slots, crowded, crowded_in_store, bytes) = Default::default();
        Self { waiting_table, slots, crowded, crowded_in_store, bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn of_table<'a>(&'a self, table: &'a Name) -> impl Iterator<Item = &'a Fields> {
        let slots = self.slots.iter().filter(move |((name, _), _)| name == table);
        slots.flat_map(|(_, slot)| slot.holders.iter().map(|held| &held.fields))
    }

    /// Whether it has what the store's row has become.
    pub fn knows(&self, address: &Address) -> bool {
        self.slots.contains_key(address)
    }

    /// Reads those that it lacks, with one request for each table.
    pub fn fetch(&mut self, store: &mut dyn Store, addresses: impl Iterator<Item = Address>) -> Result<()> {
        let first = self.slots.len();
        addresses.for_each(|address| _ = self.slots.entry(address).or_default());
        let wanted: Vec<_> = self.slots[first..].keys().cloned().collect();
        let mut by_table = IndexMap::<&Name, Vec<&str>>::new();
        for (table, key) in &wanted {
            by_table.entry(table).or_default().push(key);
            self.bytes += SLOT_BYTES + key.len();
        }
        for (table, keys) in by_table {
            for (key, fields) in store.read(table, &keys)? {
                let Some(slot) = self.slots.get_mut(&(table.clone(), key)) else { continue };
                self.bytes += size_of(&fields);
                slot.holders.push(Held {
                    fields: fields.clone(),
                    row_id: None,
                    arrival: None,
                    came_whole: true,
                });
                slot.stored = Some(fields);
            }
        }
        if self.crowded_in_store > 0 && !wanted.is_empty() {
            self.fetch_waiting(store, wanted)
        } else {
            Ok(())
        }
    }

    fn fetch_waiting(&mut self, store: &mut dyn Store, wanted: Vec<Address>) -> Result<()> {
        let mut addresses: HashMap<_, _> =
            wanted.into_iter().map(|address| (waiting_key(&address), address)).collect();
        for (key, record) in
            store.read(&self.waiting_table, &addresses.keys().map(String::as_str).collect::<Vec<_>>())?
        {
            let Some(address) = addresses.remove(&key) else { continue };
            let held = |row: WaitingRow| Held {
                fields: row.fields.into_iter().collect(),
                row_id: row.row_id,
                arrival: None,
                came_whole: row.came_whole,
            };
            let rows = Waiting::read(&record)?.rows;
            self.bytes += size_of(&record);
            self.crowded_in_store = self.crowded_in_store.saturating_sub(1);
            self.slots[&address].stored_waiting = Some(record);
            self.change(&address, |holders| holders.extend(rows.into_iter().map(held)));
        }
        Ok(())
    }

    /// Of an address that was fetched.
    pub fn holders(&self, address: &Address) -> &[Held] {
        &self.slots[address].holders
    }

    pub fn change<T>(&mut self, address: &Address, change: impl FnOnce(&mut Vec<Held>) -> T) -> T {
        let holders = &mut self.slots[address].holders;
        let outcome = change(holders);
        match holders.len() {
            0 | 1 if self.crowded.is_empty() => {}
            0 | 1 => _ = self.crowded.swap_remove(address),
            _ => _ = self.crowded.insert(address.clone()),
        }
        outcome
    }

    /// A key that has several rows, if there is one.
    pub fn next_crowded(&mut self, store: &mut dyn Store) -> Result<Option<Address>> {
        let mut after = None;
        while self.crowded.is_empty() && self.crowded_in_store > 0 {
            let mut page = store.scan(&self.waiting_table, after.as_deref(), 100)?;
            let addresses = page
                .iter()
                .map(|(_, record)| Ok(Waiting::read(record)?.address))
                .collect::<Result<Vec<_>>>()?;
            self.fetch(store, addresses.into_iter())?;
            after = Some(page.pop().map(|(key, _)| key).ok_or_else(|| {
                trail::Error::damaged(format!("rows that had left their keys are gone from {}", self.waiting_table))
                    .hint("Restore that table. Or move the group with `replicat alter`, and load the transaction's tables again.")
            })?);
        }
        Ok(self.crowded.last().cloned())
    }

    /// Empties itself into what a commit must write.
    pub fn take_writes(&mut self) -> Vec<Write> {
        self.crowded_in_store += self.crowded.drain(..).count() as u64;
        self.bytes = 0;
        let mut writes = Vec::new();
        for (address, Slot { stored, stored_waiting, holders }) in self.slots.drain(..) {
            let mut holders = holders.into_iter();
            let new = holders.next().map(|held| held.fields);
            let waits = |held: Held| WaitingRow {
                fields: held.fields.into_iter().collect(),
                row_id: held.row_id,
                came_whole: held.came_whole,
            };
            let rows: Vec<_> = holders.map(waits).collect();
            if stored_waiting.is_some() || !rows.is_empty() {
                let record =
                    (!rows.is_empty()).then(|| Waiting { address: address.clone(), rows }.to_bytes());
                let new = record.map(|bytes| [(WAITING_FIELD.to_owned(), Field::Bytes(bytes))].into());
                writes.push(Write {
                    table: self.waiting_table.clone(),
                    key: waiting_key(&address),
                    old: stored_waiting,
                    new,
                });
            }
            if stored != new {
                writes.push(Write { table: address.0, key: address.1, old: stored, new });
            }
        }
        writes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let text = || "7".to_owned();
        let fields = [
            Field::Null,
            Field::Text(text()),
            Field::Bytes(vec![7]),
            Field::Integer(7),
            Field::Decimal(text()),
        ];
        let more = [
            Field::Double(super::super::Double(7.5)),
            Field::Boolean(true),
            Field::Time(7),
            Field::Foreign(vec![7]),
        ];
        let fields = fields.into_iter().chain(more).map(|field| (text(), field)).collect();
        let row = WaitingRow { fields, row_id: RowId::parse("AAAF3OAAAAAAAMLAAG"), came_whole: true };
        let address = (Name { namespace: "APP".into(), table: "T".into() }, text());
        testkit::assert_sample("waiting-rows-1", &[Waiting { address, rows: vec![row] }]);
    }
}

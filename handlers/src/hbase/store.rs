//! HBase as a store. It changes only one row at a time, so a commit first puts all its writes, as a journal, into the
//! row that holds the position. A start applies that journal again.
//!
//! Each commit has a later timestamp than any cell that it has read. So a write that comes twice, or late, changes nothing.

use bincode::{Decode, Encode};
use foldhash::HashSet;
use indexmap::IndexMap;
use trail::model::UtcTime;
use trail::{Error, Result, Stored, disk};

use super::cells::field_of;
use super::gateway::{Cell, Cells, Gateway, Put};
use crate::keyed::{Field, Name, Row, Store, Write, fenced};

const OWN_FAMILY: &str = "cf";
/// The cells of an owner's row. The token changes with each write, which succeeds only over the last one.
const TOKEN: &str = "token";
const RECORD: &str = "record";
const JOURNAL: &str = "journal";
const JOURNAL_CELL_BYTES: usize = 4 << 20;

#[derive(Default, Encode, Decode)]
struct Journal {
    timestamp: i64,
    family: String,
    mutations: Vec<Mutation>,
}

#[derive(Encode, Decode)]
struct Mutation {
    table: Name,
    key: String,
    /// `None` deletes the row.
    put: Option<Vec<(String, Vec<u8>)>>,
    removed: Vec<String>,
}

impl Stored for Journal {
    const NAME: &'static str = "journal of writes to HBase";
    const TAG: [u8; 4] = *b"HBJL";
    const VERSION: u16 = 1;
}

pub struct HBase {
    gateway: Gateway,
    family: String,
    null: Option<String>,
    progress: Name,
    /// The tables that are known to exist.
    tables: HashSet<Name>,
    /// The latest that was read or written.
    timestamp: i64,
    /// How far the cluster's clock is ahead of this host's, in milliseconds.
    lead: i64,
    owner: Option<Owner>,
}

struct Owner {
    row: String,
    token: Vec<u8>,
    /// How many cells the last journal has.
    journal_cells: usize,
}

fn value_of<'a>(cells: &'a [Cell], qualifier: &str) -> Option<&'a [u8]> {
    cells
        .iter()
        .find(|cell| cell.qualifier == qualifier)
        .map(|cell| &*cell.value)
        .filter(|value| !value.is_empty())
}

impl HBase {
    pub fn new(gateway: Gateway, family: &str, namespace: &str, null: Option<String>) -> Self {
        let progress = Name { namespace: namespace.to_owned(), table: "progress".to_owned() };
        Self {
            gateway,
            family: family.to_owned(),
            null,
            progress,
            tables: HashSet::default(),
            timestamp: 0,
            lead: 0,
            owner: None,
        }
    }

    /// Groups with different families share the table of progress.
    fn family_of(&self, table: &Name) -> &str {
        if *table == self.progress { OWN_FAMILY } else { &self.family }
    }

    fn exists(&mut self, table: &Name) -> Result<bool> {
        if !self.tables.contains(table) {
            let Some(families) = self.gateway.families(table)? else { return Ok(false) };
            let family = self.family_of(table);
            if !families.iter().any(|name| name == family) {
                return Err(Error::service(format!(
                    "the table {table} of {} has no column family {family}",
                    self.gateway
                ))
                .hint("Add it in HBase's shell, or name another with hBaseColumnFamilyName."));
            }
            self.tables.insert(table.clone());
        }
        Ok(true)
    }

    fn ensure(&mut self, table: &Name) -> Result<()> {
        if !self.exists(table)? {
            self.gateway.create(table, self.family_of(table))?;
            self.tables.insert(table.clone());
        }
        Ok(())
    }

    fn next_timestamp(&mut self) -> i64 {
        self.timestamp = self.timestamp.saturating_add(1).max(UtcTime::now().0 / 1000 + self.lead);
        self.timestamp
    }

    fn note_timestamps(&mut self, cells: &[Cell]) {
        self.timestamp = cells.iter().map(|cell| cell.timestamp).fold(self.timestamp, i64::max);
    }

    fn rows_of(&mut self, found: Vec<Cells>) -> Vec<Row> {
        found.iter().for_each(|(_, cells)| self.note_timestamps(cells));
        let field = |cell: Cell| (cell.qualifier, field_of(cell.value, self.null.as_deref()));
        found.into_iter().map(|(key, cells)| (key, cells.into_iter().map(field).collect())).collect()
    }

    fn own_row(&mut self, row: &str) -> Result<Vec<Cell>> {
        let cells = self
            .gateway
            .read_rows(&self.progress, OWN_FAMILY, &[row])?
            .pop()
            .map(|(_, cells)| cells)
            .unwrap_or_default();
        self.note_timestamps(&cells);
        Ok(cells)
    }

    /// An older gateway would take the encoded keys in a url for plain ones. The probe also reads the cluster's
    /// clock, which stamps its users' deletes: a put with an earlier time would stay hidden behind those.
    fn check_gateway(&mut self) -> Result<()> {
        const ROW: &str = "gateway";
        const SERVERS_TIME: i64 = i64::MAX;
        let asked = UtcTime::now().0 / 1000;
        self.gateway.put(
            &self.progress,
            OWN_FAMILY,
            &[(ROW, &[("checked".to_owned(), b"yes".to_vec())])],
            SERVERS_TIME,
        )?;
        let cells = self.own_row(ROW)?;
        self.lead = cells.first().map_or(0, |cell| (cell.timestamp - asked).max(0));
        if cells.is_empty() {
            return Err(Error::service(format!("{} does not read keys in Base64", self.gateway))
                .hint("Run the gateway of HBase 2.6 or later."));
        }
        Ok(())
    }

    /// Puts these cells and the journal into the owner's row, unless another instance has written there.
    fn store(&mut self, mut cells: Vec<(String, Vec<u8>)>, journal: &[u8]) -> Result<bool> {
        let timestamp = self.next_timestamp();
        let Some(owner) = &mut self.owner else { return Ok(true) };
        let (token, mut parts) =
            (hex::encode(disk::os().random_id()?).into_bytes(), journal.chunks(JOURNAL_CELL_BYTES));
        let count = parts.len();
        cells.extend(
            (0..count.max(owner.journal_cells))
                .map(|at| (format!("{JOURNAL}{at}"), parts.next().unwrap_or_default().to_vec())),
        );
        cells.extend([&token, &owner.token].map(|token| (TOKEN.to_owned(), token.clone())));
        let is_stored = self.gateway.put_if(&self.progress, OWN_FAMILY, (&owner.row, &cells), timestamp)?;
        (owner.token, owner.journal_cells) = (token, count);
        Ok(is_stored)
    }

    fn mutation(&self, Write { table, key, old, new }: &Write) -> Mutation {
        let bytes = |field: &Field| {
            field.as_bytes().unwrap_or(self.null.as_deref().unwrap_or_default().as_bytes()).to_vec()
        };
        let changed = new
            .iter()
            .flatten()
            .filter(|(name, field)| old.as_ref().and_then(|old| old.get(*name)) != Some(field));
        let removed =
            old.iter().flatten().filter(|(name, _)| new.as_ref().is_some_and(|new| !new.contains_key(*name)));
        Mutation {
            table: table.clone(),
            key: key.clone(),
            put: new.as_ref().map(|_| changed.map(|(name, field)| (name.clone(), bytes(field))).collect()),
            removed: removed.map(|(name, _)| name.clone()).collect(),
        }
    }

    /// Puts come first, so that a row which moves is never missing.
    fn apply(&mut self, Journal { timestamp, family, mutations }: &Journal) -> Result<()> {
        let mut puts = IndexMap::<&Name, Vec<Put<'_>>>::new();
        for Mutation { table, key, put, .. } in mutations {
            puts.entry(table)
                .or_default()
                .extend(put.as_deref().filter(|cells| !cells.is_empty()).map(|cells| (&**key, cells)));
        }
        for (table, rows) in &puts {
            self.ensure(table)?;
            if !rows.is_empty() {
                self.gateway.put(table, family, rows, *timestamp)?;
            }
        }
        for Mutation { table, key, put, removed } in mutations {
            let mut columns = removed.iter().map(|name| Some(&**name)).chain(put.is_none().then_some(None));
            columns
                .try_for_each(|qualifier| self.gateway.delete(table, key, (family, qualifier), *timestamp))?;
        }
        Ok(())
    }
}

impl Store for HBase {
    fn peek(&mut self, owner: &str) -> Result<Option<Vec<u8>>> {
        let cells = if self.exists(&self.progress.clone())? { self.own_row(owner)? } else { Vec::new() };
        Ok(value_of(&cells, RECORD).map(<[u8]>::to_vec))
    }

    fn take_over(&mut self, owner: Option<&str>) -> Result<Option<Vec<u8>>> {
        self.ensure(&self.progress.clone())?;
        self.check_gateway()?;
        let Some(row) = owner else {
            tracing::info!("delivery to HBase keeps no position in a SPECIALRUN");
            return Ok(None);
        };
        let cells = self.own_row(row)?;
        let parts: Vec<_> = (0..).map_while(|at| value_of(&cells, &format!("{JOURNAL}{at}"))).collect();
        let token = value_of(&cells, TOKEN).unwrap_or_default().to_vec();
        self.owner = Some(Owner { row: row.to_owned(), token, journal_cells: parts.len() });
        let journal = parts.concat();
        if !self.store(Vec::new(), &journal)? {
            return Err(Error::unreachable(format!(
                "another instance of this group is writing to {}",
                self.gateway
            )));
        }
        if !journal.is_empty() {
            self.apply(&Journal::from_bytes(&journal)?)?;
        }
        tracing::info!(
            "HBase converges to the source after any crash (row {row} of {}); a reader may see a transaction in part",
            self.progress
        );
        Ok(value_of(&cells, RECORD).map(<[u8]>::to_vec))
    }

    fn read(&mut self, table: &Name, keys: &[&str]) -> Result<Vec<Row>> {
        let found =
            if self.exists(table)? { self.gateway.read_rows(table, &self.family, keys)? } else { Vec::new() };
        Ok(self.rows_of(found))
    }

    fn scan(&mut self, table: &Name, after: Option<&str>, limit: usize) -> Result<Vec<Row>> {
        let found = if self.exists(table)? {
            self.gateway.scan(table, &self.family, after, limit)?
        } else {
            Vec::new()
        };
        Ok(self.rows_of(found))
    }

    fn commit(&mut self, writes: &[Write], record: &[u8], pos: &str) -> Result<()> {
        // What cannot be made must not get into a journal, which no start could pass.
        writes.iter().try_for_each(|write| self.ensure(&write.table))?;
        let mutations = writes.iter().map(|write| self.mutation(write)).collect();
        let journal = Journal { timestamp: self.next_timestamp(), family: self.family.clone(), mutations };
        let cells = vec![(RECORD.to_owned(), record.to_vec()), ("pos".to_owned(), pos.as_bytes().to_vec())];
        let bytes = if writes.is_empty() || self.owner.is_none() { Vec::new() } else { journal.to_bytes() };
        if self.store(cells, &bytes)? { self.apply(&journal) } else { Err(fenced(&self.gateway)) }
    }

    /// A journal that stayed would bring its rows back into a table that its user has made anew.
    fn rest(&mut self) -> Result<()> {
        let has_journal = self.owner.as_ref().is_some_and(|owner| owner.journal_cells > 0);
        if !has_journal || self.store(Vec::new(), &[])? { Ok(()) } else { Err(fenced(&self.gateway)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let table = Name { namespace: "APP".into(), table: "T".into() };
        let mutation = Mutation {
            table,
            key: "1".into(),
            put: Some(vec![("A".into(), vec![7])]),
            removed: vec!["B".into()],
        };
        testkit::assert_sample(
            "hbase-journal-1",
            &[Journal { timestamp: 7, family: "cf".into(), mutations: vec![mutation] }],
        );
    }
}

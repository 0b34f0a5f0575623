//! What one key holds: nearly always one row.
//!
//! Oracle checks a key only at the end of a statement, so during `UPDATE t SET id = id + 1` two rows share one.

use bincode::{BorrowDecode, Encode};
use trail::model::{Row, RowId, TxKey};
use trail::{Error, Result, codec};

use super::cache::Cache;
use super::totals::Totals;

#[derive(Clone, Copy, Debug, Encode, BorrowDecode)]
pub(super) struct Version<'a> {
    pub row_id: Option<RowId>,
    /// The transaction that gave the row this key, if an update did or if another row had it.
    pub moved_by: Option<TxKey>,
    /// A cell for each slot of the table's layout.
    pub cells: Row<'a>,
}

/// Which of a key's rows a change means, the oldest being first. `None` if it may mean a row that is not there.
pub(super) fn meant(versions: &[Version<'_>], row_id: Option<RowId>, xid: TxKey) -> Option<usize> {
    let by_row_id = versions.iter().position(|version| row_id.is_some() && version.row_id == row_id);
    by_row_id.or(match versions {
        [] => None,
        // Two share a key only within a transaction. After it the older is a leftover, as of a dropped partition.
        [_, .., newest] if row_id.is_none() && newest.moved_by != Some(xid) => Some(versions.len() - 1),
        [oldest, ..] if row_id.is_none() || oldest.row_id.is_none() => Some(0),
        // The row has a new ROWID, unless another has only just taken its key.
        [only] => (only.moved_by != Some(xid)).then_some(0),
        _ => None,
    })
}

/// The parts of the view that read and write one key.
pub(super) struct Entry<'a> {
    pub store: &'a mut Cache,
    pub totals: &'a mut Totals,
    pub value: &'a mut Vec<u8>,
    pub new_value: &'a mut Vec<u8>,
}

impl Entry<'_> {
    pub fn add(
        &mut self,
        key: &[u8],
        mut version: Version<'_>,
        xid: TxKey,
        stays: impl Fn(&Version<'_>) -> bool,
    ) -> Result<()> {
        let mut versions = read_versions(self.store, key, self.value)?;
        let was_there = !versions.is_empty();
        versions.retain(stays);
        version.moved_by = version.moved_by.or((!versions.is_empty()).then_some(xid));
        versions.push(version);
        write_versions(self.store, self.totals, key, &versions, was_there, self.new_value)
    }
}

pub(super) fn read_versions<'a>(
    store: &mut Cache,
    key: &[u8],
    value: &'a mut Vec<u8>,
) -> Result<Vec<Version<'a>>> {
    if !store.get(key, value)? {
        return Ok(Vec::new());
    }
    // SQLite keeps no checksums, and a value that has rotted would go to the trail as the source's.
    let intact = value.split_last_chunk().filter(|(body, crc)| crc32fast::hash(body).to_le_bytes() == **crc);
    let versions = intact
        .ok_or_else(|| Error::damaged("a row's checksum is wrong"))
        .and_then(|(body, _)| codec::decode(body));
    versions.map_err(|error| store.damaged(&error))
}

pub(super) fn write_versions(
    store: &mut Cache,
    totals: &mut Totals,
    key: &[u8],
    versions: &[Version<'_>],
    was_there: bool,
    value: &mut Vec<u8>,
) -> Result<()> {
    totals.rows = (totals.rows + u64::from(!versions.is_empty())).saturating_sub(was_there.into());
    if versions.is_empty() {
        return store.delete(key);
    }
    value.clear();
    codec::encode(&versions, value);
    value.extend(crc32fast::hash(value).to_le_bytes());
    store.put(key, value)
}

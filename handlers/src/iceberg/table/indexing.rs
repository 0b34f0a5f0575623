//! Brings the index up to date with a table's files.

use std::sync::Arc;

use trail::model::{DataType, Row};
use trail::{Collision, Error, Result};

use super::Table;
use crate::iceberg::cells;
use crate::iceberg::index::{Coverage, Key, Keying};
use crate::iceberg::lake::Lake;
use crate::iceberg::storage::Place;
use crate::lake::ColumnType;

/// Entries are sorted in runs of so many.
const RUN: usize = 200_000;
/// An index of fewer rows is built with no word.
const MANY_ROWS: u64 = 100_000;

impl Table {
    /// `columns` are indexes of its fields.
    pub fn keying(&self, mut columns: Vec<usize>, is_key: bool) -> Arc<Keying> {
        columns.sort_unstable();
        columns.dedup();
        let wanted = Keying { table: self.number, columns, is_key };
        self.keying.clone().filter(|own| **own == wanted).unwrap_or_else(|| Arc::new(wanted))
    }

    #[inline]
    pub fn is_keyed_by(&self, keying: &Arc<Keying>) -> bool {
        self.keying.as_ref().is_some_and(|own| Arc::ptr_eq(own, keying) || own == keying)
    }

    /// Before its fields change. It must be settled.
    pub fn stop_indexing(&mut self) {
        self.keying = None;
    }

    /// Reads the keys of the files that the index lacks. If two rows have one key, the table has a fault.
    pub fn index_by(&mut self, lake: &mut Lake, keying: &Arc<Keying>) -> Result<()> {
        self.settle(lake)?;
        // A wider integer or decimal has the same cells.
        let term = |column: &usize| match &self.fields[*column] {
            field if let ColumnType::Decimal { scale, .. } = field.kind => format!("{}.{scale}", field.id),
            field if field.kind == ColumnType::Float => format!("{}f", field.id),
            field => field.id.to_string(),
        };
        let signature =
            format!("{} {:?}", keying.is_key, keying.columns.iter().map(term).collect::<Vec<_>>());
        let data = &mut self.storage.contents.data;
        if signature != self.signature {
            lake.index.clear(self.number)?;
            data.values_mut().for_each(|data| data.is_indexed = false);
            self.signature = signature;
        } else if self.has_stale_entries && !keying.is_key {
            lake.index.keep_only(self.number, &data.keys().copied().collect::<Vec<_>>())?;
        }
        let lacking: Vec<_> =
            data.iter().filter(|(_, data)| !data.is_indexed).map(|(file, _)| *file).collect();
        let rows: u64 = lacking.iter().map(|file| data[file].live_count()).sum();
        if rows >= MANY_ROWS {
            tracing::info!("{}: reading the keys of {rows} rows into the index", self.storage.name);
            lake.host
                .waiting(format_args!("for the index of {}, which lacks {rows} rows", self.storage.name));
        }
        (self.keying, self.has_stale_entries, self.highest) =
            (Some(keying.clone()), false, lake.index.highest(self.number)?);
        let (fields, mut run) = (self.fields.clone(), Vec::new());
        for file in lacking {
            lake.refuse_if_stopping()?;
            let rows = self.storage.contents.data[&file].live_rows();
            self.read(
                lake,
                (file, &rows),
                (&fields, &|column| keying.columns.contains(&column)),
                |table, lake, row, cells| {
                    run.push((keying.key(cells), Place { file, row }));
                    if run.len() < RUN { Ok(()) } else { table.add_run(lake, &mut run) }
                },
            )?;
            self.storage.contents.data.entry(file).and_modify(|data| data.is_indexed = true);
        }
        self.add_run(lake, &mut run)?;
        if rows >= MANY_ROWS {
            lake.host.working();
        }
        Ok(())
    }

    fn add_run(&mut self, lake: &mut Lake, run: &mut Vec<(Key, Place)>) -> Result<()> {
        run.sort_unstable();
        for (at, (key, place)) in run.iter().enumerate().filter(|(_, (key, _))| key.is_unique) {
            let is_other = |found| !matches!(found, super::Found::Stored(own) if own == *place);
            if self.fault.is_none()
                && (at > 0 && run[at - 1].0 == *key || self.find(lake, key)?.is_some_and(is_other))
            {
                let row = self.whole_row(lake, super::Found::Stored(*place))?;
                let cause = Error::quoting(self.shown_key(row.as_row()), |key| {
                    format!("{} has two rows with {key}", self.storage.name)
                });
                let hint = "Remove the extra rows, name a key that is unique with KEYCOLS, or load the table again with `extract reload`.";
                self.fault = Some(cause.caused_by(Collision::DuplicateRow).hint(hint));
            }
        }
        lake.index.put(run)?;
        run.last().into_iter().for_each(|(key, _)| self.raise_highest(key));
        run.clear();
        Ok(())
    }

    /// For messages.
    pub fn shown_key(&self, row: Row<'_>) -> String {
        let Some(keying) = &self.keying else { return String::new() };
        let term = |(column, cell): (&usize, _)| {
            let field = &self.fields[*column];
            let value: String = cells::with_source_value(field.kind, cell, &DataType::Unknown, |value| {
                value.to_string().chars().take(60).collect()
            });
            format!("{}={value}", field.name)
        };
        keying.columns.iter().zip(keying.cells(row)).map(term).collect::<Vec<_>>().join(", ")
    }

    /// It must have nothing staged.
    pub fn save_coverage(&self, lake: &mut Lake) -> Result<()> {
        let indexed = self.storage.contents.data.iter().filter(|(_, data)| data.is_indexed);
        let coverage = Coverage {
            // The next start must find a duplicate again.
            signature: if self.fault.is_none() { self.signature.clone() } else { String::new() },
            snapshot: self
                .storage
                .metadata
                .current_snapshot()
                .map(|snapshot| (snapshot.snapshot_id(), snapshot.sequence_number())),
            files: indexed.map(|(file, data)| (data.file().file_path().to_owned(), *file)).collect(),
            next_file: self.next_file,
        };
        lake.index.cover(self.number, &coverage)
    }
}

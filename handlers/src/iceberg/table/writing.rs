//! From rows in memory to data files and the index, and from data files back.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use iceberg::spec::{DataContentType, Struct};
use indexmap::IndexMap;
use roaring::RoaringBitmap;
use trail::Result;
use trail::model::{Cell, Row, RowBuf, RowList};

use super::{Found, Table};
use crate::iceberg::cells::Field;
use crate::iceberg::index::{Index, Key};
use crate::iceberg::lake::Lake;
use crate::iceberg::partitions::Partitioner;
use crate::iceberg::storage::{DataState, FileNo, Partition, Place, Reading, Writer, invalid};
use crate::iceberg::warehouse::Warehouse;
use crate::net_effect::overlay;

/// Rows that come from files are written in chunks of this size.
const CHUNK_BYTES: usize = 16 << 20;
const MOST_ROWS: u32 = 1 << 30;
/// Fewer are not worth a thread.
const MANY_ROWS: usize = 1000;

impl Table {
    /// Writes the rows in memory. The last file may take more.
    pub fn flush(&mut self, lake: &mut Lake) -> Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        pending.vacated.sort_unstable();
        pending.vacated.iter().try_for_each(|key| lake.index.remove(key, None))?;
        let (mut whole, mut partial) = (Vec::new(), BTreeMap::<FileNo, BTreeMap<u32, Row<'_>>>::new());
        for row in pending.live() {
            match row.base {
                Some(Place { file, row: number }) => {
                    _ = partial.entry(file).or_default().insert(number, row.cells)
                }
                None => whole.push(row.cells),
            }
        }
        self.write(lake, &whole)?;
        let (fields, mut chunk, mut completed) = (self.fields.clone(), RowList::default(), RowBuf::default());
        for (file, rows) in partial {
            let mut lacking = vec![false; fields.len()];
            for row in rows.values() {
                lacking.iter_mut().zip(row.cells()).for_each(|(lacks, cell)| *lacks |= cell.is_absent());
            }
            let numbers = rows.keys().copied().collect();
            self.read(
                lake,
                (file, &numbers),
                (&fields, &|column| lacking[column]),
                |table, lake, number, base| {
                    overlay(rows[&number], base, &mut completed);
                    table.gather(lake, &mut chunk, completed.as_row())
                },
            )?;
        }
        self.write(lake, &chunk.iter().collect::<Vec<_>>())
    }

    /// Leaves all its rows in finished files.
    pub fn settle(&mut self, lake: &mut Lake) -> Result<()> {
        self.flush(lake)?;
        self.finish_file(&lake.warehouse)
    }

    pub fn finish_file(&mut self, warehouse: &Warehouse) -> Result<()> {
        let Some((number, writer)) = self.open.take() else { return Ok(()) };
        let spec_id = writer.partition.spec_id;
        let file = writer.finish(warehouse, DataContentType::Data)?.build().map_err(invalid)?;
        self.storage.contents.finish(number, file, spec_id);
        Ok(())
    }

    /// Gives `take` these rows of a file, with the cells of the wanted fields.
    pub(super) fn read(
        &mut self,
        lake: &mut Lake,
        (file, rows): (FileNo, &RoaringBitmap),
        (fields, is_wanted): (&[Field], &dyn Fn(usize) -> bool),
        mut take: impl FnMut(&mut Self, &mut Lake, u32, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.open.as_ref().is_some_and(|(open, _)| *open == file) {
            self.finish_file(&lake.warehouse)?;
        }
        let (file, warehouse) = (&self.storage.contents.data[&file].file().clone(), lake.warehouse.clone());
        Reading { file, fields, is_wanted, rows }
            .each_row(&warehouse, |number, row| take(self, lake, number, row))
    }

    /// With all its cells.
    pub fn whole_row(&mut self, lake: &mut Lake, found: Found) -> Result<RowBuf> {
        let (mut known, mut whole, fields) = (RowBuf::default(), RowBuf::default(), self.fields.clone());
        let base = match found {
            Found::Stored(place) => Some(place),
            Found::Pending(_) => self.complete(Row::default(), found, &mut known),
        };
        let Some(Place { file, row }) = base else { return Ok(known) };
        self.read(lake, (file, &[row].into()), (&fields, &|_| true), |_, _, _, base| {
            overlay(known.as_row(), base, &mut whole);
            Ok(())
        })?;
        Ok(whole)
    }

    /// Whether any row's cell of this field passes the test.
    pub fn has_cell(
        &mut self,
        lake: &mut Lake,
        column: usize,
        mut test: impl FnMut(Cell<'_>) -> bool,
    ) -> Result<bool> {
        self.settle(lake)?;
        let (field, mut has) = (&[self.fields[column].clone()], false);
        for data in self.storage.contents.data.values() {
            lake.refuse_if_stopping()?;
            Reading { file: data.file(), fields: field, is_wanted: &|_| true, rows: &data.live_rows() }
                .each_row(&lake.warehouse, |_, row| {
                    has = has || row.cells().any(&mut test);
                    Ok(())
                })?;
            if has {
                break;
            }
        }
        Ok(has)
    }

    /// Writes the live rows of these finished files anew. They are read as `fields`, and `convert` gives them the table's.
    pub fn rewrite(
        &mut self,
        lake: &mut Lake,
        (files, fields): (&[FileNo], &[Field]),
        mut convert: impl FnMut(Row<'_>, &mut RowBuf) -> Result<()>,
    ) -> Result<()> {
        let (mut chunk, mut converted) = (RowList::default(), RowBuf::default());
        for file in files {
            lake.refuse_if_stopping()?;
            let rows = self.storage.contents.data[file].live_rows();
            self.read(lake, (*file, &rows), (fields, &|_| true), |table, lake, number, row| {
                if let Some(key) =
                    table.keying.as_ref().map(|keying| keying.key(row)).filter(|key| !key.is_unique)
                {
                    lake.index.remove(&key, Some(Place { file: *file, row: number }))?;
                }
                converted.clear();
                convert(row, &mut converted)?;
                table.gather(lake, &mut chunk, converted.as_row())
            })?;
            self.storage.contents.remove(*file);
        }
        self.write(lake, &chunk.iter().collect::<Vec<_>>())?;
        self.finish_file(&lake.warehouse)
    }

    fn gather(&mut self, lake: &mut Lake, chunk: &mut RowList, row: Row<'_>) -> Result<()> {
        let count = chunk.push(row);
        if chunk.as_bytes().len() + 100 * count >= CHUNK_BYTES {
            self.write(lake, &chunk.iter().collect::<Vec<_>>())?;
            chunk.clear();
        }
        Ok(())
    }

    /// Each partition's rows go to a file of their own. The index gets them meanwhile.
    fn write(&mut self, lake: &mut Lake, rows: &[Row<'_>]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let spec = self.storage.metadata.default_partition_spec().clone();
        let mut groups = IndexMap::<Struct, Vec<Row<'_>>, RandomState>::default();
        if spec.fields().is_empty() {
            groups.insert(Struct::empty(), rows.to_vec());
        } else {
            let partitioner = Partitioner::new(&spec, &self.fields)?;
            for row in rows {
                groups.entry(partitioner.of(*row)?).or_default().push(*row);
            }
        }
        let goes_on = |writer: &Writer| {
            writer.partition.spec_id == spec.spec_id()
                && writer.bytes() < lake.settings.target_file_bytes
                && writer.rows < MOST_ROWS
        };
        let open = self.open.as_ref().filter(|(_, writer)| goes_on(writer));
        let open = open
            .map(|(file, writer)| (writer.partition.values.clone(), Place { file: *file, row: writer.rows }));
        // The open file comes first, and the largest stays open.
        groups.sort_by_cached_key(|values, rows| {
            (open.as_ref().is_none_or(|(own, _)| own != values), rows.len())
        });
        let mut start_of = |values: &Struct| match &open {
            Some((own, place)) if own == values => *place,
            _ => {
                self.next_file += 1;
                Place { file: self.next_file - 1, row: 0 }
            }
        };
        let starts: Vec<_> = groups.keys().map(&mut start_of).collect();

        let (keying, Lake { index, warehouse, settings, .. }) = (self.keying.clone(), lake);
        let add_to_index = |index: &mut Index| -> Result<Option<Key>> {
            let Some(keying) = &keying else { return Ok(None) };
            let each = groups.values().zip(&starts).flat_map(|(rows, start)| {
                rows.iter().zip(start.row..).map(|(cells, row)| (keying.key(*cells), Place { row, ..*start }))
            });
            let mut entries: Vec<_> = each.collect();
            entries.sort_unstable();
            index.put(&entries).map(|()| entries.last().map(|(key, _)| *key))
        };
        let mut add_to_files = || {
            for ((values, rows), start) in groups.iter().zip(&starts) {
                if start.row == 0 {
                    self.finish_file(warehouse)?;
                    let (file, partition) = (
                        self.storage.new_data_file(".parquet")?,
                        Partition { spec_id: spec.spec_id(), values: values.clone() },
                    );
                    self.open = Some((
                        start.file,
                        Writer::new(file, self.fields.clone(), partition, &settings.parquet)?,
                    ));
                    self.storage.contents.data.insert(start.file, DataState::new(keying.is_some()));
                }
                self.open.as_mut().expect("it was open or has just been made").1.write(rows)?;
            }
            Ok(())
        };
        let highest = if rows.len() < MANY_ROWS || keying.is_none() {
            add_to_files().and_then(|()| add_to_index(index))
        } else {
            std::thread::scope(|scope| {
                let indexing = scope.spawn(|| add_to_index(index));
                add_to_files().and(indexing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        }?;
        highest.into_iter().for_each(|key| self.raise_highest(&key));
        Ok(())
    }

    pub(super) fn raise_highest(&mut self, key: &Key) {
        if key.as_bytes() > &*self.highest {
            key.as_bytes().clone_into(&mut self.highest);
        }
    }
}

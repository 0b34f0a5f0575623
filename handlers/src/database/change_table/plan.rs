//! How one table's changes become rows of its change table.

use std::sync::Arc;

use trail::model::{Op, Row, TableDef};
use trail::{Error, Result};

use super::change_set::change_table;
use super::control::{ColumnMap, Control, ControlValues};
use super::settings::{Capture, Settings};
use crate::Operation;
use crate::database::batch::{Batch, Statement};
use crate::database::connection::Connection;
use crate::database::handler::{cells, misfit};
use crate::database::storage::Storage;
use crate::partial_rows::WHOLE_ROWS;

pub struct Plan {
    table: Arc<TableDef>,
    insert: Arc<Statement>,
    capture: Capture,
    controls: Vec<Control>,
    /// For each column of the source that is captured, its place in the change table and its storage there.
    columns: Vec<Option<(usize, Storage)>>,
    has_maps: bool,
    absent: Absent,
}

/// What becomes of a column that the source did not log.
enum Absent {
    /// It is NULL, and `absent_colmap$` or an earlier warning has said why.
    Explained,
    /// The user has accepted NULL, by this property.
    Accepted(String),
    /// With the hint.
    Refused(String),
}

impl Plan {
    pub fn new(connection: &mut dyn Connection, settings: &Settings, table: &Arc<TableDef>) -> Result<Self> {
        let layout = settings.layout(&table.name);
        let find = |name: &String| {
            table.column_index(name).or_else(|| table.column_index(&table.name.dbms.fold(name))).ok_or_else(
                || {
                    Error::data(format!(
                        "the handler's columns name {name}, which {} does not have",
                        table.name
                    ))
                    .hint("Take it out of that property. The change table keeps the column.")
                },
            )
        };
        let mut chosen = match &layout.columns {
            Some(columns) => columns.iter().map(|(name, _)| find(name)).collect::<Result<Vec<_>>>()?,
            None => (0..table.columns.len()).collect(),
        };
        let sources: Vec<_> = chosen.iter().map(|index| table.columns[*index].clone()).collect();
        let target = change_table(connection, settings, &table.name, &sources)?;
        let has_maps = layout.controls.iter().any(|control| control.is_map());
        if has_maps && target.columns.len().max(table.columns.len()) > ColumnMap::COLUMNS {
            return Err(Error::data(format!("a column map holds only {} columns", ColumnMap::COLUMNS))
                .hint("Take the maps out of this table's controlColumns."));
        }

        chosen.sort_unstable();
        chosen.dedup();
        let controls = layout.controls.iter().map(|control| control.name());
        let written =
            target.columns_for(controls.chain(chosen.iter().map(|index| &*table.columns[*index].name)))?;
        let mut columns = vec![None; table.columns.len()];
        for (index, column) in chosen.into_iter().zip(&written[layout.controls.len()..]) {
            let place = target.columns.iter().position(|known| known.name == column.name);
            columns[index] = place.map(|place| (place, column.storage_for(&table.columns[index])));
        }
        Ok(Self {
            table: Arc::clone(table),
            insert: Arc::new(Statement::insert(&target.sql(), written.iter().map(|column| &*column.name))),
            capture: layout.capture,
            controls: layout.controls.clone(),
            columns,
            has_maps,
            absent: match format!("{}missingValueHandling", settings.prefix) {
                _ if layout.controls.contains(&Control::AbsentColmap) => Absent::Explained,
                key if settings.takes_partial_rows => Absent::Accepted(key),
                key => Absent::Refused(format!(
                    "{WHOLE_ROWS} Or add absent_colmap$ to {}controlColumns, which tells such a column from NULL. To \
                     accept NULL in its place, set {key}=null.",
                    settings.prefix
                )),
            },
        })
    }

    pub fn is_touched_by(&self, ddl: &Operation<'_>) -> bool {
        self.table.name == ddl.table.name || ddl.former_name().as_ref() == Some(&self.table.name)
    }

    /// On an error no row of the operation is in the batch.
    pub fn queue(&mut self, operation: &Operation<'_>, rsid: i64, batch: &mut Batch) -> Result<()> {
        let (before, after) = (operation.change.before, operation.change.after);
        let images: &[_] = match (operation.change.op, self.capture) {
            (Op::Update, Capture::Both) => &[("UO", before), ("UN", after)],
            (Op::Update, Capture::Old) => &[("UO", before)],
            (Op::Update, Capture::New) => &[("UN", after)],
            (Op::Delete, _) => &[("D ", before)],
            (Op::Truncate, _) => &[("T ", None)],
            _ => &[("I ", after)],
        };
        let mut absent_maps = [ColumnMap::EMPTY; 2];
        for (map, (_, image)) in absent_maps.iter_mut().zip(images) {
            *map = image.map_or(Ok(ColumnMap::EMPTY), |image| self.absent(image))?;
        }
        let [source_map, target_map, absent_map] = [ColumnMap::EMPTY; 3];
        let mut row = ControlValues { operation, code: "", rsid, source_map, target_map, absent_map };
        if self.has_maps {
            self.mark_changed(&mut row);
        }
        let steps = batch.steps.len();
        for ((code, image), absent_map) in images.iter().zip(absent_maps) {
            (row.code, row.absent_map) = (code, absent_map);
            let queued = batch.push(&self.insert, (operation.position, operation.table_id), |values| {
                for control in &self.controls {
                    control.bind(&row, values).map_err(|cause| misfit(control.name(), cause))?;
                }
                for ((column, source), cell) in
                    self.columns.iter().zip(&self.table.columns).zip(cells(*image))
                {
                    if let Some((_, storage)) = column {
                        storage
                            .bind_as(cell.value(), &source.data_type, values)
                            .map_err(|cause| misfit(&source.name, cause))?;
                    }
                }
                Ok(())
            });
            queued.inspect_err(|_| batch.steps.truncate(steps))?;
        }
        Ok(())
    }

    fn mark_changed(&self, row: &mut ControlValues<'_>) {
        let change = row.operation.change;
        for (index, (column, (old, new))) in
            self.columns.iter().zip(cells(change.before).zip(cells(change.after))).enumerate()
        {
            if change.op != Op::Update || !new.is_absent() && new != old {
                row.source_map.set(index);
                column.iter().for_each(|(place, _)| row.target_map.set(*place));
            }
        }
    }

    /// The captured columns that the image lacks, by their places in the change table.
    fn absent(&mut self, image: Row<'_>) -> Result<ColumnMap> {
        let mut map = ColumnMap::EMPTY;
        for ((column, source), cell) in self.columns.iter().zip(&self.table.columns).zip(cells(Some(image))) {
            let Some((place, _)) = column.filter(|_| cell.is_absent()) else { continue };
            map.set(place);
            let cause = || {
                format!(
                    "the source did not log {}.{}, and its change table would have NULL",
                    self.table.name, source.name
                )
            };
            match &self.absent {
                Absent::Explained => {}
                Absent::Accepted(key) => {
                    tracing::warn!("{}; such changes are captured, as {key} says", cause());
                    self.absent = Absent::Explained;
                }
                Absent::Refused(hint) => return Err(Error::data(cause()).hint(hint)),
            }
        }
        Ok(map)
    }
}

//! Keeps a table's columns and partitions in step with the source's. What Iceberg cannot say in its metadata, such
//! as a default for old rows, is done by writing the rows anew.

use iceberg::spec::{FormatVersion, NestedField, Schema};
use trail::model::{Cell, Column, DataType, Fill, Op, Row, RowBuf, SchemaChange, Value};
use trail::{Error, Result};

use super::cells;
use super::lake::Lake;
use super::plan::{self, KIND, field_for};
use super::settings::folded;
use super::storage::invalid;
use super::table::Table;
use crate::lake::ColumnType;
use crate::stale_values::{Question, stale_values};
use crate::{Operation, TablePolicy};

pub struct Alteration<'a> {
    pub lake: &'a mut Lake,
    pub table: &'a mut Table,
    pub operation: &'a Operation<'a>,
    pub policy: TablePolicy,
}

/// Whether a column of the one type holds each value of the other.
fn holds(one: ColumnType, other: ColumnType) -> bool {
    let digits = |kind| match kind {
        ColumnType::Decimal { precision, scale } => Some((precision.saturating_sub(scale), scale)),
        _ => None,
    };
    one == other
        || matches!(
            (one, other),
            (ColumnType::Long, ColumnType::Int) | (ColumnType::Double, ColumnType::Float)
        )
        || digits(one).zip(digits(other)).is_some_and(|(one, other)| one.0 >= other.0 && one.1 >= other.1)
}

/// Whether readers take the old files' values for the wider type.
fn is_promotion(from: ColumnType, to: ColumnType) -> bool {
    let has_other_scale = matches!((from, to), (ColumnType::Decimal { scale: one, .. }, ColumnType::Decimal { scale: other, .. }) if one != other);
    holds(to, from) && !has_other_scale
}

impl<'a> Alteration<'a> {
    fn field(&self, column: &str) -> Option<usize> {
        field_for(&self.table.fields, self.operation.table, column)
    }

    /// `MAP` may have left out a column that a statement names.
    fn defined(&self, name: &str) -> Option<&'a Column> {
        self.operation.table.columns.iter().find(|column| column.name == name)
    }

    fn is_empty(&mut self, field: usize) -> Result<bool> {
        Ok(!self.table.has_cell(self.lake, field, |cell| cell != Cell::NULL)?)
    }

    /// Why the table's rows could not be made what the DDL has made of the source's, if so.
    pub fn stale_values(&mut self) -> Result<Option<String>> {
        stale_values(self.operation, |question| match question {
            Question::IsUnfilled(name) => Ok(self.table.has_rows()
                && self.field(name).map(|field| self.is_empty(field)).transpose()? != Some(false)),
            Question::HasWideText(name) => {
                self.field(name).filter(|_| !plan::is_log(self.policy)).map_or(Ok(false), |field| {
                    self.table.has_cell(
                        self.lake,
                        field,
                        |cell| matches!(cell.value(), Value::Text(text) if !text.is_ascii()),
                    )
                })
            }
        })
    }

    /// A column goes only if the statement names it, so that the table's own columns stay.
    pub fn follow_ddl(&mut self) -> Result<()> {
        let (change, definition) = (self.operation.change, self.operation.table);
        // A log's old rows say what the changes were.
        let (is_log, keeps_rows) =
            (plan::is_log(self.policy), change.schema.contains(&SchemaChange::KeepRows));
        for step in &change.schema {
            match step {
                SchemaChange::AddColumn { name, fill } if let Some(column) = self.defined(name) => {
                    // Its user may have added it ahead. A log may have the values of an earlier one of that name.
                    if let Some(field) = self.field(name)
                        && (is_log || keeps_rows || *fill == Fill::Null)
                        && !self.is_empty(field)?
                    {
                        if *fill == Fill::Unknown && !is_log || change.has_shared_target() {
                            continue;
                        }
                        self.set_aside(field)?;
                    }
                    let field = self.field(name).map_or_else(|| self.add(column), Ok)?;
                    if let Fill::Value(default) = fill
                        && !is_log
                    {
                        let mut cell = RowBuf::default();
                        cells::push(self.table.fields[field].kind, default.as_row().get(0), &mut cell)
                            .map_err(|error| {
                                error
                                    .at(format_args!("the default of {name}"))
                                    .hint(self.lake.settings.types.advice(&definition.name, column))
                            })?;
                        self.replace_cells(field, |_, out| {
                            cell.as_row().cells().for_each(|cell| out.push_cell(cell))
                        })?;
                    }
                }
                SchemaChange::DropColumn(name)
                    if let Some(field) = self.field(name)
                        && self.defined(name).is_none()
                        && !is_log =>
                {
                    self.remove(field)?
                }
                SchemaChange::RenameColumn { from, to }
                    if let Some(old) = self.field(from)
                        && self.defined(to).is_some() =>
                {
                    if let Some(present) = self.field(to).filter(|present| *present != old) {
                        if !is_log && !keeps_rows && !self.is_empty(present)? {
                            return Err(Error::data(format!("{from} is renamed to {to}, and {} has values in both", self.table.storage.name))
                                .hint("Drop or rename the one that does not hold the source's values, and start again."));
                        }
                        self.set_aside(present)?;
                    }
                    self.edit(|fields| fields[old].name = folded(to, definition.name.dbms))?;
                }
                SchemaChange::Retype(name)
                    if let (Some(field), Some(column)) = (self.field(name), self.defined(name)) =>
                {
                    self.retype(field, column)?
                }
                SchemaChange::Pad { name, blanks }
                    if let (Some(field), Some(column)) = (self.field(name), self.defined(name))
                        && !is_log =>
                {
                    let DataType::Char { length, .. } = column.data_type else { continue };
                    self.replace_cells(field, |cell, out| match cell.value() {
                        Value::Text(text) => {
                            let room = (length as usize).saturating_sub(text.chars().count());
                            out.push(Value::Text(&format!(
                                "{text}{}",
                                " ".repeat(blanks.map_or(room, |blanks| room.min(blanks as usize)))
                            )));
                        }
                        _ => out.push_cell(cell),
                    })?;
                }
                // Iceberg lets no column of a table with rows become required, as identifiers must be.
                SchemaChange::Rekey => {
                    let old: Vec<_> =
                        self.table.storage.metadata.current_schema().identifier_field_ids().collect();
                    self.edit(|fields| {
                        fields.iter_mut().for_each(|field| field.required &= !old.contains(&field.id))
                    })?;
                }
                SchemaChange::Unknown => {
                    return Err(Error::data(format!(
                        "it is not known what this statement does: {}",
                        change.statement.unwrap_or_default()
                    ))
                    .hint(format!(
                        "Do the same to {} by hand, then skip its transaction.",
                        self.table.storage.name
                    )));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives the table what the definition and the handler's properties ask for, where no DDL has.
    pub fn conform(&mut self) -> Result<()> {
        let (definition, change, settings) =
            (self.operation.table, self.operation.change, self.lake.settings.clone());
        let (name, kind) = (self.table.storage.name.clone(), plan::kind_of(self.policy));
        if self.table.storage.property(KIND).is_some_and(|own| own != kind) {
            return Err(Error::usage(format!("the table {name} was made {} INSERTALLRECORDS", if kind == "log" { "without" } else { "with" }))
                .hint("A table holds either rows or a log of changes. Give the other a name of its own with TARGET."));
        }
        let may_be_null = plan::is_log(self.policy)
            || change.op == Op::Truncate
            || change.schema.contains(&SchemaChange::Create);
        for column in &definition.columns {
            match self.field(&column.name) {
                Some(field)
                    if self.table.fields[field].kind != ColumnType::String
                        && settings.types.asks_for_text(&definition.name, column) =>
                {
                    self.retype(field, column)?;
                }
                // A table that is loaded anew takes the types that it has missed.
                Some(field)
                    if change.op == Op::Truncate
                        && self.table.storage.property(KIND) == Some("rows")
                        && !change.has_shared_target() =>
                {
                    self.retype(field, column)?;
                }
                Some(_) => {}
                None if may_be_null || column.data_type == DataType::Unknown || !self.table.has_rows() => {
                    _ = self.add(column)?
                }
                None => {
                    let kind = cells::primitive(settings.types.type_of(&definition.name, column));
                    return Err(super::tables::fault(
                        format!(
                            "{name} lacks a column for {}, and no DDL in the trail has added one",
                            column.name
                        ),
                        &format!(
                            "Add it as {kind}, and fill it if the source's rows have values there. Or leave it out with COLSEXCEPT, or"
                        ),
                    ));
                }
            }
        }
        if settings.wants_vectors && self.table.storage.metadata.format_version() < FormatVersion::V3 {
            self.table.storage.stage(|builder| builder.upgrade_format_version(FormatVersion::V3))?;
        }
        self.repartition()
    }

    /// Old files keep their partitions until they are written anew.
    fn repartition(&mut self) -> Result<()> {
        let metadata = &self.table.storage.metadata;
        let own =
            metadata.default_partition_spec().fields().iter().map(|field| (field.source_id, field.transform));
        match self.lake.settings.partitioning.spec_of(
            &self.operation.table.name,
            &self.table.fields,
            Some(metadata),
        ) {
            Some(Ok(spec))
                if !own.eq(spec.fields().iter().map(|field| (field.source_id, field.transform))) =>
            {
                tracing::info!("{} is partitioned anew", self.table.storage.name);
                self.table.settle(self.lake)?;
                self.table.storage.stage(|builder| builder.add_default_partition_spec(spec))?;
            }
            Some(Err(error)) => {
                tracing::warn!("{} keeps its partitions: {}", self.table.storage.name, error.message())
            }
            _ => {}
        }
        Ok(())
    }

    fn edit(&mut self, change: impl FnOnce(&mut Vec<NestedField>)) -> Result<()> {
        self.table.settle(self.lake)?;
        self.table.stop_indexing();
        let schema = self.table.storage.metadata.current_schema();
        let mut fields: Vec<_> = schema.as_struct().fields().iter().map(|field| (**field).clone()).collect();
        change(&mut fields);
        plan::check_names(fields.iter().map(|field| &*field.name))?;
        let is_kept = |id| fields.iter().any(|field| field.id == id && field.required);
        let identifiers: Vec<_> = if schema.identifier_field_ids().all(is_kept) {
            schema.identifier_field_ids().collect()
        } else {
            Vec::new()
        };
        let schema = Schema::builder()
            .with_fields(fields.into_iter().map(Into::into))
            .with_identifier_field_ids(identifiers)
            .build()
            .map_err(invalid)?;
        self.table.fields = cells::fields_of(&schema)?;
        self.table.storage.stage(|builder| builder.add_current_schema(schema))
    }

    fn new_field(&self, name: String, kind: ColumnType) -> NestedField {
        NestedField::optional(
            self.table.storage.metadata.last_column_id() + 1,
            name,
            cells::primitive(kind).into(),
        )
    }

    fn add(&mut self, column: &Column) -> Result<usize> {
        let table = &self.operation.table.name;
        let field =
            self.new_field(folded(&column.name, table.dbms), self.lake.settings.types.type_of(table, column));
        self.edit(|fields| fields.push(field)).map(|()| self.table.fields.len() - 1)
    }

    /// Whether partitions or the sort order need the field, so that it can neither go nor change its type.
    fn is_pinned(&self, field: usize) -> bool {
        let (metadata, id) = (&self.table.storage.metadata, self.table.fields[field].id);
        metadata.partition_specs_iter().flat_map(|spec| spec.fields()).any(|term| term.source_id == id)
            || metadata.sort_orders_iter().flat_map(|order| &order.fields).any(|term| term.source_id == id)
    }

    fn remove(&mut self, field: usize) -> Result<()> {
        if self.is_pinned(field) {
            self.set_aside(field)
        } else {
            self.edit(|fields| _ = fields.remove(field))
        }
    }

    /// Frees the column's name, and keeps its values.
    fn set_aside(&mut self, field: usize) -> Result<()> {
        let mut name =
            format!("{}_dropped_{}", self.table.fields[field].name, self.operation.transaction.commit_scn);
        while self.table.fields.iter().any(|other| other.name == name) {
            name.push('_');
        }
        self.edit(|fields| (fields[field].name, fields[field].required) = (name, false))
    }

    fn rewrite(
        &mut self,
        fields: &[cells::Field],
        convert: impl FnMut(Row<'_>, &mut RowBuf) -> Result<()>,
    ) -> Result<()> {
        let mut files: Vec<_> = self
            .table
            .storage
            .contents
            .data
            .iter()
            .map(|(file, data)| (format!("{:?}", data.partition()), *file))
            .collect();
        files.sort();
        self.lake
            .host
            .waiting(format_args!("while the rows of {} are written anew", self.table.storage.name));
        let files: Vec<_> = files.into_iter().map(|(_, file)| file).collect();
        self.table.rewrite(self.lake, (&files, fields), convert).inspect(|()| self.lake.host.working())
    }

    fn replace_cells(&mut self, field: usize, replace: impl Fn(Cell<'_>, &mut RowBuf)) -> Result<()> {
        self.table.settle(self.lake)?;
        self.table.stop_indexing();
        self.rewrite(&self.table.fields.clone(), |row, out| {
            row.cells().enumerate().for_each(|(index, cell)| {
                if index == field { replace(cell, out) } else { out.push_cell(cell) }
            });
            Ok(())
        })
    }

    fn retype(&mut self, field: usize, column: &Column) -> Result<()> {
        let (old, change) = (self.table.fields[field].clone(), self.operation.change);
        let mut wanted = self.lake.settings.types.type_of(&self.operation.table.name, column);
        if holds(old.kind, wanted) {
            return Ok(());
        }
        if is_promotion(old.kind, wanted) && !self.is_pinned(field) {
            return self.edit(|fields| *fields[field].field_type = cells::primitive(wanted).into());
        }
        let convert = |to, cell: Cell<'_>, out: &mut RowBuf| {
            cells::with_source_value(old.kind, cell, &column.data_type, |value| cells::push(to, value, out))
        };
        // Text that looks like a number may be spelt otherwise as one.
        let is_kept = plan::is_log(self.policy)
            || change.schema.contains(&SchemaChange::KeepRows)
            || change.has_shared_target();
        let is_unfit = |cell: Cell<'_>| {
            cell != Cell::NULL && is_kept && old.kind == ColumnType::String
                || convert(wanted, cell, &mut RowBuf::default()).is_err()
        };
        if self.table.has_cell(self.lake, field, is_unfit)? {
            // The source has converted the values in a way of its own, and the table is loaded again further on.
            if !is_kept && change.schema.contains(&SchemaChange::RowsChangedWithoutRedo { exchanged: None }) {
                self.table.truncate(self.lake)?;
            } else if old.kind == ColumnType::String {
                return Ok(());
            } else {
                wanted = ColumnType::String;
            }
        }
        let (is_empty, before, is_pinned) =
            (self.is_empty(field)?, self.table.fields.clone(), self.is_pinned(field));
        if is_pinned {
            self.set_aside(field)?;
        }
        let new = self.new_field(old.name.clone(), wanted);
        self.edit(|fields| {
            let old = std::mem::replace(&mut fields[field], new);
            fields.extend(is_pinned.then_some(old));
        })?;
        self.repartition()?;
        if is_empty {
            return Ok(());
        }
        self.rewrite(&before, |row, out| {
            for (index, cell) in row.cells().enumerate() {
                if index == field { convert(wanted, cell, out)? } else { out.push_cell(cell) }
            }
            row.cells().nth(field).filter(|_| is_pinned).into_iter().for_each(|cell| out.push_cell(cell));
            Ok(())
        })
    }
}

//! How the rows of one definition become those of its table, and what a new table is like.

use std::sync::Arc;

use iceberg::spec::{FormatVersion, NestedField, Schema};
use trail::model::{Cell, Column, Op, Row, RowBuf, TableDef, Value};
use trail::{Error, Result};

use super::catalog::Creation;
use super::cells::{self, Field};
use super::index::Keying;
use super::progress::{self, WRITER};
use super::settings::{Settings, folded};
use super::storage::invalid;
use super::table::Table;
use crate::lake::ColumnType;
use crate::net_effect::Identity;
use crate::{Operation, TablePolicy, row_faults};

/// `log` or `rows`. A table is never both.
pub const KIND: &str = "redotrail.kind";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Column(usize),
    /// The table's own column.
    Nothing,
    Op,
    CommitTime,
    CommitScn,
    Position,
}

/// What a change log has before the source's columns.
const LOG_FIELDS: [(&str, ColumnType, Source); 4] = [
    ("cdc_op", ColumnType::String, Source::Op),
    ("cdc_time", ColumnType::TimestampTz, Source::CommitTime),
    ("cdc_scn", ColumnType::Long, Source::CommitScn),
    ("cdc_position", ColumnType::String, Source::Position),
];

pub fn is_log(policy: TablePolicy) -> bool {
    policy.is_log || policy.holds_exceptions
}

pub fn kind_of(policy: TablePolicy) -> &'static str {
    if is_log(policy) { "log" } else { "rows" }
}

/// The index of the field for a column of the source. A table that its user has made may spell it otherwise.
pub fn field_for(fields: &[Field], table: &TableDef, column: &str) -> Option<usize> {
    let wanted = folded(column, table.name.dbms);
    let is_anothers =
        |field: &Field| table.columns.iter().any(|other| folded(&other.name, table.name.dbms) == field.name);
    let alike = || {
        fields
            .iter()
            .position(|field| field.name.to_lowercase() == wanted.to_lowercase() && !is_anothers(field))
    };
    fields.iter().position(|field| field.name == wanted).or_else(alike)
}

/// Engines ignore the case of names.
pub fn check_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let mut seen = foldhash::HashSet::default();
    match names.into_iter().find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => {
            Err(Error::data(format!("the table would have two columns named {name}, in one case or another"))
                .hint("Rename one with COLMAP."))
        }
        None => Ok(()),
    }
}

pub fn creation(settings: &Settings, table: &TableDef, policy: TablePolicy) -> Result<Creation> {
    let own = LOG_FIELDS
        .iter()
        .filter(|_| is_log(policy))
        .map(|(name, kind, _)| ((*name).to_owned(), *kind, false));
    let is_identifier = |column: &Column| {
        !column.nullable
            && !matches!(settings.types.type_of(&table.name, column), ColumnType::Float | ColumnType::Double)
    };
    let has_identifiers =
        !is_log(policy) && table.key.iter().all(|index| is_identifier(&table.columns[*index]));
    let columns = table.columns.iter().enumerate().map(|(index, column)| {
        (
            folded(&column.name, table.name.dbms),
            settings.types.type_of(&table.name, column),
            has_identifiers && table.key.contains(&index),
        )
    });
    let fields: Vec<_> = own
        .chain(columns)
        .zip(1..)
        .map(|((name, kind, is_required), id)| Field { id, name, kind, is_required })
        .collect();
    check_names(fields.iter().map(|field| &*field.name))?;
    let nested = |field: &Field| {
        NestedField::new(field.id, &field.name, cells::primitive(field.kind).into(), field.is_required).into()
    };
    let identifiers = fields.iter().filter(|field| field.is_required).map(|field| field.id);
    let schema = Schema::builder()
        .with_fields(fields.iter().map(nested))
        .with_identifier_field_ids(identifiers)
        .build()
        .map_err(invalid)?;
    let spec = settings.partitioning.spec_of(&table.name, &fields, None).transpose()?.unwrap_or_default();
    let mut properties = progress::usual_properties();
    properties.insert(KIND.to_owned(), kind_of(policy).to_owned());
    properties.extend(settings.writer.iter().map(|writer| (WRITER.to_owned(), writer.clone())));
    Ok(Creation {
        spec,
        version: if settings.wants_vectors { FormatVersion::V3 } else { FormatVersion::V2 },
        schema,
        properties,
    })
}

pub struct Plan {
    /// Among the handler's open tables.
    pub slot: usize,
    /// Those that the table had when this was planned.
    pub fields: Arc<[Field]>,
    /// For each of them.
    sources: Vec<Source>,
    /// `None` for a log.
    pub keying: Option<Arc<Keying>>,
    /// Of a table with a key.
    pub identity: Identity,
    /// With no key: the fields in which rows that are found alike may differ.
    pub opaque: Vec<usize>,
}

impl Plan {
    /// The table has a field for each column.
    pub fn new((slot, target): (usize, &Table), table: &TableDef, policy: TablePolicy) -> Self {
        let fields = target.fields.clone();
        let places: Vec<_> =
            table.columns.iter().filter_map(|column| field_for(&fields, table, &column.name)).collect();
        let of_log = |field: &Field| {
            LOG_FIELDS
                .iter()
                .find(|(name, kind, _)| is_log(policy) && (*name, *kind) == (&field.name, field.kind))
        };
        let mut sources: Vec<_> = fields
            .iter()
            .map(|field| of_log(field).map_or(Source::Nothing, |(.., source)| *source))
            .collect();
        places.iter().enumerate().for_each(|(column, place)| sources[*place] = Source::Column(column));
        let identifying: Vec<_> =
            table.identifying_columns().into_iter().map(|column| places[column]).collect();
        Self {
            slot,
            identity: Identity::by_key(fields.len(), &identifying),
            opaque: places
                .iter()
                .copied()
                .filter(|place| table.key.is_empty() && !identifying.contains(place))
                .collect(),
            keying: (!is_log(policy)).then(|| target.keying(identifying, !table.key.is_empty())),
            fields,
            sources,
        }
    }

    /// For each field: its source, and the image's cell for it.
    #[inline]
    fn cells<'a>(&self, image: Row<'a>) -> impl Iterator<Item = (&Field, Source, Cell<'a>)> {
        let (mut cells, mut next) = (image.cells(), 0);
        self.fields.iter().zip(&self.sources).map(move |(field, source)| {
            let Source::Column(column) = *source else { return (field, *source, Cell::ABSENT) };
            if column < next {
                (cells, next) = (image.cells(), 0);
            }
            (
                field,
                *source,
                cells.nth(column - std::mem::replace(&mut next, column + 1)).unwrap_or(Cell::ABSENT),
            )
        })
    }

    /// Makes `out` the row after an insert or an update, or a log's row with this `op`. Says whether it has all cells.
    #[inline]
    pub fn new_row(
        &self,
        settings: &Settings,
        (operation, op): (&Operation<'_>, LogOp),
        out: &mut RowBuf,
    ) -> Result<bool> {
        let Operation { change, transaction, table, .. } = *operation;
        let mut is_whole = true;
        out.clear();
        for (field, source, cell) in self.cells(change.after.unwrap_or_default()) {
            let value = match (source, cell.value()) {
                (Source::Column(column), Value::Absent)
                    if let Some(old) = change.before.map(|row| row.get(column)).filter(is_known) =>
                {
                    old
                }
                (Source::Column(_) | Source::Nothing, Value::Absent)
                    if change.op == Op::Update && self.keying.is_some() =>
                {
                    is_whole = false;
                    Value::Absent
                }
                (Source::Column(column), Value::Absent)
                    if !op.may_lack_columns && !settings.accepts_partial_rows =>
                {
                    return Err(row_faults::partial_insert(table, column, &settings.missing_key()));
                }
                (Source::Column(_), Value::Unavailable) if !op.may_lack_columns => {
                    let cause =
                        Error::data(format!("the source could not decode the value of {}", field.name));
                    return Err(cause.hint("Leave the column out with COLSEXCEPT or COLMAP."));
                }
                (Source::Column(_) | Source::Nothing, Value::Absent | Value::Unavailable) => Value::Null,
                (Source::Column(_) | Source::Nothing, value) => value,
                (Source::Op, _) => Value::Text(op.letter),
                (Source::Position, _) => {
                    out.push(Value::Text(&operation.position.pos()));
                    continue;
                }
                (Source::CommitTime | Source::CommitScn, _) => {
                    cells::push_long(
                        if source == Source::CommitTime {
                            transaction.commit_time.0
                        } else {
                            transaction.commit_scn.0.cast_signed()
                        },
                        out,
                    );
                    continue;
                }
            };
            if field.is_required && value == Value::Null {
                return Err(Error::data(format!(
                    "the table's column {} is required, and this row has no value there",
                    field.name
                ))
                .hint("Make that column optional."));
            }
            cells::push(field.kind, value, out).map_err(|error| misfit(settings, table, source, error))?;
        }
        Ok(is_whole)
    }

    /// Makes `out` the row before an update or a delete: its identifying cells, or `with_all` each that is known.
    #[inline]
    pub fn old_row(
        &self,
        settings: &Settings,
        operation: &Operation<'_>,
        with_all: bool,
        out: &mut RowBuf,
    ) -> Result<()> {
        let (table, image) =
            (operation.table, operation.change.before.or(operation.change.after).unwrap_or_default());
        let width = self
            .keying
            .as_ref()
            .filter(|_| !with_all)
            .map_or(usize::MAX, |keying| keying.columns.last().map_or(0, |last| last + 1));
        out.clear();
        for (index, (field, source, cell)) in self.cells(image).enumerate().take(width) {
            match (source, cell.value()) {
                (Source::Column(column), value) if self.identity.identifies(index) => {
                    if !is_known(&value) {
                        return Err(row_faults::unidentified(table, column, !table.key.is_empty()));
                    }
                    cells::push(field.kind, value, out)
                        .map_err(|error| misfit(settings, table, source, error))?;
                }
                // A value that does not fit helps to find no row.
                (_, value) if with_all && is_known(&value) && cells::push(field.kind, value, out).is_ok() => {
                }
                _ => out.push(Value::Absent),
            }
        }
        Ok(())
    }

    /// Whether a new row has each of the source's columns.
    pub fn has_all_columns(&self, row: Row<'_>) -> bool {
        self.sources
            .iter()
            .zip(row.cells())
            .all(|(source, cell)| *source == Source::Nothing || !cell.is_absent())
    }
}

fn is_known(value: &Value<'_>) -> bool {
    !matches!(value, Value::Absent | Value::Unavailable)
}

#[cold]
fn misfit(settings: &Settings, table: &TableDef, source: Source, error: Error) -> Error {
    let Source::Column(column) = source else { return error };
    let column = &table.columns[column];
    error
        .at(format_args!("column {}.{}", table.name, column.name))
        .hint(settings.types.advice(&table.name, column))
}

/// What a log says of a change.
#[derive(Clone, Copy, Default)]
pub struct LogOp {
    pub letter: &'static str,
    /// A row that is gone is there for its key.
    pub may_lack_columns: bool,
}

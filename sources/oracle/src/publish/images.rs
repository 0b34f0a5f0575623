//! Turns one statement into typed row images.

use trail::model::{Column, DataType, RowBuf, SparseRow, Value};
use trail::{Error, Result};

use super::convert::Converter;
use crate::catalog::Known;
use crate::sql_redo::{Literal, Side, Visitor, is_same_name};

/// The number of a column that has no place in a row.
const PASSED_OVER: usize = usize::MAX;

/// The values of the last statement. It keeps its buffers from one to the next.
#[derive(Default)]
pub(super) struct Images {
    /// The WHERE clause.
    pub old: SparseRow,
    /// The inserted values, or the SET list.
    pub new: SparseRow,
    /// What the statement shows of a table that is being learnt: new columns, and which ones are LOBs.
    pub learnt: Vec<(usize, Column)>,
    /// Columns whose value is unavailable.
    pub unavailable: Vec<usize>,
    /// Whether a column came as `"COL 1"`.
    pub has_unnamed: bool,
    /// A column whose time lies in the hour that clocks repeat.
    pub ambiguous_column: Option<String>,
    converter: Converter,
}

impl Images {
    pub fn new(converter: Converter) -> Self {
        Self { converter, ..Self::default() }
    }

    pub fn reader<'a>(&'a mut self, known: &'a Known, captures_lobs: bool) -> ImageReader<'a> {
        self.old.clear();
        self.new.clear();
        self.learnt.clear();
        self.unavailable.clear();
        (self.has_unnamed, self.ambiguous_column) = (false, None);
        let columns = &known.table.def.columns;
        ImageReader { width: columns.len(), columns, images: self, known, captures_lobs, next: 0 }
    }

    pub fn set(&mut self, side: Side, column: usize, value: Value<'_>) {
        (if side == Side::Before { &mut self.old } else { &mut self.new }).set(column, value);
    }

    pub fn before(&self, row: &mut RowBuf) {
        row.set_overlaid(&SparseRow::default(), &self.old);
    }

    /// The new values over the old.
    pub fn after(&self, row: &mut RowBuf) {
        let (top, base) = if self.old.width() == 0 { (&self.old, &self.new) } else { (&self.new, &self.old) };
        row.set_overlaid(top, base);
    }

    /// The columns that the statement sets.
    pub fn set_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.new.width()).filter(|column| !self.new.cell(*column).is_absent())
    }
}

pub(super) struct ImageReader<'a> {
    pub images: &'a mut Images,
    known: &'a Known,
    columns: &'a [Column],
    captures_lobs: bool,
    /// With the columns just learnt.
    width: usize,
    next: usize,
}

impl ImageReader<'_> {
    #[inline(never)]
    fn converted(&mut self, side: Side, index: usize, literal: Literal<'_>) -> Result<()> {
        if index == PASSED_OVER {
            return Ok(());
        }
        let column = self.columns.get(index);
        let data_type = column.map_or(&DataType::Unknown, |column| &column.data_type);
        if matches!(literal, Literal::EmptyClob | Literal::EmptyBlob) && *data_type == DataType::Unknown {
            self.learn_lob(index, literal);
        }
        let Images { old, new, converter, unavailable, ambiguous_column, .. } = &mut *self.images;
        let in_column =
            |error: Error| error.at(format_args!("column {}", column.map_or("", |column| &column.name)));
        let (literal, is_ambiguous) = converter.in_utc(data_type, literal).map_err(in_column)?;
        if is_ambiguous {
            let learnt = || format!("number {}", index + 1);
            *ambiguous_column = Some(column.map_or_else(learnt, |column| column.name.clone()));
        }
        let mut value = converter.convert(data_type, literal).map_err(in_column)?;
        match value {
            Value::Unavailable if matches!(literal, Literal::Plain(_) | Literal::ImpossibleDate) => {
                unavailable.push(index)
            }
            Value::Text(_) | Value::Bytes(_) if !self.captures_lobs && data_type.is_lob() => {
                value = Value::Unavailable
            }
            _ => {}
        }
        (if side == Side::Before { old } else { new }).set(index, value);
        Ok(())
    }

    #[cold]
    fn unknown_column(&mut self, name: &str) -> Result<usize> {
        let table = &self.known.table;
        let is_internal =
            name.starts_with("SYS_") && name.ends_with('$') || name.starts_with("ORA_ARCHIVE_STATE");
        if is_internal || table.virtual_columns.iter().any(|column| column == name) {
            return Ok(PASSED_OVER);
        }
        if name.strip_prefix("COL ").is_some_and(|number| number.parse::<u16>().is_ok()) {
            self.images.has_unnamed = true;
            return Err(super::unnamed_columns());
        }
        if !table.learnt {
            return Err(Error::data(format!("the table's definition has no column {name}")).hint(
                "Give the definition as it was before the first row, with --tables or TABLEDEFS. \
                 An export must also hold the DDL rows (OPERATION_CODE 5).",
            ));
        }
        if let Some((index, _)) = self.images.learnt.iter().find(|(_, column)| column.name == name) {
            return Ok(*index);
        }
        if self.width == ddl::MAX_COLUMNS {
            return Err(Error::data(format!("the table has more than {} columns", self.width)));
        }
        let column = Column::new(name, DataType::Unknown);
        self.images.learnt.push((self.width, column));
        self.width += 1;
        Ok(self.width - 1)
    }

    /// An empty LOB shows a learnt column's type, which is needed to join the LOB to its insert.
    #[cold]
    fn learn_lob(&mut self, index: usize, literal: Literal<'_>) {
        let data_type =
            if literal == Literal::EmptyBlob { DataType::Blob } else { DataType::Clob { national: false } };
        match self.images.learnt.iter_mut().find(|(learnt, _)| *learnt == index) {
            Some((_, column)) => column.data_type = data_type,
            None => self.images.learnt.push((index, Column { data_type, ..self.columns[index].clone() })),
        }
    }
}

impl Visitor for ImageReader<'_> {
    #[inline(always)]
    fn column(&mut self, name: &str) -> Result<usize> {
        // Statements mostly name columns in the table's order.
        let is_next = self.columns.get(self.next).is_some_and(|column| is_same_name(&column.name, name));
        let found = if is_next { Some(self.next) } else { self.known.column(name) };
        let Some(index) = found else { return self.unknown_column(name) };
        self.next = if index + 1 == self.width { 0 } else { index + 1 };
        Ok(index)
    }

    #[inline(always)]
    fn value(&mut self, side: Side, index: usize, literal: Literal<'_>) -> Result<()> {
        let Images { old, new, converter, .. } = &mut *self.images;
        match self.columns.get(index).and_then(|column| converter.unchanged(&column.data_type, literal)) {
            Some(value) => (if side == Side::Before { old } else { new }).set(index, value),
            None => self.converted(side, index, literal)?,
        }
        Ok(())
    }
}

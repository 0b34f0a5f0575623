//! Reads a row that LogMiner gives as `"COL n"` and stored bytes, since its table was altered or dropped afterwards.
//!
//! Whatever is not certain is an error, for which a dictionary in the redo logs may still serve.

use redo::value::{Charset, Codec, Regions};
use trail::model::{DataType, Op, Value};
use trail::{Error, Result};

use super::images::ImageReader;
use super::{Publication, Scratch};
use crate::assembly::Item;
use crate::catalog::{Known, StoredOrder};
use crate::sql_redo::{Literal, Side, Visitor};

struct Decoder<'a> {
    reader: ImageReader<'a>,
    known: &'a Known,
    order: &'a StoredOrder,
    regions: &'a Regions,
    /// How many places the statement has reached.
    width: usize,
    text: String,
}

impl Publication<'_> {
    /// Fills the images. `unnamed` is the error for a table whose stored order is not known.
    #[cold]
    pub(super) fn read_unnamed(&mut self, item: &Item<'_>, sql: &str, unnamed: Error) -> Result<Op> {
        let order = self.catalog.orders.get(self.catalog.name(item.table));
        let Some(order) = order.filter(|order| order.since < self.transaction.commit_scn).cloned() else {
            return Err(unnamed);
        };
        let known = self.catalog.get(item.table, self.dictionary)?;
        let Scratch { parser, images, regions, .. } = &mut *self.scratch;
        let regions = match regions {
            Some(regions) => regions,
            none => none.insert(Regions::with(&Default::default())?),
        };
        let reader = images.reader(known, self.rules.captures_lobs);
        let mut decoder = Decoder { reader, known, order: &order, regions, width: 0, text: String::new() };
        let op = parser.parse(sql, &mut decoder).and_then(|head| decoder.complete(head.op));
        images.has_unnamed = op.is_err();
        op.map_err(|error| error.at(unnamed.message()).hint(unnamed.next_step().unwrap_or_default()))
    }
}

impl Decoder<'_> {
    /// A row does not store its last columns if they are NULL.
    fn complete(&mut self, op: Op) -> Result<Op> {
        let side = match op {
            Op::Insert => Side::After,
            Op::Delete => Side::Before,
            _ => return Ok(op),
        };
        for place in self.width..self.order.places.len() {
            self.value(side, place, Literal::NULL)?;
        }
        let is_placed =
            |name: &String| self.order.places.iter().any(|place| place.column.as_ref() == Some(name));
        let unplaced = self.known.table.def.columns.iter().find(|column| !is_placed(&column.name));
        match unplaced.filter(|_| op == Op::Insert) {
            Some(column) => Err(Error::data(format!("the place of column {} is not known", column.name))),
            None => Ok(op),
        }
    }
}

impl Visitor for Decoder<'_> {
    fn column(&mut self, name: &str) -> Result<usize> {
        let number = name.strip_prefix("COL ").and_then(|number| number.parse::<usize>().ok());
        let number = number.filter(|number| (1..=self.order.places.len()).contains(number));
        let number = number.ok_or_else(|| Error::data(format!("it is not known which column {name} is")))?;
        self.width = self.width.max(number);
        Ok(number - 1)
    }

    fn value(&mut self, side: Side, place: usize, literal: Literal<'_>) -> Result<()> {
        let place = &self.order.places[place];
        let Some(name) = &place.column else { return Ok(()) };
        let index = self.reader.column(name)?;
        let Some(column) = self.known.table.def.columns.get(index) else { return Ok(()) };
        let unclear = |cause: &str| Error::data(format!("column {name} {cause}"));
        let is_national = matches!(
            column.data_type,
            DataType::Char { national: true, .. } | DataType::Varchar { national: true, .. }
        );
        let value = match literal {
            _ if side == Side::Before && !column.has_before_value() => return Ok(()),
            Literal::Plain(Value::Null) if side == Side::Before && place.has_unstored_default => {
                return Ok(());
            }
            Literal::Plain(Value::Null) if !column.nullable => return Err(unclear("would be NULL")),
            Literal::Plain(Value::Null) | Literal::EmptyClob | Literal::EmptyBlob => {
                return self.reader.value(side, index, literal);
            }
            Literal::Plain(Value::Bytes(bytes)) if column.has_before_value() => {
                let charset = Charset::named(&self.order.charsets[usize::from(is_national)]);
                let codec = Codec::of(
                    &column.data_type,
                    charset.ok_or_else(|| unclear("is in an unknown character set"))?,
                );
                codec
                    .decode(bytes, self.regions, &mut self.text)
                    .map_err(|_| unclear("has bytes that cannot be read as its type"))?
            }
            _ => return Err(unclear("has a value whose stored form is not known")),
        };
        match column.data_type {
            // It is stored in the database's zone, as a statement gives it.
            DataType::TimestampLocalTz { .. } => self.reader.value(side, index, Literal::Plain(value)),
            _ => {
                self.reader.images.set(side, index, value);
                Ok(())
            }
        }
    }
}

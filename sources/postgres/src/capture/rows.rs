//! From the fields of a change to its row images.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use pg::text::{Reader, Scratch};
use trail::model::{Change, Op, RowBuf, Scn, TableDef, Value};
use trail::{Error, Result};

use super::inference;
use crate::lsn::Lsn;
use crate::pgoutput::{Field, Oid, Relation, RowChange, Tuple};
use crate::tables::Followed;
use crate::wire::malformed;

/// One large row must not hold its memory for ever.
const KEPT_ROW_BYTES: usize = 1 << 20;

/// How a relation's changes become a table's.
pub struct Binding {
    pub table: Oid,
    pub def: Arc<TableDef>,
    columns: Vec<BoundColumn>,
    /// Whether the relation has the columns in the table's order.
    is_in_order: bool,
}

struct BoundColumn {
    place: usize,
    reader: Reader,
    is_identity: bool,
    is_nullable: bool,
    /// Those of an enum.
    labels: Option<HashSet<String>>,
}

/// What a row shows of DDL that the server sends no message for.
#[derive(Clone, Copy)]
pub enum Surprise {
    /// In the column with this index.
    Null(usize),
    Label,
}

impl Binding {
    pub fn new(known: &Followed, relation: &Relation) -> Option<Self> {
        let places = inference::places(&known.table.description, relation)?;
        let column = |(place, column): (&usize, &trail::model::Column)| BoundColumn {
            place: *place,
            reader: Reader::of(column),
            is_identity: relation.columns[*place].is_identity,
            is_nullable: column.nullable,
            labels: column
                .native
                .as_ref()
                .and_then(|native| native.labels())
                .map(|labels| labels.iter().cloned().collect()),
        };
        let columns = places.iter().zip(&known.def.columns).map(column).collect();
        Some(Self {
            table: known.table.description.oid,
            def: known.def.clone(),
            columns,
            is_in_order: places.is_sorted(),
        })
    }
}

pub enum Fate {
    Bound(Binding),
    /// Its commits before this are passed over.
    PassedOver(Lsn),
}

/// What one stream has said of its relations.
#[derive(Default)]
pub struct Decoder {
    /// Each with whether it has not been bound since it came.
    pub relations: HashMap<Oid, (Relation, bool)>,
    pub fates: HashMap<Oid, Fate>,
    /// That of the tables, for which the fates hold.
    pub version: u64,
    pub images: Images,
}

#[derive(Default)]
pub struct Images {
    before: RowBuf,
    after: RowBuf,
    scratch: Scratch,
    pub surprise: Option<Surprise>,
}

/// The fields of a tuple in the table's order.
enum Fields<'a> {
    InOrder(Tuple<'a>),
    Gathered(std::vec::IntoIter<Field<'a>>),
    None,
}

impl<'a> Fields<'a> {
    #[inline]
    fn of(binding: &Binding, tuple: Option<Tuple<'a>>) -> Self {
        match tuple {
            None => Self::None,
            Some(tuple) if binding.is_in_order => Self::InOrder(tuple),
            Some(tuple) => {
                let all: Vec<_> = tuple.collect();
                Self::Gathered(
                    binding
                        .columns
                        .iter()
                        .map_while(|column| all.get(column.place).copied())
                        .collect::<Vec<_>>()
                        .into_iter(),
                )
            }
        }
    }

    /// With no tuple, each field is as one that is not sent.
    #[inline]
    fn next(&mut self) -> Result<Field<'a>> {
        let field = match self {
            Self::InOrder(tuple) => tuple.next(),
            Self::Gathered(fields) => fields.next(),
            Self::None => Some(Field::Unchanged),
        };
        field.ok_or_else(|| malformed("a row with too few columns"))
    }
}

impl Images {
    /// Sets [`Images::surprise`] if the definition does not allow the row.
    #[inline]
    pub fn decode(&mut self, binding: &Binding, change: RowChange<'_>) -> Result<()> {
        if self.before.as_row().as_bytes().len() + self.after.as_row().as_bytes().len() > KEPT_ROW_BYTES {
            *self = Self::default();
        }
        let Self { before, after, scratch, surprise } = self;
        before.clear();
        after.clear();
        *surprise = None;
        let (is_old_whole, is_update) =
            (change.old.is_some_and(|(_, is_whole)| is_whole), !change.is_insert && change.new.is_some());
        let (mut olds, mut news) =
            (Fields::of(binding, change.old.map(|(tuple, _)| tuple)), Fields::of(binding, change.new));
        for (index, column) in binding.columns.iter().enumerate() {
            let (old, new) = (olds.next()?, news.next()?);
            let old = match change.old {
                // The old key is sent only if it has changed, or is large.
                None if is_update && column.is_identity => new,
                _ if is_old_whole || column.is_identity => old,
                _ => Field::Unchanged,
            };
            let mut push = |row: &mut RowBuf, field| {
                row.push(match field {
                    Field::Unchanged => Value::Absent,
                    Field::Null if column.is_nullable => Value::Null,
                    Field::Null => {
                        *surprise = Some(Surprise::Null(index));
                        Value::Null
                    }
                    Field::Text(text) => {
                        let text =
                            simdutf8::basic::from_utf8(text).map_err(|_| not_utf8(&binding.def, index))?;
                        let value = column
                            .reader
                            .read(text, scratch)
                            .ok_or_else(|| unreadable(&binding.def, index))?;
                        if column.labels.as_ref().is_some_and(|labels| !column.has_only(labels, value)) {
                            surprise.get_or_insert(Surprise::Label);
                        }
                        value
                    }
                });
                Ok::<_, Error>(())
            };
            if !change.is_insert {
                push(before, old)?;
            }
            if change.new.is_some() {
                push(after, if matches!(new, Field::Unchanged) { old } else { new })?;
            }
        }
        Ok(())
    }

    /// The one that was decoded last.
    #[inline]
    pub fn change(&self, change: RowChange<'_>, scn: Scn) -> Change<'_> {
        let op = match change.new {
            _ if change.is_insert => Op::Insert,
            Some(_) => Op::Update,
            None => Op::Delete,
        };
        let (before, after) = (
            (op != Op::Insert).then(|| self.before.as_row()),
            (op != Op::Delete).then(|| self.after.as_row()),
        );
        Change { before, after, ..Change::new(op, scn) }
    }
}

impl BoundColumn {
    fn has_only(&self, labels: &HashSet<String>, value: Value<'_>) -> bool {
        fn are_known(json: &serde_json::Value, labels: &HashSet<String>) -> bool {
            match json.as_array().or(json["elements"].as_array()) {
                Some(items) => items.iter().all(|item| are_known(item, labels)),
                None => json.as_str().is_none_or(|label| labels.contains(label)),
            }
        }
        match (self.reader, value) {
            (Reader::Array { .. }, Value::Text(json)) => {
                serde_json::from_str(json).is_ok_and(|json| are_known(&json, labels))
            }
            (_, Value::Text(label)) => labels.contains(label),
            _ => true,
        }
    }
}

#[cold]
fn not_utf8(def: &TableDef, column: usize) -> Error {
    let TableDef { name, columns, .. } = def;
    Error::data(format!("{name}.{} has text that is not UTF-8, as a database in SQL_ASCII allows", columns[column].name))
        .hint(format!("Mend that value at the source, and run `extract reload NAME {name}`. Or leave the table out with TABLEEXCLUDE."))
}

#[cold]
fn unreadable(def: &TableDef, column: usize) -> Error {
    let column = &def.columns[column];
    Error::data(format!(
        "the server has sent text for {}.{} that is no {}",
        def.name,
        column.name,
        column.type_name()
    ))
    .hint("Leave the table out with TABLEEXCLUDE, and report this as a fault of Redotrail.")
}

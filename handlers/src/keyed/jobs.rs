//! Work on whole tables, which is too much for one commit.
//!
//! The commit that passes a DDL statement stores its jobs. Each further one takes the first job a page further, and
//! a start completes them before all else.

use std::fmt::{self, Display};

use bincode::{Decode, Encode};
use trail::model::{Column, DataType, DateTime, Decimal, Value};
use trail::{Error, Result};

use super::field::{Field, Fields, KeyShape};
use super::store::{Layout, Name, Row, Store, Write};

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Job {
    Empty(Name),
    Edit(Name, Vec<Edit>),
    /// With a `shape` the rows get other keys.
    Move {
        from: Name,
        to: Name,
        shape: Option<KeyShape>,
    },
    /// A move that the store may make by itself.
    Rename {
        from: Name,
        to: Name,
    },
    /// Becomes a renaming to the first of `name`, `name_2` and so on that has no rows.
    SetAside {
        table: Name,
        name: String,
    },
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Edit {
    Set(String, Field),
    Remove(String),
    Rename {
        from: String,
        to: String,
    },
    Retype(Column),
    /// By so many blanks, and to that length at most.
    Pad {
        column: String,
        blanks: u32,
        length: u32,
    },
}

impl Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty(table) => write!(f, "emptying {table}"),
            Self::Edit(table, _) => write!(f, "changing the columns of {table}"),
            Self::Move { from, to, .. } | Self::Rename { from, to } => {
                write!(f, "moving the rows of {from} to {to}")
            }
            Self::SetAside { table, .. } => write!(f, "setting {table} aside"),
        }
    }
}

/// What one commit does for a job.
pub struct Page {
    pub writes: Vec<Write>,
    pub next: Next,
}

pub enum Next {
    /// The job goes on after this key.
    After(String),
    Becomes(Job),
    Done,
}

pub fn has_rows(store: &mut dyn Store, table: &Name) -> Result<bool> {
    store.scan(table, None, 1).map(|rows| !rows.is_empty())
}

/// The tables that were set aside under a name, which are several after a rewind, and the place for the next.
pub fn asides(store: &mut dyn Store, table: &Name, name: &str) -> Result<(Option<Name>, Name)> {
    let (mut last, mut next) = (None, Name { table: name.to_owned(), ..table.clone() });
    for number in 2.. {
        if !has_rows(store, &next)? {
            break;
        }
        last =
            Some(std::mem::replace(&mut next, Name { table: format!("{name}_{number}"), ..table.clone() }));
    }
    Ok((last, next))
}

impl Job {
    pub fn page(
        &self,
        store: &mut dyn Store,
        layout: &dyn Layout,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let only = |next| Ok(Page { writes: Vec::new(), next });
        let table = match self {
            Self::Empty(table) | Self::Edit(table, _) | Self::Move { from: table, .. } => table,
            Self::SetAside { table, .. } if !has_rows(store, table)? => return only(Next::Done),
            Self::SetAside { table, name } => {
                let (_, to) = asides(store, table, name)?;
                tracing::info!("the rows of {table} are set aside in {to}");
                return only(Next::Becomes(Self::Rename { from: table.clone(), to }));
            }
            Self::Rename { from, to } => {
                let is_done = !has_rows(store, to)? && store.rename(from, to)?;
                let by_rows = || Self::Move { from: from.clone(), to: to.clone(), shape: None };
                return only(if is_done { Next::Done } else { Next::Becomes(by_rows()) });
            }
        };
        let rows = store.scan(table, after, limit)?;
        let next = rows.last().map_or(Next::Done, |(key, _)| Next::After(key.clone()));
        let mut writes = match self {
            Self::Move { to, shape, .. } => arrivals(store, layout, &rows, to, shape.as_ref())?,
            _ => Vec::new(),
        };
        for (key, old) in rows {
            let new = if let Self::Edit(_, edits) = self {
                Some(edited(layout, &key, &old, edits).map_err(|error| in_row(error, &key))?)
            } else {
                None
            };
            if new.as_ref() != Some(&old) {
                writes.push(Write { table: table.clone(), key, old: Some(old), new });
            }
        }
        Ok(Page { writes, next })
    }
}

/// The rows were tried before the job was stored, so someone has changed this one since.
fn in_row(error: Error, key: &str) -> Error {
    error
        .at_row(format_args!("`{key}`"), |key| format!("the row with the key {key}"))
        .hint("Mend that row in the target, and start again.")
}

fn arrivals(
    store: &mut dyn Store,
    layout: &dyn Layout,
    rows: &[Row],
    to: &Name,
    shape: Option<&KeyShape>,
) -> Result<Vec<Write>> {
    let keys: Vec<_> = rows
        .iter()
        .map(|(key, fields)| shape.map_or_else(|| key.clone(), |shape| shape.key(fields)))
        .collect();
    let mut present: foldhash::HashMap<_, _> =
        store.read(to, &keys.iter().map(String::as_str).collect::<Vec<_>>())?.into_iter().collect();
    let (mut writes, mut seen) = (Vec::new(), foldhash::HashSet::default());
    for (key, (former, fields)) in keys.into_iter().zip(rows) {
        let old = present.remove(&key);
        if shape.is_some() && (old.is_some() || !seen.insert(key.clone())) {
            return Err(Error::quoting(format_args!("`{former}`"), |row| {
                format!("the row with the key {row} would get the new key of another")
            })
            .hint("The target differs from the source. Remove that row, and start again."));
        }
        layout.check_row(&key, fields).map_err(|error| in_row(error, former))?;
        writes.push(Write { table: to.clone(), key, old, new: Some(fields.clone()) });
    }
    Ok(writes)
}

pub fn edited(layout: &dyn Layout, key: &str, old: &Fields, edits: &[Edit]) -> Result<Fields> {
    let mut fields = old.clone();
    for edit in edits {
        match edit {
            Edit::Set(column, field) => _ = fields.insert(column.clone(), field.clone()),
            Edit::Remove(column) => _ = fields.shift_remove(column),
            Edit::Rename { from, to } => {
                if let Some((index, _, field)) = fields.shift_remove_full(from) {
                    fields.insert_before(index, to.clone(), field);
                }
            }
            Edit::Retype(column) => {
                if let Some(field) = fields.get_mut(&column.name)
                    && let Some(retyped) = retyped(layout, column, field)?
                {
                    *field = retyped;
                }
            }
            Edit::Pad { column, blanks, length } => {
                if let Some(Field::Text(text)) = fields.get_mut(column) {
                    let room = (*length as usize).saturating_sub(text.chars().count());
                    text.extend(std::iter::repeat_n(' ', room.min(*blanks as usize)));
                }
            }
        }
    }
    layout.check_row(key, &fields).map(|()| fields)
}

/// The field that a change would now give for the same value. `None` if that is the same.
fn retyped(layout: &dyn Layout, column: &Column, field: &Field) -> Result<Option<Field>> {
    let (text, mut scratch) = (field.text(), String::new());
    let value = match (field, &column.data_type) {
        (Field::Null | Field::Bytes(_) | Field::Foreign(_), _) => None,
        (_, DataType::Number { .. } | DataType::Float { .. }) => {
            Decimal::parse(&text, &mut scratch).map(Value::Number)
        }
        (_, DataType::BinaryDouble) => text.parse().ok().map(Value::Double),
        (_, DataType::Date) => DateTime::parse(&text).map(Value::Date),
        (_, DataType::Timestamp { .. }) => DateTime::parse(&text).map(Value::Timestamp),
        (_, kind) => kind.is_text().then_some(Value::Text(&text)),
    };
    value.map_or(Ok(None), |value| {
        layout.field(column, value).map_err(|error| error.at(format_args!("column {}", column.name)))
    })
}

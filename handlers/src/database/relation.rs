//! What the target says of its tables and columns.

use trail::model::{Column, TypeName};
use trail::sql::quoted;

use super::storage::Storage;

/// Where a table lies in the target, or would, as the target spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relation {
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct TargetColumn {
    pub name: String,
    pub declared: String,
    pub storage: Storage,
    pub is_key: bool,
    /// The type to which text is cast for it. It has no size, as a cast would cut to that. Empty if none is needed.
    pub cast: String,
    pub is_generated: bool,
    /// Whether `=` works on it. PostgreSQL has none for `json` and `xml`.
    pub is_comparable: bool,
    /// In PostgreSQL, its type with no domain round it.
    pub base: Option<TypeName>,
}

/// What bears on how a table's rows can be changed.
#[derive(Clone, Debug, Default)]
pub struct Features {
    /// Whether a trigger, a rule or a view does something at each change.
    pub sees_each_change: bool,
    pub has_partitions: bool,
    pub indexes: Vec<Index>,
}

#[derive(Clone, Debug)]
pub struct Index {
    pub name: String,
    /// An empty name stands for an expression.
    pub columns: Vec<String>,
    pub is_unique: bool,
    /// Whether it has all rows, and is checked at once.
    pub is_plain: bool,
}

impl Index {
    /// From a row for each column: the index's name, 1 if it is unique, 1 if it is plain, and the column.
    pub fn from_rows(rows: &[Vec<String>]) -> Vec<Self> {
        let index = |rows: &[Vec<String>]| Self {
            name: rows[0][0].clone(),
            is_unique: rows[0][1] == "1",
            is_plain: rows[0][2] == "1",
            columns: rows.iter().map(|row| row[3].clone()).collect(),
        };
        rows.chunk_by(|one, next| one[0] == next[0]).map(index).collect()
    }
}

/// What a foreign key does to the rows that refer to a changed one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    /// To NULL or to their default.
    Set,
}

impl ReferentialAction {
    fn from_initial(initial: &str) -> Self {
        match initial {
            "R" => Self::Restrict,
            "C" => Self::Cascade,
            "S" => Self::Set,
            _ => Self::NoAction,
        }
    }

    pub fn changes_rows(self) -> bool {
        matches!(self, Self::Cascade | Self::Set)
    }
}

/// A foreign key.
pub struct Link {
    pub child: Relation,
    pub parent: Relation,
    pub on_update: ReferentialAction,
    pub on_delete: ReferentialAction,
    /// Each of the child's columns, with the parent's that it refers to.
    pub columns: Vec<(String, String)>,
}

impl Link {
    /// From a row for each column: the child's schema and name, the parent's, the initials of the actions on
    /// update and on delete, the key's number, and the two columns. An empty schema is none.
    pub fn from_rows(rows: &[Vec<String>]) -> Vec<Self> {
        let relation = |names: &[String]| Relation {
            schema: Some(names[0].clone()).filter(|schema| !schema.is_empty()),
            name: names[1].clone(),
        };
        let link = |rows: &[Vec<String>]| Self {
            child: relation(&rows[0]),
            parent: relation(&rows[0][2..]),
            on_update: ReferentialAction::from_initial(&rows[0][4]),
            on_delete: ReferentialAction::from_initial(&rows[0][5]),
            columns: rows.iter().map(|row| (row[7].clone(), row[8].clone())).collect(),
        };
        rows.chunk_by(|one, next| one[..7] == next[..7]).map(link).collect()
    }

    /// Whether a change of the parent does more than have the key checked: it cascades, sets or restricts.
    pub fn has_action(&self) -> bool {
        [self.on_update, self.on_delete] != [ReferentialAction::NoAction; 2]
    }
}

impl TargetColumn {
    /// What it does to the values of this column of the source.
    pub fn storage_for(&self, source: &Column) -> Storage {
        let (Some(own), Some(native)) = (&self.base, &source.native) else { return self.storage };
        let holds = |other: &TypeName| {
            (&own.schema, &own.name, own.is_array) == (&other.schema, &other.name, other.is_array)
                && [-1, other.modifier].contains(&own.modifier)
        };
        let is_same = holds(&native.base) || holds(&native.declared);
        match self.storage {
            _ if own.is_array && native.base.is_array && (is_same || self.storage == Storage::Plain) => {
                Storage::Array { delimiter: if is_same { native.delimiter } else { b',' } }
            }
            // How it reads a number depends on the target's currency.
            storage if !is_same || own.built_in() == Some("money") => storage,
            _ => Storage::Verbatim,
        }
    }

    /// Whether `=` is missing, or takes values such as `1.0` and `1.00` for the same.
    pub fn needs_text_to_compare(&self, source: &Column) -> bool {
        let is_loose = |base: &TypeName| {
            base.name == "numeric" && base.modifier < 0
                || ["float4", "float8", "interval", "bpchar"].contains(&&*base.name)
        };
        matches!(self.storage_for(source), Storage::Verbatim | Storage::Array { .. })
            && (!self.is_comparable || self.base.as_ref().is_some_and(is_loose))
    }

    pub fn cast_of(&self, value: &str) -> String {
        if self.cast.is_empty() { value.to_owned() } else { format!("{value}::{}", self.cast) }
    }
}

impl Relation {
    pub fn bare(name: impl Into<String>) -> Self {
        Self { schema: None, name: name.into() }
    }

    pub fn sql(&self) -> String {
        self.schema.iter().chain([&self.name]).map(|part| quoted(part)).collect::<Vec<_>>().join(".")
    }
}

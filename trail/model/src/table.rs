//! Table definitions.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::NativeType;

/// The kind of database that a table comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dbms {
    #[default]
    Oracle,
    Postgres,
}

impl Dbms {
    /// A name that was written without quotes, as the database keeps it.
    pub fn fold(self, name: &str) -> String {
        match self {
            Self::Oracle => upper_case(name),
            Self::Postgres => name.to_lowercase(),
        }
    }
}

/// A name as the dictionary spells it, without quotes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TableName {
    /// The pluggable database, if the source has containers.
    pub catalog: Option<String>,
    pub owner: String,
    pub name: String,
    /// It decides which names, also of columns, one without quotes stands for.
    pub dbms: Dbms,
}

impl TableName {
    pub fn new(owner: impl Into<String>, name: impl Into<String>) -> Self {
        Self { catalog: None, owner: owner.into(), name: name.into(), dbms: Dbms::Oracle }
    }
}

/// `[CATALOG.]OWNER.NAME`
impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(catalog) = &self.catalog {
            write!(f, "{catalog}.")?;
        }
        write!(f, "{}.{}", self.owner, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DataType {
    /// The column was learnt from statements, which do not give its type.
    Unknown,
    /// No precision and no scale is a NUMBER of any scale; no precision and scale 0 is INTEGER.
    Number {
        precision: Option<u8>,
        scale: Option<i8>,
    },
    /// A NUMBER whose precision is given in bits.
    Float {
        bits: u8,
    },
    BinaryFloat,
    BinaryDouble,
    Char {
        length: u32,
        national: bool,
    },
    /// A length of 0 is none, here and in [`Self::Raw`].
    Varchar {
        length: u32,
        national: bool,
    },
    Raw {
        length: u32,
    },
    Date,
    Timestamp {
        precision: u8,
    },
    TimestampTz {
        precision: u8,
    },
    TimestampLocalTz {
        precision: u8,
    },
    IntervalYm,
    IntervalDs,
    Clob {
        national: bool,
    },
    Blob,
    Long,
    LongRaw,
    Xml,
    RowId,
    Boolean,
    /// A type whose values arrive as unavailable, by its name in the dictionary.
    Unsupported(String),
    /// The values of this type and of those below are text, in the form that each names. That is exact in every
    /// target, and one that has the type can read it back. This one is `2024-02-29`.
    CalendarDate,
    /// `23:59:58.5`, and with a zone `23:59:58.5+01:00`.
    Time {
        precision: u8,
        with_zone: bool,
    },
    /// In lower case, with hyphens.
    Uuid,
    /// As the source gives it.
    Json,
    /// A JSON array, nested for each further dimension. Each element is `null` or a string with its text. If a
    /// dimension does not begin at 1, it is `{"lower":[0],"elements":[...]}`.
    Array(Element),
}

/// The type of an array's elements, which is no array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Element(pub(crate) Box<DataType>);

impl DataType {
    /// An array of arrays is an array with one more dimension.
    #[must_use]
    pub fn array_of(element: Self) -> Self {
        if matches!(element, Self::Array(_)) { element } else { Self::Array(Element(Box::new(element))) }
    }

    /// The type of an array's elements, or else its own.
    pub fn element(&self) -> &Self {
        if let Self::Array(Element(element)) = self { element } else { self }
    }

    /// Whether its values are [`crate::Value::Text`].
    pub fn is_text(&self) -> bool {
        use DataType::*;
        matches!(self, Char { .. } | Varchar { .. } | Clob { .. } | Long | Xml | RowId)
            || matches!(self, CalendarDate | Time { .. } | Uuid | Json | Array(_))
    }

    /// Whether the redo may give the value in pieces after the row's own statement.
    pub fn is_lob(&self) -> bool {
        matches!(self, Self::Clob { .. } | Self::Blob | Self::Xml)
    }

    /// Whether an insert may leave it empty, for an update to fill.
    pub fn follows_its_row(&self) -> bool {
        self.is_lob() || *self == Self::Json
    }

    pub fn is_binary(&self) -> bool {
        matches!(self, Self::Raw { .. } | Self::Blob | Self::LongRaw)
    }

    /// Whether it is a string so long that Oracle keeps it as a LOB.
    pub fn is_extended(&self) -> bool {
        matches!(self, Self::Varchar { length: 4001.., .. } | Self::Raw { length: 2001.. })
    }
}

/// A name that was written without quotes, as Oracle keeps it: letter for letter, so that `ß` stays.
pub fn upper_case(name: &str) -> String {
    let one = |letter: char| {
        Some(letter.to_uppercase()).filter(|upper| upper.len() == 1).and_then(|mut upper| upper.next())
    };
    name.chars().map(|letter| one(letter).unwrap_or(letter)).collect()
}

/// The type as Oracle's DDL spells it, or for one that Oracle lacks, as SQL does.
impl Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let n = |national: &bool| if *national { "N" } else { "" };
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Number { precision: None, scale: None } => f.write_str("NUMBER"),
            Self::Number { precision: None, scale: Some(scale) } => write!(f, "NUMBER(*,{scale})"),
            Self::Number { precision: Some(precision), scale: None | Some(0) } => {
                write!(f, "NUMBER({precision})")
            }
            Self::Number { precision: Some(precision), scale: Some(scale) } => {
                write!(f, "NUMBER({precision},{scale})")
            }
            Self::Float { bits } => write!(f, "FLOAT({bits})"),
            Self::BinaryFloat => f.write_str("BINARY_FLOAT"),
            Self::BinaryDouble => f.write_str("BINARY_DOUBLE"),
            Self::Char { length, national } => write!(f, "{}CHAR({length})", n(national)),
            Self::Varchar { length: 0, .. } => f.write_str("TEXT"),
            Self::Raw { length: 0 } => f.write_str("BINARY"),
            Self::Varchar { length, national } => write!(f, "{}VARCHAR2({length})", n(national)),
            Self::Raw { length } => write!(f, "RAW({length})"),
            Self::Date => f.write_str("DATE"),
            Self::Timestamp { precision } => write!(f, "TIMESTAMP({precision})"),
            Self::TimestampTz { precision } => write!(f, "TIMESTAMP({precision}) WITH TIME ZONE"),
            Self::TimestampLocalTz { precision } => write!(f, "TIMESTAMP({precision}) WITH LOCAL TIME ZONE"),
            Self::IntervalYm => f.write_str("INTERVAL YEAR TO MONTH"),
            Self::IntervalDs => f.write_str("INTERVAL DAY TO SECOND"),
            Self::Clob { national } => write!(f, "{}CLOB", n(national)),
            Self::Blob => f.write_str("BLOB"),
            Self::Long => f.write_str("LONG"),
            Self::LongRaw => f.write_str("LONG RAW"),
            Self::Xml => f.write_str("XMLTYPE"),
            Self::RowId => f.write_str("ROWID"),
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::Unsupported(name) => f.write_str(name),
            Self::CalendarDate => f.write_str("CALENDAR DATE"),
            Self::Time { precision, with_zone: false } => write!(f, "TIME({precision})"),
            Self::Time { precision, with_zone: true } => write!(f, "TIME({precision}) WITH TIME ZONE"),
            Self::Uuid => f.write_str("UUID"),
            Self::Json => f.write_str("JSON"),
            Self::Array(Element(element)) => write!(f, "{element} ARRAY"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    /// PostgreSQL's columns have one, unless an expression computes them.
    pub native: Option<Arc<NativeType>>,
}

impl Column {
    /// One that may be NULL.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        Self { name: name.into(), data_type, nullable: true, native: None }
    }

    /// Whether the source can log its old value. PostgreSQL can for every type.
    pub fn has_before_value(&self) -> bool {
        let kind = &self.data_type;
        let is_unlogged = kind.follows_its_row()
            || kind.is_extended()
            || matches!(kind, DataType::Long | DataType::LongRaw | DataType::Unsupported(_));
        self.native.is_some() || !is_unlogged
    }

    /// Whether each of its values fits a signed integer of 64 bits.
    pub fn is_integer(&self) -> bool {
        let is_bigint = |native: &Arc<NativeType>| native.base.built_in() == Some("int8");
        match self.data_type {
            DataType::Number { precision: Some(digits), scale: None | Some(0) } => {
                digits <= 18 || self.native.as_ref().is_some_and(is_bigint)
            }
            _ => false,
        }
    }

    /// For people.
    pub fn type_name(&self) -> String {
        self.native.as_ref().map_or_else(|| self.data_type.to_string(), |native| native.declared.to_string())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TableDef {
    pub name: TableName,
    /// In the order of a row's cells.
    pub columns: Vec<Column>,
    /// The columns of the primary key, or of a unique key of NOT NULL columns. Empty if there is neither.
    pub key: Vec<usize>,
}

impl TableDef {
    pub fn column_index(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The columns that identify a row: the key, or lacking one, all that the redo can log.
    pub fn identifying_columns(&self) -> Vec<usize> {
        if !self.key.is_empty() {
            return self.key.clone();
        }
        (0..self.columns.len()).filter(|index| self.columns[*index].has_before_value()).collect()
    }
}

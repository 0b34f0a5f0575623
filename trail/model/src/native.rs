//! A column's type as PostgreSQL declares it. [`super::DataType`] says what kind of value a column has; this lets a
//! target of the same kind give it the same type.

use std::fmt::{self, Display};

const BUILT_IN_SCHEMA: &str = "pg_catalog";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NativeType {
    pub declared: TypeName,
    /// The same with no domains.
    pub base: TypeName,
    /// What stands between the elements of an array of the base type.
    pub delimiter: u8,
    /// All that `declared` needs beside the built-in types. Each comes after those that it needs.
    pub user_types: Vec<UserType>,
}

/// A type as the catalog names it, such as `pg_catalog.int4`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TypeName {
    pub schema: String,
    pub name: String,
    /// Its length, precision or fields as one number. -1 for none.
    pub modifier: i32,
    pub is_array: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UserType {
    pub name: TypeName,
    pub shape: TypeShape,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TypeShape {
    /// With its labels in their order.
    Enum(Vec<String>),
    Domain(TypeName),
    Composite(Vec<(String, TypeName)>),
    Range(TypeName),
    /// It cannot be made from a definition. An extension, if one is named, installs it.
    Opaque(Option<String>),
}

impl TypeName {
    /// `None` for a type that a user or an extension has made.
    pub fn built_in(&self) -> Option<&str> {
        (self.schema == BUILT_IN_SCHEMA).then_some(&self.name)
    }

    /// The precision and scale of a `numeric` that has them.
    pub fn numeric_size(&self) -> Option<(i32, i32)> {
        // The scale has 11 bits and a sign.
        let sizes = self.modifier.checked_sub(4).filter(|sizes| *sizes >= 0)?;
        Some((sizes >> 16, ((sizes & 0x7ff) ^ 1024) - 1024))
    }

    /// The length of a `character` or `character varying` that has one.
    pub fn length(&self) -> Option<u32> {
        u32::try_from(self.modifier.checked_sub(4)?).ok()
    }

    /// The digits that a time or a timestamp has after its point.
    pub fn fraction_digits(&self) -> u8 {
        u8::try_from(self.modifier).unwrap_or(6)
    }
}

impl NativeType {
    /// Its base type with no size. That of an integer is `int8`.
    #[must_use]
    pub fn unbounded(&self) -> Self {
        let mut base = TypeName { modifier: -1, ..self.base.clone() };
        if matches!(base.built_in(), Some("int2" | "int4")) {
            base.name = "int8".to_owned();
        }
        Self { declared: base.clone(), base, ..self.clone() }
    }

    /// Of the base type, if that is an enum.
    pub fn labels(&self) -> Option<&[String]> {
        self.user_types.iter().find_map(|UserType { name, shape }| match shape {
            TypeShape::Enum(labels) if name.schema == self.base.schema && name.name == self.base.name => {
                Some(&labels[..])
            }
            _ => None,
        })
    }
}

/// For people, as in `varchar(20)[]` or `shop.mood`.
impl Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.built_in() {
            None => write!(f, "{}.{}", self.schema, self.name)?,
            Some(name) => f.write_str(name)?,
        }
        match self.built_in() {
            Some("numeric") if let Some((precision, scale)) = self.numeric_size() => {
                write!(f, "({precision},{scale})")?
            }
            Some("varchar" | "bpchar") if let Some(length) = self.length() => write!(f, "({length})")?,
            Some("bit" | "varbit" | "time" | "timetz" | "timestamp" | "timestamptz")
                if self.modifier >= 0 =>
            {
                write!(f, "({})", self.modifier)?
            }
            _ => {}
        }
        f.write_str(if self.is_array { "[]" } else { "" })
    }
}

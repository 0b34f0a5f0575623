//! The catalog's types, which refer to each other by OID, as the model's, which do so by name.

use bincode::{Decode, Encode};
use serde::Deserialize;
use trail::model::{NativeType, TypeName, TypeShape, UserType};

use crate::pgoutput::Oid;

/// Of types in types. It keeps a faulty description from recursing without end.
const MOST_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
pub struct Type {
    pub oid: Oid,
    pub schema: String,
    pub name: String,
    /// Between the elements of its array.
    pub delimiter: u8,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Encode, Decode)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// With its extension.
    Base(Option<String>),
    Array(Oid),
    Domain(Oid, i32),
    /// A label keeps its OID when it is renamed.
    Enum(Vec<(Oid, String)>),
    Composite(Vec<(String, Oid, i32)>),
    Range(Oid),
    Multirange(Oid),
}

impl Type {
    pub fn is_enum(&self) -> bool {
        matches!(self.kind, Kind::Enum(_))
    }

    /// Whether the values that were stored under `earlier` now read differently.
    pub fn respells_values_of(&self, earlier: &Self) -> bool {
        match (&self.kind, &earlier.kind) {
            (Kind::Enum(labels), Kind::Enum(old)) => {
                let labels: foldhash::HashSet<_> = labels.iter().collect();
                !old.iter().all(|label| labels.contains(label))
            }
            (Kind::Composite(fields), Kind::Composite(old)) => fields != old,
            _ => false,
        }
    }
}

/// In the order of their OIDs.
#[derive(Clone, Copy)]
pub struct Types<'a>(pub &'a [Type]);

impl<'a> Types<'a> {
    pub fn get(self, oid: Oid) -> Option<&'a Type> {
        self.0.binary_search_by_key(&oid, |known| known.oid).ok().map(|index| &self.0[index])
    }

    fn name(self, oid: Oid, modifier: i32) -> Option<TypeName> {
        let own = self.get(oid)?;
        let (named, is_array) =
            if let Kind::Array(element) = own.kind { (self.get(element)?, true) } else { (own, false) };
        Some(TypeName { schema: named.schema.clone(), name: named.name.clone(), modifier, is_array })
    }

    /// What lies under any domains.
    fn undomained(self, mut oid: Oid, mut modifier: i32) -> Option<(&'a Type, i32)> {
        for _ in 0..MOST_DEPTH {
            match self.get(oid)? {
                Type { kind: Kind::Domain(base, size), .. } => (oid, modifier) = (*base, *size),
                base => return Some((base, modifier)),
            }
        }
        None
    }

    pub fn native(self, oid: Oid, modifier: i32) -> Option<NativeType> {
        let (mut base, mut size) = self.undomained(oid, modifier)?;
        let is_array = matches!(base.kind, Kind::Array(_));
        if let Kind::Array(element) = base.kind {
            (base, size) = match self.undomained(element, size)? {
                // The elements of an array of such a domain are arrays of their own, and stay text.
                (Type { kind: Kind::Array(_), .. }, _) => (self.get(element)?, size),
                found => found,
            };
        }
        let mut user_types = Vec::new();
        self.define(oid, 0, &mut user_types)?;
        let (declared, base_name) =
            (self.name(oid, modifier)?, TypeName { is_array, ..self.name(base.oid, size)? });
        Some(NativeType { declared, base: base_name, delimiter: base.delimiter, user_types })
    }

    /// Adds what the type needs, and then the type.
    fn define(self, oid: Oid, depth: usize, defined: &mut Vec<UserType>) -> Option<()> {
        let name = self.name(oid, -1).filter(|_| depth < MOST_DEPTH)?;
        if name.built_in().is_some() || defined.iter().any(|known| known.name == name) {
            return Some(());
        }
        let mut part = |oid, modifier| self.define(oid, depth + 1, defined).and(self.name(oid, modifier));
        let shape = match &self.get(oid)?.kind {
            Kind::Array(element) => return part(*element, -1).map(drop),
            Kind::Base(extension) => TypeShape::Opaque(extension.clone()),
            Kind::Domain(base, modifier) => TypeShape::Domain(part(*base, *modifier)?),
            Kind::Enum(labels) => TypeShape::Enum(labels.iter().map(|(_, label)| label.clone()).collect()),
            Kind::Composite(fields) => TypeShape::Composite(
                fields
                    .iter()
                    .map(|(name, oid, modifier)| Some((name.clone(), part(*oid, *modifier)?)))
                    .collect::<Option<_>>()?,
            ),
            Kind::Range(subtype) => TypeShape::Range(part(*subtype, -1)?),
            // It comes with its range.
            Kind::Multirange(range) => part(*range, -1).map(|_| TypeShape::Opaque(None))?,
        };
        defined.push(UserType { name, shape });
        Some(())
    }
}

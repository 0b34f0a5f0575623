//! Gives a column the type that it has in a PostgreSQL source, and makes the enums, domains and others that it needs.

use trail::model::{NativeType, TypeName, TypeShape, UserType};
use trail::sql::{literal, quoted};
use trail::{Error, Result};

use super::Postgres;
use crate::database::connection::Connection;

const LABELS: &str = "SELECT enumlabel FROM pg_enum WHERE enumtypid = to_regtype($1) ORDER BY enumsortorder";

fn qualified(name: &TypeName) -> String {
    format!("{}.{}", quoted(&name.schema), quoted(&name.name))
}

impl Postgres {
    /// The type as this server spells it. A type that is there already stays as it is, but for an enum's new labels.
    pub(super) fn declare_native(&mut self, native: &NativeType) -> Result<String> {
        for UserType { name, shape } in &native.user_types {
            match shape {
                _ if !self.has_type(name)? => self.create_type(name, shape)?,
                TypeShape::Enum(labels) => self.add_labels(name, labels)?,
                _ => {}
            }
        }
        self.spell(&native.declared)
    }

    fn has_type(&mut self, name: &TypeName) -> Result<bool> {
        let query = "SELECT 1 FROM pg_type JOIN pg_namespace n ON n.oid = typnamespace WHERE nspname = $1 AND typname = $2";
        Ok(self.first(query, &[&name.schema, &name.name])?.is_some())
    }

    fn spell(&mut self, name: &TypeName) -> Result<String> {
        let full = qualified(name) + if name.is_array { "[]" } else { "" };
        let query = "SELECT format_type(to_regtype($1), $2) WHERE to_regtype($1) IS NOT NULL";
        self.first(query, &[&full, &name.modifier.to_string()])?.map(|row| row.concat()).ok_or_else(|| {
            Error::service(format!("the target has no type {name}")).hint(
                "Make the table or the column by hand, with a type that holds its text, and start again.",
            )
        })
    }

    fn create_type(&mut self, name: &TypeName, shape: &TypeShape) -> Result<()> {
        let full = qualified(name);
        let statement = match shape {
            TypeShape::Enum(labels) => {
                format!(
                    "CREATE TYPE {full} AS ENUM ({})",
                    labels.iter().map(|label| literal(label)).collect::<Vec<_>>().join(", ")
                )
            }
            TypeShape::Domain(base) => format!("CREATE DOMAIN {full} AS {}", self.spell(base)?),
            TypeShape::Range(subtype) => {
                format!("CREATE TYPE {full} AS RANGE (SUBTYPE = {})", self.spell(subtype)?)
            }
            TypeShape::Composite(fields) => {
                let field =
                    |(name, kind): &(String, TypeName)| Ok(format!("{} {}", quoted(name), self.spell(kind)?));
                format!(
                    "CREATE TYPE {full} AS ({})",
                    fields.iter().map(field).collect::<Result<Vec<_>>>()?.join(", ")
                )
            }
            TypeShape::Opaque(extension) => {
                let remedy = extension.as_ref().map_or("Make it there".to_owned(), |extension| {
                    format!(
                        "Run CREATE EXTENSION {} SCHEMA {} there",
                        quoted(extension),
                        quoted(&name.schema)
                    )
                });
                return Err(Error::service(format!("the target has no type {full}")).hint(format!(
                    "{remedy}, or make the table by hand with text in its place, and start again."
                )));
            }
        };
        self.create_schema(&name.schema)?;
        self.lock(&full)?;
        // Another group may have made it meanwhile.
        if !self.has_type(name)? {
            self.script(&statement)?;
            tracing::info!("created the type {full}");
        }
        Ok(())
    }

    fn add_labels(&mut self, name: &TypeName, labels: &[String]) -> Result<()> {
        let (full, mut statements) = (qualified(name), Vec::new());
        let present: foldhash::HashSet<_> = self.rows(LABELS, &[&full])?.concat().into_iter().collect();
        // From the last, so that the label after each one is there.
        for (index, label) in labels.iter().enumerate().rev().filter(|(_, label)| !present.contains(*label)) {
            let place =
                labels.get(index + 1).map(|next| format!(" BEFORE {}", literal(next))).unwrap_or_default();
            statements.push(format!("ALTER TYPE {full} ADD VALUE IF NOT EXISTS {}{place}", literal(label)));
        }
        if statements.is_empty() {
            return Ok(());
        }
        // No row may have a label that its own transaction has added, so a second session adds them.
        let mut other = Self::connect(&self.server, &self.waiter.host)?;
        let session = if other.has_type(name)? { &mut other } else { self };
        for statement in statements {
            session.script(&statement)?;
            tracing::info!("ran {statement}");
        }
        Ok(())
    }
}

//! The publication, which lists the tables whose changes the server sends.
//!
//! It names each table. One of all tables would break the updates of the next table that is made with no key.

use bincode::{Decode, Encode};
use params::{Pattern, Selection};
use serde_json::{Value as Json, json};
use trail::sql::{literal, quoted};
use trail::{Error, Result};

use crate::catalog::{Description, GENERATED_VERSION};
use crate::login::Names;
use crate::pgoutput::Oid;
use crate::slot::{BEGIN_ANEW, Slot};
use crate::wire::Connection;

/// The comment of a publication that we have made begins so. The rest names its slot, and tells the trigger which new tables to add.
pub const MARK: &str = "Redotrail selects: ";
/// A statement locks each table that it names, and the server has room for only some thousand locks.
const TABLES_AT_ONCE: usize = 200;

/// What shows that a publication has been the same all along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Identity {
    pub oid: Oid,
    /// The transaction that last set its options, its name or its owner.
    pub version: u32,
    pub owner: Oid,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Maker {
    /// Also an extract whose slot is gone.
    ThisGroup,
    /// The extract with this slot.
    OtherGroup(String),
    Stranger,
}

pub struct Publication {
    pub identity: Identity,
    pub maker: Maker,
    comment: String,
    /// Whether this login may alter it.
    pub is_alterable: bool,
    pub has_stored_columns: bool,
    /// Whether it has every kind of change, and each under its partition's name.
    pub has_all_changes: bool,
    /// Those that it names, each with its name for SQL.
    tables: Vec<(Oid, String)>,
}

impl Publication {
    pub fn find(connection: &mut Connection, names: &Names) -> Result<Option<Self>> {
        let query = format!(
            "SELECT oid, xmin, pubowner, coalesce(obj_description(oid, 'pg_publication'), ''), pg_has_role(pubowner, 'USAGE'), \
             to_jsonb(p) ->> 'pubgencols' = 's', pubinsert AND pubupdate AND pubdelete AND pubtruncate AND NOT pubviaroot \
             FROM pg_publication p WHERE pubname = {}",
            literal(&names.publication)
        );
        let Some(row) = connection.rows(&query)?.pop() else { return Ok(None) };
        let (oid, comment): (Oid, String) = (row.get(0)?, row.get(3)?);
        let tables = connection.rows(&format!(
            "SELECT prrelid, prrelid::regclass FROM pg_publication_rel WHERE prpubid = {oid}"
        ))?;
        let note = comment.strip_prefix(MARK).and_then(|json| serde_json::from_str::<Json>(json).ok());
        let maker = match note.as_ref().and_then(|note| note["slot"].as_str()) {
            None => Maker::Stranger,
            Some(slot) if slot != names.slot && Slot::find(connection, slot)?.is_some() => {
                Maker::OtherGroup(slot.to_owned())
            }
            Some(_) => Maker::ThisGroup,
        };
        Ok(Some(Self {
            identity: Identity { oid, version: row.get(1)?, owner: row.get(2)? },
            maker,
            comment,
            is_alterable: row.is_true(4),
            has_stored_columns: row.is_true(5),
            has_all_changes: row.is_true(6),
            tables: tables.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect::<Result<_>>()?,
        }))
    }

    /// Fails unless it is the one that the trail has been written from.
    pub fn require(connection: &mut Connection, names: &Names, known: Identity) -> Result<Self> {
        let cause = match Self::find(connection, names)? {
            None => "is gone",
            Some(found) if found.identity.oid != known.oid => "has been dropped and made again",
            Some(found) if !found.has_all_changes => "has been altered, and leaves changes out",
            Some(Self { identity, .. }) if identity != known && identity.owner == known.owner => {
                "has been altered, and may have left changes out"
            }
            Some(found) => return Ok(found),
        };
        Err(Error::data(format!("the publication {} {cause}", names.publication)).hint(BEGIN_ANEW))
    }

    pub fn lists(&self, table: Oid) -> bool {
        self.tables.iter().any(|(oid, _)| *oid == table)
    }
}

/// What is to be published.
pub struct Wanted<'a> {
    pub names: &'a Names,
    pub selections: &'a [&'a Selection],
    /// All that are selected. Those that would be harmed are left out.
    pub tables: &'a [Description],
}

impl Wanted<'_> {
    /// Those that make it so. A publication that is another's only gets more tables.
    pub fn statements(&self, present: Option<&Publication>, version: u32) -> Vec<String> {
        let (name, comment, mut statements) = (quoted(&self.names.publication), self.comment(), Vec::new());
        let commenting = format!("COMMENT ON PUBLICATION {name} IS {}", literal(&comment));
        // By the root's name, the truncate of a partition would not be sent.
        let options = "publish = 'insert, update, delete, truncate', publish_via_partition_root = false";
        let generated =
            if version >= GENERATED_VERSION { ", publish_generated_columns = stored" } else { "" };
        match present {
            None => statements
                .push(format!("CREATE PUBLICATION {name} WITH ({options}{generated}); {commenting}")),
            Some(present) if present.maker != Maker::ThisGroup => {}
            Some(present) => {
                statements.extend(
                    (!present.has_all_changes).then(|| format!("ALTER PUBLICATION {name} SET ({options})")),
                );
                statements.extend((present.comment != comment).then_some(commenting));
            }
        }
        let publishable = || self.tables.iter().filter(|table| table.is_publishable());
        let is_whole = |table: &&Description| table.publications.contains_key(&self.names.publication);
        let kept: foldhash::HashSet<_> = publishable().filter(is_whole).map(|table| table.oid).collect();
        let listed = present
            .filter(|present| present.maker == Maker::ThisGroup)
            .into_iter()
            .flat_map(|present| &present.tables);
        let surplus: Vec<_> =
            listed.filter(|(oid, _)| !kept.contains(oid)).map(|(_, sql)| sql.clone()).collect();
        let lacking: Vec<_> = publishable().filter(|table| !is_whole(table)).map(Description::sql).collect();
        for (verb, tables) in [("DROP", surplus), ("ADD", lacking)] {
            let alter = |tables: &[String]| {
                format!("ALTER PUBLICATION {name} {verb} TABLE ONLY {}", tables.join(", ONLY "))
            };
            statements.extend(tables.chunks(TABLES_AT_ONCE).map(alter));
        }
        statements
    }

    /// The trigger takes a new table if a rule matches it, and none that excludes. What that misses, such as the tables
    /// of a regular expression, extract finds and loads.
    fn comment(&self) -> String {
        let rule = |pattern: &Pattern, takes: bool| {
            let anything = (!takes).then(|| [("%".to_owned(), false), ("%".to_owned(), false)]);
            let [(schema, schema_in_any_case), (table, table_in_any_case)] =
                pattern.like_in_any_case().or(anything)?;
            Some(json!({
                "takes": takes, "schema": schema, "schema_in_any_case": schema_in_any_case,
                "table": table, "table_in_any_case": table_in_any_case,
            }))
        };
        let takes = self
            .selections
            .iter()
            .flat_map(|selection| selection.patterns())
            .filter_map(|pattern| rule(pattern, true));
        let excludes = self
            .selections
            .iter()
            .flat_map(|selection| selection.exclusions())
            .filter_map(|pattern| rule(pattern, false));
        format!(
            "{MARK}{}",
            json!({"slot": self.names.slot, "rules": takes.chain(excludes).collect::<Vec<_>>()})
        )
    }
}

//! The target's tables: finding, making and claiming them.

use foldhash::{HashMap, HashSet};
use trail::model::{Dbms, TableDef, TableName, TypeName};
use trail::sql::quoted;
use trail::{Error, Result};

use super::connection::Connection;
use super::dialect::Dialect;
use super::relation::{Relation, TargetColumn};
use super::storage::Storage;

pub struct TargetTable {
    pub relation: Relation,
    /// Empty if the table does not exist.
    pub columns: Vec<TargetColumn>,
    /// Of the columns, by their names in small letters.
    places: HashMap<String, Vec<usize>>,
    dialect: &'static dyn Dialect,
    /// Where the names come from that it is asked for.
    source: Dbms,
}

impl TargetTable {
    pub fn look_up(connection: &mut dyn Connection, relation: Relation) -> Result<Self> {
        let (dialect, rows) = (connection.dialect(), connection.columns(&relation)?);
        let column = |row: Vec<String>| {
            let storage = dialect.storage(&row[3].to_ascii_lowercase());
            let base = |parts: &[String]| {
                let (schema, name) = (parts[0].clone(), parts[1].clone());
                Some(TypeName { schema, name, modifier: parts[2].parse().ok()?, is_array: parts[3] == "1" })
            };
            TargetColumn {
                name: row[0].clone(),
                declared: row[1].clone(),
                storage,
                is_key: row[2] != "0",
                cast: row[4].clone(),
                is_generated: row[5] == "1",
                is_comparable: !matches!(storage, Storage::Plain | Storage::RoundingArray)
                    || ["", "boolean", "uuid"].contains(&&*row[4]),
                base: row.get(6..10).and_then(base),
            }
        };
        let (columns, mut places): (Vec<_>, HashMap<_, Vec<_>>) =
            (rows.into_iter().map(column).collect(), Default::default());
        for (place, column) in columns.iter().enumerate() {
            places.entry(column.name.to_ascii_lowercase()).or_default().push(place);
        }
        Ok(Self { relation, columns, places, dialect, source: Dbms::Oracle })
    }

    /// For the rows of this table of the source.
    #[must_use]
    pub fn holding(self, table: &TableName) -> Self {
        Self { source: table.dbms, ..self }
    }

    /// What a new column is called for one of the source's.
    pub fn column_name(&self, source: &str) -> Result<String> {
        self.dialect.column_name(source, self.source)
    }

    pub fn exists(&self) -> bool {
        !self.columns.is_empty()
    }

    pub fn has_rows(&self, connection: &mut dyn Connection) -> Result<bool> {
        self.has_row_with(connection, "1 = 1")
    }

    pub fn has_row_with(&self, connection: &mut dyn Connection, condition: &str) -> Result<bool> {
        Ok(connection
            .first(&format!("SELECT 1 FROM {} WHERE {condition} LIMIT 1", self.sql()), &[])?
            .is_some())
    }

    pub fn sql(&self) -> String {
        self.relation.sql()
    }

    /// The column that stands for one of the source's.
    pub fn column(&self, source: &str) -> Option<&TargetColumn> {
        let usual = self.column_name(source).ok()?;
        let alike = self.places.get(&source.to_ascii_lowercase())?.iter().map(|place| &self.columns[*place]);
        alike.min_by_key(|column| column.name != usual)
    }

    /// The column for each of `names`. They must all exist, and be different ones.
    pub fn columns_for<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Vec<TargetColumn>> {
        let (mut found, mut taken) = (Vec::new(), HashSet::default());
        for name in names {
            let column = self.column(name).filter(|column| taken.insert(&column.name));
            found.push(column.cloned().ok_or_else(|| {
                Error::data(format!("{} has no column of its own for {name}", self.sql()))
                    .hint("Add one, or give the column another name with COLMAP.")
            })?);
        }
        Ok(found)
    }

    /// The source's key, or lacking one, its columns that are the target's primary key.
    pub fn key_for(&self, table: &TableDef) -> Vec<usize> {
        let is_key =
            |index: &usize| self.column(&table.columns[*index].name).is_some_and(|column| column.is_key);
        let borrowed: Vec<_> = (0..table.columns.len()).filter(is_key).collect();
        let is_whole = borrowed.len() == self.columns.iter().filter(|column| column.is_key).count();
        if table.key.is_empty() && is_whole { borrowed } else { table.key.clone() }
    }

    /// Makes the table from the lines between its brackets.
    pub fn create(&mut self, connection: &mut dyn Connection, lines: &[String]) -> Result<()> {
        if let Some(schema) = &self.relation.schema {
            connection.create_schema(schema)?;
        }
        connection.script(&format!("CREATE TABLE IF NOT EXISTS {} ({})", self.sql(), lines.join(", ")))?;
        tracing::info!("created the table {}", self.sql());
        self.read_again(connection)
    }

    pub fn alter(&mut self, connection: &mut dyn Connection, action: &str) -> Result<()> {
        let statement = format!("ALTER TABLE {} {action}", self.sql());
        connection.script(&statement)?;
        tracing::info!("ran {}", statement.trim_end());
        self.refresh(connection)
    }

    /// `source` is the column's name at the source.
    pub fn add_column(
        &mut self,
        connection: &mut dyn Connection,
        source: &str,
        declared: &str,
    ) -> Result<()> {
        self.alter(connection, &format!("ADD COLUMN {} {declared}", quoted(&self.column_name(source)?)))
    }

    pub fn refresh(&mut self, connection: &mut dyn Connection) -> Result<()> {
        connection.forget_statements();
        self.read_again(connection)
    }

    fn read_again(&mut self, connection: &mut dyn Connection) -> Result<()> {
        *self = Self { source: self.source, ..Self::look_up(connection, self.relation.clone())? };
        Ok(())
    }

    /// Records whose rows the table holds, so that two tables never share it by accident, as they could in
    /// SQLite, which has no owners. Call it before the table is made. A mirror has no `change_set`.
    pub fn claim(&self, connection: &mut dyn Connection, source: &TableName, change_set: &str) -> Result<()> {
        let (tables, catalog) = (self.dialect.own("tables"), source.catalog.as_deref().unwrap_or(""));
        let relation = self.dialect.identity(&self.relation);
        let query = format!("SELECT catalog, owner, name, change_set FROM {tables} WHERE relation = $1");
        if let Some(holder) = connection.first(&query, &[&relation])?.filter(|_| self.exists()) {
            let is_same_catalog = holder[0] == catalog || holder[0].is_empty() || catalog.is_empty();
            // A change table that the properties define is made before its source is known, and so in capitals.
            let is_foreseen = |held: &str, own: &str| {
                source.dbms == Dbms::Postgres && !change_set.is_empty() && held == own.to_uppercase()
            };
            let is_named = |held: &String, own: &String| held == own || is_foreseen(held, own);
            if is_same_catalog
                && is_named(&holder[1], &source.owner)
                && is_named(&holder[2], &source.name)
                && holder[3] == change_set
            {
                return Ok(());
            }
            let name = holder[..3].join(".");
            let set =
                if holder[3].is_empty() { String::new() } else { format!(" for change set {}", holder[3]) };
            return Err(Error::data(format!(
                "{} already holds {}{set}",
                self.sql(),
                name.trim_start_matches('.')
            ))
            .hint(format!(
                "Give {source} another TARGET, or hand the table over by deleting its row of {tables}."
            )));
        }
        let upsert = format!(
            "INSERT INTO {tables} VALUES ($1, $2, $3, $4, $5) ON CONFLICT (relation) DO UPDATE SET \
             catalog = excluded.catalog, owner = excluded.owner, name = excluded.name, change_set = excluded.change_set"
        );
        connection.run(&upsert, &[&relation, catalog, &source.owner, &source.name, change_set])
    }
}

/// The change set for which a table is claimed, which is empty for a mirror. `None` if it is not.
pub fn claim_on(connection: &mut dyn Connection, relation: &Relation) -> Result<Option<String>> {
    let query = format!("SELECT change_set FROM {} WHERE relation = $1", connection.dialect().own("tables"));
    Ok(connection.first(&query, &[&connection.dialect().identity(relation)])?.map(|row| row.concat()))
}

pub fn release_claim(connection: &mut dyn Connection, relation: &Relation) -> Result<()> {
    let statement = format!("DELETE FROM {} WHERE relation = $1", connection.dialect().own("tables"));
    connection.run(&statement, &[&connection.dialect().identity(relation)])
}

/// For a table that is about to be made. It fails if one of these `relations` once held the source table's rows.
pub fn refuse_if_vanished(
    connection: &mut dyn Connection,
    relations: &[Relation],
    source: &TableName,
) -> Result<()> {
    let (dialect, tables) = (connection.dialect(), connection.dialect().own("tables"));
    let query = format!("SELECT 1 FROM {tables} WHERE relation = $1 AND owner = $2 AND name = $3");
    for relation in relations {
        let identity = dialect.identity(relation);
        if connection.first(&query, &[&identity, &source.owner, &source.name])?.is_some() {
            let literal = identity.replace('\'', "''");
            return Err(Error::data(format!("the table {}, which held {source}, is gone", relation.sql())).hint(format!(
                "Give it its name back, restore it, or make and load it again. To go on with an empty one: \
                 DELETE FROM {tables} WHERE relation = '{literal}'"
            )));
        }
    }
    Ok(())
}

/// Whether one of the handlers' own tables exists.
pub fn has_own(connection: &mut dyn Connection, table: &str) -> Result<bool> {
    Ok(!connection.columns(&connection.dialect().own_relation(table))?.is_empty())
}

/// Runs a script that makes the handlers' own tables, unless `table` is there. It names them `redotrail_state.NAME`.
pub fn install(connection: &mut dyn Connection, table: &str, script: &str) -> Result<()> {
    if !has_own(connection, table)? {
        connection.lock_own_tables()?;
        // Another group may have made them meanwhile.
        if !has_own(connection, table)? {
            connection.script(&script.replace("redotrail_state.", &connection.dialect().own("")))?;
        }
    }
    Ok(())
}

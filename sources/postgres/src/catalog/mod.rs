//! What the catalog says of tables. The event trigger runs the same query, so both give a [`Description`].

mod description;
mod types;

pub use description::{Attribute, Description, Leaf};
use foldhash::{HashMap, HashSet};
use trail::Result;
use trail::model::{Dbms, TableName};
pub use types::{Type, Types};

use crate::pgoutput::Oid;
use crate::wire::{Connection, malformed};

/// The server's schemas, and those of the trigger and of a mirror.
pub const IS_USERS_SCHEMA: &str =
    "nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'redotrail_capture', 'redotrail_state')";
/// Of a row of `pg_class`.
pub const MAY_READ: &str =
    "has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')";
/// From this version on, a publication can have stored generated columns.
pub const GENERATED_VERSION: u32 = 18;

/// `tables` is an expression for an array of their OIDs. It gives nothing for a partition.
pub fn describing_sql(version: u32, tables: &str) -> String {
    let by_schema = "UNION ALL SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = c.relnamespace";
    include_str!("describe.sql")
        .trim_end()
        .replace(
            "{types}",
            &types_sql("SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0"),
        )
        .replace("{by_schema}", if version >= 15 { by_schema } else { "" })
        .replace("{publishes_generated}", &(version >= GENERATED_VERSION).to_string())
        .replace("{tables}", tables)
}

fn types_sql(seeds: &str) -> String {
    include_str!("types.sql").trim_end().replace("{seeds}", seeds)
}

pub fn array(oids: impl IntoIterator<Item = Oid>) -> String {
    format!("'{{{}}}'::oid[]", oids.into_iter().map(|oid| oid.to_string()).collect::<Vec<_>>().join(","))
}

pub fn table_name(schema: &str, name: &str) -> TableName {
    TableName { dbms: Dbms::Postgres, ..TableName::new(schema, name) }
}

/// All tables but the partitions, in the order of their names.
pub fn list(connection: &mut Connection) -> Result<Vec<(Oid, TableName)>> {
    let query = format!(
        "SELECT c.oid, nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace \
         WHERE relkind IN ('r', 'p') AND NOT relispartition AND {IS_USERS_SCHEMA} ORDER BY 2, 3"
    );
    let rows = connection.rows(&query)?;
    rows.iter()
        .map(|row| Ok((row.get(0)?, table_name(&row.get::<String>(1)?, &row.get::<String>(2)?))))
        .collect()
}

fn parsed<T: serde::de::DeserializeOwned>(connection: &mut Connection, query: &str) -> Result<Vec<T>> {
    let parse = |row: &crate::wire::Row| {
        serde_json::from_str(&row.get::<String>(0)?).map_err(|_| malformed("a table's definition"))
    };
    connection.rows(query)?.iter().map(parse).collect()
}

/// Those of the tables that exist, in the order of their names.
pub fn describe(
    connection: &mut Connection,
    tables: impl IntoIterator<Item = Oid>,
) -> Result<Vec<Description>> {
    let query = describing_sql(connection.version, &array(tables));
    parsed(connection, &format!("{query} ORDER BY n.nspname, c.relname"))
}

/// Those that `wanted` takes.
pub fn describe_all(
    connection: &mut Connection,
    wanted: impl Fn(Oid, &TableName) -> bool,
) -> Result<Vec<Description>> {
    let tables = list(connection)?.into_iter().filter(|(oid, name)| wanted(*oid, name));
    describe(connection, tables.map(|(oid, _)| oid))
}

/// These types, as far as they exist, and all that they are made of.
pub fn types(connection: &mut Connection, oids: impl IntoIterator<Item = Oid>) -> Result<Vec<Type>> {
    parsed(connection, &types_sql(&format!("SELECT unnest({})", array(oids))))
}

/// Those of the tables of which this login may not read every row.
pub fn unreadable<'a>(
    connection: &mut Connection,
    tables: impl Iterator<Item = &'a Description> + Clone,
) -> Result<Vec<Oid>> {
    let leaves = array(tables.clone().flat_map(|table| &table.leaves).map(|leaf| leaf.oid));
    let rows = connection.rows(&format!("SELECT oid FROM pg_class WHERE oid = ANY ({leaves}) AND (NOT ({MAY_READ}) OR row_security_active(oid))"))?;
    let denied = rows.iter().map(|row| row.get(0)).collect::<Result<HashSet<Oid>>>()?;
    Ok(tables
        .filter(|table| table.leaves.iter().any(|leaf| denied.contains(&leaf.oid)))
        .map(|table| table.oid)
        .collect())
}

/// For each table, those that its foreign keys refer to.
pub type Parents = HashMap<Oid, Vec<Oid>>;

pub fn parents(connection: &mut Connection) -> Result<Parents> {
    let query = "SELECT DISTINCT coalesce(pg_partition_root(conrelid)::oid, conrelid), coalesce(pg_partition_root(confrelid)::oid, confrelid) \
        FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 ORDER BY 1, 2";
    let mut parents = Parents::default();
    for row in connection.rows(query)? {
        parents.entry(row.get(0)?).or_default().push(row.get(1)?);
    }
    Ok(parents)
}

/// The order for a target that has the source's foreign keys. A cycle is broken anywhere.
pub fn parents_first<T>(tables: Vec<T>, oid_of: impl Fn(&T) -> Oid, parents: &Parents) -> Vec<T> {
    let mut stack: Vec<_> = tables.iter().rev().map(&oid_of).collect();
    let mut waiting: HashMap<_, _> = tables.into_iter().map(|table| (oid_of(&table), table)).collect();
    let (mut entered, mut ordered) = (HashSet::default(), Vec::new());
    while let Some(&oid) = stack.last() {
        if entered.insert(oid) {
            stack.extend(parents.get(&oid).into_iter().flatten().filter(|parent| !entered.contains(*parent)));
        } else {
            ordered.extend(stack.pop().and_then(|oid| waiting.remove(&oid)));
        }
    }
    ordered
}

/// The table that a partition belongs to now.
pub fn root_of(connection: &mut Connection, partition: Oid) -> Result<Option<Oid>> {
    connection.one(&format!("SELECT (SELECT pg_partition_root(oid)::oid FROM pg_class WHERE oid = {partition} AND relispartition)"))?.optional(0)
}

/// Whether a partition was made by the transaction that attached it, and has no row of that one.
pub fn was_attached_empty(connection: &mut Connection, leaf: &Leaf) -> Result<bool> {
    let query = format!(
        "SELECT t.xmin FROM pg_type t JOIN pg_inherits i ON i.inhrelid = t.typrelid AND i.xmin = t.xmin WHERE typrelid = {}",
        leaf.oid
    );
    let Some(row) = connection.rows(&query)?.pop() else { return Ok(false) };
    match connection.rows(&format!(
        "SELECT 1 FROM {} WHERE xmin = '{}' LIMIT 1",
        leaf.sql(),
        row.get::<u32>(0)?
    )) {
        Err(failure) if failure.is_refusal() => Ok(false),
        rows => Ok(rows?.is_empty()),
    }
}

/// It changes with any DDL that bears on a table, and costs far less than their descriptions.
pub const FINGERPRINT: &str = "WITH tables AS (SELECT oid, xmin FROM pg_class WHERE relkind IN ('r', 'p', 'c', 'f') AND relpersistence <> 't' AND oid >= 16384) \
    SELECT count(*) || '/' || coalesce(sum(xmin::text::int8), 0) FROM (SELECT xmin FROM tables \
    UNION ALL SELECT a.xmin FROM pg_attribute a JOIN tables ON oid = attrelid WHERE attnum > 0 \
    UNION ALL SELECT i.xmin FROM pg_index i JOIN tables ON oid = indrelid UNION ALL SELECT xmin FROM pg_inherits \
    UNION ALL SELECT xmin FROM pg_type WHERE typtype IN ('d', 'e', 'r') UNION ALL SELECT xmin FROM pg_enum \
    UNION ALL SELECT xmin FROM pg_namespace UNION ALL SELECT xmin FROM pg_event_trigger \
    UNION ALL SELECT xmin FROM pg_publication UNION ALL SELECT xmin FROM pg_publication_rel) AS versions";

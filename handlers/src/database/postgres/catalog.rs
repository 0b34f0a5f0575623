//! What PostgreSQL's catalog says of a table.

use trail::Result;
use trail::sql::quoted;

use crate::database::batch::quoted_list;
use crate::database::connection::Connection;
use crate::database::relation::{Features, Index, Link, Relation, TargetColumn};

/// The type that decides what a column keeps is a domain's base type, and for `money` a decimal. That takes a
/// fraction only where the locale is known to read a point. The last subquery keeps the server from planning it anew
/// for each table.
const COLUMNS: &str = "SELECT attname, format_type(atttypid, atttypmod), \
    (SELECT count(*) FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY(indkey)), \
    CASE WHEN type <> 'money'::regtype THEN format_type(type, modifier) \
        WHEN current_setting('lc_monetary') ~ '^(C|POSIX|en_US|en_GB)\\M' THEN 'numeric(19,2)' ELSE 'numeric(19,0)' END, \
    format_type(type, -1), (attgenerated <> '')::int, \
    nspname, coalesce(e.typname, t.typname), modifier, (e.oid IS NOT NULL)::int \
    FROM pg_attribute, LATERAL (WITH RECURSIVE base(type, modifier, depth) AS (SELECT atttypid, atttypmod, 0 UNION ALL \
        SELECT typbasetype, typtypmod, depth + 1 FROM base JOIN pg_type ON oid = type AND typtype = 'd') \
      SELECT type, modifier FROM base ORDER BY depth DESC LIMIT 1) AS base \
    JOIN pg_type t ON t.oid = type JOIN pg_namespace n ON n.oid = t.typnamespace \
    LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid \
    WHERE attrelid = (SELECT to_regclass($1)) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";
/// The lowest bit of `tgtype` marks a trigger for each row.
const KIND: &str = "SELECT (relkind NOT IN ('r', 'p') OR relhasrules OR EXISTS (SELECT FROM pg_trigger \
        WHERE tgrelid = ANY (c.oid || ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = c.oid)) \
        AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 1 = 1))::int, \
    (relkind = 'p' OR relhassubclass)::int FROM pg_class c WHERE oid = to_regclass($1)";
const INDEXES: &str = "SELECT c.relname, indisunique::int, (indpred IS NULL AND indimmediate AND indisvalid)::int, attname \
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid CROSS JOIN unnest(indkey) WITH ORDINALITY AS k(number, place) \
    LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number \
    WHERE indrelid = to_regclass($1) AND place <= indnkeyatts ORDER BY indexrelid, place";
/// A key of a partition counts for its table.
const LINKS: &str = "SELECT cs.nspname, c.relname, ps.nspname, p.relname, \
    translate(confupdtype::text, 'arcnd', 'NRCSS'), translate(confdeltype::text, 'arcnd', 'NRCSS'), \
    k.oid::text, ca.attname, pa.attname FROM pg_constraint k CROSS JOIN unnest(conkey, confkey) AS pair(child, parent) \
    JOIN pg_attribute ca ON ca.attrelid = conrelid AND ca.attnum = child \
    JOIN pg_attribute pa ON pa.attrelid = confrelid AND pa.attnum = parent \
    JOIN pg_class c ON c.oid = coalesce(pg_partition_root(conrelid), conrelid) \
    JOIN pg_class p ON p.oid = coalesce(pg_partition_root(confrelid), confrelid) \
    JOIN pg_namespace cs ON cs.oid = c.relnamespace JOIN pg_namespace ps ON ps.oid = p.relnamespace \
    WHERE contype = 'f' ORDER BY k.oid";

pub fn columns(connection: &mut dyn Connection, relation: &Relation) -> Result<Vec<Vec<String>>> {
    connection.rows(COLUMNS, &[&relation.sql()])
}

pub fn features(connection: &mut dyn Connection, relation: &Relation) -> Result<Features> {
    let kind = connection.first(KIND, &[&relation.sql()])?.unwrap_or_default();
    let [sees_each_change, has_partitions] = [0, 1].map(|at| kind.get(at).is_some_and(|flag| flag == "1"));
    let indexes = Index::from_rows(&connection.rows(INDEXES, &[&relation.sql()])?);
    Ok(Features { sees_each_change, has_partitions, indexes })
}

pub fn links(connection: &mut dyn Connection) -> Result<Vec<Link>> {
    Ok(Link::from_rows(&connection.rows(LINKS, &[])?))
}

pub fn drop_links(connection: &mut dyn Connection, relation: &Relation) -> Result<()> {
    let query = "SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint \
        WHERE contype = 'f' AND conparentid = 0 AND to_regclass($1) IN (conrelid, confrelid)";
    for statement in connection.rows(query, &[&relation.sql()])?.concat() {
        connection.script(&statement)?;
        tracing::info!("ran {statement}");
    }
    Ok(())
}

pub fn views(connection: &mut dyn Connection, relation: &Relation) -> Result<Vec<String>> {
    let query = "SELECT DISTINCT ev_class::regclass::text FROM pg_depend JOIN pg_rewrite r ON r.oid = objid \
        WHERE classid = 'pg_rewrite'::regclass AND refobjid = to_regclass($1) AND ev_class <> refobjid AND ev_type = '1'";
    Ok(connection.rows(query, &[&relation.sql()])?.concat())
}

pub fn set_key(
    connection: &mut dyn Connection,
    relation: &Relation,
    columns: &[TargetColumn],
    key: &[&str],
) -> Result<()> {
    let query = "SELECT conname FROM pg_constraint WHERE conrelid = to_regclass($1) AND contype = 'p'";
    let old = connection.first(query, &[&relation.sql()])?;
    let mut actions: Vec<_> = old.iter().map(|row| format!("DROP CONSTRAINT {}", quoted(&row[0]))).collect();
    let freed = columns.iter().filter(|column| column.is_key && !key.contains(&&*column.name));
    actions.extend(freed.map(|column| format!("ALTER COLUMN {} DROP NOT NULL", quoted(&column.name))));
    actions
        .extend((!key.is_empty()).then(|| format!("ADD PRIMARY KEY ({})", quoted_list(key.iter().copied()))));
    actions
        .iter()
        .try_for_each(|action| connection.script(&format!("ALTER TABLE {} {action}", relation.sql())))
}

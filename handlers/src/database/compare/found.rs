//! A table as the target has it, found by its name and read as text.

use trail::Result;
use trail::model::{Column, Dbms, TableDef, TableName};
use trail::sql::quoted;

use super::reading::Reading;
use crate::database::connection::Connection;

const POSTGRES_TABLES: &str = "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace \
    WHERE nspname::text = ANY (ARRAY[$1, $2]) AND relname = ANY (ARRAY[$3, $4]::name[]) AND relkind IN ('r', 'p', 'v', 'f') \
    ORDER BY nspname <> $1, relname <> $3";
/// A domain has the output function of its base type.
const POSTGRES_COLUMNS: &str = "SELECT attname, (SELECT b.typname FROM pg_type b WHERE b.typoutput = t.typoutput \
        AND b.typtype = 'b' AND b.typnamespace = 'pg_catalog'::regnamespace ORDER BY b.oid LIMIT 1), \
    (SELECT count(*) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey)) \
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";

pub struct Target {
    pub connection: Box<dyn Connection>,
    pub is_sqlite: bool,
    pub schema: Option<String>,
}

pub struct Found {
    pub sql: String,
    /// For each of the definition's columns. `None` if the target lacks it.
    pub columns: Vec<Option<(String, Reading)>>,
    /// The definition's columns that make the target's primary key, if it has them all.
    pub key: Vec<usize>,
}

/// A name of Oracle's in capitals is written in small letters, and the other way round.
fn swapped(name: &str, dbms: Dbms) -> String {
    if dbms == Dbms::Postgres {
        return name.to_owned();
    }
    match (
        name.bytes().any(|byte| byte.is_ascii_lowercase()),
        name.bytes().any(|byte| byte.is_ascii_uppercase()),
    ) {
        (false, _) => name.to_ascii_lowercase(),
        (true, false) => name.to_ascii_uppercase(),
        (true, true) => name.to_owned(),
    }
}

impl Target {
    fn locate(
        &mut self,
        TableName { owner, name, dbms, .. }: &TableName,
    ) -> Result<Option<(String, Vec<Vec<String>>)>> {
        if self.is_sqlite {
            let columns =
                self.connection.rows("SELECT name, type, pk FROM pragma_table_info($1)", &[name])?;
            return Ok((!columns.is_empty()).then(|| (quoted(name), columns)));
        }
        let owners = self
            .schema
            .as_ref()
            .map_or([swapped(owner, *dbms), owner.clone()], |schema| [schema.clone(), schema.clone()]);
        let kept = if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            name.clone()
        } else {
            swapped(name, *dbms)
        };
        let Some(row) = self
            .connection
            .first(POSTGRES_TABLES, &[&owners[0], &owners[1], &swapped(name, *dbms), &kept])?
        else {
            return Ok(None);
        };
        let sql = format!("{}.{}", quoted(&row[0]), quoted(&row[1]));
        self.connection.rows(POSTGRES_COLUMNS, &[&sql]).map(|columns| Some((sql, columns)))
    }

    pub fn find(&mut self, table: &TableDef) -> Result<Option<Found>> {
        let Some((sql, own)) = self.locate(&table.name)? else { return Ok(None) };
        let namesake = |name: &str| {
            let usual = if self.is_sqlite { name.to_owned() } else { swapped(name, table.name.dbms) };
            own.iter().filter(|row| row[0].eq_ignore_ascii_case(name)).min_by_key(|row| row[0] != usual)
        };
        let rows: Vec<_> = table.columns.iter().map(|column| namesake(&column.name)).collect();
        let mut key: Vec<_> =
            (0..rows.len()).filter(|index| rows[*index].is_some_and(|row| row[2] != "0")).collect();
        if key.len() < own.iter().filter(|row| row[2] != "0").count() {
            key.clear();
        }
        let reading = |kind: &str, source: &Column| match self.is_sqlite {
            true => Reading::in_sqlite(kind),
            false => Reading::in_postgres(kind, source),
        };
        let column = |(row, source): (&Option<&Vec<String>>, _)| {
            row.map(|row| (quoted(&row[0]), reading(&row[1], source)))
        };
        let columns = rows.iter().zip(&table.columns).map(column).collect();
        Ok(Some(Found { sql, columns, key }))
    }

    /// A column that the table lacks reads as NULL.
    pub fn each_row(
        &mut self,
        table: &Found,
        mut take: impl FnMut(Vec<Option<String>>) -> Result<()>,
    ) -> Result<()> {
        let as_text = |column: &Option<(String, Reading)>| match column {
            None => "CAST(NULL AS text)".to_owned(),
            Some((name, _)) if self.is_sqlite => {
                format!("CASE typeof({name}) WHEN 'blob' THEN '\\x' || lower(hex({name})) ELSE {name} END")
            }
            Some((name, Reading::Money)) => format!("{name}::numeric::text"),
            Some((name, Reading::MoneyArray)) => format!(
                r"regexp_replace({name}::numeric[]::text, '(?:(\.\d*[1-9])0*|\.0*)([,}}])', '\1\2', 'g')"
            ),
            Some((name, Reading::Interval)) => format!(
                "(12 * extract(year FROM {name}) + extract(month FROM {name})) || ' months ' || \
                 extract(epoch FROM {name} - date_trunc('month', {name})) || ' seconds'"
            ),
            Some((name, _)) => format!("CASE WHEN {name} IS NOT NULL THEN concat({name}) END"),
        };
        if !self.is_sqlite {
            self.connection.script("SET LOCAL IntervalStyle = iso_8601")?;
        }
        let query = format!(
            "SELECT {} FROM {}",
            table.columns.iter().map(as_text).collect::<Vec<_>>().join(", "),
            table.sql
        );
        self.connection.each_row(&query, &[], &mut |fields| {
            let read = |(field, column): (Option<Vec<u8>>, &Option<(String, Reading)>)| {
                Some(column.as_ref()?.1.of_text(&String::from_utf8_lossy(&field?)))
            };
            take(fields.into_iter().zip(&table.columns).map(read).collect())
        })
    }
}

//! Has the target find a row without reading the whole table, by an index that is made when it is first needed.

use trail::sql::quoted;
use trail::{Kind, Result};

use crate::database::connection::Connection;
use crate::database::relation::{Features, Relation, TargetColumn};
use crate::database::session::random;

const PREFIX: &str = "redotrail_find_";
/// So many tell nearly all rows apart.
const MOST_COLUMNS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finder {
    /// No row has been sought yet.
    Undecided,
    /// The planner has an index on the columns.
    Index,
    /// By an index on a digest of these columns, which a statement must spell out.
    Digest(Vec<usize>),
    Scan,
}

pub fn drop_own_indexes(connection: &mut dyn Connection, table: &Relation) -> Result<()> {
    let own = connection.features(table)?.indexes.into_iter().filter(|index| index.name.starts_with(PREFIX));
    own.into_iter().try_for_each(|index| {
        connection.script(&format!("DROP INDEX {}", Relation { name: index.name, ..table.clone() }.sql()))
    })
}

/// `sought` are the columns that find a row, each with its place in the source's table.
pub fn choose(
    connection: &mut dyn Connection,
    (table, features): (&Relation, &Features),
    sought: &[(usize, &TargetColumn)],
    has_key: bool,
) -> Result<Finder> {
    let is_sought = |name: &String| sought.iter().any(|(_, column)| column.name == *name);
    let serves = |index: &crate::database::relation::Index| match index.is_unique || !has_key {
        true => index.is_unique && index.columns.iter().all(is_sought),
        false => index.columns.get(..sought.len()).is_some_and(|first| first.iter().all(is_sought)),
    };
    if features.indexes.iter().any(serves) {
        return Ok(Finder::Index);
    }
    // PostgreSQL has no hash function for `money`.
    let usable =
        sought.iter().filter(|(_, column)| column.is_comparable && column.cast != "money").take(MOST_COLUMNS);
    let (places, names): (Vec<_>, Vec<_>) =
        usable.map(|(place, column)| (*place, quoted(&column.name))).unzip();
    let digest = connection.dialect().digest(&names).filter(|_| !has_key);
    let finder = if digest.is_some() { Finder::Digest(places) } else { Finder::Index };
    let terms = digest.unwrap_or_else(|| names.join(", "));
    let stem = format!("{PREFIX}{:08x}", crc32fast::hash(terms.as_bytes()));
    if names.is_empty() || features.indexes.iter().any(|index| index.name.starts_with(&stem)) {
        return Ok(if names.is_empty() { Finder::Scan } else { finder });
    }
    // The name stays with a table that is renamed, so its successor's needs another.
    let statement = format!("CREATE INDEX {stem}_{:08x} ON {} ({terms})", random()? as u32, table.sql());
    connection.run_deferred_checks()?;
    connection.script("SAVEPOINT redotrail_index")?;
    match drop_own_indexes(connection, table).and_then(|()| connection.script(&statement)) {
        Ok(()) => {
            tracing::info!("made an index on {}, which had none to find a row by", table.sql());
            connection.script("RELEASE redotrail_index").map(|()| finder)
        }
        Err(error) if matches!(error.kind(), Kind::Service | Kind::Data) => {
            tracing::warn!(
                "each update or delete may read all of {}, as it cannot be indexed: {}",
                table.sql(),
                error.message()
            );
            connection.script("ROLLBACK TO redotrail_index; RELEASE redotrail_index").map(|()| Finder::Scan)
        }
        Err(error) => Err(error),
    }
}

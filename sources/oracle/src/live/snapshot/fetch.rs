//! Reads single rows by flashback query, for `FULLROWS (MISSING FETCH)`.

use extract::full_rows::{Fetch, Wanted};
use params::SourceSettings;
use trail::Result;
use trail::model::{RowBuf, Value};

use super::query::{TableReader, bound};
use crate::live::driver::Bind;
use crate::live::session::{Session, quoted};

pub(in crate::live) fn fetcher(mut session: Session, settings: &SourceSettings) -> Fetch {
    let without_lobs = SourceSettings { captures_lobs: false, ..settings.clone() };
    let settings = settings.clone();
    Box::new(move |wanted| {
        let table = &wanted.table.name;
        fetch(&mut session, if wanted.with_lobs { &settings } else { &without_lobs }, &wanted).map_err(
            |error| {
                let hint = error.next_step().map(|hint| format!("{hint} ")).unwrap_or_default();
                error
                    .at(format_args!("FULLROWS cannot fetch a row of {table}"))
                    .hint(format!("{hint}To go on without it, write FULLROWS (MISSING PARTIAL)."))
            },
        )
    })
}

/// No earlier change of its transaction touched the row, or the store would have it. So it is as it stood
/// just before the commit.
fn fetch(session: &mut Session, settings: &SourceSettings, wanted: &Wanted<'_>) -> Result<Option<RowBuf>> {
    let Some(terms) =
        by_key(wanted).or_else(|| Some(vec![("t.ROWID = :key0".into(), wanted.change.row_id?.to_string())]))
    else {
        return Ok(None);
    };
    let names: Vec<_> = (0..terms.len()).map(|index| format!("key{index}")).collect();
    let mut binds = vec![("scn", Bind::Number(wanted.committed.0.saturating_sub(1)))];
    binds.extend(names.iter().zip(&terms).map(|(name, (_, value))| (name.as_str(), Bind::Text(value))));
    let conditions: Vec<_> = terms.iter().map(|(condition, _)| condition.as_str()).collect();
    let mut reader = TableReader::new(wanted.table, settings);
    session.enter(wanted.table.name.catalog.as_deref())?;
    let sql = format!("{} WHERE {} FETCH NEXT 2 ROWS ONLY", reader.select(), conditions.join(" AND "));
    // The columns of KEYCOLS may not tell rows apart.
    match &session.rows(&sql, &binds)?[..] {
        [only] => reader.row(only).map(Some),
        _ => Ok(None),
    }
}

/// A condition and the text of its bind for each column of the key, if all can be bound.
fn by_key(Wanted { table, change, .. }: &Wanted<'_>) -> Option<Vec<(String, String)>> {
    let term = |(index, column): (usize, &usize)| {
        let text = match change.before?.get(*column) {
            Value::Null => return None,
            time @ Value::Date(_) => time.to_string().replace('T', " "),
            Value::Timestamp(time) => {
                format!("{}.{:09}", Value::Date(trail::model::DateTime { nanos: 0, ..time }), time.nanos)
                    .replace('T', " ")
            }
            value => value.to_string(),
        };
        let column = &table.columns[*column];
        Some((
            format!("t.{} = {}", quoted(&column.name), bound(&column.data_type, &format!("key{index}"))?),
            text,
        ))
    };
    table.key.iter().enumerate().map(term).collect::<Option<Vec<_>>>().filter(|terms| !terms.is_empty())
}

//! Follows exported DDL that no trail gets, since it commits before the start or is on a table that is not selected.

use ddl::{Ddl, Statement};
use extract::Emitter;
use trail::model::{Change, Op, Scn, TableName};
use trail::{Error, Result};

use super::schema_change::{Effect, Follower};
use crate::catalog::{Catalog, NoDictionary, TableId};

/// `is_captured` says whether an earlier start would have published it.
pub(crate) fn follow_unpublished(
    (catalog, out): (&mut Catalog, &mut Emitter),
    (id, parsed): (TableId, &Result<Statement>),
    commit_scn: Scn,
    is_captured: bool,
) -> Result<()> {
    let mut follower = Follower { catalog, dictionary: &mut NoDictionary, commit_scn, is_published: false };
    match parsed.as_ref().map_err(Error::clone).and_then(|statement| follow(&mut follower, statement, id)) {
        // Protected rows may have gone to another name.
        Ok(effects) if is_captured => {
            for (op, def, schema) in effects {
                out.follow_ddl(&def, &Change { schema, ..Change::new(op, commit_scn) })?;
            }
        }
        Err(error) if catalog.find(id, &mut NoDictionary)?.is_some() => tracing::warn!(
            "{} keeps its definition at SCN {commit_scn}: {}. If that DDL has changed a column or the key, change the \
             table in the script.",
            catalog.name(id),
            error.message()
        ),
        _ => {}
    }
    Ok(())
}

fn follow(follower: &mut Follower<'_>, statement: &Statement, id: TableId) -> Result<Vec<Effect>> {
    let newer = newer_in_script(follower.catalog, statement, id)?;
    if newer.is_empty() {
        return follower.apply(statement, id);
    }
    let def = follower.last_definition(id)?;
    if newer.iter().any(|id| follower.catalog.is_selected(*id)) {
        let (name, scn) = (&def.name, follower.commit_scn);
        tracing::warn!(
            "{name}: DDL at SCN {scn} does not fit the script, so the script is taken to include it"
        );
    }
    // The script then includes all earlier DDL too, which must not count twice.
    newer.into_iter().for_each(|id| follower.catalog.redefine(id, None));
    let changes = statement.schema_changes(&def);
    Ok(vec![(Op::Ddl, def, changes)])
}

/// The tables whose script must be newer than the statement, since Oracle would have refused it otherwise.
fn newer_in_script(catalog: &mut Catalog, statement: &Statement, id: TableId) -> Result<Vec<TableId>> {
    let name = catalog.name(id).clone();
    Ok(match &statement.ddl {
        Ok(Ddl::Alter(alterations)) => {
            let is_newer = catalog.in_script(&name).is_some_and(|script| !script.admits(alterations))
                && catalog.find(id, &mut NoDictionary)?.is_some_and(|known| !known.table.admits(alterations));
            Vec::from_iter(is_newer.then_some(id))
        }
        Ok(Ddl::Rename(to)) => {
            let to = TableName { name: to.clone(), ..name };
            if catalog.in_script(&to).is_none() || catalog.departed.has_left(&to, Scn(0)) {
                return Ok(Vec::new());
            }
            vec![id, catalog.id(to.catalog.as_deref(), &to.owner, &to.name)]
        }
        _ => Vec::new(),
    })
}

//! Loads single tables again, as of the SCN that mining has reached. So each of a table's changes is written
//! either before its reset or after its rows, and none is passed over.

use extract::{Emitter, reload};
use groups::{GroupName, Home};
use params::{Params, Selection};
use trail::Result;
use trail::model::{Scn, TableName, UtcTime};

use super::Load;
use crate::catalog::Dictionary;
use crate::live::database::{self, Database};
use crate::live::dictionary::{Listed, list_tables};
use crate::live::session::Session;
use crate::live::{Connector, Link, Live, credentials, selections};

/// `extract reload`. Says what it has asked for.
pub fn request_reload(home: &Home, (group, params): (&GroupName, &Params), pattern: &str) -> Result<String> {
    request(home, (group, params), &credentials(home, params)?, pattern)
}

pub(in crate::live) fn request(
    home: &Home,
    (group, params): (&GroupName, &Params),
    connector: &dyn Connector,
    pattern: &str,
) -> Result<String> {
    let (wanted, session) = (Selection::from_patterns(&[pattern])?, &mut Session::open(connector)?);
    let containers = Database::read(session)?.containers(session, &selections(params))?;
    let listed = list_tables(session, &containers, &selections(params))?.into_iter().map(|table| table.name);
    reload::request(home, group, (pattern, listed.filter(|table| wanted.selects(table)).collect()))
}

impl Live<'_> {
    /// Call it when every commit up to `scn` is written, and no later one.
    pub(in crate::live) fn begin_reloads(
        &mut self,
        out: &mut Emitter,
        link: &mut Link,
        (scn, time): (Scn, UtcTime),
    ) -> Result<()> {
        let group = self.params.name.as_deref().map(str::parse::<GroupName>).transpose()?;
        let mut tables: Vec<TableName> = reload::pending(self, out, group.as_ref())?;
        tables
            .retain(|name| self.capture.catalog.reloads.postponed.get(name).is_none_or(|seen| *seen <= scn));
        if tables.is_empty() {
            return Ok(());
        }
        let listed = self.list_tables(link)?;
        let now = database::now(&mut link.miner.session)?.scn;
        for name in &tables {
            let found = listed.iter().find(|table| table.name == *name);
            let is_renamed = |table: &Listed| {
                table.name != *name && self.miner.tables.objects.names.get(&table.number()) == Some(name)
            };
            // A renaming that is still to be mined hands the reload on.
            let may_move =
                found.is_none() || self.settings.reloads_unlogged_rows && listed.iter().any(is_renamed);
            let postponed = &mut self.capture.catalog.reloads.postponed;
            if postponed.remove(name).is_none() && may_move && scn < now {
                postponed.insert(name.clone(), now);
                continue;
            }
            match found {
                Some(table) => {
                    if self.is_stranger(table) {
                        let (id, definition) = (self.table_id(name), link.catalog.table(name)?);
                        self.capture.catalog.set(id, definition);
                        self.miner.tables.forget(|known| known == name);
                        self.miner.tables.take_up(table.container, &table.objects, name);
                    }
                    tracing::info!("{name} is loaded again as of SCN {scn}, after a truncate that resets it");
                    self.capture.catalog.orders.forget(name);
                    self.reset(out, link, name, (scn, time))?;
                    Load::new(table, scn, time).store(out);
                }
                None => tracing::warn!(
                    "{name} is not loaded again, as it has been dropped or renamed, or is not selected"
                ),
            }
            reload::forget(out, name);
            self.capture.catalog.store(out);
        }
        self.checkpoint(out)
    }
}

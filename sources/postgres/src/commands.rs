//! `extract reload`, and what `extract delete` frees on the server.

use bincode::{Decode, Encode};
use extract::reload;
use groups::{Folder, GroupName, Home, Program, Stop};
use params::{Params, Selection};
use trail::sql::quoted;
use trail::{CheckpointFile, Error, Result, Stored, disk};

use crate::capture::selections;
use crate::catalog;
use crate::login::{self, Names};
use crate::publication::{Maker, Publication};
use crate::slot::{self, Slot, System};
use crate::wire::{Connection, Failure, Purpose};

/// What a group has on a server. Another home's group of the same name must not drop that.
#[derive(Debug, PartialEq, Encode, Decode)]
pub struct Holding {
    pub names: Names,
    pub system: u64,
}

impl Stored for Holding {
    const NAME: &'static str = "extract's record of its replication slot";
    const TAG: [u8; 4] = *b"XPGS";
    const VERSION: u16 = 1;
}

impl Holding {
    fn file(home: &Home, group: &GroupName) -> CheckpointFile<Self> {
        CheckpointFile::new(disk::os(), home.group_file(Folder::Checkpoints, group, "slot"))
    }

    pub fn load(home: &Home, group: &GroupName) -> Result<Option<Self>> {
        Self::file(home, group).load()
    }

    pub fn store(&self, home: &Home, group: &GroupName) -> Result<()> {
        if Self::load(home, group)?.as_ref() == Some(self) {
            Ok(())
        } else {
            Self::file(home, group).store(self)
        }
    }

    /// Returns what is dropped, and what is left.
    fn drop_from_server(&self, home: &Home, group: &GroupName) -> Result<String> {
        let params = home.parameters_of(Program::Extract, group)?;
        let (server, Names { slot, publication }) = (login::server(home, &params, None)?, &self.names);
        let mut connection = Connection::open(&server, Purpose::Replication, &Stop::default())?;
        let is_ours = System::identify(&mut connection)?.id == self.system;
        if !is_ours || Slot::find(&mut connection, slot)?.is_some_and(|slot| !slot.is_usable) {
            return Err(Error::usage(format!("{server} is not the database that the group has read")));
        }
        slot::drop(&mut connection, slot)?;
        let dropping = format!("DROP PUBLICATION {}", quoted(publication));
        let rest = match Publication::find(&mut connection, &self.names)? {
            None => String::new(),
            Some(found) if found.maker != Maker::ThisGroup => {
                format!(" The publication {publication} was not made for it, and stays.")
            }
            Some(_) => match connection.run(&dropping) {
                Err(failure) if failure.is(Failure::DENIED) => {
                    format!(" The publication's owner must run: {dropping}")
                }
                outcome => outcome.map(|()| format!(" Dropped the publication {publication}."))?,
            },
        };
        Ok(format!("Dropped the replication slot {slot}.{rest}"))
    }
}

/// For a group that is being deleted. Says what has become of its slot, if it has one.
pub fn release(home: &Home, group: &GroupName, keeps_slot: bool) -> Result<Option<String>> {
    let Some(holding) = Holding::load(home, group)? else { return Ok(None) };
    let slot = &holding.names.slot;
    let reply = match keeps_slot {
        true => format!("The replication slot {slot} stays, and holds back the server's log until it is read or dropped."),
        false => holding.drop_from_server(home, group).map_err(|error| {
            error.at(format_args!("the replication slot {slot} cannot be dropped")).hint(format!(
                "Try again when the SOURCEDB of dirprm/{0}.prm can be reached, and no one reads the slot. `extract delete {0} --keep-slot` \
                 leaves it, and the server then keeps its log for ever.",
                group.lower()
            ))
        })?,
    };
    Holding::file(home, group).remove().map(|()| Some(reply))
}

/// Says what it has asked for.
pub fn request_reload(home: &Home, (group, params): (&GroupName, &Params), pattern: &str) -> Result<String> {
    let (wanted, server) = (Selection::from_patterns(&[pattern])?, login::server(home, params, None)?);
    let listed = catalog::list(&mut Connection::open(&server, Purpose::Queries, &Stop::default())?)?
        .into_iter()
        .map(|(_, name)| name);
    let selections = selections(params);
    let tables = listed
        .filter(|table| wanted.selects(table) && selections.iter().any(|selection| selection.selects(table)));
    reload::request(home, group, (pattern, tables.collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let names = Names { slot: "redotrail_epg".into(), publication: "shop".into() };
        testkit::assert_sample("postgres-slot-1", &[Holding { names, system: 7 }]);
    }
}

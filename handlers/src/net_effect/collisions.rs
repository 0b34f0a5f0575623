//! Adds a change to a run while asking the target for each key, with the rules of `HANDLECOLLISIONS`.

use foldhash::HashSet;
use trail::model::{Change, Op};
use trail::{Error, Result};

use super::{Added, Input, NetEffect, Probe};
use crate::TableId;

/// For a row whose values `HANDLECOLLISIONS` would have to guess.
pub fn collision(error: Error) -> Error {
    error.at("HANDLECOLLISIONS cannot tell whether the target has had this change of a key").hint(
        "Give this group whole rows, with FULLROWS (LOBS) in an extract or pump before it. Or load the table again, \
         with `extract reload`.",
    )
}

/// Under `HANDLECOLLISIONS`, the tables in which this transaction has changed a key without giving the whole row.
/// If some of those rows were there and some not, the target may have had the changes, and the wrong rows would move.
#[derive(Default)]
pub struct Doubts {
    found: HashSet<TableId>,
    missing: HashSet<TableId>,
}

impl Doubts {
    #[cfg(feature = "iceberg")]
    pub fn forget(&mut self, table: TableId) {
        self.found.remove(&table);
        self.missing.remove(&table);
    }

    /// `is_whole` tells whether an update has all the columns of an insert. The inner error is a refusal.
    pub fn add(
        &mut self,
        net: &mut NetEffect<()>,
        (input, is_whole): (Input<'_>, bool),
        probe: Probe<'_>,
    ) -> Result<Result<Added<()>>> {
        let Input { table, identity, change, expects_duplicates, .. } = input;
        let is_doubtful = expects_duplicates && !is_whole && identity.moves(change);
        let doubt = || {
            Ok(Err(collision(Error::data(
                "of the rows whose keys this transaction changes, some are there and some are not",
            ))))
        };
        if is_doubtful && self.missing.contains(&table) && probe(change.before.unwrap_or_default())? {
            return doubt();
        }
        let mut added = net.add(input, (), Some(&mut *probe))?;
        if added == Added::Missing && expects_duplicates && is_whole {
            let insert = Change { op: Op::Insert, before: None, ..change.clone() };
            added = net.add(Input { change: &insert, ..input }, (), Some(probe))?;
        }
        match added {
            Added::Missing if is_doubtful && self.found.contains(&table) => return doubt(),
            Added::Missing => self.missing.extend(is_doubtful.then_some(table)),
            Added::Plainly | Added::ByGuess(()) => self.found.extend(is_doubtful.then_some(table)),
            _ => {}
        }
        Ok(Ok(added))
    }
}

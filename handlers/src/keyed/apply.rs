//! Applies a change to the rows that were read for it.

use foldhash::HashMap;
use trail::model::Op;
use trail::{Error, Position, Result};

use super::field::size_of;
use super::plan::{NewRow, Plan, Step};
use super::rows::{Address, Held, Rows};
use super::store::{Layout, Store};
use crate::net_effect::collision;
use crate::{TableId, Written, row_faults};

/// Under `HANDLECOLLISIONS`: whether the row was there, for each table in which this transaction has changed a key
/// without giving the whole row.
pub type Doubts = HashMap<TableId, bool>;

impl Step {
    pub fn addresses(&self, plan: &Plan) -> impl Iterator<Item = Address> {
        let keys = self.old.iter().map(|(key, _)| key).chain(self.new.iter().map(|new| &new.key));
        keys.map(|key| (plan.name.clone(), key.clone()))
    }

    /// Unless it is taken, the rows are as they were.
    pub fn apply(self, plan: &Plan, layout: &dyn Layout, rows: &mut Rows, doubts: &mut Doubts) -> Written {
        let (handles_collisions, address) =
            (plan.policy.handles_collisions, |key: &str| (plan.name.clone(), key.to_owned()));
        let moves = self.old.as_ref().zip(self.new.as_ref()).is_some_and(|((old, _), new)| *old != new.key);
        let is_whole = self.new.as_ref().is_some_and(|new| new.is_whole);
        let mut found = None;
        if let Some((key, before)) = &self.old {
            // Of two rows that look alike, the older is the one that has still to leave.
            let unlikeness = |(_, held): &(usize, &Held)| {
                let by_row_id =
                    held.row_id.zip(self.row_id).map_or(1, |(own, other)| if own == other { 0 } else { 2 });
                (plan.contradicts(layout, &held.fields, before.as_row()), by_row_id)
            };
            let from = address(key);
            let index = match rows.holders(&from) {
                [_] => Some(0),
                holders => holders.iter().enumerate().min_by_key(unlikeness).map(|(index, _)| index),
            };
            if handles_collisions
                && moves
                && !is_whole
                && *doubts.entry(self.table).or_insert(index.is_some()) != index.is_some()
            {
                let cause =
                    "of the rows whose keys this transaction changes, some are there and some are not";
                return Written::Rejected(collision(Error::data(cause)));
            }
            match index {
                Some(index) => found = Some((from, index)),
                None if !handles_collisions => return Written::Rejected(row_faults::missing(shown(key))),
                None if !is_whole => {
                    return Written::Discarded(row_faults::missing(shown(key)).at("HANDLECOLLISIONS"));
                }
                None => {}
            }
        }
        let Some(NewRow { key, fields: changed, blanks, .. }) = self.new else {
            found
                .into_iter()
                .for_each(|(from, index)| _ = rows.change(&from, |holders| holders.remove(index)));
            return Written::Taken;
        };
        let base = found.as_ref().map(|(from, index)| &rows.holders(from)[*index]);
        let mut fields = base.map(|held| held.fields.clone()).unwrap_or_default();
        fields.extend(changed);
        blanks.iter().for_each(|name| _ = fields.shift_remove(name));
        if let Err(error) = layout.check_row(&key, &fields) {
            return Written::Rejected(error);
        }
        let (to, row_id) = (address(&key), self.row_id.or(base.and_then(|held| held.row_id)));
        let grown = size_of(&fields).saturating_sub(base.map_or(0, |held| size_of(&held.fields)));
        if let Some((_, index)) = found.as_ref().filter(|_| !moves) {
            rows.bytes += grown;
            rows.change(&to, |holders| (holders[*index].fields, holders[*index].row_id) = (fields, row_id));
            return Written::Taken;
        }
        let overwrites = handles_collisions && !moves;
        // What waits is refused only at the cost of a new start, which `REPERROR` would pay for each row.
        let may_wait = self.op != Op::Read
            && (handles_collisions || !self.is_last && (moves || !plan.policy.gives_up_rows));
        if !overwrites && !may_wait && !rows.holders(&to).is_empty() {
            return Written::Rejected(duplicate(&key));
        }
        found.into_iter().for_each(|(from, index)| _ = rows.change(&from, |holders| holders.remove(index)));
        rows.bytes += size_of(&fields);
        rows.change(&to, |holders| {
            holders.retain(|_| !overwrites);
            holders.push(Held {
                fields,
                row_id,
                arrival: Some((self.position, self.table)),
                came_whole: is_whole,
            });
        });
        Written::Taken
    }
}

/// A key that two rows have when their transaction ends, and the change that brought the second if that is not committed.
pub type Clash = (Error, Option<(Position, TableId)>);

pub fn end_transaction(rows: &mut Rows, store: &mut dyn Store, plans: &[Plan]) -> Result<Option<Clash>> {
    while let Some(address) = rows.next_crowded(store)? {
        let last = rows.holders(&address).last().expect("it has several");
        // After a start inside the transaction, its table may not have been met again.
        let plan = plans.iter().rfind(|plan| plan.name == address.0).or(plans.last());
        let error = duplicate(&address.1).at(&address.0);
        let error = match (plan.is_some_and(|plan| plan.policy.handles_collisions), last.came_whole) {
            (true, true) => {
                rows.change(&address, |holders| drop(holders.drain(..holders.len() - 1)));
                continue;
            }
            (true, false) => collision(error),
            (false, _) if last.arrival.is_some() => error,
            (false, _) => error.hint(
                "The second row waits to take its place. Remove the one that the table has, and start again.",
            ),
        };
        return Ok(Some((error, last.arrival)));
    }
    Ok(None)
}

fn shown(key: &str) -> String {
    format!("the key `{}`", key.escape_debug())
}

fn duplicate(key: &str) -> Error {
    row_faults::duplicate(shown(key), Error::data("the table has a row with that key"))
}

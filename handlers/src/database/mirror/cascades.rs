//! What the target's foreign keys may have done ahead of the trail, in the current source transaction.
//!
//! PostgreSQL logs a cascade after its cause. A target with the same foreign key has run its own by then. A net effect
//! that holds both puts the children first. A trigger needs each change in its turn, so there the rows that are gone
//! already must be excused.

use foldhash::{HashMap, HashSet};
use trail::model::{Change, Op, RowBuf};
use trail::{Collision, Error, Position};

use super::links::Links;
use super::plan::Plan;
use crate::database::handler::cells;
use crate::database::relation::{Link, ReferentialAction};
use crate::{Operation, TableId, Written};

pub const HINT: &str = "A foreign key in the target cascades or sets columns, and has changed rows ahead of the trail, \
    which has those changes too. Between mirrored tables, make such keys NO ACTION DEFERRABLE INITIALLY DEFERRED, and \
    start again. In SQLite, copy the rows to a new table that has such keys, and give it the name.";

/// What actions may have done to one table.
#[derive(Default)]
struct Reach {
    has_deletes: bool,
    set_columns: HashSet<String>,
}

#[derive(Default)]
pub struct Cascades {
    /// By [`Plan::name`].
    tables: HashMap<String, Reach>,
    /// The keys of rows that were gone when their update came. The transaction must still delete them.
    owed: HashMap<(TableId, Vec<u8>), Position>,
}

impl Cascades {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty()
    }

    pub fn reaches(&self, plan: &Plan) -> bool {
        self.tables.contains_key(&plan.name)
    }

    /// Takes note of what the change will set off.
    pub fn follow(&mut self, links: &Links, plan: &Plan, change: &Change<'_>) {
        match change.op {
            Op::Delete => self.follow_delete(links, &plan.name),
            Op::Update => self.follow_update(links, &plan.name, &|column| may_change(plan, change, column)),
            _ => {}
        }
    }

    fn follow_delete(&mut self, links: &Links, table: &str) {
        for (child, link) in links.to(table) {
            match link.on_delete {
                ReferentialAction::Cascade => {
                    if !std::mem::replace(&mut self.of(child).has_deletes, true) {
                        self.follow_delete(links, child);
                    }
                }
                ReferentialAction::Set => self.set(links, child, link),
                ReferentialAction::NoAction | ReferentialAction::Restrict => {}
            }
        }
    }

    fn follow_update(&mut self, links: &Links, table: &str, may_change: &dyn Fn(&str) -> bool) {
        for (child, link) in links.to(table) {
            if link.on_update.changes_rows() && link.columns.iter().any(|(_, referred)| may_change(referred))
            {
                self.set(links, child, link);
            }
        }
    }

    fn set(&mut self, links: &Links, child: &str, link: &Link) {
        for (column, _) in &link.columns {
            if self.of(child).set_columns.insert(column.clone()) {
                self.follow_update(links, child, &|referred| referred == column);
            }
        }
    }

    fn of(&mut self, table: &str) -> &mut Reach {
        self.tables.entry(table.to_owned()).or_default()
    }

    /// Turns the refusal of a missing row into a success, if a cascade has deleted the row and the source does so too.
    pub fn excuse(&mut self, plan: &Plan, operation: &Operation<'_>, refusal: Error) -> Written {
        let is_missing = refusal.collision() == Some(Collision::MissingRow);
        let Some(reach) = self.tables.get(&plan.name).filter(|_| is_missing) else {
            return Written::Rejected(refusal);
        };
        // Such a row may still be there, under other values.
        if plan.identifying().any(|(_, column)| reach.set_columns.contains(&column.name)) {
            return Written::Rejected(refusal.hint(HINT));
        }
        let (change, mut key) = (operation.change, RowBuf::default());
        if !reach.has_deletes || change.op == Op::Update && plan.identity.moves(change) {
            return Written::Rejected(refusal);
        }
        plan.identity.write_key(change.before.or(change.after).unwrap_or_default(), &mut key);
        let row = (plan.id, key.as_row().as_bytes().to_vec());
        match change.op {
            Op::Delete => _ = self.owed.remove(&row),
            _ => _ = self.owed.entry(row).or_insert(operation.position),
        }
        Written::Taken
    }

    /// The first update of a missing row that no delete has followed, with that row's key.
    pub fn first_owed(&self) -> Option<(Position, TableId, &[u8])> {
        let all = self.owed.iter().map(|((table, key), position)| (*position, *table, key.as_slice()));
        all.min_by_key(|(position, ..)| *position)
    }
}

/// A column whose old value is not logged may have changed, unless it is in the key.
fn may_change(plan: &Plan, change: &Change<'_>, column: &str) -> bool {
    let mut all = plan.columns.iter().zip(cells(change.before).zip(cells(change.after))).enumerate();
    all.any(|(index, (own, (old, new)))| {
        let stays = new.is_absent() || old == new || old.is_absent() && plan.identity.identifies(index);
        !stays && own.name == column
    })
}

//! What one handler holds or was given, and so which changes it lacks.

use std::collections::{BTreeMap, BTreeSet};

use handlers::{Backlog, PassedTable, StoredPosition, Unselected};
use mapping::IDLE_PATIENCE;
use params::PatternId;
use trail::model::{TableName, Transaction, UtcTime};
use trail::{Bookmark, ChangeHash, Place, Position};

/// A backlog goes into every commit, so it lists only so many tables; and more if a typo seems to be the cause.
const USUAL_TABLES: usize = 256;
pub const SUSPECTED_TABLES: usize = 4096;

#[derive(Clone)]
pub struct Progress {
    /// The end of all that it has or was given, but for the open transaction.
    pub reached: StoredPosition,
}

/// A change that no statement selects, while some statements have never selected anything.
pub struct PassedOver {
    pub table: TableName,
    pub position: Position,
    pub index: u64,
    pub meant_by: Option<PatternId>,
    pub idle: BTreeSet<PatternId>,
    pub are_all_idle: bool,
}

impl Progress {
    #[inline]
    pub fn lacks(
        &self,
        transaction: &Transaction,
        table: &TableName,
        position: Position,
        index: u64,
    ) -> bool {
        position >= self.reached.at.next || self.backlog_with(transaction, table, position, index).is_some()
    }

    fn backlog_with(
        &self,
        transaction: &Transaction,
        table: &TableName,
        at: Position,
        index: u64,
    ) -> Option<&Backlog> {
        let is_passed = |&PassedTable { first: (scn, xid, first), .. }: &PassedTable| {
            transaction.commit_scn >= scn
                && (index >= first || (transaction.commit_scn, transaction.xid.key()) != (scn, xid))
        };
        let has_it =
            |backlog: &&Backlog| at >= backlog.from.next && backlog.tables.get(table).is_some_and(is_passed);
        self.reached.catching_up.iter().find(has_it)
    }

    /// Whether the transaction that ends there is new to it, even if none of its changes is.
    pub fn lacks_end(&self, end: Position) -> bool {
        end > self.reached.at.next
    }

    /// `end` lies after the transaction.
    #[inline]
    pub fn end(&mut self, transaction: &Transaction, first_change: Option<ChangeHash>, end: Place) {
        if self.lacks_end(end.position) {
            self.reached.last_commit = Some((transaction.commit_scn, transaction.commit_time));
        }
        self.move_to(end, |bookmark| bookmark.pass(transaction, first_change, end));
    }

    /// It has all of the open transaction before the change with this index.
    pub fn split(
        &mut self,
        transaction: &Transaction,
        first_change: Option<ChangeHash>,
        index: u64,
        to: Place,
    ) {
        self.move_to(to, |bookmark| bookmark.pass_part(transaction, first_change, index, to));
    }

    /// Moves on over records that hold no change.
    pub fn pass_to(&mut self, to: Place) {
        self.move_to(to, |bookmark| bookmark.pass_to(to));
    }

    /// Moves on over a transaction that lies before the time or SCN at which the group was told to begin.
    pub fn skip_to(&mut self, to: Place) {
        self.move_to(to, |bookmark| bookmark.skip_to(to));
    }

    #[inline]
    fn move_to(&mut self, to: Place, step: impl Fn(&mut Bookmark)) {
        let StoredPosition { at, catching_up, .. } = &mut self.reached;
        if to.position >= at.next {
            catching_up.clear();
        }
        let bookmarks = catching_up.iter_mut().map(|backlog| &mut backlog.from).chain([at]);
        bookmarks.filter(|bookmark| bookmark.next < to.position).for_each(step);
    }

    /// Keeps the way back to a change of the open transaction.
    pub fn pass_over(&mut self, transaction: &Transaction, change: &PassedOver) {
        let &PassedOver { ref table, position, index, meant_by, are_all_idle, .. } = change;
        let from = match self.backlog_with(transaction, table, position, index) {
            Some(backlog) => backlog.from.clone(),
            None if position >= self.reached.at.next => self.reached.at.clone(),
            None => return,
        };
        let Unselected { backlog, .. } = &mut **self.reached.unselected.get_or_insert_with(|| {
            let backlog = Backlog { from: from.clone(), tables: BTreeMap::new() };
            Box::new(Unselected { backlog, since: UtcTime::now(), idle: change.idle.clone(), are_all_idle })
        });
        if from.next < backlog.from.next {
            backlog.from = from;
        }
        let room = if are_all_idle || meant_by.is_some() { SUSPECTED_TABLES } else { USUAL_TABLES };
        if backlog.tables.len() < room {
            let first = (transaction.commit_scn, transaction.xid.key(), index);
            backlog.tables.entry(table.clone()).or_insert(PassedTable { first, meant_by });
        }
    }

    /// These statements have selected their first change, so they have no typo.
    pub fn trust(&mut self, statements: &[PatternId]) {
        self.reached.unselected.take_if(|unselected| {
            unselected.are_all_idle = false;
            unselected.idle.retain(|id| !statements.contains(id));
            unselected.idle.is_empty()
        });
    }

    /// Gives up a way back that nobody has taken for long. Says whether it had held the trail.
    pub fn expire(&mut self) -> bool {
        let is_old =
            |unselected: &mut Box<Unselected>| UtcTime::now().since(unselected.since) > IDLE_PATIENCE;
        self.reached.unselected.take_if(is_old).is_some_and(|unselected| unselected.holds_trail())
    }
}

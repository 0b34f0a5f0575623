//! What one handler holds or was given, and so which changes it lacks.

use handlers::{Missed, StoredPosition};
use trail::model::{TableName, Transaction};
use trail::{Bookmark, ChangeHash, Place, Position};

#[derive(Clone)]
pub struct Progress {
    /// The end of all that it has or was given, but for the open transaction.
    pub reached: StoredPosition,
}

/// A change of a source table, by its place in the trail and in its transaction.
#[derive(Clone, Copy)]
pub struct ChangeAt<'a> {
    pub transaction: &'a Transaction,
    pub table: &'a TableName,
    pub position: Position,
    pub index: u64,
}

impl<'a> From<&'a trail::Entry<'a>> for ChangeAt<'a> {
    fn from(entry: &'a trail::Entry<'a>) -> Self {
        Self {
            transaction: entry.transaction,
            table: &entry.table.name,
            position: entry.position,
            index: entry.index,
        }
    }
}

impl Progress {
    /// With no `target`, whether any target may lack it.
    #[inline]
    pub fn lacks(&self, change: ChangeAt<'_>, target: Option<&TableName>) -> bool {
        let ChangeAt { transaction, table, position, index } = change;
        let is_missed = |first: &Missed| {
            let is_earlier_in_it = (transaction.commit_scn, transaction.xid.key()) == (first.scn, first.xid)
                && index < first.index;
            transaction.commit_scn >= first.scn
                && !is_earlier_in_it
                && target.is_none_or(|target| !first.delivered_to.contains(target))
        };
        position >= self.reached.at.next
            || (self.reached.catching_up.iter()).any(|catch_up| {
                position >= catch_up.from.next && catch_up.tables.get(table).is_some_and(is_missed)
            })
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
        let bookmarks = catching_up.iter_mut().map(|catch_up| &mut catch_up.from).chain([at]);
        bookmarks.filter(|bookmark| bookmark.next < to.position).for_each(step);
    }
}

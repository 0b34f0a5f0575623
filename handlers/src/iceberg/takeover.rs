//! Where a group may go on with tables that it, or under `takesOverFrom` another, has written.
//!
//! A table's mark shows which changes it has. Nothing in a table shows that it was renamed, so no group may pass such
//! DDL a second time.

use std::collections::BTreeSet;

use trail::{Error, Position, Result};

use super::catalog::Ident;
use super::lake::Lake;
use super::moves;
use super::progress::{Mark, Progress, ProgressTable, Taken};
use super::settings::{Settings, TAKES_OVER};
use crate::StoredPosition;

#[derive(Default)]
pub struct Takeover {
    /// Where this group has resumed, or last committed.
    from: Option<StoredPosition>,
    /// The other writers whose positions have been compared with that. They may still be running.
    checked: BTreeSet<String>,
}

fn group_of(writer: &str) -> &str {
    writer.split('.').next().unwrap_or_default()
}

impl Takeover {
    pub fn resume(&mut self, lake: &mut Lake, own: &mut Progress, from: &StoredPosition) -> Result<()> {
        self.reach(from);
        let settings = lake.settings.clone();
        let Settings { writer: Some(writer), takes_over_from, .. } = &*settings else { return Ok(()) };
        if let Some(moved) = self.move_ahead(own) {
            return Err(Error::usage(format!(
                "tables were renamed or set aside up to {moved}, and the group would go back before that and do it again"
            ))
            .hint(format!(
                "Alter the group to there or later, and use `extract reload` for rows that are to come again. To begin \
                 all anew, drop its tables and {}.",
                settings.progress_table(writer)
            )));
        }
        // The trail may name tables that are gone, so a new group cannot wait until it meets one of the other's.
        match writer.split_once('.').zip(takes_over_from.as_ref()) {
            Some(((name, handler), group)) if own.tables.is_empty() && !name.eq_ignore_ascii_case(group) => {
                let progress = self.check(lake, own, &format!("{}.{handler}", group.to_uppercase()))?;
                // It may have been killed between storing and doing them.
                moves::perform(lake, &progress.moves)
            }
            _ => Ok(()),
        }
    }

    pub fn reach(&mut self, position: &StoredPosition) {
        self.from = Some(position.clone());
        self.checked.clear();
    }

    /// For a table that `other` has written last.
    pub fn admit(&mut self, lake: &mut Lake, own: &mut Progress, table: &Ident, other: &str) -> Result<()> {
        let group = group_of(other);
        if !lake.settings.takes_over_from.as_ref().is_some_and(|named| named.eq_ignore_ascii_case(group)) {
            return Err(Error::service(format!("the table {table} is written by {other}, and a table has one writer")).hint(format!(
                "Map the source to another table. If this group goes on where that one has ended, stop that one and set {}={group}.",
                lake.settings.key(TAKES_OVER)
            )));
        }
        if !self.checked.contains(other) {
            self.check(lake, own, other)?;
            self.checked.insert(other.to_owned());
        }
        Ok(())
    }

    /// What the table has from this trail, and is not to take again.
    pub fn inherited(&self, mark: Mark) -> Option<Taken> {
        let is_same_trail = self.from.as_ref().is_some_and(|from| from.at.trail == mark.taken.trail);
        is_same_trail.then_some(Taken { first: Position::default(), ..mark.taken })
    }

    fn last_move<'a>(&self, progress: &'a Progress) -> Option<&'a StoredPosition> {
        progress
            .last_move
            .as_ref()
            .filter(|moved| self.from.iter().any(|from| from.at.trail == moved.at.trail))
    }

    fn move_ahead(&self, progress: &Progress) -> Option<Position> {
        let moved = self.last_move(progress)?.next();
        self.from.iter().any(|from| from.next() < moved).then_some(moved)
    }

    /// Gives the other's progress.
    fn check(&self, lake: &mut Lake, own: &mut Progress, other: &str) -> Result<Progress> {
        let (progress, group) = (ProgressTable::peek(lake, other)?, group_of(other));
        if let Some(moved) = self.move_ahead(&progress) {
            return Err(Error::usage(format!(
                "{other} has renamed or set aside tables up to {moved}, and this group stands before that and would do it again"
            ))
            .hint(format!(
                "Stop {group}, and alter this group to the position that `replicat info {group}` shows. Load anew any \
                 table that {group} has left out until there."
            )));
        }
        // A third group may take over from this one.
        let later = [&*own, &progress]
            .into_iter()
            .filter_map(|of| self.last_move(of))
            .max_by_key(|moved| moved.next());
        own.last_move = later.cloned();
        Ok(progress)
    }
}

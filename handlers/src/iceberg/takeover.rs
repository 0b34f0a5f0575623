//! `takesOverFrom`: one group goes on with the tables of another.

use std::collections::BTreeSet;

use trail::{Error, Position, Result};

use super::lake::Lake;
use super::moves;
use super::progress::{Mark, Progress, ProgressTable, Taken};
use super::settings::{Settings, TAKES_OVER};
use crate::StoredPosition;

#[derive(Default)]
pub struct Takeover {
    /// Where this group has resumed.
    from: Option<StoredPosition>,
    /// The earlier writers whose positions have been compared with that.
    checked: BTreeSet<String>,
}

fn group_of(writer: &str) -> &str {
    writer.split('.').next().unwrap_or_default()
}

impl Takeover {
    /// The trail may name tables that are gone, so a group that `is_new` cannot wait until it meets one of the other's.
    pub fn resume(&mut self, lake: &mut Lake, from: &StoredPosition, is_new: bool) -> Result<()> {
        self.from = Some(from.clone());
        let Settings { writer, takes_over_from, .. } = &*lake.settings.clone();
        match writer.as_ref().and_then(|own| own.split_once('.')).zip(takes_over_from.as_ref()) {
            Some(((own, handler), group)) if is_new && !own.eq_ignore_ascii_case(group) => {
                let other = format!("{}.{handler}", group.to_uppercase());
                let progress = ProgressTable::peek(lake, &other)?;
                self.check(&other, &progress)?;
                // It may have been killed between storing and doing them.
                moves::perform(lake, &progress.moves)
            }
            _ => Ok(()),
        }
    }

    /// For a table that `other` has written last.
    pub fn admit(&mut self, lake: &mut Lake, table: impl std::fmt::Display, other: &str) -> Result<()> {
        let group = group_of(other);
        if lake.settings.takes_over_from.as_ref().is_some_and(|named| named.eq_ignore_ascii_case(group)) {
            let is_checked = self.checked.contains(other);
            return if is_checked { Ok(()) } else { self.check(other, &ProgressTable::peek(lake, other)?) };
        }
        Err(Error::service(format!("the table {table} is written by {other}, and a table has one writer")).hint(format!(
            "Map the source to another table. If this group goes on where that one has ended, set {}={group}.",
            lake.settings.key(TAKES_OVER)
        )))
    }

    /// What the table has from this trail, and is not to take again.
    pub fn inherited(&self, mark: Mark) -> Option<Taken> {
        let is_same_trail = self.from.as_ref().is_some_and(|from| from.at.trail == mark.taken.trail);
        is_same_trail.then_some(Taken { first: Position::default(), ..mark.taken })
    }

    fn check(&mut self, other: &str, progress: &Progress) -> Result<()> {
        let from = self.from.as_ref().expect("resume comes first");
        let is_ahead =
            |moved: &&StoredPosition| moved.at.trail == from.at.trail && moved.next() > from.next();
        if let Some(moved) = progress.last_move.as_ref().filter(is_ahead) {
            let group = group_of(other);
            return Err(Error::usage(format!(
                "{other} has renamed or set aside tables up to {}, and this group starts before that and would do it again",
                moved.next()
            ))
            .hint(format!(
                "Stop {group}, and alter this group to the position that `replicat info {group}` shows. Load anew any \
                 table that {group} has left out until there."
            )));
        }
        self.checked.insert(other.to_owned());
        Ok(())
    }
}

//! Gives a statement that was mended the changes that it would have selected.

use std::collections::{BTreeMap, BTreeSet};

use groups::text::plural;
use handlers::{CatchUp, Missed, StoredPosition};
use params::Due;
use trail::model::{TableName, UtcTime};
use trail::{Bookmark, Event, Kind, Position, Result};

use super::{Resumer, advice};
use crate::checkpoint::Consent;

type Tables = BTreeMap<TableName, Missed>;

impl Resumer<'_> {
    pub(super) fn take_up_backlogs(
        &mut self,
        name: &str,
        position: &mut StoredPosition,
        consent: Consent,
    ) -> Result<()> {
        let (shared, selection, mut due) = (self.finder.shared, self.selection, Tables::new());
        let is_taken = |table: &TableName, first: &Missed| {
            selection.matching(table).any(|rule| !first.delivered_to.contains(&rule.target_of(table)))
        };
        // The oldest comes last, so that its first change counts.
        for Due { tables, is_incomplete, .. } in
            position.backlogs.take_due(&[self.idle], is_taken, UtcTime::now()).into_iter().rev()
        {
            if is_incomplete && !consent.accepts_gap {
                return Err(advice::backlog_incomplete(&shared.group(), &position.at));
            }
            due.extend(tables);
        }
        let begun =
            std::mem::take(&mut position.catching_up).into_iter().map(|it| (Some(it.from), it.tables));
        for (from, tables) in begun.chain((!due.is_empty()).then_some((None, due))) {
            let found = match from.filter(|from| from.last().is_some()) {
                Some(from) => self.finder.locate(&from, false)?.ok().map(|found| found.bookmark),
                None => self.find_first_changes(&tables)?,
            };
            let (listed, scn) =
                (listing(&tables), tables.values().map(|first| first.scn).min().unwrap_or_default());
            match found {
                Some(from) => {
                    tracing::info!(
                        "handler {name} goes back to {} for {listed}, which a mended statement has missed",
                        from.next
                    );
                    position.catching_up.push(CatchUp { from, tables });
                }
                None if consent.accepts_gap => {
                    tracing::warn!(
                        "handler {name} goes on without the changes of {listed} from SCN {scn} on, as told"
                    );
                }
                None => return Err(advice::backlog_gone(shared, &listed, scn, &position.at)),
            }
        }
        Ok(())
    }

    /// The start of the earliest, if the trail has each table's.
    fn find_first_changes(&self, tables: &Tables) -> Result<Option<Bookmark>> {
        let (trail, disk) = (&self.finder.shared.trail, &**self.finder.shared.run.disk());
        let Some(oldest) = trail.list(disk)?.first().map(|(seqno, _)| *seqno) else { return Ok(None) };
        let noted = tables.values().map(|first| first.position.seqno).min().filter(|noted| *noted > oldest);
        for seqno in noted.into_iter().chain([oldest]) {
            match self.search(tables, Position::start_of(seqno)) {
                Ok(None) => {}
                Err(error) if error.kind() == Kind::Damaged => {}
                found => return found,
            }
        }
        Ok(None)
    }

    fn search(&self, tables: &Tables, start: Position) -> Result<Option<Bookmark>> {
        let (mut reader, mut unmet) = (self.finder.reader_at(start), tables.keys().collect::<BTreeSet<_>>());
        let (mut earliest, mut begun) = (None, None);
        reader.seek()?;
        while let Some(place) = reader.place().filter(|_| !unmet.is_empty()) {
            match reader.read()? {
                Event::Begin { next_index, .. } => begun = Some((place, next_index)),
                Event::Change(entry) => {
                    let is_first = |first: &Missed| {
                        (first.scn, first.xid) == (entry.transaction.commit_scn, entry.transaction.xid.key())
                            && begun.is_some_and(|(_, next_index)| next_index <= first.index)
                    };
                    if tables.get(&entry.table.name).is_some_and(is_first) {
                        unmet.remove(&entry.table.name);
                        earliest = earliest.or(begun);
                    }
                }
                Event::Commit(_) => {}
                Event::Wait(_) => break,
            }
        }
        Ok(earliest.filter(|_| unmet.is_empty()).map(|(place, _)| Bookmark::new(self.finder.trail, place)))
    }
}

fn listing(tables: &Tables) -> String {
    let first = tables.keys().next().map(ToString::to_string).unwrap_or_default();
    match tables.len() as u64 {
        0 | 1 => first,
        count => format!("{first} and {}", plural(count - 1, "more table")),
    }
}

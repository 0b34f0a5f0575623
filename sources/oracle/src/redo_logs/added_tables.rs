//! Tables that are selected now, and were not when the position was stored.
//!
//! A transaction that was open then may have changed one, in records that the decoder passed over. So reading goes
//! back to where those transactions began.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use extract::Emitter;
use trail::{Error, Result, Stored};

use super::RedoLogs;
use super::place::LogName;

const NOTE: &str = "redo selection";

/// Each table by its own `OBJ#`.
#[derive(Encode, Decode)]
struct Selected(BTreeSet<u32>);

impl Stored for Selected {
    const NAME: &'static str = "extract's list of the tables that it reads from the redo";
    const TAG: [u8; 4] = *b"XRSL";
    const VERSION: u16 = 1;
}

impl RedoLogs<'_> {
    /// Comes before the first record is read.
    pub(super) fn go_back_for_added_tables(&mut self, out: &Emitter) -> Result<()> {
        let Some(Selected(before)) = out.note(NOTE)? else { return Ok(()) };
        let Some(added) = self.feed.tables.selected().find(|entry| !before.contains(&entry.described.object))
        else {
            return Ok(());
        };
        if let Some(begun) = self.progress.begun.iter().find(|begun| begun.at.is_none()) {
            let (table, xid) = (added.name(), begun.id.xid);
            return Err(Error::data(format!(
                "table {table} is newly selected, and the open transaction {xid} may have changed it before the upgrade"
            ))
            .hint("Add the table only when that transaction has ended."));
        }
        let mut marks = self.progress.threads.clone();
        for mark in &mut marks {
            let begun = self.progress.begun.iter().filter_map(|begun| Some((begun.at?, begun.id.xid)));
            let oldest =
                begun.filter(|((thread, _), _)| *thread == mark.thread).min_by_key(|((_, place), _)| *place);
            let Some(((thread, place), xid)) = oldest.filter(|((_, place), _)| *place < mark.restart) else {
                continue;
            };
            // The restart's own log may still be to come. The stream tells if it is gone.
            if let Some(gone) =
                (place.sequence..mark.restart.sequence).find(|at| self.index.get(thread, *at).is_none())
            {
                let (table, log) = (added.name(), LogName { thread, sequence: Some(gone) });
                return Err(Error::data(format!(
                    "table {table} is newly selected, and the open transaction {xid} may have changed it in {log}, which is gone"
                ))
                .hint("Put back that log and those that follow it. Or add the table only when that transaction has ended."));
            }
            mark.restart = place;
        }
        self.decoding.stream.restart_at(&marks);
        self.progress.threads = marks;
        Ok(())
    }

    /// Not before [`Self::go_back_for_added_tables`].
    pub(super) fn store_selection(&self, out: &mut Emitter) {
        let objects = self.feed.tables.selected().map(|entry| entry.described.object);
        out.set_note(NOTE, Some(&Selected(objects.collect())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        testkit::assert_sample("redo-selection-1", &[Selected(BTreeSet::from([74_001, 74_005]))]);
    }
}

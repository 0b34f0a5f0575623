//! The way back to changes that a `TABLE` statement with a typo has missed.
//!
//! For each backlog, the source's notes are kept as they were before its first change. Once a statement is mended the
//! source goes on from those, and each trail takes only the tables that it has not had.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use params::{Backlogs, Sighting};
use trail::model::{TableName, UtcTime};
use trail::{Error, Result, Stored};

use super::marks::Marks;
use super::output::Output;
use super::{Emitter, Notes, PLACEMENT_NOTE, Unselected, owner};

/// The notes of the restarts have their backlog's beginning after it.
const NOTE: &str = "backlog";

/// Each table comes with the [`Output::name`] of the trail that passed it over.
#[derive(Clone, Default, PartialEq, Encode, Decode)]
struct BacklogsNote(Backlogs<String>);

impl Stored for BacklogsNote {
    const NAME: &'static str = "extract's list of tables that it passed over";
    const TAG: [u8; 4] = *b"XBAK";
    const VERSION: u16 = 1;
}

/// What the source goes back to.
#[derive(Encode, Decode)]
struct Restart {
    notes: Notes,
    processed: Marks,
}

impl Stored for Restart {
    const NAME: &'static str = "extract's way back to changes that it passed over";
    const TAG: [u8; 4] = *b"XRST";
    const VERSION: u16 = 1;
}

fn restart_key(since: UtcTime) -> String {
    format!("{NOTE}:{}", since.0)
}

#[derive(Default)]
pub(super) struct WayBack {
    backlogs: BacklogsNote,
    can_go_back: bool,
    /// What the last sync had for each note that has changed since, and its marks.
    replaced: BTreeMap<String, Option<Vec<u8>>>,
    processed: Marks,
    /// The notes that this run has gone back from.
    superseded: Notes,
    /// What looked like a typo in that trail's statements, and is not yet reported.
    suspects: Vec<(usize, Sighting)>,
    has_warned: bool,
}

impl WayBack {
    pub fn note_change(&mut self, key: &str, before: Option<Vec<u8>>) {
        if self.can_go_back && !self.replaced.contains_key(key) {
            self.replaced.insert(key.to_owned(), before);
        }
    }

    /// For a table that this trail's statements do not select.
    pub fn pass_over(&mut self, output: &Output, table: Option<&TableName>) {
        let idle = &output.statements.idle;
        if let Some(sighting) = idle.sight(table).filter(|_| self.can_go_back) {
            self.backlogs.0.pass_over(&sighting, &output.name(), UtcTime::now());
            self.suspects.extend(sighting.suggests_typo(idle).then_some((output.index, sighting)));
        }
    }

    pub fn trust(&mut self, statements: &[params::PatternId]) {
        if !statements.is_empty() {
            self.backlogs.0.trust(statements);
        }
    }
}

impl Emitter {
    /// Comes before the source reads its notes.
    pub(super) fn go_back_if_mended(&mut self, unselected: Unselected) -> Result<()> {
        let (mut backlogs, outputs) = (self.note::<BacklogsNote>(NOTE)?.unwrap_or_default(), &self.outputs);
        let idle: Vec<_> = outputs.iter().map(|output| &output.statements.idle).collect();
        let is_taken = |table: &TableName, trail: &String| {
            let is_own =
                |output: &Output| output.name() == *trail && output.mapper.selection().selects(table);
            outputs.iter().any(|output| is_own(output) || output.statements.newly_select(table))
        };
        let oldest =
            backlogs.0.take_due(&idle, is_taken, UtcTime::now()).first().map(|due| restart_key(due.since));
        let mut superseded = Notes::new();
        let restart: Option<Restart> = oldest.map(|key| self.note(&key)).transpose()?.flatten();
        // The source may be further back already, for an earlier mend.
        if let Some(Restart { mut notes, processed }) =
            restart.filter(|restart| self.sync.processed.includes(&restart.processed))
        {
            tracing::info!(
                "a statement that selected nothing has been mended, so the source is read again for its tables"
            );
            superseded = self.notes.clone();
            let is_kept = |key: &str| key.starts_with(NOTE) || [PLACEMENT_NOTE, owner::NOTE].contains(&key);
            notes.extend(
                superseded
                    .iter()
                    .filter(|(key, _)| is_kept(key))
                    .map(|(key, bytes)| (key.clone(), bytes.clone())),
            );
            self.replace_notes(notes)?;
            for output in self.outputs.iter_mut().filter(|output| output.statements.are_new) {
                output.published = processed.clone();
            }
            self.sync.processed = processed;
        }
        let (can_go_back, processed) = (unselected != Unselected::Gone, self.sync.processed.clone());
        self.way_back = WayBack { backlogs, can_go_back, processed, superseded, ..WayBack::default() };
        for output in self.outputs.iter().filter(|_| unselected == Unselected::Unseen) {
            self.way_back.pass_over(output, None);
        }
        Ok(())
    }

    /// For a table that no statement selects. It must come before the sync that follows the table's first change.
    pub fn pass_over(&mut self, table: &TableName) {
        for output in &self.outputs {
            self.way_back.pass_over(output, Some(table));
        }
    }

    /// Fails for a statement that matches none of the source's `tables`, and never has.
    pub fn refuse_idle_statements<'a>(
        &mut self,
        tables: impl Iterator<Item = &'a TableName> + Clone,
    ) -> Result<()> {
        for output in &mut self.outputs {
            tables.clone().for_each(|table| drop(output.statements.see(table)));
            if let Some(statements) = output.statements.idle.listing() {
                return Err(Error::usage(format!("no table that this login can see matches {statements}"))
                    .hint("Mend the name, or the login's rights. If the table is still to be created, add IFEXISTS."));
            }
        }
        Ok(())
    }

    /// The notes with this prefix that the source had before this run went back. Mostly there are none.
    pub fn superseded_notes<T: Stored>(&self, prefix: &str) -> Result<Vec<T>> {
        super::read_notes(&self.way_back.superseded, prefix)
    }

    /// A note as the source would find it if it went furthest back, while a typo is likely enough to keep its input.
    pub(crate) fn held_note<T: Stored>(&self, key: &str) -> Result<Option<T>> {
        let Some((since, _)) = self.way_back.backlogs.0.held(UtcTime::now()).next() else { return Ok(None) };
        let restart = self.note(&restart_key(since))?.unwrap_or_else(|| self.restart_at_last_sync());
        super::read_note(&restart.notes, key)
    }

    fn restart_at_last_sync(&self) -> Restart {
        let mut notes = self.notes.clone();
        for (key, before) in &self.way_back.replaced {
            match before {
                Some(bytes) => notes.insert(key.clone(), bytes.clone()),
                None => notes.remove(key),
            };
        }
        notes.retain(|key, _| !key.starts_with(NOTE));
        Restart { notes, processed: self.way_back.processed.clone() }
    }

    /// Comes with each sync.
    pub(super) fn keep_way_back(&mut self) {
        self.way_back.backlogs.0.expire(UtcTime::now());
        let needed: BTreeSet<_> = self.way_back.backlogs.0.in_use().map(restart_key).collect();
        let after_list = self.notes.range(format!("{NOTE}:")..).map(|(key, _)| key);
        let kept: BTreeSet<_> = after_list.take_while(|key| key.starts_with(NOTE)).cloned().collect();
        for key in needed.symmetric_difference(&kept) {
            self.set_note(key, needed.contains(key).then(|| self.restart_at_last_sync()).as_ref());
        }
        self.set_note(NOTE, Some(self.way_back.backlogs.clone()).filter(|note| !note.0.is_empty()).as_ref());
        if needed.is_empty() {
            self.outputs.iter_mut().for_each(|output| output.statements.forget_up_to(&output.published));
        }
        self.way_back.replaced.clear();
        self.way_back.processed.clone_from(&self.sync.processed);
    }

    /// For when all that the source has is read.
    pub(crate) fn report_idle_statements(&mut self) {
        let idle = |trail: usize| &self.outputs[trail].statements.idle;
        self.run.detail("Selected Nothing", (0..self.outputs.len()).find_map(|trail| idle(trail).listing()));
        let suspect =
            self.way_back.suspects.drain(..).find(|(trail, sighting)| sighting.suggests_typo(idle(*trail)));
        if let Some((trail, _)) = suspect.filter(|_| !std::mem::replace(&mut self.way_back.has_warned, true))
        {
            self.run.warn_of_typo(&idle(trail).listing().unwrap_or_default());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_of_version_1_are_read() {
        let idle = params::IdleStatements::new(
            &params::Selection::from_patterns(&["APX.*"]).unwrap(),
            &BTreeSet::new(),
        );
        let mut note = BacklogsNote::default();
        note.0.pass_over(
            &idle.sight(Some(&TableName::new("APP", "T"))).unwrap(),
            &"or".to_owned(),
            UtcTime(7),
        );
        testkit::assert_sample("extract-backlog-1", &[note]);
        let notes = Notes::from([("exports".to_owned(), vec![1, 2, 3])]);
        testkit::assert_sample("extract-restart-1", &[Restart { notes, processed: Marks::default() }]);
    }
}

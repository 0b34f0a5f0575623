//! The way back to changes that a `TABLE` statement with a typo has missed.
//!
//! While some statement has never selected anything, the source's notes are kept as they were before the first change
//! that none selected. Once the statement is mended the source goes on from those, and each trail takes only the
//! tables that it has not had.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use mapping::IDLE_PATIENCE;
use trail::model::{TableName, UtcTime};
use trail::{Error, Result, Stored};

use super::marks::Marks;
use super::{Emitter, Notes, PLACEMENT_NOTE, Unselected, owner};

pub(super) const NOTE: &str = "backlog";

#[derive(Clone, Encode, Decode)]
pub(super) struct Backlog {
    notes: Notes,
    processed: Marks,
    since: UtcTime,
}

impl Stored for Backlog {
    const NAME: &'static str = "extract's way back to changes that it passed over";
    const TAG: [u8; 4] = *b"XBAK";
    const VERSION: u16 = 1;
}

#[derive(Default)]
pub(super) struct WayBack {
    backlog: Option<Backlog>,
    /// Whether a backlog may begin. Once one has expired, none does until the next run.
    may_begin: bool,
    /// What the last sync had for each note that has changed since, and its marks.
    replaced: BTreeMap<String, Option<Vec<u8>>>,
    processed: Marks,
    /// The notes that this run has gone back from.
    superseded: Notes,
    has_warned: bool,
}

impl WayBack {
    pub fn note_change(&mut self, key: &str, before: Option<Vec<u8>>) {
        if self.may_begin && self.backlog.is_none() && !self.replaced.contains_key(key) {
            self.replaced.insert(key.to_owned(), before);
        }
    }
}

impl Emitter {
    /// Comes before the source reads its notes.
    pub(super) fn go_back_if_mended(&mut self, unselected: Unselected) -> Result<()> {
        let backlog: Option<Backlog> = self.note(NOTE)?;
        let is_mended = self.outputs.iter().any(|output| output.statements.is_mended);
        let mut superseded = Notes::new();
        if let Some(Backlog { notes, processed, .. }) = backlog.as_ref().filter(|_| is_mended) {
            tracing::info!(
                "a statement that selected nothing has been mended, so the source is read again for its tables"
            );
            let (mut notes, kept) = (notes.clone(), [NOTE, PLACEMENT_NOTE, owner::NOTE]);
            superseded = self.notes.clone();
            notes.extend(
                kept.into_iter().filter_map(|key| Some((key.to_owned(), superseded.get(key)?.clone()))),
            );
            self.replace_notes(notes)?;
            self.sync.processed = processed.clone();
            for output in self.outputs.iter_mut().filter(|output| output.statements.is_mended) {
                output.published = processed.clone();
            }
        }
        let (may_begin, processed) = (unselected != Unselected::Gone, self.sync.processed.clone());
        self.way_back = WayBack { backlog, may_begin, processed, superseded, ..WayBack::default() };
        if unselected == Unselected::Unseen {
            self.outputs.iter_mut().for_each(|output| output.statements.pass_over(None));
        }
        Ok(())
    }

    /// For a table that no statement selects. It must come before the sync that follows the table's first change.
    pub fn pass_over(&mut self, table: &TableName) {
        self.outputs.iter_mut().for_each(|output| output.statements.pass_over(Some(table)));
    }

    /// Fails for a statement that matches none of the source's `tables`, and never has.
    pub fn refuse_idle_statements<'a>(
        &mut self,
        tables: impl Iterator<Item = &'a TableName> + Clone,
    ) -> Result<()> {
        for output in &mut self.outputs {
            tables.clone().for_each(|table| output.statements.see(table));
            if let Some(statements) = output.statements.idle.listing() {
                return Err(Error::usage(format!("no table that this login can see matches {statements}")).hint(
                    "Mend the name, or the login's rights. If the table is still to be created, add IFEXISTS.",
                ));
            }
        }
        Ok(())
    }

    /// The notes with this prefix that the source had before this run went back. Mostly there are none.
    pub fn superseded_notes<T: Stored>(&self, prefix: &str) -> Result<Vec<T>> {
        super::read_notes(&self.way_back.superseded, prefix)
    }

    /// A note as the source would find it if it went back, while a typo is likely enough to keep its input.
    pub(crate) fn held_note<T: Stored>(&self, key: &str) -> Result<Option<T>> {
        let WayBack { backlog, replaced, .. } = &self.way_back;
        // The next sync makes the backlog, if there is none yet.
        let bytes = match backlog {
            Some(backlog) => backlog.notes.get(key),
            None => replaced.get(key).and_then(Option::as_ref),
        };
        let is_held = self.outputs.iter().any(|output| output.statements.suspects_typo());
        bytes.filter(|_| is_held).map(|bytes| T::from_bytes(bytes)).transpose()
    }

    /// Comes with each sync.
    pub(super) fn keep_way_back(&mut self) {
        let (way_back, is_needed) =
            (&mut self.way_back, self.outputs.iter().any(|output| output.statements.has_backlog()));
        let replaced = std::mem::take(&mut way_back.replaced);
        let processed = std::mem::replace(&mut way_back.processed, self.sync.processed.clone());
        if way_back
            .backlog
            .as_ref()
            .is_some_and(|backlog| UtcTime::now().since(backlog.since) > IDLE_PATIENCE)
        {
            way_back.may_begin = false;
        }
        if !is_needed || !way_back.may_begin {
            self.outputs.iter_mut().for_each(|output| output.statements.forget_backlog(&output.published));
            if way_back.backlog.take().is_some() {
                self.set_note(NOTE, None::<&Backlog>);
            }
        } else if way_back.backlog.is_none() {
            let mut notes = self.notes.clone();
            for (key, before) in replaced {
                match before {
                    Some(bytes) => notes.insert(key, bytes),
                    None => notes.remove(&key),
                };
            }
            notes.remove(NOTE);
            let backlog =
                way_back.backlog.insert(Backlog { notes, processed, since: UtcTime::now() }).clone();
            self.set_note(NOTE, Some(&backlog));
        }
    }

    /// For when all that the source has is read.
    pub(crate) fn report_idle_statements(&mut self) {
        let mut listings = self.outputs.iter().filter_map(|output| output.statements.idle.listing());
        self.run.detail("Selected Nothing", listings.next());
        let suspect = self.outputs.iter().find(|output| output.statements.suspects_typo());
        if let Some(statements) =
            suspect.filter(|_| !self.way_back.has_warned).and_then(|output| output.statements.idle.listing())
        {
            self.way_back.has_warned = true;
            self.run.warn_of_typo(&statements);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let notes = Notes::from([("exports".to_owned(), vec![1, 2, 3])]);
        testkit::assert_sample(
            "extract-backlog-1",
            &[Backlog { notes, processed: Marks::default(), since: UtcTime(7) }],
        );
    }
}

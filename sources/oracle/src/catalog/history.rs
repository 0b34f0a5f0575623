//! Between which SCNs exported DDL has changed each table.
//!
//! Exports have no dictionary, so a definition is the script's plus all DDL since. A group that is positioned anew
//! may no longer have all of that DDL. These spans tell which definitions it can make again, and which it must keep.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use extract::Emitter;
use trail::model::{Scn, TableName};
use trail::{Error, Result, Stored};

use super::{Catalog, Table, TableId, note_key};

const NOTE_PREFIX: &str = "ddl:";

#[derive(Clone, Debug, Encode, Decode)]
struct Span {
    table: TableName,
    /// Of the first statement's row, and of the last one's commit.
    first: Scn,
    last: Scn,
    /// As in [`Table`].
    script_hash: Option<u64>,
}

impl Stored for Span {
    const NAME: &'static str = "extract's record of a table's exported DDL";
    const TAG: [u8; 4] = *b"XDDL";
    const VERSION: u16 = 1;
}

#[derive(Default)]
pub(super) struct History {
    spans: BTreeMap<TableName, Span>,
    /// By the commit at hand.
    redefined: BTreeSet<TableId>,
}

impl Catalog {
    /// For exports. `read` has the lowest and highest SCN of what earlier runs have read.
    pub fn keep_history(&mut self, out: &mut Emitter, read: Option<(Scn, Scn)>) -> Result<()> {
        let spans = out.notes(NOTE_PREFIX)?.into_iter().chain(out.forgotten_notes::<Span>(NOTE_PREFIX)?);
        let mut spans: BTreeMap<_, _> = spans.map(|span| (span.table.clone(), span)).collect();
        let forgotten = out.forgotten_notes::<Table>(super::NOTE_PREFIX)?;
        // A trail of an earlier release has no spans, so its DDL may lie anywhere in what it has read.
        for table in self.stored.values().chain(&forgotten).filter(|table| !table.learnt) {
            let name = &table.def.name;
            let is_from_ddl =
                self.script.find(name).map_or(table.script_hash.is_none(), |script| script != *table);
            if let Some((first, last)) = read.filter(|_| is_from_ddl) {
                let span = Span { table: name.clone(), first, last, script_hash: table.script_hash };
                spans.entry(name.clone()).or_insert(span);
            }
        }
        spans.retain(|name, span| {
            let holds = self.script.find(name).is_none_or(|table| table.script_hash == span.script_hash);
            out.set_note(&note_key(NOTE_PREFIX, name), Some(&*span).filter(|_| holds));
            holds
        });
        for table in forgotten.into_iter().filter(|table| spans.contains_key(&table.def.name)) {
            out.set_note(&note_key(super::NOTE_PREFIX, &table.def.name), Some(&table));
            self.stored.insert(table.def.name.clone(), table);
        }
        self.history = Some(History { spans, ..History::default() });
        Ok(())
    }

    /// Comes before the first row of a new position, whose SCN is `first_row`. `start` is the first SCN that is wanted.
    pub fn begin_at(&mut self, out: &mut Emitter, first_row: Scn, start: Option<Scn>) -> Result<()> {
        let Some(History { spans, .. }) = &self.history else { return Ok(()) };
        let selected = || spans.values().filter(|span| self.selects(&span.table));
        if let Some(Span { table, first, .. }) =
            selected().find(|span| span.first < first_row && first_row <= span.last)
        {
            let last = selected().map(|span| span.last).fold(first_row, Scn::max);
            if Some(last) < start {
                return Ok(());
            }
            return Err(Error::data(format!(
                "DDL has changed {table} from SCN {first} on, but the exports begin at SCN {first_row}, so its \
                 definition at the start is not known"
            ))
            .hint(format!(
                "Put the exports from SCN {first} on back, or change the table in the script to what it was at SCN \
                 {first_row}. A start with --after-scn {last} or later needs neither."
            )));
        }
        let replayed: Vec<_> =
            spans.values().filter(|span| span.first >= first_row).map(|span| span.table.clone()).collect();
        for name in replayed {
            let id = self.id(name.catalog.as_deref(), &name.owner, &name.name);
            self.set(id, None);
            self.set_span(out, &name, None);
        }
        self.store(out);
        Ok(())
    }

    /// Whether the table's definition has been kept from a run that had this commit's DDL.
    pub fn includes_ddl(&self, id: TableId, commit_scn: Scn) -> bool {
        self.span(id).is_some_and(|span| commit_scn <= span.last)
    }

    /// Like [`Catalog::set`], for what DDL has made of the table.
    pub fn redefine(&mut self, id: TableId, table: Option<Table>) {
        self.history.iter_mut().for_each(|history| _ = history.redefined.insert(id));
        self.set(id, table);
    }

    /// Like [`Catalog::store`], after a commit whose first DDL row has the SCN `first`.
    pub fn store_ddl(&mut self, out: &mut Emitter, first: Scn, commit_scn: Scn) {
        let redefined = self.history.as_mut().map(|history| std::mem::take(&mut history.redefined));
        let redefined = redefined.unwrap_or_default();
        // A renaming hands a definition on, so one table's DDL can be read again only with the other's.
        let first =
            redefined.iter().filter_map(|id| self.span(*id)).fold(first, |first, span| first.min(span.first));
        for id in &redefined {
            let table = self.name(*id).clone();
            let script_hash = self.script.find(&table).and_then(|table| table.script_hash);
            let is_gone = redefined.len() == 1 && script_hash.is_none() && !self.has_stored(*id);
            let span = Span { table: table.clone(), first, last: commit_scn, script_hash };
            self.set_span(out, &table, Some(span).filter(|_| !is_gone));
        }
        self.store(out);
    }

    fn span(&self, id: TableId) -> Option<&Span> {
        self.history.as_ref()?.spans.get(self.name(id))
    }

    fn set_span(&mut self, out: &mut Emitter, table: &TableName, span: Option<Span>) {
        let Some(History { spans, .. }) = &mut self.history else { return };
        out.set_note(&note_key(NOTE_PREFIX, table), span.as_ref());
        match span {
            Some(span) => spans.insert(table.clone(), span),
            None => spans.remove(table),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let span = Span {
            table: TableName::new("APP", "T"),
            first: Scn(1002),
            last: Scn(1009),
            script_hash: Some(7),
        };
        testkit::assert_sample("extract-ddl-1", &[span]);
    }
}

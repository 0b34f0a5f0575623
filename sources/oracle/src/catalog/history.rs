//! Between which SCNs exported DDL has changed each table.
//!
//! Exports have no dictionary, so a definition is the script's plus all DDL since. A group that is positioned anew
//! may no longer have all of that DDL. These spans tell which definitions it can make again, and which it must keep.

use std::collections::{BTreeMap, BTreeSet};

use bincode::{Decode, Encode};
use extract::{Emitter, Losses};
use params::Loss;
use trail::model::{Scn, TableName, UtcTime};
use trail::{Error, Result, Stored};

use super::departed::KEPT_NAMES;
use super::{Catalog, Table, TableId, note_key};
use crate::unwanted::Unwanted;

const NOTE_PREFIX: &str = "ddl:";

/// The SCN of a commit, and its time if that is known.
pub(crate) type Commit = (Scn, Option<UtcTime>);

#[derive(Clone, Debug, Encode, Decode)]
struct Span {
    table: TableName,
    /// Of the first statement's row. Names that a renaming has tied share it, since one's DDL can be read again only
    /// with the other's.
    first: Scn,
    last: Commit,
    /// As in [`Table`].
    script_hash: Option<u64>,
    /// No table has the name now, in the script or by DDL.
    is_free: bool,
}

impl Stored for Span {
    const NAME: &'static str = "extract's record of a table's exported DDL";
    const TAG: [u8; 4] = *b"XDDL";
    const VERSION: u16 = 1;
}

impl Span {
    fn is_before(&self, start: &Unwanted) -> bool {
        start.includes(self.last.0, self.last.1.unwrap_or(UtcTime(i64::MAX)))
    }
}

#[derive(Default)]
pub(super) struct History {
    spans: BTreeMap<TableName, Span>,
    /// The free names by age. Each trail file repeats the spans, so the oldest of these are forgotten.
    free: BTreeSet<(Scn, TableName)>,
    /// By the commit at hand.
    redefined: BTreeSet<TableId>,
}

impl History {
    fn insert(&mut self, span: Span) {
        self.remove(&span.table);
        self.free.extend(span.is_free.then(|| (span.last.0, span.table.clone())));
        self.spans.insert(span.table.clone(), span);
    }

    fn remove(&mut self, table: &TableName) {
        self.spans
            .remove(table)
            .into_iter()
            .for_each(|span| _ = self.free.remove(&(span.last.0, span.table)));
    }

    fn store(&mut self, out: &mut Emitter, span: Span) {
        out.set_note(&note_key(NOTE_PREFIX, &span.table), Some(&span));
        self.insert(span);
        if let Some((_, oldest)) = self.free.first().filter(|_| self.free.len() > KEPT_NAMES).cloned() {
            self.forget(out, &oldest);
        }
    }

    fn forget(&mut self, out: &mut Emitter, table: &TableName) {
        out.set_note::<Span>(&note_key(NOTE_PREFIX, table), None);
        self.remove(table);
    }

    /// Gives the `first` that these names share from now on with all that they are tied to, if any has had DDL.
    fn tie(&mut self, out: &mut Emitter, names: &[TableName]) -> Option<Scn> {
        let mut firsts: BTreeSet<_> =
            names.iter().filter_map(|name| Some(self.spans.get(name)?.first)).collect();
        let first = firsts.pop_first()?;
        for later in firsts {
            let tied: Vec<_> = self.spans.values().filter(|span| span.first == later).cloned().collect();
            tied.into_iter().for_each(|span| self.store(out, Span { first, ..span }));
        }
        Some(first)
    }
}

impl Catalog {
    /// For exports. `read` has the lowest and highest SCN of what earlier runs have read.
    pub fn keep_history(&mut self, out: &mut Emitter, read: Option<(Scn, Scn)>) -> Result<()> {
        let mut history = History::default();
        out.carry_over(NOTE_PREFIX);
        out.notes::<Span>(NOTE_PREFIX)?.into_iter().for_each(|span| history.insert(span));
        let forgotten = out.forgotten_notes::<Table>(super::NOTE_PREFIX)?;
        // A trail of an earlier release has no spans, so its DDL may lie anywhere in what it has read.
        for stored in self.stored.values().chain(&forgotten).filter(|table| !table.learnt) {
            let (table, script_hash) = (stored.def.name.clone(), stored.script_hash);
            let is_from_ddl = self.script.find(&table).map_or(script_hash.is_none(), |script| {
                script.script_hash == script_hash && script != *stored
            });
            if let Some((first, last)) = read.filter(|_| is_from_ddl && !history.spans.contains_key(&table)) {
                let span = Span { table, first, last: (last, None), script_hash, is_free: false };
                out.keep_note(&note_key(NOTE_PREFIX, &span.table), &span);
                history.insert(span);
            }
        }
        for table in forgotten.into_iter().filter(|table| history.spans.contains_key(&table.def.name)) {
            out.keep_note(&note_key(super::NOTE_PREFIX, &table.def.name), &table);
            self.stored.insert(table.def.name.clone(), table);
        }
        self.history = Some(history);
        Ok(())
    }

    /// Comes before the first row of a new position, whose SCN is `first_row`.
    pub fn begin_at(
        &mut self,
        out: &mut Emitter,
        first_row: Scn,
        start: &Unwanted,
        losses: &mut Losses,
    ) -> Result<()> {
        let (mut families, mut replayed) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for span in self.history.iter().flat_map(|history| history.spans.values()) {
            families.entry(span.first).or_default().push(span);
        }
        for family in families.values() {
            if self.must_replay(family, first_row, start, losses)? {
                replayed.extend(family.iter().map(|span| span.table.clone()));
            }
        }
        for name in replayed {
            let id = self.id(name.catalog.as_deref(), &name.owner, &name.name);
            self.set(id, None);
            self.departed.forget(&name);
            self.history.iter_mut().for_each(|history| history.forget(out, &name));
        }
        self.store(out);
        Ok(())
    }

    /// Whether these tables go back to the script. If not, they stay as their last DDL has left them.
    fn must_replay(
        &self,
        family: &[&Span],
        first_row: Scn,
        start: &Unwanted,
        losses: &mut Losses,
    ) -> Result<bool> {
        let first = family[0].first;
        let is_changed = |span: &&Span| {
            self.script.find(&span.table).is_some_and(|script| script.script_hash != span.script_hash)
        };
        if family.iter().all(|span| span.last.0 < first_row) {
            return Ok(false);
        }
        if first >= first_row {
            return Ok(family.iter().any(|span| is_changed(span) || !span.is_before(start)));
        }
        if matches!(family, [only] if is_changed(only)) {
            return Ok(true);
        }
        let is_too_new =
            |span: &&&Span| self.selects(&span.table) && span.last.0 >= first_row && !span.is_before(start);
        let Some(Span { table, last: (last, _), .. }) = family.iter().find(is_too_new) else {
            return Ok(false);
        };
        let names: Vec<_> = family.iter().take(5).map(|span| span.table.to_string()).collect();
        let fault = Error::data(format!(
            "the definition of {table} at the start is not known: it may rest on DDL between SCN {first} and {last}, \
             and the exports begin at SCN {first_row}"
        ))
        .hint(format!(
            "Put the exports from SCN {first} on back. If they are lost, make sure that the script has {}{} as of SCN \
             {first_row}.",
            names.join(", "),
            if family.len() > names.len() { " and all other tables" } else { "" }
        ));
        losses.meet(Loss::Dictionary, fault, Some(table), &"the script").map(|()| true)
    }

    /// Whether the table's definition has been kept from a run that had this commit's DDL.
    pub fn includes_ddl(&self, table: &TableName, commit_scn: Scn) -> bool {
        let span = self.history.as_ref().and_then(|history| history.spans.get(table));
        span.is_some_and(|span| commit_scn <= span.last.0)
    }

    /// Like [`Catalog::set`], for what DDL has made of the table.
    pub fn redefine(&mut self, id: TableId, table: Option<Table>) {
        self.history.iter_mut().for_each(|history| _ = history.redefined.insert(id));
        self.set(id, table);
    }

    /// Like [`Catalog::store`], after a commit whose first DDL row has the SCN `first`.
    pub fn store_ddl(&mut self, out: &mut Emitter, first: Scn, last: Commit) {
        if let Some(mut history) = self.history.take() {
            let ids = std::mem::take(&mut history.redefined);
            let names: Vec<_> = ids.iter().map(|id| self.name(*id).clone()).collect();
            let first = history.tie(out, &names).unwrap_or(first);
            for (id, table) in ids.into_iter().zip(names) {
                let script_hash = self.script.find(&table).and_then(|table| table.script_hash);
                let is_free = script_hash.is_none() && !self.has_stored(id);
                history.store(out, Span { table, first, last, script_hash, is_free });
            }
            self.history = Some(history);
        }
        self.store(out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_is_read() {
        let (table, last) = (TableName::new("APP", "T"), (Scn(1009), Some(UtcTime(7))));
        let span = Span { table, first: Scn(1002), last, script_hash: Some(7), is_free: false };
        testkit::assert_sample("extract-ddl-1", &[span]);
    }
}

//! What every source feeds: changes, their undo, commits and rollbacks.
//!
//! A source resolves a table with [`Capture::table`], and gives its records in redo order. Whenever a sync is
//! due, it sets a note that says where it would resume, which is no later than the first record of any of
//! [`Capture::open`], and calls [`Capture::sync`]. What it then reads again is not written again.

use std::collections::BTreeMap;
use std::fmt::Write;

use groups::{OpenTransactions, Run, Task};
use params::Loss;
use trail::model::{Scn, TableName, Transaction, UtcTime};
use trail::{Error, Result};

use crate::assembly::{Assembler, Item, Open, Origin, TransactionId, Undo};
use crate::catalog::{Catalog, Dictionary, NoDictionary, TableId};
use crate::losses::Losses;
use crate::output::{Order, Outputs};
use crate::publish::{Parts, Publication, Rules, Scratch};

const LISTED_TRANSACTIONS: usize = 100;

/// The commits that come before the position at which a group was told to begin.
#[derive(Clone, Copy, Default)]
pub(crate) struct Unwanted {
    pub up_to_scn: Option<Scn>,
    pub before_time: Option<UtcTime>,
}

impl Unwanted {
    pub fn includes(&self, commit_scn: Scn, commit_time: UtcTime) -> bool {
        Some(commit_scn) <= self.up_to_scn || self.before_time.is_some_and(|time| commit_time < time)
    }

    /// Commit times have whole seconds.
    pub fn before(time: UtcTime) -> Self {
        Self { up_to_scn: None, before_time: Some(UtcTime(time.0 - time.0.rem_euclid(1_000_000))) }
    }
}

pub(crate) struct Capture {
    pub run: Run,
    pub outputs: Outputs,
    pub catalog: Catalog,
    pub assembler: Assembler,
    pub rules: Rules,
    pub losses: Losses,
    pub unwanted: Unwanted,
    /// The files that lines are counted in, for messages.
    pub input_names: BTreeMap<u32, String>,
    scratch: Scratch,
}

impl Capture {
    pub fn new(
        run: &Run,
        outputs: Outputs,
        mut catalog: Catalog,
        assembler: Assembler,
        rules: Rules,
        losses: Losses,
    ) -> Result<Self> {
        catalog.load(&outputs)?;
        let ((unwanted, input_names), scratch) = (Default::default(), Scratch::new(&rules));
        Ok(Self {
            run: run.clone(),
            outputs,
            catalog,
            assembler,
            rules,
            losses,
            unwanted,
            input_names,
            scratch,
        })
    }

    /// Refuses a protecting statement that names no table, if `listed` and the catalog have all of the source's.
    pub fn check_protection<'a>(
        &'a mut self,
        listed: impl IntoIterator<Item = &'a TableName>,
        is_complete: bool,
    ) -> Result<()> {
        let names: Vec<_> = listed.into_iter().chain(self.catalog.names()).collect();
        self.outputs.know_tables(&names, is_complete)
    }

    /// Ask [`Catalog::is_selected`] whether its records are wanted.
    #[inline]
    pub fn table(&mut self, container: Option<&str>, owner: &str, name: &str) -> TableId {
        self.catalog.id(container, owner, name, &self.outputs)
    }

    /// Says whether the undo row found what it takes back.
    pub fn undo(&mut self, id: TransactionId, origin: &Origin, undo: &Undo<'_>) -> Result<bool> {
        let restores_plain_column = || match self.catalog.find(undo.table, &mut NoDictionary) {
            Ok(Some(known)) => self.scratch.sets_plain_column(undo.sql, known),
            _ => false,
        };
        self.assembler.undo(id, origin, undo, restores_plain_column)
    }

    /// Whether the transaction is wanted, and has not been written.
    pub fn is_new(&self, transaction: &Transaction, order: Order) -> bool {
        !self.unwanted.includes(transaction.commit_scn, transaction.commit_time)
            && !self.outputs.has_processed(transaction, order)
    }

    /// For an open transaction whose beginning was not read. `remedy` tells how to give it.
    pub fn lacks_beginning(
        &mut self,
        id: TransactionId,
        transaction: &Transaction,
        cause: &str,
        remedy: &str,
    ) -> Result<()> {
        let Some(table) = self.assembler.get(id).and_then(|open| open.changed_table) else { return Ok(()) };
        let (table, scn) = (self.catalog.name(table), transaction.commit_scn);
        let fault = Error::data(format!("{transaction} changes {table}, but {cause}, so some of its changes may be missing"))
            .hint(format!(
                "{remedy} Or begin after it, with `--after-scn {scn}` of `extract alter`, or of `extract mine` into a new trail."
            ));
        self.losses.meet(Loss::Partial, fault, Some(table), &format_args!("SCN {scn}"))
    }

    /// Publishes a transaction, which stays open if that fails. `id` is one that the assembler has resolved.
    pub fn commit(
        &mut self,
        id: TransactionId,
        transaction: &Transaction,
        order: Order,
        dictionary: &mut dyn Dictionary,
    ) -> Result<()> {
        let is_new = self.is_new(transaction, order);
        let Self { run, outputs, catalog, assembler, rules, losses, input_names, scratch, .. } = self;
        if let Some(open) = assembler.get(id).filter(|_| is_new) {
            outputs.write(transaction, order, |outputs| {
                let parts = Parts { run, rules, losses, catalog, dictionary, outputs, scratch };
                let mut publication = Publication::new(parts, transaction, open);
                assembler.for_each(open, |item| {
                    let outcome = publication.item(&item);
                    outcome.map_err(|error| {
                        locate(error, &item, publication.catalog(), transaction, input_names)
                    })
                })?;
                publication.finish().map_err(|error| error.at(transaction))
            })?;
            catalog.store(outputs);
        }
        assembler.close(id);
        Ok(())
    }

    /// Whether the last commit failed because LogMiner could not name a row's columns.
    pub fn met_unnamed_columns(&self) -> bool {
        self.scratch.met_unnamed_columns()
    }

    /// Forgets open transactions and whatever a failed commit left, before the source reads them again.
    pub fn reset(&mut self) -> Result<()> {
        self.assembler.clear();
        self.scratch = Scratch::new(&self.rules);
        self.catalog.load(&self.outputs)
    }

    pub fn open(&self) -> impl ExactSizeIterator<Item = &Open> {
        self.assembler.iter().map(|(_, open)| open)
    }

    /// Makes all durable, and answers the operator's requests.
    pub fn sync(&mut self) -> Result<()> {
        self.outputs.sync()?;
        self.run.open_transactions(OpenTransactions {
            count: self.open().len() as u64,
            oldest: self.open().map(|open| open.first.scn).min(),
            spilled_bytes: self.assembler.spilled_bytes(),
        });
        while let Some(request) = self.run.next_request() {
            let answer = match request.task {
                Task::Rollover => {
                    self.outputs.roll().map(|files| format!("Rolled over to {}.", files.join(", ")))
                }
                Task::ShowTransactions => Ok(self.list_open()),
            };
            request.reply(answer.clone());
            answer?;
        }
        Ok(())
    }

    /// The oldest first, in the layout of GGSCI's `SHOWTRANS`.
    fn list_open(&self) -> String {
        let mut open: Vec<_> = self.assembler.iter().collect();
        open.sort_by_key(|(_, open)| open.first.scn);
        let mut text = format!("{} open transactions hold changes to captured tables.\n", open.len());
        for (id, open) in open.into_iter().take(LISTED_TRANSACTIONS) {
            let Origin { scn, thread, address, .. } = open.first;
            let lines = [
                ("XID", Some(id.xid.to_string())),
                ("Items", Some(open.items().to_string())),
                ("Bytes", Some(open.bytes().to_string())),
                ("User", Some(open.user.clone()).filter(|user| !user.is_empty())),
                ("Redo Thread", Some(thread.to_string())),
                ("Start Time", open.began.map(|time| time.to_string())),
                ("SCN", Some(scn.to_string())),
                ("Redo Seq", address.map(|address| address.sequence.to_string())),
                ("Redo Address", address.map(|address| address.to_string())),
            ];
            text.push_str(&"-".repeat(60));
            for (label, value) in lines.into_iter().filter_map(|(label, value)| Some((label, value?))) {
                write!(text, "\n{:<22}{value}", format!("{label}:")).expect("a string takes any text");
            }
            text.push('\n');
        }
        text
    }
}

fn locate(
    error: Error,
    item: &Item<'_>,
    catalog: &Catalog,
    transaction: &Transaction,
    names: &BTreeMap<u32, String>,
) -> Error {
    let error = error.at(format_args!("table {}, SCN {}, {transaction}", catalog.name(item.table), item.scn));
    match item.line.and_then(|line| Some((names.get(&line.input)?, line.number))) {
        Some((file, line)) => error.at(format_args!("{file}:{line}")),
        None => error,
    }
}

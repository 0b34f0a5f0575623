//! What each of Oracle's sources feeds: changes, their undo, commits and rollbacks.
//!
//! A source resolves a table with [`Capture::table`], and gives its records in redo order. The position that it saves
//! is no later than the first record of any of [`Capture::open`]. What it then reads again is not written again.

use std::collections::BTreeMap;
use std::path::PathBuf;

use extract::group::Begin;
use extract::{Emitter, Job, Losses, Order};
use foldhash::HashMap;
use groups::{Folder, Run, TableCounter};
use jiff::tz::TimeZone;
use params::{Loss, Params};
use trail::model::{Op, Scn, SourceId, TableName, Transaction};
use trail::{Error, Result};

use crate::assembly::{Assembler, Item, Open, Origin, TransactionId, Undo};
use crate::catalog::{Catalog, Departed, Dictionary, NoDictionary, Script, TableId};
use crate::publish::{Parts, Publication, Rules, Scratch, Typing};
use crate::unwanted::Unwanted;

const DEFAULT_CACHE_BYTES: u64 = 64 << 20;

/// What is not known of the database stays empty.
pub(crate) fn source_id(database: &str, dbid: Option<u64>, resetlogs: Option<Scn>) -> SourceId {
    let incarnation = resetlogs.map(|scn| scn.0);
    SourceId { kind: "oracle".to_owned(), database: database.to_owned(), database_id: dbid, incarnation }
}

pub(crate) fn spill_folder(job: &Job<'_>) -> PathBuf {
    job.params.extract.cache_folder.clone().unwrap_or_else(|| job.run.home().path(Folder::Temporary.name()))
}

fn is_utc(zone: &TimeZone) -> bool {
    let epoch = jiff::Timestamp::UNIX_EPOCH;
    zone.to_offset(epoch).is_zero() && zone.following(epoch).next().is_none()
}

pub(crate) struct Capture {
    pub run: Run,
    pub catalog: Catalog,
    pub assembler: Assembler,
    pub rules: Rules,
    pub losses: Losses,
    pub unwanted: Unwanted,
    /// The files that lines are counted in, for messages.
    pub input_names: BTreeMap<u32, String>,
    /// The tables that no statement selects, and those of them that the emitter has not heard of.
    unselected: HashMap<TableId, TableCounter>,
    newly_unselected: Vec<TableId>,
    scratch: Scratch,
}

impl Capture {
    pub fn new(job: &Job<'_>, script: Script, out: &mut Emitter, begin: Begin) -> Result<Self> {
        let Params { extract, source: settings, .. } = job.params;
        let rules = Rules {
            captures_lobs: settings.captures_lobs,
            max_lob_bytes: settings.max_lob_bytes,
            discards_unsupported: settings.discards_unsupported,
            reloads: settings.reloads_unlogged_rows,
            gives_up_dates: extract.accepted_losses.contains(&Loss::Dates),
            spelling: extract.spelling,
            // A server whose clock is not on UTC gives no reason to take its database to be.
            database_zone: extract
                .database_zone
                .clone()
                .or_else(|| extract.source_zone.as_ref().is_none_or(is_utc).then_some(TimeZone::UTC)),
        };
        let mut catalog = Catalog::new(script, out.selections().cloned().collect());
        Departed::carry_over(out);
        catalog.load(out)?;
        Ok(Self {
            run: job.run.clone(),
            catalog,
            assembler: Assembler::new(
                extract.cache_size.unwrap_or(DEFAULT_CACHE_BYTES) as usize,
                spill_folder(job),
            ),
            scratch: Scratch::new(&rules),
            rules,
            losses: Losses::new(job.run, &extract.accepted_losses),
            unwanted: Unwanted::load(out, begin)?,
            input_names: BTreeMap::new(),
            unselected: HashMap::default(),
            newly_unselected: Vec::new(),
        })
    }

    /// Refuses a protecting statement that names no table, if `listed` and the catalog have all of the source's.
    pub fn check_protection<'a>(
        &'a self,
        out: &mut Emitter,
        listed: impl IntoIterator<Item = &'a TableName>,
        is_complete: bool,
    ) -> Result<()> {
        let names: Vec<_> = listed.into_iter().chain(self.catalog.names()).collect();
        out.know_tables(&names, is_complete)
    }

    pub fn typing(&self) -> Typing {
        Typing { catalog: self.catalog.shared(), rules: self.rules.clone() }
    }

    /// Ask [`Catalog::is_selected`] whether its records are wanted.
    #[inline]
    pub fn table(&mut self, container: Option<&str>, owner: &str, name: &str) -> TableId {
        self.catalog.id(container, owner, name)
    }

    /// Counts a row of a table that no statement selects, whether or not its transaction commits.
    #[inline]
    pub fn pass_over(&mut self, table: TableId, op: Op) {
        let new = || {
            self.newly_unselected.push(table);
            self.run.unselected_counter(self.catalog.name(table))
        };
        self.unselected.entry(table).or_insert_with(new).add(op, 1);
    }

    /// Call it before each sync.
    pub fn name_unselected(&mut self, out: &mut Emitter) {
        self.newly_unselected.drain(..).for_each(|table| out.pass_over(self.catalog.name(table)));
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
    pub fn is_new(&self, out: &Emitter, transaction: &Transaction, order: Order) -> bool {
        !self.unwanted.includes(transaction.commit_scn, transaction.commit_time)
            && !out.has_processed(transaction, order)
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
        out: &mut Emitter,
        id: TransactionId,
        transaction: &Transaction,
        order: Order,
        dictionary: &mut dyn Dictionary,
    ) -> Result<()> {
        let is_new = self.is_new(out, transaction, order);
        let Self { run, catalog, assembler, rules, losses, unwanted, input_names, scratch, .. } = self;
        if let Some(open) = assembler.get(id).filter(|_| is_new) {
            out.write(transaction, order, |out| {
                let parts = Parts { run, rules, losses, catalog, dictionary, out, scratch };
                let mut publication = Publication::new(parts, transaction, open);
                assembler.for_each(open, |item| {
                    let outcome = publication.item(&item);
                    outcome.map_err(|error| {
                        locate(error, &item, publication.catalog(), transaction, input_names)
                    })
                })?;
                publication.finish().map_err(|error| error.at_input(transaction))
            })?;
            catalog.store(out);
            if unwanted.admit(transaction.commit_scn) {
                unwanted.store(out);
            }
        }
        assembler.close(id);
        Ok(())
    }

    /// Whether the last commit failed because LogMiner could not name a row's columns.
    pub fn met_unnamed_columns(&self) -> bool {
        self.scratch.met_unnamed_columns()
    }

    /// Forgets open transactions and whatever a failed commit left, before the source reads them again.
    pub fn reset(&mut self, out: &Emitter) -> Result<()> {
        self.assembler.clear();
        self.scratch = Scratch::new(&self.rules);
        self.catalog.load(out)
    }

    pub fn open(&self) -> impl ExactSizeIterator<Item = &Open> {
        self.assembler.iter().map(|(_, open)| open)
    }
}

fn locate(
    error: Error,
    item: &Item<'_>,
    catalog: &Catalog,
    transaction: &Transaction,
    names: &BTreeMap<u32, String>,
) -> Error {
    let error =
        error.at_input(format_args!("table {}, SCN {}, {transaction}", catalog.name(item.table), item.scn));
    match item.line.and_then(|line| Some((names.get(&line.input)?, line.number))) {
        Some((file, line)) => error.at_input(format_args!("{file}:{line}")),
        None => error,
    }
}

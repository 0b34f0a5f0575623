//! What happens to a change on its way to one trail: `TABLE`, `FULLROWS` and counting.

use std::sync::Arc;

use foldhash::HashMap;
use groups::{Discard, Run, Secrecy, TableCounter};
use mapping::{Discarded, Mapper};
use params::Selection;
use trail::model::{TableDef, Transaction, TransactionKind, UtcTime};
use trail::{Error, Key, Record, Result, TrailPath, Writer, WriterOptions};

use super::backlog::WayBack;
use super::marks::{Marks, Order};
use super::statements::{self, Statements};
use super::writers::{Queue, Step};
use super::{PUBLISHED_NOTE, read_note};
use crate::full_rows::{Completer, Fetch};

/// One trail to write, and what goes to it.
pub(crate) struct Target {
    pub trail: TrailPath,
    pub options: WriterOptions,
    pub selection: Selection,
    pub key: Option<Key>,
    /// Whether the user has said that it is not to be encrypted.
    pub is_plain: bool,
}

/// With the definitions whose addresses are its key, so that neither address is reused.
type Counter = (TableCounter, [Arc<TableDef>; 2]);

pub(super) struct Output {
    /// Among the extract's trails.
    pub index: usize,
    pub path: TrailPath,
    pub mapper: Mapper,
    pub completer: Option<Completer>,
    /// The transactions that this trail has been offered.
    pub published: Marks,
    pub statements: Statements,
    /// Whether the trail is encrypted, and the parameters say neither `ENCRYPTTRAIL` nor `NOENCRYPTTRAIL`.
    pub lacks_key: bool,
    /// By the addresses of the source's and the target's definitions.
    counters: HashMap<(usize, usize), Counter>,
    /// How many of the open transaction's changes it has already.
    skips: u64,
    refilled: Option<UtcTime>,
    has_begun: bool,
}

/// The transaction that is being written, or was last.
pub(super) struct Open {
    pub transaction: Transaction,
    pub order: Order,
    pub changes: u64,
}

impl Output {
    pub fn open(run: &Run, index: usize, target: Target) -> Result<(Self, Writer)> {
        let Target { trail: path, options, selection, key, is_plain } = target;
        let mut writer = Writer::open(run.disk().clone(), path.clone(), options)?;
        let lacks_key = key.is_none() && !is_plain && trail::is_encrypted_before(&**run.disk(), &path, None)?;
        if selection.protects_any() {
            run.handles(Secrecy::Masked);
        }
        if let Some(key) = key {
            run.handles(Secrecy::Encrypted);
            writer.encrypt_with(key);
        }
        let completer = Completer::open(&path, &mut writer, &selection)?;
        let published =
            read_note(writer.notes(), PUBLISHED_NOTE).map_err(|error| error.at(&path))?.unwrap_or_default();
        let stored = read_note(writer.notes(), statements::NOTE).map_err(|error| error.at(&path))?;
        let statements = Statements::new(&selection, stored, &published, UtcTime::now());
        let mut mapper = Mapper::new(selection, run.name().map_or("", |name| name.as_str()));
        run.heirs_file().map(|file| mapper.keep_heirs_in(file)).transpose()?;
        let (counters, skips, refilled, has_begun) = Default::default();
        Ok((
            Self {
                index,
                path,
                mapper,
                completer,
                published,
                statements,
                lacks_key,
                counters,
                skips,
                refilled,
                has_begun,
            },
            writer,
        ))
    }

    /// The end of its path, which stays the same if the home is moved.
    pub fn name(&self) -> String {
        self.path.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn begin(&mut self, Open { transaction, order, .. }: &Open, queue: &mut Queue) {
        let is_covered = self.published.covers(transaction, *order);
        self.skips = if is_covered { u64::MAX } else { self.published.covered_rows(*order) };
        self.refilled = self.statements.begin(transaction, *order);
        self.has_begun =
            !is_covered && self.refilled.is_none() && transaction.kind == TransactionKind::Heartbeat;
        if self.has_begun {
            queue.begin(self.index, transaction);
        }
    }

    /// Returns how many changes the record has become, or `None` if no statement selects its table.
    #[inline]
    pub fn record(
        &mut self,
        record: Record<'_>,
        (open, run): (&Open, &Run),
        (queue, way_back): (&mut Queue, &mut WayBack),
        mut fetch: Option<&mut Fetch>,
    ) -> Result<Option<usize>> {
        if open.changes <= self.skips || self.statements.has(&record.table.name) {
            return Ok(Some(0));
        }
        let Self { index, path, mapper, completer, counters, refilled, has_begun, lacks_key, .. } = self;
        let Record { transaction, table, change, .. } = record;
        let mapped = mapper.map(record, |target, change| {
            if *lacks_key {
                return Err(no_longer_encrypted(path));
            }
            if !std::mem::replace(has_begun, true) {
                match *refilled {
                    None => queue.begin(*index, transaction),
                    refilled => queue.begin(*index, &Transaction { refilled, ..transaction.clone() }),
                }
            }
            let completed = match completer {
                Some(completer) => completer.complete(record, target, change, fetch.as_deref_mut())?,
                None => None,
            };
            queue.change(*index, target, completed.as_ref().unwrap_or(change))?;
            let addresses = (Arc::as_ptr(table).addr(), Arc::as_ptr(target).addr());
            let new = || (run.counter(&table.name, &target.name), [table.clone(), target.clone()]);
            counters.entry(addresses).or_insert_with(new).0.add(change.op, 1);
            Ok(())
        })?;
        for Discarded { target, cause } in &mapped.discarded {
            let place = format!("SCN {}, {transaction}", change.scn);
            let shown = Some(change).filter(|_| !mapper.selection().protects(&table.name));
            let counter = run.counter(&table.name, &target.name);
            run.discard(&counter, &Discard { place: &place, cause, table, change: shown })?;
        }
        match (mapped.is_first, mapped.is_selected) {
            (true, true) => way_back.trust(&self.statements.see(&table.name)),
            (true, false) => way_back.pass_over(self, Some(&table.name)),
            (false, _) => {}
        }
        Ok(mapped.is_selected.then_some(mapped.delivered))
    }

    /// Commits the transaction, or takes it back.
    pub fn end(&mut self, open: &Open, is_kept: bool, queue: &mut Queue) -> Result<()> {
        if self.has_begun {
            queue.push(if is_kept { Step::Commit(self.index) } else { Step::Rollback(self.index) });
        }
        if is_kept {
            self.published.advance(&open.transaction, open.order, open.changes);
        }
        self.completer.as_mut().map_or(Ok(()), |completer| completer.end(is_kept))
    }
}

fn no_longer_encrypted(trail: &TrailPath) -> Error {
    Error::usage(format!("the trail {trail} is encrypted, and this change would be written in the clear")).hint(
        "Put ENCRYPTTRAIL above the trail again. To end its encryption, write NOENCRYPTTRAIL there, and give its \
         readers ALLOWPLAINCHANGES.",
    )
}

//! What a source gives its transactions and its position to.
//!
//! The position is a set of notes that become durable together with the transactions before them. Every trail
//! gets the same notes. A crash can leave one trail a sync behind the others: then its notes count, and
//! each trail's own marks keep it from getting anything twice.
//!
//! All that can refuse a row runs on the source's thread, so a fault reaches the source at its own transaction.

mod backlog;
mod marks;
mod output;
mod owner;
mod statements;
mod writers;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use backlog::WayBack;
use bincode::{Decode, Encode};
use foldhash::HashMap;
use groups::{Checkpointed, Run, Secrecy, TableCounter};
use mapping::Mapper;
use marks::Marks;
pub use marks::Order;
pub(crate) use output::Target;
use output::{Open, Output};
use owner::Owner;
pub use owner::{Method, Unselected};
use params::Selection;
use trail::model::{Change, Scn, TableDef, TableName, Transaction, TransactionKind};
use trail::{CapturedFrom, Error, Key, Record, Result, Stored, TrailPath};
use writers::{Queue, Step};

use crate::full_rows::{self, Fetch};

const SYNC_BYTES: usize = 8 << 20;
const SYNC_INTERVAL: Duration = Duration::from_millis(200);
/// Where the group was told to begin.
pub(crate) const PLACEMENT_NOTE: &str = "placement";
const SYNC_NOTE: &str = "sync";
/// It differs from trail to trail, as [`CapturedFrom`] and those of the statements and of `FULLROWS` also do.
const PUBLISHED_NOTE: &str = "published";

type Notes = BTreeMap<String, Vec<u8>>;

#[derive(Default, Encode, Decode)]
struct SyncNote {
    number: u64,
    /// The transactions that the other notes account for.
    processed: Marks,
}

impl Stored for SyncNote {
    const NAME: &'static str = "extract's record of its last sync";
    const TAG: [u8; 4] = *b"XSYN";
    const VERSION: u16 = 1;
}

pub struct Emitter {
    run: Run,
    outputs: Vec<Output>,
    queue: Queue,
    /// Those that all trails share.
    notes: Notes,
    sync: SyncNote,
    owner: Owner,
    way_back: WayBack,
    open: Open,
    reached: Checkpointed,
    is_dirty: bool,
    /// The notes that this run has given up for a new position.
    forgotten: Option<Notes>,
    last_sync: Instant,
    written: u64,
    /// By the definition's address, which the entry keeps from being reused.
    unselected: HashMap<usize, (TableCounter, Arc<TableDef>)>,
    fetch: Option<Fetch>,
}

impl Emitter {
    pub(crate) fn open(run: &Run, targets: Vec<Target>) -> Result<Self> {
        let (mut outputs, mut writers, mut syncs) = (Vec::new(), Vec::new(), Vec::new());
        for (index, target) in targets.into_iter().enumerate() {
            let (output, writer) = Output::open(run, index, target)?;
            let in_trail = |error: Error| error.at(&output.path);
            let sync = read_note::<SyncNote>(writer.notes(), SYNC_NOTE).map_err(in_trail)?;
            syncs.extend(sync.map(|sync| (index, sync)));
            writers.push((output.path.clone(), writer));
            outputs.push(output);
        }
        // A trail with no notes counts as newly added, so none may lack them once another holds changes.
        let is_dirty = syncs.len() < outputs.len();
        let newest = syncs.iter().map(|(_, sync)| sync.number).max().unwrap_or(0);
        let (notes, sync) = match syncs.into_iter().min_by_key(|(_, sync)| sync.number) {
            Some((lowest, sync)) => (writers[lowest].1.notes().clone(), sync),
            None => Default::default(),
        };
        let mut this = Self {
            run: run.clone(),
            outputs,
            queue: Queue::start(run, writers)?,
            notes: Notes::new(),
            sync: SyncNote { number: newest, ..sync },
            owner: Owner::default(),
            way_back: WayBack::default(),
            open: Open { transaction: Transaction::default(), order: Order::Unordered, changes: 0 },
            reached: Checkpointed::default(),
            is_dirty,
            forgotten: None,
            last_sync: run.disk().now(),
            written: 0,
            unselected: HashMap::default(),
            fetch: None,
        };
        this.replace_notes(notes)?;
        this.sync_notes()?;
        this.await_sync().map(|()| this)
    }

    fn replace_notes(&mut self, mut notes: Notes) -> Result<()> {
        let is_shared = |key: &String| {
            ![SYNC_NOTE, PUBLISHED_NOTE, CapturedFrom::NOTE, statements::NOTE].contains(&key.as_str())
                && !key.starts_with(full_rows::NOTE_PREFIX)
        };
        notes.retain(|key, _| is_shared(key));
        for (_, writer) in &mut self.queue.drain()?.trails {
            let keys: Vec<String> =
                writer.notes().keys().chain(notes.keys()).filter(|key| is_shared(key)).cloned().collect();
            for key in keys {
                self.is_dirty |= writer.notes().get(&key) != notes.get(&key);
                writer.note(&key, notes.get(&key).cloned());
            }
        }
        self.notes = notes;
        Ok(())
    }

    /// Forgets all progress, for a group that was given a new position.
    pub(crate) fn start_over(&mut self) -> Result<()> {
        self.forgotten = Some(std::mem::take(&mut self.notes));
        self.replace_notes(Notes::new())?;
        (self.sync.processed, self.is_dirty) = (Marks::default(), true);
        self.outputs.iter_mut().try_for_each(|Output { index, published, statements, completer, .. }| {
            self.queue.push(Step::Note(*index, CapturedFrom::NOTE.to_owned(), None));
            *published = Marks::default();
            statements.forget_all();
            completer.iter_mut().try_for_each(|completer| completer.start_over())
        })
    }

    pub(crate) fn are_trails_empty(&mut self) -> Result<bool> {
        Ok(self.queue.drain()?.trails.iter().all(|(_, writer)| writer.is_empty()))
    }

    /// For a source that begins anew, once it has made sure that it will give every commit from `scn` on.
    pub fn captures_from(&mut self, scn: Scn) {
        for Output { index, .. } in self.outputs.iter().filter(|output| output.published.is_empty()) {
            self.queue.push(Step::Note(
                *index,
                CapturedFrom::NOTE.to_owned(),
                Some(CapturedFrom(scn).to_bytes()),
            ));
            self.is_dirty = true;
        }
    }

    /// Fails if the trails were captured in another way.
    pub(crate) fn claim(&mut self, method: Method) -> Result<()> {
        self.owner = Owner::claim(&self.notes, method)?;
        self.go_back_if_mended(method.unselected)
    }

    /// Whether this run has forgotten the trails' progress. They may then hold rows of any table.
    pub fn has_started_over(&self) -> bool {
        self.forgotten.is_some()
    }

    /// Those with this prefix that the trails had until then.
    pub fn forgotten_notes<T: Stored>(&self, prefix: &str) -> Result<Vec<T>> {
        self.forgotten.as_ref().map_or(Ok(Vec::new()), |notes| read_notes(notes, prefix))
    }

    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The `TABLE` statements of each trail. A source need not give what none of them selects.
    pub fn selections(&self) -> impl Iterator<Item = &Selection> {
        self.outputs.iter().map(|output| output.mapper.selection())
    }

    pub(crate) fn mappers(&mut self) -> impl Iterator<Item = &mut Mapper> {
        self.outputs.iter_mut().map(|output| &mut output.mapper)
    }

    /// See [`Mapper::know_tables`].
    pub fn know_tables(&mut self, tables: &[&TableName], is_complete: bool) -> Result<()> {
        self.mappers().try_for_each(|mapper| mapper.know_tables(tables.iter().copied(), is_complete))
    }

    /// See [`Mapper::follow_ddl`].
    pub fn follow_ddl(&mut self, table: &TableDef, change: &Change<'_>) -> Result<()> {
        self.mappers().try_for_each(|mapper| mapper.follow_ddl(table, change))
    }

    /// For a source that can look rows up, as `FULLROWS (MISSING FETCH)` needs.
    pub fn fetch_rows_with(&mut self, fetch: Fetch) {
        self.fetch = Some(fetch);
    }

    /// How many changes this run has written.
    pub fn written(&self) -> u64 {
        self.written
    }

    /// For the end of a run that has read `what`.
    pub fn report(&self, what: &str) {
        let trails: Vec<_> = self.outputs.iter().map(|output| output.path.to_string()).collect();
        let changes = groups::text::plural(self.written, "change");
        tracing::info!("read {what} and wrote {changes} to {}", trails.join(", "));
    }

    pub fn has_note(&self, prefix: &str) -> bool {
        self.notes.range(prefix.to_owned()..).next().is_some_and(|(key, _)| key.starts_with(prefix))
    }

    pub fn note<T: Stored>(&self, key: &str) -> Result<Option<T>> {
        read_note(&self.notes, key)
    }

    pub fn notes<T: Stored>(&self, prefix: &str) -> Result<Vec<T>> {
        read_notes(&self.notes, prefix)
    }

    /// Sets or removes a note. It becomes durable with the next sync.
    pub fn set_note<T: Stored>(&mut self, key: &str, value: Option<&T>) {
        let bytes = value.map(Stored::to_bytes);
        if self.notes.get(key) != bytes.as_ref() {
            let before = self.replace_note(key, bytes);
            self.way_back.note_change(key, before);
        }
    }

    /// Sets a note that holds from before this run's first change, so that going back for a mended statement keeps it.
    pub fn keep_note<T: Stored>(&mut self, key: &str, value: &T) {
        let bytes = value.to_bytes();
        if self.notes.get(key) != Some(&bytes) {
            self.replace_note(key, Some(bytes));
        }
    }

    /// Keeps the forgotten notes with this prefix, as [`Emitter::keep_note`] does.
    pub fn carry_over(&mut self, prefix: &str) {
        let is_kept = |(key, _): &(&String, _)| key.starts_with(prefix);
        let kept: Vec<_> = self
            .forgotten
            .iter()
            .flatten()
            .filter(is_kept)
            .map(|(key, bytes)| (key.clone(), bytes.clone()))
            .collect();
        for (key, bytes) in kept {
            self.replace_note(&key, Some(bytes));
        }
    }

    /// Gives what the note was.
    fn replace_note(&mut self, key: &str, bytes: Option<Vec<u8>>) -> Option<Vec<u8>> {
        self.is_dirty = true;
        (0..self.outputs.len())
            .for_each(|trail| self.queue.push(Step::Note(trail, key.into(), bytes.clone())));
        match bytes {
            Some(bytes) => self.notes.insert(key.to_owned(), bytes),
            None => self.notes.remove(key),
        }
    }

    /// Whether an earlier run, or this one, has dealt with the transaction.
    pub fn has_processed(&self, transaction: &Transaction, order: Order) -> bool {
        self.sync.processed.covers(transaction, order)
    }

    /// Writes one transaction, whose changes `fill` gives to [`Emitter::change`]. If that fails, none of it stays.
    pub fn write(
        &mut self,
        transaction: &Transaction,
        order: Order,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.owner.admit(&transaction.source).map_err(|error| error.at(transaction))? {
            self.set_note(owner::NOTE, Some(&self.owner.clone()));
        }
        if let Some(every) = transaction.heartbeat_interval() {
            self.run.saw_heartbeat(transaction.commit_time, every);
        }
        self.open.transaction.clone_from(transaction);
        (self.open.order, self.open.changes) = (order, 0);
        self.outputs.iter_mut().for_each(|output| output.begin(&self.open, &mut self.queue));
        let filled = fill(self);
        let (open, mut ended) = (&self.open, Ok(()));
        for output in &mut self.outputs {
            ended = ended.and(output.end(open, filled.is_ok(), &mut self.queue));
        }
        filled?;
        self.sync.processed.advance(transaction, order, open.changes);
        self.is_dirty = true;
        if transaction.kind != TransactionKind::Snapshot {
            let (scn, commit_time) = (Some(transaction.commit_scn), Some(transaction.commit_time));
            self.reached = Checkpointed { position: None, scn, address: transaction.address, commit_time };
        }
        ended.and_then(|()| self.queue.send_if_full())
    }

    #[inline]
    pub fn change(&mut self, table: &Arc<TableDef>, change: &Change<'_>) -> Result<()> {
        self.change_at(table, change, None)
    }

    /// `position` is where it lies in a source that is a trail.
    pub(crate) fn change_at(
        &mut self,
        table: &Arc<TableDef>,
        change: &Change<'_>,
        position: Option<trail::Position>,
    ) -> Result<()> {
        let open = &mut self.open;
        open.changes += 1;
        let record = Record { transaction: &open.transaction, table, change, position };
        let mut is_selected = false;
        for output in &mut self.outputs {
            let written = output.record(
                record,
                (open, &self.run),
                (&mut self.queue, &mut self.way_back),
                self.fetch.as_mut(),
            )?;
            self.written += written.unwrap_or(0) as u64;
            is_selected |= written.is_some();
        }
        if !is_selected {
            let new = || (self.run.unselected_counter(&table.name), table.clone());
            self.unselected.entry(Arc::as_ptr(table).addr()).or_insert_with(new).0.add(change.op, 1);
        }
        Ok(())
    }

    /// From now on, the trails for which `which` says so are encrypted with this key.
    pub(crate) fn encrypt(&mut self, which: impl Iterator<Item = bool>, key: &Key) -> Result<()> {
        self.run.handles(Secrecy::Encrypted);
        for (output, _) in self.outputs.iter_mut().zip(which).filter(|(_, is_chosen)| *is_chosen) {
            if output.completer.is_some() {
                let cause =
                    format!("the source is encrypted, but the row store of {} would not be", output.path);
                return Err(Error::usage(cause).hint(
                    "Log all columns at the source instead. DECRYPTTRAIL above the trail allows FULLROWS, and \
                     leaves both the store and that trail in the clear.",
                ));
            }
            self.queue.drain()?.trails[output.index].1.encrypt_with(key.clone());
            output.lacks_key = false;
        }
        Ok(())
    }

    /// Call it after a checkpoint at which every snapshot is whole.
    pub fn forget_snapshots(&mut self) -> Result<()> {
        self.await_sync()?;
        self.sync.processed.forget_snapshots();
        self.outputs.iter_mut().for_each(|output| output.published.forget_snapshots());
        Ok(())
    }

    pub fn is_sync_due(&self) -> bool {
        self.queue.unsynced_bytes() >= SYNC_BYTES || self.run.disk().now() - self.last_sync >= SYNC_INTERVAL
    }

    /// Whether a write has failed, so that nothing more can be made durable.
    pub fn has_failed(&mut self) -> bool {
        self.queue.has_failed()
    }

    /// The source must first have saved its position.
    pub(crate) fn sync(&mut self) -> Result<()> {
        self.keep_way_back();
        for Output { index, statements, .. } in &mut self.outputs {
            if let Some(note) = statements.take_changed_note() {
                self.queue.push(Step::Note(*index, statements::NOTE.to_owned(), Some(note.to_bytes())));
                self.is_dirty = true;
            }
        }
        self.sync_notes()
    }

    /// It leaves the statements' notes as they were, since the source may yet refuse to go back for them.
    fn sync_notes(&mut self) -> Result<()> {
        let is_dirty = std::mem::take(&mut self.is_dirty);
        self.sync.number += u64::from(is_dirty);
        for Output { index, published, completer, .. } in &mut self.outputs {
            let mut note = |key: &str, value| self.queue.push(Step::Note(*index, key.to_owned(), value));
            completer
                .iter_mut()
                .flat_map(|completer| completer.take_notes())
                .for_each(|(key, value)| note(&key, value));
            if is_dirty {
                note(SYNC_NOTE, Some(self.sync.to_bytes()));
                note(PUBLISHED_NOTE, Some(published.to_bytes()));
            }
        }
        self.queue.sync(is_dirty.then(|| std::mem::take(&mut self.reached)))?;
        self.last_sync = self.run.disk().now();
        self.commit_row_stores(false)
    }

    pub(crate) fn await_sync(&mut self) -> Result<()> {
        self.queue.await_sync()
    }

    /// Right after a sync, which it waits for: a store may be committed only at the durable end of its trail.
    fn commit_row_stores(&mut self, is_last: bool) -> Result<()> {
        for Output { index, completer, .. } in &mut self.outputs {
            if let Some(completer) =
                completer.as_mut().filter(|completer| is_last || completer.is_commit_due())
            {
                let end = self.queue.drain()?.trails[*index].1.durable_end();
                completer.synced(end)?;
            }
        }
        Ok(())
    }

    /// Call it right after a sync. Returns the names of the new files.
    pub(crate) fn roll(&mut self) -> Result<Vec<String>> {
        let mut files = Vec::new();
        for (path, writer) in &mut self.queue.drain()?.trails {
            writer.roll()?;
            self.run.wrote(&*path, writer.durable_end());
            files.push(writer.current_file().display().to_string());
        }
        Ok(files)
    }

    /// Call it right after a sync. A single file is sealed only if `is_whole`, since that ends its readers.
    pub(crate) fn close(mut self, is_whole: bool) -> Result<()> {
        self.commit_row_stores(true)?;
        let writers = self.queue.into_writers()?.into_iter();
        let mut closing = writers.filter(|(path, _)| is_whole || matches!(path, TrailPath::Series(_)));
        closing.try_for_each(|(_, writer)| writer.close().map(drop))
    }
}

fn read_note<T: Stored>(notes: &Notes, key: &str) -> Result<Option<T>> {
    notes.get(key).map(|bytes| T::from_bytes(bytes)).transpose()
}

fn read_notes<T: Stored>(notes: &Notes, prefix: &str) -> Result<Vec<T>> {
    notes.iter().filter(|(key, _)| key.starts_with(prefix)).map(|(_, bytes)| T::from_bytes(bytes)).collect()
}

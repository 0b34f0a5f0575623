//! The trails that an extract writes, and the progress that it keeps in them.
//!
//! Progress is a set of notes that become durable together with the transactions before them. Every trail
//! gets the same notes. A crash can leave one trail a sync behind the others: then its notes count, and
//! each trail's own marks keep it from getting anything twice.

mod marks;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bincode::{Decode, Encode};
use foldhash::HashMap;
use groups::{Checkpointed, Discard, Run, Secrecy, TableCounter};
use mapping::{Discarded, Mapper, Record};
use marks::Marks;
pub(crate) use marks::Order;
use params::Selection;
use trail::model::{Change, TableDef, TableName, Transaction, TransactionKind};
use trail::{Error, Key, Position, Result, Stored, TrailPath, Writer, WriterOptions, disk};

use crate::full_rows::{self, Completer, Fetch};

const SYNC_BYTES: u64 = 8 << 20;
const SYNC_INTERVAL: Duration = Duration::from_millis(200);
const SYNC_NOTE: &str = "sync";
/// It differs from trail to trail, as only those of `FULLROWS` also do.
const PUBLISHED_NOTE: &str = "published";

/// One trail to write, and what goes to it.
pub(crate) struct Target {
    pub trail: TrailPath,
    pub options: WriterOptions,
    pub selection: Selection,
    pub key: Option<Key>,
    /// Whether the user has said that it is not to be encrypted.
    pub is_plain: bool,
}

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

type HeldCounter = (TableCounter, [Arc<TableDef>; 2]);

struct Trail {
    path: TrailPath,
    writer: Writer,
    selection: Selection,
    mapper: Mapper,
    completer: Option<Completer>,
    published: Marks,
    /// By the addresses of the source's and the target's definitions, which are held so that none is reused.
    counters: HashMap<(usize, usize), HeldCounter>,
    /// How many of the open transaction's changes it has already.
    skips: u64,
    has_begun: bool,
    /// Whether the trail is encrypted, and the parameters say neither `ENCRYPTTRAIL` nor `NOENCRYPTTRAIL`.
    lacks_key: bool,
}

pub(crate) struct Outputs {
    run: Run,
    trails: Vec<Trail>,
    notes: BTreeMap<String, Vec<u8>>,
    sync: SyncNote,
    /// The open transaction's order, and how many changes it has had.
    open: (Order, u64),
    reached: Checkpointed,
    is_dirty: bool,
    last_sync: Instant,
    written: u64,
    /// Set by a source that can look rows up, for `FULLROWS (MISSING FETCH)`.
    pub fetch: Option<Fetch>,
}

impl Outputs {
    pub fn open(run: &Run, targets: Vec<Target>) -> Result<Self> {
        let group = run.name().map_or("", |name| name.as_str());
        let mut trails = Vec::new();
        let mut syncs = Vec::new();
        for Target { trail: path, options, selection, key, is_plain } in targets {
            let mut writer = Writer::open(disk::os(), path.clone(), options)?;
            let lacks_key =
                key.is_none() && !is_plain && trail::is_encrypted_before(&*disk::os(), &path, None)?;
            if selection.protects_any() {
                run.handles(Secrecy::Masked);
            }
            if let Some(key) = key {
                run.handles(Secrecy::Encrypted);
                writer.encrypt_with(key);
            }
            let in_trail = |error: Error| error.at(&path);
            syncs.extend(
                read_note::<SyncNote>(writer.notes(), SYNC_NOTE)
                    .map_err(in_trail)?
                    .map(|sync| (trails.len(), sync)),
            );
            let published = read_note(writer.notes(), PUBLISHED_NOTE).map_err(in_trail)?.unwrap_or_default();
            let (mut mapper, counters) = (Mapper::new(selection.clone(), group), HashMap::default());
            run.heirs_file().map(|file| mapper.keep_heirs_in(file)).transpose()?;
            let completer = Completer::open(&path, &mut writer, &selection)?;
            trails.push(Trail {
                path,
                writer,
                selection,
                mapper,
                completer,
                published,
                counters,
                skips: 0,
                has_begun: false,
                lacks_key,
            });
        }
        let newest = syncs.iter().map(|(_, sync)| sync.number).max().unwrap_or(0);
        let (notes, sync) = match syncs.into_iter().min_by_key(|(_, sync)| sync.number) {
            Some((lowest, sync)) => (trails[lowest].writer.notes().clone(), sync),
            None => Default::default(),
        };
        let mut outputs = Self {
            run: run.clone(),
            trails,
            notes: BTreeMap::new(),
            sync: SyncNote { number: newest, ..sync },
            open: (Order::Unordered, 0),
            reached: Checkpointed::default(),
            is_dirty: false,
            last_sync: Instant::now(),
            written: 0,
            fetch: None,
        };
        outputs.replace_notes(notes);
        // A trail with no notes counts as newly added, so none may lack them once another holds changes.
        outputs.is_dirty |= outputs.trails.iter().any(|trail| !trail.writer.notes().contains_key(SYNC_NOTE));
        outputs.sync().map(|()| outputs)
    }

    fn replace_notes(&mut self, mut notes: BTreeMap<String, Vec<u8>>) {
        let is_shared = |key: &String| {
            key != SYNC_NOTE && key != PUBLISHED_NOTE && !key.starts_with(full_rows::NOTE_PREFIX)
        };
        notes.retain(|key, _| is_shared(key));
        for Trail { writer, .. } in &mut self.trails {
            let keys: Vec<String> =
                writer.notes().keys().chain(notes.keys()).filter(|key| is_shared(key)).cloned().collect();
            for key in keys {
                self.is_dirty |= writer.notes().get(&key) != notes.get(&key);
                writer.note(&key, notes.get(&key).cloned());
            }
        }
        self.notes = notes;
    }

    /// Forgets all progress, for a group that was given a new position.
    pub fn start_over(&mut self) -> Result<()> {
        self.replace_notes(BTreeMap::new());
        self.sync.processed = Marks::default();
        self.is_dirty = true;
        self.trails.iter_mut().try_for_each(|Trail { published, completer, writer, .. }| {
            *published = Marks::default();
            completer.iter_mut().try_for_each(|completer| completer.start_over(writer))
        })
    }

    pub fn selects(&self, table: &TableName) -> bool {
        self.selections().any(|selection| selection.selects(table))
    }

    pub fn selections(&self) -> impl Iterator<Item = &Selection> {
        self.trails.iter().map(|trail| &trail.selection)
    }

    pub fn paths(&self) -> impl Iterator<Item = &TrailPath> {
        self.trails.iter().map(|trail| &trail.path)
    }

    /// Names the trail that a pump reads, and where it starts if that is not its beginning.
    pub fn read_from(&mut self, source: &TrailPath, start: Option<Position>, epoch: u64) -> Result<()> {
        for Trail { mapper, .. } in &mut self.trails {
            mapper.read_from(source);
            start.map(|start| mapper.look_back(source, start, epoch)).transpose()?;
        }
        Ok(())
    }

    /// For a record that a pump passes over. See [`Mapper::follow_ddl`].
    pub fn follow_ddl(&mut self, table: &TableDef, change: &Change<'_>) -> Result<()> {
        self.trails.iter_mut().try_for_each(|trail| trail.mapper.follow_ddl(table, change))
    }

    /// See [`Mapper::know_tables`].
    pub fn know_tables(&mut self, tables: &[&TableName], is_complete: bool) -> Result<()> {
        self.trails
            .iter_mut()
            .try_for_each(|trail| trail.mapper.know_tables(tables.iter().copied(), is_complete))
    }

    /// How many changes this run has written.
    pub fn written(&self) -> u64 {
        self.written
    }

    pub fn has_note(&self, prefix: &str) -> bool {
        self.notes.range(prefix.to_owned()..).next().is_some_and(|(key, _)| key.starts_with(prefix))
    }

    pub fn note<T: Stored>(&self, key: &str) -> Result<Option<T>> {
        read_note(&self.notes, key)
    }

    pub fn notes<T: Stored>(&self, prefix: &str) -> Result<Vec<T>> {
        self.notes
            .iter()
            .filter(|(key, _)| key.starts_with(prefix))
            .map(|(_, bytes)| T::from_bytes(bytes))
            .collect()
    }

    /// Sets or removes a note. It becomes durable with the next sync.
    pub fn set_note<T: Stored>(&mut self, key: &str, value: Option<&T>) {
        let bytes = value.map(Stored::to_bytes);
        if self.notes.get(key) == bytes.as_ref() {
            return;
        }
        self.is_dirty = true;
        self.trails.iter_mut().for_each(|trail| trail.writer.note(key, bytes.clone()));
        match bytes {
            Some(bytes) => self.notes.insert(key.to_owned(), bytes),
            None => self.notes.remove(key),
        };
    }

    /// Whether an earlier run, or this one, has dealt with the transaction.
    pub fn has_processed(&self, transaction: &Transaction, order: Order) -> bool {
        self.sync.processed.covers(transaction, order)
    }

    /// Writes one transaction, whose changes `fill` gives to [`Outputs::change`]. If that fails, none of it stays.
    pub fn write(
        &mut self,
        transaction: &Transaction,
        order: Order,
        fill: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.open = (order, 0);
        for trail in &mut self.trails {
            let is_covered = trail.published.covers(transaction, order);
            trail.skips = if is_covered { u64::MAX } else { trail.published.covered_rows(order) };
            trail.has_begun = !is_covered && transaction.kind == TransactionKind::Heartbeat;
            if trail.has_begun {
                trail.writer.begin(transaction)?;
            }
        }
        let filled = fill(self);
        let completers = self.trails.iter_mut().flat_map(|trail| &mut trail.completer);
        let ends: Vec<_> = completers.map(|completer| completer.end(filled.is_ok())).collect();
        if let Err(error) = filled {
            let usable = self.trails.iter_mut().filter(|trail| !trail.writer.has_failed());
            return usable.map(|trail| &mut trail.writer).try_for_each(Writer::rollback).and(Err(error));
        }
        for trail in &mut self.trails {
            if trail.has_begun {
                trail.writer.commit()?;
            }
            trail.published.advance(transaction, order, self.open.1);
        }
        self.sync.processed.advance(transaction, order, self.open.1);
        self.is_dirty = true;
        if transaction.kind != TransactionKind::Snapshot {
            let (scn, commit_time) = (Some(transaction.commit_scn), Some(transaction.commit_time));
            self.reached = Checkpointed { position: None, scn, address: transaction.address, commit_time };
        }
        ends.into_iter().collect()
    }

    pub fn change(
        &mut self,
        transaction: &Transaction,
        table: &Arc<TableDef>,
        change: &Change<'_>,
    ) -> Result<()> {
        self.record(Record { transaction, table, change, position: None })
    }

    /// From now on, the trails for which `which` says so are encrypted with this key.
    pub fn encrypt(&mut self, which: impl Iterator<Item = bool>, key: &Key) -> Result<()> {
        self.run.handles(Secrecy::Encrypted);
        for (trail, _) in self.trails.iter_mut().zip(which).filter(|(_, is_chosen)| *is_chosen) {
            if trail.completer.is_some() {
                let cause =
                    format!("the source is encrypted, but the row store of {} would not be", trail.path);
                return Err(
                    Error::usage(cause).hint("Log all columns at the source instead. DECRYPTTRAIL above the trail allows FULLROWS, and leaves both the store and that trail in the clear.")
                );
            }
            trail.writer.encrypt_with(key.clone());
            trail.lacks_key = false;
        }
        Ok(())
    }

    pub fn record(&mut self, record: Record<'_>) -> Result<()> {
        let Record { transaction, table, change, .. } = record;
        self.open.1 += 1;
        for trail in self.trails.iter_mut().filter(|trail| self.open.1 > trail.skips) {
            let Trail { path, writer, mapper, completer, counters, has_begun, lacks_key, .. } = trail;
            let mapped = mapper.map(record, |target, change| {
                if *lacks_key {
                    return Err(no_longer_encrypted(path));
                }
                if !std::mem::replace(has_begun, true) {
                    writer.begin(transaction)?;
                }
                match completer {
                    Some(completer) => {
                        completer.write(writer, record, target, change, self.fetch.as_mut())?
                    }
                    None => writer.change(target, change)?,
                }
                let addresses = (Arc::as_ptr(table).addr(), Arc::as_ptr(target).addr());
                let new = || (self.run.counter(&table.name, &target.name), [table.clone(), target.clone()]);
                counters.entry(addresses).or_insert_with(new).0.add(change.op, 1);
                self.written += 1;
                Ok(())
            })?;
            for Discarded { target, cause } in &mapped.discarded {
                let place = format!("SCN {}, {transaction}", change.scn);
                let shown = Some(change).filter(|_| !trail.selection.protects(&table.name));
                let counter = self.run.counter(&table.name, &target.name);
                self.run.discard(&counter, &Discard { place: &place, cause, table, change: shown })?;
            }
        }
        Ok(())
    }

    /// Call it when every trail durably holds all snapshots whole.
    pub fn forget_snapshots(&mut self) {
        self.sync.processed.forget_snapshots();
        self.trails.iter_mut().for_each(|trail| trail.published.forget_snapshots());
    }

    pub fn is_sync_due(&self) -> bool {
        self.trails.iter().any(|trail| trail.writer.unsynced_bytes() >= SYNC_BYTES)
            || self.last_sync.elapsed() >= SYNC_INTERVAL
    }

    /// Whether a failed write has ended a trail's writer, so that nothing more can be made durable.
    pub fn has_failed(&self) -> bool {
        self.trails.iter().any(|trail| trail.writer.has_failed())
    }

    /// The source must first have set the note that says where it would resume.
    pub fn sync(&mut self) -> Result<()> {
        let is_dirty = std::mem::take(&mut self.is_dirty);
        self.sync.number += u64::from(is_dirty);
        self.run.sync_discards()?;
        for trail in &mut self.trails {
            if is_dirty {
                trail.writer.note(SYNC_NOTE, Some(self.sync.to_bytes()));
                trail.writer.note(PUBLISHED_NOTE, Some(trail.published.to_bytes()));
            }
            let end = trail.writer.sync()?;
            self.run.wrote(&trail.path, end);
            trail.completer.iter_mut().try_for_each(|completer| completer.synced(end, false))?;
        }
        if is_dirty {
            self.run.checkpointed(std::mem::take(&mut self.reached));
        }
        self.last_sync = Instant::now();
        Ok(())
    }

    /// Call it right after a sync. Returns the names of the new files.
    pub fn roll(&mut self) -> Result<Vec<String>> {
        let roll = |trail: &mut Trail| {
            trail.writer.roll()?;
            self.run.wrote(&trail.path, trail.writer.durable_end());
            Ok(trail.writer.current_file().display().to_string())
        };
        self.trails.iter_mut().map(roll).collect()
    }

    /// Call it right after a sync. A single file is sealed only if `is_whole`, since that ends its readers.
    pub fn close(mut self, is_whole: bool) -> Result<()> {
        for Trail { completer, writer, .. } in &mut self.trails {
            completer.iter_mut().try_for_each(|completer| completer.synced(writer.durable_end(), true))?;
        }
        let closes = |trail: &Trail| is_whole || matches!(trail.path, TrailPath::Series(_));
        self.trails.into_iter().filter(closes).try_for_each(|trail| trail.writer.close().map(drop))
    }
}

fn no_longer_encrypted(trail: &TrailPath) -> Error {
    Error::usage(format!("the trail {trail} is encrypted, and this change would be written in the clear")).hint(
        "Put ENCRYPTTRAIL above the trail again. To end its encryption, write NOENCRYPTTRAIL there, and give its \
         readers ALLOWPLAINCHANGES.",
    )
}

fn read_note<T: Stored>(notes: &BTreeMap<String, Vec<u8>>, key: &str) -> Result<Option<T>> {
    notes.get(key).map(|bytes| T::from_bytes(bytes)).transpose()
}

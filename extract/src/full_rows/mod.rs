//! `FULLROWS`: completes the images of updates and deletes from a store of each row's latest image.
//!
//! The store is a view of one trail. It is committed only after the trail's sync, together with the trail's
//! position, and a start replays what lies between the two. A note in the trail says for each table since when
//! all its changes have been written there, so the store can be rebuilt and never draws on a filtered stretch.

mod cache;
mod entry;
mod layout;
mod policy;
mod shape;
mod store;
#[cfg(test)]
mod tests;
mod totals;
mod view;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bincode::{Decode, Encode};
use cache::Cache;
use foldhash::HashMap;
use params::{FullRows, Selection};
use policy::{Enforce, MissPolicy, Replay};
pub use policy::{Fetch, Wanted};
pub(crate) use store::FORMAT_VERSION;
use store::Store;
pub use totals::Totals;
use trail::disk::SharedDisk;
use trail::model::{Change, Op, TableDef, TableName};
use trail::{
    CheckpointFile, Error, Event, Position, Reader, Record, Result, Start, Stored, TrailPath, Writer, disk,
};
use view::{Subject, TableId, View};

/// The notes that begin so belong to one trail alone.
pub(crate) const NOTE_PREFIX: &str = "rows/";
/// A crash costs the replay of this much work.
const COMMIT_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Encode, Decode)]
struct Followed {
    id: TableId,
    source: TableName,
    target: TableName,
    since: Position,
    keeps_lobs: bool,
}

impl Stored for Followed {
    const NAME: &'static str = "trail's record of a table under FULLROWS";
    const TAG: [u8; 4] = *b"XFUL";
    const VERSION: u16 = 1;
}

/// `None` for a table that has no `FULLROWS`.
type Plan = Option<(TableId, FullRows)>;

/// Keeps one trail's store, and completes the changes that go to that trail.
pub(crate) struct Completer {
    disk: SharedDisk,
    selection: Selection,
    view: View,
    /// By the name in the trail.
    tables: BTreeMap<TableName, Followed>,
    /// By the address of the definition in the trail, which is held so that none is reused.
    plans: HashMap<usize, (Arc<TableDef>, Plan)>,
    /// The totals before the open transaction, once it has touched the store.
    began: Option<Totals>,
    /// Whether the store may differ from the trail, so that it must not be committed.
    is_spoilt: bool,
    last_commit: Instant,
    published: CheckpointFile<Totals>,
    misses: HashMap<TableId, u64>,
    /// For the trail's next sync.
    notes: Vec<(String, Option<Vec<u8>>)>,
}

fn store_path(trail: &TrailPath) -> PathBuf {
    trail.working_file("rows")
}

/// A copy of the store's totals for other processes. It is never ahead of the store.
pub fn totals_file(disk: SharedDisk, trail: &TrailPath) -> CheckpointFile<Totals> {
    CheckpointFile::new(disk, trail.working_file("rows-position"))
}

/// The totals of a trail's row store and its size in bytes, if it has one.
pub fn observe(trail: &TrailPath) -> Result<Option<(Totals, u64)>> {
    let bytes = Store::files(&store_path(trail))
        .iter()
        .filter_map(|file| file.metadata().ok())
        .map(|file| file.len())
        .sum();
    Ok(totals_file(disk::os(), trail).load()?.map(|totals| (totals, bytes)))
}

fn note_key(table: &TableName) -> String {
    format!("{NOTE_PREFIX}{:?}", (&table.catalog, &table.owner, &table.name))
}

impl Completer {
    /// Brings the store level with the trail. `None` if no table is to be completed; a store is then removed.
    pub fn open(trail: &TrailPath, writer: &mut Writer, selection: &Selection) -> Result<Option<Self>> {
        let mut tables = BTreeMap::new();
        for (key, bytes) in writer.notes().clone().iter().filter(|(key, _)| key.starts_with(NOTE_PREFIX)) {
            let table = Followed::from_bytes(bytes)?;
            match selection.full_rows(&table.source)? {
                Some((target, FullRows { keeps_lobs, .. })) if target == table.target => {
                    tables.insert(target, Followed { keeps_lobs, ..table });
                }
                _ => writer.note(key, None),
            }
        }
        let disk = writer.disk().clone();
        let (path, published) = (store_path(trail), totals_file(disk.clone(), trail));
        let Some(cache_bytes) = selection.row_cache_bytes() else {
            if path.exists() {
                tracing::warn!("no table of {trail} has FULLROWS any more, so its row store is removed");
            }
            Store::remove(&*disk, &path)?;
            return published.remove().map(|()| None);
        };
        // Until the trail names a table, the store holds no row, and a crash may have left it half made.
        if tables.is_empty() {
            Store::remove(&*disk, &path)?;
        }
        Store::settle_log(&*disk, &path)?;
        let view = View::open(Cache::open(&path, cache_bytes)?)?;
        let (selection, (plans, began, is_spoilt, misses, notes)) = (selection.clone(), Default::default());
        let mut completer = Self {
            selection,
            view,
            tables,
            plans,
            began,
            is_spoilt,
            last_commit: disk.now(),
            disk,
            published,
            misses,
            notes,
        };
        completer.catch_up(trail, writer.durable_end())?;
        completer.commit(writer.durable_end())?;
        Ok(Some(completer))
    }

    fn catch_up(&mut self, trail: &TrailPath, end: Position) -> Result<()> {
        let oldest = trail.list(&*self.disk)?.first().map_or(end.seqno, |(seqno, _)| *seqno);
        let recorded =
            self.view.totals.position.filter(|position| position.seqno >= oldest && *position <= end);
        self.view.retain(|id| recorded.is_some() && self.tables.values().any(|table| table.id == id))?;
        let Some(earliest) =
            self.tables.values().map(|table| table.since).min().filter(|_| recorded != Some(end))
        else {
            return Ok(());
        };
        if recorded.is_none() {
            tracing::warn!(
                "the row store of {trail} is missing, or does not fit the trail; it is rebuilt from the files that are there"
            );
            self.view.totals.misses = 0;
        }
        let from = recorded.unwrap_or(earliest).max(Position::start_of(oldest));
        tracing::info!("the row store of {trail} catches up from {from}");
        let mut reader = Reader::new(self.disk.clone(), trail.clone(), None, Start::At(from))
            .without_skips()
            .allowing_plain_changes(true);
        let wait = loop {
            match reader.read()? {
                Event::Change(entry) => {
                    let Some(table) =
                        self.tables.get(&entry.table.name).filter(|table| table.since <= entry.position)
                    else {
                        continue;
                    };
                    let subject = Subject {
                        id: table.id,
                        def: entry.table,
                        keeps_lobs: table.keeps_lobs,
                        xid: entry.transaction.xid.key(),
                    };
                    self.follow(subject, &entry.change, &mut Replay)?;
                }
                Event::Wait(wait) => break wait,
                Event::Begin { .. } | Event::Commit(_) => {}
            }
        };
        if reader.position() < Some(end) {
            return Err(Error::damaged(format!("the row store of {trail} cannot catch up: {wait}"))
                .hint("Restore the file. Or run once without FULLROWS, which forgets all rows."));
        }
        Ok(())
    }

    /// Says whether the view's images are whole, if it has completed any.
    fn follow(
        &mut self,
        subject: Subject<'_>,
        change: &Change<'_>,
        policy: &mut impl MissPolicy,
    ) -> Result<Option<bool>> {
        if matches!(change.op, Op::Truncate | Op::Ddl) {
            let id_of = |name: &TableName| Some(self.tables.get(name)?.id);
            return self.view.follow_statement(subject, change, id_of).map(|()| None);
        }
        let is_whole = self.view.follow_row(subject, change, policy)?;
        Ok(matches!(change.op, Op::Update | Op::Delete).then_some(is_whole))
    }

    fn plan(&mut self, source: &TableName, target: &Arc<TableDef>) -> Result<Plan> {
        if let Some((_, plan)) = self.plans.get(&Arc::as_ptr(target).addr()) {
            return Ok(*plan);
        }
        let options = self.selection.full_rows(source)?.map(|(_, options)| options);
        if let Some(FullRows { keeps_lobs, .. }) = options.filter(|_| !self.tables.contains_key(&target.name))
        {
            // By the clock, so that the store of an earlier trail of this name has no such id.
            let next = self.tables.values().map(|table| table.id.0 + 1).max().unwrap_or(0);
            let id = TableId(next.max(self.disk.time().0.cast_unsigned()));
            let table = Followed {
                id,
                source: source.clone(),
                target: target.name.clone(),
                // This run has written none of its changes yet, and the store was committed in this run.
                since: self.view.totals.position.unwrap_or_default(),
                keeps_lobs,
            };
            self.notes.push((note_key(&target.name), Some(table.to_bytes())));
            self.tables.insert(target.name.clone(), table);
        }
        let table = self.tables.get(&target.name);
        if let Some(other) = table.filter(|table| table.source != *source) {
            return Err(Error::usage(format!(
                "{source} and {} both go to {}, which has FULLROWS",
                other.source, target.name
            ))
            .hint("Keep them apart here, and merge them in a pump or a replicat."));
        }
        let plan = table.map(|table| table.id).zip(options);
        self.plans.insert(Arc::as_ptr(target).addr(), (target.clone(), plan));
        Ok(plan)
    }

    /// Takes a change of the open transaction. Gives it completed, unless it is to be written as it is.
    pub fn complete<'a>(
        &'a mut self,
        Record { transaction, table: source, .. }: Record<'_>,
        target: &Arc<TableDef>,
        change: &Change<'a>,
        fetch: Option<&mut Fetch>,
    ) -> Result<Option<Change<'a>>> {
        let Some((id, options)) = self.plan(&source.name, target)? else { return Ok(None) };
        if self.began.is_none() {
            self.view.store.begin();
            self.began = Some(self.view.totals);
        }
        let subject = Subject { id, def: target, keeps_lobs: options.keeps_lobs, xid: transaction.xid.key() };
        let mut policy = Enforce { transaction, source, target, change, options, fetch };
        let Some(is_whole) = self.follow(subject, change, &mut policy)? else { return Ok(None) };
        if !is_whole {
            self.warn_of_miss(id, &source.name);
        }
        let (before, after) =
            (Some(self.view.before.as_row()), change.after.map(|_| self.view.after.as_row()));
        Ok(Some(Change { before, after, ..change.clone() }))
    }

    fn warn_of_miss(&mut self, id: TableId, table: &TableName) {
        let count = self.misses.entry(id).or_default();
        *count += 1;
        if *count == 10u64.pow(count.ilog10()) {
            tracing::warn!(
                "{count} change(s) of {table} stayed partial in this run: FULLROWS has not seen all columns of their rows. \
                 A snapshot of the table fills them in."
            );
        }
    }

    /// Ends the open transaction, which is in the trail or has been taken back.
    pub fn end(&mut self, is_kept: bool) -> Result<()> {
        let outcome = match self.began.take() {
            Some(_) if is_kept => self.view.store.end(true),
            Some(totals) => self.view.take_back(totals),
            None => Ok(()),
        };
        outcome.inspect_err(|_| self.is_spoilt = true)
    }

    /// What the trail must note before the store is committed again.
    pub fn take_notes(&mut self) -> Vec<(String, Option<Vec<u8>>)> {
        std::mem::take(&mut self.notes)
    }

    pub fn is_commit_due(&self) -> bool {
        self.disk.now() - self.last_commit >= COMMIT_INTERVAL
    }

    /// Commits the store. Call it when all that was written is durable, up to `end`.
    pub fn synced(&mut self, end: Position) -> Result<()> {
        if self.is_spoilt || self.view.totals.position == Some(end) { Ok(()) } else { self.commit(end) }
    }

    fn commit(&mut self, end: Position) -> Result<()> {
        self.view.commit(end).inspect_err(|_| self.is_spoilt = true)?;
        self.last_commit = self.disk.now();
        self.published.store(&self.view.totals)
    }

    /// For a group that was given a new position: the changes that it skips or repeats would falsify the rows.
    pub fn start_over(&mut self) -> Result<()> {
        for name in std::mem::take(&mut self.tables).keys() {
            tracing::warn!("the group was positioned, so FULLROWS forgets the rows of {name}");
            self.notes.push((note_key(name), None));
        }
        self.plans.clear();
        self.view.retain(|_| false)
    }
}

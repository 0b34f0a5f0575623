//! The seeded workload, as an export, as redo logs and as a trail, with what any output must add up to.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::sync::Arc;

use redo_writer::Database;
use trail::model::{Change, RowList, TableDef, Transaction};
use trail::{TrailPath, Writer, WriterOptions, disk};
use workload::{Committed, Options, RowChange, Shape, Workload};

use crate::Result;
use crate::fingerprint::Fingerprint;
use crate::home::Home;

/// Changes in transactions of one size, before the next size has its turn. Four sessions share them.
pub const PHASE_ROWS: usize = 40_000;
const MIXED: [u32; 3] = [1, 10, 10_000];
/// The changes that stages which work in memory take.
const SAMPLE_ROWS: usize = MIXED.len() * PHASE_ROWS;
/// An extract syncs its trail this often when it has a backlog, and so does a receiver.
pub const SYNC_BYTES: usize = 8 << 20;

pub struct Inputs {
    pub rows: usize,
    pub transaction_rows: Vec<u32>,
    pub table: Arc<TableDef>,
    /// Of all that a trail holds of each change.
    pub exact: Fingerprint,
    /// Of the operations and values, however a format spells them.
    pub values: Fingerprint,
    /// The same with one image of each change.
    pub flat: Fingerprint,
    /// The first transactions, and how many bytes of the export hold them.
    pub sample: Vec<Committed>,
    pub sample_bytes: u64,
}

impl Inputs {
    /// Writes `rows.jsonl`, `tables.sql`, `logs/`, `dictionary.json` and the trail `dirdat/or`.
    pub fn generate(home: &Home, rows: usize, transaction_rows: Option<u32>) -> Result<Self> {
        let transaction_rows = transaction_rows.map_or(MIXED.to_vec(), |rows| vec![rows]);
        let mut workload = workload(Options::default());
        home.write("tables.sql", workload.create_tables())?;
        home.empty("logs")?;
        let mut redo = Database::of(&mut workload, &home.path("logs"), redo_writer::Options::default());
        home.write("dictionary.json", redo.dictionary().to_string())?;
        let mut export = BufWriter::with_capacity(1 << 20, File::create(home.path("rows.jsonl"))?);
        let mut trail = open_trail(home, "dirdat")?;
        let table = Arc::clone(workload.tables().next().ok_or("the workload has no table")?);
        let (exact, values, flat, sample, sample_bytes) = Default::default();
        let mut inputs = Self { rows, transaction_rows, table, exact, values, flat, sample, sample_bytes };
        for (done, (changes, transaction_rows)) in (0..).step_by(PHASE_ROWS).zip(inputs.phases(rows)) {
            let mut phase = Vec::new();
            workload.set_transaction_rows(transaction_rows);
            workload.run(changes, &mut export, &mut |committed| phase.push(committed))?;
            redo.follow(&mut workload)?;
            Packed::new(&phase, &mut RowList::default()).write(&inputs.table, &mut trail)?;
            for committed in &phase {
                inputs.exact.add_exactly(committed);
                inputs.values.add_values(committed);
                inputs.flat.add_rows(committed);
            }
            if done < SAMPLE_ROWS {
                inputs.sample_bytes = phase.last().map_or(0, |last| last.exported_bytes);
                inputs.sample.extend(phase);
            }
        }
        redo.switch()?;
        trail.close()?;
        export.into_inner()?.sync_all()?;
        home.files("logs")?.iter().try_for_each(|log| File::open(log)?.sync_all())?;
        Ok(inputs)
    }

    /// How many changes each phase has, and how many of them make a transaction.
    pub fn phases(&self, rows: usize) -> Vec<(usize, u32)> {
        let sizes = (0..rows).step_by(PHASE_ROWS).map(|done| PHASE_ROWS.min(rows - done));
        sizes.zip(self.transaction_rows.iter().copied().cycle()).collect()
    }

    pub fn sample_rows(&self) -> usize {
        self.rows.min(SAMPLE_ROWS)
    }
}

/// In transactions of one row, until it is told otherwise.
pub fn workload(options: Options) -> Workload {
    Workload::new(Options { seed: 1, shape: Shape::Bench { transaction_rows: 1 }, ..options })
}

pub fn trail_in(home: &Home, folder: &str) -> TrailPath {
    TrailPath::Series(home.path(folder).join("or"))
}

pub fn open_trail(home: &Home, folder: &str) -> Result<Writer> {
    Ok(Writer::open(disk::os(), trail_in(home, folder), WriterOptions::default())?)
}

/// Transactions whose rows lie side by side, as they do in an extract's buffers and in a trail's.
/// The workload's own are strewn over the heap, so that fetching them would cost more than the work.
pub struct Packed<'a> {
    /// Each with the indices of its changes.
    transactions: Vec<(&'a Transaction, Range<usize>)>,
    changes: Vec<Change<'a>>,
}

impl<'a> Packed<'a> {
    pub fn new(all: &'a [Committed], rows: &'a mut RowList) -> Self {
        let mut pack = |change: &'a RowChange| {
            let change = change.as_change();
            ([change.before, change.after].map(|image| image.map(|row| rows.push(row))), change)
        };
        let indexed: Vec<_> = all.iter().flat_map(|committed| &committed.changes).map(&mut pack).collect();
        let rows = &*rows;
        let repoint = |(images, change): ([Option<usize>; 2], Change<'a>)| {
            let [before, after] = images.map(|image| image.map(|index| rows.get(index)));
            Change { before, after, ..change }
        };
        let mut end = 0;
        let place = |committed: &'a Committed| {
            end += committed.changes.len();
            (&committed.transaction, end - committed.changes.len()..end)
        };
        Self {
            transactions: all.iter().map(place).collect(),
            changes: indexed.into_iter().map(repoint).collect(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a Transaction, &[Change<'a>])> {
        self.transactions.iter().map(|(transaction, own)| (*transaction, &self.changes[own.clone()]))
    }

    /// Syncs as an extract does, and returns where in the trail it did.
    pub fn write(&self, table: &Arc<TableDef>, trail: &mut Writer) -> Result<Vec<trail::Position>> {
        let mut syncs = Vec::new();
        for (transaction, changes) in self.iter() {
            trail.begin(transaction)?;
            changes.iter().try_for_each(|change| trail.change(table, change))?;
            trail.commit()?;
            if trail.unsynced_bytes() >= SYNC_BYTES as u64 {
                syncs.push(trail.sync()?);
            }
        }
        Ok(syncs)
    }
}

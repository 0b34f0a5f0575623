//! A small extract and a small consumer for the other modules to put under strain.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use testkit::{SimDisk, TestChange, insert, table, transaction, write_transaction};
use trail::disk::SharedDisk;
use trail::model::TableDef;
use trail::{
    Event, Position, Reader, Result, Seqno, Start, TrailPath, Verified, Wait, Writer, WriterOptions, verify,
};

/// How many changes each transaction has. The large one spans several files.
const SIZES: [usize; 9] = [1, 2, 0, 1, 14, 1, 3, 1, 2];

pub fn series() -> TrailPath {
    TrailPath::Series("dirdat/or".into())
}

pub fn options() -> WriterOptions {
    WriterOptions { first_seqno: Seqno(41), roll_size: 450, ..WriterOptions::default() }
}

pub fn tables() -> [Arc<TableDef>; 2] {
    [table("APP.A(ID NUMBER KEY, NOTE VARCHAR2(9))"), table("APP.B(ID NUMBER KEY, CODE RAW(4))")]
}

fn changes(tables: &[Arc<TableDef>; 2], number: usize, count: usize) -> Vec<TestChange> {
    (0..count).map(|index| insert(&tables[(number + index) % 2], &format!("{number}|{index:04}"))).collect()
}

/// Writes what the trail lacks, with every kind of call.
pub fn extract(disk: SharedDisk, path: &TrailPath) -> Result<()> {
    let mut writer = Writer::open(disk, path.clone(), options())?;
    let next = writer.notes().get("next").map_or(0, |note| usize::from(note[0]));
    let tables = tables();
    for (number, size) in SIZES.into_iter().enumerate().skip(next) {
        write_transaction(&mut writer, &transaction(number as u32), &changes(&tables, number, size))?;
        writer.note("next", Some(vec![number as u8 + 1]));
        match number {
            1 | 4 => continue,
            3 => {
                writer.begin(&transaction(99))?;
                for change in changes(&tables, 99, 10) {
                    writer.change(&change.table, &change.at(transaction(99).commit_scn))?;
                }
                writer.rollback()?;
            }
            6 => writer.roll()?,
            _ => {}
        }
        writer.sync()?;
    }
    writer.close().map(drop)
}

/// What a reader of all that [`extract`] writes must see.
pub fn expected() -> Vec<String> {
    let tables = tables();
    let mut events = Vec::new();
    for (number, size) in SIZES.into_iter().enumerate() {
        events.push(format!("begin {number} at 0"));
        for (index, change) in changes(&tables, number, size).iter().enumerate() {
            let row = change.after.as_ref().map(|row| row.as_row());
            events.push(format!("change {number}.{index} {} {row:?}", change.table.name));
        }
        events.push(format!("commit {number}"));
    }
    events
}

/// A disk that holds all that [`extract`] writes, each time in a trail with another identity.
pub fn written() -> SimDisk {
    static SEED: AtomicU64 = AtomicU64::new(0);
    let disk = SimDisk::new(SEED.fetch_add(1, Ordering::Relaxed));
    extract(disk.shared(), &series()).unwrap();
    disk
}

pub struct Consumer {
    pub reader: Reader,
    pub events: Vec<String>,
    /// Where the reader stood after each event.
    pub positions: Vec<Position>,
}

impl Consumer {
    pub fn new(disk: SharedDisk, path: &TrailPath, start: Start) -> Self {
        Self {
            reader: Reader::new(disk, path.clone(), None, start),
            events: Vec::new(),
            positions: Vec::new(),
        }
    }

    pub fn of(disk: &SimDisk) -> Self {
        Self::new(disk.observer(), &series(), Start::At(Position::start_of(options().first_seqno)))
    }

    pub fn catch_up(&mut self) -> Result<Wait> {
        loop {
            self.events.push(match self.reader.read()? {
                Event::Begin { transaction, next_index } => {
                    format!("begin {} at {next_index}", transaction.xid.key().2)
                }
                Event::Change(entry) => format!(
                    "change {}.{} {} {:?}",
                    entry.transaction.xid.key().2,
                    entry.index,
                    entry.table.name,
                    entry.change.after
                ),
                Event::Commit(transaction) => format!("commit {}", transaction.xid.key().2),
                Event::Wait(wait) => return Ok(wait),
            });
            self.positions.extend(self.reader.position());
        }
    }
}

pub fn verified(disk: &SimDisk) -> Verified {
    verify(&disk.observer(), &series(), Seqno(0)..=Seqno::SINGLE, &mut |_| ())
}

//! The driver around the smallest source that there can be. `docs/internals/contributing.md` points here.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use bincode::{Decode, Encode};
use groups::{Home, Program, Run, RunSpec, Stop};
use params::Params;
use testkit::{SimDisk, insert, table, transaction, wait_for};
use trail::disk::SharedDisk;
use trail::{Event, Reader, Result, Start, Stored, TrailPath};

use crate::{Emitter, Job, Method, Order, Plan, Poll, RunOptions, Source, Unselected, checkpoint, drive};

#[derive(Encode, Decode)]
struct Last(u32);

impl Stored for Last {
    const NAME: &'static str = "counter's position";
    const TAG: [u8; 4] = *b"CNTR";
    const VERSION: u16 = 1;
}

#[derive(Default)]
struct Seen {
    given: AtomicU32,
    acknowledged: AtomicU32,
}

/// Gives the transactions up to `end`, with a checkpoint after the first.
struct Counter {
    last: u32,
    saved: u32,
    end: u32,
    seen: Arc<Seen>,
}

impl Source for Counter {
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        if self.last == self.end {
            return Ok(Poll::Ended);
        }
        let next = self.last + 1;
        let (transaction, row) = (transaction(next), insert(&table("S.T(ID NUMBER KEY)"), "1"));
        out.write(&transaction, Order::Counted(next.into()), |out| {
            out.change(&row.table, &row.at(transaction.commit_scn))
        })?;
        self.last = next;
        self.seen.given.store(next, SeqCst);
        if next == 1 {
            checkpoint(self, out)?;
        }
        Ok(Poll::More)
    }

    fn save(&mut self, out: &mut Emitter, _: bool) {
        self.saved = self.last;
        out.set_note("counter", Some(&Last(self.saved)));
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.seen.acknowledged.store(self.saved, SeqCst);
        Ok(())
    }

    fn wait(&mut self) {}
}

fn run(disk: SharedDisk, end: u32, seen: Arc<Seen>) -> Result<()> {
    let text = "EXTRACT e\nSOURCEFILE none\nEXTTRAIL dirdat/or\nTABLE S.*;\n";
    let params = &Params::parse(Path::new(""), Path::new("e.prm"), text, params::Program::Extract)?;
    let spec = RunSpec { program: Program::Extract, name: None, report_file: None };
    let run = &Run::unreported(&Home::at(""), &spec, Stop::default(), disk);
    let open = |out: &mut Emitter, _| -> Result<Box<dyn Source>> {
        let last = out.note("counter")?.map_or(0, |Last(last)| last);
        Ok(Box::new(Counter { last, saved: last, end, seen }))
    };
    let method = Method { name: "counter", words: "a counter", relays: false, unselected: Unselected::Gone };
    let job = Job { run, params, options: &RunOptions::default(), checkpoint: Default::default() };
    drive(&job, Plan { method, description: String::new(), open: Box::new(open) })
}

fn commits(disk: &SimDisk) -> Vec<u32> {
    let mut reader = Reader::new(disk.observer(), TrailPath::Series("dirdat/or".into()), None, Start::First);
    let mut numbers = Vec::new();
    loop {
        match reader.read().unwrap() {
            Event::Commit(transaction) => numbers.push(transaction.xid.key().2),
            Event::Wait(_) => return numbers,
            _ => {}
        }
    }
}

#[test]
fn the_source_reads_on_during_a_sync_and_is_acknowledged_only_after_it() {
    let (disk, seen, was_held) =
        (SimDisk::new(1), Arc::new(Seen::default()), Arc::new(AtomicBool::new(false)));
    let (watched, holds) = (seen.clone(), was_held.clone());
    let slow = disk.process(move |sync| {
        if sync.is_some() && watched.given.load(SeqCst) > 0 && !holds.swap(true, SeqCst) {
            wait_for("the source", || (watched.given.load(SeqCst) == 50).then_some(()));
            assert_eq!(watched.acknowledged.load(SeqCst), 0);
        }
        None
    });
    run(slow, 50, seen.clone()).unwrap();
    assert!(was_held.load(SeqCst));
    assert_eq!(seen.acknowledged.load(SeqCst), 50);
    run(disk.shared(), 52, seen).unwrap();
    assert_eq!(commits(&disk), Vec::from_iter(1..=52));
}

#[test]
fn a_sync_that_fails_on_the_writers_thread_ends_the_run_and_acknowledges_nothing() {
    let (disk, seen) = (SimDisk::new(2), Arc::new(Seen::default()));
    let watched = seen.clone();
    let failing = disk
        .process(move |sync| sync.filter(|_| watched.given.load(SeqCst) > 0).map(|_| testkit::Fault::Error));
    assert!(run(failing, 50, seen.clone()).unwrap_err().message().contains("cannot sync"));
    assert_eq!(seen.acknowledged.load(SeqCst), 0);
    disk.lose_power();
    run(disk.shared(), 50, seen).unwrap();
    assert_eq!(commits(&disk), Vec::from_iter(1..=50));
}

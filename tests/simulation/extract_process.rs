//! The real driver, around a source that gives the script.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use extract::{Emitter, Job, Method, Order, Plan, Poll, RunOptions, Source, Unselected};
use params::Params;
use testkit::{TestChange, transaction};
use trail::disk::Scheduler;
use trail::{Error, Kind, Result, Seqno, Stored, Writer, WriterOptions};

use crate::program::{Coroutines, Program};
use crate::world::{Host, Process, Role, World, current};
use crate::{audit, sqlite};

const METHOD: Method =
    Method { name: "script", words: "a script", relays: false, unselected: Unselected::Gone };

/// The number of the next transaction.
#[derive(bincode::Encode, bincode::Decode)]
struct Next(usize);

impl Stored for Next {
    const NAME: &'static str = "place in the script";
    const TAG: [u8; 4] = *b"NEXT";
    const VERSION: u16 = 1;
}

struct Script {
    world: Rc<World>,
    next: usize,
    saved: usize,
    /// Where an earlier run got to. Like a source with open transactions, it reads again from before that.
    resumed_at: usize,
}

/// Lays out what the source's disk holds before the first start.
pub fn prepare(world: &World) {
    if world.plan.follows_old_trail {
        let (disk, trail) = (world.disk(Host::Source).observer(), &world.plan.trail);
        Writer::open(disk.clone(), trail.clone(), WriterOptions::default()).and_then(Writer::close).unwrap();
        trail.list(&*disk).unwrap().iter().for_each(|(_, path)| disk.remove(path).unwrap());
        disk.sync_dir(trail.folder()).unwrap();
    }
}

pub fn start(world: &World) -> Result<Option<Box<dyn Process>>> {
    let (disk, plan) = (world.attach(Role::Extract, Host::Source), &world.plan);
    // With `MISSING STOP`, a row that the store has lost stops the extract.
    let clause = if plan.has_row_store { ", FULLROWS (MISSING STOP)" } else { "" };
    let text = format!("EXTRACT e\nSOURCEFILE rows\nEXTTRAIL dirdat/or\nTABLE S.*{clause};\n");
    let mut params = Params::parse(Path::new(""), Path::new("e.prm"), &text, params::Program::Extract)?;
    let output = &mut params.extract.outputs[0];
    (output.trail, output.roll_size) = (plan.trail.clone(), Some(plan.roll_size));
    params.extract.roll_age = world.mishap(3).then_some(Duration::from_secs(1));
    sqlite::use_disk(disk.clone());
    Program::start((groups::Program::Extract, None), disk, true, move |run| {
        let options = &RunOptions { until_end: true, report_file: None, first_seqno: Some(Seqno(41)) };
        let job = Job { run, params: &params, options, checkpoint: Default::default() };
        current().record.borrow_mut().kept_aside = None;
        extract::drive(
            &job,
            Plan { method: METHOD, description: String::new(), open: Box::new(|out, _| open(out)) },
        )
    })
}

fn open(out: &mut Emitter) -> Result<Box<dyn Source>> {
    let (world, saved) = (current(), out.note("next")?.map_or(0, |Next(next)| next));
    world.record.borrow_mut().kept_aside = audit::kept_aside(&world);
    let synced = world.record.borrow().synced;
    world.ensure(saved >= synced, || format!("{synced} transactions were durable, and {saved} are left"));
    Ok(Box::new(Script { next: saved.saturating_sub(world.below(3)), saved, resumed_at: saved, world }))
}

impl Script {
    /// Unless it `is_kept`, the transaction fails at its end.
    fn give<'a>(
        &self,
        out: &mut Emitter,
        mut changes: impl Iterator<Item = &'a TestChange>,
        is_kept: bool,
    ) -> Result<()> {
        let (transaction, order) = (transaction(self.next as u32), Order::Counted(self.next as u128));
        if out.has_processed(&transaction, order) {
            return Ok(());
        }
        let mut is_taken_back = false;
        let written = out.write(&transaction, order, |out| {
            changes.try_for_each(|change| out.change(&change.table, &change.at(transaction.commit_scn)))?;
            is_taken_back = !is_kept;
            if is_kept { Ok(()) } else { Err(Error::data("the source takes it back")) }
        });
        if is_taken_back { Ok(()) } else { written }
    }
}

impl Source for Script {
    fn poll(&mut self, out: &mut Emitter) -> Result<Poll> {
        let world = self.world.clone();
        Coroutines.pause();
        if world.is_dead(Role::Extract) {
            return Err(Error::new(Kind::Io, "the process is dead"));
        }
        let Some(changes) = world.script.get(self.next) else { return Ok(Poll::Ended) };
        let is_completed = world.plan.has_row_store;
        if world.mishap(4) {
            let count = if world.one_in(2) { changes.len() } else { world.below(10) };
            let twins = changes
                .iter()
                .map(|change| if is_completed { &change.false_insert } else { &change.false_twin });
            self.give(out, twins.cycle().take(count), false)?;
            return if world.one_in(3) {
                Err(Error::unreachable("the source is cut off"))
            } else {
                Ok(Poll::More)
            };
        }
        self.give(
            out,
            changes.iter().map(|change| if is_completed { &change.logged } else { &change.whole }),
            true,
        )?;
        self.next += 1;
        if is_completed && world.one_in(3) {
            world.disk(Host::Source).let_pass(Duration::from_secs(2));
        }
        match world.below(3) {
            0 => Ok(Poll::More),
            1 => extract::checkpoint(self, out).map(|()| Poll::More),
            _ => Ok(Poll::CaughtUp),
        }
    }

    fn save(&mut self, out: &mut Emitter, _: bool) {
        self.saved = self.next.max(self.resumed_at);
        out.set_note("next", Some(&Next(self.saved)));
    }

    fn acknowledge(&mut self) -> Result<()> {
        self.world.record.borrow_mut().synced = self.saved;
        Ok(())
    }

    fn wait(&mut self) {}
}

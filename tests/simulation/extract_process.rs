//! Writes the script to the trail, through the row store if there is one, and resumes from the trail's note.

use std::path::Path;

use extract::full_rows::Completer;
use mapping::Record;
use params::{Params, Program, Selection};
use testkit::{TestChange, transaction};
use trail::model::Transaction;
use trail::{Result, Seqno, Writer, WriterOptions};

use crate::world::{Host, Process, Role, Step, World};
use crate::{audit, sqlite};

const NEXT_NOTE: &str = "next";

thread_local! {
    /// With `MISSING STOP`, a row that the store has lost stops the extract.
    static SELECTION: Selection = {
        let text = "EXTRACT e\nSOURCEFILE rows\nEXTTRAIL dirdat/or\nTABLE S.*, FULLROWS (MISSING STOP);\n";
        let mut params = Params::parse(Path::new(""), Path::new("e.prm"), text, Program::Extract).unwrap();
        params.extract.outputs.remove(0).selection
    };
}

struct Extract {
    completer: Option<Completer>,
    /// `None` once it is closed.
    writer: Option<Writer>,
    next: usize,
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
    let options = WriterOptions { first_seqno: Seqno(41), roll_size: plan.roll_size, ..Default::default() };
    world.record.borrow_mut().kept_aside = None;
    let mut writer = Writer::open(disk.clone(), plan.trail.clone(), options)?;
    world.record.borrow_mut().kept_aside = audit::kept_aside(world);
    let next = writer.notes().get(NEXT_NOTE).map_or(0, |note| usize::from(note[0]));
    let synced = world.record.borrow().synced;
    world.ensure(next >= synced, || format!("{synced} transactions were durable, and {next} are left"));
    let mut completer = None;
    if plan.has_row_store {
        sqlite::use_disk(disk);
        completer = Completer::open(&plan.trail, &mut writer, &SELECTION.with(Clone::clone))?;
    }
    Ok(Some(Box::new(Extract { completer, writer: Some(writer), next })))
}

impl Extract {
    fn write<'a>(
        &mut self,
        transaction: &Transaction,
        changes: impl Iterator<Item = &'a TestChange>,
        is_kept: bool,
    ) -> Result<()> {
        let writer = self.writer.as_mut().unwrap();
        writer.begin(transaction)?;
        for given in changes {
            let (table, change) = (&given.table, &given.at(transaction.commit_scn));
            let record = Record { transaction, table, change, position: None };
            match &mut self.completer {
                Some(completer) => completer.write(writer, record, table, change, None)?,
                None => writer.change(table, change)?,
            }
        }
        self.completer.iter_mut().try_for_each(|completer| completer.end(is_kept))?;
        if is_kept { writer.commit() } else { writer.rollback() }
    }

    fn sync(&mut self, world: &World, is_last: bool) -> Result<()> {
        let writer = self.writer.as_mut().unwrap();
        writer.note(NEXT_NOTE, Some(vec![self.next as u8]));
        let end = writer.sync()?;
        world.record.borrow_mut().synced = self.next;
        self.completer.iter_mut().try_for_each(|completer| completer.synced(end, is_last))
    }
}

impl Process for Extract {
    fn step(&mut self, world: &World) -> Result<Step> {
        let Some(changes) = world.script.get(self.next) else {
            self.sync(world, true)?;
            return self.writer.take().unwrap().close().map(|_| Step::Done);
        };
        let transaction = transaction(self.next as u32);
        let is_completed = self.completer.is_some();
        if world.mishap(4) {
            let count = if world.one_in(2) { changes.len() } else { world.below(10) };
            let twins = changes
                .iter()
                .map(|change| if is_completed { &change.false_insert } else { &change.false_twin });
            return self.write(&transaction, twins.cycle().take(count), false).map(|()| Step::Busy);
        }
        let given = changes.iter().map(|change| if is_completed { &change.logged } else { &change.whole });
        self.write(&transaction, given, true)?;
        self.next += 1;
        if world.one_in(3) {
            return Ok(Step::Busy);
        }
        self.sync(world, world.one_in(3))?;
        if world.mishap(8) {
            self.writer.as_mut().unwrap().roll()?;
        }
        Ok(if world.mishap(12) { Step::Stopped } else { Step::Busy })
    }
}

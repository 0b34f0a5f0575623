//! The real delivery loop, with a check of each change that reaches a handler.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use groups::{GroupName, Home};
use handlers::{
    Epoch, FileStore, Handler, LocalStore, Named, Occasion, Operation, Recovered, StoredPosition, TableId,
    Urgency, Written, file_handler,
};
use params::{Params, Properties};
use replicat::{Checkpoint, RunOptions, Targets};
use trail::disk::{Scheduler, SharedDisk};
use trail::model::{TableDef, Transaction, UtcTime};
use trail::{CheckpointFile, Result};

use crate::audit;
use crate::plan::Plan;
use crate::program::{Coroutines, Program};
use crate::targets::{Database, Remote};
use crate::world::{Process, Role, World, current};

fn name() -> GroupName {
    "REP".parse().unwrap()
}

pub fn checkpoint_file(disk: SharedDisk) -> CheckpointFile<Checkpoint> {
    CheckpointFile::new(disk, Home::at("").checkpoint_file(groups::Program::Replicat, &name()))
}

/// Adds the group.
pub fn prepare(world: &World) {
    let checkpoint = Checkpoint::at_start_of(&world.plan.trail, Epoch(1), UtcTime::default()).unwrap();
    checkpoint_file(world.disk(world.replicat_host()).observer()).store(&checkpoint).unwrap();
}

fn properties(plan: &Plan) -> Properties {
    let lines = [
        "format.release=21c",
        "format.fieldDelimiter=,",
        "mode=op",
        "pathMappingTemplate=out/${tableName}",
        // A name with no position gets numbers, which a consumer that takes files away would free again.
        if plan.is_collected {
            "fileNameMappingTemplate=${position}.csv"
        } else {
            "fileNameMappingTemplate=part.csv"
        },
        if plan.is_compressed { "compression=gzip" } else { "compression=none" },
        &format!("filesAreCollected={}", plan.is_collected),
        &format!("maxFileSize={}", plan.max_file_size),
        "fileRollInterval=5s",
    ];
    Properties::parse(Path::new("rep.props"), &lines.map(|line| format!("gg.handler.h.{line}\n")).concat())
}

pub fn start(world: &World) -> Result<Option<Box<dyn Process>>> {
    let disk = world.attach(Role::Replicat, world.replicat_host());
    let grouping = ["", "GROUPTRANSOPS 1\n", "MAXTRANSOPS 2\n"][world.below(3)];
    let text = format!(
        "REPLICAT rep\nTARGETDB LIBFILE libggjava.so SET property=rep.props\n{grouping}MAP S.*, TARGET S.*;\n"
    );
    let params = Params::parse(Path::new(""), Path::new("rep.prm"), &text, params::Program::Replicat)?;
    let options = RunOptions { until_end: world.is_calm(), ..RunOptions::default() };
    Program::start((groups::Program::Replicat, Some(name())), disk.clone(), options.until_end, move |run| {
        replicat::deliver_to(run, &params, &options, &mut Handlers(disk))
    })
}

struct Handlers(SharedDisk);

impl Targets for Handlers {
    fn handlers(&mut self, host: &handlers::Host) -> Result<Vec<Named>> {
        let (world, disk) = (current(), self.0.clone());
        let store: Box<dyn FileStore> = match world.plan.is_remote {
            true => Box::new(Remote(disk.clone())),
            false => Box::new(LocalStore { disk: disk.clone(), home: PathBuf::new() }),
        };
        let mut all = vec![("h", file_handler(&properties(&world.plan), "h", host, disk, store)?)];
        if world.plan.has_database {
            all.push(("db", Box::new(Database::default())));
        }
        let checked = |(lane, (name, inner)): (usize, (&str, _))| Named {
            name: name.to_owned(),
            handler: Box::new(Checked { lane, inner, lacks_last: false }),
        };
        Ok(all.into_iter().enumerate().map(checked).collect())
    }
}

struct Checked {
    lane: usize,
    inner: Box<dyn Handler>,
    /// Whether the open transaction's latest operation was not given as its last.
    lacks_last: bool,
}

impl Handler for Checked {
    fn describe(&self) -> String {
        self.inner.describe()
    }

    fn peek(&mut self) -> Result<Option<StoredPosition>> {
        self.inner.peek()
    }

    fn recover(&mut self) -> Result<Recovered> {
        let (world, recovered) = (current(), self.inner.recover()?);
        let next = if let Recovered::At(kept) = &recovered { Some(kept.next()) } else { None };
        let promised = world.record.borrow().delivered[self.lane];
        world.ensure(next >= promised, || {
            format!("the handler was durable up to {promised:?}, and is at {next:?}")
        });
        Ok(recovered)
    }

    fn resume(&mut self, from: &StoredPosition) -> Result<()> {
        self.inner.resume(from)
    }

    fn define(&mut self, id: TableId, table: &Arc<TableDef>) -> Result<()> {
        self.inner.define(id, table)
    }

    fn begin(&mut self, transaction: &Transaction) -> Result<()> {
        self.inner.begin(transaction)
    }

    fn write(&mut self, operation: &Operation<'_>) -> Result<Written> {
        let (world, &Operation { transaction, table, change, index, is_last, .. }) = (current(), operation);
        let changes = &world.script[transaction.xid.key().2 as usize];
        let is_right = changes.get(index as usize).is_some_and(|source| {
            source.whole.table == *table && source.whole.at(transaction.commit_scn) == *change
        });
        world.ensure(is_right, || format!("change {index} of {transaction} arrives as {change:?}"));
        world.ensure(!is_last || index as usize + 1 == changes.len(), || {
            format!("{transaction} ends too soon")
        });
        self.lacks_last = !is_last;
        self.inner.write(operation)
    }

    fn end(&mut self, transaction: &Transaction) -> Result<()> {
        // Not judged before, since a reader that fails may never get from the last change to its commit.
        current()
            .ensure(!std::mem::take(&mut self.lacks_last), || format!("{transaction} has no last change"));
        self.inner.end(transaction)
    }

    fn urgency(&self) -> Urgency {
        if current().mishap(10) { Urgency::Now } else { self.inner.urgency() }
    }

    fn commit(&mut self, reached: &StoredPosition, occasion: Occasion) -> Result<StoredPosition> {
        let (world, durable) = (current(), self.inner.commit(reached, occasion)?);
        world.record.borrow_mut().delivered[self.lane] = durable.at.last().map(|_| durable.next());
        if world.plan.is_collected && world.one_in(2) {
            audit::collect(&world);
        }
        if world.mishap(3) {
            Coroutines.pause();
        }
        Ok(durable)
    }
}

//! Two hosts and their processes. Between any two calls to a disk, another process may take a step.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use testkit::{Fault, SimDisk, SyncSite};
use trail::disk::SharedDisk;
use trail::{Kind, Result};

use crate::audit::{self, Record};
use crate::plan::{Plan, SourceChange, script};
use crate::program::Coroutines;
use crate::weather::{Aim, Strike, Strikes, Weather};
use crate::{extract_process, purge_process, replicat_process, shipping_process};

const STORMY_STEPS: u32 = 400;
/// Once the faults have ceased, each process must catch up within this many steps.
const CALM_STEPS: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    Source,
    Target,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Extract,
    /// The sender and the receiver, which end together with their connection.
    Shipping,
    Replicat,
    Purge,
}

impl Role {
    /// In the order in which changes flow.
    pub const ALL: [Self; 4] = [Self::Extract, Self::Shipping, Self::Replicat, Self::Purge];
}

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Busy,
    /// It stops of its own accord, and is started again at its next turn.
    Stopped,
    /// The same, having done all that there is to do now.
    Done,
}

pub trait Process {
    fn step(&mut self, world: &World) -> Result<Step>;
}

#[derive(Default)]
struct Seat {
    /// Borrowed while it takes a step.
    process: RefCell<Option<Box<dyn Process>>>,
    runs_on: [Cell<bool>; 2],
    /// Whether a call of this run was made to fail, and whether the run was killed.
    is_struck: Cell<bool>,
    is_dead: Cell<bool>,
}

pub struct World {
    pub plan: Plan,
    pub script: Vec<Vec<SourceChange>>,
    pub record: RefCell<Record>,
    disks: [SimDisk; 2],
    is_full: [Cell<bool>; 2],
    random: RefCell<Rng>,
    weather: RefCell<Weather>,
    /// One in so many calls lets another process act first.
    interleaving: u32,
    seats: [Seat; 4],
    outcome: RefCell<Outcome>,
}

#[derive(Default, PartialEq)]
pub struct Outcome {
    /// The first promise that did not hold.
    pub broken: Option<String>,
    pub log: Vec<String>,
    pub strikes: Strikes,
    /// Each sync that was made, with the first process that made it.
    pub syncs: BTreeMap<SyncSite, Role>,
    files: [BTreeMap<PathBuf, Vec<u8>>; 2],
}

thread_local! {
    /// A disk's hook must be `Send`, and the processes are not.
    static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) };
}

/// The world that this thread is simulating.
pub fn current() -> Rc<World> {
    WORLD.with_borrow(Clone::clone).expect("a simulation is running")
}

pub fn simulate(seed: u64, aim: Option<Aim>) -> Outcome {
    let mut random = Rng::with_seed(seed);
    let disks = [(); 2].map(|()| SimDisk::new(random.u64(..)));
    let pace = Duration::from_millis([0, 5, 50][random.usize(..3)]);
    for disk in &disks {
        disk.set_pace(pace);
        disk.set_scheduler(Arc::new(Coroutines));
    }
    let world = Rc::new(World {
        plan: Plan::new(&mut random),
        script: script(&mut random),
        record: RefCell::default(),
        disks,
        is_full: Default::default(),
        weather: Weather::new(random.fork(), aim).into(),
        interleaving: [10, 50, 1000][random.usize(..3)],
        random: random.into(),
        seats: Default::default(),
        outcome: RefCell::default(),
    });
    WORLD.set(Some(world.clone()));
    world.log(format_args!("{:?}", world.plan));
    extract_process::prepare(&world);
    replicat_process::prepare(&world);
    world.storm();
    world.calm();
    WORLD.set(None);
    // SQLite salts its log from a generator that all threads share.
    let is_comparable = |(path, _): &(PathBuf, _)| !path.to_string_lossy().contains(".rows");
    let files = world.disks.each_ref().map(|disk| disk.files().into_iter().filter(is_comparable).collect());
    Outcome { strikes: world.weather.borrow().strikes, files, ..world.outcome.take() }
}

impl World {
    pub fn disk(&self, host: Host) -> &SimDisk {
        &self.disks[host as usize]
    }

    pub fn replicat_host(&self) -> Host {
        if self.plan.is_shipped { Host::Target } else { Host::Source }
    }

    /// The disk as the present run of that process has it.
    pub fn attach(&self, role: Role, host: Host) -> SharedDisk {
        let seat = &self.seats[role as usize];
        seat.runs_on[host as usize].set(true);
        seat.is_struck.set(seat.is_struck.get() || self.is_full[host as usize].get());
        self.disk(host).process(move |sync| current().before_call(role, host, sync))
    }

    pub fn below(&self, limit: usize) -> usize {
        self.random.borrow_mut().usize(..limit)
    }

    pub fn one_in(&self, count: usize) -> bool {
        self.below(count) == 0
    }

    /// Like [`World::one_in`], but never once the faults have ceased.
    pub fn mishap(&self, count: usize) -> bool {
        !self.is_calm() && self.one_in(count)
    }

    pub fn is_calm(&self) -> bool {
        self.weather.borrow().is_calm
    }

    pub fn is_dead(&self, role: Role) -> bool {
        self.seats[role as usize].is_dead.get()
    }

    /// For a fault that is not the disk's.
    pub fn excuse(&self, role: Role) {
        self.seats[role as usize].is_struck.set(true);
    }

    pub fn log(&self, event: impl Display) {
        let calls = self.weather.borrow().strikes.calls;
        self.outcome.borrow_mut().log.push(format!("{calls:>6} {event}"));
    }

    pub fn ensure(&self, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds && !self.is_broken() {
            self.outcome.borrow_mut().broken = Some(otherwise());
            self.log("a promise breaks");
        }
    }

    fn is_broken(&self) -> bool {
        self.outcome.borrow().broken.is_some()
    }

    fn storm(&self) {
        let mut steps_after_the_source = 8;
        for _ in 0..STORMY_STEPS {
            steps_after_the_source -= u32::from(self.record.borrow().synced == self.script.len());
            if self.is_broken() || steps_after_the_source == 0 {
                break;
            }
            self.step(self.any_role());
            if self.one_in(3) {
                [Host::Source, Host::Target].into_iter().for_each(|host| self.fill(host, false));
            }
        }
    }

    fn any_role(&self) -> Role {
        if self.one_in(12) { Role::Purge } else { Role::ALL[self.below(3)] }
    }

    fn calm(&self) {
        self.log("the faults cease");
        self.weather.borrow_mut().is_calm = true;
        [Host::Source, Host::Target].into_iter().for_each(|host| self.fill(host, false));
        for role in Role::ALL {
            let is_done = (0..CALM_STEPS).any(|_| self.is_broken() || self.step(role) == Some(Step::Done));
            self.ensure(is_done, || format!("{role:?} does not catch up"));
        }
        [Host::Source, Host::Target].into_iter().for_each(|host| self.lose_power(host));
        for seat in &self.seats {
            drop(seat.process.take());
        }
        audit::at_the_end(self);
    }

    /// `None` if the process failed, or is in the middle of a step.
    fn step(&self, role: Role) -> Option<Step> {
        let seat = &self.seats[role as usize];
        let mut process = seat.process.try_borrow_mut().ok()?;
        if seat.is_dead.get() {
            *process = None;
        }
        let stepped = catch_unwind(AssertUnwindSafe(|| match &mut *process {
            Some(process) => process.step(self),
            None => self.start(role).map(|started| match started {
                Some(started) => {
                    *process = Some(started);
                    Step::Busy
                }
                None => Step::Done,
            }),
        }));
        match &stepped {
            Ok(Ok(Step::Busy)) => return Some(Step::Busy),
            Ok(Ok(_)) => {}
            Ok(Err(error)) => {
                self.log(format_args!("{role:?} ends: {}", error.message()));
                let is_excused = seat.is_struck.get() && matches!(error.kind(), Kind::Io | Kind::Unreachable);
                self.ensure(is_excused || seat.is_dead.get(), || {
                    format!("{role:?} stops: {}", error.message())
                });
            }
            Err(_) => self.ensure(false, || format!("{role:?} panics")),
        }
        *process = None;
        let step = stepped.ok()?.ok();
        if step.is_none() && self.one_in(3) {
            self.evict_for(role);
        }
        step
    }

    fn evict_for(&self, role: Role) {
        for host in [Host::Source, Host::Target] {
            if self.seats[role as usize].runs_on[host as usize].get() && self.disk(host).evict() {
                self.log(format_args!("the cache of {host:?} drops what a failed sync never wrote"));
                self.seats_on(host).for_each(|seat| seat.is_struck.set(true));
            }
        }
    }

    /// `None` if it has nothing to do.
    fn start(&self, role: Role) -> Result<Option<Box<dyn Process>>> {
        let seat = &self.seats[role as usize];
        [&seat.is_struck, &seat.is_dead].into_iter().chain(&seat.runs_on).for_each(|flag| flag.set(false));
        match role {
            Role::Extract => extract_process::start(self),
            Role::Shipping => shipping_process::start(self),
            Role::Replicat => replicat_process::start(self),
            Role::Purge => purge_process::run(self).map(|()| None),
        }
    }

    fn before_call(&self, role: Role, host: Host, sync: Option<SyncSite>) -> Option<Fault> {
        if self.mishap(self.interleaving as usize) && !self.is_broken() {
            self.step(self.any_role());
        }
        if let Some(site) = sync {
            self.outcome.borrow_mut().syncs.entry(site).or_insert(role);
        }
        let strike = self.weather.borrow_mut().before_call(role, host, sync)?;
        if strike != Strike::Call(Fault::Pretend) {
            let place = sync.map_or(String::new(), |site| format!(", in the sync of {site}"));
            self.log(format_args!("{strike:?} for {role:?} on {host:?}{place}"));
        }
        let seat = &self.seats[role as usize];
        match strike {
            Strike::PowerLoss => self.lose_power(host),
            Strike::FullDisk => self.fill(host, true),
            Strike::Call(fault) => {
                seat.is_struck.set(seat.is_struck.get() || fault == Fault::Error);
                seat.is_dead.set(seat.is_dead.get() || fault == Fault::Crash);
                return Some(fault);
            }
        }
        None
    }

    fn seats_on(&self, host: Host) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(move |seat| seat.runs_on[host as usize].get())
    }

    fn fill(&self, host: Host, is_full: bool) {
        self.is_full[host as usize].set(is_full);
        self.disk(host).set_full(is_full);
        self.seats_on(host).filter(|_| is_full).for_each(|seat| seat.is_struck.set(true));
    }

    fn lose_power(&self, host: Host) {
        audit::output(self, host);
        self.disk(host).lose_power();
        self.seats_on(host).for_each(|seat| seat.is_dead.set(true));
        audit::after_power_loss(self, host);
    }
}

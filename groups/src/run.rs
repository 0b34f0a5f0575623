//! The handle that a running extract, replicat or manager holds.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use params::Every;
use trail::disk::SharedDisk;
use trail::model::{TableName, UtcTime};
use trail::{Position, Result, Wait};

use crate::control::Answer;
use crate::counts::Counters;
use crate::discard::DiscardFile;
use crate::log::RunLog;
use crate::report::{ReportCount, summary};
use crate::{
    Activity, Ask, Checkpointed, CollisionOrder, Discard, Folder, GroupName, Home, OpenTransactions, Period,
    Program, Request, RunSpec, Sender, State, Status, Stop, TableCounter, locked,
};

/// Where the values of rows must not be shown. Each level includes the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrecy {
    /// Some table's columns are masked or left out. The run's error shows no value of any row.
    Masked = 1,
    /// Nor does its discard file.
    Encrypted,
}

/// Clones share one run, and any thread may use them. Only [`Run::should_stop`], [`Run::next_request`]
/// and [`TableCounter::add`] are cheap enough for each row; the rest are for each batch.
#[derive(Clone)]
pub struct Run(Arc<Shared>);

struct Shared {
    home: Home,
    disk: SharedDisk,
    program: Program,
    name: Option<GroupName>,
    stop: Stop,
    log: Arc<RunLog>,
    status: Mutex<Status>,
    /// The last heartbeat that was read, which need not be stored to count.
    last_heartbeat: Mutex<Option<UtcTime>>,
    /// Since when each piece of work has been stuck.
    stalls: Mutex<BTreeMap<String, UtcTime>>,
    counters: Mutex<Counters>,
    report_counts: Mutex<Vec<ReportCount>>,
    discards: Mutex<DiscardFile>,
    requests: Mutex<VecDeque<Request>>,
    has_requests: AtomicBool,
    collision_orders: Mutex<Vec<CollisionOrder>>,
    collision_order_count: AtomicUsize,
    /// The highest [`Secrecy`] so far, or 0.
    secrecy: AtomicU8,
}

impl Run {
    pub(crate) fn new(home: &Home, spec: &RunSpec<'_>, stop: Stop) -> Result<Self> {
        Ok(Self::with(home, spec, stop, trail::disk::os(), RunLog::open(home, spec)?))
    }

    /// For a simulation: it takes no lock, and writes neither a report nor a status file.
    pub fn unreported(home: &Home, spec: &RunSpec<'_>, stop: Stop, disk: SharedDisk) -> Self {
        Self::with(home, spec, stop, disk, Arc::new(RunLog::unwritten(spec)))
    }

    fn with(home: &Home, spec: &RunSpec<'_>, stop: Stop, disk: SharedDisk, log: Arc<RunLog>) -> Self {
        let now = UtcTime::now();
        let discards = match spec.name {
            Some(name) => home.group_file(Folder::Reports, name, "dsc"),
            None => home.path(Folder::Reports.name()).join(format!("{}.dsc", spec.program.command())),
        };
        Self(Arc::new(Shared {
            home: home.clone(),
            disk,
            program: spec.program,
            name: spec.name.cloned(),
            stop,
            log,
            status: Mutex::new(Status { state: State::Starting, started: now, ..Status::default() }),
            last_heartbeat: Mutex::default(),
            stalls: Mutex::default(),
            counters: Mutex::new(Counters::new(now)),
            report_counts: Mutex::default(),
            discards: Mutex::new(DiscardFile::new(discards, None)),
            requests: Mutex::default(),
            has_requests: AtomicBool::new(false),
            collision_orders: Mutex::default(),
            collision_order_count: AtomicUsize::new(0),
            secrecy: AtomicU8::new(0),
        }))
    }

    pub fn home(&self) -> &Home {
        &self.0.home
    }

    /// Where its trails and checkpoints lie, and its clock.
    pub fn disk(&self) -> &SharedDisk {
        &self.0.disk
    }

    pub fn name(&self) -> Option<&GroupName> {
        self.0.name.as_ref()
    }

    /// Whether SIGTERM, SIGINT or an operator's `stop` has come. Then checkpoint and return `Ok`.
    #[inline]
    pub fn should_stop(&self) -> bool {
        self.0.stop.is_requested()
    }

    pub fn stop(&self) -> &Stop {
        &self.0.stop
    }

    /// This, [`Run::caught_up`] and [`Run::waiting`] also end the state STARTING, for which `start` waits:
    /// call none of them before the parameters and the checkpoint have been accepted.
    pub fn working(&self) {
        self.set_activity(Activity::Working);
    }

    /// All that the source has now is delivered and checkpointed.
    pub fn caught_up(&self) {
        self.set_activity(Activity::CaughtUp);
        locked(&self.0.stalls).clear();
        let heartbeat = *locked(&self.0.last_heartbeat);
        self.update(|status| {
            (status.lag_at_checkpoint, status.source_time) =
                (Duration::ZERO, status.source_time.max(heartbeat))
        });
    }

    /// Call for each heartbeat that is read or written.
    pub fn saw_heartbeat(&self, time: UtcTime, every: Duration) {
        *locked(&self.0.last_heartbeat) = Some(time);
        self.update(|status| status.heartbeat = Some(every));
    }

    /// For an extract of files, which may have read a database in an earlier run.
    pub fn expects_no_heartbeats(&self) {
        self.update(|status| status.heartbeat = None);
    }

    /// Says whether this piece of work is stuck. That fails the health check if it lasts.
    pub fn stalled(&self, work: &str, is_stalled: bool) {
        let mut stalls = locked(&self.0.stalls);
        match is_stalled {
            true => _ = stalls.entry(work.to_owned()).or_insert_with(UtcTime::now),
            false => _ = stalls.remove(work),
        }
    }

    /// For the manager. Those of trails that it has not received since its start stay.
    pub fn receives(&self, senders: impl Iterator<Item = (String, Sender)>) {
        self.update(|status| status.senders.extend(senders));
    }

    /// `reason` names what the group waits for.
    pub fn waiting(&self, reason: impl Display) {
        self.set_activity(Activity::Waiting(reason.to_string()));
    }

    /// Publishes why a trail's reader has nothing to give.
    pub fn idle(&self, wait: &Wait) {
        match wait {
            Wait::CaughtUp | Wait::Unmarked { .. } => self.caught_up(),
            blocked => self.set_activity_of_trail(Activity::Waiting(blocked.to_string()), true),
        }
    }

    /// Call after each durable step. Fields that are `None` keep their last value.
    pub fn checkpointed(&self, reached: Checkpointed) {
        let now = UtcTime::now();
        self.update(|status| {
            if let Some(committed) = reached.commit_time {
                status.source_time = status.source_time.max(Some(committed));
                status.last_record_lag = now.since(committed);
                status.lag_at_checkpoint = status.last_record_lag;
            }
            let last = &status.checkpoint;
            status.checkpoint = Checkpointed {
                position: reached.position.or(last.position),
                scn: reached.scn.or(last.scn),
                address: reached.address.or(last.address),
                commit_time: reached.commit_time.or(last.commit_time),
            };
            status.checkpointed = Some(now);
        });
    }

    /// The durable end of a trail that the group writes.
    pub fn wrote(&self, trail: impl Display, end: Position) {
        self.update(|status| status.outputs.insert(trail.to_string(), end));
    }

    pub fn shipped(&self, bytes: u64) {
        self.update(|status| status.shipped_bytes += bytes);
    }

    pub fn open_transactions(&self, open: OpenTransactions) {
        self.update(|status| status.open = open);
    }

    /// What the group reads and where it delivers, in a few words each and without passwords.
    pub fn describe(&self, source: impl Display, targets: impl IntoIterator<Item = impl Display>) {
        let targets = targets.into_iter().map(|target| target.to_string()).collect();
        self.update(|status| (status.source, status.targets) = (source.to_string(), targets));
    }

    /// Sets or removes a line of `info`. A label has at most 20 characters.
    pub fn detail(&self, label: &str, text: Option<String>) {
        self.update(|status| set(&mut status.details, label, text));
    }

    /// Sets or removes the reason why work beside the main loop is stuck.
    pub fn trouble(&self, work: &str, reason: Option<String>) {
        self.update(|status| {
            set(&mut status.troubles, work, reason);
            status.troubled =
                (!status.troubles.is_empty()).then(|| status.troubled.unwrap_or_else(UtcTime::now));
        });
    }

    pub fn counter(&self, source: &TableName, target: &TableName) -> TableCounter {
        locked(&self.0.counters).counter(source.to_string(), target.to_string())
    }

    /// For a table that no statement selects.
    pub fn unselected_counter(&self, table: &TableName) -> TableCounter {
        locked(&self.0.counters).counter(table.to_string(), String::new())
    }

    /// For when these statements have selected nothing, and were probably meant for tables that none selects.
    pub fn warn_of_typo(&self, statements: &str) {
        let tables = self.status().statistics.unselected_listing(5);
        let tables = tables.map(|tables| format!(", and no statement selects {tables}")).unwrap_or_default();
        tracing::warn!(
            "nothing was selected by {statements}{tables}. If that is a typo, keep the input, mend it \
             and start again: what it has missed then follows"
        );
    }

    /// All that operators have sent, oldest first, if there are more than `known`.
    #[inline]
    pub fn collision_orders(&self, known: usize) -> Option<Vec<CollisionOrder>> {
        let are_new = self.0.collision_order_count.load(Ordering::Relaxed) > known;
        are_new.then(|| locked(&self.0.collision_orders).clone())
    }

    /// `REPORTCOUNT`
    pub(crate) fn report_count(&self, every: Every, with_rate: bool) {
        locked(&self.0.report_counts).push(ReportCount::new(every, with_rate, Instant::now()));
    }

    /// Adds text to the report alone, such as the parameters in force. It must hold no password.
    pub fn report(&self, text: &str) {
        self.0.log.report(text);
    }

    /// `DISCARDFILE`
    pub(crate) fn discard_to(&self, options: &params::DiscardFile) -> Result<()> {
        let mut file = locked(&self.0.discards);
        *file = DiscardFile::new(self.0.home.path(&options.path), options.max_bytes);
        if options.purge { file.purge() } else { Ok(()) }
    }

    /// Where a group remembers the tables that have taken a protected one's rows.
    pub fn heirs_file(&self) -> Option<std::path::PathBuf> {
        self.name().map(|name| self.home().path(format!("dirchk/{name}.heirs")))
    }

    pub(crate) fn program(&self) -> Program {
        self.0.program
    }

    /// Says that such rows pass through this run.
    #[inline]
    pub fn handles(&self, secrecy: Secrecy) {
        if !self.has_handled(secrecy) {
            self.0.secrecy.fetch_max(secrecy as u8, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn has_handled(&self, secrecy: Secrecy) -> bool {
        self.0.secrecy.load(Ordering::Relaxed) >= secrecy as u8
    }

    /// Writes a record to the discard file, and counts it.
    pub fn discard(&self, counter: &TableCounter, discard: &Discard<'_>) -> Result<()> {
        let discard =
            Discard { change: discard.change.filter(|_| !self.has_handled(Secrecy::Encrypted)), ..*discard };
        locked(&self.0.discards).write(&discard).map(|()| counter.add_discard())
    }

    /// Call before each checkpoint, so that none passes a discard that a crash could lose.
    pub fn sync_discards(&self) -> Result<()> {
        locked(&self.0.discards).sync()
    }

    /// An extract asks between transactions, also while it is idle, and replies to each.
    #[inline]
    pub fn next_request(&self) -> Option<Request> {
        if !self.0.has_requests.load(Ordering::Relaxed) {
            return None;
        }
        let mut requests = locked(&self.0.requests);
        self.0.has_requests.store(requests.len() > 1, Ordering::Relaxed);
        requests.pop_front()
    }

    pub fn status(&self) -> Status {
        let (now, statistics) = (UtcTime::now(), locked(&self.0.counters).statistics());
        let stalled = locked(&self.0.stalls).values().min().copied();
        self.update(|status| {
            if status.state == State::Running && status.activity == Activity::CaughtUp {
                status.checkpointed = Some(now);
            }
            let stalled = stalled.into_iter().chain(status.troubled).min();
            Status { updated: now, statistics, stalled, ..status.clone() }
        })
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Status) -> T) -> T {
        change(&mut locked(&self.0.status))
    }

    pub(crate) fn log(&self) -> &RunLog {
        &self.0.log
    }

    /// What is due by the clock or by the count.
    pub(crate) fn tick(&self) {
        let mut counters = locked(&self.0.counters);
        counters.follow_clock(UtcTime::now());
        for report_count in locked(&self.0.report_counts).iter_mut() {
            if let Some(line) = report_count.line_if_due(counters.operations(), Instant::now()) {
                self.report(&line);
            }
        }
    }

    pub(crate) fn answer(&self, ask: Ask) -> Answer {
        match ask {
            Ask::Status => return Answer::Status(Box::new(self.status())),
            Ask::Stop => {
                self.update(|status| status.is_held = true);
                self.0.stop.request();
            }
            Ask::Report => self.report(&summary(&self.status())),
            Ask::ResetLatest => locked(&self.0.counters).restart(Period::Latest, UtcTime::now()),
            Ask::Collisions(_) if self.0.program != Program::Replicat => {
                return Answer::Failed("only a replicat takes this request".to_owned());
            }
            Ask::Collisions(order) => {
                let word = if order.are_handled { "HANDLECOLLISIONS" } else { "NOHANDLECOLLISIONS" };
                let mut orders = locked(&self.0.collision_orders);
                orders.push(order);
                self.0.collision_order_count.store(orders.len(), Ordering::Relaxed);
                let text = format!("{word} holds from the next transaction until the group stops.");
                self.report(&text);
                return Answer::Done(text);
            }
            Ask::Task(_) if self.0.program != Program::Extract => {
                return Answer::Failed("only an extract takes this request".to_owned());
            }
            Ask::Task(task) => {
                let (request, answered) = Request::new(task);
                let mut requests = locked(&self.0.requests);
                requests.push_back(request);
                self.0.has_requests.store(true, Ordering::Relaxed);
                drop(requests);
                return Request::wait(&answered);
            }
        }
        Answer::Done("Request processed.".to_owned())
    }

    fn set_activity(&self, activity: Activity) {
        self.set_activity_of_trail(activity, false);
    }

    fn set_activity_of_trail(&self, activity: Activity, is_blocked: bool) {
        self.stalled("trail", is_blocked);
        self.update(|status| {
            if status.state.is_alive() {
                (status.state, status.activity) = (State::Running, activity);
            }
        });
    }
}

fn set(lines: &mut std::collections::BTreeMap<String, String>, key: &str, text: Option<String>) {
    match text {
        Some(text) => lines.insert(key.to_owned(), text),
        None => lines.remove(key),
    };
}

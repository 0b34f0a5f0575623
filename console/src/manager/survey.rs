//! What the manager knows of its home at one moment.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use groups::text::clock;
use groups::{Home, Observed, State, Status, observe};
use params::ManagerSettings;
use ship::{Hold, Inbound, Receiver};
use trail::TrailPath;
use trail::model::UtcTime;

use crate::group::Group;

pub const HISTORY: Duration = Duration::from_secs(600);
/// Longer than a survey takes, even if several groups are frozen.
const STALE_AFTER: Duration = Duration::from_secs(60);

pub struct Survey {
    pub taken: Instant,
    pub time: UtcTime,
    pub groups: Vec<GroupState>,
    pub inbound: Vec<Inbound>,
    pub holds: Vec<Hold>,
    /// What could not be looked at, or done.
    pub faults: Vec<String>,
}

pub struct GroupState {
    pub group: Group,
    pub observed: Observed,
    /// The trail that it reads.
    pub input: Option<TrailPath>,
    /// An initial load, which runs once.
    pub is_task: bool,
    pub lag: Duration,
    pub is_lag_critical: bool,
    /// By this manager.
    pub restarts: u64,
    /// What the manager will do about an abend.
    pub plan: Option<String>,
    /// Oldest first.
    pub history: VecDeque<Sample>,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub taken: Instant,
    pub lag_seconds: f64,
    pub operations_per_second: f64,
    pub bytes_per_second: f64,
}

impl Survey {
    pub fn take(home: &Home, receiver: &Receiver, settings: &ManagerSettings, last: Option<&Self>) -> Self {
        let mut survey = Self {
            taken: Instant::now(),
            time: UtcTime::now(),
            groups: Vec::new(),
            inbound: receiver.inbound(),
            holds: Vec::new(),
            faults: Vec::new(),
        };
        survey.holds = survey.or_fault(Hold::all(home)).unwrap_or_default();
        for group in survey.or_fault(Group::all(home)).unwrap_or_default() {
            let Some(observed) = survey.or_fault(observe(home, group.program, &group.name)) else { continue };
            let facts = survey.or_fault(group.facts(home));
            let lag = observed.status.as_ref().map(|status| status.lag(survey.time)).unwrap_or_default();
            let before = last.and_then(|last| last.groups.iter().find(|seen| seen.group == group));
            let mut seen = GroupState {
                is_task: facts.as_ref().is_some_and(|facts| facts.is_task),
                input: facts.and_then(|facts| facts.input).map(|input| input.trail),
                is_lag_critical: observed.pid.is_some()
                    && settings.lag_critical.is_some_and(|limit| lag > limit),
                restarts: before.map_or(0, |before| before.restarts),
                history: before.map(|before| before.history.clone()).unwrap_or_default(),
                plan: None,
                group,
                observed,
                lag,
            };
            if let Some((last, before)) = last.zip(before) {
                seen.sample(before, survey.taken, survey.taken - last.taken);
            }
            survey.groups.push(seen);
        }
        // In the order in which changes flow: extracts, pumps, replicats.
        survey.groups.sort_by_key(|seen| (seen.group.program, seen.input.is_some()));
        survey
    }

    fn or_fault<T>(&mut self, outcome: trail::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.faults.push(error.message().to_owned())).ok()
    }

    /// What needs an operator. A group that was stopped on purpose does not.
    pub fn problems(&self) -> Vec<String> {
        let of_group = |seen: &GroupState| match seen.observed.state() {
            State::Abended => Some(format!("{} has abended", seen.group)),
            _ => seen.is_lag_critical.then(|| format!("{} lags by {}", seen.group, clock(seen.lag))),
        };
        let age = self.taken.elapsed();
        let stale =
            (age > STALE_AFTER).then(|| format!("the manager last looked at its groups {} ago", clock(age)));
        self.groups.iter().filter_map(of_group).chain(self.faults.iter().cloned()).chain(stale).collect()
    }
}

impl GroupState {
    fn sample(&mut self, before: &Self, taken: Instant, elapsed: Duration) {
        let now = self.observed.status.as_ref();
        // Counts begin anew with each run.
        let then =
            before.observed.status.as_ref().filter(|then| now.is_some_and(|now| now.started == then.started));
        let rate = |count: fn(&Status) -> u64| {
            now.map_or(0, count).saturating_sub(then.map_or(0, count)) as f64 / elapsed.as_secs_f64()
        };
        self.history.push_back(Sample {
            taken,
            lag_seconds: self.lag.as_secs_f64(),
            operations_per_second: rate(|status| status.statistics.total().operations()),
            bytes_per_second: rate(|status| status.shipped_bytes),
        });
        self.history.retain(|sample| taken - sample.taken <= HISTORY);
    }
}

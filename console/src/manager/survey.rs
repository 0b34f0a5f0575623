//! What the manager knows of its home at one moment.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use groups::text::clock;
use groups::{GroupName, Home, Observed, Status, observe};
use ship::{Hold, Inbound, Receiver};
use trail::TrailPath;
use trail::model::UtcTime;

use crate::group::Group;
use crate::health;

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
    /// What needs an operator.
    pub problem: Option<String>,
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

/// What is looked at, and by which limit it is judged.
#[derive(Clone, Copy)]
pub struct Surveyor<'a> {
    pub home: &'a Home,
    /// For a group that serves its own page.
    pub only: Option<&'a GroupName>,
    pub receiver: Option<&'a Receiver>,
    pub lag_critical: Option<Duration>,
}

impl Surveyor<'_> {
    pub fn look(self, last: Option<&Survey>) -> Survey {
        let Self { home, only, receiver, lag_critical } = self;
        let mut survey = Survey {
            taken: Instant::now(),
            time: UtcTime::now(),
            groups: Vec::new(),
            inbound: receiver.map(Receiver::inbound).unwrap_or_default(),
            holds: Vec::new(),
            faults: Vec::new(),
        };
        survey.holds = survey.or_fault(Hold::all(home)).unwrap_or_default();
        survey.holds.retain(|hold| only.is_none_or(|only| hold.group.as_deref() == Some(only.as_str())));
        let groups = survey.or_fault(Group::all(home)).unwrap_or_default().into_iter();
        for group in groups.filter(|group| only.is_none_or(|only| group.name == *only)) {
            let Some(observed) = survey.or_fault(observe(home, group.program, &group.name)) else { continue };
            let facts = survey.or_fault(group.facts(home));
            let lag = observed.status.as_ref().map(|status| status.lag(survey.time)).unwrap_or_default();
            let before = last.and_then(|last| last.groups.iter().find(|seen| seen.group == group));
            let (is_task, input) =
                facts.map_or((false, None), |facts| (facts.is_task, facts.input.map(|input| input.trail)));
            let mut seen = GroupState {
                problem: survey
                    .or_fault(health::problem(home, &observed, input.as_ref(), lag_critical))
                    .flatten(),
                is_task,
                input,
                is_lag_critical: observed.pid.is_some() && lag_critical.is_some_and(|limit| lag > limit),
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
}

impl Survey {
    fn or_fault<T>(&mut self, outcome: trail::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.faults.push(error.message().to_owned())).ok()
    }

    pub fn problems(&self) -> Vec<String> {
        let of_group = |seen: &GroupState| seen.problem.clone();
        let age = self.taken.elapsed();
        let stale = (age > STALE_AFTER).then(|| format!("the groups were last looked at {} ago", clock(age)));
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
            lag_seconds: now
                .and_then(|now| now.end_to_end_lag(UtcTime::now()))
                .unwrap_or_default()
                .max(self.lag)
                .as_secs_f64(),
            operations_per_second: rate(|status| status.statistics.total().operations()),
            bytes_per_second: rate(|status| status.shipped_bytes),
        });
        self.history.retain(|sample| taken - sample.taken <= HISTORY);
    }
}

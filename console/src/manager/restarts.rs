//! `AUTOSTART` and `AUTORESTART`

use std::collections::BTreeMap;
use std::thread::JoinHandle;
use std::time::Instant;

use groups::text::{clock, plural};
use groups::{GroupName, Home, Program, State};
use params::{AutoRestart, GroupPattern, ManagerSettings};

use super::survey::Survey;
use crate::group::Group;
use crate::launch::launch;

pub struct Restarts<'a> {
    settings: &'a ManagerSettings,
    histories: BTreeMap<GroupName, History>,
    launches: BTreeMap<GroupName, JoinHandle<()>>,
}

#[derive(Default)]
struct History {
    abended: Option<Instant>,
    restarts: Vec<Instant>,
    is_given_up: bool,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Wait(std::time::Duration),
    Restart { attempt: usize },
    GiveUp,
}

impl History {
    /// For a group that is abended at `now`.
    fn decide(&mut self, rule: &AutoRestart, now: Instant) -> Verdict {
        self.restarts.retain(|restart| now - *restart < rule.reset);
        let waited = now - *self.abended.get_or_insert(now);
        if self.restarts.len() >= rule.retries as usize {
            return Verdict::GiveUp;
        }
        if waited < rule.wait {
            return Verdict::Wait(rule.wait - waited);
        }
        self.abended = None;
        self.restarts.push(now);
        Verdict::Restart { attempt: self.restarts.len() }
    }
}

impl<'a> Restarts<'a> {
    pub fn new(settings: &'a ManagerSettings) -> Self {
        Self { settings, histories: BTreeMap::new(), launches: BTreeMap::new() }
    }

    pub fn autostart(&mut self, home: &Home, survey: &Survey) {
        for seen in survey.groups.iter().filter(|seen| seen.observed.pid.is_none() && !seen.is_task) {
            if self.settings.autostart.iter().any(|pattern| matches(pattern, &seen.group)) {
                tracing::info!("starting {} (AUTOSTART)", seen.group);
                self.start(home, &seen.group);
            }
        }
    }

    /// Restarts what is due, and notes in the survey what is planned for the rest.
    pub fn review(&mut self, home: &Home, survey: &mut Survey) {
        self.launches.retain(|_, launch| !launch.is_finished());
        for seen in &mut survey.groups {
            let group = &seen.group;
            let rule = self.settings.autorestart.iter().find(|rule| matches(&rule.groups, group));
            let Some(rule) = rule.filter(|_| !self.launches.contains_key(&group.name)) else { continue };
            let history = self.histories.entry(group.name.clone()).or_default();
            if seen.observed.state() != State::Abended {
                (history.abended, history.is_given_up) = (None, false);
                continue;
            }
            match history.decide(rule, Instant::now()) {
                Verdict::Wait(left) => {
                    seen.plan = Some(format!("The manager restarts it in {}.", clock(left)))
                }
                Verdict::Restart { attempt } => {
                    history.is_given_up = false;
                    tracing::warn!("restarting {group} (attempt {attempt} of {})", rule.retries);
                    seen.restarts += 1;
                    self.start(home, group);
                }
                Verdict::GiveUp => {
                    let tried =
                        format!("{} within {}", plural(rule.retries.into(), "restart"), clock(rule.reset));
                    if !std::mem::replace(&mut history.is_given_up, true) {
                        tracing::warn!("{group} has abended after {tried}, and is left for now");
                    }
                    seen.plan = Some(format!("The manager has made its {tried}."));
                }
            }
        }
    }

    fn start(&mut self, home: &Home, group: &Group) {
        let (home, launched) = (home.clone(), group.clone());
        let launch = move || {
            launch(&home, &launched, &[]).unwrap_or_else(|error| tracing::warn!("{}", error.message()))
        };
        self.launches.insert(group.name.clone(), std::thread::spawn(launch));
    }
}

fn matches(pattern: &GroupPattern, group: &Group) -> bool {
    let program =
        if group.program == Program::Extract { params::Program::Extract } else { params::Program::Replicat };
    pattern.matches(program, group.name.as_str())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn restarts_wait_run_out_and_come_back_after_the_reset_time() {
        let minutes = |count: u64| Duration::from_secs(60 * count);
        let groups = GroupPattern { program: None, names: "*".into() };
        let rule = AutoRestart { groups, retries: 2, wait: minutes(2), reset: minutes(120) };
        let (mut history, start) = (History::default(), Instant::now());
        let verdicts =
            [0, 1, 2, 3, 5, 6, 121, 122].map(|minute| history.decide(&rule, start + minutes(minute)));
        let (wait, restart) = (|left| Verdict::Wait(minutes(left)), |attempt| Verdict::Restart { attempt });
        assert_eq!(
            verdicts,
            [wait(2), wait(1), restart(1), wait(2), restart(2), Verdict::GiveUp, Verdict::GiveUp, restart(2)]
        );
    }
}

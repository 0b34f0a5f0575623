//! `LAGINFO`, `LAGCRITICAL` and `LAGREPORT`

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use groups::GroupName;
use groups::text::clock;
use params::ManagerSettings;

use super::survey::Survey;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Level {
    #[default]
    Fine,
    Notable,
    Critical,
}

pub struct LagWatch<'a> {
    settings: &'a ManagerSettings,
    levels: BTreeMap<GroupName, Level>,
    /// The groups whose problem has been logged.
    troubled: BTreeSet<GroupName>,
    reported: Instant,
}

impl<'a> LagWatch<'a> {
    pub fn new(settings: &'a ManagerSettings) -> Self {
        Self { settings, levels: BTreeMap::new(), troubled: BTreeSet::new(), reported: Instant::now() }
    }

    /// Logs a lag when it crosses a limit, and whenever a report is due.
    pub fn review(&mut self, survey: &Survey) {
        let is_due = self.settings.lag_report_every.is_some_and(|every| self.reported.elapsed() >= every);
        if is_due {
            self.reported = Instant::now();
        }
        for seen in survey.groups.iter().filter(|seen| seen.observed.pid.is_some()) {
            match seen.problem.as_ref().filter(|_| !seen.is_lag_critical) {
                Some(problem) if self.troubled.insert(seen.group.name.clone()) => tracing::warn!("{problem}"),
                Some(_) => {}
                None => _ = self.troubled.remove(&seen.group.name),
            }
            let level = match self.settings.lag_info {
                _ if seen.is_lag_critical => Level::Critical,
                Some(limit) if seen.lag > limit => Level::Notable,
                _ => Level::Fine,
            };
            let before = self.levels.insert(seen.group.name.clone(), level).unwrap_or_default();
            let is_reported = is_due && (level != Level::Fine || self.settings.lag_info.is_none());
            if level == before && !is_reported {
                continue;
            }
            let text = format!("lag for {} is {} ({})", seen.group, clock(seen.lag), seen.observed.reason());
            if level == Level::Critical { tracing::warn!("{text}") } else { tracing::info!("{text}") }
        }
    }
}

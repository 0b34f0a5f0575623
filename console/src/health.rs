//! What needs an operator, and which stage of a pipeline is to blame.

use std::path::Path;
use std::time::Duration;

use groups::text::clock;
use groups::{Activity, GroupName, Home, Observed, Program, State, observe};
use trail::model::UtcTime;
use trail::{Result, TrailPath};

use crate::group::Group;
use crate::purge::is_same_trail;

/// Where no `LAGCRITICAL` is set.
const DEFAULT_LIMIT: Duration = Duration::from_secs(300);
/// A running group publishes its status each second.
const FRESH: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(30);

/// `input` is the trail that the group reads, and `limit` is `LAGCRITICAL`.
pub fn problem(
    home: &Home,
    seen: &Observed,
    input: Option<&TrailPath>,
    limit: Option<Duration>,
) -> Result<Option<String>> {
    let Some(status) = &seen.status else { return Ok(None) };
    let (group, now, state) = (format!("{} {}", seen.program, seen.name), UtcTime::now(), status.state);
    let (patience, reason) = (limit.unwrap_or(DEFAULT_LIMIT), seen.reason());
    let stalled =
        status.stalled.map(|since| now.since(since)).filter(|time| state.is_alive() && *time > patience);
    // A quiet source's newest time is up to a heartbeat old, and that takes a moment to arrive.
    let slack = status.heartbeat.unwrap_or_default() * 2;
    let behind = status.end_to_end_lag(now).filter(|lag| *lag > patience + slack);
    Ok(Some(if state == State::Abended {
        format!("{group} has abended")
    } else if state == State::Running && now.since(status.updated) > SILENCE {
        format!("{group} has given no sign for {}", clock(now.since(status.updated)))
    } else if let Some(stalled) = stalled {
        format!("{group} has been stuck for {}: {reason}", clock(stalled))
    } else if let Some(lag) = behind {
        let cause = match input.filter(|_| state.is_alive() && status.activity == Activity::CaughtUp) {
            Some(_) if now.since(status.updated) > FRESH => "its process does not answer".to_owned(),
            Some(trail) if status.troubles.is_empty() => upstream(home, trail)?,
            _ => reason,
        };
        format!("{group} is {} behind the source: {cause}", clock(lag))
    } else if state.is_alive() && limit.is_some_and(|limit| status.lag(now) > limit) {
        format!("{group} lags by {}", clock(status.lag(now)))
    } else {
        return Ok(None);
    }))
}

/// Why a trail gets nothing, as far as this home can tell.
fn upstream(home: &Home, trail: &TrailPath) -> Result<String> {
    let is_it = |path: &str| is_same_trail(&home.path(Path::new(path)), trail.path());
    for group in Group::all(home)?.into_iter().filter(|group| group.program == Program::Extract) {
        let seen = observe(home, group.program, &group.name)?;
        if seen.status.as_ref().is_some_and(|status| status.outputs.keys().any(|output| is_it(output))) {
            let doing = match seen.state() {
                State::Abended => "has abended".to_owned(),
                State::Stopped => "is stopped".to_owned(),
                State::Starting | State::Running => format!("has nothing newer ({})", seen.reason()),
            };
            return Ok(format!("{group}, which writes {trail}, {doing}"));
        }
    }
    let manager = observe(home, Program::Manager, &GroupName::manager())?;
    let mut senders = manager.status.iter().flat_map(|status| &status.senders);
    Ok(match senders.find(|(path, _)| is_it(path)).map(|(_, sender)| sender) {
        None => format!("nothing new arrives in {trail}"),
        Some(_) if !manager.state().is_alive() => {
            format!("the manager, which receives {trail}, does not run")
        }
        Some(sender) if sender.is_connected => {
            format!(
                "the extract writes nothing, unless the sender of {trail} at {}, which is connected, is frozen or cut off",
                sender.address
            )
        }
        Some(sender) => format!("the pump or other sender of {trail} at {} is not connected", sender.address),
    })
}

//! `INFO`, `STATUS` and `LAG`, in GGSCI's layouts.

use groups::text::{clock, labelled, printable};
use groups::{Activity, Program};
use trail::Result;

use super::select::wildcard;
use super::words::Words;
use super::{Shell, database};
use crate::group::Group;
use crate::manager::{PAGE_DETAIL, PORT_DETAIL, RECEIVER_DETAIL};

pub fn info(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let objects =
        [&["ALL", "MANAGER", "MGR", "EXTTRAIL", "RMTTRAIL", "HEARTBEATTABLE"][..], &database::OBJECTS]
            .concat();
    match shell.other_object(words, &objects)? {
        Some("ALL") => all(shell, words),
        Some("MANAGER" | "MGR") => manager(shell, words),
        Some("EXTTRAIL" | "RMTTRAIL") => trails(shell, words),
        Some("HEARTBEATTABLE") => super::heartbeats::info(shell, words),
        Some(object) => database::info(shell, object, words),
        None => {
            let groups = shell.select(words)?.groups;
            let mut flags = Vec::new();
            while let Some(option) = words.option(&["DETAIL", "SHOWCH"])? {
                flags.push(format!("--{}", option.to_ascii_lowercase()));
            }
            // SHOWCH wins, as it shows the most.
            let flag = flags.into_iter().max();
            shell.for_each(&groups, |shell, group| {
                shell.out.line("")?;
                shell.delegate(group, "info", flag.as_slice())
            })
        }
    }
}

fn all(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let scope = words.option(&["TASKS", "ALLPROCESSES"])?;
    words.end()?;
    let state = shell.observe(&Group::manager())?.state();
    let heading = "Program     Status      Group       Lag at Chkpt  Time Since Chkpt";
    let (mut text, mut faults) =
        (format!("\n{heading}\n\n{:12}{state:12}{:38}\n", Program::Manager, ""), Vec::new());
    for group in Group::all(shell.home)? {
        let seen = shell.observe(&group)?;
        let (lag, age) = match group.facts(shell.home) {
            Ok(facts) if scope != Some("ALLPROCESSES") && facts.is_task != scope.is_some() => continue,
            Ok(facts) => Some(seen.checkpoint_lag(facts.added)).map(|(lag, age)| (clock(lag), clock(age))),
            Err(error) => {
                faults.push(error);
                None
            }
        }
        .unwrap_or(("unknown".into(), "unknown".into()));
        text += &format!("{:12}{:12}{:11} {lag:13} {age:12}\n", group.program, seen.state(), group.name);
    }
    shell.out.line(text)?;
    faults.into_iter().for_each(|fault| shell.fail(fault));
    Ok(())
}

fn manager(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    words.keyword(&["DETAIL"]);
    words.end()?;
    let seen = shell.observe(&Group::manager())?;
    let Some((pid, status)) = seen.pid.zip(seen.status.as_ref()) else {
        let cause =
            (seen.state() == groups::State::Abended).then(|| labelled("Abend Reason", &seen.reason()));
        return shell.out.line(format!("\nManager is DOWN!\n{}", cause.unwrap_or_default()));
    };
    let port = status.details.get(PORT_DETAIL).map_or("", String::as_str);
    let mut text =
        format!("\nManager is running (IP port {}.{port}, Process ID {pid}).\n", params::host_name());
    text.extend(
        [RECEIVER_DETAIL, PAGE_DETAIL]
            .iter()
            .filter_map(|label| Some(labelled(label, status.details.get(*label)?))),
    );
    text.extend(status.troubles.values().map(|trouble| labelled("Trouble", trouble)));
    shell.out.line(text)
}

fn trails(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let named = words.value("a trail, or *")?;
    words.end()?;
    let named = named.trim_start_matches("./").trim_start_matches('/');
    let (local, remote) = (wildcard(named)?, wildcard(&format!("*/{named}"))?);
    let mut text = String::new();
    for group in Group::all(shell.home)? {
        let outputs = shell.observe(&group)?.status.unwrap_or_default().outputs;
        for (trail, end) in outputs.iter().filter(|(trail, _)| local.matches(trail) || remote.matches(trail))
        {
            let lines = [
                ("Extract Trail", printable(trail)),
                ("Extract", group.name.to_string()),
                ("Seqno", end.seqno.to_string()),
                ("RBA", end.rba.to_string()),
            ];
            text += "\n";
            text.extend(lines.map(|(label, value)| format!("{label:>20}: {value}\n")));
        }
    }
    shell.out.line(if text.is_empty() { "\nNo extract has written such a trail." } else { &text })
}

pub fn status(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    match shell.object(words, &["ALL", "MANAGER", "MGR"])? {
        Some("ALL") => return all(shell, words),
        Some(_) => return manager(shell, words),
        None => {}
    }
    let groups = shell.select(words)?.groups;
    words.end()?;
    shell.for_each(&groups, |shell, group| {
        let state = shell.observe(group)?.state();
        shell.out.line(format!("{group}: {state}"))
    })
}

pub fn lag(shell: &mut Shell<'_>, words: &mut Words) -> Result<()> {
    let groups = shell.select(words)?.groups;
    words.end()?;
    shell.for_each(&groups, lag_of)
}

pub fn lag_of(shell: &mut Shell<'_>, group: &Group) -> Result<()> {
    let status = shell.request("GETLAG", group)?;
    shell.out.line(match status.checkpoint.commit_time {
        Some(_) => format!("Last record lag: {} seconds.", status.last_record_lag.as_secs()),
        None => "No records yet processed.".to_owned(),
    })?;
    if status.activity == Activity::CaughtUp {
        shell.out.line("At EOF, no more records to process.")?;
    }
    shell.out.line(format!("End-to-end lag: {}.", status.end_to_end_text(trail::model::UtcTime::now())))?;
    if matches!(status.activity, Activity::Waiting(_)) || !status.troubles.is_empty() {
        shell.out.line(format!("Current activity: {}", printable(&status.reason())))?;
    }
    Ok(())
}

pub fn current_status(shell: &mut Shell<'_>, group: &Group) -> Result<()> {
    let status = shell.request("STATUS", group)?;
    let activity = match status.activity {
        Activity::CaughtUp if status.troubles.is_empty() => "At EOF".to_owned(),
        Activity::Working if status.troubles.is_empty() => "Processing data".to_owned(),
        _ => printable(&status.reason()),
    };
    let mut text = format!("  Current status: {activity}\n");
    text.extend(
        status.checkpoint.position.map(|at| format!("  Sequence #: {}\n  RBA: {}\n", at.seqno, at.rba)),
    );
    text.extend(status.checkpoint.scn.map(|scn| format!("  SCN: {scn}\n")));
    if group.program == Program::Extract {
        text += &format!("  {} open transactions\n", status.open.count);
    } else if status.activity == Activity::CaughtUp {
        text += "  0 records in current transaction\n";
    }
    text.extend(
        status
            .outputs
            .iter()
            .map(|(trail, end)| format!("  Current write position: {}, {end}\n", printable(trail))),
    );
    shell.out.line(text)
}

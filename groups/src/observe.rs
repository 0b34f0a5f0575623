//! A group as another process sees it.

use std::time::Duration;

use serde_json::json;
use trail::model::{Op, UtcTime};
use trail::{CheckpointFile, Position, Result, disk};

use crate::lock::running_process;
use crate::standby::standbys;
use crate::status_file::status_file;
use crate::text::{clock, labelled, local_time, size};
use crate::{Activity, GroupName, Home, Period, Program, State, Status, control};

/// How much `info` shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Brief,
    /// Adds the group's trails or targets, and its files.
    Detail,
    /// `SHOWCH`
    Checkpoints,
}

#[derive(Clone, Debug)]
pub struct Observed {
    pub program: Program,
    pub name: GroupName,
    /// Only of a process that lives now.
    pub pid: Option<u32>,
    /// `None` if the group has never started.
    pub status: Option<Status>,
    /// Each as `process 7 on HOST`.
    pub standbys: Vec<String>,
}

pub fn observe(home: &Home, program: Program, name: &GroupName) -> Result<Observed> {
    let observed = |pid, status| {
        Ok(Observed { program, name: name.clone(), pid, status, standbys: standbys(home, name)? })
    };
    loop {
        let pid = running_process(home, name)?;
        // Users who may only read the home, and those of a frozen process, get what it last published.
        if let Some(status) = pid.and_then(|_| control::fetch_status(home, name).ok()) {
            return observed(pid, Some(status));
        }
        let published = CheckpointFile::new(disk::os(), status_file(home, name)).load();
        if running_process(home, name)? != pid {
            continue;
        }
        // The file is not synced, so a power loss may tear it.
        let mut status = published.unwrap_or_else(|error| {
            Some(Status {
                state: State::Abended,
                activity: Activity::Failed(error.message().into()),
                ..Status::default()
            })
        });
        match (pid, &mut status) {
            (None, Some(status)) if status.state.is_alive() => {
                status.state = State::Abended;
                status.activity = Activity::Failed(format!(
                    "its process was killed, or its host went down, after {}\nhint: Start it again. It resumes from its checkpoint.",
                    local_time(status.updated)
                ));
            }
            (Some(_), status) if !status.as_ref().is_some_and(|status| status.state.is_alive()) => {
                // Between taking the lock and the first publication, or between the last and the exit.
                std::thread::sleep(Duration::from_millis(20));
                if running_process(home, name)? != pid {
                    continue;
                }
                *status =
                    Some(Status { state: State::Starting, started: UtcTime::now(), ..Status::default() });
            }
            _ => {}
        }
        return observed(pid, status);
    }
}

impl Observed {
    pub fn state(&self) -> State {
        self.status.as_ref().map_or(State::Stopped, |status| status.state)
    }

    pub fn reason(&self) -> String {
        self.status.as_ref().map_or_else(|| "never started".to_owned(), Status::reason)
    }

    /// GGSCI's "Lag at Chkpt" and "Time Since Chkpt". `added` stands in for a checkpoint that no run has made.
    pub fn checkpoint_lag(&self, added: UtcTime) -> (Duration, Duration) {
        let status = self.status.as_ref();
        let checkpointed = status.map_or(added, |status| status.checkpointed.unwrap_or(status.started));
        (
            status.map(|status| status.lag_at_checkpoint).unwrap_or_default(),
            UtcTime::now().since(checkpointed),
        )
    }

    /// The lines of GGSCI's `INFO` that come before "Log Read Checkpoint".
    pub fn info_heading(&self, added: UtcTime) -> String {
        let (program, name, state) = (self.program, &self.name, self.state());
        let (event, time) = match &self.status {
            Some(status) => ("Last Started", local_time(status.started)),
            None => ("Initialized", local_time(added)),
        };
        let minute = time.rsplit_once(':').map_or(&*time, |(minute, _)| minute);
        let (lag, age) = self.checkpoint_lag(added);
        let mut text = format!("{program:<10} {name:<9} {event:<12} {minute}   Status {state}\n");
        text += &labelled("Checkpoint Lag", &format!("{} (updated {} ago)", clock(lag), clock(age)));
        text.extend(self.pid.map(|pid| labelled("Process ID", &pid.to_string())));
        text
    }

    /// The lines that follow GGSCI's own: why the group is idle or abended, and what else it has published.
    pub fn info_footer(&self) -> String {
        let Some(status) = &self.status else { return String::new() };
        let mut text = match (status.state, &status.activity) {
            (State::Abended, _) => labelled("Abend Reason", &status.reason()),
            (State::Stopped, Activity::Failed(cause)) => labelled("Last Run Ended", cause),
            (State::Stopped, _) => String::new(),
            _ => labelled("Current Activity", &status.reason()),
        };
        if status.state.is_alive() || status.heartbeat.is_some() {
            text += &labelled("End-to-End Lag", &status.end_to_end_text(UtcTime::now()));
        }
        text += &labelled("Standbys", &self.standbys.join(", "));
        if status.open.count > 0 {
            let oldest =
                status.open.oldest.map(|scn| format!(", the oldest since SCN {scn}")).unwrap_or_default();
            let (count, spilled) = (status.open.count, size(status.open.spilled_bytes));
            text += &labelled("Open Transactions", &format!("{count}{oldest}; {spilled} spilled"));
        }
        for (label, count) in
            [("Retries", status.retries), ("Discards", status.statistics.total().discards())]
        {
            text.extend((count > 0).then(|| labelled(label, &count.to_string())));
        }
        text.extend(
            status.statistics.unselected_listing(5).map(|listing| labelled("Not Selected", &listing)),
        );
        text.extend(status.details.iter().map(|(label, detail)| labelled(label, detail)));
        text
    }

    /// An object, to which the caller may add what its checkpoint holds.
    pub fn to_json(&self) -> serde_json::Value {
        let (never_started, known) = (Status::default(), self.status.as_ref());
        let status = known.unwrap_or(&never_started);
        let position = |at: &Position| json!({"seqno": at.seqno.signed(), "rba": at.rba.0, "pos": at.pos()});
        let tables = status.statistics.tables().map(|table| {
            let counts = table.during(Period::Total);
            let mut object = json!({"source": table.source, "target": table.target});
            Op::ALL.into_iter().for_each(|op| object[op.name()] = counts.of(op).into());
            object["discards"] = counts.discards().into();
            object
        });
        let unselected: serde_json::Map<_, _> = (status.statistics.unselected())
            .map(|table| (table.source.clone(), table.during(Period::Total).operations().into()))
            .collect();
        let outputs: serde_json::Map<_, _> =
            status.outputs.iter().map(|(to, at)| (to.clone(), position(at))).collect();
        json!({
            "name": self.name.as_str(),
            "program": self.program.command(),
            "state": self.state().to_string(),
            "reason": self.reason(),
            "pid": self.pid,
            "started": known.map(|status| status.started.to_string()),
            "lag_seconds": known.map(|status| status.lag(UtcTime::now()).as_secs_f64()),
            "end_to_end_lag_seconds": status.end_to_end_lag(UtcTime::now()).map(|lag| lag.as_secs_f64()),
            "heartbeat_seconds": status.heartbeat.map(|every| every.as_secs()),
            "source_time": status.source_time.map(|time| time.to_string()),
            "standbys": self.standbys,
            "checkpointed": status.checkpointed.map(|time| time.to_string()),
            "position": status.checkpoint.position.as_ref().map(position),
            "scn": status.checkpoint.scn.map(|scn| scn.0),
            "source": status.source,
            "targets": status.targets,
            "outputs": outputs,
            "open_transactions": status.open.count,
            "spilled_bytes": status.open.spilled_bytes,
            "retries": status.retries,
            "shipped_bytes": status.shipped_bytes,
            "operations": status.statistics.total().operations(),
            "discards": status.statistics.total().discards(),
            "tables": tables.collect::<Vec<_>>(),
            "not_selected": unselected,
            "details": status.details,
        })
    }
}

//! Ending a group from outside.

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use trail::{Error, Kind, Result};

use crate::lock::{running_process, runs_elsewhere};
use crate::status_file::{status_file, write_status};
use crate::{Activity, Ask, GroupLock, GroupName, Home, Program, State, observe, send};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Force {
    /// It checkpoints and ends.
    Ask,
    Kill,
}

/// Returns the process that was told, without waiting for its end. `None` if the group was not running.
pub fn terminate(home: &Home, name: &GroupName, force: Force) -> Result<Option<u32>> {
    let Some(pid) = running_process(home, name)? else { return Ok(None) };
    if force == Force::Ask {
        // It may have ended before its answer was out.
        let asked = send(home, name, Ask::Stop).map(drop);
        return if running_process(home, name)? == Some(pid) { asked } else { Ok(()) }.map(|()| Some(pid));
    }
    if runs_elsewhere(home, name)? {
        return Err(Error::new(Kind::Io, format!("{name} runs on another host or in another container"))
            .hint("Kill it there."));
    }
    let process = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(Errno::INVAL);
    match process.and_then(|process| kill_process(process, Signal::KILL)) {
        Ok(()) | Err(Errno::SRCH) => Ok(Some(pid)),
        Err(cause) => Err(Error::new(Kind::Io, format!("cannot kill {name}, process {pid}: {cause}"))
            .hint("Run the command as the user who started the group.")),
    }
}

/// Turns an abended group into a stopped one, which no manager restarts. Its reason stays, or becomes `reason`.
pub fn leave_stopped(home: &Home, program: Program, name: &GroupName, reason: Option<&str>) -> Result<()> {
    let Some(mut status) =
        observe(home, program, name)?.status.filter(|status| status.state == State::Abended)
    else {
        return Ok(());
    };
    let _lock = GroupLock::take(home, name)?;
    status.state = State::Stopped;
    status.activity = reason.map_or(status.activity, |reason| Activity::Failed(reason.to_owned()));
    write_status(&status_file(home, name), &status)
}

//! How a run begins, keeps its status published, and ends.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use tracing::Level;
use trail::Result;

use crate::control::Server;
use crate::lock::PidFile;
use crate::report::summary;
use crate::standby::{self, Watchdog};
use crate::status_file::{last_status, status_file, write_status};
use crate::{Activity, GroupLock, Home, Program, Run, RunSpec, Secrecy, State, Stop};

const TICK: Duration = Duration::from_millis(250);
const PUBLISH_EVERY: Duration = Duration::from_secs(1);

/// Runs `work` under the group's lock. Its end, clean or not, goes to the status, the report and `ggserr.log`,
/// so read the parameter file inside it where the name is known beforehand.
pub fn run<T>(home: &Home, spec: RunSpec<'_>, work: impl FnOnce(&Run) -> Result<T>) -> Result<T> {
    let stop = standby::STOP.get().cloned().map_or_else(Stop::on_signals, Ok)?;
    let lock = spec.name.map(|name| GroupLock::take(home, name)).transpose()?;
    standby::HAS_RUN.store(true, Ordering::Relaxed);
    let run = Run::new(home, &spec, stop)?;
    let mut was_held = false;
    if let Some(mut last) = spec.name.and_then(|name| last_status(home, name)) {
        was_held = last.is_held;
        last.senders.values_mut().for_each(|sender| sender.is_connected = false);
        run.update(|status| {
            // A restart must not hide that nothing arrives.
            (status.heartbeat, status.source_time, status.senders) =
                (last.heartbeat, last.source_time, last.senders);
            // An extract tells its position only when it moves.
            if spec.program == Program::Extract {
                status.checkpoint = last.checkpoint;
            }
        });
    }
    let status_path = spec.name.map(|name| status_file(home, name));
    let _presence = match spec.name.zip(lock.as_ref()) {
        Some((name, lock)) => {
            let run = run.clone();
            Some((Server::start(home, name, move |ask| run.answer(ask))?, PidFile::hold(home, name, lock)?))
        }
        None => None,
    };
    let publish = || status_path.as_ref().map_or(Ok(()), |path| write_status(path, &run.status()));
    publish()?;
    let (title, version) = (run.log().title(), env!("CARGO_PKG_VERSION"));
    run.log()
        .event(Level::INFO, &format!("{title} started (version {version}, process {})", std::process::id()));

    let outcome = std::thread::scope(|scope| {
        let (_working, ended) = channel();
        scope.spawn(|| keep_published(&run, publish, ended));
        work(&run)
    });
    let outcome = outcome
        .map_err(|error| if run.has_handled(Secrecy::Masked) { error.without_values() } else { error });

    // A run to the trail's end does not undo an operator's STOP.
    if was_held && outcome.is_ok() && !run.should_stop() {
        run.update(|status| status.is_held = true);
    }
    record_end(&run, outcome.as_ref().err());
    let published = publish();
    outcome.and_then(|value| published.map(|()| value))
}

fn keep_published(run: &Run, publish: impl Fn() -> Result<()>, ended: Receiver<()>) {
    let (mut published, mut has_failed, mut watchdog) = (None::<Instant>, false, Watchdog::default());
    while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        run.tick();
        if published.is_none_or(|published| published.elapsed() >= PUBLISH_EVERY) {
            published = Some(Instant::now());
            // A storage that hangs holds this up too, so the process ends before its lock can be given away.
            let fed = run.name().map_or(Ok(()), |name| watchdog.feed(run.home(), name));
            let outcome = publish().and(fed);
            if let (Err(error), false) = (&outcome, has_failed) {
                tracing::warn!("{}; work goes on", error.message());
            }
            has_failed = outcome.is_err();
        }
    }
}

fn record_end(run: &Run, error: Option<&trail::Error>) {
    run.tick();
    run.report(&summary(&run.status()));
    let (log, title) = (run.log(), run.log().title());
    match error {
        None => {
            run.update(|status| status.state = State::Stopped);
            log.event(Level::INFO, &format!("{title} stopped normally"));
        }
        Some(error) => {
            // The status page shows it to anyone on this host.
            let reason = error.clone().without_values().to_string();
            run.update(|status| (status.state, status.activity) = (State::Abended, Activity::Failed(reason)));
            log.event(Level::ERROR, &error.to_string());
            log.event(Level::ERROR, "PROCESS ABENDING.");
        }
    }
}

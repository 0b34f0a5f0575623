//! Starts a group or the manager in the background, and waits to see whether it runs.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use groups::{Folder, Home, Program, State, log, observe};
use trail::{Error, IoContext, Result};

use crate::group::Group;

const START_TIMEOUT: Duration = Duration::from_secs(120);
/// A refusal by a target or a receiver tends to come just after the start.
const SETTLE: Duration = Duration::from_millis(300);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// `options` follow `run NAME` on the program's command line.
pub fn launch(home: &Home, group: &Group, options: &[String]) -> Result<()> {
    let own = std::env::current_exe().doing("find", "this program".as_ref())?;
    let (program, arguments) = match group.program {
        Program::Manager => ("trail", vec!["manager".to_owned()]),
        other => (other.command(), vec!["run".to_owned(), group.name.lower()]),
    };
    let program = own.with_file_name(program);
    home.folder(Folder::Reports)?;
    // It gets what the report cannot: the last error, and a panic.
    let output = home.group_file(Folder::Reports, &group.name, "out");
    let mut child = Command::new(&program)
        .args(arguments)
        .args(options)
        .current_dir(home.path(""))
        .env(log::DETACHED_VARIABLE, "1")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(&output).doing("create", &output)?)
        .process_group(0)
        .spawn()
        .doing("start", &program)
        .map_err(|error| error.hint("The programs extract, replicat and trail belong in one folder."))?;
    let outcome = watch(home, group, &mut child);
    std::thread::spawn(move || child.wait());
    if outcome? {
        return Ok(());
    }
    let printed = std::fs::read_to_string(&output).doing("read", &output)?;
    let cause =
        printed.rsplit_once("error: ").filter(|(before, _)| before.is_empty() || before.ends_with('\n'));
    let cause = cause.map_or(printed.as_str(), |(_, cause)| cause).trim();
    Err(Error::data(format!(
        "{group} did not start: {}",
        if cause.is_empty() { "it was killed" } else { cause }
    )))
}

/// Whether it runs, or has already done all its work.
fn watch(home: &Home, group: &Group, child: &mut Child) -> Result<bool> {
    let (started, mut running_since) = (Instant::now(), None);
    loop {
        if let Some(status) = child.try_wait().doing("wait for", group.name.as_str().as_ref())? {
            return Ok(status.success());
        }
        if running_since.is_none() {
            let seen = observe(home, group.program, &group.name)?;
            running_since =
                (seen.pid == Some(child.id()) && seen.state() == State::Running).then(Instant::now);
        }
        if running_since.is_some_and(|since| since.elapsed() >= SETTLE) {
            return Ok(true);
        }
        if started.elapsed() > START_TIMEOUT {
            return Err(Error::data(format!("{group} is still starting, as process {}", child.id()))
                .hint(format!("It goes on. `view report {}` shows what it is doing.", group.name.lower())));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

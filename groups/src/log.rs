//! Where `tracing` events go: standard error, and while a group runs, its report and `ggserr.log`.

use std::fmt::{self, Write as _};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use trail::model::UtcTime;
use trail::{IoContext, Result, disk};

use crate::text::{local_time, printable};
use crate::{GroupName, Home, Program, RunSpec, locked};

/// Set for a process that has no terminal: what its report holds is not printed again.
pub const DETACHED_VARIABLE: &str = "REDOTRAIL_DETACHED";
/// Set to see the debug events of Redotrail and its libraries.
const DEBUG_VARIABLE: &str = "REDOTRAIL_DEBUG";
const OLD_REPORTS: u8 = 10;

static CURRENT: Mutex<Weak<RunLog>> = Mutex::new(Weak::new());
static AS_JSON: AtomicBool = AtomicBool::new(false);

/// Call once, at the start of a program.
pub fn init(as_json: bool) {
    AS_JSON.store(as_json, Ordering::Relaxed);
    let router = Router { debug: std::env::var_os(DEBUG_VARIABLE).is_some() };
    // A second call leaves the first subscriber in place.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(router));
}

/// Adds a line to `ggserr.log` for a command that has changed something.
pub fn record_command(home: &Home, text: &str) -> Result<()> {
    let path = home.event_log();
    let line = entry(Level::INFO, &format!("Redotrail console:  {text}"));
    open_to_append(&path)?.write_all(line.as_bytes()).doing("write", &path)
}

struct Router {
    debug: bool,
}

impl<S: Subscriber> Layer<S> for Router {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        // The library tells of each try, and an outage is reported once by those who wait it out.
        self.debug || *metadata.level() <= Level::INFO && !metadata.target().starts_with("object_store")
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (level, mut text) = (*event.metadata().level(), Text(String::new()));
        event.record(&mut text);
        let log = locked(&CURRENT).upgrade();
        if let Some(log) = &log {
            log.event(level, &text.0);
        }
        if log.is_none_or(|log| level <= log.echo) {
            print(level, &text.0, None);
        }
    }
}

/// Prints one event on standard error.
pub fn print(level: Level, message: &str, hint: Option<&str>) {
    if AS_JSON.load(Ordering::Relaxed) {
        let log = locked(&CURRENT).upgrade();
        let mut event = serde_json::json!({
            "time": UtcTime::now().to_string(),
            "level": level.as_str().to_lowercase(),
            "message": message,
        });
        for (key, text) in [("group", log.as_ref().map(|log| log.title())), ("hint", hint)] {
            text.into_iter().for_each(|text| event[key] = text.into());
        }
        // A failure to write to standard error cannot be reported.
        let _ = io::stderr().write_all(format!("{event}\n").as_bytes());
        return;
    }
    let prefix = match level {
        Level::ERROR => "error: ",
        Level::WARN => "warning: ",
        _ => "",
    };
    to_stderr(&format!(
        "{prefix}{message}{}",
        hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default()
    ));
}

/// Prints lines of diagnostics.
pub fn to_stderr(text: &str) {
    let lines: String = text.lines().map(|line| printable(line) + "\n").collect();
    // A failure to write to standard error cannot be reported.
    let _ = io::stderr().write_all(lines.as_bytes());
}

struct Text(String);

impl Visit for Text {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let written = match field.name() {
            "message" => write!(self.0, "{value:?}"),
            name => write!(self.0, " {name}={value:?}"),
        };
        written.expect("writing to a string");
    }
}

/// The files of one run.
pub(crate) struct RunLog {
    report: Option<(PathBuf, File)>,
    event_log: Option<(PathBuf, File)>,
    title: String,
    /// The least severe level that also goes to standard error.
    echo: Level,
    has_failed: AtomicBool,
}

impl RunLog {
    pub fn open(home: &Home, spec: &RunSpec<'_>) -> Result<Arc<Self>> {
        let report =
            spec.report_file.map(|path| home.path(path)).or(spec.name.map(|name| home.report_file(name)));
        let event_log = spec.name.map(|_| home.event_log());
        let log = Arc::new(Self {
            echo: match (&report, spec.report_file) {
                (Some(_), _) if std::env::var_os(DETACHED_VARIABLE).is_some() => Level::ERROR,
                (_, Some(_)) => Level::WARN,
                (_, None) => Level::TRACE,
            },
            report: report.map(|path| open_report(&path).map(|file| (path, file))).transpose()?,
            event_log: event_log.map(|path| open_to_append(&path).map(|file| (path, file))).transpose()?,
            ..Self::unwritten(spec)
        });
        *locked(&CURRENT) = Arc::downgrade(&log);
        Ok(log)
    }

    pub fn unwritten(spec: &RunSpec<'_>) -> Self {
        let (title, has_failed) = (title_of(spec.program, spec.name), AtomicBool::new(false));
        Self { echo: Level::TRACE, report: None, event_log: None, title, has_failed }
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn event(&self, level: Level, text: &str) {
        self.append(&self.report, &entry(level, text));
        if level <= Level::INFO {
            self.append(&self.event_log, &entry(level, &format!("Redotrail {}:  {text}", self.title)));
        }
    }

    pub fn report(&self, text: &str) {
        self.append(&self.report, &format!("{}\n", text.trim_end()));
    }

    /// A report that cannot be written does not stop delivery, and causes one warning.
    fn append(&self, to: &Option<(PathBuf, File)>, text: &str) {
        let Some((path, file)) = to else { return };
        if let Err(error) = (&*file).write_all(text.as_bytes()).doing("write", path)
            && !self.has_failed.swap(true, Ordering::Relaxed)
        {
            print(Level::WARN, &format!("{}; work goes on without it", error.message()), None);
        }
    }
}

fn title_of(program: Program, name: Option<&GroupName>) -> String {
    match name {
        Some(name) if program != Program::Manager => format!("{program} {name}"),
        _ => program.to_string(),
    }
}

/// `2016-03-24 12:03:27  INFO    text`, for each line of the text.
fn entry(level: Level, text: &str) -> String {
    let severity = if level == Level::WARN { "WARNING" } else { level.as_str() };
    let time = local_time(UtcTime::now());
    text.lines().map(|line| format!("{time}  {severity:<8}{}\n", printable(line))).collect()
}

fn open_to_append(path: &Path) -> Result<File> {
    File::options().append(true).create(true).open(path).doing("open", path)
}

/// Earlier reports stay as `NAME.0.rpt` (the newest) to `NAME.9.rpt`.
fn open_report(path: &Path) -> Result<File> {
    let folder = disk::folder_of(path);
    fs::create_dir_all(folder).doing("create", folder)?;
    // Neither a device nor a link to one is ours to rename.
    if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
        let extension = path.extension().unwrap_or_default().to_string_lossy();
        let aged = |age: u8| path.with_extension(format!("{age}.{extension}").trim_end_matches('.'));
        for age in (0..OLD_REPORTS).rev() {
            let newer = age.checked_sub(1).map_or(path.to_owned(), aged);
            fs::rename(&newer, aged(age)).if_present("rename", &newer)?;
        }
    }
    open_to_append(path)
}

//! Time, CPU and memory of one run.

use std::fs::{self, File};
use std::process::Command;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Result;
use crate::home::{Home, output_of};

/// The unit of the times in `/proc/PID/stat`, on every Linux.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// Seconds, until a comparison turns it into its own unit.
    pub value: f64,
    pub cpu_seconds: Option<f64>,
    pub peak_mib: Option<f64>,
}

impl Sample {
    pub fn of(value: f64) -> Self {
        Self { value, ..Self::default() }
    }

    /// Turns seconds into a rate.
    #[must_use]
    pub fn rate_of(self, count: usize) -> Self {
        Self { value: count as f64 / self.value, ..self }
    }

    /// Counts another process of the same work with it.
    #[must_use]
    pub fn with(self, other: Usage) -> Self {
        Self {
            cpu_seconds: Some(self.cpu_seconds.unwrap_or(0.0) + other.cpu_seconds),
            peak_mib: Some(self.peak_mib.unwrap_or(0.0) + other.peak_mib),
            ..self
        }
    }
}

/// Measures the two sides in turn, so that a change in the machine's pace meets both.
pub fn in_turn(
    runs: usize,
    mut ours: impl FnMut(usize) -> Result<Sample>,
    mut theirs: impl FnMut(usize) -> Result<Sample>,
) -> Result<(Vec<Sample>, Vec<Sample>)> {
    (0..runs).map(|run| Ok((ours(run)?, theirs(run)?))).collect()
}

/// A program from its start to its end. Its standard output goes to the file `stdout`.
pub fn program(home: &Home, program: &Command) -> Result<Sample> {
    let mut timed = home.tool("time");
    timed.args(["--format=%M", "--output=usage"]).arg(program.get_program()).args(program.get_args());
    timed.stdout(File::create(home.path("stdout"))?);
    let (before, started) = (cpu_seconds_of_children()?, Instant::now());
    output_of(&mut timed)?;
    let (value, cpu_seconds) = (started.elapsed().as_secs_f64(), cpu_seconds_of_children()? - before);
    let peak_mib = numbers(&home.read("usage")?)?[0] / 1024.0;
    Ok(Sample { value, cpu_seconds: Some(cpu_seconds), peak_mib: Some(peak_mib) })
}

/// Of those that have ended. `time` cuts its figures to hundredths, which flatters short runs.
fn cpu_seconds_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// A replicat, to the end of its trail.
pub fn replicat(home: &Home, group: &str) -> Result<Sample> {
    program(home, &home.command(&format!("replicat run {group} --until-end")))
}

/// Work in this process. Its memory is what it adds to the inputs that are loaded already.
pub fn work(work: impl FnOnce() -> Result) -> Result<Sample> {
    // This resets the peak.
    fs::write("/proc/self/clear_refs", "5")?;
    let (before, started) = (Usage::of(std::process::id())?, Instant::now());
    work()?;
    let (value, after) = (started.elapsed().as_secs_f64(), Usage::of(std::process::id())?);
    let (cpu_seconds, peak_mib) = (after.cpu_seconds - before.cpu_seconds, after.peak_mib - before.peak_mib);
    Ok(Sample { value, cpu_seconds: Some(cpu_seconds), peak_mib: Some(peak_mib.max(0.0)) })
}

/// What a running process has used so far.
#[derive(Clone, Copy)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_mib: f64,
    pub resident_mib: f64,
}

impl Usage {
    pub fn of(process: u32) -> Result<Self> {
        let stat = fs::read_to_string(format!("/proc/{process}/stat"))?;
        let times = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        let ticks = times.map(str::parse::<f64>).sum::<std::result::Result<f64, _>>()?;
        let status = fs::read_to_string(format!("/proc/{process}/status"))?;
        let mib = |name: &str| -> Result<f64> {
            let line =
                status.lines().find_map(|line| line.strip_prefix(name)).ok_or("a process has ended")?;
            Ok(numbers(line.trim_end_matches("kB"))?[0] / 1024.0)
        };
        Ok(Self {
            cpu_seconds: ticks / TICKS_A_SECOND,
            peak_mib: mib("VmHWM:")?,
            resident_mib: mib("VmRSS:")?,
        })
    }
}

pub fn numbers(text: &str) -> Result<Vec<f64>> {
    text.split_whitespace().map(|word| Ok(word.parse()?)).collect()
}

/// The value that this share of the values do not exceed.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut sorted: Vec<_> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted.get(((sorted.len() as f64 * share).ceil() as usize).saturating_sub(1)).copied()
}

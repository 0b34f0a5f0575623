//! From a command line to a running delivery: parameters, properties, and the options of `START`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use groups::{GroupName, Home, Program, Run, RunSpec, Secrecy};
use handlers::{Host, Named};
use mapping::Mapper;
use params::{End, IdleStatements, Params, Properties};
use trail::disk::{Access, Disk};
use trail::model::{Scn, UtcTime};
use trail::{Error, IoContext, Position, Rba, Result, TrailPath, Watcher};

use crate::activity::Activity;
use crate::board::Shared;
use crate::checkpoint::{self, Checkpoint, Input, Placement};
use crate::delivery::{Delivery, Until};
use crate::ledger::Ledger;
use crate::origin::{From, Gate, Origin};
use crate::restarts;
use crate::tables::Tables;

#[derive(Clone, Debug, Default)]
pub struct RunOptions {
    pub until_end: bool,
    pub report_file: Option<PathBuf>,
    /// `ATCSN`
    pub at_scn: Option<Scn>,
    /// `AFTERCSN`
    pub after_scn: Option<Scn>,
    pub skip_transaction: bool,
    pub no_filter_duplicates: bool,
}

/// Runs a group in the foreground, with `dirprm/NAME.prm`.
pub fn run(home: &Home, name: &GroupName, options: &RunOptions) -> Result<()> {
    if !home.checkpoint_file(Program::Replicat, name).exists() {
        return Err(checkpoint::missing(name));
    }
    groups::run(home, spec(Some(name), options), |run| {
        deliver(run, &home.parameters_of(Program::Replicat, name)?, options)
    })
}

/// Runs a `SPECIALRUN`, or the group that the file names. One that names its trail is added if need be.
pub fn run_paramfile(home: &Home, file: &Path, options: &RunOptions) -> Result<()> {
    let params = home.read_parameters(Program::Replicat, file)?;
    let settings = &params.replicat;
    let name =
        params.name.as_deref().filter(|_| !settings.special_run).map(str::parse::<GroupName>).transpose()?;
    let is_added = |name: &&GroupName| home.checkpoint_file(Program::Replicat, name).exists();
    if let Some(name) = name.as_ref().filter(|name| !is_added(name)) {
        params.check()?;
        let trail = settings.input.clone().ok_or_else(|| checkpoint::missing(name))?;
        crate::add(home, name, trail, settings.begin.map_or(From::First, From::Time), Default::default())?;
    }
    groups::run(home, spec(name.as_ref(), options), |run| deliver(run, &params, options))
}

fn spec<'a>(name: Option<&'a GroupName>, options: &'a RunOptions) -> RunSpec<'a> {
    RunSpec { program: Program::Replicat, name, report_file: options.report_file.as_deref() }
}

/// Where a run delivers. Tests and the simulation give their own.
pub trait Targets {
    /// Builds the handlers, anew for each session.
    fn handlers(&mut self, host: &Host) -> Result<Vec<Named>>;
}

/// The handlers that a property file lists.
struct PropertyFile<'a> {
    run: &'a Run,
    params: &'a Params,
    /// Read once, so that an edit takes effect only at the next start.
    properties: Option<Properties>,
}

impl Targets for PropertyFile<'_> {
    fn handlers(&mut self, host: &Host) -> Result<Vec<Named>> {
        let is_first = self.properties.is_none();
        let properties = match &mut self.properties {
            Some(properties) => properties,
            none => none.insert(self.params.handler_properties()?),
        };
        let (handlers, findings) = handlers::build(&properties.clone(), host);
        findings.check()?;
        if is_first {
            self.run.report(&findings.in_force());
            findings.log_notices();
        }
        Ok(handlers)
    }
}

fn deliver(run: &Run, params: &Params, options: &RunOptions) -> Result<()> {
    run.take_up(params)?;
    let mut targets = PropertyFile { run, params, properties: None };
    deliver_to(run, params, options, &mut targets)
}

pub fn deliver_to(run: &Run, params: &Params, options: &RunOptions, targets: &mut dyn Targets) -> Result<()> {
    let (mut ledger, trail, is_special) = open_ledger(run, params)?;
    let skips_next = apply(options, &mut ledger)?;
    let activity = Arc::new(Activity::new(run));
    let host = host(run, is_special, activity.clone());
    let handlers = targets.handlers(&host)?;
    run.describe(&trail, handlers.iter().map(|named| named.handler.describe()));
    let mut settings = params.replicat.clone();
    if handlers.iter().all(|named| named.handler.logs_truncates()) {
        settings.selection = settings.selection.with_logged_truncates();
    }

    let until_end =
        options.until_end || settings.end == Some(End::Runtime) || is_special && settings.end.is_none();
    let until = Until {
        end: until_end.then(|| present_end(&**run.disk(), &trail)).transpose()?,
        commit_time: settings.end.and_then(|end| if let End::At(time) = end { Some(time) } else { None }),
    };
    let mut mapper = Mapper::new(settings.selection.clone(), run.name().map_or("", GroupName::as_str));
    mapper.read_from(&trail);
    run.heirs_file().filter(|_| !is_special).map(|file| mapper.keep_heirs_in(file)).transpose()?;
    if settings.selection.has_masks() {
        run.handles(Secrecy::Masked);
    }
    let mut delivery = Delivery {
        idle: IdleStatements::new(&settings.selection, ledger.active_in(&settings.selection)),
        unselected_to: Position::default(),
        is_vetted: false,
        watcher: Watcher::on(run.disk(), [trail.folder()]),
        shared: Arc::new(Shared::new(run, trail, activity, ledger)),
        settings: &settings,
        until,
        allows_plain_changes: params.allows_plain_changes(),
        mapper,
        tables: Tables::new(settings.selection.clone()),
        skips_next,
        refusals: Vec::new(),
    };
    let mut first = Some(handlers);
    restarts::deliver(&mut delivery, &mut || first.take().map_or_else(|| targets.handlers(&host), Ok))
}

/// Also gives the trail to read, and whether this is a `SPECIALRUN`.
fn open_ledger(run: &Run, params: &Params) -> Result<(Ledger, TrailPath, bool)> {
    let settings = &params.replicat;
    if let Some(name) = run.name().filter(|_| !settings.special_run) {
        let file = checkpoint::file(run.disk().clone(), run.home(), name);
        let checkpoint = checkpoint::read(&file, name)?;
        if let Some(trail) = checkpoint.trail() {
            if let Some(other) = settings.input.as_ref().filter(|other| **other != trail) {
                return Err(Error::usage(format!(
                    "the parameter file names {other}, but {name} reads {trail}"
                ))
                .hint(
                    "Remove its EXTTRAIL or EXTFILE line, or move the group with `replicat alter --trail`.",
                ));
            }
            if settings.begin.is_some() {
                tracing::info!("BEGIN counts only when it adds the group; `replicat alter --begin` moves it");
            }
            return Ok((Ledger::new(run, Some(file), checkpoint), trail, false));
        }
    } else if !settings.special_run {
        return Err(Error::usage("the parameter file has neither a REPLICAT line nor SPECIALRUN")
            .hint("Name its group with `REPLICAT name`, or add SPECIALRUN for a run with no checkpoint."));
    }
    let trail = settings.input.clone().ok_or_else(|| {
        Error::usage("a SPECIALRUN needs an EXTFILE or EXTTRAIL line in its parameter file")
    })?;
    let origin = Origin { position: None, gate: settings.begin.map(Gate::Time) };
    let placement = Placement { input: Input::SpecialRun, origin, ..Placement::default() };
    let checkpoint = Checkpoint::new(UtcTime::now(), placement);
    Ok((Ledger::new(run, None, checkpoint), trail, true))
}

/// Stores the options, so that they hold over a crash. Says whether a transaction to skip is still to be found.
fn apply(options: &RunOptions, ledger: &mut Ledger) -> Result<bool> {
    let skips_next = options.skip_transaction && ledger.placement().stuck.is_none();
    ledger.amend(|placement| {
        let gate = options.at_scn.map(Gate::AtScn).or(options.after_scn.map(Gate::AfterScn));
        if gate.is_some() {
            (placement.origin.gate, placement.gate_from) = (gate, placement.reading().unwrap_or_default());
            placement.consent.skips_from = Some(Position::default());
        }
        if !placement.has_started() {
            placement.consent.repeats_duplicates |= options.no_filter_duplicates;
        } else if options.no_filter_duplicates && !placement.consent.repeats_duplicates {
            tracing::warn!(
                "NOFILTERDUPTRANSACTIONS counts only for the first start after `replicat add` or `alter`"
            );
        }
        placement.skipped.extend(placement.stuck.take_if(|_| options.skip_transaction));
    })?;
    Ok(skips_next)
}

fn host(run: &Run, is_special: bool, activity: Arc<Activity>) -> Host {
    Host {
        group: run.name().filter(|_| !is_special).map(GroupName::to_string),
        home: Some(run.home().path("")).filter(|home| home != Path::new(".")).unwrap_or_default(),
        stop: run.stop().flag(),
        on_wait: Some(Arc::new(move |reason| activity.handler_waits(reason))),
    }
}

fn present_end(disk: &dyn Disk, trail: &TrailPath) -> Result<Position> {
    let Some((seqno, path)) = trail.list(disk)?.pop() else { return Ok(Position::default()) };
    let stamp = disk.open(&path, Access::Read).and_then(|file| file.stamp()).doing("read", &path)?;
    Ok(Position { seqno, rba: Rba(stamp.len) })
}

//! From a command line to a job, and to the source that takes it.

use std::path::Path;

use groups::{GroupName, Home, Program, Run, RunSpec};
use params::Params;
use trail::{Error, Result};

use crate::driver::drive;
use crate::group::{self, Begin, Checkpoint, Input};
use crate::job::{Job, RunOptions};
use crate::pump;
use crate::source::Planner;

/// Runs with parameters that no file gave, and as no group.
pub fn mine(home: &Home, params: &Params, options: &RunOptions, sources: &[Planner]) -> Result<()> {
    groups::run(home, spec(None, options), |run| {
        work(&Job { run, params, options, checkpoint: Checkpoint::default() }, sources)
    })
}

/// Runs a group in the foreground, with `dirprm/NAME.prm`.
pub fn run(home: &Home, name: &GroupName, options: &RunOptions, sources: &[Planner]) -> Result<()> {
    group::load(home, name)?;
    groups::run(home, spec(Some(name), options), |run| {
        run_group(run, &home.parameters_of(Program::Extract, name)?, options, sources)
    })
}

/// Runs the group that the file names, and adds it if need be.
pub fn run_paramfile(home: &Home, file: &Path, options: &RunOptions, sources: &[Planner]) -> Result<()> {
    let params = home.read_parameters(Program::Extract, file)?;
    let name = params.name.as_deref().map(str::parse::<GroupName>).transpose()?;
    if let Some(name) = name.as_ref().filter(|name| !group::exists(home, name)) {
        params.check()?;
        group::add(
            home,
            name,
            if params.source.is_table { Input::Table } else { Input::Log },
            Begin::Resume,
        )?;
    }
    groups::run(home, spec(name.as_ref(), options), |run| run_group(run, &params, options, sources))
}

fn spec<'a>(name: Option<&'a GroupName>, options: &'a RunOptions) -> RunSpec<'a> {
    RunSpec { program: Program::Extract, name, report_file: options.report_file.as_deref() }
}

fn run_group(run: &Run, params: &Params, options: &RunOptions, sources: &[Planner]) -> Result<()> {
    run.take_up(params)?;
    let checkpoint = run.name().map(|name| group::load(run.home(), name)).transpose()?.unwrap_or_default();
    work(&Job { run, params, options, checkpoint }, sources)
}

fn work(job: &Job<'_>, sources: &[Planner]) -> Result<()> {
    if let Some(trail) = job.checkpoint.input.trail_in(job.run.home()) {
        return pump::run(job, &trail);
    }
    if job.params.remote.passthru {
        return Err(Error::usage("PASSTHRU is for a pump, and this extract was added with no source trail")
            .hint("Give it one: extract alter NAME --source-trail dirdat/or"));
    }
    match sources.iter().find_map(|planner| planner(job).transpose()) {
        Some(plan) => drive(job, plan?),
        None => Err(Error::usage("the parameter file names no source")
            .hint("Add USERID or USERIDALIAS for Oracle, SOURCEDB for PostgreSQL, or SOURCEFILE for files.")),
    }
}

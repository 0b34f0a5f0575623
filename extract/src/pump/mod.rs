//! Pumps: extracts whose source is a trail. One either mirrors that trail, or rewrites it into its own.
//!
//! A receiver takes one trail under one name, so a pump keeps to the way that it chose at its first start.

mod mirror;
mod place;
mod rewrite;

use params::ExtractSettings;
use trail::{Error, Result, TrailPath};

use crate::driver::drive;
use crate::job::Job;

pub(crate) fn run(job: &Job<'_>, source: &TrailPath) -> Result<()> {
    check_parameters(job, source)?;
    if job.params.remote.passthru {
        match mirror::obstacle(job, source)? {
            None => return mirror::run(job, source),
            Some(obstacle) => tracing::info!(
                "PASSTHRU cannot mirror {source}, since {obstacle}; the pump writes a trail of its own"
            ),
        }
    }
    drive(job, rewrite::plan(job, source))
}

fn check_parameters(job: &Job<'_>, source: &TrailPath) -> Result<()> {
    let params = job.params;
    job.refuse_export_settings("a trail")?;
    let ExtractSettings { database_zone, accepted_losses, .. } = &params.extract;
    if database_zone.is_some() || !accepted_losses.is_empty() {
        return Err(Error::usage(
            "DBTIMEZONE and ACCEPTLOSS are about Oracle's redo, and the source is a trail",
        )
        .hint("Move them to the extract that writes that trail."));
    }
    if !params.extract.source_files.is_empty() || params.source.is_table || params.source.snapshot.is_some() {
        return Err(Error::usage(format!(
            "this pump reads {source}, so it takes no SOURCEFILE and no snapshot"
        ))
        .hint("Remove those lines, or add the group again without a source trail."));
    }
    if params.source.begin.is_some() {
        return Err(Error::usage("a pump's parameter file cannot say where it begins")
            .hint("Position it with `alter`."));
    }
    if params.source.login.is_some() {
        tracing::info!("a pump needs no database, so the login has no effect");
    }
    if params
        .extract
        .outputs
        .iter()
        .any(|output| output.remote.is_none() && same_place(&output.trail, source))
    {
        return Err(Error::usage(format!("the pump would write the trail that it reads, {source}"))
            .hint("Name another EXTTRAIL."));
    }
    Ok(())
}

fn same_place(one: &TrailPath, other: &TrailPath) -> bool {
    let place = |trail: &TrailPath| Some(trail.folder().canonicalize().ok()?.join(trail.path().file_name()?));
    one == other || place(one).is_some_and(|one| Some(one) == place(other))
}

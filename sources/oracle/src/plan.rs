//! Chooses among Oracle's three sources, and refuses the settings that the chosen one would not obey.

use std::sync::Arc;

use extract::group::{Begin, Input};
use extract::{Emitter, Job, Plan, Source, SourceFiles};
use params::{Loss, Params};
use trail::{Error, Result};

use crate::capture::Capture;
use crate::catalog::Script;
use crate::{export, live, redo_logs};

/// Takes a job that has `SOURCEFILE` or a login.
pub fn plan<'a>(job: &'a Job<'a>) -> Result<Option<Plan<'a>>> {
    let Params { extract, source, .. } = job.params;
    if !extract.source_files.is_empty() {
        return of_files(job).map(Some);
    }
    if source.login.is_none() {
        return Ok(None);
    }
    job.refuse_export_settings("a database")?;
    refuse_losses(job, "a database", &[Loss::Gaps, Loss::Partial, Loss::Dictionary])?;
    live::plan(job, Arc::new(live::credentials(job.run.home(), job.params)?)).map(Some)
}

fn of_files<'a>(job: &'a Job<'a>) -> Result<Plan<'a>> {
    let (Params { extract, source, .. }, home) = (job.params, job.run.home());
    if source.is_table || source.snapshot.is_some() || job.checkpoint.input != Input::Log {
        return Err(Error::usage(
            "SOURCEFILE gives changes, so it goes with no snapshot and no source trail",
        )
        .hint("Remove one of the two."));
    }
    if source.reloads_unlogged_rows {
        return Err(Error::usage(
            "UNLOGGEDROWS RELOAD needs a database to load from, and SOURCEFILE gives changes",
        )
        .hint("Remove it."));
    }
    let mut definitions = extract.table_defs.clone();
    if source.login.is_some() && source.reads_redo_logs && definitions.is_empty() {
        definitions.push(live::redo_dictionary::kept_for(home, job.params)?);
    } else if source.login.is_some() {
        tracing::info!("files are the source, so the login and the settings of live mining have no effect");
    }
    // A mistyped name must not leave a trail behind.
    let listed = SourceFiles(&extract.source_files).list(!job.options.until_end)?;
    let dictionary = redo_logs::dictionary_for(&listed, &definitions, source.reads_redo_logs)?;
    let (method, script) = if dictionary.is_some() {
        job.refuse_export_settings("redo logs")?;
        refuse_losses(job, "redo logs", &[Loss::Gaps, Loss::Dropped, Loss::Dates])?;
        (redo_logs::METHOD, Script::default())
    } else {
        (export::METHOD, Script::read(&definitions)?)
    };
    let open = move |out: &mut Emitter, begin| -> Result<Box<dyn Source>> {
        if let Begin::Now(_) = begin {
            tracing::info!("BEGIN NOW has no effect on files, which are mined from their start");
        }
        crate::zones::keep(extract, out)?;
        let capture = Capture::new(job, script, out, begin)?;
        Ok(match dictionary {
            Some(dictionary) => Box::new(redo_logs::RedoLogs::open(job, capture, &dictionary, out)?),
            None => Box::new(export::Exports::open(job, capture, out)?),
        })
    };
    Ok(Plan { method, description: extract.source_files.join(", "), open: Box::new(open) })
}

fn refuse_losses(job: &Job<'_>, source: &str, foreign: &[Loss]) -> Result<()> {
    match job.params.extract.accepted_losses.iter().find(|loss| foreign.contains(loss)) {
        Some(loss) => {
            Err(Error::usage(format!("{} does not apply to {source}", loss.setting())).hint("Remove it."))
        }
        None => Ok(()),
    }
}

//! Takes the jobs whose files GoldenGate has written, and refuses the settings that it would not obey.

use std::path::{Path, PathBuf};
use std::time::Instant;

use extract::group::Input;
use extract::{Emitter, Job, Method, Plan, Source, SourceFiles, Unselected};
use params::Params;
use trail::{Error, Result, TrailPath, disk};

use crate::defgen::Defgen;
use crate::file_header::{FileHeader, is_trail_file};
use crate::source::Trail;

const WORDS: &str = "a GoldenGate trail";
const METHOD: Method =
    Method { name: "goldengate", words: WORDS, relays: false, unselected: Unselected::Named };

/// Each of `names` is a trail's prefix, or what other sources take for files.
pub fn list(names: &[String]) -> Result<Vec<PathBuf>> {
    let mut all = Vec::new();
    for name in names {
        let files = SourceFiles(std::slice::from_ref(name)).list(true)?;
        if files.is_empty() && !Path::new(name).is_dir() {
            all.extend(TrailPath::Series(name.into()).list(&*disk::os())?.into_iter().map(|(_, path)| path));
        }
        all.extend(files);
    }
    Ok(all)
}

/// Takes a job with a `SOURCEFILE` that GoldenGate has written.
pub fn plan<'a>(job: &'a Job<'a>) -> Result<Option<Plan<'a>>> {
    let names = &job.params.extract.source_files;
    // No other source may claim the trail for a file that has not come.
    let mut is_ours = !await_first_file(job)?;
    for path in list(names)? {
        is_ours = is_ours || is_trail_file(&path)?;
    }
    if !is_ours {
        return Ok(None);
    }
    refuse_settings(job)?;
    for name in names.iter().filter(|_| job.options.until_end) {
        if list(std::slice::from_ref(name))?.is_empty() {
            SourceFiles(std::slice::from_ref(name)).list(false)?;
        }
    }
    let defgen = Defgen::read(&job.params.extract.table_defs)?;
    let open = move |out: &mut Emitter, begin| {
        Ok(Box::new(Trail::open(job, defgen, out, begin)?) as Box<dyn Source>)
    };
    Ok(Some(Plan { method: METHOD, description: names.join(", "), open: Box::new(open) }))
}

/// Only a file can tell what a name of two letters stands for, as GoldenGate's prefixes have. `false` if a
/// stop has ended the wait.
fn await_first_file(job: &Job<'_>) -> Result<bool> {
    let [name] = &job.params.extract.source_files[..] else { return Ok(true) };
    let stem = Path::new(name).file_name().unwrap_or_default().as_encoded_bytes();
    if job.options.until_end || stem.len() > 2 || !stem.iter().all(u8::is_ascii_alphanumeric) {
        return Ok(true);
    }
    let mut watcher = SourceFiles(std::slice::from_ref(name)).watcher();
    while !Path::new(name).exists() {
        if job.run.should_stop() {
            return Ok(false);
        }
        let (looked, files) = (Instant::now(), list(std::slice::from_ref(name))?);
        // Whatever is wrong with the file, its source will say.
        if files.first().is_some_and(|first| !matches!(FileHeader::of_file(first), Ok(None))) {
            break;
        }
        job.run.waiting(format!("waiting for {name}, or for the first file of a trail with that prefix"));
        watcher.wait(looked);
    }
    Ok(true)
}

fn refuse_settings(job: &Job<'_>) -> Result<()> {
    job.refuse_export_settings(WORDS)?;
    let Params { extract, source, .. } = job.params;
    let foreign = [
        (source.is_table || source.snapshot.is_some() || job.checkpoint.input != Input::Log, "A snapshot"),
        (source.reloads_unlogged_rows, "UNLOGGEDROWS RELOAD"),
        (source.reads_redo_logs, "ALTARCHIVELOGDEST"),
        (source.postgres.database.is_some(), "SOURCEDB"),
        (source.discards_unsupported, "--discard-unsupported (DISCARDUNSUPPORTED)"),
        (extract.source_zone.is_some(), "--source-timezone (SOURCETIMEZONE)"),
        (extract.database_zone.is_some(), "--db-timezone (DBTIMEZONE)"),
        (!extract.accepted_losses.is_empty(), "--accept-loss (ACCEPTLOSS)"),
    ];
    if let Some((_, setting)) = foreign.into_iter().find(|(is_set, _)| *is_set) {
        return Err(Error::usage(format!("{setting} does not apply to {WORDS}")).hint("Remove it."));
    }
    if source.login.is_some() {
        tracing::info!("files are the source, so the login and the settings of live mining have no effect");
    }
    Ok(())
}

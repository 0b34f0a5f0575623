//! The sources that an extract can read beside a trail, and the commands that each has its own form of.

use std::path::Path;

use extract::Diagnosis;
use groups::{GroupName, Home, Program};
use params::{Login, Params};
use trail::{Error, Result};

/// One line for each folder under `sources/`. The first that takes a job runs it.
pub const SOURCES: &[extract::Planner] =
    &[goldengate_source::plan, postgres_source::plan, oracle_source::plan];

fn is_postgres(params: &Params) -> bool {
    params.source.postgres.database.is_some()
}

pub fn doctor(home: &Home, file: &Path, apply: bool, admin: Option<&Login>) -> Result<Diagnosis> {
    let params = home.read_parameters(Program::Extract, file)?;
    params.findings.check()?;
    if !params.extract.source_files.is_empty() {
        return Err(Error::usage(format!("{} reads files, so it has no database to check", file.display()))
            .hint("`trail checkprm` checks the file itself."));
    }
    match admin {
        _ if !is_postgres(&params) => oracle_source::live::doctor(home, &params, apply, admin),
        Some(Login::Alias { is_sysdba: true, .. }) => {
            Err(Error::usage("--sysdba is for Oracle").hint("Remove it."))
        }
        _ => postgres_source::doctor(home, &params, apply, admin),
    }
}

pub fn reload(home: &Home, group: &GroupName, pattern: &str) -> Result<String> {
    extract::group::load(home, group)?;
    let params = extract::reload::parameters(home, group)?;
    let request = if is_postgres(&params) {
        postgres_source::request_reload
    } else {
        oracle_source::live::request_reload
    };
    request(home, (group, &params), pattern)
}

pub fn delete(home: &Home, group: &GroupName, keeps_slot: bool) -> Result<String> {
    extract::group::delete(home, group, || postgres_source::release(home, group, keeps_slot))
}

/// What a build without the feature does in its place.
#[cfg(not(feature = "postgres"))]
mod postgres_source {
    use super::*;

    pub fn plan<'a>(job: &'a extract::Job<'a>) -> Result<Option<extract::Plan<'a>>> {
        if is_postgres(job.params) { Err(Error::not_built("postgres")) } else { Ok(None) }
    }

    pub fn doctor(_: &Home, _: &Params, _: bool, _: Option<&Login>) -> Result<Diagnosis> {
        Err(Error::not_built("postgres"))
    }

    pub fn request_reload(_: &Home, _: (&GroupName, &Params), _: &str) -> Result<String> {
        Err(Error::not_built("postgres"))
    }

    pub fn release(home: &Home, group: &GroupName, keeps_slot: bool) -> Result<Option<String>> {
        let has_slot = home.group_file(groups::Folder::Checkpoints, group, "slot").exists();
        if has_slot && !keeps_slot { Err(Error::not_built("postgres")) } else { Ok(None) }
    }
}

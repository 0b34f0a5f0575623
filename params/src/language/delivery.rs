//! Parameters of a replicat.

use std::path::{Path, PathBuf};

use trail::TrailPath;
use trail::model::UtcTime;

use super::{Parameter, REPLICAT, general, honoured, selection};
use crate::syntax::{Args, Parsed, in_home};
use crate::{Params, Place, Selection};

#[derive(Clone, Debug, Default)]
pub struct ReplicatSettings {
    pub special_run: bool,
    pub begin: Option<UtcTime>,
    pub end: Option<End>,
    /// What `EXTFILE` or `EXTTRAIL` names.
    pub input: Option<TrailPath>,
    /// The handlers' property file. A file that loads has one.
    pub properties: Option<PathBuf>,
    pub group_ops: Option<u64>,
    pub max_ops: Option<u64>,
    pub selection: Selection,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// At the end of what is there at the start.
    Runtime,
    /// Before the first transaction that was committed later.
    At(UtcTime),
}

const NO_DATABASE: &str = "it needs a database target, and replicat delivers only through handlers; \
                           use TARGETDB LIBFILE libggjava.so SET property=FILE";

pub(super) const PARAMETERS: &[Parameter] = &[
    honoured("REPLICAT name", REPLICAT, "names the group", general::group_name),
    honoured(
        "TARGETDB LIBFILE library SET property=file",
        REPLICAT,
        "the handlers' property file, by default `dirprm/NAME.properties`; no library is loaded",
        target,
    ),
    honoured("SPECIALRUN", REPLICAT, "runs once, with no group and no checkpoint", |_, params| {
        params.replicat.special_run = true;
        Ok(())
    }),
    honoured(
        "EXTFILE|EXTTRAIL path",
        REPLICAT,
        "the file or trail that a `SPECIALRUN` reads",
        |args, params| {
            let kind = if args.name() == "EXTFILE" { TrailPath::Single } else { TrailPath::Series };
            params.replicat.input = Some(kind(args.path("a path")?));
            Ok(())
        },
    ),
    honoured("BEGIN time", REPLICAT, "the commit time at which a `SPECIALRUN` starts", |args, params| {
        params.replicat.begin = Some(args.time()?);
        Ok(())
    }),
    honoured(
        "END RUNTIME|time",
        REPLICAT,
        "stops at the trail's end, or at a commit time",
        |args, params| {
            params.replicat.end =
                Some(if args.keyword("RUNTIME") { End::Runtime } else { End::At(args.time()?) });
            Ok(())
        },
    ),
    honoured(
        "GROUPTRANSOPS n",
        REPLICAT,
        "commits whole transactions together until they hold this many operations; 1000 or more by default",
        |args, params| {
            args.positive("a number of operations").map(|ops| params.replicat.group_ops = Some(ops))
        },
    ),
    honoured(
        "MAXTRANSOPS n",
        REPLICAT,
        "splits a transaction that has more operations than this",
        |args, params| args.positive("a number of operations").map(|ops| params.replicat.max_ops = Some(ops)),
    ),
];

fn target(args: &mut Args, params: &mut Params) -> Parsed {
    if !args.keyword("LIBFILE") {
        args.holds_secret();
        return Err(args.refuse(NO_DATABASE));
    }
    if !args.value("a library")?.to_ascii_lowercase().contains("ggjava") {
        return Err(args.refuse("it needs a library other than GoldenGate's Java adapter"));
    }
    if args.keyword("SET") {
        args.one_of(&["PROPERTY"])?;
        args.expect_symbol("=")?;
        params.replicat.properties = Some(args.path("a property file")?);
    }
    Ok(())
}

pub(super) fn finish(params: &mut Params, start: &Place) {
    if !["TARGETDB", "USERID", "USERIDALIAS"].iter().any(|name| params.mentions(name)) {
        let reason = "the file names no target; add TARGETDB LIBFILE libggjava.so SET property=FILE";
        params.reject(start, "TARGETDB", reason);
    }
    if !params.mentions("MAP") {
        params.reject(start, "MAP", "the file maps no table; add a line such as MAP APP.*, TARGET APP.*;");
    }
    if params.replicat.special_run && !params.mentions("EXTFILE") && !params.mentions("EXTTRAIL") {
        params.reject(start, "SPECIALRUN", "it needs an EXTFILE or EXTTRAIL to read");
    }
    let has_library = params.findings.iter().any(|found| found.name == "TARGETDB" && found.reason.is_empty());
    if has_library && params.replicat.properties.is_none() {
        let stem = start.file.file_stem().unwrap_or_default().to_string_lossy();
        let name = params.name.as_deref().unwrap_or(&stem).to_lowercase();
        params.replicat.properties =
            Some(in_home(&params.home, Path::new(&format!("dirprm/{name}.properties"))));
    }
    params.replicat.selection = selection::settle(params, 0);
}

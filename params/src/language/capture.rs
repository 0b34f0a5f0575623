//! Parameters of an extract: its files, its trails and its memory.

use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;
use trail::model::parse_time_zone;
use trail::{Key, TrailPath};

use super::encryption::KeyName;
use super::{EXTRACT, Parameter, general, honoured, selection};
use crate::syntax::{Args, Parsed};
use crate::{Loss, Params, Place, RemoteHost, Selection, Spelling};

#[derive(Clone, Debug, Default)]
pub struct ExtractSettings {
    /// Paths with wildcards.
    pub source_files: Vec<String>,
    pub table_defs: Vec<PathBuf>,
    pub source_zone: Option<TimeZone>,
    /// The zone that values WITH LOCAL TIME ZONE are given in.
    pub database_zone: Option<TimeZone>,
    pub spelling: Spelling,
    /// `FILTEREDEXPORT`
    pub is_filtered: bool,
    pub accepted_losses: Vec<Loss>,
    pub outputs: Vec<Output>,
    pub roll_age: Option<Duration>,
    pub cache_size: Option<u64>,
    pub cache_folder: Option<PathBuf>,
}

/// A trail, and the tables that go to it.
#[derive(Clone, Debug)]
pub struct Output {
    /// If it is remote, the path on that host.
    pub trail: TrailPath,
    pub remote: Option<RemoteHost>,
    pub roll_size: Option<u64>,
    pub selection: Selection,
    /// Whether a pump writes in the clear what it read encrypted, unless it has a key of its own.
    pub decrypts: bool,
    pub(crate) key: Option<KeyName>,
}

impl Output {
    /// A trail on this host that is not encrypted.
    pub fn local(trail: TrailPath, roll_size: Option<u64>, selection: Selection) -> Self {
        Self { trail, remote: None, roll_size, selection, decrypts: false, key: None }
    }

    /// The key that `ENCRYPTTRAIL` names, for [`trail::Writer::encrypt_with`].
    pub fn key(&self) -> trail::Result<Option<Key>> {
        let load = |key: &KeyName| self.selection.keys.key(&key.name).map_err(|error| error.at(&key.place));
        self.key.as_ref().map(load).transpose()
    }
}

pub(super) const PARAMETERS: &[Parameter] = &[
    honoured("EXTRACT name", EXTRACT, "names the group", general::group_name),
    honoured(
        "SOURCEFILE path [, path]...",
        EXTRACT,
        "exported LogMiner rows to read in place of a database; takes wildcards and may repeat",
        |args, params| {
            let paths = paths(args)?.into_iter().map(|path| path.to_string_lossy().into_owned());
            params.extract.source_files.extend(paths);
            Ok(())
        },
    ),
    honoured(
        "TABLEDEFS file",
        EXTRACT,
        "a script of `CREATE TABLE` statements; may repeat",
        |args, params| {
            params.extract.table_defs.extend(paths(args)?);
            Ok(())
        },
    ),
    honoured(
        "SOURCETIMEZONE zone",
        EXTRACT,
        "the zone of the source's clock, such as `Europe/Berlin` or `+05:30`",
        |args, params| {
            params.extract.source_zone = Some(args.parsed("a time zone", parse_time_zone)?);
            Ok(())
        },
    ),
    honoured(
        "DBTIMEZONE zone",
        EXTRACT,
        "the database's zone, in which the source gives values `WITH LOCAL TIME ZONE`",
        |args, params| {
            params.extract.database_zone = Some(args.parsed("a time zone", parse_time_zone)?);
            Ok(())
        },
    ),
    honoured(
        "EXTTRAIL prefix [, MEGABYTES n|SIZE size]",
        EXTRACT,
        "a local trail for the `TABLE` statements below it, and the size at which its files roll",
        |args, params| {
            let trail = TrailPath::Series(args.path("a trail's prefix")?);
            add_output(args, params, trail, None)
        },
    ),
    honoured("EXTFILE file", EXTRACT, "like `EXTTRAIL`, but one file that never rolls", |args, params| {
        let trail = TrailPath::Single(args.path("a file")?);
        add_output(args, params, trail, None)
    }),
    honoured("ROLLOVER [EVERY] time", EXTRACT, "also rolls a trail file at this age", rollover),
    honoured(
        "CACHEMGR [CACHESIZE size] [, CACHEDIRECTORY folder]",
        EXTRACT,
        "the memory for open transactions, and where they spill beyond it",
        cache,
    ),
];

fn paths(args: &mut Args) -> Parsed<Vec<PathBuf>> {
    let mut paths = vec![args.path("a file")?];
    while !args.is_done() {
        paths.push(args.path("a file")?);
    }
    Ok(paths)
}

/// Reads the options that all trails share, and makes this the trail of the tables below.
pub(super) fn add_output(
    args: &mut Args,
    params: &mut Params,
    trail: TrailPath,
    remote: Option<RemoteHost>,
) -> Parsed {
    let outputs = &mut params.extract.outputs;
    let known = outputs.iter().position(|output| output.trail == trail && output.remote == remote);
    let index = known.unwrap_or(outputs.len());
    if known.is_none() {
        let (key, decrypts) = (params.encryption.key.clone(), params.encryption.decrypts);
        outputs.push(Output {
            trail,
            remote,
            roll_size: None,
            selection: Selection::default(),
            decrypts,
            key,
        });
        params.encryption.has_a_trail = true;
    }
    params.draft.output = Some(index);
    let output = &mut outputs[index];
    let options =
        ["MEGABYTES", "SIZE", "FORMAT", "MAXFILES", "APPEND", "PURGE", "OBJECTDEFS", "NO_OBJECTDEFS"];
    while let Some(option) = args.any_keyword(&options) {
        match option {
            "MEGABYTES" => output.roll_size = Some(args.megabytes()?),
            "SIZE" => output.roll_size = Some(args.size()?),
            "FORMAT" => {
                args.one_of(&["RELEASE", "LEVEL"])?;
                args.value("a release")?;
                args.option_has_no_effect(option, "trails have Redotrail's own format");
            }
            "MAXFILES" => {
                args.positive("a number of files")?;
                args.option_has_no_effect(option, "the number of files has no limit");
            }
            "APPEND" | "PURGE" => args.option_has_no_effect(option, "what was written is never overwritten"),
            _ => args.option_has_no_effect(option, "a trail always holds its table definitions"),
        }
    }
    if matches!(output.trail, TrailPath::Single(_)) && output.roll_size.take().is_some() {
        args.option_has_no_effect("the size", "a single file never rolls");
    }
    Ok(())
}

fn rollover(args: &mut Args, params: &mut Params) -> Parsed {
    if args.any_keyword(&["AT", "ON"]).is_some() {
        return args.no_effect("files roll by size and by age, not by the clock; write ROLLOVER EVERY 1 DAY");
    }
    args.keyword("EVERY");
    let age = Some(args.duration()?).filter(|age| !age.is_zero());
    params.extract.roll_age = Some(age.ok_or_else(|| args.wrong("the age must be above zero"))?);
    Ok(())
}

fn cache(args: &mut Args, params: &mut Params) -> Parsed {
    loop {
        let tuning = ["CACHEPAGEOUTSIZE", "CACHESIZEMAX", "CACHEBUFFERSIZE"];
        if args.keyword("CACHESIZE") {
            params.extract.cache_size = Some(args.size()?);
        } else if args.keyword("CACHEDIRECTORY") {
            let folder = args.path("a folder")?;
            if params.extract.cache_folder.get_or_insert(folder.clone()) != &folder {
                args.option_has_no_effect("a second CACHEDIRECTORY", "transactions spill to the first");
            }
            if args.rest().starts_with(|c: char| c.is_ascii_digit()) {
                args.size()?;
                args.option_has_no_effect("the folder's size", "no open transaction is ever given up");
            }
        } else if let Some(option) = args.any_keyword(&tuning) {
            args.size()?;
            args.option_has_no_effect(option, "CACHESIZE alone bounds the memory");
        } else {
            return Ok(());
        }
    }
}

pub(super) fn finish(params: &mut Params, start: &Place) {
    let names_a_trail = ["EXTTRAIL", "EXTFILE", "RMTTRAIL", "RMTFILE", "RMTTASK", "CUSEREXIT"];
    if !names_a_trail.iter().any(|name| params.mentions(name)) {
        params.reject(
            start,
            "EXTTRAIL",
            "the file names no trail to write; add a line such as EXTTRAIL dirdat/or",
        );
    }
    if !params.mentions("TABLE") && !params.mentions("PASSTHRU") {
        params.reject(start, "TABLE", "the file selects no table; add a line such as TABLE APP.*;");
    }
    if let Some(place) = params.draft.first_rule_without_output().filter(|_| params.extract.outputs.len() > 1)
    {
        params.reject(
            &place,
            "TABLE",
            "there are several trails, so it must stand below the one that it goes to",
        );
    }
    for index in 0..params.extract.outputs.len() {
        params.extract.outputs[index].selection = selection::settle(params, index);
    }
}

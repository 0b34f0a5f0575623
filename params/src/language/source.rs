//! Parameters of an extract's source: the login, where to begin, snapshots, LOBs, and LogMiner's tuning.

use std::time::Duration;

use trail::model::{Scn, UtcTime};

use super::{EXTRACT, GROUPS, Parameter, honoured};
use crate::syntax::{Args, Parsed};
use crate::{Credentials, Login, Params, PostgresSettings};

/// A value and its row must fit one trail record.
const LARGEST_LOB_LIMIT: u64 = 200 << 20;

#[derive(Clone, Debug)]
pub struct SourceSettings {
    pub login: Option<Login>,
    pub postgres: PostgresSettings,
    pub begin: Option<SourceBegin>,
    /// `SOURCEISTABLE`: a snapshot and no mining.
    pub is_table: bool,
    /// `ALTARCHIVELOGDEST`: the source files are redo logs.
    pub reads_redo_logs: bool,
    pub snapshot: Option<SnapshotSettings>,
    pub captures_lobs: bool,
    pub max_lob_bytes: u64,
    pub discards_unsupported: bool,
    /// `UNLOGGEDROWS RELOAD`
    pub reloads_unlogged_rows: bool,
    /// `ACCEPTLOSS DATES`, for snapshots.
    pub gives_up_dates: bool,
    pub warn_after: Duration,
    pub warn_every: Duration,
    pub heartbeat: Duration,
    pub mining: MiningSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceBegin {
    Now,
    Time(UtcTime),
    Scn(Scn),
}

#[derive(Clone, Copy, Debug)]
pub struct SnapshotSettings {
    pub threads: usize,
    pub batch_rows: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct MiningSettings {
    pub archived_only: bool,
    /// The fewest and the most SCNs that one query spans.
    pub window: (u64, u64),
    /// The pause between queries when there is more to mine, and when there is not.
    pub interval: Duration,
    pub backoff: Duration,
    pub fetch_rows: u32,
    pub session_age: Duration,
    /// Zero for none.
    pub call_timeout: Duration,
    pub read_from: Option<Scn>,
}

impl SourceSettings {
    pub fn has_database(&self) -> bool {
        self.login.is_some() || self.postgres.database.is_some()
    }
}

impl Default for SnapshotSettings {
    fn default() -> Self {
        Self { threads: 2, batch_rows: 10_000 }
    }
}

impl Default for SourceSettings {
    fn default() -> Self {
        Self {
            login: None,
            postgres: PostgresSettings::default(),
            begin: None,
            is_table: false,
            reads_redo_logs: false,
            snapshot: None,
            captures_lobs: true,
            max_lob_bytes: 64 << 20,
            discards_unsupported: false,
            reloads_unlogged_rows: false,
            gives_up_dates: false,
            warn_after: Duration::from_hours(1),
            warn_every: Duration::from_mins(5),
            heartbeat: Duration::from_secs(10),
            mining: MiningSettings {
                archived_only: false,
                window: (20_000, 10_000_000),
                interval: Duration::ZERO,
                backoff: Duration::from_secs(1),
                fetch_rows: 2000,
                session_age: Duration::from_mins(20),
                call_timeout: Duration::from_hours(1),
                read_from: None,
            },
        }
    }
}

pub(super) const PARAMETERS: &[Parameter] = &[
    honoured(
        "USERID user[@service]|/@wallet_alias|oracle://user:password@host:port/service [, PASSWORD password] [, SYSDBA]",
        GROUPS,
        "the login to the source, or to the database of `TARGETDB`",
        user_id,
    ),
    honoured(
        "USERIDALIAS alias [DOMAIN domain] [SYSDBA]",
        GROUPS,
        "a login from the credential store or the environment",
        user_id_alias,
    ),
    honoured(
        "BEGIN NOW|time|SCN n",
        EXTRACT,
        "the first commit to capture, for a group that was added with no position",
        |args, params| {
            params.source.begin = Some(match args.any_keyword(&["NOW", "SCN"]) {
                Some("NOW") => SourceBegin::Now,
                Some(_) => SourceBegin::Scn(Scn(args.number("an SCN")?)),
                None => SourceBegin::Time(args.time()?),
            });
            Ok(())
        },
    ),
    honoured(
        "SOURCEISTABLE",
        EXTRACT,
        "takes a snapshot of the tables and ends, with no mining",
        |_, params| {
            params.source.is_table = true;
            Ok(())
        },
    ),
    honoured(
        "SNAPSHOT [THREADS n] [, BATCHSIZE rows]",
        EXTRACT,
        "loads each table before its changes are mined, also one that is added later; by default two at a time, 10000 rows a query",
        snapshot,
    ),
    honoured(
        "LOBS IGNORE|MAXSIZE size",
        EXTRACT,
        "makes LOB values unavailable, or sets the size past which one stops the group (64 MB by default, 200 MB at most)",
        |args, params| {
            if args.one_of(&["IGNORE", "MAXSIZE"])? == "IGNORE" {
                params.source.captures_lobs = false;
                return Ok(());
            }
            let limit = Some(args.size()?).filter(|limit| *limit <= LARGEST_LOB_LIMIT);
            params.source.max_lob_bytes =
                limit.ok_or_else(|| args.refuse("a LOB may have 200 MB at most"))?;
            Ok(())
        },
    ),
    honoured(
        "UNSUPPORTEDROWS ABEND|DISCARD",
        EXTRACT,
        "whether a change that LogMiner cannot give stops the group, as by default, or goes to the discard file",
        |args, params| {
            params.source.discards_unsupported = args.one_of(&["ABEND", "DISCARD"])? == "DISCARD";
            Ok(())
        },
    ),
    honoured(
        "WARNLONGTRANS time [, CHECKINTERVAL time]",
        EXTRACT,
        "warns of a transaction that is open this long (1 hour by default), and this often (5 minutes)",
        |args, params| {
            params.source.warn_after = args.duration()?;
            if args.keyword("CHECKINTERVAL") {
                params.source.warn_every = args.duration()?;
            }
            while let Some(option) = args.any_keyword(&["NOUSETHREADS", "USELASTREADTIME"]) {
                args.option_has_no_effect(option, "the check reads nothing from the database");
            }
            Ok(())
        },
    ),
    honoured(
        "HEARTBEAT time",
        EXTRACT,
        "how often the trail gets a heartbeat record (10 seconds by default)",
        |args, params| args.duration().map(|every| params.source.heartbeat = every),
    ),
    honoured(
        "LOGMINER [ARCHIVEDLOGONLY] [, SCNWINDOW least most] [, INTERVAL time] [, BACKOFF time] [, FETCHSIZE rows] [, SESSIONAGE time] [, CALLTIMEOUT time] [, READFROM scn]",
        EXTRACT,
        "tunes the mining of a live database; see docs/tasks/oracle.md",
        log_miner,
    ),
];

/// Takes an option of `TRANLOGOPTIONS` that is about the source, if one comes next.
pub(super) fn redo_option(args: &mut Args, params: &mut Params) -> Parsed<bool> {
    if args.keyword("ALTARCHIVELOGDEST") {
        return archive_folder(args, params).map(|()| true);
    }
    let is_taken = args.keyword("ARCHIVEDLOGONLY");
    params.source.mining.archived_only |= is_taken;
    Ok(is_taken)
}

/// `[PRIMARY] [INSTANCE name] [THREADID n] folder [RECURSIVE]`
fn archive_folder(args: &mut Args, params: &mut Params) -> Parsed {
    while let Some(option) = args.any_keyword(&["PRIMARY", "INSTANCE", "THREADID"]) {
        if option != "PRIMARY" {
            args.value("an instance or a thread")?;
        }
        args.option_has_no_effect(option, "every folder is read, and each log names its own thread");
    }
    let folder = args.path("a folder")?.to_string_lossy().into_owned();
    params.extract.source_files.push(if args.keyword("RECURSIVE") {
        format!("{folder}/**/*")
    } else {
        folder
    });
    params.source.reads_redo_logs = true;
    Ok(())
}

pub(super) fn user_id_alias(args: &mut Args, params: &mut Params) -> Parsed {
    let alias = args.value("an alias")?;
    let domain = args.keyword("DOMAIN").then(|| args.value("a domain")).transpose()?;
    params.source.login = Some(Login::Alias { alias, domain, is_sysdba: args.keyword("SYSDBA") });
    Ok(())
}

/// For the text that was taken last, which is hidden if it may have a password.
pub(super) fn credentials(args: &mut Args, text: &str) -> Parsed<Credentials> {
    let parsed = text.parse::<Credentials>();
    if parsed.as_ref().map_or(true, |credentials| credentials.password.is_some()) {
        args.hide_last();
    }
    parsed.map_err(|error| args.failed(&error))
}

pub(super) fn user_id(args: &mut Args, params: &mut Params) -> Parsed {
    args.holds_secret();
    let user = args.value("a user")?;
    let mut credentials = credentials(args, &user)?;
    if args.keyword("PASSWORD") {
        credentials.password = Some(args.secret("a password")?);
    }
    if args.any_keyword(&["ENCRYPTKEY", "BLOWFISH", "AES128", "AES192", "AES256"]).is_some() {
        return Err(args.refuse("a password that GoldenGate encrypted cannot be read; store it with ALTER CREDENTIALSTORE, and write USERIDALIAS"));
    }
    credentials.is_sysdba = args.keyword("SYSDBA");
    params.source.login = Some(Login::Given(credentials));
    Ok(())
}

fn snapshot(args: &mut Args, params: &mut Params) -> Parsed {
    let settings = params.source.snapshot.get_or_insert_default();
    while let Some(option) = args.any_keyword(&["THREADS", "BATCHSIZE"]) {
        match option {
            "THREADS" => settings.threads = bounded(args, "a number of threads", 64)? as usize,
            _ => settings.batch_rows = bounded(args, "a number of rows", 10_000_000)?,
        }
    }
    Ok(())
}

fn log_miner(args: &mut Args, params: &mut Params) -> Parsed {
    let mining = &mut params.source.mining;
    let options = [
        "ARCHIVEDLOGONLY",
        "SCNWINDOW",
        "INTERVAL",
        "BACKOFF",
        "FETCHSIZE",
        "SESSIONAGE",
        "CALLTIMEOUT",
        "READFROM",
    ];
    while let Some(option) = args.any_keyword(&options) {
        match option {
            "ARCHIVEDLOGONLY" => mining.archived_only = true,
            "SCNWINDOW" => {
                mining.window = (args.positive("the fewest SCNs")?, args.positive("the most SCNs")?);
                if mining.window.0 > mining.window.1 {
                    return Err(args.wrong("the most is below the fewest"));
                }
            }
            "INTERVAL" => mining.interval = args.duration()?,
            "BACKOFF" => mining.backoff = args.duration()?,
            "FETCHSIZE" => mining.fetch_rows = bounded(args, "a number of rows", 100_000)?,
            "CALLTIMEOUT" => mining.call_timeout = args.duration()?,
            "SESSIONAGE" => mining.session_age = args.duration()?,
            _ => mining.read_from = Some(Scn(args.number("an SCN")?)),
        }
    }
    Ok(())
}

fn bounded(args: &mut Args, what: &str, most: u32) -> Parsed<u32> {
    let number = u32::try_from(args.positive(what)?).ok().filter(|number| *number <= most);
    number.ok_or_else(|| args.wrong(format!("it may be {most} at most")))
}

//! Parameters of a replicat.

use std::path::{Path, PathBuf};

use trail::model::UtcTime;
use trail::{Error, Result, TrailPath};

use super::{Parameter, REPLICAT, general, honoured, postgres, selection};
use crate::syntax::{Args, Parsed, in_home};
use crate::{Credentials, Database, Params, Place, Properties, Selection, Verdict};

#[derive(Clone, Debug, Default)]
pub struct ReplicatSettings {
    pub special_run: bool,
    pub begin: Option<UtcTime>,
    pub end: Option<End>,
    /// What `EXTFILE` or `EXTTRAIL` names.
    pub input: Option<TrailPath>,
    /// A file that loads has one.
    pub target: Option<Target>,
    pub group_ops: Option<u64>,
    pub max_ops: Option<u64>,
    pub selection: Selection,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// With their property file.
    Handlers(PathBuf),
    /// It gets a mirror.
    Postgres(Database),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// At the end of what is there at the start.
    Runtime,
    /// Before the first transaction that was committed later.
    At(UtcTime),
}

const LOGINS: [&str; 2] = ["USERID", "USERIDALIAS"];

fn no_target(database: &str) -> String {
    format!(
        "it needs a database that is no target here, {database}; the nearest are TARGETDB postgres://user@host/database, and a \
         handler, with TARGETDB LIBFILE libggjava.so SET property=FILE"
    )
}

pub(super) const PARAMETERS: &[Parameter] = &[
    honoured("REPLICAT name", REPLICAT, "names the group", general::group_name),
    honoured(
        "TARGETDB LIBFILE library SET property=file|postgres://user@host:port/database|name [USERIDALIAS alias|USERID user, PASSWORD password]",
        REPLICAT,
        "the handlers' property file, by default `dirprm/NAME.properties`, for which no library is loaded; or a PostgreSQL database, which gets a mirror",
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
    if params.replicat.target.is_some() {
        args.holds_secret();
        return Err(
            args.refuse("a replicat has one target; list several handlers in gg.handlerlist, or add a group")
        );
    }
    if !args.keyword("LIBFILE") {
        let refusal = |text: &str| {
            match text.trim_start_matches("jdbc:").split_once(':') {
            Some(("sqlite", _)) => "SQLite needs a handler: write TARGETDB LIBFILE libggjava.so SET property=FILE, with type=mirror".to_owned(),
            Some((scheme, _)) if scheme.chars().all(|c| c.is_ascii_alphanumeric()) && (text.contains("//") || text.starts_with("jdbc:")) => {
                no_target(scheme)
            }
            _ if text.contains('=') => "it must be a name, or a url: postgres://user@host/database".to_owned(),
            _ => no_target("as name@host:port is MySQL's form"),
        }
        };
        let database = postgres::database(args, refusal)?;
        if matches!(database, Database::Name(_)) {
            args.note("it is taken for a database of PostgreSQL, whose server the login or PGHOST names");
        }
        params.replicat.target = Some(Target::Postgres(database));
        return postgres::login(args, params);
    }
    if !args.value("a library")?.to_ascii_lowercase().contains("ggjava") {
        return Err(args
            .refuse("no library is loaded; write libggjava.so, and choose a handler in its property file"));
    }
    if args.keyword("SET") {
        args.one_of(&["PROPERTY"])?;
        args.expect_symbol("=")?;
        params.replicat.target = Some(Target::Handlers(args.path("a property file")?));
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
    let has_target =
        params.findings.iter().any(|found| found.name == "TARGETDB" && found.verdict == Verdict::Honoured);
    if has_target && params.replicat.target.is_none() {
        let stem = start.file.file_stem().unwrap_or_default().to_string_lossy();
        let name = params.name.as_deref().unwrap_or(&stem).to_lowercase();
        let file = in_home(&params.home, Path::new(&format!("dirprm/{name}.properties")));
        params.replicat.target = Some(Target::Handlers(file));
    }
    settle_login(params);
    settle_triggers(params);
    params.replicat.selection = selection::settle(params, 0);
}

/// Ignoring the option would let a target's triggers change the rows.
fn settle_triggers(params: &mut Params) {
    const ADVICE: &str =
        "a mirror's triggers fire; switch them off with ALTER TABLE ... DISABLE TRIGGER USER";
    let is_database = matches!(params.replicat.target, Some(Target::Postgres(_)));
    for finding in params.findings.0.iter_mut().filter(|finding| finding.name == "DBOPTIONS") {
        if finding.shown.split([' ', ',']).any(|word| word.eq_ignore_ascii_case("SUPPRESSTRIGGERS")) {
            finding.reason = ADVICE.to_owned();
            if is_database {
                (finding.verdict, finding.reason) =
                    (Verdict::Refused, format!("{ADVICE}, and remove the option"));
            }
        }
    }
}

/// Beside a handler a login served only GoldenGate's checkpoint table. Alone it must lead to PostgreSQL.
fn settle_login(params: &mut Params) {
    let (verdict, reason) = match (&params.replicat.target, &params.source.login) {
        (Some(Target::Handlers(_)), _) => (Verdict::NoEffect, "each handler has its own login".to_owned()),
        (None, Some(login)) if !params.mentions("TARGETDB") => match params.resolve(login) {
            Ok(login) if login.is_for_postgres() => {
                params.replicat.target = Some(Target::Postgres(Database::Url(login)));
                return;
            }
            Ok(_) => (Verdict::Refused, no_target("Oracle")),
            Err(_) => (Verdict::Refused, no_target("for the alias is not stored with a postgres:// url")),
        },
        _ => return,
    };
    for login in params.findings.0.iter_mut().filter(|finding| LOGINS.contains(&&*finding.name)) {
        (login.verdict, login.reason, login.is_malformed) = (verdict, reason.clone(), false);
        login.excerpt.clear();
    }
}

impl Params {
    /// Those of a replicat's handlers. A database in `TARGETDB` has one, a mirror named `targetdb`.
    pub fn handler_properties(&self) -> Result<Properties> {
        let database = match &self.replicat.target {
            Some(Target::Handlers(file)) => return Properties::read_in(file, &self.environment),
            Some(Target::Postgres(database)) => database,
            None => return Err(Error::usage("the file names no target")),
        };
        let Credentials { user, password, service, .. } = self.postgres_login("TARGETDB", database, None)?;
        // So that the options of either driver are understood.
        let url = format!("jdbc:{service}");
        let own = [("type", "mirror"), ("url", &url), ("userName", &user)].into_iter();
        let own = own.chain(password.as_ref().map(|password| ("password", password.expose())));
        let pairs = own.map(|(key, value)| (format!("gg.handler.targetdb.{key}"), value));
        let named = self
            .findings
            .iter()
            .find(|finding| finding.name == "TARGETDB" || LOGINS.contains(&&*finding.name));
        let place = &named.expect("a statement has named the target").place;
        Ok(Properties::of(place, [("gg.handlerlist".to_owned(), "targetdb")].into_iter().chain(pairs)))
    }
}

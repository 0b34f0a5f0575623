//! Parameters of an extract that reads PostgreSQL, and the verdicts on Oracle's in such a file.

use super::source::{credentials, user_id, user_id_alias};
use super::{EXTRACT, Parameter, honoured};
use crate::syntax::{Args, Parsed};
use crate::{Database, Loss, Params, Verdict};

/// PostgreSQL's limit.
const NAME_BYTES: usize = 63;

#[derive(Clone, Debug, Default)]
pub struct PostgresSettings {
    /// `None` unless the source is PostgreSQL.
    pub database: Option<Database>,
    pub slot: Option<String>,
    pub publication: Option<String>,
}

pub(super) const PARAMETERS: &[Parameter] = &[
    honoured(
        "SOURCEDB postgres://user@host:port/database|name [USERIDALIAS alias|USERID user, PASSWORD password]",
        EXTRACT,
        "the PostgreSQL database to capture from; see docs/tasks/postgresql.md",
        source_db,
    ),
    honoured(
        "PGOUTPUT [SLOT name] [, PUBLICATION name]",
        EXTRACT,
        "names the replication slot and the publication, which are `redotrail_` and the group by default; a new trail takes over those that exist",
        pgoutput,
    ),
];

fn source_db(args: &mut Args, params: &mut Params) -> Parsed {
    let refusal =
        "it names a PostgreSQL database, as in postgres://user@host/shop; for Oracle write USERID alone";
    params.source.postgres.database = Some(database(args, |_| refusal.to_owned())?);
    login(args, params)
}

/// `refusal` words why text of another form names none.
pub(super) fn database(args: &mut Args, refusal: impl Fn(&str) -> String) -> Parsed<Database> {
    args.holds_secret();
    let mut text = args.value("a url or a database's name")?;
    // The hosts of one url have commas between them.
    while text.contains("://")
        && args.rest().strip_prefix(',').is_some_and(|rest| is_more_of_url(&text, rest))
    {
        if text.contains('@') {
            args.hide_last();
        }
        text = format!("{text},{}", args.value("a host")?);
    }
    if !text.contains([':', '@', '/', '=']) {
        return Ok(Database::Name(text));
    }
    if text.to_ascii_lowercase().trim_start_matches("jdbc:").starts_with("postgres")
        && let url = credentials(args, &text)?
        && url.is_for_postgres()
    {
        return Ok(Database::Url(url));
    }
    // Only `name@host:port` is sure to hold no password.
    if text.split('@').next().is_some_and(|first| first.contains([':', '/', '=']))
        || text.contains([';', '='])
    {
        args.hide_last();
    }
    Err(args.refuse(refusal(&text)))
}

pub(super) fn login(args: &mut Args, params: &mut Params) -> Parsed {
    match args.any_keyword(&["USERIDALIAS", "USERID"]) {
        Some("USERID") => user_id(args, params),
        Some(_) => user_id_alias(args, params),
        None => Ok(()),
    }
}

/// Whether the url has not yet come to its database, and `rest` follows its comma at once.
fn is_more_of_url(url: &str, rest: &str) -> bool {
    let after_login = url.rsplit('@').next().unwrap_or(url);
    !after_login.rsplit("://").next().unwrap_or("").contains('/') && !rest.starts_with(char::is_whitespace)
}

fn pgoutput(args: &mut Args, params: &mut Params) -> Parsed {
    let settings = &mut params.source.postgres;
    loop {
        let (option, name) = (args.one_of(&["SLOT", "PUBLICATION"])?, args.value("a name")?);
        if name.is_empty() || name.len() > NAME_BYTES || name.contains('\0') {
            return Err(args.wrong(format!("the name must have 1 to {NAME_BYTES} bytes")));
        }
        if option == "PUBLICATION" {
            settings.publication = Some(name);
        } else if name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
            settings.slot = Some(name);
        } else {
            return Err(args.wrong("a slot's name has only small letters, digits and _"));
        }
        if args.is_done() {
            return Ok(());
        }
    }
}

pub(super) fn finish(params: &mut Params) {
    let Params { source, extract, findings, .. } = params;
    let mut rules = extract.outputs.iter().flat_map(|output| output.selection.rules.iter());
    let excludes_users = rules.any(|rule| !rule.switches.excluded_users.is_empty());
    let has_other_losses = extract.accepted_losses.iter().any(|loss| *loss != Loss::Dropped);
    for finding in findings.0.iter_mut().filter(|_| source.postgres.database.is_some()) {
        if finding.verdict == Verdict::Refused && finding.reason.ends_with("EXCLUDEUSER") {
            finding.reason =
                "PostgreSQL's log does not say who has made a change; leave tables out with TABLEEXCLUDE"
                    .to_owned();
        } else if finding.name == "TRANLOGOPTIONS" && finding.shown.to_uppercase().contains("ALTLOGDEST") {
            finding.verdict = Verdict::Refused;
            finding.reason =
                "it needs a database that is not read here: beside SOURCEDB, ALTLOGDEST names MySQL's logs; for PostgreSQL, remove it, and for MySQL, keep GoldenGate or Debezium"
                    .to_owned();
        }
    }
    for finding in findings.0.iter_mut().filter(|finding| finding.verdict == Verdict::Honoured) {
        let (verdict, reason) = match &*finding.name {
            "PGOUTPUT" if source.postgres.database.is_none() => {
                (Verdict::Refused, "the file has no SOURCEDB")
            }
            _ if source.postgres.database.is_none() => continue,
            "PGOUTPUT" if source.is_table => (Verdict::NoEffect, "SOURCEISTABLE reads no changes"),
            "SOURCEFILE" | "FILTEREDEXPORT" => (Verdict::Refused, "SOURCEDB is the source"),
            "TRANLOGOPTIONS" | "EXCLUDEUSER" if excludes_users => {
                (Verdict::Refused, "PostgreSQL's log does not say which user has made a change")
            }
            "TRANLOGOPTIONS" if source.reads_redo_logs => (Verdict::Refused, "SOURCEDB is the source"),
            "LOBS" => (
                Verdict::Refused,
                "PostgreSQL's values all come with their row; leave a column out with COLSEXCEPT",
            ),
            "ACCEPTLOSS" if has_other_losses => (Verdict::Refused, "only DROPPED applies to PostgreSQL"),
            "TRANLOGOPTIONS" | "LOGMINER" | "UNSUPPORTEDROWS" | "SOURCECATALOG" => {
                (Verdict::NoEffect, "it is for Oracle")
            }
            "TABLEDEFS" => (Verdict::NoEffect, "the database's catalog defines its tables"),
            "SOURCETIMEZONE" | "DBTIMEZONE" => (Verdict::NoEffect, "PostgreSQL gives its times in UTC"),
            "CACHEMGR" | "WARNLONGTRANS" => {
                (Verdict::NoEffect, "the server holds each transaction until it commits")
            }
            _ => continue,
        };
        (finding.verdict, finding.reason) = (verdict, reason.to_owned());
    }
}

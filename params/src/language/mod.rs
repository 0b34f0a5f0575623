//! The language, as one table in several files. It drives the parser, `trail checkprm` and the reference.

pub(crate) mod capture;
pub(crate) mod delivery;
mod encryption;
mod foreign;
mod full_rows;
pub(crate) mod general;
pub(crate) mod losses;
pub(crate) mod manager;
mod parameter;
pub(crate) mod postgres;
mod reference;
pub(crate) mod remote;
mod selection;
pub(crate) mod source;
pub(crate) mod spelling;

use std::path::PathBuf;

use encryption::Encryption;
use parameter::*;
pub use reference::reference_page;
use selection::Draft;
use trail::Digits;

use crate::finding::suggestion;
use crate::secret::mentions_secret;
use crate::syntax::{Args, Parsed, Scanner};
use crate::{
    DiscardFile, Environment, ExtractSettings, Finding, Findings, ManagerSettings, Place, Program,
    RemoteSettings, ReplicatSettings, ReportCount, SourceSettings, Verdict,
};

const AREAS: &[(&str, &[Parameter])] = &[
    ("Every file", general::PARAMETERS),
    ("Tables and operations", selection::PARAMETERS),
    ("Extract", capture::PARAMETERS),
    ("Dates and numbers in exports", spelling::PARAMETERS),
    ("Losses at the source", losses::PARAMETERS),
    ("Encryption", encryption::PARAMETERS),
    ("Complete rows", full_rows::PARAMETERS),
    ("A live database", source::PARAMETERS),
    ("PostgreSQL as the source", postgres::PARAMETERS),
    ("Shipping", remote::SHIPPING),
    ("Replicat", delivery::PARAMETERS),
    ("Manager", manager::PARAMETERS),
    ("The rest of GoldenGate's", foreign::PARAMETERS),
];

/// What a parameter file and the home's `GLOBALS` say. Its paths are joined to the home folder.
#[derive(Default)]
pub struct Params {
    pub program: Program,
    /// The group that the file names, in upper case.
    pub name: Option<String>,
    pub findings: Findings,
    pub environment: Environment,
    pub digits: Digits,
    pub umask: Option<u32>,
    pub report_count: Option<ReportCount>,
    pub discard: Option<DiscardFile>,
    pub extract: ExtractSettings,
    pub source: SourceSettings,
    pub remote: RemoteSettings,
    pub replicat: ReplicatSettings,
    pub manager: ManagerSettings,
    pub(crate) home: PathBuf,
    pub(crate) scanner: Scanner,
    pub(crate) draft: Draft,
    pub(crate) encryption: Encryption,
}

impl Params {
    /// Whether the file has this parameter, whatever its verdict.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.findings.iter().any(|finding| finding.name == name)
    }

    /// Records a fault of the file as a whole, such as a missing parameter.
    pub(crate) fn reject(&mut self, place: &Place, name: &str, reason: &str) {
        let finding = Finding::new(place.clone(), name, Verdict::Refused, reason);
        self.findings.0.push(Finding { is_malformed: true, ..finding });
    }
}

fn parameters() -> impl Iterator<Item = &'static Parameter> {
    AREAS.iter().flat_map(|(_, parameters)| *parameters)
}

pub(crate) fn apply(args: &mut Args, params: &mut Params) -> Parsed {
    let (name, program) = (args.name().to_owned(), params.program);
    let named = || parameters().filter(|parameter| parameter.names().any(|known| known == name));
    let Some(parameter) = named().find(|parameter| parameter.programs.contains(&program)) else {
        let all = parameters().flat_map(Parameter::names);
        hide_secrets(args, crate::nearest(&name, all));
        if let Some(other) = named().next() {
            let owner = other.programs[0];
            return Err(args.wrong(format!("it belongs in the {owner} file, not in the {program} file")));
        }
        let known = parameters().filter(|known| known.programs.contains(&program)).flat_map(Parameter::names);
        let hint = if name.starts_with(['#', '/', '–', '—']) {
            "; comments begin with two hyphens, --".into()
        } else if name == "GGSCI" {
            "; this is a prompt that was copied with the file, so remove the line".into()
        } else {
            suggestion(&name, known)
        };
        return Err(args.wrong(format!("no such parameter is known{hint}")));
    };
    match parameter.fate {
        Fate::Honoured(parse) => parse(args, params),
        Fate::NoEffect => args.no_effect(parameter.meaning),
        Fate::Screened(screen) => screen(args, params).and_then(|()| args.no_effect(parameter.meaning)),
        Fate::Refused => {
            hide_secrets(args, Some(&name));
            Err(args.refuse(parameter.meaning))
        }
    }
}

/// For a statement that is not read, and is `meant` to be that one. An unknown one may be anything.
fn hide_secrets(args: &mut Args, meant: Option<&str>) {
    const WITH_LOGINS: [&str; 9] = [
        "USERID",
        "SOURCEDB",
        "TARGETDB",
        "SETENV",
        "SQLEXEC",
        "CUSEREXIT",
        "TRANLOGOPTIONS",
        "DBOPTIONS",
        "RMTHOST",
    ];
    if meant.is_none_or(|meant| WITH_LOGINS.contains(&meant))
        || args.rest().contains('@')
        || mentions_secret(args.rest())
    {
        args.holds_secret();
    }
}

/// Checks and settles what depends on the whole file, which begins at `start`.
pub(crate) fn finish(params: &mut Params, start: &Place) {
    selection::finish(params);
    encryption::finish(params);
    match params.program {
        Program::Extract => {
            capture::finish(params, start);
            full_rows::finish(params);
            postgres::finish(params);
        }
        Program::Replicat => delivery::finish(params, start),
        Program::Manager | Program::Globals => {}
    }
}

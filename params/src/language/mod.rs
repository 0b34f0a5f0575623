//! The language, as one table in several files. It drives the parser, `trail checkprm` and the reference.

pub(crate) mod capture;
pub(crate) mod delivery;
pub(crate) mod encryption;
mod foreign;
mod full_rows;
pub(crate) mod general;
pub(crate) mod losses;
pub(crate) mod manager;
mod reference;
pub(crate) mod remote;
pub(crate) mod selection;
pub(crate) mod source;
pub(crate) mod spelling;

pub use reference::reference_page;

use crate::finding::suggestion;
use crate::syntax::{Args, Parsed, names_in};
use crate::{Params, Place, Program};

const AREAS: &[(&str, &[Parameter])] = &[
    ("Every file", general::PARAMETERS),
    ("Tables and operations", selection::PARAMETERS),
    ("Extract", capture::PARAMETERS),
    ("Dates and numbers in exports", spelling::PARAMETERS),
    ("Losses at the source", losses::PARAMETERS),
    ("Encryption", encryption::PARAMETERS),
    ("Complete rows", full_rows::PARAMETERS),
    ("A live database", source::PARAMETERS),
    ("Shipping", remote::SHIPPING),
    ("Replicat", delivery::PARAMETERS),
    ("Manager", manager::PARAMETERS),
    ("The rest of GoldenGate's", foreign::PARAMETERS),
];

type Programs = &'static [Program];
const EXTRACT: Programs = &[Program::Extract];
const REPLICAT: Programs = &[Program::Replicat];
const GROUPS: Programs = &[Program::Extract, Program::Replicat];
const MANAGER: Programs = &[Program::Manager];
const GLOBALS: Programs = &[Program::Globals];
const ALL: Programs = &[Program::Extract, Program::Replicat, Program::Manager, Program::Globals];

pub(crate) struct Parameter {
    /// Its names, joined by `|`, then a blank and its arguments as the reference shows them.
    syntax: &'static str,
    programs: Programs,
    /// What it does, or why it has no effect or is refused: a clause with no capital and no full stop.
    meaning: &'static str,
    fate: Fate,
}

type Parser = fn(&mut Args, &mut Params) -> Parsed;

enum Fate {
    /// The parser takes the arguments that it knows. Any that it leaves are a fault.
    Honoured(Parser),
    NoEffect,
    /// No effect, unless the parser finds an option to refuse.
    Screened(Parser),
    Refused,
}

const fn honoured(
    syntax: &'static str,
    programs: Programs,
    meaning: &'static str,
    parse: Parser,
) -> Parameter {
    Parameter { syntax, programs, meaning, fate: Fate::Honoured(parse) }
}

const fn no_effect(names: &'static str, programs: Programs, reason: &'static str) -> Parameter {
    Parameter { syntax: names, programs, meaning: reason, fate: Fate::NoEffect }
}

const fn screened(
    names: &'static str,
    programs: Programs,
    reason: &'static str,
    screen: Parser,
) -> Parameter {
    Parameter { syntax: names, programs, meaning: reason, fate: Fate::Screened(screen) }
}

const fn refused(names: &'static str, programs: Programs, reason: &'static str) -> Parameter {
    Parameter { syntax: names, programs, meaning: reason, fate: Fate::Refused }
}

impl Parameter {
    fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        names_in(self.syntax)
    }
}

fn parameters() -> impl Iterator<Item = &'static Parameter> {
    AREAS.iter().flat_map(|(_, parameters)| *parameters)
}

pub(crate) fn apply(args: &mut Args, params: &mut Params) -> Parsed {
    let (name, program) = (args.name().to_owned(), params.program);
    let named = || parameters().filter(|parameter| parameter.names().any(|known| known == name));
    let Some(parameter) = named().find(|parameter| parameter.programs.contains(&program)) else {
        args.holds_secret();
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
            args.holds_secret();
            Err(args.refuse(parameter.meaning))
        }
    }
}

/// Checks and settles what depends on the whole file, which begins at `start`.
pub(crate) fn finish(params: &mut Params, start: &Place) {
    selection::finish(params);
    encryption::finish(params);
    foreign::finish(params);
    match params.program {
        Program::Extract => {
            capture::finish(params, start);
            full_rows::finish(params);
        }
        Program::Replicat => delivery::finish(params, start),
        Program::Manager | Program::Globals => {}
    }
}

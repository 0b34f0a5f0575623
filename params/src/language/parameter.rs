//! A row of the table of parameters.

use crate::syntax::{Args, Parsed, names_in};
use crate::{Params, Program};

pub(super) type Programs = &'static [Program];
pub(super) const EXTRACT: Programs = &[Program::Extract];
pub(super) const REPLICAT: Programs = &[Program::Replicat];
pub(super) const GROUPS: Programs = &[Program::Extract, Program::Replicat];
pub(super) const MANAGER: Programs = &[Program::Manager];
pub(super) const GLOBALS: Programs = &[Program::Globals];
pub(super) const ALL: Programs = &[Program::Extract, Program::Replicat, Program::Manager, Program::Globals];

pub(super) struct Parameter {
    /// Its names, joined by `|`, then a blank and its arguments as the reference shows them.
    pub syntax: &'static str,
    pub programs: Programs,
    /// What it does, or why it has no effect or is refused: a clause with no capital and no full stop.
    pub meaning: &'static str,
    pub fate: Fate,
}

type Parser = fn(&mut Args, &mut Params) -> Parsed;

pub(super) enum Fate {
    /// The parser takes the arguments that it knows. Any that it leaves are a fault.
    Honoured(Parser),
    NoEffect,
    /// No effect, unless the parser finds an option to refuse.
    Screened(Parser),
    Refused,
}

pub(super) const fn honoured(
    syntax: &'static str,
    programs: Programs,
    meaning: &'static str,
    parse: Parser,
) -> Parameter {
    Parameter { syntax, programs, meaning, fate: Fate::Honoured(parse) }
}

pub(super) const fn no_effect(names: &'static str, programs: Programs, reason: &'static str) -> Parameter {
    Parameter { syntax: names, programs, meaning: reason, fate: Fate::NoEffect }
}

pub(super) const fn screened(
    names: &'static str,
    programs: Programs,
    reason: &'static str,
    screen: Parser,
) -> Parameter {
    Parameter { syntax: names, programs, meaning: reason, fate: Fate::Screened(screen) }
}

pub(super) const fn refused(names: &'static str, programs: Programs, reason: &'static str) -> Parameter {
    Parameter { syntax: names, programs, meaning: reason, fate: Fate::Refused }
}

impl Parameter {
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        names_in(self.syntax)
    }
}

//! A group's parameter file, and what the parameters that every group shares mean for its run.

use std::path::Path;

use params::Params;
use trail::{Error, Result};

use crate::{GroupName, Home, Program, Run, shares};

impl From<Program> for params::Program {
    fn from(program: Program) -> Self {
        match program {
            Program::Manager => Self::Manager,
            Program::Extract => Self::Extract,
            Program::Replicat => Self::Replicat,
        }
    }
}

impl Home {
    /// What the file refuses is left in its findings, for [`Run::take_up`] or [`Params::check`].
    pub fn read_parameters(&self, program: Program, file: &Path) -> Result<Params> {
        Params::parse(&self.path(""), file, &params::read_text(file)?, program.into())
    }

    /// Reads `dirprm/NAME.prm`, which must name no other group.
    pub fn parameters_of(&self, program: Program, name: &GroupName) -> Result<Params> {
        let file = self.parameter_file(name);
        let params = self.read_parameters(program, &file)?;
        match params.name.as_deref().filter(|other| *other != name.as_str()) {
            None => Ok(params),
            Some(other) => {
                Err(Error::usage(format!("{} is for {program} {other}, not {name}", file.display()))
                    .hint(format!("Change its {program} line to `{program} {}`.", name.lower())))
            }
        }
    }
}

impl Run {
    /// Fails with all that the file refuses, or for a change of `@RANGE` shares. Otherwise it reports the parameters
    /// in force, and applies `REPORTCOUNT` and `DISCARDFILE`.
    pub fn take_up(&self, params: &Params) -> Result<()> {
        params.check()?;
        if let Some(name) = self.name().filter(|_| !params.replicat.special_run) {
            shares::keep(self.disk().clone(), self.home(), (self.program(), name), params)?;
        }
        self.report(&params.findings.in_force());
        params.findings.log_notices();
        if let Some(count) = params.report_count {
            self.report_count(count.every, count.rate);
        }
        params.discard.as_ref().map_or(Ok(()), |file| self.discard_to(file))
    }
}

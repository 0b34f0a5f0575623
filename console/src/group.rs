//! Extracts, pumps and replicats, as far as operators' commands treat them alike.

use std::fmt::{self, Display};

use groups::{GroupName, Home, Program};
use trail::model::UtcTime;
use trail::{Position, Result, TrailPath};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub program: Program,
    pub name: GroupName,
}

/// What a group's checkpoint file says.
pub struct CheckpointFacts {
    pub added: UtcTime,
    pub input: Option<Input>,
    /// An initial load, which runs once.
    pub is_task: bool,
}

/// A trail that a group reads.
pub struct Input {
    pub trail: TrailPath,
    /// `None` if it needs every file.
    pub needed_from: Option<Position>,
}

impl Group {
    pub fn manager() -> Self {
        Self { program: Program::Manager, name: GroupName::manager() }
    }

    /// Extracts first, each kind by name.
    pub fn all(home: &Home) -> Result<Vec<Self>> {
        Ok(home.groups()?.into_iter().map(|(program, name)| Self { program, name }).collect())
    }

    pub fn facts(&self, home: &Home) -> Result<CheckpointFacts> {
        if self.program == Program::Extract {
            let checkpoint = extract::group::load(home, &self.name)?;
            let needed_from = checkpoint.needed_from(home, &self.name)?;
            let input = checkpoint.input.trail_in(home).map(|trail| Input { trail, needed_from });
            return Ok(CheckpointFacts {
                added: checkpoint.added,
                is_task: checkpoint.input == extract::group::Input::Table,
                input,
            });
        }
        let checkpoint = replicat::load(home, &self.name)?;
        let input = checkpoint.trail().map(|trail| Input { trail, needed_from: checkpoint.lowest() });
        Ok(CheckpointFacts { added: checkpoint.added, is_task: input.is_none(), input })
    }
}

impl Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.program {
            Program::Manager => self.program.fmt(f),
            program => write!(f, "{program} {}", self.name),
        }
    }
}
